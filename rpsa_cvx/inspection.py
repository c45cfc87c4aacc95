"""Look inside a solution. Each function returns a small data frame.

The problem need not be the one that was solved: with the same columns, it can hold test items and
their triplets. An estimator keeps its solution as ``solution_``, which is in the coordinates of
its preprocessed views.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from rpsa_cvx._utils.checks import Array, TooLargeError, check_number
from rpsa_cvx.data.all_triplets import EXCLUDED, AllTriplets
from rpsa_cvx.data.triplets import Triplets
from rpsa_cvx.lcfs.operators.shrinkage import couple, row_norms
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.operators import listed
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Solution

__all__ = ["accuracy_by_type", "compare", "spectrum", "support_triplets", "violated_triplets"]

_MAX_LISTED = 10_000_000
_BYTES_PER_ROW = 150
_TYPE = ["view_i", "view_j", "view_k"]
_COUNTS = ["triplets", "correct", "violated"]


def spectrum(problem: RPSAProblem | LCFSProblem, solution: Solution) -> pd.DataFrame:
    """The eigenvalues of A, or for LCFS the singular values that its trace norm sums.

    Returns
    -------
    One row per component, counted from 1 in decreasing order, with its ``value``, its ``share``
    of their sum, and the ``cumulative`` share. Eigenvalues that are not listed are zero.

    Examples
    --------
    >>> from rpsa_cvx import solve
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> spectrum(problem, solve(problem)).round(2)
               value  share  cumulative
    component
    1           0.33    1.0         1.0
    """
    _check(problem, solution)
    if isinstance(problem, RPSAProblem):
        values = np.linalg.svdvals(np.vstack(solution.projections)) ** 2
    else:
        values = np.linalg.svdvals(couple(_embedding(problem, solution), problem.coupling))
    shares = values / (values.sum() or 1.0)
    return pd.DataFrame(
        {"value": values, "share": shares, "cumulative": shares.cumsum()},
        index=pd.RangeIndex(1, len(values) + 1, name="component"),
    )


def violated_triplets(problem: RPSAProblem, solution: Solution, tol: float = 1e-3) -> pd.DataFrame:
    """The triplets whose margin is short of its target by more than ``tol``, the worst first.

    Returns
    -------
    One row per triplet, indexed by its position, with the rows ``i``, ``j`` and ``k`` and their
    views, its ``weight``, ``margin``, ``target`` and ``multiplier``. The multiplier is NaN unless
    the solution lists multipliers for this very problem.

    Raises
    ------
    TooLargeError
        For :class:`AllTriplets` with more than ten million triplets.
    """
    table = _triplet_table(problem, solution)
    surplus = table["margin"] - table["target"]
    return table.loc[surplus[surplus < -check_number(tol, "tol")].sort_values(kind="stable").index]


def support_triplets(problem: RPSAProblem, solution: Solution, tol: float = 1e-3) -> pd.DataFrame:
    """The triplets that determine A (Eq. 12), as in :func:`violated_triplets`, strongest first.

    Their multiplier is above ``tol`` times its bound ``gamma1 w_t``, or times the largest
    multiplier if that is less. Without multipliers, these are the triplets with a weight whose
    margin is not past its target by more than ``tol``.
    """
    table, tol = _triplet_table(problem, solution), check_number(tol, "tol")
    u = table["multiplier"]
    if u.isna().all():
        supports = (table["margin"] <= table["target"] + tol) & (table["weight"] > 0)
    else:
        supports = u > tol * np.minimum(problem.gamma1 * table["weight"], u.max())
    return table[supports].sort_values(["multiplier", "margin"], ascending=[False, True])


def accuracy_by_type(problem: RPSAProblem, solution: Solution, tol: float = 1e-3) -> pd.DataFrame:
    """How each type of triplet fares, a type being the views of i, j and k (Table 1).

    Returns
    -------
    The number of ``triplets``, how many are ``violated`` as in :func:`violated_triplets`, and the
    ``accuracy``: the share with i nearer to j than to k. A tie counts half, and weights are
    ignored. :class:`AllTriplets` are counted without being listed.
    """
    _check(problem, solution, RPSAProblem)
    tol = check_number(tol, "tol")
    if isinstance(problem.triplets, AllTriplets):
        counts = _count_all(
            problem.triplets, solution.transform(problem.views), problem.margin - tol
        )
        table = pd.DataFrame(counts, columns=_TYPE + _COUNTS)
    else:
        margins = _margins(problem, problem.triplets, solution)
        table = pd.DataFrame(problem.triplets.views, columns=_TYPE).assign(
            triplets=1, correct=np.heaviside(margins, 0.5), violated=margins < problem.margin - tol
        )
    totals = table.groupby(_TYPE).sum()
    return totals.assign(accuracy=totals.pop("correct") / totals["triplets"])


def compare(
    problem: RPSAProblem | LCFSProblem, solutions: Mapping[str, Solution], tol: float = 1e-3
) -> pd.DataFrame:
    """Several solutions or formulations side by side, one row each.

    Parameters
    ----------
    problem : RPSAProblem or LCFSProblem
        What they are all scored on.
    solutions : dict of Solution by name
    tol : float
        The share of the largest below which a component or a feature's row counts as zero, and
        the allowance in :func:`violated_triplets`.

    Returns
    -------
    Each one's ``solver``, ``gap`` and ``time`` as it reports them; ``problem``'s ``objective`` at
    it; its ``rank`` and the number of ``features`` that it uses; its relative ``distance`` from
    the first (of A, or of LCFS's Z); and for RPSA the triplets ``violated`` and their ``accuracy``.
    """
    if not isinstance(solutions, Mapping):
        raise TypeError(f"solutions must be a dict by name, got {type(solutions).__name__}")
    if not solutions:
        raise ValueError("solutions is empty: there is nothing to compare")
    tol, first, rows = check_number(tol, "tol"), None, {}
    for name, solution in solutions.items():
        values = spectrum(problem, solution)["value"]
        if isinstance(problem, RPSAProblem):
            point, objective = solution.A, problem.primal(solution.A)
            lengths, types = row_norms(point), accuracy_by_type(problem, solution, tol)
            accuracy = np.average(types["accuracy"], weights=types["triplets"])
            triplets = {"violated": types["violated"].sum(), "accuracy": accuracy}
        else:
            point, objective = _embedding(problem, solution), problem.primal(solution.U)
            lengths, triplets = row_norms(np.vstack(solution.U)), {}
        first = point if first is None else first
        with np.errstate(divide="ignore"):
            apart = np.linalg.norm(point - first)
            distance = apart and apart / np.linalg.norm(first)
        rows[name] = {
            "solver": solution.solver,
            "gap": np.nan if solution.gap is None else solution.gap,
            "time": solution.time,
            "objective": objective,
            "rank": np.count_nonzero(values > tol * values.max()),
            "features": np.count_nonzero(lengths > tol * lengths.max()),
            "distance": distance,
            **triplets,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _check(problem: RPSAProblem | LCFSProblem, solution: Solution, *kinds: type) -> None:
    kinds = kinds or (RPSAProblem, LCFSProblem)
    if not isinstance(problem, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"problem must be an {names}, got {type(problem).__name__}")
    if not isinstance(solution, Solution):
        raise TypeError(f"solution must be a Solution, got {type(solution).__name__}")
    widths, expected = [len(W) for W in solution.projections], [X.shape[1] for X in problem.views]
    if widths != expected:
        raise ValueError(f"solution is for views of {widths} columns, but these have {expected}")


def _embedding(problem: LCFSProblem, solution: Solution) -> Array:
    return np.hstack(solution.transform(problem.views))


def _margins(problem: RPSAProblem, triplets: Triplets, solution: Solution) -> Array:
    embedded = problem.span.embed(problem.span.restrict(np.vstack(solution.projections)))
    return listed.margins(embedded, triplets.indices(problem.lengths))


def _triplet_table(problem: RPSAProblem, solution: Solution) -> pd.DataFrame:
    _check(problem, solution, RPSAProblem)
    triplets, multipliers = problem.triplets, np.full(1, np.nan)
    if isinstance(triplets, AllTriplets):
        if triplets.count > _MAX_LISTED:
            raise TooLargeError(
                f"a table of {triplets.count:,} triplets would take about "
                f"{triplets.count * _BYTES_PER_ROW / 1e9:,.0f} GB (the limit is {_MAX_LISTED:,}); "
                "use accuracy_by_type, or a problem with a sample from random_triplets"
            )
        triplets = triplets.to_triplets()
    elif solution.u is not None and _multipliers_belong(problem, solution.u, solution.dual):
        multipliers = solution.u
    table = pd.DataFrame(
        np.hstack([triplets.rows, triplets.views]), columns=["i", "j", "k", *_TYPE]
    )
    return table.rename_axis("triplet").assign(
        weight=problem.weights,
        margin=_margins(problem, triplets, solution),
        target=problem.margin,
        multiplier=np.broadcast_to(multipliers, len(triplets)),
    )


def _multipliers_belong(problem: RPSAProblem, u: Array, bound: float | None) -> bool:
    """They are this problem's if they prove here the bound that they proved where they arose."""
    if bound is None or len(u) != problem.n_triplets:
        return False
    return bool(np.isclose(problem.dual(u), bound, rtol=1e-6, atol=0))


def _count_all(
    triplets: AllTriplets, embeddings: list[Array], target: float
) -> Iterator[tuple[float, ...]]:
    """For each anchor and grade, the type and then ``_COUNTS``, from sorted distances."""
    for block in triplets.blocks():
        anchors, gallery = embeddings[block.anchor_view][block.rows], embeddings[block.gallery_view]
        kind = block.anchor_view, block.gallery_view, block.gallery_view
        distances = cdist(anchors, gallery, "sqeuclidean")
        for row, grades in zip(distances, triplets.grades(block), strict=True):
            for grade in np.unique(grades[grades > 0]):
                near = row[grades == grade]
                far = np.sort(row[(grades < grade) & (grades != EXCLUDED)])
                if count := len(near) * len(far):
                    wrong = far.searchsorted(near, "left") + far.searchsorted(near, "right")
                    violated = far.searchsorted(near + target).sum()
                    yield *kind, count, count - wrong.sum() / 2, violated
