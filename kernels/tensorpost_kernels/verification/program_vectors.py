"""Test vectors for a program: seeded sizes and values for its placeholders, with its true outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors import __version__
from tensorpost_tensors.dims import Spec, Symbol, differ, size
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import Names, as_map, subfield, suggest

from ..core.draws import Decks, Planned, whole_numbers
from ..programs import Program
from ..runtime.jobs import Cost, Job, checkpoint, watched
from .data import SAFE_THEMES, SPECIAL_THEMES, THEMES, fill, is_special
from .options import DEFAULT_COUNT, MAX_COUNT, decoded, read_sizes
from .precision import Precision, read_flag, read_whole
from .simulation import Simulation, simulation_cost
from .tolerances import ROUGH, flat_tolerances
from .unrolling import blank, unrolled

_KEYS = Names("option for a program", ["seed", "count", "sizes", "shape", "shapes", "special", "errors"])
_SIZES = (1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257)
_LONG_SIZES, _LONG_PLACES, _PERIOD = (4099, 1029), (14, 22), 24
_MOST_ELEMENTS = 2**17  # of any value, unless the least sizes give more
_ATTEMPTS = 60
# A fused kernel spreads a NaN as its tiles happen to, and overflows in some orders only, so no one answer is right.
_THEMES = [theme for theme in THEMES if theme not in ("nonfinite", "extremes")]


class _Sized(NamedTuple):
    specs: dict[str, Spec]
    cost: Cost
    largest: int


@dataclass(frozen=True)
class _Cases:
    program: Program
    seed: int
    fixed: Mapping[str, int]
    shapes: Mapping[str, tuple[int, ...]]
    special: bool

    def _bound(self, sizes: Mapping[str, int]) -> _Sized:
        graph = self.program.graph
        specs = {
            name: spec._replace(
                shape=self.shapes.get(name)
                or tuple(sizes.get(dim.name or "", 3) if isinstance(dim, Symbol) else dim for dim in spec.shape)
            )
            for name, spec in graph.placeholders.items()
        }
        calls = unrolled(self.program, {name: blank(spec) for name, spec in specs.items()}, graph.outputs)
        outputs = [calls.specs[name] for name in graph.outputs]
        cost = simulation_cost(calls.links, sum(size(spec.size) for spec in outputs), ROUGH.runs)
        nbytes = sum(size(spec.nbytes) for spec in (*specs.values(), *outputs))
        largest = max(size(spec.size) for spec in (*specs.values(), *calls.specs.values()))
        return _Sized(specs, Cost(nbytes, cost.scratch_bytes + 32 * largest, 2 * cost.work), largest)

    def sized(self, index: int, decks: Decks) -> _Sized:
        """Sizes around vector widths, drawn again while the program refuses them or they are too large together."""
        free = sorted(filter(None, self.program.graph.dimensions - self.fixed.keys()))
        best: _Sized | None = None
        for attempt in range(_ATTEMPTS if free else 1):
            checkpoint()
            offered = _SIZES[: max(len(_SIZES) - attempt // 3, 2)]
            sizes = {name: decks.deal(name, offered) for name in free}
            if free and index % _PERIOD in _LONG_PLACES and attempt < 4 * len(free):
                sizes = dict.fromkeys(free, 2) | {decks.deal("long", free): _LONG_SIZES[attempt >= 2 * len(free)]}
            try:
                drawn = self._bound({**sizes, **self.fixed})
            except InvalidRequest as error:
                refusal = error
                continue
            if best is None or drawn.largest < best.largest:
                best = drawn
            if drawn.largest <= _MOST_ELEMENTS:
                break
        if best is None:
            detail = f"no sizes that were tried suit the program. Fix some with sizes. {refusal.detail}"
            raise InvalidRequest(detail if free else refusal.detail, refusal.field, code=refusal.code)
        return best

    def case(self, index: int, specs: Mapping[str, Spec]) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, index])
        themes = [theme for theme in _THEMES if self.special or theme not in SPECIAL_THEMES]
        first = "normal" if index % _PERIOD in _LONG_PLACES else themes[index % len(themes)]
        # Indices and lengths must suit the program, and the smaller they are the likelier that is.
        reaches = sorted({1, 2, *(size(dim) for spec in specs.values() for dim in spec.shape)}, reverse=True)
        for theme in (first, "normal", *SAFE_THEMES):
            inputs, simulation = self._filled(specs, theme, reaches, rng)
            dtypes = {name: spec.dtype for name, spec in simulation.specs.items() if name in self.program.graph.outputs}
            outputs = {name: simulation.stored(name, dtypes[name]) for name in self.program.graph.outputs}
            finite = all(np.isfinite(each.astype(np.float64)).all() for each in outputs.values())
            if finite and not simulation.warnings and (self.special or not any(map(is_special, outputs.values()))):
                break
        return {
            "name": f"program-{index:03}-{theme}",
            "inputs": inputs,
            "attrs": {},
            "outputs": outputs,
            **flat_tolerances(simulation.allowances(dtypes, dtypes, ROUGH), outputs),
            "source": f"tensorpost {__version__}, seed {self.seed}",
        }

    def _filled(
        self, specs: Mapping[str, Spec], theme: str, reaches: list[int], rng: np.random.Generator
    ) -> tuple[dict[str, Any], Simulation]:
        inputs: dict[str, Any] = {}
        for name, spec in specs.items():
            values: Any = whole_numbers(0, reaches[0]) if spec.dtype in ("int32", "int64") else "any"
            inputs[name] = fill(Planned(spec, values), theme, rng, inputs)
        try:
            calls = unrolled(self.program, inputs, self.program.graph.outputs)
            return inputs, Simulation(calls.links, calls.given(), Precision())
        except InvalidRequest:
            if len(reaches) == 1:
                raise
        return self._filled(specs, theme, reaches[1:], rng)


def _read_shapes(program: Program, keys: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    placeholders, shapes = program.graph.placeholders, {}
    given = dict(as_map(decoded(keys.get("shapes"), "shapes"), "shapes"))
    if "shape" in keys:
        given.setdefault(next(iter(placeholders), "shape"), keys["shape"])
    for name, value in given.items():
        field = subfield("shapes", name)
        if name not in placeholders:
            detail = f"there is no placeholder {quote(name)}. {suggest(name, list(placeholders)[:200])}"
            raise InvalidRequest(detail.strip(), field, code="unknown_name")
        shapes[name] = read_sizes(value, field)
        if differ(shapes[name], placeholders[name].shape):
            detail = f"the placeholder is {placeholders[name]}, so it cannot have the shape {list(shapes[name])}."
            raise InvalidRequest(detail, field, code="invalid_shape")
    return shapes


def _read_sizes(program: Program, given: object, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    fixed, known = {}, sorted(filter(None, program.graph.dimensions))
    for name, value in as_map(decoded(given, "sizes"), "sizes").items():
        if name not in known:
            detail = f"no placeholder has a dimension named {quote(name)}. {suggest(name, known)}"
            raise InvalidRequest(detail.strip(), subfield("sizes", name), code="unknown_name")
        fixed[name] = read_whole(value, subfield("sizes", name), 0, 2**40)
    for name, shape in shapes.items():
        for dim, extent in zip(program.graph.placeholders[name].shape, shape, strict=True):
            if isinstance(dim, Symbol) and dim.name and fixed.setdefault(dim.name, extent) != extent:
                detail = f"it makes {dim.name} {extent}, which is already fixed as {fixed[dim.name]}."
                raise InvalidRequest(detail, subfield("shapes", name), code="invalid_shape")
    return fixed


def prepare_program_cases(program: Program, options: object) -> Job[list[dict[str, Any]]]:
    keys = {key: value for key, value in _KEYS.rekey(options).items() if value is not None}
    if read_flag(decoded(keys.get("errors"), "errors", lower=True), "errors"):
        raise InvalidRequest("a program has no cases that must be refused. Leave errors out.", "errors")
    shapes = _read_shapes(program, keys)
    batch = _Cases(
        program,
        read_whole(keys.get("seed", 0), "seed", 0, 2**64 - 1),
        _read_sizes(program, keys.get("sizes"), shapes),
        shapes,
        read_flag(decoded(keys.get("special"), "special", lower=True), "special", True),
    )
    decks = Decks(np.random.default_rng(batch.seed))
    count = read_whole(keys.get("count", DEFAULT_COUNT), "count", 1, MAX_COUNT)
    sized = [batch.sized(index, decks) for index in range(count)]
    result_bytes, scratch_bytes, work = zip(*(each.cost for each in sized), strict=True)

    def make() -> list[dict[str, Any]]:
        with np.errstate(all="ignore"):
            return [batch.case(index, each.specs) for index, each in enumerate(sized)]

    return Job(watched(make), Cost(sum(result_bytes), max(scratch_bytes), sum(work)), "numpy", {})
