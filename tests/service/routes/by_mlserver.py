"""MLServer's codecs against a server, from an environment of their own: by_mlserver.py URL PROGRAM"""

import sys
import urllib.request

import numpy as np
from mlserver.codecs import NumpyCodec, NumpyRequestCodec
from mlserver.types import InferenceRequest, InferenceResponse, MetadataModelResponse

url, program = sys.argv[1:]


def fetch(path, request=None):
    with urllib.request.urlopen(f"{url}/v2/models/{path}", request and request.model_dump_json().encode()) as reply:
        return reply.read()


x = np.array([[1, np.nan], [3, 4]], np.float32)
reply = InferenceResponse.model_validate_json(fetch("neg/infer", NumpyRequestCodec.encode_request(x)))
np.testing.assert_array_equal(NumpyRequestCodec.decode_response(reply), -x)

request = InferenceRequest(inputs=[NumpyCodec.encode_input(name, x) for name in "xy"])
[total] = InferenceResponse.model_validate_json(fetch("add/infer", request)).outputs
np.testing.assert_array_equal(NumpyCodec.decode_output(total), x + x)

assert [tensor.name for tensor in MetadataModelResponse.model_validate_json(fetch(program)).inputs] == ["x", "w"]
