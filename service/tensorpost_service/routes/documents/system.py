"""The documents that describe the service itself."""

from typing import Annotated, Literal, NotRequired, TypedDict

from .schema import about


class Health(TypedDict):
    status: Literal["alive", "ready"]


class Backend(TypedDict):
    name: str
    available: bool
    runtime: Annotated[str, about("What runs its threads.")]
    reason: NotRequired[Annotated[str, about("Why it is not available.")]]


class Runtime(TypedDict):
    version: str
    workers: int
    threads: Annotated[int, about("Of one worker.")]
    isa: Annotated[str, about("The instruction set that kernels are compiled for.")]
    limits: dict[str, float | None]
    backends: list[Backend]
