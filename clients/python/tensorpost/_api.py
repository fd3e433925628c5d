"""Every call that a server takes, written once for both clients."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from tensorpost_tensors.codecs import msgpack_codec
from tensorpost_tensors.codecs.safetensors_file import read_safetensors
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.stored_names import check_name
from tensorpost_tensors.trials import Trial

from . import _documents as documents
from . import _replies as replies
from ._documents import TensorLike
from ._fan_out import FanOut
from ._progress import Progress
from ._replies import Received, Results, decode
from ._steps import Steps, performed, send
from ._transport.messages import Request
from ._value import Ref
from ._verdicts import Verdict

Inputs = Mapping[str, TensorLike | Sequence[TensorLike] | None]
Attrs = Mapping[str, Any] | None
Document = dict[str, Any]

_CONCURRENCY = 8


class Api:
    retries: int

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
    def infer(
        self, op: str, inputs: Inputs, attrs: Attrs = None, backend: str = "auto", outputs: Sequence[str] | None = None
    ) -> Steps[Document]:
        """The dtypes and shapes that a call would give, the back end that would run it, and why others would not.

        No data travels. An input may be just `{"dtype": "float32", "shape": ["batch", 3]}`.
        """
        body = documents.call(documents.tensors(inputs, "inputs", data=False), attrs, backend, outputs)
        return self._document("POST", f"{_operator_path(op)}/infer", body)

    @performed
    def list_operators(self) -> Steps[list[Document]]:
        """The name, aliases and summary of each operator."""
        return list((yield from self._document("GET", "/v1/ops"))["ops"])

    @performed
    def describe(self, op: str) -> Steps[Document]:
        """An operator's inputs, outputs, attributes, signatures and kernels."""
        return self._document("GET", _operator_path(op))

    @performed
    def runtime(self) -> Steps[Document]:
        """The server's version, threads, instruction set, limits and back ends."""
        return self._document("GET", "/v1/runtime")

    @performed
    def put_tensor(self, name: str, tensor: TensorLike) -> Steps[Ref]:
        """Keep a tensor on the server. The `Ref` that comes back can stand for it in any call."""
        return self._put_tensor(name, tensor)

    @performed
    def get_tensor(self, name: str | Ref) -> Steps[Any]:
        """A stored tensor: an array, or a `Formatted` if it was put as one."""
        return decode((yield from self._send("GET", _stored_path("tensors", name))), Received).value()

    @performed
    def delete_tensor(self, name: str | Ref) -> Steps[None]:
        """Remove a stored tensor."""
        yield from self._send("DELETE", _stored_path("tensors", name), stores=True)

    @performed
    def list_tensors(self) -> Steps[list[Ref]]:
        """Every stored tensor, in order of name."""
        return [_ref(entry) for entry in (yield from self._pages("tensors"))]

    @performed
    def upload(
        self, path: str | os.PathLike[str], prefix: str = "", *, progress: bool = False
    ) -> Steps[dict[str, Ref]]:
        """Store each tensor of a safetensors file as `prefix` plus its name, and return the `Ref`s by the file's names.

        The file and all names are checked before anything is sent.
        """
        tensors = read_safetensors(path)
        names = {key: check_name(prefix + key) for key in tensors}
        refs = {}
        with Progress(sum(array.nbytes for array in tensors.values()), "MiB", shown=progress, scale=2**20) as bar:
            for key, array in tensors.items():
                try:
                    refs[key] = yield from self._put_tensor(names[key], array)
                except Exception as error:
                    error.add_note(f"{len(refs)} of {len(names)} tensors were stored before {names[key]!r} failed.")
                    raise
                bar.advance(array.nbytes)
        return refs

    @performed
    def put_program(self, name: str, program: Mapping[str, Any]) -> Steps[Document]:
        """Check and store a program. The reply has its inputs and outputs, with dtypes and shapes, and its plan."""
        return self._document("PUT", _stored_path("programs", name), documents.program(program), stores=True)

    @performed
    def get_program(self, name: str) -> Steps[Document]:
        """The inputs, outputs and plan of a stored program."""
        return self._document("GET", _stored_path("programs", name))

    @performed
    def delete_program(self, name: str) -> Steps[None]:
        """Remove a stored program."""
        yield from self._send("DELETE", _stored_path("programs", name), stores=True)

    @performed
    def list_programs(self) -> Steps[list[str]]:
        """The name of every stored program, in order."""
        return [entry["name"] for entry in (yield from self._pages("programs"))]

    @performed
    def run_program(
        self,
        program: str | Mapping[str, Any],
        inputs: Inputs,
        backend: str = "auto",
        outputs: Sequence[str] | None = None,
        *,
        store: Mapping[str, str] | None = None,
    ) -> Steps[dict[str, Any]]:
        """Run the stored program of this name, or a program's document. The other arguments are those of `run`."""
        return self._run_program(program, inputs, backend, outputs, store)

    @performed
    def map(
        self,
        op: str,
        inputs: Iterable[Inputs],
        attrs: Attrs = None,
        backend: str = "auto",
        outputs: Sequence[str] | None = None,
        *,
        concurrency: int = _CONCURRENCY,
        progress: bool = False,
    ) -> Steps[list[dict[str, Any]]]:
        """`run` for each of many inputs, `concurrency` at a time, with results in order. A failure stops the rest."""
        call = partial(self._run, op, attrs=attrs, backend=backend, outputs=outputs)
        return list((yield FanOut(call, inputs, concurrency, progress)))

    @performed
    def map_program(
        self,
        program: str | Mapping[str, Any],
        inputs: Iterable[Inputs],
        backend: str = "auto",
        outputs: Sequence[str] | None = None,
        *,
        concurrency: int = _CONCURRENCY,
        progress: bool = False,
    ) -> Steps[list[dict[str, Any]]]:
        """As `map`, for `run_program`."""
        call = partial(self._run_program, program, backend=backend, outputs=outputs)
        return list((yield FanOut(call, inputs, concurrency, progress)))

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
        trial = Trial((yield from self._document("GET", _operator_path(op))), kernel, options)
        judging = {"precision": precision, "allow_dirty_padding": allow_dirty_padding}
        for case, candidate in trial.candidates((yield from self._cases(op, trial.options))):
            trial.record(case, (yield from self._verify(op, case["inputs"], candidate, case["attrs"], judging)))
        trial.conclude()

    def _send(self, method: str, path: str, body: object = None, *, stores: bool = False) -> Steps[memoryview]:
        pieces = () if body is None else msgpack_codec.encode(body)
        return send(Request(method, path, pieces, stores), self.retries)

    def _document(self, method: str, path: str, body: object = None, *, stores: bool = False) -> Steps[Document]:
        return decode((yield from self._send(method, path, body, stores=stores)), dict)

    def _run(
        self, op: str, inputs: Inputs, attrs: Attrs, backend: str, outputs: object, store: object = None
    ) -> Steps[dict[str, Any]]:
        body = documents.call(documents.tensors(inputs, "inputs"), attrs, backend, outputs, store)
        return self._outputs(_operator_path(op), body)

    def _run_program(
        self, program: object, inputs: Inputs, backend: str, outputs: object, store: object = None
    ) -> Steps[dict[str, Any]]:
        body = documents.call(documents.tensors(inputs, "inputs"), None, backend, outputs, store)
        if isinstance(program, str):
            return self._outputs(f"{_stored_path('programs', program)}/run", body)
        return self._outputs("/v1/run", {"program": documents.program(program), **body})

    def _outputs(self, path: str, body: Document) -> Steps[dict[str, Any]]:
        reply = yield from self._send("POST", path, body, stores="store" in body)
        return replies.values(decode(reply, Results).outputs)

    def _put_tensor(self, name: str, tensor: TensorLike) -> Steps[Ref]:
        if tensor is None:
            raise InvalidRequest("expected a tensor, but got None.", "tensor")
        path, body = _stored_path("tensors", name), documents.tensor(tensor, "tensor")
        return _ref((yield from self._document("PUT", path, body, stores=True)))

    def _pages(self, kind: str) -> Steps[list[Document]]:
        page = yield from self._document("GET", f"/v1/{kind}")
        entries = list(page[kind])
        while page.get("next"):
            page = yield from self._document("GET", f"/v1/{kind}?{urlencode({'after': page['next']})}")
            entries += page[kind]
        return entries

    def _verify(self, op: str, inputs: Inputs, candidate: Inputs, attrs: Attrs, options: Document) -> Steps[Verdict]:
        body = documents.call(documents.tensors(inputs, "inputs"), attrs, "auto", None)
        body |= {"candidate": documents.tensors(candidate, "candidate"), **_given(options)}
        return Verdict((yield from self._document("POST", f"{_operator_path(op)}/verify", body)))

    def _cases(self, op: str, options: Document) -> Steps[list[Document]]:
        query = {key: _query_text(value) for key, value in _given(options).items()}
        reply = yield from self._send("GET", f"{_operator_path(op)}/cases?{urlencode(query)}")
        return [replies.case(fields) for fields in decode(reply, list[dict[str, msgspec.Raw]])]


@lru_cache(maxsize=1024)
def _operator_path(op: str) -> str:
    if not isinstance(op, str) or not op.strip(".") or "/" in op:
        raise InvalidRequest(f"expected the name of an operator, but got {op!r}.", "op")
    return f"/v1/ops/{quote(op)}"


def _stored_path(kind: str, name: str | Ref) -> str:
    return f"/v1/{kind}/{check_name(name.name if isinstance(name, Ref) else name)}"


def _ref(entry: Document) -> Ref:
    return Ref(entry["ref"], entry.get("dtype"), tuple(entry["shape"]) if "shape" in entry else None)


def _given(options: Document) -> Document:
    return {key: documents.attribute(value) for key, value in options.items() if value is not None}


def _query_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)
