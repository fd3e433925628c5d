"""Running an operator's reference: the NumPy function that defines it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import NUMPY, Array, convert, widen
from tensorpost_tensors.errors import TensorpostError

from .binding import Call


def evaluate(call: Call, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The wanted outputs as the reference computes them from these very arrays, not yet in their declared dtypes."""
    if call.is_void:  # an empty tensor may have huge sizes, so it is not worked through
        return {name: _empty(spec) for name, spec in call.outputs.items()}
    with np.errstate(all="ignore"):
        result = call.operator.reference(call.arguments(inputs))
        results = result._asdict() if hasattr(result, "_asdict") else dict.fromkeys(call.outputs, result)
        return {name: results[name]() if callable(results[name]) else results[name] for name in call.outputs}


def run_reference(call: Call, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Widen, compute, and round once."""
    return {name: _narrow(value, call.outputs[name]) for name, value in evaluate(call, widened(call, inputs)).items()}


def widened(call: Call, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """The inputs as the reference takes them."""
    return {name: _widen(value) for name, value in inputs.items()} if call.operator.widen else inputs


def _empty(spec: Any) -> Any:
    return list(map(_empty, spec)) if isinstance(spec, list) else np.empty(spec.shape, NUMPY[spec.dtype])


def _widen(value: Array | list[Array]) -> Any:
    return list(map(widen, value)) if isinstance(value, list) else widen(value)


def _narrow(value: Any, spec: Any) -> Any:
    if isinstance(spec, list):
        return [_narrow(item, item_spec) for item, item_spec in zip(value, spec, strict=True)]
    array = np.asarray(value)
    if array.shape != spec.shape:
        raise TensorpostError(f"a reference gave the shape {list(array.shape)} where its shape rule promised {spec}.")
    return np.asarray(convert(array, spec.dtype), order="C")
