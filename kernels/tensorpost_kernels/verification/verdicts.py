"""The verdict on a candidate's outputs for one call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorpost_tensors.dims import Spec, size
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.names import Names
from tensorpost_tensors.values import Formatted, read_tensor

from .. import formats
from ..core.accuracy import Chip
from ..core.binding import Call
from ..core.declaration import Rule
from ..core.registry import find_operator
from ..dispatch.calls import Plan, operand_of, plan_for, read_inputs
from ..runtime.jobs import Cost, Job, checkpoint, never, watched
from .allowances import (
    Allowance,
    derived_allowances,
    each_input,
    fixed_allowances,
    flushed,
    read_amount,
    read_chip,
    read_flag,
)
from .comparison import WORST_SHOWN, Comparison
from .patterns import Axes, error_maps, find_pattern

_KEYS = Names("key", ["inputs", "attrs", "candidate", "precision", "rtol", "atol", "allow_dirty_padding", "maps"])
_EVALUATIONS = 12  # of a sum of products, for the truth and the statistics of its terms
_SCRATCH_BYTES_PER_ELEMENT = 112
_REPLY_BYTES_PER_OUTPUT = 2048


def bounding_cost(call: Call) -> Cost:
    """What it takes to bound a call's outputs, and to compare a candidate with them."""
    elements = sum(size(spec.size) for spec in call.tensors)
    passes = _EVALUATIONS if isinstance(call.operator.accuracy_rule, Rule) else 2
    return Cost(0, _SCRATCH_BYTES_PER_ELEMENT * elements, passes * size(call.work) + 32 * elements)


@dataclass(frozen=True)
class _Trial:
    plan: Plan
    tensors: Mapping[str, Any]
    candidate: Mapping[str, list[Any]]
    chip: Chip
    tolerances: tuple[float, float] | None
    allow_dirty_padding: bool
    maps: bool

    def judge(self) -> dict[str, Any]:
        call, outputs = self.plan.call, {}
        warnings: list[str] = []
        with np.errstate(all="ignore"):
            readings = self._allowances()
            for name, tensors in self.candidate.items():
                checkpoint()
                outputs[name] = self._judge_output(name, tensors, [reading[name] for reading in readings], warnings)
        passed = all(output["passed"] for output in outputs.values())
        if not any(output["elements"] for output in outputs.values()):
            warnings.append("there are no elements, so only shapes and dtypes were checked, and zeros would pass too.")
        if not passed and call.operator.accuracy_rule is None and self.tolerances is None:
            warnings.append(f"{call.operator.name} declares no accuracy rule, so its bound may be too tight.")
        verdict = {"passed": passed, "warnings": list(dict.fromkeys(warnings)), "outputs": outputs}
        return verdict | {"explanation": "\n".join(_explain(verdict))}

    def _allowances(self) -> list[dict[str, list[Allowance]]]:
        call, inputs = self.plan.call, self.plan.plain_inputs(self.tensors)
        if self.tolerances:
            return [fixed_allowances(call, inputs, self.chip, *self.tolerances)]
        variants = [inputs, each_input(flushed, inputs)] if self.chip.flush_subnormals else [inputs]
        return [derived_allowances(call, variant, self.chip) for variant in variants]

    def _judge_output(
        self, name: str, tensors: list[Any], readings: list[list[Allowance]], warnings: list[str]
    ) -> dict[str, Any]:
        wanted = self.plan.call.outputs[name]
        if isinstance(wanted, Spec):
            result, weaknesses = self._judge_tensor(
                f"candidate.{name}", tensors[0], wanted, [reading[0] for reading in readings]
            )
        elif len(tensors) != len(wanted):
            elements = sum(spec.size for spec in wanted)
            return _unfit(elements, f"the list has {len(tensors)} tensors, but should have {len(wanted)}.")
        else:
            pieces = [
                self._judge_tensor(f"candidate.{name}[{index}]", tensor, spec, allowances)
                for index, (tensor, spec, *allowances) in enumerate(zip(tensors, wanted, *readings, strict=True))
            ]
            result = _merged([piece for piece, _ in pieces])
            weaknesses = pieces[0][1] if all(found for _, found in pieces) else []
        warnings += [f"{name}: {weakness}" for weakness in weaknesses]
        return result

    def _judge_tensor(self, field: str, tensor: Any, wanted: Spec, allowances: Any) -> tuple[dict[str, Any], list[str]]:
        if isinstance(tensor, Bare):
            tensor = tensor.to_array(wanted.dtype, field)
        spec = operand_of(tensor, field).spec
        if (spec.dtype, spec.shape) != (wanted.dtype, wanted.shape):
            what = (
                "dtype" if spec.shape == wanted.shape else "shape" if spec.dtype == wanted.dtype else "dtype and shape"
            )
            return _unfit(size(wanted.size), f"wrong {what}: the candidate is {spec}, but should be {wanted}."), []
        findings = []
        if isinstance(tensor, Formatted):
            stored, tensor = tensor, formats.to_plain(tensor, field, any_padding=True)
            checked = not (self.allow_dirty_padding or formats.is_sparse(stored.format))
            if checked and (dirty := formats.dirty_padding(stored)).size:
                findings.append(
                    f"dirty padding: {dirty.size} padding values are not zero, the first at offset {dirty[0]}. "
                    "Clear them, or waive this with allow_dirty_padding."
                )
        comparison = Comparison(tensor, spec, allowances, flush=self.chip.flush_subnormals)
        axes = Axes.of(spec.ndim, self._channels_last and "filter" not in field)
        result = {
            "passed": not (comparison.mismatches or findings),
            "elements": tensor.size,
            "mismatches": comparison.mismatches,
            "max_abs": float(comparison.distance.max(initial=0)),
            "max_ulp": float(comparison.ulps.max(initial=0)),
            "worst": comparison.worst(),
            "pattern": find_pattern(comparison, axes),
            "findings": findings,
        }
        if self.maps and tensor.size:
            result["maps"] = error_maps(comparison, axes)
        return result, list(comparison.weaknesses())

    @property
    def _channels_last(self) -> bool:
        attrs = self.plan.call.attrs
        return str(attrs.get("data_format") or attrs.get("data_layout")).endswith("C")


def _unfit(elements: int, finding: str) -> dict[str, Any]:
    """The result for a candidate that cannot be compared at all."""
    unmeasured = {"max_abs": None, "max_ulp": None, "worst": [], "pattern": None, "findings": [finding]}
    return {"passed": False, "elements": elements, "mismatches": elements} | unmeasured


def _merged(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    """One result for a list output. Its pattern and maps are those of the piece with the most failures."""
    index, merged = max(enumerate(pieces), key=lambda piece: piece[1]["mismatches"])
    return (
        merged
        | {key: sum(piece[key] for piece in pieces) for key in ("elements", "mismatches")}
        | {
            key: max((piece[key] for piece in pieces if piece[key] is not None), default=None)
            for key in ("max_abs", "max_ulp")
        }
        | {
            "passed": all(piece["passed"] for piece in pieces),
            "worst": [{"piece": at} | entry for at, piece in enumerate(pieces) for entry in piece["worst"]][
                :WORST_SHOWN
            ],
            "pattern": merged["pattern"] and f"in piece {index}, {merged['pattern']}",
            "findings": [f"piece {at}: {text}" for at, piece in enumerate(pieces) for text in piece["findings"]][
                :WORST_SHOWN
            ],
        }
    )


def _explain(verdict: Mapping[str, Any]) -> Iterator[str]:
    for name, output in verdict["outputs"].items():
        yield from (f"{name}: {finding}" for finding in output["findings"])
        if output["worst"]:
            pattern = f" Pattern: {output['pattern']}." if output["pattern"] else ""
            yield f"{name}: {output['mismatches']} of {output['elements']} elements are wrong.{pattern}"
        elif output["passed"]:
            yield f"{name}: all {output['elements']} elements pass, with errors of at most {output['max_ulp']:.3g} ULP."
        for entry in output["worst"][:3]:
            piece = f"[{entry['piece']}]" if "piece" in entry else ""
            offset = "" if entry["offset"] is None else f" (offset {entry['offset']})"
            values = f"got {entry['got']}, wanted {entry['wanted']}, bound {entry['bound']:.3g}"
            yield f"  {name}{piece}{entry['index']}{offset}: {values}"
    yield from (f"warning: {warning}" for warning in verdict["warnings"])


def _read_candidate(value: object, call: Call) -> dict[str, list[Any]]:
    given = call.operator.output_names.rekey(value, "candidate")
    if not given:
        raise InvalidRequest(f"the candidate must hold one or more of: {', '.join(call.outputs)}.", "candidate")
    candidate = {}
    for name, tensors in given.items():
        field = f"candidate.{name}"
        if name not in call.outputs:
            detail = f"with these attributes there is no output {quote(name)}, only: {', '.join(call.outputs)}."
            raise InvalidRequest(detail, field)
        listed = isinstance(call.outputs[name], list) and isinstance(tensors, list | tuple)
        candidate[name] = [read_tensor(tensor, field) for tensor in (tensors if listed else [tensors])]
        for tensor in candidate[name]:
            formats.check(operand_of(tensor, field).spec, field)
    return candidate


def prepare_verdict(op: object, request: object) -> Job[dict[str, Any]]:
    """Check and cost a verdict, given the whole body of its request."""
    operator, keys = find_operator(op), _KEYS.rekey(request)
    tensors, operands = read_inputs(operator, keys.get("inputs"))
    whole = plan_for(operator, operands, keys.get("attrs"), "numpy").call
    candidate = _read_candidate(keys.get("candidate"), whole)
    plan = plan_for(operator, operands, keys.get("attrs"), "numpy", list(candidate))
    fixed = keys.get("rtol") is not None or keys.get("atol") is not None
    if fixed and keys.get("precision"):
        raise InvalidRequest(
            "rtol and atol replace the bound that precision would shape. Give one or the other.", "precision"
        )
    trial = _Trial(
        plan,
        tensors,
        candidate,
        read_chip(keys.get("precision"), whole),
        (read_amount(keys.get("rtol"), "rtol"), read_amount(keys.get("atol"), "atol")) if fixed else None,
        read_flag(keys.get("allow_dirty_padding"), "allow_dirty_padding"),
        read_flag(keys.get("maps"), "maps"),
    )
    # The truth is never sent, but it is a result all the same, and the limit on results must see it.
    result_bytes = max(plan.cost.result_bytes, _REPLY_BYTES_PER_OUTPUT * len(candidate))
    return Job(watched(trial.judge), bounding_cost(plan.call)._replace(result_bytes=result_bytes), "numpy", {})


def verify(
    op: str,
    inputs: Mapping[str, Any],
    candidate: Mapping[str, Any],
    attrs: Mapping[str, Any] | None = None,
    *,
    precision: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    allow_dirty_padding: bool = False,
    maps: bool = False,
) -> dict[str, Any]:
    """Judge the outputs in `candidate`, which some kernel computed from `inputs`.

    The verdict has `passed`, `warnings`, an `explanation` to print, and the figures of each of the `outputs`.
    `precision` describes a chip that multiplies, accumulates or flushes otherwise than float32 does.
    """
    options = {"precision": precision, "rtol": rtol, "atol": atol, "allow_dirty_padding": allow_dirty_padding}
    request = {"inputs": inputs, "attrs": attrs, "candidate": candidate, "maps": maps} | options
    return prepare_verdict(op, request).run(never)
