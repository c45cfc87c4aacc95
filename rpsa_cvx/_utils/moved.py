"""Where the classes and functions that released pickles name are now."""

import sys
from collections.abc import Callable
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# For each earlier module, its present one, and any names that went elsewhere.
MOVED: dict[str, tuple[str, dict[str, str]]] = {
    **{
        name: (f"data.{name}", {})
        for name in ("all_triplets", "items", "labels", "triplets", "views")
    },
    "kernels": ("estimator.kernels", {}),
    "preprocessing": ("estimator.preprocessing", {}),
    "solution": ("solving.solution", {}),
    "rpsa.losses": ("model.own", {}),
    "rpsa.terms": ("rpsa.cuts", {}),
    "terms.base": ("model.base", {}),
    "terms.own": ("model.own", {}),
    "terms.regularizers": ("model.regularizers", {}),
    "terms.losses": (
        "model.losses",
        {
            "SmoothLoss": "model.own:SmoothLoss",
            "_logistic": "model.losses:Logistic.value",
            "_logistic_derivative": "model.losses:Logistic.derivative",
            "_logistic_conjugate": "model.losses:Logistic.conjugate",
            "_logistic_in_cvxpy": "variants:logistic",
        },
    ),
    "rpsa.cuts": ("", {"Split": "_utils.moved:_Split"}),
    "lcfs.formulation": ("", {"Multipliers": "_utils.moved:_Multipliers"}),
    "data.names": ("", {"Roster": "_utils.moved:_Roster", "_Naming": "_utils.moved:_Naming"}),
    "variants": ("", {"_trace_at_most": "_utils.moved:_trace_at_most"}),
}


def finder(module: str) -> Callable[[str], Any]:
    """The ``__getattr__`` of a module in the table."""
    present, names = MOVED[module.removeprefix("rpsa_cvx.")]

    def find(name: str) -> Any:
        if name not in names and (name.startswith("__") or not present):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return resolve_name("rpsa_cvx." + names.get(name, f"{present}:{name}"))

    return find


def keep_old_paths() -> None:
    """Let pickle find each module that is gone, without loading anything until then."""
    for name in (f"rpsa_cvx.{old}" for old, (present, _) in MOVED.items() if present):
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name])["__getattr__"] = finder(name)


class _Split(dict[str, Any]):
    """RPSA's dual point, when the other terms' multipliers had no names."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(
            loss=state["triplets"], **{f"term {k}": Y for k, Y in enumerate(state["terms"])}
        )


class _Multipliers:
    """The same for LCFS."""

    def __new__(cls, fit: Any, trace_norm: Any, terms: Any) -> Any:
        return {"fit": fit, "trace_norm": trace_norm} | {
            f"term {k}": Y for k, Y in enumerate(terms)
        }


class _Roster:
    """The items of a ``Views``, which reads these attributes on loading."""


class _Naming:
    """A roster's identifiers, if all items have one."""

    def __new__(cls, owner: str, names: Any, has_name: Any) -> Any:
        return names if has_name.all() else None


def _trace_at_most(bound: Any, A: Any) -> Any:
    return resolve_name("rpsa_cvx.variants:trace_at_most")(bound)(A)
