"""The examples, against a real server, held to the results of the same models in PyTorch."""

import itertools
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorpost import Client

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore")]  # PyTorch's exporters warn at length


@pytest.fixture
def run_example(monkeypatch, capsys):
    """Runs a script as its command would, but here, so that PyTorch is loaded only once."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_resnet_gives_pytorchs_logits_at_any_batch_size(run_example, server_url):
    import torch
    import transformers
    from sklearn.datasets import load_sample_images

    from examples.classify import MODEL, read_picture

    labels = re.findall(r"jpg: (.+) \(", run_example("classify", "--url", server_url))
    model = transformers.AutoModelForImageClassification.from_pretrained(MODEL).requires_grad_(False)
    images = np.stack([read_picture(path) for path in load_sample_images().filenames])
    wanted = model(torch.from_numpy(images)).logits.numpy()
    for count in (1, 2):
        logits = Client(server_url).run_program("resnet", {"pixel_values": images[:count]})["logits"]
        np.testing.assert_allclose(logits, wanted[:count], rtol=0, atol=1e-3, strict=True)
    assert labels == [model.config.id2label[number] for number in wanted.argmax(1)]


def test_embeddings_are_the_models_own_at_any_batch_and_length(run_example, server_url):
    import transformers

    from examples.embeddings import SENTENCES, embed

    lines = run_example("embeddings", "--url", server_url).splitlines()
    itself, alike, unlike = (float(line.split()[0]) for line in lines)
    assert itself == 1 > alike > unlike + 0.3
    original = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(original).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(original)
    for sentences in (["Hi"], SENTENCES, ["", "Zoë's naïve café " * 100]):
        encoded = tokenizer(sentences, padding=True, truncation=True, max_length=256, return_tensors="pt")
        states, mask = model(**encoded).last_hidden_state.numpy(), encoded["attention_mask"].numpy()
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)
        wanted = mean / np.linalg.norm(mean, axis=1, keepdims=True)
        np.testing.assert_allclose(embed(Client(server_url), sentences), wanted, rtol=0, atol=1e-4)


def test_generated_tokens_are_pytorchs(run_example, server_url, tmp_path):
    import torch
    import transformers

    from examples.generate import MODEL, greedy_tokens

    file, prompt, count = tmp_path / "decoder.onnx", "The three primary colors are", 24
    run_example("export_decoder", file)
    text = run_example("generate", file, prompt, "--tokens", count, "--url", server_url)
    file.unlink()

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer(prompt).input_ids
    wanted = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=count)[0, len(ids) :].tolist()
    assert list(itertools.islice(greedy_tokens(Client(server_url), "decoder", ids), count)) == wanted
    assert text == f"{prompt}{tokenizer.decode(wanted)}\n"


def test_training_reaches_95_percent(run_example, server_url):
    assert float(re.search(r"held-out fifth: ([\d.]+)%", run_example("train_digits", "--url", server_url))[1]) >= 95
