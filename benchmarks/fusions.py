"""Bounds what fusing layers could save, by timing them on tensors that stay in the cache."""

import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

from contenders import TOOLS
from measure import call
from report import median_and_range, table

ROUNDS = 9
RANDOM = np.random.default_rng(0)


def build(inputs: str, outputs: str, nodes: str, **weights: tuple[int, ...]) -> onnx.ModelProto:
    ports = ", ".join(f"float[] {name}" for name in outputs)
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = parser.parse_model(f"{header} g ({inputs}) => ({ports}) {{ {nodes} }}")
    for name, shape in weights.items():
        values = RANDOM.normal(size=shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


def projections(count: int) -> onnx.ModelProto:
    """ViT-B's Q, K and V, as `count` layers."""
    names = "qkv"[:count]
    nodes = " ".join(f"{name} = MatMul(x, w{name})" for name in names)
    weights = {f"w{name}": (768, 3 * 768 // count) for name in names}
    return build("float[1, 197, 768] x", names, nodes, **weights)


def bottleneck(lines: int) -> onnx.ModelProto:
    """MobileNetV2's block with the largest tensor, of 112 lines."""
    nodes = """a = Conv(x, expand) b = Relu(a)
        c = Conv<group = 96, strides = [2, 2], pads = [1, 1, 1, 1]>(b, depthwise) d = Relu(c)
        y = Conv(d, project)"""
    shapes = {"expand": (96, 16, 1, 1), "depthwise": (96, 1, 3, 3), "project": (24, 96, 1, 1)}
    return build(f"float[1, 16, {lines}, 112] x", "y", nodes, **shapes)


def prepare(model: onnx.ModelProto, stem: Path) -> Callable[[], float]:
    """Gives a function that times the kernels, less those that only convert the ports."""
    source, samples, quantized, times = map(stem.with_suffix, (".onnx", ".npz", ".mlirbc", ".json"))
    onnx.save(model, source)
    arrays = {}
    for port in model.graph.input:
        shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        arrays[port.name] = RANDOM.normal(size=shape).astype(np.float32)
    np.savez(samples, allow_pickle=False, **arrays)
    call(TOOLS / "qopt-quantize", source, "--calibration", samples, "--min-sqnr=0", "-o", quantized)

    def time_kernels() -> float:
        flags = "--input", samples, "--profile", "--threads=1", "--json", times
        call(TOOLS / "qopt-run", quantized, *flags)
        steps = json.loads(times.read_text())["profile"]["steps"]
        layers = [i for i, step in enumerate(steps) if step["int8_multiply_adds"]]
        return float(sum(step["median_ms"] for step in steps[layers[0] : layers[-1] + 1]))

    return time_kernels


def main() -> None:
    cases = [
        ("Q, K and V as one layer", projections(3), projections(1), 1),
        ("A bottleneck, 8 lines at a time", bottleneck(112), bottleneck(8), 14),
    ]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, whole, part, count in cases:
            time_whole = prepare(whole, Path(scratch, "whole"))
            time_part = prepare(part, Path(scratch, "part"))
            pairs = [(time_whole(), time_part() * count) for _ in range(ROUNDS)]
            times = [f"{statistics.median(column):.2f} ms" for column in zip(*pairs, strict=True)]
            rows.append([name, *times, median_and_range([a / b for a, b in pairs], "x")])
    print(table(["Fusion", "Now", "At best", "Speed-up"], rows))


if __name__ == "__main__":
    main()
