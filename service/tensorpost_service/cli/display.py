"""What the offline commands print. Names are shown as text, never read as markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.reports import VERDICT_COLUMNS, Verdicts, tally, verdict_rows
from tensorpost_tensors.values import Formatted, spec_of

from .tensor_files import flattened

_EXPLAINED = 3


def print_json(document: object) -> None:
    for piece in json_codec.encode(document):
        print(piece.decode(), end="")
    print()


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell), {"FAIL": "bold red", "pass": "green"}.get(str(cell), "")) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def print_operator(operator: Mapping[str, Any]) -> None:
    print(", ".join([operator["name"], *operator["aliases"]]), operator["description"], "", sep="\n\n", end="")
    ports = [(side[:-1], port) for side in ("inputs", "outputs") for port in operator[side]]
    rows = [(side, port["name"], " ".join(port["dtypes"]), port["kind"]) for side, port in ports]
    for attr in operator["attrs"]:
        default = "required" if attr["required"] else b"".join(json_codec.encode(attr["default"])).decode()
        rows.append(("attribute", attr["name"], " ".join(attr.get("choices", [attr["type"]])), default))
    print_table(["", "name", "takes", "kind or default"], rows)
    print("\nBack ends:", ", ".join(kernel["backend"] for kernel in operator["kernels"]))


def print_tensors(tensors: Mapping[str, Any]) -> None:
    for name, tensor in flattened(tensors):
        laid_out = isinstance(tensor, Formatted)
        print(f"{name}: {spec_of(tensor)}" + (f" in {tensor.format}" if laid_out else ""))
        print(np.array2string(tensor.data if laid_out else tensor, separator=", "))
        for key in ("indices", "pointers") if laid_out else ():
            if (positions := getattr(tensor, key)) is not None:
                print(f"{key}: {positions}")


def print_verdicts(verdicts: Verdicts) -> None:
    print_table(VERDICT_COLUMNS, [row for verdict in verdicts for row in verdict_rows(verdict)])
    failed = [verdict for verdict in verdicts if not verdict["passed"]]
    for verdict in failed[:_EXPLAINED]:
        print(f"\n{verdict['name']} {verdict.get('call', '')}".rstrip(), verdict["explanation"], sep="\n")
    if len(failed) > _EXPLAINED:
        print(f"\n--report or --json explains the other {len(failed) - _EXPLAINED} too.")
    print()
    for verdict in verdicts:
        for warning in verdict["warnings"] if verdict["passed"] else ():
            print(f"warning, {verdict['name']}: {warning}")
    print(f"{tally(verdicts)}.")
