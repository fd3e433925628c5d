"""The verdict on what a kernel computed, for one call of an operator or for a whole program."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.names import Names
from tensorpost_tensors.verdicts import Verdict

from ..core.declaration import Operator
from ..core.registry import find_operator
from ..programs import Program
from ..runtime.jobs import Job, finish, watched
from . import results
from .candidates import read_candidate
from .hints import find_hints, tries_for
from .judging import Claim
from .precision import Precision, read_amount, read_flag, read_whole
from .simulation import Chance
from .subjects import OneCall, ProgramRun

_COMMON_KEYS = [
    "inputs",
    "candidate",
    "precision",
    "rtol",
    "atol",
    "allow_dirty_padding",
    "maps",
    "hints",
    "runs",
    "seed",
]
_KEYS, _PROGRAM_KEYS = Names("key", ["attrs", *_COMMON_KEYS]), Names("key", _COMMON_KEYS)
_LEAST_RUNS, _MOST_RUNS = 16, 1024
_REPLY_BYTES_PER_OUTPUT = 2048

Target = str | Mapping[str, Any] | Program
"""An operator's name, or a program."""


def find_target(target: object) -> Operator | Program:
    if isinstance(target, Mapping):
        return Program(target)
    return target if isinstance(target, Program) else find_operator(target)


def _judge(claim: Claim, tries: int | None) -> dict[str, Any]:
    subject = claim.subject
    with np.errstate(all="ignore"):
        judged = claim.judged()
        outputs, warnings = claim.outputs(judged)
        passed = all(output["passed"] for output in outputs.values())
        shares = [np.inf if output["used"] is None else output["used"] for output in outputs.values()]
        verdict: dict[str, Any] = {"passed": passed, "used": max(shares), "outputs": outputs}
        if not passed:
            verdict |= {"would_pass_with": [], "would_pass_with_attrs": []}
        if (
            tries is not None
            and not judged.within_limits
            and all(each["used"] is not None for each in outputs.values())
        ):
            hints, complete = find_hints(claim, judged, tries)
            verdict |= hints
            if not complete and not any(hints.values()):
                warnings.append("it is too large to try every other precision and attribute. Smaller inputs get hints.")
    if not any(output["elements"] for output in outputs.values()):
        warnings.append("there are no elements, so only shapes and dtypes were checked, and zeros would pass too.")
    if not passed and claim.tolerances is None:
        warnings += [
            f"{call.operator.name} declares no accuracy rule, so its bound follows the steps of its NumPy function. "
            "A kernel whose algebra differs may need more."
            for call in subject.calls
            if call.operator.accuracy_rule is None
        ]
    if not passed and isinstance(subject, ProgramRun):
        verdict["first_failure"] = subject.first_failure({name: output["passed"] for name, output in outputs.items()})
    if not passed:
        verdict["diagnosis"] = list(results.diagnosis(verdict))
    verdict["warnings"] = list(dict.fromkeys(warnings))
    return verdict | {"explanation": "\n".join(results.explanation(verdict))}


def prepare_verdict(op: object, request: object, most_work: float = np.inf) -> Job[dict[str, Any]]:
    """Check and cost a verdict on an operator or a program, given the rest of its request.

    The search for hints after a failure is part of the cost, and takes no more than `most_work` leaves for it.
    """
    subject: OneCall | ProgramRun
    if isinstance(target := find_target(op), Program):
        keys = _PROGRAM_KEYS.rekey(request)
        subject = ProgramRun(target, keys.get("inputs"), keys.get("candidate"))
    else:
        keys = _KEYS.rekey(request)
        subject = OneCall(target, keys.get("inputs"), keys.get("attrs"), keys.get("candidate"))
    keys = {key: value for key, value in keys.items() if value is not None}
    fixed = "rtol" in keys or "atol" in keys
    if fixed and keys.get("precision"):
        detail = "rtol and atol replace the bound that precision would shape. Give one or the other."
        raise InvalidRequest(detail, "precision")
    claim = Claim(
        subject,
        read_candidate(subject.candidate, subject.outputs),
        Precision.read(keys.get("precision"), dict.fromkeys(subject.names)),
        Chance(
            read_whole(keys.get("runs", Chance().runs), "runs", _LEAST_RUNS, _MOST_RUNS),
            read_whole(keys.get("seed", 0), "seed", 0, 2**64 - 1),
        ),
        (read_amount(keys.get("rtol"), "rtol"), read_amount(keys.get("atol"), "atol")) if fixed else None,
        read_flag(keys.get("allow_dirty_padding"), "allow_dirty_padding"),
        read_flag(keys.get("maps"), "maps"),
    )
    cost = subject.cost(claim.chance)
    tries = tries_for(cost.work, most_work) if read_flag(keys.get("hints"), "hints", True) else None
    cost = cost._replace(
        result_bytes=max(cost.result_bytes, _REPLY_BYTES_PER_OUTPUT * len(subject.outputs)),
        work=cost.work * (1 + (tries or 0)),
    )
    return Job(watched(partial(_judge, claim, tries)), cost, "numpy", {})


def verify(
    op: Target,
    inputs: Mapping[str, Any],
    candidate: Mapping[str, Any],
    attrs: Mapping[str, Any] | None = None,
    *,
    precision: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    allow_dirty_padding: bool = False,
    maps: bool = False,
    hints: bool = True,
    runs: int | None = None,
    seed: int | None = None,
) -> Verdict:
    """Judge the outputs in `candidate`, which some kernel computed from `inputs`. `op` is an operator or a program.

    The verdict is true only if it passed, and as text it explains why not. `precision` describes a kernel that
    multiplies, adds or rounds otherwise than float32 does. A program's bounds come from `runs` disturbed runs.
    """
    request = {"inputs": inputs, "candidate": candidate, "precision": precision, "rtol": rtol, "atol": atol}
    request |= {"allow_dirty_padding": allow_dirty_padding, "maps": maps, "hints": hints, "runs": runs, "seed": seed}
    return Verdict(finish(prepare_verdict(op, request | ({"attrs": attrs} if attrs else {}))))
