"""A bound call at other sizes. Names, defaults and dtypes stay as they were checked, so only the shape rule runs."""

from collections.abc import Mapping
from typing import Any

from tensorpost_tensors.dims import Spec, check_shape
from tensorpost_tensors.dtypes import DType
from tensorpost_tensors.errors import TensorpostError

from .binding import Call, each, with_work
from .shapes import broadcast


def rebind(call: Call, inputs: dict[str, Any], changed: Mapping[str, Any]) -> Call | None:
    """`call` for plain inputs of the same dtypes, with some attributes `changed`. If that is None, `bind` says why."""
    operator, attrs = call.operator, call.attrs
    try:
        if changed:
            read = {name: operator.attributes[name].read(changed, names=False) for name in changed}
            attrs = operator.with_groups(attrs | read)
        if operator.shape_rule:
            shapes: Any = operator.shape_rule({**operator.no_inputs, **inputs, **attrs})
        else:
            shapes = broadcast({name: spec.shape for name, spec in inputs.items()})
        outputs: dict[str, Any] = {}
        for name, old in call.outputs.items():
            shape = shapes if type(shapes) in (tuple, list) else shapes[name]
            outputs[name] = (
                _several(old[0].dtype, shape) if type(old) is list else Spec(old.dtype, check_shape(tuple(shape), ""))
            )
    except (TensorpostError, KeyError):
        return None
    return with_work(operator, inputs, attrs, outputs)


def _several(dtype: DType, shapes: Any) -> list[Spec]:
    return [Spec(dtype, check_shape(tuple(shape), "")) for shape in each(shapes)]
