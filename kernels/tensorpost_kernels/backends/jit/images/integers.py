"""`conv_integer`: the product of `matmul_integer`, over windows in which two or four channels make one term."""

import math
from typing import Any

import numpy as np

from tensorpost_kernels.codegen.expressions import Operand
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.integer_products import conv_integer
from tensorpost_kernels.operators.windows import Convolution
from tensorpost_tensors.dims import Spec, size, sizes
from tensorpost_tensors.dtypes import NAMES, Array

from ..groups import Group, Packing, Values, group_kernel
from ..products import quads
from ..products.epilogue import Epilogue, Sink
from ..products.gemm import multiply
from ..products.integers import DTYPES, centred_pairs, pack_bytes, right_of
from ..products.operands import panel_width
from ..runtime.copying import contiguous, copy, fill_with_zeros
from ..runtime.launch import round_up
from ..runtime.tape import derived, empty
from .convolution import OPTIONS, sweeps_of
from .patches import patches

_OPTIONS: dict[str, Any] = OPTIONS | {"dtypes": DTYPES}


def _terms(filter: Array, groups: int, together: int) -> Array:
    """As `[group, term, filter]`, where each tap has runs of so many channels. Channels are filled up with 0."""
    filters, channels, *taps = filter.shape
    whole = empty((filters, round_up(channels, together), *taps), NAMES[filter.dtype])
    copy(whole[:, :channels], filter)
    fill_with_zeros(whole[:, channels:])
    runs = whole.reshape(groups, filters // groups, -1, together, math.prod(taps))
    return contiguous(runs.transpose(0, 2, 4, 3, 1)).reshape(groups, -1, filters // groups)


def _packed_pairs(filter: Array, groups: int) -> Array:
    return pack_bytes(_terms(filter, groups, 2))


def _packed_quads(filter: Array, groups: int) -> Array:
    return quads.pack(_terms(filter, groups, 4))


def _totals(filter: Array) -> Array:
    return quads.totals(contiguous(filter).reshape(len(filter), -1).T)


def _packing(filter: Spec, call: Call) -> Packing:
    (filters, channels, *taps), groups = sizes(filter.shape), call.attrs["groups"]
    columns = groups * round_up(filters // groups, panel_width(filters // groups))
    return Packing(round_up(channels, 4) * math.prod(taps) * columns + 4 * filters, 16 * size(filter.size))


@group_kernel(conv_integer, packs={"filter": _packing}, **_OPTIONS)
def _build(group: Group, values: Values) -> Values:
    inputs, conv = group.inputs(values), group.call.attrs["conv"]
    assert isinstance(conv, Convolution)
    filter, zeros, sweeps = inputs["filter"], inputs.get("filter_zero_point"), sweeps_of(group.call)
    pixels = contiguous(inputs["input"] if conv.channels_last else inputs["input"].transpose(0, 2, 3, 1))
    codes, zero = pixels.reshape(-1, filter.shape[1]), inputs.get("input_zero_point")
    filters = len(filter) // conv.groups
    if quads.suit(filter, zeros):
        words, padding = quads.unsigned(codes), quads.zero_words(codes, zero, 4)
        weights = quads.right_of(derived(_packed_quads, filter, conv.groups), filters)
        by_filter = (len(filter),) if conv.channels_last else (len(filter), 1, 1)
        surplus = Operand(quads.zero_words(codes, zero), ()), Operand(derived(_totals, filter), by_filter)
    else:
        words, padding, surplus = centred_pairs(codes, zero), None, None
        zeros = None if zeros is None else np.broadcast_to(zeros, len(filter))
        weights = right_of(derived(_packed_pairs, filter, conv.groups), filters, zeros)
    epilogue = Epilogue(group, values, column_axis=conv.channel_axis, surplus=surplus)
    images = words.reshape(*pixels.shape[:3], -1).transpose(0, 3, 1, 2)
    for chunk, windows in patches(images, conv.groups, sweeps, padding=padding):
        first_row = chunk.start * sweeps[0].positions * sweeps[1].positions
        sink = Sink(epilogue.targets, len(filter), filters, first_row, epilogue.operands)
        multiply(windows, weights, sink, epilogue.finish)
    return epilogue.outputs
