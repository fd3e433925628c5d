"""Judging anyone's kernel: test vectors, and verdicts with a bound for each element."""

from .checking import check
from .selftest import selftest
from .vectors import cases, prepare_cases
from .verdicts import prepare_verdict, verify

__all__ = ["cases", "check", "prepare_cases", "prepare_verdict", "selftest", "verify"]
