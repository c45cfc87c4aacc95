"""The problems that common mistakes in a solver of RPSA lead to."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.model.losses import Hinge

_SUSPECTS = 6  # triplets, each of which costs two solves


def lookalikes(problem: Any, answer: Array, optimum: Array) -> Iterator[tuple[str, Any]]:
    """First the mistakes in the whole formulation, and then those in single triplets."""
    if isinstance(problem.loss_term, Hinge):
        other = Hinge(not problem.loss_term.squared)
        yield (
            f"the loss were {other.name!r}",
            problem.replace(loss=problem.losses.weights[0] * other),
        )
    if problem.prior is not None:
        yield "there were no prior", problem.replace(prior=None)
    if np.any(problem.pairs.weights != 1):
        pairs = Pairs(problem.pairs.rows, problem.pairs.views)
        yield "the pairs' weights were all 1", problem.replace(pairs=pairs)
    if not (isinstance(problem.triplets, Triplets) and problem.can_be_listed):
        return
    rows, views, weights = problem.triplets.rows, problem.triplets.views, problem.weights

    def changed(weights: Array, swapped: Any = ()) -> Any:
        order = np.tile([0, 1, 2], (len(rows), 1))
        order[np.array(swapped, dtype=int)] = 0, 2, 1
        columns = (np.take_along_axis(own, order, axis=1) for own in (rows, views))
        return problem.replace(triplets=Triplets(*columns), weights=weights)

    if np.any(weights != 1):
        yield "the triplets' weights were all 1", changed(np.ones(len(rows)))
    yield "j and k were swapped in every triplet", changed(weights, range(len(rows)))
    # A triplet that no longer pulls loses the most margin, among those that were pulling.
    margins = problem.loss_summands[0].map
    before = margins.apply(optimum)
    lost = before - margins.apply((answer + answer.T) / 2)
    lost[before - margins.target > 1.01] = -np.inf
    for t in np.argsort(-lost)[: min(_SUSPECTS, np.isfinite(lost).sum())]:
        yield f"triplet {t} were left out", changed(weights * (np.arange(len(rows)) != t))
        yield f"j and k were swapped in triplet {t}", changed(weights, [t])
