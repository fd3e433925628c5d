"""Test vectors without their data, drawn from an operator's hint, so that a batch is costed before it is made."""

import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dims import MAX_RANK, Spec, size
from tensorpost_tensors.dtypes import EVERY, NARROW, DType, is_float
from tensorpost_tensors.errors import InvalidRequest

from .. import formats
from ..core.binding import Call, Operand, bind, each, signatures
from ..core.declaration import OneOf, Operator, Rule
from ..core.disturbance import Steps
from ..core.draws import Decks, Draw, Edge, Planned, elementwise
from ..runtime.jobs import checkpoint
from .data import SPECIAL_THEMES, THEMES
from .options import Options

_ATTEMPTS = 300
_ATTEMPTS_AT_AN_EDGE = 12
# By a case's place among every `_PERIOD`.
_EDGES: dict[int, Edge] = {5: "empty", 9: "0-d", 14: "long", 17: "empty", 21: "0-d", 22: "big"}
_REFUSED, _PERIOD = (7, 19), 24
_LONG, _BIG = 4096, 2**16  # the elements of an axis, and of a tensor, beyond which it is so called
_MOST_ELEMENTS, _MOST_WORK = 2**17, 2**25  # of a long or a big case, for each tensor and in all


class Recipe(NamedTuple):
    """`outcome` is the bound call, or the reason why it must be refused."""

    dtype: DType
    theme: str
    inputs: Mapping[str, Any]
    attrs: Mapping[str, Any]
    outcome: Call | InvalidRequest


class Recipes:
    """An operator's cases for one seed. A longer batch begins with the shorter ones."""

    def __init__(self, operator: Operator, options: Options) -> None:
        self.operator, self.options = operator, options
        self.decks = Decks(np.random.default_rng([options.seed, zlib.crc32(operator.name.encode())]))
        narrow = any(value in NARROW for value in (options.dtype, *options.attrs.values()))
        # An operator that offers a choice of narrow results, and hardly any other, is there for them.
        choices = [each.choices for each in operator.attributes.values() if each.type == "dtype"]
        narrow |= any(len(set(each).difference(NARROW)) < 2 < len(each) for each in choices)
        legal = [signature for signature in signatures(operator, narrow=narrow) if self._allows(signature["attrs"])]
        floating = (name for name in operator.inputs if any(is_float(entry["inputs"][name]) for entry in legal))
        # Where there are no inputs, the first output's dtype is the case's.
        self.side = "inputs" if operator.inputs else "outputs"
        self.main = next(floating, next(iter(operator.inputs or operator.outputs)))
        self.by_dtype = self._by_dtype(legal)
        self.ranks = [rank for rank in range(MAX_RANK + 1) if self._suits(Spec("float32", (1,) * rank))]
        if not self.ranks:
            formats.check(Spec("float32", (1,), options.format), "")
        left_out: tuple[str, ...] = () if options.special else SPECIAL_THEMES
        if isinstance(operator.accuracy_rule, Rule | Steps | None):
            left_out += ("extremes",)  # they overflow in some orders and not in others, so no one answer is right
        self.themes = [theme for theme in THEMES if theme not in left_out]

    def _allows(self, deciding: Mapping[str, Any]) -> bool:
        """Whether a signature's attributes agree with those that the caller fixed or left at their defaults."""
        for name, value in deciding.items():
            attribute = self.operator.attributes[name]
            free = name not in self.options.attrs and (attribute.required or self.options.varies(name))
            if not free and value != self.options.attrs.get(name, attribute.default):
                return False
        return True

    def _by_dtype(self, legal: list[dict[str, Any]]) -> dict[DType, list[dict[str, Any]]]:
        if (dtype := self.options.dtype) is None:
            order = sorted(EVERY, key=lambda dtype: dtype != "float32")
            return {each: found for each in order if (found := [s for s in legal if s[self.side][self.main] == each])}
        # Signatures take the dtypes of a free input in turn, and so may have skipped this one.
        variables = {name: port.dtype for name, port in self.operator.inputs.items() if isinstance(port.dtype, OneOf)}
        free = [name for name, variable in variables.items() if variable.free and dtype in variable.dtypes]
        for found in (
            [signature for signature in legal if signature[self.side][self.main] == dtype],
            [signature for signature in legal if dtype in signature["inputs"].values()],
            [signature | {"inputs": signature["inputs"] | {name: dtype}} for name in free for signature in legal],
            [signature for signature in legal if dtype in signature["outputs"].values()],
        ):
            if found:
                return {dtype: found}
        taken = [each for each in EVERY if any(each in signature[self.side].values() for signature in legal)]
        raise InvalidRequest(
            f"{self.operator.name} takes {', '.join(taken)}, not {dtype}.", "dtype", code="invalid_dtype"
        )

    def _suits(self, spec: Spec) -> bool:
        try:
            formats.check(spec._replace(format=self.options.format), "")
        except InvalidRequest:
            return False
        return True

    def __iter__(self) -> Iterator[Recipe]:
        dtypes, filled = list(self.by_dtype), 0
        for index in range(self.options.count):
            place = index % _PERIOD
            # The themes shift by one after each round, so that every dtype meets every theme.
            theme = self.themes[(filled + filled // np.lcm(len(dtypes), len(self.themes))) % len(self.themes)]
            edge = _EDGES.get(place)
            while True:
                try:
                    recipe = self._valid(dtype := dtypes[filled % len(dtypes)], theme, self._aim(edge))
                    break
                except InvalidRequest:  # what the caller fixed may suit only some dtypes
                    dtypes.remove(dtype)
                    if not dtypes:
                        raise
            if place in _REFUSED and self.options.errors:
                recipe = self._refused(recipe) or recipe
            filled += recipe.theme == theme
            yield recipe

    def _aim(self, edge: Edge | None) -> Edge | None:
        """A caller who fixes shapes gets no surprises."""
        return None if edge in ("long", "big") and self.options.shapes else edge

    def _valid(self, dtype: DType, theme: str, edge: Edge | None) -> Recipe:
        refusals = []
        for attempt in range(_ATTEMPTS):
            checkpoint()
            patience = _ATTEMPTS_AT_AN_EDGE * (4 if edge in ("long", "big") else 1)
            aim = edge if attempt < patience else None
            signature = self.decks.deal(dtype, self.by_dtype[dtype])
            attrs = signature["attrs"] | self.options.attrs
            draw = Draw(
                self.operator,
                self.decks,
                signature["inputs"],
                attrs,
                self.options.shapes,
                partial(self._varies, signature),
                self.ranks,
                aim,
                always=self.options.always | self._only_holders(signature),
            )
            try:
                self._hint(draw)
                inputs = self._formatted(draw.inputs)
                call = bind(self.operator, operands_of(inputs), draw.attrs)
            except InvalidRequest as refusal:
                refusals.append(refusal)
                continue
            shapes = [planned.spec.shape for value in inputs.values() for planned in each(value)]
            reached = aim and _reaches(aim, call, shapes)
            if aim in ("long", "big") and not reached:
                continue
            return Recipe(dtype, str(aim) if reached else theme, inputs, draw.attrs, call)
        last = refusals[-1]
        raise InvalidRequest(
            f"no valid case has these shapes, attributes and format. {last.detail}", last.field, code=last.code
        )

    def _only_holders(self, signature: Mapping[str, Any]) -> set[str]:
        """The optional inputs without which a case would not have the dtype that was asked for."""
        holders = {name for name, dtype in signature["inputs"].items() if dtype == self.options.dtype}
        is_optional = all(self.operator.inputs[name].kind == "optional" for name in holders)
        return set(filter(self.options.varies, holders)) if is_optional else set()

    def _varies(self, signature: Mapping[str, Any], name: str) -> bool:
        is_narrow = any(dtype in NARROW for side in signature.values() for dtype in side.values())
        asked = self.options.vary is not None and name in self.options.vary
        return self.options.varies(name) and (is_narrow or asked or name not in self.operator.narrow_attributes)

    def _hint(self, draw: Draw) -> None:
        try:
            (self.operator.case_hint or elementwise)(draw)
        except InvalidRequest:
            raise
        except (ArithmeticError, IndexError, ValueError) as error:
            if not (self.options.shapes or self.options.attrs or draw.edge in ("long", "big")):
                raise
            # A hint may assume the ranks and lengths that its operator needs. Binding says which the caller broke.
            for name in self.operator.inputs:
                if name not in draw.inputs:
                    draw.tensor(name, ())
            bind(self.operator, operands_of(draw.inputs), draw.attrs)
            raise InvalidRequest("they do not suit the operator.", "shapes") from error
        draw.settle_choices()
        for name in self.options.shapes:
            if name not in draw.inputs:
                draw.tensor(name, ())

    def _formatted(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """The main input takes the caller's format, and so does every other whose rank allows it."""

        def laid_out(name: str, planned: Planned) -> Planned:
            takes = name == self.main or self._suits(planned.spec)
            return planned._replace(spec=planned.spec._replace(format=self.options.format)) if takes else planned

        return {
            name: [laid_out(name, item) for item in value] if isinstance(value, list) else laid_out(name, value)
            for name, value in inputs.items()
        }

    def _refused(self, recipe: Recipe) -> Recipe | None:
        """The case with one thing changed so that it is invalid, if something that the caller left free can do that."""
        changes = list(self._changes(recipe))
        for index in self.decks.rng.permutation(len(changes)):
            inputs, attrs = changes[index]
            try:
                bind(self.operator, operands_of(inputs), attrs)
            except InvalidRequest as refusal:
                return Recipe(recipe.dtype, "refused", inputs, attrs, refusal)
        return None

    def _changes(self, recipe: Recipe) -> Iterator[tuple[Mapping[str, Any], Mapping[str, Any]]]:
        for name, value in recipe.inputs.items():
            *others, planned = each(value)
            spec = planned.spec._replace(format=None)
            specs = (
                []
                if name in self.options.shapes
                else [spec._replace(shape=(*spec.shape[:-1], dim + 2)) for dim in spec.shape[-1:]]
            )
            if not (self.options.dtype and name == self.main):
                specs.append(spec._replace(dtype="int8" if spec.dtype != "int8" else "float32"))
            for changed in map(Planned, specs):
                yield {**recipe.inputs, name: [*others, changed] if isinstance(value, list) else changed}, recipe.attrs
        for name, attribute in self.operator.attributes.items():
            wrong = {"int": -99, "int[]": [-99], "dim[]": [-99], "string": "unknown"}.get(attribute.type)
            if wrong and name not in self.options.attrs and self._varies({}, name):
                yield recipe.inputs, {**recipe.attrs, name: wrong}


def _reaches(edge: Edge, call: Call, shapes: list[Any]) -> bool:
    """Whether a call, whose inputs have these shapes, is what a case aimed at."""
    if edge in ("empty", "0-d"):
        return any(0 in shape for shape in shapes) if edge == "empty" else bool(shapes) and not shapes[0]
    largest = max(size(spec.size) for spec in call.tensors)
    longest = max((size(dim) for spec in call.tensors for dim in spec.shape), default=0)
    affordable = largest <= _MOST_ELEMENTS and size(call.work) <= _MOST_WORK
    return affordable and (longest > _LONG if edge == "long" else largest > _BIG)


def operands_of(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: [Operand(item.spec) for item in value] if isinstance(value, list) else Operand(value.spec)
        for name, value in inputs.items()
    }
