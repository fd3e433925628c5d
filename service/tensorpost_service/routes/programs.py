"""/v1/programs and /v1/run: graphs of operators, stored or sent along."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels.programs import Program
from tensorpost_kernels.runtime.jobs import Job
from tensorpost_tensors.errors import InvalidRequest, TooLarge
from tensorpost_tensors.names import Names, fold
from tensorpost_tensors.values import Formatted

from ..store import check_name
from ..web.bodies import read_document, read_request
from ..web.exchange import Current, Exchange
from ..web.replies import NO_CONTENT
from ..worker import Worker
from .openapi import ProgramName, documented
from .refs import Refs, on_store, read_page, read_store, run_and_store

router = APIRouter(prefix="/v1", tags=["programs"])

_RUN_KEYS = Names("request key", ["inputs", "backend", "outputs", "store"])
_INLINE_RUN_KEYS = Names("request key", ["program", *_RUN_KEYS.names])
_LEAST_CACHED_BYTES = 64 * 1024


def load_program(worker: Worker, name: str) -> Program:
    """A stored program, kept ready between runs for as long as no worker changes it. It may block."""
    key = (name, worker.store.program_stamp(name))
    return worker.programs.get(key, lambda: Program(worker.store.get_program(name)), _weight)


def _weight(program: Program) -> int:
    return _LEAST_CACHED_BYTES + program.nbytes


def prepare_run(program: Program, cache_bytes: int, inputs: object, backend: object, outputs: object) -> Job[Any]:
    """A run, which pays for the program's own memory unless the cache has room for that."""
    job = program.prepare(inputs, backend, outputs)
    if _weight(program) > cache_bytes:
        job.cost = job.cost._replace(scratch_bytes=job.cost.scratch_bytes + program.nbytes)
    return job


def _read_program(worker: Worker, document: object) -> Program:
    if isinstance(document, dict):
        refs = Refs(worker.store)
        document = {
            key: refs.resolve(value, "constants") if fold(key) == "constants" else value
            for key, value in document.items()
        }
    return Program(document)


@router.put("/programs/{name:path}", **documented("ProgramPlan", body="Program"))
async def put_program(exchange: Current, name: ProgramName) -> Any:
    """Check a program and store it, in place of any that has this name."""
    check_name(name, "name")
    worker = exchange.worker
    program = await on_store(exchange, partial(_read_program, worker, await read_document(exchange)))
    constants = program.document.get("constants", {}).values()
    nbytes = sum((tensor.data if isinstance(tensor, Formatted) else tensor).nbytes for tensor in constants)
    if nbytes > worker.settings.max_body:  # a few refs can stand for any amount
        detail = f"the constants take {nbytes} bytes, but may take at most {worker.settings.max_body}."
        raise TooLarge(f"{detail} Feed some by ref at each run, or raise --max-body.", "constants", code="body_limit")
    description = await exchange.check(program.describe, brief=False)
    await on_store(exchange, partial(worker.store.put_program, name, program.document))
    return {"name": name, **description}


@router.post("/programs/{name}/run", **documented("ProgramResult", body="Run", query=["data"]))
async def run_program(exchange: Current, name: ProgramName) -> Any:
    """Run a stored program."""
    check_name(name, "name")
    worker = exchange.worker
    request = await read_request(exchange, _RUN_KEYS)
    return await _run(exchange, request, partial(load_program, worker, name), worker.programs.capacity)


@router.post("/run", **documented("ProgramResult", body="InlineRun", query=["data"]))
async def run_inline_program(exchange: Current) -> Any:
    """Run a program that comes with the request, and is not stored."""
    request = await read_request(exchange, _INLINE_RUN_KEYS)
    if request.get("program") is None:
        raise InvalidRequest('a program is needed: {"placeholders", "nodes", "outputs"}.', "program")
    return await _run(exchange, request, partial(_read_program, exchange.worker, request["program"]), cache_bytes=0)


async def _run(exchange: Exchange, request: Mapping[str, Any], load: Callable[[], Program], cache_bytes: int) -> Any:
    exchange.op = "program"
    targets, outputs = read_store(request)

    def prepare() -> Job[Any]:
        program = load()
        inputs = Refs(exchange.worker.store).resolve(request.get("inputs"), "inputs")
        return prepare_run(program, cache_bytes, inputs, request.get("backend"), outputs)

    return {"outputs": await run_and_store(exchange, await on_store(exchange, prepare), targets)}


@router.get("/programs/{name:path}", **documented("ProgramPlan"))
async def get_program(exchange: Current, name: ProgramName) -> Any:
    """A stored program's inputs, outputs and plan."""
    check_name(name, "name")
    return {"name": name, **await on_store(exchange, lambda: load_program(exchange.worker, name).describe())}


@router.get("/programs", **documented("ProgramPage", query=["after", "limit"]))
async def list_programs(exchange: Current) -> Any:
    """The stored programs in order of name. If there are more, `next` is the `after` for the next page."""
    names, following = await on_store(exchange, partial(exchange.worker.store.list_programs, *read_page(exchange)))
    return {"programs": [{"name": name} for name in names]} | ({"next": following} if following else {})


@router.delete("/programs/{name:path}", **documented(None))
async def delete_program(exchange: Current, name: ProgramName) -> Any:
    """Remove a stored program."""
    check_name(name, "name")
    await on_store(exchange, partial(exchange.worker.store.delete_program, name))
    return NO_CONTENT
