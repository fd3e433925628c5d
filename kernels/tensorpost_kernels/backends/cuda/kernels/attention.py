"""`attention`, as two products in float32 with a row kernel between them, and `rotary_embedding`."""

import math
from collections.abc import Mapping

from tensorpost_kernels.codegen import functions
from tensorpost_kernels.codegen.ir import Value, constant, multiply_add, select, unravel, when
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.shapes import require_indices
from tensorpost_kernels.operators.attention_blocks import Scoring
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import INTEGERS, Array

from ..families import SINGLES, builds
from ..language import Kernel, Memory, Strided, places, thread
from ..recording import Recording, Tensor
from .elementwise import whole
from .movement import within
from .products import multiply, transposed
from .rows import Row, Rows, Team, along


def _declines(call: Call) -> str | None:
    return "it takes no key_lengths" if "key_lengths" in call.inputs else None


@builds("attention", "attention", dtypes=(*SINGLES, *INTEGERS, "bool"), declines=_declines)
def _build_attention(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    scoring: Scoring = call.attrs["scoring"]
    query, key, value = (whole(recording, inputs[port], "float32") for port in ("query", "key", "value"))
    (batch, heads, queries, head_size), (_, groups, keys, _) = query.shape, key.shape
    # Heads that share keys are one tall matrix.
    scores = multiply(recording, query.reshape(batch, groups, -1, head_size), transposed(key))
    scores = scores.reshape(batch, heads, queries, keys)
    weights, lse = Tensor.like(scores), Tensor.empty(scores.shape[:3], "float32")
    mask = Strided.of(inputs["mask"].broadcast(scores.shape)) if "mask" in inputs else None
    numbers = float(scoring.factor(head_size)), float(scoring.softcap) or None, scoring.reach(queries, keys)
    along(_weigh, recording, [scores, weights], range(3, 4), lse, mask, (heads, queries), *numbers, has_vectors=False)
    out = multiply(recording, weights.reshape(batch, groups, -1, keys), value).reshape(batch, heads, queries, -1)
    return {"out": whole(recording, out, inputs["query"].dtype), "lse": lse}


@Kernel
def _weigh(
    rows: Rows,
    products: Memory,
    weights: Memory,
    lse: Memory,
    mask: Strided | None,
    extents: tuple[Value, Value],
    scale: Value,
    softcap: Value | None,
    reach: tuple[Value, Value],
    *,
    team: Team,
) -> None:
    row = Row(rows, team)
    place = unravel(row.number, extents)

    def score(key: Value) -> Value:
        value = row.reader(products)(key) * scale
        value = value if softcap is None else softcap * functions.tanh(value / softcap)
        is_seen = (key >= place[2] + reach[0]) & (key <= place[2] + reach[1])
        if mask is not None:
            bias = mask.read([*place, key])
            value, is_seen = (value + bias, is_seen) if bias.is_float else (value, is_seen & bias)
        return select(is_seen, value, -math.inf)

    largest = row.fold("max", score)
    top = select(largest.equals(-math.inf), 0, largest)  # a query that sees no key gives zeros
    total = row.fold("sum", lambda key: functions.exp(score(key) - top))
    row.write_one(lse, top + functions.log(total))
    row.write(weights, lambda key: functions.exp(score(key) - top) / select(total.equals(0), 1, total))


def _check_positions(call: Call, positions: Array) -> None:
    require_indices("positions", positions, 0, size(call.inputs["cos"].shape[0]))


@builds("rotary", "rotary_embedding", dtypes=SINGLES + INTEGERS, positions=_check_positions)
def _build_rotary(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    x, cos, out = inputs["x"], inputs["cos"], Tensor.like(inputs["x"])
    tokens, pairs = (x.shape[0], x.shape[2]), cos.shape[-1]
    positions = Strided.of(inputs["positions"].broadcast(tokens)) if "positions" in inputs else None
    strides = None if positions else cos.broadcast((*tokens, pairs)).strides[:2]
    tables = cos, inputs["sin"], strides, positions, cos.shape[0]
    _rotate(recording, x.size, x, out, x.shape, pairs, *tables, interleaved=call.attrs["interleaved"])
    return {"out": out}


@Kernel
def _rotate(
    x: Memory,
    out: Memory,
    shape: tuple[Value, ...],
    pairs: Value,
    cos: Memory,
    sin: Memory,
    strides: tuple[Value, Value],
    positions: Strided | None,
    table_rows: Value,
    *,
    interleaved: bool,
) -> None:
    """A thread makes one element. A token's row of the tables is found by `positions`, or else by `strides`."""
    for item, _, token, column in places(shape):
        with when(column >= 2 * pairs):
            out.store(thread(), x.load(thread()))
        with when(column < 2 * pairs):
            is_first = (column & 1).equals(0) if interleaved else column < pairs
            apart, pair = (
                (constant(1), column >> 1) if interleaved else (pairs, select(is_first, column, column - pairs))
            )
            if positions is None:
                angle = item * strides[0] + token * strides[1] + pair
            else:
                angle = within(positions.read([item, token]), table_rows) * pairs + pair
            across = x.read(thread() + select(is_first, apart, -apart)) * sin.read(angle)
            out.store(thread(), multiply_add(x.read(thread()), cos.read(angle), select(is_first, -across, across)))
