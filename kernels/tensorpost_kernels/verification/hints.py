"""After a failure: the single declarations of precision, and the single attributes, under which it would pass."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import HALVES

from ..core.binding import each
from ..core.floats import finite, smallest_normal
from ..operators.types import wide
from .comparison import Comparison, distance, sampled
from .judging import Claim, Judged
from .precision import Precision
from .subjects import OneCall, ProgramRun

_MOST_TRIES = 16
_MOST_WORK = 2**36  # for all tries together, which is a few seconds
_MOST_ROUNDING_EXPLAINS = 0.1  # of the size of the results
_PARTS = 16

Ladder = Sequence[Mapping[str, Any]]
"""Declarations of one kind, from the tightest on. Only the first that passes is a hint."""


def tries_for(work: int, most_work: float) -> int:
    """How many more verdicts of this much work a failure may take."""
    return int(np.clip(min(_MOST_WORK, most_work - work) // max(work, 1), 0, _MOST_TRIES))


def find_hints(claim: Claim, judged: Judged, tries: int) -> tuple[dict[str, list[Any]], bool]:
    """The keys for the verdict, and whether there were enough tries for all that was worth one."""
    hints: dict[str, list[Any]] = {"would_pass_with": [], "would_pass_with_attrs": []}
    weaknesses = _weaknesses(judged)
    for attrs, other in claim.subject.other_choices() if tries and isinstance(claim.subject, OneCall) else ():
        if not _is_nearer(other, judged):
            continue
        if (tries := tries - 1) < 0:
            return hints, False
        if claim.compare(claim.precision, other).within_limits:
            hints["would_pass_with_attrs"].append(attrs)
    if claim.tolerances or hints["would_pass_with_attrs"]:
        return hints, True
    for ladder in _ladders(claim, [comparison for comparison in judged.made if comparison.used > 1], hints):
        for declaration in ladder:
            if (tries := tries - 1) < 0:
                return hints, False
            attempt = claim.compare(_with(claim, declaration))
            if attempt.within_limits:
                # A bound that is loose enough passes anything, which is no hint.
                hints["would_pass_with"] += [declaration] * (_weaknesses(attempt) <= weaknesses)
                break
    return hints, True


def _is_nearer(other: OneCall, judged: Judged) -> bool:
    """Whether the candidate is nearer to another call's results. That costs a small part of a verdict."""
    results = [wide(result) for value in other.reference().values() for result in each(value)]
    gaps = [(distance(made.got, result), made.distance) for made, result in zip(judged.made, results, strict=True)]
    return bool(sum(np.minimum(new, 1e200).sum() < np.minimum(old, 1e200).sum() for new, old in gaps))


def _weaknesses(judged: Judged) -> set[str]:
    return {text[:12] for comparison in judged.made for text in comparison.weaknesses() if "toward zero" not in text}


def _with(claim: Claim, declaration: Mapping[str, Any]) -> Precision:
    keys = dict(claim.precision.declared)
    for key, value in declaration.items():
        keys[key] = {**keys.get(key, {}), **value} if isinstance(value, dict) else value
    return Precision.read(keys, claim.subject.names)


def _may_be_rounding(comparison: Comparison) -> bool:
    errors, wanted = sampled(comparison.distance, comparison.wanted)
    sizes = np.abs(finite(wanted))
    return bool(errors.mean() <= _MOST_ROUNDING_EXPLAINS * sizes.mean() and errors.max() <= sizes.max())


def _ladders(claim: Claim, failed: Sequence[Comparison], hints: Mapping[str, list[Any]]) -> Iterator[Ladder]:
    precision, subject = claim.precision, claim.subject
    tiny = (np.abs(one.wanted[one.wrong]) < 2**16 * smallest_normal(one.spec.dtype) for one in failed if one.is_float)
    if not precision.flush_subnormals and any(map(np.any, tiny)):
        yield [{"flush_subnormals": True}]
    if not all(map(_may_be_rounding, failed)):
        return
    if not precision.approximate:
        yield [{"functions": "approximate"}]
    own = [spec.dtype for call in subject.calls for spec in call.tensors if spec.dtype in HALVES]
    halves = own[:1] or HALVES
    multiplies = any(call.operator.work_rule or call.operator.accuracy_rule is None for call in subject.calls)
    if multiplies and precision.tensor_cores != "hopper-fast":
        yield [{"chip": chip} for chip in ("hopper", "hopper-fast") if chip != precision.tensor_cores]
    if multiplies and not precision.multiply and not hints["would_pass_with"]:
        yield [{"multiply": kind} for kind in own[:1] or ("tf32", "bfloat16")]
    if hints["would_pass_with"] and isinstance(subject, OneCall):  # what follows is looser, and would pass as well
        return
    if not precision.intermediates:
        yield [{"intermediates": kind} for kind in halves]
    if isinstance(subject, ProgramRun) and (precision.intermediates or hints["would_pass_with"]):
        yield from ([{"values": {name: kind}} for kind in halves] for name in subject.computed_floats())
    if not hints["would_pass_with"]:
        wrong = [name for name in subject.outputs if name not in precision.partials]
        yield [{"partials": {name: {"dtype": kind, "count": _PARTS} for name in wrong}} for kind in own[:1] if wrong]
    if not hints["would_pass_with"] and not precision.accumulate:
        yield [{"accumulate": kind} for kind in halves]
