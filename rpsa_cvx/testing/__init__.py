"""Test a solver of your own: an assertion, seeded problems, and a search for one that it fails."""

from typing import Any

from rpsa_cvx.solving.contracts import Problem
from rpsa_cvx.testing.counterexample import Counterexample, find_counterexample
from rpsa_cvx.testing.grids import lcfs_grid, rpsa_family, rpsa_grid
from rpsa_cvx.verification.verify import verify

__all__ = [
    "Counterexample",
    "assert_optimal",
    "find_counterexample",
    "lcfs_grid",
    "rpsa_family",
    "rpsa_grid",
]


def assert_optimal(
    problem: Problem,
    answer: Any,
    u: Any = None,
    tol: float = 1e-6,
    **options: Any,
) -> None:
    """Raise an ``AssertionError`` that holds the report, unless :func:`verify` passes the answer.

    The arguments are those of :func:`verify`. If ``answer`` is a function that raises, the
    assertion is chained to that error.

    Examples
    --------
    >>> from rpsa_cvx import solve
    >>> assert_optimal(rpsa_grid()["no pairs"], lambda problem: solve(problem, tol=1e-7).A)
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    if answer is None:  # verify would judge this package's solvers, and pass
        raise AssertionError("the answer is None")
    report = verify(problem, answer, u, tol, **options)
    if not report.ok:
        (verdict,) = report.verdicts.values()
        summary = f"fails {', '.join(report.failed)}" if report.failed else "was skipped"
        raise AssertionError(f"{verdict.name} {summary}\n\n{report}") from verdict.error
