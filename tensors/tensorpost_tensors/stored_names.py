"""The names under which tensors and programs are stored."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from .errors import InvalidRequest, quote

NAME_PATTERN = r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}"
_is_name = re.compile(NAME_PATTERN).fullmatch


def check_name(name: object, field: str | None = None) -> str:
    """`name`, if something can be stored under it."""
    if not isinstance(name, str) or not _is_name(name):
        detail = f"a name is 1 to 200 of A-Z a-z 0-9 . _ - and does not start with a dot, but got {quote(name)}."
        raise InvalidRequest(detail, field, code="invalid_name")
    return name


def legal_names(keys: Iterable[str], prefix: str = "") -> dict[str, str]:
    """A stored name of its own for each of a file's keys: `prefix` and the key, mended where that is not legal.

    A slash becomes a dot, and any other illegal character an underscore. A name that is then too long, or that two
    keys would share, ends in a hash of its key.
    """
    if prefix:
        check_name(prefix, "prefix")
    mended = {key: re.sub(r"^\.|[^A-Za-z0-9._-]", "_", prefix + key.replace("/", ".")) for key in keys}
    uses = Counter(mended.values())
    for key, name in mended.items():
        if not _is_name(name) or (uses[name] > 1 and name != prefix + key):
            digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=6).hexdigest()
            mended[key] = check_name(f"{prefix}{name[len(prefix) : 187]}-{digest}")
    return mended
