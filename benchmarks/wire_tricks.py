"""What page lending and spinning gain on loopback: python -m benchmarks.wire_tricks

Each is turned off in turn. The variants alternate within every round, and a figure is the median of the rounds' ratios.
"""

import contextlib
import random
import statistics
from collections import defaultdict
from unittest import mock

from benchmarks.pages import table
from benchmarks.wire import OURS, SIZES, take_turn
from benchmarks.wire_servers import tensorpost_server
from tensorpost._transport import connection

ROUNDS, SECONDS_PER_TURN = 21, 0.06
NO_LENDING, NO_CLIENT_SPIN = {"SMALLEST_LENT_BYTES": 2**62}, {"_SPIN_SECONDS": 0}
NO_SERVER_SPIN = "import tensorpost_service.server.busy_wait as module; module._SECONDS = 0"
VARIANTS = {  # what changes in the client, and whether the server spins
    "nothing (a second run)": ({}, True),
    "lending": (NO_LENDING, True),
    "the client's spinning": (NO_CLIENT_SPIN, True),
    "the server's spinning": ({}, False),
    "both ends' spinning": (NO_CLIENT_SPIN, False),
}


def main() -> None:
    turns = [("", ({}, True)), *VARIANTS.items()]
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    rng = random.Random(0)
    with tensorpost_server() as spinning, tensorpost_server(setup=NO_SERVER_SPIN) as sleeping:
        for size, count in SIZES.items():
            for _ in range(ROUNDS):
                seconds = {}
                for name, (changes, spins) in rng.sample(turns, len(turns)):
                    with mock.patch.multiple(connection, **changes) if changes else contextlib.nullcontext():
                        port = (spinning if spins else sleeping).port
                        seconds[name] = statistics.median(take_turn(OURS, port, count, SECONDS_PER_TURN))
                for name in VARIANTS:
                    ratios[name, size].append(seconds[name] / seconds[""])
    rows = [[name, *(f"{statistics.median(ratios[name, size]):.2f}" for size in SIZES)] for name in VARIANTS]
    print("\n".join(table(["time without", *SIZES], rows)))


if __name__ == "__main__":
    main()
