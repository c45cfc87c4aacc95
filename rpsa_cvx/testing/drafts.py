"""Drafts: problems as plain arrays, which are easy to draw at random and to cut down."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.comparisons import DistanceBounds, Quadruplets
from rpsa_cvx.data.labels import Labels, labels_through
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.formulation import COUPLINGS, RealTargets
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.problem import RPSAProblem

# A constructor's arguments, but for RPSA's supervision. That is "pairs" with "pair_weights", and
# either the "labels" of AllTriplets or rows (a, b, c, d) of "comparisons" with a "margin" and
# "weights" each. Items are numbered through the views.
Draft = dict[str, Any]

_FORMULATION = ("loss", "regularizer", "constraints", "trace_penalty", "coupling")

#: What a solver may not support, and whether a problem has it.
INGREDIENTS: dict[str, Callable[[Any], Any]] = {
    "one view": lambda p: len(p.views) == 1,
    "three views": lambda p: len(p.views) >= 3,
    "zero columns": lambda p: any(not to_dense(X).any(axis=0).all() for X in p.views),
    "dependent columns": lambda p: any(
        np.linalg.matrix_rank(to_dense(X)) < X.shape[1] for X in p.views
    ),
    "weights": lambda p: p.weights is not None and np.any(p.weights != 1),
}
RPSA_INGREDIENTS = INGREDIENTS | {
    "unequal lengths": lambda p: len(set(p.lengths)) > 1,
    "pairs": lambda p: len(p.pairs) > 0,
    "no pairs": lambda p: len(p.pairs) == 0,
    "duplicates": lambda p: any(
        len(np.unique(rows, axis=0)) < len(rows) for rows in (p.comparisons.items, p.pair_items)
    ),
    "mixed views": lambda p: any(
        isinstance(part, Triplets | Pairs) and np.any(part.views != [0, 1, 1][: part.rows.shape[1]])
        for part in (*p.comparisons.parts, p.pairs)
    ),
}
LCFS_INGREDIENTS = INGREDIENTS | {
    "no lambda1": lambda p: p.lambda1 == 0,
    "no lambda2": lambda p: p.lambda2 == 0,
    "real targets": lambda p: not np.isin(p.Y, (0, 1)).all(),
    **{name: lambda p, name=name: p.coupling == name for name in COUPLINGS},
}


def arguments_of(problem: Any) -> dict[str, Any]:
    """What to give a problem's class to state it again."""
    given: dict[str, Any] = {"views": list(problem.views)}
    if isinstance(problem, LCFSProblem):
        y = problem.model.y
        given["Y"] = y[: len(problem.Y)] if np.ndim(y) == 1 else problem.Y
        if y is None and problem.Y.shape[1] == 1 and not (problem.Y % 1).any():
            given["Y"] = problem.Y.view(RealTargets)  # or it would be read as classes
        names = ["lambda1", "lambda2", "weights"]
    else:
        given |= {"triplets": problem.triplets, "pairs": problem.pairs or None}
        given |= {"weights": problem._given_weights, "margin": problem.comparisons.margin}
        names = ["gamma1", "gamma2", "prior", "y"]
    given |= {name: getattr(problem, name, None) for name in (*names, *_FORMULATION)}
    return {name: value for name, value in given.items() if value is not None}


def plain_labels(labels: list[Labels]) -> Any:
    """All views' labels in one array, in which -1 marks just the rows that have none."""
    compared = np.concatenate([y.compared for y in labels])
    if labels[0].multiple or (compared.all() and -1 not in labels[0].classes.tolist()):
        return labels_through(labels)
    # Beside the classes 0 and 1, -1 could be a third.
    return np.where(compared, np.concatenate([y.codes for y in labels]) + 2, -1)


def draft_of(problem: Any) -> Draft:
    """The same problem as a draft. Triplets stay unlisted only if labels alone imply them all."""
    draft = arguments_of(problem) | {"sparse": any(map(sparse.issparse, problem.views))}
    draft["views"] = [to_dense(X) for X in problem.views]
    if isinstance(problem, LCFSProblem):
        return draft
    draft |= {"pairs": problem.pair_items, "pair_weights": problem.pairs.weights}
    draft |= {"y": np.asarray(draft["y"])} if "y" in draft else {}
    if labels := getattr(draft.pop("triplets"), "labels", None):
        return draft | {"labels": plain_labels(labels)}
    rows = problem.comparisons.listed()
    comparisons = np.hstack([rows.near, rows.far])
    return draft | {"comparisons": comparisons, "margin": rows.targets, "weights": rows.weights}


def problem_of(draft: Draft) -> Any:
    """The problem that a draft states, or a ``ValueError`` if it states none."""
    given = dict(draft)
    if given.pop("sparse", False):
        given["views"] = [sparse.csr_array(X) for X in draft["views"]]
    if "Y" in draft:
        problem = LCFSProblem(**given)
        if draft["Y"].ndim == 2 and not np.array_equal(problem.Y, draft["Y"]):
            raise ValueError("one column of whole numbers is read as classes")
        return problem
    lengths = [len(X) for X in draft["views"]]
    pairs = Pairs.coerce(draft["pairs"], lengths)
    given["pairs"] = Pairs(pairs.rows, pairs.views, given.pop("pair_weights"))
    if "labels" in draft:
        labels = np.split(given.pop("labels"), np.cumsum(lengths)[:-1])
        return RPSAProblem(triplets=AllTriplets(labels), **given)
    rows, targets, weights = given.pop("comparisons"), draft["margin"], draft["weights"]
    kinds = np.where(targets < 0, 2, rows[:, 0] != rows[:, 2])
    near = Pairs.coerce(rows[kinds == 2, :2], lengths)
    parts = [
        Triplets.coerce(rows[kinds == 0][:, [0, 1, 3]], lengths),
        Quadruplets.coerce(rows[kinds == 1], lengths),
        DistanceBounds(near.rows, near.views, upper=-targets[kinds == 2]),
    ]
    parts = [part for part in parts if len(part)]
    if len(set().union(*(part.touched_views for part in (*parts, pairs)))) < len(lengths):
        raise ValueError("nothing touches one of the views")
    order = np.argsort(kinds, kind="stable")
    margins = targets[order][: np.count_nonzero(kinds < 2)]
    given["margin"] = float(margins[0]) if len(set(margins)) == 1 else margins
    given["weights"] = None if (weights == 1).all() else weights[order]
    return RPSAProblem(triplets=parts, **given)


def draw(rng: Generator, method: str, size: int, like: Draft) -> Draft:
    """A draft of up to ``size`` triplets, or rows for LCFS, with the formulation of ``like``."""
    n_views, size = rng.choice([1, 2, 2, 2, 3, 4], p=[0.15, *[0.2] * 3, 0.2, 0.05]), size + 1
    count, widest = int(rng.integers(size // 2, size)), min(2 + size // 6, 5)
    lengths = np.full(n_views, min(count + 2, 30 if method == "lcfs" else 12))
    if method == "rpsa" and rng.random() < 0.5:
        lengths = rng.integers(1, lengths + 1, endpoint=True)
    views = [_view(rng, n, int(rng.integers(widest // 2, widest + 1))) for n in lengths]
    draft = _lcfs(rng, views, like) if method == "lcfs" else _rpsa(rng, views, count, like)
    return draft | {name: like[name] for name in (*_FORMULATION, "sparse") if name in like}


def _view(rng: Generator, length: int, width: int) -> Array:
    X = (1.5 * rng.standard_normal((length, width))).round(rng.choice([0, 0, 1]))
    chance = rng.random()
    if chance < 0.3:  # a zero, constant or repeated column
        X[:, rng.integers(width)] = 0 if chance < 0.15 else 1 if chance < 0.2 else X[:, 0]
    return X


def _rpsa(rng: Generator, views: list[Array], count: int, like: Draft) -> Draft:
    edges = np.cumsum([0, *map(len, views)])
    n_items, order, n_pairs = edges[-1], sum(X.shape[1] for X in views), rng.choice([0, 1, 2, 4])
    if len(views) == 2 and rng.random() < 0.5:  # the paper's form: an image, then texts
        rows = rng.integers(edges[[0, 1, 1, 1]], edges[[1, 2, 2, 2]], (10 * count, 4))
    else:
        rows = rng.integers(n_items, size=(10 * count, 4))
    rows = rows[(rows[:, [0, 0, 1, 2]] != rows[:, [1, 3, 3, 3]]).all(axis=1)]  # no item twice
    pairs, rows = rows[:n_pairs, :2], rows[n_pairs:][:count]
    count = len(rows)
    draft: Draft = {"views": views, "pairs": pairs}
    draft |= {"gamma1": rng.choice([0.02, 0.1, 1, 1, 5]), "gamma2": rng.choice([0.02, 0.1, 0.5])}
    draft["pair_weights"] = rng.choice([1.0, *like.get("pair_weights", ())], len(pairs))
    if "prior" in like:
        root = rng.integers(-1, 2, (order, order))
        draft["prior"] = root @ root.T / 2 + np.eye(order)
    for name in sorted(like.keys() & {"y", "labels"}):
        draft[name] = rng.choice(like[name], n_items)
    if "labels" in like:
        return draft | {"margin": like["margin"]}
    known = like.get("comparisons", np.zeros((1, 4)))
    models = rng.integers(len(known), size=count)  # each row takes the kind of a known one
    rows[:, 2] = np.where(known[models, 0] == known[models, 2], rows[:, 0], rows[:, 2])
    rows = rng.choice(rows, count) if rng.random() < 0.25 else rows
    weights = rng.choice([0, 0.5, 1, 2, 3], count) if rng.random() < 0.4 else np.ones(count)
    margins = like.get("margin", np.ones(1))[models]
    return draft | {"comparisons": rows, "margin": margins, "weights": weights}


def _lcfs(rng: Generator, views: list[Array], like: Draft) -> Draft:
    n, c = len(views[0]), int(rng.integers(2, 4))
    labels = rng.integers(c, size=n)
    Y = np.eye(c)[labels] if rng.random() < 0.6 else rng.integers(-2, 4, (n, c)).astype(float)
    draft = {"views": views, "Y": labels if np.ndim(like.get("Y", 0)) == 1 else Y}
    draft |= {name: rng.choice([0, 0.1, 0.5, 0.5, 1, 2]) for name in ("lambda1", "lambda2")}
    if "weights" in like:
        shape = (n, len(views))[: like["weights"].ndim]
        draft["weights"] = rng.choice([1.0, *np.unique(like["weights"])], shape)
    return draft | {"coupling": COUPLINGS[rng.integers(2) if len(views) == 2 else 0]}
