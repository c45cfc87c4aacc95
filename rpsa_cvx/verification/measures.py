"""Read an answer, and recompute from the problem everything that is known about it.

For feasible points the absolute gap is a sum of three non-negative parts, one per KKT condition::

    primal - dual = 1/2 |point - point(multipliers)|^2 + slackness + spectral slackness

For RPSA, with ``M = sum_t u_t C_t - B + prior``, the multipliers imply the point ``M_+`` (Eq. 12),
the slackness is ``sum_t c_t max(0, 1 - m_t) - u_t (1 - m_t)``, and the spectral slackness is
``<M_+ - M, A>``. For LCFS, with S the trace norm's multiplier, they imply ``Z = G + T - S``, the
slackness is ``lambda1 |U|_21 + <X' G, U>``, and the spectral slackness is
``lambda2 |Z|_* - <S, Z>``.
"""

from typing import Any, NamedTuple

import numpy as np

from rpsa_cvx._utils.checks import Array, check_real
from rpsa_cvx._utils.linalg import inner, psd_factor
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.lcfs.operators.shrinkage import row_norms, trace_norm_step
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.cuts import Cuts
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.solving.solve import AnyProblem

_DIVERGED = 1e100  # the objective squares the entries


class NotFiniteError(ValueError):
    """An answer that has the right shape, but no objective value."""


class Primal(NamedTuple):
    """A primal answer, exactly as it was given."""

    value: float
    point: Array  # what is unique at the optimum: A for RPSA, Z for LCFS
    U: list[Array] | None = None
    asymmetry: float | None = None
    smallest_eigenvalue: float | None = None


class Dual(NamedTuple):
    """How far multipliers are from feasible, and what the nearest feasible ones prove."""

    value: float
    infeasibility: float
    implied: Array  # the primal point that minimises the Lagrangian
    matrix: Array  # M for RPSA, G for LCFS


def split_answer(problem: AnyProblem, answer: Any) -> tuple[Any, Any]:
    """The primal point and the multipliers, if any, of a solution, a pair or a bare answer."""
    rpsa = isinstance(problem, RPSAProblem)
    if isinstance(answer, Solution):
        return answer.A if rpsa else answer.U, answer.dual_point
    if isinstance(answer, tuple) and len(answer) == 2:
        first = answer[0]
        if not rpsa:  # a tuple of two matrices is U itself, and not (U, G)
            first = first[0] if isinstance(first, list | tuple) and first else None
        if np.ndim(first) == 2:
            return answer
    return answer, None


def measure_primal(problem: AnyProblem, answer: Any) -> Primal:
    """The objective of A, or of a list of U, and what feasibility depends on."""
    if isinstance(problem, LCFSProblem):
        U = _per_view(answer, "U", [(X.shape[1], problem.Y.shape[1]) for X in problem.views])
        Z = np.hstack([X @ matrix for X, matrix in zip(problem.views, U, strict=True)])
        return Primal(problem.primal(U), Z, U)
    A = _read(answer, "A", (problem.n_features, problem.n_features))
    # Only the norm sees the skew part, so this is the objective of A itself.
    symmetric, skew = (A + A.T) / 2, (A - A.T) / 2
    value = problem.primal(symmetric) + inner(skew, skew) / 2
    smallest = float(np.linalg.eigvalsh(symmetric)[0])
    return Primal(value, A, None, float(np.linalg.norm(skew)), smallest)


def measure_dual(problem: AnyProblem, multipliers: Any) -> Dual:
    """The lower bound that u, weighted cuts or a list of G prove."""
    if isinstance(problem, LCFSProblem):
        return _lcfs_dual(problem, multipliers)
    if isinstance(multipliers, Cuts):
        point: Any = multipliers
        infeasibility = max(0.0, -multipliers.weights.min(), multipliers.weights.sum() - 1)
    else:
        u, problem = _read(multipliers, "u", (problem.n_triplets,)), as_listed(problem)
        point = problem.clip_multipliers(u)
        size = max(problem.gamma1 * problem.weights.max(), np.abs(u).max())
        infeasibility = share(np.abs(u - point).max(), size)
    objective, span = problem.objective, problem.span
    plane = objective.term.plane(point)
    M = plane.matrix - objective.linear
    pulls = plane.matrix.any() or problem.prior is not None  # or else M_+ is only rounding
    factor = span.lift(psd_factor(M) if pulls else objective.zero)
    # The trace penalty also acts outside the span of the items.
    M = span.lift_matrix(M + problem.trace_penalty * np.eye(len(M)))
    M = M - problem.trace_penalty * np.eye(len(M))
    return Dual(objective.dual(plane), float(infeasibility), factor @ factor.T, M)


def split_gap(problem: AnyProblem, primal: Primal, dual: Dual) -> tuple[float, float, float]:
    """``|point - point(multipliers)|``, the slackness and the spectral slackness."""
    stationarity = float(np.linalg.norm(primal.point - dual.implied))
    rest = primal.value - dual.value - stationarity**2 / 2
    if isinstance(problem, RPSAProblem):
        spectral = inner(dual.implied - dual.matrix, primal.point)
        return stationarity, rest - spectral, spectral
    assert primal.U is not None
    slackness = problem.lambda1 * row_norms(np.vstack(primal.U)).sum()
    slackness += inner(dual.matrix, primal.point)
    return stationarity, float(slackness), float(rest - slackness)


def as_listed(problem: RPSAProblem) -> RPSAProblem:
    """The same problem with its triplets in a list, so that each has a multiplier."""
    if isinstance(problem.triplets, AllTriplets):
        return problem.replace(triplets=problem.triplets.to_triplets())
    return problem


def share(part: float | np.floating[Any], whole: float) -> float:
    """``part / whole``, where nothing is no share even of nothing."""
    return float(part / whole) if whole else np.inf if part else 0.0


def _lcfs_dual(problem: LCFSProblem, multipliers: Any) -> Dual:
    views, Y = problem.views, problem.Y
    G = _per_view(multipliers, "G", [Y.shape] * len(views))
    infeasibility = 0.0
    for X, matrix in zip(views, G, strict=True):
        excess = np.maximum(row_norms(X.T @ matrix) - problem.lambda1, 0)
        lengths = np.sqrt((X * X).sum(axis=0))
        worst = (excess / np.where(lengths > 0, lengths, 1)).max()
        infeasibility = max(infeasibility, share(worst, float(np.linalg.norm(Y))))
    value = problem.dual(G)
    if value == -np.inf:
        zero = [np.zeros((X.shape[1], Y.shape[1])) for X in views]
        G = problem.certify_answer(zero, G).dual_point
        value = problem.dual(G)
    shifted = np.hstack([matrix + Y for matrix in G])
    implied = shifted - trace_norm_step(shifted, problem.lambda2, problem.coupling)
    return Dual(value, infeasibility, implied, np.hstack(G))


def _per_view(matrices: Any, name: str, shapes: list[tuple[int, ...]]) -> list[Array]:
    if not isinstance(matrices, list | tuple):
        raise TypeError(
            f"{name} must be a list with one matrix per view, got {type(matrices).__name__}"
        )
    if len(matrices) != len(shapes):
        raise ValueError(f"{name} needs one matrix per view ({len(shapes)}), got {len(matrices)}")
    return [_read(matrices[v], f"{name} of view {v}", shape) for v, shape in enumerate(shapes)]


def _read(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    if np.shape(values) != shape:
        found = np.shape(values) or type(values).__name__
        raise ValueError(f"{name} must have shape {shape}, got {found}")
    try:
        array = check_real(values, name)
    except ValueError as error:
        raise NotFiniteError(str(error)) from None
    if np.abs(array).max() > _DIVERGED:
        raise NotFiniteError(f"{name} has diverged: its entries reach {np.abs(array).max():.1e}")
    return array
