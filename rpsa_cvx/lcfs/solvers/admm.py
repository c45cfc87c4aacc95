"""The fast LCFS solver: ADMM with one copy of the variables for each penalty."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from rpsa_cvx._utils.checks import Array, check_count
from rpsa_cvx.fast.anderson import Anderson
from rpsa_cvx.lcfs.operators.problem import FastProblem
from rpsa_cvx.lcfs.operators.shrinkage import clip_rows, row_norms, shrink_rows, trace_norm_step
from rpsa_cvx.solving.monitor import Monitor, Start

_MAX_ITERATIONS = 5000
_PATIENCE = 300
_SWEEPS_BEFORE_REFACTORISING = 160
_LEAST_STEP = 1e-30  # stands for zero, where a penalty is switched off


@dataclass(frozen=True)
class ADMM:
    """Settings of ``solver="admm"``.

    The splitting is ``W = U`` for the l21 norm and ``Z = X U`` for the trace norm. A sweep shrinks
    the rows of W and the singular values of Z, then solves for U with one stored SVD per view.
    The answer is W, so unselected features have rows that are exactly zero.

    Parameters
    ----------
    sweeps : int
        Sweeps in one iteration, that is, between two evaluations of the gap.
    memory : int
        How many past sweeps Anderson acceleration mixes. 0 gives plain ADMM.
    """

    sweeps: int = 10
    memory: int = 10

    name: ClassVar[str] = "admm"

    def __post_init__(self) -> None:
        check_count(self.sweeps, "sweeps")
        check_count(self.memory, "memory", minimum=0)

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs the poster's own loss and penalties."""
        return "l21" in problem.capabilities

    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        design = problem.reduced
        zero = np.zeros(design.shape_of_U)
        if problem.row_weight >= problem.row_weight_max:
            monitor.record(self.name, problem.upper_bound(zero), problem.lower_bound(-design.T))
            return None
        state = _first_state(problem, zero if start.primal is None else start.primal, start.dual)
        splitting = _Splitting(problem, state, self.memory)
        limit = monitor.max_iter or _MAX_ITERATIONS
        for iteration in range(1, limit + 1):
            for _ in range(self.sweeps):
                state, G = splitting.sweep()
            bounds = problem.upper_bound(state.W), problem.lower_bound(G, -state.M)
            if monitor.record(self.name, *bounds):
                return None
            if monitor.stalled(_PATIENCE, 0.99):
                return "stalled: the gap has stopped shrinking"
            if iteration.bit_count() == 1:  # ADMM converges if its steps change ever more rarely.
                per_row = iteration * self.sweeps >= _SWEEPS_BEFORE_REFACTORISING
                splitting = _Splitting(problem, state, self.memory, per_row)
        return f"reached its limit of {limit:,} iterations"


class _State(NamedTuple):
    """The two copies, and the multipliers M of ``U = W`` and L of ``X U = Z``."""

    W: Array
    M: Array
    Z: Array
    L: Array


def _first_state(problem: FastProblem, U: Array, G: Array | None) -> _State:
    """Recover the multipliers from a dual point, by the conditions that hold at an optimum."""
    design = problem.reduced
    Z = design.embed(U)
    G = Z - design.T if G is None else G
    M = clip_rows(-design.correlate(G), problem.row_weight)
    return _State(U, M, Z, trace_norm_step(G + design.T, problem.lambda2, problem.coupling))


class _Splitting:
    """ADMM with fixed step sizes, in its Douglas-Rachford form: a map of one vector.

    That vector holds ``sqrt(rho) copy + multiplier / sqrt(rho)`` for both copies. Each step size
    rho is the size of a multiplier over the size of its copy, so it has the data's units, and a
    warm start brings its step sizes along with its dual point.
    """

    def __init__(
        self, problem: FastProblem, state: _State, memory: int, per_row: bool = False
    ) -> None:
        self.problem, self.design = problem, problem.reduced
        design = self.design
        # A copy that is still shrunk to nothing would ask for an enormous step size.
        least = 0.3 * np.linalg.norm(design.T)
        pull = np.linalg.norm(state.L) or problem.lambda2
        # Three times the ratio took the fewest sweeps on Wikipedia and Reuters.
        self.rho_Z = max(float(3 * pull / max(np.linalg.norm(state.Z), least)), _LEAST_STEP)

        # In unit columns a view has one rho. Steps that differ within it need a new SVD.
        self.scales, self.svds = design.scales, design.svds
        lengths, pulls = row_norms(state.W) * self.scales, row_norms(state.M) / self.scales
        rho = np.empty_like(lengths)
        if per_row and problem.row_weight:
            shortest = 0.3 * max(np.linalg.norm(lengths), least) / np.sqrt(len(lengths))
            by_row = problem.row_weight / self.scales / np.maximum(lengths, shortest)
            for rows, _ in design.blocks:
                rho[rows] = by_row[rows].min()
            self.scales = self.scales * np.sqrt(by_row / rho)
            self.svds = design.scaled_svds(self.scales)
        else:
            for rows, _ in design.blocks:
                rho[rows] = np.linalg.norm(pulls[rows]) / max(np.linalg.norm(lengths[rows]), least)
        self.rho_W = np.maximum(rho, _LEAST_STEP)

        self.root_W, self.root_Z = (np.sqrt(self.rho_W) * self.scales)[:, None], self.rho_Z**0.5
        self.point = _flatten(
            self.root_W * state.W + state.M / self.root_W,
            self.root_Z * state.Z + state.L / self.root_Z,
        )
        self.anderson = Anderson(self.point.size, memory)

    def sweep(self) -> tuple[_State, Array]:
        """Advance once. Returns the copies and their multipliers, and a dual point."""
        problem, design, root_W, root_Z = self.problem, self.design, self.root_W, self.root_Z
        rows = self.point[: -design.T.size].reshape(design.shape_of_U)
        embedded = self.point[-design.T.size :].reshape(design.T.shape)

        shrunk = shrink_rows(rows, problem.row_weight / root_W[:, 0])
        W, M = shrunk / root_W, (rows - shrunk) * root_W
        L = trace_norm_step(embedded * root_Z, problem.lambda2, problem.coupling)
        Z = (embedded - L / root_Z) / root_Z

        target = design.T + self.rho_Z * Z - L
        U, XU = self._ridge(target, W - M / root_W**2)
        step = _flatten(root_W * (U - W), root_Z * (XU - Z))
        self.point = self.anderson.advance(self.point, step)
        return _State(W, M, Z, L), (1 + self.rho_Z) * XU - target

    def _ridge(self, target: Array, centre: Array) -> tuple[Array, Array]:
        """Solve ``X' ((1 + rho_Z) X U - target) + root_W^2 (U - centre) = 0`` for U and X U."""
        U, XU = centre * self.scales[:, None], np.empty_like(target)
        for (left, values, right), (rows, columns) in zip(
            self.svds, self.design.blocks, strict=True
        ):
            s, now = values[:, None], right @ U[rows]
            curvature = (1 + self.rho_Z) * s**2
            descent = s * (left.T @ target[:, columns]) - curvature * now
            move = descent / (curvature + self.rho_W[rows.start])
            U[rows] += right.T @ move
            XU[:, columns] = left @ (s * (now + move))
        return U / self.scales[:, None], XU


def _flatten(*parts: Array) -> Array:
    return np.concatenate(parts, axis=None)
