"""Writes a model's cached files. Each appears whole, so an interrupted one never looks cached."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from models import Model
from peer_cli import Tensors


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".partial{path.suffix}")
    yield partial
    partial.replace(path)


def export(model: Model, network: Any, example: Tensors, open_axes: bool = False) -> None:
    """Traces the network. `open_axes` leaves the batch and the sequence length open."""
    import torch

    axes = {name: {0: "batch", 1: "sequence"} for name in example} | {model.output: {0: "batch"}}
    with writing(model.onnx) as partial, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.filterwarnings("ignore", "Exporting aten::index")  # No index here is negative.
        torch.onnx.export(
            network.eval(),
            tuple(map(torch.from_numpy, example.values())),
            str(partial),
            input_names=list(example),
            output_names=[model.output],
            dynamic_axes=axes if open_axes else None,
            opset_version=17,
            dynamo=False,
        )


def copy(model: Model, onnx: str) -> None:
    with writing(model.onnx) as partial:
        shutil.copyfile(onnx, partial)


def save_samples(path: Path, inputs: Tensors, labels: tuple[int, ...]) -> None:
    with writing(path) as partial:
        np.savez(partial, allow_pickle=False, labels=labels, **inputs)
