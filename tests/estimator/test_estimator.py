"""The contract that every estimator shares."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from rpsa_cvx import ADMM, LCFS, SupervisedRPSA, Views, baselines, metrics
from tests.paired_data import paired_data

ESTIMATORS = [SupervisedRPSA, LCFS, *(getattr(baselines, name) for name in baselines.__all__)]
VIEWS, Y = paired_data(widths=(4, 4))
NAMED = {
    "image": pd.DataFrame(VIEWS[0], columns=list("abcd")),
    "text": pd.DataFrame(VIEWS[1], columns=list("wxyz")),
}


@pytest.fixture(scope="module", params=ESTIMATORS)
def model(request):
    return request.param(n_components=2).fit(NAMED, Y)


def test_one_view_alone_is_named_and_never_inferred_from_its_width(model):
    whole = model.transform(VIEWS)[1]
    for view in (1, "text"):
        np.testing.assert_allclose(model.transform_view(VIEWS[1][:3], view), whole[:3], atol=1e-12)
    assert not np.allclose(model.transform_view(VIEWS[1], 0), whole)


def test_fuse_retrieve_and_score_follow_from_the_embeddings(model):
    a, b = model.transform(VIEWS)
    np.testing.assert_array_equal(model.fuse(VIEWS), a + b)
    indices, _ = model.retrieve(VIEWS[1][:5], VIEWS[0], "text", "image", k=3, metric="euclidean")
    np.testing.assert_array_equal(indices, cdist(b[:5], a).argsort()[:, :3])
    y = np.concatenate([Y[:50], np.zeros(10)])
    both = metrics.mean_average_precision(a, b, Y, y), metrics.mean_average_precision(b, a, y, Y)
    assert both[0] != both[1]
    assert model.score(VIEWS, [Y, y]) == pytest.approx(np.mean(both))
    assert model.score(VIEWS, Y) > 0.7  # chance is below 0.4


def test_clone_pickle_and_sparse_input_give_the_same_model(model):
    expected = model.fuse(VIEWS)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).fuse(VIEWS), expected)
    with pytest.raises(NotFittedError):
        clone(model).transform(VIEWS)
    thin = [sparse.csc_matrix(X) for X in VIEWS]
    np.testing.assert_allclose(clone(model).fit(Views(thin), Y).fuse(thin), expected, atol=1e-4)


def test_the_training_rows_are_neither_written_to_nor_kept(model):
    views = [X.copy() for X in VIEWS]
    for X in views:
        X.flags.writeable = False
    fitted = clone(model).set_params(preprocessing=None).fit(views, Y)
    assert views[0][0].tobytes() not in pickle.dumps(fitted)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (VIEWS[:1], "expected 2 views, got 1"),
        ([VIEWS[0], VIEWS[1][:, :3]], r"view 1 \('text'\) has 3 columns, but 4 were learnt"),
        ([NAMED["image"].set_axis(list("axcd"), axis=1), VIEWS[1]], "has no column 'b'"),
        ({"text": VIEWS[1], "image": VIEWS[0]}, r"views are \('text', 'image'\)"),
        ([VIEWS[0], VIEWS[1] * np.nan], "view 1 .* has NaN at row 0, column 0"),
    ],
)
def test_wrong_input_at_transform_time(model, views, message):
    with pytest.raises(ValueError, match=message):
        model.transform(views)


def test_one_view_is_scored_without_the_query_itself():
    X, y = [[0.0], [1.0], [1.1], [5.0]], [0, 0, 1, 1]
    score = LCFS().fit([X], y).score([X], y, metric="euclidean")
    assert score == pytest.approx((1 + 1 / 2 + 1 / 3 + 1) / 4)


def test_preprocessing_per_view():
    first, second = LCFS(preprocessing=["center", None]).make_problem(VIEWS, Y).views
    np.testing.assert_allclose(first, VIEWS[0] - VIEWS[0].mean(0), atol=1e-12)
    np.testing.assert_array_equal(second, VIEWS[1])
    with pytest.raises(ValueError, match=r"preprocessing of view 1 must be .* got 'whiten'"):
        LCFS(preprocessing=["center", "whiten"]).fit(VIEWS, Y)


@pytest.mark.parametrize("estimator", [SupervisedRPSA, LCFS])
def test_make_problem_is_the_problem_that_fit_solves(estimator):
    model = estimator()
    problem = model.make_problem(VIEWS, Y)
    assert not hasattr(model, "feature_maps_")
    solution = model.fit(VIEWS, Y).solution_
    answer = solution.U if estimator is LCFS else solution.A
    assert problem.primal(answer) == pytest.approx(solution.primal, rel=1e-9)


@pytest.mark.parametrize("estimator", [SupervisedRPSA, LCFS])
def test_limits_and_warm_starts_reach_the_solver(estimator):
    with pytest.warns(ConvergenceWarning):
        assert not estimator(max_iter=1, tol=1e-12).fit(VIEWS, Y).solution_.converged
    solver = ADMM(sweeps=1) if estimator is LCFS else "auto"  # ten sweeps would solve it cold
    model = estimator(warm_start=True, tol=1e-6, solver=solver)
    cold = len(model.fit(VIEWS, Y).solution_.history)
    assert len(model.fit(VIEWS, Y).solution_.history) < cold
    assert model.fit(*paired_data(widths=(3, 6), classes=4)).solution_.converged


@pytest.mark.parametrize(
    "model",
    [
        LCFS(lambda1=1e3),
        LCFS(lambda1=1e3, constraints=lambda U: []),
        SupervisedRPSA(trace_penalty=1e6),
        SupervisedRPSA(trace_penalty=1e3, triplets=50, solver="cvxpy"),
    ],
)
def test_a_collapsed_model_warns(model):
    with pytest.warns(UserWarning, match="collapsed: all rows of view 0 and view 1"):
        model.fit(VIEWS, Y)


@pytest.mark.slow
def test_fitting_loads_neither_cvxpy_nor_matplotlib():
    script = (
        "import sys, rpsa_cvx as r; views, y = [[[0.], [1.]], [[2.], [5.]]], [0, 1]\n"
        "r.LCFS().fit(views, y); r.SupervisedRPSA().fit(views, y); r.load_model\n"
        "assert not {'cvxpy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
