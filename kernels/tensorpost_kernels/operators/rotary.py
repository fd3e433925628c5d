"""Rotary position embedding. The reference computes in float64."""

from dataclasses import dataclass

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip
from ..core.draws import Draw, whole_numbers
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, require_broadcasts_to, require_indices, require_rank, require_shape
from .types import Float, Integer, Parameter, wide


@dataclass(frozen=True)
class Pairing:
    """The attributes that say which elements of a head turn together."""

    interleaved: bool = False
    rotary_dim: int = 0

    def count(self, head_size: Dim) -> Dim:
        return (self.rotary_dim or head_size) // 2

    def members(self, pairs: int) -> tuple[slice, slice]:
        """Where the first and the second of each pair stand."""
        if self.interleaved:
            return slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
        return slice(pairs), slice(pairs, 2 * pairs)


def _for_each_head(table: Array, positions: Array | None) -> Array:
    if positions is not None:
        require_indices("positions", positions, 0, len(table))
        table = table[np.atleast_1d(positions)]
    return wide(table)[..., None, :, :]


@operator(
    spellings={
        "cos_cache": "cos",
        "sin_cache": "sin",
        "position_ids": "positions",
        "rotary_embedding_dim": "rotary_dim",
    },
    widen=False,
    example={"x": [[[[1, 2, 3, 4], [1, 2, 3, 4]]]], "cos": [[1, 1], [0, 0.6]], "sin": [[0, 0], [1, 0.8]]},
)
def rotary_embedding(
    x: Float, cos: Parameter, sin: Parameter, positions: Integer | None = None, *, pairing: Pairing
) -> Float:
    """Turn pairs of each head's elements by angles that depend on the token's position, as in ONNX.

        (a, b) becomes (a * cos - b * sin, a * sin + b * cos)

    `x` is `[B, H, L, D]`. Its first `R = rotary_dim` elements turn, or all `D` if that is 0, and the rest are copied.
    Pair `i` is the elements `(i, i + R/2)`, or `(2i, 2i + 1)` if `interleaved`.

    `cos` and `sin` are `[B, L, R/2]`. With `positions` `[B, L]`, they are tables `[places, R/2]` in which each token
    looks up its row. Either way `B` may be 1, or left out.
    """
    cos, sin = _for_each_head(cos, positions), _for_each_head(sin, positions)
    first, second = pairing.members(cos.shape[-1])
    out = wide(x).copy()
    a, b = out[..., first], out[..., second]
    out[..., first], out[..., second] = a * cos - b * sin, a * sin + b * cos
    return out


@rotary_embedding.shape
def _(x: Spec, cos: Spec, sin: Spec, positions: Spec | None, pairing: Pairing) -> Shape:
    require_rank("x", x, 4)
    batch, _, length, head_size = x.shape
    if not pairing.rotary_dim and head_size % 2:
        raise bad_input("x", f"x {list(x.shape)} has an odd head size, so an even rotary_dim must say how many turn.")
    if pairing.rotary_dim < 0 or pairing.rotary_dim % 2 or pairing.rotary_dim > head_size:
        detail = f"rotary_dim must be even and from 0 to the head size, {head_size}, but is {pairing.rotary_dim}."
        raise bad_attribute("rotary_dim", detail)
    require_rank("cos", cos, 2, or_more=positions is None)
    require_shape("cos", cos, (*cos.shape[:-1], pairing.count(head_size)), "one value for each pair")
    require_shape("sin", sin, cos.shape, "that of cos")
    if positions is None:
        require_broadcasts_to("cos", cos, (batch, length, cos.shape[-1]))
    else:
        require_broadcasts_to("positions", positions, (batch, length))
    return x.shape


@rotary_embedding.accuracy
def _(x: Array, cos: Array, sin: Array, positions: Array | None, pairing: Pairing, chip: Chip) -> Bound:
    cos, sin = np.abs(_for_each_head(cos, positions)), np.abs(_for_each_head(sin, positions))
    first, second = pairing.members(cos.shape[-1])
    a, b, products = np.abs(x[..., first]), np.abs(x[..., second]), np.zeros_like(x)
    products[..., first], products[..., second] = a * cos + b * sin, a * sin + b * cos
    return Bound(chip.steps(3, products))


@rotary_embedding.cases
def _(draw: Draw) -> None:
    batch, _, length, head_size = draw.tensor("x", (draw.batch(), draw.between(1, 3), draw.size(33), 2 * draw.size(65)))
    pairs = (draw.attr("rotary_dim", 0, 0, 2 * draw.between(1, head_size // 2)) or head_size) // 2
    tokens, looks_up = (draw.pick(batch, 1), length), draw.has("positions")
    shape = draw.tensor(
        "cos",
        (length + 5, pairs) if looks_up else (*tokens, pairs),
        lambda rng, shape, inputs: np.cos(rng.uniform(0, np.pi, shape)),
    )
    draw.tensor(
        "sin", shape, lambda rng, shape, inputs: np.sqrt(1 - wide(inputs["cos"]) ** 2) * rng.choice([-1, 1], shape)
    )
    if looks_up:
        draw.tensor("positions", tokens, whole_numbers(0, min(shape[0], 128)))  # every integer dtype holds these
