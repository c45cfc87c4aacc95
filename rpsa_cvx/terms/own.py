"""A user's own terms that have a fast face, and the check that a term's faces agree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.terms.base import Term, with_model
from rpsa_cvx.terms.faces import EigenvalueFace, ProxFace
from rpsa_cvx.terms.model import Model

_SCALES = (0.03, 1.0, 30.0)  # of the points and steps that faces are compared at
_AGREEMENT = 1e-7  # relative; a conjugate that is found by a search is no more exact


class _OwnTerm(Term):
    cvxpy: Callable[..., Any] | None

    @property
    def has_cvxpy(self) -> bool:
        return self.cvxpy is not None

    def write(self, variable: Any, model: Any) -> Any:
        if self.cvxpy is None:
            raise ValueError(
                f"the term {self.name!r} is made of NumPy functions, which cvxpy cannot read; give "
                "it the same function of cvxpy expressions as cvxpy=..., or use solver='auto'"
            )
        return with_model(self.cvxpy, model)(variable)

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

    def prox_face(self, model: Model) -> ProxFace:
        value, prox, conjugate = (
            with_model(function, model) for function in (self.value, self.prox, self.conjugate)
        )
        # Copies, since a function may write into its argument.
        return ProxFace(
            lambda X: float(value(X.copy())),
            lambda V, step: np.asarray(prox(V.copy(), step), dtype=np.float64),
            lambda Y: float(conjugate(Y.copy())),
        )

    def check(self, model: Model, shape: tuple[int, ...], as_variable: Callable[..., Any]) -> None:
        """Test the Fenchel-Young inequality, which is an equality at the result of a prox.

        ``as_variable`` turns a matrix into a point that the variable can take, and that point in
        the form that the cvxpy face is given.
        """
        face, rng = self.prox_face(model), np.random.default_rng(0)
        found = []
        for size, step in zip(_SCALES * 2, (*_SCALES, 1.0, 0.03, 0.3), strict=True):
            V = size * rng.standard_normal(shape)
            X = face.prox(V, step)
            self._require(X.shape == shape, f"prox must return shape {shape}, got {X.shape}")
            # Just inside the conjugate's domain, whose edge rounding might otherwise cross.
            Y = (V - X) / step * (1 - 1e-11)
            value, conjugate, product = face.value(X), face.conjugate(Y), float(np.vdot(X, Y))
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
                far = face.prox(X + 1e3 * np.abs(X).max(initial=1e-3) * longer * Y, 1.0)
                least = max(np.vdot(Z, longer * Y) - face.value(Z) for Z in (X, far, 1e3 * X))
                self._require(
                    face.conjugate(longer * Y) >= least - allowance - _AGREEMENT * abs(least),
                    "conjugate(Y) is less than <X, Y> - value(X) for some X and Y; it must be "
                    "inf where that has no bound",
                )
            if self.cvxpy is not None and np.isfinite(value):
                point, variable = as_variable(X)
                self._compare_with_cvxpy(variable, face.value(point), model)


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

    def eigenvalue_face(self, model: Model) -> EigenvalueFace:
        return EigenvalueFace(curves=((1.0, self.value, self.derivative),))

    def check(self, model: Model, shape: tuple[int, ...], as_variable: Callable[..., Any]) -> None:
        """Compare the function with its cvxpy face at a positive definite matrix."""
        if model.Y is not None:
            raise TypeError(f"{self!r} is a function of RPSA's matrix A, which LCFS does not have")
        if self.cvxpy is not None:
            basis = np.linalg.qr(np.random.default_rng(0).standard_normal(shape)).Q
            a = np.linspace(0.3, 2.0, len(basis))
            A = basis * a @ basis.T
            self._compare_with_cvxpy(cp.Constant((A + A.T) / 2), self.value(a).sum(), model)
