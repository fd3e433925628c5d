"""The gradients of convolutions, as further products of the same kind."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from tensorpost_kernels.codegen.vectors import LANES
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators import conv as operators
from tensorpost_kernels.operators.windows import Axis, Convolution, channels_first
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import Array

from ..groups import call_kernel
from ..products.epilogue import ADDING, PLAIN, Sink
from ..products.gemm import multiply
from ..products.operands import Right
from ..runtime.copying import contiguous, copy, fill_with_zeros
from ..runtime.tape import empty, is_finite
from . import depthwise
from .convolution import OPTIONS, axes_of, correlate, sweeps_of
from .patches import Sweep, patches
from .strips import new_images


def _has_infinite_weights(call: Call, inputs: Mapping[str, Array]) -> bool:
    """The incoming gradient is padded with zeros, and those must not turn such a weight into NaN."""
    return "input_grad" in call.outputs and not is_finite(inputs["filter"])


@call_kernel(
    operators.conv2d_grad,
    operators.depthwise_conv2d_grad,
    operators.conv3d_grad,
    unless=_has_infinite_weights,
    **OPTIONS,
)
def _build_gradients(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    if depthwise.takes(call):
        return depthwise.build_gradients(call, inputs, axes_of(call))
    builders = {"input_grad": _input_gradient, "filter_grad": _filter_gradient}
    incoming = channels_first(inputs["output_grad"], call.attrs["conv"])
    return {name: builders[name](call, inputs["input"], inputs["filter"], incoming) for name in call.outputs}


def _phases(axis: Axis) -> list[tuple[slice, slice, Sweep]]:
    """Input positions a stride apart are reached by the same taps, and form a phase.

    Each is given as its positions, its taps, and its sweep over the incoming gradient.
    """
    extent, taps, stride, dilation, before, _, out = sizes(axis)
    phases = []
    for first in range(min(stride, extent)):
        if reaching := [tap for tap in range(taps) if (first + before - tap * dilation) % stride == 0]:
            shifts = [(first + before - tap * dilation) // stride for tap in reaching]
            sweep = Sweep(out, len(range(first, extent, stride)), 1, shifts)
            tap_step = stride // math.gcd(stride, dilation)
            phases.append((slice(first, None, stride), slice(reaching[0], None, tap_step), sweep))
    return phases


def _input_gradient(call: Call, input: Array, filter: Array, incoming: Array) -> Array:
    """Each phase is a convolution of the incoming gradient, of stride 1, with some taps of the filter turned about."""
    conv: Convolution = call.attrs["conv"]
    batch, channels, *extents = shape = channels_first(input, conv).shape
    dtype, per_group = call.inputs["input"].dtype, filter.shape[1]

    is_strided, by_axis = max(conv.strides) > 1, list(map(_phases, axes_of(call)))
    # Phases interleave in whole vectors only if the channels come last, and are enough to fill one.
    is_planar = not conv.channels_last and (not is_strided or channels < LANES)
    result = new_images(shape, dtype, channels_last=not is_planar)
    if any(len(phases) < min(stride, n) for phases, stride, n in zip(by_axis, conv.strides, extents, strict=True)):
        fill_with_zeros(result)
    for phase in itertools.product(*by_axis):
        positions, taps, sweeps = zip(*phase, strict=True)
        by_group = contiguous(filter[..., *taps]).reshape(conv.groups, len(filter) // conv.groups, per_group, -1)
        weights = contiguous(by_group.swapaxes(1, 2)).reshape(conv.groups, per_group, -1)
        if is_strided:
            counts = [sweep.positions for sweep in sweeps]
            part = new_images((batch, channels, *counts), dtype, channels_last=not is_planar)
            correlate(incoming, weights, sweeps, part)
            copy(result[..., *positions], part)
        else:
            correlate(incoming, weights, sweeps, result)
    return np.moveaxis(result, 1, -1) if conv.channels_last else result


def _filter_gradient(call: Call, input: Array, filter: Array, incoming: Array) -> Array:
    """The forward windows, transposed, times the incoming gradient. The sums run over pixels, so those lie together."""
    conv: Convolution = call.attrs["conv"]
    images, filters = channels_first(input, conv), len(filter)
    totals: Array | None = None
    for chunk, windows in patches(images, conv.groups, sweeps_of(call), planar=True):
        left = windows._replace(rows=windows.terms, terms=windows.rows)
        by_pixel = contiguous(np.moveaxis(incoming[chunk], 1, -1)).reshape(len(left.terms), conv.groups, -1)
        earlier, totals = () if totals is None else (totals,), empty((len(left.rows), filters))
        sink = Sink((totals,), filters, filters // conv.groups, operands=earlier)
        multiply(left, Right.of(by_pixel.swapaxes(0, 1), len(left.rows)), sink, ADDING if earlier else PLAIN)
    assert totals is not None
    return contiguous(totals.T, call.inputs["filter"].dtype).reshape(filter.shape)
