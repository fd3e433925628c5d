"""The one path of a call: read, bind, choose a kernel, run."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from tensorpost_tensors.buffers import owner_of
from tensorpost_tensors.dims import MAX_LIST_LENGTH, Spec
from tensorpost_tensors.dtypes import NAMES
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import suggest
from tensorpost_tensors.values import Formatted, Ref, read_spec, read_tensor

from ..backends.interface import BACKENDS, Backend, Plan, by_priority, era
from ..core.attributes import exact_key
from ..core.binding import Call, Operand, bind, each
from ..core.declaration import Operator
from ..core.registry import find_operator
from ..runtime.cache import BoundedCache
from ..runtime.jobs import Job, watched


def read_backend(name: object) -> str:
    """The proper spelling of a request's `backend`."""
    spelling = "auto" if name is None else name.lower() if isinstance(name, str) else None
    if spelling != "auto" and spelling not in BACKENDS:
        detail = f"there is no back end {quote(name)} here. {suggest(name, ['auto', *BACKENDS])}"
        raise InvalidRequest(detail, "backend", code="unsupported_backend")
    return str(spelling)


def choose(call: Call, name: str, *, settled: Backend | None = None) -> tuple[Backend, dict[str, str]]:
    """The back end for a call, and why those before it declined. A `settled` one is not asked whether it pays."""
    rejected: dict[str, str] = {}
    for backend in by_priority() if name == "auto" else [BACKENDS[name]]:
        if (reason := backend.refusal(call, auto=name == "auto" and backend is not settled)) is None:
            return backend, rejected
        rejected[backend.name] = reason
    detail = f'the {name} back end cannot run this {call.operator.name}: {rejected[name]}. Use "auto".'
    raise InvalidRequest(detail, "backend", code="unsupported_backend")


def plan_call(call: Call, backend: object = "auto") -> Plan:
    return Plan(call, choose(call, read_backend(backend))[0])


PLANS: BoundedCache[Plan] = BoundedCache(16 * 1024 * 1024)
"""Weighed in bytes, roughly."""


def plan_for(
    operator: Operator,
    operands: Mapping[str, Operand | list[Operand]],
    attrs: object = None,
    backend: object = "auto",
    outputs: object = None,
) -> Plan:
    """The plan for a call whose sizes are all known, from the cache if it is there."""
    described = [(name, *value) if isinstance(value, list) else (name, value) for name, value in operands.items()]
    key = (era(), operator, *described, exact_key(attrs, backend, outputs))
    return PLANS.get(
        key,
        lambda: plan_call(bind(operator, operands, attrs, outputs), backend),
        lambda plan: 4096 + 16 * len(repr(key)) + 512 * len(plan.call.tensors),
    )


def read_inputs(
    operator: Operator, inputs: object, read: Callable[[object, str], Any] = read_tensor
) -> tuple[dict[str, Any], dict[str, Operand | list[Operand]]]:
    """A request's inputs under their proper names, and what binding needs to know of each."""
    tensors: dict[str, Any] = {}
    operands: dict[str, Operand | list[Operand]] = {}
    for name, value in operator.input_names.rekey(inputs, "inputs").items():
        field, kind = f"inputs.{name}", operator.inputs[name].kind
        if type(value) is np.ndarray and kind != "list" and value.flags.aligned and value.dtype in NAMES:
            tensors[name], operands[name] = value, _plain_operand(value.dtype, value.shape)  # the usual case
        elif kind == "list":
            items = value if isinstance(value, list | tuple) and not isinstance(value, Spec) else [value]
            if len(items) > MAX_LIST_LENGTH:
                raise InvalidRequest(
                    f"the list has {len(items)} tensors, but may have at most {MAX_LIST_LENGTH}.", field
                )
            tensors[name] = [read(item, f"{field}[{index}]") for index, item in enumerate(items)]
            operands[name] = [operand_of(item, field) for item in tensors[name]]
        elif value is not None or kind == "required":
            tensors[name] = read(value, field)
            operands[name] = operand_of(tensors[name], field)
    return tensors, operands


@lru_cache(maxsize=1024)
def _plain_operand(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Operand:
    return Operand(Spec(NAMES[dtype], shape))


def operand_of(tensor: Any, field: str) -> Operand:
    if isinstance(tensor, Ref):
        raise InvalidRequest(f"only a server has stored tensors. Pass the array for {quote(tensor.name)}.", field)
    return Operand.of(tensor)


def prepare(
    op: object, inputs: object, attrs: object = None, backend: object = "auto", outputs: object = None
) -> Job[dict[str, Any]]:
    """Check and cost a call, given as a request or a Python caller gives it."""
    operator = find_operator(op)
    tensors, operands = read_inputs(operator, inputs)
    plan = plan_for(operator, operands, attrs, backend, outputs)
    return Job(watched(lambda: plan.run(tensors)), plan.cost, plan.backend.name, plan.call.outputs, plan.instant)


def infer(
    op: object, inputs: object, attrs: object = None, backend: object = "auto", outputs: object = None
) -> dict[str, Any]:
    """What a call would give and which back end would run it. Inputs need no data, and a dimension may be a name."""
    operator = find_operator(op)
    _, operands = read_inputs(operator, inputs, read_spec)
    call = bind(operator, operands, attrs, outputs, names=True)
    chosen, rejected = choose(call, read_backend(backend))
    described = {
        name: [spec.document() for spec in value] if isinstance(value, list) else value.document()
        for name, value in call.outputs.items()
    }
    return {"outputs": described, "backend": chosen.name, "rejected": rejected}


def detach(outputs: Mapping[str, Any], sources: list[Any]) -> dict[str, Any]:
    """The outputs, each copied if writing to it could fail or could change a source or another output."""
    taken = {_owner(source) for source in sources}
    return {name: _unshared(value, taken) for name, value in outputs.items()}


def _owner(tensor: Any) -> int:
    return id(owner_of(tensor.data if isinstance(tensor, Formatted) else tensor))


def _unshared(value: Any, taken: set[int]) -> Any:
    if isinstance(value, list):
        return [_unshared(item, taken) for item in value]
    if isinstance(value, Formatted):
        return Formatted(_unshared(value.data, taken), value.shape, value.format, value.indices, value.pointers)
    if (owner := _owner(value)) in taken or not value.flags.writeable:
        return value.copy()
    taken.add(owner)
    return value


def run(
    op: str,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any] | None = None,
    backend: str = "auto",
    outputs: list[str] | None = None,
) -> dict[str, Any]:
    """Run an operator in this process, and return its outputs by name.

    An input is any array-like, or bare numbers. `outputs` names those wanted, if not all are.
    """
    operator = find_operator(op)
    tensors, operands = read_inputs(operator, inputs)
    results = plan_for(operator, operands, attrs, backend, outputs).run(tensors)
    return detach(results, [tensor for value in tensors.values() for tensor in each(value)])
