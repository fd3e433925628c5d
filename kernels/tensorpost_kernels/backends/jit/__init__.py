"""The `jit` back end: vector kernels, compiled for this processor on first use. Importing a module registers its own."""

from . import elementwise, quantization

__all__ = ["elementwise", "quantization"]
