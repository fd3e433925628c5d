"""Deciding when work may have memory and threads."""

from . import interim  # noqa: F401
