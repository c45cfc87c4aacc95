"""``rpsa-cvx prove``."""

from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import console
from rpsa_cvx.cli.answers import answer_options, read_stated
from rpsa_cvx.cli.file_options import FileCommand
from rpsa_cvx.cli.method_options import method_options


@click.command(cls=FileCommand)
@answer_options
@click.option("-o", "--output", metavar="PROOF.json", help="Where to save the proof.")
@method_options
@console.json_option
def prove(output: str | None, inputs: Any, as_json: bool, **settings: Any) -> None:
    """Bound a problem's optimal value in exact arithmetic.

    The problem and the answer are given as for verify. Without an answer, a solve finds one.

    \b
    Examples:
      rpsa-cvx prove model.npz --view a.csv --view b.csv --labels y.csv -o proof.json
      rpsa-cvx prove --problem problem.mat --answer A.csv
    """
    from rpsa_cvx.workbench import checker

    problem, answer, u, _ = read_stated(inputs, **settings)
    inputs.check_output(output, [".json"])
    with console.announcing_compilation():
        answer = rpsa_cvx.solve(problem, tol=1e-6) if answer is None else answer
        proof = rpsa_cvx.prove(problem, answer, u)
    if output:
        proof.save(output)
        console.progress(f"Saved {output}. To check it: python {checker.__file__} {output}")
    bounds = {"lower": str(proof.lower), "upper": str(proof.upper), "gap": proof.gap}
    console.report(as_json, {"statement": proof.statement, **bounds}, proof)
