"""An RPSA formulation with its fast operators: all that the fast solvers see of a problem."""

from functools import cached_property
from typing import Any

from rpsa_cvx.model.losses import Hinge
from rpsa_cvx.model.regularizers import TRACE
from rpsa_cvx.rpsa.formulation import RPSAFormulation
from rpsa_cvx.rpsa.operators.core import RPSACore
from rpsa_cvx.rpsa.operators.coupled import CoupledTerm, LossFunction
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.softmax import SoftmaxTerm
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.triplet_terms import triplet_term

MOST_SCALARS = 20  # that a loss may own, outside the oracle


class FastProblem(RPSAFormulation):
    """The formulation's structure, and its operators in working coordinates."""

    @cached_property
    def capabilities(self) -> frozenset[str]:
        """What its solvers ask about."""
        opaque = None if self.is_separable else self.loss_function.opaque
        owned = sum(v.size for v in opaque.written.variables.values()) if opaque else 0
        finite = not (opaque and opaque.written.constraints)
        has_cuts, has_cvxpy = finite and not owned, (self.losses + self.penalty).has_cvxpy
        offers = {
            "cvxpy": has_cvxpy,
            "splitting": has_cuts,
            "frobenius": has_cuts and self.is_frobenius,
            "separable": self.is_separable,
            "tangents": self.is_separable and self.is_frobenius and self.contrasts is None,
            "scalars": finite and has_cvxpy and 0 < owned <= MOST_SCALARS,
            "softmax": self.contrasts is not None,
            "listed": self.comparisons.unlisted is None,
            "hinge": isinstance(self.loss_term, Hinge),
        }
        return frozenset(name for name, offered in offers.items() if offered)

    @cached_property
    def is_separable(self) -> bool:
        """Whether the loss is one term with a derivative and a conjugate for each margin."""
        if self.loss_term is None or self.contrasts is not None:
            return self.contrasts is not None
        numeric = self.loss_term.numeric(self.model)
        return bool(numeric.derivative and numeric.conjugate and self.loss_term.is_nonnegative)

    @cached_property
    def loss_function(self) -> LossFunction:
        """Any other loss, as a function of all the margins."""
        return LossFunction(self, self.loss_summands)

    @cached_property
    def span(self) -> Span:
        """The views in working coordinates."""
        reduce = (
            all(s.term.within_span for s in self.penalties) and "splitting" in self.capabilities
        )
        return Span(self.views, self.prior, reduce)

    @cached_property
    def objective(self) -> Objective:
        """The triplets, the pairs and the trace, beside ``1/2 |A - prior|^2`` as in Eq. 8."""
        span = self.span
        term: Any
        if self.contrasts:
            term = SoftmaxTerm(span, self.contrasts, self.loss_weight)
        elif self.is_separable:
            term = triplet_term(span, self.comparisons, self.loss_weight, self.loss_term)
        else:
            rows = self.comparisons.listed()
            term = CoupledTerm(span, rows.items, rows.targets, self.loss_function)
        prior: Any = (
            span.restrict_matrix(self.prior) if self.curvature and self.prior is not None else None
        )
        pair_costs, trace = self.gamma2 * self.pairs.weights, self.trace_weight
        return Objective(span, term, self.pair_items, pair_costs, trace, prior)

    @property
    def core(self) -> RPSACore:
        """What the fast scorer and the splitting work from."""
        return RPSACore(self, self.objective)

    @property
    def trace_weight(self) -> float:
        """That of ``tr A``, from the trace penalty and the regulariser together."""
        return self.trace_penalty + self.penalty.weight_of(TRACE)

    def over(self, weight: float) -> Any:
        """Eq. 8 with all its weights divided by that of its Frobenius norm."""
        numbers = {"gamma1": self.gamma1, "gamma2": self.gamma2, "trace_penalty": self.trace_weight}
        return self.replace(regularizer=None, **{k: v / weight for k, v in numbers.items()})

    @property
    def n_reduced(self) -> int:
        """The order of A after span reduction: the sum of the views' ranks."""
        return self.span.order

    @property
    def objective_at_zero(self) -> float:
        """The primal value of ``A = 0``."""
        return self.objective.constant * self.curvature + self.objective.term.at_zero
