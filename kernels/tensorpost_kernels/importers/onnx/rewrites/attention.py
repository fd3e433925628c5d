"""Attention and rotary embedding, as exporters spell them out."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import LIMITS

from ..builder import Builder
from ..table import fuses
from ..values import Node, Value
from .matching import either_way, number, operands, scaled, source, unwidened

_MOVES = ("reshape", "unsqueeze", "drop_axes", "expand", "transpose", "strided_slice", "gather", "tile", "trilu")
_DEEPEST = 128
_SWAMPING = -1e30
"""Beside this, any score vanishes. So adding it is the same as putting it in the score's place."""


class _Scores(NamedTuple):
    product: Node
    scale: float
    softcap: float
    masks: list[Value]


def _scores(g: Builder, value: Value, depth: int = 4) -> _Scores | None:
    """The value as `softcap(scale * query @ keys) + masks`."""
    value = unwidened(value)
    if product := value.made_by("matmul"):
        return None if any(product.attrs.values()) else _Scores(product, 1.0, 0.0, [])
    if not depth:
        return None
    inner, factor = scaled(value)
    if inner is not value:
        capped = source(inner, "tanh")
        found = _scores(g, capped or inner, depth - 1)
        if not found or found.masks or found.softcap or (capped and factor <= 0):
            return None
        return found._replace(scale=found.scale * factor, softcap=factor if capped else 0.0)
    for scores, mask in operands(value, "add"):
        if found := _scores(g, scores, depth - 1):
            return found._replace(masks=[*found.masks, mask])
    if select := value.made_by("select_v2"):
        condition, *choices = select.operands
        for place, (scores, filler) in enumerate((choices, choices[::-1])):
            if (fill := number(filler, scores)) and fill <= _SWAMPING and (found := _scores(g, scores, depth - 1)):
                mask = g.op("select_v2", condition, *(0, filler)[:: -1 if place else 1])
                return found._replace(masks=[*found.masks, mask])
    return None


def _weights(value: Value) -> tuple[Node | None, bool]:
    """The softmax that gives the value, and whether its NaN are replaced by zeros."""
    if (wide := source(value, "cast")) and wide.dtype == "float32" and value.dtype in ("float16", "bfloat16"):
        value = wide
    if select := value.made_by("select_v2"):
        condition, zero, weights = select.operands
        if source(condition, "is_nan") is weights and number(zero, weights) == 0:
            return _weights(weights)[0], True
    return value.made_by("softmax"), False


def _unscaled(value: Value) -> tuple[Value, float]:
    """The scale is often split between queries and keys, and may stand before a transpose."""
    inner, factor = scaled(value)
    if inner is value and (swap := value.made_by("transpose")):
        inner, factor = scaled(swap.inputs["x"])
        return inner.transpose(*swap.attrs["perm"]), factor
    return inner, factor


def _ungrouped(x: Value) -> Value:
    """Keys or values before each head was repeated for its group of queries."""
    repeated = source(x, "reshape")
    single = repeated and source(repeated, "expand")
    heads = single and source(single, "unsqueeze", "reshape")
    if not (repeated and single and heads and heads.dims and len(heads.dims) == 4 and repeated.dims):
        return x
    batch, groups, length, width = heads.dims
    fits = single.dims == (batch, groups, 1, length, width) and x.dims == (batch, x.shape[1], length, width)
    return heads if fits and repeated.dims[:2] + repeated.dims[3:] == heads.dims else x


def _may_hide_all(mask: Value, depth: int = _DEEPEST) -> bool:
    """Whether it could hold minus infinity. Exporters make most masks from flags and the lowest finite number."""
    if mask.constant is not None:
        return mask.constant.size > 2**20 or not np.isfinite(mask.constant).all()
    if "float" not in mask.dtype:
        return False
    node = mask.made_by("cast", "select_v2", "mul", "sub", "concat", *_MOVES)
    if not node or not depth or (node.operator.name == "cast" and _narrows(node.operands[0], mask)):
        return True
    floats = [operand for operand in node.operands if "float" in operand.dtype]
    return any(_may_hide_all(operand, (depth - 1) // len(floats)) for operand in floats)


def _narrows(x: Value, result: Value) -> bool:
    return "float" in x.dtype and LIMITS[x.dtype][1] > LIMITS[result.dtype][1]


@fuses("matmul")
def attention(g: Builder, node: Node) -> Any:
    (softmax, is_guarded), value = _weights(node.inputs["x"]), node.inputs["y"]
    if not softmax or any(node.attrs.values()) or not (scores := _scores(g, softmax.inputs["x"])):
        return None
    (query, query_scale), (keys, key_scale) = map(_unscaled, scores.product.operands)
    rank = len(query.dims or ())
    if rank not in (3, 4) or softmax.attr("axis") not in (-1, rank - 1) or not value.dtype == keys.dtype == query.dtype:
        return None
    if any(x.dims is None or x.rank != rank or _broadcasts(x.dims[:-2], query.shape[:-2]) for x in (keys, value)):
        return None
    shape = (*query.shape[:-1], keys.shape[-1])
    if any(mask.dims is None or mask.rank > rank or _enlarges(mask.dims, shape) for mask in scores.masks):
        return None
    if not math.isfinite(scale := scores.scale * query_scale * key_scale) or any(
        m.dtype != value.dtype for m in scores.masks
    ):
        return None
    key = keys.transpose(*range(rank - 2), rank - 1, rank - 2)
    if rank == 3:
        query, key, value = (x.unsqueeze(0) for x in (query, key, value))
    elif _ungrouped(key).shape[1] == _ungrouped(value).shape[1]:
        key, value = _ungrouped(key), _ungrouped(value)
    mask = functools.reduce(operator.add, scores.masks) if scores.masks else None
    out = g.op("attention", query, key, value, mask, scale=scale, softcap=scores.softcap)[0]
    if not is_guarded and mask and any(map(_may_hide_all, scores.masks)):
        # Our operator gives zeros for a query that sees no key, but this model gives NaN.
        out = out + g.op("reduce_max", mask, dim=[-1], keep_dim=True) * 0
    return out.squeeze(0) if rank == 3 else out


def _enlarges(dims: tuple[Any, ...], target: tuple[Any, ...]) -> bool:
    return any(wanted == 1 and dim != 1 for dim, wanted in zip(dims[::-1], target[::-1], strict=False))


def _broadcasts(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    return _enlarges(first, second) or _enlarges(second, first)


def _halves_agree(table: Value, depth: int = _DEEPEST) -> bool:
    """Whether the second half of the last axis is certain to repeat the first."""
    if table.constant is not None:
        first, second = np.split(table.constant, 2, -1)
        return first.size < 2**24 and np.array_equal(first, second)
    if not (node := table.node) or not depth or table.dims is None:
        return False
    name, last = node.operator.name, (-1, table.rank - 1)
    if name == "concat":
        return node.attr("axis") in last and len(node.operands) == 2 and node.operands[0] is node.operands[1]
    inner = node.operands[0] if name != "mul" else scaled(table)[0]
    if inner is table or inner.dims is None or inner.dims[-1:] != table.dims[-1:]:
        return False
    keeps_rows = name in ("cos", "sin", "cast", "mul", "unsqueeze", "drop_axes", "reshape", "expand")
    keeps_rows |= name == "strided_slice" and not {*np.ravel(node.attr("strides"))} - {1}
    keeps_rows |= name == "gather" and node.attr("axis") not in (-1, inner.rank - 1)
    return keeps_rows and _halves_agree(inner, depth - 1)


def _part(value: Value, x: Value) -> range | None:
    """Which columns of `x` the value is."""
    node = value.made_by("strided_slice")
    if node and node.is_plain and node.inputs["x"] is x and node.attr("axes") in ((-1,), (3,)):
        return range(x.shape[-1])[slice(*node.attrs["starts"], *node.attrs["ends"], *node.attr("strides"))]
    return None


def _is_turned(turned: Value, x: Value) -> bool:
    """Whether it is `concat(-second half, first half)` of `x`."""
    node, width = turned.made_by("concat"), x.shape[-1]
    if (
        not node
        or len(node.operands) != 2
        or node.attr("axis") not in (-1, 3)
        or not isinstance(width, int)
        or width % 2
    ):
        return False
    second, first = source(node.operands[0], "neg"), node.operands[1]
    return second is not None and (_part(first, x), _part(second, x)) == (range(width // 2), range(width // 2, width))


def _table(table: Value, x: Value) -> Value | None:
    """Its first half as `[batch, length, pairs]`, if all heads share it."""
    if (
        table.dims is None
        or not 2 <= table.rank <= 4
        or table.dims[-1] != x.shape[-1]
        or _enlarges(table.dims, x.shape)
    ):
        return None
    if table.dims[-3:-2] not in ((), (1,)) or not _halves_agree(table):
        return None
    half = table.cut(-1, 0, x.shape[-1] // 2)
    return half.squeeze(1) if table.rank == 4 else half.unsqueeze(*range(3 - table.rank))


@fuses("add")
def rotary_embedding(g: Builder, node: Node) -> Any:
    for straight, crossed in either_way(node):
        for x, cos in operands(straight, "mul"):
            for turned, sin in operands(crossed, "mul"):
                if x.dims is not None and x.rank == 4 and _is_turned(turned, x):
                    tables = [_table(cos, x), _table(sin, x)]
                    return None if None in tables else g.op("rotary_embedding", x, *tables)
    return None
