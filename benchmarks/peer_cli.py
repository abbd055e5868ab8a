"""Gives a peer the command lines of qopt-quantize and qopt-run, so all are measured alike."""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]
Infer = Callable[[Tensors], Tensors]
Shapes = dict[str, list[int]]

WARM_UP_RUNS = 10


@dataclass(frozen=True)
class Recipe:
    reduce_range: bool
    transformer: bool
    dynamic: bool
    method: str


def named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    return name, [int(size) for size in sizes.split("x")]


def read_samples(path: Path) -> list[Tensors]:
    """One feed of batch 1 per sample."""
    with np.load(path) as data:
        inputs = {name: data[name] for name in data.files if name != "labels"}
    return [
        {name: value[None] for name, value in zip(inputs, sample, strict=True)}
        for sample in zip(*inputs.values(), strict=True)
    ]


def median_ms(infer: Infer, feed: Tensors, runs: int) -> float:
    seconds = []
    for _ in range(WARM_UP_RUNS + runs):
        start = time.perf_counter()
        infer(feed)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds[WARM_UP_RUNS:])) * 1e3


def main(
    quantize: Callable[[Path, list[Tensors], Path, Recipe], None],
    load: Callable[[Path, int, Shapes], Infer],
) -> None:
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    quantizer, runner = commands.add_parser("quantize"), commands.add_parser("run")
    quantizer.add_argument("model", type=Path)
    quantizer.add_argument("--calibration", type=Path, required=True)
    quantizer.add_argument("-o", dest="output", type=Path, required=True)
    quantizer.add_argument("--reduce-range", action="store_true", help="use 7-bit weights")
    quantizer.add_argument("--transformer", action="store_true", help="use the set-up for those")
    quantizer.add_argument("--dynamic", action="store_true", help="find the ranges at run time")
    quantizer.add_argument("--method", default="MinMax", help="ONNX Runtime's CalibrationMethod")
    runner.add_argument("model", type=Path)
    runner.add_argument("--input", type=Path, required=True)
    runner.add_argument("--output", type=Path)
    runner.add_argument("--shape", type=named_shape, action="append", default=[])
    runner.add_argument("--threads", type=int, default=0)
    runner.add_argument("--benchmark", type=int, default=50)
    runner.add_argument("--json", type=Path)
    args = parser.parse_args()

    if args.command == "quantize":
        recipe = Recipe(args.reduce_range, args.transformer, args.dynamic, args.method)
        quantize(args.model, read_samples(args.calibration), args.output, recipe)
        return
    infer, samples = load(args.model, args.threads, dict(args.shape)), read_samples(args.input)
    if args.output:
        results = [infer(sample) for sample in samples]
        outputs = {name: np.concatenate([each[name] for each in results]) for name in results[0]}
        np.savez(args.output, allow_pickle=False, **outputs)
    if args.json:
        timing = {"median_ms": median_ms(infer, samples[0], args.benchmark)}
        args.json.write_text(json.dumps(timing))
