"""The usual type variables. Within one operator, tensors with the same alias share a dtype."""

from typing import Annotated

from tensorpost_tensors.dtypes import ALL, FLOATS, INTEGERS, Array, working

from ..declaration import Derived, OneOf

Anything = Annotated[Array, OneOf(ALL)]
Number = Annotated[Array, OneOf(FLOATS + INTEGERS)]
Float = Annotated[Array, OneOf(FLOATS)]
Integer = Annotated[Array, OneOf(INTEGERS)]
Bool = Annotated[Array, OneOf(("bool",))]

Converted = Annotated[Array, Derived(lambda out_dtype: out_dtype)]
"""Has the dtype that the attribute `out_dtype` names."""
Working = Annotated[Array, Derived(lambda x: working(x))]
"""Has the type in which the input `x` is computed: float64 for float64, and otherwise float32."""
