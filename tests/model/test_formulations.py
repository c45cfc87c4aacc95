"""Equal problems behave alike, and hard formulations give their known optima."""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine

from rpsa_cvx import (
    LCFS,
    Proximal,
    RPSAProblem,
    SupervisedRPSA,
    TooLargeError,
    datasets,
    export_problem,
    load_model,
    load_problem,
    oracle,
    prove,
    race,
    recipes,
    solve,
    testing,
    verify,
)
from rpsa_cvx import variants as V
from tests.paired_data import paired_data

stops_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
P, L = testing.rpsa_grid()["two views"], testing.lcfs_grid()["mild penalties, concatenation"]


def digits():
    data = datasets.load_digits()
    return data.subset(data.split(20)[0])


@pytest.mark.parametrize(
    ("stated", "plain"),
    [
        (P.replace(loss=2 * V.hinge), P.replace(gamma1=2)),
        (P.replace(loss=V.hinge + V.hinge), P.replace(gamma1=2)),
        (P.replace(regularizer=V.frobenius + 0.1 * V.trace), P.replace(trace_penalty=0.1)),
        (P.replace(regularizer=V.frobenius / 2 + V.frobenius / 2 + 0 * V.l1), P),
        (L.replace(regularizer=3 * V.l21_rows), L.replace(lambda1=3 * L.lambda1)),
        (L.replace(loss=V.frobenius), L),
    ],
)
def test_equal_problems_get_one_solver_proof_and_export(stated, plain, tmp_path):
    ours, theirs = solve(stated, tol=1e-7), solve(plain, tol=1e-7)
    assert (ours.solver, ours.primal, ours.dual) == (theirs.solver, theirs.primal, theirs.dual)
    assert prove(stated, ours).lower == prove(plain, theirs).lower
    export_problem(stated, tmp_path / "problem.npz")
    assert solve(load_problem(tmp_path / "problem.npz"), tol=1e-7).primal == theirs.primal
    assert solve(stated, "splitting").primal == pytest.approx(theirs.primal, rel=1e-4)


@pytest.mark.parametrize("solver", ["auto", "proximal", "lbfgsb", "cutting-plane"])
def test_the_tuned_solvers_take_any_weight_of_the_frobenius_norm(solver):
    heavy = P.replace(regularizer=3 * V.frobenius, prior=np.eye(7) / 4, trace_penalty=0.3)
    third = heavy.replace(regularizer=None, gamma1=1 / 3, gamma2=0.2 / 3, trace_penalty=0.1)
    found = solve(heavy, solver, 1e-6)
    assert found.primal == pytest.approx(3 * solve(third, tol=1e-8).primal, rel=1e-6)
    assert verify(heavy, found).ok
    assert len(solve(heavy, solver, 1e-4, warm_start=found).history) < len(found.history)


def test_a_function_is_only_called_on_the_problems_own_shapes():
    problem, shapes = SupervisedRPSA(triplets=5000).make_problem(*digits()), set()

    def mean_hinge(m):
        shapes.add(m.shape)
        return cp.pos(1 - m) / m.size

    found = solve(problem.replace(loss=mean_hinge, gamma1=5000 * problem.gamma1), tol=1e-2)
    optimum = solve(problem, tol=1e-6).primal
    assert found.dual <= optimum <= found.primal < 0.5 * problem.objective_at_zero
    assert shapes == {(5000,)}


@pytest.mark.parametrize("solver", ["auto", "cutting-plane", "splitting"])
def test_a_loss_may_index_the_margins(solver):
    first = P.replace(loss=lambda m: cp.sum(cp.pos(1 - m[np.arange(20)])))
    expected = solve(P.replace(weights=1.0 * (np.arange(40) < 20)), tol=1e-8).primal
    assert solve(first, solver).primal == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("solver", ["auto", "splitting"])
def test_outside_a_terms_domain_its_value_is_infinite(solver):
    walled = P.replace(regularizer=V.frobenius + (lambda A: 0.01 * cp.inv_pos(0.3 - cp.trace(A))))
    assert walled.primal(np.eye(7)) == np.inf
    assert solve(walled, solver, 1e-3).primal == pytest.approx(27.93, rel=2e-3)


@stops_short
@pytest.mark.parametrize("in_numpy", [False, True])
def test_converged_needs_a_gap_on_features_of_a_million(in_numpy):
    own = V.ProxTerm(V.l21_rows.value, V.l21_rows.prox, V.l21_rows.conjugate, V.l21_rows)
    rows = own if in_numpy else V.l21_rows
    # With features s times as large, A / s^2 has the same margins.
    small = P.replace(regularizer=1e-24 * V.frobenius + 1e-12 * V.l21_rows)
    optimum = solve(small, tol=1e-7).primal
    found = solve(P.replace(views=[1e6 * X for X in P.views], regularizer=V.frobenius + rows))
    assert found.converged and found.gap <= 1e-4
    assert found.primal == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-4, 1e-8, 1e6])
def test_lmnn_has_one_optimum_at_any_scale(unit):
    (X,), y = paired_data(n=18, widths=(4,), noise=3)
    optimum, found = (recipes.LMNN().fit([s * X], y).solution_ for s in (1, unit))
    assert found.converged and found.dual <= optimum.primal and optimum.dual <= found.primal
    assert optimum.primal > 1


def test_no_rank_cut_off_changes_jfssl():
    (Xa, Xb), y = paired_data(n=30, widths=(3, 3))
    model = recipes.JFSSL(preprocessing="center", lambda1=1e-9, beta=0)
    optimum, found = (clone(model).fit([Xa * s, Xb], y).solution_ for s in (1, [1e-3, 1, 1e3]))
    assert found.converged and found.primal == pytest.approx(optimum.primal, rel=1e-4)


def test_large_targets_and_weights_are_solved():
    ridge = L.replace(Y=1e5 * L.Y, lambda2=1e5 * L.lambda2, regularizer=V.frobenius)
    in_cvxpy = ridge.replace(regularizer=lambda U: sum(cp.sum_squares(own) for own in U) / 2)
    expected = 1e10 * solve(L.replace(regularizer=V.frobenius), tol=1e-7).primal
    assert solve(in_cvxpy).primal == pytest.approx(expected, rel=1e-4)
    for terms in ({"regularizer": V.frobenius + V.l1}, {"regularizer": lambda A: cp.norm(A)}):
        heavy = P.replace(gamma1=1e6, gamma2=2e5, **terms)
        assert verify(heavy, solve(heavy), tol=1e-4, max_distance=1).ok


def test_auto_moves_on_when_a_solver_stalls(capfd):
    X, y = load_wine(return_X_y=True)
    assert recipes.ITML().fit([X], y).solution_.converged
    assert solve(P.replace(regularizer=V.log_det, gamma1=1e6)).converged
    assert capfd.readouterr() == ("", "")


def test_after_an_oracle_that_stalls_the_splitting_takes_over(monkeypatch):
    monkeypatch.setattr("rpsa_cvx.rpsa.oracle._outer_products", lambda x: np.zeros((len(x), 49)))
    found = solve(P.replace(regularizer=V.frobenius + V.l1))
    assert found.converged and found.solver == "cvxpy -> splitting"


def test_a_parameter_serves_as_a_plain_number():
    views, y = paired_data(n=30)
    budget = cp.Parameter(nonneg=True, value=0.5, name="budget")
    bounded = P.replace(constraints=V.trace_at_most(budget))
    assert oracle(bounded).solve().primal == pytest.approx(20.85454, rel=1e-6)
    assert verify(bounded, lambda problem: solve(problem, tol=1e-7)).ok
    assert set(race(bounded, ["auto", "splitting"])["status"]) == {"solved"}
    model, plain = (
        SupervisedRPSA(triplets=60, constraints=V.trace_at_most(b)) for b in (budget, 0.5)
    )
    expected = plain.fit(views, y).solution_.primal
    assert clone(model.fit(views, y)).fit(views, y).solution_.primal == pytest.approx(expected)
    budget.value = 0.25
    tighter = solve(P.replace(constraints=V.trace_at_most(0.25))).primal
    assert solve(bounded).primal == pytest.approx(tighter, rel=1e-4) != pytest.approx(20.85, abs=1)


@pytest.mark.parametrize("offset", range(1, 9))
def test_an_unpickled_parameter_cannot_collide_with_the_oracles(offset):
    budget = cp.Parameter(nonneg=True, value=0.5)
    # In another process its number can be one that cvxpy is about to give out.
    budget.id = cp.Parameter().id + offset
    problem = pickle.loads(pickle.dumps(P.replace(constraints=V.trace_at_most(budget))))
    assert solve(problem).primal == pytest.approx(20.85454, rel=1e-4)


def test_the_solver_never_changes_the_problem():
    @dataclass(frozen=True)
    class Renamed(Proximal):
        name = "mine"

    views, y = datasets.make_toy(n_per_class=200).subset()
    for solver in (Renamed(), "lbfgsb", "cvxpy"):
        assert SupervisedRPSA(solver=solver).make_problem(views, y).n_triplets == 96_000_000


def test_advice_on_size_can_be_followed():
    wide = RPSAProblem([np.eye(3, 201)], [[0, 1, 2]])
    with pytest.raises(TooLargeError, match="use solver='auto'"):
        solve(wide, "cvxpy")
    assert solve(wide).converged
    for terms in ({"loss": V.hard_margin}, {"regularizer": lambda A: cp.norm(A)}):
        with pytest.raises(TooLargeError, match="reduce the") as refusal:
            solve(wide.replace(**terms))
        assert "auto" not in str(refusal.value)


def test_a_nearly_singular_prior_of_log_det_is_refused_by_name():
    with pytest.raises(ValueError, match=r"prior of log_det .* no eigenvalue below"):
        solve(P.replace(regularizer=V.log_det, prior=np.diag([1.0] * 6 + [1e-14])))


@pytest.mark.parametrize("solver", ["cvxpy", "splitting"])
def test_an_equalitys_multiplier_is_the_price_of_its_right_side(solver):
    def fixed(value, flipped=False):
        sides = lambda A: (cp.trace(A), cp.Constant(value))[:: 1 - 2 * flipped]  # noqa: E731
        term = V.term(lambda A: [sides(A)[0] == sides(A)[1]], "size")
        return solve(P.replace(constraints=term), solver, 1e-5)

    fall = (fixed(0.49).primal - fixed(0.51).primal) / 0.02
    assert fall > 1 and fixed(0.5).multipliers["size"] == pytest.approx(fall, rel=0.03)
    assert fixed(0.5, flipped=True).multipliers["size"] == pytest.approx(-fall, rel=0.03)


@pytest.mark.parametrize("solver", ["auto", "splitting"])
def test_an_infeasible_formulation_names_its_terms(solver):
    large = V.term(lambda A: [cp.trace(A) >= 2], "large")
    limits = [large, V.eigenvalues_at_most(9), V.trace_at_most(1)]
    with pytest.raises(ValueError, match=r"no point meets 'large' and 'trace_at_most'\."):
        solve(P.replace(constraints=limits), solver)


def test_an_unbounded_formulation_names_its_term():
    reward = V.term(lambda A: -1e3 * cp.trace(A), "reward")
    with pytest.raises(ValueError, match="unbounded below: 'reward' falls"):
        solve(P.replace(regularizer=V.l1 + reward))


@pytest.mark.parametrize("estimator", [SupervisedRPSA(triplets=60), LCFS()])
def test_a_solution_never_embeds_raw_rows_as_prepared_ones(estimator, tmp_path):
    views, y = paired_data(n=30)
    problem = estimator.make_problem(views, y)
    solution = solve(problem.replace(constraints=None))
    model = clone(estimator).adopt(solution, views, y)
    model.save(tmp_path / "model.npz")
    for found in (solution, model.solution_, load_model(tmp_path / "model.npz").solution_):
        with pytest.raises(ValueError, match="adopt"):
            found.transform(views)
    np.testing.assert_allclose(solution.transform(problem.views), model.transform(views))
    raw = clone(estimator).set_params(preprocessing=None).fit(views, y)
    np.testing.assert_allclose(raw.solution_.transform(views), raw.transform(views))
