"""Every call that a server takes, written once for both clients."""

from .operators import OperatorCalls
from .programs import ProgramCalls
from .tensors import TensorCalls
from .verdicts import VerdictCalls


class Api(OperatorCalls, ProgramCalls, TensorCalls, VerdictCalls):
    pass
