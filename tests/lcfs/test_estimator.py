import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from rpsa_cvx import LCFS, Items
from tests.paired_data import paired_data

VIEWS, Y = paired_data()


def test_without_penalties_it_is_least_squares_on_the_classes():
    model = LCFS(lambda1=0, lambda2=0, preprocessing=None, tol=1e-12).fit(VIEWS, Y)
    for X, Z in zip(VIEWS, model.transform(VIEWS), strict=True):
        np.testing.assert_allclose(Z, X @ np.linalg.lstsq(X, np.eye(3)[Y])[0], atol=1e-5)


@pytest.mark.parametrize("solver", ["admm", "irls", "cvxpy"])
def test_selected_features_have_their_names(solver):
    noise = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"noise": noise, "first": Y == 0, "constant": 7, "second": Y == 1})
    model = LCFS(lambda1=5, solver=solver, tol=1e-6)
    model.fit({"table": table, "bare": table.to_numpy(float)}, Y)
    assert model.selected_features("table") == ["first", "second"]
    assert model.selected_features("bare") == [1, 3]


def test_a_kernel_selects_no_columns():
    with pytest.raises(ValueError, match="view 0 went through a kernel"):
        LCFS(kernel="rbf").fit(VIEWS, Y).selected_features(0)


def test_fewer_components_are_the_leading_principal_axes():
    model = LCFS().fit(VIEWS, Y)
    singular_values = np.linalg.svd(np.vstack(model.transform(VIEWS)), compute_uv=False)
    kept = np.vstack(model.transform(VIEWS, n_components=2))
    np.testing.assert_allclose(np.linalg.norm(kept, axis=0), singular_values[:2])


def test_targets_may_be_label_matrices_with_an_empty_class_or_come_with_items():
    expected = LCFS(tol=1e-10).fit(VIEWS, Y).fuse(VIEWS)
    padded = LCFS(tol=1e-10).fit(VIEWS, np.eye(4)[Y]).fuse(VIEWS)
    np.testing.assert_allclose(padded, np.pad(expected, ((0, 0), (0, 1))), atol=1e-4)
    np.testing.assert_allclose(LCFS(tol=1e-10).fit(Items(VIEWS, Y)).fuse(VIEWS), expected)


def test_a_constraint_goes_to_the_oracle():
    assert LCFS().fit(VIEWS, Y).solution_.U[0].min() < -0.1
    model = LCFS(constraints=lambda U: [cp.min(U[0]) >= 0], tol=1e-7).fit(VIEWS, Y)
    assert model.solution_.solver == "cvxpy" and model.solution_.gap <= 1e-7
    assert model.solution_.U[0].min() > -1e-5


def test_unpaired_views_and_missing_labels_are_refused():
    with pytest.raises(ValueError, match="view 0 has 60 rows and view 1 has 30"):
        LCFS().fit([VIEWS[0], VIEWS[1][:30]], Y)
    with pytest.raises(ValueError, match="y is required"):
        LCFS().fit(VIEWS)


@pytest.mark.parametrize("n_classes", [3, 30])
def test_the_axes_are_the_embedding_s_principal_ones(n_classes):
    model = LCFS(lambda1=1e-3).fit(VIEWS, np.arange(60) % n_classes)
    Z = np.vstack(model.transform(VIEWS))
    squares = np.linalg.svdvals(Z) ** 2
    assert squares[1] > 1e-3
    np.testing.assert_allclose(model.axes_.T @ model.axes_, np.eye(n_classes), atol=1e-12)
    np.testing.assert_allclose(model.axes_.T @ Z.T @ Z @ model.axes_, np.diag(squares), atol=1e-10)


def test_label_sets_give_class_coordinates_and_items_keep_their_measurements():
    views, y = paired_data()
    model = LCFS(coordinates="classes")
    expected = model.fit(views, y).fuse(views)
    np.testing.assert_allclose(model.fit(views, np.eye(3)[y]).fuse(views), expected, atol=1e-9)
    ages = y + views[0][:, 0]
    np.testing.assert_array_equal(LCFS().make_problem(Items(views, ages)).Y[:, 0], ages)
