"""The documents of verdicts and test vectors."""

from typing import Annotated, Any, NotRequired, TypedDict

from .common import MATRIX, Attributes, Count, DataQuery, DType, Inputs, Number, Outputs
from .operators import ADDENDS
from .schema import about, example


@example({"inputs": ADDENDS, "candidate": {"out": MATRIX | {"data": [11, 22, 33, 14, 25, 36.5]}}})
class Claim(TypedDict):
    """A call, and what some kernel computed for it."""

    inputs: Inputs
    attrs: NotRequired[Attributes]
    candidate: Inputs
    precision: NotRequired[Annotated[dict[str, Any], about("How the kernel's hardware multiplies, adds and rounds.")]]
    rtol: NotRequired[float]
    atol: NotRequired[float]
    allow_dirty_padding: NotRequired[bool]
    maps: NotRequired[Annotated[bool, about("Whether to add the summaries that a report draws.")]]


class WrongElement(TypedDict):
    piece: NotRequired[Annotated[int, about("In a list output, which tensor.")]]
    index: list[Count]
    offset: Annotated[int | None, about("Its position in the candidate's data.")]
    got: Number | bool
    wanted: Number | bool
    bound: Number


class ErrorMaps(TypedDict):
    """The share of failures over two axes and along each, and a histogram of errors in units in the last place."""

    shape: list[Count]
    axes: list[Count]
    grid: list[list[float]]
    profiles: list[list[float]]
    ulp_edges: list[float]
    passed: list[Count]
    failed: list[Count]


class OutputVerdict(TypedDict):
    passed: bool
    elements: Count
    mismatches: Count
    max_abs: Number | None
    max_ulp: Number | None
    worst: Annotated[list[WrongElement], about("The elements that lie furthest outside their bounds.")]
    pattern: Annotated[str | None, about("What the wrong elements have in common.")]
    findings: Annotated[list[str], about("Faults other than wrong values, such as a wrong shape.")]
    maps: NotRequired[ErrorMaps]


class Verdict(TypedDict):
    passed: bool
    warnings: Annotated[list[str], about("Why this verdict may prove little.")]
    outputs: dict[str, OutputVerdict]
    explanation: Annotated[str, about("The verdict as text to print.")]


class CasesQuery(DataQuery, total=False):
    seed: Annotated[int, about("The same seed gives the same cases.", minimum=0)]
    count: Annotated[int, about("How many cases.", minimum=1, examples=[3])]
    dtype: Annotated[DType, about("Only cases of this dtype.")]
    shape: Annotated[str, about("The first input's shape, such as 4,37.")]
    shapes: Annotated[str, about("A JSON map from inputs to their shapes.")]
    attrs: Annotated[str, about("A JSON map of attributes to hold fixed.")]
    format: Annotated[str, about("The memory format of the tensors.")]
    vary: Annotated[str, about("The attributes and optional inputs that may vary, with commas between.")]
    special: Annotated[bool, about("false leaves out NaN, infinity and subnormals.")]
    errors: Annotated[bool, about("false leaves out the cases that must be refused.")]


class Case(TypedDict):
    """A test vector. It has `outputs`, or else `error` and the `reason` why it must be refused."""

    name: str
    op: str
    inputs: Outputs
    attrs: Attributes
    outputs: NotRequired[Outputs]
    error: NotRequired[bool]
    reason: NotRequired[str]
    rtol: float
    atol: float
    source: str
