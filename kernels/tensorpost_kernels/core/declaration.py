"""The declaration of an operator: one annotated NumPy function, with a few rules attached.

Positional parameters are tensors, and keyword-only ones are attributes. A keyword-only parameter whose type is a
dataclass stands for all its fields, so that an operator and its gradient declare their attributes once.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Dim, Shape
from tensorpost_tensors.dtypes import DType
from tensorpost_tensors.names import Names

from .accuracy import Accuracy
from .attributes import REQUIRED, Attribute
from .disturbance import Steps

T = TypeVar("T")
Lazy = Callable[[], T]
"""Marks an output that is computed only if it is asked for."""

ShapeRule = TypeVar("ShapeRule", bound=Callable[..., Shape | list[Shape] | Mapping[str, Shape]])
Function = TypeVar("Function", bound=Callable[..., Any])


class Rule:
    """A function that is passed, by name, only the inputs and attributes that it lists."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        parameters = inspect.signature(function).parameters
        self.takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        self.names = tuple(parameters)
        # Passing by position is several times quicker, and a program runs many rules at each new size.
        by_position = inspect.isfunction(function) and function.__code__.co_argcount == len(self.names) > 1
        self._pick = itemgetter(*self.names) if by_position else None

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        if self._pick:
            return self.function(*self._pick(arguments))
        return self.function(**(arguments if self.takes_all else {name: arguments[name] for name in self.names}))


@dataclass(frozen=True, eq=False)
class OneOf:
    """A type variable: the tensors of an operator that carry the same `OneOf` share one of its dtypes.

    A `free` one decides no other dtype. Signatures take its dtypes in turn, where every combination would be thousands.
    """

    dtypes: tuple[DType, ...]
    free: bool = False


class Derived:
    """A dtype that follows from the dtypes of inputs and from dtype-valued attributes, which `rule` takes by name.

    For an input the rule may give several. Bare numbers take the first.
    """

    def __init__(self, rule: Callable[..., DType | tuple[DType, ...]]) -> None:
        self.rule = Rule(rule)

    def dtypes(self, known: Mapping[str, Any]) -> tuple[DType, ...]:
        allowed = self.rule(known)
        return allowed if isinstance(allowed, tuple) else (allowed,)


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    kind: Literal["required", "optional", "list"]
    dtype: OneOf | Derived

    @classmethod
    def declared(cls, name: str, annotation: Any) -> "Port":
        """The port that `Alias`, `Alias | None`, `list[Alias]` or `Lazy[Alias]` declares."""
        kind: Literal["required", "optional", "list"] = "required"
        while get_origin(annotation) is not Annotated and (arguments := get_args(annotation)):
            kind = "list" if get_origin(annotation) is list else "optional" if NoneType in arguments else kind
            annotation = [argument for argument in arguments if argument is not NoneType][-1]
        for marker in get_args(annotation):
            if isinstance(marker, OneOf | Derived):
                return cls(name, kind, marker)
        raise TypeError(f"tensor {name!r} needs an annotation such as Annotated[Array, OneOf(FLOATS)]")


class Operator:
    """All that is known of an operator. Validation, metadata, docs and the client's methods derive from it."""

    def __init__(
        self,
        reference: Callable[..., Any],
        *,
        name: str | None = None,
        aliases: Sequence[str] = (),
        spellings: Mapping[str, str] | None = None,
        doc: str | None = None,
        output: str = "out",
        widen: bool = True,
        format_attribute: str | None = None,
        accuracy: Accuracy | None = None,
        example: Mapping[str, Any] | None = None,
        narrow_attributes: Sequence[str] = (),
    ) -> None:
        """Declare the operator that `reference` defines.

        It returns one tensor, named `output`, or a named tuple of several. With `widen` it is given shorter floats as
        float32. Whatever it returns is converted once to the declared dtype, and then laid out in the format that the
        attribute `format_attribute` names, if there is one. `spellings` maps other names for its inputs, outputs and
        attributes to the proper ones. `accuracy` is the accuracy rule, if it does not depend on the data.
        `example` has the inputs and attributes of a small call, for the operator's page. `narrow_attributes` matter
        only for narrow dtypes, so other test vectors leave them out.
        """
        self.reference = Rule(reference)
        self.name = name or reference.__name__
        self.aliases = tuple(aliases)
        self.spellings = {"outTensorType": "out_dtype", **(spellings or {})}
        self.doc = inspect.cleandoc(doc or reference.__doc__ or self.name)
        self.summary = " ".join(self.doc.partition("\n\n")[0].split())
        self.widen = widen
        self.example = example
        self.narrow_attributes = tuple(narrow_attributes)
        self.format_attribute = format_attribute
        self.shape_rule: Rule | None = None
        self.work_rule: Rule | None = None
        self.accuracy_rule: Accuracy | Rule | Steps | None = accuracy
        self.case_hint: Callable[..., object] | None = None

        hints = get_type_hints(reference, include_extras=True)
        self.inputs: dict[str, Port] = {}
        self.attributes: dict[str, Attribute] = {}
        self._groups: dict[str, tuple[type[Any], list[str]]] = {}
        for key, parameter in inspect.signature(reference).parameters.items():
            if parameter.kind is not parameter.KEYWORD_ONLY:
                self.inputs[key] = Port.declared(key, hints[key])
            elif dataclasses.is_dataclass(hints[key]):
                self._groups[key] = hints[key], [field.name for field in dataclasses.fields(hints[key])]
                self.attributes |= {attribute.name: attribute for attribute in _group_attributes(hints[key])}
            else:
                self.attributes[key] = Attribute.declared(key, hints[key], parameter.default)
        result = hints["return"]
        results = get_type_hints(result, include_extras=True) if hasattr(result, "_fields") else {output: result}
        self.outputs = {key: Port.declared(key, annotation) for key, annotation in results.items()}

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    @property
    def is_arithmetic(self) -> bool:
        """Whether it is elementwise and computes in the working type. A plugin's kernels may count on equal dtypes."""
        is_built_in = self.reference.function.__module__.startswith("tensorpost_kernels.")
        return is_built_in and self.widen and self.shape_rule is None

    def shape(self, rule: ShapeRule) -> ShapeRule:
        """Attach the shape rule, which also refuses what is invalid. Without one, all inputs broadcast together.

        It is given a `Spec` for each input. It returns a shape, a list of them for a list output, or a map from output
        names to shapes that leaves out the optional outputs that this call does not have.
        """
        self.shape_rule = Rule(rule)
        return rule

    def work(self, rule: Callable[..., Dim]) -> Callable[..., Dim]:
        """Attach a count of arithmetic operations, for an operator that does more than a few for each element.

        It is given a `Spec` for each input and each output, or None for an output that is not wanted.
        """
        self.work_rule = Rule(rule)
        return rule

    def accuracy(self, rule: Function) -> Function:
        """Attach the rule for how far a sound kernel's result may be from the truth.

        It is given the inputs, with floats as float64, and the `chip`. It returns the error that may build up before
        the result is rounded: an array, an `Accuracy`, or a map from output names to those.
        """
        self.accuracy_rule = Rule(rule)
        return rule

    def cases(self, hint: Function) -> Function:
        """Attach the hint that draws a test vector's shapes and attributes from a `Draw`.

        Without one, the inputs broadcast together.
        """
        self.case_hint = hint
        return hint

    def with_groups(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes, and beside them each dataclass that gathers some."""
        found = dict(attrs)
        for key, (group, names) in self._groups.items():
            found[key] = group(**{name: attrs[name] for name in names})
        return found

    @cached
    def no_inputs(self) -> dict[str, None]:
        """What a rule is given for an input that a call lacks."""
        return dict.fromkeys(self.inputs)

    @cached
    def input_names(self) -> Names:
        return Names(f"input of {self.name}", self.inputs, self.spellings)

    @cached
    def output_names(self) -> Names:
        return Names(f"output of {self.name}", self.outputs, self.spellings)

    @cached
    def attribute_names(self) -> Names:
        return Names(f"attribute of {self.name}", self.attributes, self.spellings)


def _group_attributes(group: type[Any]) -> Iterator[Attribute]:
    hints = get_type_hints(group, include_extras=True)
    for field in dataclasses.fields(group):
        default = REQUIRED if field.default is dataclasses.MISSING else field.default
        yield Attribute.declared(field.name, hints[field.name], default)
