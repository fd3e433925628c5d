"""Verdicts as rows of a table, and as one HTML page that needs no script and no network."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from .report_figures import error_map, histogram

Verdicts = Sequence[Mapping[str, Any]]
"""Each has its case's `name`, and perhaps a line that describes the `call`, beside the keys of a verdict."""
VERDICT_COLUMNS = ("case", "output", "verdict", "wrong", "max abs", "error / bound")
_MOST_DETAILED = 40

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
.cause { border-left: 3px solid var(--good); padding-left: .6rem }
.call, figcaption, th { color: var(--faint); font-size: .85rem; font-weight: 400 }
.scroll { overflow: auto; margin: .8rem 0 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .1rem 1.6rem .1rem 0; white-space: nowrap }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem; align-items: flex-start }
figure { margin: .6rem 0; width: 480px; max-width: 100% } svg { display: block; width: 100%; margin-top: .3rem }
rect { fill: var(--bad); shape-rendering: crispEdges } line { stroke: var(--faint) }
rect.ground { fill: var(--panel) } rect.passed { fill: var(--good) }
text { fill: var(--faint); font-size: 11px }
"""


def describe_call(inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> str:
    """A call's dtypes, shapes and attributes on one line. A tensor may be only described, or be bare numbers."""

    def described(tensor: Any) -> str:
        if isinstance(tensor, Mapping):
            return f"{tensor.get('dtype', '')} {list(tensor.get('shape', ()))}"
        if isinstance(tensor, list):
            return f"({', '.join(map(described, tensor[:4]))}{', ...' * (len(tensor) > 4)})"
        dtype = getattr(tensor, "dtype", None) or getattr(getattr(tensor, "data", None), "dtype", "")
        return f"{dtype} {list(tensor.shape)}".strip() if hasattr(tensor, "shape") else str(tensor)

    shapes = [f"{name}: {described(tensor)}" for name, tensor in inputs.items()]
    return ", ".join([*shapes, *(f"{key}={value}" for key, value in attrs.items())])


def verdict_rows(verdict: Mapping[str, Any]) -> list[tuple[str, ...]]:
    def word(part: Mapping[str, Any]) -> str:
        return "pass" if part["passed"] else "FAIL"

    def figure(value: float | None) -> str:
        return "" if value is None else f"{value:.3g}"

    rows: list[tuple[str, ...]] = [
        (
            verdict["name"],
            name,
            word(output),
            f"{output['mismatches']} of {output['elements']}",
            figure(output["max_abs"]),
            figure(output.get("used")),
        )
        for name, output in verdict["outputs"].items()
    ]
    return rows or [(verdict["name"], "", word(verdict), "", "", "")]


def tally(verdicts: Verdicts) -> str:
    failed = sum(not verdict["passed"] for verdict in verdicts)
    if len(verdicts) == 1:
        return "Failed" if failed else "Passed"
    return f"{failed} of {len(verdicts)} cases failed" if failed else f"All {len(verdicts)} cases passed"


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
        + _paragraphs("cause", verdict.get("diagnosis", ()))
        + _paragraphs("warning", verdict["warnings"])
        + (outputs or _paragraphs("pattern", [verdict["explanation"]]))
        + "</section>"
    )


def _output(name: str, output: Mapping[str, Any]) -> str:
    counted = f"{output['mismatches']} of {output['elements']} elements are wrong"
    state = counted if output["mismatches"] else "passes" if output["passed"] else "fails as a whole"
    page = f"<h3>{escape(name)}: {state}</h3>"
    page += _paragraphs("pattern", [output["pattern"] and f"Pattern: {output['pattern']}.", *output["findings"]])
    if "by_share" in (maps := output.get("maps", {})):
        page += f'<div class="figures">{error_map(maps)}{histogram(maps)}</div>'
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
