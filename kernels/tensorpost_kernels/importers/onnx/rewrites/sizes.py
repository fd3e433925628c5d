"""Following sizes through the small integer tensors that hold them, so that most of their arithmetic disappears."""

from typing import Any

import numpy as np

from ....core.reference import run_reference
from ..builder import Builder
from ..inference import bound
from ..table import rewrites
from ..values import MAX_ENTRIES, Extent, Node, Size, Value

_HOLDERS = ("int64", "int32")


def _array(value: Value) -> Any:
    return np.array(value.entries(), object).reshape(value.sizes)


def _hold_sizes(values: list[Value]) -> bool:
    """Whether all are a few whole numbers, and some are known to follow from shapes."""
    return any(value.elements is not None for value in values) and all(
        value.dtype in _HOLDERS and value.is_few for value in values
    )


@rewrites("shape")
def shape(g: Builder, node: Node) -> Value | None:
    dims = node.inputs["x"].dims
    return None if dims is None else g.sizes(dims[node.attr("start") : node.attr("end")])


@rewrites("cast")
def cast(g: Builder, node: Node) -> Any:
    x, dtype = node.inputs["x"], node.attrs["out_dtype"]
    if dtype not in _HOLDERS or not _hold_sizes([x]):
        return None
    if dtype == "int64":
        return g.sizes(_array(x))
    # No axis is too long for int32, but a bound that means "to the end" may be.
    result = g.emit("cast", x, out_dtype=dtype)
    if all(entry.natural if isinstance(entry, Size) else abs(entry) < 2**31 for entry in x.entries()):
        result.elements = x.entries()
    return result


@rewrites("gather", "strided_slice", "concat", "reshape", "unsqueeze", "drop_axes", "transpose", "expand", "select_v2")
def moved(g: Builder, node: Node) -> Value | None:
    """The operator itself moves a number that stands for each entry."""
    steering = {port: node.inputs[port].constant for port in ("index", "condition") if port in node.inputs}
    ports = {port: values for port, values in node.inputs.items() if port not in steering}
    data = node.operands if isinstance(ports.get("x"), list) else list(ports.values())
    is_new_shape = node.operator.name == "concat" and all(x.dtype == "int64" and x.is_few and x.rank == 1 for x in data)
    if not (_hold_sizes(data) or is_new_shape) or any(array is None for array in steering.values()):
        return None
    if not node.is_plain or (call := bound(node)) is None or call.results[0].size > MAX_ENTRIES:
        return None
    table: list[Extent] = []

    def numbered(value: Value) -> Any:
        table.extend(entries := value.entries())
        return np.arange(len(table) - len(entries), len(table), dtype=value.dtype).reshape(value.sizes)

    numbers = {port: list(map(numbered, x)) if isinstance(x, list) else numbered(x) for port, x in ports.items()}
    [places] = run_reference(call, numbers | steering).values()
    return g.sizes(np.array(table, object)[places]).cast(data[0].dtype)


@rewrites("add", "sub", "mul", "div", "mod", "maximum", "minimum")
def arithmetic(g: Builder, node: Node) -> Value | None:
    """Entry by entry, so that equal sizes give equal results wherever they stand."""
    if not _hold_sizes(node.operands) or node.operands[0].dtype != "int64":
        return None
    pairs = np.broadcast(*map(_array, node.operands))
    if pairs.size > MAX_ENTRIES:
        return None
    return g.sizes(np.array([_combined(g, node, *pair) for pair in pairs], object).reshape(pairs.shape))


def _combined(g: Builder, node: Node, x: Any, y: Any) -> Any:
    name = node.operator.name
    if name in ("add", "mul") and repr(x) > repr(y):
        x, y = y, x
    if y == {"add": 0, "sub": 0, "mul": 1, "div": 1}.get(name):
        return x
    if x == {"add": 0, "mul": 1}.get(name):
        return y
    if name == "sub" and x == y:
        return 0
    [result] = g.emit(name, g.sizes([x]), g.sizes([y]), **node.attrs).entries()
    if isinstance(result, Size) and name != "sub":
        result.natural = (any if name == "maximum" else all)(map(_is_natural, (x, y)))
    return result


def _is_natural(entry: Extent) -> bool:
    return entry.natural if isinstance(entry, Size) else entry >= 0


@rewrites("equal")
def equal(g: Builder, node: Node) -> Value | None:
    """Exporters compare sizes with -1 to find those that Expand keeps."""
    if not _hold_sizes(node.operands):
        return None
    pairs = np.broadcast(*map(_array, node.operands))
    answers = [_equal(*pair) for pair in pairs]
    return None if None in answers else g.constant(np.array(answers, bool).reshape(pairs.shape))


def _equal(x: Any, y: Any) -> bool | None:
    if x == y or not (isinstance(x, Size) or isinstance(y, Size)):
        return bool(x == y)
    return False if any(_is_natural(a) and isinstance(b, int) and b < 0 for a, b in ((x, y), (y, x))) else None


@rewrites("arange")
def arange(g: Builder, node: Node) -> Any:
    """Its shape rule needs numbers, but a count from 0 has as many entries as its end says."""
    stop = node.attrs["stop"]
    counts = isinstance(stop, Size) and stop.natural and (node.attr("start"), node.attr("step")) == (0, 1)
    return g.emit("arange", **node.attrs).shaped([stop if counts else None])
