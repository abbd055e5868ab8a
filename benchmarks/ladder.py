"""Times cached models with every layer on one step of the precision ladder, against int8."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np

from contenders import QOPT_QUANTIZE, TOOLS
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
CALIBRATION_SAMPLES, ROUNDS, RUNS = 8, 9, 10


def save_first(source: Path, count: int, target: Path) -> Path:
    with np.load(source) as data:
        inputs = {name: data[name][:count] for name in data.files if name != "labels"}
    np.savez(target, allow_pickle=False, **inputs)
    return target


def time_steps(model: Model, scratch: Path) -> list[str]:
    samples = save_first(model.calibration, CALIBRATION_SAMPLES, scratch / "samples.npz")
    sample = save_first(model.evaluation, 1, scratch / "sample.npz")
    config, timing = scratch / "config.toml", scratch / "timing.json"
    files = [scratch / f"{index}.mlirbc" for index in range(len(STEPS))]
    for file, keys in zip(files, STEPS.values(), strict=True):
        config.write_text(keys)
        call(*QOPT_QUANTIZE, model.onnx, "--calibration", samples, "--config", config, "-o", file)

    def time(file: Path) -> float:
        flags = "--threads", 1, "--benchmark", RUNS, "--json", timing
        call(TOOLS / "qopt-run", file, "--input", sample, *flags)
        return float(json.loads(timing.read_text())["median_ms"])

    rounds = [[time(file) for file in files] for _ in range(ROUNDS)]
    ratios = zip(*([ms / times[0] for ms in times[1:]] for times in rounds), strict=True)
    int8_ms = statistics.median(times[0] for times in rounds)
    return [model.name, f"{int8_ms:.1f} ms", *(f"{statistics.median(r):.2f}" for r in ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    names = parser.parse_args().models
    with tempfile.TemporaryDirectory() as scratch:
        rows = [time_steps(MODELS[name], Path(scratch)) for name in names]
    print(table(["Model", *STEPS], rows))


if __name__ == "__main__":
    main()
