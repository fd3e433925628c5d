"""NumPy emulations of fused kernels. Each computes in float32, and has a few sound forms and some planted faults."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import Array, DType, convert

_EPSILON = np.float32(1e-5)


@dataclass(frozen=True)
class Kernel:
    """A `fused` kernel rounds only the factors of products to `dtype`, and one in `steps` rounds every step."""

    dtype: DType
    form: str = "fused"
    fault: str = ""
    tile: int = 32

    def has(self, fault: str) -> bool:
        return self.fault == fault

    def stored(self, values: Array) -> Array:
        return convert(np.asarray(values, np.float32), self.dtype).astype(np.float32)

    def step(self, values: Array) -> Array:
        return self.stored(values) if self.form == "steps" else values

    def running(self, values: Array) -> Array:
        """A running sum, which a fault keeps in 16 bits."""
        narrow: DType = "bfloat16" if self.dtype == "float32" else self.dtype
        return convert(values, narrow).astype(np.float32) if self.has("a 16-bit running sum") else values

    def tiles(self, count: int) -> list[slice]:
        end = (
            count - 1
            if self.has("a dropped term")
            else count // self.tile * self.tile
            if self.has("a dropped tail")
            else count
        )
        return [slice(start, min(start + self.tile, end)) for start in range(0, end, self.tile)]

    def product(self, x: Array, y: Array) -> Array:
        x, y = self.stored(x), self.stored(y)
        if self.form == "tf32" or self.has("factors cut to tf32"):
            x, y = ((np.ascontiguousarray(each).view(np.uint32) & 0xFFFFE000).view(np.float32) for each in (x, y))
        total = x[..., :0] @ y[..., :0, :]
        for tile in self.tiles(x.shape[-1]):
            total = self.running(total + x[..., tile] @ y[..., tile, :])
        return self.step(total)

    def mean(self, rows: Array) -> Array:
        total = np.zeros((), np.float32)
        for tile in self.tiles(rows.shape[-1]):
            total = self.running(total + rows[..., tile].sum(-1, keepdims=True))
        padded = -(-rows.shape[-1] // self.tile) * self.tile
        return total / np.float32(
            padded if self.has("padding that counts") else rows.shape[-1] - self.has("n - 1 for n")
        )

    def inverse_root(self, square: Array) -> Array:
        return 1 / (np.sqrt(square) + _EPSILON if self.has("epsilon outside the root") else np.sqrt(square + _EPSILON))

    def silu(self, x: Array) -> Array:
        return self.step(x / (1 + np.exp(-x * np.float32(1.702 if self.has("the wrong activation") else 1))))


def _scores(kernel: Kernel, q: Array, k: Array, causal: bool) -> Array:
    scale = np.float32((q.shape[-1] * (2 if kernel.has("the wrong scale") else 1)) ** -0.5)
    scores = kernel.step(kernel.step(q @ k.mT) * scale)
    seen = np.tri(scores.shape[-2], scores.shape[-1], k=kernel.has("a mask that is off by one"), dtype=bool)
    return np.where(seen, scores, -np.inf) if causal else scores


def _for_each_head(kernel: Kernel, q: Array, shared: Array) -> Array:
    heads, groups = np.arange(q.shape[1]), shared.shape[1]
    return shared[:, heads % groups if kernel.has("the wrong head") else heads // (len(heads) // groups)]


def attention(kernel: Kernel, q: Array, k: Array, v: Array, *, causal: bool) -> dict[str, Array]:
    """Flash attention, with a running maximum. In `steps`, the softmax is stored whole."""
    scores, v = _scores(kernel, q, _for_each_head(kernel, q, k), causal), _for_each_head(kernel, q, v)
    if kernel.form == "steps" and not kernel.fault:
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return {"out": kernel.product(powers / powers.sum(-1, keepdims=True), v)}
    top, mass, total = np.float32(-1e30), np.zeros((), np.float32), np.zeros((), np.float32)
    for tile in kernel.tiles(scores.shape[-1]):
        new_top = np.maximum(top, scores[..., tile].max(-1, keepdims=True))
        powers, shrink, top = np.exp(scores[..., tile] - new_top), np.exp(top - new_top), new_top
        mass = kernel.running(mass * shrink + powers.sum(-1, keepdims=True))
        total = kernel.running(
            total * (1 if kernel.has("no rescaling") else shrink) + kernel.stored(powers) @ v[..., tile, :]
        )
    if kernel.has("padding that counts") and not causal:
        mass = mass + -scores.shape[-1] % kernel.tile * np.exp(-top)
    return {"out": total / mass}


def attention_grad(kernel: Kernel, q: Array, k: Array, v: Array, out_grad: Array, *, causal: bool) -> dict[str, Array]:
    out = kernel.stored(attention(Kernel(kernel.dtype, tile=kernel.tile), q, k, v, causal=causal)["out"])
    keys, values = _for_each_head(kernel, q, k), _for_each_head(kernel, q, v)
    scores = _scores(kernel, q, keys, causal)
    top = scores.max(-1, keepdims=True)
    weights = kernel.step(np.exp(scores - (top + np.log(np.exp(scores - top).sum(-1, keepdims=True)))))
    centre = 0 if kernel.has("a missing term") else (out_grad * out).sum(-1, keepdims=True)
    scores_grad = weights * (kernel.step(out_grad @ values.mT) - centre) * np.float32(q.shape[-1] ** -0.5)

    def by_group(grads: Array) -> Array:
        return np.asarray(grads.reshape(*k.shape[:2], -1, *grads.shape[2:]).sum(2))

    return {
        "query_grad": kernel.product(scores_grad, keys),
        "key_grad": by_group(kernel.product(scores_grad.mT, q)),
        "value_grad": by_group(kernel.product(weights.mT, out_grad)),
    }


def _normal(kernel: Kernel, x: Array, statistics_of: Array) -> Array:
    return kernel.step(x * kernel.inverse_root(kernel.mean(statistics_of * statistics_of)))


def add_rms_norm(kernel: Kernel, x: Array, residual: Array, scale: Array) -> dict[str, Array]:
    total = kernel.step(x + residual)
    return {"out": _normal(kernel, total, x if kernel.has("stale statistics") else total) * scale, "sum": total}


def rms_norm_grad(kernel: Kernel, x: Array, out_grad: Array, scale: Array) -> dict[str, Array]:
    inverse = kernel.inverse_root(kernel.mean(x * x))
    normal, incoming = kernel.step(x * inverse), kernel.step(out_grad * scale)
    along = 0 if kernel.has("a missing term") else normal * kernel.mean(incoming * normal)
    return {"x_grad": (incoming - along) * inverse, "scale_grad": kernel.step(out_grad * normal).sum(0)}


def rotary(kernel: Kernel, x: Array, cos: Array, sin: Array) -> dict[str, Array]:
    if kernel.has("the next position"):
        cos, sin = np.roll(cos, -1, 0), np.roll(sin, -1, 0)
    sin = -sin if kernel.has("the wrong sign") else sin
    a, b = (x[..., ::2], x[..., 1::2]) if kernel.has("the wrong pairs") else np.split(x, 2, -1)
    a_cos, b_sin, a_sin, b_cos = map(kernel.step, (a * cos, b * sin, a * sin, b * cos))
    return {"out": np.concatenate([a_cos - b_sin, a_sin + b_cos], -1)}


def swiglu(kernel: Kernel, gate: Array, up: Array) -> dict[str, Array]:
    gate, up = (up, gate) if kernel.has("swapped operands") else (gate, up)
    return {"out": kernel.silu(gate) * up}


def gated_mlp(kernel: Kernel, x: Array, w_gate: Array, w_up: Array, w_down: Array) -> dict[str, Array]:
    hidden = swiglu(kernel, kernel.product(x, w_gate), kernel.product(x, w_up))["out"]
    return {"out": kernel.product(hidden, w_down)}


def chain(kernel: Kernel, x: Array, *weights: Array) -> dict[str, Array]:
    """A fault lies in one product alone."""
    for place, weight in enumerate(weights):
        x = (kernel if place == 1 else Kernel(kernel.dtype, kernel.form, tile=kernel.tile)).product(x, weight)
    return {"out": x}


def norm_then_product(kernel: Kernel, x: Array, scale: Array, bias: Array, w: Array) -> dict[str, Array]:
    centred = x - kernel.mean(x)
    normal = _normal(kernel, centred, x if kernel.has("stale statistics") else centred)
    return {"out": kernel.product(normal * scale + (0 if kernel.has("a missing term") else bias), w)}


def relu_backward(kernel: Kernel, x: Array, w1: Array, w2: Array, out_grad: Array) -> dict[str, Array]:
    slope = np.where(kernel.product(x, w1) > 0, 1, np.float32(0.1 if kernel.has("the wrong activation") else 0))
    hidden_grad = kernel.product(out_grad, w2.T) * slope.astype(np.float32)
    return {"x_grad": kernel.product(hidden_grad, w1.T), "w1_grad": kernel.product(x.T, hidden_grad)}


def hopper_fp8(x: Array, y: Array) -> Array:
    """`x @ y` as Hopper's tensor cores add FP8 products: 32 at a time, each cut 13 bits below the largest exponent."""
    total = np.zeros((len(x), y.shape[1]))
    for start in range(0, len(y), 32):
        left, right = x[:, start : start + 32, None].astype(np.float64), y[None, start : start + 32]
        exponents = np.where(left * right == 0, -99, np.frexp(left)[1] + np.frexp(right)[1] - 2).max(1)
        last = np.ldexp(1.0, np.maximum(exponents, np.where(total == 0, -99, np.frexp(total)[1] - 1)) - 13)
        total = (np.trunc(left * right / last[:, None]).sum(1) + np.trunc(total / last)) * last
        last = np.ldexp(1.0, np.frexp(total)[1] - 14)
        total = np.trunc(total / last) * last
    return total.astype(np.float32)


def block_product(kernel: Kernel, x: Array, y: Array, x_scale: Array, y_scale: Array) -> dict[str, Array]:
    """FP8 factors with a scale for each 128 terms, whose sum is scaled. In the form `hopper`, tensor cores add them."""
    total = np.zeros((), np.float32)
    for block, tile in enumerate(Kernel(kernel.dtype, fault=kernel.fault, tile=128).tiles(len(y))):
        part = hopper_fp8(x[:, tile], y[tile]) if kernel.form == "hopper" else x[:, tile] @ y[tile]
        at = 0 if kernel.has("the first scale for all") else block
        total = kernel.running(total + part * x_scale[:, at, None] * y_scale[block])
    return {"out": total}


def int4_product(kernel: Kernel, x: Array, y: Array, y_scale: Array, y_zero_point: Array) -> dict[str, Array]:
    """Weights in groups of 32. A fused kernel scales each group's sum, and one in `steps` dequantises to `dtype`."""
    centred = y - np.repeat(y_zero_point, 32, 0) * (not kernel.has("a missing term"))
    y_scale = y_scale[[0] * len(y_scale)] if kernel.has("the first scale for all") else y_scale
    if kernel.form == "steps":
        return {"out": kernel.product(x, centred * np.repeat(y_scale, 32, 0))}
    total = np.zeros((), np.float32)
    for group, tile in enumerate(Kernel(kernel.dtype, fault=kernel.fault).tiles(len(y))):
        total = kernel.running(total + x[:, tile] @ centred[tile] * y_scale[group])
    return {"out": total}


def quantised_product(kernel: Kernel, x: Array, w: Array, w_scale: Array) -> dict[str, Any]:
    normal = x * kernel.inverse_root(kernel.mean(x * x))
    scale = np.abs(normal).max(1, keepdims=True) / np.float32(448)
    scale = scale[:1] if kernel.has("the first scale for all") else scale
    codes = convert(normal * (1 / scale), "float8_e4m3fn").astype(np.float32)
    exact = Kernel("float32", fault=kernel.fault, tile=math.gcd(kernel.tile, 32))
    return {"out": exact.product(codes, w) * scale * w_scale}
