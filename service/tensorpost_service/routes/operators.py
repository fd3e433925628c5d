"""/v1/ops: describing, running and checking operators."""

from functools import cache
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.core.registry import find_operator
from tensorpost_kernels.dispatch import calls, metadata

from ..web.bodies import read_request
from ..web.exchange import Current, Exchange
from .documents import operators as documents
from .documents.common import DataQuery
from .documents.schema import keys_of
from .openapi import OperatorName, documented
from .refs import read_store, run_and_store, with_refs

router = APIRouter(prefix="/v1/ops", tags=["operators"])

_KEYS = keys_of(documents.Call)
describe = cache(metadata.describe_operator)


def use_operator(exchange: Exchange, name: str) -> Operator:
    """The operator that a request names, noted for its metrics and its log line."""
    operator = find_operator(name)
    exchange.op = operator.name
    return operator


@router.get("", **documented(documents.OperatorList))
async def list_operators(exchange: Current) -> Any:
    """Every operator's name, aliases and summary."""
    return {"ops": metadata.list_operators()}


@router.get("/{op}", **documented(documents.Operator))
async def describe_operator(exchange: Current, op: OperatorName) -> Any:
    """An operator's inputs, outputs, attributes, legal dtypes and kernels."""
    return describe(use_operator(exchange, op))


@router.post("/{op}", **documented(documents.Result, body=documents.Call, query=DataQuery))
async def run_operator(exchange: Current, op: OperatorName) -> Any:
    """Run an operator on tensors."""
    operator = use_operator(exchange, op)
    request = await read_request(exchange, _KEYS)
    targets, outputs = read_store(request, operator.output_names)
    job = await with_refs(
        exchange,
        {"inputs": request.get("inputs")},
        lambda inputs: calls.prepare(operator.name, inputs, request.get("attrs"), request.get("backend"), outputs),
    )
    return {"backend": job.backend, "outputs": await run_and_store(exchange, job, targets)}


@router.post("/{op}/infer", **documented(documents.Inference, body=documents.Question))
async def infer_operator(exchange: Current, op: OperatorName) -> Any:
    """The dtypes and shapes that a call would give, and the back end that would run it. No data is needed."""
    operator = use_operator(exchange, op)
    request = await read_request(exchange, _KEYS)
    _, outputs = read_store(request, operator.output_names)
    return await with_refs(
        exchange,
        {"inputs": request.get("inputs")},
        lambda inputs: calls.infer(operator.name, inputs, request.get("attrs"), request.get("backend"), outputs),
    )
