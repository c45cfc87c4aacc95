"""A problem as plain named arrays: what an exported file and a proof both hold."""

from itertools import pairwise
from typing import Any

import numpy as np

from rpsa_cvx.data.comparisons import DistanceBounds, Quadruplets
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.lcfs.formulation import RealTargets
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.model.losses import LOSSES
from rpsa_cvx.rpsa.problem import RPSAProblem

Layout = dict[str, Any]
_LISTED_LOSSES = ("hinge", "squared_hinge", "logistic")


def layout_of(problem: Any) -> Layout:
    """The numbers that state a problem. Items are numbered from 0, through the views."""
    if not isinstance(problem, RPSAProblem | LCFSProblem):
        raise TypeError(f"expected an RPSAProblem or an LCFSProblem, got {type(problem).__name__}")
    if not (problem.is_l21 if isinstance(problem, LCFSProblem) else _is_equation_8(problem)):
        raise ValueError(
            "this takes the papers' own regularisers, with no other term or constraint"
        )
    if isinstance(problem, LCFSProblem):
        layout: Layout = {"method": "lcfs", "views": problem.views, "Y": problem.Y}
        layout |= {"lambda1": problem.row_weight, "lambda2": problem.lambda2}
        layout |= {"coupling": problem.coupling}
        return layout | ({} if problem.weights is None else {"weights": problem.weights})
    loss = next((name for name in _LISTED_LOSSES if LOSSES[name] == problem.loss_term), None)
    if loss is None:
        raise ValueError(f"this takes the losses {_LISTED_LOSSES}, not {problem.losses!r}")
    rows = problem.comparisons.listed()
    return {
        "method": "rpsa",
        "views": problem.views,
        "comparisons": np.hstack([rows.near, rows.far]),
        "targets": np.array(rows.targets),
        "weights": np.array(rows.weights),
        "pairs": problem.pair_items,
        "pair_weights": np.array(problem.pairs.weights),
        "loss": loss,
        "gamma1": problem.loss_weight,
        "gamma2": problem.gamma2,
        "trace_penalty": problem.trace_weight,
        **({} if problem.prior is None else {"prior": problem.prior}),
    }


def _is_equation_8(problem: RPSAProblem) -> bool:
    return problem.is_frobenius and problem.curvature == 1


def problem_of(layout: Layout) -> RPSAProblem | LCFSProblem:
    """The inverse of :func:`layout_of`. The comparisons keep their order, as multipliers need."""
    views = layout["views"]
    if layout["method"] == "lcfs":
        settings = {name: layout[name] for name in ("lambda1", "lambda2", "coupling")}
        weights: Any = layout.get("weights")
        weights = weights.ravel() if np.size(weights) == len(layout["Y"]) > 1 else weights
        return LCFSProblem(views, layout["Y"].view(RealTargets), weights=weights, **settings)
    lengths, rows = [X.shape[0] for X in views], layout["comparisons"]
    targets, weights = np.ravel(layout["targets"]), np.ravel(layout["weights"])
    if rows.shape != (len(targets), 4) or len(weights) != len(targets):
        raise ValueError(
            "comparisons must have four columns, and a target and a weight for each row"
        )
    is_bound, parts = (targets < 0) & (rows[:, 2] == rows[:, 3]), list[Any]()
    for first, last in pairwise([0, *np.flatnonzero(np.diff(is_bound)) + 1, len(rows)]):
        run, own = rows[first:last], weights[first:last]
        if is_bound[first]:
            near = Pairs.coerce(run[:, :2], lengths)
            parts.append(DistanceBounds(near.rows, near.views, own, upper=-targets[first:last]))
            continue
        kind, columns = (
            (Triplets, [0, 1, 3]) if (run[:, 0] == run[:, 2]).all() else (Quadruplets, ...)
        )
        tuples = kind.coerce(run[:, columns], lengths)
        parts.append(kind(tuples.rows, tuples.views, own))
    pairs = Pairs.coerce(layout["pairs"] if layout["pairs"].size else None, lengths)
    return RPSAProblem(
        views,
        parts,
        Pairs(pairs.rows, pairs.views, np.ravel(layout["pair_weights"])),
        margin=targets[~is_bound],
        prior=layout.get("prior"),
        **{name: layout[name] for name in ("gamma1", "gamma2", "trace_penalty", "loss")},
    )
