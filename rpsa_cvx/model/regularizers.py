"""The ready-made regularisers and constraints. :class:`Term` says what their methods are for.

A term of RPSA's matrix alone may take its conjugate over the positive semi-definite matrices only.
That changes no optimum, since A is one of them, and it makes the conjugate finite more often.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, check_number, check_real
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import inner, symmetric
from rpsa_cvx.model.base import Term
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.notation import Formula, number

_ON_THE_BALL = 1 + 1e-13  # a multiplier that was scaled to a norm of 1 may round above it
_INSIDE = 1 - 1e-11
_WORST_CONDITION = 1e10  # of LogDet's prior, whose inverse must keep some digits


@dataclass(frozen=True, repr=False)
class Frobenius(Term):
    """``1/2 |A - prior|^2``, the regulariser of Eq. 8. For LCFS it is the ridge penalty."""

    name = "frobenius"
    latex = Formula(r"$times\tfrac12\lVert $x\rVert_F^2", r"-$per\tfrac12\lVert $Y\rVert_F^2")
    reads_prior = within_span = is_nonnegative = True

    def __call__(self, A: Any) -> Any:
        return cp.sum_squares(_stacked(A)) / 2

    def conjugate_form(self, Y: Any) -> tuple[Any, list[Any]]:
        return cp.sum_squares(Y) / 2, []

    def largest_entry(self, budget: float) -> float:
        return (2 * budget) ** 0.5

    def value(self, X: Array) -> float:
        return inner(X, X) / 2

    def prox(self, V: Array, step: float) -> Array:
        return V / (1 + step)

    def conjugate(self, Y: Array) -> float:
        return inner(Y, Y) / 2


@dataclass(frozen=True, repr=False)
class Trace(Term):
    """``tr A``, the trace norm of a positive semi-definite matrix, which favours low rank."""

    name = "trace"
    latex = Formula(r"$times\operatorname{tr} $x", slope="${times}I")
    within_span = is_linear = is_nonnegative = True

    def __call__(self, A: Any) -> Any:
        return cp.trace(_square(A, self))

    def clip(self, Y: Array) -> Array:
        return np.eye(len(Y))

    def largest_entry(self, budget: float) -> float:
        return budget


@dataclass(frozen=True, repr=False)
class LogDet(Term):
    """The LogDet divergence ``tr(P^-1 A) - log det(P^-1 A) - D``, which keeps A of full rank.

    It is zero at the problem's prior P, which must be positive definite. By default P = I.
    """

    name = "log_det"
    latex = Formula(
        r"$times\big(\operatorname{tr}(P^{-1} $x - I) - \log\det(P^{-1} $x)\big)",
        r"$times\log\det(I - ${per}P \bar $Y)",
        defines=r"P\text{ is the prior, or else } I",
    )
    reads_prior = is_nonnegative = True

    def __call__(self, A: Any, prior: Any = None) -> Any:
        order = _square(A, self).shape[0]
        prior = _positive_definite(prior, order)
        linear = cp.sum(cp.multiply(np.linalg.inv(prior), A))
        return linear - cp.log_det(A) + np.linalg.slogdet(prior)[1] - order

    def write(self, argument: Any, model: Model) -> Any:
        return self(argument, model.prior)

    def conjugate_form(self, Y: Any, model: Model) -> tuple[Any, list[Any]]:
        prior = _positive_definite(model.prior, model.order)
        room = np.linalg.inv(prior) - Y
        return -cp.log_det((room + room.T) / 2) - np.linalg.slogdet(prior)[1], []

    def largest_entry(self, budget: float) -> float:
        return 1 + budget

    def affine_part(self, model: Model) -> tuple[Array, float]:
        """The matrix and the constant in ``<P^-1, A> + constant - log det A``."""
        values, vectors = np.linalg.eigh(_positive_definite(model.prior, model.order))
        return vectors / values @ vectors.T, float(np.log(values).sum()) - model.order

    def prox(self, V: Array, step: float, model: Model) -> Array:
        values, vectors = np.linalg.eigh(step * self.affine_part(model)[0] - symmetric(V))
        return vectors * barrier_minimiser(1.0, step, values) @ vectors.T


def barrier_minimiser(quadratic: float, barrier: float, c: Any) -> Array:
    """The ``a >= 0`` that minimise ``quadratic / 2 a^2 - barrier log a + c a``, or infinity."""
    root = np.sqrt(c * c + 4 * quadratic * barrier)
    with np.errstate(all="ignore"):  # each root is written in the form that cannot cancel
        falling = (root - c) / (2 * quadratic) if quadratic else np.where(c < 0, np.inf, 0.0)
        return np.where(c > 0, 2 * barrier / (root + c), falling)


class _SumOfSizes(Term):
    """A norm that adds up the sizes of a matrix's parts, and whose prox shortens each part."""

    is_nonnegative = True

    def sizes(self, X: Array) -> Array:
        raise NotImplementedError

    def largest_entry(self, budget: float) -> float:
        return budget

    def value(self, X: Array) -> float:
        return float(self.sizes(X).sum())

    def prox(self, V: Array, step: float) -> Array:
        return V * (1 - step / np.maximum(self.sizes(V), step))

    def conjugate(self, Y: Array) -> float:
        return 0.0 if self.sizes(Y).max() <= _ON_THE_BALL else np.inf


@dataclass(frozen=True, repr=False)
class L21Rows(_SumOfSizes):
    """The sum of the rows' lengths, of A or of LCFS's U. A row of zeros drops a feature."""

    name = "l21_rows"
    latex = Formula(
        r"$times\lVert $x\rVert_{2,1}",
        domain=r"\text{no row of } $Y\text{ is longer than } $c",
        defines=r"\lVert\cdot\rVert_{2,1}\text{ adds up the lengths of the rows}",
    )

    def __call__(self, A: Any) -> Any:
        return cp.sum(cp.norm(_stacked(A), 2, axis=1))

    def conjugate_form(self, Y: Any) -> tuple[Any, list[Any]]:
        return 0.0, [cp.norm(Y, 2, axis=1) <= 1]

    def clip(self, Y: Array) -> Array:
        return Y / np.maximum(np.linalg.norm(Y, axis=1, keepdims=True), 1)

    def sizes(self, X: Array) -> Array:
        return np.linalg.norm(X, axis=1, keepdims=True)


@dataclass(frozen=True, repr=False)
class L1(_SumOfSizes):
    """The sum of the entries' absolute values, which makes A, or LCFS's U, sparse."""

    name = "l1"
    latex = Formula(
        r"$times\lVert $x\rVert_1",
        domain=r"\text{no entry of } \lvert $Y\rvert\text{ is above } $c",
        defines=r"\lVert\cdot\rVert_1\text{ adds up the absolute values of the entries}",
    )

    def __call__(self, A: Any) -> Any:
        return cp.sum(cp.abs(_stacked(A)))

    def conjugate_form(self, Y: Any) -> tuple[Any, list[Any]]:
        return 0.0, [cp.abs(Y) <= 1]

    def clip(self, Y: Array) -> Array:
        return np.clip(Y, -1, 1)

    def sizes(self, X: Array) -> Array:
        return np.abs(X)


@dataclass(frozen=True, repr=False)
class AbsoluteError(L1):
    """An LCFS loss that resists wrong labels: the sum of the entries of ``|X_v U_v - Y|``."""

    name = "absolute_error"

    def __call__(self, residual: Any) -> Any:
        return super().__call__(residual)


@dataclass(frozen=True, repr=False)
class TraceNorm(Term):
    """The sum of the singular values, which couples LCFS's views. Its solvers have the prox."""

    name = "trace_norm"
    latex = Formula(
        r"$times\lVert $x\rVert_*",
        domain=r"\sigma_{\max}($Y) \le $c",
        defines=r"\lVert\cdot\rVert_*\text{ adds up the singular values } \sigma",
    )
    is_nonnegative = True

    def __call__(self, Z: Any) -> Any:
        return cp.normNuc(Z)

    def conjugate_form(self, Y: Any) -> tuple[Any, list[Any]]:
        return 0.0, [cp.sigma_max(Y) <= 1]

    def clip(self, Y: Array) -> Array:
        left, values, right = np.linalg.svd(Y, full_matrices=False)
        return left * np.minimum(values, 1) @ right


@dataclass(frozen=True, repr=False)
class NuclearBlock(Term):
    """The nuclear norm of the block of A that links two views."""

    view: int = 0
    other: int = 1

    name = "nuclear_block"
    within_span = is_nonnegative = True

    def __call__(self, A: Any, model: Model | None = None) -> Any:
        if model is None:
            raise TypeError(f"{self!r} needs the views' sizes: add it as a term, or give it model=")
        return cp.normNuc(model.block(_square(A, self), self.view, self.other))

    def conjugate_form(self, Y: Any, model: Model) -> tuple[Any, list[Any]]:
        outside = np.ones(Y.shape, dtype=bool)
        outside[self._block(model)] = False
        return 0.0, [cp.sigma_max(Y[self._block(model)]) <= 1, cp.multiply(outside, Y) == 0]

    def clip(self, Y: Array, model: Model) -> Array:
        clipped = np.zeros_like(Y)
        clipped[self._block(model)] = TraceNorm().clip(Y[self._block(model)])
        return clipped

    def value(self, X: Array, model: Model) -> float:
        return float(np.linalg.norm(X[self._block(model)], "nuc"))

    def prox(self, V: Array, step: float, model: Model) -> Array:
        left, values, right = np.linalg.svd(V[self._block(model)], full_matrices=False)
        X = V.copy()
        X[self._block(model)] = left * np.maximum(values - step, 0) @ right
        return X

    def conjugate(self, Y: Array, model: Model) -> float:
        block = Y[self._block(model)]
        inside = np.count_nonzero(Y) == np.count_nonzero(block)
        return 0.0 if inside and np.linalg.norm(block, 2) <= _ON_THE_BALL else np.inf

    @property
    def latex(self) -> Formula:
        at = f"_{{{self.view}{self.other}}}"
        return Formula(
            rf"$times\lVert [$x]{at}\rVert_*",
            domain=rf"\sigma_{{\max}}([$Y]{at}) \le $c\text{{, and the rest of }} $Y\text{{ is 0}}",
            defines=TraceNorm.latex.defines + r"\text{; } [\cdot]_{vw}\text{ links two views}",
        )

    def _block(self, model: Model) -> tuple[slice, slice]:
        return model.columns(self.view), model.columns(self.other)

    def __repr__(self) -> str:
        return f"nuclear_block({self.view}, {self.other})"


@dataclass(frozen=True, repr=False)
class _Limit(Term):
    """A constraint ``size(A) <= bound``, for a number or a ``cvxpy.Parameter``.

    A subclass gives the ``price`` of a multiplier, which the bound multiplies in the conjugate.
    ``raised`` is the largest multiplier at the same price, which can only give a better bound.
    ``pull_in`` takes a factor W to one beside it that meets the constraint.
    """

    bound: Any

    is_constraint = within_span = is_nonnegative = True

    def __post_init__(self) -> None:
        if not hasattr(self.bound, "is_dcp"):
            object.__setattr__(self, "bound", check_number(self.bound, "bound"))

    @property
    def limit(self) -> float:
        """The bound's present value."""
        if (limit := getattr(self.bound, "value", self.bound)) is None:
            raise ValueError(f"the cvxpy parameter {self.bound.name()!r} has no value")
        return check_number(float(limit), f"the bound of {self.name}")

    def largest_entry(self, budget: float) -> float:
        return float(getattr(self.bound, "value", self.bound) or np.inf)

    def trimmed(self, Y: Array) -> Array:
        """Without its negative part, which is free, and whose rounding could swamp the price."""
        values, vectors = np.linalg.eigh((Y + Y.T) / 2)
        return vectors * np.maximum(values, 0) @ vectors.T

    def conjugate(self, Y: Array) -> float:
        return self.limit * self.price(Y)  # type: ignore[attr-defined]

    @property
    def latex(self) -> Formula:
        size, price, defines = self.printed  # type: ignore[attr-defined]
        bound = number(self.limit)
        return Formula(rf"{size} \le {bound}", rf"-{bound} \cdot {price}", defines=defines)

    def __repr__(self) -> str:
        return f"{self.name}({self.bound})"


class TraceAtMost(_Limit):
    """``tr A <= bound``."""

    name = "trace_at_most"
    printed = r"\operatorname{tr} $x", r"\max(0, \lambda_{\max}(\bar $Y))", ""

    def __call__(self, A: Any) -> list[Any]:
        return [cp.trace(_square(A, self)) <= self.bound]

    def conjugate_form(self, Y: Any) -> tuple[Any, list[Any]]:
        return self.limit * cp.pos(cp.lambda_max((Y + Y.T) / 2)), []

    def prox(self, V: Array, step: float) -> Array:
        """The eigenvalues fall by one amount, but not below zero."""
        values, vectors = np.linalg.eigh(symmetric(V))
        falls = (np.cumsum(values[::-1]) - self.limit) / np.arange(1, len(V) + 1)
        return vectors * np.maximum(values - max(falls.max(), 0), 0) @ vectors.T

    def raised(self, Y: Array) -> Array:
        return self.price(Y) * np.eye(len(Y))

    def price(self, Y: Array) -> float:
        return max(float(np.linalg.eigvalsh(symmetric(Y))[-1]), 0.0)

    def pull_in(self, W: Array) -> Array:
        trace, allowed = inner(W, W), _INSIDE * self.limit
        return W * np.sqrt(allowed / trace) if trace > allowed else W


class EigenvaluesAtMost(_Limit):
    """No eigenvalue of A is above ``bound``."""

    name = "eigenvalues_at_most"
    printed = (
        r"\lambda_{\max}($x)",
        r"\operatorname{tr}\,(\bar $Y)_+",
        r"(\cdot)_+\text{ sets the negative eigenvalues to zero}",
    )

    def __call__(self, A: Any) -> list[Any]:
        return [cp.lambda_max(_square(A, self)) <= self.bound]

    def conjugate_form(self, Y: Any) -> tuple[Any, list[Any]]:
        return self.limit * (cp.normNuc((Y + Y.T) / 2) + cp.trace(Y)) / 2, []

    def prox(self, V: Array, step: float) -> Array:
        values, vectors = np.linalg.eigh(symmetric(V))
        return vectors * np.clip(values, 0, self.limit) @ vectors.T

    def raised(self, Y: Array) -> Array:
        values, vectors = np.linalg.eigh(symmetric(Y))
        return vectors * np.maximum(values, 0) @ vectors.T

    def price(self, Y: Array) -> float:
        return float(np.maximum(np.linalg.eigvalsh(symmetric(Y)), 0).sum())

    def pull_in(self, W: Array) -> Array:
        _, lengths, right = np.linalg.svd(W, full_matrices=False)
        longest = np.sqrt(_INSIDE * self.limit)
        return W @ right.T * (longest / np.maximum(lengths, longest or 1.0))


FROBENIUS, TRACE, LOG_DET, L21_ROWS = Frobenius(), Trace(), LogDet(), L21Rows()


def _stacked(A: Any) -> Any:
    return cp.vstack(A) if isinstance(A, list) else A


def _square(A: Any, term: Term) -> Any:
    if isinstance(A, list):
        raise TypeError(f"{term!r} is a function of RPSA's matrix A, and LCFS has only a list of U")
    return A


def _positive_definite(prior: Any, order: int) -> Array:
    prior = np.eye(order) if prior is None else check_real(prior, "prior")
    if prior.shape != (order, order):
        raise ValueError(f"prior must have shape {(order, order)}, got {prior.shape}")
    values = np.linalg.eigvalsh(prior)
    if values[0] <= values[-1] / _WORST_CONDITION or abs(prior - prior.T).max() > 1e-6 * values[-1]:
        raise ValueError(
            "the prior of log_det must be symmetric and positive definite, with no eigenvalue "
            f"below {1 / _WORST_CONDITION:.0e} of the largest; standardise the features"
        )
    return prior
