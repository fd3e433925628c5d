"""One call that holds a Python function to an operator's test vectors, for use in a test."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..declaration import Operator
from ..registry import find_operator
from .vectors import cases
from .verdicts import verify

_FAILURES_SHOWN = 3


def check(
    op: str,
    kernel: Callable[..., Any],
    *,
    precision: Mapping[str, Any] | None = None,
    allow_dirty_padding: bool = False,
    **options: Any,
) -> None:
    """Run `kernel` on the operator's cases, and raise AssertionError with the explanation if any verdict fails.

    The kernel gets the required inputs, by name if it has their names and otherwise in order, and each optional input
    and attribute that it has a parameter for; the others stay at their defaults. It returns the first output, a tuple
    of the outputs in order, or a map of some by name. `options` are those of `cases`. With `errors=True` it must raise
    on each invalid call.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    operator = find_operator(op)
    optional = [name for name, port in operator.inputs.items() if port.kind == "optional"]
    named = _named_parameters(kernel, [*optional, *operator.attributes])
    batch = cases(op, **{"errors": False, "vary": named} | options)
    failures, weak = [], 0
    for case in batch:
        try:
            result = _call(operator, kernel, named, case)
        except Exception as error:
            if case.get("error"):
                continue
            error.add_note(f"in {_heading(case)}")
            raise
        if case.get("error"):
            failures.append(f"{_heading(case)}\nit returned a result, but should refuse: {case['reason']}")
            continue
        if not isinstance(result, Mapping):
            several = isinstance(result, tuple) and len(operator.outputs) > 1
            result = dict(zip(case["outputs"], result if several else [result], strict=False))
        verdict = verify(
            op, case["inputs"], result, case["attrs"], precision=precision, allow_dirty_padding=allow_dirty_padding
        )
        weak += bool(verdict["warnings"])
        if not verdict["passed"]:
            failures.append(f"{_heading(case)}\n{verdict['explanation']}")
    if failures:
        count = f"{operator.name}: {len(failures)} of {len(batch)} cases failed, with seed {options.get('seed', 0)}."
        raise AssertionError("\n\n".join([count, *failures[:_FAILURES_SHOWN]]))
    if weak == len(batch):
        warnings.warn(f"every verdict on {operator.name} proves little. {verdict['warnings'][0]}", stacklevel=2)


def _named_parameters(kernel: Callable[..., Any], offered: Iterable[str]) -> list[str]:
    try:
        parameters = inspect.signature(kernel).parameters
    except ValueError:  # a function written in C may have no signature
        return []
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    by_name = [name for name, parameter in parameters.items() if parameter.kind is not parameter.POSITIONAL_ONLY]
    return [name for name in offered if takes_all or name in by_name]


def _call(operator: Operator, kernel: Callable[..., Any], named: list[str], case: Mapping[str, Any]) -> Any:
    inputs = copy.deepcopy(case["inputs"])  # a kernel may work in place
    defaults = {name: attribute.default for name, attribute in operator.attributes.items()}
    values = defaults | case["attrs"] | inputs
    required = {name: inputs[name] for name, port in operator.inputs.items() if port.kind != "optional"}
    options = {name: values.get(name) for name in named}
    if len(_named_parameters(kernel, required)) == len(required):
        return kernel(**required, **options)
    return kernel(*required.values(), **options)


def _heading(case: Mapping[str, Any]) -> str:
    shapes = {
        name: [list(item.shape) for item in value] if isinstance(value, list) else list(value.shape)
        for name, value in case["inputs"].items()
    }
    return f"case {case['name']}, with shapes {shapes} and attributes {case['attrs']}"
