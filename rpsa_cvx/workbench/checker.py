"""Check a proof that rpsa_cvx saved, in exact arithmetic:  python checker.py PROOF.json

This file needs only the standard library. A proof holds a problem, whose float64 numbers are taken
as exact, and a witness. Any witness at all gives true bounds, so nothing in it has to be trusted.
"""

import hashlib
import json
import sys
from collections import defaultdict
from fractions import Fraction
from math import isqrt
from operator import mul
from typing import Any

Record = dict[str, Any]


class Matrix:
    """Rows of integers, all divided by one ``denominator``, which is a power of two."""

    def __init__(self, rows: Any, denominator: int = 1) -> None:
        self.rows, self.denominator = [list(row) for row in rows], denominator
        require(len(set(map(len, self.rows))) == 1, "a matrix is empty or ragged")
        self.shape = len(self.rows), len(self.rows[0])

    @classmethod
    def of(cls, floats: Any) -> "Matrix":
        ratios = [[float(x).as_integer_ratio() for x in row] for row in floats]
        common = max(q for row in ratios for _, q in row)
        return cls(([p * (common // q) for p, q in row] for row in ratios), common)

    @classmethod
    def identity(cls, n: int) -> "Matrix":
        return cls([int(i == j) for j in range(n)] for i in range(n))

    @property
    def T(self) -> "Matrix":
        return Matrix(zip(*self.rows, strict=True), self.denominator)

    def __matmul__(self, other: "Matrix") -> "Matrix":
        require(self.shape[1] == other.shape[0], "two matrices do not fit each other")
        columns = other.T.rows
        rows = ([sum(map(mul, row, column)) for column in columns] for row in self.rows)
        return Matrix(rows, self.denominator * other.denominator)

    def __mul__(self, number: Fraction | float) -> "Matrix":
        p, q = number.as_integer_ratio()
        require(q.bit_count() == 1, "a factor's denominator is not a power of two")
        return Matrix(([p * x for x in row] for row in self.rows), q * self.denominator)

    def __add__(self, other: "Matrix") -> "Matrix":
        common = max(self.denominator, other.denominator)
        a, b = common // self.denominator, common // other.denominator
        both = zip(self.rows, other.rows, strict=True)
        return Matrix(([a * x + b * y for x, y in zip(*r, strict=True)] for r in both), common)

    def __sub__(self, other: "Matrix") -> "Matrix":
        return self + other * -1

    def row_squares(self) -> list[Fraction]:
        return [Fraction(sum(map(mul, row, row)), self.denominator**2) for row in self.rows]

    def square(self) -> Fraction:
        """The squared Frobenius norm."""
        return sum(self.row_squares(), Fraction())


def rpsa_upper(problem: Record, W: Matrix) -> Fraction:
    """The objective at A = W W', which is positive semi-definite whatever W is."""
    Z, rows = items(problem) @ W, problem["comparisons"]
    z, unit = Z.rows, Z.denominator**2
    lengths = [sum(map(mul, row, row)) for row in z]

    def distance(i: int, j: int) -> int:
        return lengths[i] + lengths[j] - 2 * sum(map(mul, z[i], z[j]))

    targets, weights = Matrix.of([problem["targets"]]), Matrix.of([problem["weights"]])
    power, losses = {"hinge": 1, "squared_hinge": 2}[problem["loss"]], 0
    for (a, b, c, d), target, weight in zip(rows, targets.rows[0], weights.rows[0], strict=True):
        shortfall = target * unit - (distance(c, d) - distance(a, b)) * targets.denominator
        losses += weight * max(shortfall, 0) ** power
    total = Fraction(losses, weights.denominator * (unit * targets.denominator) ** power)
    pairs = zip(problem["pairs"], problem["pair_weights"], strict=True)
    return (
        (W @ W.T - Matrix.of(problem["prior"])).square() / 2
        + Fraction(problem["gamma1"]) * total
        + Fraction(problem["gamma2"]) * sum(Fraction(w) * distance(*p) for p, w in pairs) / unit
        + Fraction(problem["trace_penalty"]) * W.square()
    )


def rpsa_dual_terms(problem: Record, slopes: list[float]) -> tuple[Fraction, Matrix]:
    """A number g and a matrix M with  objective(A) >= g + 1/2 |A|^2 - <M, A>  for every A.

    For 0 <= v <= 1 the hinge of a shortfall s is at least v s, and for v >= 0 its square is at
    least v s - v^2 / 4. A triplet's multiplier u is its cost times its slope v.
    """
    squared = problem["loss"] == "squared_hinge"
    v = Matrix.of([[max(0.0, x if squared else min(x, 1.0)) for x in slopes]])
    costs, targets = Matrix.of([problem["weights"]]) * problem["gamma1"], problem["targets"]
    u = [cost * slope for cost, slope in zip(costs.rows[0], v.rows[0], strict=True)]
    multipliers = Matrix([u], costs.denominator * v.denominator)
    gains = multipliers @ (Matrix.of([targets]) - v * (squared / 4)).T
    X, prior, rows = items(problem), Matrix.of(problem["prior"]), problem["comparisons"]
    couples = [row[2:] for row in rows] + [row[:2] for row in rows]
    M = scatter(X, couples, Matrix([u + [-x for x in u]], multipliers.denominator))
    if problem["pairs"]:
        M -= scatter(X, problem["pairs"], Matrix.of([problem["pair_weights"]]) * problem["gamma2"])
    M += prior - Matrix.identity(X.shape[1]) * problem["trace_penalty"]
    return Fraction(gains.rows[0][0], gains.denominator) + prior.square() / 2, M


def plus_squares(M: Matrix, factors: list[Any]) -> Matrix:
    """M plus L L' for each factor L, which is given as a sum of two to have more digits."""
    for high, low in factors:
        L = Matrix.of(high) + Matrix.of(low)
        M += L @ L.T
    return M


def rpsa_lower(g: Fraction, M: Matrix, factors: list[Any]) -> Fraction:
    """<L L', A> >= 0 for a feasible A, so subtract it, and minimise over all matrices."""
    return g - plus_squares(M, factors).square() / 2


def scatter(X: Matrix, couples: list[list[int]], weights: Matrix) -> Matrix:
    """The sum of w (x_i - x_j)(x_i - x_j)'. For speed, a row is the digits of one integer."""
    edges: dict[tuple[int, int], int] = defaultdict(int)
    for (i, j), weight in zip(couples, weights.rows[0], strict=True):
        edges[min(i, j), max(i, j)] += weight
    largest = max(abs(x) for row in X.rows for x in row)
    bits = (4 * largest**2 * sum(map(abs, edges.values()))).bit_length() + 1  # no digit overflows
    packed = [sum(x << bits * p for p, x in enumerate(row) if x) for row in X.rows]
    pulls = [0] * len(packed)
    for (i, j), weight in edges.items():
        if weight:
            pull = weight * (packed[i] - packed[j])
            pulls[i] += pull
            pulls[j] -= pull
    half, places = 1 << bits - 1, range(0, bits * X.shape[1], bits)
    bias = sum(half << place for place in places)  # makes every digit positive
    totals = (bias + sum(map(mul, column, pulls)) for column in X.T.rows)
    rows = ([(total >> place) % (2 * half) - half for place in places] for total in totals)
    return Matrix(rows, X.denominator**2 * weights.denominator)


def items(problem: Record) -> Matrix:
    """Every item's features in its own view's columns, and zeros in the others."""
    widths = [len(X[0]) for X in problem["views"]]
    return Matrix.of(
        [0] * sum(widths[:v]) + row + [0] * sum(widths[v + 1 :])
        for v, X in enumerate(problem["views"])
        for row in X
    )


def lcfs_upper(problem: Record, U: list[Matrix], R: Matrix) -> Fraction:
    """The objective at U, or more. C = C R R' + C (I - R R') splits C into terms of rank one."""
    Z = [Matrix.of(X) @ own for X, own in zip(problem["views"], U, strict=True)]
    fit = sum((own - Matrix.of(T)).square() for own, T in zip(Z, problem["targets"], strict=True))
    C = coupled(problem, Z)
    lengths = zip((C @ R).T.row_squares(), R.T.row_squares(), strict=True)
    rest = (C @ (Matrix.identity(R.shape[0]) - R @ R.T)).T.row_squares()
    trace_norm = sum(root_above(x * y) for x, y in lengths) + sum(map(root_above, rest))
    l21 = sum(root_above(x) for own in U for x in own.row_squares())
    penalties = Fraction(problem["lambda1"]) * l21 + Fraction(problem["lambda2"]) * trace_norm
    return Fraction(fit) / 2 + penalties


def lcfs_lower(problem: Record, G: list[Matrix], S: Matrix, K: Matrix) -> Fraction:
    """Once G and S are scaled to be feasible, the penalties are at least <S, C> - <G, Z>.

    G is feasible if no row of any X' G is longer than lambda1, and S if its spectral norm is at
    most lambda2. Its square is at most lambda2^2 + |S' S + K K' - lambda2^2 I|, for any K.
    """
    lambda1, lambda2 = Fraction(problem["lambda1"]), Fraction(problem["lambda2"])
    both = zip(problem["views"], G, strict=True)
    longest = max(x for X, own in both for x in (Matrix.of(X).T @ own).row_squares())
    excess = (S.T @ S + K @ K.T - Matrix.identity(S.shape[1]) * lambda2**2).square()
    S *= share_within(lambda2, lambda2**2 + root_above(excess))
    if problem["coupling"] == "difference":
        parts = [S, S * -1]
    else:
        c = G[0].shape[1]
        require(S.shape[1] == c * len(G), "S has the wrong width")
        parts = [Matrix(S.T.rows[v * c : (v + 1) * c], S.denominator).T for v in range(len(G))]
    total, share = Fraction(), share_within(lambda1, longest)
    for own, part, T in zip(G, parts, map(Matrix.of, problem["targets"]), strict=True):
        total += (T.square() - (T + own * share - part).square()) / 2  # the minimum over Z
    return total


def coupled(problem: Record, Z: list[Matrix]) -> Matrix:
    if problem["coupling"] == "difference":
        first, second = Z
        return first - second
    common = max(own.denominator for own in Z)
    scaled = [own * (common // own.denominator) for own in Z]
    return Matrix((column for own in scaled for column in own.T.rows), common).T


def root_above(x: Fraction) -> Fraction:
    """A fraction that is not below the square root, and hardly above it."""
    return Fraction(isqrt(x.numerator * x.denominator << 128) + bool(x), x.denominator << 64)


def share_within(limit: Fraction, square: Fraction) -> Fraction:
    """A share, at most 1, that brings a length with this square within the limit."""
    return Fraction(
        1 if square <= limit**2 else Fraction((limit * 2**80) // root_above(square), 2**80)
    )


def bounds(problem: Record, witness: Record) -> tuple[Fraction, Fraction]:
    """A lower and an upper bound on the problem's optimal value."""
    if problem["method"] == "lcfs":
        require(min(problem["lambda1"], problem["lambda2"]) >= 0, "a lambda is negative")
        U, G = ([Matrix.of(own) for own in witness[name]] for name in "UG")
        R, S, K = (Matrix.of(witness[name]) for name in "RSK")
        return lcfs_lower(problem, G, S, K), lcfs_upper(problem, U, R)
    numbers = [problem[name] for name in ("gamma1", "gamma2", "trace_penalty")]
    require(
        min(numbers + problem["weights"] + problem["pair_weights"]) >= 0, "a weight is negative"
    )
    rows = problem["comparisons"] + problem["pairs"]
    require(min(map(min, rows)) >= 0, "an item's number is negative")
    lower = rpsa_lower(*rpsa_dual_terms(problem, witness["slopes"]), witness["L"])
    return lower, rpsa_upper(problem, Matrix.of(witness["W"]))


def fingerprint(problem: Record) -> str:
    return hashlib.sha256(json.dumps(problem, sort_keys=True).encode()).hexdigest()


def check(proof: Record) -> tuple[Fraction, Fraction]:
    """The bounds, if they are at least as good as those that the proof claims."""
    require((proof["format"], proof["version"]) == ("rpsa-cvx proof", 1), "the format is unknown")
    require(fingerprint(proof["problem"]) == proof["sha256"], "the problem was altered")
    lower, upper = bounds(proof["problem"], proof["witness"])
    require(proof["lower"] <= lower and upper <= proof["upper"], "the witness proves less")
    return lower, upper


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


if __name__ == "__main__":
    try:
        with open(sys.argv[1], encoding="utf-8") as file:
            saved = json.load(file)
        check(saved)
    except (ValueError, LookupError, TypeError, ArithmeticError, OSError) as error:
        sys.exit(f"Rejected: {error!r}")
    print(f"The problem with SHA-256 {saved['sha256']}")
    print(f"has its optimal value between {saved['lower']!r} and {saved['upper']!r}.")
