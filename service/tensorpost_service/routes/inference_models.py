"""Operators and programs, as the Open Inference Protocol sees them: models with named, typed tensors."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.programs import Program

from .documents.open_inference import V2Config, V2Model, V2Port, V2Spec
from .inference_codec import DATATYPES, Request
from .operators import describe

Model = Operator | Program
VERSION = "1"

_ANY_SHAPE = [None]  # the protocol has no way to leave a rank open
_NO_DATATYPE = "INVALID"  # Triton's word, here for one that only a run will tell, or that the protocol lacks
_STOCK_NAME = re.compile(r"input-[01]")


class _Port(NamedTuple):
    name: str
    datatype: str
    shape: list[int]
    optional: bool

    @classmethod
    def of(cls, name: str, spec: Mapping[str, Any], *, optional: bool = False) -> "_Port":
        shape = _ANY_SHAPE if spec.get("shape") is None else spec["shape"]
        sizes = [dim if isinstance(dim, int) else -1 for dim in shape]
        return cls(name, DATATYPES.get(spec["dtype"], _NO_DATATYPE), sizes, optional)

    def spec(self) -> V2Spec:
        return {"name": self.name, "datatype": self.datatype, "shape": self.shape}

    def config(self) -> V2Port:
        port: V2Port = {"name": self.name, "data_type": f"TYPE_{self.datatype}", "dims": self.shape}
        if self.optional:
            port["optional"] = True
        return port


def model_metadata(name: str, model: Model) -> V2Model:
    """Clients take each input that is listed here to be required."""
    inputs, outputs = _ports(model)
    return {
        "name": name,
        "versions": [VERSION],
        "platform": _platform(model),
        "inputs": [port.spec() for port in inputs if not port.optional],
        "outputs": [port.spec() for port in outputs],
    }


def model_config(name: str, model: Model) -> V2Config:
    inputs, outputs = _ports(model)
    return {
        "name": name,
        "platform": _platform(model),
        "backend": "tensorpost",
        "max_batch_size": 0,
        "input": [port.config() for port in inputs],
        "output": [port.config() for port in outputs],
    }


def name_lone_input(request: Request, model: Model) -> Request:
    """MLServer's codecs and KServe's examples give a lone tensor a stock name. It is the model's only input."""
    if len(request.inputs) != 1 or not _STOCK_NAME.fullmatch(given := next(iter(request.inputs))):
        return request
    if isinstance(model, Program):
        needed = list(model.graph.placeholders)
    else:
        needed = [port.name for port in _ports(model)[0] if not port.optional]
    return request._replace(inputs={needed[0]: request.inputs[given]}) if len(needed) == 1 else request


def _platform(model: Model) -> str:
    return "tensorpost_operator" if isinstance(model, Operator) else "tensorpost_program"


def _usualness(signature: Mapping[str, Any]) -> tuple[int, int]:
    inputs, outputs = ([*signature[side].values()] for side in ("inputs", "outputs"))
    return sum(dtype in DATATYPES for dtype in inputs + outputs), inputs.count("float32")


def _ports(model: Model) -> list[list[_Port]]:
    """The inputs and the outputs. An operator shows the signature with the most float32."""
    sides = ("inputs", "outputs")
    if isinstance(model, Program):
        specs = model.describe()
        return [[_Port.of(name, spec) for name, spec in specs[side].items()] for side in sides]
    described = describe(model)
    usual = max(described["signatures"], key=_usualness)
    return [
        [
            _Port.of(
                port["name"] + ".0" * (port["kind"] == "list"),
                {"dtype": usual[side][port["name"]]},
                optional=side == "inputs" and port["kind"] == "optional",
            )
            for port in described[side]
        ]
        for side in sides
    ]
