"""Binding a node to what planning knows of its values. Nodes of one kind that meet the same facts are bound once."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import MAX_LIST_LENGTH, Spec, size, sizes
from tensorpost_tensors.dtypes import NUMPY, Array
from tensorpost_tensors.errors import InvalidRequest, TooLarge
from tensorpost_tensors.values import Formatted, Tensor, spec_of

from .. import formats
from ..backends.interface import Backend, Condition
from ..core.attributes import exact_key
from ..core.binding import Call, each
from ..core.rebinding import rebind
from ..core.reference import run_reference
from ..core.wiring import Wiring, gather, scatter
from ..operators.sizes import shape
from ..runtime.jobs import checkpoint
from ..runtime.repeats import token
from .nodes import Node, is_true
from .placement import Placing, is_asked_first, placing_of


class Fact(NamedTuple):
    """A value's spec, and the bytes of its data if planning needs that."""

    spec: Spec
    contents: bytes | None = None

    @classmethod
    def known(cls, tensor: Tensor) -> "Fact":
        _require_small(spec := spec_of(tensor))
        return cls(spec, (formats.to_plain(tensor, "inputs") if isinstance(tensor, Formatted) else tensor).tobytes())

    @property
    def data(self) -> Array:
        assert self.contents is not None
        return np.frombuffer(self.contents, NUMPY[self.spec.dtype]).reshape(sizes(self.spec.shape))

    @property
    def nbytes(self) -> int:
        return size(formats.stored_bytes(self.spec) if self.spec.format else self.spec.nbytes)


def _require_small(spec: Spec) -> None:
    if spec.size > MAX_LIST_LENGTH:
        raise TooLarge(f"a value that decides sizes may have {MAX_LIST_LENGTH} elements, but one is {spec}.")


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
    _first_calls: dict[Hashable, Call] = field(default_factory=dict)
    _settled_placings: dict[Hashable, tuple[Placing, Condition]] = field(default_factory=dict)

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

    def bind(self, inputs: dict[str, Any], dtypes: Hashable, changing: dict[str, Any]) -> Call:
        """`dtypes` stands for the inputs' dtypes and formats, and `changing` has the attributes that vary."""
        first = self._first_calls.get(dtypes)
        if first and (call := rebind(first, inputs, changing)):
            return call
        call = self.node.bind(inputs, changing)
        if not any(spec.format for spec in call.tensors):
            self._first_calls[dtypes] = call
        return call

    def place(self, call: Call, dtypes: Hashable) -> Placing:
        """If no back end is asked before the settled one, only its kernel's own condition can change with the sizes."""
        if (known := self._settled_placings.get(dtypes)) and not known[1](call):
            return known[0]
        placing = placing_of(call, self.backend, self.settled)
        backend, operator = placing.seat.backend, call.operator
        if backend is self.settled and operator in backend.kernels and is_asked_first(backend, operator):
            self._settled_placings[dtypes] = placing, backend.kernels[operator].declines
        return placing


class Bound:
    """A node at certain facts. It has no `placing` if it has been worked out already, or if it does not run.

    Its key is its `Kind`, and then the facts of what it reads, of its deciders and of its dimensions. For a node with
    `when`, last come those of its own outputs, which an earlier branch may have written.
    """

    call: Call | None = None
    placing: Placing | None = None
    placing_token: object = None
    work = 0

    def __init__(self, key: tuple[Any, ...]) -> None:
        checkpoint()
        kind: Kind = key[0]
        node = kind.node
        read, rest = key[1 : 1 + len(node.reads)], iter(key[1 + len(node.reads) :])
        fed = dict(zip(node.fed, rest, strict=False))
        flag = None if node.when is None else next(rest)
        sizes = dict(zip(node.dimensions, rest, strict=False))
        self.results: list[Fact | None] = list(rest)
        if node.when is not None and not is_true(flag and flag.data):
            return
        if any(self.results):
            raise InvalidRequest("an earlier node has written this value, and only one of the two may run.", "when")
        if None in key:
            _require_written(gather(kind.slots, read), "inputs")
            _require_written(fed, "attrs")
        changing = node.changing_attrs(sizes, {name: fact.data for name, fact in fed.items()}) if sizes or fed else {}
        specs = [fact.spec for fact in read]
        dtypes = tuple([spec[::2] for spec in specs])
        self.call = call = kind.bind(gather(kind.slots, specs), dtypes, changing)
        if kind.is_early:
            results = evaluate_early(call, gather(kind.slots, read))
            self.results = list(map(Fact.known, scatter(node.outputs, results).values()))
        else:
            self.results = list(map(Fact, scatter(node.outputs, call.outputs).values()))
            self.placing, self.work = kind.place(call, dtypes), size(call.work)
            self.placing_token = token(self.placing)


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
