"""The same ResNet-18 in PyTorch, which the tests and the benchmarks compare with."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn import functional


def forward(weights: Mapping[str, torch.Tensor], images: torch.Tensor) -> torch.Tensor:
    def conv_norm(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        filter = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filter, stride=stride, padding=filter.shape[-1] // 2)
        mean, variance = weights[f"{norm}.running_mean"], weights[f"{norm}.running_var"]
        return functional.batch_norm(x, mean, variance, weights[f"{norm}.weight"], weights[f"{norm}.bias"])

    x = functional.max_pool2d(conv_norm(images, "conv1", "bn1", 2).relu_(), 3, stride=2, padding=1)
    for name in [f"layer{layer}.{block}" for layer in (1, 2, 3, 4) for block in (0, 1)]:
        shrinks = f"{name}.downsample.0.weight" in weights
        y = conv_norm(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1).relu_()
        y = conv_norm(y, f"{name}.conv2", f"{name}.bn2")
        x = y.add_(conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else x).relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def pytorch_logits(weights: Mapping[str, NDArray[Any]], images: NDArray[Any]) -> NDArray[Any]:
    with torch.inference_mode():
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        return forward(tensors, torch.from_numpy(images)).numpy()
