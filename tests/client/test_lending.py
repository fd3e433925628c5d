"""Large tensors are lent to the socket, not copied. That must change nothing that a caller can see."""

import errno
import os
import socket
import sys

import numpy as np
import pytest

from tensorpost import Client, ConnectionFailed
from tensorpost._transport import connection as _connection
from tensorpost._transport import lending as _lending

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lends pages")

MIB = 2**20


def noise(count):
    return np.random.default_rng(count).integers(-100, 100, count, np.int8)


@pytest.fixture
def lent(monkeypatch):
    """The bytes that each attempt managed to lend."""
    counts = []

    def lend(*arguments):
        counts.append(_lending.lend(*arguments))
        return counts[-1]

    monkeypatch.setattr(_connection, "lend", lend)
    return counts


@pytest.fixture
def listener():
    """Takes connections, and reads only when a test does."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def impatient_client(listener):
    return Client(f"127.0.0.1:{listener.getsockname()[1]}", timeout=0.1, retries=0)


@pytest.mark.parametrize("count", [_lending.SMALLEST_LENT_BYTES, MIB + 1, 20 * MIB + 4095])
def test_lent_tensors_arrive_whole_and_leave_no_pipe_open(server_url, lent, count):
    x = noise(count + 3)[3:]
    with Client(server_url) as client:
        client.ops.neg(1)
        descriptors = len(os.listdir("/proc/self/fd"))
        for _ in range(3):
            assert np.array_equal(client.ops.add(x, x[::-1]), x + x[::-1])
            x += 1
        assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert lent == [count] * 6


@pytest.mark.parametrize(
    ("name", "successes"), [("os.pipe", 0), ("fcntl.fcntl", 0), ("os.splice", 0), ("os.splice", 1), ("_vmsplice", 1)]
)
def test_what_cannot_be_lent_is_copied(server_url, lent, monkeypatch, name, successes):
    module, _, function = name.rpartition(".")
    owner = sys.modules[module] if module else _lending
    real, turns = getattr(owner, function), iter(range(successes))

    def forbidden(*arguments):
        if next(turns, None) is not None:
            return real(*arguments)
        if owner is _lending:
            return -1
        raise OSError(errno.EPERM, "forbidden")

    x = noise(2 * MIB)
    with monkeypatch.context() as patch, Client(server_url, retries=0) as client:
        patch.setattr(owner, function, forbidden)
        assert np.array_equal(client.ops.neg(x), -x)
    assert lent[0] < x.size and bool(lent[0]) == bool(successes)


@pytest.mark.parametrize(
    "call",
    [lambda client, x: client.put_tensor("w", x), lambda client, x: client.run("neg", {"x": x}, store={"out": "w"})],
)
def test_a_late_server_stores_what_was_sent_even_if_the_array_has_changed(listener, call):
    x = np.full(MIB, 7, np.int8)
    with pytest.raises(ConnectionFailed, match="in time"):
        call(impatient_client(listener), x)
    x[:] = 8
    with listener.accept()[0] as connection, connection.makefile("rb") as stream:
        body = stream.read()
    assert b"\7" * 50_000 in body and b"\10\10" not in body


def test_a_server_that_never_reads_times_out(listener):
    with pytest.raises(ConnectionFailed) as caught:
        impatient_client(listener).ops.neg(np.zeros(64 * MIB, np.int8))
    assert caught.value.code == "timed_out"


@pytest.mark.parametrize("timeout", [None, 1e12, float("inf")])
def test_a_timeout_may_be_endless(server_url, timeout):
    x = noise(8 * MIB)
    assert np.array_equal(Client(server_url, timeout=timeout).ops.neg(x), -x)
