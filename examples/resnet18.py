"""Classify pictures with ResNet-18: `python examples/resnet18.py [--url URL] [PICTURE...]`.

The program is put once, with its weights, and then serves any batch size.
"""

import argparse
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorpost import Client, ProgramBuilder, Value

Array = NDArray[Any]


def load_weights() -> dict[str, Array]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def resnet18(weights: Mapping[str, Array]) -> dict[str, Any]:
    """The program from `images` [batch, 3, 224, 224] to `logits` [batch, 1000]."""
    p = ProgramBuilder()

    def conv_norm(x: Value, conv: str, norm: str, stride: int = 1) -> Value:
        filter = weights[f"{conv}.weight"]
        x = p.ops.conv2d(x, filter, strides=[stride] * 2, paddings=[filter.shape[-1] // 2] * 2)
        statistics = [weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]
        return p.ops.batch_norm(x, *statistics)

    def block(x: Value, name: str, stride: int) -> Value:
        y = p.ops.relu(conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        shortcut = x if stride == 1 else conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return p.ops.relu(conv_norm(y, f"{name}.conv2", f"{name}.bn2") + shortcut)

    x = p.placeholder("images", "float32", ["batch", 3, 224, 224])
    x = p.ops.relu(conv_norm(x, "conv1", "bn1", stride=2))
    x = p.ops.pool2d(x, pooling_type="max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1])
    for layer, stride in enumerate([1, 2, 2, 2], start=1):
        x = block(block(x, f"layer{layer}.0", stride), f"layer{layer}.1", 1)
    features = p.ops.reduce_mean(x, dim=[2, 3])
    return p.build(logits=p.ops.fc(features, weights["fc.weight"].T, weights["fc.bias"]))


def read_picture(path: str) -> Array:
    """The middle square of a picture, scaled as the model was trained."""
    from PIL import Image, ImageOps

    picture = ImageOps.fit(ImageOps.exif_transpose(Image.open(path)).convert("RGB"), (224, 224), bleed=0.025)
    pixels = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.array(pixels.transpose(2, 0, 1), np.float32)


def main() -> None:
    from sklearn.datasets import load_sample_images

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", help="by default, scikit-learn's two samples")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    options = parser.parse_args()
    paths = options.pictures or load_sample_images().filenames

    with Client(options.url) as client:
        client.put_program("resnet18", resnet18(load_weights()))
        logits = client.run_program("resnet18", {"images": np.stack([read_picture(path) for path in paths])})["logits"]
        for path, chances in zip(paths, client.ops.softmax(logits), strict=True):
            print(f"{path}: ImageNet class {chances.argmax()} ({chances.max():.0%})")


if __name__ == "__main__":
    main()
