"""The documents of /v1/programs and /v1/run."""

from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import Path

from .common import MATRIX, Attributes, Count, DType, Inputs, Outputs, PageQuery, Ref, RunOptions, Spec, Tensor
from .schema import about, any_of, example

PROGRAM = {
    "placeholders": {"x": {"dtype": "float32", "shape": ["batch", 3]}},
    "constants": {"bias": [0.5, -1, 2]},
    "nodes": [
        {"op": "add", "inputs": {"x": "x", "y": "bias"}, "outputs": {"out": "sum"}},
        {"op": "tanh", "inputs": {"x": "sum"}, "outputs": {"out": "y"}},
    ],
    "outputs": ["y"],
}


class Node(TypedDict):
    """One call of an operator, whose inputs and outputs are names of values."""

    op: str
    inputs: dict[str, str | list[str]]
    attrs: NotRequired[Attributes]
    outputs: dict[str, str | list[str]]
    name: NotRequired[Annotated[str, about("What errors call this node.")]]
    when: NotRequired[Annotated[str, about("A bool value. The node runs only if it is true.")]]


@example(PROGRAM)
class Program(TypedDict):
    placeholders: NotRequired[dict[str, Spec]]
    constants: NotRequired[Inputs]
    nodes: list[Node]
    outputs: list[str]
    hints: NotRequired[Annotated[dict[str, Spec], about("Shown for outputs whose sizes are known only in a run.")]]


class Step(TypedDict):
    """The nodes that run as one kernel."""

    nodes: list[Count]
    ops: list[str]
    backend: str


class PlannedStep(Step):
    constant: Annotated[bool, about("Whether it reads only constants, and so runs once.")]


class OutputSpec(TypedDict):
    """Null stands for what only a run can tell."""

    dtype: DType | None
    shape: list[Count | str | None] | None
    format: NotRequired[str]


class ProgramMemory(TypedDict):
    bytes: Annotated[Count, about("What the program holds once it is ready, without the files that it maps.")]
    limit: Annotated[Count, about("The most that one run may have, with its program.")]
    stays_ready: bool


class ProgramPlan(TypedDict):
    name: str
    version: str
    batch: NotRequired[Annotated[str, about("The dimension along which waiting runs are joined.")]]
    inputs: dict[str, Spec]
    outputs: dict[str, OutputSpec]
    plan: list[PlannedStep]
    memory: ProgramMemory
    warnings: list[str]


_File = Annotated[Any, any_of(Tensor, Ref, list[Tensor], list[Ref])]


class ModelFiles(TypedDict):
    """An ONNX model and its external data. Each file is a uint8 vector, or several that follow one another."""

    onnx: _File
    external: NotRequired[dict[str, _File]]


@example({"constants": {"bias": [0, 1, 2]}})
class NewConstants(TypedDict):
    constants: Annotated[Inputs, about("Each has the dtype and shape of the one that it replaces.")]


class WarmQuery(TypedDict, total=False):
    warm: Annotated[str, about("Sizes to run at before the first call: true, or as in batch=1,length=16;batch=8.")]


class PutQuery(WarmQuery, total=False):
    batch: Annotated[str, about("The dimension along which waiting runs may be joined.")]


class ProgramQuery(PageQuery, total=False):
    prefix: Annotated[str, about("List only the names that start with this.")]


class ListedProgram(TypedDict):
    name: str
    version: str
    bytes: Annotated[Count, about("The size of its file.")]
    modified: Annotated[str, about("When it was put, in UTC.")]


class ProgramPage(TypedDict):
    programs: list[ListedProgram]
    next: NotRequired[Annotated[str, about("If more follow, the `after` of the next page.")]]


@example({"inputs": {"x": MATRIX}})
class Run(RunOptions):
    inputs: Inputs
    profile: NotRequired[Annotated[bool, about("Whether to report each step's time and shapes.")]]
    carry: NotRequired[Annotated[dict[str, str], about("For an output, the placeholder that it is kept for.")]]
    state: NotRequired[Annotated[str, about("The token of what the last run carried. It works once.")]]


@example({"program": PROGRAM, "inputs": {"x": MATRIX}})
class InlineRun(Run):
    program: Program


class StepShapes(TypedDict):
    """What a step's first node reads, and what its last one writes."""

    inputs: list[list[Count]]
    outputs: list[list[Count]]


class TimedStep(Step):
    ms: float
    shapes: StepShapes
    name: NotRequired[Annotated[str, about("The name of its first node.")]]


class RunProfile(TypedDict):
    steps: list[TimedStep]
    loading_ms: float
    planning_ms: float
    compiling_ms: float


class ProgramResult(TypedDict):
    outputs: Outputs
    version: NotRequired[Annotated[str, about("The version of the stored program that ran.")]]
    state: NotRequired[Annotated[str, about("The token of the carried outputs.")]]
    profile: NotRequired[RunProfile]


StateToken = Annotated[str, Path(description="A run's `state`.", openapi_examples={"0": {"value": "0"}})]
