"""The graph that translations add nodes to. Each node is folded, merged with its equal or rewritten as it comes."""

import contextlib
import math
from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from tensorpost_tensors.dims import Spec, Symbol, size
from tensorpost_tensors.dtypes import NAMES, Array, DType, convert
from tensorpost_tensors.errors import InvalidRequest, TooLarge

from ...core.binding import Call, each
from ...core.reference import run_reference
from ...core.registry import BUILT_IN
from ...runtime.jobs import checkpoint
from .inference import attrs_key, bound, output_dtype, simplest
from .table import FUSIONS, REWRITES
from .values import Extent, Node, Refusal, Size, Value, sizes_in

MAX_BUILT = 250_000
"""Of nodes, dead ones included. A few nested functions can stand for any number."""
_FOLDED_BYTES, _FOLDED_WORK = 2**18, 2**22  # of one node. Larger ones are left to the program, which is admitted.
_ALL_FOLDED_BYTES, _ALL_FOLDED_WORK = 2**28, 2**32
_MERGED_BYTES = 4096


class Builder:
    """`opset`, `wanted` and `origin` describe the ONNX node that is being translated."""

    def __init__(self, max_bytes: int | None = None, max_work: float | None = None, *, fuse: bool = True) -> None:
        self._tables = [REWRITES, FUSIONS] if fuse else [REWRITES]
        self.opset = 0
        self.wanted: list[bool] = []
        """For each output of the node, whether it has a name."""
        self.origin = ""
        self.nodes: list[Node] = []
        self.when: Value | None = None
        self._named: dict[str, Size] = {}
        self._seen: ChainMap[Hashable, Any] = ChainMap()  # a map for each branch that is open
        self._bytes_left = min(max_bytes or math.inf, _ALL_FOLDED_BYTES)
        self._work_left = min(max_work or math.inf, _ALL_FOLDED_WORK)
        self._built = 0

    def close(self) -> None:
        """Values, nodes and sizes refer to each other, and would hold the weights until a garbage collection."""
        for node in self.nodes:
            node.inputs, node.outputs, node.attrs, node.fed = {}, {}, {}, {}
        self.nodes, self._named, self._seen = [], {}, ChainMap()

    def count(self) -> None:
        """Note one more step of work."""
        checkpoint()
        self._built += 1
        if self._built > MAX_BUILT:
            raise TooLarge(f"the model expands to more than {MAX_BUILT} nodes.")

    def constant(self, data: Any, dtype: DType | None = None) -> Value:
        """Without a dtype, Python's floats are float32."""
        array = np.asarray(data)
        if dtype is None and array.dtype == np.float64 and not isinstance(data, np.ndarray | np.generic):
            dtype = "float32"
        array = convert(array, dtype) if dtype else array
        value = Value(self, NAMES[array.dtype], array.shape, array, fixed=True)
        key = id(array) if array.nbytes > _MERGED_BYTES else (value.dtype, array.shape, array.tobytes())
        return self._seen.setdefault(key, value)  # type: ignore[no-any-return]

    def placeholder(self, name: str, dtype: DType, shape: list[int | str | None]) -> Value:
        value = Value(self, dtype, name=name)
        for axis, dim in enumerate(shape):
            if isinstance(dim, str):
                self._named.setdefault(dim, Size(dim, value, axis, is_axis=True, natural=True))
        return value.shaped([self._named[dim] if isinstance(dim, str) else dim for dim in shape])

    def size_of(self, value: Value, axis: int) -> Size:
        """A new size: that of an axis, or for `~index` that element."""
        name = f"?{len(self._named)}"
        self._named[name] = Size(name, value, max(axis, ~axis), is_axis=axis >= 0, natural=axis >= 0)
        return self._named[name]

    def sizes(self, sizes: Any) -> Value:
        """One `Extent`, or a sequence of them, as an int64 tensor. Equal sizes always give the same value."""
        elements = np.array(sizes, object)
        if not any(isinstance(entry, Size) for entry in elements.flat):
            return self.constant(elements.astype(np.int64))
        if (key := (elements.shape, *elements.flat)) not in self._seen:
            if elements.ndim != 1:
                value = self.emit("reshape", self.sizes(elements.ravel()), shape=elements.shape)
            elif elements.size > 1:
                value = self.emit("concat", [self.sizes([entry]) for entry in elements])
            else:
                value = self._vector_of(elements[0])
            value.elements, self._seen[key] = list(elements.flat), value
        return self._seen[key]  # type: ignore[no-any-return]

    def _vector_of(self, size: Size) -> Any:
        value = size.source
        if size.is_axis:
            return self.emit("shape", value, start=size.index, end=size.index + 1)
        if value.rank != 1:
            value = self.emit("reshape", value, shape=[-1])
        if value.shape != (1,):
            value = self.emit("gather", value, [size.index])
        return value if value.dtype == "int64" else self.emit("cast", value, out_dtype="int64")

    def op(self, name: str, /, *inputs: Any, **attrs: Any) -> Any:
        """Add a call of one of our operators, and return its output, or a tuple if it declares several.

        An input is a value, a list of them for a list, None, or numbers or sizes, which take the dtype of the inputs
        that they are tied to. An attribute may be a value or hold sizes, and None stands for its default.
        """
        node = self._node(name, inputs, attrs)
        if not node.is_plain or any(value.constant is None for value in node.operands):
            for rule in (rule for table in self._tables for rule in table.get(name, ())):
                if (simpler := rule(self, node)) is not None:
                    return simpler
        return self._add(node)

    def emit(self, name: str, /, *inputs: Any, **attrs: Any) -> Any:
        """As `op`, but without rewriting."""
        return self._add(self._node(name, inputs, attrs))

    def either(self, choices: Mapping[Value, Value]) -> Value:
        """Of two values, each under its own flag, the one whose flag is true."""
        first, second = choices.values()
        merged = Value(self, first.dtype)
        if first.dims is not None and second.dims is not None and first.rank == second.rank:
            merged.shaped([one if one == other else None for one, other in zip(first.dims, second.dims, strict=True)])
        for flag, value in choices.items():
            self.nodes.append(Node(BUILT_IN["reorder"], {"x": value}, {}, {"out": merged}, self.origin, flag))
        return merged

    @contextlib.contextmanager
    def only_if(self, flag: Value) -> Iterator[None]:
        """Nodes that are added inside run only if `flag` is true."""
        outer = self.when, self._seen
        self.when, self._seen = flag, self._seen.new_child()
        try:
            yield
        finally:
            self.when, self._seen = outer

    def _node(self, name: str, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Node:
        self.count()
        operator = BUILT_IN[name]
        given = dict(zip(operator.inputs, inputs, strict=False))
        given |= {port: attrs.pop(port) for port in operator.inputs if port in attrs}
        is_list = {port: operator.inputs[port].kind == "list" for port in given}
        listed = {port: list(item) if is_list[port] else [item] for port, item in given.items() if item is not None}
        tied = {
            operator.inputs[port].dtype: item.dtype
            for port, items in listed.items()
            for item in items
            if isinstance(item, Value)
        }
        wired = {}
        for port, items in listed.items():
            values = [self._value(item, tied.get(operator.inputs[port].dtype)) for item in items]
            wired[port] = values if is_list[port] else values[0]
        plain = {key: simplest(operator.attributes[key], attr) for key, attr in attrs.items() if attr is not None}
        return Node(operator, wired, plain, name=self.origin, when=self.when)

    def _value(self, item: Any, dtype: DType | None) -> Value:
        if isinstance(item, Value):
            return item
        if sizes_in(item):
            return self.sizes(item).cast(dtype or "int64")
        return self.constant(item, dtype)

    def _add(self, node: Node) -> Any:
        key = (node.operator, attrs_key(node), *node.inputs, *node.operands)
        if key not in self._seen:
            self._seen[key] = self._outputs(node)
        results = [self._seen[key].get(port) for port in node.operator.outputs]
        return tuple(results) if len(results) > 1 else results[0]

    def _outputs(self, node: Node) -> dict[str, Any]:
        # No shape rule reads data, so calls that look alike give equal sizes, even where those are not known.
        like = (node.operator, attrs_key(node), *node.inputs, *((value.dtype, value.dims) for value in node.operands))
        call, earlier = self._seen.get(like) or (bound(node), None)
        if call and node.is_plain and (folded := self._folded(node, call)):
            return folded
        fixed = node.is_plain and all(value.fixed for value in node.operands)
        for port in call.outputs if call else node.operator.outputs:
            is_list = node.operator.outputs[port].kind == "list"
            if is_list and not call:
                raise Refusal("the number of its outputs is known only when the model runs")
            dtypes = [spec.dtype for spec in each(call.outputs[port])] if call else [output_dtype(node, port)]
            values = [Value(self, dtype, node=node, fixed=fixed) for dtype in dtypes]
            node.outputs[port] = values if is_list else values[0]
        if call:
            shapes = earlier or [self._extents(spec) for spec in call.results]
            shapes = [value.shaped(shape).shape for value, shape in zip(node.results, shapes, strict=True)]
            self._seen[like] = call, shapes
        self._feed(node)
        self.nodes.append(node)
        return node.outputs

    def _extents(self, spec: Spec) -> list[Extent | None]:
        """A rule passes a name on as if it were a size, but one that may be negative could stand for another."""
        dims = [self._named.get(dim.name or "?") if isinstance(dim, Symbol) else dim for dim in spec.shape]
        return [None if isinstance(dim, Size) and not dim.natural else dim for dim in dims]

    def _feed(self, node: Node) -> None:
        for key, attr in node.attrs.items():
            takes_names = node.operator.attributes[key].type.startswith("dim")
            if isinstance(attr, Value):
                node.fed[key] = attr
            elif any(not (takes_names and size.is_named) for size in sizes_in(attr)):
                node.fed[key] = self.sizes(attr)

    def _folded(self, node: Node, call: Call) -> dict[str, Any] | None:
        if any(value.constant is None for value in node.operands) or isinstance(call.work, Symbol):
            return None
        nbytes = sum(size(spec.nbytes) for spec in call.results)
        if nbytes > min(_FOLDED_BYTES, self._bytes_left) or call.work > min(_FOLDED_WORK, self._work_left):
            return None
        self._bytes_left, self._work_left = self._bytes_left - nbytes, self._work_left - call.work
        try:
            results = run_reference(call, {port: _mapped(values, _array) for port, values in node.inputs.items()})
        except InvalidRequest:
            if self.when is None:
                raise
            return None  # The branch may never run.
        outputs = {port: _mapped(arrays, self.constant) for port, arrays in results.items()}
        if node.operator.name == "dequantize_linear":  # a product may still want the codes
            outputs["out"].folded_from = node
        return outputs


def _array(value: Value) -> Array | None:
    return value.constant


def _mapped(items: Any, function: Any) -> Any:
    return [function(item) for item in items] if isinstance(items, list) else function(items)
