"""Small questions that patterns ask of the nodes behind a value."""

import math
from collections.abc import Iterator

from tensorpost_tensors.dtypes import HALVES, is_float

from ..values import Node, Value


def number(value: Value, beside: Value) -> float | None:
    """The one float that a constant holds, if its shape cannot change that of the operand `beside` it."""
    if value.constant is None or value.constant.size != 1 or not is_float(value.dtype):
        return None
    return float(value.constant.item()) if value.rank <= len(beside.dims or ()) else None


def is_near(found: float | None, wanted: float, like: Value) -> bool:
    """Whether a constant is `wanted`, as well as the dtype of `like` can write it."""
    tolerance = {"float16": 2**-10, "bfloat16": 2**-7, "float64": 2**-51}.get(like.dtype, 2**-22)
    return found is not None and math.isclose(found, wanted, rel_tol=tolerance)


def operands(value: Value, operator: str) -> Iterator[tuple[Value, Value]]:
    """If that operator made the value, its two operands in both orders."""
    if node := value.made_by(operator):
        yield from either_way(node)


def either_way(node: Node) -> Iterator[tuple[Value, Value]]:
    x, y = node.operands
    yield from ((x, y), (y, x))


def source(value: Value, *operators: str) -> Value | None:
    """If one of these operators made the value, its first input."""
    node = value.made_by(*operators)
    return node.operands[0] if node else None


def scaled(value: Value) -> tuple[Value, float]:
    """The value as another times a number, which is 1 if it is no such product."""
    for x, y in operands(value, "mul"):
        if (factor := number(y, x)) is not None:
            return x, factor
    if (node := value.made_by("realdiv")) and (divisor := number(node.operands[1], node.operands[0])):
        return node.operands[0], 1 / divisor
    return value, 1.0


def shifted(value: Value) -> tuple[Value, float | None]:
    """The value as another plus a number, if it is such a sum."""
    return next(((x, term) for x, y in operands(value, "add") if (term := number(y, x)) is not None), (value, None))


def unwidened(value: Value) -> Value:
    """The 16-bit float from which a float32 value was cast, or else the value."""
    narrow = source(value, "cast")
    return narrow if narrow and narrow.dtype in HALVES and value.dtype == "float32" else value
