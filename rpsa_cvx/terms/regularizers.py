"""The ready-made regularisers and constraints, each with its cvxpy face and its fast face."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array, check_number, check_real
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.terms.base import Term
from rpsa_cvx.terms.faces import EigenvalueFace, ProxFace
from rpsa_cvx.terms.model import Model

_ON_THE_BALL = 1 + 1e-13  # a multiplier that was scaled to a norm of 1 may round above it


@dataclass(frozen=True, repr=False)
class Frobenius(Term):
    """``1/2 |A - prior|^2``, the regulariser of Eq. 8. For LCFS it is the ridge penalty."""

    name = "frobenius"
    reads_prior = within_span = True

    def __call__(self, A: Any) -> Any:
        return cp.sum_squares(_stacked(A)) / 2

    def write(self, variable: Any, model: Model) -> Any:
        return self(variable if model.prior is None else variable - model.prior)

    def eigenvalue_face(self, model: Model) -> EigenvalueFace:
        if model.prior is None:
            return EigenvalueFace(quadratic=1.0)
        return EigenvalueFace(1.0, linear=-model.prior, constant=_half_square(model.prior))

    def prox_face(self, model: Model) -> ProxFace:
        return ProxFace(_half_square, lambda V, step: V / (1 + step), _half_square)


@dataclass(frozen=True, repr=False)
class Trace(Term):
    """``tr A``, the trace norm of a positive semi-definite matrix, which favours low rank."""

    name = "trace"
    within_span = True

    def __call__(self, A: Any) -> Any:
        return cp.trace(_square(A, self))

    def eigenvalue_face(self, model: Model) -> EigenvalueFace:
        return EigenvalueFace(slope=1.0)


@dataclass(frozen=True, repr=False)
class LogDet(Term):
    """The LogDet divergence ``tr(P^-1 A) - log det(P^-1 A) - D``, which keeps A of full rank.

    It is zero at the problem's prior P, which must be positive definite. By default P = I.
    """

    name = "log_det"
    reads_prior = True

    def __call__(self, A: Any, prior: Any = None) -> Any:
        order = _square(A, self).shape[0]
        prior = _positive_definite(prior, order)
        linear = cp.sum(cp.multiply(np.linalg.inv(prior), A))
        return linear - cp.log_det(A) + np.linalg.slogdet(prior)[1] - order

    def write(self, variable: Any, model: Model) -> Any:
        return self(variable, model.prior)

    def eigenvalue_face(self, model: Model) -> EigenvalueFace:
        values, vectors = np.linalg.eigh(_positive_definite(model.prior, model.order))
        constant = float(np.log(values).sum()) - model.order
        return EigenvalueFace(barrier=1.0, linear=vectors / values @ vectors.T, constant=constant)


@dataclass(frozen=True, repr=False)
class L21Rows(Term):
    """The sum of the rows' lengths, of A or of LCFS's U. A row of zeros drops a feature."""

    name = "l21_rows"

    def __call__(self, A: Any) -> Any:
        return cp.sum(cp.norm(_stacked(A), 2, axis=1))

    def prox_face(self, model: Model) -> ProxFace:
        return _sum_of(lambda X: np.linalg.norm(X, axis=1, keepdims=True))


@dataclass(frozen=True, repr=False)
class L1(Term):
    """The sum of the entries' absolute values, which makes A, or LCFS's U, sparse."""

    name = "l1"

    def __call__(self, A: Any) -> Any:
        return cp.sum(cp.abs(_stacked(A)))

    def prox_face(self, model: Model) -> ProxFace:
        return _sum_of(np.abs)


@dataclass(frozen=True, repr=False)
class AbsoluteError(L1):
    """An LCFS loss that resists wrong labels: the sum of the entries of ``|X_v U_v - Y|``."""

    name = "absolute_error"

    def __call__(self, residual: Any) -> Any:
        return super().__call__(residual)


@dataclass(frozen=True, repr=False)
class NuclearBlock(Term):
    """The nuclear norm of the block of A that links two views."""

    view: int = 0
    other: int = 1

    name = "nuclear_block"

    def __call__(self, A: Any, model: Model | None = None) -> Any:
        if model is None:
            raise TypeError(f"{self!r} needs the views' sizes: add it as a term, or give it model=")
        return self.write(A, model)

    def write(self, variable: Any, model: Model) -> Any:
        return cp.normNuc(model.block(_square(variable, self), self.view, self.other))

    def prox_face(self, model: Model) -> ProxFace:
        block = model.columns(self.view), model.columns(self.other)

        def prox(V: Array, step: float) -> Array:
            left, values, right = np.linalg.svd(V[block], full_matrices=False)
            X = V.copy()
            X[block] = left * np.maximum(values - step, 0) @ right
            return X

        def conjugate(Y: Array) -> float:
            inside = np.count_nonzero(Y) == np.count_nonzero(Y[block])
            return 0.0 if inside and np.linalg.norm(Y[block], 2) <= _ON_THE_BALL else np.inf

        return ProxFace(lambda X: float(np.linalg.norm(X[block], "nuc")), prox, conjugate)

    def __repr__(self) -> str:
        return f"nuclear_block({self.view}, {self.other})"


@dataclass(frozen=True, repr=False)
class _Limit(Term):
    """A constraint with one bound, which is a number or a ``cvxpy.Parameter``."""

    bound: Any

    is_constraint: ClassVar[bool] = True
    _limits: ClassVar[str]

    @property
    def within_span(self) -> bool:  # type: ignore[override]
        return isinstance(self.bound, float)

    def __post_init__(self) -> None:
        if not hasattr(self.bound, "is_dcp"):
            object.__setattr__(self, "bound", check_number(self.bound, "bound"))

    def eigenvalue_face(self, model: Model) -> EigenvalueFace | None:
        limit: Any = {self._limits: self.bound}
        return EigenvalueFace(**limit) if isinstance(self.bound, float) else None

    def __repr__(self) -> str:
        return f"{self.name}({self.bound})"


class TraceAtMost(_Limit):
    """``tr A <= bound``."""

    name, _limits = "trace_at_most", "trace"

    def __call__(self, A: Any) -> list[Any]:
        return [cp.trace(_square(A, self)) <= self.bound]


class EigenvaluesAtMost(_Limit):
    """No eigenvalue of A is above ``bound``."""

    name, _limits = "eigenvalues_at_most", "largest"

    def __call__(self, A: Any) -> list[Any]:
        return [cp.lambda_max(_square(A, self)) <= self.bound]


FROBENIUS, L21_ROWS = Frobenius(), L21Rows()


def _sum_of(sizes: Callable[[Array], Array]) -> ProxFace:
    """A norm that adds up the sizes of a matrix's parts, and whose prox shortens each part."""

    def prox(V: Array, step: float) -> Array:
        return V * (1 - step / np.maximum(sizes(V), step))

    def conjugate(Y: Array) -> float:
        return 0.0 if sizes(Y).max() <= _ON_THE_BALL else np.inf

    return ProxFace(lambda X: float(sizes(X).sum()), prox, conjugate)


def _half_square(X: Array) -> float:
    return float(np.vdot(X, X)) / 2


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
    if values[0] <= 0 or np.abs(prior - prior.T).max() > 1e-6 * values[-1]:
        raise ValueError("the prior of log_det must be symmetric and positive definite")
    return prior
