"""Programs: graphs of operators over typed placeholders, checked once and run on data of any size."""

from .program import Program, compile

__all__ = ["Program", "compile"]
