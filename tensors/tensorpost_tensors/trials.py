"""Holding a Python function to an operator's test vectors, whether a server judges it or this process does."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

Case = Mapping[str, Any]
_FAILURES_SHOWN = 3


class Trial:
    """Fetch the cases that `options` ask for, `record` a verdict on each of the `candidates`, and `conclude`.

    `operator` is the operator's metadata.
    """

    def __init__(self, operator: Mapping[str, Any], kernel: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self._operator, self._kernel = operator, kernel
        self._required = [port["name"] for port in operator["inputs"] if port["kind"] != "optional"]
        defaults = {port["name"]: None for port in operator["inputs"] if port["kind"] == "optional"}
        defaults |= {attribute["name"]: attribute["default"] for attribute in operator["attrs"]}
        self._defaults = {name: defaults[name] for name in _named_parameters(kernel, defaults)}
        self.options = {"errors": False, "vary": list(self._defaults), **options}
        self._count = 0
        self._failures: list[str] = []
        self._warnings: list[str] = []

    def candidates(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Mapping[str, Any]]]:
        """Each valid case, with the kernel's outputs by name. An invalid case is judged here: it must raise."""
        for case in cases:
            self._count += 1
            try:
                result = self._call(case)
            except Exception as error:
                if case.get("error"):
                    continue
                error.add_note(f"in {_heading(case)}")
                raise
            if case.get("error"):
                self._failures.append(f"{_heading(case)}\nit returned a result, but should refuse: {case['reason']}")
                continue
            if not isinstance(result, Mapping):
                several = isinstance(result, tuple) and len(self._operator["outputs"]) > 1
                result = dict(zip(case["outputs"], result if several else [result], strict=False))
            yield case, result

    def record(self, case: Case, verdict: Mapping[str, Any]) -> None:
        self._warnings += verdict["warnings"][:1]
        if not verdict["passed"]:
            self._failures.append(f"{_heading(case)}\n{verdict['explanation']}")

    def conclude(self) -> None:
        __tracebackhide__ = True  # pytest then points at the caller
        name, seed = self._operator["name"], self.options.get("seed", 0)
        if self._failures:
            count = f"{name}: {len(self._failures)} of {self._count} cases failed, with seed {seed}."
            raise AssertionError("\n\n".join([count, *self._failures[:_FAILURES_SHOWN]]))
        if len(self._warnings) == self._count:
            warnings.warn(f"every verdict on {name} proves little. {self._warnings[-1]}", stacklevel=3)

    def _call(self, case: Case) -> Any:
        inputs = copy.deepcopy(case["inputs"])  # a kernel may work in place
        given = {**case["attrs"], **inputs}
        required = {name: inputs[name] for name in self._required}
        options = {name: given.get(name, default) for name, default in self._defaults.items()}
        if len(_named_parameters(self._kernel, required)) == len(required):
            return self._kernel(**required, **options)
        return self._kernel(*required.values(), **options)


def _named_parameters(kernel: Callable[..., Any], offered: Iterable[str]) -> list[str]:
    if isinstance(kernel, np.ufunc):  # its **kwargs are NumPy's own
        return []
    try:
        parameters = inspect.signature(kernel).parameters
    except ValueError:  # a function written in C may have no signature
        return []
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    by_name = [name for name, parameter in parameters.items() if parameter.kind is not parameter.POSITIONAL_ONLY]
    return [name for name in offered if takes_all or name in by_name]


def _heading(case: Case) -> str:
    shapes = {
        name: [list(item.shape) for item in value] if isinstance(value, list) else list(value.shape)
        for name, value in case["inputs"].items()
    }
    return f"case {case['name']}, with shapes {shapes} and attributes {case['attrs']}"
