"""Any convex function of all the margins runs on the cutting plane."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from rpsa_cvx import RPSAProblem, SupervisedRPSA, Views, solve, solve_path, testing, verify
from rpsa_cvx import variants as V
from tests.own_terms import k_largest, worst_class
from tests.paired_data import paired_data

stops_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
P = testing.rpsa_grid()["two views"].replace(y=np.arange(24) % 3)
IN_NUMPY = V.CoupledLoss(lambda m: 9 * logsumexp(1 - m), lambda m: -9 * softmax(1 - m), name="soft")
LOSSES = {
    "k largest": lambda m: 4 * k_largest(m),
    "worst class": worst_class,
    "negative": lambda m: 9 * cp.log_sum_exp(1 - m) - 50,
    "two ready-made": V.hinge + V.logistic / 2,
}
AROUND = {
    "cutting-plane": {},
    "l21": {"regularizer": V.frobenius + V.l21_rows / 2},
    "log det": {"regularizer": V.log_det},
    "flat and bounded": {"regularizer": V.trace / 5, "constraints": V.eigenvalues_at_most(1)},
    "in cvxpy": {"constraints": lambda A: [cp.diag(A) <= 0.4]},
}


@stops_short
@pytest.mark.parametrize(
    ("loss", "around"),
    [*((loss, "cutting-plane") for loss in LOSSES), *zip(LOSSES, list(AROUND)[1:], strict=True)],
)
def test_the_cuts_meet_the_oracle(loss, around):
    problem = P.replace(loss=LOSSES[loss], **AROUND[around])
    optimum, solver = solve(problem, "CLARABEL", 1e-6), "splitting" if AROUND[around] else around
    assert optimum.primal < problem.objective_at_zero - 3
    for max_iter in (1, 3, None):
        found = solve(problem, solver, 1e-3, max_iter=max_iter)
        assert found.dual <= optimum.primal + 1e-7 and optimum.dual <= found.primal + 1e-7
    assert found.converged and found.u.shape == (40,)
    assert set(verify(problem, found, tol=1e-3).failed) <= {"distance"}


def test_a_value_and_a_subgradient_will_do():
    written = P.replace(loss=lambda m: 9 * cp.log_sum_exp(1 - m))
    (found,) = solve_path(P.replace(loss=IN_NUMPY), "gamma1", [1.0], tol=1e-7)
    assert found.solver == "cutting-plane" and verify(written, found.A, tol=1e-6).ok
    report = verify(P.replace(loss=IN_NUMPY), found, tol=1e-6)
    assert report.ok and "functions that the fast solvers use" in " ".join(report.notes)


@pytest.mark.parametrize(
    "wrong", [lambda g: g / 2, lambda g: 2 * g, lambda g: -g, lambda g: np.roll(g, 1)]
)
def test_a_subgradient_that_contradicts_the_values_is_refused_by_name(wrong):
    loss = V.CoupledLoss(IN_NUMPY.value, lambda m: wrong(IN_NUMPY.subgradient(m)), name="soft")
    with pytest.raises(ValueError, match="subgradient of the loss 'soft' contradicts its values"):
        solve(P.replace(loss=loss))


def test_a_loss_of_all_margins_must_read_unequal_weights_itself():
    weighted = P.replace(weights=np.linspace(0.5, 2, 40))
    own = weighted.replace(loss=lambda m, model: model.weights @ cp.pos(1 - m))
    for solver in ("cvxpy", "cutting-plane"):
        assert solve(own, solver).primal == pytest.approx(solve(weighted).primal, rel=2e-4)
        with pytest.raises(ValueError, match="'worst_class' must return one value per triplet"):
            solve(weighted.replace(loss=worst_class), solver)


@stops_short
def test_a_limit_is_kept_to_within_a_cut():
    found = solve(P.replace(loss=worst_class), "cutting-plane", max_time=1e-9)
    assert len(found.history) == 1 and found.status.startswith("reached max_time")


def each_query(m, model):
    anchors = model.comparisons[:, 0]
    return sum(cp.max(cp.pos(1 - m[anchors == a])) for a in np.unique(anchors))


def fair(A, model):
    """Two groups' own pairs are about as far apart."""
    half = len(model.y) // 2
    groups = [np.flatnonzero((model.y[:half] == "a") == side) for side in (True, False)]
    first, second = (cp.mean(model.distances(A, np.c_[g, g + half])) for g in groups)
    return [cp.abs(first - second) <= 1e-3]


@pytest.mark.parametrize("role", ["worst_class", "each_query", "fair"])
def test_a_term_sees_the_supervision_of_its_own_fold(role):
    views, y = paired_data(n=30)
    seen = set()

    def watched(argument, model):
        seen.add((len(model.y), model.comparisons.max() < len(model.y), len(model.weights)))
        assert (
            set(model.y) == set("abc")
            and (model.y[model.comparisons[:, 0]] != model.y[model.comparisons[:, 3]]).all()
        )
        return globals()[role](argument, model)

    model = SupervisedRPSA(triplets=80, **{"constraints" if role == "fair" else "loss": watched})
    search = GridSearchCV(model, {"C": [3, 10]}, cv=StratifiedKFold(2), error_score="raise")
    search.fit(Views(views), np.array(list("abc"))[y])
    assert search.best_estimator_.solution_.converged and search.best_score_ > 0.8
    assert seen == {(30, True, 80), (60, True, 80)}


@stops_short
def test_rounding_near_an_optimum_of_zero_is_no_contradiction():
    """With contradictory triplets the smallest margins never have a positive sum."""
    rng = np.random.default_rng(0)
    triplets = np.array([rng.permutation(40)[:3] for _ in range(500)])
    problem = RPSAProblem(
        [rng.normal(size=(40, 4))], triplets, loss=lambda m: -cp.sum_smallest(m, 50)
    )
    found = solve(problem, "cutting-plane", tol=1e-3)
    assert abs(found.A).max() < 1e-6 and -1e-6 < found.dual <= 1e-12
