"""The phase of a spectrum, as vocoders compute it."""

from typing import Any

from ..builder import Builder
from ..table import fuses
from ..values import Node, Value
from .matching import source


def _spectrum(part: Value) -> Value | None:
    while (earlier := source(part, "gather", "strided_slice", "transpose", "drop_axes", "reshape")) is not None:
        part = earlier
    return part if part.made_by("dft") else None


@fuses("atan")
def phase(g: Builder, node: Node) -> Any:
    """Exporters write `atan2` as `atan(imaginary / real)`, which is NaN at 0 / 0, where PyTorch gives 0.

    Other runtimes leave rounding noise in an empty bin, and so get by. Our transform leaves an exact zero.
    """
    ratio = node.inputs["x"].made_by("realdiv")
    if (
        not ratio
        or not _spectrum(ratio.operands[0])
        or _spectrum(ratio.operands[0]) is not _spectrum(ratio.operands[1])
    ):
        return None
    imaginary, real = ratio.operands
    return g.op("select_v2", g.op("equal", imaginary, 0) & g.op("equal", real, 0), 0, g.emit("atan", node.inputs["x"]))
