"""The networks of the GPU check. Their weights are seeded, so nothing is downloaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """Tensors are names. The input is `x`, and has an open batch."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: ArrayLike) -> str:
        self.constants.append(
            numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}")
        )
        return str(self.constants[-1].name)

    def normal(self, *shape: int, scale: float = 1) -> str:
        return self.constant(self.rng.standard_normal(shape, np.float32) * np.float32(scale))

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def conv(
        self,
        x: str,
        shape: tuple[int, int, int],
        stride: int = 1,
        gain: float = 1.4,
        group: int = 1,
    ) -> str:
        """`shape` has the filters, the channels of each, and the side of the window."""
        filters, channels, side = shape
        weights = self.normal(filters, channels, side, side, scale=gain / side / channels**0.5)
        window = {"strides": [stride] * 2, "pads": [side // 2] * 4, "group": group}
        return self.op("Conv", x, weights, self.normal(filters, scale=0.1), **window)

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        product = self.op("MatMul", x, self.normal(inputs, outputs, scale=inputs**-0.5))
        return self.op("Add", product, self.normal(outputs, scale=0.1))

    def finish(self, element: int, shape: Sequence[int], output: str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", element, ["batch", *shape])
        y = onnx.ValueInfoProto(name=output)
        graph = helper.make_graph(self.nodes, "seeded", [x], [y], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def build_gemm(size: int) -> onnx.ModelProto:
    """Its columns repeat now and then, so that the archive stays small."""
    b = Builder()
    weights = np.resize(b.rng.integers(-127, 128, (211, size), np.int8), (size, size)).T
    return b.finish(TensorProto.UINT8, [size], b.op("MatMulInteger", "x", b.constant(weights)))


def build_resnet(stages: Sequence[int], side: int) -> onnx.ModelProto:
    b = Builder()
    x, channels = b.op("Relu", b.conv("x", (64, 3, 7), stride=2)), 64
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, count in enumerate(stages):
        for index in range(count):
            width, stride = 64 << stage, 2 if stage > 0 and index == 0 else 1
            y = b.op("Relu", b.conv(x, (width, channels, 1)))
            y = b.op("Relu", b.conv(y, (width, width, 3), stride))
            y = b.conv(y, (4 * width, width, 1), gain=0.4)
            if index == 0:
                x = b.conv(x, (4 * width, channels, 1), stride)
            x, channels = b.op("Relu", b.op("Add", y, x)), 4 * width
    logits = b.dense(b.op("Flatten", b.op("GlobalAveragePool", x)), channels, 1000)
    return b.finish(TensorProto.FLOAT, [3, side, side], logits)


def build_hybrid() -> onnx.ModelProto:
    """A mobile block and a transformer block, of sizes that fill no tile."""
    b, width = Builder(), 72
    x = b.op("HardSwish", b.conv("x", (24, 3, 3), stride=2))
    x = b.op("Relu", b.conv(b.conv(x, (width, 24, 1)), (width, 1, 3), group=width))
    x = b.op("AveragePool", b.conv(x, (width, 24, 3), group=3), kernel_shape=[2, 2], strides=[2, 2])
    x = b.op("Transpose", b.op("Reshape", x, b.constant([0, width, -1])), perm=[0, 2, 1])
    x = b.op("LayerNormalization", x, b.normal(width), b.normal(width))

    def heads(order: Sequence[int]) -> str:
        split = b.op("Reshape", b.dense(x, width, width), b.constant([0, 0, 3, -1]))
        return b.op("Transpose", split, perm=order)

    scores = b.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    weights = b.op("Softmax", b.op("Mul", scores, b.constant(np.float32(0.1))))
    mixed = b.op("Transpose", b.op("MatMul", weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = b.op("Add", b.dense(b.op("Reshape", mixed, b.constant([0, 0, width])), width, width), x)
    return b.finish(TensorProto.FLOAT, [3, 36, 28], b.op("Gelu", b.dense(x, width, 50)))
