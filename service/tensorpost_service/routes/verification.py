"""/v1/ops/{op}/verify and /cases: judging someone else's kernel."""

from functools import partial
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels.verification import prepare_cases, prepare_verdict
from tensorpost_tensors.names import as_map, fold

from ..web import replies
from ..web.bodies import read_document
from ..web.exchange import Current
from .openapi import OperatorName, documented
from .operators import use_operator
from .refs import with_refs

router = APIRouter(prefix="/v1/ops", tags=["verification"])

_CASE_OPTIONS = ["shape", "shapes", "attrs", "format", "vary", "special", "errors"]


@router.post("/{op}/verify", **documented("Verdict", body="Claim"))
async def verify_result(exchange: Current, op: OperatorName) -> Any:
    """Judge a candidate result. A candidate that fails is still a 200."""
    operator = use_operator(exchange, op)
    request = as_map(await read_document(exchange), "")
    groups = {key: value for key, value in request.items() if fold(key) in ("inputs", "candidate")}

    def prepare(*resolved: object) -> Any:
        return prepare_verdict(operator.name, {**request, **dict(zip(groups, resolved, strict=True))})

    return await exchange.run(await with_refs(exchange, groups, prepare, brief=False))


@router.get("/{op}/cases", **documented("Cases", query=["seed", "count", "dtype", *_CASE_OPTIONS, "data"]))
async def make_cases(exchange: Current, op: OperatorName) -> Any:
    """Seeded test vectors for an operator, aimed at its edges."""
    operator = use_operator(exchange, op)
    # A blank is as good as absent, except that for `vary` it is the empty list.
    options = {name: value for name, value in exchange.query.items() if name != "data" and (value or name == "vary")}
    job = await exchange.on(exchange.worker.admission.parsing, partial(prepare_cases, operator.name, options))
    cases = await exchange.run(job)
    return await exchange.on(exchange.worker.admission.parsing, partial(replies.encode, exchange, cases))
