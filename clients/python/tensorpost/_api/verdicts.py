"""Having the server judge a kernel of your own."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from tensorpost_tensors.trials import Trial
from tensorpost_tensors.verdicts import Verdict

from .. import _documents as documents
from .._replies import Fields, decode, with_tensors
from .._steps import Steps, performed
from .base import Attrs, Calls, Document, Inputs, operator_path, stored_path, with_query

Subject = str | Mapping[str, Any]
"""An operator's name, a program's document, or what `get_program` says of a stored program."""


class VerdictCalls(Calls):
    @performed
    def verify(
        self, /, op: Subject, inputs: Inputs, candidate: Inputs, attrs: Attrs = None, **options: Any
    ) -> Steps[Verdict]:
        """Judge `candidate`, one or more outputs of a kernel of your own, against the reference.

        `op` is an operator's name, a program's document, or what `get_program` says of a stored program. `options` are
        the request's other keys, such as `precision`, `rtol` and `atol`.
        """
        return self._verify(op, inputs, candidate, attrs, options)

    @performed
    def cases(self, /, op: Subject, **options: Any) -> Steps[list[Document]]:
        """Test vectors for an operator or a program. `options` are those of the route, such as `seed` and `count`."""
        return self._cases(op, options)

    @performed
    def check(self, /, op: Subject, kernel: Callable[..., Any], **options: Any) -> Steps[None]:
        """Run `kernel` on each of the cases, and raise AssertionError with the explanation if any verdict fails.

        The kernel gets the required inputs, and each optional input and attribute that it has a parameter for. It
        returns the first output, a tuple of the outputs, or a map of some by name. `options` are those of `cases`,
        and `precision`, `allow_dirty_padding`, `device` (to get PyTorch tensors) and `report` (a page to write).
        """
        _locate(op)  # refuses what is no subject
        subject = (yield from self._document("GET", operator_path(op))) if isinstance(op, str) else op
        trial = Trial(subject, kernel, options)
        for case, candidate in trial.candidates((yield from self._cases(op, trial.options))):
            trial.record(case, (yield from self._verify(op, case["inputs"], candidate, case["attrs"], trial.judging)))
        trial.conclude()

    def _verify(
        self, op: Subject, inputs: Inputs, candidate: Inputs, attrs: Attrs, options: Document
    ) -> Steps[Verdict]:
        path, body = _locate(op)
        body |= documents.call(documents.tensors(inputs, "inputs"), attrs, "auto", None)
        body |= {"candidate": documents.tensors(candidate, "candidate"), **_given(options)}
        return Verdict((yield from self._document("POST", f"{path}/verify", body)))

    def _cases(self, op: Subject, options: Document) -> Steps[list[Document]]:
        path, body = _locate(op)
        if isinstance(op, str):
            query = {key: _query_text(value) for key, value in _given(options).items()}
            reply = yield from self._send("GET", with_query(f"{path}/cases", **query))
        else:
            reply = yield from self._send("POST", f"{path}/cases", body | _given(options))
        return [with_tensors(fields, ["inputs", "outputs"]) for fields in decode(reply, list[Fields])]


def _locate(op: Subject) -> tuple[str, Document]:
    """Where the routes for a subject are, and what a request must say of it."""
    if isinstance(op, str):
        return operator_path(op), {}
    if isinstance(op, Mapping) and "plan" in op:
        return stored_path("programs", op["name"]), {}
    return "/v1", {"program": documents.program(op)}


def _given(options: Document) -> Document:
    return {key: documents.attribute(value) for key, value in options.items() if value is not None}


def _query_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)
