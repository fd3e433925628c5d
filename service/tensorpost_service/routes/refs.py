"""Where calls meet the store: `ref` among inputs, and `store` among outputs."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from tensorpost_kernels.core.binding import each, read_output_names
from tensorpost_kernels.runtime.jobs import Job
from tensorpost_tensors.dims import MAX_LIST_LENGTH, size
from tensorpost_tensors.errors import InvalidRequest, NotFound, StoreFull, quote
from tensorpost_tensors.names import Names, as_map, fold, subfield, suggest
from tensorpost_tensors.stored_names import NAME_PATTERN
from tensorpost_tensors.values import Ref, Tensor, read_tensor, spec_of

from ..store import Store, check_name
from ..web.exchange import Exchange

T = TypeVar("T")
MAX_PAGE = 1000
_is_name = re.compile(NAME_PATTERN).fullmatch


class Refs:
    """Replaces each `{"ref": NAME}` of one request by the stored tensor. A name is read once. It may block."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read: dict[str, Tensor] = {}

    def fetch(self, *groups: object) -> None:
        """Read all that these maps of inputs refer to at one moment, and so never amid the writes of another run."""
        values = [value for tensors in groups if isinstance(tensors, dict) for value in tensors.values()]
        refs = [item for value in values if _holds_ref(value) for item in each(value) if _is_ref(item)]
        names = {name for ref in refs for key, name in ref.items() if fold(key) == "ref" and isinstance(name, str)}
        self._read |= self._store.get_tensors(filter(_is_name, names))

    def resolve(self, tensors: object, field: str) -> object:
        """A map of inputs without its refs. What is no such map is left for the kernels to refuse."""
        if not isinstance(tensors, dict):
            return tensors
        return {name: self._resolve(value, subfield(field, name)) for name, value in tensors.items()}

    def _resolve(self, value: object, field: str) -> object:
        if isinstance(value, list) and _holds_ref(value):
            return [self.read(item, f"{field}[{index}]") if _is_ref(item) else item for index, item in enumerate(value)]
        return self.read(value, field) if _is_ref(value) else value

    def read(self, value: object, field: str) -> Tensor:
        ref = read_tensor(value, field)
        assert isinstance(ref, Ref)
        check_name(ref.name, subfield(field, "ref"))
        if ref.name not in self._read:
            try:
                self._read[ref.name] = self._store.get_tensor(ref.name)
            except NotFound as error:
                raise NotFound(error.detail, field or None, code=error.code) from None
        spec = spec_of(self._read[ref.name])
        if ref.dtype not in (None, spec.dtype) or ref.shape not in (None, spec.shape):
            detail = f"the stored tensor {quote(ref.name)} is {spec}, not as described here. Give only its ref."
            raise InvalidRequest(detail, field or None, code="invalid_data")
        return self._read[ref.name]


def _is_ref(value: object) -> bool:
    return isinstance(value, dict) and "data" not in value and "ref" in map(fold, value)


def _holds_ref(value: object) -> bool:
    if isinstance(value, list):
        return len(value) <= MAX_LIST_LENGTH and any(map(_is_ref, value))
    return _is_ref(value)


async def with_refs(
    exchange: Exchange, groups: Mapping[str, object], prepare: Callable[..., T], *, brief: bool = True
) -> T:
    """Call `prepare` with each of `groups`, which are maps of tensors by their field, once their refs are resolved."""
    if not any(map(_has_refs, groups.values())):
        return await exchange.check(partial(prepare, *groups.values()), brief=brief)
    resolve = partial(_resolve_together, exchange.worker.store, groups)
    if brief:
        return await on_store(exchange, lambda: prepare(*resolve()))
    return await exchange.plan(partial(prepare, *await on_store(exchange, resolve)))


async def resolve_refs(exchange: Exchange, tensors: object, field: str) -> object:
    """One map of tensors without its refs."""
    if _has_refs(tensors):
        [tensors] = await on_store(exchange, partial(_resolve_together, exchange.worker.store, {field: tensors}))
    return tensors


def _has_refs(tensors: object) -> bool:
    return isinstance(tensors, dict) and any(map(_holds_ref, tensors.values()))


def _resolve_together(store: Store, groups: Mapping[str, object]) -> list[object]:
    refs = Refs(store)
    refs.fetch(*groups.values())
    return [refs.resolve(tensors, field) for field, tensors in groups.items()]


async def on_store(exchange: Exchange, work: Callable[[], T]) -> T:
    """Do work that may wait for a disk or a network, away from the threads that run kernels."""
    exchange.worker.programs.watch()
    return await exchange.on(exchange.worker.admission.store, work)


def read_store(request: Mapping[str, Any], spellings: Names | None = None) -> tuple[Mapping[str, Any], object]:
    """A request's `store`, and its `outputs` with the stored ones added. An operator's have several `spellings`."""
    store, outputs = request.get("store"), request.get("outputs")
    if store is None:
        return {}, outputs
    targets = spellings.rekey(store, "store") if spellings else as_map(store, "store")
    if outputs is not None:
        listed = read_output_names(outputs)
        proper = {spellings.match(name, "outputs") if spellings else name for name in listed}
        outputs = [*listed, *(name for name in targets if name not in proper)]
    return targets, outputs


async def run_and_store(exchange: Exchange, job: Job[dict[str, Any]], targets: Mapping[str, Any]) -> dict[str, Any]:
    if not targets:
        return await exchange.run(job)
    check_targets(targets, job.outputs, exchange.worker.settings.max_store)
    return await store_outputs(exchange, await exchange.run(job), targets)


async def store_outputs(exchange: Exchange, outputs: dict[str, Any], targets: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs, with a `Ref` in place of each one that `targets` sends to the store."""
    if not targets:
        return outputs
    tensors = {
        name: tensor
        for output, names in targets.items()
        for name, tensor in zip(each(names), each(outputs[output]), strict=True)
    }
    refs = {ref.name: ref for ref in await on_store(exchange, partial(exchange.worker.store.put_tensors, tensors))}
    exchange.lap("store")
    for output, names in targets.items():
        stored = [refs[name] for name in each(names)]
        outputs[output] = stored if isinstance(outputs[output], list) else stored[0]
    return outputs


def check_targets(targets: Mapping[str, Any], specs: Mapping[str, Any], max_store: int) -> None:
    taken: set[str] = set()
    for output, names in targets.items():
        field = subfield("store", output)
        if output not in specs:
            detail = f"this call has no output {quote(output)} to store. {suggest(output, specs)}"
            raise InvalidRequest(detail.strip(), field, code="unknown_name")
        if len(each(names)) != (count := len(each(specs[output]))):
            raise InvalidRequest(
                f"this output needs {count} names, one for each tensor, but got {quote(names)}.", field
            )
        for name in each(names):
            check_name(name, field)
            if name in taken:
                raise InvalidRequest(
                    f"two outputs would be stored as {name!r}. Rename one.", field, code="repeated_name"
                )
            taken.add(name)
    # Only the store knows how full it is. What could never fit need not run.
    nbytes = sum(size(spec.nbytes) for output in targets for spec in each(specs[output]) if not spec.format)
    if nbytes > max_store:
        raise StoreFull(
            f"these outputs take {nbytes} bytes, but the store holds {max_store}. Raise --max-store.", "store"
        )


def read_page(exchange: Exchange) -> tuple[str, int]:
    """The `after` and `limit` of a listing."""
    limit = exchange.query.get("limit") or str(MAX_PAGE)
    if not (limit.isascii() and limit.isdecimal() and len(limit) < 20 and int(limit)):
        raise InvalidRequest(f"?limit= is a whole number from 1 up, but got {quote(limit)}.", "limit")
    return exchange.query.get("after", ""), min(int(limit), MAX_PAGE)
