"""The documents of the Open Inference Protocol."""

from typing import Annotated, Any, NotRequired, TypedDict

from .common import Numbers
from .schema import about, example

Parameters = dict[str, Any]


class V2Status(TypedDict, total=False):
    live: bool
    ready: bool
    name: str


class V2Server(TypedDict):
    name: str
    version: str
    extensions: list[str]


class V2IndexEntry(TypedDict):
    name: str
    version: str
    state: str
    reason: str


class V2Spec(TypedDict):
    name: str
    datatype: str
    shape: Annotated[list[int], about("In metadata, -1 is a size that is free.")]


class V2Model(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: Annotated[list[V2Spec], about("The inputs that are required.")]
    outputs: list[V2Spec]


class V2Port(TypedDict):
    name: str
    data_type: str
    dims: list[int]
    optional: NotRequired[bool]


class V2Config(TypedDict):
    name: str
    platform: str
    backend: str
    max_batch_size: int
    input: list[V2Port]
    output: list[V2Port]


class V2Tensor(V2Spec):
    """It has `data`, or else the parameter `binary_data_size`."""

    parameters: NotRequired[Parameters]
    data: NotRequired[Numbers]


class V2WantedOutput(TypedDict):
    name: str
    parameters: NotRequired[Parameters]


@example({"inputs": [{"name": name, "datatype": "FP32", "shape": [3], "data": [1, 2, 3]} for name in "xy"]})
class V2Request(TypedDict):
    id: NotRequired[str]
    model_name: NotRequired[Annotated[str, about("Ignored: the path names the model.")]]
    model_version: NotRequired[Annotated[str, about("Ignored likewise.")]]
    parameters: NotRequired[Parameters]
    inputs: list[V2Tensor]
    outputs: NotRequired[list[V2WantedOutput]]


class V2Reply(TypedDict):
    model_name: str
    model_version: str
    id: NotRequired[str]
    parameters: Parameters
    outputs: list[V2Tensor]
