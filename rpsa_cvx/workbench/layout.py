"""A problem as plain named arrays: what an exported file and a proof both hold."""

import json
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rpsa_cvx import variants
from rpsa_cvx._utils.checks import check_choice
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.comparisons import DistanceBounds, Quadruplets
from rpsa_cvx.data.labels import encode_labels
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.lcfs.formulation import RealTargets
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.model.base import Sum, Term
from rpsa_cvx.model.regularizers import EigenvaluesAtMost, NuclearBlock, TraceAtMost
from rpsa_cvx.rpsa.problem import RPSAProblem

Layout = dict[str, Any]
_ROLES = ("loss", "regularizer", "constraints")
_LISTED_LOSSES = ("hinge", "squared_hinge", "logistic")
_PLAIN = {name: term for name, term in vars(variants).items() if isinstance(term, Term)}
_WITH_SETTINGS = ("softmax_in_blocks", "nuclear_block", "trace_at_most", "eigenvalues_at_most")
_READY_MADE = (*_PLAIN, *_WITH_SETTINGS)


def check_terms(problem: Any, taker: str, losses: Collection[str], others: Collection[str]) -> None:
    """Refuse, by its name, a term that is the user's own or is not among these."""
    if not isinstance(problem, RPSAProblem | LCFSProblem):
        raise TypeError(f"expected an RPSAProblem or an LCFSProblem, got {type(problem).__name__}")
    given = [("loss", term, losses) for term in problem.losses.terms]
    for role, term, known in given + [(s.role, s.term, others) for s in problem.penalties]:
        if (name := _entry(term).get("term")) is None:
            raise ValueError(
                f"{taker} takes only the terms of rpsa_cvx.variants, and {term.name!r} in the "
                f"{role} is your own"
            )
        if name not in known:
            raise ValueError(
                f"{taker} cannot take {name!r} in the {role} of {type(problem).__name__}; it "
                f"takes {', '.join(sorted(known))}"
            )


def _entry(term: Any) -> dict[str, Any]:
    """A term's name and arguments in :mod:`rpsa_cvx.variants`, or nothing if it is not there."""
    if type(term) in (TraceAtMost, EigenvaluesAtMost):
        return {"term": term.name, "bound": term.limit}
    if type(term) is NuclearBlock:
        return {"term": term.name, "view": int(term.view), "other": int(term.other)}
    if type(term) is not type(_PLAIN.get(name := term.name)):
        return {}
    size = getattr(term, "block_size", None)
    return {"term": "softmax_in_blocks", "size": size} if size else {"term": name}


def listed_data(problem: RPSAProblem) -> Layout:
    """RPSA without its terms. Items are numbered from 0, through the views."""
    layout = {"method": "rpsa", "views": problem.views, "gamma2": problem.gamma2}
    layout |= {"pairs": problem.pair_items, "pair_weights": np.array(problem.pairs.weights)}
    if problem.contrasts:
        labels = problem.contrasts.labels
        codes = np.concatenate([own.codes for own in labels])
        if codes.shape[1:] == (1,):  # one column alone would be read as classes
            codes = np.hstack([codes, 0 * codes])
        labeled = np.concatenate([own.compared for own in labels])
        return layout | {"labels": codes, "labeled": labeled}
    rows = problem.comparisons.listed()
    layout |= {"targets": np.array(rows.targets), "weights": np.array(rows.weights)}
    return layout | {"comparisons": np.hstack([rows.near, rows.far])}


def layout_of(problem: Any) -> Layout:
    """The variables of a problem file, in the earliest version that can hold the problem."""
    check_terms(problem, "a problem file", _READY_MADE, _READY_MADE)
    if isinstance(problem, LCFSProblem):
        layout: Layout = {"method": "lcfs", "views": problem.views, "Y": problem.Y}
        layout |= {"lambda2": problem.lambda2, "coupling": problem.coupling}
        layout |= {} if problem.weights is None else {"weights": problem.weights}
        if problem.is_l21:
            return layout | {"version": 1, "lambda1": problem.row_weight}
        layout["lambda1"] = problem.lambda1
    else:
        layout = listed_data(problem) | ({} if problem.prior is None else {"prior": problem.prior})
        loss = getattr(problem.loss_term, "name", None)
        if problem.is_frobenius and problem.curvature == 1 and loss in _LISTED_LOSSES:
            weights = {"gamma1": problem.loss_weight, "trace_penalty": problem.trace_weight}
            return layout | {"version": 1, "loss": loss} | weights
        layout |= {"gamma1": problem.gamma1, "trace_penalty": problem.trace_penalty}
    sums = zip(_ROLES, (problem.losses, problem.penalty, problem.limits), strict=True)
    terms = {role: _entries(whole) for role, whole in sums}
    return layout | {"version": 2, "terms": json.dumps(terms)}


def _entries(whole: Sum) -> list[dict[str, Any]]:
    """A term of the user's own has passed :func:`check_terms` only if it has no weight."""
    return [
        entry if term.is_constraint else entry | {"weight": weight}
        for _, weight, term in whole.named()
        if (entry := _entry(term))
    ]


def _term(term: str, weight: float = 1.0, **settings: Any) -> Term:
    check_choice(term, "a term", _READY_MADE)
    if settings and term in _PLAIN:
        raise ValueError(f"{term!r} takes only a weight, got {', '.join(settings)}")
    made = _PLAIN.get(term) or getattr(variants, term)(**settings)
    return made if weight == 1 else weight * made


def _terms(text: str) -> dict[str, Sum | None]:
    try:
        listed = json.loads(text)
        sums = {role: Sum.of([_term(**entry) for entry in listed[role]]) for role in _ROLES}
    except (KeyError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the variable 'terms' cannot be read: {fault}") from None
    if not sums["loss"].terms:
        raise ValueError("the variable 'terms' has no loss")
    return {**sums, "constraints": sums["constraints"] if sums["constraints"].terms else None}


def problem_of(layout: Layout) -> RPSAProblem | LCFSProblem:
    """The inverse of :func:`layout_of`. The comparisons keep their order, as multipliers need."""
    views, is_plain = layout["views"], layout["version"] == 1
    given: dict[str, Any] = {} if is_plain else _terms(layout["terms"])
    if layout["method"] == "lcfs":
        given |= {name: layout[name] for name in ("lambda1", "lambda2", "coupling")}
        weights: Any = layout.get("weights")
        weights = weights.ravel() if np.size(weights) == len(layout["Y"]) > 1 else weights
        return LCFSProblem(views, layout["Y"].view(RealTargets), weights=weights, **given)
    given |= {
        name: layout[name] for name in ["gamma1", "gamma2", "trace_penalty"] + ["loss"] * is_plain
    }
    lengths = [X.shape[0] for X in views]
    given |= (_labelled if "labels" in layout else _listed)(layout, lengths)
    pairs = Pairs.coerce(layout["pairs"] if layout["pairs"].size else None, lengths)
    pairs = Pairs(pairs.rows, pairs.views, np.ravel(layout["pair_weights"]))
    return RPSAProblem(views, pairs=pairs, prior=layout.get("prior"), **given)


def _labelled(layout: Layout, lengths: list[int]) -> dict[str, Any]:
    (labels,), labeled = encode_labels([layout["labels"]], ["labels"]), np.ravel(layout["labeled"])
    if not len(labels) == len(labeled) == sum(lengths):
        raise ValueError(f"labels and labeled must have a row for each of the {sum(lengths)} items")
    labels = replace(labels, left_out=None if labeled.all() else labeled == 0)
    ends = pairwise(np.cumsum([0, *lengths]))
    return {"triplets": AllTriplets([labels[first:last] for first, last in ends])}


def _listed(layout: Layout, lengths: list[int]) -> dict[str, Any]:
    rows = layout["comparisons"]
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
    return {"triplets": parts, "margin": targets[~is_bound]}
