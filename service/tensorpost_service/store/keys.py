"""The keys of the files that hold stored things."""

import hashlib
import re
from typing import Literal, get_args

from tensorpost_tensors.stored_names import NAME_PATTERN, check_name

Kind = Literal["tensor", "program"]
MARKER = "tensorpost.json"
FOLDERS = tuple(f"{kind}s" for kind in get_args(Kind))

_match_key = re.compile(rf"\w+/({NAME_PATTERN})(?:@[0-9a-f]{{16}})?\.safetensors").fullmatch


def key_of(kind: Kind, name: str) -> str:
    """A name with capitals gets a hash after it, because some file systems take `W` and `w` for one file."""
    if check_name(name) != name.lower():
        name += "@" + hashlib.blake2b(name.encode(), digest_size=8).hexdigest()
    return f"{kind}s/{name}.safetensors"


def name_of(kind: Kind, key: str) -> str | None:
    """The name stored under `key`, or None for a file that is not ours."""
    match = _match_key(key)
    return match[1] if match and key_of(kind, match[1]) == key else None
