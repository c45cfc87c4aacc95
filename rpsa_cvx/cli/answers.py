"""A problem and an answer to it, as ``verify`` and ``prove`` take them."""

from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import option
from rpsa_cvx.cli.method_options import data_or_problem_options, flag, make_estimator

answer_options = option.bundle(
    click.argument("model_path", metavar="[MODEL]", required=False, type=click.Path()),
    data_or_problem_options,
    option.file(
        "--answer",
        multiple=True,
        help="Your own matrix A, or for LCFS each view's U in turn. --preprocessing is then none "
        "unless given.",
    ),
    option.file("--multipliers", multiple=True, help="Its u, or for LCFS each G in turn."),
)


def read_stated(
    inputs: Any,
    model_path: str | None,
    problem_path: str | None,
    answer: tuple[str, ...],
    multipliers: tuple[str, ...],
    **settings: Any,
) -> tuple[Any, Any, Any, float | None]:
    """The problem that the options state, any answer, its multipliers, and a model's tolerance."""
    if model_path and answer:
        raise ValueError("give only one of MODEL and --answer")
    if multipliers and not answer:
        raise ValueError("--multipliers goes with --answer")
    if problem_path:
        if model_path or inputs.states_data or any(v is not None for v in settings.values()):
            raise ValueError(
                "--problem states the whole problem, so give no MODEL, data or settings"
            )
        problem = rpsa_cvx.load_problem(problem_path)
    elif not inputs.views:
        raise ValueError("give the data with --view, or an exported --problem")
    elif model_path:
        model = _load(model_path, inputs, settings)
        return model.make_problem(**inputs.training_data()), model.solution_, None, model.tol
    else:
        data = inputs.training_data()
        if answer:
            settings["preprocessing"] = settings["preprocessing"] or "none"
        problem = make_estimator(inputs, **settings).make_problem(**data)
    is_lcfs = isinstance(problem, rpsa_cvx.LCFSProblem)
    point, u = _read_answer(inputs, answer, multipliers, is_lcfs) if answer else (None, None)
    return problem, point, u, None


def _load(path: str, inputs: Any, settings: dict[str, Any]) -> Any:
    for name, value in settings.items():
        if value is not None:
            raise ValueError(f"{flag(name)} does not go with a MODEL, which has its own settings")
    model = inputs.model(path)
    if not hasattr(model, "solution_"):
        raise ValueError(f"{path} is a {type(model).__name__}, which solves no problem to verify")
    fitted_from = "--triplets" if isinstance(model, rpsa_cvx.RPSA) else "--labels"
    if fitted_from != ("--triplets" if inputs.triplets else "--labels"):
        raise ValueError(f"{path} was fitted from {fitted_from}; give the same files")
    return model


def _read_answer(inputs: Any, answer: Any, multipliers: Any, is_lcfs: bool) -> tuple[Any, Any]:
    point, duals = inputs.matrices(answer), inputs.matrices(multipliers)
    if is_lcfs:
        return point, duals or None
    if len(point) > 1 or len(duals) > 1 or any(min(u.shape) > 1 for u in duals):
        raise ValueError("RPSA has one --answer, the matrix A, and one vector of --multipliers")
    return point[0], duals[0].ravel() if duals else None
