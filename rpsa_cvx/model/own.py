"""Terms that a user gives as NumPy functions, and the checks that those belong together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON, symmetric
from rpsa_cvx.model.base import Numeric, Term, with_model
from rpsa_cvx.model.data import Model

_SCALES = (0.03, 1.0, 30.0)  # of the points and steps that the functions are compared at
_AGREEMENT = 1e-7  # relative; a conjugate that is found by a search is no more exact
_SMALLEST, _LARGEST = 1e-40, 1e40  # the range in which an eigenvalue is searched for
_HALVINGS = 62  # of that range's logarithm, which leaves no digit of a float64 open


class _OwnTerm(Term):
    cvxpy: Callable[..., Any] | None

    @property
    def has_cvxpy(self) -> bool:
        return self.cvxpy is not None

    def write(self, argument: Any, model: Any) -> Any:
        if self.cvxpy is None:
            raise ValueError(
                f"the term {self.name!r} is made of NumPy functions, which cvxpy cannot read; give "
                "it the same function of cvxpy expressions as cvxpy=..., or use solver='auto'"
            )
        return with_model(self.cvxpy, model)(argument)

    def __call__(self, variable: Any) -> Any:
        return self.write(variable, None)

    def _require(self, holds: Any, fault: str) -> None:
        if not np.all(holds):
            raise ValueError(f"in the term {self.name!r}, {fault}")

    def _compare_with_cvxpy(self, variable: Any, value: float, model: Model) -> None:
        if self.cvxpy is not None:
            written = float(np.sum(self.write(variable, model).value))
            self._require(
                np.isclose(written, value, rtol=_AGREEMENT, atol=1e-10),
                f"the cvxpy function gives {written:.6g} where value gives {value:.6g}",
            )


@dataclass(frozen=True, repr=False)
class SmoothLoss(_OwnTerm):
    """Your own convex, differentiable, non-negative loss of the margin, for the fast solvers.

    The certificate rests on the functions belonging together, so they are checked against
    each other at a few margins.

    Parameters
    ----------
    value, derivative : functions of an array of margins
    conjugate : function of an array
        ``sup_m (y m - value(m))``. It is called with ``y`` between 0 and values of the derivative.
    cvxpy : function of a cvxpy expression of margins, optional
        The same loss for the oracle, with one value per margin.
    name : str

    Examples
    --------
    Least squares on the margins:

    >>> squares = SmoothLoss(lambda m: (m - 1) ** 2, lambda m: 2 * (m - 1), lambda y: y + y**2 / 4)
    """

    value: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    conjugate: Callable[[Array], Array]
    cvxpy: Callable[[Any], Any] | None = None
    name: str = "smooth_loss"

    is_nonnegative = True

    def clip(self, y: Array) -> Array:
        with np.errstate(all="ignore"):
            steepest, flattest = self.derivative(np.array([-1e100, 1e100]))
        return np.clip(y, np.fmin(steepest, 0), np.fmax(flattest, 0))

    def __post_init__(self) -> None:
        m, step = np.linspace(-4.01, 4.99, 37), 1e-6
        value, slope = self.value(m), self.derivative(m)
        if np.shape(value) != m.shape or np.shape(slope) != m.shape:
            raise ValueError("a loss and its derivative must return one number per margin")
        differences = (self.value(m + step) - self.value(m - step)) / (2 * step)
        conditions = {
            "value is negative or not finite": np.isfinite(value) & (value >= 0),
            "derivative is not the slope of its value": np.isclose(slope, differences, atol=1e-5),
            "value is not convex": np.diff(slope, prepend=slope[0]) >= -1e-12,
            "conjugate breaks value(m) + conjugate(derivative(m)) = m derivative(m)": np.isclose(
                value + self.conjugate(slope), m * slope, rtol=1e-9, atol=1e-9
            ),
        }
        if self.cvxpy is not None:
            written = self(cp.Constant(m)).value
            if np.shape(written) != m.shape:
                raise ValueError("the loss's cvxpy function must return one value per margin")
            conditions["cvxpy function differs from its value"] = np.isclose(written, value)
        for fault, holds in conditions.items():
            if not holds.all():
                raise ValueError(f"the loss's {fault} at the margin m = {m[~holds][0]:.2f}")


@dataclass(frozen=True, repr=False)
class CoupledLoss(_OwnTerm):
    """Your own convex function of all the margins together, for the cutting plane.

    Each subgradient is held against the values that the solve meets, and one that contradicts them
    is refused. Any of the functions may have a parameter ``model``.

    Parameters
    ----------
    value : function of an array of K margins
        The loss, as one number. ``gamma1`` multiplies it.
    subgradient : function of an array of K margins
        K slopes g such that ``value(x) >= value(m) + g @ (x - m)`` for all x.
    cvxpy : function of a cvxpy expression of margins, optional
        The same loss, for the oracle and the judge.
    name : str

    Examples
    --------
    The largest hinge:

    >>> worst = CoupledLoss(
    ...     value=lambda m: max(1 - m.min(), 0),
    ...     subgradient=lambda m: -1.0 * (np.arange(len(m)) == m.argmin()) * (m < 1),
    ... )
    """

    value: Callable[..., Any]
    subgradient: Callable[..., Any]
    cvxpy: Callable[..., Any] | None = None
    name: str = "coupled_loss"

    def numeric(self, model: Model) -> Numeric:
        value, slopes = self.ability("value", model), self.ability("subgradient", model)
        return Numeric(lambda m: float(value(m.copy())), lambda m: np.asarray(slopes(m.copy())))


@dataclass(frozen=True, repr=False)
class ProxTerm(_OwnTerm):
    """Your own convex function h of a matrix, which the fast solvers then take at any order.

    The matrix is RPSA's A, LCFS's U stacked, or one view's residual if the term is LCFS's loss.
    The certificate rests on the functions belonging together, so a problem checks them against
    each other at a few matrices. Any of them may have a parameter ``model``.

    Parameters
    ----------
    value : function of a matrix X
        ``h(X)``. It must take any matrix of the right shape, also one that is not symmetric.
    prox : function of a matrix V and a step t
        The proximal operator: the X that minimises ``t h(X) + 1/2 |X - V|^2``.
    conjugate : function of a matrix Y
        ``sup_X <Y, X> - h(X)``, or ``inf`` where there is no such bound.
    cvxpy : function of a cvxpy expression, optional
        The same h, for the oracle.
    name : str

    Examples
    --------
    The Frobenius norm, not squared:

    >>> from numpy.linalg import norm
    >>> size = ProxTerm(
    ...     value=norm,
    ...     prox=lambda V, t: V * (1 - t / max(norm(V), t)),
    ...     conjugate=lambda Y: 0.0 if norm(Y) <= 1 else np.inf,
    ...     name="size",
    ... )
    >>> 0.5 * size
    0.5 * size
    """

    value: Callable[..., Any]
    prox: Callable[..., Any]
    conjugate: Callable[..., Any]
    cvxpy: Callable[..., Any] | None = None
    name: str = "prox_term"

    def numeric(self, model: Model) -> Numeric:
        value, _, prox, conjugate = super().numeric(model)
        # Copies, since a function may write into its argument.
        return Numeric(
            value=lambda X: float(value(X.copy())),
            prox=lambda V, step: np.asarray(prox(V.copy(), step), dtype=np.float64),
            conjugate=lambda Y: float(conjugate(Y.copy())),
        )

    def check(self, model: Model, shape: tuple[int, ...], example: Callable[[Array], Any]) -> None:
        """Test the Fenchel-Young inequality, which is an equality at the result of a prox.

        ``example`` turns a matrix into a point that the variable can take, and that point in the
        form that the cvxpy function is given.
        """
        own, rng = self.numeric(model), np.random.default_rng(0)
        found = []
        for size, step in zip(_SCALES * 2, (*_SCALES, 1.0, 0.03, 0.3), strict=True):
            V = size * rng.standard_normal(shape)
            X = own.prox(V, step)
            self._require(X.shape == shape, f"prox must return shape {shape}, got {X.shape}")
            # Just inside the conjugate's domain, whose edge rounding might otherwise cross.
            Y = (V - X) / step * (1 - 1e-11)
            value, conjugate, product = own.value(X), own.conjugate(Y), float(np.vdot(X, Y))
            allowance = _AGREEMENT * (abs(value) + abs(product) + np.vdot(V, V) / step * 1e-3)
            self._require(
                abs(value + conjugate - product) <= allowance,
                "value(X) + conjugate(Y) must equal <X, Y> for X = prox(V, t) and Y = (V - X) / t, "
                f"but at t = {step:g} they are {value + conjugate:.6g} and {product:.6g}",
            )
            found.append((X, value, Y, allowance))
        for X, value, Y, allowance in found:
            # A conjugate that is too small away from those points would give a false bound.
            for longer in (1.01, 2.0, 30.0):
                far = own.prox(X + 1e3 * np.abs(X).max(initial=1e-3) * longer * Y, 1.0)
                least = max(np.vdot(Z, longer * Y) - own.value(Z) for Z in (X, far, 1e3 * X))
                self._require(
                    own.conjugate(longer * Y) >= least - allowance - _AGREEMENT * abs(least),
                    "conjugate(Y) is less than <X, Y> - value(X) for some X and Y; it must be "
                    "inf where that has no bound",
                )
            if self.cvxpy is not None and np.isfinite(value):
                point, variable = example(X)
                self._compare_with_cvxpy(variable, own.value(point), model)


@dataclass(frozen=True, repr=False)
class EigenvalueTerm(_OwnTerm):
    """Your own regulariser ``sum_i f(a_i)`` of the eigenvalues ``a_i`` of A, at any order.

    Parameters
    ----------
    value, derivative : functions of an array of eigenvalues
        A function f that is convex and differentiable for positive numbers, and its derivative.
        They are checked against each other at a few numbers.
    cvxpy : function of a cvxpy expression, optional
        The same function of A, for the oracle.
    name : str

    Examples
    --------
    The von Neumann divergence from the identity:

    >>> from scipy.special import xlogy
    >>> entropy = EigenvalueTerm(lambda a: xlogy(a, a) - a + 1, np.log, name="entropy")
    """

    value: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    cvxpy: Callable[..., Any] | None = None
    name: str = "eigenvalue_term"

    def __post_init__(self) -> None:
        a = np.geomspace(1.01e-3, 30, 41)
        step, slope = 1e-5 * a, self.derivative(a)
        shapes = np.shape(self.value(a)), np.shape(slope)
        self._require(
            shapes == (a.shape,) * 2, "both functions must return one number per eigenvalue"
        )
        differences = (self.value(a + step) - self.value(a - step)) / (2 * step)
        agree = np.isclose(slope, differences, rtol=1e-4, atol=1e-5)
        self._require(agree, f"derivative is not the slope of value at {a[np.argmin(agree)]:.3g}")
        self._require(np.diff(slope) >= -1e-12, "value is not convex")

    def numeric(self, model: Model) -> Numeric:
        return Numeric(value=self._total, prox=self._prox, conjugate=self._conjugate)

    def _total(self, A: Array) -> float:
        a: Any = np.linalg.eigvalsh(symmetric(A))
        a[np.abs(a) <= len(a) * EPSILON * np.abs(a).max()] = 0
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(np.sum(self.value(a)), nan=np.inf, posinf=np.inf))

    def _prox(self, V: Array, step: float) -> Array:
        v, vectors = np.linalg.eigh(symmetric(V))
        return vectors * _root(lambda a: step * self.derivative(a) + a - v) @ vectors.T

    def _conjugate(self, Y: Array) -> float:
        y = np.linalg.eigvalsh(symmetric(Y))
        a = _root(lambda a: self.derivative(a) - y)
        return float(y @ a - np.sum(self.value(a))) if a.max() < _LARGEST / 2 else np.inf

    def check(self, model: Model, shape: tuple[int, ...], example: Callable[[Array], Any]) -> None:
        """Compare the function with its cvxpy form at a positive definite matrix."""
        if model.Y is not None:
            raise TypeError(f"{self!r} is a function of RPSA's matrix A, which LCFS does not have")
        if self.cvxpy is not None:
            basis = np.linalg.qr(np.random.default_rng(0).standard_normal(shape)).Q
            a = np.linspace(0.3, 2.0, len(basis))
            A = basis * a @ basis.T
            self._compare_with_cvxpy(cp.Constant((A + A.T) / 2), self.value(a).sum(), model)


@np.errstate(all="ignore")
def _root(rising: Callable[[Any], Array]) -> Array:
    """Where each entry of an increasing function of positive numbers crosses zero."""
    low, high = (np.full_like(rising(np.ones(1)), end) for end in (_SMALLEST, _LARGEST))
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        below = rising(middle) < 0
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low
