"""Operators that only move elements. Their references give views, and the copying kernel lays those out."""

from collections.abc import Mapping
from typing import Any

from tensorpost_kernels.core.binding import Call, each
from tensorpost_kernels.core.reference import evaluate
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array

from ..backend import too_small
from ..groups import call_kernel
from ..runtime.copying import contiguous, copy
from ..runtime.tape import empty

_RESHAPES = [
    stem + form + grad for stem in ("reshape", "squeeze", "flatten") for form in ("", "2") for grad in ("", "_grad")
]
_VIEWS = ["reorder", "transpose", "slice", "split"]


def _scratch(call: Call) -> int:
    return sum(size(spec.nbytes) for value in call.inputs.values() for spec in each(value))


def _declines(call: Call) -> str | None:
    is_number = call.operator.name == "slice" and call.inputs["input"].ndim == 0  # NumPy gives no view of one
    return "it does not slice a 0-d tensor" if is_number else None


_OPTIONS: dict[str, Any] = {"declines_auto": too_small, "scratch": _scratch}


@call_kernel(*(OPERATORS[name] for name in _RESHAPES + _VIEWS), declines=_declines, **_OPTIONS)
def _build_view(call: Call, inputs: Mapping[str, Array]) -> dict[str, Any]:
    if call.operator.name in _RESHAPES:  # or NumPy would make the copy
        inputs = {name: contiguous(array) for name, array in inputs.items()}
    return evaluate(call, inputs)


@call_kernel(OPERATORS["concat"], **_OPTIONS)
def _build_concat(call: Call, inputs: Mapping[str, list[Array]]) -> dict[str, Array]:
    spec = call.outputs["out"]
    out, start, axis = empty(spec.shape, spec.dtype), 0, call.attrs["axis"] % spec.ndim
    for part in inputs["x"]:
        copy(out[*(slice(None),) * axis, start : start + part.shape[axis]], part)
        start += part.shape[axis]
    return {"out": out}
