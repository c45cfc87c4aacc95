"""The ``rpsa-cvx`` command. Each command imports the library as it runs, so that help is quick."""

import click

from rpsa_cvx.cli.compare import compare
from rpsa_cvx.cli.console import Program, quiet_option
from rpsa_cvx.cli.course import course
from rpsa_cvx.cli.demo import demo
from rpsa_cvx.cli.evaluate import evaluate
from rpsa_cvx.cli.export import export
from rpsa_cvx.cli.fit import fit
from rpsa_cvx.cli.prove import prove
from rpsa_cvx.cli.reproduce import reproduce
from rpsa_cvx.cli.retrieve import retrieve
from rpsa_cvx.cli.transform import transform
from rpsa_cvx.cli.verify import verify


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rpsa-cvx", prog_name="rpsa-cvx")
def main() -> None:
    """Learn a common space across modalities, with a certificate of how good each answer is.

    \b
    Examples:
      rpsa-cvx demo
      rpsa-cvx fit --view a.csv --view b.csv --labels y.csv -o model.npz
      rpsa-cvx evaluate model.npz --view a2.csv --view b2.csv --labels y2.csv

    \b
    Exit status:
      0    success
      1    a check failed
      2    bad arguments, input or output path
      3    the solver stopped short of --tol; its best model was saved
      4    past a size limit, or out of memory
      130  interrupted
    """


for command in (
    demo,
    fit,
    transform,
    retrieve,
    evaluate,
    compare,
    verify,
    prove,
    export,
    reproduce,
    course,
):
    main.add_command(quiet_option(command))
