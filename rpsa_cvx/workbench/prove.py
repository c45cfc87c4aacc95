"""Bounds in exact arithmetic. Floating point only finds the witness that ``checker`` reads."""

import json
import math
import os
import warnings
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.files import replacing
from rpsa_cvx._utils.linalg import EPSILON, psd_factor
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.operators.shrinkage import couple
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.cuts import Cuts
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.scorer import read_answer, read_per_view
from rpsa_cvx.solving.solve import solve
from rpsa_cvx.workbench import checker
from rpsa_cvx.workbench.layout import layout_of

MAX_SECONDS = 600
_SECONDS_A_PRODUCT = 1.5e-7  # of two integers of a few hundred bits
_MOST_PASSES, _CLEAR, _HARMLESS = 6, 1e-4, 1e-12  # see _negative_part
_NEGLIGIBLE = 2.0**-200  # of a witness's largest entry; smaller ones would only lengthen integers


@dataclass(frozen=True, repr=False)
class Proof:
    """Exact bounds on the optimal value of a problem, whose float64 data is taken as exact.

    Attributes
    ----------
    lower, upper : fractions.Fraction
        The upper bound is the objective at the answer, or for RPSA at its positive part.
    statement : str
        The problem that the bounds are for.
    """

    lower: Fraction
    upper: Fraction
    statement: str
    _problem: checker.Record
    _witness: checker.Record

    @property
    def gap(self) -> float:
        """``(upper - lower) / upper``, rounded up."""
        if not self.upper:  # the objective cannot be negative
            return 0.0
        return _rounded((self.upper - self.lower) / self.upper, math.inf)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the problem, the witness and the bounds as JSON, for the checker to read."""
        record = {
            "format": "rpsa-cvx proof",
            "version": 1,
            "statement": self.statement,
            "lower": _rounded(self.lower, -math.inf),
            "upper": _rounded(self.upper, math.inf),
            "sha256": checker.fingerprint(self._problem),
            "problem": self._problem,
            "witness": self._witness,
        }
        with replacing(path) as file:
            file.write(json.dumps(record).encode())

    def __repr__(self) -> str:
        lower, upper = _rounded(self.lower, -math.inf), _rounded(self.upper, math.inf)
        return f"{self.statement}\n{lower!r} <= optimum <= {upper!r}, a gap of {self.gap:.1e}"


def prove(problem: Any, answer: Any, u: Any = None) -> Proof:
    """Bound the optimal value in exact arithmetic, trusting no eigenvalue and no solver.

    Parameters
    ----------
    problem : RPSAProblem or LCFSProblem
        With the paper's regulariser. RPSA has the hinge or the squared hinge, and LCFS a positive
        ``lambda1``.
    answer, u
        A ``Solution``, a point, or a point and its multipliers, as for :func:`verify`. Without
        multipliers, a solve finds some.

    Raises
    ------
    TooLargeError
        If it would take over ten minutes.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> proof = prove(problem, [[0.25]], u=[0, 0.125])
    >>> proof.lower, proof.upper
    (Fraction(7, 128), Fraction(9, 32))
    """
    _check_size(problem)
    layout, statement = layout_of(problem), f"{problem!r}, with its float64 data taken as exact"
    if layout.get("loss") == "logistic":
        raise ValueError("prove takes the hinge or the squared hinge, whose values are fractions")
    if layout.get("lambda1") == 0:
        raise ValueError("prove needs lambda1 > 0: no floating-point G has X' G = 0 exactly")
    point, multipliers = problem.scorer.unpack(answer)
    if u is not None and multipliers is not None:
        raise ValueError("u goes with a bare matrix or list of U; this answer brings its own")
    projections = problem.scorer.projections(point)
    if (multipliers := multipliers if u is None else u) is None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            multipliers = solve(problem, tol=1e-8, max_time=60).dual_point
    if isinstance(problem, LCFSProblem):
        statement += "" if problem.weights is None else " once multiplied by the weights' roots"
        return _prove_lcfs(problem, layout, statement, projections, multipliers)
    return _prove_rpsa(problem, layout, statement, np.vstack(projections), multipliers)


def _prove_rpsa(problem: Any, layout: dict[str, Any], statement: str, W: Array, u: Any) -> Proof:
    layout.setdefault("prior", np.zeros((len(W), len(W))))
    record, costs = _plain(layout), layout["gamma1"] * layout["weights"]
    if isinstance(u, Cuts):
        u = problem.objective.term.as_list.dual_point(problem.core.working_point(u))
    u = read_answer(u, "u", costs.shape)
    witness: checker.Record = {
        "W": _witness(W),
        "slopes": _witness(np.divide(u, costs, out=0 * u, where=costs > 0)),
    }
    gains, M = checker.rpsa_dual_terms(record, witness["slopes"])
    witness["L"], rest = _negative_part(M, abs(gains))
    lower = checker.rpsa_lower(gains, rest, [])
    upper = checker.rpsa_upper(record, checker.Matrix.of(witness["W"]))
    return Proof(lower, upper, statement, record, witness)


def _negative_part(M: checker.Matrix, scale: Fraction) -> tuple[list[Any], checker.Matrix]:
    """Factors whose squares cancel the negative eigenvalues of M, and what they leave of it.

    Beside a huge eigenvalue, float64 cannot see the small ones. So the largest are cancelled first,
    with a Newton step for the digits beyond float64, and the rest are then found afresh.
    """
    factors = []
    for _ in range(_MOST_PASSES):
        rounded = _floats(M)
        high, size = psd_factor(-rounded), float(np.linalg.norm(rounded))
        noise, left = EPSILON * size * len(high), np.linalg.norm(rounded + high @ high.T)
        large = np.sum(high**2, axis=0) > _CLEAR * size
        if noise * (left + noise) <= _HARMLESS * scale or not large.any():
            factors.append([_witness(high), np.zeros_like(high).tolist()])
            return factors, checker.plus_squares(M, factors[-1:])
        high = high[:, large]
        lengths = np.linalg.norm(high, axis=0)
        V, residual = high / lengths, _floats(checker.plus_squares(M, [(high, 0 * high)]))
        low = (V @ (V.T @ residual @ V) / 2 - residual @ V) / lengths
        factors.append([high.tolist(), low.tolist()])
        M = checker.plus_squares(M, factors[-1:])
    return factors, M


def _floats(M: checker.Matrix) -> Array:
    return np.array([[x / M.denominator for x in row] for row in M.rows])


def _prove_lcfs(problem: Any, layout: dict[str, Any], statement: str, U: Any, G: Any) -> Proof:
    kept = {name: layout[name] for name in ("method", "lambda1", "lambda2", "coupling")}
    record = _plain(kept | {"views": problem.X, "targets": np.hsplit(problem.T, len(U))})
    G = read_per_view(G, "G", [problem.Y.shape] * len(U))
    C, term = couple(problem.measured(np.vstack(U)), problem.coupling), problem.coupling_term
    S = problem.read_multipliers(G)[term.name] if term else 0 * C
    matrices = {
        "R": np.linalg.svd(np.linalg.qr(C, mode="r"))[2].T,
        "S": S,
        "K": psd_factor(problem.lambda2**2 * np.eye(S.shape[1]) - S.T @ S),
    }
    witness = {name: _witness(matrix) for name, matrix in matrices.items()}
    witness |= {"U": [_witness(own) for own in U], "G": [_witness(own) for own in G]}
    return Proof(*checker.bounds(record, witness), statement, record, witness)


def _check_size(problem: Any) -> None:
    if isinstance(problem, RPSAProblem):
        D, K, N = problem.n_features, problem.n_triplets + len(problem.pairs), sum(problem.lengths)
        products = K * (100 + D) + N * D * D / 2 + 2 * D**3
    elif isinstance(problem, LCFSProblem):
        (n, width), D = problem.T.shape, problem.model.order
        products = 2 * n * D * (problem.Y.shape[1] + 5) + 4 * (n + width) * width**2
    else:
        return
    if (seconds := _SECONDS_A_PRODUCT * products) > MAX_SECONDS:
        raise TooLargeError(
            f"an exact proof would take about {seconds / 60:,.0f} minutes (the limit is "
            f"{MAX_SECONDS // 60}); sample the triplets, or reduce the features"
        )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    return np.asarray(to_dense(value)).tolist() if hasattr(value, "shape") else value


def _witness(array: Array) -> Any:
    return np.where(np.abs(array) < _NEGLIGIBLE * np.abs(array).max(), 0.0, array).tolist()


def _rounded(exact: Fraction, towards: float) -> float:
    if abs(exact) > 1e308:
        return towards
    near = float(exact)
    inside = near < exact if towards > 0 else near > exact
    return math.nextafter(near, towards) if inside else near
