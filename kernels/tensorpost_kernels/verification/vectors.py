"""Test vectors: seeded inputs for an operator, with the reference's outputs."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_tensors import __version__
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import FLOATS, NAMES, Array
from tensorpost_tensors.values import Formatted

from .. import formats
from ..core.accuracy import roundoff
from ..core.binding import Call, each
from ..core.reference import run_reference
from ..core.registry import find_operator
from ..operators.types import wide
from ..runtime.jobs import Cost, Job, checkpoint, never, watched
from .allowances import derived_allowances, flushed, read_chip
from .data import fill
from .options import Options
from .recipes import Recipe, Recipes
from .verdicts import bounding_cost


def prepare_cases(op: object, options: object) -> Job[list[dict[str, Any]]]:
    """Check and cost a batch of test vectors, given the parameters of its query."""
    operator = find_operator(op)
    chosen = Options.read(operator, options)
    recipes = list(Recipes(operator, chosen))
    costs = [bounding_cost(recipe.outcome) for recipe in recipes if isinstance(recipe.outcome, Call)]
    cost = Cost(sum(map(_bytes, recipes)), max(cost.scratch_bytes for cost in costs), sum(cost.work for cost in costs))

    def make() -> list[dict[str, Any]]:
        with np.errstate(all="ignore"):
            return [_case(operator.name, index, recipe, chosen) for index, recipe in enumerate(recipes)]

    return Job(watched(make), cost, "numpy", {})


def cases(op: str, **options: Any) -> list[dict[str, Any]]:
    """Test vectors for an operator: each has `inputs`, `attrs` and `outputs`, or `error` if it must be refused.

    The options are `seed`, `count` and `dtype`; `shape` (of the first input), `shapes`, `attrs` and `format`, which
    fix those; `vary`, the attributes and optional inputs that may leave their defaults; and `special=False` and
    `errors=False`, which leave out special values and error cases.
    """
    return prepare_cases(op, options).run(never)


def _bytes(recipe: Recipe) -> int:
    inputs = [planned.spec for value in recipe.inputs.values() for planned in each(value)]
    return sum(size(formats.stored_bytes(spec)) for spec in getattr(recipe.outcome, "tensors", inputs))


def _case(op: str, index: int, recipe: Recipe, options: Options) -> dict[str, Any]:
    checkpoint()
    rng = np.random.default_rng([options.seed, zlib.crc32(op.encode()), index])
    theme, call = recipe.theme, recipe.outcome
    inputs = _filled(recipe, theme, rng)
    if isinstance(call, Call):
        outputs = run_reference(call, inputs)
        if not options.special and any(_is_special(array) for value in outputs.values() for array in each(value)):
            theme = "positive"  # no logarithm of a negative number, and no division by zero
            inputs = _filled(recipe, theme, rng)
            outputs = run_reference(call, inputs)
        expected: dict[str, Any] = {"outputs": _laid_out(outputs, call.outputs)} | _tolerances(call, inputs, outputs)
    else:
        expected = {"error": True, "reason": str(call), "rtol": 0.0, "atol": 0.0}
    specs = {
        name: [item.spec for item in value] if isinstance(value, list) else value.spec
        for name, value in recipe.inputs.items()
    }
    return {
        "name": f"{op}-{index:03}-{recipe.dtype}-{theme}",
        "op": op,
        "inputs": _laid_out(inputs, specs),
        "attrs": {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in recipe.attrs.items()
            if value is not None
        },
        **expected,
        "source": f"tensorpost {__version__}, seed {options.seed}",
    }


def _filled(recipe: Recipe, theme: str, rng: np.random.Generator) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for name, value in recipe.inputs.items():
        arrays = [
            fill(planned._replace(values="any") if theme == "refused" else planned, theme, rng, inputs)
            for planned in each(value)
        ]
        # A sparse format keeps no -0, and the outputs must follow from what is kept.
        arrays = [
            np.where(array == 0, np.zeros((), array.dtype), array) if formats.is_sparse(planned.spec.format) else array
            for array, planned in zip(arrays, each(value), strict=True)
        ]
        inputs[name] = arrays if isinstance(value, list) else arrays[0]
    return inputs


def _is_special(array: Array) -> bool:
    return NAMES[array.dtype] in FLOATS and not (np.isfinite(wide(array)) & (flushed(array) == array)).all()


def _laid_out(tensors: Mapping[str, Any], specs: Mapping[str, Any]) -> dict[str, Any]:
    def one(array: Array, spec: Any) -> Array | Formatted:
        return formats.to_format(array, spec.format) if spec.format else array.copy()

    return {
        name: list(map(one, value, specs[name])) if isinstance(value, list) else one(value, specs[name])
        for name, value in tensors.items()
    }


def _tolerances(call: Call, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> dict[str, float]:
    """One `rtol` and `atol` that admit every finite value that the verdict admits."""
    allowances = derived_allowances(call, inputs, read_chip(None, call))
    bounded = [
        (allowance, result)
        for name, value in outputs.items()
        for allowance, result in zip(allowances[name], each(value), strict=True)
        if allowance.bound.any()
    ]
    rtol = max(
        (
            max(4 * roundoff(NAMES[result.dtype]), 16 * roundoff("float64" if result.itemsize == 8 else "float32"))
            for _, result in bounded
        ),
        default=0.0,
    )
    atol = 0.0
    for allowance, result in bounded:
        needed = allowance.bound + np.abs(allowance.wanted - wide(result)) - rtol * np.abs(wide(result))
        atol = max(atol, float(np.max(needed, initial=0, where=np.isfinite(needed))))
    return {"rtol": rtol, "atol": math.ldexp(1, math.frexp(atol)[1]) if atol else 0.0}
