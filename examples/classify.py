"""Export ResNet-50 from PyTorch, and classify pictures: `python examples/classify.py [--url URL] [PICTURE...]`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

from tensorpost import Client

MODEL = "microsoft/resnet-50"


def read_picture(path: str) -> NDArray[Any]:
    """The middle square of a picture, scaled as the model was trained."""
    picture = ImageOps.fit(ImageOps.exif_transpose(Image.open(path)).convert("RGB"), (224, 224), bleed=0.06)
    pixels = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.array(pixels.transpose(2, 0, 1), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", help="by default, scikit-learn's two samples")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    options = parser.parse_args()
    paths = options.pictures or load_sample_images().filenames
    images = np.stack([read_picture(path) for path in paths])

    model = transformers.AutoModelForImageClassification.from_pretrained(MODEL)
    with Client(options.url) as client, tempfile.TemporaryDirectory() as folder:
        file, sample = Path(folder, "resnet.onnx"), (torch.zeros(2, 3, 224, 224),)
        torch.onnx.export(model, sample, file, output_names=["logits"], dynamic_shapes=[{0: "batch"}], verbose=False)
        client.put_program("resnet", file, batch="batch", progress=True)

        logits = client.run_program("resnet", {"pixel_values": images})["logits"]
        for path, chances in zip(paths, client.ops.softmax(logits), strict=True):
            print(f"{path}: {model.config.id2label[chances.argmax()]} ({chances.max():.0%})")


if __name__ == "__main__":
    main()
