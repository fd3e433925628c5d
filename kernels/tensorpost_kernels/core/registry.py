"""Every operator, by any of its names."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from tensorpost_tensors.errors import NotFound, quote
from tensorpost_tensors.names import fold, suggest

from .declaration import Operator

OPERATORS: dict[str, Operator] = {}
_by_spelling: dict[str, Operator] = {}


def operator(**options: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Declare and register the operator that the decorated function defines. `options` are those of `Operator`."""

    def declare(reference: Callable[..., Any]) -> Operator:
        declared = Operator(reference, **options)
        spellings = dict.fromkeys(map(fold, (declared.name, *declared.aliases)), declared)
        if taken := spellings.keys() & _by_spelling.keys():
            raise ValueError(f"{declared.name!r} has a name of the operator {_by_spelling[taken.pop()].name!r}")
        _by_spelling.update(spellings)
        OPERATORS[declared.name] = declared
        return declared

    return declare


def find_operator(name: object) -> Operator:
    """The operator with this name or alias, in any spelling."""
    if isinstance(name, str) and (found := OPERATORS.get(name) or _by_spelling.get(fold(name))):
        return found
    known = [spelling for each in OPERATORS.values() for spelling in (each.name, *each.aliases)]
    hint = suggest(name, known) or "GET /v1/ops lists them."
    raise NotFound(f"unknown operator {quote(name)}. {hint}", code="unknown_operator")


def import_all(package: str) -> None:
    """Import every module under a package, each of which registers what it declares."""
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
