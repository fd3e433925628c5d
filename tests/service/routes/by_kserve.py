"""KServe's own client against a server, from an environment of its own: by_kserve.py URL PROGRAM"""

import asyncio
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.utils.numpy_codec import from_np_dtype


async def main(url, program):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))

    async def infer(model, binary, parameters=None, **arrays):
        inputs = [InferInput(name, list(array.shape), from_np_dtype(array.dtype)) for name, array in arrays.items()]
        for entry, array in zip(inputs, arrays.values(), strict=True):
            entry.set_data_from_numpy(array, binary_data=binary)
        reply = await client.infer(url, InferRequest(model, inputs, parameters=parameters), model_name=model)
        return {output.name: output.as_numpy().tolist() for output in reply.outputs}

    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "neg") and await client.is_model_ready(url, program)
    x = np.array([2, 3], np.float32)
    for binary in (False, True):
        options = {"binary_data_output": binary}
        assert await infer("neg", binary, x=x) == {"out": [-2, -3]}
        assert await infer("neg", binary, options, x=np.array([2**62 + 1])) == {"out": [-(2**62) - 1]}
        assert await infer("neg", binary, options, x=x[:0]) == {"out": []}
        assert await infer("less", binary, options, x=x, y=x[::-1]) == {"out": [True, False]}
        assert await infer("realdiv", binary, options, x=x, y=0 * x) == {"out": [np.inf, np.inf]}
        assert await infer("reduce_sum", binary, options | {"dim": "[1]"}, x=x[None]) == {"out": [5]}
        assert await infer(program, binary, options, x=x, w=x) == {"product": [4, 9], "total": [4, 6]}
    assert await infer("neg", True, x=x.astype(np.float16)) == {"out": [-2, -3]}
    try:
        await infer("add", False, x=x, y=x.astype(np.int8))
    except httpx.HTTPStatusError as error:
        assert "must share a dtype" in str(error), error
    else:
        raise AssertionError("a wrong call was answered")
    await client.close()


asyncio.run(main(*sys.argv[1:]))
