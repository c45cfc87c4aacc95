"""``rpsa-cvx verify``."""

from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import console, option
from rpsa_cvx.cli.answers import answer_options, read_stated
from rpsa_cvx.cli.file_options import FileCommand
from rpsa_cvx.cli.method_options import method_options, solver_options


@click.command(cls=FileCommand)
@answer_options
@option.positive("--max-distance", help="The largest relative distance from the reference.")
@method_options
@solver_options
@console.json_option
def verify(solver: str | None, inputs: Any, as_json: bool, **settings: Any) -> None:
    """Check solvers, a model or your own answer against the oracle.

    The files and options state a problem as for fit. Every solver that applies is judged, or
    only --solver, an --answer, or a MODEL on the files that it was fitted to. --tol is 1e-6, or
    a model's own. The status is 1 if the check fails.

    \b
    Examples:
      rpsa-cvx verify --view a.csv --view b.csv --labels y.csv --sample 200
      rpsa-cvx verify model.npz --view a.csv --view b.csv --labels y.csv
      rpsa-cvx verify --view a.csv --view b.csv --triplets t.csv --answer A.csv
      rpsa-cvx verify --problem problem.mat --answer answer.mat:A
    """
    limits = {name: settings.pop(name) for name in ("tol", "max_distance", "max_time")}
    if sum(map(bool, (settings["model_path"], settings["answer"], solver))) > 1:
        raise ValueError("give only one of MODEL, --answer and --solver")
    problem, answer, u, tol = read_stated(inputs, **settings)
    limits["tol"] = limits["tol"] or tol
    console.progress("Solving for the reference, and judging.")
    with console.announcing_compilation():
        given = {name: value for name, value in limits.items() if value is not None}
        report = rpsa_cvx.verify(problem, solver or answer, u, **given)
    console.report(as_json, report.to_dict(), report)
    if not report.ok:
        console.stop(console.Status.CHECK_FAILED)
