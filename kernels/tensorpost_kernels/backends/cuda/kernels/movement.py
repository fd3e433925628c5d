"""Operators that only move elements: views, joins, padding and gathers."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, larger, select, smaller
from tensorpost_kernels.core.binding import Call, each
from tensorpost_kernels.core.reference import evaluate
from tensorpost_kernels.core.shapes import require_indices, with_dim
from tensorpost_kernels.formats.blocked import region
from tensorpost_kernels.operators.pad import sources
from tensorpost_kernels.operators.views import repeated
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import EVERY, NUMPY, Array

from ..families import builds
from ..language import Kernel, Memory, Strided, places, thread
from ..recording import Recording, Tensor
from .elementwise import copy, whole

_RESHAPES = [stem + form for stem in ("reshape", "squeeze", "flatten") for form in ("", "2")]
_VIEWS = ("transpose", "slice", "strided_slice", "split", "expand")


def _declines_shapes(call: Call) -> str | None:
    return "it gives only the output named out" if call.outputs.keys() != {"out"} else None


@builds("movement", *_RESHAPES, "unsqueeze", "drop_axes", dtypes=EVERY, declines=_declines_shapes)
def _reshape(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {"out": inputs["x"].reshape(*call.outputs["out"].shape)}


def _declines_numbers(call: Call) -> str | None:
    return "it takes and gives no 0-d tensor here" if any(spec.ndim == 0 for spec in call.tensors) else None


@builds("movement", *_VIEWS, dtypes=EVERY, declines=_declines_numbers)
def _view(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Any]:
    """Their references give views, which are then laid out."""
    [(port, x)], [(name, specs)] = inputs.items(), call.outputs.items()
    results = [whole(recording, view) for view in x.views(lambda array: each(evaluate(call, {port: array})[name]))]
    return {name: results if isinstance(specs, list) else results[0]}


@builds("movement", "tile", dtypes=EVERY, declines=_declines_numbers)
def _tile(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tiled = inputs["x"].view(lambda x: repeated(x, call.attrs["repeats"]))
    return {"out": whole(recording, tiled).reshape(*call.outputs["out"].shape)}


@builds("movement", "concat", dtypes=EVERY)
def _concat(recording: Recording, call: Call, inputs: Mapping[str, list[Tensor]]) -> dict[str, Tensor]:
    out, axis = Tensor.like(call.outputs["out"]), call.attrs["axis"]
    ends = np.cumsum([part.shape[axis] for part in inputs["x"]])
    for target, part in zip(out.views(lambda array: np.split(array, ends[:-1], axis)), inputs["x"], strict=True):
        copy(recording, target, part)
    return {"out": out}


def _declines_padding(call: Call) -> str | None:
    return "it takes no negative pads" if any(pad < 0 for pad in call.attrs["pads"]) else _declines_numbers(call)


@builds("movement", "pad", dtypes=EVERY, declines=_declines_padding)
def _pad(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    x, mode = inputs["x"], call.attrs["mode"]
    margins = [
        (extent, *width) for extent, width in zip(x.shape, call.attrs["padding"].widths(len(x.shape)), strict=True)
    ]
    if mode != "constant":
        for axis, (extent, before, after) in enumerate(margins):
            if before or after:
                x = _take(recording, x, axis, recording.constant(sources(extent, before, after, mode)))
        return {"out": x}
    out, middle = Tensor.like(call.outputs["out"]), tuple(slice(before, before + n) for n, before, _ in margins)
    copy(recording, out, (inputs.get("value") or recording.constant(np.zeros((), NUMPY[x.dtype]))).reshape())
    copy(recording, out.view(lambda array: region(array, middle)), x)
    return {"out": out}


def _check_index(call: Call, index: Array) -> None:
    extent = call.inputs["x"].shape[call.attrs["axis"]]
    require_indices("index", index, -extent, extent)


@builds("gathers", "gather", dtypes=EVERY, index=_check_index)
def _gather(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    taken = _take(recording, inputs["x"], call.attrs["axis"] % len(inputs["x"].shape), inputs["index"])
    return {"out": taken.reshape(*call.outputs["out"].shape)}


@builds("gathers", "gather_elements", dtypes=EVERY, index=_check_index)
def _gather_elements(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {"out": _pick(recording, inputs["x"], call.attrs["axis"] % len(inputs["x"].shape), inputs["index"])}


def _take(recording: Recording, x: Tensor, axis: int, index: Tensor) -> Tensor:
    """The slices of `x` that the elements of `index` name."""
    slices = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
    spread = index.reshape(-1, 1).broadcast((slices.shape[0], index.size, slices.shape[2]))
    return _pick(recording, slices, 1, spread).reshape(*x.shape[:axis], index.size, *x.shape[axis + 1 :])


def _pick(recording: Recording, x: Tensor, axis: int, index: Tensor) -> Tensor:
    """For each element of `index`, that of `x` at the same place, but for `axis`, where it is at that index."""
    out, lines = Tensor.empty(index.shape, x.dtype), replace(x.bits, strides=sizes(with_dim(x.strides, axis, 0)))
    _look_up(
        recording, out.size, Strided.of(lines), Strided.of(index), out.bits, out.shape, x.shape[axis], x.strides[axis]
    )
    return out


def within(index: Value, extent: Value) -> Value:
    """An index counted from the front. A bad one is kept inside its axis, and refused after the run."""
    index = cast(index, "int64")
    return smaller(larger(select(index < 0, index + extent, index), 0), extent - 1)


@Kernel
def _look_up(x: Strided, index: Strided, out: Memory, shape: tuple[Value, ...], extent: Value, stride: Value) -> None:
    for place in places(shape):
        out.store(thread(), x.memory.load(x.at(place) + within(index.read(place), extent) * stride))
