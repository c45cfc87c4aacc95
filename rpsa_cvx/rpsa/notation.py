"""RPSA in the symbols of its paper. No triplet is listed for this."""

from typing import Any

import numpy as np

from rpsa_cvx.data.comparisons import DistanceBounds, Quadruplets
from rpsa_cvx.model.formulation import LinearMap, Summand, summands_of
from rpsa_cvx.model.notation import Applied, Notation, number, on_variable, weight
from rpsa_cvx.rpsa.maps import PairDistances


def notation(problem: Any) -> Notation:
    """Eq. 8, with the problem's own terms."""
    applied, order = on_variable(problem.penalties, "A"), problem.n_features
    given = [
        rf"A = WW^\top\text{{ is }} {order} \times {order}\text{{, and }} W"
        r"\text{ maps the views into the common space}",
        r"C_{ij} = (x_i - x_j)(x_i - x_j)^\top\text{ for the items } x_i"
        r"\text{, padded with zeros for the other views}",
    ]
    given += [r"A_0\text{ is the prior}"] * (problem.prior is not None)
    applied += (_on_distances if problem.contrasts else _on_margins)(problem, given)
    values = rf"\gamma_1 = {number(problem.gamma1)}"
    if len(problem.pairs) and problem.gamma2:
        pairs = Summand("pairs", PairDistances(), LinearMap(()), role="pairs")
        applied.append(Applied(pairs, r"\gamma_2", r"\langle C_P, A\rangle", "", ""))
        how = "sum" if np.all(problem.pairs.weights == 1) else "weighted sum"
        given.append(
            rf"C_P\text{{ is the {how} of }} C_{{ij}}" + _over(len(problem.pairs), "pairs")
        )
        values += rf",\quad \gamma_2 = {number(problem.gamma2)}"
    return Notation("A", applied, [*given, values], [])


def _on_margins(problem: Any, given: list[str]) -> list[Applied]:
    rows, applied = problem.comparisons, []
    shifted = np.any(rows.targets != 1) or (rows.unlisted is not None and rows.margin != 1)
    weighted = np.any(rows.weights != 1)
    margin = r"m_t = \langle C_t, A\rangle" + " - b_t + 1" * bool(shifted)
    if any(isinstance(part, Quadruplets | DistanceBounds) for part in rows.parts):
        given.append(margin + r",\ C_t = C_{cd} - C_{ab}" + _over(rows.count, "comparisons"))
        given[-1] += r"\ t = (a, b, c, d)"
    else:
        given.append(margin + r",\ C_t = C_{ik} - C_{ij}" + _over(rows.count, "triplets"))
        given[-1] += r"\ t = (i, j, k)"
    given += [r"b_t\text{ is the target of } \langle C_t, A\rangle"] * bool(shifted)
    given += [r"w_t\text{ is the weight of } t"] * bool(weighted)
    losses = summands_of(problem.losses, LinearMap((rows.count,)), problem.penalties)
    for k, s in enumerate(losses, start=1):
        u, w = f"u^{{({k})}}" if len(losses) > 1 else "u", weight(s.weight, r"\gamma_1")
        target = rf"\sum_t (b_t - 1) {u}_t" * bool(shifted)
        adjoint = rf"-\textstyle\sum_t {u}_t C_t"
        applied.append(Applied(s, w, "m", u, adjoint, target, w + " w_t" * bool(weighted)))
    return applied


def _on_distances(problem: Any, given: list[str]) -> list[Applied]:
    given.append(r"d_{ik} = \langle C_{ik}, A\rangle\text{ for each anchor } i")
    given[-1] += r"\text{ and each item } k\text{ that it is set against}"
    (s,) = summands_of(problem.losses, LinearMap((problem.n_rows,)))
    adjoint = r"\textstyle\sum_{i,k} Y_{ik} C_{ik}"
    return [Applied(s, weight(s.weight, r"\gamma_1"), "d", "Y", adjoint)]


def _over(count: int, things: str) -> str:
    return rf"\text{{ over the {count:,} {things}}}"
