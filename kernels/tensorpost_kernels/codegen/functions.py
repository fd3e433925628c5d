"""Transcendental functions on vectors.

libm works one number at a time, so the usual functions of float32 get formulas of our own, each good to a few ULP.
float64 goes to libm.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from .casts import cast
from .ir import (
    Operand,
    Value,
    Variable,
    alike,
    call,
    constant,
    intrinsic,
    larger,
    loop,
    multiply_add,
    select,
    smaller,
    stack_slot,
    when,
)
from .target import target
from .vectors import Pointer, any_lane

ROUNDER = 1.5 * 2**23
"""Adding this rounds a float32 below 2^22 to a whole number, ties to even, and leaves that number in the low bits."""

_PI = Fraction("3.14159265358979323846264338327950288")
_LN2 = Fraction("0.69314718055994530941723212145817657")
_SHORT_LN2 = Fraction(45426, 2**16)  # its product with an exponent is exact
_SIGN = 1 << 31


def libm(name: str, *operands: Value) -> Value:
    """A C library function of each lane."""
    [x, *_] = values = alike(*operands)
    slots = [Pointer(x.dtype, stack_slot(x.type)) for _ in values]
    for slot, value in zip(slots, values, strict=True):
        slot.store(0, value)
    for index in loop(x.lanes):
        lanes = [slot[index] for slot in slots]
        slots[0][index] = lanes[0].like(call(name + "f" * (x.dtype == "float32"), lanes[0].type, *lanes))
    return slots[0].load(0, lanes=x.lanes)


def _fit(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The coefficients of a polynomial that is close to the best one for a function over a range."""
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, domain=[low, high])
    return [float(f"{coefficient:.9g}") for coefficient in fit.convert(kind=np.polynomial.Polynomial).coef]


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total: Operand = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(x, total, coefficient)
    assert isinstance(total, Value)
    return total


def _fused(a: Operand, b: Operand, addend: Operand) -> Value:
    """`a * b + addend` with an exact product, on any processor."""
    if target().fuses:
        return multiply_add(a, b, addend)
    return cast(multiply_add(*(cast(value, "float64") for value in alike(a, b, addend))), "float32")


def _subtract_multiple(x: Value, times: Value, step: Fraction, parts: int) -> Value:
    """`x - times * step`, where `step` is held in several float32 parts so that cancellation leaves true digits."""
    for _ in range(parts):
        part = float(np.float32(step))
        x, step = _fused(times, -part, x), step - Fraction(part)
    return x


def _flip_sign(x: Value, sign_bits: Value) -> Value:
    return (x.view("uint32") ^ (sign_bits & _SIGN)).view("float32")


def _sine_or_cosine(name: str, x: Value) -> Value:
    if x.dtype == "float64":
        return libm(name, x)
    # Both are the sine of the distance to their nearest zero, with a sign that alternates from one zero to the next.
    size, phase = abs(x), 0.5 * (name == "cos")
    rounded = multiply_add(size, 1 / math.pi, -phase) + ROUNDER
    rest = _subtract_multiple(size, rounded - ROUNDER + phase, _PI, parts=3)
    square = rest * rest
    series = _polynomial(square, [(-1) ** term / math.factorial(2 * term + 1) for term in range(1, 7)])
    sine = multiply_add(rest * square, series, rest)
    sine = select(
        abs(sine) >= 1 - 2.0**-24, _flip_sign(constant(1, x.dtype, x.lanes), sine.view("uint32")), sine
    )  # cos(0) is 1
    odd = rounded.view("uint32") << 31
    result = Variable(_flip_sign(sine, ~odd if name == "cos" else odd ^ x.view("uint32")))
    too_large = size >= 2.0**18  # for three parts of pi, and for the guess at the nearest zero
    with when(any_lane(too_large)):
        result.value = select(too_large, libm(name, x), result.value)
    return result.value


def sin(x: Value) -> Value:
    return _sine_or_cosine("sin", x)


def cos(x: Value) -> Value:
    return _sine_or_cosine("cos", x)


def _split_exponential(x: Value) -> tuple[Value, Value]:
    """`power` and `excess`, such that `exp(x) = 2^power * (1 + excess)`."""
    rounded = multiply_add(x, 1 / math.log(2), ROUNDER)
    rest = _subtract_multiple(x, rounded - ROUNDER, _LN2, parts=2)
    series = _polynomial(rest, [1 / math.factorial(term) for term in range(2, 8)])
    return rounded.view("int32") - int(np.float32(ROUNDER).view(np.int32)), multiply_add(rest * rest, series, rest)


def _two_to_the(power: Value) -> Value:
    return ((power + 127) << 23).view("float32")


def exp(x: Value, factor: Operand = 1.0) -> Value:
    """`factor * exp(x)`, which stays accurate where `exp(x)` alone would be subnormal."""
    if x.dtype == "float64":
        return libm("exp", x) * factor
    power, excess = _split_exponential(smaller(170, larger(-170, x)))
    half = power >> 1  # in two steps, because 2^power itself may be out of range
    return (1 + excess) * _two_to_the(half) * factor * _two_to_the(power - half)


def raised_exp(x: Value) -> Value:
    """`2^64 * exp(x)` for `x <= 0`, which is quicker than `exp` since it is a normal number until it is 0."""
    power, excess = _split_exponential(larger(-191 * math.log(2), x))
    scale = _two_to_the(power + 64)
    return multiply_add(excess, scale, scale)


def _power_of_two_less_one(rest: Value) -> Value:
    """`2^rest - 1` within [-0.5, 0.5], with no cancellation near 0."""
    return rest * _polynomial(rest, _fit(lambda x: math.expm1(x * math.log(2)) / x, -0.5, 0.5, 5))


def flushed_exp(x: Value) -> Value:
    """`exp(x)` for `x <= 0`, or 0 where that would be subnormal. It is the quickest, for weights that add up to 1."""
    x, rounder = larger(-127 * math.log(2), x), ROUNDER + 127
    rounded = multiply_add(x, 1 / math.log(2), rounder)
    scale, rest = (rounded.view("int32") << 23).view("float32"), _fused(x, 1 / math.log(2), rounder - rounded)
    return multiply_add(_power_of_two_less_one(rest), scale, scale)


def tanh(x: Value) -> Value:
    if x.dtype == "float64":
        return libm("tanh", x)
    # A minimax fit up to 8.4. Past that it rises through 1, and is cut off there.
    x = smaller(12, larger(-12, x))
    square = x * x
    above = _polynomial(square, (1, 0.13422126, 0.0035445988, 2.1427315e-05, 1.4521294e-08))
    below = _polynomial(square, (1, 0.46755454, 0.026062889, 0.0003366235, 8.246417e-07))
    return smaller(1, larger(-1, x * above / below))


def expm1(x: Value) -> Value:
    if x.dtype == "float64":
        return libm("expm1", x)
    power, excess = _split_exponential(smaller(89, larger(-20, x)))
    half = _two_to_the(power - 1)  # 2^power itself may be out of range
    return select(abs(x) < 2.0**-25, x, multiply_add(excess, half, half - 0.5) * 2)


def sigmoid(x: Value, factor: Operand = 1.0) -> Value:
    """`factor / (1 + exp(-x))`, by an exponential that cannot overflow."""
    scaled = factor if isinstance(factor, float) else larger(-1000, factor)  # or it could outweigh the clamp in `exp`
    return select(x < 0, exp(-abs(x), scaled), factor) / (1 + exp(-abs(x)))


def log(x: Value) -> Value:
    if x.dtype == "float64":
        return libm("log", x)
    subnormal = x < 2.0**-126
    bits = select(subnormal, x * 2.0**24, x).view("int32")
    power = (bits - int(np.float32(0.5**0.5).view(np.int32))) >> 23
    excess = (bits - (power << 23)).view("float32") - 1  # the mantissa lies within a factor of sqrt(2) of 1
    ratio = excess / (excess + 2)
    square = ratio * ratio
    series = square * _polynomial(square, [2 / term for term in (3, 5, 7, 9)])
    logarithm = multiply_add(ratio, series - excess, excess)  # 2 atanh(ratio), with its leading term exact
    exponent = cast(select(subnormal, power - 24, power), "float32")
    finite = _subtract_multiple(logarithm, -exponent, _LN2, parts=2)
    return select(x > 0, select(x < math.inf, finite, x), select(x.equals(0), -math.inf, x * math.nan))


def log1p(x: Value) -> Value:
    if x.dtype == "float64":
        return libm("log1p", x)
    rounded = 1 + x
    mended = log(rounded) + (x - (rounded - 1)) / rounded  # what the sum lost, times the slope
    return select(rounded.equals(1) | x.equals(math.inf), x, select(rounded.equals(0), -math.inf, mended))


def power(x: Value, y: Value) -> Value:
    """`2^(y * log2 |x|)`, whose exponent is in float64, as the power magnifies its error."""
    x, y = alike(x, y)
    if x.dtype == "float64":
        return libm("pow", x, y)
    bits = cast(abs(x), "float64").view("int64")
    whole = cast((bits - int(np.float64(0.5**0.5).view(np.int64))).view("uint64") >> 32, "int32") >> 20
    mantissa = (bits - (cast(whole, "int64") << 52)).view("float64")  # within a factor of sqrt(2) of 1
    ratio = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(ratio * ratio, [2 / (term * math.log(2)) for term in range(1, 13, 2)])
    logarithm = select(x.equals(0), -1e300, multiply_add(ratio, series, cast(whole, "float64")))
    exponent = smaller(200, larger(-200, logarithm * cast(y, "float64")))
    nearest = intrinsic("roundeven", exponent)
    twos = nearest.changed("fptosi", "int32")
    size = (1 + _power_of_two_less_one(cast(exponent - nearest, "float32"))) * _two_to_the(twos >> 1)
    size *= _two_to_the(twos - (twos >> 1))
    is_whole, is_even = (intrinsic("floor", part).equals(part) for part in (y, 0.5 * y))
    signed = select(is_whole & ~is_even, _flip_sign(size, x.view("uint32")), size)
    result = Variable(select((x < 0) & ~is_whole, math.nan, signed))
    is_special = ~((abs(x) < math.inf) & (abs(y) < math.inf))
    with when(any_lane(is_special)):
        result.value = select(is_special, select(y.equals(0) | x.equals(1), 1, libm("pow", x, y)), result.value)
    return result.value


def erf(x: Value) -> Value:
    if x.dtype == "float64":
        return libm("erf", x)
    series = _fit(lambda square: math.erf(math.sqrt(square)) / math.sqrt(square) - 1, 0, 1, 6)
    near_zero = multiply_add(x, _polynomial(x * x, series), x)
    size = smaller(4, larger(1, abs(x)))
    exponent = _polynomial(size - 1, _fit(lambda past: math.log2(math.erfc(1 + past)), 0, 3, 9))
    rounded = exponent + (ROUNDER + 127)
    scale, rest = (rounded.view("int32") << 23).view("float32"), exponent - (rounded - (ROUNDER + 127))
    far = 1 - multiply_add(_power_of_two_less_one(rest), scale, scale)
    return select(abs(x) > 1, _flip_sign(far, x.view("uint32")), near_zero)


def _normal_tail(shifted: float) -> float:
    """The normal distribution's tail past `x` is `exp(-x^2 / 2) * t * P(t - 0.6)`, with `t = 4 / (4 + x)`."""
    x = 4 / (shifted + 0.6) - 4
    return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) / (shifted + 0.6)


def gelu(x: Value) -> Value:
    """It keeps its relative accuracy far into the negative tail, where `1 + erf` would cancel."""
    if x.dtype == "float64":
        return 0.5 * x * libm("erfc", x * -math.sqrt(0.5))
    size = smaller(16, abs(x))
    t = 4 / (4 + size)
    tail = size * t * _polynomial(t - 0.6, _fit(_normal_tail, -0.4, 0.4, 9))
    # The square is never rounded, as the exponential would magnify that. Raised by 2^64, the power stays normal.
    rounded = multiply_add(size * size, -0.5 / math.log(2), ROUNDER + 127 + 64)
    twos = rounded - (ROUNDER + 127 + 64)
    rest = multiply_add(twos, -2 * float(_LN2 - _SHORT_LN2), _fused(-size, size, twos * (-2 * float(_SHORT_LN2))))
    lowered = _polynomial(rest, _fit(lambda twice: 2.0**-64 * math.exp(twice / 2), -0.7, 0.7, 6))
    return larger(-0.0, x) - tail * (rounded.view("int32") << 23).view("float32") * lowered


def gelu_by_tanh(x: Value) -> Value:
    """`(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel. `u` is in float64, as `exp` magnifies its error."""
    wide = cast(larger(-30, smaller(30, x)), "float64")
    exact = wide * multiply_add(wide * wide, 0.044715, 1) * math.sqrt(8 / math.pi)
    rounded = cast(exact, x.dtype)
    lost = cast(exact - cast(rounded, "float64"), x.dtype)
    return sigmoid(rounded, select(x < 0, x * (1 + lost), x))
