"""The ONNX files that `benchmarks.models` races. They are downloaded or exported once, and then kept."""

import warnings
from pathlib import Path
from typing import Any

import platformdirs

LAYERS, GROUPS, HEAD, VOCABULARY = 15, 3, 64, 8192
"""Those of the decoder."""
CACHES = [f"past_{part}_{layer}" for layer in range(LAYERS) for part in ("key", "value")]

_DOWNLOADS = {"minilm": "onnx/model.onnx", "minilm-int8": "onnx/model_quantized.onnx"}
_IMAGES = {"pixel_values": ["batch", 3, 224, 224]}
_TOKENS = {"input_ids": [1, "length"], "attention_mask": [1, "total"]}
_EXPORTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "resnet": (_IMAGES, {}),
    "vit": (_IMAGES, {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}),
    "llama": (
        _TOKENS | {name: [1, GROUPS, "past", HEAD] for name in CACHES},
        {"hidden_size": 9 * HEAD, "num_attention_heads": 9, "num_key_value_heads": GROUPS, "intermediate_size": 1536}
        | {"num_hidden_layers": LAYERS, "vocab_size": VOCABULARY},
    ),
}
_SAMPLE = {"batch": 2, "length": 3, "past": 5, "total": 8}


def model_file(name: str) -> Path:
    if name in _DOWNLOADS:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", _DOWNLOADS[name]))
    path = platformdirs.user_cache_path("tensorpost-benchmarks", ensure_exists=True) / f"{name}.onnx"
    if not path.exists():
        _export(name, draft := path.with_suffix(".draft"))
        draft.replace(path)
    return path


def _export(name: str, path: Path) -> None:
    """One of the architectures of `transformers`, with seeded weights."""
    import torch
    import transformers

    shapes, settings = _EXPORTS[name]
    torch.manual_seed(0)
    head: Any = transformers.AutoModelForCausalLM if name == "llama" else transformers.AutoModel

    class Flat(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = head.from_config(transformers.AutoConfig.for_model(name, **settings))

        def forward(self, first: Any, mask: Any = None, *past: Any) -> Any:
            if mask is None:
                return self.model(first).pooler_output
            cache: Any = transformers.DynamicCache()
            for layer in range(LAYERS):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            logits = self.model(first, mask, past_key_values=cache, use_cache=True).logits
            return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    model = Flat().eval()
    for vector in (parameter for parameter in model.parameters() if parameter.ndim == 1):
        vector.data += 0.02 * torch.randn_like(vector)  # biases of 0 and scales of 1 would be optimised away
    sample = tuple(
        torch.ones([_SAMPLE.get(dim, dim) for dim in dims], dtype=torch.int64 if port in _TOKENS else torch.float32)
        for port, dims in shapes.items()
    )
    axes = {port: {at: dim for at, dim in enumerate(dims) if dim in _SAMPLE} for port, dims in shapes.items()}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, sample, path, input_names=[*axes], dynamic_axes=axes, dynamo=False, opset_version=17)
