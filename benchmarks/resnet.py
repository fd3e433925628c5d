"""ResNet-18 with seeded weights, which take as long as trained ones and need no download."""

from typing import Any

import numpy as np


def program() -> dict[str, Any]:
    random = np.random.default_rng(0)
    nodes: list[dict[str, Any]] = []
    constants: dict[str, Any] = {}

    def node(op: str, output: str, attrs: dict[str, Any], **inputs: Any) -> str:
        name = f"v{len(nodes)}"
        for port, value in inputs.items():
            if not isinstance(value, str):
                inputs[port], constants[f"{name}_{port}"] = f"{name}_{port}", value.astype(np.float32)
        nodes.append({"op": op, "inputs": inputs, "attrs": attrs, "outputs": {output: name}})
        return name

    def convolve(x: str, channels: int, filters: int, taps: int, stride: int) -> str:
        filter = random.normal(0, 1 / (taps * channels**0.5), (filters, channels, taps, taps))
        x = node("conv2d", "output", {"strides": [stride] * 2, "paddings": [taps // 2] * 2}, input=x, filter=filter)
        scale, variance = random.uniform(0.8, 1.2, (2, filters))
        bias, mean = random.normal(0, 0.1, (2, filters))
        return node("batch_norm", "y", {}, x=x, scale=scale, bias=bias, mean=mean, variance=variance)

    x = node("relu", "out", {}, x=convolve("images", 3, 64, 7, 2))
    x = node("pool2d", "out", {"pooling_type": "max", "ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}, x=x)
    channels = 64
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // channels
        y = convolve(node("relu", "out", {}, x=convolve(x, channels, filters, 3, stride)), filters, filters, 3, 1)
        shortcut = x if stride == 1 else convolve(x, channels, filters, 1, stride)
        x, channels = node("relu", "out", {}, x=node("add", "out", {}, x=y, y=shortcut)), filters
    x = node("reduce_mean", "out", {"dim": [2, 3]}, x=x)
    logits = node("fc", "out", {}, input=x, w=random.normal(0, 0.04, (512, 1000)), bias=np.zeros(1000))
    placeholders = {"images": {"dtype": "float32", "shape": ["batch", 3, 224, 224]}}
    return {"placeholders": placeholders, "constants": constants, "nodes": nodes, "outputs": [logits]}
