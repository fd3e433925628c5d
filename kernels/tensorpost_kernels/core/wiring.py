"""Between a call's inputs or outputs and the named values that they are wired to."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensorpost_tensors.cached import cached
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, quote

from .binding import Call, each

Wiring = dict[str, Any]
"""For each input or output of an operator, the name of a value: a list of names for a list."""


def names_in(wiring: Mapping[str, Any]) -> list[Any]:
    return [name for names in wiring.values() for name in each(names)]


def gather(wiring: Mapping[str, Any], values: Mapping[Any, Any] | Sequence[Any]) -> dict[str, Any]:
    """What each input or output is wired to."""
    return {
        port: [values[name] for name in names] if isinstance(names, list) else values[names]
        for port, names in wiring.items()
    }


def scatter(wiring: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """A call's results, or its inputs, under the names of the values that they are wired to."""
    named: dict[str, Any] = {}
    for port, result in results.items():
        if type(result) is not list and type(wiring[port]) is not list:
            named[wiring[port]] = result
            continue
        if len(names := each(wiring[port])) != len(each(result)):
            detail = f"this call gives {len(each(result))} tensors, but {len(names)} are named. Name each one."
            raise InvalidRequest(detail, f"outputs.{port}")
        named.update(zip(names, each(result), strict=True))
    return named


class Link(NamedTuple):
    """A call, and the names of the values that its inputs read and its outputs write: a list of them for a list."""

    call: Call
    reads: Mapping[str, Any]
    writes: Mapping[str, Any]

    @classmethod
    def of(cls, call: Call) -> "Link":
        """A call by itself, whose values are named after its inputs and outputs."""

        def names(prefix: str, specs: Mapping[str, Any]) -> dict[str, Any]:
            return {
                port: [f"{prefix}{port}[{at}]" for at in range(len(spec))] if isinstance(spec, list) else prefix + port
                for port, spec in specs.items()
            }

        return cls(call, names("inputs.", call.inputs), names("", call.outputs))

    def named(self, outputs: Mapping[str, Any]) -> dict[Any, Any]:
        """Whatever stands for each output, under the names of the values."""
        return scatter(self.writes, outputs)


@dataclass(frozen=True, eq=False)
class Wires:
    """Where a call stands in a graph: its number and name there, and the values that it reads and writes."""

    index: int
    name: str | None
    inputs: Wiring
    outputs: Wiring

    @cached
    def reads(self) -> list[str]:
        return names_in(self.inputs)

    @cached
    def writes(self) -> list[str]:
        return names_in(self.outputs)


@contextmanager
def at_node(index: int, name: str | None = None) -> Iterator[None]:
    """Makes an error name the node that it comes from."""
    try:
        yield
    except TensorpostError as error:
        located = error.within(f"nodes[{index}]")
        if error.field:
            located.detail = error.detail.removeprefix(f"{error.field}: ")
        if name is not None:
            located.detail += f" The node is named {quote(name)}."
        raise located from None
