"""ONNX Runtime's integer operators, without the saturation that they have on some processors."""

import copy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from support import oracle

# The positions of the input's zero point, the weights and the weights' zero point.
PRODUCTS = {
    "ConvInteger": (2, 1, 3),
    "MatMulInteger": (2, 1, 3),
    "QGemm": (2, 3, 5),
    "QLinearConv": (2, 3, 5),
    "QLinearMatMul": (2, 3, 5),
}


def exact_oracle(model, data):
    """Without VNNI, sums of uint8 times int8 saturate. Those of uint8 times uint8 never do."""
    model = copy.deepcopy(model)
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    for value in [*graph.input, *graph.value_info, *graph.output]:
        types[value.name] = value.type.tensor_type.elem_type
    for name, value in [("oracle_zero", np.int8(0)), ("oracle_shift", np.int32(128))]:
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    nodes = []

    def add(op_type, *inputs, **attributes):
        nodes.append(helper.make_node(op_type, inputs, [f"oracle_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    for node in map(copy.deepcopy, model.graph.node):
        if node.op_type in PRODUCTS:
            zero_point, *weights = PRODUCTS[node.op_type]
            inputs = [*node.input, *[""] * (weights[1] + 1 - len(node.input))]
            if TensorProto.UINT8 in (types.get(inputs[i]) for i in (0, zero_point)) and (
                TensorProto.INT8 in (types.get(inputs[i]) for i in weights)
            ):
                for i in weights:
                    wide = add("Cast", inputs[i] or "oracle_zero", to=TensorProto.INT32)
                    inputs[i] = add("Cast", add("Add", wide, "oracle_shift"), to=TensorProto.UINT8)
                node.input[:] = inputs
        nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return oracle(model, data)
