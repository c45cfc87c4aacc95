"""LCFS in the symbols of its poster."""

from dataclasses import replace
from typing import Any

from rpsa_cvx.model.notation import Applied, Notation, number, on_variable, weight


def notation(problem: Any) -> Notation:
    """The poster's objective, with the problem's own terms."""
    (n, c), views, applied = problem.Y.shape, range(1, len(problem.views) + 1), []
    for v, losses in zip(views, problem.fits, strict=True):
        for k, s in enumerate(losses, start=1):
            G = f"G_{{{v}}}" + f"^{{({k})}}" * (len(losses) > 1)
            Y = "Y" if problem.weights is None else f"Y_{{{v}}}"
            residual, product = f"X_{{{v}}} U - {Y}", rf"-\langle {G}, {Y}\rangle"
            applied.append(
                Applied(s, weight(s.weight), residual, G, rf"X_{{{v}}}^\top {G}", product)
            )
    penalties = [
        replace(s, weight=s.weight / problem.lambda1) if s.role == "regularizer" else s
        for s in problem.penalties
    ]
    applied += on_variable(penalties, "U", r"\lambda_1")
    in_dual = []
    if problem.coupling_term and problem.coupling == "difference":
        both, adjoint = "X_1 U - X_2 U", r"(X_1 - X_2)^\top S"
        applied.append(Applied(problem.coupling_term, r"\lambda_2", both, "S", adjoint))
    elif problem.coupling_term:
        both, adjoint = ", ".join(f"X_{{{v}}} U" for v in views), r"\textstyle\sum_v X_v^\top S_v"
        applied.append(Applied(problem.coupling_term, r"\lambda_2", f"[{both}]", "S", adjoint))
        in_dual.append(r"S_v\text{ are the columns of } S\text{ that belong to view } v")
    given = [
        rf"U\text{{ is }} {problem.shape[0]} \times {c}"
        r"\text{, and stacks the views' projections } U_v",
        r"X_v\text{ is view } v\text{, padded with zeros so that } X_v U\text{ embeds it}",
        rf"Y\text{{ has the targets of the {n:,} items}}",
        rf"\lambda_1 = {number(problem.lambda1)},\quad \lambda_2 = {number(problem.lambda2)}",
    ]
    if problem.weights is not None:
        given.insert(3, r"X_v\text{ and } Y_v\text{ have each row times the root of its weight}")
    return Notation("U", applied, given, in_dual)
