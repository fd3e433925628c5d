"""Having the server judge a kernel of your own."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from tensorpost_tensors.trials import Trial

from .. import _documents as documents
from .. import _replies as replies
from .._replies import decode
from .._steps import Steps, performed
from .._verdicts import Verdict
from .base import Attrs, Calls, Document, Inputs, operator_path


class VerdictCalls(Calls):
    @performed
    def verify(
        self, /, op: str, inputs: Inputs, candidate: Inputs, attrs: Attrs = None, **options: Any
    ) -> Steps[Verdict]:
        """Judge `candidate`, one or more outputs of a kernel of your own, against the reference.

        `options` are the request's other keys, such as `precision`, `rtol` and `atol`.
        """
        return self._verify(op, inputs, candidate, attrs, options)

    @performed
    def cases(self, /, op: str, **options: Any) -> Steps[list[Document]]:
        """Test vectors for an operator. `options` are the route's parameters, such as `seed`, `count` and `dtype`."""
        return self._cases(op, options)

    @performed
    def check(
        self,
        /,
        op: str,
        kernel: Callable[..., Any],
        *,
        precision: Attrs = None,
        allow_dirty_padding: bool = False,
        **options: Any,
    ) -> Steps[None]:
        """Run `kernel` on the operator's cases, and raise AssertionError with the explanation if any verdict fails.

        The kernel gets the required inputs, and each optional input and attribute that it has a parameter for. It
        returns the first output, a tuple of the outputs, or a map of some by name. `options` are those of `cases`.
        """
        trial = Trial((yield from self._document("GET", operator_path(op))), kernel, options)
        judging = {"precision": precision, "allow_dirty_padding": allow_dirty_padding}
        for case, candidate in trial.candidates((yield from self._cases(op, trial.options))):
            trial.record(case, (yield from self._verify(op, case["inputs"], candidate, case["attrs"], judging)))
        trial.conclude()

    def _verify(self, op: str, inputs: Inputs, candidate: Inputs, attrs: Attrs, options: Document) -> Steps[Verdict]:
        body = documents.call(documents.tensors(inputs, "inputs"), attrs, "auto", None)
        body |= {"candidate": documents.tensors(candidate, "candidate"), **_given(options)}
        return Verdict((yield from self._document("POST", f"{operator_path(op)}/verify", body)))

    def _cases(self, op: str, options: Document) -> Steps[list[Document]]:
        query = {key: _query_text(value) for key, value in _given(options).items()}
        reply = yield from self._send("GET", f"{operator_path(op)}/cases?{urlencode(query)}")
        return [replies.with_tensors(fields, ["inputs", "outputs"]) for fields in decode(reply, list[replies.Fields])]


def _given(options: Document) -> Document:
    return {key: documents.attribute(value) for key, value in options.items() if value is not None}


def _query_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)
