"""The documents of verdicts and test vectors."""

from typing import Annotated, Literal, NotRequired, TypedDict

from .common import MATRIX, Attributes, Count, DataQuery, DType, Inputs, Number, Outputs
from .operators import ADDENDS
from .programs import PROGRAM, Program
from .schema import about, example


class Partials(TypedDict):
    dtype: str
    count: Annotated[int, about("Into how many parts the sum is split.", minimum=1)]


class Precision(TypedDict, total=False):
    """How the kernel multiplies, adds and rounds. A type is a float dtype, or tf32."""

    multiply: Annotated[str, about("The type to which the factors of products may be cut.")]
    accumulate: Annotated[str | int, about("The type of every addition and step, or a number of bits.")]
    intermediates: Annotated[str, about("The type to which a step's result, or a split sum's parts, may be rounded.")]
    values: Annotated[dict[str, str], about("The type to which each named value may be rounded.")]
    partials: Annotated[dict[str, Partials], about("The named values that are added up from rounded parts.")]
    functions: Literal["accurate", "approximate"]
    chip: Annotated[Literal["hopper", "hopper-fast"], about("The tensor cores that add the products.")]
    flush_subnormals: bool
    extra_ulp: float


@example({"inputs": {"x": MATRIX}, "candidate": {"y": MATRIX}})
class ProgramClaim(TypedDict):
    """Inputs, and what some kernel computed from them."""

    inputs: Inputs
    candidate: Annotated[Inputs, about("One or more outputs. For a program, inner values too.")]
    precision: NotRequired[Precision]
    rtol: NotRequired[float]
    atol: NotRequired[float]
    allow_dirty_padding: NotRequired[bool]
    maps: NotRequired[Annotated[bool, about("Whether to add the summaries that a report draws.")]]
    hints: NotRequired[Annotated[bool, about("false spares the search for what would make a failure pass.")]]
    runs: NotRequired[Annotated[int, about("How many disturbed runs give a program's bounds, if not 32.")]]
    seed: NotRequired[Annotated[int, about("The seed of those runs.", minimum=0)]]


@example({"program": PROGRAM, "inputs": {"x": MATRIX}, "candidate": {"y": MATRIX}})
class InlineProgramClaim(ProgramClaim):
    program: Program


@example({"inputs": ADDENDS, "candidate": {"out": MATRIX | {"data": [11, 22, 33, 14, 25, 36.5]}}})
class Claim(ProgramClaim):
    """A call, and what some kernel computed for it."""

    attrs: NotRequired[Attributes]


class WrongElement(TypedDict):
    piece: NotRequired[Annotated[int, about("In a list output, which tensor.")]]
    index: list[Count]
    offset: Annotated[int | None, about("Its position in the candidate's data.")]
    got: Number | bool
    wanted: Number | bool
    bound: Number


class ErrorMaps(TypedDict):
    """The share of failures over two axes and along each, and histograms of errors in ULP and over their bounds."""

    shape: list[Count]
    axes: list[Count]
    cells: Annotated[list[Count], about("How many elements of each axis one cell covers.")]
    grid: list[list[float]]
    used: Annotated[list[list[float]], about("The largest share of a bound in each cell, up to 1.")]
    profiles: list[list[float]]
    ulp_edges: list[float]
    passed: list[Count]
    failed: list[Count]
    share_edges: list[float]
    by_share: Annotated[list[Count], about("Elements up to each edge, beyond the last, and with no finite share.")]


class OutputVerdict(TypedDict):
    passed: bool
    elements: Count
    mismatches: Count
    max_abs: Number | None
    max_ulp: Number | None
    used: Annotated[Number | None, about("The largest share of a limit. Over 1 fails.")]
    worst: Annotated[list[WrongElement], about("The elements that lie furthest outside their bounds.")]
    pattern: Annotated[str | None, about("What the wrong elements have in common.")]
    findings: Annotated[list[str], about("Faults other than wrong values, such as a wrong shape.")]
    maps: NotRequired[ErrorMaps]


class FirstFailure(TypedDict):
    """The earliest wrong value among the candidate's, and the node that writes it."""

    value: str
    node: Count | None
    op: str | None
    name: str | None
    suspects: Annotated[list[Count], about("The nodes that lead to it from values that are right.")]


class Verdict(TypedDict):
    passed: bool
    used: Annotated[Number, about("The largest share of a limit. Over 1 fails.")]
    would_pass_with: NotRequired[Annotated[list[Precision], about("Single declarations under which it would pass.")]]
    would_pass_with_attrs: NotRequired[Annotated[list[Attributes], about("Single attributes under which it would.")]]
    first_failure: NotRequired[FirstFailure]
    diagnosis: NotRequired[Annotated[list[str], about("Those three, as sentences.")]]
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
    always: Annotated[str, about("The optional inputs that every case has, with commas between.")]
    special: Annotated[bool, about("false leaves out NaN, infinity and subnormals.")]
    errors: Annotated[bool, about("false leaves out the cases that must be refused.")]


@example({"count": 2})
class ProgramCases(TypedDict, total=False):
    seed: Annotated[int, about("The same seed gives the same cases.", minimum=0)]
    count: Annotated[int, about("How many cases.", minimum=1)]
    sizes: Annotated[dict[str, Count], about("The sizes of named dimensions.")]
    shape: Annotated[list[Count], about("The first placeholder's shape.")]
    shapes: Annotated[dict[str, list[Count]], about("The shapes of placeholders.")]
    special: Annotated[bool, about("false leaves out infinity and subnormals.")]


@example({"program": PROGRAM, "count": 2})
class InlineProgramCases(ProgramCases):
    program: Program


class Case(TypedDict):
    """A test vector. It has `outputs`, or else `error` and the `reason` why it must be refused."""

    name: str
    op: NotRequired[Annotated[str, about("Absent for a program.")]]
    inputs: Outputs
    attrs: Attributes
    outputs: NotRequired[Outputs]
    error: NotRequired[bool]
    reason: NotRequired[str]
    rtol: float
    atol: float
    source: str
