"""all-MiniLM-L6-v2 built by hand from its trained weights, to compare with the same model imported from ONNX."""

from collections.abc import Mapping
from typing import Any

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from tensorpost import ProgramBuilder, Value
from tensorpost_tensors.dtypes import Array

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH = 6, 12, 384


def load_weights() -> dict[str, Array]:
    return load_file(hf_hub_download(MODEL, "model.safetensors"))


def minilm(weights: Mapping[str, Array]) -> dict[str, Any]:
    """The program from `tokens` and `mask`, each [batch, length], to unit `embeddings` [batch, 384]."""
    p = ProgramBuilder()
    tokens = p.placeholder("tokens", "int64", ["batch", "length"])
    mask = p.placeholder("mask", "float32", ["batch", "length"])
    padding_penalty = p.ops.reshape((mask - 1) * 1e30, shape=["batch", 1, 1, "length"])

    def dense(x: Value, name: str) -> Value:
        return p.ops.fc(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"], in_num_col_dims=2)

    def norm(x: Value, name: str) -> Value:
        scale, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return p.ops.layer_norm(x, scale, bias, begin_norm_axis=2, epsilon=1e-12).y

    def heads(x: Value) -> Value:
        return p.ops.transpose(p.ops.reshape(x, shape=["batch", "length", HEADS, WIDTH // HEADS]), perm=[0, 2, 1, 3])

    def attend(x: Value, name: str) -> Value:
        query, key, value = (heads(dense(x, f"{name}.{part}")) for part in ("query", "key", "value"))
        scores = p.ops.matmul(query, key, transpose_y=True) * (WIDTH // HEADS) ** -0.5 + padding_penalty
        mixed = p.ops.transpose(p.ops.softmax(scores) @ value, perm=[0, 2, 1, 3])
        return p.ops.reshape(mixed, shape=["batch", "length", WIDTH])

    positions = p.ops.slice(weights["embeddings.position_embeddings.weight"], axes=[0], starts=[0], ends=["length"])
    x = p.ops.gather(weights["embeddings.word_embeddings.weight"], tokens)
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0] + positions, "embeddings")
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        attended = dense(attend(x, f"{layer}.attention.self"), f"{layer}.attention.output.dense")
        x = norm(attended + x, f"{layer}.attention.output")
        hidden = p.ops.gelu(dense(x, f"{layer}.intermediate.dense"))
        x = norm(dense(hidden, f"{layer}.output.dense") + x, f"{layer}.output")

    # The sum over real tokens points the same way as their mean.
    total = p.ops.reduce_sum(x * p.ops.reshape(mask, shape=["batch", "length", 1]), dim=[1])
    return p.build(embeddings=total / p.ops.sqrt(p.ops.reduce_sum(total * total, dim=[1], keep_dim=True)))
