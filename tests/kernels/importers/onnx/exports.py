"""Small models of many families, with seeded weights, as PyTorch's two exporters write them. The files are kept."""

import contextlib
import io
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import platformdirs
import torch
import transformers

SAMPLE = {"batch": 2, "length": 7, "past": 5, "source": 9, "frames": 400, "height": 32, "width": 48}
TEXT = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
IMAGE = {key: value for key, value in TEXT.items() if key != "vocab_size"} | {"image_size": 32, "patch_size": 8}
SEQ2SEQ = {"vocab_size": 99, "d_model": 32, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}
WAVE = TEXT | {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 8}
WAVE |= {"num_conv_pos_embedding_groups": 2}


class Family(NamedTuple):
    make: Callable
    inputs: dict
    """For each, its shape. A name that ends in `ids` or `mask` is of integers."""
    call: Callable = lambda model, **inputs: model(**inputs).last_hidden_state


def pretrained(kind, inputs, call=Family._field_defaults["call"], head="AutoModel", **settings):
    def make():
        config = transformers.AutoConfig.for_model(kind, **settings)
        return getattr(transformers, head).from_config(config)

    return Family(make, inputs, call)


def encoder(kind, **settings):
    return pretrained(kind, {"input_ids": ["batch", "length"], "attention_mask": ["batch", "length"]}, **settings)


def vision(kind, height=32, width=32, **settings):
    return pretrained(kind, {"pixel_values": ["batch", 3, height, width]}, **settings)


def seq2seq(kind, source, **settings):
    inputs = source | {"decoder_input_ids": ["batch", "length"]}
    return pretrained(kind, inputs, **settings)


def decoder(kind, heads=2, **settings):
    def call(model, input_ids, attention_mask, **past):
        cache, tensors = transformers.DynamicCache(), list(past.values())
        for layer in range(len(tensors) // 2):
            cache.update(tensors[2 * layer], tensors[2 * layer + 1], layer)
        logits = model(input_ids=input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    inputs = {"input_ids": ["batch", "length"], "attention_mask": ["batch", "total"]} | {
        f"past_{part}_{layer}": ["batch", heads, "past", settings.get("head_dim", 8)]
        for layer in range(settings["num_hidden_layers"])
        for part in ("key", "value")
    }
    return pretrained(kind, inputs, call, "AutoModelForCausalLM", **settings)


def layer(make, shape, call=lambda model, x: model(x)):
    return Family(make, {"x": shape}, call)


def _flat(model, x):
    return tuple(torch.utils._pytree.tree_leaves(model(x)))


def _unet():
    nn = torch.nn
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.SiLU(), nn.Upsample(scale_factor=2, mode="bilinear")),
        *(nn.ReflectionPad2d(1), nn.Conv2d(8, 8, 3), nn.InstanceNorm2d(8, affine=True), nn.PReLU(8)),
        *(nn.ConvTranspose2d(8, 4, 4, 2, 1), nn.LeakyReLU(), nn.PixelShuffle(2), nn.AvgPool2d(3, 2, ceil_mode=True)),
    )


_EAGER = {"attn_implementation": "eager"}
_STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
_TOKENS = {"input_ids": ["batch", "source"], "attention_mask": ["batch", "source"]}
FAMILIES = {
    "bert": encoder("bert", **TEXT),
    "bert-eager": encoder("bert", **TEXT, **_EAGER, hidden_act="gelu_new"),
    "roberta": encoder("roberta", **TEXT),
    "distilbert": encoder("distilbert", **TEXT, hidden_dim=48),
    "mpnet": encoder("mpnet", **TEXT),
    "deberta": encoder("deberta-v2", **TEXT, relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]),
    "modernbert": encoder("modernbert", **TEXT, pad_token_id=0, local_attention=4),
    "t5": seq2seq("t5", _TOKENS, vocab_size=99, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4, **_EAGER),
    "bart": seq2seq("bart", _TOKENS, **SEQ2SEQ),
    "gpt2": decoder("gpt2", 4, **TEXT, bos_token_id=1, eos_token_id=2),
    "llama": decoder("llama", **DECODER),
    "qwen3": decoder("qwen3", **DECODER, **_EAGER),
    "gemma2": decoder("gemma2", **DECODER, **_EAGER),
    "phi": decoder("phi", **DECODER),
    "vit": vision("vit", **IMAGE),
    "clip": vision("clip_vision_model", **IMAGE),
    "dinov2": vision("dinov2", "height", "width", **IMAGE),
    "swin": vision("swin", image_size=32, embed_dim=8, depths=[2, 1], num_heads=[2, 2], window_size=4, **_EAGER),
    "resnet": vision("resnet", "height", "width", embedding_size=8, **_STAGES),
    "convnext": vision("convnext", "height", "width", num_stages=2, **_STAGES),
    "mobilenet": vision("mobilenet_v2", 64, 64, depth_multiplier=0.1),
    "whisper": seq2seq(
        "whisper",
        {"input_features": ["batch", 8, 60]},
        **SEQ2SEQ,
        num_mel_bins=8,
        max_source_positions=30,
        decoder_start_token_id=1,
    ),
    "wav2vec2": pretrained("wav2vec2", {"input_values": ["batch", "frames"]}, **WAVE),
    "lstm": layer(lambda: torch.nn.LSTM(6, 10, 2, bidirectional=True), ["length", "batch", 6], _flat),
    "gru": layer(lambda: torch.nn.GRU(6, 10, batch_first=True), ["batch", "length", 6], _flat),
    "transformer": layer(lambda: torch.nn.TransformerEncoderLayer(16, 4, 24), [7, "batch", 16]),
    "unet": layer(_unet, ["batch", 3, "height", "width"]),
}


def inputs_for(family, sizes):
    rng, sizes, inputs = np.random.default_rng(0), sizes | {"total": sizes["past"] + sizes["length"]}, {}
    for name, dims in family.inputs.items():
        shape = [sizes.get(dim, dim) for dim in dims]
        if name.endswith("mask"):
            inputs[name] = np.ones(shape, np.int64)
            inputs[name][1:, -2:] = 0
        else:
            inputs[name] = (
                rng.integers(3, 99, shape) if name.endswith("ids") else rng.standard_normal(shape, np.float32)
            )
    return inputs


class _Exported(torch.nn.Module):
    def __init__(self, family):
        super().__init__()
        torch.manual_seed(0)
        self.family, self.model = family, family.make()
        for parameter in self.parameters():  # New models have scales of 1 and biases of 0, which would hide mistakes.
            parameter.data += torch.randn_like(parameter) * 0.1

    def forward(self, *tensors):
        return self.family.call(self.model, **dict(zip(self.family.inputs, tensors, strict=True)))


def exported(name, exporter, family=None, opset=None):
    """The path of a family's file. `exporter` is "dynamo" or "script"."""
    versions = f"{torch.__version__}-{transformers.__version__}"
    folder = platformdirs.user_cache_path("tensorpost-tests") / versions
    if (path := folder / f"{name}-{exporter}{opset or ''}.onnx").exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    family = family or FAMILIES[name]
    model, sample = _Exported(family).eval(), tuple(map(torch.from_numpy, inputs_for(family, SAMPLE).values()))
    axes = {
        key: {at: dim for at, dim in enumerate(dims) if isinstance(dim, str)} for key, dims in family.inputs.items()
    }
    if exporter == "dynamo":
        options = {"dynamic_shapes": (tuple(axes.values()),), "verbose": False, "opset_version": opset}
    else:
        options = {"dynamic_axes": axes, "dynamo": False, "opset_version": opset or 14}
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(model, sample, path, input_names=list(axes), **options)
    return path
