"""A problem in SDPA's sparse format: minimise ``c' x`` subject to ``sum_i x_i F_i - F_0 >= 0``.

x begins with the upper triangle of A, or with U, row by row. Each term adds variables that bound
its parts from above, so the format's linear objective has the problem's own optimal value.

An affine expression is a sparse matrix with a row for each of its entries. Column 0 holds the
constants, and column i the coefficients of ``x_i``.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.workbench.layout import check_terms

MAX_COEFFICIENTS = 20_000_000
_NORMS = ("frobenius", "l1", "l21_rows")
_OF_A = (*_NORMS, "trace", "nuclear_block", "trace_at_most", "eigenvalues_at_most")
Affine: TypeAlias = sparse.csr_array


class _Program:
    """The costs and the blocks so far. Each method that is named after a term adds that term."""

    def __init__(self, costs: Array) -> None:
        self.costs, self.sizes, self.entries = [costs], list[int](), list[Any]()

    def variables(self, count: int, cost: Any) -> Affine:
        first = 1 + sum(map(len, self.costs))
        self.costs.append(np.broadcast_to(cost, count))
        return sparse.eye_array(count, first + count, k=first, format="csr")

    def blocks(self, count: int, order: int, *pieces: tuple[Any, Any, Affine]) -> None:
        """Add PSD blocks, or at a negative order a diagonal one.

        A piece has places (i, j) in the upper triangle, and what each block in turn has there.
        """
        for i, j, expression in pieces:
            (i, j), z = np.broadcast_arrays(np.ravel(i), np.ravel(j)), expression.tocoo()
            block, place = np.divmod(z.row, len(i))
            where = len(self.sizes) + block + 1, i[place] + 1, j[place] + 1
            self.entries.append((z.col, *where, np.where(z.col, z.data, -z.data)))
        self.sizes += [order] * count

    def nonnegative(self, *parts: Affine) -> None:
        """Keep each entry of the sum of the parts, which share no column, from being negative."""
        diagonal = np.arange(parts[0].shape[0])
        self.blocks(1, -len(diagonal), *((diagonal, diagonal, part) for part in parts))

    def hinge(self, shortfall: Affine, costs: Any) -> None:
        loss = self.variables(shortfall.shape[0], costs)
        self.nonnegative(loss)
        self.nonnegative(loss, -shortfall)

    def squared_hinge(self, shortfall: Affine, costs: Any) -> None:
        slack = self.variables(shortfall.shape[0], 0.0)
        self.nonnegative(slack, -shortfall)
        self.frobenius(slack, 2 * costs)

    def hard_margin(self, shortfall: Affine, costs: Any) -> None:
        self.nonnegative(-shortfall)

    def frobenius(self, z: Affine, costs: Any) -> None:
        """``[[1, z], [z, t]] >= 0`` says that ``t >= z^2``."""
        count = z.shape[0]
        ones, t = _constant(np.ones(count)), self.variables(count, costs / 2)
        self.blocks(count, 2, (0, 0, ones), (0, 1, z), (1, 1, t))

    def l1(self, z: Affine, costs: Any) -> None:
        t = self.variables(z.shape[0], costs)
        self.nonnegative(t, z)
        self.nonnegative(t, -z)

    absolute_error = l1

    def l21_rows(self, Z: Affine, width: int, weight: float) -> None:
        """``[[t, z'], [z, t I]] >= 0`` says that ``t >= |z|``."""
        count, places = Z.shape[0] // width, np.arange(width + 1)
        t = self.variables(count, weight)[np.repeat(np.arange(count), width + 1)]
        self.blocks(count, width + 1, (places, places, t), (0, places[1:], Z))

    def trace_norm(self, Z: Affine, width: int, weight: float) -> None:
        """It is the least ``(tr Q + sum t) / 2`` with ``[[t, z'], [z, Q]] >= 0`` for each row z."""
        count, (p, q) = Z.shape[0] // width, np.triu_indices(width)
        Q = self.variables(len(p), weight / 2 * (p == q))[np.tile(np.arange(len(p)), count)]
        t = self.variables(count, weight / 2)
        self.blocks(count, width + 1, (0, 0, t), (0, np.arange(width) + 1, Z), (p + 1, q + 1, Q))

    def lines(self) -> Iterator[str]:
        costs = np.concatenate(self.costs)
        yield from (str(len(costs)), str(len(self.sizes)), " ".join(map(str, self.sizes)))
        yield " ".join(map(repr, costs.tolist()))
        for columns in self.entries:
            for k, block, i, j, value in zip(*columns, strict=True):
                if value:
                    yield f"{k} {block} {i} {j} {float(value)!r}"


def sdpa_lines(problem: Any) -> Iterator[str]:
    """The lines of the file. What it cannot hold is refused before the first is made."""
    if isinstance(problem, LCFSProblem):
        check_terms(problem, "SDPA's format", (*_NORMS, "absolute_error"), _NORMS)
        (n, width), entries = problem.T.shape, problem.shape[0] * problem.shape[1]
        _check_size(n * entries * (len(problem.losses.terms) + 1) + n * width**2 // 2)
        return _lcfs(problem).lines()
    check_terms(problem, "SDPA's format", ("hinge", "squared_hinge", "hard_margin"), _OF_A)
    order, rows = problem.n_features, problem.n_triplets * len(problem.losses.terms)
    rows += sum(order if s.term.name == "nuclear_block" else 4 for s in problem.penalties)
    _check_size((rows + len(problem.pairs)) * order * (order + 1) // 2)
    return _rpsa(problem).lines()


def _rpsa(problem: Any) -> _Program:
    order, (p, q) = problem.n_features, np.triu_indices(problem.n_features)
    copies, place = np.where(p == q, 1.0, 2.0), np.zeros(problem.shape, dtype=int)
    place[p, q] = place[q, p] = np.arange(len(p))
    linear: Any = sum(
        s.map.adjoint(s.weight * s.term.clip(np.zeros(s.map.shape)))
        for s in problem.summands
        if s.term.is_linear
    )
    program, A = _Program(copies * linear[p, q]), _affine(sparse.eye_array(len(p)), 0.0)
    program.blocks(1, order, (p, q, A))
    margins = problem.loss_summands[0].map
    near, far = margins.difference(margins.rows.near), margins.difference(margins.rows.far)
    coefficients = copies * (near[:, p] * near[:, q] - far[:, p] * far[:, q])
    for s in problem.loss_summands:
        getattr(program, s.term.name)(_affine(coefficients, margins.rows.targets), s.costs)
    for s in problem.penalties:
        term, centre = s.term, np.broadcast_to(s.map.target, problem.shape)[p, q]
        match term.name:
            case "frobenius" | "l1":
                getattr(program, term.name)(_affine(A[:, 1:], -centre), s.weight * copies)
            case "l21_rows":
                program.l21_rows(A[place.ravel()], order, s.weight)
            case "nuclear_block":
                block = problem.model.block(place, term.view, term.other)
                program.trace_norm(A[block.ravel()], block.shape[1], s.weight)
            case "trace_at_most":
                program.nonnegative(_affine(-1.0 * (p == q)[None], term.limit))
            case "eigenvalues_at_most":
                program.blocks(1, order, (p, q, -A), (p, q, _constant(term.limit * (p == q))))
    return program


def _lcfs(problem: Any) -> _Program:
    (order, c), n = problem.shape, len(problem.T)
    program, U = _Program(np.zeros(order * c)), sparse.eye_array(order * c, format="csr")
    Z = [
        sparse.kron(view.X, sparse.eye_array(c)) @ U[view.rows.start * c : view.rows.stop * c]
        for view in problem.embedded
    ]
    for linear, summands in zip([*Z, U], [*problem.fits, problem.penalties], strict=True):
        for s in summands:
            width = [c] * (s.term.name == "l21_rows")
            getattr(program, s.term.name)(
                _affine(linear, -np.ravel(s.map.target)), *width, s.weight
            )
    if problem.lambda2 and problem.coupling == "difference":
        program.trace_norm(_affine(Z[0] - Z[1], 0.0), c, problem.lambda2)
    elif problem.lambda2:
        side_by_side = np.hstack(list(np.arange(len(Z) * n * c).reshape(-1, n, c))).ravel()
        program.trace_norm(
            _affine(sparse.vstack(Z), 0.0)[side_by_side], len(Z) * c, problem.lambda2
        )
    return program


def _affine(coefficients: Any, constants: Any) -> Affine:
    column = _constant(np.broadcast_to(constants, coefficients.shape[0]))
    return sparse.hstack([column, sparse.csr_array(coefficients)], format="csr")


def _constant(values: Array) -> Affine:
    return sparse.csr_array(values[:, None])


def _check_size(size: int) -> None:
    if size > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"the SDPA file would hold {size:,} coefficients in about {35 * size / 1e9:,.1f} GB "
            f"(the limit is {MAX_COEFFICIENTS:,}); export to .mat or .npz"
        )
