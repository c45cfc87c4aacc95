"""A problem and an answer to it, as ``verify`` and ``prove`` take them."""

from typing import Any, NamedTuple

import click

from rpsa_cvx.cli.file_options import Layouts, options
from rpsa_cvx.cli.method_options import TrainingFiles, data_or_problem_options, flag, make_estimator

answer_options = options(
    click.argument("model_path", metavar="[MODEL]", required=False, type=click.Path()),
    data_or_problem_options,
    click.option(
        "--answer",
        multiple=True,
        metavar="FILE",
        help="Your own matrix A, or for LCFS each view's U in turn. --preprocessing is then none "
        "unless given.",
    ),
    click.option(
        "--multipliers", multiple=True, metavar="FILE", help="Its u, or for LCFS each G in turn."
    ),
)


class Stated(NamedTuple):
    """A problem, any answer with its multipliers, a model's tolerance, and the files read."""

    problem: Any
    answer: Any
    u: Any
    tol: float | None
    inputs: Any


def read_stated(
    layouts: Layouts,
    model_path: str | None,
    problem_path: str | None,
    answer: tuple[str, ...],
    multipliers: tuple[str, ...],
    **settings: Any,
) -> Stated:
    """Read what ``answer_options`` and ``method_options`` name."""
    from rpsa_cvx import LCFSProblem, load_problem

    files = TrainingFiles.pop_from(settings)
    if model_path and answer:
        raise ValueError("give only one of MODEL and --answer")
    if multipliers and not answer:
        raise ValueError("--multipliers goes with --answer")
    inputs = files.inputs(layouts, problem_path, *answer, *multipliers)
    if problem_path:
        if model_path or any(vars(files).values()) or any(v is not None for v in settings.values()):
            raise ValueError(
                "--problem states the whole problem, so give no MODEL, data or settings"
            )
        problem = load_problem(problem_path)
    elif not files.views:
        raise ValueError("give the data with --view, or an exported --problem")
    elif model_path:
        model = _load(model_path, files, settings)
        files.unmatched, files.unlabeled = model.unmatched, model.unlabeled
        problem = model.make_problem(**files.read(inputs))
        return Stated(problem, model.solution_, None, model.tol, inputs)
    else:
        data = files.read(inputs)
        if answer:
            settings["preprocessing"] = settings["preprocessing"] or "none"
        problem = make_estimator(files, **settings).make_problem(**data)
    is_lcfs = isinstance(problem, LCFSProblem)
    point, u = _read_answer(inputs, answer, multipliers, is_lcfs) if answer else (None, None)
    return Stated(problem, point, u, None, inputs)


def _load(path: str, files: TrainingFiles, settings: dict[str, Any]) -> Any:
    from rpsa_cvx import RPSA, load_model

    for name, value in settings.items():
        if value is not None:
            raise ValueError(f"{flag(name)} does not go with a MODEL, which has its own settings")
    model = load_model(path)
    if not hasattr(model, "solution_"):
        raise ValueError(f"{path} is a {type(model).__name__}, which solves no problem to verify")
    if isinstance(model, RPSA) != bool(files.triplets):
        fitted_from = "--triplets" if isinstance(model, RPSA) else "--labels"
        raise ValueError(f"{path} was fitted from {fitted_from}; give the same files")
    return model


def _read_answer(inputs: Any, answer: Any, multipliers: Any, is_lcfs: bool) -> tuple[Any, Any]:
    import numpy as np

    from rpsa_cvx.data.views import to_dense
    from rpsa_cvx.readers import read_views

    point, duals = (
        [
            np.asarray(to_dense(matrix))
            for source in sources
            for matrix in inputs.read(read_views, source, "answer", paired=False)
        ]
        for sources in (answer, multipliers)
    )
    if is_lcfs:
        return point, duals or None
    if len(point) > 1 or len(duals) > 1:
        raise ValueError("RPSA has one --answer, the matrix A, and one vector of --multipliers")
    return point[0], np.atleast_1d(duals[0].squeeze()) if duals else None
