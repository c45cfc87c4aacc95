"""The subgradient of a cvxpy expression, by reverse-mode differentiation.

cvxpy's own ``grad`` multiplies out whole Jacobians, and builds each affine atom's anew at every
call. On a million margins that is most of a cutting plane's time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp


class NoSubgradientError(Exception):
    """cvxpy has none for an atom at its present arguments."""


class Slopes:
    """It keeps the Jacobians that never change, so the expressions must outlive it."""

    def __init__(self) -> None:
        self._fixed: dict[int, list[tuple[Any, Any]]] = {}

    def __call__(self, node: Any, weights: Array) -> Iterator[tuple[Any, Array]]:
        """Each use of a variable, with its slopes in ``<weights, node>``, flat in Fortran order."""
        if isinstance(node, cp.Variable):
            yield node, weights
        elif weights.any() and not node.is_constant():
            for argument, jacobian in self._fixed.get(id(node)) or self._jacobians(node):
                yield from self(argument, jacobian @ weights)

    def _jacobians(self, node: Any) -> list[tuple[Any, Any]]:
        """Those of one atom alone, from a copy of it whose arguments are variables."""
        if isinstance(node, cp.atoms.atom.Atom):
            given = {id(a): (a, cp.Variable(a.shape)) for a in node.args if not a.is_constant()}
            for argument, variable in given.values():
                variable.save_value(np.asarray(argument.value))
            alone = node.copy([given[id(a)][1] if id(a) in given else a for a in node.args])
        else:
            given, alone = {id(v): (v, v) for v in node.variables()}, node
        try:
            gradients = alone.grad
        except NotImplementedError as error:
            raise NoSubgradientError from error
        found = []
        for argument, variable in given.values():
            if (jacobian := gradients[variable]) is None:
                raise NoSubgradientError
            jacobian = jacobian if sparse.issparse(jacobian) else np.asarray(jacobian)
            found.append((argument, jacobian.reshape(variable.size, -1)))
        if alone.is_affine() and not alone.parameters():
            self._fixed[id(node)] = found
        return found
