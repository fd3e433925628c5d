"""Operators and back ends, described for those who ask."""

from typing import Any

from tensorpost_tensors import __version__
from tensorpost_tensors.dtypes import EVERY

from .. import formats
from ..backends.interface import by_priority
from ..core.attributes import Attribute
from ..core.binding import signatures
from ..core.declaration import Operator, Port
from ..core.registry import OPERATORS
from ..runtime import machine


def list_operators() -> list[dict[str, Any]]:
    return [_heading(OPERATORS[name]) for name in sorted(OPERATORS)]


def describe_operator(operator: Operator) -> dict[str, Any]:
    legal = signatures(operator, narrow=True)
    used = {dtype for signature in legal for side in ("inputs", "outputs") for dtype in signature[side].values()}
    output_formats = list(formats.KINDS) if operator.format_attribute else ["ND"]
    return _heading(operator) | {
        "description": operator.doc,
        "inputs": [_port(port, legal, "inputs", list(formats.KINDS)) for port in operator.inputs.values()],
        "outputs": [_port(port, legal, "outputs", output_formats) for port in operator.outputs.values()],
        "attrs": [_attribute(attribute) for attribute in operator.attributes.values()],
        "spellings": dict(operator.spellings),
        "signatures": legal,
        "format_kinds": formats.KINDS,
        "kernels": [
            {
                "backend": backend.name,
                "available": backend.status().reason is None,
                "dtypes": [dtype for dtype in kernel.dtypes if dtype in used],
                "dynamic_shape": kernel.dynamic_shape,
                "dynamic_rank": kernel.dynamic_rank,
                "lowers_precision": kernel.lowers_precision,
            }
            for backend in by_priority()
            if (kernel := backend.kernel_for(operator))
        ],
    }


def describe_runtime() -> dict[str, Any]:
    backends = [
        {"name": backend.name, "available": status.reason is None, "runtime": status.runtime}
        | ({"reason": status.reason} if status.reason else {})
        for backend in by_priority()
        for status in [backend.status()]
    ]
    return {"version": __version__, "threads": machine.threads(), "isa": machine.cpu().isa, "backends": backends}


def _heading(operator: Operator) -> dict[str, Any]:
    return {"name": operator.name, "aliases": list(operator.aliases), "summary": operator.summary}


def _port(port: Port, legal: list[dict[str, Any]], side: str, format_names: list[str]) -> dict[str, Any]:
    dtypes = {signature[side][port.name] for signature in legal}
    return {"name": port.name, "kind": port.kind, "dtypes": sorted(dtypes, key=EVERY.index), "formats": format_names}


def _attribute(attribute: Attribute) -> dict[str, Any]:
    return {
        "name": attribute.name,
        "type": attribute.type,
        "default": None if attribute.required else attribute.default,
        "required": attribute.required,
    } | ({"choices": list(attribute.choices)} if attribute.choices else {})
