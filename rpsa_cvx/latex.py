"""Any formulation and its dual, as a paper prints them."""

from collections import Counter
from string import Template
from typing import Any

from rpsa_cvx.model.formulation import Formulation
from rpsa_cvx.model.losses import HardMargin
from rpsa_cvx.model.notation import Applied, Formula, Notation, name, symbol
from rpsa_cvx.model.written import Written

_LINE = 170  # characters of LaTeX that about fill a line of a page


class LaTeX(str):
    """LaTeX's source, which a notebook displays typeset."""

    __slots__ = ()

    def _repr_latex_(self) -> str:
        return str(self)


def to_latex(problem: Any, dual: bool = False) -> LaTeX:
    r"""A problem or its Fenchel dual, with every symbol defined, as an ``align*`` of amsmath.

    A term of your own appears under its name, and its conjugate with a star.

    Returns
    -------
    str
        A notebook displays it typeset, as it does the problem itself. ``print`` shows the source.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> print(to_latex(problem).splitlines()[1])
    \min_{A}\quad & \tfrac12\lVert A\rVert_F^2 + \gamma_1 \sum_t \max(0, 1 - m_t) \\
    """
    problem = getattr(problem, "problem", problem)
    if not isinstance(problem, Formulation):
        raise TypeError(f"expected a problem made of terms, got {type(problem).__name__}")
    paper = _Paper(problem, problem.notation())
    rows = paper.dual() if dual else paper.primal()
    return LaTeX("\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}")


class _Paper:
    def __init__(self, problem: Formulation, notation: Notation) -> None:
        self.psd, self.notation = problem.psd, notation
        self.owned = _own_variables(problem, notation.applied)
        self.owners = Counter(v for variables in self.owned.values() for v in variables)
        self.parts = [(a, self._formula(k, a)) for k, a in enumerate(notation.applied, start=1)]
        self.defined = [*notation.given, *dict.fromkeys(f.defines for _, f in self.parts)]

    def primal(self) -> list[str]:
        x = self.notation.variable
        limits = [f.value for a, f in self.parts if _is_constraint(a)]
        terms = [f.value for a, f in self.parts if not _is_constraint(a)]
        cone = [rf"{x} \succeq 0"] * self.psd
        return _rows(r"\min", [x, *self.owners], terms, [*limits, *cone], self.defined)

    def dual(self) -> list[str]:
        parts, defined = self.parts, [*self.defined, *self.notation.in_dual]
        # As in Eq. 11, the condition on the adjoints is solved for a quadratic's multiplier.
        plain = (p for p in parts if p[0].summand.is_quadratic and p[0].multiplier == p[0].adjoint)
        solved = next((p for p in plain if self.psd and not p[0].target), None)
        parts = [p for p in parts if p is not solved]
        # Against a symmetric variable, only the symmetric part of a multiplier counts.
        barred = [a for a, f in parts if self.psd and a.adjoint == a.multiplier and not f.slope]
        adjoints = [f.slope or r"\bar " * (a in barred) + a.adjoint for a, f in parts]
        defined += [r"\bar Z = (Z + Z^\top) / 2"] * bool(barred)
        variables = [a.multiplier for a, f in parts if not f.slope]
        terms = [text for a, f in parts for text in (f.dual, a.target) if text]
        limits = [f.domain for _, f in parts if f.domain]
        if solved:
            Z = _sum(["X", *(t[1:] if t[0] == "-" else "-" + t for t in adjoints)])
            terms.append(_filled(solved[0].summand.term.latex, solved[0], Z).dual)
            variables, limits = [*variables, "X"], [*limits, r"X \succeq 0"]
            defined.append(rf"X\text{{ is the multiplier of }} {self.notation.variable} \succeq 0")
        else:
            limits.append(_sum(adjoints) + (r" \succeq 0" if self.psd else " = 0"))
        for variable in (v for v, count in self.owners.items() if count > 1):
            owners = [k for k, (a, _) in enumerate(self.parts, 1) if variable in self._owns(a)]
            variables += (prices := [self._price(variable, k) for k in owners])
            limits.append(_sum(prices) + " = 0")
        for a, f in parts:
            if not f.slope:
                defined.append(rf"{a.multiplier}\text{{ has the multipliers of }} {_called(a)}")
        if any("^*" in f.dual for _, f in parts):
            defined.append(r"f^*(y) = \textstyle\sup_x \langle y, x\rangle - f(x)" + _CONJUGATE)
        return _rows(r"\max", variables, terms, limits, defined)

    def _owns(self, applied: Applied) -> list[str]:
        return self.owned.get(applied.summand.name, [])

    def _price(self, variable: str, k: int) -> str:
        """A term's multiplier on one of its own variables. They add up to zero."""
        return rf"\zeta_{{{variable}, {k}}}" if self.owners[variable] > 1 else "0"

    def _formula(self, k: int, applied: Applied) -> Formula:
        if (formula := _known_formula(applied)) is not None:
            signed = applied.multiplier if formula.of_margins else _signed(applied)
            return _filled(formula, applied, signed)
        f, own = name(applied.summand.term.name), self._owns(applied)
        at = ", ".join([applied.argument, *own])
        slopes = ", ".join([_signed(applied), *(self._price(v, k) for v in own)])
        if _is_constraint(applied):
            defines = f + r"\text{ is the convex set that your constraints allow}"
            member = f"({at})" if own else at
            return Formula(rf"{member} \in {f}", f"-{f}^*({slopes})", defines=defines)
        defines = f + r"\text{ is your term, with its values added up}"
        if applied.cost not in ("", applied.weight or "1"):
            defines += r"\text{ at the weights } w_t"
        weighted = _times(applied.weight) + f
        starred = f"({weighted})^*" if applied.weight else f"{f}^*"
        return Formula(f"{weighted}({at})", f"-{starred}({slopes})", defines=defines)


_CONJUGATE = r"\text{ is the conjugate; a set's } f \text{ is 0 on it and } \infty \text{ off it}"


def _known_formula(applied: Applied) -> Formula | None:
    formula = applied.summand.term.latex
    on_margins = applied.cost != ""
    if formula is None or (formula.of_margins and not on_margins):
        return None
    is_weighted = on_margins and applied.cost != (applied.weight or "1")
    return None if is_weighted and not formula.of_margins else formula


def _own_variables(problem: Formulation, applied: list[Applied]) -> dict[str, list[str]]:
    """The symbols of the variables that each term with no formula owns."""
    summands = [a.summand for a in applied if not _known_formula(a)]
    written = Written.apart(problem, summands)
    return {s.name: [*map(symbol, written.owned_by(s.name))] for s in summands}


def _called(applied: Applied) -> str:
    summand = applied.summand
    is_fit = summand.is_quadratic and summand.role == "loss"
    return r"\text{the squared error}" if is_fit else name(summand.term.name)


def _is_constraint(applied: Applied) -> bool:
    return applied.summand.role == "constraints" or isinstance(applied.summand.term, HardMargin)


def _signed(applied: Applied) -> str:
    return "-" + applied.multiplier if applied.cost else applied.multiplier


def _times(weight: str) -> str:
    is_number = weight[-1:].isdigit() and weight[-2:-1] != "_"
    return weight and weight + (r" \cdot " if is_number or weight.endswith("}") else " ")


def _filled(formula: Formula, applied: Applied, multiplier: str) -> Formula:
    w = applied.weight
    differ = applied.cost not in ("", w or "1")
    symbols = {
        "x": applied.argument,
        "Y": multiplier,
        "c": applied.cost or w or "1",
        "times": _times(w),
        "per": w and rf"\tfrac{{1}}{{{w}}} \cdot ",
        "each": "w_t " * differ,
    }
    texts = {k: text for k, text in formula._asdict().items() if isinstance(text, str)}
    filled: Any = {k: Template(text).substitute(symbols) for k, text in texts.items()}
    return formula._replace(**filled)


def _sum(terms: list[str]) -> str:
    signed = [f"- {t[1:]}" if t[0] == "-" else f"+ {t}" for t in terms[1:]]
    return " ".join([*terms[:1], *signed]) or "0"


def _rows(
    sense: str, variables: list[str], terms: list[str], limits: list[str], defined: list[str]
) -> list[str]:
    lines: list[list[str]] = [[]]
    for term in terms:
        if lines[-1] and len(_sum([*lines[-1], term])) > _LINE:
            lines.append([r"\quad{}"])
        lines[-1].append(term)
    blocks = {
        rf"{sense}_{{{', '.join(variables)}}}": [_sum(line) for line in lines],
        r"\text{subject to}": limits,
        r"\text{where}": [text for text in defined if text],
    }
    return [
        (rf"{head}\quad " if k == 0 else "") + f"& {text}"
        for head, texts in blocks.items()
        for k, text in enumerate(texts)
    ]
