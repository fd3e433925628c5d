"""Matching names as people write them: in any case, with or without underscores and dots."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InvalidRequest, quote

_CLOSE = 0.75  # one wrong letter in four


def fold(name: str) -> str:
    """The form in which all spellings of a name are equal."""
    return name.replace("_", "").replace(".", "").lower()


def nearest(name: object, known: Iterable[str], usual: Mapping[str, str] | None = None) -> str | None:
    """The known name that `name` is a slip for, if one is close. `usual` maps other libraries' names to known ones."""
    given = fold(str(name)[:100])
    by_fold = {fold(candidate): candidate for candidate in known}
    for theirs, ours in (usual or {}).items():
        if fold(theirs) == given and fold(ours) in by_fold:
            return ours
    # Another number makes another thing: conv1d is no slip for conv2d, nor int2 for int32.
    alike = [each for each in by_fold if _digits(given) in ([], _digits(each))]
    close = (
        [each for each in alike if sorted(each) == sorted(given)]
        or [each for each in difflib.get_close_matches(given, alike, cutoff=_CLOSE) if _is_slip(given, each)][:1]
        or [each for each in alike if len(given) >= 3 and each.startswith(given)]
    )
    return by_fold[min(close, key=len)] if close else None


def _is_slip(given: str, known: str) -> bool:
    """One letter is off, or two in a long name. A short name with another first letter is another word: flip, clip."""
    shared = sum(block.size for block in difflib.SequenceMatcher(a=given, b=known).get_matching_blocks())
    return max(len(given), len(known)) - shared <= 1 + len(given) // 10 and (len(given) > 5 or given[0] == known[0])


def suggest(name: object, known: Iterable[str], usual: Mapping[str, str] | None = None) -> str:
    """A sentence that offers the `nearest` name if there is one, and lists the known ones if they are few."""
    known = list(dict.fromkeys(known))
    listed = f"Expected one of: {', '.join(known)}." if 0 < len(known) <= 16 else ""
    return f"Did you mean {close!r}? {listed}".strip() if (close := nearest(name, known, usual)) else listed


def _digits(name: str) -> list[str]:
    return sorted(filter(str.isdigit, name))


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
