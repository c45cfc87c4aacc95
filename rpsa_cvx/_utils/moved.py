"""The earlier paths of modules. A pickle names the module that a class was in when it was made."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

MOVED = {
    "all_triplets": "data.all_triplets",
    "items": "data.items",
    "kernels": "estimator.kernels",
    "labels": "data.labels",
    "preprocessing": "estimator.preprocessing",
    "rpsa.losses": "terms.losses",
    "rpsa.terms": "rpsa.cuts",
    "solution": "solving.solution",
    "triplets": "data.triplets",
    "views": "data.views",
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that look through all modules must not import them
            raise AttributeError(name)
        return getattr(import_module(f"rpsa_cvx.{MOVED[self.__name__.partition('.')[2]]}"), name)


def keep_old_paths() -> None:
    """Make each earlier path importable, without loading its module until it is used."""
    sys.modules.update({f"rpsa_cvx.{old}": _Moved(f"rpsa_cvx.{old}") for old in MOVED})
