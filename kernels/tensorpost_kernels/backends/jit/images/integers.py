"""`conv_integer`: the product of `matmul_integer`, over windows in which two channels make one term."""

import math
from typing import Any

import numpy as np

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.integer_products import conv_integer
from tensorpost_kernels.operators.windows import Convolution
from tensorpost_tensors.dims import Spec, size, sizes
from tensorpost_tensors.dtypes import NAMES, Array

from ..groups import Group, Packing, Values, group_kernel
from ..products.epilogue import Epilogue, Sink
from ..products.gemm import multiply
from ..products.integers import DTYPES, centred_pairs, pack_bytes, right_of
from ..products.operands import panel_width
from ..runtime.copying import contiguous, copy
from ..runtime.launch import round_up
from ..runtime.tape import derived, empty
from .convolution import OPTIONS, sweeps_of
from .patches import patches

_OPTIONS: dict[str, Any] = OPTIONS | {"dtypes": DTYPES}


def _packed(filter: Array, groups: int) -> Array:
    """An odd channel's partner may be anything, since the images have 0 there."""
    filters, channels, *taps = filter.shape
    even = empty((filters, round_up(channels, 2), *taps), NAMES[filter.dtype])
    copy(even[:, :channels], filter)
    terms = contiguous(even.reshape(groups, filters // groups, -1, 2, math.prod(taps)).transpose(0, 2, 4, 3, 1))
    return pack_bytes(terms.reshape(groups, -1, filters // groups))


def _packing(filter: Spec, call: Call) -> Packing:
    (filters, channels, *taps), groups = sizes(filter.shape), call.attrs["groups"]
    columns = groups * round_up(filters // groups, panel_width(filters // groups))
    return Packing(round_up(channels, 2) * math.prod(taps) * columns, 16 * size(filter.size))


@group_kernel(conv_integer, packs={"filter": _packing}, **_OPTIONS)
def _build(group: Group, values: Values) -> Values:
    inputs, conv = group.inputs(values), group.call.attrs["conv"]
    assert isinstance(conv, Convolution)
    filter, zeros, sweeps = inputs["filter"], inputs.get("filter_zero_point"), sweeps_of(group.call)
    pixels = contiguous(inputs["input"] if conv.channels_last else inputs["input"].transpose(0, 2, 3, 1))
    pairs = centred_pairs(pixels.reshape(-1, filter.shape[1]), inputs.get("input_zero_point"))
    zeros, filters = None if zeros is None else np.broadcast_to(zeros, len(filter)), len(filter) // conv.groups
    weights = right_of(derived(_packed, filter, conv.groups), filters, zeros)
    epilogue = Epilogue(group, values, column_axis=conv.channel_axis)
    for chunk, windows in patches(pairs.reshape(*pixels.shape[:3], -1).transpose(0, 3, 1, 2), conv.groups, sweeps):
        first_row = chunk.start * sweeps[0].positions * sweeps[1].positions
        sink = Sink(epilogue.targets, len(filter), filters, first_row, epilogue.operands)
        multiply(windows, weights, sink, epilogue.finish)
    return epilogue.outputs
