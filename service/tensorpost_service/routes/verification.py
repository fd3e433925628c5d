"""Judging someone else's kernel: verdicts and test vectors, for an operator or for a program."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels.verification import prepare_cases, prepare_verdict
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.names import as_map, fold

from ..store import check_name
from ..web import replies
from ..web.bodies import read_document
from ..web.exchange import Current, Exchange
from .documents import verification as documents
from .documents.common import DataQuery
from .openapi import OperatorName, ProgramName, documented
from .operators import use_operator
from .program_bodies import Reading, read_program
from .program_runs import stored_program
from .refs import with_refs

router = APIRouter(prefix="/v1", tags=["verification"])


@router.post("/ops/{op}/verify", **documented(documents.Verdict, documents.Claim))
async def verify_result(exchange: Current, op: OperatorName) -> Any:
    """Judge a candidate result. A candidate that fails is still a 200."""
    operator = use_operator(exchange, op)
    return await _verdict(exchange, operator, await _read_request(exchange))


@router.post("/verify", **documented(documents.Verdict, documents.InlineProgramClaim))
async def verify_inline_program(exchange: Current) -> Any:
    """Judge a fused kernel's results against a program that comes with the request."""
    request = await _read_request(exchange)
    async with await _take_program(exchange, request) as ready:
        return await _verdict(exchange, ready.program, request)


@router.post("/programs/{name}/verify", **documented(documents.Verdict, documents.ProgramClaim))
async def verify_program(exchange: Current, name: ProgramName) -> Any:
    """Judge a fused kernel's results against a stored program."""
    check_name(name, "name")
    request = await _read_request(exchange)
    async with stored_program(exchange, name) as ready:
        return await _verdict(exchange, ready.program, request)


@router.get("/ops/{op}/cases", **documented(list[documents.Case], query=documents.CasesQuery))
async def make_cases(exchange: Current, op: OperatorName) -> Any:
    """Seeded test vectors for an operator, aimed at its edges."""
    operator = use_operator(exchange, op)
    # A blank is as good as absent, except that for `vary` it is the empty list.
    options = {name: value for name, value in exchange.query.items() if name != "data" and (value or name == "vary")}
    return await _cases(exchange, operator, options)


@router.post("/cases", **documented(list[documents.Case], documents.InlineProgramCases, DataQuery))
async def make_inline_program_cases(exchange: Current) -> Any:
    """Seeded test vectors for a program that comes with the request."""
    request = await _read_request(exchange)
    async with await _take_program(exchange, request) as ready:
        return await _cases(exchange, ready.program, request)


@router.post("/programs/{name}/cases", **documented(list[documents.Case], documents.ProgramCases, DataQuery))
async def make_program_cases(exchange: Current, name: ProgramName) -> Any:
    """Seeded test vectors for a stored program."""
    check_name(name, "name")
    request = await _read_request(exchange)
    async with stored_program(exchange, name) as ready:
        return await _cases(exchange, ready.program, request)


async def _read_request(exchange: Exchange) -> dict[str, Any]:
    return dict(as_map(await read_document(exchange), ""))


async def _take_program(exchange: Exchange, request: dict[str, Any]) -> Reading:
    """Take the program out of a request."""
    key = next((key for key in request if fold(key) == "program"), "program")
    if (document := request.pop(key, None)) is None:
        raise InvalidRequest('a program is needed: {"placeholders", "nodes", "outputs"}.', "program")
    exchange.op = "program"
    return await read_program(exchange, document)


async def _verdict(exchange: Exchange, target: object, request: Mapping[str, Any]) -> Any:
    groups = {key: value for key, value in request.items() if fold(key) in ("inputs", "candidate")}

    def prepare(*resolved: object) -> Any:
        whole = {**request, **dict(zip(groups, resolved, strict=True))}
        return prepare_verdict(target, whole, most_work=exchange.worker.settings.max_work)

    return await exchange.run(await with_refs(exchange, groups, prepare, brief=False))


async def _cases(exchange: Exchange, target: object, options: Mapping[str, Any]) -> Any:
    cases = await exchange.run(await exchange.plan(partial(prepare_cases, target, options)))
    return await exchange.on(exchange.worker.admission.parsing, partial(replies.encode, exchange, cases))
