"""A problem as Python source, and a pytest file around it."""

import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.triplets import ItemTuples
from rpsa_cvx.lcfs.formulation import RealTargets
from rpsa_cvx.model.base import Function, Sum, Term, is_ready_made
from rpsa_cvx.testing.drafts import arguments_of, plain_labels

_DEFAULTS = {"margin": 1, "trace_penalty": 0, "loss": "hinge"}
_CLASSES = "  # classes, each of which becomes a column of 0 and 1"
_UNFINISHED = "  # move this to the top of a module, and import it from there"


def pytest_file(problem: Any, solver: Any, limits: dict[str, float], optimum: str) -> str:
    """A test that states the problem in full, and imports the solver."""
    writer = Writer()
    check = writer.imported("rpsa_cvx.testing", "assert_optimal")
    options = ", ".join(f"{name}={value!r}" for name, value in limits.items())
    body = f"problem = {writer.problem(problem)}\n{indent(optimum, '# ')}\n"
    body += f"{check}(problem, {writer.write(solver)}, {options})\n"
    imports = "".join(
        f"from {module} import {', '.join(sorted(names))}{_UNFINISHED * (module == '__main__')}\n"
        for module, names in sorted(writer.imports.items())
    )
    return f"{imports}\n\ndef test_counterexample():\n{indent(body, '    ')}"


@dataclass
class Writer:
    """Writes values as expressions, and gathers the imports that they need."""

    imports: dict[str, set[str]] = field(default_factory=dict)

    def problem(self, problem: Any) -> str:
        """A call of its class, with an argument on each line."""
        lines = [
            f"    {name}={self.write(value)},{_CLASSES * (name == 'Y' and value.ndim == 1)}\n"
            for name, value in arguments_of(problem).items()
            if not (np.isscalar(value) and _DEFAULTS.get(name) == value)
        ]
        return f"{self.imported('rpsa_cvx', type(problem).__name__)}(\n{''.join(lines)})"

    def write(self, value: Any) -> str:
        """An expression that gives the value back, to the last digit."""
        if sparse.issparse(value):
            return self._call("scipy.sparse", "csr_array", value.toarray())
        if isinstance(value, RealTargets):
            kind = self.imported(RealTargets.__module__, "RealTargets")
            return f"{self._call('numpy', 'array', value.tolist(), 'float')}.view({kind})"
        if isinstance(value, np.ndarray | np.generic):
            return self.write(value.tolist())
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.write, value))}]"
        if isinstance(value, ItemTuples):
            fields = value._per_row()
            if len(np.unique(value.views, axis=0)) == 1:
                fields["views"] = value.views[0]
            if (value.weights == 1).all():
                del fields["weights"]
            return self._call("rpsa_cvx", type(value).__name__, fields.pop("rows"), **fields)
        if isinstance(value, AllTriplets):
            return self._all_triplets(value)
        if isinstance(value, partial):
            return self._call("functools", "partial", value.func, *value.args, **value.keywords)
        if isinstance(value, Sum):
            terms = zip(value.weights, map(self.write, value.terms), strict=True)
            return " + ".join(term if w == 1 else f"{w!r} * {term}" for w, term in terms) or "[]"
        if isinstance(value, Function):
            return self._call("rpsa_cvx.variants", "term", value.function, value.name)
        if isinstance(value, Term) and is_ready_made(value):
            return f"{self.imported('rpsa_cvx', 'variants')}.{value!r}"
        if isinstance(value, float):
            return repr(value + 0).removesuffix(".0") if np.isfinite(value) else f"float('{value}')"
        return repr(value) if isinstance(value, int | str | None) else self._by_name(value)

    def imported(self, module: str, name: str) -> str:
        """The name, once its import is noted."""
        self.imports.setdefault(module, set()).add(name)
        return name

    def _call(self, module: str, name: str, /, *arguments: Any, **options: Any) -> str:
        given = [*map(self.write, arguments), *(f"{k}={self.write(v)}" for k, v in options.items())]
        return f"{self.imported(module, name)}({', '.join(given)})"

    def _all_triplets(self, triplets: AllTriplets) -> str:
        if triplets.labels is not None:
            edges = np.cumsum([len(y) for y in triplets.labels])[:-1]
            labels = np.split(plain_labels(triplets.labels), edges)
            return self._call("rpsa_cvx", "AllTriplets", labels)
        (block,) = triplets.anchors
        given = map(self.write, (triplets.grades(block).T, block[:2], block.rows.start))
        return f"{self.imported('rpsa_cvx', 'AllTriplets')}.graded({', '.join(given)})"

    def _by_name(self, value: Any) -> str:
        """A user's function or object. If no module holds it, the user must finish the import."""
        home = getattr(value, "__module__", None) or ""
        held = vars(sys.modules[home]) if home in sys.modules else {}
        names = [name for name, member in held.items() if member is value and name[0] != "_"]
        name = getattr(value, "__name__", "")
        if held.get(name) is not value:
            name = names[0] if names else name if name.isidentifier() else "unnamed"
        if home == "__main__":
            home = Path(held.get("__file__", "")).stem
        if held.get(name) is value and all(part.isidentifier() for part in home.split(".")):
            return self.imported(home, name)
        return self.imported("__main__", name)
