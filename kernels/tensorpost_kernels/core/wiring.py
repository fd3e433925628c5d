"""Between a call's inputs or outputs and the named values that they are wired to."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorpost_tensors.errors import InvalidRequest

from .binding import Call, each


def gather(wiring: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """What each input or output is wired to."""
    return {
        port: [values[name] for name in names] if isinstance(names, list) else values[names]
        for port, names in wiring.items()
    }


def scatter(wiring: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """A call's results, or its inputs, under the names of the values that they are wired to."""
    named: dict[str, Any] = {}
    for port, result in results.items():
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
