"""Measures how qopt's time and memory grow with the size of a graph. Prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from contenders import HERE, TOOLS

SHAPE = (1, 8, 8, 8)


def build_network(num_nodes: int) -> onnx.ModelProto:
    """A chain of residual blocks, each with two layers and three other ops."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(op_type: str, *inputs: str) -> str:
        name = f"t{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [name]))
        return name

    def conv(x: str) -> str:
        values = rng.normal(0, 0.2, (SHAPE[1], SHAPE[1], 1, 1)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"w{len(weights)}"))
        return add("Conv", x, weights[-1].name)

    x = "x"
    while len(nodes) < num_nodes:
        x = add("Tanh", add("Add", conv(add("Relu", conv(x))), x))
    ports = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, SHAPE) for n in ("x", x)]
    graph = helper.make_graph(nodes, "chain", ports[:1], ports[1:], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def measure(tool: str, *arguments: object) -> str:
    command = [sys.executable, HERE / "process_cost.py", TOOLS / tool, *arguments]
    env = os.environ | {"QOPT_CACHE_MB": "0"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    if done.returncode:
        sys.exit(done.stderr)
    cost = json.loads(done.stdout)
    return f"{cost['seconds']:.1f} s, {cost['peak_mb']:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[1000, 10000])
    sizes = parser.parse_args().nodes
    print("| Nodes | Quantize | Compile and run | Export |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        model, data, quantized, exported = (
            Path(scratch, name) for name in ("float.onnx", "x.npy", "int8.mlirbc", "int8.onnx")
        )
        np.save(data, np.random.default_rng(1).normal(size=(4, *SHAPE[1:])).astype(np.float32))
        for size in sizes:
            onnx.save(build_network(size), model)
            costs = [
                measure(
                    "qopt-quantize", model, "--calibration", data, "--min-sqnr=0", "-o", quantized
                ),
                measure("qopt-run", quantized, "--input", data),
                measure("qopt-translate", "--export-onnx", quantized, "-o", exported),
            ]
            print(f"| {size:,} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main()
