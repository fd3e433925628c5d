"""Arithmetic, comparisons, logic and bits."""

import functools
import math
from typing import Any

from tensorpost_tensors.dtypes import FLOATS, HALVES, NARROW

from ..builder import Builder
from ..files import dtype_of
from ..table import translates
from ..values import Refusal, Value

_SAME_NAME = """
    Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Erf Exp Expm1 Floor Greater Less Log Log1p Mul Neg
    Round Sigmoid Sign Sin Sinh Sqrt Sub Tan Tanh
""".split()  # noqa: SIM905
_DIRECT = {name: name.lower() for name in _SAME_NAME} | {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Det": "det",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Not": "logical_not",
    "Or": "logical_or",
    "Where": "select_v2",
    "Xor": "not_equal",
}
_FOLDED = {"Max": "maximum", "Min": "minimum", "Sum": "add"}


def _direct(name: str, g: Builder, *inputs: Value) -> Any:
    return g.op(name, *inputs)


def _folded(name: str, g: Builder, *inputs: Value) -> Value:
    return functools.reduce(functools.partial(g.op, name), inputs)


for _table, _translation in ((_DIRECT, _direct), (_FOLDED, _folded)):
    for _op_type, _name in _table.items():
        translates(_op_type)(functools.partial(_translation, _name))


def widened(x: Value) -> Value:
    """Floats of 16 bits or fewer as float32, so that a node which takes several steps rounds only once."""
    return x.cast("float32") if x.dtype in (*HALVES, *NARROW) else x


@translates("Mean")
def mean(g: Builder, *terms: Value) -> Value:
    return (_folded("add", g, *map(widened, terms)) / len(terms)).cast(terms[0].dtype)


@translates("Div")
def div(g: Builder, x: Value, y: Value) -> Value:
    return x / y


@translates("Reciprocal")
def reciprocal(g: Builder, x: Value) -> Value:
    return 1 / x


@translates("Mod")
def mod(g: Builder, x: Value, y: Value, *, fmod: int = 0) -> Any:
    return g.op("mod", x, y, truncate=fmod)


@translates("Pow")
def power(g: Builder, x: Value, y: Value | float) -> Any:
    y = y if isinstance(y, Value) else g.constant(y)
    if y.constant is not None and y.constant.size == 1 and (y.rank == 0 or y.rank <= len(x.dims or ())):
        match float(y.constant.item()):
            case 1:
                return x
            case 2:
                return x * x
            case 3 if x.dtype not in HALVES:
                return x * x * x
            case 0.5 if x.dtype in FLOATS:
                return g.op("sqrt", x)
            case -0.5 if x.dtype in ("float32", "float64"):
                return 1 / g.op("sqrt", x)
    floats = [value.dtype in FLOATS for value in (x, y)]
    both: Any = (
        x.dtype if x.dtype == y.dtype else widened(x).dtype if all(floats) else "float64" if any(floats) else "int64"
    )
    return g.op("pow", x.cast(both), y.cast(both)).cast(x.dtype)


@translates("Clip")
def clip(g: Builder, x: Value, min: Value | float | None = None, max: Value | float | None = None) -> Any:
    bounds = (bound.reshape([]) if isinstance(bound, Value) and bound.dims else bound for bound in (min, max))
    return g.op("clip", x, *bounds)


@translates("IsNaN")
def is_nan(g: Builder, x: Value) -> Any:
    return g.op("is_nan", x if x.dtype in FLOATS else widened(x))


@translates("IsInf")
def is_inf(g: Builder, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    if detect_negative and detect_positive:
        return g.op("equal", g.op("abs", widened(x)), math.inf)
    return g.op("equal", widened(x), math.inf if detect_positive else -math.inf if detect_negative else math.nan)


@translates("BitShift")
def bit_shift(g: Builder, x: Value, y: Value, *, direction: str) -> Any:
    if direction not in ("LEFT", "RIGHT"):
        raise Refusal(f"the direction must be 'LEFT' or 'RIGHT', but is {direction!r}")
    return g.op(f"shift_{direction.lower()}", x, y)


@translates("BitCast")
def bit_cast(g: Builder, x: Value, *, to: int) -> Any:
    return g.op("bitcast", x, out_dtype=dtype_of(to))
