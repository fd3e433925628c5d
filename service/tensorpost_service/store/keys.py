"""The names of stored things, and the keys of their files."""

import hashlib
import re
from typing import Literal, get_args

from tensorpost_tensors.errors import InvalidRequest, quote

Kind = Literal["tensor", "program"]
FOLDERS = tuple(f"{kind}s" for kind in get_args(Kind))

_NAME = r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}"
_is_name = re.compile(_NAME).fullmatch
_match_key = re.compile(rf"\w+/({_NAME})(?:@[0-9a-f]{{16}})?\.safetensors").fullmatch


def check_name(name: object, field: str | None = None) -> str:
    """`name`, if something can be stored under it."""
    if not isinstance(name, str) or not _is_name(name):
        detail = f"a name is 1 to 200 of A-Z a-z 0-9 . _ - and does not start with a dot, but got {quote(name)}."
        raise InvalidRequest(detail, field, code="invalid_name")
    return name


def key_of(kind: Kind, name: str) -> str:
    """A name with capitals gets a hash after it, because some file systems take `W` and `w` for one file."""
    if check_name(name) != name.lower():
        name += "@" + hashlib.blake2b(name.encode(), digest_size=8).hexdigest()
    return f"{kind}s/{name}.safetensors"


def name_of(kind: Kind, key: str) -> str | None:
    """The name stored under `key`, or None for a file that is not ours."""
    match = _match_key(key)
    return match[1] if match and key_of(kind, match[1]) == key else None
