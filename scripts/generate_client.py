"""Write both clients' typed methods from the registry: `python scripts/generate_client.py`."""

import json
import keyword
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tensorpost_kernels  # noqa: F401  (registers the operators)
from tensorpost_kernels.core.attributes import Attribute
from tensorpost_kernels.core.declaration import Operator, Port
from tensorpost_kernels.core.registry import BUILT_IN
from tensorpost_tensors.dtypes import TABLE, Traits

FOLDER = Path(__file__).parents[1] / "clients/python/tensorpost/_generated"
TYPESCRIPT_FOLDER = Path(__file__).parents[1] / "clients/typescript/src"
NOTICE = "Written by scripts/generate_client.py. Change the operator's declaration, not this file.\n"
OPERATORS = [operator for _, operator in sorted(BUILT_IN.items())]
WIDTH = 120

ATTRIBUTE_TYPES = {"string": "str", "number": "float", "dtype": "DTypeLike", "dim": "int"}
LIST_LENGTHS = {"split": "num or len(sections)"}
"""How many tensors each list output holds, which the builder must know without a shape rule."""

RESULTS_HEAD = '''"""What operators with several outputs return. An output that was not asked for is None."""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
'''
OPS_HEAD = '''"""{form.doc}"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

{form.imports}
from . import results


class {form.name}:
    """{form.doc}"""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call
'''
CLIENT_IMPORTS = """from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.values import Formatted

from .._documents import DTypeLike, TensorLike"""
BUILDER_IMPORTS = """from .._documents import DTypeLike, TensorLike
from .._value import Value"""


@dataclass(frozen=True)
class Form:
    """One of the three classes that have a method for each operator."""

    name: str
    doc: str
    imports: str = CLIENT_IMPORTS
    awaits: bool = False
    builds: bool = False


FORMS = {
    "ops.py": Form("Ops", "Each operator, run on the server."),
    "async_ops.py": Form("AsyncOps", "Each operator, run on the server and awaited.", awaits=True),
    "program_ops.py": Form("ProgramOps", "Each operator, added to a program as a node.", BUILDER_IMPORTS, builds=True),
}


def generate() -> dict[str, str]:
    """The text of each Python file."""
    files = {
        "__init__.py": '"""Typed methods for the operators."""\n',
        "results.py": RESULTS_HEAD + "".join(result_class(each) for each in OPERATORS if len(each.outputs) > 1),
    }
    for name, form in FORMS.items():
        files[name] = OPS_HEAD.format(form=form) + "".join(method(operator, form) for operator in OPERATORS)
    return {name: f"# {NOTICE}{text}" for name, text in files.items()}


def result_class(operator: Operator) -> str:
    """An output named `count` or `index` hides a method of the tuple, which mypy objects to."""
    fields = "".join(
        f"    {name}: {port_type(port, 'T', 'list')}{'  # type: ignore[assignment]' * hasattr(tuple, name)}\n"
        for name, port in operator.outputs.items()
    )
    return f"\n\nclass {result_name(operator)}(NamedTuple, Generic[T]):\n{fields}"


def result_name(operator: Operator) -> str:
    return "".join(word.capitalize() for word in operator.name.split("_"))


def method(operator: Operator, form: Form) -> str:
    output = "Value" if form.builds else "Array | Formatted" if operator.format_attribute else "Array"
    (first, port), *others = operator.outputs.items()
    returns = f"results.{result_name(operator)}[{output}]" if others else port_type(port, output, "list")
    opening = f"{'async ' * form.awaits}def {identifier(operator.name)}("
    lines = wrapped(opening, list(parameters(operator, form)), f") -> {returns}:", 4)
    lines += textwrap.indent(docstring(operator), " " * 8).splitlines()
    lines += wrapped(f"got = {'await ' * form.awaits}self._call(", list(arguments(operator, form)), ")", 8)
    if others:
        values = [f'got.get("{name}")' for name in operator.outputs]
        lines += wrapped(f"return results.{result_name(operator)}(", values, ")", 8)
    else:
        lines.append(f'        return got["{first}"]')
    return "\n" + "\n".join(lines) + "\n"


def docstring(operator: Operator) -> str:
    text = operator.doc.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'"""{text}\n"""' if "\n" in text or text.endswith('"') else f'"""{text}"""'


def parameters(operator: Operator, form: Form) -> Iterator[str]:
    yield "self"
    ports = list(operator.inputs.values())
    for index, port in enumerate(ports):
        can_be_left_out = all(later.kind == "optional" for later in ports[index:])
        kind = port_type(port, "Value | TensorLike" if form.builds else "TensorLike", "Sequence")
        yield f"{identifier(port.name)}: {kind}" + " = None" * can_be_left_out
    yield "*"
    for name, attribute in operator.attributes.items():
        default = "" if attribute.required else f" = {literal(attribute.default)}"
        yield f"{identifier(name)}: {attribute_type(attribute, operator, form)}{default}"
    if form.builds:
        yield "name: str | None = None"
    else:
        yield 'backend: str = "auto"'
        if len(operator.outputs) > 1:
            yield "outputs: Sequence[str] | None = None"


def arguments(operator: Operator, form: Form) -> Iterator[str]:
    yield literal(operator.name)
    for names in (operator.inputs, operator.attributes):
        yield "{" + ", ".join(f'"{name}": {identifier(name)}' for name in names) + "}"
    if form.builds:
        lengths = {name: port.kind == "list" and LIST_LENGTHS[operator.name] for name, port in operator.outputs.items()}
        yield "{" + ", ".join(f'"{name}": {length or None}' for name, length in lengths.items()) + "}"
        yield "name"
    else:
        yield from ["backend", "outputs"] if len(operator.outputs) > 1 else ["backend"]


def port_type(port: Port, item: str, container: str) -> str:
    return {"required": item, "optional": f"{item} | None", "list": f"{container}[{item}]"}[port.kind]


def attribute_type(attribute: Attribute, operator: Operator, form: Form) -> str:
    kind = attribute.type.removesuffix("[]")
    item = "int | str" if kind == "dim" and form.builds else ATTRIBUTE_TYPES.get(kind, kind)
    if attribute.choices and kind == "string":
        item = f"Literal[{', '.join(map(literal, attribute.choices))}]"
    fed = " | Value" * (form.builds and attribute.name not in LIST_LENGTHS.get(operator.name, ""))
    whole = f"Sequence[{item}{fed}]" if attribute.type.endswith("[]") else item
    return whole + fed + " | None" * (attribute.default is None)


def identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def literal(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return json.dumps(value) if isinstance(value, str) else repr(value)


def wrapped(opening: str, items: list[str], closing: str, indent: int) -> list[str]:
    """A call or a signature on one line if it fits, and otherwise with one item a line."""
    lines = [f"{opening}{', '.join(items)}{closing}"]
    if indent + len(lines[0]) > WIDTH:
        lines = [opening, *(f"    {item}," for item in items), closing]
    return [" " * indent + line for line in lines]


TYPESCRIPT_HEAD = """
import type { OperatorOptions } from "./documents.js";
import type { DType, Inputs, Tensor, TensorLike } from "./tensors.js";

type Int = number | bigint;
type Call = <O>(op: string, inputs: Inputs, options?: OperatorOptions & { outputs?: readonly string[] }) => Promise<O>;

/** Each operator, run on the server. Its attributes and optional inputs go in the last argument. */
export class Ops {
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
  }
"""
TYPESCRIPT_TYPES = {"bool": "boolean", "float": "number", "string": "string", "dtype": "DType"}


def generate_typescript() -> dict[str, str]:
    """The text of each TypeScript file."""
    arrays = "".join(f"  {name}: {array_class(traits)},\n" for name, traits in TABLE.items())
    files = {
        "generated-dtypes.ts": f"\n/** The class that holds each dtype. */\nexport const ARRAYS = {{\n{arrays}}};\n",
        "generated-ops.ts": TYPESCRIPT_HEAD + "".join(map(typescript_method, OPERATORS)) + "}\n",
    }
    return {name: f"// {NOTICE}{text}" for name, text in files.items()}


def array_class(traits: Traits) -> str:
    """A dtype that JavaScript lacks is held as its bits."""
    if traits.kind == "float" and traits.bits >= 32:
        return f"Float{traits.bits}Array"
    sign = "Int" if traits.kind == "int" and traits.bits >= 8 else "Uint"
    return f"{'Big' * (traits.bits == 64)}{sign}{max(traits.bits, 8)}Array"


def typescript_method(operator: Operator) -> str:
    positional = [port for port in operator.inputs.values() if port.kind != "optional"]
    optional = [port.name for port in operator.inputs.values() if port.kind == "optional"]
    options = [f"{name}?: TensorLike" for name in optional] + list(map(typescript_option, operator.attributes.values()))
    outputs = {name: "Tensor[]" if port.kind == "list" else "Tensor" for name, port in operator.outputs.items()}
    (first, returns), *others = outputs.items()
    got = braced(
        [f"{name}{'?' * (operator.outputs[name].kind == 'optional')}: {kind}" for name, kind in outputs.items()]
    )
    if others:
        options.append(f"outputs?: readonly ({' | '.join(map(literal, outputs))})[]")
    kind = "OperatorOptions" + (f" & {braced(options)}" if options else "")
    default = "" if any(attribute.required for attribute in operator.attributes.values()) else " = {}"
    given = [f"{port.name}: {'readonly TensorLike[]' if port.kind == 'list' else 'TensorLike'}" for port in positional]
    call = f'this.#call<{got}>("{operator.name}", {braced(list(operator.inputs))}, {"rest" if optional else "options"})'
    signature = ", ".join([*given, f"options: {kind}{default}"])
    lines = [
        "/**",
        *(f" * {line}".rstrip() for line in operator.doc.replace("*/", "*\\/").splitlines()),
        " */",
        f"async {operator.name}({signature}): Promise<{got if others else returns}> {{",
        *([f"  const {braced([*optional, '...rest'])} = options;"] if optional else []),
        f"  return {call};" if others else f"  return (await {call}).{first};",
        "}",
    ]
    return "\n" + "".join(f"  {line}\n" for line in lines)


def typescript_option(attribute: Attribute) -> str:
    kind = attribute.type.removesuffix("[]")
    item = " | ".join(map(literal, attribute.choices)) or TYPESCRIPT_TYPES.get(kind, "Int")
    item = TYPESCRIPT_TYPES[kind] if kind == "dtype" else item
    return (
        f"{attribute.name}{'?' * (not attribute.required)}: {item if kind == attribute.type else f'readonly {item}[]'}"
    )


def braced(items: list[str]) -> str:
    return f"{{ {', '.join(items)} }}"


if __name__ == "__main__":
    for folder, sources in {FOLDER: generate(), TYPESCRIPT_FOLDER: generate_typescript()}.items():
        for file_name, source in sources.items():
            (folder / file_name).write_text(source, encoding="utf-8")
