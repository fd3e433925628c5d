"""Coverage-guided fuzzing of our parsers, through the application: python -m tests.service.fuzz -max_total_time=120

It needs `atheris`. `test_mutations.py` drives the same target with seeded mutations.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import msgpack

PATHS = [
    "/v1/ops/add",
    "/v1/ops/reorder",
    "/v1/ops/pool2d/infer",
    "/v1/run",
    "/v1/tensors/t",
    "/v2/models/concat/infer",
]
PATHS += ["/v1/ops/add/verify"]

_X = {"dtype": "float32", "shape": [1, 2, 1, 2], "data": [1, -2.5, "NaN", 4]}
_CSR = {"dtype": "int8", "shape": [2, 2], "format": "csr", "data": [1, 2], "indices": [0, 1], "pointers": [0, 1, 2]}
_NODE = {"op": "reshape", "inputs": {"x": "x"}, "attrs": {"shape": ["n", -1]}, "outputs": {"out": "y"}}
_PROGRAM = {
    "placeholders": {"x": {"dtype": "f32", "shape": [1, "n", 1, 2]}},
    "constants": {"c": [1]},
    "nodes": [_NODE],
    "outputs": ["y"],
}
_V2 = {"name": "x.0", "datatype": "INT8", "shape": [2]}
DOCUMENTS = [
    {
        "inputs": {"x": _X, "y": {"dtype": "f32", "shape": [], "data": "AACAPw=="}},
        "outputs": ["out"],
        "store": {"out": "t"},
    },
    {"inputs": {"x": _X | {"format": "nhwc"}}, "attrs": {"format": "aBcd8b"}, "backend": "numpy"},
    {"inputs": {"x": {"dtype": "half", "shape": ["n", 2, 4, 4]}}, "attrs": {"ksize": [2, 2], "pooling_type": "max"}},
    {"program": _PROGRAM, "inputs": {"x": _X}},
    _CSR,
    {
        "id": "1",
        "parameters": {"axis": 0},
        "inputs": [_V2 | {"data": [1, 2]}, _V2 | {"name": "x.1", "parameters": {"binary_data_size": 2}}],
        "outputs": [{"name": "out"}],
    },
    {"inputs": {"x": _X, "y": 1}, "candidate": {"out": _X}, "rtol": 0.1},
]


def bodies(index, document):
    """A document in each encoding that its route takes."""
    text = json.dumps(document).encode()
    if PATHS[index].startswith("/v2"):
        return [text + b"\0\x01\x02"]
    return [text, msgpack.packb(document, unicode_errors="surrogatepass")]


class Target:
    """The application in this process, with limits that keep each call short."""

    def __init__(self, folder):
        from tensorpost_service.app import create_app
        from tensorpost_service.settings import Settings

        self.app = create_app(Settings(store=str(folder), max_result="1MiB", max_work=1e6))
        self.loop = asyncio.new_event_loop()

    def status(self, index, body):
        path, headers, sent = PATHS[index % len(PATHS)], [], []
        if path.startswith("/v2"):  # JSON holds no zero byte, so one can mark its end
            header, _, tail = body.partition(b"\0")
            body, headers = header + tail, [(b"inference-header-content-length", b"%d" % len(header))]
        messages = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": body})

        async def send(message):
            sent.append(message)

        method = "PUT" if "tensors" in path else "POST"
        scope = {"type": "http", "method": method, "path": path, "query_string": b"", "headers": headers}
        self.loop.run_until_complete(self.app(scope, messages.get, send))
        return sent[0]["status"]


def main():
    import atheris

    with tempfile.TemporaryDirectory() as folder:
        with atheris.instrument_imports(include=["tensorpost_tensors", "tensorpost_kernels", "tensorpost_service"]):
            target = Target(Path(folder, "store"))
        corpus = Path(folder, "corpus")
        corpus.mkdir()
        for index, document in enumerate(DOCUMENTS):
            for variant, body in enumerate(bodies(index, document)):
                (corpus / f"{index}-{variant}").write_bytes(bytes([index]) + body)
        plain = {"dtype": "int16", "shape": [1, 2], "data": bytes(4)}
        (corpus / "plain").write_bytes(b"\0" + msgpack.packb({"inputs": {"x": plain, "y": plain}, "backend": "numpy"}))

        def check(data):
            assert not data or target.status(data[0], data[1:]) != 500

        atheris.Setup([*sys.argv, str(corpus)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
