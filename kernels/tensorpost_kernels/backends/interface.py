"""What a back end is, and how a kernel joins one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import ALL, DType

from ..core.binding import Call
from ..core.declaration import Operator
from ..core.registry import find_operator
from ..formats import Copy

Runner = Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""Computes a call's wanted outputs from its plain inputs, both by name. It never writes to an input."""
Prepare = Callable[[Call], Runner]
Condition = Callable[[Call], str | None]
"""Gives the reason to decline a call, or None to take it. A dimension may still be a name."""


def always(call: Call) -> None:
    """The condition that declines nothing."""


@dataclass(frozen=True)
class Kernel:
    """One back end's implementation of one operator.

    `prepare` runs once for each plan, before its first run, so it may compile. `declines` refuses what the kernel
    cannot do, and `declines_auto` also what it would do no faster than a back end further down the list.
    `scratch` bounds the bytes that a run needs beside its inputs and outputs.
    """

    prepare: Prepare
    dtypes: tuple[DType, ...] = ALL
    declines: Condition = always
    declines_auto: Condition = always
    scratch: Callable[[Call], int] = lambda call: 0

    def refusal(self, call: Call, *, auto: bool) -> str | None:
        for spec in call.tensors:
            if spec.dtype not in self.dtypes:
                return f"it takes {', '.join(self.dtypes)}, but the call has {spec.dtype}"
        return self.declines(call) or (self.declines_auto(call) if auto else None)


@dataclass(frozen=True)
class Status:
    """A back end's runtime kind, and the reason if it is unavailable."""

    runtime: str
    reason: str | None = None


BACKENDS: dict[str, "Backend"] = {}


@dataclass(eq=False)
class Backend:
    """A named set of kernels, registered as it is made. `auto` asks those of higher `priority` first."""

    name: str
    priority: int = 0
    status: Callable[[], Status] = lambda: Status("unknown")
    copy: Copy = np.copyto
    kernels: dict[Operator, Kernel] = field(default_factory=dict)
    fallback: Kernel | None = None

    def __post_init__(self) -> None:
        if self.name in BACKENDS or self.name == "auto":
            raise ValueError(f"the back end name {self.name!r} is taken")
        BACKENDS[self.name] = self

    def kernel(self, *operators: Operator | str, **options: Any) -> Callable[[Prepare], Prepare]:
        """Register the decorated function as the `prepare` of a `Kernel` for these operators, or names of them."""
        found = [each if isinstance(each, Operator) else find_operator(each) for each in operators]

        def register(prepare: Prepare) -> Prepare:
            self.kernels |= dict.fromkeys(found, Kernel(prepare, **options))
            return prepare

        return register

    def kernel_for(self, operator: Operator) -> Kernel | None:
        return self.kernels.get(operator, self.fallback)

    def refusal(self, call: Call, *, auto: bool) -> str | None:
        """Why this back end does not take the call, if it does not."""
        if (kernel := self.kernel_for(call.operator)) is None:
            return f"it has no kernel for {call.operator.name}"
        return kernel.refusal(call, auto=auto) or self.status().reason


def by_priority() -> list[Backend]:
    return sorted(BACKENDS.values(), key=lambda backend: -backend.priority)
