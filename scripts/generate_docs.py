"""Writes the operator pages from the declarations: `python -m scripts.generate_docs`."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorpost_kernels import Formatted, run
from tensorpost_kernels.core.binding import each
from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.dispatch.metadata import describe_operator
from tensorpost_tensors.dtypes import ALL, EVERY, FLOATS, INTEGERS
from tensorpost_tensors.values import spec_of

from .operator_bounds import bound_in_words

DOCS = Path(__file__).parent.parent / "docs"
_NOTICE = "<!-- Written by `python -m scripts.generate_docs`. Edit the operator's declaration instead. -->"
_FAMILIES = {
    "Elementwise": ["arithmetic", "rounding", "integers", "transcendental", "activations", "logic"],
    "Casts and quantisation": ["casts", "quantization", "linear_quantization", "block_quantization"],
    "Products": ["products", "matmul_gradient", "scaled_matmul", "integer_products"],
    "Convolution and pooling": ["conv", "conv_transpose", "pool", "pool_nd"],
    "Reductions, scans and ranking": ["reduce", "scans", "ranking"],
    "Normalisation and softmax": ["norm", "residual_norm", "norm_gradients", "softmax"],
    "Attention and recurrence": ["attention", "rotary", "recurrent"],
    "Shape and layout": ["reshapes", "layout", "views", "pad", "sizes"],
    "Indexing": ["indexing"],
    "Resampling and transforms": ["resize", "sampling", "transforms"],
    "Tensors from attributes": ["generators"],
    "Training and detection": ["optimizers", "detection", "suppression"],
}
_RULES = """\
These rules hold for every operator, unless its page says otherwise.

- Names match whatever their case, underscores and dots: `SelectV2` is `select_v2`, and `X` is `x`.
- No dtype is promoted. Bare numbers take the dtype of the input that they are tied to.
- Arithmetic on float16 and bfloat16 is done in float32 or better, and rounded once, to nearest with ties to even.
  Subnormals are kept, and NaN and infinity are never errors. Integers wrap, and never pass through floats.
- A size may be 0, a rank is at most 32, and a list has at most 4,096 entries.
- Every input may come in any [memory format](formats.md).
- A gradient takes its forward operator's attributes, and computes only the `outputs` asked for.

"Any float" is float64, float32, float16 or bfloat16, and "any integer" is signed or unsigned, of 8 to 64 bits. "Any"
is those and bool. The narrow dtypes are the floats of 8 or 4 bits and the integers of 4 bits."""


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _dtypes(dtypes: Sequence[str]) -> str:
    if set(dtypes) in ({*ALL}, {*EVERY}):
        return "any" if len(dtypes) == len(ALL) else "any, narrow ones too"
    for name, family in (("any integer", INTEGERS), ("any float", FLOATS)):
        if set(family) <= set(dtypes):
            dtypes = [name, *(dtype for dtype in dtypes if dtype not in family)]
    return ", ".join(dtypes)


def _port_rows(described: dict[str, Any]) -> Iterator[list[str]]:
    signatures = described["signatures"]
    earlier: dict[str, list[str]] = {}
    for side in ("inputs", "outputs"):
        for port in described[side]:
            column = [signature[side][port["name"]] for signature in signatures]
            role = {"required": "{}", "optional": "optional {}", "list": "list of {}s"}[port["kind"]].format(side[:-1])
            chosen = all(
                entry["attrs"].get("out_dtype", dtype) == dtype for entry, dtype in zip(signatures, column, strict=True)
            )
            if earlier and chosen and any(entry["attrs"] for entry in signatures):
                yield [f"`{port['name']}`", role, "set by `out_dtype`"]
            else:
                yield [f"`{port['name']}`", role, _tie(column, earlier) or _dtypes(port["dtypes"])]
            earlier[port["name"]] = column


def _tie(column: list[str], earlier: dict[str, list[str]]) -> str | None:
    """How a tensor's dtype follows from an earlier one's, given each one's dtype in every signature."""
    for name, other in earlier.items() if len(set(column)) > 1 else ():
        changed = {(theirs, ours) for theirs, ours in zip(other, column, strict=True) if theirs != ours}
        if not changed:
            return f"that of `{name}`"
        if {ours for _, ours in changed} == {"float32"} and len(set(other)) > 2:
            beside = " or ".join(dtype for dtype in ALL if (dtype, "float32") in changed)
            return f"that of `{name}`, {'or' if set(other) <= set(column) else 'but'} float32 beside {beside}"
    return None


def _attribute_row(attribute: dict[str, Any]) -> list[str]:
    choices = attribute.get("choices", ())
    takes = ", ".join(f'`"{choice}"`' for choice in choices) if 0 < len(choices) < len(ALL) else attribute["type"]
    default = "required" if attribute["required"] else f"`{json.dumps(attribute['default'])}`"
    return [f"`{attribute['name']}`", takes, default]


def _python(mapping: dict[str, Any]) -> str:
    return repr(mapping).replace("'", '"')


def _numbers(values: Any) -> str:
    """Four digits, which every machine agrees on."""
    if isinstance(values, list):
        return f"[{', '.join(map(_numbers, values))}]"
    return f"{values:.4g}" if isinstance(values, float) else str(values)


def _example(operator: Operator) -> str:
    name, example = operator.name, operator.example
    assert example is not None, f"{name} needs an example"
    inputs = {key: value for key, value in example.items() if key in operator.inputs}
    attrs = {key: value for key, value in example.items() if key not in inputs}
    arguments = [f'"{name}"', _python(inputs), *([_python(attrs)] if attrs else [])]
    call = f"run({', '.join(arguments)})"
    if len(call) > 110:
        call = "run(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
    results = []
    for output, value in run(name, inputs, attrs, "numpy").items():
        for index, tensor in enumerate(each(value)):
            label = f"{output}[{index}]" if isinstance(value, list) else output
            layout, data = (f" in {tensor.format}", tensor.data) if isinstance(tensor, Formatted) else ("", tensor)
            results.append(f"{label}: {spec_of(tensor)}{layout} = {_numbers(np.asarray(data).tolist())}\n")
    return f"```python\nfrom tensorpost_kernels import run\n\n{call}\n```\n\n```text\n{''.join(results)}```"


def _page(operator: Operator) -> str:
    described = describe_operator(operator)
    names = {*operator.inputs, *operator.outputs, *operator.attributes}
    spellings = [f"`{other}` for `{name}`" for other, name in operator.spellings.items() if name in names]
    parts = [
        f"# {operator.name}",
        _NOTICE,
        operator.doc,
        _table(["tensor", "role", "dtype"], _port_rows(described)),
        _table(["attribute", "takes", "default"], map(_attribute_row, described["attrs"]))
        if described["attrs"]
        else "",
        f"It also answers to {', '.join(f'`{alias}`' for alias in operator.aliases)}." if operator.aliases else "",
        f"You may write {', '.join(spellings)}." if spellings else "",
        f"To pass a [verdict](../verification.md), a result must {bound_in_words(operator)}.",
        "## Example",
        _example(operator),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def pages() -> dict[Path, str]:
    """Every page, by its path. Operators from plugins have none."""
    by_module: dict[str, list[Operator]] = {}
    for operator in OPERATORS.values():
        package, _, module = operator.reference.function.__module__.rpartition(".")
        if package == "tensorpost_kernels.operators":
            by_module.setdefault(module, []).append(operator)
    index = ["# Operators", _NOTICE, _RULES]
    listed = {module for modules in _FAMILIES.values() for module in modules}
    for title, modules in (
        _FAMILIES | {module.replace("_", " ").capitalize(): [module] for module in by_module if module not in listed}
    ).items():
        family = [operator for module in modules for operator in by_module.get(module, ())]
        rows = [[f"[`{operator.name}`](operators/{operator.name}.md)", operator.summary] for operator in family]
        index += [f"## {title}", _table(["operator", "result"], rows)]
    written = {DOCS / "operators" / f"{op.name}.md": _page(op) for family in by_module.values() for op in family}
    return written | {DOCS / "operators.md": "\n\n".join(index) + "\n"}


if __name__ == "__main__":
    current = pages()
    (DOCS / "operators").mkdir(exist_ok=True)
    for stale in {*(DOCS / "operators").glob("*.md")} - current.keys():
        stale.unlink()
    for path, text in current.items():
        path.write_text(text, "utf-8")
    print(f"Wrote {len(current)} pages.", file=sys.stderr)
