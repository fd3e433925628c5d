"""Scaled dot-product attention and its gradient. The references compute in float64."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec
from tensorpost_tensors.dtypes import HALVES, Array, DType, working

from ..core.declaration import Derived
from ..core.draws import Draw, Fill, whole_numbers
from ..core.registry import operator
from ..core.shapes import (
    bad_attribute,
    bad_input,
    require_at_least,
    require_broadcasts_to,
    require_length,
    require_rank,
    require_shape,
)
from .attention_blocks import Scoring, blocks
from .types import Float, Integer, wide

Mask = Annotated[Array, Derived(lambda query: (query, "bool", "float32") if query in HALVES else (query, "bool"))]
LogSum = Annotated[Array, Derived(lambda query: working(query))]

_SPELLINGS = {"q": "query", "k": "key", "v": "value", "attn_mask": "mask", "sm_scale": "scale", "o": "out"}
_WORK_FOR_A_HEAD = 4096  # the reference takes one at a time, however small


class Attention(NamedTuple):
    out: Float
    lse: LogSum


@operator(
    spellings=_SPELLINGS,
    widen=False,
    example={
        "query": [[[[1, 0], [0, 1]]]],
        "key": [[[[1, 0], [0, 1]]]],
        "value": [[[[1, 2], [3, 4]]]],
        "causal": "top_left",
    },
)
def attention(
    query: Float,
    key: Float,
    value: Float,
    mask: Mask | None = None,
    key_lengths: Integer | None = None,
    *,
    scoring: Scoring,
) -> Attention:
    """Each query's mean of the values, weighted by the softmax of its products with the keys.

    `query` is `[B, H, L, D]`, `key` is `[B, G, S, D]` and `value` is `[B, G, S, E]`. Each `H / G` heads in a row share
    one head of keys and values.

        s = scale * query @ key^T            scale is 1 / sqrt(D) unless it is given
        s = softcap * tanh(s / softcap)      unless softcap is 0
        s = s + mask                         a bool mask keeps a key where it is true
        out = softmax(s) @ value             lse = log(sum(exp(s)))

    `mask` broadcasts to `[B, H, L, S]`. `key_lengths` `[B]` says how many keys are in use, and the rest are never read.

    Query `i` has the place `p = i`, as in PyTorch. With `causal` set to `bottom_right`, the last query has the place of
    the last key in use, as a decoder with a cache needs. A causal query sees the keys up to `p`. A `window` of
    `[left, right]` keeps those from `p - left` to `p + right`, and -1 is no limit. A query that sees no key gives
    zeros, and minus infinity for `lse`.
    """
    out, lse = np.empty((*query.shape[:3], value.shape[3])), np.empty(query.shape[:3])
    for block in blocks(query, key, value, mask, key_lengths, scoring):
        out[block.rows], lse[block.rows] = block.weights @ block.value, block.lse
    return Attention(out, lse)


@attention.shape
def _attention_shapes(
    query: Spec, key: Spec, value: Spec, mask: Spec | None, key_lengths: Spec | None, scoring: Scoring
) -> dict[str, Shape]:
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        require_rank(name, tensor, 4)
    (batch, heads, queries, head_size), (_, groups, keys, _) = query.shape, key.shape
    require_shape(
        "key", key, (batch, groups, keys, head_size), f"with the batch and head size of query {list(query.shape)}"
    )
    require_shape("value", value, (*key.shape[:3], value.shape[3]), f"with one row for each of key {list(key.shape)}")
    if groups == 0 or heads % groups:
        detail = f"query has {heads} heads, which must be a multiple of the {groups} of key."
        raise bad_input("key", f"{detail} The axes are batch, head, token and element.")
    if mask is not None:
        require_broadcasts_to("mask", mask, (batch, heads, queries, keys))
    if key_lengths is not None:
        require_shape("key_lengths", key_lengths, (batch,), "one length for each item of the batch")
    require_length("window", scoring.window, 2)
    require_at_least("window", scoring.window, -1)
    if not 0 <= scoring.softcap < math.inf:
        raise bad_attribute("softcap", f"softcap must be finite and 0 or more, but is {scoring.softcap}.")
    return {"out": (batch, heads, queries, value.shape[3]), "lse": (batch, heads, queries)}


@attention.work
def _attention_work(query: Spec, value: Spec) -> Dim:
    (batch, heads, queries, head_size), (_, _, keys, value_size) = query.shape, value.shape
    return batch * heads * (2 * queries * keys * (head_size + value_size + 8) + _WORK_FOR_A_HEAD)


def _masks(dtype: DType) -> Fill:
    """Runs of hidden keys at both ends of the rows, as padding gives. A few rows see nothing."""

    def fill(rng: np.random.Generator, shape: tuple[int, ...], inputs: object) -> Array:
        keys = np.arange(shape[-1]) if shape else np.zeros(())
        before, after = rng.integers(0, 3 * keys.size // 5 + 1, (2, *shape[:-1], *(1,) * keys.ndim))
        kept = (keys >= before) & (keys < keys.size - after)
        return np.asarray(kept if dtype == "bool" else np.where(kept, rng.standard_normal(shape), -np.inf))

    return fill


@attention.cases
def _draw_attention(draw: Draw) -> None:
    head_size = draw.given("key", 3, draw.pick(8, 16, 32, 64, draw.size(33)))
    usual = (draw.given("key", 0, draw.batch()), draw.given("key", 1, 1) * draw.pick(1, 2, 4), draw.size(65), head_size)
    batch, heads, queries, head_size = draw.tensor("query", usual, "finite")
    # A caller who fixes the query's shape alone gets plain self-attention, which every kernel takes.
    groups = heads if draw.fixed_shapes else draw.pick(heads, max(heads // 2, 1), 1)
    keys = queries if draw.fixed_shapes else draw.pick(queries, draw.size(257))
    _, groups, keys, _ = draw.tensor("key", (batch, groups, keys, head_size), "finite")
    value_size = head_size if draw.fixed_shapes else draw.pick(head_size, head_size, draw.size(33))
    draw.tensor("value", (batch, groups, keys, value_size), "finite")
    if draw.has("mask"):
        shape = (draw.pick(batch, 1), draw.pick(heads, 1), draw.pick(queries, 1), keys)
        draw.tensor("mask", shape, _masks(draw.dtypes["mask"]))
    if draw.has("key_lengths"):
        draw.tensor("key_lengths", (batch,), whole_numbers(min(keys // 2, 64), min(keys, 127) + 1))
    draw.attr("scale", None, None, 0.25, 1.0)
    draw.attr("softcap", 0.0, 0.0, 0.0, 5.0)
    draw.attr("window", (-1, -1), (-1, -1), (-1, -1), (16, 0), (3, 5))


class AttentionGrads(NamedTuple):
    query_grad: Float
    key_grad: Float
    value_grad: Float


@operator(
    spellings=_SPELLINGS
    | {"dout": "out_grad", "do": "out_grad", "dq": "query_grad", "dk": "key_grad", "dv": "value_grad"},
    widen=False,
    example={**(attention.example or {}), "out_grad": [[[[1, 0], [0, 1]]]]},
)
def attention_grad(
    query: Float,
    key: Float,
    value: Float,
    out_grad: Float,
    mask: Mask | None = None,
    key_lengths: Integer | None = None,
    *,
    scoring: Scoring,
) -> AttentionGrads:
    """The gradients of `attention`.

    With `P` the weights `softmax(s)`, which are computed again:

        dS = scale * P * (out_grad @ value^T - rowsum(out_grad * out))
        query_grad = dS @ key      key_grad = dS^T @ query      value_grad = P^T @ out_grad

    With `softcap`, `dS` is also multiplied by the slope of the cap. Heads that share keys add their gradients.
    """
    query_grad, key_grad, value_grad = np.zeros(query.shape), np.zeros(key.shape), np.zeros(value.shape)
    for block in blocks(query, key, value, mask, key_lengths, scoring):
        incoming = wide(out_grad[block.rows])
        weights_grad = incoming @ block.value.T
        centred = weights_grad - (block.weights * weights_grad).sum(1, keepdims=True)
        products_grad = scoring.factor(query.shape[3]) * block.weights * centred
        if scoring.softcap:
            products_grad *= 1 - np.square(block.capped / scoring.softcap)
        query_grad[block.rows] = products_grad @ block.key
        key_grad[block.columns] += products_grad.T @ block.query
        value_grad[block.columns] += block.weights.T @ incoming
    return AttentionGrads(query_grad, key_grad, value_grad)


@attention_grad.shape
def _(
    query: Spec, key: Spec, value: Spec, out_grad: Spec, mask: Spec | None, key_lengths: Spec | None, scoring: Scoring
) -> dict[str, Shape]:
    forward = _attention_shapes(query, key, value, mask, key_lengths, scoring)
    require_shape("out_grad", out_grad, forward["out"], "that of the result of attention")
    return {"query_grad": query.shape, "key_grad": key.shape, "value_grad": value.shape}


@attention_grad.work
def _(query: Spec, value: Spec) -> Dim:
    return 3 * _attention_work(query, value)


@attention_grad.cases
def _(draw: Draw) -> None:
    _draw_attention(draw)
    draw.tensor("out_grad", draw.result_of(attention, "out"), "finite")
