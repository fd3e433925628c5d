"""Exported and published models, against ONNX Runtime at two sizes each."""

import numpy as np
import pytest

from tensorpost_kernels import compile
from tensorpost_kernels.importers.onnx import import_model

from .written import assert_agree, onnx_runtime, operators_in

pytestmark = pytest.mark.models

SIZES = [
    {"batch": 3, "length": 11, "past": 0, "source": 6, "frames": 333, "height": 40, "width": 56},
    {"batch": 1, "length": 1, "past": 6, "source": 13, "frames": 90, "height": 64, "width": 32},
]
ATTENDING = (
    "bert bert-eager roberta distilbert mpnet modernbert t5 bart gpt2 llama qwen3 gemma2 phi vit clip dinov2 swin"
)
ATTENDING += " whisper wav2vec2 transformer"
OTHERS = "deberta resnet convnext mobilenet lstm gru unet"
# The newer exporter takes ten times as long, so it writes one model of each kind.
BY_DYNAMO = "bert deberta t5 gpt2 llama vit swin convnext whisper wav2vec2 lstm gru unet"
PINNED = {("lstm", "dynamo", None): {"length": 7}, ("llama", "dynamo", 23): {"batch": 1}}
"""The only sizes at which ONNX Runtime can run these files."""


@pytest.mark.parametrize(
    ("name", "exporter", "opset"),
    [
        *((name, "script", None) for name in f"{ATTENDING} {OTHERS}".split()),
        *((name, "dynamo", None) for name in BY_DYNAMO.split()),
        ("resnet", "script", 11),
        ("llama", "dynamo", 23),
    ],
)
def test_an_export_agrees_with_onnx_runtime(name, exporter, opset):
    from .exports import FAMILIES, exported, inputs_for

    path = exported(name, exporter, opset=opset)
    ours, theirs, used = compile(path), onnx_runtime(path), operators_in(import_model(path))
    for sizes in SIZES:
        inputs = inputs_for(FAMILIES[name], sizes | PINNED.get((name, exporter, opset), {}))
        assert_agree(ours(inputs), theirs(inputs), 2e-5)
    assert not used["erf"] and not used["sqrt"] > 2 * (name == "deberta")
    if name in ATTENDING.split():
        assert used["attention"] and not used["softmax"]
    if name in ("llama", "qwen3", "gemma2", "phi", "modernbert"):
        assert used["rotary_embedding"] == 2 * used["attention"]


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
def test_grouped_heads_read_the_cache_without_a_copy(exporter):
    from .exports import exported

    document = import_model(exported("llama", exporter))
    read = [node["inputs"] for node in document["nodes"] if node["op"].endswith("attention")]
    assert [inputs[port] for inputs in read for port in ("key", "value")] == document["outputs"][1:]


def downloaded(repository, file):
    import huggingface_hub

    return huggingface_hub.hf_hub_download(repository, file)


# A rounding error can move a value to the next of its 256 levels, and such steps add up from layer to layer.
@pytest.mark.parametrize(("file", "tolerance"), [("model.onnx", 1e-5), ("model_quantized.onnx", 0.05)])
def test_minilm(file, tolerance):
    path = downloaded("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
    ours, theirs = compile(path), onnx_runtime(path)
    for shape in [(1, 5), (3, 40)]:
        ids, mask = np.random.default_rng(0).integers(1000, 9000, shape), np.ones(shape, np.int64)
        mask[1:, -9:] = 0
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
        assert_agree(ours(inputs), theirs(inputs), tolerance)


def test_a_piper_voice_without_its_noise():
    path = downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    ours, theirs = compile(path), onnx_runtime(path)
    for length in (4, 21):
        sounds = np.random.default_rng(0).integers(1, 100, (1, length))
        inputs = {"input": sounds, "input_lengths": np.array([length]), "scales": np.float32([0, 1, 0])}
        assert_agree(ours(inputs), theirs(inputs), 1e-3)
