"""The one path of a call: read, bind, choose a kernel, run."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tensorpost_tensors.dims import MAX_LIST_LENGTH, Spec, size
from tensorpost_tensors.dtypes import NAMES
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.names import suggest
from tensorpost_tensors.values import Formatted, Ref, read_spec, read_tensor, spec_of

from .. import formats
from ..backends.interface import BACKENDS, Backend, Runner, by_priority
from ..backends.numpy import NUMPY_BACKEND
from ..core.attributes import exact_key
from ..core.binding import Call, Operand, bind, each
from ..core.declaration import Operator
from ..core.registry import find_operator
from ..runtime.cache import BoundedCache
from ..runtime.jobs import Cost, Job, watched

_INSTANT_WORK = 32_768
WARM_INSTANT_WORK, _WARM_INSTANT_BYTES = 1_000_000, 2 * 1024 * 1024  # for compiled kernels


class Plan:
    """A bound call and the kernel chosen for it. It holds no data, so one plan serves every call like it."""

    def __init__(self, call: Call, backend: object = "auto") -> None:
        self.call = call
        self.backend, self.rejected = _choose(call, read_backend(backend))
        kernel = self.backend.kernel_for(call.operator)
        assert kernel is not None
        self.kernel = kernel
        self.formatted = any(spec.format for spec in call.tensors)
        self.has_run = False

    @cached_property
    def cost(self) -> Cost:
        result = sum(size(formats.stored_bytes(spec)) for value in self.call.outputs.values() for spec in each(value))
        # A sparse input is tiny on the wire but not once it is dense, so the limit on results must see it too.
        plain_forms = [size(spec.nbytes) for spec in self.call.tensors if spec.format]
        scratch = self.kernel.scratch(self.call) + sum(plain_forms)
        return Cost(max([result, *plain_forms]), scratch, size(self.call.work))

    @property
    def instant(self) -> bool:
        result_bytes, _, work = self.cost
        if self.backend is NUMPY_BACKEND:
            return max(work, result_bytes // 8) <= _INSTANT_WORK
        compiled = self.has_run and self.backend.name == "jit" and not self.formatted
        return compiled and work <= WARM_INSTANT_WORK and result_bytes <= _WARM_INSTANT_BYTES

    @cached_property
    def runner(self) -> Runner:
        return self.kernel.prepare(self.call)

    def run(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """Run on tensors that match the call. An output may be a view of an input."""
        outputs = dict(self.runner(self.plain_inputs(tensors)))
        if self.formatted:
            for name, spec in self.call.outputs.items():
                if isinstance(spec, Spec) and spec.format:
                    outputs[name] = formats.to_format(outputs[name], spec.format, self.backend.copy)
        self.has_run = True
        return outputs

    def plain_inputs(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs as kernels take them: plain arrays of the bound dtypes."""
        return {
            name: value if type(value) is np.ndarray else self._plain(value, self.call.inputs[name], f"inputs.{name}")
            for name, value in tensors.items()
        }

    def _plain(self, value: Any, spec: Any, field: str) -> Any:
        if isinstance(value, list):
            return [self._plain(item, spec[index], f"{field}[{index}]") for index, item in enumerate(value)]
        if isinstance(value, Formatted):
            return formats.to_plain(value, field, self.backend.copy)
        return value.to_array(spec.dtype, field) if isinstance(value, Bare) else value


def read_backend(name: object) -> str:
    """The proper spelling of a request's `backend`."""
    spelling = "auto" if name is None else name.lower() if isinstance(name, str) else None
    if spelling != "auto" and spelling not in BACKENDS:
        detail = f"there is no back end {quote(name)} here. {suggest(name, ['auto', *BACKENDS])}"
        raise InvalidRequest(detail, "backend", code="unsupported_backend")
    return str(spelling)


def _choose(call: Call, requested: str) -> tuple[Backend, dict[str, str]]:
    rejected: dict[str, str] = {}
    for backend in by_priority() if requested == "auto" else [BACKENDS[requested]]:
        if (reason := backend.refusal(call, auto=requested == "auto")) is None:
            return backend, rejected
        rejected[backend.name] = reason
    detail = f'the {requested} back end cannot run this {call.operator.name}: {rejected[requested]}. Use "auto".'
    raise InvalidRequest(detail, "backend", code="unsupported_backend")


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
    key = (operator, *described, exact_key(attrs, backend, outputs))
    return PLANS.get(
        key,
        lambda: Plan(bind(operator, operands, attrs, outputs), backend),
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
            tensors[name], operands[name] = (
                value,
                _plain_operand(value.dtype, value.shape),
            )  # the usual case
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
    return Operand(spec_of(tensor), isinstance(tensor, Bare))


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
    plan = Plan(bind(operator, operands, attrs, outputs, names=True), backend)
    described = {
        name: [spec.document() for spec in value] if isinstance(value, list) else value.document()
        for name, value in plan.call.outputs.items()
    }
    return {"outputs": described, "backend": plan.backend.name, "rejected": plan.rejected}


def detach(outputs: Mapping[str, Any], sources: list[Any]) -> dict[str, Any]:
    """The outputs, each copied if writing to it could fail or could change a source or another output."""
    taken = {_owner(source) for source in sources}
    return {name: _unshared(value, taken) for name, value in outputs.items()}


def _owner(tensor: Any) -> int:
    """The identity of the array that a tensor's data is a view of."""
    array = tensor.data if isinstance(tensor, Formatted) else tensor
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)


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
