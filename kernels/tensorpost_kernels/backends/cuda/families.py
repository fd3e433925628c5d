"""The operators that the back end takes, in families that are trusted or declined together."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.core.registry import BUILT_IN
from tensorpost_tensors.dtypes import FLOATS, Array, DType

from ..interface import Condition, always
from .recording import Recording

SINGLES = FLOATS[1:]
"""The dtypes that are computed in float32."""

Build = Callable[[Recording, Call, Mapping[str, Any]], Mapping[str, Any]]
"""Records a call's work on its input tensors, and gives its output tensors. All of them fill their blocks."""


class Builder(NamedTuple):
    """`checks` has a function for each input whose data may be refused.

    That data is on the card, so it is checked after the run, and the kernel must stay within its tensors till then.
    """

    build: Build
    family: str
    dtypes: tuple[DType, ...]
    declines: Condition
    checks: Mapping[str, Callable[[Call, Array], None]]


BUILDERS: dict[Operator, Builder] = {}


def builds(
    family: str,
    *names: str,
    dtypes: tuple[DType, ...] = SINGLES,
    declines: Condition = always,
    **checks: Callable[[Call, Array], None],
) -> Callable[[Build], Build]:
    """Register the decorated function for the built-in operators of these names."""

    def register(build: Build) -> Build:
        BUILDERS.update({BUILT_IN[name]: Builder(build, family, dtypes, declines, checks) for name in names})
        return build

    return register
