"""The benchmarked networks, and their export to ONNX with inputs prepared to match."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

# To benchmark another ImageNet classifier, add its Hugging Face name here.
MODELS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
}

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build-benchmarks/models"
INPUT, OUTPUT = "image", "logits"
SPLITS = ("calibration", "evaluation")


@dataclass(frozen=True)
class Model:
    """Where one network's cached files are."""

    name: str

    def file(self, suffix: str) -> Path:
        return CACHE / f"{self.name}.{suffix}"

    @property
    def onnx(self) -> Path:
        return self.file("onnx")

    @property
    def calibration(self) -> Path:
        return self.file("calibration.npz")

    @property
    def evaluation(self) -> Path:
        return self.file("evaluation.npz")


def read_labels(folder: Path) -> list[tuple[Path, int]]:
    """Each image in the folder's labels.txt, with its class index."""
    listing = folder / "labels.txt"
    entries = []
    for number, line in enumerate(listing.read_text().splitlines(), 1):
        if not line.strip():
            continue
        name, _, index = " ".join(line.split()).rpartition(" ")
        if not name or not index.isdigit():
            raise ValueError(f"{listing}:{number}: expected 'file index', found '{line}'")
        if not (folder / name).is_file():
            raise ValueError(f"{listing}:{number}: there is no image '{name}'")
        entries.append((folder / name, int(index)))
    if not entries:
        raise ValueError(f"{listing} lists no images")
    return entries


def export(network: Any, shape: tuple[int, ...], path: Path) -> None:
    import torch

    partial = path.with_suffix(".partial")  # An interrupted export must not look cached.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network,
            (torch.zeros(1, *shape),),
            str(partial),
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=17,
            dynamo=False,
        )
    partial.replace(path)


def prepare(model: Model, images: Path) -> None:
    """Exports the network unless it is cached, and preprocesses the images by its own recipe."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import timm  # Late: it reads that variable, and is slow to load.

    CACHE.mkdir(parents=True, exist_ok=True)
    cached = model.onnx.exists()
    network = timm.create_model(f"hf-hub:{MODELS[model.name]}", pretrained=not cached).eval()
    recipe = timm.data.resolve_model_data_config(network)
    if not cached:
        export(network, recipe["input_size"], model.onnx)
    transform = timm.data.create_transform(**recipe)
    for split in SPLITS:
        paths, labels = zip(*read_labels(images / split), strict=True)
        samples = np.stack([transform(Image.open(path).convert("RGB")).numpy() for path in paths])
        partial = model.file("partial.npz")
        np.savez(partial, allow_pickle=False, labels=labels, **{INPUT: samples})
        partial.replace(model.file(f"{split}.npz"))
