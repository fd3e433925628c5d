"""`add` through client and server, beside Triton and bare TCP: python -m benchmarks.wire [--runs N] [--write]

It needs Linux and the `peers` extra. Its first run installs Triton into a venv in the user's cache folder.
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import socket
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import httpx
import msgpack
import numpy as np
from numpy.typing import NDArray

from benchmarks import KEEP_FREED_MEMORY
from benchmarks.pages import DOCS, save_chart, table, write_section
from benchmarks.wire_servers import TRITON_VENV, tcp_server, tensorpost_server, triton_server
from tensorpost import Client
from tensorpost_kernels.runtime import machine
from tensorpost_tensors.loopback import tune

Vector = NDArray[np.float32]
Adder = Iterator[Callable[[], Any]]
Times = dict[str, dict[str, float]]

MIB = 2**20
SIZES = {"16 values": 16, "1 MiB each": MIB // 4, "16 MiB each": 4 * MIB}
ROUNDS, SECONDS_PER_TURN, LEAST_CALLS = 7, 0.25, 5
OURS, TRITON, TCP = "tensorpost", "Triton, binary HTTP", "bare TCP"


@contextlib.contextmanager
def by_tensorpost(port: int, x: Vector, y: Vector) -> Adder:
    with Client(f"http://127.0.0.1:{port}", retries=0) as client:
        yield lambda: client.ops.add(x, y)


@contextlib.contextmanager
def by_triton(port: int, x: Vector, y: Vector) -> Adder:
    from tritonclient.http import InferenceServerClient, InferInput

    with InferenceServerClient(f"127.0.0.1:{port}") as client:
        first, second = (InferInput(name, x.shape, "FP32") for name in "xy")
        yield lambda: client.infer("add", [first.set_data_from_numpy(x), second.set_data_from_numpy(y)]).as_numpy("out")


@contextlib.contextmanager
def by_tcp(port: int, x: Vector, y: Vector) -> Adder:
    def add() -> Vector:
        sent = connection.sendmsg([x.data, y.data])
        assert sent == 2 * x.nbytes and connection.recv_into(out.data, 0, socket.MSG_WAITALL) == out.nbytes
        return out

    out = np.empty_like(x)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tune(connection)
        connection.sendall(x.size.to_bytes(8))
        yield add


ADDERS = {OURS: by_tensorpost, TRITON: by_triton, TCP: by_tcp}


def operands(count: int) -> tuple[Vector, Vector]:
    x, y = np.random.default_rng(0).random((2, count), np.float32)
    return x, y


def take_turn(name: str, port: int, count: int) -> list[float]:
    """The seconds of each warm call in one turn."""
    x, y = operands(count)
    times: list[float] = []
    with ADDERS[name](port, x, y) as add:
        for _ in range(2):
            assert np.array_equal(add(), x + y)
        end = time.perf_counter() + SECONDS_PER_TURN
        while (start := time.perf_counter()) < end or len(times) < LEAST_CALLS:
            add()
            times.append(time.perf_counter() - start)
    return times


def race(triton_venv: Path) -> Times:
    """Median milliseconds by contestant and size. Each has its own client process, and idle servers are stopped."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        starts = {OURS: tensorpost_server(), TRITON: triton_server(triton_venv, "add"), TCP: tcp_server()}
        servers = {name: stack.enter_context(start) for name, start in starts.items()}
        clients = {}
        for name, server in servers.items():
            server.signal(signal.SIGSTOP)
            with mock.patch.dict(os.environ, {} if name == OURS else KEEP_FREED_MEMORY):
                clients[name] = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
                clients[name].submit(int).result()
        for _ in range(ROUNDS):
            for name, server in servers.items():
                server.signal(signal.SIGCONT)
                for size, count in SIZES.items():
                    times[name, size] += clients[name].submit(take_turn, name, server.port, count).result()
                server.signal(signal.SIGSTOP)
    return {name: {size: 1000 * statistics.median(times[name, size]) for size in SIZES} for name in servers}


def median_times(runs: list[Times]) -> Times:
    return {name: {size: statistics.median(run[name][size] for run in runs) for size in SIZES} for name in runs[0]}


def speed_table(runs: list[Times]) -> list[str]:
    """A ratio is taken within each run. The table has its median over the runs, and then its range."""

    def ratio(over: str, under: str, size: str, digits: int) -> str:
        ratios = [run[over][size] / run[under][size] for run in runs]
        spread = f" ({min(ratios):.{digits}f} to {max(ratios):.{digits}f})" if len(runs) > 1 else ""
        return f"**{statistics.median(ratios):.{digits}f}**{spread}"

    rows = {f"{name}, ms": [f"{ms:.3g}" for ms in by_size.values()] for name, by_size in median_times(runs).items()}
    rows["Triton's time over ours"] = [ratio(TRITON, OURS, size, 1) for size in SIZES]
    rows["our time over bare TCP's"] = [ratio(OURS, TCP, size, 2) for size in SIZES]
    cores = f"{machine.usable_cores()} cores ({machine.cpu().name}, {machine.cpu().isa})"
    source = f"Medians of {len(runs)} runs on {cores}, with each ratio's range."
    return [*table(["", *SIZES], [[name, *cells] for name, cells in rows.items()]), "", source]


def memory_table() -> list[str]:
    rows = []
    for mebibytes in (16, 160):
        x, y = operands(mebibytes * MIB // 4)
        tensors = {name: {"dtype": "float32", "shape": v.shape, "data": v.data} for name, v in (("x", x), ("y", y))}
        with tensorpost_server() as server, by_tensorpost(server.port, x, y) as add:
            Client(server.url).ops.add(x[:MIB], y[:MIB])  # compiles the kernel
            before = server.memory()
            server.reset_peak()
            add()
            httpx.post(f"{server.url}/v1/ops/add", content=msgpack.packb({"inputs": tensors})).raise_for_status()
            take_turn(OURS, server.port, x.size)
            growth = (server.memory(peak=True) - before) / (3 * x.nbytes)
        rows.append([f"{mebibytes} MiB each", f"{growth:.2f}"])
    return table(["operands", "growth of the server's peak, over request plus reply"], rows)


def draw(medians: Times, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2), layout="constrained")
    for axes, size in zip(figure.subplots(1, len(SIZES), sharey=True), SIZES, strict=True):
        bars = axes.barh([*medians], [medians[name][size] for name in medians], color=["#1f6feb", "#8c959f", "#c8ced6"])
        axes.bar_label(bars, fmt="%.3g", padding=3)
        axes.set(title=size, xlabel="milliseconds", xmargin=0.25, ylim=(2.6, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    save_chart(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the tables and the chart into docs/wire.md")
    parser.add_argument("--triton-venv", type=Path, default=TRITON_VENV, help="where Triton is, or is to be installed")
    parser.add_argument("--runs", type=int, default=5, help="how many runs, each with fresh processes (default: 5)")
    arguments = parser.parse_args()
    runs = [race(arguments.triton_venv) for _ in range(arguments.runs)]
    for name, lines in {"speed": speed_table(runs), "memory": memory_table()}.items():
        print("\n".join(lines), end="\n\n")
        if arguments.write:
            write_section(DOCS / "wire.md", name, lines)
    if arguments.write:
        draw(median_times(runs), DOCS / "wire.svg")


if __name__ == "__main__":
    main()
