"""``rpsa-cvx fit``."""

from collections.abc import Callable
from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import console, option
from rpsa_cvx.cli.file_options import FileCommand, components_option
from rpsa_cvx.cli.method_options import data_options, make_estimator, method_options, solver_options

SECONDS_BETWEEN_REPORTS = 1.0


@click.command(cls=FileCommand)
@data_options
@click.option("-o", "--output", required=True, metavar="MODEL.npz", help="Where to save it.")
@click.option(
    "--tune",
    is_flag=True,
    help="Choose the settings by cross-validation. --max-time then limits the search.",
)
@option.choice(
    "--metric",
    ["cosine", "euclidean"],
    help="The distance to save with the model.  [default: cosine]",
)
@components_option
@method_options
@solver_options
@option.count("--max-iter", help="The most iterations.")
@console.json_option
def fit(output: str, inputs: Any, as_json: bool, **settings: Any) -> None:
    """Learn a common space from labels, triplets or plain pairs, and save the model.

    If the solver stops short of --tol, its best model is saved and the status is 3.

    \b
    Examples:
      rpsa-cvx fit --view a.csv --view b.csv --labels y.csv -o model.npz
      rpsa-cvx fit --view d.mat:A --view d.mat:B --labels d.mat:y \\
          --items columns --method lcfs -o model.npz
      rpsa-cvx fit --view a.csv --view b.csv --triplets t.csv --index-base 1 \\
          -o model.npz
    """
    inputs.check_output(output, [".npz"])
    data = inputs.training_data()
    model = make_estimator(inputs, **settings)
    with console.announcing_compilation():
        if settings["tune"]:
            console.progress(f"Searching with {type(model).__name__}.")
            search = model.set_params(progress=not console.is_quiet()).fit(**data)
            console.progress(f"Chose {search.best_params_}, which scored {search.best_score_:.4f}.")
            model = search.best_estimator_.set_params(progress=False)
        else:
            console.progress(f"Fitting {type(model).__name__} to a gap of {model.tol:g}.")
            model.set_params(callback=_reporter()).fit(**data)
    model.set_params(callback=None).save(output)
    solution = model.solution_
    text = (
        f"Saved {output}: {type(model).__name__}, objective {solution.primal:.8g}, certified "
        f"gap {solution.gap:.1e} ({solution.solver}: {solution.status})"
    )
    console.report(as_json, {"model": output, **describe(model)}, text)
    if not solution.converged:
        console.stop(console.Status.NOT_CONVERGED)


def describe(model: Any) -> dict[str, Any]:
    """A model's class, settings and certificate, for JSON."""
    record = {"estimator": type(model).__name__, "settings": model.get_params()}
    if hasattr(model, "solution_"):  # a baseline has none
        names = ("solver", "status", "converged", "primal", "dual", "gap", "radius", "time")
        record["certificate"] = {name: getattr(model.solution_, name) for name in names}
    return {**record, "version": rpsa_cvx.__version__}


def _reporter() -> Callable[[Any], None]:
    last = 0.0

    def report(entry: Any) -> None:
        nonlocal last
        if entry.time >= last + SECONDS_BETWEEN_REPORTS:
            last = entry.time
            state = f"iteration {entry.iteration}, gap {entry.gap:.1e}"
            console.progress(f"{entry.time:.0f} s: {state if entry.iteration else 'no bounds yet'}")

    return report
