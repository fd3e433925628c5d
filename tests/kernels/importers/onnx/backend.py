"""A back end for `onnx.backend.test`, which sends each model to a server as a whole file."""

import onnx
from onnx.backend import base

from tensorpost import Client


class Prepared(base.BackendRep):
    def __init__(self, client, name, described):
        self.client, self.name, self.described = client, name, described

    def run(self, inputs, **options):
        outputs = self.client.run_program(self.name, dict(zip(self.described["inputs"], inputs, strict=True)))
        return [outputs[name] for name in self.described["outputs"]]


class Backend(base.Backend):
    """One model at a time: each replaces the last."""

    def __init__(self, url, folder):
        self.client, self.file = Client(url), folder / "model.onnx"

    def prepare(self, model, device="CPU", **options):
        onnx.save(model, self.file)
        return Prepared(self.client, "node-test", self.client.put_program("node-test", self.file))

    @classmethod
    def supports_device(cls, device):
        return device == "CPU"
