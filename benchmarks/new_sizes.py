"""What a size that a program has never seen costs, beside one that it knows: `python -m benchmarks.new_sizes`.

Each size is run once as a new one and then again as a known one. The table goes into docs/programs.md.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import tensorpost_kernels
from tensorpost import Client, ProgramBuilder, Value
from tensorpost_kernels.importers.onnx import import_model
from tensorpost_tensors.dtypes import Array

from .model_files import model_file
from .pages import DOCS, table, write_section
from .wire_servers import tensorpost_server

Inputs = dict[str, Array]
Runner = Callable[[Inputs], object]

LAYERS, WIDTH, HEADS, GROUPS, HIDDEN, VOCABULARY = 30, 576, 9, 3, 1536, 49_152  # those of SmolLM2-135M
HEAD = WIDTH // HEADS
_ROUNDS = 9


def decoder() -> dict[str, Any]:
    """A Llama-style decoder with a cache and seeded weights. Attention and rotation are spelled out, node by node."""
    p, random = ProgramBuilder(), np.random.default_rng(0)
    x = p.ops.gather(random.standard_normal((VOCABULARY, WIDTH), np.float32), p.placeholder("token", "int64", [1, "n"]))
    cos, sin = (p.placeholder(name, "float32", ["n", HEAD]) for name in ("cos", "sin"))

    def dense(x: Value, rows: int, columns: int) -> Value:
        return x @ (random.standard_normal((rows, columns), np.float32) / np.float32(rows**0.5))

    def heads(x: Value, count: int) -> Value:
        parts = p.ops.reshape(dense(x, WIDTH, count * HEAD), shape=[1, "n", GROUPS, count // GROUPS, HEAD])
        return p.ops.transpose(parts, perm=[0, 2, 3, 1, 4])

    def rotated(x: Value) -> Value:
        low, high = x[:, :, :, :, : HEAD // 2], x[:, :, :, :, HEAD // 2 :]
        return x * cos + p.ops.concat([-high, low], axis=4) * sin

    def norm(x: Value) -> Value:
        return p.ops.rms_norm(x, np.ones(WIDTH, np.float32), begin_norm_axis=2)

    caches: dict[str, Value] = {}
    for layer in range(LAYERS):
        h = norm(x)
        for name, new in (("keys", rotated(heads(h, GROUPS))), ("values", heads(h, GROUPS))):
            past = p.placeholder(f"past_{name}{layer}", "float32", [1, GROUPS, 1, "past", HEAD])
            caches[f"{name}{layer}"] = p.ops.concat([past, new], axis=3)
        scores = p.ops.matmul(rotated(heads(h, HEADS)), caches[f"keys{layer}"], transpose_y=True) * HEAD**-0.5
        mixed = p.ops.transpose(p.ops.softmax(scores) @ caches[f"values{layer}"], perm=[0, 3, 1, 2, 4])
        x = x + dense(p.ops.reshape(mixed, shape=[1, "n", WIDTH]), WIDTH, WIDTH)
        h = norm(x)
        x = x + dense(p.ops.silu(dense(h, WIDTH, HIDDEN)) * dense(h, WIDTH, HIDDEN), HIDDEN, WIDTH)
    return p.build(logits=dense(norm(x), WIDTH, VOCABULARY), **caches)


def token_after(past: int) -> Inputs:
    cache, turn = np.full((1, GROUPS, 1, past, HEAD), 0.1, np.float32), np.full((1, HEAD), 0.5**0.5, np.float32)
    caches = {f"past_{name}{layer}": cache.copy() for layer in range(LAYERS) for name in ("keys", "values")}
    return {"token": np.array([[past]]), "cos": turn, "sin": turn} | caches


def sentence_of(length: int) -> Inputs:
    ids = np.arange(1000, 1000 + length)[None]
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def served_minilm(client: Client) -> Runner:
    """It is put anew as examples/embeddings.py puts it, and so has no plans."""
    client.put_program("minilm", model_file("minilm"), batch="batch_size")
    return partial(client.run_program, "minilm")


def race(run: Runner, inputs_at: Callable[[int], Inputs], sizes: Sequence[int]) -> tuple[float, float]:
    """The mean milliseconds at a new size and at a known one. The first run, at another size, packs the weights."""
    seconds = [0.0, 0.0]
    run(inputs_at(4))
    for size in sizes:
        inputs = inputs_at(size)
        for turn in range(2):
            start = time.perf_counter()
            run(inputs)
            seconds[turn] += time.perf_counter() - start
    return 1000 * seconds[0] / len(sizes), 1000 * seconds[1] / len(sizes)


def row(title: str, start: Callable[[], Runner], inputs_at: Callable[[int], Inputs], sizes: Sequence[int]) -> list[str]:
    rounds = [race(start(), inputs_at, sizes) for _ in range(_ROUNDS)]
    new, known = (statistics.median(times) for times in zip(*rounds, strict=True))
    return [title, f"{new:.1f}", f"{known:.1f}", f"{statistics.median(new / known for new, known in rounds):.2f}"]


def main() -> None:
    compile, sentences = tensorpost_kernels.compile, (sentence_of, range(5, 129))
    title = f"A decoder of {LAYERS} layers, one token after 5 to 44 others"
    minilm = import_model(model_file("minilm"))
    rows = [
        row(title, partial(compile, decoder()), token_after, range(5, 45)),
        row("MiniLM, one sentence of 5 to 128 tokens", partial(compile, minilm), *sentences),
    ]
    with tensorpost_server() as server, Client(server.url) as client:
        rows.append(row("The same MiniLM, through a server", partial(served_minilm, client), *sentences))
    lines = table(["program", "new size, ms", "known size, ms", "ratio"], rows)
    print("\n".join(lines))
    write_section(DOCS / "programs.md", "new sizes", lines)


if __name__ == "__main__":
    main()
