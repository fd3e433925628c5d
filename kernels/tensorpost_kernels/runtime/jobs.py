"""Work that has been checked and costed, and waits only to be run."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

R = TypeVar("R")
Abandoned = Callable[[], bool]
"""Says whether the caller has left. A job asks between its steps."""
INSTANT_WORK = 1_000_000
"""About the most operations that compiled kernels get through in the time that a hop to another thread takes."""


class Cancelled(Exception):
    """A job stopped early because its caller had left."""


class Cost(NamedTuple):
    """What a job needs, known before it runs. `work` counts arithmetic operations."""

    result_bytes: int
    scratch_bytes: int
    work: int


def never() -> bool:
    return False


_abandoned: ContextVar[Abandoned] = ContextVar("abandoned", default=never)


def checkpoint() -> None:
    """Stop the job that this thread is running if its caller has left. Long work calls this between its parts."""
    if _abandoned.get()():
        raise Cancelled


def watched(work: Callable[[], R]) -> Callable[[Abandoned], R]:
    """`work` as a job's `run`, which stops at a `checkpoint`."""

    def run(abandoned: Abandoned) -> R:
        token = _abandoned.set(abandoned)
        try:
            return work()
        finally:
            _abandoned.reset(token)

    return run


@dataclass(slots=True)
class Job(Generic[R]):
    """An operator call, a program run, a verdict or a batch of cases.

    `outputs` has the `Spec` of each tensor to come. An `instant` job compiles nothing and ends sooner than a hop to
    another thread would. Where the cost of the rest depends on what is computed first, it is not `is_whole`: `run`
    gives that rest as another job, and `outputs` has only what is known already.
    """

    run: Callable[[Abandoned], "R | Job[R]"]
    cost: Cost
    backend: str
    outputs: dict[str, Any]
    instant: bool = False
    is_whole: bool = True


def finish(job: Job[R], abandoned: Abandoned = never) -> R:
    """Run a job, and each that follows from it."""
    result = job.run(abandoned)
    while isinstance(result, Job):
        result = result.run(abandoned)
    return result
