"""Work that has been checked and costed, and waits only to be run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

R = TypeVar("R")
Abandoned = Callable[[], bool]
"""Says whether the caller has left. A job asks between its steps."""


class Cancelled(Exception):
    """A job stopped early because its caller had left."""


class Cost(NamedTuple):
    """What a job needs, known before it runs. `work` counts arithmetic operations."""

    result_bytes: int
    scratch_bytes: int
    work: int


def never() -> bool:
    return False


@dataclass(slots=True)
class Job(Generic[R]):
    """An operator call, a program run, a verdict or a batch of cases.

    `outputs` has the `Spec` of each tensor to come. An `instant` job compiles nothing and ends sooner than a hop to
    another thread would.
    """

    run: Callable[[Abandoned], R]
    cost: Cost
    backend: str
    outputs: dict[str, Any]
    instant: bool = False
