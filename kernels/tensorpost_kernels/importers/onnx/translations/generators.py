"""Tensors that follow from a shape alone: identity matrices and random numbers."""

import functools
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


def _random(
    name: str,
    g: Builder,
    like: Value | None = None,
    *,
    shape: Any = None,
    dtype: int = 0,
    seed: float | None = None,
    **spread: float,
) -> Any:
    """A program has no state, so each node has a seed: its own, or else one that differs from node to node."""
    source = f"{g.origin} {len(g.nodes)}" if seed is None else repr(seed)
    out_dtype = dtype_of(dtype) if dtype else like.dtype if like else "float32"
    return g.op(
        name,
        shape=shape_of(g, like) if like else shape,
        out_dtype=out_dtype,
        seed=zlib.crc32(source.encode()),
        **spread,
    )


translates("RandomUniform", "RandomUniformLike")(functools.partial(_random, "random_uniform"))
translates("RandomNormal", "RandomNormalLike")(functools.partial(_random, "random_normal"))


@translates("Dropout")
def dropout(
    g: Builder, x: Value, ratio: Value | float | None = None, training: Value | None = None, *, seed: int = 0
) -> Any:
    if training is not None and training.known("training_mode").any():
        raise Refusal("training_mode is not supported. Export the model in evaluation mode")
    return x, g.op("expand", g.constant(1, "bool" if g.opset >= 10 else x.dtype), shape=shape_of(g, x))
