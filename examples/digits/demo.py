"""Quantizes the digit classifier, and prints its accuracy, size and latency beside float's."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

# Relative to the checkout, so that the printed commands are short and can be pasted there.
EXAMPLE = Path("examples/digits")
TOOLS = Path("build/bin")
RESULTS = Path("build/demo")
TEST_DATA = EXAMPLE / "test.npz"
TIMED_RUNS = 2000


def show_and_run(tool: str, *arguments: object) -> None:
    command = [str(word) for word in (TOOLS / tool, *arguments)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if status := subprocess.run(command).returncode:
        sys.exit(f"error: {tool} failed with status {status}")


def evaluate(name: str, model: Path) -> dict[str, str]:
    """One column of the table."""
    outputs, timing = RESULTS / f"{name}.npz", RESULTS / f"{name}.json"
    run = ("qopt-run", model, "--input", TEST_DATA)
    show_and_run(*run, "--output", outputs)
    show_and_run(*run, "--threads", 1, "--benchmark", TIMED_RUNS, "--json", timing)
    correct = np.load(outputs)["logits"].argmax(axis=1) == np.load(TEST_DATA)["labels"]
    return {
        f"Accuracy, {len(correct)} held-out digits": f"{correct.mean():.2%}",
        "File size": f"{model.stat().st_size / 1000:.0f} kB",
        "Latency, 1 thread": f"{json.loads(timing.read_text())['median_ms']:.3f} ms",
    }


def main() -> None:
    os.chdir(Path(__file__).resolve().parents[2])
    if not all((TOOLS / tool).exists() for tool in ("qopt-quantize", "qopt-run")):
        sys.exit("error: the tools are not built; run scripts/demo")
    RESULTS.mkdir(exist_ok=True)

    model, quantized = EXAMPLE / "digits.onnx", RESULTS / "digits.mlirbc"
    calibration = EXAMPLE / "calibration.npz"
    show_and_run("qopt-quantize", model, "--calibration", calibration, "-o", quantized)
    before, after = evaluate("float", model), evaluate("int8", quantized)

    print(f"\n{'':30}{'float':>12}{'int8':>12}")
    for row in before:
        print(f"{row:30}{before[row]:>12}{after[row]:>12}")


if __name__ == "__main__":
    main()
