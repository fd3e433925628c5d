"""The tables: a translation for each ONNX operator, and rules that simplify calls of our own."""

import inspect
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
OLDEST_OPSET, NEWEST_OPSET = 7, 29


class Translation(NamedTuple):
    function: Callable[..., Any]
    since: int
    parameters: Mapping[str, inspect.Parameter]

    def takes(self, attribute: str, declared: Container[str]) -> bool:
        """One that passes its attributes on takes all that ONNX has `declared`."""
        passes_on = any(each.kind is each.VAR_KEYWORD for each in self.parameters.values())
        return attribute in (declared if passes_on else self.parameters)


TRANSLATIONS: dict[str, Translation] = {}
REWRITES: dict[str, list[Callable[..., Any]]] = {}
FUSIONS: dict[str, list[Callable[..., Any]]] = {}


def translates(*op_types: str, since: int = OLDEST_OPSET) -> Callable[[Function], Function]:
    """Declare the function that builds these ONNX operators, from the opset `since` on.

    It is given the builder, then the node's inputs in order, with None for one that is left out, and its attributes by
    name. An attribute that it does not list is refused. It returns a value or a sequence of them, or `NotImplemented`
    to have ONNX's function body used.
    """

    def declare(function: Function) -> Function:
        translation = Translation(function, since, inspect.signature(function).parameters)
        TRANSLATIONS.update(dict.fromkeys(op_types, translation))
        return function

    return declare


def _declaring(
    table: dict[str, list[Callable[..., Any]]], operators: tuple[str, ...]
) -> Callable[[Function], Function]:
    def declare(rule: Function) -> Function:
        for name in operators:
            table.setdefault(name, []).append(rule)
        return rule

    return declare


def rewrites(*operators: str) -> Callable[[Function], Function]:
    """Declare a rule that is shown the builder and each new node of these operators.

    It returns a value with the same bits, to use in place of the node's only output, or None. Nodes that lose their
    readers that way are dropped at the end.
    """
    return _declaring(REWRITES, operators)


def fuses(*operators: str) -> Callable[[Function], Function]:
    """As `rewrites`, for a rule that makes one operator of a pattern of nodes, and so may round less often."""
    return _declaring(FUSIONS, operators)
