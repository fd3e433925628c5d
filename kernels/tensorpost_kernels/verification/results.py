"""The documents of a verdict: the result for each output, and the explanation of them all."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .comparison import WORST_SHOWN, Comparison
from .maps import error_maps
from .patterns import find_pattern
from .places import Axes

Result = dict[str, Any]


def compared(comparison: Comparison, findings: Sequence[str], axes: Axes, *, maps: bool) -> Result:
    result = {
        "passed": not (comparison.mismatches or findings),
        "elements": comparison.got.size,
        "mismatches": comparison.mismatches,
        "max_abs": float(comparison.distance.max(initial=0)),
        "max_ulp": float(comparison.ulps.max(initial=0)),
        "used": math.inf if findings and comparison.used <= 1 else comparison.used,
        "worst": comparison.worst(),
        "pattern": find_pattern(comparison, axes),
        "findings": list(findings),
    }
    return result | ({"maps": error_maps(comparison, axes)} if maps and comparison.got.size else {})


def unfit(elements: int, findings: Sequence[str]) -> Result:
    """The result for a candidate that cannot be compared at all."""
    unmeasured = dict.fromkeys(["max_abs", "max_ulp", "used", "pattern"]) | {"worst": [], "findings": list(findings)}
    return {"passed": False, "elements": elements, "mismatches": elements} | unmeasured


def merged(pieces: Sequence[Result]) -> Result:
    """One result for a list output. Its pattern and maps are those of the piece with the most failures."""
    index, result = max(enumerate(pieces), key=lambda piece: piece[1]["mismatches"])
    worst = [{"piece": at} | entry for at, piece in enumerate(pieces) for entry in piece["worst"]]
    findings = [f"piece {at}: {text}" for at, piece in enumerate(pieces) for text in piece["findings"]]
    return (
        result
        | {key: sum(piece[key] for piece in pieces) for key in ("elements", "mismatches")}
        | {
            key: max((piece[key] for piece in pieces if piece[key] is not None), default=None)
            for key in ("max_abs", "max_ulp", "used")
        }
        | {
            "passed": all(piece["passed"] for piece in pieces),
            "worst": worst[:WORST_SHOWN],
            "pattern": result["pattern"] and f"in piece {index}, {result['pattern']}",
            "findings": findings[:WORST_SHOWN],
        }
    )


def _spelled(settings: Mapping[str, Any]) -> str:
    """As the command line takes them."""
    return " ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()
    )


def _blame(failure: Mapping[str, Any]) -> str:
    if failure["node"] is None:
        return f"The first wrong value is {failure['value']}, which no node computes."
    node = f"nodes[{failure['node']}] ({', '.join(filter(None, [failure['op'], failure['name']]))})"
    text = f"The first wrong value is {failure['value']}, from {node}."
    if (others := len(failure["suspects"]) - 1) > 0:
        return (
            f"{text} The fault is there or in {others} before it. Add inner values to the candidate to narrow it down."
        )
    return text


def diagnosis(verdict: Mapping[str, Any]) -> Iterator[str]:
    """What is known of the cause of a failure."""
    if "first_failure" in verdict:
        yield _blame(verdict["first_failure"])
    for attrs in verdict.get("would_pass_with_attrs", ()):
        yield f"It passes with the attribute {_spelled(attrs)}."
    if hints := verdict.get("would_pass_with"):
        listed = ", or with ".join(map(_spelled, hints))
        yield f"It passes with {listed}. Put that in precision only if the kernel is meant to compute so."


def explanation(verdict: Mapping[str, Any]) -> Iterator[str]:
    for name, output in verdict["outputs"].items():
        yield from (f"{name}: {finding}" for finding in output["findings"])
        pattern = f" Pattern: {output['pattern']}." if output["pattern"] else ""
        if output["worst"]:
            yield f"{name}: {output['mismatches']} of {output['elements']} elements are wrong.{pattern}"
        elif output["passed"]:
            yield f"{name}: all {output['elements']} elements pass, using {output['used']:.0%} of the error allowed."
        elif pattern:
            yield f"{name}:{pattern}"
        for entry in output["worst"][:3]:
            piece = f"[{entry['piece']}]" if "piece" in entry else ""
            offset = "" if entry["offset"] is None else f" (offset {entry['offset']})"
            values = f"got {entry['got']}, wanted {entry['wanted']}, bound {entry['bound']:.3g}"
            yield f"  {name}{piece}{entry['index']}{offset}: {values}"
    yield from verdict.get("diagnosis", ())
    yield from (f"warning: {warning}" for warning in verdict["warnings"])
