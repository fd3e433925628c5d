"""Tensors that follow from a shape alone: identity matrices and random numbers."""

import zlib
from typing import Any

from ..builder import Builder
from ..files import dtype_of
from ..table import translates
from ..values import Refusal, Value
from .reductions import positions
from .structure import shape as shape_of


@translates("EyeLike")
def eye_like(g: Builder, x: Value, *, dtype: int | None = None, k: int = 0) -> Any:
    rows, columns = x.shape
    return g.op("equal", positions(g, rows, 1) + k, positions(g, columns)).cast(dtype_of(dtype) if dtype else x.dtype)


def _random(g: Builder, name: str, shape: Any, dtype: Any, seed: float | None, **attrs: float) -> Any:
    """A program has no state, so each node has a seed: its own, or else one that differs from node to node."""
    source = f"{g.origin} {len(g.nodes)}" if seed is None else repr(seed)
    return g.op(name, shape=shape, out_dtype=dtype, seed=zlib.crc32(source.encode()), **attrs)


@translates("RandomUniform")
def random_uniform(
    g: Builder, *, shape: list[int], dtype: int = 1, seed: float | None = None, low: float = 0.0, high: float = 1.0
) -> Any:
    return _random(g, "random_uniform", shape, dtype_of(dtype), seed, low=low, high=high)


@translates("RandomNormal")
def random_normal(
    g: Builder, *, shape: list[int], dtype: int = 1, seed: float | None = None, mean: float = 0.0, scale: float = 1.0
) -> Any:
    return _random(g, "random_normal", shape, dtype_of(dtype), seed, mean=mean, scale=scale)


@translates("RandomUniformLike")
def random_uniform_like(
    g: Builder, x: Value, *, dtype: int = 0, seed: float | None = None, low: float = 0.0, high: float = 1.0
) -> Any:
    out_dtype = dtype_of(dtype) if dtype else x.dtype
    return _random(g, "random_uniform", shape_of(g, x), out_dtype, seed, low=low, high=high)


@translates("RandomNormalLike")
def random_normal_like(
    g: Builder, x: Value, *, dtype: int = 0, seed: float | None = None, mean: float = 0.0, scale: float = 1.0
) -> Any:
    out_dtype = dtype_of(dtype) if dtype else x.dtype
    return _random(g, "random_normal", shape_of(g, x), out_dtype, seed, mean=mean, scale=scale)


@translates("Dropout")
def dropout(
    g: Builder, x: Value, ratio: Value | float | None = None, training: Value | None = None, *, seed: int = 0
) -> Any:
    if training is not None and training.known("training_mode").any():
        raise Refusal("training_mode is not supported. Export the model in evaluation mode")
    return x, g.op("expand", g.constant(1, "bool" if g.opset >= 10 else x.dtype), shape=shape_of(g, x))
