"""Test vectors: seeded inputs for an operator or a program, with the reference's outputs."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_tensors import __version__
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import NAMES, Array
from tensorpost_tensors.values import Formatted

from .. import formats
from ..core.binding import Call, each
from ..core.reference import run_reference
from ..core.wiring import Link, scatter
from ..operators.types import wide
from ..programs import Program
from ..runtime.jobs import Cost, Job, checkpoint, finish, watched
from .allowances import derived_allowances, is_simulated
from .data import SAFE_THEMES, fill, is_special, without_infinities
from .options import Options
from .precision import Precision
from .program_vectors import prepare_program_cases
from .recipes import Recipe, Recipes
from .simulation import Simulation
from .subjects import bounding_cost
from .tolerances import ROUGH, flat_tolerances
from .verdicts import Target, find_target


def prepare_cases(op: object, options: object) -> Job[list[dict[str, Any]]]:
    """Check and cost a batch of test vectors, given the parameters of its query."""
    if isinstance(operator := find_target(op), Program):
        return prepare_program_cases(operator, options)
    chosen = Options.read(operator, options)
    recipes = list(Recipes(operator, chosen))
    costs = [bounding_cost(recipe.outcome, ROUGH.runs) for recipe in recipes if isinstance(recipe.outcome, Call)]
    cost = Cost(sum(map(_bytes, recipes)), max(cost.scratch_bytes for cost in costs), sum(cost.work for cost in costs))

    def make() -> list[dict[str, Any]]:
        with np.errstate(all="ignore"):
            return [_case(operator.name, index, recipe, chosen) for index, recipe in enumerate(recipes)]

    return Job(watched(make), cost, "numpy", {})


def cases(op: Target, **options: Any) -> list[dict[str, Any]]:
    """Test vectors for an operator: each has `inputs`, `attrs` and `outputs`, or `error` if it must be refused.

    The options are `seed`, `count` and `dtype`; `shape` (of the first input), `shapes`, `attrs` and `format`, which
    fix those; `vary`, the attributes and optional inputs that may leave their defaults; `always`, the optional inputs
    that every case has; and `special=False` and `errors=False`, which leave out special values and error cases.

    For a program they are `seed`, `count`, `special`, `shape`, `shapes`, and `sizes`, which fixes named dimensions.
    """
    return finish(prepare_cases(op, options))


def _bytes(recipe: Recipe) -> int:
    inputs = [planned.spec for value in recipe.inputs.values() for planned in each(value)]
    return sum(size(formats.stored_bytes(spec)) for spec in getattr(recipe.outcome, "tensors", inputs))


def _case(op: str, index: int, recipe: Recipe, options: Options) -> dict[str, Any]:
    checkpoint()
    rng = np.random.default_rng([options.seed, zlib.crc32(op.encode()), index])
    theme, call = recipe.theme, recipe.outcome
    inputs = _filled(recipe, theme, rng, options)
    if isinstance(call, Call):
        outputs = run_reference(call, inputs)
        for safer in SAFE_THEMES:
            if _serves(theme, [array for value in outputs.values() for array in each(value)], options):
                break
            inputs = _filled(recipe, theme := safer, rng, options)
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


def _serves(theme: str, results: list[Array], options: Options) -> bool:
    """Whether a case keeps its data. A mask is only of use to an operator that leaves some result finite."""
    if theme == "masked":
        return any(np.isfinite(wide(result)).any() for result in results)
    return options.special or not any(map(is_special, results))


def _filled(recipe: Recipe, theme: str, rng: np.random.Generator, options: Options) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    axis = axis if isinstance(axis := recipe.attrs.get("axis"), int) else -1
    for name, value in recipe.inputs.items():
        arrays = [
            fill(planned._replace(values="any") if theme == "refused" else planned, theme, rng, inputs, axis)
            for planned in each(value)
        ]
        arrays = arrays if options.special else list(map(without_infinities, arrays))
        # A sparse format keeps no -0, and the outputs must follow from what is kept.
        arrays = [
            np.where(array == 0, np.zeros((), array.dtype), array) if formats.is_sparse(planned.spec.format) else array
            for array, planned in zip(arrays, each(value), strict=True)
        ]
        inputs[name] = arrays if isinstance(value, list) else arrays[0]
    return inputs


def _laid_out(tensors: Mapping[str, Any], specs: Mapping[str, Any]) -> dict[str, Any]:
    def one(array: Array, spec: Any) -> Array | Formatted:
        return formats.to_format(array, spec.format) if spec.format else array.copy()

    return {
        name: list(map(one, value, specs[name])) if isinstance(value, list) else one(value, specs[name])
        for name, value in tensors.items()
    }


def _tolerances(call: Call, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> dict[str, float]:
    link = Link.of(call)
    results = scatter(link.writes, outputs)
    if is_simulated(call):
        dtypes = {name: NAMES[result.dtype] for name, result in results.items()}
        allowances = Simulation([link], scatter(link.reads, inputs), Precision()).allowances(dtypes, dtypes, ROUGH)
    else:
        dtypes = {name: each(specs)[0].dtype for name, specs in call.outputs.items()}
        allowances = scatter(link.writes, derived_allowances(call, inputs, Precision(), dtypes, {}, {}))
    return flat_tolerances(allowances, results)
