"""Times cached models with every layer on one step of the precision ladder, against int8."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from contenders import QOPT_QUANTIZE
from in_process import qopt, time_against_first
from measure import call
from models import MODELS, Model
from report import table

STEPS = {
    "int8": "",
    "A scale for each channel": "trust_channels = true",
    "A scale for each row": 'input_form = "per-row"',
    "16-bit inputs": 'input_form = "16-bit"',
    "16-bit inputs and weights": 'input_form = "16-bit-both"',
    "8-bit weights only": "fallback = true\nint8_weights = true",
    "Float": "fallback = true",
}
CALIBRATION_SAMPLES = 8


def save_first(source: Path, count: int, target: Path) -> Path:
    with np.load(source) as data:
        inputs = {name: data[name][:count] for name in data.files if name != "labels"}
    np.savez(target, allow_pickle=False, **inputs)
    return target


def time_steps(model: Model, scratch: Path) -> list[str]:
    samples = save_first(model.calibration, CALIBRATION_SAMPLES, scratch / "samples.npz")
    with np.load(samples) as data:
        feed = {name: data[name][:1] for name in data.files}
    shapes = {name: array.shape for name, array in feed.items()}
    config, runs = scratch / "config.toml", []
    for index, keys in enumerate(STEPS.values()):
        config.write_text(keys)
        file = scratch / f"{model.name}-{index}.mlirbc"
        call(*QOPT_QUANTIZE, model.onnx, "--calibration", samples, "--config", config, "-o", file)
        runs.append(partial(qopt.load(file, shape=shapes).compile(threads=1), feed))
    int8_ms, ratios = time_against_first(runs)
    return [model.name, f"{int8_ms:.2f} ms", *(f"{ratio:.2f}" for ratio in ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    names = parser.parse_args().models
    with tempfile.TemporaryDirectory() as scratch:
        rows = [time_steps(MODELS[name], Path(scratch)) for name in names]
    print(table(["Model", *STEPS], rows))


if __name__ == "__main__":
    main()
