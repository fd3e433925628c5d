"""What a server does past its capacity: python -m benchmarks.load [--write] [SCENARIO ...]

Each scenario starts its own server on loopback, makes a bounded number of calls, and stops. It needs Linux.
The exit status is 1 if a promise does not hold.
"""

import argparse
import asyncio
import contextlib
import gzip
import json
import re
import socket
import statistics
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks.pages import DOCS, table, write_section
from benchmarks.wire import MIB, operands
from benchmarks.wire_servers import Server, tensorpost_server
from tensorpost import AsyncClient, Client, Ref, Unavailable

BUDGET = 256 * MIB
SIDE = 2048


class Finding(NamedTuple):
    load: str
    measured: str
    holds: bool


async def outcome(call: Awaitable[np.ndarray], wanted: np.ndarray) -> str:
    try:
        return "right" if np.array_equal(await call, wanted) else "wrong"
    except Unavailable as error:
        return "lost" if isinstance(error, ConnectionError) else "503"


class SlowCalls:
    """A product of stored matrices: a few bytes to ask for, and a tenth of a second of every core."""

    def __init__(self, server: Server, side: int = SIDE) -> None:
        self.client = AsyncClient(server.url, retries=0, timeout=60)
        self.wanted = np.full((side, side), side, np.float32)
        with Client(server.url) as client:
            client.put_tensor("ones", np.ones((side, side), np.float32))
        self.seconds = min(timed(lambda: asyncio.run(self.call())) for _ in range(3))

    async def call(self, delay: float = 0) -> str:
        await asyncio.sleep(delay)
        return await outcome(self.client.ops.matmul(Ref("ones"), Ref("ones")), self.wanted)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def together(calls: list[Awaitable[str]]) -> Counter[str]:
    async def gather() -> list[str]:
        return await asyncio.gather(*calls)

    return Counter(asyncio.run(gather()))


def growth(server: Server, work: Callable[[], object]) -> int:
    """How far the server's peak rises above its present size."""
    before = server.memory()
    server.reset_peak()
    work()
    return server.memory(peak=True) - before


def overload() -> Iterator[Finding]:
    with tensorpost_server("--max-memory", str(BUDGET)) as server:
        x, y = operands(2 * MIB)
        Client(server.url).ops.add(x[: MIB // 4], y[: MIB // 4])  # the idle size includes the compiler
        idle, slow, wanted = server.memory(), SlowCalls(server), x + y

        async def upload() -> str:
            return await outcome(slow.client.ops.add(x, y), wanted)

        callers = 10 * BUDGET // (3 * x.nbytes)
        loads: dict[str, list[Awaitable[str]]] = {
            "slow calls at ten times the rate that the cores can serve": [
                slow.call(index * slow.seconds / 10) for index in range(300)
            ],
            "uploads that together need ten times the memory": [upload() for _ in range(callers)],
        }
        for load, calls in loads.items():
            server.reset_peak()
            counts, used = together(calls), server.memory(peak=True) - idle
            measured = f"{counts['right']} right, {counts['503']} got 503, {counts['wrong'] + counts['lost']} other"
            measured += f"; peak {used // MIB} MiB above idle, of {BUDGET // MIB}"
            yield Finding(load, measured, counts.keys() == {"right", "503"} and used <= BUDGET)


def small_calls() -> Iterator[Finding]:
    x, y = operands(16)
    numbers = json.dumps({"inputs": {"x": np.random.default_rng(0).random(800_000).tolist()}})
    with tensorpost_server() as server, Client(server.url, retries=0) as client, ThreadPoolExecutor(2) as pool:
        slow = SlowCalls(server)
        loads: dict[str, Callable[[], object]] = {
            "40 slow calls fill the cores": lambda: together([slow.call() for _ in range(40)]),
            "16 MiB of JSON goes each way": lambda: [
                httpx.post(f"{server.url}/v1/ops/neg", content=numbers, timeout=60).raise_for_status() for _ in range(3)
            ],
        }
        for load, work in loads.items():
            running, times = pool.submit(work), []
            while not running.done():
                times.append(1000 * timed(lambda: client.ops.add(x, y)))
                time.sleep(0.005)
            running.result()
            median = statistics.median(times)
            yield Finding(
                f"a small call while {load}", f"median {median:.1f} ms, worst {max(times):.0f} ms", median < 10
            )


def abandoned() -> Iterator[Finding]:
    with tensorpost_server() as server:
        slow = SlowCalls(server, 3072)
        running = httpx.get(f"{server.url}/v1/runtime").json()["threads"]

        async def leave() -> str:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(slow.call(), slow.seconds / 4)
            return "left"

        together([leave() for _ in range(20)])
        ratio = timed(lambda: together([slow.call()])) / slow.seconds
        measured = f"the next takes {ratio:.1f} times its usual {slow.seconds:.2f} s; {running} were running"
        yield Finding("20 slow calls whose callers leave", measured, ratio <= 1 + running)


def sigterm() -> Iterator[Finding]:
    with tensorpost_server() as server:
        slow, admitted = SlowCalls(server), []

        async def terminate() -> str:
            await asyncio.sleep(3 * slow.seconds)
            text = (await asyncio.to_thread(httpx.get, f"{server.url}/metrics")).text
            admitted.extend(re.findall(r'tensorpost_(?:queue_length|running_calls)\{lane="large"\} (\d+)', text))
            server.process.terminate()
            return "signal"

        counts = together([*(slow.call() for _ in range(30)), terminate()])
        status, waiting = server.process.wait(30), sum(map(int, admitted))
        measured = f"{counts['right']} of 30 right, {waiting} of them unfinished at the signal; exit status {status}"
        yield Finding("SIGTERM amid 30 slow calls", measured, counts["right"] == 30 and waiting > 0 and status == 0)


def many_shapes() -> Iterator[Finding]:
    with tensorpost_server() as server, Client(server.url, retries=0) as client:
        sizes = []
        # Shuffled, so that every stretch has the same mix of sizes and back ends.
        for count, index in enumerate(np.random.default_rng(0).permutation(100_000), 1):
            rows, *plane = np.add(np.unravel_index(index, (50, 50, 40)), 1)
            client.ops.add(np.ones((rows, 1, 1), np.float32), np.ones(plane, np.float32))
            if count % 20_000 == 0:
                sizes.append(server.memory() // MIB)
        measured = f"{', '.join(map(str, sizes))} MiB after each 20,000"
        yield Finding("100,000 calls, no two of one shape", measured, sizes[-1] <= 1.1 * sizes[0])


def hostile_clients() -> Iterator[Finding]:
    def send(data: bytes) -> None:
        with (
            socket.create_connection(("127.0.0.1", server.port), 20) as connection,
            contextlib.suppress(ConnectionError),
        ):
            connection.sendall(data)
            connection.recv(1)

    def post(body: bytes, *headers: bytes) -> bytes:
        return b"\r\n".join([b"POST /v1/ops/add HTTP/1.1", b"content-length: %d" % len(body), *headers, b"", body])

    attacks = {
        "21 MB of headers": b"GET /healthz HTTP/1.1\r\n" + b"a: b\r\n" * 3_500_000,
        "5 MB of pipelined requests": b"GET /healthz HTTP/1.1\r\n\r\n" * 200_000,
        "16 MiB of empty msgpack arrays": post(b"\xdd\x01\0\0\0" + b"\x90" * (16 * MIB)),
        "16 MiB of empty JSON lists": post(b"[" + b"[]," * (16 * MIB // 3) + b"[]]"),
        "gzip that inflates past `--max-body`": post(gzip.compress(b"\x80" * (128 * MIB)), b"content-encoding: gzip"),
    }
    for load, data in attacks.items():
        with tensorpost_server("--max-body", "64MiB") as server:
            start = time.perf_counter()
            used = growth(server, partial(send, data))
            seconds = time.perf_counter() - start
        yield Finding(
            load,
            f"over in {1000 * seconds:.0f} ms; peak up by {used // MIB} MiB",
            seconds < 1 and used < len(data) + 8 * MIB,
        )


SCENARIOS = [overload, small_calls, abandoned, sigterm, many_shapes, hostile_clients]


def main(known: Sequence[Callable[[], Iterator[Finding]]], description: str, page: str) -> None:
    scenarios = {run.__name__: run for run in known}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"any of {', '.join(scenarios)}; default all")
    parser.add_argument("--write", action="store_true", help=f"put the table into docs/{page}")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - scenarios.keys():
        parser.error(f"there is no scenario {unknown.pop()}")
    findings = [finding for name in arguments.scenarios or scenarios for finding in scenarios[name]()]
    lines = table(
        ["load", "measured"], [[load, measured + ("" if holds else " (FAILS)")] for load, measured, holds in findings]
    )
    print("\n".join(lines))
    if arguments.write:
        write_section(DOCS / page, "load", lines)
    sys.exit(not all(finding.holds for finding in findings))


if __name__ == "__main__":
    main(SCENARIOS, __doc__, "serving.md")
