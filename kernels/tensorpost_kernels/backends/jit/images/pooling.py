"""`pool2d` and its gradient."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, Variable, constant, loop, select, smaller, unravel
from tensorpost_kernels.codegen.vectors import LANES, Mask, Pointer, clear, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.pool import pool2d, pool2d_grad
from tensorpost_kernels.operators.windows import Axis, Pooling, Spans, channels_first
from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import Group, Values, call_kernel, group_kernel
from ..rows.reductions import reduce_axes
from ..rows.running import WIDE, Extreme
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div
from .strips import BAND_BYTES, Images, Strip, new_result, strip_bytes, strip_tasks


class _Windows(NamedTuple):
    """The `Spans` of each axis."""

    rows: Any
    columns: Any

    def positions(self, first_row: Value, rows: Value, width: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Each output's row and column, and its offset in a scratch of these rows."""
        for row in loop(first_row, first_row + rows):
            for column in loop(width):
                yield row, column, ((row - first_row) * width + column) * LANES

    def lines(self, row: Value, column: Value, width: Value) -> Iterator[Iterator[Value]]:
        """For each row of a window, its pixels."""
        left, right = self.columns.lo[column], self.columns.hi[column]
        for line in loop(self.rows.lo[row], self.rows.hi[row]):
            yield loop(line * width + left, line * width + right)

    def pixels(self, row: Value, column: Value, width: Value) -> Iterator[Value]:
        for line in self.lines(row, column, width):
            yield from line

    def divisor(self, row: Value, column: Value) -> Value:
        return cast(self.rows.divisor[row], "float32") * cast(self.columns.divisor[column], "float32")


def _axes(call: Call) -> list[Axis]:
    pooling: Pooling = call.attrs["pooling"]
    return pooling.axes(call.inputs["x"].shape)


def _areas(call: Call) -> tuple[Any, Any]:
    axes = _axes(call)
    return axes[0].extent * axes[1].extent, axes[0].out * axes[1].out


def _declines(call: Call) -> str | None:
    return is_empty(call) or ("it takes planes of under 2^31 pixels" if _areas(call)[0] >= 2**31 else None)


def _band(call: Call) -> tuple[int, int, int]:
    """The rows of the result that one task computes, the pixels that it reads, and all its pixels of scratch."""
    (height, window, stride, *_, rows), (width, *_, columns) = map(sizes, _axes(call))
    band = min(rows, max(4, BAND_BYTES * rows // (4 * LANES * max(height * width, rows * columns))))
    step = stride if call.attrs["pooling"].slides else ceil_div(height, rows)
    band_pixels = min(height, (band - 1) * step + window) * width
    return band, band_pixels, band_pixels + band * columns


def _scratch(call: Call) -> int:
    """Images that come in neither layout, a result that has to change its own, the spans, and each thread's strips."""
    (area, out_area), rows, columns = sizes(_areas(call)), *(size(axis.out) for axis in _axes(call))
    band, _, pixels = (rows, area, area + 2 * out_area) if "x_grad" in call.outputs else _band(call)
    strips = strip_bytes(size(call.inputs["x"].size) // area, ceil_div(rows, band), pixels)
    return sum([size(spec.nbytes) for spec in call.tensors]) + 24 * (rows + columns) + strips


_OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": _declines, "declines_auto": too_small, "scratch": _scratch}


def _as_one_image(*batches: Array) -> list[Images]:
    """Planes do not mix, so those of all images can share vectors, which matters when channels are few."""
    if all(images.flags.c_contiguous for images in batches):
        batches = tuple(images.reshape(1, -1, *images.shape[2:]) for images in batches)
    return [Images.of(images) for images in batches]


@group_kernel(pool2d, takes_followers=lambda call: False, **_OPTIONS)
def _build(group: Group, values: Values) -> Values:
    pooling: Pooling = group.call.attrs["pooling"]
    [(name, spec)], windows = group.gives.items(), _Windows(*pooling.spans(group.call.inputs["x"].shape))
    x = channels_first(group.inputs(values)["x"], pooling)
    if all(map(_covers_all, windows, x.shape[2:])):
        reduced = reduce_axes(x, (2, 3), "max" if pooling.pooling_type == "max" else "mean", spec.dtype)
        return {name: contiguous(reduced).reshape(sizes(spec.shape))}
    prefer_last = group.in_program and not x.flags.c_contiguous
    result, target = new_result(sizes(spec.shape), spec.dtype, pooling, prefer_last=prefer_last)
    images, output = _as_one_image(x, target)
    if images.channels_last and output.channels_last:
        rows = Tasks(len(x) * output.height, size(group.call.work))
        _pool_channels_last(rows, images, output, windows, kind=pooling.pooling_type)
        return {name: result}
    band, band_pixels, scratch = _band(group.call)
    tasks = strip_tasks(images.data, ceil_div(output.height, band), size(group.call.work), scratch)
    _pool(tasks, images, output, windows, band, band_pixels, kind=pooling.pooling_type)
    return {name: result}


def _covers_all(spans: Spans, extent: int) -> bool:
    return bool(len(spans.lo) == 1 and spans.hi[0] - spans.lo[0] == spans.divisor[0] == extent)


@NativeKernel
def _pool(
    task: Task, images: Images, output: Images, windows: _Windows, band: Value, band_pixels: Value, *, kind: str
) -> None:
    strip = Strip.of(task, images, ceil_div(output.height, band))
    first_row = strip.band * band
    rows = smaller(output.height - first_row, band)
    first_pixel = windows.rows.lo[first_row] * images.width
    strip.load(task.scratch, images, first_pixel, windows.rows.hi[first_row + rows - 1] * images.width - first_pixel)
    plane, results = task.scratch + first_pixel * -LANES, task.scratch + band_pixels * LANES
    for row, column, at in windows.positions(first_row, rows, output.width):
        results.store(at, _pooled(kind, windows, row, column, images.width, lambda pixel: plane.load(pixel * LANES)))
    strip.store(output, first_row * output.width, rows * output.width, results)


@NativeKernel
def _pool_channels_last(task: Task, images: Images, output: Images, windows: _Windows, *, kind: str) -> None:
    """A task is one row of the result. Channels already fill the lanes, so nothing is copied."""
    image, row = unravel(task.number, [output.height])
    source = images.data + image * images.height * images.width * images.channels
    for column in loop(output.width):
        target = output.data + (task.number * output.width + column) * images.channels
        for channel, mask in vectors(0, images.channels, WIDE):

            def read(pixel: Value, first: Pointer = source + channel, mask: Mask = mask) -> Value:
                return first.read(pixel * images.channels, mask, WIDE)

            target.store(channel, _pooled(kind, windows, row, column, images.width, read, WIDE), mask)


def _pooled(
    kind: str,
    windows: _Windows,
    row: Value,
    column: Value,
    width: Value,
    read: Callable[[Value], Value],
    lanes: int = LANES,
) -> Value:
    """One window's result in each channel. `read` gives a pixel's channels."""
    if kind == "max":
        largest = Extreme("max", lanes=lanes)
        for pixel in windows.pixels(row, column, width):
            largest.take(read(pixel))
        return largest.in_each_lane()
    total = Variable(constant(0, "float32", lanes))
    for line in windows.lines(row, column, width):
        subtotal = Variable(constant(0, "float32", lanes))
        for pixel in line:
            subtotal.value += read(pixel)
        total.value += subtotal.value
    mean: Value = total.value / windows.divisor(row, column)
    return mean


@call_kernel(pool2d_grad, **_OPTIONS)
def _build_gradient(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    pooling: Pooling = call.attrs["pooling"]
    spec, (area, out_area) = call.inputs["x"], _areas(call)
    result, target = new_result(spec.shape, spec.dtype, pooling)
    x, incoming, sums = _as_one_image(*(channels_first(inputs[name], pooling) for name in ("x", "out_grad")), target)
    tasks, windows = strip_tasks(x.data, 1, size(call.work), area + 2 * out_area), _Windows(*pooling.spans(spec.shape))
    _spread(tasks, x if pooling.pooling_type == "max" else None, incoming, sums, windows)
    return {"x_grad": result}


@NativeKernel
def _spread(task: Task, x: Images | None, incoming: Images, result: Images, windows: _Windows) -> None:
    """Add each incoming gradient to the first largest element of its window in `x`, or with no `x`, a share to each."""
    strip, area, out_area = Strip.of(task, result), result.height * result.width, incoming.height * incoming.width
    plane, gradients = task.scratch, task.scratch + area * LANES
    winners = Pointer("int32", (gradients + out_area * LANES).name)
    if x is not None:
        strip.load(plane, x, 0, area)
        for row, column, at in windows.positions(constant(0), incoming.height, incoming.width):
            winners.store(at, _first_largest(plane, windows, row, column, result.width))
    strip.load(gradients, incoming, 0, out_area)
    clear(plane, area * LANES)
    for row, column, at in windows.positions(constant(0), incoming.height, incoming.width):
        gradient = gradients.load(at) / windows.divisor(row, column) if x is None else gradients.load(at)
        winner = winners.load(at)
        for pixel in windows.pixels(row, column, result.width):
            share = gradient if x is None else select(winner.equals(cast(pixel, "int32")), gradient, 0)
            plane.store(pixel * LANES, plane.load(pixel * LANES) + share)
    strip.store(result, 0, area, plane)


def _first_largest(plane: Pointer, windows: _Windows, row: Value, column: Value, width: Value) -> Value:
    best = Variable(constant(-math.inf, "float32", LANES))
    winner = Variable(cast(windows.rows.lo[row] * width + windows.columns.lo[column], "int32").spread(LANES))
    for pixel in windows.pixels(row, column, width):
        value = plane.load(pixel * LANES)
        wins = ~(value <= best.value) & ~best.value.is_nan()  # NaN counts as the largest
        best.value, winner.value = select(wins, value, best.value), select(wins, cast(pixel, "int32"), winner.value)
    return winner.value
