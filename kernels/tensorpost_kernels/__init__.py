"""Operators and programs, run in this process with no server."""

from tensorpost_tensors.errors import InvalidRequest, NotFound, TensorpostError, TooLarge
from tensorpost_tensors.values import Formatted

from . import operators as _operators  # noqa: F401
from .backends import jit as _jit  # noqa: F401
from .dispatch import run
from .programs import compile

__all__ = ["Formatted", "InvalidRequest", "NotFound", "TensorpostError", "TooLarge", "compile", "run"]
