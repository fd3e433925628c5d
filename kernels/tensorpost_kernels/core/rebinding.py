"""A bound call at other sizes. Names, defaults and dtypes stay as they were checked, so only the shape rule runs."""

from collections.abc import Mapping
from typing import Any

from tensorpost_tensors.dims import Spec, check_shape
from tensorpost_tensors.errors import TensorpostError

from .binding import Call, with_work
from .shapes import broadcast


def rebind(call: Call, inputs: dict[str, Any], changed: Mapping[str, Any]) -> Call | None:
    """`call` for plain inputs of the same dtypes, with some attributes `changed`. If that is None, `bind` says why."""
    operator, attrs = call.operator, call.attrs
    try:
        if changed:
            read = {name: operator.attributes[name].read(changed, names=False) for name in changed}
            attrs = operator.with_groups(attrs | read)
        if operator.shape_rule:
            shapes: Any = operator.shape_rule(dict.fromkeys(operator.inputs) | inputs | attrs)
        else:
            shapes = broadcast({name: spec.shape for name, spec in inputs.items()})
        outputs = {
            name: _reshaped(old, shapes if type(shapes) in (tuple, list) else shapes[name])
            for name, old in call.outputs.items()
        }
    except (TensorpostError, KeyError):
        return None
    return with_work(operator, inputs, attrs, outputs)


def _reshaped(old: Spec | list[Spec], shape: Any) -> Spec | list[Spec]:
    if isinstance(old, list):
        return [
            Spec(old[0].dtype, check_shape(tuple(each), "")) for each in (shape if type(shape) is list else [shape])
        ]
    return Spec(old.dtype, check_shape(tuple(shape), ""))
