"""Between a call's inputs or outputs and the named values that they are wired to."""

from collections.abc import Mapping
from typing import Any

from tensorpost_tensors.errors import InvalidRequest

from .binding import each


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
