"""Binding a node to what planning knows of its values. Nodes of one kind that meet the same facts are bound once."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import MAX_LIST_LENGTH, Spec, size
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, TooLarge
from tensorpost_tensors.values import Formatted, Tensor, spec_of

from .. import formats
from ..backends.interface import Backend
from ..core.attributes import exact_key
from ..core.binding import Call, Operand, bind, each
from ..core.reference import run_reference
from ..core.wiring import scatter
from ..operators.sizes import shape
from ..runtime.jobs import checkpoint
from ..runtime.repeats import Shared
from .nodes import Node, is_true
from .placement import Placing, placing_of


@dataclass(frozen=True, eq=False)
class Fact:
    """A value's spec, and its data if planning needs that. Equal facts are one object, which is quick to look up."""

    spec: Spec
    data: Array | None = None

    @cached
    def nbytes(self) -> int:
        return size(formats.stored_bytes(self.spec))


_facts: Shared[Hashable, Fact] = Shared()


def described(spec: Spec) -> Fact:
    return _facts.get(spec, lambda _: Fact(spec))


def known(tensor: Tensor) -> Fact:
    """The fact of a tensor whose data decides sizes."""
    _require_small(spec := spec_of(tensor))
    data = np.array(formats.to_plain(tensor, "inputs") if isinstance(tensor, Formatted) else tensor, order="C")
    data.flags.writeable = False
    return _facts.get((spec, data.tobytes()), lambda _: Fact(spec, data))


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

    @property
    def signature(self) -> Hashable:
        node = self.node
        ports = [[(port, len(each(names))) for port, names in side.items()] for side in (node.inputs, node.outputs)]
        rest = exact_key(repr((ports, node.attrs, list(node.fed))), node.when is None)
        return node.operator, rest, self.is_early, self.settled


class Bound:
    """A node at certain facts. It has no `placing` if it has been worked out already, or if it does not run.

    Its key is its `Kind`, and then the facts of what it reads, of its deciders and of its dimensions. For a node with
    `when`, last come those of its own outputs, which an earlier branch may have written.
    """

    call: Call | None = None
    placing: Placing | None = None
    work = 0

    def __init__(self, key: tuple[Any, ...]) -> None:
        checkpoint()
        kind, node = key[0], key[0].node
        facts: Iterator[Any] = iter(key[1:])
        inputs = {port: _next_of(names, facts) for port, names in node.inputs.items()}
        fed = {key: next(facts) for key in node.fed}
        flag = None if node.when is None else next(facts)
        sizes = {name: next(facts) for name in node.dimensions}
        self.results: list[Fact | None] = list(facts)
        if node.when is not None and not is_true(flag and flag.data):
            return
        if any(self.results):
            raise InvalidRequest("an earlier node has written this value, and only one of the two may run.", "when")
        for side, given in (("inputs", inputs), ("attrs", fed)):
            for port, value in given.items():
                if None in each(value):
                    detail = "no node has written this value, because each that would has a `when` that is false."
                    raise InvalidRequest(detail, f"{side}.{port}", code="missing_input")

        attrs = node.attrs_for(sizes, {key: fact.data for key, fact in fed.items()})
        operands = _mapped(inputs, lambda fact: Operand(fact.spec))
        self.call = call = bind(node.operator, operands, attrs, list(node.outputs))
        specs = scatter(node.outputs, call.outputs).values()
        if kind.is_early:
            self.results = [known(array) for array in scatter(node.outputs, evaluate_early(call, inputs)).values()]
        else:
            self.results = list(map(described, specs))
            self.placing, self.work = placing_of(call, kind.backend, kind.settled), size(call.work)


def evaluate_early(call: Call, inputs: dict[str, Any]) -> dict[str, Any]:
    for spec in call.results:
        _require_small(spec)
    if call.operator is shape:
        return {"out": np.array(call.inputs["x"].shape[call.attrs["start"] : call.attrs["end"]], np.int64)}
    return run_reference(call, _mapped(inputs, lambda fact: fact.data))


def _next_of(names: str | list[str], facts: Iterator[Fact]) -> Fact | list[Fact]:
    return [next(facts) for _ in names] if isinstance(names, list) else next(facts)


def _mapped(inputs: dict[str, Any], change: Any) -> dict[str, Any]:
    return {port: list(map(change, facts)) if type(facts) is list else change(facts) for port, facts in inputs.items()}
