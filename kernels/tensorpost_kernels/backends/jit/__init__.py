"""The `jit` back end: vector kernels, compiled for this processor on first use. Each module registers its own."""

from . import (
    convolution,
    convolution_gradients,
    elementwise,
    movement,
    normalization,
    pooling,
    products,
    quantization,
    reductions,
)

__all__ = [
    "convolution",
    "convolution_gradients",
    "elementwise",
    "movement",
    "normalization",
    "pooling",
    "products",
    "quantization",
    "reductions",
]
