"""What the tests of running programs share."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np

from tests.service import head, metric, raw, tensor, wait_for

MIB = 2**20


def node(op, out, attrs=None, **inputs):
    return {"op": op, "inputs": inputs, "attrs": attrs or {}, "outputs": {"out": out}}


def floats(*shape):
    return {"dtype": "float32", "shape": list(shape)}


def pack(document):
    return msgpack.packb(document, default=tensor)


def put(http, name, program, **query):
    reply = http.put(f"/v1/programs/{name}", content=pack(program), params=query)
    assert reply.status_code == 200, reply.text
    return msgpack.unpackb(reply.content)


def run(http, name, headers=None, **request):
    return http.post(f"/v1/programs/{name}/run", content=pack(request), headers=headers)


def answer(reply):
    assert reply.status_code == 200, reply.text
    return msgpack.unpackb(reply.content)


def layer(weights):
    """y = x @ w"""
    nodes = [node("matmul", "y", x="x", y="w")]
    return {
        "placeholders": {"x": floats("n", len(weights))},
        "constants": {"w": weights},
        "nodes": nodes,
        "outputs": ["y"],
    }


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


@contextlib.contextmanager
def busy(server):
    """Keeps the one thread of the server's large lane at work, for minutes unless the block ends."""
    nodes = [node("matmul", f"x{index + 1}", x=f"x{index}", y="x0") for index in range(200)]
    program = {"placeholders": {"x0": {"dtype": "int64", "shape": [600, 600]}}, "nodes": nodes, "outputs": ["x200"]}
    body = pack({"program": program, "inputs": {"x0": np.ones((600, 600), np.int64)}})
    with raw(server, head("/v1/run", len(body)) + body) as connection:
        wait_for(lambda: metric(server.http, "running_calls", lane="large") == 1)
        yield
        connection.shutdown(socket.SHUT_RDWR)
