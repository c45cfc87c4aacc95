"""The literal scorer, which judges every formulation. It shares no arithmetic with a fast solver.

For feasible points the gap is a sum of non-negative parts: ``w f(z) + (w f)*(Y) - <Y, z>`` for each
summand (the Fenchel-Young inequality), and the product of x with the slack.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import CAVEAT, found
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON, share
from rpsa_cvx.literal.bound import Conjugates, Multipliers, has_conjugate
from rpsa_cvx.literal.program import MAX_COEFFICIENTS, Program, fits
from rpsa_cvx.literal.values import Values
from rpsa_cvx.model.answers import Reader
from rpsa_cvx.model.formulation import Formulation, Point, Summand
from rpsa_cvx.solving.scorer import TIGHTEST_GAP, Dual, Primal, holders
from rpsa_cvx.solving.solution import relative_gap

_CHEAP = 200_000  # coefficients
_FLAT = 1e-6  # the gap of zero, below which the objective says little about the answer
_CANCELLED = 1e-8  # the share of a sum's terms that inexact multipliers may leave of it


def unknown_to_formulas(problem: Formulation) -> list[Summand]:
    """The data terms whose multipliers give no bound: for want of a conjugate, or of their own."""
    data = problem.data_terms
    return [s for s in data if not has_conjugate(s) or sum(t.map is s.map for t in data) > 1]


class LiteralScorer(Reader):
    """Reads each term through its cvxpy forms, and each map as it is declared."""

    problem: Formulation

    def __init__(self, problem: Formulation) -> None:
        super().__init__(problem)
        self.values, self.conjugates = Values(problem), Conjugates(problem)
        self.caveat = None if all(map(has_conjugate, problem.summands)) else CAVEAT
        self.independent = all(s.term.has_cvxpy for s in problem.penalties)
        self._whole: tuple[Any, Dual] | None = None

    @staticmethod
    def takes(problem: Formulation, most: int = MAX_COEFFICIENTS) -> bool:
        """Whether it has formulas for all terms, or a conic solver can be given the others."""
        unknown = unknown_to_formulas(problem)
        if not unknown and all(map(has_conjugate, problem.penalties)):
            return True
        return fits(problem, [*unknown, *problem.penalties], most)

    def primal(self, answer: Any) -> Primal:
        problem, values, given = self.problem, self.values, self.read(answer)
        inside, violations, smallest = self.in_cone(given)
        x = (given.x + given.x.T) / 2 if problem.psd else given.x
        point = values.with_variables(replace(given, x=x))
        value = values.at(point)[0] + self.curvature * np.sum((given.x - x) ** 2) / 2
        for name, size in values.written.violations().items():
            violations[name] = size, f"it is broken by {size:.1e}"
        for feasible, exactly in values.feasible_beside(replace(inside, variables=point.variables)):
            feasible = self.in_cone(feasible)[0]
            upper, rounding = values.upper(feasible, exactly)
            if upper < np.inf:
                break
        else:
            feasible = inside
        blocks, measured = self.blocks(feasible), problem.measured(given.x)
        about = violations, smallest, rounding, feasible.variables
        return Primal(float(value), upper + rounding, blocks, measured, *about)

    def dual(self, multipliers: Any) -> Dual:
        problem, conjugates = self.problem, self.conjugates
        read, unknown = problem.read_multipliers(multipliers), unknown_to_formulas(problem)
        known = [s for s in problem.summands if s.name in read and s not in unknown]
        given = {s.name: conjugates.clip(s, read[s.name]) for s in known if has_conjugate(s)}
        infeasibility = max((_moved(s, read, given) for s in known if s.name in given), default=0.0)
        lacking = [s for s in problem.summands if s.name not in given | conjugates.fixed]
        # Without a multiplier, a quadratic or the one penalty of a free variable still has a best.
        is_determined = not lacking or (
            len(lacking) == 1
            and lacking[0] in problem.penalties
            and has_conjugate(lacking[0])
            and (lacking[0].is_quadratic or not problem.psd)
        )
        rest = [*(s for s in lacking if s in problem.data_terms), *problem.penalties]
        if not is_determined and fits(problem, rest):
            dual = self._by_a_conic_solver(given, rest)
        elif all(s in problem.penalties and has_conjugate(s) for s in lacking):
            dual = self._by_formulas(given)
            infeasibility = max(infeasibility, self._left_over(given))
        else:
            dual = Dual(-np.inf, None, is_own=False)
        # An optimum of zero is met exactly only by a bound that pays nothing for rounding.
        is_about_zero = dual.caveat or dual.value + 2 * dual.rounding >= 0
        is_nonnegative = not self.values.written.signed(problem.summands)
        floor = 0.0 if dual.value < 0 and is_about_zero and is_nonnegative else -np.inf
        point = dual.point if dual.is_own else multipliers
        return replace(dual, value=max(dual.value, floor), point=point, infeasibility=infeasibility)

    def _left_over(self, given: Multipliers) -> float:
        """For a free variable, how far the slack is from zero, relatively."""
        problem, conjugates = self.problem, self.conjugates
        if problem.psd:
            return 0.0
        slack = conjugates.slack(conjugates.completed(given | conjugates.fixed))[0]
        return share((np.linalg.norm(slack, axis=1) * problem.natural_sizes()).max(), problem.scale)

    def _by_formulas(self, given: Multipliers) -> Dual:
        problem, best = self.problem, self.conjugates.bound(given)
        point = problem.dual_point(best.point)
        if not problem.psd and any(best.point[k] is not Y for k, Y in given.items()):
            # A dual point may hold only the sum of two multipliers, which then splits better.
            again = self.conjugates.bound(problem.read_multipliers(point))
            best = max(again, best, key=lambda bound: bound.value)
        implied = [best.point[s.name] / s.weight + s.map.target for s in problem.curved]
        minimiser = np.hstack(implied) if implied else None
        return replace(best, point=point, implied=minimiser, gradient=best.point)

    def _by_a_conic_solver(self, given: Multipliers, rest: list[Summand]) -> Dual:
        """Each data term with a multiplier becomes the plane below it, and the rest is solved.

        If all the terms have conjugates, the solver only proposes multipliers to the formulas.
        """
        problem, conjugates = self.problem, self.conjugates
        in_formulas = all(s.term.has_formula for s in rest)
        if not (in_formulas or problem.psd):  # planes alone seldom hold a free variable up
            cheap = [s for s in problem.data_terms if s.map.n_coefficients <= _CHEAP]
            rest = [*(s for s in cheap if s not in rest), *rest]
        rest = [*(s for s in problem.data_terms if s.term.is_linear and s not in rest), *rest]
        planes = {k: Y for k, Y in given.items() if conjugates.summands[k] not in rest}
        is_own = not any(s in problem.data_terms and not s.term.is_linear for s in rest)
        if not planes and self._whole and self._whole[0] == self.values.parameters:
            return self._whole[1]
        program, level = Program(problem, rest), cp.Variable()
        # The higher of this plane and that of zero multipliers shrinks them as far as is best.
        offset, slack = conjugates.offset(planes), conjugates.slack(planes)[0]
        plane = level >= max(offset, -1e100) + cp.sum(cp.multiply(slack, program.x))
        flat = level >= max(conjugates.offset({k: 0 * Y for k, Y in planes.items()}), -1e100)
        value = program.minimize(program.objective + level, [plane, flat]).bound
        kept = float(np.clip(found(plane.dual_value, ()), 0, 1))
        planes = {name: kept * Y for name, Y in planes.items()}
        if in_formulas:
            proposed = program.multipliers().items()
            clipped = {k: conjugates.clip(conjugates.summands[k], Y) for k, Y in proposed}
            dual = self._by_formulas(planes | clipped)
        else:
            dual = Dual(value, problem.dual_point(given), gradient=planes, caveat=CAVEAT)
        dual = replace(dual, multipliers=program.written.multipliers(), is_own=is_own)
        self._whole = None if planes else (self.values.parameters, dual)
        return dual

    def _parts(self, primal: Primal, dual: Dual) -> dict[str, Array]:
        """Each summand's part of the gap, for those that have a multiplier."""
        x, parts = self.variable(primal), dict[str, Any]()
        point = Point((x + x.T) / 2 if self.problem.psd else x, variables=primal.variables)
        self.values.at(point)
        for name, Y in (dual.gradient or {}).items():
            s = self.conjugates.summands[name]
            z = s.map.apply(point.x)
            pieces = self.values.entries(s, z - s.map.target), self.conjugates.price(s, Y), -Y * z
            by_entry = len({np.shape(piece) for piece in pieces}) == 1
            parts[name] = sum(piece if by_entry else np.sum(piece) for piece in pieces)
        return parts

    def split_gap(self, primal: Primal, dual: Dual) -> dict[str, float]:
        parts, split = self._parts(primal, dual), dict[str, float]()
        for name, part in parts.items():
            condition = self.conjugates.summands[name].condition
            split[condition] = split.get(condition, 0.0) + float(np.sum(part))
        if not parts:
            return {}
        all_are_in = self.problem.psd and len(parts) == len(self.conjugates.summands)
        rest = "spectral slackness" if all_are_in and len(self.conditions) > 1 else "stationarity"
        left = primal.value - dual.value - sum(split.values())
        return (
            dict.fromkeys(self.conditions if all_are_in else split, 0.0)
            | split
            | {rest: split.get(rest, 0.0) + left}
        )

    def locate(self, primal: Primal, dual: Dual) -> list[str]:
        split, parts = self.split_gap(primal, dual), self._parts(primal, dual)
        gap = sum(map(abs, split.values()))
        places = self.problem.locate(self.variable(primal), dual.gradient or {}, parts)
        sentences = [
            holders(noun, shares / gap, names)
            for condition, (noun, shares, names) in places.items()
            if split.get(condition, 0) > gap / 4 and len(names) > 1
        ]
        penalties = [s.name for s in self.problem.penalties if not s.term.is_linear]
        if len(penalties) > 1 and set(penalties) <= set(parts):
            shares = np.array([np.sum(part) for part in parts.values()])
            sentences.append(holders("the term", shares / gap, list(map(repr, parts))))
        return sentences

    def refine(self, primal: Primal, dual: Dual) -> tuple[Primal, bool]:
        gap_of_zero = relative_gap(self.at_zero, dual.value)
        if dual.implied is None or not self.problem.psd or gap_of_zero > _FLAT:
            return primal, gap_of_zero <= TIGHTEST_GAP
        # The objective hardly sees A here, but the multipliers still determine it (Eq. 12).
        implied = self.primal(dual.implied)
        primal = implied if implied.upper <= primal.upper * (1 + 8 * EPSILON) else primal
        uncancelled = self.conjugates.slack(dual.gradient)[1].sum() / self.curvature
        cancelled = np.linalg.norm(dual.implied) <= _CANCELLED * uncancelled
        return primal, bool(gap_of_zero <= TIGHTEST_GAP and cancelled)


def _moved(summand: Summand, read: Multipliers, clipped: Multipliers) -> float:
    given = read[summand.name]
    size = max(np.max(summand.costs), np.abs(given).max())
    return share(np.abs(clipped[summand.name] - given).max(), size)
