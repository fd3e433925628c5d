"""Running programs, stored or sent along, and the states that runs leave for one another."""

import contextlib
from collections.abc import Mapping
from functools import partial
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels.core.binding import read_output_names
from tensorpost_kernels.programs import Profile
from tensorpost_tensors.dims import differ
from tensorpost_tensors.errors import InvalidRequest, NotFound, quote
from tensorpost_tensors.names import as_map, subfield, suggest

from ..scheduler.ready import ReadyProgram
from ..scheduler.states import is_compact
from ..store import Condition, check_name
from ..web.bodies import read_request
from ..web.exchange import Current, Exchange
from ..web.replies import NO_CONTENT
from .documents import programs as documents
from .documents.common import DataQuery
from .documents.schema import keys_of
from .openapi import ProgramName, documented
from .program_bodies import read_program
from .program_runs import Run, Values, run_program, stored_program
from .refs import check_targets, read_store, resolve_refs, store_outputs

router = APIRouter(prefix="/v1", tags=["programs"])

_RUN_KEYS = keys_of(documents.Run)
_INLINE_RUN_KEYS = keys_of(documents.InlineRun)


@router.post("/programs/{name}/run", **documented(documents.ProgramResult, documents.Run, DataQuery))
async def run_stored_program(exchange: Current, name: ProgramName) -> Any:
    """Run a stored program. With `If-Match`, only if it still has that version."""
    check_name(name, "name")
    request = await read_request(exchange, _RUN_KEYS)
    exchange.op = "program"
    async with stored_program(exchange, name) as ready:
        Condition.from_headers(exchange.headers).require(ready.version)
        return await _answer(exchange, ready, request) | {"version": ready.version}


@router.post("/run", **documented(documents.ProgramResult, documents.InlineRun, DataQuery))
async def run_inline_program(exchange: Current) -> Any:
    """Run a program that comes with the request, and is not stored."""
    request = await read_request(exchange, _INLINE_RUN_KEYS)
    if request.get("program") is None:
        raise InvalidRequest('a program is needed: {"placeholders", "nodes", "outputs"}.', "program")
    exchange.op = "program"
    async with await read_program(exchange, request["program"]) as ready:
        return await _answer(exchange, ready, request)


@router.delete("/states/{token}", **documented(None))
async def end_state(exchange: Current, token: documents.StateToken) -> Any:
    """Free a state that no run will use. If it has already gone, there is nothing to do."""
    with contextlib.suppress(NotFound):
        async with exchange.worker.states.use(token, None, exchange.claim):
            pass
    return NO_CONTENT


async def _answer(exchange: Exchange, ready: ReadyProgram, request: Mapping[str, Any]) -> dict[str, Any]:
    targets, outputs = read_store(request)
    carry, profile = _read_carry(ready, request.get("carry")), _read_profile(request.get("profile"))
    if carry:
        outputs = [*(ready.program.graph.outputs if outputs is None else read_output_names(outputs)), *carry]
    inputs = await resolve_refs(exchange, request.get("inputs"), "inputs")
    owner = f"{ready.name}/{ready.version}"

    def check(specs: Values) -> None:
        check_targets(targets, specs, exchange.worker.settings.max_store)
        if request.get("state") is None:
            _check_carried(ready, carry, specs)

    async with _state(exchange, request.get("state"), owner) as carried:
        if twice := carried.keys() & as_map(inputs, "inputs").keys():
            detail = "the state holds this input already. Leave it out, or leave out the state to start again."
            raise InvalidRequest(detail, subfield("inputs", min(twice)), code="repeated_name")
        tensors, growing = {**as_map(inputs, "inputs"), **carried}, carry.keys() - targets.keys()
        run = Run(tensors, request.get("backend"), outputs, profile, check, growing)
        results = await run_program(exchange, ready, run)
        kept = {placeholder: results[output] for output, placeholder in carry.items()}
        if not all(map(is_compact, kept.values())):
            nbytes = sum(tensor.nbytes for tensor in kept.values() if not is_compact(tensor))
            kept = await exchange.on(exchange.worker.admission.small, partial(_compacted, kept), nbytes)
        results = await store_outputs(exchange, results, targets)

    reply: dict[str, Any] = {
        "outputs": {name: results[name] for name in results if name in targets or name not in carry}
    }
    if carry:
        reply["state"] = await exchange.worker.states.keep(owner, kept)
    if profile:
        reply["profile"] = profile.document() | {"loading_ms": 1000 * exchange.laps.get("load", 0.0)}
    return reply


def _state(exchange: Exchange, token: object, owner: str) -> contextlib.AbstractAsyncContextManager[Values]:
    if token is None:
        return contextlib.nullcontext({})
    if not isinstance(token, str):
        raise InvalidRequest(f"expected the text that a run gave as its state, but got {quote(token)}.", "state")
    return exchange.worker.states.use(token, owner, exchange.claim)


def _compacted(tensors: Values) -> Values:
    return {name: tensor if is_compact(tensor) else tensor.copy() for name, tensor in tensors.items()}


def _read_profile(wanted: object) -> Profile | None:
    if wanted is not None and not isinstance(wanted, bool):
        raise InvalidRequest(f"expected true or false, but got {quote(wanted)}.", "profile")
    return Profile() if wanted else None


def _read_carry(ready: ReadyProgram, given: object) -> Mapping[str, str]:
    carry, placeholders, taken = as_map(given, "carry"), ready.program.graph.placeholders, set()
    for output, name in carry.items():
        field = subfield("carry", output)
        if not isinstance(name, str) or name not in placeholders:
            hint = suggest(str(name), list(placeholders)[:200])
            detail = f"an output is carried to a placeholder, but there is none named {quote(name)}. {hint}"
            raise InvalidRequest(detail.strip(), field, code="unknown_name")
        if name in taken:
            raise InvalidRequest(f"two outputs would be carried to {quote(name)}.", field, code="repeated_name")
        taken.add(name)
    return carry


def _check_carried(ready: ReadyProgram, carry: Mapping[str, str], specs: Values) -> None:
    """In a sequence's first run, where the error can name the cause."""
    for output, name in carry.items():
        spec, placeholder = specs[output], ready.program.graph.placeholders[name]
        if spec.format or spec.dtype != placeholder.dtype or differ(spec.shape, placeholder.shape):
            detail = f"this output is {spec}, but {quote(name)} takes a plain {placeholder}."
            raise InvalidRequest(detail, subfield("carry", output))
