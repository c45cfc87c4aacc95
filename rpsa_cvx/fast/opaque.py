"""Terms that only cvxpy knows: their value, their slopes, their prox and their bound."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.cones import Outcome, Scaling, found, minimize, run_conic
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.fast.core import Core, Multipliers, Plane
from rpsa_cvx.fast.slopes import NoSubgradientError, Slopes
from rpsa_cvx.literal.program import MAX_ENTRIES, MAX_ORDER
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.formulation import Formulation, Summand
from rpsa_cvx.model.written import Written

_MOST_ITERATIONS = 2000  # the next step starts from this one's answer, and the bounds do not use it
_COARSEST, _FEASIBLE, _FINEST = 1e-5, 1e-8, 1e-9  # with constraints, the answer must meet them


class Opaque:
    """Some summands in cvxpy. By default those with one map share one new variable.

    Attributes
    ----------
    copies : dict
        Each such variable, under the name of the first summand that has it.
    """

    def __init__(
        self,
        problem: Formulation,
        summands: Sequence[Summand],
        model: Model,
        given: Mapping[str, Any] | None = None,
        live: bool = False,
    ) -> None:
        self.summands, self.copies, arguments = summands, dict[str, Any](), dict(given or {})
        for s in summands:
            first = next(other.name for other in summands if other.map is s.map)
            if first not in arguments:
                symmetric = problem.psd and s in problem.penalties
                arguments[first] = self.copies[first] = cp.Variable(
                    s.map.shape, symmetric=symmetric
                )
            arguments.setdefault(s.name, arguments[first])
        self.written = Written(summands, [arguments[s.name] for s in summands], model, live)
        entries, self._slopes = self.written.entries, Slopes()
        self._valued = [(s, *entries[s.name]) for s in summands if s.name in entries and s.weight]

    def only(self, summands: Sequence[Summand]) -> Self:
        """Some of them, on the same variables."""
        fewer = copy(self)
        fewer.summands = summands
        fewer._valued = [each for each in self._valued if each[0] in summands]
        return fewer

    @property
    def objective(self) -> Any:
        """Their weighted sum."""
        parts = [cp.sum(cp.multiply(s.weight * w, value)) for s, value, w in self._valued]
        return sum(parts, cp.Constant(0.0))

    @property
    def is_nonnegative(self) -> bool:
        """Whether cvxpy can tell that none of them is ever negative."""
        return not self.written.signed([s for s, _, _ in self._valued])

    def value(self, arguments: Mapping[str, Array], variables: Any = None) -> float:
        """Their sum, whether or not the constraints hold."""
        self.written.assign(arguments, variables)
        value = self.written.value
        return sum(s.weight * float(np.sum(w * value(s.name))) for s, _, w in self._valued)

    def slopes(self) -> tuple[Array, dict[str, Array]]:
        """At the last :meth:`value`, a subgradient in their one argument and in their variables."""
        leaves = {"": self.written.arguments[self.summands[0].name], **self.written.variables}
        slopes = {id(leaf): np.zeros(leaf.size) for leaf in leaves.values()}
        for s, value, w in self._valued:
            costs = s.weight * np.broadcast_to(w, value.shape).ravel()
            try:
                for leaf, part in self._slopes(value, costs):
                    slopes[id(leaf)] += part
            except NoSubgradientError as error:
                raise ValueError(
                    f"cvxpy has no subgradient of the loss {s.term.name!r} at these margins; "
                    "give one with variants.CoupledLoss, or use solver='cvxpy'"
                ) from error
        own = {key: slopes[id(leaf)].reshape(leaf.shape, order="F") for key, leaf in leaves.items()}
        return own.pop(""), own


def check_size(problem: Formulation, summands: Sequence[Summand]) -> None:
    """Refuse terms that are too large for a conic solver."""
    entries = sum(np.prod(own.shape) for own in {s.map for s in summands})
    if problem.shape[0] > MAX_ORDER if problem.psd else entries > MAX_ENTRIES:
        limit = f"A of order {MAX_ORDER}" if problem.psd else f"{MAX_ENTRIES:,} entries"
        raise TooLargeError(
            f"the term {summands[0].term.name!r} is known only to cvxpy, which takes at most "
            f"{limit} here; reduce the data, or make it a variants.ProxTerm"
        )


def best_variables(core: Core, arguments: Mapping[str, Array]) -> dict[str, Any] | None:
    """The values of the terms' own variables that are best at these arguments."""
    given = {name: cp.Constant(z) for name, z in arguments.items()}
    terms = Opaque(core.problem, core.opaque, core.model, given)
    minimize(cp.Problem(cp.Minimize(terms.objective), terms.written.all_constraints), {})
    return terms.written.values()


class ConicProx:
    """Minimises the opaque terms plus ``rho / 2 |z - V|^2`` for each argument z. It compiles once.

    Attributes
    ----------
    accuracy : float
        What the conic solver is asked for.
    """

    def __init__(self, core: Core) -> None:
        problem = core.problem
        self.terms = terms = Opaque(problem, core.opaque, core.model)
        limits, copies = terms.written.all_constraints, terms.copies.values()
        if limits and problem.psd:
            limits += [z >> 0 for z in copies]
        self.accuracy = self._coarsest = _FEASIBLE if limits else _COARSEST
        self._step, level = cp.Parameter(nonneg=True), cp.Variable()
        self._pulls = [(cp.Parameter(nonneg=True), cp.Parameter(z.shape), z) for z in copies]
        distance = sum(cp.sum_squares(root * z - centre) for root, centre, z in self._pulls) / 2
        objective = cp.Minimize(self._step * level + distance)
        self._problem = cp.Problem(objective, [terms.objective <= level, *limits])
        on_x = [terms.written.arguments[s.name] for s in core.opaque if s in problem.penalties]
        self._scaling = Scaling(dict.fromkeys(on_x, problem.sizes))

    def __call__(self, centres: Sequence[Array], rhos: Sequence[float]) -> list[Array]:
        """For infinite rhos, that is the nearest point that meets the constraints."""
        self._step.value = 1 / rhos[0]
        for (root, centre, _), V, rho in zip(self._pulls, centres, rhos, strict=True):
            root.value = 1.0 if rho == rhos[0] else (rho / rhos[0]) ** 0.5
            centre.value = root.value * V
        accuracy = float(np.clip(self.accuracy, _FINEST, self._coarsest))
        run_conic(self._problem, "SCS", accuracy, _MOST_ITERATIONS, None, self._scaling)
        both = zip(self._pulls, centres, strict=True)
        return [V if z.value is None else found(z.value, V.shape) for (_, _, z), V in both]


class Remainder:
    """The problem with planes in place of its data terms. Its minimum is a lower bound.

    Attributes
    ----------
    x : cvxpy.Variable
    terms : Opaque
        The penalties, and any data terms that are not replaced. Summands ``beside`` them are only
        written, so that their variables are shared.
    """

    def __init__(self, core: Core, beside: Sequence[Summand] = ()) -> None:
        problem, self.core = core.problem, core
        self.x = x = cp.Variable(problem.shape, symmetric=problem.psd)
        linear, self.whole = core.written(x)
        on_x = {s.name: x - s.map.target if np.any(s.map.target) else x for s in problem.penalties}
        data = [s for s in problem.data_terms if s.name in self.whole] if self.whole else []
        self.loose = [s for s in core.opaque if s not in problem.penalties and s not in data]
        kept = [*beside, *data, *self.loose, *problem.penalties]
        self.terms = Opaque(problem, kept, core.model, on_x | dict(self.whole))
        self.objective = linear + self.terms.only(kept[len(beside) :]).objective
        self.constraints = self.terms.written.all_constraints + ([x >> 0] if problem.psd else [])
        self._compiled: Any = None

    def minimum(self, level: Any, limits: Sequence[Any], *options: Any) -> Outcome:
        """With ``level`` for the data terms, under these constraints."""
        model = cp.Problem(cp.Minimize(self.objective + level), [*limits, *self.constraints])
        return minimize(model, {self.x: self.core.problem.sizes}, *options)

    def below(self, plane: Plane, multipliers: Multipliers, floor: float, *options: Any) -> float:
        """With the higher of a plane and a floor, which shrinks the multipliers as far as is best.

        A loose data term keeps an argument of its own, which the plane ties to x.
        """
        if self._compiled is None:
            copies = {s.name: self.terms.written.arguments[s.name] for s in self.loose}
            slopes = {name: cp.Parameter(z.shape) for name, z in self.terms.copies.items()}
            offset, matrix, lowest = cp.Parameter(), cp.Parameter(self.x.shape), cp.Parameter()
            level = offset - cp.sum(cp.multiply(matrix, self.x))
            level -= sum(cp.sum(cp.multiply(G, copies[name])) for name, G in slopes.items())
            level = cp.maximum(level, lowest) if floor > -np.inf else level
            model = cp.Problem(cp.Minimize(self.objective + level), self.constraints)
            self._compiled = model, offset, matrix, lowest, slopes
        model, offset, matrix, lowest, slopes = self._compiled
        offset.value, matrix.value, lowest.value = plane.offset, plane.matrix, max(floor, -1e100)
        for name, G in slopes.items():
            G.value = multipliers[name]
        return minimize(model, {self.x: self.core.problem.sizes}, *options).bound
