"""What each elementwise operator does to one vector.

A formula takes the inputs and attributes that it names. 16-bit floats come widened, a number attribute comes as a
vector in the working type, and the result is cast to the output's dtype.
"""

import math
from collections.abc import Callable
from functools import partial

from tensorpost_tensors.dtypes import FLOATS, NUMPY

from .. import operators as _operators  # noqa: F401
from ..core.binding import Call, each
from ..core.declaration import Operator, Rule
from ..core.registry import OPERATORS
from . import functions, quantization
from .casts import cast
from .ir import Value, alike, compute, intrinsic, larger, multiply_add, select, smaller

_MOST_LIST_OPERANDS = 64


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


def _sum(terms: list[Value]) -> Value:
    """In pairs, so that the error grows with the logarithm of their number."""
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]


def _descend(param: Value, grad: Value, learning_rate: Value) -> Value:
    return multiply_add(-cast(learning_rate, param.dtype), grad, param)


def _keeping_nan_at_minus_infinity(x: Value, result: Value) -> Value:
    """An activation of the form `x * gate(x)` is infinity times 0 there."""
    return select(x.equals(-math.inf), math.nan, result)


def _gelu(x: Value, approximate: bool) -> Value:
    return _keeping_nan_at_minus_infinity(x, functions.gelu_by_tanh(x) if approximate else functions.gelu(x))


def relu(x: Value) -> Value:
    return select(x <= 0, 0, x)  # keeps NaN


def _batch_norm(x: Value, scale: Value, bias: Value, mean: Value, variance: Value, epsilon: Value) -> Value:
    return (x - mean) * (scale / intrinsic("sqrt", variance + epsilon)) + bias


def _abs(x: Value) -> Value:
    return abs(x) if x.is_float else select(x < 0, -x, x)


def _clip(x: Value, low: Value | None, high: Value | None) -> Value:
    raised = x if low is None else larger(low, x)
    return raised if high is None else smaller(high, raised)


def _divide(opcode: str, x: Value, y: Value) -> Value:
    """The processor stops at a divisor of 0, and at the lowest integer over -1, so both divide by 1 instead."""
    x, y = alike(x, select(y.equals(0) | y.equals(-1 if y.is_signed else 0), 1, y))
    return x.like(compute(f"{'s' if x.is_signed else 'u'}{opcode} {x}, {y.name}"))


def _div(x: Value, y: Value) -> Value:
    quotient = _divide("div", x, y)
    return select(y.equals(0), 0, select(y.equals(-1), -x, quotient) if x.is_signed else quotient)


def _mod(x: Value, y: Value, truncate: bool) -> Value:
    rest = functions.libm("fmod", x, y) if x.is_float else _divide("rem", x, y)
    if truncate:
        return rest
    rest = select(rest.differs(0) & ((rest < 0) ^ (y < 0)), rest + y, rest)
    return intrinsic("copysign", rest, y) if x.is_float else rest


def _shift(x: Value, y: Value, *, left: bool) -> Value:
    """LLVM defines no shift by the whole width or more."""
    last = 8 * NUMPY[x.dtype].itemsize - 1
    is_within = (y >= 0) & (y <= last)
    count = select(is_within, y, last)
    shifted = x << count if left else x >> count
    return shifted if x.is_signed and not left else select(is_within, shifted, 0)


def _of_x(function: Callable[[str, Value], Value], name: str, x: Value) -> Value:
    return function(name, x)


_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "roundeven"}
_RARE = ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")

_BY_NAME: dict[str, Callable[..., Value]] = {
    **{name: partial(_of_x, intrinsic, own) for name, own in _ROUNDINGS.items()},
    **{name: partial(_of_x, functions.libm, name) for name in _RARE},
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "realdiv": lambda x, y: x / y,
    "neg": lambda x: -x,
    "muls": lambda x, var_attr: x * var_attr,
    "maximum": lambda x, y: _extreme("maximum", x, y),
    "minimum": lambda x, y: _extreme("minimum", x, y),
    "clip": _clip,
    "abs": _abs,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "div": _div,
    "mod": _mod,
    "bitwise_and": lambda x, y: x & y,
    "bitwise_or": lambda x, y: x | y,
    "bitwise_xor": lambda x, y: x ^ y,
    "bitwise_not": lambda x: ~x,
    "shift_left": lambda x, y: _shift(x, y, left=True),
    "shift_right": lambda x, y: _shift(x, y, left=False),
    "sum": lambda x: _sum(x),
    "sqrt": lambda x: intrinsic("sqrt", x),
    "sin": functions.sin,
    "cos": functions.cos,
    "tanh": functions.tanh,
    "exp": lambda x: functions.exp(x),
    "expm1": functions.expm1,
    "log": functions.log,
    "log1p": functions.log1p,
    "pow": functions.power,
    "erf": functions.erf,
    "sigmoid": lambda x: functions.sigmoid(x),
    "silu": lambda x: _keeping_nan_at_minus_infinity(x, functions.sigmoid(x, factor=x)),
    "gelu": _gelu,
    "relu": relu,
    "relu_grad": lambda out, out_grad: select(out > 0, out_grad, 0),
    "batch_norm": _batch_norm,
    "sgd": _descend,
    "less": lambda x, y: x < y,
    "greater": lambda x, y: x > y,
    "equal": lambda x, y: x.equals(y),
    "less_equal": lambda x, y: x <= y,
    "greater_equal": lambda x, y: x >= y,
    "not_equal": lambda x, y: x.differs(y),
    "is_nan": lambda x: x.is_nan(),
    "logical_not": lambda x: ~_truth(x),
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "select_v2": lambda condition, x1, x2: select(condition, x1, x2),
    "cast": lambda x: x,
    "transfer_dtype": lambda x: x,
    "quant": lambda x, input_scale, input_offset: to_int8(x * input_scale + input_offset),
    "quant_per_channel": lambda x, scale, offset: to_int8(_shifted(x / scale, offset)),
    "dequant_per_channel": _dequantize,
    "quantize_linear": quantization.quantize,
    "dequantize_linear": quantization.dequantize,
}

FORMULAS: dict[Operator, Rule] = {OPERATORS[name]: Rule(formula) for name, formula in _BY_NAME.items()}

MOVES_BITS = ("select_v2", "cast", "transfer_dtype")
"""These get 16-bit floats as they are, since widening would change a signalling NaN."""


def declined(call: Call) -> str | None:
    """Why its formula does not serve a call, if it does not."""
    if len(call.tensors) > _MOST_LIST_OPERANDS and max(map(len, map(each, call.inputs.values()))) > _MOST_LIST_OPERANDS:
        return f"it takes lists of at most {_MOST_LIST_OPERANDS} tensors"
    if "grad_rows" in call.inputs or call.attrs.get("multi_precision"):
        return "it takes only a dense gradient, without multi_precision"
    if call.operator.name == "pow" and call.inputs["x"].dtype not in FLOATS:
        return "it takes only floats"
    return quantization.declined(call)
