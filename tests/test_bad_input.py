"""What every entry point owes its caller: named errors, untouched inputs and repeatable results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rpsa_cvx import (
    LCFS,
    RPSA,
    AllTriplets,
    LCFSProblem,
    Pairs,
    RPSAProblem,
    SupervisedRPSA,
    Triplets,
    baselines,
    random_triplets,
    solve,
    verify,
)

RNG = np.random.default_rng(0)
Y = np.arange(12) % 3
A, B = (abs(RNG.normal(size=(12, d)) + 2 * np.eye(3, d)[Y]) for d in (4, 3))
ROWS = RNG.integers(12, size=(20, 3))
TRIPLETS = Triplets(ROWS)


def with_cell(value, kind=float):
    matrix = B.astype(kind)
    matrix[5, 2] = value
    return matrix


ENTRY_POINTS = {
    "RPSAProblem": lambda views: RPSAProblem(views, TRIPLETS),
    "LCFSProblem": lambda views: LCFSProblem(views, Y),
    "RPSA": lambda views: RPSA().fit(views, triplets=TRIPLETS),
    "SupervisedRPSA": lambda views: SupervisedRPSA().fit(views, Y),
    "LCFS": lambda views: LCFS(kernel="rbf").fit(views, Y),
    "baseline": lambda views: baselines.CCA().fit(views),
    "transform": lambda views: LCFS().fit([A, B], Y).transform(views),
    "retrieve": lambda views: LCFS().fit([A, B], Y).retrieve(*views, 0, 1),
    "Solution.transform": lambda views: solve(LCFSProblem([A, B], Y)).transform(views),
}
PLACE = " at row 5, column 2"
BAD_VIEWS = [
    (with_cell(np.nan), "has NaN" + PLACE),
    (with_cell(-np.inf), "has -inf" + PLACE),
    (sparse.csc_array(with_cell(np.inf)), "has inf" + PLACE),
    (pd.DataFrame(with_cell(np.nan)).convert_dtypes(), "(has NaN|must hold .* <NA>)" + PLACE),
    (np.ma.masked_invalid(with_cell(np.nan)), "has a masked value" + PLACE),
    (with_cell(1j, complex), "must hold real numbers, got 1j" + PLACE),
    (with_cell("n/a", object), "must hold real numbers, got 'n/a'" + PLACE),
    (with_cell(None, object), "must hold real numbers, got None" + PLACE),
    (B[:0], "is empty"),
    (B[:, :0], "is empty"),
    (B[:, 0], "must be 2-D"),
    ([[1.0, 2.0], [3.0]], "has rows of different lengths"),
]


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_a_bad_cell_is_named_by_view_and_place(entry):
    for view, message in BAD_VIEWS:
        with pytest.raises((ValueError, TypeError), match=f"view 1 {message}"):
            ENTRY_POINTS[entry]([A, view])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RPSAProblem([A, B], TRIPLETS, gamma1=-1), "gamma1 .* got -1"),
        (lambda: RPSAProblem([A, B], TRIPLETS, gamma2=np.nan), "gamma2 .* got nan"),
        (lambda: RPSA(gamma2=-2).fit([A, B], triplets=TRIPLETS), "gamma2 .* got -2"),
        (
            lambda: RPSA().fit([A, B], triplets=TRIPLETS, weights=1 - 2 * np.eye(20)[7]),
            "weights .* got -1.0 at position 7",
        ),
        (lambda: RPSAProblem([A, B], TRIPLETS, weights=np.ones(3)), r"one per triplet \(20\)"),
        (lambda: RPSAProblem([A, B], TRIPLETS, Pairs([[0, 0], [0, 12]])), "12.*view 1"),
        (lambda: RPSAProblem([A, B], [[0, 12, 24]]), "24"),
        (lambda: RPSAProblem([A, B], np.empty((0, 3))), "no triplets"),
        (lambda: RPSAProblem([A, B], AllTriplets([Y, Y[:5]])), "view 1"),
        (lambda: SupervisedRPSA().fit([A, B], np.where(Y, Y, np.nan)), "NaN|missing"),
        (lambda: SupervisedRPSA().fit([A, B[:5]], Y), "view 1 has 5"),
        (lambda: LCFS(lambda2=1e300).fit([A, B], Y), "lambda2 .* overflow"),
        (lambda: LCFSProblem([A, B * [1, 1e-170, 1]], Y, lambda1=0), "column 1 of view 1"),
        (lambda: LCFSProblem([A, B], 1e-170 * B), "Y .* underflow"),
        (lambda: LCFS(preprocessing="center").fit([A, 1e170 * B], Y), "view 1 .*'standardize'"),
        (lambda: LCFS().fit([A, 1e-310 * B], Y), "view 1 .* rescale it"),
        (
            lambda: LCFS().fit([A, 1e-9 * B], Y).transform_view(with_cell(1e308), 1),
            "row 5 of view 1",
        ),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.fixture
def mapped(tmp_path):
    """Turn an array into a read-only memory map, on which any write raises or crashes."""

    def mapped(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    return mapped


def assert_safe_with_any_storage(compute, arrays, mapped):
    """Arrays in any storage give the same numbers, and are left as they were, still writable."""
    copies = [array.copy() for array in arrays]
    expected = compute(*copies)
    assert np.ptp(expected) > 1e-3
    for copy, array in zip(copies, arrays, strict=True):
        assert_array_equal(copy, array)
        assert copy.flags.writeable
    assert_array_equal(compute(*map(mapped, arrays)), expected)
    by_column = [np.array(array, order="F") for array in arrays]  # what LAPACK may overwrite
    assert_allclose(compute(*by_column), expected, atol=0.02 * abs(expected).max())
    for copy, array in zip(by_column, arrays, strict=True):
        assert_array_equal(copy, array)


@pytest.mark.parametrize(
    "solver", ["auto", "proximal", "lbfgsb", "cutting-plane", "cvxpy", "cvxpy-one-slack"]
)
def test_rpsa_solvers_only_read(solver, mapped):
    def compute(a, b, rows, pairs, weights, margin, prior):
        problem = RPSAProblem(
            [a, b], Triplets(rows), Pairs(pairs), weights=weights, margin=margin, prior=prior
        )
        return solve(problem, solver, tol=1e-5).A

    per_triplet = np.linspace(0.5, 2, 20)
    arrays = [A, B, ROWS.astype(np.int32), ROWS[:2, :2], per_triplet, per_triplet, np.eye(7)]
    assert_safe_with_any_storage(compute, arrays, mapped)


@pytest.mark.parametrize("solver", ["admm", "irls", "cvxpy"])
@pytest.mark.parametrize("n", [5, 12], ids=["wide", "tall"])
def test_lcfs_solvers_only_read(solver, n, mapped):
    def compute(a, b, targets):
        return np.vstack(solve(LCFSProblem([a, b], targets), solver).U)

    assert_safe_with_any_storage(compute, [A[:n], B[:n], np.eye(3)[Y[:n]]], mapped)


def test_verify_only_reads(mapped):
    best = solve(RPSAProblem([A, B], TRIPLETS), tol=1e-6)

    def compute(a, b, answer, u):
        verdict = verify(RPSAProblem([a, b], TRIPLETS), answer, u).verdicts["answer"]
        return np.array([verdict.objective, verdict.gap])

    assert_safe_with_any_storage(compute, [A, B, best.A / 2, best.u.copy()], mapped)


ESTIMATORS = [
    RPSA(preprocessing=None),
    *(
        estimator(preprocessing=preprocessing)
        for estimator in (SupervisedRPSA, LCFS)
        for preprocessing in ("standardize", "center", None)
    ),
    SupervisedRPSA(triplets=(2, 2, 1, 1), pairs=(1, 1, 1), preprocessing=None),
    SupervisedRPSA(solver="cutting-plane", preprocessing=None),
    *(LCFS(kernel=k, n_landmarks=8, preprocessing=None) for k in ("rbf", "chi2", "linear")),
    *(getattr(baselines, name)(2, preprocessing=None) for name in baselines.__all__),
]


@pytest.mark.filterwarnings("ignore:some classes are too small")
@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_estimators_only_read(model, mapped):
    def compute(a, b, y, rows):
        model.fit([a, b], y, **({"triplets": Triplets(rows)} if type(model) is RPSA else {}))
        model.score([a, b], y), model.retrieve(a, b, 0, 1)
        Za, Zb = model.transform([a, b])
        return Za @ Zb.T

    assert_safe_with_any_storage(compute, [A, B, Y, ROWS], mapped)


@pytest.mark.parametrize("estimator", [SupervisedRPSA, LCFS])
def test_sparse_views_are_not_even_tidied(estimator):
    values, columns = np.repeat(B[:, ::-1].ravel() / 2, 2), np.tile([2, 2, 1, 1, 0, 0], 12)
    untidy = sparse.csr_array((values.copy(), columns.copy(), np.arange(0, 73, 6)))
    model = estimator(preprocessing=None, tol=1e-7)
    Za, Zb = model.fit_transform([A, untidy], Y)
    assert_array_equal(untidy.data, values)
    assert_array_equal(untidy.indices, columns)
    dense = model.fit_transform([A, B], Y)
    assert_allclose(Za @ Zb.T, dense[0] @ dense[1].T, atol=0.01)


@pytest.mark.parametrize("kind", [np.uint8, np.float16, np.float32, ">f8", bool])
@pytest.mark.parametrize("estimator", [SupervisedRPSA, LCFS])
def test_any_real_type_is_computed_in_float64(estimator, kind):
    views = [(X > 1 if kind is bool else 250 * X / X.max()).astype(kind) for X in (A, B)]
    expected = estimator(preprocessing=None).fit([X.astype(float) for X in views], Y).fuse(views)
    assert_array_equal(estimator(preprocessing=None).fit(views, Y).fuse(views), expected)


@pytest.mark.parametrize(
    "model",
    [SupervisedRPSA(triplets=150), LCFS(kernel="rbf", n_landmarks=5)],
    ids=["sampled triplets", "landmarks"],
)
def test_the_seed_alone_decides_a_fit(model):
    def fit(seed, global_seed):
        np.random.seed(global_seed)  # noqa: NPY002
        fused = model.set_params(random_state=seed).fit([A, B], Y).fuse([A, B])
        assert np.random.rand() == np.random.RandomState(global_seed).rand()  # noqa: NPY002
        return fused @ fused.T

    assert_array_equal(fit(1, global_seed=0), fit(1, global_seed=5))
    assert not np.allclose(fit(1, global_seed=0), fit(2, global_seed=0))


def test_a_large_solve_repeats_exactly():
    rng, y = np.random.default_rng(1), np.arange(200) % 4
    views = [rng.normal(size=(200, 5)) + np.eye(4, 5)[y] for _ in range(2)]
    triplets = random_triplets([y, y], 300_000)  # enough for threads, and for a sample of them
    first, second = (solve(RPSAProblem(views, triplets, gamma1=0.01)) for _ in range(2))
    assert first.converged and first.A.any()
    assert_array_equal(first.A, second.A)
