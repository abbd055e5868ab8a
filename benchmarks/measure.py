"""Measures the contenders on one model.

Every step is a process of its own, so no thread pool is left spinning while the next is timed.
"""

import json
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from contenders import CONTENDERS, HERE, REFERENCE
from models import INPUT, OUTPUT, Model


@dataclass
class Result:
    top1: float = 0
    agreement: float | None = None
    sqnr_db: float | None = None
    quantize_seconds: float | None = None
    quantize_peak_mb: float | None = None
    # By thread count, the median of each round.
    latency_ms: dict[int, list[float]] = field(default_factory=dict)


def announce(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def call(*words: object) -> str:
    command = [str(word) for word in words]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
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

    def quantize(self) -> None:
        for name, result in self.results.items():
            contender = CONTENDERS[name]
            if not contender.quantize:
                continue
            announce(f"{self.model.name}: quantizing with {contender.title}")
            file = self.files[name] = self.scratch / f"{name}{contender.suffix}"
            arguments = (self.model.onnx, "--calibration", self.model.calibration, "-o", file)
            cost = json.loads(
                call(sys.executable, HERE / "process_cost.py", *contender.quantize, *arguments)
            )
            result.quantize_seconds, result.quantize_peak_mb = cost["seconds"], cost["peak_mb"]

    def run(self, name: str, data: Path, *flags: object) -> None:
        call(*CONTENDERS[name].run, self.files[name], "--input", data, *flags)

    def score(self) -> None:
        labels, logits = np.load(self.model.evaluation)["labels"], {}
        for name in self.results:
            announce(f"{self.model.name}: evaluating {CONTENDERS[name].title}")
            outputs = self.scratch / f"{name}.npz"
            self.run(name, self.model.evaluation, "--output", outputs)
            logits[name] = np.load(outputs)[OUTPUT].astype(np.float64)

        reference = logits[REFERENCE]
        for name, result in self.results.items():
            classes = logits[name].argmax(axis=1)
            result.top1 = float(np.mean(classes == labels))
            if name != REFERENCE:
                result.agreement = float(np.mean(classes == reference.argmax(axis=1)))
                noise = np.sum((logits[name] - reference) ** 2)
                result.sqnr_db = float(10 * np.log10(np.sum(reference**2) / noise))

    def time(self, thread_counts: list[int], rounds: int, runs: int) -> None:
        sample, timing = self.scratch / "sample.npz", self.scratch / "timing.json"
        np.savez(sample, allow_pickle=False, **{INPUT: np.load(self.model.evaluation)[INPUT][:1]})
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
