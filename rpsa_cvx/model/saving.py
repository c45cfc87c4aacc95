"""Terms in a saved model: ready-made ones by name and settings, and a mark for all others."""

from typing import Any

from rpsa_cvx.model import losses, regularizers
from rpsa_cvx.model.base import Sum, Term, Unsaved, is_ready_made

SAVABLE: list[type] = [
    member
    for module in (losses, regularizers)
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Term)
] + [Unsaved]


def savable(given: Any) -> Any:
    """An estimator's loss, regulariser or constraints, with no function left in it."""
    if isinstance(given, list | tuple):
        return [savable(part) for part in given]
    if isinstance(given, Sum):
        return Sum(given.weights, tuple(map(savable, given.terms)))
    if not callable(given):
        return given
    (term,) = Sum.of(given).terms
    return term if is_ready_made(term) else Unsaved(term.name)
