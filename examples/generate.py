"""Stream text from a language model: `python examples/generate.py FILE [PROMPT] [--url URL]`.

`export_decoder.py` writes the file. The model's cache stays on the server, so each step sends only one token.
"""

import argparse
import itertools
import json
from collections.abc import Generator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from tensorpost import Client

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def greedy_tokens(client: Client, program: str, prompt: list[int]) -> Generator[int, None, None]:
    """The likeliest next token, again and again."""
    specs = {name: spec for name, spec in client.get_program(program)["inputs"].items() if name.startswith("past")}
    carry = {name.replace("past_key_values", "present"): name for name in specs}
    # The first run starts the cache, with a length of 0. The server supplies it to all later ones.
    cache = {name: np.zeros((1, spec["shape"][1], 0, spec["shape"][3]), spec["dtype"]) for name, spec in specs.items()}
    tokens, total = prompt, len(prompt)
    with client.sequence(program, carry) as sequence:
        while True:
            inputs = {
                "input_ids": np.array([tokens]),
                "position_ids": np.arange(total - len(tokens), total)[None],
                "attention_mask": np.ones((1, total), np.int64),
            }
            token = int(sequence.run(inputs | cache)["logits"][0, -1].argmax())
            yield token
            tokens, total, cache = [token], total + 1, {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("prompt", nargs="?", default="The three primary colors are")
    parser.add_argument("--model", default=MODEL, help="the model that was exported, for its tokenizer")
    parser.add_argument("--tokens", type=int, default=60, help="the most tokens to write")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(options.model, "tokenizer.json"))
    end = json.loads(Path(hf_hub_download(options.model, "config.json")).read_bytes())["eos_token_id"]

    with Client(options.url) as client:
        client.put_program("decoder", options.file, progress=True)
        print(options.prompt, end="", flush=True)
        text = DecodeStream()  # a character may span several tokens
        tokens = greedy_tokens(client, "decoder", tokenizer.encode(options.prompt).ids)
        for token in itertools.takewhile(lambda token: token != end, itertools.islice(tokens, options.tokens)):
            print(text.step(tokenizer, token) or "", end="", flush=True)
        tokens.close()
        print()


if __name__ == "__main__":
    main()
