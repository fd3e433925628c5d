"""The rows of the model benchmark, and how each contestant runs one. A process imports only its own runtime."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .model_files import CACHES, GROUPS, HEAD

Inputs = dict[str, Any]
Run = Callable[[Inputs], list[Any]]

OURS, PEERS = "tensorpost", ("ONNX Runtime", "OpenVINO")
ROUNDS = 9
# Eight for each call, and none twice. The first call, whose operations are counted, is of middling size.
_NEW_LENGTHS = np.roll(np.arange(5, 173).reshape(8, -1).T, -10, axis=0).tolist()


class Row(NamedTuple):
    """`calls` makes one timed call at each step, and yields its result. A turn has `repeats` of those."""

    title: str
    model: str
    calls: Callable[[Run], Iterator[Any]]
    repeats: int = 1


def _sentences(batch: int, length: int) -> Inputs:
    tokens = np.random.default_rng(0).integers(1000, 20_000, (batch, length))
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}


def _images(batch: int) -> Inputs:
    return {"pixel_values": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def _always(make: Callable[..., Inputs], *sizes: int) -> Callable[[Run], Iterator[Any]]:
    return lambda run: (run(inputs)[0] for inputs in itertools.repeat(make(*sizes)))


def _new_lengths(run: Run) -> Iterator[Any]:
    batches = [[_sentences(1, length) for length in lengths] for lengths in _NEW_LENGTHS]
    return ([run(inputs)[0] for inputs in batch][-1] for batch in batches)


def _decoding(run: Run) -> Iterator[Any]:
    cache = list(np.random.default_rng(0).standard_normal((len(CACHES), 1, GROUPS, 32, HEAD), np.float32))
    for length in itertools.count(33):
        token = {"input_ids": np.array([[length]]), "attention_mask": np.ones((1, length), np.int64)}
        logits, *cache = run(token | dict(zip(CACHES, cache, strict=True)))
        if length % 8 == 0:
            yield logits


ROWS = [
    Row("MiniLM, 1 sentence of 16 tokens", "minilm", _always(_sentences, 1, 16), repeats=20),
    Row("MiniLM, 16 of 128", "minilm", _always(_sentences, 16, 128)),
    Row("MiniLM, 2 of 500", "minilm", _always(_sentences, 2, 500)),
    Row("MiniLM, 8 sentences of new lengths", "minilm", _new_lengths),
    Row("MiniLM in 8 bits, 4 of 128", "minilm-int8", _always(_sentences, 4, 128), repeats=2),
    Row("ResNet-50, 1 image", "resnet", _always(_images, 1), repeats=2),
    Row("ResNet-50, 4 images", "resnet", _always(_images, 4)),
    Row("ViT-S/16, 1 image", "vit", _always(_images, 1), repeats=2),
    Row("Llama-style decoder, 8 tokens at new lengths", "llama", _decoding),
]


def _loader(name: str, threads: int) -> Callable[[Path], Run]:
    if name == OURS:
        import tensorpost_kernels
        import tensorpost_kernels.importers.onnx.model

        def load(path: Path) -> Run:
            program = tensorpost_kernels.compile(path)
            return lambda inputs: list(program(inputs).values())

    elif name == "ONNX Runtime":
        import onnxruntime

        def load(path: Path) -> Run:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            session = onnxruntime.InferenceSession(path, options)
            return lambda inputs: session.run(None, inputs)

    else:
        import openvino

        def load(path: Path) -> Run:
            settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
            request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
            return lambda inputs: list(request.infer(inputs, share_inputs=True).to_tuple())

    return load


def turns(name: str, index: int, path: Path, threads: int) -> Iterator[Any]:
    """The first result and the seconds until it came. Then for each turn its calls' seconds, and the peak of memory."""
    load, row = _loader(name, threads), ROWS[index]
    start = time.perf_counter()
    calls = row.calls(load(path))
    yield next(calls), time.perf_counter() - start
    while True:
        seconds = []
        for _ in range(1 + row.repeats):  # the first wakes the threads and refills the caches
            start = time.perf_counter()
            next(calls)
            seconds.append(time.perf_counter() - start)
        yield seconds[1:], _peak_mebibytes()


def _peak_mebibytes() -> float:
    """Not `getrusage`, which starts from the size of the parent."""
    [line] = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024
