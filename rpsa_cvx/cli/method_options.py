"""The options that state a problem, which several commands share."""

from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import option
from rpsa_cvx.cli.file_options import matching_options, supervision_options, view_option

_FLAGS = {"C": "-C", "triplets": "--sample", "random_state": "--seed"}

_other_data = option.bundle(
    supervision_options,
    option.file("--pairs", help="With --triplets: rows i, j of close items."),
    click.option("--pair-views", metavar="I,J", help="As --triplet-views.  [default: 0,1]"),
    option.file("--sample-weight", help="One weight for each item."),
    matching_options,
)
data_options = option.bundle(view_option(required=True), _other_data)
data_or_problem_options = option.bundle(
    option.file(
        "--problem",
        "problem_path",
        help="A .mat or .npz file from export, in place of the data and the settings.",
    ),
    view_option(),
    _other_data,
)
# Each is named after the estimator's parameter, and left to its default unless given.
method_options = option.bundle(
    option.choice("--method", ["rpsa", "lcfs"], help="[default: rpsa]"),
    option.positive("-C", "C", help="RPSA from labels: how closely to fit them."),
    option.count("--sample", help="RPSA from labels: use N random triplets."),
    option.weight("--gamma1", help="RPSA: the weight of the triplets."),
    option.weight("--gamma2", help="RPSA: the weight of the pairs."),
    option.choice("--loss", ["hinge", "squared_hinge", "logistic", "softmax"], help="RPSA's loss."),
    option.weight("--lambda1", help="LCFS: the weight of feature selection."),
    option.weight("--lambda2", help="LCFS: the weight of the trace norm."),
    option.choice("--coupling", ["concatenation", "difference"], help="LCFS's coupling."),
    option.choice(
        "--preprocessing",
        ["auto", "standardize", "scale", "center", "none"],
        help="[default: auto]",
    ),
    option.choice("--kernel", ["rbf", "chi2", "linear", "precomputed"]),
    option.positive("--kernel-width", help="In units of the mean distance."),
    option.count("--n-landmarks", help="The most rows a kernel keeps."),
    option.choice(
        "--coordinates", ["pca", "canonical", "classes"], help="A linear map after any kernel."
    ),
    option.count("--n-coordinates", help="The most to keep.  [default: 256]"),
    click.option(
        "--offset", flag_value=True, default=None, help="Let the views shift against each other."
    ),
    option.choice("--prior", ["identity"], help="RPSA: change the features as little as possible."),
    click.option(
        "--shared-map", flag_value=True, default=None, help="RPSA: one map for all views."
    ),
    option.choice("--class-weight", ["balanced"], help="Give all classes the same weight."),
    click.option(
        "--seed",
        "random_state",
        type=click.IntRange(0),
        metavar="N",
        help="Draws triplets and landmarks.  [default: 0]",
    ),
)
solver_options = option.bundle(
    option.choice(
        "--solver",
        [
            *("auto", "cvxpy", "splitting"),
            *("proximal", "cutting-plane", "lbfgsb", "cvxpy-one-slack", "admm", "irls"),
        ],
        metavar="NAME",
        help="auto, cvxpy or splitting; for RPSA proximal, cutting-plane, lbfgsb or "
        "cvxpy-one-slack; for LCFS admm or irls.",
    ),
    option.positive("--tol", help="The relative duality gap to reach."),
    option.positive("--max-time", metavar="SECONDS", help="The limit for a solve."),
)


def make_estimator(inputs: Any, method: str | None, tune: bool = False, **given: Any) -> Any:
    """Return the unfitted estimator that the options describe."""
    if method == "lcfs":
        if len(inputs.labels) != 1:
            raise ValueError("LCFS learns from paired views: give --labels once, and no --triplets")
        model, what = rpsa_cvx.LCFS(), "LCFS"
    elif inputs.triplets:
        model, what = rpsa_cvx.RPSA(), "RPSA from --triplets"
    else:
        model, what = rpsa_cvx.SupervisedRPSA(), "RPSA"
    if tune:
        model = rpsa_cvx.LCFSCV() if method == "lcfs" else rpsa_cvx.RPSACV()
        what = "--tune, which chooses such settings itself"
    given["triplets"] = given.pop("sample")
    given |= {"unmatched": inputs.unmatched, "unlabeled": inputs.unlabeled}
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
