"""The kernel benchmark's results, as tables and a chart in the docs."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from tensorpost_kernels.runtime.machine import cpu, threads

from .kernel_calls import PEERS
from .pages import DOCS, save_chart, table, write_section
from .workloads import ELEMENTWISE, FURTHER, FUSED, HEAVY, MODEL, Workload

_PAGE = DOCS / "speed.md"
_HEADLINE = (ELEMENTWISE, HEAVY, FUSED)
_GROUPS = {
    "all kernels": _HEADLINE,
    "of those, elementwise, casts, select and quantisation": (ELEMENTWISE,),
    "of those, norms, reductions, pooling, convolutions and products": (HEAVY,),
    "of those, the fused `tanh(x * 0.5 + y) * x`": (FUSED,),
    "ResNet-18, batch 1 and batch 8": (MODEL,),
    "further kernels": (FURTHER,),
}


class Row(NamedTuple):
    """`milliseconds` has the median of each contestant that could run the workload."""

    workload: Workload
    milliseconds: dict[str, float]

    @property
    def ratio(self) -> float:
        """How many times as fast as the faster peer we are."""
        return min(self.milliseconds[peer] for peer in PEERS if peer in self.milliseconds) / self.milliseconds["auto"]


def _within(rows: Sequence[Row], sections: Sequence[str]) -> list[Row]:
    return [row for row in rows if row.workload.section in sections]


def summary(rows: Sequence[Row]) -> list[str]:
    lines = [
        [
            name,
            str(len(ratios)),
            f"**{statistics.geometric_mean(ratios):.2f}**",
            f"{min(ratios):.2f}",
            f"{max(ratios):.2f}",
        ]
        for name, sections in _GROUPS.items()
        if (ratios := [row.ratio for row in _within(rows, sections)])
    ]
    return table(["workloads", "rows", "geometric mean", "lowest", "highest"], lines)


def _details(rows: Sequence[Row]) -> list[str]:
    names = list(dict.fromkeys(name for row in rows for name in row.milliseconds))
    headings = ["tensorpost" if name == "auto" else name if name in PEERS else f"our `{name}`" for name in names]
    lines = [
        [
            workload.name,
            workload.size,
            *(f"{times[name]:.3g}" if name in times else "" for name in names),
            f"**{row.ratio:.2f}**",
        ]
        for row in rows
        for workload, times in [row]
    ]
    return table(["workload", "size", *headings, "ratio"], lines)


def _draw(rows: Sequence[Row]) -> None:
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(row.workload.name for row in rows))
    figure = Figure(figsize=(8, 0.26 * len(names) + 1), layout="constrained")
    axes = figure.subplots()
    for part, marker, label in ((0, "o", "friendly size, or batch 1"), (1, "D", "awkward size, or batch 8")):
        axes.plot([row.ratio for row in rows[part::2]], names, marker, markersize=6 - part, label=label)
    axes.axvline(1, color="#57606a", linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(len(names), -1))
    axes.set_xticks([0.8, 1, 1.5, 2, 3, 5, 10], ["0.8", "1", "1.5", "2", "3", "5", "10"])
    axes.minorticks_off()
    axes.grid(color="#eaeef2")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right")
    save_chart(figure, _PAGE.with_suffix(".svg"))


def write(rows: Sequence[Row]) -> None:
    shown = _within(rows, (*_HEADLINE, MODEL))
    write_section(_PAGE, "summary", [*summary(rows), "", f"These ran on {threads()} threads, with {cpu().isa}."])
    write_section(_PAGE, "kernels", _details(shown))
    write_section(_PAGE, "further", _details(_within(rows, [FURTHER])))
    _draw(shown)
