"""Train a small convolutional net on scikit-learn's digits: `python examples/train_digits.py [--url URL]`.

The weights stay on the server. Each step sends a batch, and gets back only the loss.
"""

import argparse
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from tensorpost import Client, ProgramBuilder

SHAPES = {"filter": (32, 1, 3, 3), "w": (32 * 4 * 4, 10), "bias": (10,)}
EPOCHS, BATCH, LEARNING_RATE = 20, 32, 0.3


def digits_net() -> dict[str, Any]:
    """One program for training and for prediction: a run computes only the outputs that it asks for."""
    p = ProgramBuilder()
    images = p.placeholder("images", "float32", ["batch", 1, 8, 8])
    labels = p.placeholder("labels", "int64", ["batch"])
    weights = {name: p.placeholder(name, "float32", shape) for name, shape in SHAPES.items()}
    window: dict[str, Any] = {"pooling_type": "max", "ksize": [2, 2], "strides": [2, 2]}

    hidden = p.ops.relu(p.ops.conv2d(images, weights["filter"], paddings=[1, 1]))
    pooled = p.ops.pool2d(hidden, **window)
    logits = p.ops.matmul_with_flatten(pooled, weights["w"]) + weights["bias"]
    softmax, losses = p.ops.softmax_with_cross_entropy(logits, labels)
    loss = p.ops.reduce_mean(losses, reduce_all=True)

    losses_grad = p.ops.reduce_mean_grad(losses, 1.0, reduce_all=True)
    logits_grad = p.ops.softmax_with_cross_entropy_grad(labels, softmax, losses_grad)
    pooled_grad, w_grad = p.ops.matmul_with_flatten_grad(pooled, weights["w"], logits_grad)
    hidden_grad = p.ops.relu_grad(hidden, p.ops.pool2d_grad(hidden, pooled, pooled_grad, **window))
    filter_grad = p.ops.conv2d_grad(images, weights["filter"], hidden_grad, paddings=[1, 1]).filter_grad
    grads = {"filter": filter_grad, "w": w_grad, "bias": p.ops.reduce_sum(logits_grad, dim=[0])}

    stepped = {f"new_{name}": p.ops.sgd(weights[name], grads[name], [LEARNING_RATE]).param_out for name in SHAPES}
    return p.build(stepped, loss=loss, logits=logits)


def train(client: Client) -> float:
    """Train on four fifths of the digits, and return the accuracy on the rest."""
    rng = np.random.default_rng(0)
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target.astype(np.int64)
    held_out, training = np.split(rng.permutation(len(images)), [len(images) // 5])

    client.put_program("digits", digits_net())
    initial = {name: rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in SHAPES.items()}
    weights = {name: client.put_tensor(f"digits.{name}", array) for name, array in initial.items()}
    write_back = {f"new_{name}": ref.name for name, ref in weights.items()}

    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in np.array_split(rng.permutation(training), len(training) // BATCH):
            inputs = {"images": images[batch], "labels": labels[batch], **weights}
            losses.append(client.run_program("digits", inputs, outputs=["loss", *write_back], store=write_back)["loss"])
        print(f"epoch {epoch:2}: loss {np.mean(losses):.3f}")

    logits = client.run_program("digits", {"images": images[held_out], **weights}, outputs=["logits"])["logits"]
    return float(np.mean(logits.argmax(axis=1) == labels[held_out]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    with Client(parser.parse_args().url) as client:
        print(f"accuracy on the held-out fifth: {train(client):.1%}")
