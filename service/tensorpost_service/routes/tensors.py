"""/v1/tensors: tensors that stay on the server."""

from functools import partial
from typing import Any

from fastapi import APIRouter

from tensorpost_kernels import formats
from tensorpost_kernels.runtime.jobs import Cost, Job
from tensorpost_tensors.dims import size
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.values import Formatted, Ref, read_typed, spec_of

from ..store import Condition, check_name, etag
from ..web.bodies import read_document
from ..web.exchange import Current, Exchange
from ..web.replies import NO_CONTENT
from .documents import common
from .documents import tensors as documents
from .openapi import TensorName, documented
from .refs import Refs, on_store, read_page

router = APIRouter(prefix="/v1/tensors", tags=["stored tensors"])


@router.put("/{name:path}", **documented(common.Ref, body=common.Tensor))
async def put_tensor(exchange: Current, name: TensorName) -> Any:
    """Store a tensor, in place of any that has this name. It is on disk before the reply is sent."""
    check_name(name, "name")
    store = exchange.worker.store
    given = await exchange.check(partial(read_typed, await read_document(exchange), ""))
    tensor = await on_store(exchange, partial(Refs(store).read, given, "")) if isinstance(given, Ref) else given
    if isinstance(tensor, Formatted):
        await _check_format(exchange, tensor)
    version = await on_store(
        exchange, partial(store.put_tensor, name, tensor, Condition.from_headers(exchange.headers))
    )
    exchange.reply_headers.append(etag(version))
    return Ref(name, spec_of(tensor).dtype, tensor.shape)


async def _check_format(exchange: Exchange, tensor: Formatted) -> None:
    """By reading it as an operator would, so that nothing is stored that none could use."""
    spec = formats.check(spec_of(tensor), "tensor")
    cost = Cost(size(spec.nbytes), size(spec.nbytes), size(spec.size))
    await exchange.run(Job(lambda abandoned: formats.to_plain(tensor, "tensor"), cost, "", {}))


@router.get("/{name:path}", **documented(common.Tensor, query=common.DataQuery))
async def get_tensor(exchange: Current, name: TensorName) -> Any:
    """A stored tensor, with its version in `ETag`."""
    check_name(name, "name")
    tensor, version = await on_store(exchange, partial(exchange.worker.store.read_tensor, name))
    exchange.reply_headers.append(etag(version))
    if Condition.from_headers(exchange.headers).is_fresh(version):
        return NO_CONTENT._replace(status=304)
    nbytes = (tensor.data if isinstance(tensor, Formatted) else tensor).nbytes
    exchange.check_limits(nbytes)
    exchange.hold(nbytes)
    return tensor


@router.get("", **documented(documents.TensorPage, query=documents.TensorsQuery, strict_query=True))
async def list_tensors(exchange: Current) -> Any:
    """The stored tensors in order of name. If there are more, `next` is the `after` for the next page."""
    after, limit = read_page(exchange)[:2]
    prefix = exchange.query.get("prefix", "")
    refs, following = await on_store(exchange, partial(exchange.worker.store.list_tensors, after, limit, prefix))
    return {"tensors": refs} | ({"next": following} if following else {})


@router.delete("", **documented(None, query=documents.PrefixQuery, strict_query=True))
async def delete_tensors(exchange: Current) -> Any:
    """Remove every tensor whose name starts with `prefix`. It is no error if there is none."""
    if not (prefix := exchange.query.get("prefix")):
        raise InvalidRequest("?prefix= must be given, and not empty, so that no slip empties the store.", "prefix")
    if Condition.from_headers(exchange.headers) != Condition():
        raise InvalidRequest("If-Match and If-None-Match are for one tensor, not for all that have a prefix.")
    await on_store(exchange, partial(exchange.worker.store.delete_tensors, prefix))
    return NO_CONTENT


@router.delete("/{name:path}", **documented(None))
async def delete_tensor(exchange: Current, name: TensorName) -> Any:
    """Remove a stored tensor."""
    check_name(name, "name")
    condition = Condition.from_headers(exchange.headers)
    await on_store(exchange, partial(exchange.worker.store.delete_tensor, name, condition))
    return NO_CONTENT
