"""``rpsa-cvx export``."""

from typing import Any

import click

from rpsa_cvx.cli import option
from rpsa_cvx.cli.file_options import FileCommand
from rpsa_cvx.cli.method_options import data_options, make_estimator, method_options


@click.command(cls=FileCommand)
@data_options
@option.file("-o", "--output", required=True, help="A .mat, .npz or .dat-s file.")
@method_options
def export(output: str, inputs: Any, **settings: Any) -> None:
    """Write the problem that fit would solve, on the preprocessed features, for another program.

    \b
    Example:
      rpsa-cvx export --view a.csv --view b.csv --labels y.csv --sample 500 -o problem.mat
    """
    from rpsa_cvx.workbench.export import SUFFIXES, export_problem

    inputs.check_output(output, SUFFIXES)
    data = inputs.training_data()
    problem = make_estimator(inputs, **settings).make_problem(**data)
    export_problem(problem, output)
    click.echo(f"Saved {output}: {problem}")
