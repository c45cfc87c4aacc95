"""Units for a cone program, in which its variables, rows and objective are all of a size near 1.

A conic solver's tolerances are partly absolute, and its own scaling is limited and knows nothing of
how large the answer will be. Here the sizes of a few variables are given, and passed on through
the rows to all the others.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array

_PASSES = 6  # how deeply the atoms of an expression are followed
_HARMLESS = 100.0  # a size within this factor of 1 is left to the solver
_QUIET = 1e3  # the expected entries for a scaled view's quiet columns, or for many columns
_SUMS = 1e5  # sums of harmless entries grow this large, and SCS is far slower if they are scaled


class Units(NamedTuple):
    """The sizes to divide by, in ``min 1/2 x' P x + c' x`` subject to ``b - A x`` in a cone."""

    columns: Array
    rows: Array
    objective: float

    def scale(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """cvxpy's data for a solver, in these units."""
        right, left = sparse.diags_array(self.columns), sparse.diags_array(1 / self.rows)
        scaled = {
            "A": sparse.csc_array(left @ data["A"] @ right),
            "b": data["b"] / self.rows,
            "c": data["c"] * self.columns / self.objective,
        }
        if "P" in data:
            scaled["P"] = sparse.csc_array(right @ data["P"] @ right / self.objective)
        return {**data, **scaled}


def rounded(sizes: Any) -> Array:
    """The nearest powers of ten, but 1 for a size that is harmless or unknown."""
    harmless = ((sizes > 1 / _HARMLESS) & (sizes < _HARMLESS)) | (sizes == 0)
    return np.asarray(10.0 ** np.round(np.log10(np.where(harmless, 1.0, sizes))), np.float64)


def units_of(
    data: Mapping[str, Any], solver: str, given: Mapping[Any, Array], objective: float | None
) -> Units:
    """From the sizes of some cvxpy variables' entries, and the objective's size if it is known."""
    A, known = abs(sparse.coo_array(data["A"])), np.zeros(len(data["c"]))
    for variable, sizes in given.items():
        if (first := data["param_prob"].var_id_to_col.get(variable.id)) is not None:
            triangle = variable.attributes["symmetric"]
            own = sizes[np.triu_indices(len(sizes))] if triangle else sizes.ravel(order="F")
            known[first : first + len(own)] = own
    columns = known
    for _ in range(_PASSES):
        rows = np.abs(data["b"])
        np.maximum.at(rows, A.row, A.data * columns[A.col])
        rows = _as_the_cones_allow(rows, data["dims"], solver)
        # Each other variable gets the size at which it balances the rows that it is in.
        reach, weight = (
            np.bincount(A.col, A.data * part, len(known))
            for part in (rows[A.row], A.data * (rows[A.row] > 0))
        )
        columns = np.where(known > 0, known, reach / np.where(weight > 0, weight, 1))
    columns, rows = rounded(columns), _as_the_cones_allow(rounded(rows), data["dims"], solver)
    if objective is None:
        squares = data["P"].diagonal() * columns**2 if "P" in data else 0 * columns
        objective = max(np.abs(data["c"] * columns).max(), squares.max())
        sizes = np.r_[columns, rows, objective]
        ordinary = (rounded(known) >= 1).all() and known.max() <= _QUIET
        if ordinary and 1 / _HARMLESS**2 <= sizes.min() <= sizes.max() <= _SUMS:
            return Units(np.ones_like(columns), np.ones_like(rows), 1.0)
    return Units(columns, rows, float(rounded(objective)))


def _as_the_cones_allow(rows: Array, cones: Any, solver: str) -> Array:
    """A cone's rows must share one size. A semi-definite one may have a size for each index."""
    first = cones.zero + cones.nonneg
    parts = [rows[:first], _largest(rows[first:], cones.soc)]
    first += sum(cones.soc)
    for order in cones.psd:
        i, j = np.triu_indices(order) if solver == "SCS" else np.tril_indices(order)
        sizes = np.zeros((order, order))
        sizes[i, j] = sizes[j, i] = rows[first : first + len(i)]
        diagonal = np.where(sizes.diagonal() > 0, sizes.diagonal(), sizes.max(axis=0))
        parts.append(np.sqrt(diagonal[i] * diagonal[j]))
        first += len(i)
    lengths = [3] * (cones.exp + len(cones.p3d)) + [len(powers) + 1 for powers in cones.pnd]
    return np.concatenate([*parts, _largest(rows[first:], lengths)])


def _largest(rows: Array, lengths: list[int]) -> Array:
    if not lengths:
        return rows[:0]
    ends = np.cumsum(lengths)
    return np.maximum.reduceat(rows[: ends[-1]], ends - lengths).repeat(lengths)
