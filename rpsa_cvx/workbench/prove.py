"""Bounds in exact arithmetic. Floating point only finds the witness that ``checker`` reads."""

import json
import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.files import replacing
from rpsa_cvx._utils.linalg import EPSILON, psd_factor, symmetric
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.operators.shrinkage import couple
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.scorer import read_per_view
from rpsa_cvx.solving.solve import solve
from rpsa_cvx.workbench import checker
from rpsa_cvx.workbench.layout import check_terms, listed_data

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
        The upper bound is the objective at the answer, or for RPSA at its positive part, shrunk to
        meet any constraints.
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
            "version": 2,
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
        RPSA has the hinge or the squared hinge, and LCFS least squares. The regulariser is any sum
        of ``frobenius``, ``l1``, ``l21_rows`` and, for RPSA, ``trace``. RPSA may also have the
        constraints ``trace_at_most`` and ``eigenvalues_at_most``.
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
    _check_provable(problem)
    _check_size(problem)
    point, multipliers = problem.scorer.unpack(answer)
    if u is not None and multipliers is not None:
        raise ValueError("u goes with a bare matrix or list of U; this answer brings its own")
    projections = problem.scorer.projections(point)
    if (multipliers := multipliers if u is None else u) is None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            multipliers = solve(problem, tol=1e-8, max_time=60).dual_point
    statement = f"{problem!r}, with its float64 data taken as exact"
    if isinstance(problem, LCFSProblem):
        statement += "" if problem.weights is None else " once multiplied by the weights' roots"
        return _prove_lcfs(problem, statement, projections, multipliers)
    return _prove_rpsa(problem, statement, np.vstack(projections), multipliers)


def _check_provable(problem: Any) -> None:
    is_lcfs = isinstance(problem, LCFSProblem)
    method, losses = ("lcfs", ["frobenius"]) if is_lcfs else ("rpsa", ["hinge", "squared_hinge"])
    check_terms(problem, "prove", losses, checker.PENALTIES[method] | checker.LIMITS[method])
    if not is_lcfs and problem.loss_term is None:
        raise ValueError(f"prove takes the hinge or the squared hinge, not {problem.losses!r}")
    if not problem.penalties:
        needs = "lambda1 > 0" if is_lcfs else "a regulariser or a constraint"
        raise ValueError(f"prove needs {needs}: without one, rounded multipliers bound nothing")


def _terms(problem: Any) -> checker.Record:
    """The weight of each penalty, and the tightest bound of each kind."""
    limits = sorted(problem.limits.terms, key=lambda term: -term.limit)
    weights = {s.term.name: s.weight for s in problem.penalties if not s.term.is_constraint}
    return {"penalties": weights, "limits": {term.name: term.limit for term in limits}}


def _prove_rpsa(problem: Any, statement: str, W: Array, multipliers: Any) -> Proof:
    prior = np.zeros(problem.shape) if problem.prior is None else problem.prior
    loss = {"loss": problem.loss_term.name, "gamma1": problem.loss_weight, "prior": prior}
    record = _plain(listed_data(problem) | loss | _terms(problem))
    for term in problem.limits.terms:
        W = term.pull_in(W)
    witness = {"W": _witness(W)} | _planes(problem, multipliers)
    if (bound := record["limits"].get("eigenvalues_at_most")) is not None:
        witness["K"] = _witness(psd_factor(bound * np.eye(W.shape[1]) - W.T @ W))
    upper, (g, M) = checker.rpsa_upper(record, witness), checker.rpsa_dual_terms(record, witness)

    def lost(norm: Any) -> Fraction:
        return checker.most_lost(record, Fraction(norm) ** 2, upper)

    witness["L"], rest = _negative_part(M, lost, _HARMLESS * abs(g))
    lower = max(g - checker.most_lost(record, rest.square(), upper), Fraction())
    return Proof(lower, upper, statement, record, witness)


def _planes(problem: Any, multipliers: Any) -> checker.Record:
    """The loss's slopes, and the multiplier of each other term as the checker reads it."""
    if not problem.is_frobenius:  # the scorer finds those that are missing, and balances them
        balanced = problem.scorer.dual(multipliers).point
        multipliers = multipliers if balanced is None else balanced
    named, (loss,) = problem.read_multipliers(multipliers), problem.loss_summands
    u, others = -named[loss.name], problem.other_penalties()
    planes = {"slopes": np.divide(u, loss.costs, out=0 * u, where=loss.costs > 0)}
    for name, term in {s.term.name: s.term for s in others}.items():
        alike = [named[s.name] for s in others if s.term.name == name and s.name in named]
        Y = sum(alike, np.zeros(problem.shape))
        if name == "trace_at_most":
            planes[name] = np.sqrt([[term.price(Y)]])
        else:
            planes[name] = psd_factor(symmetric(Y)) if term.is_constraint else Y
    return {name: _witness(Y) for name, Y in planes.items()}


def _negative_part(
    M: checker.Matrix, lost: Callable[[Any], Fraction], harmless: float
) -> tuple[list[Any], checker.Matrix]:
    """Factors whose squares cancel the negative eigenvalues of M, and what they leave of it.

    Beside a huge eigenvalue, float64 cannot see the small ones. So the largest are cancelled first,
    with a Newton step for the digits beyond float64, and the rest are then found afresh. That stops
    once the noise is harmless, by what the bound has ``lost`` to a rest of a given norm.
    """
    factors = []
    for _ in range(_MOST_PASSES):
        rounded = _floats(M)
        high, size = psd_factor(-rounded), float(np.linalg.norm(rounded))
        noise, left = EPSILON * size * len(high), np.linalg.norm(rounded + high @ high.T)
        large = np.sum(high**2, axis=0) > _CLEAR * size
        if lost(left + noise) - lost(left) <= harmless or not large.any():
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


def _prove_lcfs(problem: Any, statement: str, U: Any, G: Any) -> Proof:
    record = {"method": "lcfs", "views": problem.X, "targets": np.hsplit(problem.T, len(U))}
    record |= {"lambda2": problem.lambda2, "coupling": problem.coupling}
    record = _plain(record | {"loss_weight": problem.losses.weights[0]} | _terms(problem))
    C, term = couple(problem.measured(np.vstack(U)), problem.coupling), problem.coupling_term
    named = problem.read_multipliers(G)
    S = named[term.name] if term else 0 * C
    if isinstance(G, dict):  # a view's G is the sum of what the loss and the coupling have of it
        shares = term.map.per_view(S) if term else [0] * len(U)
        G = [named[s.name] + share for s, share in zip(problem.curved, shares, strict=True)]
    G = read_per_view(G, "G", [problem.Y.shape] * len(U))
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
        products += 2 * D**3 * len(problem.limits.terms)
    else:
        (n, width), D = problem.T.shape, problem.model.order
        products = 2 * n * D * (problem.Y.shape[1] + 5) + 4 * (n + width) * width**2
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
