"""The conditions that an answer must meet, and what to say when it breaks one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import relative_gap
from rpsa_cvx.solving.solve import AnyProblem
from rpsa_cvx.verification.measures import (
    Dual,
    NotFiniteError,
    Primal,
    measure_dual,
    measure_primal,
    share,
    split_answer,
    split_gap,
)
from rpsa_cvx.verification.reference import Reference, Run
from rpsa_cvx.verification.report import Verdict

Measured = tuple[Primal, Dual | None] | NotFiniteError


def measure(problem: AnyProblem, point: Any, multipliers: Any) -> Measured:
    """Score a primal point and its multipliers. NaN is a finding, so it is returned."""
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            primal = measure_primal(problem, point)
            return primal, None if multipliers is None else measure_dual(problem, multipliers)
    except NotFiniteError as error:
        return error


@dataclass(frozen=True)
class Judge:
    """The conditions for one problem."""

    problem: AnyProblem
    reference: Reference
    tol: float
    max_distance: float

    def ran(self, name: str, outcome: Run) -> Verdict:
        """Judge what a solver returned or raised."""
        answer, error, time = outcome
        if isinstance(error, TooLargeError):
            return Verdict(name, skipped=str(error))
        if error is not None:
            raised = f"it raised {type(error).__name__}: {error}"
            return Verdict(name, {"completion": raised}, time=time, error=error)
        try:
            measured = measure(self.problem, *split_answer(self.problem, answer))
        except (TypeError, ValueError) as malformed:
            return Verdict(name, {"shape": str(malformed)}, time=time)
        return self.measured(name, measured, time)

    def measured(self, name: str, measured: Measured, time: float | None = None) -> Verdict:
        """Judge a primal point, and its multipliers if it has any."""
        if isinstance(measured, NotFiniteError):
            return Verdict(name, {"finiteness": str(measured)}, time=time)
        primal, given = measured
        reference, at_zero = self.reference, self.problem.objective_at_zero
        failures, infeasibility = self._feasibility(primal)
        feasible = not failures
        own = given is not None and given.infeasibility <= self.tol
        if given is not None and not own:
            failures["dual feasibility"] = (
                f"the multipliers leave their bounds by a relative {given.infeasibility:.1e}"
            )
        dual = given if given is not None and own else reference.dual

        gap = relative_gap(primal.value, dual.value, at_zero)
        scale = max(abs(primal.value), 1e-9 * at_zero)
        stationarity, *slacknesses = split_gap(self.problem, primal, dual)
        slackness, spectral = (share(abs(part), scale) for part in slacknesses)
        if not gap <= self.tol:
            failures["gap"] = self._describe_gap(primal, gap, own)
            if own and feasible:
                shares = share(stationarity**2 / 2, scale), slackness, spectral
                failures |= self._describe_kkt(*shares)

        distance = share(np.linalg.norm(primal.point - reference.primal.point), reference.size)
        radius = reference.radius(primal.value, dual.value) if feasible else None
        # An answer that proves its own accuracy needs no reference.
        if radius is None or radius > self.max_distance:
            failures |= self._nearness(distance)
        return Verdict(
            name,
            failures,
            objective=primal.value,
            gap=gap,
            distance=distance,
            radius=radius,
            smallest_eigenvalue=primal.smallest_eigenvalue,
            primal_infeasibility=infeasibility,
            dual_infeasibility=None if given is None else given.infeasibility,
            stationarity=share(stationarity, reference.size),
            slackness=slackness,
            spectral_slackness=spectral,
            own_multipliers=own,
            time=time,
        )

    def notes(self, verdicts: list[Verdict]) -> list[str]:
        """What the reader must know to weigh the figures."""
        reference, notes = self.reference, []
        doubt = reference.radius(reference.primal.value, reference.dual.value)
        if reference.is_zero:
            notes.append(
                "Zero is optimal, so distances are relative to the square root of the objective."
            )
        if doubt > self.max_distance:
            notes.append(
                f"The reference's gap proves only that it is within a relative {doubt:.1e} of the "
                "optimum, so a distance from it is evidence and not proof."
            )
        notes += [
            f"{verdict.name} has no feasible multipliers, so its gap and KKT residuals use the "
            "reference's."
            for verdict in verdicts
            if verdict.gap is not None and not verdict.own_multipliers
        ]
        return notes

    def _feasibility(self, primal: Primal) -> tuple[dict[str, str], float | None]:
        if primal.asymmetry is None or primal.smallest_eigenvalue is None:
            return {}, None  # LCFS has no constraint
        failures, size = {}, self.reference.size
        asymmetry = share(primal.asymmetry, size)
        negativity = share(max(0.0, -primal.smallest_eigenvalue), size)
        if asymmetry > self.tol:
            failures["symmetry"] = f"(A - A') / 2 has a relative norm of {asymmetry:.1e}"
        if negativity > self.tol:
            failures["positive semi-definiteness"] = (
                f"A has the eigenvalue {primal.smallest_eigenvalue:.1e}"
            )
        return failures, max(asymmetry, negativity)

    def _describe_gap(self, primal: Primal, gap: float, own: bool) -> str:
        reference, text = self.reference, f"{gap:.1e} is above tol"
        excess = primal.value - reference.primal.value
        if (
            relative_gap(primal.value, reference.primal.value, reference.objective_at_zero)
            > self.tol
        ):
            side = "above" if excess > 0 else "below"
            return f"{text}, and the objective is {abs(excess):.1e} {side} the reference's"
        culprit = "its multipliers prove" if own else "the reference's lower bound proves"
        return f"{text}; the objective matches the reference's, but {culprit} too little"

    def _describe_kkt(self, *shares: float) -> dict[str, str]:
        """The three shares add up to the gap, so a large gap has at least one large share."""
        if isinstance(self.problem, RPSAProblem):
            conditions = {
                "stationarity": "A is not (sum_t u_t C_t - B)_+",
                "slackness": "the multipliers are not the loss's slopes at the margins",
                "spectral slackness": "A has weight where sum_t u_t C_t - B is negative",
            }
        else:
            conditions = {
                "stationarity": "Z is not G + T after the trace norm's shrinkage",
                "slackness": "a row of U that is not zero does not oppose its row of X' G",
                "spectral slackness": "Z has weight in directions that the trace norm removes",
            }
        return {
            condition: f"{meaning}, which adds {part:.1e} to the gap"
            for (condition, meaning), part in zip(conditions.items(), shares, strict=True)
            if part > self.tol / len(conditions)
        }

    def _nearness(self, distance: float) -> dict[str, str]:
        reference = self.reference
        doubt = reference.radius(reference.primal.value, reference.dual.value)
        if reference.gap > self.tol and abs(distance - self.max_distance) <= doubt:
            return {
                "reference": f"the reference's own gap of {reference.gap:.1e} leaves the distance "
                "undecided; raise max_time or tol, or standardise the features"
            }
        if not distance <= self.max_distance:
            return {"distance": f"it is a relative {distance:.1e} from the reference"}
        return {}
