"""The store itself: names, documents and errors, over any shelf."""

import contextlib
import errno
import heapq
import json
import logging
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tensorpost_tensors.errors import InvalidRequest, NotFound, StoreFull, TensorpostError, Unavailable, quote
from tensorpost_tensors.values import Ref, Tensor, spec_of

from .archive import Archive, Damaged, describe, pack
from .folder import Folder
from .keys import Kind, key_of, name_of
from .opened import OpenedFiles
from .shelf import Shelf, Stamp

FORMAT_VERSION = 1
_TENSOR_HEADER_BYTES = 8192  # more than the longest name, shape and format can need
_CONSTANT = "constants."


class Store:
    """Every method may block, and is safe across threads and processes. What it reads is read-only.

    A bad name is an `InvalidRequest`, and one that nothing has is `NotFound`. A store that cannot be reached is
    `Unavailable` with the code `store_unavailable`, after which a write may or may not have happened.
    """

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._opened = OpenedFiles(shelf)
        self._version_checked = False

    def get_tensor(self, name: str) -> Tensor:
        with self._access("tensor", name):
            (tensor,) = self._opened.read(key_of("tensor", name)).tensors.values()
            return tensor

    def put_tensors(self, tensors: Mapping[str, Tensor]) -> list[Ref]:
        """Write all the tensors, or none if they do not fit. Only a crash or an outage can come between two."""
        # A file names its tensor, for other tools. Safetensors keeps one valid name for itself.
        archives = {name: Archive({"data" if name == "__metadata__" else name: tensors[name]}) for name in tensors}
        self._write("tensor", archives)
        return [Ref(name, spec_of(tensor).dtype, tensor.shape) for name, tensor in tensors.items()]

    def delete_tensor(self, name: str) -> None:
        self._delete("tensor", name)

    def list_tensors(self, after: str = "", limit: int = 1000) -> tuple[list[Ref], str | None]:
        """A page in order of name, and the `after` for the next if there is one. A damaged file has only its name."""
        names, following = self._list("tensor", after, limit)
        with self._access(), ThreadPoolExecutor(1 if self._shelf.is_local else 16) as pool:
            return [ref for ref in pool.map(self._describe, names) if ref], following

    def get_program(self, name: str) -> dict[str, Any]:
        with self._access("program", name):
            constants, document = self._opened.read(key_of("program", name))
            return {**document, "constants": {key.removeprefix(_CONSTANT): constants[key] for key in constants}}

    def program_stamp(self, name: str) -> Stamp:
        """A value that changes whenever the program does, and never comes back. Take it before `get_program`."""
        with self._access("program", name):
            return self._shelf.stamp(key_of("program", name))

    def put_program(self, name: str, document: Mapping[str, Any]) -> None:
        """Write a program whose constants are all tensors. They share its file, and so change with it."""
        constants = {_CONSTANT + key: tensor for key, tensor in document.get("constants", {}).items()}
        self._write("program", {name: Archive(constants, {**document, "constants": None})})

    def delete_program(self, name: str) -> None:
        self._delete("program", name)

    def list_programs(self, after: str = "", limit: int = 1000) -> tuple[list[str], str | None]:
        """A page of names in order, and the `after` for the next if there is one."""
        return self._list("program", after, limit)

    def check_version(self) -> None:
        """Make a new store, or refuse one that this version cannot read."""
        with self._access():
            pass

    def _write(self, kind: Kind, archives: Mapping[str, Archive]) -> None:
        if files := {key_of(kind, name): pack(archive) for name, archive in archives.items()}:
            with self._access():
                self._shelf.write(files)
            for key in files:
                self._opened.forget(key)

    def _delete(self, kind: Kind, name: str) -> None:
        with self._access(kind, name):
            self._opened.forget(key_of(kind, name))
            self._shelf.delete(key_of(kind, name))

    def _list(self, kind: Kind, after: str, limit: int) -> tuple[list[str], str | None]:
        with self._access():
            names = (name_of(kind, key) for key in self._shelf.keys(f"{kind}s"))
            page = heapq.nsmallest(limit + 1, (name for name in names if name and name > after))
        return page[:limit], page[limit - 1] if len(page) > limit else None

    def _describe(self, name: str) -> Ref | None:
        try:
            return Ref(name, *describe(self._shelf.start_of(key_of("tensor", name), _TENSOR_HEADER_BYTES)))
        except FileNotFoundError:
            return None
        except Damaged:
            return Ref(name)

    @contextlib.contextmanager
    def _access(self, kind: Kind | None = None, name: str = "") -> Iterator[None]:
        """The one place where failures become our errors. `kind` and `name` say what is being looked for."""
        try:
            if not self._version_checked:
                _check_marker(self._shelf.marker(json.dumps({"format_version": FORMAT_VERSION}).encode()))
                self._version_checked = True
            yield
        except Damaged as error:
            detail = f"the file of the stored {kind} {quote(name)} is damaged: {error}. Put it again, or delete it."
            raise TensorpostError(detail, code="damaged_file") from error
        except OSError as error:
            if isinstance(error, FileNotFoundError) and kind and self._version_checked:
                detail = f"no {kind} is stored as {quote(name)}. GET /v1/{kind}s lists them."
                raise NotFound(detail, code=f"unknown_{kind}") from None
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreFull("the server's disk is full, so nothing was written.") from error
            reason = error.strerror or str(error).partition("\n")[0]
            raise Unavailable(f"the store cannot be reached: {reason}", code="store_unavailable") from error


def _check_marker(marker: bytes) -> None:
    try:
        version = json.loads(marker)["format_version"]
    except (ValueError, LookupError, TypeError) as error:
        detail = f'the store\'s tensorpost.json is damaged. It should hold {{"format_version": {FORMAT_VERSION}}}.'
        raise TensorpostError(detail, code="damaged_file") from error
    if version != FORMAT_VERSION:
        detail = f"the store has format version {quote(version)}, but this tensorpost reads {FORMAT_VERSION}. Upgrade."
        raise TensorpostError(detail, code="unknown_store_format")


def open_store(location: str, max_bytes: int) -> Store:
    """The store in a folder or at `s3://bucket/prefix`. One that is out of reach is tried again at each use."""
    store = Store(_shelf_at(location, max_bytes))
    try:
        store.check_version()
    except (Unavailable, StoreFull) as error:
        logging.getLogger("tensorpost").warning("%s: %s", location, error)
    return store


def _shelf_at(location: str, max_bytes: int) -> Shelf:
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        root = Path(location).expanduser().absolute()
        if any(os.path.isfile(path) for path in (root, *root.parents)):
            raise InvalidRequest(f"the store must be a folder, but {location!r} is a file or lies in one.")
        return Folder(root, max_bytes)
    if scheme != "s3" or not rest.partition("/")[0]:
        raise InvalidRequest(f"the store must be a folder or s3://bucket/prefix, but got {location!r}.")
    try:
        from .bucket import Bucket
    except ImportError as error:
        raise InvalidRequest("a store on S3 needs obstore. Install tensorpost with its extra `s3`.") from error
    return Bucket(location, max_bytes)
