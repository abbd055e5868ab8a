"""Measures the contenders on one model.

Every step is a process of its own, so no thread pool is left spinning while the next is timed.
"""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

import metrics
from contenders import CONTENDERS, HERE, QOPT_QUANTIZE, REFERENCE, SUBJECT
from metrics import Accuracy
from models import Model
from peer_cli import Array, Tensors
from progress import announce


@dataclass
class Result(Accuracy):
    int8_mac_fraction: float | None = None
    quantize_seconds: float | None = None
    quantize_peak_mb: float | None = None
    # By thread count, the median of each round.
    latency_ms: dict[int, list[float]] = field(default_factory=dict)


def call(*words: object) -> str:
    command = [str(word) for word in words]
    # Times of start-up include compiling.
    env = os.environ | {"QOPT_CACHE_MB": "0"}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=env)
    if done.returncode:
        raise ChildProcessError(
            f"status {done.returncode} from {shlex.join(command)}\n{done.stderr.strip()}"
        )
    return done.stdout


class Comparison:
    """Call quantize, then score and time; the figures collect in `results`."""

    def __init__(self, model: Model, contenders: list[str], scratch: Path) -> None:
        self.model, self.scratch = model, scratch
        self.results = {name: Result() for name in contenders}
        self.files = dict.fromkeys(contenders, model.onnx)
        with np.load(model.evaluation) as data:
            self.inputs: Tensors = dict(data)
        self.labels = self.inputs.pop("labels")

    def quantize(self) -> None:
        report = self.scratch / "report.json"
        for name, result in self.results.items():
            contender = CONTENDERS[name]
            if not contender.quantize:
                continue
            announce(f"{self.model.name}: quantizing with {contender.title}")
            file = self.files[name] = self.scratch / f"{name}{contender.suffix}"
            command = [*contender.quantize, self.model.onnx, "-o", file]
            command += ["--calibration", self.model.calibration]
            if name == SUBJECT:
                command += ["--report", report]
            elif self.model.is_transformer and contender.quantize[:1] != QOPT_QUANTIZE[:1]:
                command.append("--transformer")
            cost = json.loads(call(sys.executable, HERE / "process_cost.py", *command))
            result.quantize_seconds, result.quantize_peak_mb = cost["seconds"], cost["peak_mb"]
            if name == SUBJECT:
                result.int8_mac_fraction = json.loads(report.read_text())["int8_mac_fraction"]

    def first_samples(self, count: int | None) -> Path:
        path = self.scratch / "samples.npz"
        inputs = {name: values[:count] for name, values in self.inputs.items()}
        np.savez(path, allow_pickle=False, **inputs)
        return path

    def run(self, name: str, data: Path, *flags: object) -> None:
        # Batch 1, even where the model leaves it open.
        for key, values in self.inputs.items():
            flags += ("--shape", f"{key}={'x'.join(map(str, values[:1].shape))}")
        call(*CONTENDERS[name].run, self.files[name], "--input", data, *flags)

    def outputs(self, name: str, samples: Path) -> Array:
        announce(f"{self.model.name}: evaluating {CONTENDERS[name].title}")
        path = self.scratch / "outputs.npz"
        self.run(name, samples, "--output", path)
        with np.load(path) as outputs:
            return np.asarray(outputs[self.model.output], np.float64)

    def score(self, limit: int | None) -> None:
        samples = self.first_samples(limit)
        floats = self.outputs(REFERENCE, samples)
        for name, result in self.results.items():
            outputs = floats if name == REFERENCE else self.outputs(name, samples)
            reference = None if name == REFERENCE else floats
            if self.model.is_embedder:
                mask = self.inputs["attention_mask"][:limit]
                accuracy = metrics.score_embedder(outputs, reference, mask)
            elif self.model.is_classifier:
                accuracy = metrics.score_classifier(outputs, reference, self.labels[:limit])
            else:
                accuracy = metrics.score_values(outputs, reference)
            self.results[name] = replace(result, **asdict(accuracy))

    def time(self, thread_counts: list[int], rounds: int, runs: int) -> None:
        sample, timing = self.first_samples(1), self.scratch / "timing.json"
        order = list(self.results)
        for index in range(rounds):
            announce(f"{self.model.name}: timing, round {index + 1} of {rounds}")
            for threads in thread_counts:
                flags = ("--threads", threads, "--benchmark", runs, "--json", timing)
                for name in order:
                    self.run(name, sample, *flags)
                    medians = self.results[name].latency_ms.setdefault(threads, [])
                    medians.append(json.loads(timing.read_text())["median_ms"])
            order.append(order.pop(0))  # No contender always goes first.
