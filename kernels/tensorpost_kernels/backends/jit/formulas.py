"""What each elementwise operator does to one vector.

A formula takes the inputs and attributes that it names. Inputs come widened if the operator's reference gets them so,
a number attribute comes as a vector in the working type, and the result is cast to the output's dtype.
"""

from collections.abc import Callable
from functools import reduce

from ...declaration import Operator, Rule
from ...registry import OPERATORS
from . import functions
from .native.casts import cast
from .native.ir import Value, intrinsic, larger, select, smaller


def to_int8(value: Value) -> Value:
    """Round to nearest with ties to even, clip to [-128, 127], and take NaN to 0."""
    clipped = smaller(larger(select(value.is_nan(), 0, value), -128), 127)
    if value.dtype == "float32":
        return cast((clipped + functions.ROUNDER).view("int32"), "int8")
    return cast((clipped + 1.5 * 2**52).view("int64"), "int8")


def _shifted(value: Value, offset: Value | None) -> Value:
    return value if offset is None else value + cast(offset, value.dtype)


def _dequantize(x: Value, scale: Value, offset: Value | None) -> Value:
    x = cast(x, scale.dtype)
    return (x if offset is None else x - cast(offset, scale.dtype)) * scale


def _truth(value: Value) -> Value:
    return cast(value, "bool")


def _extreme(name: str, x: Value, y: Value) -> Value:
    if x.is_float:
        return intrinsic(name, x, y)  # keeps NaN, and puts -0 below 0
    return larger(x, y) if name == "maximum" else smaller(x, y)


def relu(x: Value) -> Value:
    return select(x <= 0, 0, x)  # keeps NaN


def _batch_norm(x: Value, scale: Value, bias: Value, mean: Value, variance: Value, epsilon: Value) -> Value:
    return (x - mean) * (scale / intrinsic("sqrt", variance + epsilon)) + bias


_BY_NAME: dict[str, Callable[..., Value]] = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "realdiv": lambda x, y: x / y,
    "neg": lambda x: -x,
    "muls": lambda x, var_attr: x * var_attr,
    "maximum": lambda x, y: _extreme("maximum", x, y),
    "minimum": lambda x, y: _extreme("minimum", x, y),
    "sum": lambda x: reduce(Value.__add__, x),
    "sqrt": lambda x: intrinsic("sqrt", x),
    "sin": functions.sin,
    "cos": functions.cos,
    "tanh": functions.tanh,
    "exp": lambda x: functions.exp(x),
    "log": functions.log,
    "sigmoid": lambda x: functions.sigmoid(x),
    "silu": lambda x: functions.sigmoid(x, factor=larger(-1000, x)),
    "gelu": lambda x, approximate: functions.gelu_by_tanh(x) if approximate else functions.gelu(x),
    "relu": relu,
    "less": lambda x, y: x < y,
    "greater": lambda x, y: x > y,
    "equal": lambda x, y: x.equals(y),
    "logical_not": lambda x: ~_truth(x),
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "select_v2": lambda condition, x1, x2: select(condition, x1, x2),
    "cast": lambda x: x,
    "transfer_dtype": lambda x: x,
    "quant": lambda x, input_scale, input_offset: to_int8(x * input_scale + input_offset),
    "quant_per_channel": lambda x, scale, offset: to_int8(_shifted(x / scale, offset)),
    "dequant_per_channel": _dequantize,
}

FORMULAS: dict[Operator, Rule] = {
    OPERATORS[name]: Rule(formula) for name, formula in _BY_NAME.items() if name in OPERATORS
}
