"""The documents of /v1/programs and /v1/run."""

from typing import Annotated, NotRequired, TypedDict

from .common import MATRIX, Attributes, Count, Inputs, Outputs, RunOptions, Spec
from .schema import about, example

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


class ProgramPlan(TypedDict):
    name: str
    inputs: dict[str, Spec]
    outputs: dict[str, Spec]
    plan: list[PlannedStep]


class ListedProgram(TypedDict):
    name: str


class ProgramPage(TypedDict):
    programs: list[ListedProgram]
    next: NotRequired[Annotated[str, about("If more follow, the `after` of the next page.")]]


@example({"inputs": {"x": MATRIX}})
class Run(RunOptions):
    inputs: Inputs


@example({"program": PROGRAM, "inputs": {"x": MATRIX}})
class InlineRun(Run):
    program: Program


class ProgramResult(TypedDict):
    outputs: Outputs
