"""The names under which tensors and programs are stored."""

import re

from .errors import InvalidRequest, quote

NAME_PATTERN = r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}"
_is_name = re.compile(NAME_PATTERN).fullmatch


def check_name(name: object, field: str | None = None) -> str:
    """`name`, if something can be stored under it."""
    if not isinstance(name, str) or not _is_name(name):
        detail = f"a name is 1 to 200 of A-Z a-z 0-9 . _ - and does not start with a dot, but got {quote(name)}."
        raise InvalidRequest(detail, field, code="invalid_name")
    return name
