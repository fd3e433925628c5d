"""The documents of /v1/tensors."""

from typing import Annotated, NotRequired, TypedDict

from .common import Ref
from .schema import about


class TensorPage(TypedDict):
    tensors: list[Ref]
    next: NotRequired[Annotated[str, about("If more follow, the `after` of the next page.")]]
