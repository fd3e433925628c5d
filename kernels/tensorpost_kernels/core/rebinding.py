"""A bound call at other sizes. Names, defaults and dtypes stay as they were checked, so only the shape rule runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorpost_tensors.dims import Spec, check_shape
from tensorpost_tensors.errors import TensorpostError

from .binding import Call, with_work
from .shapes import broadcast
from .wiring import Wiring, gather


class Rebinder:
    """For a call that it `suits`. `slots` tells where each input is among the call's tensors."""

    def __init__(self, call: Call, slots: Wiring) -> None:
        self._operator, self._attrs, self._slots = call.operator, call.attrs, slots
        self._arguments = call.operator.no_inputs | call.attrs
        self._dtypes = [(name, spec.dtype) for name, spec in call.outputs.items()]

    @staticmethod
    def suits(call: Call) -> bool:
        return list not in map(type, call.outputs.values()) and not any(spec.format for spec in call.tensors)

    def at(self, specs: Sequence[Spec], changed: Mapping[str, Any]) -> Call | None:
        """For plain inputs of the same dtypes, with some attributes `changed`. None leaves it to `bind`."""
        operator, attrs, arguments = self._operator, self._attrs, self._arguments
        inputs = gather(self._slots, specs)
        try:
            if changed:
                read = {name: operator.attributes[name].read(changed, names=False) for name in changed}
                attrs = operator.with_groups(attrs | read)
                arguments = arguments | attrs
            if operator.shape_rule:
                shapes: Any = operator.shape_rule(arguments | inputs)
            else:
                shapes = broadcast({name: spec.shape for name, spec in inputs.items()})
            outputs = {}
            for name, dtype in self._dtypes:
                shape = shapes if isinstance(shapes, tuple) else shapes[name]
                outputs[name] = Spec(dtype, check_shape(tuple(shape), ""))
        except (TensorpostError, KeyError, TypeError):
            return None
        return with_work(operator, inputs, attrs, outputs)
