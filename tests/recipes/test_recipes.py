"""Each recipe reaches the optimum of the objective that it states, written out again here."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from rpsa_cvx import LCFS, load_model, recipes
from tests.paired_data import paired_data

(X, OTHER), Y = paired_data(n=18, widths=(4, 3), noise=1.5)
SAME = Y[:, None] == Y


def distances(A, couples):
    apart = X[couples[:, 0]] - X[couples[:, 1]]
    return cp.sum(cp.multiply(apart @ A, apart), axis=1)


def least(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve("CLARABEL")


@pytest.mark.parametrize("solver", ["auto", "splitting"])
def test_lmnn(solver):
    apart = np.where(SAME & ~np.eye(18, dtype=bool), cdist(X, X), np.inf)
    targets = np.array([(i, j) for i in range(18) for j in np.argsort(apart[i])[:2]])
    rows = np.array([(i, j, k) for i, j in targets for k in np.flatnonzero(~SAME[i])])
    A = cp.Variable((4, 4), PSD=True)
    hinges = cp.pos(1 + distances(A, rows[:, :2]) - distances(A, rows[:, ::2]))
    expected = least(0.3 * cp.sum(distances(A, targets)) + 0.7 * cp.sum(hinges))
    solution = recipes.LMNN(n_neighbors=2, pull=0.3, solver=solver).fit([X], Y).solution_
    assert 0 < expected < 0.8 * 0.7 * len(rows)
    assert solution.converged and solution.primal == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("solver", ["auto", "splitting"])
def test_itml(solver):
    model = recipes.ITML(gamma=0.5, n_constraints=30, bounds=(4, 20), solver=solver)
    close, far = (part.rows for part in model.make_problem([X], Y).triplets)
    assert SAME[*close.T].all() and not SAME[*far.T].any()
    A = cp.Variable((4, 4), PSD=True)
    broken = cp.sum(cp.pos(distances(A, close) / 4 - 1) + cp.pos(1 - distances(A, far) / 20))
    expected = least(cp.trace(A) - cp.log_det(A) - 4 + 0.5 * broken)
    solution = model.fit([X], Y).solution_
    assert solution.converged and solution.primal == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("name", "least"), [("digits", 0.967), ("wine", 0.966)])
def test_untuned_itml_is_within_a_hundredth_of_metric_learn(name, least):
    data = getattr(datasets, f"load_{name}")(return_X_y=True)
    known, new, y, truth = train_test_split(*data, test_size=0.5, random_state=0)
    known, new = map(StandardScaler().fit(known).transform, (known, new))
    model = recipes.ITML().fit([known], y)
    classifier = KNeighborsClassifier(3).fit(model.transform_view(known, 0), y)
    accuracy = classifier.score(model.transform_view(new, 0), truth)
    print(f"{name}: {accuracy:.3f}, {model.solution_}")
    assert model.solution_.primal < 0.95 * model.make_problem([known], y).primal(
        np.eye(len(known.T))
    )
    assert accuracy >= least


def test_mmc_is_the_papers_answer_up_to_scale():
    model = recipes.MMC(n_constraints=40, tol=1e-8)
    problem, A = model.make_problem([X], Y), cp.Variable((4, 4), PSD=True)
    spread = cp.sum(cp.sqrt(distances(A, problem.triplets.rows)))
    least(-spread, [cp.sum(distances(A, problem.pairs.rows)) <= 40])
    solution = model.fit([X], Y).solution_
    assert solution.converged
    np.testing.assert_allclose(
        solution.A / np.trace(solution.A), A.value / np.trace(A.value), atol=5e-3
    )


@pytest.mark.parametrize("solver", ["auto", "splitting"])
def test_jfssl_with_unlabelled_rows(solver):
    y, views = np.where(np.arange(18) < 12, Y, -1), [X - 3, OTHER - 3]
    U = [cp.Variable((V.shape[1], 3)) for V in views]
    Z = [V @ own for V, own in zip(views, U, strict=True)]
    fit = sum(cp.sum_squares(own[:12] - np.eye(3)[Y[:12]]) / 2 for own in Z)
    i, j = np.nonzero(((y[:, None] == y) & (y >= 0)) | np.eye(18, dtype=bool))
    graph = cp.sum_squares(Z[0][i] - Z[1][j])
    for V, own in zip(views, Z, strict=True):
        near = cdist(V, V).argsort(axis=1).argsort(axis=1) <= 2
        i, j = np.nonzero(np.triu(near | near.T, 1))
        graph += 0.5 * cp.sum_squares(own[i] - own[j])
    expected = least(fit + 0.2 * cp.sum(cp.norm(cp.vstack(U), axis=1)) + 0.1 / 2 * graph)
    settings = {"lambda1": 0.2, "preprocessing": None, "unlabeled": -1}
    model = recipes.JFSSL(lambda2=0.1, beta=0.5, n_neighbors=2, solver=solver, **settings)
    solution = model.fit(views, y).solution_
    assert expected > 1.05 * LCFS(lambda2=0, **settings).fit(views, y).solution_.primal
    assert solution.converged and solution.primal == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", recipes.__all__)
def test_a_recipe_saves(name, tmp_path):
    model = getattr(recipes, name)().fit([X], Y)
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(load_model(tmp_path / "model.npz").fuse([X]), model.fuse([X]))
