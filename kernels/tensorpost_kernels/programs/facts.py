"""Binding a node to what planning knows of its values. Nodes of one kind that meet the same facts are bound once."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import MAX_LIST_LENGTH, Spec, sizes
from tensorpost_tensors.dtypes import NUMPY, Array
from tensorpost_tensors.errors import InvalidRequest, TooLarge
from tensorpost_tensors.values import Formatted, Tensor, spec_of

from .. import formats
from ..backends.interface import Backend, Condition, always
from ..core.attributes import exact_key
from ..core.binding import Call, each
from ..core.rebinding import Rebinder
from ..core.reference import run_reference
from ..core.wiring import Wiring, gather, scatter
from ..operators.sizes import shape
from ..runtime.jobs import checkpoint
from .nodes import Node, is_true
from .placement import Placing, is_asked_first, placing_of


class Known(NamedTuple):
    """A small value whose data planning needs."""

    spec: Spec
    contents: bytes

    @classmethod
    def of(cls, tensor: Tensor) -> "Known":
        _require_small(spec := spec_of(tensor))
        return cls(spec, (formats.to_plain(tensor, "inputs") if isinstance(tensor, Formatted) else tensor).tobytes())

    @property
    def shape(self) -> tuple[int, ...]:
        return sizes(self.spec.shape)

    @property
    def data(self) -> Array:
        return np.frombuffer(self.contents, NUMPY[self.spec.dtype]).reshape(self.shape)


Fact = Spec | Known
"""What planning knows of a value."""

_ONLY_SPECS = frozenset([Spec])
_DTYPE_AND_FORMAT = attrgetter("dtype", "format")


def spec_in(fact: Fact) -> Spec:
    return fact.spec if isinstance(fact, Known) else fact


def _require_small(spec: Spec) -> None:
    if spec.size > MAX_LIST_LENGTH:
        raise TooLarge(f"a value that decides sizes may have {MAX_LIST_LENGTH} elements, but one is {spec}.")


@dataclass(eq=False)
class _Precedent:
    """What the first call of a kind with certain dtypes settles for later ones.

    If no back end is asked before the settled one, it keeps its `placing` unless that one's kernel `declines`.
    """

    rebinder: Rebinder
    placing: Placing | None = None
    declines: Condition = always


@dataclass(frozen=True, eq=False)
class Kind:
    """All that binding needs to know of a node, beside its facts. `node` is one of this kind.

    `settled` is the back end that it gets while its sizes are names. It keeps that at small sizes too, so that its
    bits do not change with the size of a batch.
    """

    node: Node
    is_early: bool
    backend: str
    settled: Backend | None
    _precedents: dict[Hashable, _Precedent] = field(default_factory=dict)

    @cached
    def slots(self) -> Wiring:
        """Where each input is among the values that its node reads."""
        numbers = itertools.count()
        return _mapped(self.node.inputs, lambda _: next(numbers))

    @property
    def signature(self) -> Hashable:
        node = self.node
        ports = [[(port, len(each(names))) for port, names in side.items()] for side in (node.inputs, node.outputs)]
        rest = exact_key(repr((ports, node.attrs, list(node.fed), node.wide)), node.when is None)
        return node.operator, rest, self.is_early, self.settled

    def bind(self, specs: Sequence[Spec], changing: dict[str, Any]) -> tuple[Call, Placing | None]:
        """`changing` has the attributes that vary. An early node gets no placing."""
        known = self._precedents.get(dtypes := tuple(map(_DTYPE_AND_FORMAT, specs)))
        if known and (call := known.rebinder.at(specs, changing)):
            if known.placing and not known.declines(call):
                return call, known.placing
        else:
            call = self.node.bind(gather(self.slots, specs), changing)
            scatter(self.node.outputs, call.outputs)  # refuses a list of another length than the node names
            if Rebinder.suits(call):
                known = self._precedents[dtypes] = _Precedent(Rebinder(call, self.slots))
        if self.is_early:
            return call, None
        placing = placing_of(call, self.backend, self.settled)
        backend, operator = placing.seat.backend, call.operator
        if known and backend is self.settled and operator in backend.kernels and is_asked_first(backend, operator):
            known.declines, known.placing = backend.kernels[operator].declines, placing
        return call, placing


class Bound:
    """A node at certain facts. It has no `placing` if it has been worked out already, or if it does not run.

    Its key is its `Kind`, and then the facts of what it reads, of its deciders and of its dimensions. For a node with
    `when`, last come those of its own outputs, which an earlier branch may have written.
    """

    __slots__ = ("call", "placing", "results")
    call: Call | None
    placing: Placing | None
    results: Sequence[Fact | None]

    def __init__(self, key: tuple[Any, ...]) -> None:
        checkpoint()
        kind: Kind = key[0]
        if _ONLY_SPECS.issuperset(map(type, read := key[1:])):  # as is usual
            call, self.placing = kind.bind(read, {})
        else:
            node = kind.node
            read, rest = read[: len(node.reads)], iter(read[len(node.reads) :])
            fed = {name: next(rest) for name in node.fed}
            flag = None if node.when is None else next(rest)
            sizes = {name: next(rest) for name in node.dimensions}
            self.call, self.placing, self.results = None, None, list(rest)
            if node.when is not None and not is_true(flag and flag.data):
                return
            if any(self.results):
                raise InvalidRequest("an earlier node has written this value, and only one of the two may run.", "when")
            if None in key:
                _require_written(gather(kind.slots, read), "inputs")
                _require_written(fed, "attrs")
            changing = node.changing_attrs(sizes, {name: fact.data for name, fact in fed.items()})
            call, self.placing = kind.bind(list(map(spec_in, read)), changing)
        self.call, self.results = call, call.results
        if kind.is_early:
            results = evaluate_early(call, gather(kind.slots, read))
            self.results = list(map(Known.of, scatter(kind.node.outputs, results).values()))


def _require_written(facts: dict[str, Any], side: str) -> None:
    for port, value in facts.items():
        if None in each(value):
            detail = "no node has written this value, because each that would has a `when` that is false."
            raise InvalidRequest(detail, f"{side}.{port}", code="missing_input")


def evaluate_early(call: Call, inputs: dict[str, Any]) -> dict[str, Any]:
    for spec in call.results:
        _require_small(spec)
    if call.operator is shape:
        return {"out": np.array(call.inputs["x"].shape[call.attrs["start"] : call.attrs["end"]], np.int64)}
    return run_reference(call, _mapped(inputs, lambda fact: fact.data))


def _mapped(inputs: dict[str, Any], change: Callable[[Any], object]) -> dict[str, Any]:
    return {port: list(map(change, facts)) if type(facts) is list else change(facts) for port, facts in inputs.items()}
