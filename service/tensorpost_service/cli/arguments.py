"""What the offline commands call: this process or a server, and the request that their arguments spell."""

import re
from collections.abc import Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import tensorpost_kernels
from tensorpost_kernels.core.registry import find_operator
from tensorpost_kernels.dispatch import calls, metadata
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, quote
from tensorpost_tensors.names import Names, as_map, fold

from .tensor_files import Named, find_file, read_source

_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.]*)=(.*)", re.DOTALL)

Ports = Sequence[Mapping[str, Any]]
"""The inputs or the outputs of an operator, each with its `name` and `kind`."""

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
    words: Sequence[str],
    ports: Ports,
    field: str,
    specs: Mapping[str, Any] | None = None,
    others: Ports = (),
) -> dict[str, Any]:
    """A request's part `field`, from arguments that are NAME=SOURCE, a file of named tensors, or the next tensor.

    A JSON file may be a whole request, whose other parts come too. `specs` lends raw dumps their dtypes and shapes.
    One file may hold a whole case, so what it has for the `others`, which are the ports of the other side, is left.
    """
    given = _Given(ports, field)
    request: dict[str, Any] = {}
    for word in words:
        name, source = given.split(word)
        like = (specs or {}).get(port := name or given.next() or "")
        if isinstance(like, list):
            like = like[min(len(given.tensors.get(port, ())), len(like) - 1)]
        value = read_source(source, like and Spec(like["dtype"], tuple(like["shape"]), like.get("format")))
        if not isinstance(value, Named):
            given.add(name, value, word)
        elif name:
            given.add(name, _chosen(value, name, word), word)
        elif field in map(str.lower, value.keys) and field not in given.kinds:
            parts = {key.lower(): value[key] for key in value.keys}
            given.tensors = merged(given.tensors, parts.pop(field), field)
            request |= {
                key: merged(request.get(key), part, key) if isinstance(part, dict) else part
                for key, part in parts.items()
            }
        else:
            given.add_all(value, {fold(port["name"]) for port in others}, word)
    return request | {field: given.tensors}


class _Given:
    """The tensors that the arguments so far have given to some ports."""

    def __init__(self, ports: Ports, field: str) -> None:
        self.kinds = {port["name"]: port["kind"] for port in ports}
        self.field = field
        self.tensors: dict[str, Any] = {}

    def next(self) -> str | None:
        return next((name for name, kind in self.kinds.items() if name not in self.tensors or kind == "list"), None)

    def match(self, name: str) -> str:
        names = Names("input" if self.field == "inputs" else "output", self.kinds)
        return name if name in self.kinds else names.match(name, self.field)

    def split(self, word: str) -> tuple[str | None, str]:
        """The port that a word names, if any, and its source. In `lr=0.1/x.npy`, the `=` may be part of a path."""
        name, is_split, source = word.partition("=")
        is_port = fold(name) in map(fold, self.kinds)
        if not is_split or not (is_port or _ASSIGNMENT.fullmatch(word)):
            return None, word
        if find_file(word) and not (is_port and find_file(source)):
            return None, word
        return self.match(name), source

    def add(self, name: str | None, value: Any, word: str) -> None:
        if (name := name or self.next()) is None:
            detail = f"{quote(word)} is one tensor too many. The names are: {', '.join(self.kinds)}."
            raise InvalidRequest(detail, self.field)
        if self.kinds[name] == "list":
            several = isinstance(value, list) and value and not isinstance(value[0], int | float | str | list)
            self.tensors[name] = [*self.tensors.get(name, ()), *(value if several else [value])]
        else:
            self.tensors = merged(self.tensors, {name: value}, self.field)

    def add_all(self, file: Named, others: Collection[str], word: str) -> None:
        """Those that `np.savez` numbered go to the next ports in order, and so does a lone one of another name."""
        ours = set(map(fold, self.kinds))
        named = [
            key for name in file.names() for key in ([name] if fold(name) in ours else file.pieces(name) or [name])
        ]
        numbered = sorted((key for key in named if re.fullmatch(r"arr_[0-9]+", key)), key=lambda key: (len(key), key))
        # Only an input that is required is a safe guess. A lone `x` among candidates is no result.
        is_needed = self.field == "inputs" and self.kinds.get(self.next()) in ("required", "list")
        if is_needed and len(named) == 1 and fold(named[0]) not in ours:
            numbered = named
        for key in named:
            if key not in numbered and (fold(key) in ours or fold(re.sub(r"\.[0-9]+$", "", key)) not in others):
                self.tensors = merged(self.tensors, {self.match(key): file[key]}, self.field)
        for key in numbered:
            self.add(None, file[key], f"{word}:{key}")


def _chosen(file: Named, name: str, word: str) -> Any:
    """The tensor of this name, or else the only one."""
    names = file.names()
    fitting = [name] if name in file else [each for each in names if fold(each) == fold(name)] or names
    if len(fitting) != 1:
        held = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
        raise InvalidRequest(f"{quote(word)} holds {held or 'nothing'}. Choose one tensor, as in FILE:KEY.")
    return file[fitting[0]]


def read_request(
    operator: Mapping[str, Any], inputs: Sequence[str] | None, attrs: Sequence[str] | None, others: Sequence[str]
) -> dict[str, Any]:
    """The inputs and attributes, and those of the `others` keys that a JSON file gave."""
    keys = Names("key of a request", ["inputs", "attrs", *others])
    request = keys.rekey(read_tensors(inputs or (), operator["inputs"], "inputs", others=operator["outputs"]))
    return {**request, "attrs": merged(request.get("attrs"), read_settings(attrs, "--attr"), "attrs")}
