"""Attention and rotary embedding."""

import math
from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Value


def _split_heads(x: Value, heads: int) -> Value:
    batch, length, width = x.shape
    return x.reshape([batch, length, heads, width // heads]).transpose(0, 2, 1, 3)


def _merged_heads(x: Value) -> Value:
    batch, heads, length, width = x.shape
    return x.transpose(0, 2, 1, 3).reshape([batch, length, heads * width])


@translates("Attention")
def attention(
    g: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    key_lengths: Value | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 0,
) -> Any:
    if any(g.wanted[3:]):
        return NotImplemented  # Our operator never holds all the scores.
    if is_flat := query.rank == 3:
        query, key, value = _split_heads(query, q_num_heads), *(_split_heads(x, kv_num_heads) for x in (key, value))
    fresh = key.shape[2]
    if past_key is not None:
        key, value = g.op("concat", [past_key, key], axis=2), g.op("concat", [past_value, value], axis=2)
    if mask is not None and mask.dtype != "bool":
        mask = mask.cast(query.dtype)
    if mask is not None and g.opset >= 24 and mask.shape[-1] != key.shape[2]:  # A short mask hides the rest.
        hidden = False if mask.dtype == "bool" else -math.inf
        mask = g.op("pad", mask, hidden, pads=[0, key.shape[2] - mask.shape[-1]], axes=[-1])
    window, causal = [left_window_size, right_window_size], "none"
    if is_causal or window != [-1, -1]:
        if is_causal and (past_key is None or fresh == query.shape[2]):
            causal = "top_left" if past_key is None and key_lengths is None else "bottom_right"
        elif past_key is not None or key_lengths is not None:
            offset = key.shape[2] - fresh if key_lengths is None else key_lengths.unsqueeze(1, 2, 3) - query.shape[2]
            seen = _seen(g, query, key, offset, left_window_size, 0 if is_causal else right_window_size)
            mask, window = _masked(g, mask, seen), [-1, -1]
    settings = {"scale": scale, "causal": causal, "softcap": max(softcap, 0), "window": window}
    out = g.op("attention", query, key, value.cast(query.dtype), mask, key_lengths, **settings)[0]
    return [_merged_heads(out) if is_flat else out, key, value]


def _seen(g: Builder, query: Value, key: Value, offset: Any, left: int, right: int) -> Value:
    """Which keys each query sees, when the first query stands at `offset` among them."""
    places = g.op("arange", stop=query.shape[2]).unsqueeze(1) + offset
    ahead: Value = g.op("arange", stop=key.shape[2]) - places
    return (ahead >= -left if left >= 0 else g.constant(True)) & (ahead <= right if right >= 0 else True)


def _masked(g: Builder, mask: Value | None, seen: Value) -> Any:
    if mask is None:
        return seen
    return mask & seen if mask.dtype == "bool" else g.op("select_v2", seen, mask, -math.inf)


@translates("RotaryEmbedding")
def rotary_embedding(
    g: Builder,
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Any:
    heads = _split_heads(x, num_heads) if x.rank == 3 else x
    out = g.op("rotary_embedding", heads, cos, sin, positions, interleaved=interleaved, rotary_dim=rotary_embedding_dim)
    return _merged_heads(out) if x.rank == 3 else out
