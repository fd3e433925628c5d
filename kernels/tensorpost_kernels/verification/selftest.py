"""Holding a back end to our own test vectors, by our own verdicts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from tensorpost_tensors.errors import InvalidRequest, TooLarge

from ..backends.cuda.trust import Trust, on_trial
from ..backends.interface import BACKENDS, Backend, Plan
from ..core.binding import bind
from ..core.declaration import Operator
from ..core.registry import OPERATORS, lasting_name
from ..dispatch.calls import read_backend, read_inputs
from ..programs import Program
from ..runtime.jobs import finish
from .selftest_programs import PROGRAMS
from .vectors import cases
from .verdicts import Target, verify

_RUNS = 3  # a back end may record a first run, and replay it later
_SHORT_OPERATORS, _SHORT_CASES = 8, 24


class Outcome(NamedTuple):
    """What became of one case. `reason` says why it failed or was declined."""

    name: str
    status: Literal["passed", "failed", "declined"]
    reason: str = ""


def selftest(name: str, count: int, seed: int = 0) -> Iterator[Outcome]:
    """`count` cases for each operator that the back end has a kernel for, and then a few small models."""
    if (name := read_backend(name)) == "auto":
        raise InvalidRequest(f"name one back end to test: {', '.join(BACKENDS)}.", "backend")
    if reason := (backend := BACKENDS[name]).status().reason:
        raise InvalidRequest(f"the {name} back end is unavailable: {reason}.", "backend", code="unsupported_backend")
    for operator in filter(backend.kernel_for, OPERATORS.values()):
        yield from _calls(backend, operator, count, seed)
    for title, make in PROGRAMS.items():
        program = Program(make())
        for case in cases(program, count=2, seed=seed, special=False, errors=False):
            run = partial(_run_program, backend, program, case["inputs"])
            yield _judged(f"{title}: {case['name']}", program, case, run)


def _calls(backend: Backend, operator: Operator, count: int, seed: int) -> Iterator[Outcome]:
    name = lasting_name(operator)
    for case in cases(name, count=count, seed=seed, errors=False):
        yield _judged(case["name"], name, case, partial(_run_call, backend, operator, case))


def _run_call(backend: Backend, operator: Operator, case: Mapping[str, Any]) -> dict[str, Any]:
    """Past the cache of plans, where one that was made on trial must not stay."""
    tensors, operands = read_inputs(operator, case["inputs"])
    for outputs in (None, list(operator.outputs)[:1]):  # a kernel may give only the main one
        call = bind(operator, operands, case["attrs"], outputs)
        if (reason := backend.refusal(call, auto=False)) is None:
            return Plan(call, backend).run(tensors)
    raise InvalidRequest(str(reason), code="unsupported_backend")


def _run_program(backend: Backend, program: Program, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The earlier runs have other data, so that a result left over from them is wrong."""
    for _ in range(_RUNS - 1):
        finish(program.prepare({name: 0 * tensor for name, tensor in inputs.items()}, backend.name))
    return finish(program.prepare(inputs, backend.name))


def _judged(name: str, target: Target, case: Mapping[str, Any], run: Callable[[], dict[str, Any]]) -> Outcome:
    try:
        with on_trial():
            verdict = verify(target, case["inputs"], run(), case.get("attrs"), hints=False)
    except TooLarge:
        raise  # the test cannot go on, whatever the kernels are like
    except Exception as error:
        if isinstance(error, InvalidRequest) and error.code == "unsupported_backend":
            return Outcome(name, "declined", error.detail)
        return Outcome(name, "failed", f"{type(error).__name__}: {error}")
    return Outcome(name, "passed") if verdict else Outcome(name, "failed", verdict["explanation"])


def _first_failure(backend: Backend, operators: Sequence[Operator]) -> str | None:
    """Of a short test, on some of the operators."""
    chosen = operators[:: -(-len(operators) // _SHORT_OPERATORS)]
    outcomes = [each for operator in chosen for each in _calls(backend, operator, _SHORT_CASES // len(chosen), 0)]
    for outcome in outcomes:
        if outcome.status == "failed":
            return f"{outcome.name} ({outcome.reason.splitlines()[0].removesuffix('.')})"
    return None if any(outcome.status == "passed" for outcome in outcomes) else f"every case ({outcomes[0].reason})"


Trust.examine = _first_failure
