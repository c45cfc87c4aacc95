"""Check a proof that rpsa_cvx saved, in exact arithmetic:  python checker.py PROOF.json

This file needs only the standard library. A proof holds a problem, whose float64 numbers are taken
as exact, and a witness. Any witness at all gives true bounds, so nothing in it has to be trusted.

The problem's "penalties" hold each term's weight, and its "limits" each constraint's bound.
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
PENALTIES = {
    "rpsa": {"frobenius", "trace", "l1", "l21_rows"},
    "lcfs": {"frobenius", "l1", "l21_rows"},
}
LIMITS = {"rpsa": {"trace_at_most", "eigenvalues_at_most"}, "lcfs": set[str]()}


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

    def clipped(self, limit: Fraction) -> "Matrix":
        """Every entry brought into the interval from -limit to limit."""
        p, q = limit.as_integer_ratio()
        edge = p * self.denominator
        rows = ([max(-edge, min(q * x, edge)) for x in row] for row in self.rows)
        return Matrix(rows, q * self.denominator)

    def row_squares(self) -> list[Fraction]:
        return [Fraction(sum(map(mul, row, row)), self.denominator**2) for row in self.rows]

    def square(self) -> Fraction:
        """The squared Frobenius norm."""
        return sum(self.row_squares(), Fraction())


def weight(problem: Record, name: str) -> Fraction:
    return Fraction(problem["penalties"].get(name, 0))


def norms(problem: Record, X: Matrix) -> Fraction:
    """The weighted l1 and l21 norms of X, or hardly more."""
    l1 = Fraction(sum(abs(x) for row in X.rows for x in row), X.denominator)
    l21 = sum(map(root_above, X.row_squares()))
    return weight(problem, "l1") * l1 + weight(problem, "l21_rows") * l21


def rpsa_upper(problem: Record, witness: Record) -> Fraction:
    """The objective at A = W W', which is positive semi-definite, once W is within the limits."""
    W = Matrix.of(witness["W"])
    for name, bound in problem["limits"].items():
        limit = Fraction(bound)
        size = W.square() if name == "trace_at_most" else spectral_square(W, witness["K"], limit)
        W *= share_within(limit, size**2)  # A shrinks by the share's square, which is no less
    Z, rows = items(problem) @ W, problem["comparisons"]
    z, unit = Z.rows, Z.denominator**2
    lengths = [sum(map(mul, row, row)) for row in z]

    def distance(i: int, j: int) -> int:
        return lengths[i] + lengths[j] - 2 * sum(map(mul, z[i], z[j]))

    targets, weights = Matrix.of([problem["targets"]]), Matrix.of([problem["weights"]])
    power, losses = {"hinge": 1, "squared_hinge": 2}[problem["loss"]], 0
    for (a, b, c, d), target, w in zip(rows, targets.rows[0], weights.rows[0], strict=True):
        shortfall = target * unit - (distance(c, d) - distance(a, b)) * targets.denominator
        losses += w * max(shortfall, 0) ** power
    total = Fraction(losses, weights.denominator * (unit * targets.denominator) ** power)
    pairs, A = zip(problem["pairs"], problem["pair_weights"], strict=True), W @ W.T
    return (
        Fraction(problem["gamma1"]) * total
        + Fraction(problem["gamma2"]) * sum(Fraction(w) * distance(*p) for p, w in pairs) / unit
        + weight(problem, "frobenius") * (A - Matrix.of(problem["prior"])).square() / 2
        + weight(problem, "trace") * W.square()
        + norms(problem, A)
    )


def rpsa_dual_terms(problem: Record, witness: Record) -> tuple[Fraction, Matrix]:
    """A number g and a matrix M with  objective(A) >= g + w/2 |A|^2 - <M, A>  for a feasible A.

    w is the weight of the Frobenius term, and each other term gives way to a plane below it.
    """
    (g, M), w = below_the_data(problem, witness["slopes"]), weight(problem, "frobenius")
    prior, identity = Matrix.of(problem["prior"]), Matrix.identity(M.shape[0])
    g, M = g + w * prior.square() / 2, M + prior * w - identity * weight(problem, "trace")
    if l1 := weight(problem, "l1"):  # this term is at least <Y, A>, if no entry is above l1
        Y = Matrix.of(witness["l1"]).clipped(l1)
        M -= (Y + Y.T) * 0.5
    if l21 := weight(problem, "l21_rows"):  # and this one, if no row is longer than l21
        Y = Matrix.of(witness["l21_rows"])
        M -= (Y + Y.T) * (share_within(l21, max(Y.row_squares())) / 2)
    for name, bound in problem["limits"].items():
        F = Matrix.of(witness[name])
        if name == "trace_at_most":  # 0 >= |F|^2 (tr A - bound)
            M -= identity * F.square()
        else:  # 0 >= <F F', A - bound I>
            M -= F @ F.T
        g -= Fraction(bound) * F.square()
    return g, M


def below_the_data(problem: Record, slopes: list[float]) -> tuple[Fraction, Matrix]:
    """A plane  g - <M, A>  below the triplets' loss and the pairs' distances.

    For 0 <= v <= 1 the hinge of a shortfall s is at least v s, and for v >= 0 its square is at
    least v s - v^2 / 4. A triplet's multiplier u is its cost times its slope v.
    """
    squared = problem["loss"] == "squared_hinge"
    v = Matrix.of([[max(0.0, x if squared else min(x, 1.0)) for x in slopes]])
    costs, targets = Matrix.of([problem["weights"]]) * problem["gamma1"], problem["targets"]
    u = [cost * slope for cost, slope in zip(costs.rows[0], v.rows[0], strict=True)]
    multipliers = Matrix([u], costs.denominator * v.denominator)
    gains = multipliers @ (Matrix.of([targets]) - v * (squared / 4)).T
    X, rows = items(problem), problem["comparisons"]
    couples = [row[2:] for row in rows] + [row[:2] for row in rows]
    M = scatter(X, couples, Matrix([u + [-x for x in u]], multipliers.denominator))
    if problem["pairs"]:
        M -= scatter(X, problem["pairs"], Matrix.of([problem["pair_weights"]]) * problem["gamma2"])
    return Fraction(gains.rows[0][0], gains.denominator), M


def plus_squares(M: Matrix, factors: list[Any]) -> Matrix:
    """M plus L L' for each factor L, which is given as a sum of two to have more digits."""
    for high, low in factors:
        L = Matrix.of(high) + Matrix.of(low)
        M += L @ L.T
    return M


def most_lost(problem: Record, square: Fraction, upper: Fraction) -> Fraction:
    """The most that  <M, A> - w/2 |A|^2  can be at the optimum, if M has this squared norm.

    Without w, it takes a bound on |A|. Either limit gives one. So do the trace and both norms,
    which are at least |A|, and which at the optimum cannot exceed the upper bound.
    """
    w, limits, order = weight(problem, "frobenius"), problem["limits"], len(problem["prior"])
    growth = sum(weight(problem, name) for name in ("trace", "l1", "l21_rows"))
    radii = [Fraction(bound) * order for bound in limits.values()]
    radii += [upper / growth] if growth else []
    losses = [radius * root_above(square) for radius in radii] + ([square / (2 * w)] if w else [])
    require(bool(losses), "nothing bounds A")
    return min(losses)


def rpsa_bounds(problem: Record, witness: Record) -> tuple[Fraction, Fraction]:
    """<L L', A> >= 0 for a feasible A, so subtract it, and minimise over all matrices."""
    numbers = [problem["gamma1"], problem["gamma2"], *problem["weights"], *problem["pair_weights"]]
    require(min(numbers) >= 0, "a weight is negative")
    rows = problem["comparisons"] + problem["pairs"]
    require(min(map(min, rows)) >= 0, "an item's number is negative")
    upper, (g, M) = rpsa_upper(problem, witness), rpsa_dual_terms(problem, witness)
    return g - most_lost(problem, plus_squares(M, witness["L"]).square(), upper), upper


def scatter(X: Matrix, couples: list[list[int]], weights: Matrix) -> Matrix:
    """The sum of w (x_i - x_j)(x_i - x_j)'. For speed, a row is the digits of one integer."""
    edges: dict[tuple[int, int], int] = defaultdict(int)
    for (i, j), w in zip(couples, weights.rows[0], strict=True):
        edges[min(i, j), max(i, j)] += w
    largest = max(abs(x) for row in X.rows for x in row)
    bits = (4 * largest**2 * sum(map(abs, edges.values()))).bit_length() + 1  # no digit overflows
    packed = [sum(x << bits * p for p, x in enumerate(row) if x) for row in X.rows]
    pulls = [0] * len(packed)
    for (i, j), w in edges.items():
        if w:
            pull = w * (packed[i] - packed[j])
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
    penalties = sum(norms(problem, X) + weight(problem, "frobenius") * X.square() / 2 for X in U)
    loss = Fraction(problem["loss_weight"]) * fit / 2
    return loss + penalties + Fraction(problem["lambda2"]) * trace_norm


def lcfs_lower(problem: Record, G: list[Matrix], S: Matrix, K: Any) -> Fraction:
    """Once G and S are scaled to be feasible, the penalties are at least <S, C> - <G, Z>.

    S is feasible if its spectral norm is at most lambda2. G is, if each X' G is a matrix with no
    entry above the l1 weight plus one with no row longer than the l21 weight. With a ridge penalty
    G may also stay as it is, and pay for what the rows have in excess.
    """
    l1, l21, ridge = (weight(problem, name) for name in ("l1", "l21_rows", "frobenius"))
    pulls = [Matrix.of(X).T @ own for X, own in zip(problem["views"], G, strict=True)]
    squares = [x for P in pulls for x in (P - P.clipped(l1)).row_squares()]
    # A row of length l21 + e is feasible for the two weights raised by e in all.
    longest = l1**2 + 2 * l1 * root_above(max(squares)) + max(squares)
    prices = {share_within(l1 + l21, longest): Fraction()}
    if ridge:
        excess = sum(max(root_above(x) - l21, Fraction()) ** 2 for x in squares)
        prices.setdefault(Fraction(1), excess / (2 * ridge))
    lambda2, w = Fraction(problem["lambda2"]), Fraction(problem["loss_weight"])
    S *= share_within(lambda2, spectral_square(S, K, lambda2**2))
    if problem["coupling"] == "difference":
        parts = [S, S * -1]
    else:
        c = G[0].shape[1]
        require(S.shape[1] == c * len(G), "S has the wrong width")
        parts = [Matrix(S.T.rows[v * c : (v + 1) * c], S.denominator).T for v in range(len(G))]
    views = list(zip(G, parts, (Matrix.of(T) * w for T in problem["targets"]), strict=True))

    def minimum_over_Z(share: Fraction) -> Fraction:
        return sum(T.square() - (T + own * share - part).square() for own, part, T in views) / (
            2 * w
        )

    return max(minimum_over_Z(share) - price for share, price in prices.items())


def lcfs_bounds(problem: Record, witness: Record) -> tuple[Fraction, Fraction]:
    require(problem["lambda2"] >= 0 and problem["loss_weight"] > 0, "a weight is negative")
    U, G = ([Matrix.of(own) for own in witness[name]] for name in "UG")
    R, S = (Matrix.of(witness[name]) for name in "RS")
    return lcfs_lower(problem, G, S, witness["K"]), lcfs_upper(problem, U, R)


def coupled(problem: Record, Z: list[Matrix]) -> Matrix:
    if problem["coupling"] == "difference":
        first, second = Z
        return first - second
    common = max(own.denominator for own in Z)
    scaled = [own * (common // own.denominator) for own in Z]
    return Matrix((column for own in scaled for column in own.T.rows), common).T


def spectral_square(S: Matrix, factor: Any, aim: Fraction) -> Fraction:
    """The largest eigenvalue of S' S is at most  aim + |S' S + K K' - aim I|,  for any factor K."""
    K = Matrix.of(factor)
    return aim + root_above((S.T @ S + K @ K.T - Matrix.identity(S.shape[1]) * aim).square())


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
    method = problem["method"]
    if "penalties" not in problem:  # version 1 has only the papers' problems
        problem = problem | {"limits": {}, "loss_weight": 1, "penalties": in_the_paper(problem)}
    for given, known in ((problem["penalties"], PENALTIES), (problem["limits"], LIMITS)):
        require(set(given) <= known[method], "a term is unknown")
        require(min(given.values(), default=0) >= 0, "a weight or a bound is negative")
    lower, upper = (rpsa_bounds if method == "rpsa" else lcfs_bounds)(problem, witness)
    return max(lower, Fraction()), upper  # no term is ever negative


def in_the_paper(problem: Record) -> Record:
    if problem["method"] == "lcfs":
        return {"l21_rows": problem["lambda1"]}
    return {"frobenius": 1, "trace": problem["trace_penalty"]}


def fingerprint(problem: Record) -> str:
    return hashlib.sha256(json.dumps(problem, sort_keys=True).encode()).hexdigest()


def check(proof: Record) -> tuple[Fraction, Fraction]:
    """The bounds, if they are at least as good as those that the proof claims."""
    require(
        proof["format"] == "rpsa-cvx proof" and proof["version"] in (1, 2), "the format is unknown"
    )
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
