"""Times recurrent layers against ONNX Runtime's dynamic int8, on one thread."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

from in_process import qopt, time_against_first
from report import table

# Steps, sequences, the width of the input and of the state, and directions.
CASES = [(1, 1, 128, 1), (100, 1, 128, 1), (100, 1, 512, 1), (40, 16, 256, 2)]


def build_lstm(steps: int, batch: int, width: int, directions: int) -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    shapes = {"w": (4 * width, width), "r": (4 * width, width), "b": (8 * width,)}
    constants = [
        numpy_helper.from_array(rng.normal(0, width**-0.5, (directions, *shape)).astype("f"), name)
        for name, shape in shapes.items()
    ]
    direction = "bidirectional" if directions == 2 else "forward"
    node = helper.make_node("LSTM", ["x", *shapes], ["y"], hidden_size=width, direction=direction)
    graph = helper.make_graph(
        [node],
        "lstm",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [steps, batch, width])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [steps, directions, batch, width])],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def compare(case: tuple[int, int, int, int], scratch: Path) -> list[str]:
    onnx.save(build_lstm(*case), source := scratch / "float.onnx")
    quantize_dynamic(source, dynamic := scratch / "dynamic.onnx")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    peer = ort.InferenceSession(dynamic, options)
    feeds = [{"x": x} for x in np.random.default_rng(1).normal(size=(8, *case[:3])).astype("f")]
    ours = qopt.quantize(source, feeds).compile(threads=1)
    runs = partial(ours, feeds[0]), partial(peer.run, None, feeds[0])
    own_ms, (ratio,) = time_against_first(runs)
    return [*map(str, case), f"{own_ms:.3f} ms", f"{ratio:.2f}x"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(case, Path(folder)) for case in CASES]
    print(table(["Steps", "Batch", "Width", "Directions", "qopt", "Speed-up"], rows))


if __name__ == "__main__":
    main()
