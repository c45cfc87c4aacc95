"""Eight float64 numbers that numba keeps in vector registers.

An embedding has a few dozen dimensions at most. The compiler's own vectoriser is made for long
loops and leaves such short ones scalar, so the loops over triplets say explicitly that they step
eight columns at a time. LLVM maps that onto whatever vector instructions the processor has.
A matrix may also be stored in float32, and is then widened as it is read.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from rpsa_cvx._utils.checks import Array

intrinsic: Any = extending.intrinsic  # it hides the first argument, which mypy cannot follow

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def zeros(n_rows: int, n_columns: int, dtype: Any = np.float64) -> Array:
    """Zeros with the columns rounded up to whole lanes, and each row on its own cache lines."""
    n_columns += -n_columns % WIDTH
    buffer = np.zeros(n_rows * n_columns + WIDTH, dtype)
    skip = -buffer.ctypes.data // buffer.itemsize % WIDTH
    return buffer[skip : skip + n_rows * n_columns].reshape(n_rows, n_columns)


class Scratch:
    """:func:`zeros` in the memory of the last call, since fresh pages are slow to come by."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Any, ...], Array] = {}

    def __call__(self, *request: Any) -> Array:
        if request in self._kept:
            self._kept[request].fill(0)
        else:
            self._kept.clear()
            self._kept[request] = zeros(*request)
        return self._kept[request]


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], array, arguments[1:3])
    return builder.bitcast(first, _stored(context, signature).as_pointer())


def _stored(context: Any, signature: Any) -> Any:
    return ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH)


def _read(builder: Any, address: Any) -> Any:
    return builder.fpext(builder.load(address, align=4), _VECTOR)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """``matrix[row, column:column + 8]`` of a matrix from :func:`zeros`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _read(builder, _address(context, builder, signature, arguments))

    return _lanes(matrix, types.intp, types.intp), emit


@intrinsic
def add_to(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """``matrix[row, column:column + 8] += lanes``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        updated = builder.fadd(_read(builder, address), arguments[3], flags=["contract"])
        builder.store(builder.fptrunc(updated, _stored(context, signature)), address, align=4)

    return types.void(matrix, types.intp, types.intp, _lanes), emit


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(_VECTOR, None)
        for lane in range(WIDTH):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), emit


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(
            builder.module, kind, "llvm.vector.reduce.fadd.v8f64"
        )
        return builder.call(reduce, [ir.DoubleType()(-0.0), arguments[0]], fastmath=["reassoc"])

    return types.float64(_lanes), emit


def _define(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _lanes(_lanes, _lanes), emit

    # No annotations here: numba requires the same signature as the lambda's.
    overload(python_operator)(
        lambda left, right: (lambda left, right: apply(left, right)) if left == _lanes else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
