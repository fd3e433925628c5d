"""The client of tensorpost: POST tensors, get results."""

from tensorpost_tensors import __version__
from tensorpost_tensors.errors import (
    Forbidden,
    InvalidRequest,
    MalformedBody,
    NotFound,
    PreconditionFailed,
    StoreFull,
    TensorpostError,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from tensorpost_tensors.values import Formatted
from tensorpost_tensors.verdicts import Verdict

from ._builder import ProgramBuilder
from ._clients import AsyncClient, Client
from ._replies import Outputs
from ._transport.messages import ConnectionFailed
from ._value import Ref, Value

__all__ = [
    "AsyncClient",
    "Client",
    "ConnectionFailed",
    "Forbidden",
    "Formatted",
    "InvalidRequest",
    "MalformedBody",
    "NotFound",
    "Outputs",
    "PreconditionFailed",
    "ProgramBuilder",
    "Ref",
    "StoreFull",
    "TensorpostError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Value",
    "Verdict",
    "__version__",
]
