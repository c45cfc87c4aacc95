"""``rpsa-cvx demo``."""

from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import console

_N_TRAINING_PER_CLASS = 50
_CHECK_TOL = 1e-6


@click.command()
@console.json_option
def demo(as_json: bool) -> None:
    """Fit RPSA and LCFS on handwritten digits, and check the solvers.

    The left half of each digit retrieves right halves of the same class, and the other way
    round. Then every solver meets the cvxpy oracle on a small subset. The status is 1 if one
    fails. Nothing is downloaded.

    \b
    Example:
      rpsa-cvx demo
    """
    console.progress("Loading the library.")
    digits = rpsa_cvx.datasets.load_digits()
    train, test = digits.split(_N_TRAINING_PER_CLASS)
    with console.announcing_compilation():
        fits = {}
        for name, model in (("RPSA", rpsa_cvx.SupervisedRPSA()), ("LCFS", rpsa_cvx.LCFS())):
            console.progress(f"Fitting {name} on {len(train)} digits.")
            fits[name] = _score(model.fit(*digits.subset(train)), *digits.subset(test))
        reports = _check_solvers(digits)
    ok = all(reports.values()) and all(fit["converged"] for fit in fits.values())
    if as_json:
        checks = {name: report.to_dict() for name, report in reports.items()}
        sizes = {"n_train": len(train), "n_test": len(test)}
        console.print_json({"ok": ok, **sizes, "fits": fits, "checks": checks})
    else:
        click.echo(f"\nHalves of digits: {len(train)} to train, {len(test):,} to test")
        _print_fits(fits)
        _print_checks(reports)
        click.echo("\nAll checks passed." if ok else "\nA check FAILED.")
    if not ok:
        console.stop(console.Status.CHECK_FAILED)


def _score(model: Any, views: Any, y: Any) -> dict[str, Any]:
    left, right = model.transform(views)
    forward = rpsa_cvx.metrics.evaluate_retrieval(left, right, y, y)
    return {
        "left_to_right": forward.mean_average_precision,
        "right_to_left": rpsa_cvx.metrics.mean_average_precision(right, left, y, y),
        "chance": forward.chance,
        "gap": model.solution_.gap,
        "converged": model.solution_.converged,
    }


def _check_solvers(digits: Any) -> dict[str, Any]:
    """Verify on five items a class, with only the middle row of pixels, which oracles afford."""
    views, y = digits.subset(digits.split(5)[0])
    middle = [X[:, 12:16] for X in views.arrays]
    reports = {}
    models = {"RPSA": rpsa_cvx.SupervisedRPSA(triplets=60, C=1.0), "LCFS": rpsa_cvx.LCFS()}
    for name, model in models.items():
        console.progress(f"Checking the {name} solvers against the cvxpy oracle.")
        reports[name] = rpsa_cvx.verify(model.make_problem(middle, y), tol=_CHECK_TOL)
    return reports


def _print_fits(fits: dict[str, Any]) -> None:
    click.echo("      mAP left->right  mAP right->left  chance  certified gap")
    for name, fit in fits.items():
        click.echo(
            f"{name}  {fit['left_to_right']:15.3f}  {fit['right_to_left']:15.3f}  "
            f"{fit['chance']:6.3f}  {fit['gap']:13.1e}"
        )


def _print_checks(reports: dict[str, Any]) -> None:
    click.echo("\nSolvers against the oracle (cvxpy) on a small subset")
    click.echo("      solver             objective      gap  distance")
    for name, report in reports.items():
        for solver, row in report.to_frame().iterrows():
            click.echo(
                f"{name}  {solver:16}{row.objective:12.6f}  {row.gap:7.1e}  {row.distance:8.1e}  "
                f"{row.status}"
            )
    for report in reports.values():
        for note in report.notes if report.ok else ["", report]:
            click.echo(note)
