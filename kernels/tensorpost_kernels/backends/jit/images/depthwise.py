"""Convolutions with one filter for each channel, and their gradients. A product would use one lane in each vector."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.ir import Value, Variable, constant, larger, loop, multiply_add, smaller
from tensorpost_kernels.codegen.vectors import LANES, Pointer, clear
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.windows import Axis, Convolution, channels_first
from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import Array

from ..groups import Group, Values
from ..products.operands import offsets
from ..rows.reductions import reduce_axes
from ..runtime.copying import contiguous, copy, fill_with_zeros
from ..runtime.launch import NativeKernel, Task, ceil_div, round_up
from ..runtime.tape import derived, empty
from .strips import BAND_BYTES, Images, Strip, new_result, strip_bytes, strip_tasks

_RUN = 4  # outputs computed side by side, so that no multiplication waits for the one before


class _Window(NamedTuple):
    """Lengths are in pixels of the padded scratch. `taps` has each tap's offset in it, counted in values."""

    taps: Any
    tap_count: Any
    pitch: Any
    span: Any
    row_step: Any
    column_step: Any
    top: Any
    left: Any

    @classmethod
    def of(cls, axes: list[Axis]) -> "_Window":
        window, (_, rows, _, row_gap, *_), (_, columns, _, gap, *_) = cls.without_taps(axes), *map(sizes, axes)
        taps = offsets((rows, row_gap * window.pitch * LANES * (rows > 1)), (columns, gap * LANES * (columns > 1)))
        return window._replace(taps=taps)

    @classmethod
    def without_taps(cls, axes: list[Axis]) -> "_Window":
        """Enough for an estimate, which must not allocate."""
        (_, rows, row_step, row_gap, top, _, _), (width, columns, step, gap, left, _, out) = map(sizes, axes)
        step, row_step = (step if out > 1 else 1), (row_step if axes[0].out != 1 else 1)
        pitch = max(left + width, (round_up(out, _RUN) - 1) * step + (columns - 1) * gap + 1)
        return cls(None, rows * columns, pitch, (rows - 1) * row_gap + 1, row_step, step, top, left)

    def rows_read(self, output_rows: Any) -> Any:
        return (output_rows - 1) * self.row_step + self.span

    def real_rows(
        self, padded: Pointer, images: Images, first_row: Value, count: Value
    ) -> Iterator[tuple[Pointer, Value]]:
        """For the rows of the image among `count` padded ones: where each lies in the scratch, and its first pixel."""
        for row in loop(larger(first_row - self.top, 0), smaller(first_row + count - self.top, images.height)):
            yield padded + ((row + self.top - first_row) * self.pitch + self.left) * LANES, row * images.width

    def load(self, padded: Pointer, strip: Strip, images: Images, first_row: Value, count: Value) -> None:
        clear(padded, count * self.pitch * LANES)
        for line, first_pixel in self.real_rows(padded, images, first_row, count):
            strip.load(line, images, first_pixel, images.width)


def takes(call: Call) -> bool:
    filter = call.inputs["filter"]
    return bool(filter.ndim == 4 and filter.shape[1] == 1 and filter.shape[0] == call.attrs["groups"] > 1)


def _by_lanes(filter: Array) -> Array:
    """The filter as `[block of channels, tap, lane]`."""
    padded = empty((round_up(len(filter), LANES), *filter.shape[1:]))
    copy(padded[: len(filter)], filter)
    fill_with_zeros(padded[len(filter) :])
    return contiguous(padded.reshape(len(padded) // LANES, LANES, -1).mT)


def _band(window: _Window, axes: list[Axis]) -> tuple[int, int]:
    """The rows of the result that one task computes, and its pixels of scratch."""
    band = min(size(axes[0].out), max(window.span, BAND_BYTES // (4 * LANES * window.pitch * window.row_step)))
    return band, window.rows_read(band) * window.pitch + band * size(axes[1].out) + _RUN


def _plane(window: _Window, axes: list[Axis]) -> tuple[int, int]:
    """A gradient's task takes a whole plane: its padded rows, and its pixels of scratch."""
    height, width = size(axes[0].out), size(axes[1].out)
    padded_rows = max(window.rows_read(height), window.top + size(axes[0].extent))
    return padded_rows, padded_rows * window.pitch + height * width


def scratch_bytes(call: Call, axes: list[Axis]) -> int:
    rows, pixels = (_plane if "output_grad" in call.inputs else _band)(_Window.without_taps(axes), axes)
    planes = size(call.inputs["input"].shape[0]) * call.attrs["groups"]
    return strip_bytes(planes, ceil_div(size(axes[0].out), rows), pixels)


def build(group: Group, inputs: Mapping[str, Array], axes: list[Axis]) -> Values:
    conv: Convolution = group.call.attrs["conv"]
    [(name, spec)], window = group.gives.items(), _Window.of(axes)
    band, scratch = _band(window, axes)
    images = channels_first(inputs["input"], conv)
    weights = derived(_by_lanes, inputs["filter"])
    result, target = new_result(sizes(spec.shape), spec.dtype, conv, prefer_last=group.in_program)
    tasks = strip_tasks(images, ceil_div(size(axes[0].out), band), size(group.call.work), scratch)
    _convolve(tasks, Images.of(images), weights, Images.of(target), window, band)
    return {name: result}


@NativeKernel
def _convolve(task: Task, images: Images, weights: Pointer, output: Images, window: _Window, band: Value) -> None:
    strip = Strip.of(task, images, ceil_div(output.height, band))
    first_row = strip.band * band
    rows = smaller(output.height - first_row, band)
    padded, sums = task.scratch, task.scratch + window.rows_read(band) * window.pitch * LANES
    window.load(padded, strip, images, first_row * window.row_step, window.rows_read(rows))
    weights += strip.first_channel * window.tap_count
    for row in loop(rows):
        for column in loop(0, output.width, _RUN):  # the last run may spill into the next row, which comes later
            corner = padded + (row * window.row_step * window.pitch + column * window.column_step) * LANES
            totals = [Variable(constant(0, "float32", LANES)) for _ in range(_RUN)]
            for tap in loop(window.tap_count):
                weight, pixels = weights.load(tap * LANES), corner + window.taps[tap]
                for ahead, total in enumerate(totals):
                    total.value = multiply_add(pixels.load(ahead * LANES * window.column_step), weight, total.value)
            for ahead, total in enumerate(totals):
                sums.store((row * output.width + column + ahead) * LANES, total.value)
    strip.store(output, first_row * output.width, rows * output.width, sums)


def build_gradients(call: Call, inputs: Mapping[str, Array], axes: list[Axis]) -> dict[str, Array]:
    conv: Convolution = call.attrs["conv"]
    spec, filter, window = call.inputs["input"], inputs["filter"], _Window.of(axes)
    images, incoming = channels_first(inputs["input"], conv), Images.of(channels_first(inputs["output_grad"], conv))
    padded_rows, scratch = _plane(window, axes)
    tasks = strip_tasks(images, 1, size(call.work), scratch)
    outputs: dict[str, Array] = {}
    if "input_grad" in call.outputs:
        outputs["input_grad"], target = new_result(spec.shape, spec.dtype, conv)
        _input_gradient(tasks, Images.of(target), _by_lanes(filter), incoming, window, padded_rows)
    if "filter_grad" in call.outputs:
        by_image = empty((len(images), ceil_div(len(filter), LANES), window.tap_count, LANES))
        _filter_gradient(tasks, Images.of(images), by_image, incoming, window, padded_rows)
        sums = contiguous(reduce_axes(by_image, (0,), "sum", "float32")[0].mT, spec.dtype)
        outputs["filter_grad"] = sums.reshape(-1, *filter.shape[1:])[: len(filter)]
    return outputs


def _load_incoming(task: Task, strip: Strip, incoming: Images, window: _Window, padded_rows: Value) -> Pointer:
    gradients: Pointer = task.scratch + padded_rows * window.pitch * LANES
    strip.load(gradients, incoming, 0, incoming.height * incoming.width)
    return gradients


@NativeKernel
def _input_gradient(
    task: Task, result: Images, weights: Pointer, incoming: Images, window: _Window, padded_rows: Value
) -> None:
    strip, sums = Strip.of(task, result), task.scratch
    gradients = _load_incoming(task, strip, incoming, window, padded_rows)
    clear(sums, padded_rows * window.pitch * LANES)
    for row in loop(incoming.height):
        for tap in loop(window.tap_count):
            weight = weights.load(strip.first_channel * window.tap_count + tap * LANES)
            line = sums + (row * window.row_step * window.pitch * LANES + window.taps[tap])
            for column in loop(incoming.width):
                at, gradient = (
                    column * window.column_step * LANES,
                    gradients.load((row * incoming.width + column) * LANES),
                )
                line.store(at, multiply_add(gradient, weight, line.load(at)))
    for line, first_pixel in window.real_rows(sums, result, constant(0), padded_rows):
        strip.store(result, first_pixel, result.width, line)


@NativeKernel
def _filter_gradient(
    task: Task, images: Images, by_image: Pointer, incoming: Images, window: _Window, padded_rows: Value
) -> None:
    strip, padded = Strip.of(task, images), task.scratch
    gradients = _load_incoming(task, strip, incoming, window, padded_rows)
    window.load(padded, strip, images, constant(0), padded_rows)
    sums = by_image + task.number * window.tap_count * LANES
    clear(sums, window.tap_count * LANES)
    for row in loop(incoming.height):
        for tap in loop(window.tap_count):
            line = padded + (row * window.row_step * window.pitch * LANES + window.taps[tap])
            total = Variable(constant(0, "float32", LANES))
            for column in loop(incoming.width):
                gradient = gradients.load((row * incoming.width + column) * LANES)
                total.value = multiply_add(gradient, line.load(column * window.column_step * LANES), total.value)
            sums.store(tap * LANES, sums.load(tap * LANES) + total.value)
