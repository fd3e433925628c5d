"""Embed sentences with all-MiniLM-L6-v2: `python examples/embeddings.py [--url URL] [SENTENCE...]`.

The model's published ONNX file is put once, and then takes any number of sentences, of any length.
"""

import argparse
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from tensorpost import Client

MODEL, MAX_TOKENS = "Xenova/all-MiniLM-L6-v2", 256
SENTENCES = ["A cat sleeps on the sofa.", "The kitten is napping on the couch.", "Interest rates rose again in May."]


def embed(client: Client, sentences: list[str]) -> NDArray[Any]:
    """A unit vector for each sentence: the direction of the mean of its tokens' states."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    encoded = tokenizer.encode_batch(sentences)
    ids, mask = np.array([each.ids for each in encoded]), np.array([each.attention_mask for each in encoded])

    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    total = client.run_program("minilm", inputs)["last_hidden_state"].sum(axis=1, where=mask[..., None] == 1)
    return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="each is compared with the first")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    options = parser.parse_args()

    with Client(options.url) as client:
        client.put_program("minilm", hf_hub_download(MODEL, "onnx/model.onnx"), batch="batch_size", progress=True)
        embeddings = embed(client, options.sentences)
    for sentence, similarity in zip(options.sentences, embeddings @ embeddings[0], strict=True):
        print(f"{similarity:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
