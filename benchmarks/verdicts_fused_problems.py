"""The fused problems of the verdict benchmark: their inputs, their maths, their kernels, and PyTorch's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import Array, DType, convert

from . import verdicts_fused_kernels as kernels
from . import verdicts_programs as programs

KINDS = ("zero-mean", "one sign", "repeated rows", "outliers")
_OF_SUMS = ("a dropped term", "a dropped tail", "a 16-bit running sum")
_OF_PRODUCTS = (*_OF_SUMS, "factors cut to tf32")
_OF_NORMS = (*_OF_SUMS, "n - 1 for n", "padding that counts", "epsilon outside the root")
_OF_SCORES = ("the wrong scale", "a mask that is off by one", "the wrong head")


@dataclass(frozen=True)
class Problem:
    """`subject` is an operator, or makes a program from the inputs. `peer` takes PyTorch and then the inputs.

    `forms` are those of the sound kernels, each with the precision that its author would declare.
    """

    family: str
    subject: str | Callable[..., Any]
    inputs: Mapping[str, Array]
    kernel: Callable[..., Mapping[str, Array]]
    forms: Mapping[str, Mapping[str, Any]]
    faults: Sequence[str]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    peer: Callable[..., Mapping[str, Any]] | None = None
    peer_precision: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """Sizes and values for one dtype and one kind of data."""

    rng: np.random.Generator
    dtype: DType
    kind: str

    def about(self, most: int) -> int:
        """A size that leaves a partial tile."""
        return int(self.rng.choice([size for size in range(most * 3 // 4, most) if size % 16]))

    def data(self, *shape: int, scale: float = 1.0, dtype: DType | None = None) -> Array:
        values = self.rng.uniform(0, 1, shape) if self.kind == "one sign" else self.rng.standard_normal(shape)
        if self.kind == "repeated rows":
            values = values.take(self.rng.integers(3, size=shape[-2]), -2)
        if self.kind == "outliers":
            values *= np.exp(self.rng.standard_normal(shape[-1]) / 1.5)
        return convert(values * scale, dtype or self.dtype)

    def weights(self, rows: int, columns: int, dtype: DType | None = None) -> Array:
        """They keep the size of what they multiply, unless they are codes of another `dtype`, whose size is about 1."""
        if self.kind == "one sign":
            values, scale = self.rng.uniform(0, 2, (rows, columns)), 1 / rows
        else:
            values, scale = self.rng.standard_normal((rows, columns)), rows**-0.5
        return convert(values, dtype) if dtype else convert(values * scale, self.dtype)

    def gains(self, *shape: int, dtype: DType | None = None) -> Array:
        return convert(1 + self.rng.standard_normal(shape) / 8, dtype or self.dtype)

    def forms(self, *, tf32: bool = False) -> dict[str, Mapping[str, Any]]:
        if self.dtype == "float32":
            return {"fused": {}} | ({"tf32": {"multiply": "tf32"}} if tf32 else {})
        return {"fused": {}, "steps": {"intermediates": self.dtype}}


def _attend(torch: Any, q: Any, k: Any, v: Any, causal: bool) -> dict[str, Any]:
    return {"out": torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)}


def _gradients(names: Sequence[str], forward: Callable[..., Any], torch: Any, *tensors: Any) -> dict[str, Any]:
    """The last of the tensors is the result's gradient."""
    *leaves, incoming = tensors
    leaves = [leaf.requires_grad_() for leaf in leaves]
    return dict(zip(names, torch.autograd.grad(forward(*leaves), leaves[: len(names)], incoming), strict=True))


def _attention(source: Source) -> Iterator[Problem]:
    faults = (*_OF_SUMS, *_OF_SCORES, "no rescaling", "padding that counts")
    for causal in (True, False):
        keys = source.about(88 if causal else 300)
        q = source.data(1, 4, keys if causal else source.about(24), 32, scale=1 if causal else 2)
        inputs = {"query": q, "key": source.data(1, 2, keys, 32), "value": source.data(1, 2, keys, 32)}
        attrs = {"causal": "top_left" if causal else "none"}
        forward, peer = partial(kernels.attention, causal=causal), partial(_attend, causal=causal)
        yield Problem("attention", "attention", inputs, forward, source.forms(), faults, attrs, peer)
        spelled_out = partial(programs.attention, causal=causal)
        yield Problem("attention, as a program", spelled_out, inputs, forward, source.forms(), faults, peer=peer)

        def backward(torch: Any, *tensors: Any, peer: Any = peer) -> dict[str, Any]:
            names = ("query_grad", "key_grad", "value_grad")
            return _gradients(names, lambda *leaves: peer(torch, *leaves)["out"], torch, *tensors)

        # On the CPU, PyTorch adds these gradients up in their own dtype, from one part for each 32 queries of a head.
        parts = {"dtype": source.dtype, "count": 2 * -(-q.shape[2] // 32)}
        yield Problem(
            "attention's gradient",
            "attention_grad",
            inputs | {"out_grad": source.data(*q.shape)},
            partial(kernels.attention_grad, causal=causal),
            source.forms(),
            (*_OF_PRODUCTS, *_OF_SCORES, "a missing term"),
            attrs,
            backward,
            {"partials": dict.fromkeys(["key_grad", "value_grad"], parts)},
        )


def _norms(source: Source) -> Iterator[Problem]:
    width, forms = source.about(400), source.forms()
    inputs = {"x": source.data(12, width, scale=0.01), "residual": source.data(12, width, scale=0.004)}
    inputs["scale"], faults = source.gains(width), (*_OF_NORMS, "stale statistics")

    def peer(torch: Any, x: Any, residual: Any, scale: Any) -> dict[str, Any]:
        return {"out": torch.rms_norm(x + residual, [width], scale, 1e-5), "sum": x + residual}

    for family, subject in (
        ("add and RMSNorm", "add_rms_norm"),
        ("add and RMSNorm, as a program", programs.add_rms_norm),
    ):
        yield Problem(family, subject, inputs, kernels.add_rms_norm, forms, faults, peer=peer)

    def backward(torch: Any, x: Any, out_grad: Any, scale: Any) -> dict[str, Any]:
        forward = lambda x, scale: torch.rms_norm(x, [width], scale, 1e-5)  # noqa: E731
        return _gradients(("x_grad", "scale_grad"), forward, torch, x, scale, out_grad)

    inputs = {"x": inputs["x"], "out_grad": source.data(12, width), "scale": inputs["scale"]}
    faults = (*_OF_NORMS, "a missing term")
    yield Problem("RMSNorm's gradient", "rms_norm_grad", inputs, kernels.rms_norm_grad, forms, faults, peer=backward)
    inputs = {"x": source.data(12, width), "scale": source.gains(width), "bias": source.data(3, width, scale=0.2)[0]}
    yield Problem(
        "layer norm and a product",
        programs.norm_then_product,
        inputs | {"w": source.weights(width, 24)},
        kernels.norm_then_product,
        source.forms(tf32=True),
        (*_OF_PRODUCTS, "padding that counts", "stale statistics", "a missing term"),
        peer=lambda torch, x, scale, bias, w: {"out": torch.layer_norm(x, [width], scale, bias) @ w},
    )


def _elementwise(source: Source) -> Iterator[Problem]:
    angles = np.outer(source.rng.integers(4096, size=21), 10000 ** -(np.arange(16) / 16))
    tables = {"cos": convert(np.cos(angles), source.dtype), "sin": convert(np.sin(angles), source.dtype)}
    faults = ("the next position", "the wrong sign", "the wrong pairs")
    yield Problem(
        "rotary", "rotary_embedding", {"x": source.data(1, 2, 21, 32)} | tables, kernels.rotary, source.forms(), faults
    )
    yield Problem(
        "SwiGLU",
        programs.swiglu,
        {"gate": source.data(12, 100, scale=2), "up": source.data(12, 100)},
        kernels.swiglu,
        source.forms(),
        ("swapped operands", "the wrong activation"),
        peer=lambda torch, gate, up: {"out": torch.nn.functional.silu(gate) * up},
    )


def _products(source: Source) -> Iterator[Problem]:
    width, hidden, forms = source.about(80), source.about(200), source.forms(tf32=True)
    x, up, down = source.data(20, width), source.weights(width, hidden), source.weights(hidden, width)
    yield Problem(
        "gated MLP",
        programs.gated_mlp,
        {"x": x, "w_gate": source.weights(width, hidden), "w_up": up, "w_down": down},
        kernels.gated_mlp,
        forms,
        (*_OF_PRODUCTS, "swapped operands", "the wrong activation"),
        peer=lambda torch, x, gate, up, down: {"out": (torch.nn.functional.silu(x @ gate) * (x @ up)) @ down},
    )
    inputs = {"x": x, "w1": up, "w2": down, "w3": source.weights(width, width), "w4": source.weights(width, 24)}
    peer = lambda torch, x, a, b, c, d: {"out": x @ a @ b @ c @ d}  # noqa: E731
    yield Problem("four products", programs.chain, inputs, kernels.chain, forms, _OF_PRODUCTS, peer=peer)

    def backward(torch: Any, *tensors: Any) -> dict[str, Any]:
        return _gradients(("x_grad", "w1_grad"), lambda x, w1, w2: (x @ w1).relu() @ w2, torch, *tensors)

    inputs = {"x": x, "w1": up, "w2": down, "out_grad": source.data(20, width)}
    faults = (*_OF_PRODUCTS, "the wrong activation")
    yield Problem(
        "an MLP's gradient", programs.relu_backward, inputs, kernels.relu_backward, forms, faults, peer=backward
    )


def _quantised(source: Source) -> Iterator[Problem]:
    fp8: DType = "float8_e4m3fn"
    depth, faults = 16 * source.about(56), (*_OF_SUMS, "the first scale for all")
    blocks = -(-depth // 128)
    inputs = {"x": source.data(12, depth, dtype=fp8), "y": source.weights(depth, 16, fp8)}
    inputs |= {
        "x_scale": source.gains(12, blocks, dtype="float32"),
        "y_scale": source.gains(blocks, 16, dtype="float32"),
    }
    attrs = {"x_block": [1, 128], "y_block": [128, 1], "out_dtype": source.dtype}
    forms = {"fused": {}, "hopper": {"chip": "hopper"}}
    yield Problem("FP8 product", "scaled_matmul", inputs, kernels.block_product, forms, faults, attrs)
    inputs = {"x": source.data(12, 416), "y": convert(source.rng.integers(16, size=(416, 16)), "uint4")}
    inputs |= {"y_scale": source.gains(13, 16), "y_zero_point": convert(source.rng.integers(6, 10, (13, 16)), "uint4")}
    attrs = {"y_block": [32, 1], "out_dtype": source.dtype}
    forms = {"fused": {}, "steps": {"multiply": source.dtype}}
    yield Problem(
        "int4 product", "scaled_matmul", inputs, kernels.int4_product, forms, (*faults, "a missing term"), attrs
    )
    inputs = {"x": source.data(12, depth // 4 + 1), "w": source.weights(depth // 4 + 1, 16, fp8)}
    inputs["w_scale"] = source.gains(1, 16, dtype="float32")
    family = "RMSNorm, FP8 and a product"
    yield Problem(family, programs.quantised_product, inputs, kernels.quantised_product, {"fused": {}}, faults)


def problems(source: Source) -> Iterator[Problem]:
    for family in (_attention, _norms, _elementwise, _products, _quantised):
        yield from family(source)
