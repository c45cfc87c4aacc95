"""``rpsa-cvx verify``."""

from typing import Any

import click

from rpsa_cvx.cli import console
from rpsa_cvx.cli.file_options import FileCommand, Layouts
from rpsa_cvx.cli.method_options import (
    TrainingFiles,
    data_options,
    flag,
    make_estimator,
    method_options,
    solver_options,
)


@click.command(cls=FileCommand)
@click.argument("model_path", metavar="[MODEL]", required=False, type=click.Path())
@data_options
@click.option(
    "--answer",
    multiple=True,
    metavar="FILE",
    help="Your own matrix A, or for LCFS each view's U in turn. --preprocessing is then none "
    "unless given.",
)
@click.option(
    "--multipliers", multiple=True, metavar="FILE", help="Its u, or for LCFS each G in turn."
)
@click.option(
    "--max-distance",
    type=click.FloatRange(0, min_open=True),
    metavar="X",
    help="The largest relative distance from the reference.",
)
@method_options
@solver_options
@console.json_option
@console.quiet_option
def verify(
    model_path: str | None,
    answer: tuple[str, ...],
    multipliers: tuple[str, ...],
    solver: str | None,
    layouts: Layouts,
    as_json: bool,
    **settings: Any,
) -> None:
    """Check solvers, a model or your own answer against the oracle.

    The files and options state a problem as for fit. Every solver that applies is judged, or
    only --solver, an --answer, or a MODEL on the files that it was fitted to. --tol is 1e-6, or
    a model's own. The status is 1 if the check fails.

    \b
    Examples:
      rpsa-cvx verify --view a.csv --view b.csv --labels y.csv --sample 200
      rpsa-cvx verify model.npz --view a.csv --view b.csv --labels y.csv
      rpsa-cvx verify --view a.csv --view b.csv --triplets t.csv --answer A.csv
    """
    import rpsa_cvx

    files = TrainingFiles.pop_from(settings)
    limits = {name: settings.pop(name) for name in ("tol", "max_distance", "max_time")}
    if sum(map(bool, (model_path, answer, solver))) > 1:
        raise ValueError("give only one of MODEL, --answer and --solver")
    if multipliers and not answer:
        raise ValueError("--multipliers goes with --answer")
    inputs = files.inputs(layouts, *answer, *multipliers)
    model = _load(model_path, files, settings) if model_path else None
    if model:
        files.unmatched, files.unlabeled = model.unmatched, model.unlabeled
    data = files.read(inputs)
    judged: Any = solver
    u = None
    if model:
        judged, limits["tol"] = model.solution_, limits["tol"] or model.tol
    else:
        if answer:
            settings["preprocessing"] = settings["preprocessing"] or "none"
            judged, u = _read_answer(inputs, answer, multipliers, settings["method"] == "lcfs")
        model = make_estimator(files, **settings)
    console.progress("Solving for the reference, and judging.")
    with console.announcing_compilation():
        given = {name: value for name, value in limits.items() if value is not None}
        report = rpsa_cvx.verify(model.make_problem(**data), judged, u, **given)
    if as_json:
        console.print_json(report.to_dict())
    else:
        click.echo(report)
    if not report.ok:
        console.stop(console.Status.CHECK_FAILED)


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
