"""Look inside a solution. Each function returns a small data frame.

The problem need not be the one that was solved: with the same columns, it can hold test items and
their triplets. An estimator keeps its solution as ``solution_``, which is in the coordinates of
its preprocessed views.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from rpsa_cvx._utils.checks import Array, TooLargeError, check_number
from rpsa_cvx.data.all_triplets import EXCLUDED, AllTriplets
from rpsa_cvx.data.comparisons import Comparisons
from rpsa_cvx.solving.contracts import Problem, check_problem
from rpsa_cvx.solving.solution import Solution

__all__ = [
    "accuracy_by_type",
    "compare",
    "sensitivity",
    "spectrum",
    "support_triplets",
    "violated_triplets",
]

_MAX_LISTED = 10_000_000
_BYTES_PER_ROW = 150
_TYPE = ["view_i", "view_j", "view_k"]
_COUNTS = ["triplets", "correct", "violated"]


def spectrum(problem: Problem, solution: Solution) -> pd.DataFrame:
    """The eigenvalues of A, or for LCFS the singular values that its trace norm sums.

    Returns
    -------
    One row per component, counted from 1 in decreasing order, with its ``value``, its ``share``
    of their sum, and the ``cumulative`` share. Eigenvalues that are not listed are zero.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem, solve
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> spectrum(problem, solve(problem)).round(2)
               value  share  cumulative
    component
    1           0.33    1.0         1.0
    """
    _check(problem, solution)
    values = problem.spectrum(solution)
    shares = values / (values.sum() or 1.0)
    return pd.DataFrame(
        {"value": values, "share": shares, "cumulative": shares.cumsum()},
        index=pd.RangeIndex(1, len(values) + 1, name="component"),
    )


def sensitivity(problem: Problem, solution: Solution) -> pd.DataFrame:
    """How the optimal value changes with each weight, and with each constraint's bound.

    Returns
    -------
    One row per parameter, with its ``value`` and the ``derivative`` of the optimal value in it. The
    derivatives are as accurate as the solution, and one-sided where the optimum is not unique.
    """
    _check(problem, solution)
    slopes = problem.sensitivity(solution)
    values = {name: problem.parameters[name] for name in slopes}
    return pd.DataFrame({"value": values, "derivative": slopes}).rename_axis("parameter")


def violated_triplets(problem: Any, solution: Solution, tol: float = 1e-3) -> pd.DataFrame:
    """The triplets whose margin is short of its target by more than ``tol``, the worst first.

    Returns
    -------
    One row per triplet, indexed by its position, with the rows ``i``, ``j`` and ``k`` and their
    views, its ``weight``, ``margin``, ``target`` and ``multiplier``. The multiplier is NaN unless
    the solution lists multipliers for this very problem. With quadruplets there is also a row
    ``l``, and the margin is ``d(k, l) - d(i, j)``. An upper bound on ``d(i, j)`` is listed as (i,
    j, i) with a negative target, and a lower bound as (i, i, j).

    Raises
    ------
    TooLargeError
        For :class:`AllTriplets` with more than ten million triplets.
    """
    table = _triplet_table(problem, solution)
    surplus = table["margin"] - table["target"]
    return table.loc[surplus[surplus < -check_number(tol, "tol")].sort_values(kind="stable").index]


def support_triplets(problem: Any, solution: Solution, tol: float = 1e-3) -> pd.DataFrame:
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
        supports = u > tol * np.minimum(problem.loss_weight * table["weight"], u.max())
    return table[supports].sort_values(["multiplier", "margin"], ascending=[False, True])


def accuracy_by_type(problem: Any, solution: Solution, tol: float = 1e-3) -> pd.DataFrame:
    """How each type of triplet fares, a type being the views of i, j and k (Table 1).

    Returns
    -------
    The number of ``triplets``, how many are ``violated`` as in :func:`violated_triplets`, and the
    ``accuracy``: the share with i nearer to j than to k. A tie counts half, and weights are
    ignored. :class:`AllTriplets` are counted without being listed.
    """
    rows, tol = _comparisons(problem, solution), check_number(tol, "tol")
    listed = _table(rows, _embedded(problem, solution))
    kind = [column for column in listed if column.startswith("view_")]
    tables = [
        listed[kind].assign(
            triplets=1,
            correct=np.heaviside(listed["margin"] - np.minimum(listed["target"], 0), 0.5),
            violated=(listed["margin"] < listed["target"] - tol).astype(int),
        )
    ] * bool(len(listed))
    if rows.unlisted is not None:
        counts = _count_all(rows.unlisted, _embedded(problem, solution), rows.margin - tol)
        table = pd.DataFrame(counts, columns=_TYPE + _COUNTS)
        if "view_l" in kind:
            table = table.assign(view_k=table["view_i"], view_l=table["view_k"])
        tables.append(table)
    totals = pd.concat(tables).groupby(kind).sum()
    return totals.assign(accuracy=totals.pop("correct") / totals["triplets"])


def compare(problem: Problem, solutions: Mapping[str, Solution], tol: float = 1e-3) -> pd.DataFrame:
    """Several solutions or formulations side by side, one row each.

    Parameters
    ----------
    problem : Problem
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
        scored, triplets = problem.scorer.primal(problem.scorer.unpack(solution)[0]), {}
        point, objective = scored.point, scored.value
        lengths = np.linalg.norm(np.vstack(solution.projections), axis=1)
        if hasattr(problem, "comparisons"):
            lengths = np.linalg.norm(point, axis=1)
            types = accuracy_by_type(problem, solution, tol)
            accuracy = np.average(types["accuracy"], weights=types["triplets"])
            triplets = {"violated": types["violated"].sum(), "accuracy": accuracy}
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


def _check(problem: Problem, solution: Solution) -> None:
    check_problem(problem)
    if not isinstance(solution, Solution):
        raise TypeError(f"solution must be a Solution, got {type(solution).__name__}")
    widths = [len(W) for W in solution.projections]
    expected = [X.shape[1] for X in getattr(problem, "views", ())]
    if expected and widths != expected:
        raise ValueError(f"solution is for views of {widths} columns, but these have {expected}")


def _comparisons(problem: Any, solution: Solution) -> Comparisons:
    if not hasattr(problem, "comparisons"):
        raise TypeError(
            "problem must have triplets, and so must be an RPSAProblem, got "
            f"{type(problem).__name__}"
        )
    _check(problem, solution)
    return problem.comparisons


def _embedded(problem: Any, solution: Solution) -> list[Array]:
    return [X @ W for X, W in zip(problem.views, solution.projections, strict=True)]


def _table(rows: Comparisons, embeddings: list[Array]) -> pd.DataFrame:
    """The listed comparisons, with each item's row and view."""
    starts, Z = np.cumsum([0, *rows.lengths]), np.vstack(embeddings)
    views = np.searchsorted(starts, rows.items, side="right") - 1
    names = list("ijkl"[: rows.items.shape[1]])
    columns = names + [f"view_{name}" for name in names]
    margins = np.zeros(len(rows.items))
    for z in Z.T:  # a column at a time, so that memory does not grow with the rank
        margins += np.subtract(*z[rows.far.T]) ** 2 - np.subtract(*z[rows.near.T]) ** 2
    table = pd.DataFrame(np.hstack([rows.items - starts[views], views]), columns=columns)
    return table.rename_axis("triplet").assign(
        weight=rows.weights, margin=margins, target=rows.targets
    )


def _triplet_table(problem: Any, solution: Solution) -> pd.DataFrame:
    rows, u = _comparisons(problem, solution), solution.u
    if rows.unlisted is not None and rows.count > _MAX_LISTED:
        raise TooLargeError(
            f"a table of {rows.count:,} triplets would take about "
            f"{rows.count * _BYTES_PER_ROW / 1e9:,.0f} GB (the limit is {_MAX_LISTED:,}); "
            "use accuracy_by_type, or a problem with a sample from random_triplets"
        )
    known = rows.unlisted is None and u is not None and _multipliers_belong(problem, solution)
    table = _table(rows.listed(), _embedded(problem, solution))
    return table.assign(multiplier=u if known else np.nan)


def _multipliers_belong(problem: Any, solution: Solution) -> bool:
    """They are this problem's if they prove here the bound that they proved where they arose."""
    if solution.dual is None or np.size(solution.u) != problem.n_triplets:  # type: ignore[arg-type]
        return False
    # A conic solver may draw a better bound from the same multipliers.
    allowed = 1e-6 * abs(solution.dual) + abs(solution.primal - solution.dual) * (
        not problem.is_frobenius or not problem.is_separable
    )
    return bool(abs(problem.dual(solution.dual_point) - solution.dual) <= allowed)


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
