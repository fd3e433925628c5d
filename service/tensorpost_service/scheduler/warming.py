"""Inputs at chosen sizes, on which a program runs once so that its first caller does not wait for the compiler."""

import re
from collections.abc import Mapping

import numpy as np

from tensorpost_tensors.dims import Spec, check_shape, sizes
from tensorpost_tensors.dtypes import NUMPY, Array
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import suggest

_MOST_RUNS = 32
_SIZE = re.compile(r"\s*(.+?)\s*=\s*([0-9]{1,18})\s*")


def read_sizes(text: str) -> list[dict[str, int]]:
    """The sizes of each run, from a text such as `batch=1,length=16;batch=8`. `true` is one run that names none."""
    if text.lower() in ("true", "false", ""):
        return [{}] * (text.lower() == "true")
    runs = [[_SIZE.fullmatch(entry) for entry in run.split(",")] for run in text.strip("; ").split(";")]
    if len(runs) > _MOST_RUNS or not all(map(all, runs)):
        detail = f"expected true, or up to {_MOST_RUNS} groups of sizes such as batch=1,length=16;batch=8,length=128"
        raise InvalidRequest(f"{detail}, but got {quote(text)}.", "warm")
    return [{found[1]: int(found[2]) for found in run if found} for run in runs]


def dimensions(placeholders: Mapping[str, Spec]) -> set[str]:
    return {dim for spec in placeholders.values() for dim in spec.document()["shape"] if isinstance(dim, str)}


def shapes_at(placeholders: Mapping[str, Spec], given: Mapping[str, int]) -> dict[str, Spec]:
    """The placeholders at these sizes, and at 1 for every other dimension that is not fixed."""
    named = dimensions(placeholders)
    if unknown := given.keys() - named:
        detail = f"no input has a dimension named {quote(min(unknown))}. {suggest(min(unknown), sorted(named))}"
        raise InvalidRequest(detail.strip(), "warm", code="unknown_name")

    def sized(spec: Spec) -> Spec:
        shape = tuple(dim if isinstance(dim, int) else given.get(dim, 1) for dim in spec.document()["shape"])
        return spec._replace(shape=check_shape(shape, "warm"))

    return {name: sized(spec) for name, spec in placeholders.items()}


def ones(specs: Mapping[str, Spec]) -> dict[str, Array]:
    """One is valid as a mask, a scale, a length and nearly any index."""
    return {name: np.ones(sizes(spec.shape), NUMPY[spec.dtype]) for name, spec in specs.items()}
