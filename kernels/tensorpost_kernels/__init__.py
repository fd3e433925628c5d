"""Operators, programs and verdicts, run in this process with no server, and the parts to extend them with."""

from tensorpost_tensors.dims import Spec
from tensorpost_tensors.errors import InvalidRequest, NotFound, TensorpostError, TooLarge
from tensorpost_tensors.values import Formatted

from .backends import cuda as _cuda  # noqa: F401
from .backends import jit as _jit  # noqa: F401
from .backends import numpy as _numpy  # noqa: F401
from .backends import onednn as _onednn  # noqa: F401
from .backends.interface import Backend
from .core.accuracy import EXACT, FEW_ULP, Chip
from .core.binding import Call
from .core.declaration import OneOf
from .core.draws import Draw
from .core.registry import operator
from .dispatch.calls import run
from .dispatch.plugins import load_plugins as _load_plugins
from .importers.onnx import compile
from .operators.types import Anything, Float, Number
from .verification import cases, check, verify

__all__ = [
    "EXACT",
    "FEW_ULP",
    "Anything",
    "Backend",
    "Call",
    "Chip",
    "Draw",
    "Float",
    "Formatted",
    "InvalidRequest",
    "NotFound",
    "Number",
    "OneOf",
    "Spec",
    "TensorpostError",
    "TooLarge",
    "cases",
    "check",
    "compile",
    "operator",
    "run",
    "verify",
]

_load_plugins()  # last, because a plugin imports the names above
