import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from rpsa_cvx import RPSA, SupervisedRPSA, neighbor_pairs, neighbor_triplets
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.rpsa.estimator import from_labels as estimator
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solve import solve
from tests.paired_data import paired_data

VIEWS, Y = paired_data()
TRIPLETS = neighbor_triplets(VIEWS, Y, (2, 2, 1, 1))
PAIRS = neighbor_pairs(VIEWS, Y, (1, 0, 0))


@pytest.mark.parametrize(
    "variant",
    [{}, {"loss": "squared_hinge"}, {"margin": 2.0}, {"trace_penalty": 3.0}, {"prior": np.eye(9)}],
)
def test_rpsa_solves_the_problem_that_its_arguments_state(variant):
    weights = np.linspace(0.5, 2, len(TRIPLETS))
    expected = solve(RPSAProblem(VIEWS, TRIPLETS, PAIRS, 0.3, 0.2, weights, **variant), tol=1e-7)
    model = RPSA(gamma1=0.3, gamma2=0.2, preprocessing=None, tol=1e-7, **variant)
    model.fit(VIEWS, triplets=TRIPLETS, pairs=PAIRS, weights=weights)
    assert expected.A.any()
    assert model.solution_.primal == pytest.approx(expected.primal, rel=1e-6)


def test_a_structure_with_type_weights_is_rpsa_on_those_triplets():
    settings = dict(gamma1=1, gamma2=0.5, preprocessing=None)
    model = SupervisedRPSA(triplets=(2, 2, 1, 1), type_weights=(20, 1, 1, 1), **settings)
    weights = np.where(np.arange(len(TRIPLETS)) < 120, 20, 1)
    listed = RPSA(**settings).make_problem(VIEWS, triplets=TRIPLETS, pairs=PAIRS, weights=weights)
    assert model.make_problem(VIEWS, Y).primal(np.eye(9)) == pytest.approx(listed.primal(np.eye(9)))


def test_any_number_of_components_comes_from_one_solve():
    model = RPSA(preprocessing=None).fit(VIEWS, triplets=TRIPLETS)
    solution = model.solution_
    values, vectors = np.linalg.eigh(solution.A)
    assert values[-3] > 1e-3
    best = vectors[:, -2:] * np.sqrt(values[-2:])
    a, b = model.set_params(n_components=2).transform(VIEWS)
    np.testing.assert_allclose(cdist(a, b), cdist(VIEWS[0] @ best[:5], VIEWS[1] @ best[5:]))
    assert model.transform(VIEWS, 20)[0].shape == (60, 20)
    assert model.solution_ is solution


def test_automatic_settings(monkeypatch):
    problem = SupervisedRPSA(C=2).make_problem(VIEWS, Y)
    assert isinstance(problem.triplets, AllTriplets)
    assert problem.gamma1 == pytest.approx(2 * 60 / (2 * 60 * 20 * 40))
    assert problem.gamma2 == pytest.approx(0.02)
    assert len(problem.pairs) == 60
    monkeypatch.setattr(estimator, "AUTO_MAX_DISTANCES", 2 * 60 * 60 - 1)
    monkeypatch.setattr(estimator, "AUTO_SAMPLE_SIZE", 500)
    first, second = (SupervisedRPSA(C=2).make_problem(VIEWS, Y) for _ in range(2))
    assert first.gamma1 == pytest.approx(2 * 60 / 500)
    np.testing.assert_array_equal(first.triplets.rows, second.triplets.rows)
    assert isinstance(SupervisedRPSA(triplets="all").make_problem(VIEWS, Y).triplets, AllTriplets)


@pytest.mark.parametrize(
    ("preprocessing", "units"), [("standardize", (1e6, 1e-3)), ("center", (100, 100))]
)
@pytest.mark.parametrize("triplets", ["auto", (3, 3, 3, 3)])
def test_units_change_nothing(preprocessing, units, triplets):
    model = SupervisedRPSA(preprocessing=preprocessing, triplets=triplets, tol=1e-7)
    expected = cdist(*model.fit_transform(VIEWS, Y))
    converted = [X * unit for X, unit in zip(VIEWS, units, strict=True)]
    assert expected.max() > 1
    np.testing.assert_allclose(cdist(*model.fit_transform(converted, Y)), expected, atol=5e-3)


def test_labels_per_view_mean_unpaired_views():
    views, y = [VIEWS[0][:21], VIEWS[1][::-1]], [Y[:21], Y[::-1]]
    assert len(SupervisedRPSA().make_problem(views, y).pairs) == 0
    assert len(SupervisedRPSA().make_problem(VIEWS, [Y, Y]).pairs) == 0
    assert SupervisedRPSA().fit(views, y).score(views, y) > 0.8


@pytest.mark.parametrize("widths", [(6,), (4, 5, 6)])
def test_one_view_and_three(widths):
    views, y = paired_data(widths=widths)
    assert SupervisedRPSA().fit(views, y).score(views, y) > 0.8


@pytest.mark.parametrize(
    "settings",
    [{"solver": "lbfgsb"}, {"solver": "proximal"}, {"solver": "cvxpy"}, {"loss": "logistic"}],
)
def test_default_triplets_suit_every_solver_and_loss(settings):
    views = [X[:9] for X in VIEWS]
    assert SupervisedRPSA(**settings).fit(views, Y[:9]).solution_.converged


def test_functions_of_cvxpy_expressions_go_to_the_oracle():
    def fit(**settings):
        return RPSA(tol=1e-7, **settings).fit(VIEWS, triplets=TRIPLETS[::4]).solution_

    mine, named = fit(loss=lambda m: cp.square(cp.pos(1 - m))), fit(loss="squared_hinge")
    assert mine.solver == "cvxpy" and mine.gap <= 1e-7
    np.testing.assert_allclose(mine.A, named.A, atol=5e-3)
    assert np.trace(named.A) > 1
    assert np.trace(fit(constraints=lambda A: [cp.trace(A) <= 1]).A) == pytest.approx(1, abs=1e-5)
    with pytest.raises(ValueError, match="cvxpy"):
        fit(regularizer=cp.trace, solver="lbfgsb")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"triplets": "some"}, "triplets must be 'auto'"),
        ({"triplets": TRIPLETS}, "RPSA takes a list"),
        ({"triplets": 0}, "triplets must be a whole number"),
        ({"pairs": "all"}, "pairs"),
        ({"type_weights": (20, 1, 1, 1)}, "needs a structure"),
        ({"C": 0}, "C must be finite and positive"),
        ({"gamma2": -1}, "gamma2 must be"),
        ({"n_components": 0}, "n_components must be"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        SupervisedRPSA(**settings).fit(VIEWS, Y)


def test_missing_supervision():
    with pytest.raises(ValueError, match="SupervisedRPSA makes them"):
        RPSA().fit(VIEWS, Y)
    with pytest.raises(ValueError, match="no triplets"):
        SupervisedRPSA().fit(VIEWS, np.zeros(60))


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_automatic_gammas_never_round_to_zero_or_infinity(unit):
    with pytest.raises(ValueError, match=r"view 1 has .* too far from 1"):
        SupervisedRPSA(preprocessing=None).fit([VIEWS[0], VIEWS[1] * unit], Y)


def test_a_structure_is_weighted_alike_as_a_tuple_and_as_an_array():
    views, y = paired_data()
    weights = 1.0 + np.arange(len(y)) % 4
    for structure in ((1, 1, 1, 1), np.ones(4, dtype=int)):
        triplets = SupervisedRPSA(triplets=structure).make_problem(views, y, weights).triplets
        np.testing.assert_array_equal(triplets.weights, weights[triplets.rows[:, 0]])
