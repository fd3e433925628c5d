"""Operators that only move elements. Their references give views, and the copying kernel lays those out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_kernels.core.binding import Call, each
from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.core.reference import evaluate
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.formats.blocked import region
from tensorpost_kernels.operators.views import repeated
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array

from ..backend import is_empty, too_small
from ..groups import call_kernel
from ..runtime.copying import contiguous, copy, is_small_part
from ..runtime.stand_ins import Layout, grown, layout_of, stand_in
from .ordering import empty_in_order, memory_order

_RESHAPES = ["reshape", "squeeze", "flatten"]
_OTHER_RESHAPES = [stem + form for stem in _RESHAPES for form in ("2", "_grad", "2_grad")]


def _scratch(call: Call) -> int:
    return sum(size(spec.nbytes) for value in call.inputs.values() for spec in each(value))


def _declines(call: Call) -> str | None:
    is_number = call.operator.name == "slice" and call.inputs["input"].ndim == 0  # NumPy gives no view of one
    return "it does not slice a 0-d tensor" if is_number else None


_OPTIONS: dict[str, Any] = {"declines_auto": too_small, "scratch": _scratch}


def _operators(*names: str) -> list[Operator]:
    return [OPERATORS[name] for name in names]


def _reshaped(call: Call, x: Layout) -> Layout | None:
    return None if x.strides else x.viewed(call.outputs["out"].shape)


def _transposed(call: Call, x: Layout) -> Layout:
    view = stand_in(x, 0).transpose(call.attrs["perm"])
    return x.viewed(view.shape, None if view.flags.c_contiguous else view.strides)


def _sliced(call: Call, x: Layout) -> Layout | None:
    view = call.operator.reference({"x": stand_in(x, 0), "striding": call.attrs["striding"]})
    return None if is_small_part(view) else layout_of(view)


@call_kernel(*_operators("reorder", "slice", "split", "expand"), declines=_declines, **_OPTIONS)
@call_kernel(*_operators("strided_slice"), view=_sliced, **_OPTIONS)
@call_kernel(*_operators("transpose"), view=_transposed, **_OPTIONS)
@call_kernel(*_operators(*_RESHAPES, "unsqueeze", "drop_axes"), view=_reshaped, **_OPTIONS)
@call_kernel(*_operators(*_OTHER_RESHAPES), **_OPTIONS)
def _build_view(call: Call, inputs: Mapping[str, Array]) -> dict[str, Any]:
    if call.operator.name in _RESHAPES + _OTHER_RESHAPES:  # or NumPy would make the copy
        inputs = {name: contiguous(array) for name, array in inputs.items()}
    return evaluate(call, inputs)


@call_kernel(OPERATORS["concat"], **_OPTIONS)
def _build_concat(call: Call, inputs: Mapping[str, list[Array]]) -> dict[str, Array]:
    spec, parts, start = call.outputs["out"], inputs["x"], 0
    axis = call.attrs["axis"] % spec.ndim
    if (out := grown(parts[0], spec.shape)) is None:
        out = empty_in_order(spec.shape, spec.dtype, memory_order(parts, spec.ndim))
    else:
        start, parts = parts[0].shape[axis], parts[1:]
    for part in parts:
        copy(out[*(slice(None),) * axis, start : start + part.shape[axis]], part)
        start += part.shape[axis]
    return {"out": out}


@call_kernel(OPERATORS["tile"], **_OPTIONS | {"declines": is_empty})
def _build_tile(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    return {
        "out": contiguous(repeated(contiguous(inputs["x"]), call.attrs["repeats"])).reshape(call.outputs["out"].shape)
    }


def _declines_padding(call: Call) -> str | None:
    x, padding = call.inputs["x"], call.attrs["padding"]
    for extent, width in zip(x.shape, padding.widths(x.ndim), strict=True):
        if padding.mode in ("reflect", "wrap") and max(width) >= extent + min(*width, 0):
            return f"it takes only {padding.mode} padding that is shorter than the axis"
    return is_empty(call)


@call_kernel(OPERATORS["pad"], **_OPTIONS | {"declines": _declines_padding})
def _build_pad(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The middle is copied, and then the margins of one axis after another, from what is there already."""
    spec, mode = call.outputs["out"], call.attrs["mode"]
    x, widths = call.attrs["padding"].cropped(inputs["x"])
    out = empty_in_order(spec.shape, spec.dtype, memory_order([x], x.ndim))
    middle = [slice(before, before + extent) for extent, (before, _) in zip(x.shape, widths, strict=True)]
    copy(region(out, tuple(middle)), x)
    fill = inputs.get("value", np.zeros((), x.dtype)).reshape(())
    for axis, (before, after) in enumerate(widths):
        lines = np.moveaxis(region(out, (*[slice(None)] * (axis + 1), *middle[axis + 1 :])), axis, 0)
        for side, width in ((lines, before), (lines[::-1], after)):
            inner = side[width : width + x.shape[axis]]
            sources = {"edge": inner[:1], "reflect": inner[1 : width + 1][::-1], "wrap": inner[len(inner) - width :]}
            if width:
                _copy_forward(side[:width], np.broadcast_to(sources.get(mode, fill), side[:width].shape))
    return {"out": out}


def _copy_forward(target: Array, source: Array) -> None:
    """The copying kernel is quick only if the target runs forward."""
    step = -1 if target.strides[0] < 0 else 1
    copy(target[::step], source[::step])
