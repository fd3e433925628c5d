"""The usual type variables. Within one operator, tensors with the same alias share a dtype."""

from typing import Annotated

from tensorpost_tensors.dtypes import (
    ALL,
    EVERY,
    FLOATS,
    HALVES,
    INTEGERS,
    NAMES,
    Array,
    convert,
    is_float,
    widen,
    working,
)

from ..core.declaration import Derived, OneOf

Anything = Annotated[Array, OneOf(ALL)]
Movable = Annotated[Array, OneOf(EVERY)]
"""Any dtype, even a narrow one: for an operator that only moves or converts values."""
Number = Annotated[Array, OneOf(FLOATS + INTEGERS)]
Float = Annotated[Array, OneOf(FLOATS)]
FloatOrLong = Annotated[Array, OneOf((*FLOATS, "int32", "int64"))]
Integer = Annotated[Array, OneOf(INTEGERS)]
Bool = Annotated[Array, OneOf(("bool",))]

Converted = Annotated[Array, Derived(lambda out_dtype: out_dtype)]
"""Has the dtype that the attribute `out_dtype` names."""
Working = Annotated[Array, Derived(lambda x: working(x))]
"""Has the type in which the input `x` is computed: float64 for float64, and otherwise float32."""
Parameter = Annotated[Array, Derived(lambda x: (x, "float32") if x in HALVES else x)]
"""Has the dtype of the input `x`, or float32 beside a 16-bit `x`."""


def wide(array: Array) -> Array:
    """Floats as float64, in which the references add. Integers stay integers, and wrap."""
    return convert(array, "float64") if is_float(NAMES[array.dtype]) else widen(array)
