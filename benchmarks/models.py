"""Races ONNX files in process beside ONNX Runtime and OpenVINO: `python -m benchmarks.models`."""

import argparse
import contextlib
import re
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .contestants import Contestant
from .model_calls import OURS, PEERS, ROUNDS, ROWS, turns
from .model_files import model_file
from .pages import DOCS, table, write_section

_CORES = (16, 64)


class Result(NamedTuple):
    """For each contestant, a call's median, the time until the first result, and the peak of memory."""

    milliseconds: dict[str, float]
    first_seconds: dict[str, float]
    mebibytes: dict[str, float]

    @property
    def ratio(self) -> float:
        return min(self.milliseconds[peer] for peer in PEERS) / self.milliseconds[OURS]


def _once(turns: Callable[..., Iterator[Any]], *arguments: Any) -> Any:
    """What a generator yields first in a process of its own."""
    with contextlib.closing(Contestant(OURS)) as process:
        return process.start(turns, *arguments)


def _check_agreement(index: int, results: dict[str, Any]) -> None:
    """A value that falls near a tie is quantised either way, and the layers after it spread that."""
    row, ours = ROWS[index], results[OURS]
    for peer in PEERS:
        distance = np.linalg.norm(results[peer] - ours) / np.linalg.norm(ours)
        assert distance < (0.3 if "int8" in row.model else 1e-4), f"{peer} is {distance:.2g} away on {row.title}"


def race(index: int, threads: int) -> Result:
    """Each row starts new processes, so that it has their memory and their start to itself."""
    path = model_file(ROWS[index].model)
    with contextlib.ExitStack() as stack:
        contestants = [stack.enter_context(contextlib.closing(Contestant(name))) for name in (OURS, *PEERS)]
        firsts = {each.name: each.start(turns, index, path, threads) for each in contestants}
        rounds = [{each.name: each.take_turn() for each in contestants} for _ in range(ROUNDS)]
    _check_agreement(index, {name: result for name, (result, _) in firsts.items()})
    return Result(
        {name: 1000 * statistics.median(time for turn in rounds for time in turn[name][0]) for name in firsts},
        {name: seconds for name, (_, seconds) in firsts.items()},
        {name: mebibytes for name, (_, mebibytes) in rounds[-1].items()},
    )


def main() -> None:
    # Imported here, since every contestant imports this module, and the peers' memory must not count ours.
    from tensorpost_kernels.runtime.machine import cpu, threads

    from .limits import peaks, plan

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="race only these rows, and leave the docs alone")
    only = parser.parse_args().only
    flops, bandwidth = _once(peaks)
    times, starts, ratios = [], [], []
    for index, row in enumerate(ROWS):
        if not re.search(only, row.title):
            continue
        need = _once(plan, index, model_file(row.model), _CORES)  # which also leaves the compiled code on disk
        result = race(index, threads())
        bound, least = max(
            ("multiplying", need.operations / flops), ("memory", need.weight_bytes / bandwidth), key=lambda x: x[1]
        )
        milliseconds = [f"{time:.3g}" for time in result.milliseconds.values()]
        share = f"{1000 * least / result.milliseconds[OURS]:.0%} of {bound}"
        times.append([row.title, *milliseconds, f"**{result.ratio:.2f}**", share])
        first = f"{result.first_seconds[OURS]:.2f} / {result.first_seconds[PEERS[0]]:.2f}"
        memory = f"{result.mebibytes[OURS]:.0f} / {result.mebibytes[PEERS[0]]:.0f}"
        starts.append([row.title, memory, first, *(f"{balance:.0%}" for balance in need.balances)])
        ratios.append(result.ratio)
        print(*times[-1], *starts[-1][1:], sep="  ", flush=True)
    sections = {
        "models": [
            *table(["model", OURS, *PEERS, "ratio", "share of the limit"], times),
            "",
            f"The geometric mean is **{statistics.geometric_mean(ratios):.2f}**, and the worst row {min(ratios):.2f}. "
            f"The limits were {flops / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s, with {threads()} threads and "
            f"{cpu().isa}.",
        ],
        "starts": table(
            ["model", "peak memory, MiB", "first result, s", *(f"balance on {cores} cores" for cores in _CORES)], starts
        ),
    }
    print(sections["models"][-1])
    for name, lines in sections.items() if not only else ():
        write_section(DOCS / "speed.md", name, lines)


if __name__ == "__main__":
    main()
