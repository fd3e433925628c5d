"""Write docs/onnx-support.md from ONNX's node tests: `python -m scripts.generate_onnx_support`."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import onnx

from tensorpost_kernels.importers.onnx.model import supported_operators
from tests.kernels.importers.onnx.node_cases import DISPUTED, in_process, node_cases, outcome

PAGE = Path(__file__).parents[1] / "docs/onnx-support.md"


def page(outcomes: Mapping[str, tuple[str, str]]) -> str:
    """`outcomes` has each test's result, and the reason if it did not pass."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    reasons: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for case in node_cases():
        result, why = outcomes[case.name]
        counts[case.operator][result] += 1
        if result == "refused":
            reasons[case.operator][re.sub(r" The node is named .*", "", why).rpartition(": ")[2].rstrip(".")] = None
    total, supported = sum(counts.values(), Counter[str]()), supported_operators()
    missing = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} - supported.keys()
    rows = [
        f"| {name} | {how} | {counts[name]['passed']} of {counts[name].total()} | {'; '.join(reasons[name])} |"
        for name, how in sorted(supported.items(), key=lambda item: item[0].lower())
    ]
    return f"""# Supported ONNX operators

<!-- Written by scripts/generate_onnx_support.py. -->

[ONNX models](onnx.md) says how to serve a model, and `tensorpost inspect FILE` tells whether yours will run.

onnx {onnx.__version__} comes with {total.total():,} node tests. Of those, {total["passed"]:,} pass, \
{total["refused"]} are refused with a reason, and {total["disputed"]} give another result than the test expects:

{chr(10).join(f"- `{pattern}`: {why}" for pattern, why in DISPUTED.items())}

## Not supported

{", ".join(sorted(missing))}, and all operators of other domains, such as `com.microsoft` and `ai.onnx.ml`.

## Supported

An operator has a translation of ours, or is replaced by the function body with which ONNX defines it. The table counts
the tests of one node. The other {counts[""].total()} tests have several, and {counts[""]["passed"]} of them pass.

| operator | by | tests passed | why others are refused |
|---|---|---|---|
{chr(10).join(rows)}
"""


if __name__ == "__main__":
    outcomes = {case.name: outcome(case, in_process) for case in node_cases()}  # type: ignore[no-untyped-call]
    PAGE.write_text(page(outcomes), "utf-8")
