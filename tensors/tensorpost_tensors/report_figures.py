"""The report's drawings, in SVG: a map of where the errors lie, and a histogram of their sizes."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_WIDTH, _LEFT, _RIGHT = 480, 40, 16
_LONGEST, _SHORTEST, _TALLEST = _WIDTH - _LEFT - _RIGHT, 28, 340
_SHADES = 4


def _ticks(extent: int, length: float, spacing: int) -> Iterator[tuple[int, float]]:
    """Indices at a power of two apart, where tiles end, each with its place along an axis of this length."""
    step = 1 << max(math.ceil(extent * spacing / length) - 1, 0).bit_length()
    middle = 0.5 if step == 1 else 0
    return ((index, (index + middle) / extent * length) for index in range(0, extent + (step > 1), step))


def _cells(failed: Sequence[Sequence[float]], used: Sequence[Sequence[float]]) -> Iterator[str]:
    """Even one failure among many shows clearly. Neighbours that look alike are drawn as one."""
    for y, (row, shares) in enumerate(zip(failed, used, strict=True)):
        looks = [
            ("failed", 0.5 + math.ceil(part * _SHADES) / _SHADES / 2) if part else ("passed", round(share * 8) / 12)
            for part, share in zip(row, shares, strict=True)
        ]
        x = 0
        for (kind, opacity), run in itertools.groupby(looks):
            width = len(list(run))
            if opacity:
                yield f'<rect class="{kind}" x="{x}" y="{y}" width="{width}" height="1" opacity="{opacity:.2f}"/>'
            x += width


def _plot(cells: str, extents: Sequence[int], covered: Sequence[int], size: Sequence[float], label: str) -> str:
    """A grid with ticks. `extents` are those of its rows and columns, and `covered` how many of them a cell covers."""
    (height, width), (rows, columns) = size, extents
    ticks = [
        f'<line x1="{x:.1f}" x2="{x:.1f}" y1="{height:.1f}" y2="{height + 4:.1f}"/>'
        f'<text x="{x:.1f}" y="{height + 15:.1f}" text-anchor="middle">{index}</text>'
        for index, x in _ticks(columns, width, 12 + 7 * len(str(columns)))
    ] + [
        f'<line x1="-4" x2="0" y1="{y:.1f}" y2="{y:.1f}"/><text x="-6" y="{y + 4:.1f}" text-anchor="end">{index}</text>'
        for index, y in (_ticks(rows, height, 18) if rows > 1 else ())
    ]
    return (
        f'<svg role="img" aria-label="{label}" viewBox="{-_LEFT} -6 {_WIDTH} {height + 26:.1f}">'
        f'<rect class="ground" width="{width:.1f}" height="{height:.1f}"/>'
        f'<svg width="{width:.1f}" height="{height:.1f}" viewBox="0 0 {columns / covered[1]} {rows / covered[0]}" '
        f'preserveAspectRatio="none" style="width:{width:.1f}px">{cells}</svg>{"".join(ticks)}</svg>'
    )


def error_map(maps: Mapping[str, Any]) -> str:
    """Elements are drawn square, unless that would make the map too thin to read."""
    shape, shown, covered = maps["shape"], maps["axes"], maps["cells"]
    rows, columns = [1, *(shape[axis] for axis in shown)][-2:]
    scale = min(_LONGEST / columns, _TALLEST / rows)
    size = (max(rows * scale, _SHORTEST * min(rows, 3)) if rows > 1 else _SHORTEST, max(columns * scale, 4 * _SHORTEST))
    cells = "".join(_cells(maps["grid"], maps["used"]))
    plot = _plot(cells, (rows, columns), [1, *(covered[axis] for axis in shown)][-2:], size, "map of errors")
    axes = ", ".join(f"axis {axis} {way}" for axis, way in zip(reversed(shown), ("across", "down"), strict=False))
    caption = f"Where the errors lie: {axes}. Red fails. Blue passes, and is darker nearer its bound."
    strips = "".join(
        f'<p class="call">Failures along axis {axis}</p>'
        + _plot(
            "".join(_cells([profile], [[0] * len(profile)])),
            (1, shape[axis]),
            (1, covered[axis]),
            (14, _LONGEST),
            f"failures along axis {axis}",
        )
        for axis, profile in enumerate(maps["profiles"])
        if axis not in shown and len(profile) > 1 and any(profile)
    )
    return f"<figure><figcaption>{caption}</figcaption>{plot}{strips}</figure>"


def _short(number: float) -> str:
    """In at most five characters."""
    power = next((power for power in (3, 2, 1) if number >= 999.5 * 1000 ** (power - 1)), 0)
    return f"{number / 1000**power:.3g}{' kMG'[power]}".strip()


def histogram(maps: Mapping[str, Any]) -> str:
    """Errors over their bounds. The last bar has those with no finite ratio: a misplaced NaN, or a bound of 0."""
    edges, counts = maps["share_edges"], maps["by_share"]
    step, base = _WIDTH / (len(counts) + 0.5), 170
    scale = (base - 20) / math.log1p(max(counts))
    parts = []
    for index, count in enumerate(counts):
        left = (index + 0.5 * (index == len(counts) - 1)) * step
        kind, top = "passed" if index <= edges.index(1) else "failed", base - math.log1p(count) * scale
        if count:
            box = f'x="{left + 1:.1f}" y="{top:.1f}" width="{step - 2:.1f}" height="{base - top:.1f}"'
            parts.append(f'<rect class="{kind}" {box}><title>{count} {kind}</title></rect>')
            parts.append(
                f'<text x="{left + step / 2:.1f}" y="{top - 4:.1f}" text-anchor="middle">{_short(count)}</text>'
            )
    labels = [*((at + 1.0, _short(edge)) for at, edge in enumerate(edges)), (len(counts), "∞")]
    parts += [f'<text x="{at * step:.1f}" y="{base + 15}" text-anchor="middle">{text}</text>' for at, text in labels]
    limit = (edges.index(1) + 1) * step
    return (
        "<figure><figcaption>How many elements have each ratio of error to bound, on log scales. Up to 1 passes. "
        "∞ is a misplaced NaN or infinity, or an error where none is allowed.</figcaption>"
        f'<svg role="img" aria-label="histogram of errors" viewBox="0 0 {_WIDTH} {base + 20}">'
        f'<rect class="ground" y="{base}" width="100%" height="1"/>{"".join(parts)}'
        f'<line x1="{limit:.1f}" x2="{limit:.1f}" y1="0" y2="{base + 4}" stroke-dasharray="3 3"/></svg></figure>'
    )
