"""Losses of a triplet's margin m, each with the conjugate that its dual needs.

A multiplier ``u_t = c_t v`` contributes ``-c_t loss*(-v)`` to the dual, where
``loss*(y) = sup_m (y m - loss(m))``. For the hinge that is ``u_t`` on ``0 <= u_t <= c_t`` (Eq. 11).
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, xlogy

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.model.base import Sum, Term
from rpsa_cvx.model.notation import Formula

_BOX = r"0 \le ${Y}_t \le $c"


@dataclass(frozen=True, repr=False)
class Hinge(Term):
    """The loss ``max(0, 1 - m)`` of Eq. 8, or its square, with one value per triplet."""

    squared: bool

    is_nonnegative = True

    @property
    def name(self) -> str:
        return "squared_hinge" if self.squared else "hinge"

    @property
    def latex(self) -> Formula:
        value = r"$times\sum_t $each\max(0, 1 - ${x}_t)"
        if self.squared:
            dual = r"\sum_t \Big(${Y}_t - \frac{(${Y}_t)^2}{4 \cdot $c}\Big)"
            return Formula(value + "^2", dual, r"${Y}_t \ge 0", of_margins=True)
        return Formula(value, r"\sum_t ${Y}_t", _BOX, of_margins=True)

    def __call__(self, margins: Any) -> Any:
        shortfall = cp.pos(1 - margins)
        return cp.square(shortfall) if self.squared else shortfall

    def conjugate_form(self, y: Any) -> tuple[Any, list[Any]]:
        return (y + cp.square(y) / 4, [y <= 0]) if self.squared else (y, [y <= 0, y >= -1])

    def clip(self, y: Array) -> Array:
        return np.clip(y, -np.inf if self.squared else -1, 0)

    @property
    def cap(self) -> float:
        """The largest multiplier, per unit of cost."""
        return np.inf if self.squared else 1.0

    def value(self, m: Array) -> Array:
        shortfall = np.maximum(0, 1 - m)
        return shortfall**2 if self.squared else shortfall

    def derivative(self, m: Array) -> Array:
        return -2 * np.maximum(0, 1 - m) if self.squared else np.where(m < 1, -1.0, 0.0)

    def conjugate(self, y: Array) -> Array:
        return np.where((y <= 0) & (y >= -self.cap), y + y**2 / 4 if self.squared else y, np.inf)


@dataclass(frozen=True, repr=False)
class Logistic(Term):
    """The loss ``log(1 + exp(-m))``, with one value per triplet."""

    name = "logistic"
    latex = Formula(
        r"$times\sum_t $each\log(1 + e^{-${x}_t})",
        r"\sum_t $c H\Big(\frac{${Y}_t}{$c}\Big)",
        _BOX,
        r"H(p) = -p \log p - (1 - p) \log(1 - p)\text{ is the entropy}",
        of_margins=True,
    )
    is_nonnegative = True

    def __call__(self, margins: Any) -> Any:
        return cp.logistic(-margins)

    def conjugate_form(self, y: Any) -> tuple[Any, list[Any]]:
        return -cp.entr(-y) - cp.entr(1 + y), []

    def clip(self, y: Array) -> Array:
        return np.clip(y, -1, 0)

    @staticmethod
    def value(m: Array) -> Array:
        return np.maximum(-m, 0) + np.log1p(np.exp(-np.abs(m)))

    @staticmethod
    def derivative(m: Array) -> Array:
        return -expit(-m)

    @staticmethod
    def conjugate(y: Array) -> Array:
        return np.where((y >= -1) & (y <= 0), xlogy(-y, -y) + xlogy(1 + y, 1 + y), np.inf)


@dataclass(frozen=True, repr=False)
class HardMargin(Term):
    """In place of a loss, the constraint that every triplet meets its margin."""

    name = "hard_margin"
    latex = Formula(r"${x}_t \ge 1", r"\sum_t ${Y}_t", r"${Y}_t \ge 0", of_margins=True)
    is_nonnegative = True

    def __call__(self, margins: Any) -> Any:
        return margins >= 1


@dataclass(frozen=True, repr=False)
class Softmax(Term):
    """The loss ``sum_k T_ik d(i, k) + log sum_k exp(-d(i, k))`` of each anchor i, known as InfoNCE.

    k runs over the anchor's gallery, and T shares a total of 1 among its relevant items.
    """

    block_size: int | None = None

    name = "softmax"
    latex = Formula(
        r"$times\sum_i \Big(\sum_k T_{ik} ${x}_{ik} + \log \sum_k e^{-${x}_{ik}}\Big)",
        r"-$times\sum_{i,k} P_{ik} \log P_{ik}",
        r"P = T - $per$Y,\quad P_{ik} \ge 0,\quad \textstyle\sum_k P_{ik} = 1",
        r"T_{ik}\text{ shares a total of 1 among the items that are relevant to } i",
    )
    is_nonnegative = True

    def __call__(self, distances: Any) -> Any:
        raise TypeError("the softmax is no function of a triplet's margin, so it cannot be called")

    def __repr__(self) -> str:
        return f"softmax_in_blocks({self.block_size})" if self.block_size else self.name


@dataclass(frozen=True, eq=False, repr=False)
class ListedSoftmax(Term):
    """The softmax loss of a list of distances, where each anchor's are a run of one ``group``.

    A multiplier y is the targets T less some weights P, which sum to 1 for each anchor.
    """

    groups: Any
    targets: Array

    name = "softmax"
    is_nonnegative = True

    def __call__(self, distances: Any) -> Any:
        runs = pairwise(np.searchsorted(self.groups, np.arange(self.groups[-1] + 2)).tolist())
        return self.targets @ distances + cp.sum(
            cp.hstack([cp.log_sum_exp(-distances[a:b]) for a, b in runs])
        )

    def conjugate_form(self, y: Any) -> tuple[Any, list[Any]]:
        anchors = sparse.csr_array((np.ones(y.size), (self.groups, np.arange(y.size))))
        return -cp.entr(self.targets - y), [anchors @ y == 0]

    def clip(self, y: Array) -> Array:
        return self.targets - self._shares(np.maximum(self.targets - y, 0))

    def derivative(self, distances: Array) -> Array:
        nearest = np.minimum.reduceat(distances, np.flatnonzero(np.diff(self.groups, prepend=-1)))
        return self.targets - self._shares(np.exp(nearest[self.groups] - distances))

    def _shares(self, weights: Array) -> Array:
        totals = np.bincount(self.groups, weights)[self.groups]
        return np.divide(weights, totals, out=self.targets.copy(), where=totals > 0)


HINGE = Hinge(squared=False)
LOSSES: dict[str, Term] = {
    "hinge": HINGE,
    "squared_hinge": Hinge(squared=True),
    "logistic": Logistic(),
    "softmax": Softmax(),
}


def check_loss(loss: Any) -> Sum:
    """RPSA's loss in canonical form, from a name, a term or a function of cvxpy expressions."""
    if isinstance(loss, str) and loss in LOSSES:
        return Sum.of(LOSSES[loss])
    if not callable(loss):
        raise ValueError(
            f"loss must be {', '.join(map(repr, LOSSES))}, a SmoothLoss or a function of cvxpy "
            f"expressions, got {loss!r}"
        )
    whole = Sum.of(loss).merged()
    if len(whole.terms) > 1 and any(isinstance(term, Softmax) for term in whole.terms):
        raise TypeError("the softmax is no function of a triplet's margin, so it cannot be added")
    return whole if whole.terms else 0 * HINGE


def single_loss(loss: Any) -> Term | None:
    """The term of a loss that has only one."""
    terms = check_loss(loss).terms
    return terms[0] if len(terms) == 1 else None
