"""What page lending and spinning gain on loopback: python -m benchmarks.wire_tricks

Each is turned off in turn. The variants alternate within every round, and a figure is the median of the rounds' ratios.
"""

import contextlib
import random
import statistics
import timeit
from collections import defaultdict
from unittest import mock

import numpy as np

from benchmarks.pages import table
from benchmarks.wire import SIZES, by_tensorpost, operands
from benchmarks.wire_servers import tensorpost_server
from tensorpost._transport import connection

ROUNDS_AND_CALLS = [(100, 30), (120, 8), (25, 3)]  # short turns, since a virtual machine's speed drifts
NO_LENDING, NO_CLIENT_SPIN = {"SMALLEST_LENT_BYTES": 2**62}, {"_SPIN_SECONDS": 0}
NO_SERVER_SPIN = "import tensorpost_service.server.busy_wait as module; module._SECONDS = 0"
VARIANTS = {  # what changes in the client, and whether the server spins
    "nothing (a second run)": ({}, True),
    "lending": (NO_LENDING, True),
    "the client's spinning": (NO_CLIENT_SPIN, True),
    "the server's spinning": ({}, False),
    "both ends' spinning": (NO_CLIENT_SPIN, False),
}


def race(ports: dict[bool, int], count: int, rounds: int, calls: int) -> dict[str, float]:
    """Each variant's time over that of the product as it is."""
    x, y = operands(count)
    turns = [("", ({}, True)), *VARIANTS.items()]
    seconds: dict[str, list[float]] = defaultdict(list)
    rng = random.Random(0)
    with contextlib.ExitStack() as stack:
        adders = {name: stack.enter_context(by_tensorpost(ports[spins], x, y)) for name, (_, spins) in turns}
        for _ in range(rounds):
            for name, (changes, _) in rng.sample(turns, len(turns)):
                with mock.patch.dict(vars(connection), changes):
                    adders[name]()
                    seconds[name].append(statistics.median(timeit.repeat(adders[name], repeat=calls, number=1)))
        assert all(np.array_equal(add(), x + y) for add in adders.values())
    return {name: float(np.median(np.divide(seconds[name], seconds[""]))) for name in VARIANTS}


def main() -> None:
    with tensorpost_server() as spinning, tensorpost_server(setup=NO_SERVER_SPIN) as sleeping:
        ports = {True: spinning.port, False: sleeping.port}
        ratios = [race(ports, count, *turns) for count, turns in zip(SIZES.values(), ROUNDS_AND_CALLS, strict=True)]
    rows = [[name, *(f"{by_name[name]:.2f}" for by_name in ratios)] for name in VARIANTS]
    print("\n".join(table(["time without", *SIZES], rows)))


if __name__ == "__main__":
    main()
