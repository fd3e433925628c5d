"""What the service's tests share."""

import socket
import time

import httpx
import msgpack
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tensorpost_tensors.values import read_tensor

ADD = {"inputs": {"x": [1, 2], "y": [3, 4]}}
PROGRAM = {
    "placeholders": {name: {"dtype": "float32", "shape": ["n"]} for name in "xw"},
    "nodes": [
        {"op": "mul", "inputs": {"x": "x", "y": "w"}, "outputs": {"out": "product"}},
        {"op": "add", "inputs": {"x": "w", "y": "x"}, "outputs": {"out": "total"}},
    ],
    "outputs": ["product", "total"],
}


def connect(url, **options):
    return httpx.Client(base_url=url, timeout=60, trust_env=False, **options)


def tensor(array):
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": array.tobytes()}


def call(**inputs):
    """A msgpack body, as the `msgpack` package writes it."""
    return msgpack.packb({"inputs": {name: tensor(array) for name, array in inputs.items()}})


def output(reply, name="out"):
    assert reply.status_code == 200, reply.text
    document = msgpack.unpackb(reply.content) if "msgpack" in reply.headers["content-type"] else reply.json()
    return read_tensor(document["outputs"][name], name)


def problem(reply, status, code=None):
    """The reply's problem document, checked to be one."""
    media_type = "application/json" if reply.url.path.startswith("/v2") else "application/problem+json"
    assert (reply.status_code, reply.headers["content-type"]) == (status, media_type), reply.text
    document = reply.json()
    assert document["status"] == status and document["title"] and document["detail"]
    assert document["code"] == (code or document["code"]), document
    return document


def metric(http, name, **labels):
    samples = [
        sample for family in text_string_to_metric_families(http.get("/metrics").text) for sample in family.samples
    ]
    return sum(s.value for s in samples if s.name == f"tensorpost_{name}" and labels.items() <= s.labels.items())


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def head(path, length, method="POST", extra=""):
    return f"{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n{extra}\r\n".encode()


def raw(server, data=b""):
    """A socket on which `data` has been sent."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    connection.sendall(data)
    return connection


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def outer_sum(size):
    """A small body with a result of `size` squared float32 values."""
    return call(x=np.ones((size, 1), np.float32), y=np.ones(size, np.float32))
