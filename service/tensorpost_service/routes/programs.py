"""/v1/programs: putting, changing, fetching and listing stored programs."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from fastapi import APIRouter

from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import EVERY
from tensorpost_tensors.errors import InvalidRequest, PreconditionFailed, TensorpostError, quote
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.names import subfield, suggest
from tensorpost_tensors.values import spec_of

from ..scheduler import warming
from ..scheduler.ready import ReadyProgram, stored_document
from ..scheduler.stacking import check_batch
from ..store import Condition, check_name, etag
from ..web import replies
from ..web.bodies import read_request
from ..web.exchange import Current, Exchange
from .documents import programs as documents
from .documents.common import DataQuery
from .documents.schema import keys_of
from .openapi import ProgramName, documented
from .program_bodies import Reading, from_stored, read_constants, read_put
from .program_runs import Run, describe_program, run_program, stored_program
from .refs import on_store, read_page

router = APIRouter(prefix="/v1/programs", tags=["programs"])

Sizes = list[dict[str, int]]

_CHANGE_KEYS = keys_of(documents.NewConstants)
_NOT_MODIFIED = replies.NO_CONTENT._replace(status=304)
_PUT_TYPES = ["application/msgpack", "application/onnx"]


@router.put(
    "/{name:path}", **documented(documents.ProgramPlan, documents.Program, documents.PutQuery, body_types=_PUT_TYPES)
)
async def put_program(exchange: Current, name: ProgramName) -> Any:
    """Check a program or an ONNX model and store it, in place of any that has this name."""
    check_name(name, "name")
    batch, condition = exchange.query.get("batch") or None, Condition.from_headers(exchange.headers)

    async def put(warm: Sizes) -> dict[str, Any]:
        return await _store(exchange, name, await read_put(exchange), batch, warm, condition)

    return await _put_and_load(exchange, name, put)


@router.patch("/{name:path}", **documented(documents.ProgramPlan, documents.NewConstants, documents.WarmQuery))
async def replace_constants(exchange: Current, name: ProgramName) -> Any:
    """Replace some of a stored program's constants, all at once. No run sees old ones beside new ones."""
    check_name(name, "name")

    async def put(warm: Sizes) -> dict[str, Any]:
        given = (await read_request(exchange, _CHANGE_KEYS)).get("constants")
        if not (constants := await read_constants(exchange, given, to_store=True)):
            raise InvalidRequest('the new values are needed, as in {"constants": {"bias": [1, 2]}}.', "constants")
        while True:
            document, version = await on_store(exchange, partial(exchange.worker.store.read_program, name))
            Condition.from_headers(exchange.headers).require(version)
            batch = document.pop("batch", None)
            document["constants"] |= await exchange.check(partial(_replacements, document["constants"], constants))
            with contextlib.suppress(PreconditionFailed):  # another writer came between, whose change must not be lost
                reading = from_stored(exchange, document)
                return await _store(exchange, name, reading, batch, warm, Condition(match=(version,)))

    return await _put_and_load(exchange, name, put)


def _replacements(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    replacements = {}
    for name, tensor in new.items():
        field = subfield("constants", name)
        if name not in old:
            detail = f"the program has no constant {quote(name)}. {suggest(name, list(old)[:2000])}"
            raise InvalidRequest(detail.strip(), field, code="unknown_name")
        wanted = spec_of(old[name])._replace(format=None)
        replacements[name] = tensor.to_array(wanted.dtype, field) if isinstance(tensor, Bare) else tensor
        if (spec := spec_of(replacements[name])._replace(format=None)) != wanted:
            raise InvalidRequest(f"the constant is {wanted}, but got {spec}. To change that, put the program.", field)
        if copies := (old.keys() & {f"{name}:{dtype}" for dtype in EVERY}) - new.keys():
            raise InvalidRequest(f"the program also holds these numbers as {quote(min(copies))}. Give both.", field)
    return replacements


async def _put_and_load(exchange: Exchange, name: str, put: Callable[[Sizes], Awaitable[dict[str, Any]]]) -> Any:
    """Store a program, and then load it as the store maps it, which takes less memory than keeping the body.

    It is warmed both times. The first time compiles its kernels while the old version still serves.
    """
    warm = warming.read_sizes(exchange.query.get("warm", ""))
    reply = await put(warm)
    exchange.reply_headers.append(etag(reply["version"]))
    exchange.worker.admission.release(exchange.claim)
    with contextlib.suppress(TensorpostError):  # it is stored, so the put has not failed
        async with stored_program(exchange, name) as ready:
            if ready.version == reply["version"]:
                reply = await _described(exchange, ready)
                await _warm(exchange, ready, warm)
    return reply


async def _store(
    exchange: Exchange, name: str, reading: Reading, batch: str | None, warm: Sizes, condition: Condition
) -> dict[str, Any]:
    worker = exchange.worker
    async with reading as ready:
        worker.admission.release_received(exchange.claim, min(ready.nbytes, exchange.claim.received))  # counted twice
        ready.batch = batch
        description = await describe_program(exchange, ready)
        if batch:
            check_batch(description, batch)
        await _warm(exchange, ready, warm)
        document = stored_document(ready.program, batch)
        version = await on_store(exchange, partial(worker.store.put_program, name, document, condition))
        if not worker.programs.find(name, version):
            worker.programs.drop(name, "replaced")
        ready.name, ready.version = name, version
        return await _described(exchange, ready)


async def _warm(exchange: Exchange, ready: ReadyProgram, warm: Sizes) -> None:
    admission, claim = exchange.worker.admission, exchange.claim
    for specs in [warming.shapes_at(ready.program.graph.placeholders, sizes) for sizes in warm]:
        with admission.temporarily(claim):
            nbytes = sum(size(spec.nbytes) for spec in specs.values())
            await run_program(exchange, ready, Run(await exchange.plan(partial(warming.ones, specs), nbytes)))


async def _described(exchange: Exchange, ready: ReadyProgram) -> dict[str, Any]:
    description = await describe_program(exchange, ready)
    heading = {"name": ready.name, "version": ready.version} | ({"batch": ready.batch} if ready.batch else {})
    return heading | description | exchange.worker.programs.memory_report(description)


def _is_fresh(exchange: Exchange, version: str) -> bool:
    exchange.reply_headers.append(etag(version))
    return Condition.from_headers(exchange.headers).is_fresh(version)


@router.get("/{name}/document", **documented(documents.Program, query=DataQuery))
async def fetch_program(exchange: Current, name: ProgramName) -> Any:
    """A stored program itself, with its constants, fit to be put again. Its version is in `ETag`."""
    check_name(name, "name")
    document, version = await on_store(exchange, partial(exchange.worker.store.read_program, name))
    if _is_fresh(exchange, version):
        return _NOT_MODIFIED
    document.pop("batch", None)
    return await exchange.on(exchange.worker.admission.parsing, partial(replies.encode, exchange, document))


@router.get("/{name:path}", **documented(documents.ProgramPlan))
async def get_program(exchange: Current, name: ProgramName) -> Any:
    """A stored program's version, inputs, outputs and plan, and the memory that it needs."""
    check_name(name, "name")
    async with stored_program(exchange, name) as ready:
        return _NOT_MODIFIED if _is_fresh(exchange, ready.version) else await _described(exchange, ready)


@router.get("", **documented(documents.ProgramPage, query=documents.ProgramQuery, strict_query=True))
async def list_programs(exchange: Current) -> Any:
    """The stored programs in order of name. If there are more, `next` is the `after` for the next page."""
    store, (after, limit) = exchange.worker.store, read_page(exchange)
    prefix = exchange.query.get("prefix", "")
    names, following = await on_store(exchange, partial(store.list_programs, after, limit, prefix))
    entries = await on_store(exchange, partial(store.describe_programs, names))
    return {"programs": entries} | ({"next": following} if following else {})


@router.delete("/{name:path}", **documented(None))
async def delete_program(exchange: Current, name: ProgramName) -> Any:
    """Remove a stored program. Runs that have begun still finish."""
    check_name(name, "name")
    condition = Condition.from_headers(exchange.headers)
    await on_store(exchange, partial(exchange.worker.store.delete_program, name, condition))
    exchange.worker.programs.drop(name, "deleted")
    return replies.NO_CONTENT
