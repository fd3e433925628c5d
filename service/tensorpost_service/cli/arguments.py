"""What the offline commands call: this process or a server, and the request that their arguments spell."""

import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import tensorpost_kernels
from tensorpost_kernels.core.registry import find_operator
from tensorpost_kernels.dispatch import calls, metadata
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, quote
from tensorpost_tensors.names import Names, as_map

from .tensor_files import Named, read_source

_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.]*)=(.*)", re.DOTALL)

IN_PROCESS = SimpleNamespace(
    list_operators=metadata.list_operators,
    describe=lambda op: metadata.describe_operator(find_operator(op)),
    infer=calls.infer,
    run=tensorpost_kernels.run,
    cases=tensorpost_kernels.cases,
    verify=tensorpost_kernels.verify,
)
"""The client's methods, with no server."""


def read_value(text: str) -> Any:
    """JSON, or as people type it in a shell: a bare word, `True`, `.5`, or `1,2` for a list."""
    try:
        return json_codec.decode(text.encode(errors="replace"))
    except MalformedBody:
        if "," in text or text.startswith(("(", "[")):
            return [read_value(item.strip()) for item in text.strip("()[]").split(",") if item.strip()]
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)


def read_settings(words: Sequence[str] | None, option: str) -> dict[str, Any]:
    """The values of an option that is repeated as NAME=VALUE, or given as one JSON object."""
    settings: dict[str, Any] = {}
    for word in words or ():
        if assignment := _ASSIGNMENT.fullmatch(word):
            given = {assignment[1]: read_value(assignment[2])}
        elif not isinstance(given := read_value(word), dict):
            raise InvalidRequest(f"expected NAME=VALUE, but got {quote(word)}.", option)
        settings = merged(settings, given, option)
    return settings


def merged(first: object, second: object, field: str) -> dict[str, Any]:
    left, right = as_map(first, field), as_map(second, field)
    if twice := left.keys() & right.keys():
        raise InvalidRequest(f"{quote(min(twice))} is given twice. Keep one.", field, code="repeated_name")
    return {**left, **right}


def read_tensors(
    words: Sequence[str], ports: Sequence[Mapping[str, Any]], field: str, specs: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A request's part `field`, from arguments that are NAME=SOURCE, a file of named tensors, or the next tensor.

    A JSON file may be a whole request, whose other parts come too. `specs` lends raw dumps their dtypes and shapes.
    """
    kinds = {port["name"]: port["kind"] for port in ports}
    names = Names("input" if field == "inputs" else "output", kinds)
    request: dict[str, Any] = {field: {}}
    for word in words:
        tensors, assignment = request[field], _ASSIGNMENT.fullmatch(word)
        unfilled = [name for name in kinds if name not in tensors or kinds[name] == "list"]
        name = names.match(assignment[1], field) if assignment else next(iter(unfilled), None)
        like = (specs or {}).get(name or "")
        if isinstance(like, list):
            like = like[min(len(tensors.get(name, ())), len(like) - 1)]
        value = read_source(
            assignment[2] if assignment else word,
            like and Spec(like["dtype"], tuple(like["shape"]), like.get("format")),
        )
        if isinstance(value, Named) and not assignment:
            parts = {key.lower(): part for key, part in value.items()}
            parts = parts if field in parts else {field: value}
            request |= {
                key: merged(request.get(key), part, key) if isinstance(part, dict) else part
                for key, part in parts.items()
            }
            continue
        if name is None:
            raise InvalidRequest(f"{quote(word)} is one tensor too many. The names are: {', '.join(kinds)}.", field)
        if isinstance(value, Named):
            if name not in value and len(value) != 1:
                raise InvalidRequest(f"{quote(word)} holds {', '.join(value)}. Choose one, as in FILE:KEY.", field)
            value = value.get(name, next(iter(value.values())))
        if kinds[name] == "list":
            several = isinstance(value, list) and value and not isinstance(value[0], int | float | str | list)
            tensors[name] = [*tensors.get(name, ()), *(value if several else [value])]
        else:
            request[field] = merged(tensors, {name: value}, field)
    return request


def read_request(
    operator: Mapping[str, Any], inputs: Sequence[str] | None, attrs: Sequence[str] | None, others: Sequence[str]
) -> dict[str, Any]:
    """The inputs and attributes, and those of the `others` keys that a JSON file gave."""
    keys = Names("key of a request", ["inputs", "attrs", *others])
    request = keys.rekey(read_tensors(inputs or (), operator["inputs"], "inputs"))
    return {**request, "attrs": merged(request.get("attrs"), read_settings(attrs, "--attr"), "attrs")}
