"""Working out, once, the values that follow from a program's constants alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorpost_tensors.dims import size
from tensorpost_tensors.names import subfield
from tensorpost_tensors.values import Formatted, Tensor

from .. import formats
from ..backends.regions import Constants
from ..runtime.jobs import Cost
from ..runtime.locks import Lock
from .graph import Graph
from .nodes import Node, needed_nodes
from .stages import Stage


def frozen(tensor: Tensor) -> Tensor:
    """A view that cannot be written, so that a result which shares its memory is copied for the caller."""
    if isinstance(tensor, Formatted):
        data = tensor.data.view()
        data.flags.writeable = False
        return Formatted(data, tensor.shape, tensor.format, tensor.indices, tensor.pointers)
    view = tensor.view()
    view.flags.writeable = False
    return view


def needs_laying_out(tensor: Tensor) -> bool:
    """A sparse constant stays as it is, since it might not fit once it is dense."""
    return isinstance(tensor, Formatted) and not formats.is_sparse(tensor.format)


class Fold(NamedTuple):
    cost: Cost
    run: Callable[[], None]


class Folding:
    """The constants of a program for one choice of back end, as each may fold to other bits."""

    def __init__(self, graph: Graph, nodes: Sequence[Node], backend: str) -> None:
        self._graph, self._nodes, self._backend = graph, nodes, backend
        self._lock = Lock()
        self.constants = Constants()
        self.constants.values = {
            name: frozen(tensor) for name, tensor in graph.constants.items() if not needs_laying_out(tensor)
        }
        self._made_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._made_bytes + self.constants.derived_bytes

    def stage(self, wanted: Sequence[str]) -> Stage:
        """The nodes that are still to run for these values. They run once, so they pack no weights for later."""
        have = {*self.constants.values, *self._graph.constants}
        return Stage(self._graph, needed_nodes(self._nodes, wanted, have)[0], wanted, self._backend)

    def _missing(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.constants.values]

    def prepare(self, names: Sequence[str]) -> Fold:
        stage = self.stage(wanted := self._missing(names))
        schedule = stage.plan(tuple(self._graph.specs[name] for name in stage.takes), {})
        laid_out = sum(size(self._graph.specs[name].nbytes) for name in self._missing(stage.takes))

        def fold() -> None:
            with self._lock:
                for name in self._missing(stage.takes):
                    tensor = self._graph.constants[name]
                    assert isinstance(tensor, Formatted)
                    self._keep(name, formats.to_plain(tensor, subfield("constants", name)))
                if self._missing(wanted):
                    results = schedule.run({name: self.constants.values[name] for name in stage.takes})
                    for name in self._missing(wanted):
                        self._keep(name, results[name])

        return Fold(Cost(0, laid_out + sum(schedule.cost[:2]), schedule.cost.work), fold)

    def _keep(self, name: str, tensor: Tensor) -> None:
        self.constants.values[name] = frozen(tensor)
        self._made_bytes += (tensor.data if isinstance(tensor, Formatted) else tensor).nbytes
