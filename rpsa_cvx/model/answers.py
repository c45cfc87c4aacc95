"""How any scorer of a formulation reads an answer."""

from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.model.formulation import Point
from rpsa_cvx.solving.scorer import Primal, Scorer, read_answer, read_per_view
from rpsa_cvx.solving.solution import Solution


class Reader(Scorer):
    """A PSD answer is a matrix or a list of its factor's blocks. A free one is a list too."""

    def __init__(self, problem: Any) -> None:
        super().__init__(problem)
        self.curvature, self.conditions = problem.curvature, problem.conditions

    @property
    def zero(self) -> Point:
        shape = self.problem.shape
        return Point(np.zeros(shape), np.zeros((shape[0], 1)) if self.problem.psd else None)

    def unpack(self, answer: Any) -> tuple[Any, Any]:
        if isinstance(answer, Solution):
            point = self.read(answer.U)
            return Point(point.x, point.factor, answer.variables), answer.dual_point
        if isinstance(answer, tuple) and len(answer) == 2:
            first = answer[0]  # two matrices of a free variable are its blocks
            is_matrix = self.problem.psd and (isinstance(first, Point) or np.ndim(first[0]) == 1)
            if is_matrix or isinstance(first, Point) or _is_blocks(first):
                return answer
        return answer, None

    def read(self, answer: Any) -> Point:
        """The answer as it was given."""
        problem, (rows, columns) = self.problem, self.problem.shape
        if isinstance(answer, Point):
            return answer
        if not problem.psd:
            shapes = [(X.shape[1], columns) for X in problem.model.views]
            return Point(np.vstack(read_per_view(answer, problem.symbol, shapes)))
        if not (isinstance(answer, list) and _is_blocks(answer)):
            return Point(read_answer(answer, problem.symbol, problem.shape))
        W = np.vstack(answer)
        W = read_answer(W, f"{problem.symbol}'s factor", (rows, W.shape[1]))
        return Point(W @ W.T, W)

    def in_cone(self, point: Point) -> tuple[Point, dict[str, tuple[float, str]], float | None]:
        """The nearest point in the cone (Eq. 1), how it is broken, and the least eigenvalue."""
        A, W, name = point.x, point.factor, self.problem.symbol
        if not self.problem.psd:
            return point, {}, None
        if W is None:
            values, vectors = np.linalg.eigh((A + A.T) / 2)
            rank, least = max(int(np.count_nonzero(values > 0)), 1), float(values[0])
            W = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :rank]
            W = W * np.sign(W[np.abs(W).argmax(axis=0), np.arange(rank)])
            point = Point(W @ W.T, W, point.variables)
        else:
            least = float(np.linalg.svdvals(W)[-1] ** 2) if W.shape[1] >= len(W) else 0.0
        skew = float(np.linalg.norm(A - A.T)) / 2
        violations = {
            "symmetry": (skew, f"({name} - {name}') / 2 has a norm of {skew:.1e}"),
            "positive semi-definiteness": (
                max(-least, 0),
                f"{name} has the eigenvalue {least:.1e}",
            ),
        }
        return point, violations, least

    def blocks(self, point: Point) -> tuple[Array, ...]:
        """A point in the cone, as a :class:`~rpsa_cvx.Solution` holds it."""
        whole = point.x if point.factor is None else point.factor
        return tuple(block.copy() for block in self.problem.model.per_view(whole))

    def projections(self, answer: Any) -> tuple[Array, ...]:
        return self.blocks(self.in_cone(self.read(answer))[0])

    def variable(self, primal: Primal) -> Array:
        return primal.point if self.problem.psd else super().variable(primal)


def _is_blocks(answer: Any) -> bool:
    return isinstance(answer, list | tuple) and bool(answer) and np.ndim(answer[0]) == 2
