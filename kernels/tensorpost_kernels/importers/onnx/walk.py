"""Going through ONNX's nodes, graphs and functions, and noting each node that cannot be translated."""

import functools
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import onnx

from tensorpost_tensors.errors import InvalidRequest, TooLarge, quote

from .builder import Builder
from .files import Tensors
from .schemas import function_body, known_attributes
from .table import TRANSLATIONS
from .values import Refusal, Value

_MAX_DEPTH = 40
_LONGEST_NAME = 500
_MISUSE = (InvalidRequest, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What a translation raises for a node with the wrong number, kind or shape of inputs or attributes."""


class Fault(NamedTuple):
    operator: str
    reason: str
    node: str


class Scope(NamedTuple):
    """What the nodes of one graph or function can see."""

    values: ChainMap[str, Any]
    opset: int
    arguments: Mapping[str, onnx.AttributeProto] = {}
    caller: str = ""
    """The name of the node whose function this is."""
    depth: int = 0


def opset_in(imports: Iterable[onnx.OperatorSetIdProto], default: int = 0) -> int:
    return max((entry.version for entry in imports if entry.domain in ("", "ai.onnx")), default=default)


class Walker:
    """After a fault it goes on with guessed values, so that one refusal can list every fault."""

    def __init__(self, g: Builder, tensors: Tensors, functions: Iterable[onnx.FunctionProto]) -> None:
        self.g, self.tensors = g, tensors
        self.faults: list[Fault] = []
        self._functions = {(function.domain, function.name, function.overload): function for function in functions}
        self._guesses: set[Value] = set()

    def guess(self) -> Value:
        value = Value(self.g, "float32")
        self._guesses.add(value)
        return value

    def graph(self, graph: onnx.GraphProto, outer: Scope, *inputs: Any) -> list[Any]:
        """The outputs of a graph. An input that has an initializer is a constant, and takes none of `inputs`."""
        values: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
        values |= {sparse.values.name: sparse for sparse in graph.sparse_initializer}
        values |= zip([info.name for info in graph.input if info.name not in values], inputs, strict=True)
        scope = outer._replace(values=outer.values.new_child(values), depth=outer.depth + 1)
        return self._run(graph.node, scope, [info.name for info in graph.output])

    def _run(self, nodes: Sequence[onnx.NodeProto], scope: Scope, outputs: Sequence[str]) -> list[Any]:
        if scope.depth > _MAX_DEPTH:
            raise TooLarge(f"the model's functions and branches nest more than {_MAX_DEPTH} deep.")
        for node in _in_order(nodes, outputs):
            self._node(node, scope)
        return [self._read(name, scope) if name else None for name in outputs]

    def _read(self, name: str, scope: Scope) -> Any:
        for values in scope.values.maps:
            if isinstance(found := values.get(name), onnx.SparseTensorProto):
                raise Refusal(f"the sparse initializer {quote(name)} is not supported")
            if isinstance(found, onnx.TensorProto):
                found = values[name] = self.g.constant(self.tensors.array(found))
                found.name = found.name or name
            if name in values:
                return found
        raise Refusal(f"nothing in the model gives the value {quote(name)}")

    def _node(self, node: onnx.NodeProto, scope: Scope) -> None:
        g, outer = self.g, (self.g.opset, self.g.wanted, self.g.origin)
        g.count()
        name = node.name or f"{node.op_type} giving {next(filter(None, node.output))}"
        g.opset, g.wanted = scope.opset, [bool(output) for output in node.output]
        g.origin = (f"{scope.caller}/{name}" if scope.caller and node.name else scope.caller or name)[-_LONGEST_NAME:]
        inputs: list[Any] = []
        try:
            inputs = [self._read(name, scope) if name else None for name in node.input]
            results = self._translated(node, inputs, scope)
            for index, output in enumerate(node.output):
                if output and (index >= len(results) or results[index] is None) and not scope.caller:
                    raise Refusal(f"its output {index} is not supported")
        except (Refusal, *_MISUSE) as error:
            if getattr(error, "code", None) == "invalid_model":
                raise
            if type(error) is Refusal or not self._any_guessed(inputs):
                operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
                self.faults.append(Fault(operator, _reason(error, inputs), g.origin))
            results = [self.guess() for _ in node.output]
        else:
            if self._any_guessed(inputs):
                self._guesses.update(result for result in results if isinstance(result, Value))
        finally:
            g.opset, g.wanted, g.origin = outer
        for output, result in zip(node.output, [*results, *[None] * len(node.output)], strict=False):
            scope.values[output] = result
            if isinstance(result, Value) and not scope.caller:
                result.name = result.name or output

    def _any_guessed(self, inputs: list[Any]) -> bool:
        return bool(self._guesses) and any(isinstance(value, Value) and value in self._guesses for value in inputs)

    def _translated(self, node: onnx.NodeProto, inputs: list[Any], scope: Scope) -> list[Any]:
        attributes = {
            attribute.name: scope.arguments[attribute.ref_attr_name] if attribute.ref_attr_name else attribute
            for attribute in node.attribute
            if not attribute.ref_attr_name or attribute.ref_attr_name in scope.arguments
        }
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, inputs, attributes, scope)
        if node.domain not in ("", "ai.onnx"):
            raise Refusal("this operator is not part of standard ONNX, and is not supported")
        if translation := TRANSLATIONS.get(node.op_type):
            declared = known_attributes(node.op_type, scope.opset, translation.since)
            if unknown := [name for name in attributes if not translation.takes(name, declared)]:
                raise Refusal(f"the attribute {' and '.join(map(quote, unknown))} is not supported")
            attrs = {name: self._attribute(attribute, scope) for name, attribute in attributes.items()}
            while inputs and inputs[-1] is None:
                inputs = inputs[:-1]
            results = translation.function(self.g, *inputs, **attrs)
            if results is not NotImplemented:
                return [results] if isinstance(results, Value) else list(results)
        body, defaults = function_body(node, attributes, inputs, scope.opset)
        return self._call(body, inputs, defaults | attributes, scope)

    def _attribute(self, attribute: onnx.AttributeProto, scope: Scope) -> Any:
        match value := onnx.helper.get_attribute_value(attribute):
            case bytes():
                return value.decode()
            case [bytes(), *_]:
                return [item.decode() for item in value]
            case onnx.TensorProto():
                return self.tensors.array(value)
            case onnx.GraphProto():
                return functools.partial(self.graph, value, scope)
        return value

    def _call(
        self, function: onnx.FunctionProto, inputs: list[Any], given: Mapping[str, onnx.AttributeProto], scope: Scope
    ) -> list[Any]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        arguments = {default.name: default for default in function.attribute_proto} | dict(given)
        opset = opset_in(function.opset_import, scope.opset)
        inner = Scope(ChainMap(values), opset, arguments, self.g.origin, scope.depth + 1)
        wanted = [name if is_wanted else "" for name, is_wanted in zip(function.output, self.g.wanted, strict=False)]
        return self._run(function.node, inner, wanted)


def _reason(error: Exception, inputs: list[Any]) -> str:
    if isinstance(error, Refusal | InvalidRequest):
        return (error.detail if isinstance(error, InvalidRequest) else str(error)).rstrip(".")
    return f"its attributes or its inputs {quote(inputs)} are not valid ({error})"


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield from (info.name for info in attribute.g.output)
            yield from (name for inner in attribute.g.node for name in _reads(inner))


def _in_order(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """The nodes that the outputs need, each after those that it reads. Tools that edit models often lose that order."""
    listed = list(nodes)
    writers = {name: index for index, node in enumerate(listed) for name in node.output if name}
    sources: dict[int, list[int]] = {}
    waiting = [writers[name] for name in outputs if name in writers]
    while waiting:
        if (index := waiting.pop()) not in sources:
            sources[index] = [writers[name] for name in _reads(listed[index]) if writers.get(name, index) != index]
            waiting += sources[index]
    ordered, waiting = [], sorted(sources, reverse=True)
    while waiting:
        if (index := waiting.pop()) < 0:
            ordered.append(listed[~index])
        elif index in sources:
            waiting += [~index, *sources.pop(index)]
    return ordered
