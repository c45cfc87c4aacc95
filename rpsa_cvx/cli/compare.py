"""``rpsa-cvx compare``."""

from typing import Any

import click

import rpsa_cvx
from rpsa_cvx._utils.files import replacing
from rpsa_cvx.cli import console, option
from rpsa_cvx.cli.file_options import FileCommand
from rpsa_cvx.cli.method_options import data_options


@click.command(cls=FileCommand)
@data_options
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME",
    help="Only these rows.  [default: all that apply]",
)
@click.option(
    "--splits", type=click.IntRange(2), default=3, show_default=True, help="The folds to test on."
)
@option.choice(
    "--hold-out",
    ["items", "classes", "triplets"],
    default="items",
    show_default=True,
    help="What will be new when the model is used.",
)
@option.positive("--max-time", metavar="SECONDS", help="The limit for each search.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, metavar="N")
@option.file("--plot", help="Draw the table in a .png, .pdf or .svg file.")
@console.json_option
def compare(
    methods: tuple[str, ...],
    splits: int,
    hold_out: str,
    max_time: float | None,
    seed: int,
    plot: str | None,
    inputs: Any,
    as_json: bool,
) -> None:
    """Score RPSA, LCFS and the baselines on your data, each with its settings validated.

    \b
    Example:
      rpsa-cvx compare --view a.csv --view b.csv --labels y.csv --plot methods.png
    """
    inputs.check_output(plot, [".png", ".pdf", ".svg"])
    with console.announcing_compilation():
        table = rpsa_cvx.compare_methods(
            **inputs.training_data(),
            methods=methods or None,
            n_splits=splits,
            hold_out=hold_out,
            max_time=max_time,
            unmatched=inputs.unmatched or "error",
            unlabeled=inputs.unlabeled,
            random_state=seed,
            progress=not console.is_quiet(),
        )
    if as_json:
        console.print_json({"measure": table.attrs["measure"], "methods": table.to_dict("index")})
    else:
        click.echo(f"{table.attrs['measure']} over {splits} folds")
        click.echo(table.drop(columns="settings").round(3).to_string())
    if plot:
        _draw(table, plot)


def _draw(table: Any, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.8, 4), layout="constrained")
    rpsa_cvx.plots.comparison(table, ax=figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=path.rsplit(".", 1)[1].lower())
