"""Terms in a saved model: ready-made ones by name and settings, and a mark for all others."""

from typing import Any

from rpsa_cvx.terms import losses, regularizers
from rpsa_cvx.terms.base import Sum, Term, Unsaved

SAVABLE: list[type] = [
    Sum,
    Unsaved,
    losses.Hinge,
    losses.Softmax,
    losses.HardMargin,
    regularizers.AbsoluteError,
    regularizers.EigenvaluesAtMost,
    regularizers.Frobenius,
    regularizers.L1,
    regularizers.L21Rows,
    regularizers.LogDet,
    regularizers.NuclearBlock,
    regularizers.Trace,
    regularizers.TraceAtMost,
]


def savable(given: Any) -> Any:
    """An estimator's loss, regulariser or constraints, with no function left in it."""
    if isinstance(given, list | tuple):
        return [savable(part) for part in given]
    if not callable(given):
        return given
    if isinstance(given, Sum):
        terms = (Unsaved(t.name) if t == losses.LOGISTIC else savable(t) for t in given.terms)
        return Sum(given.weights, tuple(terms))
    if given == losses.LOGISTIC:
        return given.name
    if type(given) in SAVABLE and isinstance(getattr(given, "bound", 0.0), float):
        return given
    return Unsaved(given.name if isinstance(given, Term) else Sum.of(given).terms[0].name)
