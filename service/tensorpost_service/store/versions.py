"""The version of a stored file, and HTTP's conditions on it."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple, Self

from tensorpost_tensors.errors import PreconditionFailed, quote

VERSION_BYTES = 256


def version_of(*pieces: bytes | memoryview) -> str:
    """A file's first bytes hold its checksum, which covers the time of writing. So a copy has the same version."""
    start = b"".join(piece[:VERSION_BYTES] for piece in pieces)
    return hashlib.blake2b(start[:VERSION_BYTES], digest_size=8).hexdigest()


def etag(version: str) -> tuple[bytes, bytes]:
    """The header that tells a version."""
    return b"etag", f'"{version}"'.encode()


class Condition(NamedTuple):
    """The versions of `If-Match` and of `If-None-Match`, where `*` is any. None stands for a header not given."""

    match: tuple[str, ...] | None = None
    none_match: tuple[str, ...] | None = None

    @classmethod
    def from_headers(cls, headers: Mapping[bytes, bytes]) -> Self:
        return cls(_versions(headers.get(b"if-match")), _versions(headers.get(b"if-none-match")))

    def is_fresh(self, version: str | None) -> bool:
        """For a read: whether the caller has this version already. An `If-Match` that does not hold is an error."""
        if self.match is not None and not _names(self.match, version):
            found = f"the stored version is {version!r}" if version else "nothing is stored under this name"
            detail = f"If-Match asks for {quote(', '.join(self.match))}, but {found}. Nothing was changed."
            raise PreconditionFailed(f"{detail} Read it again, and repeat the request.")
        return self.none_match is not None and _names(self.none_match, version)

    def require(self, version: str | None) -> None:
        """Refuse to go on unless this holds for the stored version, which is None if there is none."""
        if self.is_fresh(version):
            detail = f"If-None-Match rules out what is stored under this name, version {version!r}."
            raise PreconditionFailed(f"{detail} Nothing was changed. Use another name, or leave the header out.")


ALWAYS = Condition()


def _names(versions: tuple[str, ...], version: str | None) -> bool:
    return version is not None and (version in versions or "*" in versions)


def _versions(header: bytes | None) -> tuple[str, ...] | None:
    """People leave out the quotes, and proxies that compress add `W/`. Neither changes which version is meant."""
    if header is None:
        return None
    return tuple(tag.strip().removeprefix("W/").strip('"') for tag in header.decode("latin-1").split(","))
