"""Why an answer failed: too few digits, the optimum of another problem, or an unfinished solve."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from time import perf_counter
from typing import Any

import numpy as np

from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.solving.contracts import Problem
from rpsa_cvx.solving.scorer import Dual, Primal
from rpsa_cvx.verification.reference import Reference, ReferenceFinder

_BUDGET, _SLOWEST_REFERENCE = 20.0, 2.0  # seconds for all the other problems, and for one
_EXPLAINED = 0.05  # another optimum explains an answer if it leaves this share of its distance
_SECANT_STEPS, _MOST_MISSES, _MOST_DIGITS = 10, 3, 8
_ROUND_ENOUGH = 0.02
_FACTORS = {0: "zero", 0.5: "half as large", 2: "twice as large"}


@dataclass(frozen=True, eq=False)
class Case:
    """A failed answer, and what is needed to diagnose it later. That may take some solves."""

    reference: Reference
    primal: Primal
    dual: Dual | None
    is_optimal: bool
    larger: "Case | None" = None  # the same failure on a problem where fewer mistakes look alike

    @property
    def problem(self) -> Problem:
        """The one that the answer was meant for."""
        return self.reference.scorer.problem

    def diagnose(self) -> tuple[str, ...]:
        """Sentences on the cause, and then on where the gap is."""
        where = self.problem.scorer.locate(self.primal, self.dual or self.reference.dual)
        if self.is_optimal:
            return "The point itself is optimal, so only its multipliers are at fault.", *where
        if self.larger is not None:
            return f"The cause is sought on {self.larger.problem!r}.", self.larger._cause(), *where
        return self._cause(), *where

    def _cause(self) -> str:
        return self._printed() or self._scaled() or self._solves_another()

    def _printed(self) -> str | None:
        given, exact = map(self.problem.scorer.variable, (self.primal, self.reference.primal))
        sizes = np.floor(np.log10(np.where(given != 0, np.abs(given), np.abs(given).max() or 1.0)))
        for digits in range(2, _MOST_DIGITS):
            units = {"decimals": 10.0**-digits, "significant digits": 10 ** (sizes + 1 - digits)}
            for kind, unit in units.items():
                is_round = np.allclose(given / unit, np.round(given / unit), rtol=0, atol=1e-6)
                if is_round and given.any() and (np.abs(given - exact) <= np.max(unit)).all():
                    return (
                        f"It is the optimum rounded to {digits} {kind}; save it with all 17 digits."
                    )
        return None

    def _scaled(self) -> str | None:
        optimum = self.reference.primal.point
        factor = inner(self.primal.point, optimum) / (inner(optimum, optimum) or 1.0)
        if self.primal.point.any() and self._explains(factor * optimum):
            return f"It is the optimum times {factor:.4g}."
        return None

    def _solves_another(self) -> str:
        if self.reference.seconds > _SLOWEST_REFERENCE:
            return "This problem is too large to try others beside it; diagnose a small one."
        end, found = perf_counter() + _BUDGET, []
        for change, point in self._others():
            if point is not None and self._explains(point):
                found.append((float(np.linalg.norm(point - self.primal.point)), change))
            if perf_counter() > end or (found and "triplet" in change):
                break
        if found:
            return f"It would be optimal if {min(found)[1]}."
        return (
            "It solves none of the nearby problems that were tried, so the solve may be unfinished."
        )

    def _explains(self, point: Any) -> bool:
        left, whole = (
            np.linalg.norm(self.primal.point - own) for own in (point, self.reference.primal.point)
        )
        return bool(left <= _EXPLAINED * whole)

    def _others(self) -> Iterator[tuple[str, Any]]:
        for label, names in self.problem.scalings.items():
            yield self._best_scaling(label, names)
        for change, other in self.problem.lookalikes(
            self.primal.point, self.reference.primal.point
        ):
            yield change, _optimum_of(other)

    def _best_scaling(self, label: str, names: tuple[str, ...]) -> tuple[str, Any]:
        """By the secant method, scale parameters until their optimum is nearest the answer."""
        values = {name: self.problem.parameters[name] for name in names}
        is_off = not any(values.values())  # then the factor is the value itself

        def optimum_at(factor: float) -> Any:
            changes = {name: factor * (value or is_off) for name, value in values.items()}
            return _optimum_of(self.problem.replace(**changes))

        tried = [(0.0 if is_off else 1.0, self.reference.primal.point)]
        factor, misses = 0.5, 0
        for _ in range(_SECANT_STEPS):
            if (point := optimum_at(factor)) is None:
                break
            tried = sorted([*tried, (factor, point)], key=self._distance)
            (best, here), (second, there) = tried[:2]
            direction, residual = there - here, self.primal.point - here
            share = inner(direction, residual) / (inner(direction, direction) or 1.0)
            misses = 0 if best == factor else misses + 1
            factor = max(best + share * (second - best), 0.0)
            if misses == _MOST_MISSES or any(abs(factor - f) <= 1e-3 * factor for f, _ in tried):
                break
        factor, point = tried[0]
        if is_off:
            return f"{label} were {factor:.3g}", point
        simple = float(Fraction(factor).limit_denominator(4))
        factor = simple if abs(simple - factor) <= _ROUND_ENOUGH * max(factor, 0.1) else factor
        return f"{label} were {_FACTORS.get(factor, f'{factor:.3g} times as large')}", point

    def _distance(self, tried: tuple[float, Any]) -> float:
        return float(np.linalg.norm(tried[1] - self.primal.point))


def _optimum_of(problem: Problem) -> Any:
    try:
        return ReferenceFinder(problem, 1e-6, 0.01, _SLOWEST_REFERENCE).find().primal.point
    except ValueError:  # a changed bound may leave no feasible point
        return None
