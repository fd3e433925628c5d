"""A program's way through the server, under /v1 and /v2 alike: made ready, planned, and run alone or in a batch."""

import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorpost_kernels.programs import Profile
from tensorpost_kernels.runtime.jobs import Job
from tensorpost_tensors.errors import NotFound
from tensorpost_tensors.values import spec_of

from ..scheduler import stacking
from ..scheduler.batches import Call
from ..scheduler.ready import ReadyProgram
from ..web.exchange import Exchange
from .refs import on_store

Values = dict[str, Any]

_FEW_INPUTS = 16  # with more, as a decoder has, looking for a plan in vain costs more than the hop to a thread


@contextlib.asynccontextmanager
async def stored_program(exchange: Exchange, name: str) -> AsyncIterator[ReadyProgram]:
    """The newest version of a stored program. It stays in memory, and stays that version, until the block ends."""
    programs = exchange.worker.programs
    if (ready := await _find(exchange, name)) is None:
        async with exchange.passing(programs.loading(name)):
            if (ready := await _find(exchange, name)) is None:
                document, version = await on_store(exchange, partial(exchange.worker.store.read_program, name))
                load = partial(ReadyProgram.load, name, document, version)
                programs.add(ready := await exchange.plan(load, nodes=len(document["nodes"])))
        exchange.lap("load")
    exchange.op, exchange.program = "program", programs.label(name)
    with programs.using(ready, exchange.claim):
        yield ready


async def _find(exchange: Exchange, name: str) -> ReadyProgram | None:
    store, programs = exchange.worker.store, exchange.worker.programs
    ask = partial(store.version, "program", name)
    try:
        return programs.find(name, ask() if store.is_local else await on_store(exchange, ask))
    except NotFound:
        programs.drop(name, "deleted")
        raise


async def describe_program(exchange: Exchange, ready: ReadyProgram) -> dict[str, Any]:
    if ready.description is None:
        async with exchange.passing(ready.planners):
            ready.description = ready.description or await exchange.plan(ready.describe, nodes=ready.nodes)
    return ready.description


@dataclass
class Run:
    """What a caller asks of a program. `check` may still refuse it, given the specs of its outputs."""

    inputs: object
    backend: object = None
    outputs: object = None
    profile: Profile | None = None
    check: Callable[[Values], None] = lambda specs: None
    growing: Collection[str] = ()


async def run_program(exchange: Exchange, ready: ReadyProgram, run: Run) -> Values:
    """The first calls of a large program go one by one, or each would reserve room to pack the same weights."""
    if ready.unpacked_bytes > exchange.worker.admission.reserve:
        async with exchange.passing(ready.first_run):
            if ready.unpacked_bytes:
                results = await _run(exchange, ready, run)
                ready.unpacked_bytes = 0
                return results
    return await _run(exchange, ready, run)


async def _run(exchange: Exchange, ready: ReadyProgram, run: Run) -> Values:
    programs = exchange.worker.programs
    prepare = partial(ready.program.prepare, backend=run.backend, outputs=run.outputs, profile=run.profile)
    tensors: Any = run.inputs
    sizes: dict[str, int] = {}
    if ready.batch or not exchange.is_light:
        tensors, sizes = await exchange.check(partial(ready.program.read_inputs, tensors))
    job = None
    if not run.profile and len(ready.program.graph.placeholders) <= _FEW_INPUTS:
        job = ready.program.planned(tensors, run.backend, run.outputs, run.growing)
        programs.plan_lookups["hit" if job else "miss"] += 1
    if job is None:
        async with exchange.passing(ready.planners):
            job = await exchange.plan(partial(prepare, tensors, growing=run.growing), nodes=ready.nodes)
    if job.is_whole:
        run.check(job.outputs)
    if ready.batch and sizes.get(ready.batch) and not run.profile and _may_join(job):
        call = Call(job, tensors, ready.batch_axes, sizes[ready.batch], prepare, exchange.claim, exchange.left)
        if (results := await _run_in_batch(exchange, ready, call)) is not None:
            return results
    results = await exchange.run(job, partial(programs.weigh, ready))
    if not job.is_whole:
        run.check({name: spec_of(tensor) for name, tensor in results.items()})
    return results


def _may_join(job: Job[Values]) -> bool:
    """An instant job gains nothing, and outputs whose sizes depend on data cannot be parted."""
    return job.is_whole and not job.instant


async def _run_in_batch(exchange: Exchange, ready: ReadyProgram, call: Call) -> Values | None:
    if (likeness := stacking.likeness(call.tensors, call.axes)) is None:
        return None
    exchange.accept(call.job)
    results = await exchange.worker.batcher.run((ready, call.job.backend, *call.job.outputs, likeness), call)
    exchange.lap("queue", call.started_at)
    exchange.lap("run")
    return results
