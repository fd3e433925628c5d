"""Holding a Python function to test vectors, whether a server judges it or this process does."""

import copy
import importlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .dtypes import NAMES, PACKED, Array, find_dtype
from .errors import InvalidRequest
from .names import fold
from .parameters import Parameters
from .reports import describe_call, render

Case = Mapping[str, Any]
_FAILURES_SHOWN = 3
_JUDGING = ("precision", "allow_dirty_padding", "runs")


def _as_operator(program: Mapping[str, Any]) -> dict[str, Any]:
    """A program's document or description, in the form of an operator's metadata."""
    keys = {fold(key): value for key, value in program.items()}
    inputs, outputs = keys.get("placeholders") or keys.get("inputs") or (), keys.get("outputs") or ()
    return {
        "name": keys.get("name", "the program"),
        "inputs": [{"name": name, "kind": "required"} for name in inputs],
        "outputs": [{"name": name} for name in ([outputs] if isinstance(outputs, str) else outputs)],
        "attrs": [],
    }


class Trial:
    """Fetch the cases that `options` ask for, `record` a verdict on each of the `candidates`, and `conclude`.

    `subject` is an operator's metadata, or a program's document or description. `judging` has the further keys of the
    next request for a verdict.
    """

    def __init__(self, subject: Mapping[str, Any], kernel: Callable[..., Any], options: Mapping[str, Any]) -> None:
        is_operator = "signatures" in subject
        self._subject = subject = subject if is_operator else _as_operator(subject)
        options = {key: value for key, value in options.items() if value is not None}
        self._device, self._report = options.pop("device", None), options.pop("report", None)
        self._judging = {key: options.pop(key) for key in _JUDGING if key in options}
        if type(options.get("dtype")).__module__ == "torch":
            options["dtype"] = find_dtype(options["dtype"]) or str(options["dtype"])
            self._device = self._device or "cpu"
        optional = [port["name"] for port in subject["inputs"] if port["kind"] == "optional"]
        self._defaults = dict.fromkeys(optional) | {each["name"]: each["default"] for each in subject["attrs"]}
        required = [port["name"] for port in subject["inputs"] if port["kind"] != "optional"]
        self._parameters = Parameters(kernel, required, self._defaults, subject.get("spellings", {}))
        if is_operator:
            always = [name for name in self._parameters.needed if name in optional]
            options = (
                {"errors": False, "vary": list(self._parameters.taken)}
                | ({"always": always} if always else {})
                | options
            )
        self.options = options
        self._verdicts: list[dict[str, Any]] = []

    @property
    def judging(self) -> dict[str, Any]:
        # Hints take several more verdicts, so a failure that will not be shown gets none.
        is_hidden = not self._report and sum(not each["passed"] for each in self._verdicts) >= _FAILURES_SHOWN
        return self._judging | ({"maps": True} if self._report else {"hints": False} if is_hidden else {})

    def candidates(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Mapping[str, Any]]]:
        """Each valid case, with the kernel's outputs by name. An invalid case is judged here: it must raise."""
        for case in cases:
            given = {**self._defaults, **case["attrs"], **_each(self._handed, case["inputs"])}
            try:
                result = self._parameters.call(given)
            except Exception as error:
                if case.get("error"):
                    self._note(case, True, "refused, as it should be.")
                    continue
                error.add_note(f"in case {case['name']}, with {describe_call(case['inputs'], case['attrs'])}")
                if self._device is None and "Tensor" in str(error):
                    error.add_note('The kernel got NumPy arrays. For PyTorch tensors, pass device="cpu" or "cuda".')
                raise
            if case.get("error"):
                self._note(case, False, f"it returned a result, but should refuse: {case['reason']}")
            else:
                yield case, self._by_name(result, case)

    def record(self, case: Case, verdict: Mapping[str, Any]) -> None:
        self._verdicts.append({**verdict, "name": case["name"], "call": describe_call(case["inputs"], case["attrs"])})

    def conclude(self) -> None:
        __tracebackhide__ = True  # pytest then points at the caller
        name, seed = self._subject["name"], self.options.get("seed", 0)
        if self._report:
            Path(self._report).write_text(render(self._verdicts), "utf-8", errors="replace")
        if unmatched := self._parameters.unmatched:
            offered = ", ".join(self._defaults) or "no optional input and no attribute"
            text = (
                f"the kernel's {', '.join(unmatched)} matches nothing of {name}, and was not tested. It has {offered}."
            )
            warnings.warn(text, stacklevel=3)
        if failed := [each for each in self._verdicts if not each["passed"]]:
            count = f"{name}: {len(failed)} of {len(self._verdicts)} cases failed, with seed {seed}."
            shown = [f"case {each['name']}, with {each['call']}\n{each['explanation']}" for each in failed]
            report = [f"The report is {self._report}."] * bool(self._report)
            raise AssertionError("\n\n".join([count, *shown[:_FAILURES_SHOWN], *report]))
        judged = [each for each in self._verdicts if each["outputs"]]
        if judged and all(each["warnings"] for each in judged):
            warnings.warn(f"every verdict on {name} proves little. {judged[-1]['warnings'][0]}", stacklevel=3)

    def _note(self, case: Case, passed: bool, reason: str) -> None:
        self.record(case, {"passed": passed, "warnings": [], "outputs": {}, "explanation": reason})

    def _handed(self, tensor: Any) -> Any:
        """A copy, since a kernel may work in place."""
        if self._device is None:
            return copy.deepcopy(tensor)
        if not isinstance(tensor, np.ndarray):
            raise InvalidRequest("a PyTorch tensor cannot have a memory format. Leave format or device out.", "device")
        return _to_torch(tensor, self._device)

    def _by_name(self, result: Any, case: Case) -> dict[str, Any]:
        if not isinstance(result, Mapping):
            several = isinstance(result, tuple) and len(self._subject["outputs"]) > 1
            result = dict(zip(case["outputs"], result if several else [result], strict=False))
        if not (given := {name: value for name, value in result.items() if value is not None}):
            detail = f"the kernel returned None in case {case['name']}, and so no result. Does it lack a return?"
            raise InvalidRequest(detail)
        return _each(lambda value: value.detach().cpu() if hasattr(value, "detach") else value, given)


def _each(change: Callable[[Any], Any], tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: list(map(change, value)) if isinstance(value, list | tuple) else change(value)
        for name, value in tensors.items()
    }


def _to_torch(array: Array, device: Any) -> Any:
    torch, dtype = importlib.import_module("torch"), NAMES[array.dtype]
    if dtype in PACKED:
        raise InvalidRequest(f"PyTorch has no tensors of single {dtype} values. Leave device out.", "device")
    # PyTorch takes no array of bfloat16 or FP8 from NumPy, so the bits go over as integers.
    bits = torch.from_numpy(array.copy().view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, dtype)).to(device)
