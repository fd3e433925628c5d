"""What a program written against the first release does. It runs with that release's packages on its path.

python released_client.py URL STEP...   # each is write, read or call
"""

import asyncio
import sys

import ml_dtypes
import numpy as np

import tensorpost
from tensorpost import AsyncClient, Client, Formatted, InvalidRequest, NotFound, ProgramBuilder, Ref

X = np.float32([[1, -2, 3], [4, 5, -6]])
DTYPES = [ml_dtypes.bfloat16, "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
TENSORS = {f"Kept.{np.dtype(dtype).name}": abs(X).astype(dtype) for dtype in DTYPES}
TENSORS |= {"large": np.arange(100_000), "empty": np.zeros((0, 3)), "scalar": np.array(1.5)}


def write(client):
    for name, array in TENSORS.items():
        client.put_tensor(name, array)
    client.put_tensor("blocked", client.ops.reorder(X, format="aB4b"))
    client.put_tensor("sparse", client.ops.reorder(X, format="csr"))
    p = ProgramBuilder()
    x = p.placeholder("x", "float32", ["n", 3])
    client.put_program("model", p.build(y=p.ops.relu(x @ X.T)))


def read(client):
    assert [ref.name for ref in client.list_tensors()] == sorted([*TENSORS, "blocked", "sparse"])
    for name, array in TENSORS.items():
        stored = client.get_tensor(name)
        assert (stored.dtype, stored.shape, stored.tobytes()) == (array.dtype, array.shape, array.tobytes()), name
    for name in ("blocked", "sparse"):
        assert isinstance(client.get_tensor(name), Formatted) and np.array_equal(client.ops.neg(Ref(name)), -X)
    assert client.list_programs() == ["model"] and list(client.get_program("model")["outputs"]) == ["y"]
    assert np.array_equal(client.run_program("model", {"x": X})["y"], np.maximum(X @ X.T, 0))


def call(client):
    assert np.array_equal(client.ops.add(X, 1), X + 1)
    assert [result["out"].tolist() for result in client.map("neg", [{"x": [1]}, {"x": [2]}])] == [[-1], [-2]]
    assert client.infer("neg", {"x": X})["outputs"]["out"]["shape"] == [2, 3]
    assert client.verify("neg", {"x": X}, candidate={"out": -X})["passed"]
    assert not client.verify("neg", {"x": X}, candidate={"out": X})["passed"]
    assert client.run("neg", {"x": X}, store={"out": "result"})["out"].shape == (2, 3)
    client.delete_tensor("result")
    client.delete_program("model")
    for failing, kind in [
        (lambda: client.get_tensor("result"), NotFound),
        (lambda: client.ops.add(X, X.T), InvalidRequest),
    ]:
        try:
            failing()
        except kind:
            continue
        raise AssertionError(f"no {kind.__name__}")
    failures = {}
    for op in (name for name in dir(client.ops) if not name.startswith("_")):
        try:
            assert client.describe(op)["name"] == op
            for case in client.cases(op, count=6, errors=False):
                assert client.run(op, case["inputs"], case["attrs"], "numpy").keys() >= case["outputs"].keys()
                getattr(client.ops, op)(**case["inputs"], **case["attrs"], backend="numpy")
        except Exception as error:
            failures[op] = repr(error)
    assert not failures, f"these typed methods fail on the server's own test vectors: {failures}"

    async def run():
        async with AsyncClient(sys.argv[1]) as other:
            return await other.ops.neg(X)

    assert np.array_equal(asyncio.run(run()), -X)


if __name__ == "__main__":
    for step in sys.argv[2:]:
        {"write": write, "read": read, "call": call}[step](Client(sys.argv[1]))
    print(tensorpost.__file__)
