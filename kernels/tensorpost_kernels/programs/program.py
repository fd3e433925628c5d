"""A program that is ready to run, with what it remembers between runs."""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Spec, Symbol, differ, size
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.names import as_map, subfield, suggest
from tensorpost_tensors.values import Formatted, read_tensor, spec_of

from .. import formats
from ..backends.jit.groups import Constants
from ..backends.jit.runtime.copying import contiguous
from ..core.binding import read_output_names
from ..dispatch.calls import detach, operand_of, read_backend
from ..runtime.cache import BoundedCache
from ..runtime.jobs import Cost, Job, never, watched
from .graph import Graph, Node, at_node, needed_nodes
from .schedule import Schedule, Values

_BYTES_PER_NODE = 4096  # of a node and its plan, roughly
_KEPT_SCHEDULES = 32


class _Run(NamedTuple):
    """A schedule, and the constants that it reads."""

    schedule: Schedule
    constants: list[str]


class Program:
    """Making one checks the document. It is safe across threads, and the arrays of its constants must not change."""

    def __init__(self, document: object) -> None:
        self.graph = graph = Graph(document)
        self._fixed = set(graph.constants)
        self._fixed_nodes: list[Node] = []
        self._varying_nodes: list[Node] = []
        for node in needed_nodes(graph.nodes, graph.outputs)[0]:
            is_fixed = not node.dimensions and self._fixed.issuperset(node.reads)
            (self._fixed_nodes if is_fixed else self._varying_nodes).append(node)
            self._fixed.update(node.writes if is_fixed else ())
        self._constants: dict[str, Constants] = {}  # by back end, as each may fold to other bits
        self._folding = threading.Lock()
        self._runs: BoundedCache[_Run] = BoundedCache(max(2, min(_KEPT_SCHEDULES, 20_000 // (len(graph.nodes) + 1))))

    @property
    def document(self) -> dict[str, Any]:
        """The program as it should be stored."""
        return self.graph.document()

    @cached_property
    def nbytes(self) -> int:
        """Roughly the most memory that it keeps: constants, given, folded and packed, and plans."""
        read = {name for node in self._varying_nodes for name in node.reads}.union(self.graph.outputs) & self._fixed
        constants = sum(
            spec_of(tensor).nbytes for tensor in self.graph.constants.values() if type(tensor) is np.ndarray
        )
        derived = sum(3 * size(self.graph.specs[name].nbytes) for name in read)
        return size(constants) + derived + _BYTES_PER_NODE * len(self.graph.nodes) * (1 + self._runs.capacity)

    def describe(self) -> dict[str, Any]:
        """The inputs, the outputs, and the kernels that `auto` would run if every named dimension were large."""
        graph, constants = self.graph, Constants(self._fixed, {})
        given = {name: graph.specs[name] for name in (*graph.placeholders, *self._fixed)}
        varying = Schedule(self._varying_nodes, given, {}, graph.outputs, "auto", constants)
        read = needed_nodes(self._varying_nodes, graph.outputs)[1] & self._fixed
        folding = self._folding_schedule(sorted(read), "auto", Constants(self._fixed, dict(graph.constants)))
        return {
            "inputs": {name: spec.document() for name, spec in graph.placeholders.items()},
            "outputs": {name: graph.specs[name].document() for name in graph.outputs},
            "plan": [
                step.describe() | {"constant": each is folding} for each in (folding, varying) for step in each.steps
            ],
        }

    def prepare(self, inputs: object, backend: object = "auto", outputs: object = None) -> Job[Values]:
        """Check and cost a run. No node runs before all have been checked with the real sizes."""
        backend, wanted = read_backend(backend), self._wanted(outputs)
        tensors, sizes = self._read_inputs(inputs)
        specs = {name: spec_of(tensor) for name, tensor in tensors.items()}
        constants = self._constants.get(backend) or self._constants.setdefault(
            backend, Constants(self._fixed, dict(self.graph.constants))
        )
        key = (backend, wanted, *specs.items())
        schedule, read = self._runs.get(key, lambda: self._plan_run(specs, sizes, wanted, backend, constants))
        cost = schedule.cost
        missing = [name for name in read if name not in constants.values]
        if folding := self._folding_schedule(missing, backend, constants) if missing else None:
            cost = Cost(cost.result_bytes, cost.scratch_bytes + sum(folding.cost[:2]), cost.work + folding.cost.work)

        def run() -> Values:
            if folding:
                with self._folding:
                    if not constants.values.keys() >= folding.outputs.keys():
                        constants.values.update(folding.run(dict(constants.values)))
            results = schedule.run({name: constants.values[name] for name in read} | tensors)
            return {
                name: value if isinstance(value, Formatted) else contiguous(value) for name, value in results.items()
            }

        return Job(watched(run), cost, backend, schedule.outputs, instant=not folding and schedule.is_instant)

    def kept_constants(self, backend: str) -> list[Any]:
        """The given and folded constants, of which an output may be a view."""
        return list(self._constants[read_backend(backend)].values.values())

    def _wanted(self, outputs: object) -> tuple[str, ...]:
        names = self.graph.outputs if outputs is None else read_output_names(outputs)
        if outputs is not None and (unknown := set(names).difference(self.graph.outputs)):
            name = min(unknown)
            detail = f"the program has no output {quote(name)}. {suggest(name, self.graph.outputs[:200])}"
            raise InvalidRequest(detail.strip(), "outputs", code="unknown_name")
        return tuple(dict.fromkeys(names))

    def _read_inputs(self, inputs: object) -> tuple[Values, dict[str, int]]:
        """The tensors, and the size of each named dimension."""
        tensors: Values = {}
        sizes: dict[str, int] = {}
        sized_by: dict[str, str] = {}
        for name, value in as_map(inputs, "inputs").items():
            field = subfield("inputs", name)
            if (placeholder := self.graph.placeholders.get(name)) is None:
                hint = suggest(name, list(self.graph.placeholders)[:200])
                raise InvalidRequest(
                    f"there is no placeholder {quote(name)}. {hint}".strip(), field, code="unknown_name"
                )
            tensor: Any = read_tensor(value, field)
            tensors[name] = tensor = tensor.to_array(placeholder.dtype, field) if isinstance(tensor, Bare) else tensor
            spec = formats.check(operand_of(tensor, field).spec, field)
            if spec.dtype != placeholder.dtype or differ(spec.shape, placeholder.shape):
                code = "invalid_shape" if spec.dtype == placeholder.dtype else "invalid_dtype"
                raise InvalidRequest(f"the placeholder is {placeholder}, but the tensor is {spec}.", field, code=code)
            for dim, extent in zip(placeholder.shape, tensor.shape, strict=True):
                if isinstance(dim, Symbol) and dim.name is not None:
                    first = sized_by.setdefault(dim.name, name)
                    if sizes.setdefault(dim.name, extent) != extent:
                        detail = (
                            f"the dimension {dim} is {extent} in {quote(name)}, but {sizes[dim.name]} in {quote(first)}"
                        )
                        raise InvalidRequest(f"{detail}{self._first_reader(name)}.", field, code="invalid_shape")
        return tensors, sizes

    def _first_reader(self, name: str) -> str:
        readers = (node for node in self._varying_nodes if name in node.reads)
        return next((f", and nodes[{node.index}] ({node.operator.name}) needs one size" for node in readers), "")

    def _plan_run(
        self,
        specs: Mapping[str, Spec],
        sizes: Mapping[str, int],
        wanted: Sequence[str],
        backend: str,
        constants: Constants,
    ) -> _Run:
        nodes, needed = needed_nodes(self._varying_nodes, wanted)
        for name, placeholder in self.graph.placeholders.items():
            if name in needed and name not in specs:
                detail = f"the placeholder {quote(name)} ({placeholder}) is needed, but no tensor came for it."
                raise InvalidRequest(detail, subfield("inputs", name), code="missing_input")
        for node in nodes:
            with at_node(node.index):
                if unknown := node.dimensions - sizes.keys():
                    detail = f"no input gives the size of {quote(min(unknown))}. Send a placeholder that has it."
                    raise InvalidRequest(detail, "attrs", code="missing_input")
        read = sorted(needed & self._fixed)
        given = {name: self.graph.specs[name] for name in read} | dict(specs)
        return _Run(Schedule(nodes, given, sizes, wanted, backend, constants), read)

    def _folding_schedule(self, wanted: Sequence[str], backend: str, constants: Constants) -> Schedule:
        known = list(constants.values)
        nodes, _ = needed_nodes(self._fixed_nodes, wanted, known)
        # These nodes run once, so packing their weights for later would only waste memory.
        return Schedule(nodes, {name: self.graph.specs[name] for name in known}, {}, wanted, backend, Constants((), {}))


def compile(program: Any) -> Callable[..., Values]:
    """Check a program, and return a function that runs it in this process.

    The function takes a map from placeholder names to tensors, and optionally `backend` and `outputs`, and returns
    the outputs by name. Constants are copied, so changing their arrays afterwards has no effect.
    """
    checked = Program(program)
    checked.graph.constants = {name: copy.deepcopy(tensor) for name, tensor in checked.graph.constants.items()}

    def run(inputs: Mapping[str, Any] | None = None, backend: str = "auto", outputs: list[str] | None = None) -> Values:
        tensors = {
            name: read_tensor(value, subfield("inputs", name)) for name, value in as_map(inputs, "inputs").items()
        }
        results = checked.prepare(tensors, backend, outputs).run(never)
        return detach(results, [*tensors.values(), *checked.kept_constants(backend)])

    return run
