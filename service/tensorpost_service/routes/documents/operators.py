"""The documents of /v1/ops."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from .common import MATRIX, Attributes, DType, Inputs, Outputs, RunOptions, Specs
from .schema import about, example

ADDENDS = {"x": MATRIX, "y": [10, 20, 30]}


class Heading(TypedDict):
    name: str
    aliases: list[str]
    summary: str


class OperatorList(TypedDict):
    ops: list[Heading]


class Port(TypedDict):
    """An input or an output."""

    name: str
    kind: Literal["required", "optional", "list"]
    dtypes: list[DType]
    formats: list[str]


class Attribute(TypedDict):
    name: str
    type: str
    default: Any
    required: bool
    choices: NotRequired[list[Any]]


class Signature(TypedDict):
    """A legal combination of dtypes, with the attributes that decide any of them."""

    inputs: dict[str, DType]
    attrs: Attributes
    outputs: dict[str, DType]


class Kernel(TypedDict):
    """What one back end supports of an operator."""

    backend: str
    available: bool
    dtypes: list[DType]
    dynamic_shape: bool
    dynamic_rank: bool
    lowers_precision: bool


class Operator(Heading):
    description: str
    spellings: Annotated[dict[str, str], about("Other names of its inputs, outputs and attributes.")]
    inputs: list[Port]
    outputs: list[Port]
    attrs: list[Attribute]
    signatures: list[Signature]
    format_kinds: dict[str, Literal["blocked", "sparse"]]
    kernels: list[Kernel]


@example({"inputs": ADDENDS})
class Call(RunOptions):
    inputs: Inputs
    attrs: NotRequired[Attributes]


class Result(TypedDict):
    outputs: Outputs
    backend: Annotated[str, about("The back end that ran.")]


@example({"inputs": {"x": {"dtype": "float16", "shape": ["batch", 3]}, "y": {"dtype": "float16", "shape": [3]}}})
class Question(RunOptions):
    """A call whose tensors need no data."""

    inputs: Specs
    attrs: NotRequired[Attributes]


class Inference(TypedDict):
    outputs: Specs
    backend: Annotated[str, about("The back end that would run.")]
    rejected: Annotated[dict[str, str], about("Why each back end before it would not.")]
