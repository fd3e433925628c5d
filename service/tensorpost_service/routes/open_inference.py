"""/v2: the Open Inference Protocol, in which every operator and stored program is a model."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter

from tensorpost_kernels.core.binding import each
from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.dispatch import calls
from tensorpost_kernels.runtime.jobs import Job
from tensorpost_tensors import __version__
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, NotFound, quote
from tensorpost_tensors.values import Formatted

from ..scheduler.ready import ReadyProgram
from ..store import check_name
from ..web.exchange import Current, Exchange
from .documents import open_inference as documents
from .inference_codec import Output, Request, read_request, write_reply
from .inference_models import VERSION, Model, model_config, model_metadata, name_lone_input
from .openapi import ModelName, ModelVersion, documented
from .operators import use_operator
from .program_runs import Run, run_program, stored_program
from .refs import MAX_PAGE, on_store

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

_OWN_PREFIX = "tensorpost."
_LIST_ITEM = re.compile(r"(.+)\.([0-9]{1,9})")
_BINARY = ["application/octet-stream"]
_documented = partial(
    documented, reply_types=[*_BINARY, "application/msgpack"], body_types=_BINARY, problem_type="application/json"
)


def _model_route(method: str, suffix: str, reply: object, body: object = None) -> Callable[[Endpoint], Endpoint]:
    """Each route of a model also exists under its one version."""

    def add(endpoint: Endpoint) -> Endpoint:
        async def versioned(exchange: Current, name: ModelName, version: ModelVersion) -> Any:
            if version != VERSION:
                raise NotFound(f"a model has only version {VERSION}, not {quote(version)}.", code="unknown_version")
            return await endpoint(exchange, name)

        options = {"methods": [method], "description": endpoint.__doc__, **_documented(reply, body)}
        router.add_api_route(f"/models/{{name}}{suffix}", endpoint, **options)
        name = f"{endpoint.__name__}_version"
        router.add_api_route(f"/models/{{name}}/versions/{{version}}{suffix}", versioned, name=name, **options)
        return endpoint

    return add


@contextlib.asynccontextmanager
async def _using_model(exchange: Exchange, name: str) -> AsyncIterator[Operator | ReadyProgram]:
    async with contextlib.AsyncExitStack() as stack:
        yield await _find_model(exchange, name, stack)


async def _find_model(exchange: Exchange, name: str, stack: contextlib.AsyncExitStack) -> Operator | ReadyProgram:
    if name.startswith(_OWN_PREFIX):  # nothing hides these, so they need no store
        with contextlib.suppress(NotFound):
            return use_operator(exchange, name)
    with contextlib.suppress(InvalidRequest, NotFound):  # no program can have this name, or none has
        return await stack.enter_async_context(stored_program(exchange, check_name(name, "name")))
    try:
        return use_operator(exchange, name)
    except NotFound as error:
        raise NotFound(f"no stored program has this name, and it is an {error.detail}", code="unknown_model") from None


def _plain(model: Operator | ReadyProgram) -> Model:
    return model if isinstance(model, Operator) else model.program


@router.get("", **_documented(documents.V2Server))
async def describe_server(exchange: Current) -> documents.V2Server:
    """The server's name, version and extensions."""
    extensions = ["binary_tensor_data", "parameters", "model_configuration"]
    return {"name": "tensorpost", "version": __version__, "extensions": extensions}


@router.get("/health/live", **_documented(documents.V2Status))
async def check_server_live(exchange: Current) -> documents.V2Status:
    """As /healthz, but it needs the key."""
    return {"live": True}


@router.get("/health/ready", **_documented(documents.V2Status))
async def check_server_ready(exchange: Current) -> documents.V2Status:
    """As /readyz, but it needs the key."""
    return {"ready": True}


@router.post("/repository/index", **_documented(list[documents.V2IndexEntry]))
async def list_models(exchange: Current) -> list[documents.V2IndexEntry]:
    """Every operator and stored program."""
    names = set(OPERATORS)
    after: str | None = ""
    while after is not None:
        page, after = await on_store(exchange, partial(exchange.worker.store.list_programs, after, MAX_PAGE))
        names.update(page)
    return [{"name": name, "version": VERSION, "state": "READY", "reason": ""} for name in sorted(names)]


@_model_route("GET", "/ready", documents.V2Status)
async def check_model_ready(exchange: Current, name: ModelName) -> documents.V2Status:
    """200 if there is such a model."""
    async with _using_model(exchange, name):
        return {"name": name, "ready": True}


@_model_route("GET", "", documents.V2Model)
async def describe_model(exchange: Current, name: ModelName) -> documents.V2Model:
    """A model's required inputs, and its outputs. An operator shows one of its signatures, and takes any rank."""
    async with _using_model(exchange, name) as model:
        return await exchange.plan(partial(model_metadata, name, _plain(model)))


@_model_route("GET", "/config", documents.V2Config)
async def get_model_config(exchange: Current, name: ModelName) -> documents.V2Config:
    """A model's inputs and outputs, as Triton's configuration has them. The optional inputs are here too."""
    async with _using_model(exchange, name) as model:
        return await exchange.plan(partial(model_config, name, _plain(model)))


@_model_route("POST", "/infer", documents.V2Reply, body=documents.V2Request)
async def run_model(exchange: Current, name: ModelName) -> Any:
    """Run a model. The request's parameters are an operator's attributes, and `backend`."""
    request = await read_request(exchange)
    attrs = dict(request.parameters)
    backend = attrs.pop("backend", None)
    async with _using_model(exchange, name) as model:
        request = name_lone_input(request, _plain(model))
        if isinstance(model, Operator):
            job, places = await exchange.check(partial(_prepare_operator, model, request, attrs, backend))
            results = await exchange.run(job)
        elif attrs:
            detail = f"a program takes no attributes, but got {quote([*attrs])}. Leave them out."
            raise InvalidRequest(detail, "parameters")
        else:
            results = await run_program(exchange, model, Run(request.inputs, backend, [*request.outputs] or None))
            places = {}
    places = places or {name: (name, 0) for name in results}
    outputs = [
        _output(label, each(results[output])[index], request.outputs.get(label, request.binary_by_default))
        for label, (output, index) in places.items()
    ]
    heading = {"model_name": name, "model_version": VERSION, "parameters": {"backend": exchange.backend}}
    return await write_reply(exchange, heading | ({} if request.id is None else {"id": request.id}), outputs)


def _prepare_operator(
    operator: Operator, request: Request, attrs: Mapping[str, Any], backend: object
) -> tuple[Job[dict[str, Any]], dict[str, tuple[str, int]]]:
    """The job, and for each name in the reply the output and the index in its list."""
    asked = {label: _split(label) for label in request.outputs}
    asked = {label: (operator.output_names.match(name, "outputs"), index) for label, (name, index) in asked.items()}
    wanted = list(dict.fromkeys(name for name, _ in asked.values())) or None
    job = calls.prepare(operator.name, _gather_lists(request.inputs), _read_attrs(operator, attrs), backend, wanted)
    return job, dict(_places(asked or {name: (name, None) for name in job.outputs}, job.outputs))


def _split(label: str) -> tuple[str, int | None]:
    return (found[1], int(found[2])) if (found := _LIST_ITEM.fullmatch(label)) else (label, None)


def _gather_lists(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """`x.0`, `x.1` and so on become the list `x`."""
    gathered = {label: tensor for label, tensor in inputs.items() if _split(label)[1] is None}
    for label in sorted(inputs.keys() - gathered.keys(), key=_split):
        name, index = _split(label)
        items = gathered.setdefault(name, [])
        if not isinstance(items, list) or index != len(items):
            detail = f"a list's tensors are numbered from .0 with no gap or repeat, but {quote(label)} breaks that."
            raise InvalidRequest(detail, "inputs")
        items.append(inputs[label])
    return gathered


def _read_attrs(operator: Operator, given: Mapping[str, Any]) -> dict[str, Any]:
    """The protocol's parameters cannot be lists, so a list may come as text that holds JSON."""
    attrs = dict(operator.attribute_names.rekey(given, "parameters"))
    for name, value in attrs.items():
        if isinstance(value, str) and operator.attributes[name].type.endswith("[]") and len(value) < 2**17:
            with contextlib.suppress(MalformedBody):
                attrs[name] = json_codec.decode(value.encode(errors="replace"))
    return attrs


def _places(
    asked: Mapping[str, tuple[str, int | None]], specs: Mapping[str, Any]
) -> Iterator[tuple[str, tuple[str, int]]]:
    for label, (name, index) in asked.items():
        count = len(each(specs[name]))
        if index is None and isinstance(specs[name], list):
            yield from ((f"{label}.{item}", (name, item)) for item in range(count))
        elif (index or 0) < count:
            yield label, (name, index or 0)
        else:
            raise InvalidRequest(f"{quote(label)} is past the {count} tensors of {name}.", "outputs")


def _output(label: str, tensor: Any, binary: bool) -> Output:
    """The protocol has no formats, so a tensor in one travels as its flat buffer."""
    if not isinstance(tensor, Formatted):
        return Output(label, tensor, binary, {})
    if tensor.indices is not None:
        raise InvalidRequest("this protocol cannot carry a sparse tensor. Use /v1.", "parameters.format")
    return Output(label, tensor.data.reshape(-1), binary, {"format": tensor.format, "shape": str(list(tensor.shape))})
