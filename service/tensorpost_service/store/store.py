"""The store itself: names, documents and errors, over any shelf."""

import contextlib
import errno
import heapq
import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict, TypeVar

from tensorpost_tensors.errors import NotFound, StoreFull, TensorpostError, Unavailable, quote
from tensorpost_tensors.values import Ref, Tensor, spec_of

from .archive import Archive, Damaged, describe, pack
from .keys import Kind, key_of, name_of
from .opened import OpenedFiles
from .shelf import Peek, Shelf
from .versions import ALWAYS, VERSION_BYTES, Condition, version_of

T = TypeVar("T")

FORMAT_VERSION = 1
_TENSOR_HEADER_BYTES = 8192  # more than the longest name, shape and format can need
_CONSTANT = "constants."
_WARNING_SECONDS = 10.0


class Entry(TypedDict):
    """A stored program, as a listing shows it."""

    name: str
    version: str
    bytes: int
    modified: str


class Store:
    """Every method may block, and is safe across threads and processes. What it reads is read-only.

    A bad name is an `InvalidRequest`, and one that nothing has is `NotFound`. A store that cannot be reached is
    `Unavailable` with the code `store_unavailable`, after which a write may or may not have happened.
    """

    def __init__(self, shelf: Shelf) -> None:
        self.is_local = shelf.is_local
        self._shelf = shelf
        self._opened = OpenedFiles(shelf)
        self._format_checked = False
        self._silent_until = 0.0

    def read_tensor(self, name: str) -> tuple[Tensor, str]:
        """A tensor and its version."""
        with self._access("tensor", name):
            archive, version = self._opened.read(key_of("tensor", name))
        (tensor,) = archive.tensors.values()
        return tensor, version

    def get_tensor(self, name: str) -> Tensor:
        return self.read_tensor(name)[0]

    def get_tensors(self, names: Iterable[str]) -> dict[str, Tensor]:
        """Those of the tensors that exist. Of what one `put_tensors` writes, it has all or nothing."""
        keys = {name: key_of("tensor", name) for name in names}

        def read() -> dict[str, Tensor]:
            tensors = {}
            for name in keys:
                with contextlib.suppress(NotFound):
                    tensors[name] = self.get_tensor(name)
            return tensors

        if len(keys) < 2:
            return read()
        with self._access():
            return self._shelf.unmixed(list(keys.values()), read)

    def put_tensor(self, name: str, tensor: Tensor, condition: Condition = ALWAYS) -> str:
        """Write a tensor if the condition holds, and give its version."""
        return self._write("tensor", {name: _archive_of(name, tensor)}, condition)[0]

    def put_tensors(self, tensors: Mapping[str, Tensor]) -> list[Ref]:
        """Write all the tensors, or none if they do not fit. Only a crash or an outage can come between two."""
        self._write("tensor", {name: _archive_of(name, tensor) for name, tensor in tensors.items()})
        return [Ref(name, spec_of(tensor).dtype, tensor.shape) for name, tensor in tensors.items()]

    def delete_tensor(self, name: str, condition: Condition = ALWAYS) -> None:
        self.version("tensor", name)
        self._delete("tensor", [name], condition)

    def delete_tensors(self, prefix: str) -> None:
        """Delete every tensor whose name starts with `prefix`."""
        self._delete("tensor", self._names("tensor", prefix))

    def list_tensors(self, after: str = "", limit: int = 1000, prefix: str = "") -> tuple[list[Ref], str | None]:
        """A page in order of name, and the `after` for the next if there is one. A damaged file has only its name."""
        names, following = self._page("tensor", after, limit, prefix)
        return self._describe("tensor", names, _TENSOR_HEADER_BYTES, _ref), following

    def read_program(self, name: str) -> tuple[dict[str, Any], str]:
        """A program's document and its version."""
        with self._access("program", name):
            (tensors, document), version = self._opened.read(key_of("program", name))
        return {**document, "constants": {key.removeprefix(_CONSTANT): tensors[key] for key in tensors}}, version

    def put_program(self, name: str, document: Mapping[str, Any], condition: Condition = ALWAYS) -> str:
        """Write a program whose constants are all tensors, and give its version. They share its one file."""
        constants = {_CONSTANT + key: tensor for key, tensor in document.get("constants", {}).items()}
        return self._write("program", {name: Archive(constants, {**document, "constants": None})}, condition)[0]

    def delete_program(self, name: str, condition: Condition = ALWAYS) -> None:
        self.version("program", name)
        self._delete("program", [name], condition)

    def list_programs(self, after: str = "", limit: int = 1000, prefix: str = "") -> tuple[list[str], str | None]:
        """A page of names in order, and the `after` for the next if there is one."""
        return self._page("program", after, limit, prefix)

    def describe_programs(self, names: Sequence[str]) -> list[Entry]:
        """An entry for each of the programs that still exists."""
        return self._describe("program", names, VERSION_BYTES, _entry)

    def version(self, kind: Kind, name: str) -> str:
        """The version that is stored now, without reading the rest."""
        with self._access(kind, name):
            return version_of(self._shelf.peek(key_of(kind, name), VERSION_BYTES).start)

    def sweep(self) -> None:
        """Unmap what other processes have replaced or deleted. Until then, it keeps its space on the disk."""
        if self.is_local:
            self._opened.sweep()

    def check_format(self) -> None:
        """Make a new store, or refuse one that this release cannot read."""
        with self._access():
            pass

    def _write(self, kind: Kind, archives: Mapping[str, Archive], condition: Condition = ALWAYS) -> list[str]:
        if files := {key_of(kind, name): pack(archive) for name, archive in archives.items()}:
            with self._access():
                self._shelf.write(files, condition)
            for key in files:
                self._opened.forget(key)
        return [version_of(*pieces) for pieces in files.values()]

    def _delete(self, kind: Kind, names: Iterable[str], condition: Condition = ALWAYS) -> None:
        if keys := [key_of(kind, name) for name in names]:
            with self._access():
                self._shelf.delete(keys, condition)
            for key in keys:
                self._opened.forget(key)

    def _names(self, kind: Kind, prefix: str, after: str = "") -> list[str]:
        with self._access():
            names = (name_of(kind, key) for key in self._shelf.keys(f"{kind}s", prefix, after))
            return [name for name in names if name and name > after and name.startswith(prefix)]

    def _page(self, kind: Kind, after: str, limit: int, prefix: str) -> tuple[list[str], str | None]:
        page = heapq.nsmallest(limit + 1, self._names(kind, prefix, after))
        return page[:limit], page[limit - 1] if len(page) > limit else None

    def _describe(self, kind: Kind, names: Sequence[str], count: int, read: Callable[[str, Peek], T]) -> list[T]:
        def described(name: str) -> T | None:
            try:
                return read(name, self._shelf.peek(key_of(kind, name), count))
            except FileNotFoundError:
                return None

        with self._access(), ThreadPoolExecutor(1 if self.is_local else 16) as pool:
            return [each for each in pool.map(described, names) if each]

    @contextlib.contextmanager
    def _access(self, kind: Kind | None = None, name: str = "") -> Iterator[None]:
        """The one place where failures become our errors. `kind` and `name` say what is being looked for."""
        try:
            if not self._format_checked:
                _check_marker(self._shelf.marker(json.dumps({"format_version": FORMAT_VERSION}).encode()))
                self._format_checked = True
            yield
        except Damaged as error:
            detail = f"the file of the stored {kind} {quote(name)} is damaged: {error}. Put it again, or delete it."
            raise TensorpostError(detail, code="damaged_file") from error
        except OSError as error:
            if isinstance(error, FileNotFoundError) and kind and self._format_checked:
                detail = f"no {kind} is stored as {quote(name)}. GET /v1/{kind}s lists them."
                raise NotFound(detail, code=f"unknown_{kind}") from None
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreFull("the server's disk is full, so nothing was written.") from error
            reason = error.strerror or str(error).partition("\n")[0]
            self._warn(reason)
            raise Unavailable(f"the store cannot be reached: {reason}", code="store_unavailable") from error

    def _warn(self, reason: str) -> None:
        """An outage fails every request, and is worth a line only now and then."""
        if time.monotonic() >= self._silent_until:
            self._silent_until = time.monotonic() + _WARNING_SECONDS
            logging.getLogger("tensorpost").warning("the store cannot be reached: %s", reason)


def _archive_of(name: str, tensor: Tensor) -> Archive:
    """A file names its tensor, for other tools. Safetensors keeps one valid name for itself."""
    return Archive({"data" if name == "__metadata__" else name: tensor})


def _ref(name: str, file: Peek) -> Ref:
    try:
        return Ref(name, *describe(file.start))
    except Damaged:
        return Ref(name)


def _entry(name: str, file: Peek) -> Entry:
    modified = f"{file.modified:%Y-%m-%dT%H:%M:%SZ}"
    return Entry(name=name, version=version_of(file.start), bytes=file.nbytes, modified=modified)


def _check_marker(marker: bytes) -> None:
    try:
        version = json.loads(marker)["format_version"]
    except (ValueError, LookupError, TypeError) as error:
        detail = f'the store\'s tensorpost.json is damaged. It should hold {{"format_version": {FORMAT_VERSION}}}.'
        raise TensorpostError(detail, code="damaged_file") from error
    if version != FORMAT_VERSION:
        detail = f"the store has format version {quote(version)}, but this tensorpost reads {FORMAT_VERSION}. Upgrade."
        raise TensorpostError(detail, code="unknown_store_format")
