"""The `jit` back end: vector kernels, compiled for this processor on first use. Each module registers its own."""

from . import convolution, elementwise, movement, normalization, pooling, products, quantization, reductions

__all__ = [
    "convolution",
    "elementwise",
    "movement",
    "normalization",
    "pooling",
    "products",
    "quantization",
    "reductions",
]
