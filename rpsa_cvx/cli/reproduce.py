"""``rpsa-cvx reproduce``: run an experiment of the papers."""

from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import console

NAMES: tuple[str, ...] = ("fusion", "wiki", "pubfig", "lcfs-wiki", "convergence", "pose", "tags")
NAMES += ("cufs", "zappos", "multi30k")


@click.command()
@click.argument("name", type=click.Choice(NAMES), required=False, metavar="NAME")
@click.option("--quick", is_flag=True, help="A small version that takes seconds.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False),
    help="Your own data: a folder with one file per view, labels.csv and perhaps train.csv.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the table, the figures and the JSON record.  [default: results]",
)
@click.option("--seed", type=click.IntRange(min=0), help="Draws splits and samples.  [default: 0]")
@click.option(
    "--jobs", type=click.IntRange(min=1), default=1, show_default=True, help="Fits at a time."
)
@click.option(
    "--from-record",
    type=click.Path(exists=True, dir_okay=False),
    help="Repeat the run of this JSON record and compare. It writes files only with --output.",
)
@console.json_option
def reproduce(
    name: str | None,
    quick: bool,
    data: str | None,
    output: Path | None,
    seed: int | None,
    jobs: int,
    from_record: str | None,
    as_json: bool,
) -> None:
    """Run an experiment of the papers, beside its published figures.

    \b
    NAME is one of:
      fusion       RPSA's Table 3, Figures 5 and 7
      wiki         RPSA's Table 6, Figures 9 and 10
      pubfig       RPSA's Table 7
      lcfs-wiki    LCFS's Table 2 and Figure 2
      convergence  RPSA's Figures 3 and 4
      pose         the protocol of RPSA's Tables 4 and 5, on other faces
      tags         the protocol of LCFS's Table 1, on Reuters
      cufs         sketches against photographs, from plain pairs
      zappos       shoes, from people's triplets
      multi30k     English against German, from plain pairs

    \b
    Examples:
      rpsa-cvx reproduce wiki --quick
      rpsa-cvx reproduce pose --data my-faces/
      rpsa-cvx reproduce --from-record results/wiki.json
    """
    if from_record and (name or quick or seed is not None):
        raise click.UsageError("--from-record takes NAME, --quick and --seed from the record.")
    if not (from_record or name):
        raise click.UsageError(f"Give NAME ({', '.join(NAMES)}) or --from-record.")
    output = output or (None if from_record else Path("results"))
    if output:  # fail now, not after the run
        output.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=output).close()

    running: dict[str, Any] = {"n_jobs": jobs, "progress": not console.is_quiet()}
    differences: list[str] = []
    with console.announcing_compilation():
        if from_record:
            result, differences = rpsa_cvx.experiments.rerun(from_record, data, **running)
        else:
            running |= {"seed": seed or 0, "quick": quick}
            result = rpsa_cvx.experiments.reproduce(str(name), data, **running)
    if output:
        console.progress(f"Wrote {', '.join(map(str, result.save(output)))}")
    console.report(as_json, result.to_dict(), result)
    if differences:
        click.echo("\n".join(["The run differs from its record:", *differences]), err=True)
        console.stop(console.Status.CHECK_FAILED)
    if from_record and result.protocol != "convergence":
        console.progress("Every score agrees with the record.")
