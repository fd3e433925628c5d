"""The examples, against a real server, held to the results of PyTorch and of transformers."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorpost import Client

pytestmark = pytest.mark.models


def run_example(name, url):
    script = Path(__file__).parents[1] / "examples" / f"{name}.py"
    return subprocess.run([sys.executable, script, "--url", url], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_resnet18_gives_pytorchs_logits_from_one_stored_program(server_url):
    from sklearn.datasets import load_sample_images

    from examples.resnet18 import load_weights, read_picture
    from examples.resnet18_pytorch import pytorch_logits

    classes = [int(number) for number in re.findall(r"class (\d+)", run_example("resnet18", server_url))]
    photos = [read_picture(path) for path in load_sample_images().filenames]
    images = np.concatenate([photos, np.random.default_rng(0).standard_normal((3, 3, 224, 224), np.float32)])
    for batch in (images[:1], images):
        logits = Client(server_url).run_program("resnet18", {"images": batch})["logits"]
        wanted = pytorch_logits(load_weights(), batch)
        np.testing.assert_allclose(logits, wanted, rtol=0, atol=1e-3, strict=True)
    assert classes == wanted[:2].argmax(1).tolist()


def test_embeddings_are_the_models_own_at_any_batch_and_length(server_url):
    import transformers

    from examples.embeddings import MODEL, SENTENCES, tokenize

    itself, alike, unlike = (float(line.split()[0]) for line in run_example("embeddings", server_url).splitlines())
    assert itself == 1 > alike > unlike + 0.3
    model = transformers.AutoModel.from_pretrained(MODEL).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    for sentences in (["Hi"], SENTENCES, ["", "Zoë's naïve café " * 100]):
        encoded = tokenizer(sentences, padding=True, truncation=True, max_length=256, return_tensors="pt")
        states, mask = model(**encoded).last_hidden_state.numpy(), encoded["attention_mask"].numpy()
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)
        embeddings = Client(server_url).run_program("minilm", tokenize(sentences))["embeddings"]
        np.testing.assert_allclose(embeddings, mean / np.linalg.norm(mean, axis=1, keepdims=True), rtol=0, atol=1e-4)


def test_training_reaches_95_percent(server_url):
    assert float(re.search(r"held-out fifth: ([\d.]+)%", run_example("train_digits", server_url))[1]) >= 95
