"""Calling someone's kernel: which of its parameters stands for which input or attribute."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from inspect import Parameter
from typing import Any

import numpy as np

from .names import fold

# What frameworks call the same things. Each counts only where the operator has no other use for it.
_USUAL_NAMES = {
    "eps": ["epsilon"], "dim": ["axis"], "axis": ["dim"], "keepdim": ["keep_dim"], "keepdims": ["keep_dim"],
    "weight": ["scale", "filter", "w"], "w": ["scale", "filter"], "gamma": ["scale"], "beta": ["bias"], "b": ["bias"],
    "input": ["x"], "x": ["input"], "other": ["y"], "stride": ["strides"], "padding": ["paddings"],
    "dilation": ["dilations"], "softmaxscale": ["scale"],
}  # fmt: skip
_NO_OPTIONS = ("inplace", "out", "outputs", "backend")  # these change no value


def _parameters(kernel: Callable[..., Any]) -> list[Parameter]:
    if isinstance(kernel, np.ufunc):  # its keywords are NumPy's own
        return []
    try:
        return list(inspect.signature(getattr(kernel, "forward", kernel)).parameters.values())
    except ValueError:  # a function written in C may have no signature
        return []


class Parameters:
    """`required` are the inputs that every call has, in order, and `others` the optional ones and the attributes.

    `taken` has the kernel's parameter for each of the `others` that it takes, and `needed` those of them that have no
    default. `unmatched` are its parameters that stand for nothing.
    """

    def __init__(
        self, kernel: Callable[..., Any], required: Sequence[str], others: Collection[str], spellings: Mapping[str, str]
    ) -> None:
        self._kernel, self._required = kernel, required
        parameters = _parameters(kernel)
        named = {each.name: each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
        fixed = kernel.keywords if isinstance(kernel, functools.partial) else {}
        found = {name: name for name in (*required, *others) if name in named}
        proper = {fold(name): [name] for name in (*required, *others)}
        for table in (proper, {fold(alias): [name] for alias, name in spellings.items()}, _USUAL_NAMES):
            for parameter in (name for name in named if name not in found.values() and name not in fixed):
                meant = (name for name in table.get(fold(parameter), ()) if fold(name) in proper and name not in found)
                found |= {name: parameter for name in [next(meant, None)] if name}
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            found = {name: name for name in others} | found
        self._by_name = {name: found[name] for name in required if name in found}
        in_order = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        if any(each.kind is each.VAR_KEYWORD for each in parameters) and not in_order:
            self._by_name = {name: name for name in required} | self._by_name
        used = self._by_name.values() if len(self._by_name) == len(required) else in_order[: len(required)]
        self.taken = {name: found[name] for name in others if name in found and found[name] not in used}
        self.needed = [
            name for name, own in self.taken.items() if own in named and named[own].default is Parameter.empty
        ]
        spoken_for = {*used, *self.taken.values(), *fixed, *_NO_OPTIONS}
        self.unmatched = [name for name in named if name not in spoken_for and not name.startswith("_")]

    def call(self, values: Mapping[str, Any]) -> Any:
        """`values` has one for each required input, and for each name that is taken."""
        options = {parameter: values[name] for name, parameter in self.taken.items()}
        if len(self._by_name) == len(self._required):
            return self._kernel(**{parameter: values[name] for name, parameter in self._by_name.items()}, **options)
        return self._kernel(*(values[name] for name in self._required), **options)
