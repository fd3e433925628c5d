"""Pooling at any rank. A thread works through one window, whose place it reads from a table for each axis."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, Variable, constant, loop
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.windows import Axis, Pooling, Spans, channels_first
from tensorpost_tensors.dims import sizes

from ..families import SINGLES, builds
from ..language import Kernel, Strided, places
from ..recording import Recording, Tensor
from .rows import FOLDS, reduce_into


class _Windows(NamedTuple):
    """The tables of one axis's `Spans`, and the distance between a window's taps."""

    lo: Any
    hi: Any
    divisor: Any
    step: Any


@builds("pooling", "pool2d")
def _build_images(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    pooling: Pooling = call.attrs["pooling"]
    x, out = inputs["x"], Tensor.like(call.outputs["out"])
    planes = [tensor.view(lambda images: channels_first(images, pooling)) for tensor in (x, out)]
    _record(recording, *planes, spans=pooling.spans(x.shape), steps=(1, 1), averages=pooling.pooling_type == "avg")
    return {"out": out}


def _declines(call: Call) -> str | None:
    if "indices" in call.outputs:
        return "it gives no indices"
    return None if call.inputs["x"].dtype in SINGLES else "it takes no integers"


@builds("pooling", "max_pool", "avg_pool", dtypes=(*SINGLES, "int64"), declines=_declines)
def _build_any_rank(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    x, out = inputs["x"], Tensor.like(call.outputs["out"])
    axes = call.attrs["window"].axes(x.shape)
    spans, steps = [_spans(axis, call.attrs.get("exclusive", True)) for axis in axes], [axis.dilation for axis in axes]
    _record(recording, x, out, spans=spans, steps=steps, averages=call.operator.name == "avg_pool")
    return {"out": out}


def _spans(axis: Axis, exclusive: bool) -> Spans:
    extent, taps, stride, dilation, before, after, out = sizes(axis)
    starts = np.arange(out) * stride - before
    first, last, padded = (np.clip(-((starts - edge) // dilation), 0, taps) for edge in (0, extent, extent + after))
    return Spans(starts + first * dilation, starts + last * dilation, last - first if exclusive else padded)


def _record(
    recording: Recording, x: Tensor, out: Tensor, *, spans: Sequence[Spans], steps: Sequence[int], averages: bool
) -> None:
    covers = [(each.lo.tolist(), each.divisor.tolist(), (each.hi - each.lo).tolist()) for each in spans]
    if covers == [([0], [extent], [extent]) for extent in x.shape[2:]] and max(steps) == 1:
        reduce_into(recording, out, x, range(2, len(x.shape)), "mean" if averages else "max")
        return
    windows = tuple(
        _Windows._make([*map(recording.constant, each), step]) for each, step in zip(spans, steps, strict=True)
    )
    _pool(recording, out.size, Strided.of(x), Strided.of(out), out.shape, windows, averages=averages)


def _taps(windows: Sequence[_Windows], place: Sequence[Value]) -> Iterator[list[Value]]:
    if not windows:
        yield []
        return
    for tap in loop(windows[0].lo.load(place[0]), windows[0].hi.load(place[0]), windows[0].step):
        yield from ([tap, *rest] for rest in _taps(windows[1:], place[1:]))


@Kernel
def _pool(x: Strided, out: Strided, shape: tuple[Value, ...], windows: tuple[_Windows, ...], *, averages: bool) -> None:
    combine, neutral = FOLDS["sum" if averages else "max"]
    for place in places(shape):
        running, count = Variable(constant(neutral, "float32")), constant(1)
        for tap in _taps(windows, place[2:]):
            running.value = combine(running.value, x.read([*place[:2], *tap]))
        for axis, index in zip(windows, place[2:], strict=True):
            count *= axis.divisor.load(index)
        out.memory.store(out.at(place), running.value / cast(count, "float32") if averages else running.value)
