"""/v1/tensors: tensors that stay on the server."""

from functools import partial
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels import formats
from tensorpost_kernels.runtime.jobs import Cost, Job
from tensorpost_tensors.dims import size
from tensorpost_tensors.values import Formatted, Ref, read_typed, spec_of

from ..store import check_name
from ..web.bodies import read_document
from ..web.exchange import Current, Exchange
from ..web.replies import NO_CONTENT
from .openapi import TensorName, documented
from .refs import Refs, on_store, read_page

router = APIRouter(prefix="/v1/tensors", tags=["stored tensors"])


@router.put("/{name:path}", **documented("Ref", body="Tensor"))
async def put_tensor(exchange: Current, name: TensorName) -> Any:
    """Store a tensor, in place of any that has this name. It is on disk before the reply is sent."""
    check_name(name, "name")
    store = exchange.worker.store
    given = await exchange.check(partial(read_typed, await read_document(exchange), ""))
    tensor = await on_store(exchange, partial(Refs(store).read, given, "")) if isinstance(given, Ref) else given
    if isinstance(tensor, Formatted):
        await _check_format(exchange, tensor)
    [ref] = await on_store(exchange, partial(store.put_tensors, {name: tensor}))
    return ref


async def _check_format(exchange: Exchange, tensor: Formatted) -> None:
    """By reading it as an operator would, so that nothing is stored that none could use."""
    spec = formats.check(spec_of(tensor), "tensor")
    cost = Cost(size(spec.nbytes), size(spec.nbytes), size(spec.size))
    await exchange.run(Job(lambda abandoned: formats.to_plain(tensor, "tensor"), cost, "", {}))


@router.get("/{name:path}", **documented("Tensor", query=["data"]))
async def get_tensor(exchange: Current, name: TensorName) -> Any:
    """A stored tensor."""
    check_name(name, "name")
    tensor = await on_store(exchange, partial(exchange.worker.store.get_tensor, name))
    nbytes = (tensor.data if isinstance(tensor, Formatted) else tensor).nbytes
    exchange.check_limits(nbytes)
    exchange.hold(nbytes)
    return tensor


@router.get("", **documented("TensorPage", query=["after", "limit"]))
async def list_tensors(exchange: Current) -> Any:
    """The stored tensors in order of name. If there are more, `next` is the `after` for the next page."""
    refs, following = await on_store(exchange, partial(exchange.worker.store.list_tensors, *read_page(exchange)))
    return {"tensors": refs} | ({"next": following} if following else {})


@router.delete("/{name:path}", **documented(None))
async def delete_tensor(exchange: Current, name: TensorName) -> Any:
    """Remove a stored tensor."""
    check_name(name, "name")
    await on_store(exchange, partial(exchange.worker.store.delete_tensor, name))
    return NO_CONTENT
