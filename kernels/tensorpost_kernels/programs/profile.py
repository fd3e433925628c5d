"""Where the time of one run went."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ..backends.regions import Executable, Lap, Region


def describe_group(backend: str, region: Region, places: Sequence[int]) -> dict[str, Any]:
    """One kernel, as plans and profiles show it."""
    return {
        "nodes": [region.outline.nodes[place].index for place in places],
        "ops": [region.calls[place].operator.name for place in places],
        "backend": backend,
    }


class Profile:
    """Pass one to a run, and read its `document` afterwards."""

    def __init__(self) -> None:
        self._steps: list[dict[str, Any]] = []
        self._phases = {"planning": 0.0, "compiling": 0.0}

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._phases[name] += time.perf_counter() - start

    def watch(self, backend: str, region: Region, executable: Executable) -> Lap:
        """Warm an executable that is about to run, and give the function that times its groups."""
        with self.phase("compiling"):
            executable.warm()
        steps = [
            describe_group(backend, region, places) | {"ms": 0.0} | _details(region, places)
            for places in executable.groups
        ]
        self._steps += steps
        last = time.perf_counter()

        def lap(group: int) -> None:
            nonlocal last
            now = time.perf_counter()
            steps[group]["ms"] += 1000 * (now - last)
            last = now

        return lap

    def document(self) -> dict[str, Any]:
        steps = [step | {"ms": round(step["ms"], 4)} for step in self._steps]
        return {"steps": steps} | {f"{name}_ms": round(1000 * seconds, 4) for name, seconds in self._phases.items()}


def phase(profile: Profile | None, name: str) -> AbstractContextManager[None]:
    return profile.phase(name) if profile else nullcontext()


def _details(region: Region, places: Sequence[int]) -> dict[str, Any]:
    """The shapes that a group's first node reads and its last one writes, and the first one's name."""
    first, last = region.calls[places[0]], region.calls[places[-1]]
    reads = first.tensors[: len(first.tensors) - len(first.results)]
    shapes = {"inputs": [list(spec.shape) for spec in reads], "outputs": [list(spec.shape) for spec in last.results]}
    name = region.outline.nodes[places[0]].name
    return {"shapes": shapes} | ({} if name is None else {"name": name})
