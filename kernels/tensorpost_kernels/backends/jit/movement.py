"""Operators that only move elements. Their references give views, and the copying kernel lays those out."""

from collections.abc import Mapping
from typing import Any

from tensorpost_tensors.dims import size

from ...binding import Call, each
from ...registry import OPERATORS
from ..base import Runner
from ..reference import evaluate
from .backend import JIT, too_small
from .copying import contiguous, copy, empty

_RESHAPES = [
    stem + form + grad for stem in ("reshape", "squeeze", "flatten") for form in ("", "2") for grad in ("", "_grad")
]
_VIEWS = ["reorder", "transpose", "slice", "split"]


def _scratch(call: Call) -> int:
    return sum(size(spec.nbytes) for value in call.inputs.values() for spec in each(value))


@JIT.kernel(*(OPERATORS[name] for name in _RESHAPES + _VIEWS), declines_auto=too_small, scratch=_scratch)
def _prepare_view(call: Call) -> Runner:
    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        if call.operator.name in _RESHAPES:  # or NumPy would make the copy
            inputs = {name: contiguous(array) for name, array in inputs.items()}
        return {
            name: list(map(contiguous, value)) if isinstance(value, list) else contiguous(value)
            for name, value in evaluate(call, inputs).items()
        }

    return run


@JIT.kernel(OPERATORS["concat"], declines_auto=too_small)
def _prepare_concat(call: Call) -> Runner:
    spec = call.outputs["out"]
    whole_axes = (slice(None),) * (axis := call.attrs["axis"] % spec.ndim)

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        out, start = empty(spec.shape, spec.dtype), 0
        for part in inputs["x"]:
            copy(out[*whole_axes, start : start + part.shape[axis]], part)
            start += part.shape[axis]
        return {"out": out}

    return run
