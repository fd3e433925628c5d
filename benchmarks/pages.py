"""Putting a benchmark's results into the docs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def write_section(page: Path, name: str, lines: Sequence[str]) -> None:
    """Replace what stands between a page's two comments with this name."""
    marker = f"<!-- {name} -->"
    pattern = re.compile(f"{marker}.*?{marker}", re.DOTALL)
    page.write_text(pattern.sub(lambda _: "\n".join([marker, "", *lines, "", marker]), page.read_text()))


def save_chart(figure: Any, path: Path) -> None:
    """As SVG that differs from the last only where the figures do."""
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": path.stem}):
        figure.savefig(path, metadata={"Date": None})
