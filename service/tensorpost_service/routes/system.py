"""Health, the runtime and its limits, and metrics."""

import asyncio
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels.dispatch.metadata import describe_runtime
from tensorpost_tensors.codecs.msgpack_codec import MAX_NESTING
from tensorpost_tensors.dims import MAX_LIST_LENGTH, MAX_RANK

from ..web.bodies import MAX_HEADER_BYTES
from ..web.exchange import Current
from ..web.replies import Reply
from .documents import system as documents
from .openapi import documented

router = APIRouter(tags=["service"])

_SET_LIMITS = {
    "max_body", "max_json", "max_result", "max_work", "max_memory", "max_store", "max_queue", "client_timeout",
    "state_timeout",
    "idle_timeout",
}  # fmt: skip
_FIXED_LIMITS = {
    "max_rank": MAX_RANK,
    "max_list_length": MAX_LIST_LENGTH,
    "max_nesting": MAX_NESTING,
    "max_header_bytes": MAX_HEADER_BYTES,
}


@router.get("/healthz", **documented(documents.Health, public=True))
async def check_alive(exchange: Current) -> documents.Health:
    """200 while the server is alive."""
    return {"status": "alive"}


@router.get("/readyz", **documented(documents.Health, public=True))
async def check_ready(exchange: Current) -> documents.Health:
    """200 while the server takes work, and 503 once it is shutting down."""
    return {"status": "ready"}


@router.get("/v1/runtime", **documented(documents.Runtime))
async def get_runtime(exchange: Current) -> Any:
    """The version, the back ends, one worker's threads, the instruction set and the limits."""
    settings = exchange.worker.settings
    runtime = await exchange.check(describe_runtime, brief=False)  # a back end may load its library to answer
    return runtime | {"workers": settings.workers, "limits": settings.model_dump(include=_SET_LIMITS) | _FIXED_LIMITS}


@router.get("/metrics", **documented(str, reply_types=["text/plain"]))
async def get_metrics(exchange: Current) -> Any:
    """Prometheus metrics, summed over all workers."""
    metrics = exchange.worker.metrics
    metrics.sample()
    return Reply([await asyncio.to_thread(metrics.text)], b"text/plain; version=0.0.4; charset=utf-8")
