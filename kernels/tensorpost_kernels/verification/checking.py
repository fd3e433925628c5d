"""One call that holds a Python function to an operator's test vectors, for use in a test."""

from collections.abc import Callable, Mapping
from typing import Any

from tensorpost_tensors.trials import Trial

from ..core.registry import find_operator
from ..dispatch.metadata import describe_operator
from .vectors import cases
from .verdicts import verify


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
    trial = Trial(describe_operator(find_operator(op)), kernel, options)
    allowances: dict[str, Any] = {"precision": precision, "allow_dirty_padding": allow_dirty_padding}
    for case, candidate in trial.candidates(cases(op, **trial.options)):
        trial.record(case, verify(op, case["inputs"], candidate, case["attrs"], **allowances))
    trial.conclude()
