"""Storing and running programs, whether built by hand or read from ONNX files."""

import itertools
import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import TensorpostError

from .. import _documents as documents
from .. import _replies as replies
from .._documents import TensorLike
from .._fan_out import FanOut
from .._onnx_files import data_files, read_pieces
from .._progress import Progress
from .._replies import Outputs, Results, decode
from .._steps import Steps, performed, send
from .._transport.messages import Headers, Request
from .._value import Ref
from .base import CONCURRENCY, Document, Inputs, conditions, stored_path, with_query
from .tensors import TensorCalls

Sizes = Mapping[str, int] | Sequence[Mapping[str, int]]

_PIECE_BYTES = 64 * 2**20


class ProgramCalls(TensorCalls):
    @performed
    def put_program(
        self,
        name: str,
        program: Mapping[str, Any] | str | os.PathLike[str],
        *,
        batch: str | None = None,
        warm: Sizes = (),
        if_match: str | None = None,
        if_none_match: str | None = None,
        progress: bool = False,
    ) -> Steps[Document]:
        """Check and store a program's document, or the ONNX file at a path. The reply is that of `get_program`.

        Runs that wait together are joined along the dimension `batch`. `warm` has sizes to compile for at once, as
        in `{"length": 16}`. `if_match=VERSION` replaces only that version, and `if_none_match="*"` replaces nothing.
        """
        path = with_query(stored_path("programs", name), batch=batch, warm=_sizes_text(warm))
        put = partial(self._change_program, "PUT", path, conditions(if_match, if_none_match))
        if isinstance(program, str | os.PathLike):
            return self._put_model(Path(program), put, progress)
        return put(documents.program(program))

    @performed
    def replace_constants(
        self, name: str, constants: Mapping[str, TensorLike], *, warm: Sizes = (), if_match: str | None = None
    ) -> Steps[Document]:
        """Make a new version of a stored program, in which these constants change together. No run sees a mixture."""
        path = with_query(stored_path("programs", name), warm=_sizes_text(warm))
        body = {"constants": documents.tensors(constants, "constants")}
        return self._change_program("PATCH", path, conditions(if_match), body)

    @performed
    def get_program(self, name: str) -> Steps[Document]:
        """The version, inputs, outputs, plan and memory of a stored program."""
        return self._document("GET", stored_path("programs", name))

    @performed
    def fetch_program(self, name: str, *, if_match: str | None = None) -> Steps[Document]:
        """A stored program's whole document, with its constants as arrays. It can be put again, or compiled."""
        reply = yield from self._send("GET", f"{stored_path('programs', name)}/document", headers=conditions(if_match))
        return replies.with_tensors(decode(reply, replies.Fields), ["constants"])

    @performed
    def delete_program(self, name: str, *, if_match: str | None = None) -> Steps[None]:
        """Remove a stored program."""
        yield from self._send("DELETE", stored_path("programs", name), stores=True, headers=conditions(if_match))

    @performed
    def list_programs(self, prefix: str = "") -> Steps[list[str]]:
        """The name of every stored program that starts with `prefix`, in order."""
        return [entry["name"] for entry in (yield from self._pages("programs", prefix))]

    @performed
    def describe_programs(self, prefix: str = "") -> Steps[list[Document]]:
        """As `list_programs`, with each program's `name`, `version`, `bytes` and the time when it was `modified`."""
        return self._pages("programs", prefix)

    @performed
    def run_program(
        self,
        program: str | Mapping[str, Any],
        inputs: Inputs,
        backend: str = "auto",
        outputs: Sequence[str] | None = None,
        *,
        store: Mapping[str, str] | None = None,
        profile: bool = False,
        if_match: str | None = None,
    ) -> Steps[Outputs]:
        """Run the stored program of this name, or a program's document. The first arguments are those of `run`.

        `outputs` may name any value of the program. With `profile`, the result's `profile` has each step's time.
        `if_match=VERSION` runs only that version.
        """
        headers = conditions(if_match) if if_match is not None else ()
        return self._run_program(program, inputs, backend, outputs, headers, store=store, profile=profile)

    @performed
    def map_program(
        self,
        program: str | Mapping[str, Any],
        inputs: Iterable[Inputs],
        backend: str = "auto",
        outputs: Sequence[str] | None = None,
        *,
        concurrency: int = CONCURRENCY,
        progress: bool = False,
    ) -> Steps[list[Outputs]]:
        """As `map`, for `run_program`."""
        call = partial(self._run_program, program, backend=backend, outputs=outputs)
        return list((yield FanOut(call, inputs, concurrency, progress)))

    def _run_program(
        self, program: object, inputs: Inputs, backend: str, outputs: object, headers: Headers = (), **options: object
    ) -> Steps[Outputs]:
        body = documents.call(documents.tensors(inputs, "inputs"), None, backend, outputs)
        body |= {key: option for key, option in options.items() if option}
        if isinstance(program, str):
            path = f"{stored_path('programs', program)}/run"
        else:
            path, body = "/v1/run", {"program": documents.program(program), **body}
        stores = "store" in body or "state" in body
        return Outputs.of(decode((yield from self._send("POST", path, body, stores=stores, headers=headers)), Results))

    def _change_program(self, method: str, path: str, headers: Headers, body: Document) -> Steps[Document]:
        reply = yield from self._document(method, path, body, stores=True, headers=headers)
        for warning in reply.get("warnings", ()):
            warnings.warn(warning, stacklevel=1)
        return reply

    def _put_model(self, model: Path, put: Callable[[Document], Steps[Document]], progress: bool) -> Steps[Document]:
        """A model too large for one modest request waits in the store, in pieces, until all of it is there."""
        external = data_files(model)
        total = sum(file.stat().st_size for file in [model, *external.values()])
        limits = (yield from self._document("GET", "/v1/runtime"))["limits"]
        size = min(_PIECE_BYTES, limits["max_body"] // 2)
        prefix, numbers = f"upload-{secrets.token_hex(8)}." if total > size else None, itertools.count()

        def pieces(file: Path) -> Steps[list[Array | Ref]]:
            sent: list[Array | Ref] = []
            for piece in read_pieces(file, size):
                sent.append((yield from self._put_tensor(f"{prefix}{next(numbers)}", piece)) if prefix else piece)
                bar.advance(piece.size)
            return sent

        try:
            with Progress(total, "MiB", shown=progress, scale=2**20) as bar:
                body: Document = {"onnx": (yield from pieces(model)), "external": {}}
                for location, file in external.items():
                    body["external"][location] = yield from pieces(file)
            return (yield from put(body))
        finally:
            if prefix:
                yield from self._remove_pieces(prefix)

    def _remove_pieces(self, prefix: str) -> Steps[None]:
        try:  # no other call has these names, so this one is safe to repeat
            yield from send(Request("DELETE", with_query("/v1/tensors", prefix=prefix)), min(self.retries, 3))
        except TensorpostError as error:
            warnings.warn(f"the stored tensors {prefix}* are left over. Delete them. ({error})", stacklevel=1)


def _sizes_text(warm: Sizes) -> str | None:
    groups = [warm] if isinstance(warm, Mapping) else warm
    return ";".join(",".join(f"{name}={size}" for name, size in group.items()) or "true" for group in groups) or None
