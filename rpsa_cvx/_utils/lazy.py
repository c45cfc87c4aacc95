"""Modules that are imported only when they are first used."""

from importlib import import_module
from types import ModuleType
from typing import Any


class LazyModule(ModuleType):
    """Stands for the module ``name``, without entering it in ``sys.modules`` before its use."""

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # tools that look through all modules must not import it
            raise AttributeError(attribute)
        return getattr(import_module(self.__name__), attribute)


cp: Any = LazyModule("cvxpy")  # it takes a second to load, and the fast solvers do not need it
