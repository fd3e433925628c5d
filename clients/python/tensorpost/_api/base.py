"""What all calls share: paths, conditions, sending a document and reading the reply."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

from tensorpost_tensors.codecs import msgpack_codec
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.stored_names import check_name
from tensorpost_tensors.values import Ref

from .._documents import TensorLike
from .._replies import decode
from .._steps import Steps, send
from .._transport.messages import Headers, Reply, Request

Inputs = Mapping[str, TensorLike | Sequence[TensorLike] | None]
Attrs = Mapping[str, Any] | None
Document = dict[str, Any]

CONCURRENCY = 8


class Calls:
    retries: int

    def _send(
        self, method: str, path: str, body: object = None, *, stores: bool = False, headers: Headers = ()
    ) -> Steps[Reply]:
        pieces = () if body is None else msgpack_codec.encode(body)
        return send(Request(method, path, pieces, stores, headers), self.retries)

    def _document(
        self, method: str, path: str, body: object = None, *, stores: bool = False, headers: Headers = ()
    ) -> Steps[Document]:
        return decode((yield from self._send(method, path, body, stores=stores, headers=headers)), dict)

    def _pages(self, kind: str, prefix: str) -> Steps[list[Document]]:
        entries, after = [], None
        while True:
            page = yield from self._document("GET", with_query(f"/v1/{kind}", prefix=prefix or None, after=after))
            entries += page[kind]
            if not (after := page.get("next")):
                return entries


@lru_cache(maxsize=1024)
def operator_path(op: str) -> str:
    if not isinstance(op, str) or not op.strip(".") or "/" in op:
        raise InvalidRequest(f"expected the name of an operator, but got {op!r}.", "op")
    return f"/v1/ops/{quote(op)}"


def stored_path(kind: str, name: str | Ref) -> str:
    return f"/v1/{kind}/{check_name(name.name if isinstance(name, Ref) else name)}"


def with_query(path: str, /, **parameters: object) -> str:
    """Those that are None are left out."""
    query = urlencode({key: value for key, value in parameters.items() if value is not None})
    return f"{path}?{query}" if query else path


def conditions(if_match: str | None, if_none_match: str | None = None) -> Headers:
    given = {"If-Match": if_match, "If-None-Match": if_none_match}
    return tuple((header, _entity_tag(version)) for header, version in given.items() if version is not None)


def _entity_tag(version: object) -> str:
    if not (isinstance(version, str) and version and version.isascii() and version.isprintable()):
        raise InvalidRequest(f'expected a version as a reply gave it, or "*", but got {version!r}.')
    return version if version == "*" or version.endswith('"') else f'"{version}"'
