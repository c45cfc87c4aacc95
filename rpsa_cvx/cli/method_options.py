"""The options that state a problem, which several commands share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from rpsa_cvx.cli.file_options import (
    Layouts,
    matching_options,
    options,
    supervision_options,
    view_option,
)

if TYPE_CHECKING:
    from rpsa_cvx.cli.inputs import Inputs

_WEIGHT: dict[str, Any] = {"type": click.FloatRange(0), "metavar": "X"}
_POSITIVE: dict[str, Any] = {"type": click.FloatRange(0, min_open=True), "metavar": "X"}
_FLAGS = {"C": "-C", "triplets": "--sample", "random_state": "--seed"}

_other_data = options(
    supervision_options,
    click.option("--pairs", metavar="FILE", help="With --triplets: rows i, j of close items."),
    click.option("--pair-views", metavar="I,J", help="As --triplet-views.  [default: 0,1]"),
    click.option("--sample-weight", metavar="FILE", help="One weight for each item."),
    matching_options,
)
data_options = options(view_option(required=True), _other_data)
data_or_problem_options = options(
    click.option(
        "--problem",
        "problem_path",
        metavar="FILE",
        help="A .mat or .npz file from export, in place of the data and the settings.",
    ),
    view_option(),
    _other_data,
)
# Each is named after the estimator's parameter, and left to its default unless given.
method_options = options(
    click.option("--method", type=click.Choice(["rpsa", "lcfs"]), help="[default: rpsa]"),
    click.option("-C", "C", help="RPSA from labels: how closely to fit them.", **_POSITIVE),
    click.option(
        "--sample",
        "sample",
        type=click.IntRange(1),
        metavar="N",
        help="RPSA from labels: use N random triplets.",
    ),
    click.option("--gamma1", help="RPSA: the weight of the triplets.", **_WEIGHT),
    click.option("--gamma2", help="RPSA: the weight of the pairs.", **_WEIGHT),
    click.option(
        "--loss",
        type=click.Choice(["hinge", "squared_hinge", "logistic", "softmax"]),
        help="RPSA's loss.",
    ),
    click.option("--lambda1", help="LCFS: the weight of feature selection.", **_WEIGHT),
    click.option("--lambda2", help="LCFS: the weight of the trace norm.", **_WEIGHT),
    click.option(
        "--coupling", type=click.Choice(["concatenation", "difference"]), help="LCFS's coupling."
    ),
    click.option(
        "--preprocessing",
        type=click.Choice(["auto", "standardize", "scale", "center", "none"]),
        help="[default: auto]",
    ),
    click.option("--kernel", type=click.Choice(["rbf", "chi2", "linear", "precomputed"])),
    click.option("--kernel-width", help="In units of the mean distance.", **_POSITIVE),
    click.option(
        "--n-landmarks", type=click.IntRange(1), metavar="N", help="The most rows a kernel keeps."
    ),
    click.option(
        "--coordinates",
        type=click.Choice(["pca", "canonical", "classes"]),
        help="A linear map after any kernel.",
    ),
    click.option(
        "--n-coordinates",
        type=click.IntRange(1),
        metavar="N",
        help="The most to keep.  [default: 256]",
    ),
    click.option(
        "--offset", flag_value=True, default=None, help="Let the views shift against each other."
    ),
    click.option(
        "--prior",
        type=click.Choice(["identity"]),
        help="RPSA: change the features as little as possible.",
    ),
    click.option(
        "--shared-map", flag_value=True, default=None, help="RPSA: one map for all views."
    ),
    click.option(
        "--class-weight", type=click.Choice(["balanced"]), help="Give all classes the same weight."
    ),
    click.option(
        "--seed",
        "random_state",
        type=click.IntRange(0),
        metavar="N",
        help="Draws triplets and landmarks.  [default: 0]",
    ),
)
solver_options = options(
    click.option(
        "--solver",
        type=click.Choice(
            [
                *("auto", "proximal", "cutting-plane", "lbfgsb"),
                *("admm", "irls", "cvxpy", "cvxpy-one-slack"),
            ]
        ),
        metavar="NAME",
        help="auto or cvxpy; for RPSA proximal, cutting-plane, lbfgsb or cvxpy-one-slack; for "
        "LCFS admm or irls.",
    ),
    click.option("--tol", help="The relative duality gap to reach.", **_POSITIVE),
    click.option(
        "--max-time", type=_POSITIVE["type"], metavar="SECONDS", help="The limit for a solve."
    ),
)


@dataclass
class TrainingFiles:
    """The values of ``data_options``."""

    views: tuple[str, ...]
    labels: tuple[str, ...]
    triplets: str | None
    triplet_views: str | None
    pairs: str | None
    pair_views: str | None
    sample_weight: str | None
    unmatched: str | None
    unlabeled: str | None

    @classmethod
    def pop_from(cls, arguments: dict[str, Any]) -> "TrainingFiles":
        """Take them out of a command's arguments, and check that they go together."""
        files = cls(*(arguments.pop(name) for name in cls.__match_args__))
        if files.triplets and (files.labels or files.sample_weight):
            raise ValueError(
                "give either --labels or --triplets; --weight gives triplets their weights"
            )
        if (files.pairs or files.triplet_views) and not files.triplets:
            raise ValueError("--pairs and --triplet-views go with --triplets")
        if files.pair_views and not files.pairs:
            raise ValueError("--pair-views goes with --pairs")
        return files

    def inputs(self, layouts: Layouts, *others: str | None) -> "Inputs":
        """These files and any others, unread."""
        from rpsa_cvx.cli.inputs import Inputs

        return Inputs(
            layouts,
            *self.views,
            *self.labels,
            self.triplets,
            self.pairs,
            self.sample_weight,
            *others,
        )

    def read(self, inputs: "Inputs") -> dict[str, Any]:
        """Return the arguments of an estimator's ``fit`` and ``make_problem``."""
        inputs.allow_gaps(self.unmatched, self.unlabeled)
        views, y = inputs.labelled_views(self.views, self.labels)
        if len(views) == 1 and not (self.labels or self.triplets):
            raise ValueError("one view has no pairs to learn from: give --labels or --triplets")
        if self.sample_weight:
            return {"views": views, "y": y, "sample_weight": inputs.weights(self.sample_weight)}
        if not self.triplets:
            return {"views": views, "y": y}
        return {
            "views": views,
            "triplets": inputs.triplets(self.triplets, self.triplet_views, views),
            "pairs": inputs.pairs(self.pairs, self.pair_views, views) if self.pairs else None,
        }


def make_estimator(
    files: TrainingFiles, method: str | None, tune: bool = False, **given: Any
) -> Any:
    """Return the unfitted estimator that the options describe."""
    import rpsa_cvx

    if method == "lcfs":
        if len(files.labels) != 1:
            raise ValueError("LCFS learns from paired views: give --labels once, and no --triplets")
        model, what = rpsa_cvx.LCFS(), "LCFS"
    elif files.triplets:
        model, what = rpsa_cvx.RPSA(), "RPSA from --triplets"
    else:
        model, what = rpsa_cvx.SupervisedRPSA(), "RPSA"
    if tune:
        model = rpsa_cvx.LCFSCV() if method == "lcfs" else rpsa_cvx.RPSACV()
        what = "--tune, which chooses such settings itself"
    given |= {
        "triplets": given.pop("sample"),
        "unmatched": files.unmatched,
        "unlabeled": files.unlabeled,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    for name in settings:
        if name not in model.get_params() or (name, method) == ("loss", "lcfs"):
            raise ValueError(f"{flag(name)} does not apply to {what}")
        if name in ("kernel_width", "n_landmarks") and "kernel" not in settings:
            raise ValueError(f"{flag(name)} goes with --kernel")
    if settings.get("preprocessing") == "none":
        settings["preprocessing"] = None
    return model.set_params(**settings)


def flag(name: str) -> str:
    """The option that sets a parameter."""
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")
