"""The documents of /v1/tensors."""

from typing import Annotated, NotRequired, TypedDict

from .common import PageQuery, Ref
from .schema import about


class TensorsQuery(PageQuery, total=False):
    prefix: Annotated[str, about("List only the names that start with this.")]


class PrefixQuery(TypedDict):
    prefix: Annotated[str, about("How the names start. It must not be empty.", examples=["example."])]


class TensorPage(TypedDict):
    tensors: list[Ref]
    next: NotRequired[Annotated[str, about("If more follow, the `after` of the next page.")]]
