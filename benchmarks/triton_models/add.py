"""`add` as a model of Triton's Python back end."""

from typing import Any

import triton_python_backend_utils as backend


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        operands = ([tensor.as_numpy() for tensor in request.inputs()] for request in requests)
        return [backend.InferenceResponse([backend.Tensor("out", x + y)]) for x, y in operands]
