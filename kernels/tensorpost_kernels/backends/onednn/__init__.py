"""The `onednn` back end: the real library, as a third implementation to compare with."""

from . import kernels

__all__ = ["kernels"]
