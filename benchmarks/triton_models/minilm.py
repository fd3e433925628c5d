"""The ONNX file `MODEL_FILE` on ONNX Runtime, as a model of Triton's Python back end. Each request is one sentence."""

import os
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as backend

OUTPUT = "last_hidden_state"


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it shares the cores with its callers
        self.session = onnxruntime.InferenceSession(os.environ["MODEL_FILE"], options)

    def execute(self, requests: list[Any]) -> list[Any]:
        calls = [{tensor.name(): tensor.as_numpy() for tensor in request.inputs()} for request in requests]
        [rows] = self.session.run([OUTPUT], {name: np.concatenate([call[name] for call in calls]) for name in calls[0]})
        return [backend.InferenceResponse([backend.Tensor(OUTPUT, row[None])]) for row in rows]
