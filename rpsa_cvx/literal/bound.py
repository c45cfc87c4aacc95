"""The lower bound of any formulation, from one multiplier Y for each summand::

    - sum (w f)*(Y) - sum <Y, b>,     if the slack, sum L* Y, is in the dual cone

That cone is the PSD matrices if x is one of them, and zero if x is free. Multipliers seldom meet
the condition exactly, so one penalty takes up what is left over, and all then shrink until their
conjugates are finite.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.literal.values import largest_share
from rpsa_cvx.model.formulation import Formulation, Summand
from rpsa_cvx.model.own import EigenvalueTerm, ProxTerm, SmoothLoss
from rpsa_cvx.model.written import evaluator
from rpsa_cvx.solving.scorer import Dual

_ROUNDING = 1e-13  # how far outside a cone or a domain float64 may leave a point, relatively
_LEFT_OVER = 5e-13  # the same for the slack of a free variable, which the bound then pays for
_LONGEST = 1e140  # a multiplier per unit of weight, whose square must not overflow

Multipliers = dict[str, Array]


def has_conjugate(summand: Summand) -> bool:
    """Whether its part of the dual is a formula."""
    term = summand.term
    return term.has_formula or isinstance(term, SmoothLoss | ProxTerm | EigenvalueTerm)


class Conjugates:
    """Closed forms alone. Nothing here rests on a solver."""

    def __init__(self, problem: Formulation) -> None:
        self.problem, self.summands = problem, {s.name: s for s in problem.summands}
        self._clips = {k: s.term.ability("clip", problem.model) for k, s in self.summands.items()}
        self._forms: dict[str, Any] = {}
        linear = [s for s in self.summands.values() if s.term.is_linear]
        self.fixed = {s.name: self.clip(s, np.zeros(s.map.shape)) for s in linear}

    def clip(self, summand: Summand, Y: Array) -> Array:
        """The nearest multiplier at which a summand's conjugate is finite, if its term knows it."""
        clip = self._clips[summand.name]
        return Y if clip is None else summand.costs * clip(_per_unit(Y, summand.costs))

    def price(self, summand: Summand, Y: Array) -> Array:
        """``(w f)*(Y) + <Y, b>``, entry by entry if the conjugate has a value for each."""
        term, model, y = summand.term, self.problem.model, _per_unit(Y, summand.costs)
        if (clip := self._clips[summand.name]) and not term.is_linear:
            y, given = clip(y), y
            if np.abs(y - given).max() > _ROUNDING * max(np.abs(y).max(), 1):
                return np.array(np.inf)
        if term.is_linear:
            values = np.zeros(())
        elif hasattr(term, "conjugate_form"):
            variable, evaluate, limits = self._form(summand)
            variable.save_value(y)
            inside = clip or all(np.max(limit.violation()) <= _ROUNDING for limit in limits)
            values = evaluate() if inside else np.array(np.inf)
        else:
            with np.errstate(all="ignore"):
                values = np.nan_to_num(term.numeric(model).conjugate(y), nan=np.inf, posinf=np.inf)
        shifts, costs = Y * summand.map.target, summand.costs
        if np.ndim(values):
            return costs * np.where(costs > 0, values, 0.0) + shifts
        return np.max(costs) * values + np.sum(shifts)

    def _form(self, summand: Summand) -> Any:
        """A conjugate in cvxpy. It is written once, unless it has a bound, which may change."""
        if summand.name not in self._forms or summand.term.is_constraint:
            y = cp.Variable(summand.map.shape)
            value, limits = summand.term.ability("conjugate_form", self.problem.model)(y)
            self._forms[summand.name] = y, evaluator(cp.Expression.cast_to_const(value)), limits
        return self._forms[summand.name]

    def offset(self, multipliers: Mapping[str, Array]) -> float:
        """Minus the sum of the prices."""
        return -sum(float(self.price(self.summands[k], Y).sum()) for k, Y in multipliers.items())

    def slack(self, multipliers: Mapping[str, Array]) -> tuple[Array, Array]:
        """``sum L* Y``, and for each row the size of the numbers that were added up."""
        slack, sizes = np.zeros(self.problem.shape), np.zeros(self.problem.shape[0])
        for name, Y in multipliers.items():
            pulled, own = self.summands[name].map.pull(Y)
            slack, sizes = slack + pulled, sizes + own
        return (slack + slack.T) / 2 if self.problem.psd else slack, sizes

    def bound(self, given: Multipliers) -> Dual:
        """The best bound beside these multipliers, of which a penalty may lack its own."""
        given, penalties = given | self.fixed, self.problem.penalties
        if quadratic := next((s for s in penalties if s.is_quadratic), None):
            given = {s.name: np.zeros(s.map.shape) for s in penalties} | given
            rest = {k: Y for k, Y in given.items() if k != quadratic.name}
            return self._minimum_of(quadratic, *self._within_domains(rest))
        best = Dual(-np.inf, given)
        for multipliers in self._balanced(self.completed(given)):
            found = self._checked(*self._within_domains(multipliers, also_the_cone=True))
            best = max(best, found, key=lambda bound: bound.value)
        return best

    def completed(self, given: Multipliers) -> Multipliers:
        """With the multiplier that the others ask of a penalty that has none, or the nearest."""
        for s in self.problem.penalties:
            if s.name not in given:
                given = given | {s.name: self.clip(s, -self.slack(given)[0])}
        return given

    def _minimum_of(self, quadratic: Summand, rest: Multipliers, offset: float) -> Dual:
        """``min w/2 |x - b|^2 + <slack, x>`` lies at ``(w b - slack)_+ / w`` (Eq. 11 and 12)."""
        (slack, sizes), w = self.slack(rest), quadratic.weight
        centre = w * quadratic.map.target + np.zeros_like(slack)
        kept, error = centre - slack, 2 * EPSILON * (sizes.sum() + np.linalg.norm(centre))
        values = np.array([np.linalg.norm(kept)])
        if self.problem.psd:
            values, vectors = np.linalg.eigh(kept)
            kept = vectors * np.maximum(values, 0) @ vectors.T
        exact, raised = (np.sum(np.maximum(values + e, 0) ** 2) / (2 * w) for e in (0, error))
        constant = np.sum(centre**2) / (2 * w)
        value, rounding = offset + constant - raised, raised - exact
        multipliers = rest | {quadratic.name: kept - centre}
        return Dual(float(value), multipliers, rounding=float(rounding + 16 * EPSILON * constant))

    def _balanced(self, given: Multipliers, may_cancel: bool = True) -> Iterator[Multipliers]:
        """Each way to bring the slack into the cone."""
        slack, sizes = self.slack(given)
        inside = self._in_cone(slack, sizes)
        yield given
        if self.problem.psd:
            roots = np.sqrt(np.outer(*[self.problem.sizes.diagonal()] * 2))
            values, vectors = np.linalg.eigh(slack * roots)
            excesses = [slack, vectors * np.minimum(values, 0) @ vectors.T / roots][: 2 - inside]
        else:
            excesses = [] if inside else [slack]
        for s in self.problem.penalties:
            for excess in () if s.term.is_linear else excesses:
                yield given | {s.name: given[s.name] - excess}
        if may_cancel and not inside and (moved := self.problem.cancel(given, slack)):
            yield from self._balanced(moved, may_cancel=False)

    def _in_cone(self, slack: Array, sizes: Array) -> bool:
        """But for rounding, which each row is allowed in proportion to its own numbers."""
        if not self.problem.psd:
            allowed = _LEFT_OVER * np.maximum(
                sizes, self.problem.scale / self.problem.natural_sizes()
            )
            return bool((np.linalg.norm(slack, axis=1) <= allowed).all())
        roots = np.sqrt(np.where(sizes > 0, sizes, EPSILON * (sizes.max() or 1.0)))
        return bool(np.linalg.eigvalsh(slack / np.outer(roots, roots))[0] >= -_ROUNDING)

    def _within_domains(
        self, given: Multipliers, also_the_cone: bool = False
    ) -> tuple[Multipliers, float]:
        """The largest share of the multipliers whose conjugates are finite, and its offset."""
        free = {k: self._trimmed(k, Y) for k, Y in given.items() if k not in self.fixed}
        offsets = {k: self.offset({k: Y}) for k, Y in (free | self.fixed).items()}
        outside = [k for k in free if offsets[k] == -np.inf]
        is_tested = also_the_cone and self.problem.psd
        parts = [self.slack(own) for own in (free, self.fixed)] if is_tested else []

        def holds(share: float) -> bool:
            if parts:
                (slack, sizes), (constant, more) = parts
                if not self._in_cone(share * slack + constant, share * sizes + more):
                    return False
            return self.offset({k: share * free[k] for k in outside}) > -np.inf

        if not outside and holds(1.0):
            return free | self.fixed, sum(offsets.values())
        share = largest_share(holds)
        shrunk = {k: share * Y for k, Y in free.items()} | self.fixed
        return shrunk, self.offset(shrunk)

    def _trimmed(self, name: str, Y: Array) -> Array:
        trimmed = self.summands[name].term.ability("trimmed", self.problem.model)
        return Y if trimmed is None else trimmed(Y)

    def _checked(self, multipliers: Multipliers, offset: float) -> Dual:
        slack, sizes = self.slack(multipliers)
        if not self._in_cone(slack, sizes):
            return Dual(-np.inf, multipliers)
        errors = np.linalg.norm(slack, axis=1) + EPSILON * sizes
        rounding = 0.0 if self.problem.psd else self.problem.reach(errors)
        return Dual(offset - rounding, multipliers, rounding=rounding)


@np.errstate(all="ignore")
def _per_unit(Y: Array, costs: Array | float) -> Array:
    return np.clip(np.where(np.greater(costs, 0), np.divide(Y, costs), 0.0), -_LONGEST, _LONGEST)
