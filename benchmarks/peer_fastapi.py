"""An ONNX model on ONNX Runtime behind a plain FastAPI route: python -m benchmarks.peer_fastapi FILE PORT

It reads and writes tensorpost's msgpack, so that one client can call both servers.
"""

import sys

import onnxruntime
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from tensorpost_kernels.runtime.machine import usable_cores
from tensorpost_tensors.codecs import msgpack_codec
from tensorpost_tensors.values import read_tensor


def main(file: str, port: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it shares the cores with its callers
    session = onnxruntime.InferenceSession(file, options)
    names, app = [output.name for output in session.get_outputs()], FastAPI()

    @app.post("/v1/programs/{name}/run")
    async def run(name: str, request: Request) -> Response:
        inputs = msgpack_codec.decode(await request.body())["inputs"]
        outputs = await run_in_threadpool(session.run, names, {key: read_tensor(inputs[key], key) for key in inputs})
        body = b"".join(msgpack_codec.encode({"outputs": dict(zip(names, outputs, strict=True))}))
        return Response(body, media_type="application/msgpack")

    uvicorn.run(app, port=int(port), access_log=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
