"""The conditions that an answer must meet, and what to say when it breaks one."""

from dataclasses import dataclass, replace

import numpy as np

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx._utils.linalg import share
from rpsa_cvx.solving.scorer import Dual, NotFiniteError, Primal, Scorer
from rpsa_cvx.solving.solution import Solution, relative_gap
from rpsa_cvx.verification.diagnosis import Case
from rpsa_cvx.verification.reference import Measured, Reference, Run, gap_of, measure
from rpsa_cvx.verification.report import Verdict

_SAME_BOUND = 1e-7  # two readings of one bound allow for rounding in different ways


@dataclass(frozen=True)
class Judge:
    """The conditions for one problem."""

    reference: Reference
    tol: float
    max_distance: float

    @property
    def scorer(self) -> Scorer:
        """The one that scored the reference."""
        return self.reference.scorer

    def ran(self, name: str, outcome: Run, claims: bool = False) -> Verdict:
        """Judge what a solver returned or raised, and with ``claims`` the bounds that it gave."""
        answer, error, time = outcome
        if isinstance(error, TooLargeError):
            return Verdict(name, skipped=str(error))
        if error is not None:
            raised = f"it raised {type(error).__name__}: {error}"
            return Verdict(name, {"completion": raised}, time=time, error=error)
        try:
            measured = measure(self.scorer, *self.scorer.unpack(answer))
        except (TypeError, ValueError) as malformed:
            return Verdict(name, {"shape": str(malformed)}, time=time)
        verdict = self.measured(name, measured, time)
        if claims and isinstance(measured, tuple):
            verdict.failures.update(self._false_claims(answer, *measured))
        return verdict

    def measured(self, name: str, measured: Measured, time: float | None = None) -> Verdict:
        """Judge a primal point, and its multipliers if it has any."""
        if isinstance(measured, NotFiniteError):
            return Verdict(name, {"finiteness": str(measured)}, time=time)
        (primal, given), reference = measured, self.reference
        if reference.gap > self.tol:  # it may have stopped long before it reached its full size
            size = max(reference.size, float(np.linalg.norm(primal.point)))
            reference = replace(reference, size=size)
        sizes = {key: share(size, reference.size) for key, (size, _) in primal.violations.items()}
        failures = {key: primal.violations[key][1] for key in sizes if sizes[key] > self.tol}
        feasible = not failures

        own = given is not None and given.is_own and given.infeasibility <= self.tol
        if given is not None and given.infeasibility > self.tol:
            failures["dual feasibility"] = (
                f"the multipliers leave their bounds by a relative {given.infeasibility:.1e}"
            )
        dual = given if given is not None and own else reference.dual
        gap = gap_of(self.scorer, primal, dual)
        scale = max(abs(primal.value), self.scorer.problem.negligible)
        with np.errstate(over="ignore", invalid="ignore"):
            parts = {
                k: share(abs(v), scale) for k, v in self.scorer.split_gap(primal, dual).items()
            }
        if not gap <= self.tol:
            failures["gap"] = self._describe_gap(primal, dual, gap, own)
            failures |= self._describe_kkt(parts) if own and feasible else {}

        distance = share(np.linalg.norm(primal.point - reference.primal.point), reference.size)
        radius = reference.radius(max(primal.value, primal.upper), dual.value) if feasible else None
        # An answer that proves its own accuracy needs no reference, and without strong convexity
        # there may be other optima than the reference.
        if self.scorer.curvature and (radius is None or radius > self.max_distance):
            failures |= self._nearness(reference, distance, gap)

        stationarity = parts.get("stationarity")
        if dual.implied is not None:
            stationarity = share(np.linalg.norm(primal.point - dual.implied), reference.size)
        case = None
        if failures.keys() & {"gap", "distance"}:
            near = (
                gap_of(self.scorer, primal, reference.dual) <= self.tol
                and "distance" not in failures
            )
            case = Case(reference, primal, given if own else None, near)
        return Verdict(
            name,
            failures,
            objective=primal.value,
            gap=gap,
            distance=distance,
            radius=radius,
            smallest_eigenvalue=primal.smallest_eigenvalue,
            primal_infeasibility=max(sizes.values(), default=None),
            dual_infeasibility=None if given is None else given.infeasibility,
            stationarity=stationarity,
            slackness=parts.get("slackness"),
            spectral_slackness=parts.get("spectral slackness"),
            own_multipliers=own,
            time=time,
            _case=case,
        )

    def notes(self, verdicts: list[Verdict]) -> list[str]:
        """What the reader must know to weigh the figures."""
        notes = [f"{self.scorer.caveat.capitalize()}."] if self.scorer.caveat else []
        if self.reference.is_zero:
            notes.append(
                "Zero is optimal, so distances are relative to the square root of the objective."
            )
        if not self.scorer.curvature:
            notes.append("The optimum need not be unique, so the distance is shown but not judged.")
        if (doubt := self.reference.doubt) > self.max_distance:
            notes.append(
                f"The reference's gap proves only that it is within a relative {doubt:.1e} "
                "of the optimum, so a distance from it is evidence and not proof."
            )
        if names := [v.name for v in verdicts if v.gap is not None and not v.own_multipliers]:
            notes.append(
                f"There are no usable multipliers from {', '.join(names)}, so the gap and the KKT "
                "residuals use the reference's."
            )
        return notes

    def _false_claims(
        self, solution: Solution, primal: Primal, dual: Dual | None
    ) -> dict[str, str]:
        """A solver may claim a weaker bound than its points prove, but never a stronger one."""
        allowed = max(self.tol, _SAME_BOUND) * abs(primal.upper) + 2 * primal.rounding
        allowed += self.scorer.problem.negligible
        wrong = []
        if solution.primal < primal.upper - allowed:
            wrong.append(f"an objective of {solution.primal:.8g} where it is {primal.upper:.8g}")
        claimed, best = -np.inf if solution.dual is None else solution.dual, self.reference.primal
        if dual and dual.is_own and claimed > dual.value + dual.rounding + allowed:
            wrong.append(f"a lower bound of {claimed:.8g} where it proves {dual.value:.8g}")
        elif claimed > best.upper + allowed:
            wrong.append(f"a lower bound of {claimed:.8g}, above the reference's {best.upper:.8g}")
        return {"claimed bounds": f"it claims {' and '.join(wrong)}"} if wrong else {}

    def _describe_gap(self, primal: Primal, dual: Dual, gap: float, own: bool) -> str:
        best, text = self.reference.primal.value, f"{gap:.1e} is above tol"
        if relative_gap(primal.value, best, self.scorer.problem.negligible) > self.tol:
            side = "above" if primal.value > best else "below"
            apart = abs(primal.value - best)
            return f"{text}, and the objective is {apart:.1e} {side} the reference's"
        if relative_gap(primal.value, dual.value) <= self.tol:
            return f"{text}; its objective is that low only because it is not quite feasible"
        culprit = "its multipliers prove" if own else "the reference's lower bound proves"
        return f"{text}; the objective matches the reference's, but {culprit} too little"

    def _describe_kkt(self, parts: dict[str, float]) -> dict[str, str]:
        """The parts add up to the gap, so a large gap has at least one large part."""
        return {
            condition: f"{self.scorer.conditions[condition]}, which adds {part:.1e} to the gap"
            for condition, part in parts.items()
            if part > self.tol / len(parts)
        }

    def _nearness(self, reference: Reference, distance: float, gap: float) -> dict[str, str]:
        if reference.gap > self.tol and abs(distance - self.max_distance) <= reference.doubt:
            return {
                "reference": f"the reference's own gap of {reference.gap:.1e} leaves the distance "
                "undecided; raise max_time or tol, or standardise the features"
            }
        if distance <= self.max_distance:
            return {}
        text = f"it is a relative {distance:.1e} from the reference"
        if gap <= self.tol:
            needed = reference.gap_needed(self.tol, self.max_distance)
            text += f", though within tol; so flat an objective needs a gap of {needed:.0e}"
        return {"distance": text}
