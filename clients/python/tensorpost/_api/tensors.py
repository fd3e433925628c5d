"""The server's store of tensors."""

import os
from typing import Any

from tensorpost_tensors.codecs.safetensors_file import read_safetensors
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.stored_names import legal_names

from .. import _documents as documents
from .._documents import TensorLike
from .._progress import Progress
from .._replies import Received, decode
from .._steps import Steps, performed
from .._transport.messages import Headers
from .._value import Ref
from .base import Calls, Document, conditions, stored_path, with_query


class TensorCalls(Calls):
    @performed
    def put_tensor(
        self, name: str, tensor: TensorLike, *, if_match: str | None = None, if_none_match: str | None = None
    ) -> Steps[Ref]:
        """Keep a tensor on the server. The `Ref` that comes back can stand for it in any call.

        `if_match=ref.version` replaces only what an earlier put stored, and `if_none_match="*"` replaces nothing.
        """
        return self._put_tensor(name, tensor, conditions(if_match, if_none_match))

    @performed
    def get_tensor(self, name: str | Ref) -> Steps[Any]:
        """A stored tensor: an array, or a `Formatted` if it was put as one."""
        return decode((yield from self._send("GET", stored_path("tensors", name))), Received).value()

    @performed
    def delete_tensor(self, name: str | Ref, *, if_match: str | None = None) -> Steps[None]:
        """Remove a stored tensor."""
        yield from self._send("DELETE", stored_path("tensors", name), stores=True, headers=conditions(if_match))

    @performed
    def delete_tensors(self, prefix: str) -> Steps[None]:
        """Remove every stored tensor whose name starts with `prefix`, which must not be empty."""
        yield from self._send("DELETE", with_query("/v1/tensors", prefix=prefix), stores=True)

    @performed
    def list_tensors(self, prefix: str = "") -> Steps[list[Ref]]:
        """Every stored tensor whose name starts with `prefix`, in order of name."""
        return [_ref(entry) for entry in (yield from self._pages("tensors", prefix))]

    @performed
    def upload(
        self, path: str | os.PathLike[str], prefix: str = "", *, progress: bool = False
    ) -> Steps[dict[str, Ref]]:
        """Store each tensor of a safetensors file as `prefix` plus its name, and return the `Ref`s by the file's names.

        A name that the store cannot take is mended. The whole file is checked before anything is sent.
        """
        tensors = dict(read_safetensors(path))
        names, refs = legal_names(tensors, prefix), {}
        with Progress(sum(array.nbytes for array in tensors.values()), "MiB", shown=progress, scale=2**20) as bar:
            for key, array in tensors.items():
                try:
                    refs[key] = yield from self._put_tensor(names[key], array)
                except Exception as error:
                    error.add_note(f"{len(refs)} of {len(names)} tensors were stored before {names[key]!r} failed.")
                    raise
                bar.advance(array.nbytes)
        return refs

    def _put_tensor(self, name: str, tensor: TensorLike, headers: Headers = ()) -> Steps[Ref]:
        if tensor is None:
            raise InvalidRequest("expected a tensor, but got None.", "tensor")
        path, body = stored_path("tensors", name), documents.tensor(tensor, "tensor")
        reply = yield from self._send("PUT", path, body, stores=True, headers=headers)
        return _ref(decode(reply, dict), reply.etag.removeprefix("W/").strip('"') or None)


def _ref(entry: Document, version: str | None = None) -> Ref:
    return Ref(entry["ref"], entry.get("dtype"), tuple(entry["shape"]) if "shape" in entry else None, version)
