"""The networks of the GPU check. Their weights are seeded, so nothing is downloaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

# Filters repeat after this many, so that the archive stays small.
DISTINCT_FILTERS = 37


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

    def filters(self, count: int, *shape: int, scale: float) -> NDArray[np.float32]:
        distinct = self.rng.standard_normal((DISTINCT_FILTERS, *shape), np.float32)
        return np.resize(distinct * np.float32(scale), (count, *shape))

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
        weights = self.constant(
            self.filters(filters, channels, side, side, scale=gain / side / channels**0.5)
        )
        window = {"strides": [stride] * 2, "pads": [side // 2] * 4, "group": group}
        return self.op("Conv", x, weights, self.normal(filters, scale=0.1), **window)

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        product = self.op(
            "MatMul", x, self.constant(self.filters(outputs, inputs, scale=inputs**-0.5).T)
        )
        return self.op("Add", product, self.normal(outputs, scale=0.1))

    def norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.normal(width), self.normal(width))

    def attention(self, x: str, width: int, heads: int) -> str:
        def project(order: Sequence[int]) -> str:
            split = self.op(
                "Reshape", self.dense(x, width, width), self.constant([0, 0, heads, width // heads])
            )
            return self.op("Transpose", split, perm=order)

        scores = self.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
        weights = self.op("Softmax", self.op("Mul", scores, self.constant(np.float32(0.1))))
        mixed = self.op(
            "Transpose", self.op("MatMul", weights, project([0, 2, 1, 3])), perm=[0, 2, 1, 3]
        )
        return self.dense(self.op("Reshape", mixed, self.constant([0, 0, width])), width, width)

    def finish(self, element: int, shape: Sequence[int], *outputs: str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", element, ["batch", *shape])
        ys = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "seeded", [x], ys, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def build_gemm(size: int) -> onnx.ModelProto:
    b = Builder()
    weights = np.resize(
        b.rng.integers(-127, 128, (DISTINCT_FILTERS, size), np.int8), (size, size)
    ).T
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
    x = b.norm(x, width)
    x = b.op("Add", b.attention(x, width, heads=3), x)
    return b.finish(TensorProto.FLOAT, [3, 36, 28], b.op("Gelu", b.dense(x, width, 50)))


def build_windows() -> onnx.ModelProto:
    """Integer convolutions in which no two axes, and no two ends of an axis, are alike."""
    b, outputs = Builder(), []
    windows: list[tuple[Sequence[int], dict[str, Any]]] = [
        ((40, 48, 3, 2), {"pads": [2, 0, 1, 1], "strides": [2, 1]}),
        ((72, 48, 2, 3), {"pads": [0, 3, 1, 2], "strides": [1, 3], "dilations": [3, 2]}),
        ((24, 48, 3, 3), {"pads": [1, 0, 2, 0], "strides": [1, 2]}),
        ((30, 16, 2, 5), {"pads": [1, 4, 0, 2], "group": 3}),
        ((33, 48, 1, 1), {"strides": [3, 2]}),
        ((16, 48, 5), {"pads": [4, 1], "strides": [3]}),
        ((16, 48, 2, 3, 2), {"pads": [1, 0, 1, 0, 2, 1], "strides": [1, 2, 3]}),
    ]
    for shape, window in windows:
        image = b.op(
            "Reshape", "x", b.constant([0, 48, *{3: [252], 4: [14, 18], 5: [4, 7, 9]}[len(shape)]])
        )
        weights = b.constant(b.rng.integers(-127, 128, shape, np.int8))
        outputs.append(b.op("ConvInteger", image, weights, b.constant(np.uint8(77)), **window))
    return b.finish(TensorProto.UINT8, [48, 14, 18], *outputs)


def build_transformer(width: int, tokens: int) -> onnx.ModelProto:
    """One block of BERT."""
    b = Builder()
    x = b.norm(b.op("Add", b.attention("x", width, heads=width // 64), "x"), width)
    y = b.dense(b.op("Gelu", b.dense(x, width, 4 * width)), 4 * width, width)
    return b.finish(TensorProto.FLOAT, [tokens, width], b.norm(b.op("Add", y, x), width))


def build_mobile(stages: Sequence[tuple[int, int]], side: int) -> onnx.ModelProto:
    """Inverted residuals. Each stage has its width and its number of blocks."""
    b = Builder()
    x, channels = b.op("Relu", b.conv("x", (16, 3, 3), stride=2)), 16
    for width, count in stages:
        for index in range(count):
            wide = 6 * channels
            y = b.op("Relu", b.conv(x, (wide, channels, 1)))
            y = b.op("Relu", b.conv(y, (wide, 1, 3), stride=1 if index else 2, group=wide))
            y = b.conv(y, (width, wide, 1), gain=0.7)
            x, channels = b.op("Add", y, x) if index else y, width
    logits = b.dense(b.op("Flatten", b.op("GlobalAveragePool", x)), channels, 1000)
    return b.finish(TensorProto.FLOAT, [3, side, side], logits)
