"""Export a language model to ONNX, with its cache: `python examples/export_decoder.py FILE [--model NAME]`.

The inputs and outputs have the names that Hugging Face's Optimum gives them. `generate.py` serves the file.
"""

import argparse
from pathlib import Path

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Decoder(torch.nn.Module):
    """The model with its cache as plain tensors. It gives only the last token's logits, as generation needs."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def forward(
        self, input_ids: torch.Tensor, position_ids: torch.Tensor, attention_mask: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = self.model(
            input_ids, position_ids=position_ids, attention_mask=attention_mask, past_key_values=cache, logits_to_keep=1
        )
        return result.logits, *(part for layer in result.past_key_values.layers for part in (layer.keys, layer.values))


def export(model: str, path: str | Path) -> None:
    decoder = Decoder(model).eval().requires_grad_(False)
    tokens = torch.ones(2, 3, dtype=torch.int64)
    positions = torch.arange(6).repeat(2, 1)
    _, *past = decoder(tokens, positions[:, :3], tokens)
    parts = [f"{layer}.{kind}" for layer in range(len(past) // 2) for kind in ("key", "value")]

    inputs = {name: {0: "batch", 1: "length"} for name in ("input_ids", "position_ids")}
    inputs["attention_mask"] = {0: "batch", 1: "total"}
    inputs |= {f"past_key_values.{part}": {0: "batch", 2: "past"} for part in parts}
    # The older exporter only traces the model, which is quick. The server reads the newer one's files too.
    torch.onnx.export(
        decoder,
        (tokens, positions[:, 3:], torch.ones_like(positions), *past),
        path,
        input_names=list(inputs),
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_axes=inputs,
        dynamo=False,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", default=MODEL, help="a model on Hugging Face, such as distilbert/distilgpt2")
    options = parser.parse_args()
    export(options.model, options.file)
