"""The graphs that PyTorch exports after training with fake quantization.

The network has two blocks. Each is a 3x3 convolution with batch norm and relu, and then the sum
of two 1x1 convolutions with batch norm, and a relu.
"""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SHAPE = 5, 3, 32, 32
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]


@dataclass(frozen=True)
class Training:
    activations: type = np.uint8
    per_channel: bool = True
    # Activations stay within 0 to 127.
    reduce_range: bool = False
    # The blocks are exported as ONNX functions.
    functions: bool = False
    # How many of the blocks were trained with fake quantization.
    quantized_blocks: int = 2
    # A pool and a dense layer, whose input is not rounded.
    head: bool = False


class Network:
    """`encodings` gets the scales and zero points of every QuantizeLinear."""

    def __init__(self, training):
        self.training = training
        self.rng = np.random.default_rng(0)
        self.nodes, self.initializers, self.encodings = [], [], set()
        functions = []
        x = self.round_activation("x", "quant")
        for index in range(2):
            name, inputs = f"block{index}", 8 if index else SHAPE[1]
            build = self.call_block if training.functions else self.build_block
            x, function = build(x, name, inputs, index < training.quantized_blocks)
            functions += [function] if function else []
        if training.head:
            rows = self.add("Flatten", "rows", self.add("GlobalAveragePool", "pool", x))
            weights = self.round_weights(self.normal(10, 8), "fc")
            x = self.add("Gemm", "fc", rows, weights, self.normal(10), transB=1)
            x = self.round_activation(x, "fc")
        self.output = x
        graph = helper.make_graph(
            self.nodes,
            "trained",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, SHAPE)],
            [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)],
            self.initializers,
        )
        self.model = helper.make_model(
            graph, opset_imports=OPSETS, functions=functions, ir_version=10
        )

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def add(self, op_type, name, *inputs, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                tensor = numpy_helper.from_array(np.asarray(value), f"p{len(self.initializers)}")
                self.initializers.append(tensor)
                value = tensor.name
            names.append(value)
        self.nodes.append(helper.make_node(op_type, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def fake_quantize(self, x, name, scale, zero_point, limit=None):
        self.encodings.add((tuple(np.ravel(scale).tolist()), tuple(np.ravel(zero_point).tolist())))
        stored = self.add("QuantizeLinear", f"{name}.q", x, scale, zero_point, axis=0)
        if limit:
            stored = self.add("Clip", f"{name}.clip", stored, "", limit)
        return self.add("DequantizeLinear", f"{name}.dq", stored, scale, zero_point, axis=0)

    def round_activation(self, x, name, after_relu=False):
        """The range is a little too small, so that values saturate."""
        dtype, reduced = self.training.activations, self.training.reduce_range
        steps = 127 if reduced else 255
        scale = np.float32(self.rng.uniform(2, 3) * (1 if after_relu else 2) / steps)
        offset = 0 if after_relu else steps // 2 + self.rng.integers(-9, 9)
        zero_point = dtype(np.iinfo(dtype).min + offset)
        return self.fake_quantize(x, f"{name}.act", scale, zero_point, reduced and dtype(127))

    def round_weights(self, weights, name):
        peaks = np.abs(weights).reshape(len(weights), -1).max(axis=1)
        scale = (peaks if self.training.per_channel else peaks.max()) / np.float32(127.5)
        return self.fake_quantize(weights, f"{name}.w", scale, np.zeros(scale.shape, np.int8))

    def conv_bn(self, x, name, inputs, size, relu, quantized):
        gamma, beta, mean = self.normal(8) / 4 + 1, self.normal(8) / 4, self.normal(8) / 4
        gamma[0] *= -1
        variance = self.rng.uniform(0.5, 2, 8).astype(np.float32)
        weights = self.normal(8, inputs, size, size) / np.float32(size * inputs**0.5)
        pads = [size // 2] * 4
        if quantized:
            factors = gamma / np.sqrt(variance + np.float32(1e-5))
            weights = self.round_weights(weights * factors[:, None, None, None], name)
            x = self.add("Conv", name, x, weights, np.zeros(8, np.float32), pads=pads)
            x = self.add("Div", f"{name}.div", x, factors.reshape(1, 8, 1, 1))
        else:
            x = self.add("Conv", name, x, weights, pads=pads)
        x = self.add("BatchNormalization", f"{name}.bn", x, gamma, beta, mean, variance)
        x = self.add("Relu", f"{name}.relu", x) if relu else x
        return self.round_activation(x, name, relu) if quantized else x

    def build_block(self, x, name, inputs, quantized):
        prefix = name and f"{name}."
        stem = self.conv_bn(x, f"{prefix}conv0", inputs, 3, True, quantized)
        parts = [self.conv_bn(stem, f"{prefix}conv{i}", 8, 1, False, quantized) for i in (1, 2)]
        x = self.add("Relu", f"{prefix}relu", self.add("Add", f"{prefix}add", *parts))
        return self.round_activation(x, f"{prefix}relu", True) if quantized else x, None

    def call_block(self, x, name, inputs, quantized):
        """Both functions have the same names inside. Parameters are passed in."""
        outer, self.nodes, first = self.nodes, [], len(self.initializers)
        result, _ = self.build_block("input", "", inputs, quantized)
        parameters = [tensor.name for tensor in self.initializers[first:]]
        function = helper.make_function(
            "local", name.title(), ["input", *parameters], [result], self.nodes, OPSETS[:1]
        )
        self.nodes = outer
        return self.add(name.title(), name, x, *parameters, domain="local"), function
