"""Activation functions. Those that we have no operator for become chains, which run as one kernel."""

import functools
from collections.abc import Callable
from typing import Any

from tensorpost_tensors.dtypes import FLOATS

from ..builder import Builder
from ..table import translates
from ..values import Refusal, Value
from .elementwise import widened


def _rounds_once(chain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(chain)
    def translation(g: Builder, x: Value, **attrs: Any) -> Any:
        return chain(g, widened(x), **attrs).cast(x.dtype)

    return translation


@translates("Relu")
def relu(g: Builder, x: Value) -> Any:
    return g.op("relu", x) if x.dtype in FLOATS else g.op("clip", x, 0)


@translates("Gelu")
def gelu(g: Builder, x: Value, *, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise Refusal(f"the approximation {approximate!r} is not supported")
    return g.op("gelu", x, approximate=approximate == "tanh")


@translates("PRelu")
def prelu(g: Builder, x: Value, slope: Value | float) -> Any:
    return g.op("select_v2", x < 0, x * slope, x)


@translates("LeakyRelu")
@_rounds_once
def leaky_relu(g: Builder, x: Value, *, alpha: float = 0.01) -> Any:
    return prelu(g, x, alpha)


@translates("ThresholdedRelu")
@_rounds_once
def thresholded_relu(g: Builder, x: Value, *, alpha: float = 1.0) -> Any:
    return g.op("select_v2", x > alpha, x, 0)


@translates("Elu")
@_rounds_once
def elu(g: Builder, x: Value, *, alpha: float = 1.0) -> Any:
    return g.op("select_v2", x < 0, g.op("expm1", x) * alpha, x)


@translates("Selu")
@_rounds_once
def selu(g: Builder, x: Value, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Any:
    return elu(g, x, alpha=alpha) * gamma


@translates("Celu")
@_rounds_once
def celu(g: Builder, x: Value, *, alpha: float = 1.0) -> Any:
    return g.op("select_v2", x < 0, g.op("expm1", x / alpha) * alpha, x)


@translates("HardSigmoid")
@_rounds_once
def hard_sigmoid(g: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return g.op("clip", x * alpha + beta, 0, 1)


@translates("HardSwish")
@_rounds_once
def hard_swish(g: Builder, x: Value) -> Any:
    return x * hard_sigmoid(g, x, alpha=1 / 6)


@translates("Swish")
@_rounds_once
def swish(g: Builder, x: Value, *, alpha: float = 1.0) -> Any:
    return g.op("silu", x) if alpha == 1 else x * g.op("sigmoid", x * alpha)


@translates("Softplus")
@_rounds_once
def softplus(g: Builder, x: Value) -> Any:
    return g.op("relu", x) + g.op("log1p", g.op("exp", -g.op("abs", x)))  # exp(x) itself would overflow


@translates("Mish")
@_rounds_once
def mish(g: Builder, x: Value) -> Any:
    return x * g.op("tanh", softplus(g, x))


@translates("Softsign")
@_rounds_once
def softsign(g: Builder, x: Value) -> Any:
    return x / (g.op("abs", x) + 1)


@translates("Shrink")
def shrink(g: Builder, x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Any:
    real = widened(x) if x.dtype in FLOATS else x.cast("float64")
    return g.op("select_v2", real < -lambd, real + bias, g.op("select_v2", real > lambd, real - bias, 0)).cast(x.dtype)
