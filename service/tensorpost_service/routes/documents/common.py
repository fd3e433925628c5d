"""The parts that many documents share."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from tensorpost_tensors.dtypes import EVERY

from .schema import about, any_of, example

MATRIX = {"dtype": "float32", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}

Count = Annotated[int, Meta(ge=0)]
DType = Annotated[str, Meta(extra_json_schema={"enum": list(EVERY)})]
Number = float | Literal["NaN", "Infinity", "-Infinity"]
Numbers = Annotated[Number | bool | list[Any], about("A number, or nested lists of them.")]
Attributes = dict[str, Any]


@example(MATRIX)
class Tensor(TypedDict):
    """An array. Its data is numbers, or else little-endian bytes: bin in msgpack, and base64 in JSON."""

    dtype: DType
    shape: list[Count]
    data: Annotated[Any, any_of(Numbers, str)]
    format: NotRequired[Annotated[str, about("The memory format that the data lies in.")]]
    indices: NotRequired["Tensor"]
    pointers: NotRequired["Tensor"]


class Ref(TypedDict):
    """A stored tensor. A request needs only its name."""

    ref: str
    dtype: NotRequired[DType]
    shape: NotRequired[list[Count]]


class Spec(TypedDict):
    """A tensor without its data. A size may be a name, or null if it is not known before a run."""

    dtype: DType
    shape: list[Count | str | None]
    format: NotRequired[str]


_Given = Annotated[Any, any_of(Tensor, Ref, Numbers)]
_Returned = Annotated[Any, any_of(Tensor, Ref)]
Inputs = dict[str, Annotated[Any, any_of(_Given, list[_Given])]]
Outputs = dict[str, Annotated[Any, any_of(_Returned, list[_Returned])]]
Specs = dict[str, Spec | list[Spec]]


class RunOptions(TypedDict, total=False):
    backend: Annotated[str, about("The back end to run on.", default="auto")]
    outputs: Annotated[list[str], about("The outputs that are wanted.")]
    store: Annotated[dict[str, str | list[str]], about("For an output, the name to store it under.")]


class DataQuery(TypedDict, total=False):
    data: Annotated[Literal["list", "base64"], about("How JSON writes a tensor's data.")]


class PageQuery(TypedDict, total=False):
    after: Annotated[str, about("List the names that follow this one.")]
    limit: Annotated[int, about("The most entries on a page.", minimum=1)]


class Problem(TypedDict):
    """An error, as RFC 9457 has it."""

    title: str
    status: int
    code: Annotated[str, about("A stable name for the kind of error.")]
    detail: Annotated[str, about("What came, what was expected, and how to mend it.")]
    field: NotRequired[Annotated[str, about("The part of the request that is at fault.")]]
    error: NotRequired[Annotated[str, about("Under /v2, the detail again.")]]
