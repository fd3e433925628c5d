"""One call that holds a Python function to the test vectors of an operator or a program, for use in a test."""

from collections.abc import Callable
from typing import Any

from tensorpost_tensors.trials import Trial

from ..dispatch.metadata import describe_operator
from ..programs import Program
from .vectors import cases
from .verdicts import Target, find_target, verify


def check(op: Target, kernel: Callable[..., Any], **options: Any) -> None:
    """Run `kernel` on the cases of an operator or a program, and raise AssertionError to explain any failure.

    The kernel gets the required inputs, by name if it has their names and otherwise in order, and each optional input
    and attribute that it has a parameter for; the others stay at their defaults. It returns the first output, a tuple
    of the outputs in order, or a map of some by name.

    With `device`, such as "cuda", it gets PyTorch tensors there. `report` is a path for an HTML page. `precision` and
    `allow_dirty_padding` are as for `verify`, and the other `options` are those of `cases`. With `errors=True` the
    kernel must raise on each invalid call.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    target = find_target(op)
    subject: Target = target if isinstance(target, Program) else op
    trial = Trial(target.document if isinstance(target, Program) else describe_operator(target), kernel, options)
    for case, candidate in trial.candidates(cases(subject, **trial.options)):
        trial.record(case, verify(subject, case["inputs"], candidate, case["attrs"], **trial.judging))
    trial.conclude()
