"""Matching names as people write them: in any case, with or without underscores and dots."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InvalidRequest, quote


def fold(name: str) -> str:
    """The form in which all spellings of a name are equal."""
    return name.replace("_", "").replace(".", "").lower()


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else all of them if they are few."""
    by_fold = {fold(candidate): candidate for candidate in known}
    listed = f"Expected one of: {', '.join(by_fold.values())}." if 0 < len(by_fold) <= 16 else ""
    nearest = difflib.get_close_matches(fold(str(name)[:100]), by_fold, n=1, cutoff=0.5)
    return f"Did you mean {by_fold[nearest[0]]!r}? {listed}".strip() if nearest else listed


def subfield(field: str, name: object) -> str:
    """The path of the entry `name` within `field`, which is empty for a whole document."""
    return f"{field}.{str(name)[:100]}" if field else str(name)[:100]


def as_map(value: object, field: str) -> Mapping[str, Any]:
    """`value`, checked to be a map with text for keys. Null stands for an empty one."""
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InvalidRequest(f"expected a map from names to values, but got {quote(value)}.", field or None)
    return value


class Names:
    """A fixed set of names, such as an operator's inputs or a request's keys. `noun` says what each one is."""

    def __init__(self, noun: str, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self.noun = noun
        self.names = tuple(names)
        self._exact = frozenset(self.names)
        self._folded = {fold(name): name for name in self.names}
        self._folded |= {fold(alias): name for alias, name in (aliases or {}).items() if name in self._exact}

    def match(self, name: object, field: str) -> str:
        """The proper spelling of `name`."""
        if isinstance(name, str) and (found := self._folded.get(fold(name))) is not None:
            return found
        hint = suggest(name, self.names) if self.names else "There are none to give."
        raise InvalidRequest(f"unknown {self.noun} {quote(name)}. {hint}".strip(), field, code="unknown_name")

    def rekey(self, given: object, field: str = "") -> Mapping[str, Any]:
        """The map `given`, with each key in its proper spelling."""
        if type(given) is dict and given.keys() <= self._exact:
            return given
        matched: dict[str, Any] = {}
        for key, value in as_map(given, field).items():
            name = self.match(key, subfield(field, key))
            if name in matched:
                detail = f"{self.noun} {name!r} is given twice, the second time as {quote(key)}. Keep one."
                raise InvalidRequest(detail, subfield(field, name), code="repeated_name")
            matched[name] = value
        return matched
