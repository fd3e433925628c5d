"""A real server, killed again and again while it writes."""

import contextlib
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tensorpost import Client, ConnectionFailed

ROUNDS = 6
SIZES = {"small": 10, "medium": 100_000, "large": 1_500_000}


def contents(kind, version):
    return np.arange(SIZES[kind], dtype=np.int32) + version


def write_until_killed(url, kind, versions, under_way):
    """Returns the last version that was acknowledged, and the one that was being written."""
    client, acknowledged = Client(url, retries=0), None
    with contextlib.suppress(ConnectionFailed):
        for version in versions:
            client.put_tensor(kind, contents(kind, version))
            acknowledged = version
            under_way.set()
    under_way.set()
    return acknowledged, version


def write_new_names_until_killed(url, versions, acknowledged):
    client = Client(url, retries=0)
    with contextlib.suppress(ConnectionFailed):
        for version in versions:
            client.run("add", {"x": contents("small", 0), "y": version}, store={"out": f"new-{version}"})
            acknowledged.add(f"new-{version}")


def test_every_acknowledged_tensor_is_whole_after_each_kill(start_server, location):
    rng, versions, new_names = random.Random(0), itertools.count(), set()
    server = start_server("--store", location)
    for _ in range(ROUNDS):
        under_way = {kind: threading.Event() for kind in SIZES}
        with ThreadPoolExecutor(4) as pool:
            writers = {k: pool.submit(write_until_killed, server.url, k, versions, under_way[k]) for k in SIZES}
            namer = pool.submit(write_new_names_until_killed, server.url, versions, new_names)
            for event in under_way.values():
                event.wait(30)
            time.sleep(rng.uniform(0, 0.1))
            server.process.kill()
        namer.result()

        server = start_server("--store", location)
        client = Client(server.url)
        for kind, writer in writers.items():
            stored = client.get_tensor(kind)
            assert writer.result()[0] is not None and stored[0] in writer.result()
            assert np.array_equal(stored, contents(kind, stored[0]))
        listed = {ref.name for ref in client.list_tensors()} - SIZES.keys()
        assert listed >= new_names
        for name in listed:
            assert np.array_equal(client.get_tensor(name), contents("small", int(name.removeprefix("new-"))))
    assert new_names
