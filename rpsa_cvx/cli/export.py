"""``rpsa-cvx export``."""

from typing import Any

import click

from rpsa_cvx.cli import console
from rpsa_cvx.cli.file_options import FileCommand, Layouts
from rpsa_cvx.cli.method_options import TrainingFiles, data_options, make_estimator, method_options


@click.command(cls=FileCommand)
@data_options
@click.option("-o", "--output", required=True, metavar="FILE", help="A .mat, .npz or .dat-s file.")
@method_options
@console.quiet_option
def export(output: str, layouts: Layouts, **settings: Any) -> None:
    """Write the problem that fit would solve, on the preprocessed features, for another program.

    \b
    Example:
      rpsa-cvx export --view a.csv --view b.csv --labels y.csv --sample 500 -o problem.mat
    """
    from rpsa_cvx.workbench.export import SUFFIXES, export_problem

    files = TrainingFiles.pop_from(settings)
    inputs = files.inputs(layouts)
    inputs.check_output(output, SUFFIXES)
    data = files.read(inputs)
    problem = make_estimator(files, **settings).make_problem(**data)
    export_problem(problem, output)
    click.echo(f"Saved {output}: {problem}")
