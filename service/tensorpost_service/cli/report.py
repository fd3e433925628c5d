"""The verdicts as one HTML page that needs no script and no network."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from .display import VERDICT_COLUMNS, Verdicts, tally, verdict_rows

_MOST_DETAILED = 40
_WIDTH = 480

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2026; --faint: #5d6673; --paper: #fff; --panel: #edf0f4;
  --bad: #c8321e; --good: #2b6cb0; --warn: #8a5a00 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ee; --faint: #9aa4b2; --paper: #14171c; --panel: #262b34;
  --bad: #ff7a66; --good: #6fb1f5; --warn: #e5b25d } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 66rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1, h2, h3, p { margin: .4rem 0 } h2 { font-size: 1.15rem } h3 { font-size: 1rem; margin-top: 1rem }
section { border-top: 1px solid var(--panel); margin-top: 2rem; padding-top: 1rem }
a { color: inherit } .FAIL, .pattern { color: var(--bad); font-weight: 600 } .warning { color: var(--warn) }
.call, figcaption, th { color: var(--faint); font-size: .85rem; font-weight: 400 }
.scroll { overflow: auto; margin: .8rem 0 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .1rem 1.6rem .1rem 0; white-space: nowrap }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem; align-items: flex-start }
figure { margin: .6rem 0; width: 480px; max-width: 100% } svg { display: block; width: 100%; margin-top: .3rem }
rect { fill: var(--bad); shape-rendering: crispEdges }
rect.ground { fill: var(--panel) } rect.passed { fill: var(--good) }
text { fill: var(--faint); font-size: 11px }
"""


def render(verdicts: Verdicts) -> str:
    """Failures come first, each with its maps. Passing cases get details only if there is just one case."""
    ordered = sorted(verdicts, key=lambda verdict: verdict["passed"])
    detailed = [verdict for verdict in ordered if not verdict["passed"] or len(ordered) == 1][:_MOST_DETAILED]
    rows = [
        [
            _link(name, index, index < len(detailed)),
            escape(output),
            f'<span class="{word}">{word}</span>',
            *map(escape, figures),
        ]
        for index, verdict in enumerate(ordered)
        for name, output, word, *figures in verdict_rows(verdict)
    ]
    warnings = [f"{verdict['name']}: {text}" for verdict in ordered[len(detailed) :] for text in verdict["warnings"]]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{tally(verdicts)}: tensorpost</title><style>{_STYLE}</style><h1>{tally(verdicts)}</h1>"
        + _table(VERDICT_COLUMNS, rows)
        + _paragraphs("warning", warnings)
        + "".join(_case(index, verdict) for index, verdict in enumerate(detailed))
        + "</html>\n"
    )


def _link(name: str, index: int, linked: bool) -> str:
    return f'<a href="#case-{index}">{escape(name)}</a>' if linked else escape(name)


def _paragraphs(style: str, texts: Iterable[str | None]) -> str:
    return "".join(f'<p class="{style}">{escape(text)}</p>' for text in texts if text)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{column}</th>" for column in columns)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="scroll"><table><tr>{head}</tr>{body}</table></div>'


def _case(index: int, verdict: Mapping[str, Any]) -> str:
    outputs = "".join(_output(name, output) for name, output in verdict["outputs"].items())
    return (
        f'<section id="case-{index}"><h2>{escape(verdict["name"])}</h2>'
        + _paragraphs("call", [verdict.get("call")])
        + _paragraphs("warning", verdict["warnings"])
        + (outputs or _paragraphs("pattern", [verdict["explanation"]]))
        + "</section>"
    )


def _output(name: str, output: Mapping[str, Any]) -> str:
    page = f"<h3>{escape(name)}: {output['mismatches']} of {output['elements']} elements are wrong</h3>"
    page += _paragraphs("pattern", [output["pattern"] and f"Pattern: {output['pattern']}.", *output["findings"]])
    if maps := output.get("maps"):
        page += f'<div class="figures">{_map(maps)}{_histogram(maps)}</div>'
    rows = [
        [
            escape(f"piece {entry['piece']}, " if "piece" in entry else "") + escape(str(entry["index"])),
            escape(str("" if entry["offset"] is None else entry["offset"])),
            *(
                escape(f"{entry[key]:.9g}" if isinstance(entry[key], float) else str(entry[key]))
                for key in ("got", "wanted")
            ),
            f"{entry['bound']:.3g}",
        ]
        for entry in output["worst"]
    ]
    return page + (_table(["worst elements", "offset", "got", "wanted", "bound"], rows) if rows else "")


def _cells(grid: Sequence[Sequence[float]], height: int, label: str) -> str:
    """Even one failure among many shows clearly."""
    cells = "".join(
        f'<rect x="{x}" y="{y}" width="1" height="1" opacity="{0.35 + 0.65 * share:.2f}"/>'
        for y, row in enumerate(grid)
        for x, share in enumerate(row)
        if share
    )
    return (
        f'<svg role="img" aria-label="{label}" height="{height}" viewBox="0 0 {len(grid[0])} {len(grid)}" '
        f'preserveAspectRatio="none"><rect class="ground" width="100%" height="100%"/>{cells}</svg>'
    )


def _map(maps: Mapping[str, Any]) -> str:
    grid = maps["grid"]
    ranges = [f"axis {axis} (0 to {extent - 1})" for axis, extent in enumerate(maps["shape"])]
    *down, across = (ranges[axis] for axis in maps["axes"])
    caption = f"Errors in red: {across} across" + "".join(f", {axis} down" for axis in down)
    height = min(max(_WIDTH * len(grid) // len(grid[0]), 40), 220) if down else 40
    strips = "".join(
        f'<p class="call">Along {ranges[axis]}</p>{_cells([profile], 14, ranges[axis])}'
        for axis, profile in enumerate(maps["profiles"])
        if axis not in maps["axes"] and len(profile) > 1
    )
    return f"<figure><figcaption>{caption}</figcaption>{_cells(grid, height, 'map of errors')}{strips}</figure>"


def _histogram(maps: Mapping[str, Any]) -> str:
    labels = [
        *(
            f"{edge:g}" if edge < 1024 else f"{edge >> 10}k" if edge < 2**20 else f"{edge >> 20}M"
            for edge in maps["ulp_edges"]
        ),
        "∞",
    ]
    step, base = _WIDTH / len(labels), 150
    scale = (base - 16) / math.log1p(max(*maps["passed"], *maps["failed"]))
    bars = []
    for index, (label, *counts) in enumerate(zip(labels, maps["passed"], maps["failed"], strict=True)):
        present = [(kind, count) for kind, count in zip(("passed", "failed"), counts, strict=True) if count]
        for place, (kind, count) in enumerate(present):
            width, height = (step - 4) / len(present), math.log1p(count) * scale
            left = index * step + 2 + place * width
            box = f'x="{left:.1f}" y="{base - height:.1f}" width="{width:.1f}" height="{height:.1f}"'
            bars.append(f'<rect class="{kind}" {box}><title>{count} {kind}</title></rect>')
        middle = f'x="{(index + 0.5) * step:.1f}" text-anchor="middle"'
        bars.append(f'<text {middle} y="{base + 15}">{label}</text>')
        if present:
            bars.append(f'<text {middle} y="{base - math.log1p(max(counts)) * scale - 4:.1f}">{sum(counts)}</text>')
    return (
        "<figure><figcaption>Elements by error, up to this many ULP: blue pass, red fail (log scale)</figcaption>"
        f'<svg role="img" aria-label="histogram of errors" viewBox="0 0 {_WIDTH} {base + 20}">'
        f'<rect class="ground" y="{base}" width="100%" height="1"/>{"".join(bars)}</svg></figure>'
    )
