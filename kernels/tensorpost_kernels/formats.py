"""Memory formats: checking their names, and moving tensors between them and plain C order."""

from collections.abc import Callable

import numpy as np

from tensorpost_tensors.dims import Dim, Spec
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.values import Formatted, Tensor

Copy = Callable[[Array, Array], None]
"""Copies the second array into the first, which has its shape and dtype. Either may be strided."""

KINDS = {"ND": "blocked"}


def check(spec: Spec, field: str) -> Spec:
    """`spec`, if its format exists and suits its rank. A fault is laid at `field`.format."""
    if spec.format not in (None, "ND"):
        raise InvalidRequest(f"unknown format {spec.format!r}.", f"{field}.format")
    return spec


def stored_bytes(spec: Spec) -> Dim:
    """The most bytes that a tensor can take in its format, with padding and indices."""
    return spec.nbytes


def to_plain(tensor: Formatted, field: str, copy: Copy = np.copyto) -> Array:
    """The tensor in C order."""
    return tensor.data.reshape(tensor.shape)


def to_format(array: Array, format: str, copy: Copy = np.copyto) -> Tensor:
    """The array in the format named."""
    return Formatted(array.reshape(-1), array.shape, format)
