"""Real models behind a server: python -m benchmarks.production [--write] [SCENARIO ...]

It measures batching, bursts, state and the memory budget. It needs Linux and the `peers` and `models` extras, and
downloads two models and Triton. The exit status is 1 if a promise does not hold.
"""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import platformdirs

import tensorpost_kernels
from benchmarks.load import BUDGET, Finding, growth, main, outcome, timed, together
from benchmarks.model_files import model_file
from benchmarks.wire import MIB
from benchmarks.wire_servers import TRITON_VENV, Server, tensorpost_server, triton_server
from examples.export_decoder import export
from tensorpost import AsyncClient, Client, ProgramBuilder
from tensorpost_tensors.dtypes import Array

Inputs = Mapping[str, Array]

CALLERS = 32
ROUNDS = 7
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUTPUT = "last_hidden_state"


def sentences(lengths: Sequence[int]) -> list[Inputs]:
    """Random words, which take the same time as real ones."""
    random = np.random.default_rng(0)
    words = [random.integers(1000, 30000, (1, length)) for length in lengths]
    return [{"input_ids": each, "attention_mask": each * 0 + 1, "token_type_ids": each * 0} for each in words]


def medians(calls: Mapping[str, Callable[[], object]], count: int) -> dict[str, float]:
    """The median milliseconds of each, taken in turns so that all meet the same noise."""
    times = [[1000 * timed(call) for call in calls.values()] for _ in range(count)]
    return dict(zip(calls, np.median(times, axis=0).tolist(), strict=True))


class Round(NamedTuple):
    rate: float
    p99_ms: float
    differing: int


Embedder = AsyncIterator[Callable[[Inputs], Awaitable[Array]]]


@contextlib.asynccontextmanager
async def by_tensorpost(server: Server, name: str) -> Embedder:
    async def embed(sentence: Inputs) -> Array:
        return np.asarray((await client.run_program(name, sentence))[OUTPUT])

    async with AsyncClient(server.url, retries=0, timeout=60) as client:
        yield embed


@contextlib.asynccontextmanager
async def by_triton(server: Server) -> Embedder:
    from tritonclient.http.aio import InferenceServerClient, InferInput

    async def embed(sentence: Inputs) -> Array:
        inputs = [InferInput(name, ids.shape, "INT64").set_data_from_numpy(ids) for name, ids in sentence.items()]
        return np.asarray((await client.infer("minilm", inputs)).as_numpy(OUTPUT))

    async with InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield embed


def crowd(connect: Callable[[], Any], inputs: Sequence[Inputs], alone: Sequence[Array], seconds: float) -> Round:
    """Each caller sends its next sentence as soon as it has its reply."""
    turns, latencies, differing = itertools.cycle(range(len(inputs))), list[float](), list[bool]()

    async def caller(embed: Callable[[Inputs], Awaitable[Array]], end: float) -> None:
        while (start := time.perf_counter()) < end:
            index = next(turns)
            result = await embed(inputs[index])
            latencies.append(time.perf_counter() - start)
            differing.append(result.tobytes() != alone[index].tobytes())

    async def callers() -> None:
        async with connect() as embed:
            await asyncio.gather(*(caller(embed, time.perf_counter() + seconds) for _ in range(CALLERS)))

    elapsed = timed(lambda: asyncio.run(callers()))
    return Round(len(latencies) / elapsed, 1000 * float(np.percentile(latencies, 99)), sum(differing))


def _batching(load: str, lengths: Sequence[int], least_gain: float) -> Iterator[Finding]:
    with (
        tensorpost_server("--log-level", "warning") as server,
        triton_server(TRITON_VENV, "minilm", {"MODEL_FILE": str(model_file("minilm"))}) as peer,
        Client(server.url) as client,
    ):
        client.put_program("plain", model_file("minilm"))
        client.put_program("batched", model_file("minilm"), batch="batch_size")
        inputs = sentences(lengths)
        alone = [client.run_program("plain", each)[OUTPUT] for each in inputs]
        ways = [partial(by_tensorpost, server, name) for name in ("batched", "plain")] + [partial(by_triton, peer)]
        first = [crowd(way, inputs, alone, seconds) for way, seconds in zip(ways, (3, 1, 1), strict=True)]
        rounds = [[crowd(way, inputs, alone, 1.5) for way in ways] for _ in range(ROUNDS)]
    batched, plain, theirs = (Round(*row) for row in np.mean(rounds, axis=0))
    differing = sum(each[0].differing for each in (first, *rounds))  # the first plans each size, and is not timed
    figures = [f"{each.rate:.0f} calls a second, p99 {each.p99_ms:.0f} ms" for each in (batched, plain, theirs)]
    gain = batched.rate / plain.rate
    measured = (
        f"{figures[0]}: {gain:.2f} times the rate without. {differing} replies differ in a bit from a lone call's"
    )
    yield Finding(f"{CALLERS} callers, {load}, with batching", measured, gain >= least_gain and not differing)
    yield Finding("the same without batching", figures[1], True)
    yield Finding("the same on ONNX Runtime behind Triton, with batching", figures[2], True)


def batching() -> Iterator[Finding]:
    return _batching("MiniLM on 12 tokens", [12] * 50, 1.4)


def shorter_sentences() -> Iterator[Finding]:
    return _batching("MiniLM on 8 tokens", [8] * 50, 1.4)


def mixed_lengths() -> Iterator[Finding]:
    return _batching("MiniLM on 8 to 15 tokens", np.random.default_rng(0).integers(8, 16, 100).tolist(), 1)


def lone_call() -> Iterator[Finding]:
    """Both programs are in one process, and stay in turn in the processor's cache for some calls."""
    with tensorpost_server() as server, Client(server.url) as client:
        client.put_program("plain", model_file("minilm"))
        client.put_program("batched", model_file("minilm"), batch="batch_size")
        [sentence] = sentences([12])
        calls = {
            name: lambda name=name: [client.run_program(name, sentence) for _ in range(10)]
            for name in ("plain", "batched")
        }
        ms = medians(calls, 40)
    ratio = ms["batched"] / ms["plain"]
    measured = f"{ms['batched'] / 10:.2f} ms, {ratio:.2f} times that of a program without batching"
    yield Finding("a lone MiniLM call, with batching", measured, ratio <= 1.05)


def burst() -> Iterator[Finding]:
    for batch in ("batch_size", None):
        with tensorpost_server() as server, Client(server.url) as client:
            client.put_program("minilm", model_file("minilm"), batch=batch)
            [sentence] = sentences([12])
            wanted, caller = (
                client.run_program("minilm", sentence)[OUTPUT],
                AsyncClient(server.url, retries=0, timeout=60),
            )

            async def call(caller: AsyncClient = caller, sentence: Inputs = sentence) -> Array:
                return np.asarray((await caller.run_program("minilm", sentence))[OUTPUT])

            start = time.perf_counter()
            counts = together([outcome(call(), wanted) for _ in range(1000)])
        measured = f"{counts['right']} right, {counts['503']} got 503, in {time.perf_counter() - start:.1f} s"
        yield Finding(
            f"1,000 MiniLM calls at once, with{'' if batch else 'out'} batching", measured, counts["right"] == 1000
        )


def _greedy_loop(run: Callable[[dict[str, Array]], Array], empty_cache: Inputs) -> Iterator[int]:
    """`run` takes a step's inputs and gives its logits. It must keep the cache itself, after the first step."""
    tokens, seen, cache = np.arange(100, 116)[None], 0, empty_cache
    while True:
        positions, seen = seen + np.arange(tokens.shape[1])[None], seen + tokens.shape[1]
        mask = np.ones((1, seen), np.int64)
        logits = run({"input_ids": tokens, "position_ids": positions, "attention_mask": mask, **cache})
        tokens, cache = logits[:, -1:].argmax(-1), {}
        yield int(tokens.item())


def generation() -> Iterator[Finding]:
    path = platformdirs.user_cache_path("tensorpost", ensure_exists=True) / "benchmark-decoder.onnx"
    if not path.exists():
        export(DECODER, path)
    with tensorpost_server() as server, Client(server.url) as client:
        inputs, model = client.put_program("decoder", path)["inputs"], tensorpost_kernels.compile(path)
        carry = {name.replace("past_key_values", "present"): name for name in inputs if name.startswith("past")}
        shapes = {name: inputs[name]["shape"] for name in carry.values()}
        empty = {name: np.empty((1, heads, 0, width), np.float32) for name, (_, heads, _, width) in shapes.items()}
        sequence, cache = client.sequence("decoder", carry), dict[str, Array]()

        def in_process(step: dict[str, Array]) -> Array:
            results = model(cache | step)
            cache.update({name: results[output] for output, name in carry.items()})
            return np.asarray(results["logits"])

        runs = {"http": lambda step: sequence.run(step)["logits"], "local": in_process}
        loops, tokens = (
            {name: _greedy_loop(run, empty) for name, run in runs.items()},
            defaultdict[str, list[int]](list),
        )
        ms = medians({name: partial(_extend, tokens[name], loop, 8) for name, loop in loops.items()}, 16)
    ratio, same = ms["http"] / ms["local"], tokens["http"] == tokens["local"]
    measured = f"{ms['http'] / 8:.1f} ms a token, {ratio:.2f} times the same loop in process; "
    measured += "the same tokens" if same else "other tokens"
    yield Finding("SmolLM2-135M generating 128 tokens over HTTP, with `state`", measured, ratio <= 1.15 and same)


def _extend(tokens: list[int], loop: Iterator[int], count: int) -> None:
    tokens.extend(itertools.islice(loop, count))


def small_budget() -> Iterator[Finding]:
    with tensorpost_server("--max-memory", "1GiB") as small, tensorpost_server("--max-memory", "1TiB") as free:
        inputs, clients = sentences(range(5, 129, 8)), {"small": Client(small.url), "free": Client(free.url)}
        held = [client.put_program("minilm", model_file("minilm"))["memory"]["bytes"] for client in clients.values()]
        ms = medians(
            {
                name: lambda client=client: [client.run_program("minilm", each) for each in inputs]
                for name, client in clients.items()
            },
            15,
        )
    ratio = ms["small"] / ms["free"]
    measured = f"{ratio:.2f} times its time with no limit; it holds {held[0] // MIB} MiB"
    yield Finding("MiniLM on 5 to 125 tokens under `--max-memory 1GiB`", measured, ratio <= 1.1)


def _within_budget(load: str, used: int) -> Finding:
    return Finding(load, f"peak {used // MIB} MiB above idle, of {BUDGET // MIB}", used <= BUDGET)


def image_sizes() -> Iterator[Finding]:
    p = ProgramBuilder()
    x = p.placeholder("x", "float32", [1, 3, "height", "width"])
    for _ in range(16):
        x = p.ops.conv2d(x, np.full((3, 3, 3, 3), 1 / 27, np.float32), paddings=[1, 1])
    with tensorpost_server("--max-memory", str(BUDGET)) as server, Client(server.url, retries=0) as client:
        client.put_program("photo", p.build(y=x), warm={"height": 8, "width": 8})

        def send() -> None:
            for size in itertools.product(range(240, 280), range(320, 345)):
                client.run_program("photo", {"x": np.ones((1, 3, *size), np.float32)})

        yield _within_budget("1,000 image sizes through 16 convolutions", growth(server, send))


def abandoned_sequences() -> Iterator[Finding]:
    p = ProgramBuilder()
    x, past = p.placeholder("x", "float32", ["new"]), p.placeholder("past", "float32", ["old"])
    with tensorpost_server("--max-memory", str(BUDGET)) as server, Client(server.url, retries=0) as client:
        client.put_program("cache", p.build(present=p.ops.concat([past, x])), warm={"new": 1})

        def abandon() -> None:
            for count in np.random.default_rng(0).integers(1, MIB, 1000):
                sequence = client.sequence("cache", {"present": "past"})
                sequence.run({"x": np.ones(count, np.float32), "past": np.ones(0, np.float32)})

        yield _within_budget("1,000 abandoned sequences, with 2 GiB of state in all", growth(server, abandon))


SCENARIOS = [
    batching,
    shorter_sentences,
    mixed_lengths,
    lone_call,
    burst,
    generation,
    abandoned_sequences,
    small_budget,
    image_sizes,
]

if __name__ == "__main__":
    main(SCENARIOS, __doc__, "production.md")
