"""Small models for the self-test. They reach what single calls do not: fusing, constants, and values passed on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.registry import BUILT_IN, lasting_name


class _Model:
    def __init__(self, **placeholders: list[int | str]) -> None:
        self._placeholders = {name: {"dtype": "float32", "shape": shape} for name, shape in placeholders.items()}
        self._constants: dict[str, Any] = {}
        self._nodes: list[dict[str, Any]] = []

    def weights(self, *shape: int) -> str:
        name, rng = f"w{len(self._constants)}", np.random.default_rng(len(self._constants))
        self._constants[name] = rng.standard_normal(shape, np.float32) / 4
        return name

    def __call__(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Add a node with these first inputs, and give its first output."""
        operator, name = BUILT_IN[op], f"v{len(self._nodes)}"
        wired = {
            "inputs": dict(zip(operator.inputs, inputs, strict=False)),
            "outputs": {next(iter(operator.outputs)): name},
        }
        self._nodes.append({"op": lasting_name(operator), "attrs": attrs} | wired)
        return name

    def document(self, *outputs: str) -> dict[str, Any]:
        return {
            "placeholders": self._placeholders,
            "constants": self._constants,
            "nodes": self._nodes,
            "outputs": outputs,
        }


def _chain() -> dict[str, Any]:
    m = _Model(x=["rows", 24], y=[24])
    gate = m("tanh", m("add", m("muls", "x", var_attr=0.5), "y"))
    return m.document(m("mul", gate, "x"), gate)


def _convolutional_net() -> dict[str, Any]:
    m = _Model(images=[2, 3, 12, "width"])
    x = m("relu", m("add", m("conv2d", "images", m.weights(8, 3, 3, 3), paddings=[1, 1]), m.weights(8, 1, 1)))
    x = m("pool2d", x, pooling_type="max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1])
    x = m("relu", m("add", m("conv2d", x, m.weights(8, 4, 3, 3), paddings=[1, 1], groups=2), x))
    x = m("reduce_mean", x, dim=[2, 3])
    return m.document(m("softmax", m("fc", x, m.weights(8, 5), m.weights(5))))


def _transformer() -> dict[str, Any]:
    m = _Model(x=[2, "tokens", 16])
    normed = m("layer_norm", "x", m.weights(16), m.weights(16), begin_norm_axis=2)
    split = (m("reshape", m("matmul", normed, m.weights(16, 16)), shape=[0, 0, 2, 8]) for _ in range(3))
    mixed = m("attention", *[m("transpose", heads, perm=[0, 2, 1, 3]) for heads in split], causal="top_left")
    x = m("add", m("reshape", m("transpose", mixed, perm=[0, 2, 1, 3]), shape=[0, 0, 16]), "x")
    hidden = m("gelu", m("fc", m("rms_norm", x, m.weights(16)), m.weights(16, 32), m.weights(32), in_num_col_dims=2))
    return m.document(m("add", m("matmul", hidden, m.weights(32, 16)), x))


PROGRAMS: dict[str, Callable[[], dict[str, Any]]] = {
    "chain": _chain,
    "convolutional net": _convolutional_net,
    "transformer": _transformer,
}
