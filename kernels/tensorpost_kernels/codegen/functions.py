"""Transcendental functions on vectors.

libm works one number at a time, so float32 gets polynomials of our own, each good to 3 ULP or so. float64 goes to libm.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ..runtime.machine import cpu
from .casts import cast
from .ir import (
    Operand,
    Value,
    Variable,
    alike,
    call,
    constant,
    larger,
    loop,
    multiply_add,
    select,
    smaller,
    stack_slot,
    when,
)
from .vectors import Pointer, any_lane

ROUNDER = 1.5 * 2**23
"""Adding this rounds a float32 below 2^22 to a whole number, ties to even, and leaves that number in the low bits."""

_PI = Fraction("3.14159265358979323846264338327950288")
_LN2 = Fraction("0.69314718055994530941723212145817657")
_SIGN = 1 << 31


def libm(name: str, x: Value) -> Value:
    """A C library function of each lane."""
    lanes = Pointer(x.dtype, stack_slot(x.type))
    lanes.store(0, x)
    for index in loop(x.lanes):
        lane = lanes[index]
        lanes[index] = lane.like(call(name + "f" * (x.dtype == "float32"), lane.type, lane))
    return lanes.load(0, lanes=x.lanes)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total: Operand = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(x, total, coefficient)
    assert isinstance(total, Value)
    return total


def _fused(a: Operand, b: Operand, addend: Operand) -> Value:
    """`a * b + addend` with an exact product, on any processor."""
    if cpu().has("fma") or cpu().isa == "NEON":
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


def tanh(x: Value) -> Value:
    if x.dtype == "float64":
        return libm("tanh", x)
    power, excess = _split_exponential(2 * smaller(10, abs(x)))
    scale = _two_to_the(power)
    grown = multiply_add(excess, scale, scale - 1)  # exp(2x) - 1, with no cancellation near 0
    return _flip_sign(grown / (grown + 2), x.view("uint32"))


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


def _fit_normal_tail() -> list[float]:
    """The normal distribution's tail past `x` is `exp(-x^2 / 2) * t * P(t - 0.6)`, with `t = 4 / (4 + x)`."""

    def target(shifted: float) -> float:
        x = 4 / (shifted + 0.6) - 4
        return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) / (shifted + 0.6)

    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(target), 9, domain=[-0.4, 0.4])
    return [float(f"{coefficient:.9g}") for coefficient in fit.convert(kind=np.polynomial.Polynomial).coef]


def gelu(x: Value) -> Value:
    if x.dtype == "float64":
        return 0.5 * x * libm("erfc", x * -math.sqrt(0.5))
    size = smaller(16, abs(x))
    t = 4 / (4 + size)
    square = size * size
    tail = size * t * _polynomial(t - 0.6, _fit_normal_tail())
    # The exponential would magnify the rounding of the square, so that is put back as a factor.
    tail = raised_exp(-0.5 * square) * multiply_add(0.5 * _fused(-size, size, square), tail, tail) * 2.0**-64
    return select(x < 0, -tail, x - tail)


def gelu_by_tanh(x: Value) -> Value:
    """`(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel. `u` is in float64, as `exp` magnifies its error."""
    wide = cast(larger(-30, smaller(30, x)), "float64")
    exact = wide * multiply_add(wide * wide, 0.044715, 1) * math.sqrt(8 / math.pi)
    rounded = cast(exact, x.dtype)
    lost = cast(exact - cast(rounded, "float64"), x.dtype)
    return sigmoid(rounded, select(x < 0, x * (1 + lost), x))
