"""Running and describing operators."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from .. import _documents as documents
from .._fan_out import FanOut
from .._replies import Results, decode, values
from .._steps import Steps, performed
from .base import CONCURRENCY, Attrs, Calls, Document, Inputs, operator_path


class OperatorCalls(Calls):
    @performed
    def run(
        self,
        op: str,
        inputs: Inputs,
        attrs: Attrs = None,
        backend: str = "auto",
        outputs: Sequence[str] | None = None,
        *,
        store: Mapping[str, str] | None = None,
    ) -> Steps[dict[str, Any]]:
        """Run an operator, and return its outputs by name as writable arrays.

        An input is any array-like, bare numbers, a `Formatted` or a `Ref`. `outputs` names those wanted, if not all
        are. `store` maps outputs to the names to keep them under; those come back as `Ref`s.
        """
        return self._run(op, inputs, attrs, backend, outputs, store)

    @performed
    def map(
        self,
        op: str,
        inputs: Iterable[Inputs],
        attrs: Attrs = None,
        backend: str = "auto",
        outputs: Sequence[str] | None = None,
        *,
        concurrency: int = CONCURRENCY,
        progress: bool = False,
    ) -> Steps[list[dict[str, Any]]]:
        """`run` for each of many inputs, `concurrency` at a time, with results in order. A failure stops the rest."""
        call = partial(self._run, op, attrs=documents.attribute(attrs), backend=backend, outputs=outputs)
        return list((yield FanOut(call, inputs, concurrency, progress)))

    @performed
    def infer(
        self, op: str, inputs: Inputs, attrs: Attrs = None, backend: str = "auto", outputs: Sequence[str] | None = None
    ) -> Steps[Document]:
        """The dtypes and shapes that a call would give, the back end that would run it, and why others would not.

        No data travels. An input may be just `{"dtype": "float32", "shape": ["batch", 3]}`.
        """
        body = documents.call(documents.tensors(inputs, "inputs", data=False), attrs, backend, outputs)
        return self._document("POST", f"{operator_path(op)}/infer", body)

    @performed
    def list_operators(self) -> Steps[list[Document]]:
        """The name, aliases and summary of each operator."""
        return list((yield from self._document("GET", "/v1/ops"))["ops"])

    @performed
    def describe(self, op: str) -> Steps[Document]:
        """An operator's inputs, outputs, attributes, signatures and kernels."""
        return self._document("GET", operator_path(op))

    @performed
    def runtime(self) -> Steps[Document]:
        """The server's version, threads, instruction set, limits and back ends."""
        return self._document("GET", "/v1/runtime")

    def _run(
        self, op: str, inputs: Inputs, attrs: Attrs, backend: str, outputs: object, store: object = None
    ) -> Steps[dict[str, Any]]:
        body = documents.call(documents.tensors(inputs, "inputs"), attrs, backend, outputs, store)
        reply = yield from self._send("POST", operator_path(op), body, stores="store" in body)
        return values(decode(reply, Results).outputs)
