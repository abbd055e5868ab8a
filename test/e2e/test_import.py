"""The forms that an ONNX file takes, and the IR that it becomes."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import TensorProto, helper
from onnx_terms import Shape, X, build_model, noise, op
from operator_cases import IMAGE, view_as_rows
from support import Tools, assert_close, oracle


def assert_matches(
    tools: Tools, model: onnx.ModelProto | Path, x: NDArray[Any], tolerance: float = 1e-4
) -> None:
    assert_close(tools.run(model, {X: x}), oracle(model, {X: x}), tolerance, tolerance)


def op_names(ir: str) -> list[str]:
    return [name for name in re.findall(r"= qnn\.(\w+)", ir) if name != "constant"]


def test_opset_6_with_operators_that_have_not_changed_since(tools: Tools) -> None:
    (got,) = tools.run(build_model([8], [op("Relu", X)], opset=6), {X: noise(8)}).values()
    np.testing.assert_array_equal(got, np.maximum(noise(8), 0))


def test_integers(tools: Tools) -> None:
    big = 2**60 + 1
    terms = [op("Div", op("Sub", X, 3), 2), op("Clip", op("Mul", X, 2**59), -big, big)]
    x = np.arange(-6, 6).reshape(3, 4)
    assert_matches(tools, build_model(x.shape, terms, dtype=np.int64), x, tolerance=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-2), (np.float64, 1e-5)])
def test_other_floats_keep_their_type_at_the_boundary(
    dtype: Any, tolerance: float, tools: Tools
) -> None:
    terms = [op("Add", op("MatMul", X, noise(12, 8, dtype=dtype)), 1.0), op("Identity", X)]
    model = build_model((3, 12), terms, dtype=dtype)
    assert_matches(tools, model, noise(3, 12, dtype=dtype), tolerance)


def test_cast_to_float16_rounds(tools: Tools) -> None:
    model = build_model(
        [8], [op("Cast", op("Cast", X, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)]
    )
    (got,) = tools.run(model, {X: noise(8)}).values()
    np.testing.assert_array_equal(got, noise(8).astype(np.float16))


@pytest.mark.parametrize("raw", [False, True])
def test_tensor_encodings(raw: bool, tools: Tools) -> None:
    terms = []
    names = "FLOAT FLOAT16 BFLOAT16 DOUBLE BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
    for name in names.split():
        data_type = getattr(TensorProto, name)
        values = np.arange(70) - (0 if name.startswith("U") else 30)
        values = values.astype(helper.tensor_dtype_to_np_dtype(data_type))
        tensor = helper.make_tensor("", data_type, [70], values.tobytes() if raw else values, raw)
        terms.append(op("Add", X, op("Cast", tensor, to=TensorProto.FLOAT)))
    assert_matches(tools, build_model([70], terms), noise(70))


def test_initializers_listed_as_inputs_are_constants(tools: Tools) -> None:
    terms = [op("Reshape", op("Conv", X, noise(5, 4, 3, 3)), [2, -1])]
    model = build_model(IMAGE, terms, opset=8)
    model.ir_version = 3
    for tensor in model.graph.initializer:
        value = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.insert(0, value)
    assert_matches(tools, model, noise(*IMAGE))


def test_external_data(tools: Tools) -> None:
    model = build_model((3, 40), [op("Gemm", X, noise(40, 30), noise(30))], opset=11)
    path = tools.path(".onnx")
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_matches(tools, path, noise(3, 40))


def test_local_functions_are_inlined(tools: Tools) -> None:
    model = build_model((2, 3), [op("Swish", op("Swish", X, domain="local"), domain="local")], 17)
    body = [helper.make_node("Sigmoid", ["a"], ["s"]), helper.make_node("Mul", ["a", "s"], ["b"])]
    swish = helper.make_function("local", "Swish", ["a"], ["b"], body, list(model.opset_import))
    model.functions.append(swish)
    model.opset_import.append(helper.make_opsetid("local", 1))
    assert_matches(tools, model, noise(2, 3))


@pytest.mark.parametrize("shape", [("N", 4, 7, 6), (-1, 4, None, "W")])
def test_dynamic_dimensions(shape: Shape, tools: Tools) -> None:
    conv = op("Conv", X, noise(5, 4, 3, 2), auto_pad="SAME_UPPER")
    terms = [
        op("Gemm", view_as_rows(conv), noise(210, 3), noise(3)),
        op("Flatten", conv, axis=2),
        op("Squeeze", op("Unsqueeze", conv, [0, 3]), [0]),
        op("ReduceMean", conv, axes=[2, 3], keepdims=0),
        op("Reshape", conv, [0, 0, -1]),
        op("MatMul", conv, noise(6)),
    ]
    assert_matches(tools, build_model(shape, terms, opset=13), noise(*IMAGE))


def test_shape_arithmetic_stays_only_for_dynamic_shapes(tools: Tools) -> None:
    static = tools.translate(build_model((2, 3, 4), [view_as_rows(X)]))
    assert op_names(static) == ["reshape"]
    dynamic = tools.translate(build_model(("N", 3, 4), [view_as_rows(X)]))
    assert "%arg0: tensor<?x3x4xf32>" in dynamic
    assert op_names(dynamic) == ["shape_of", "gather", "reshape", "concat", "dynamic_reshape"]


def test_tensors_keep_their_names(tools: Tools) -> None:
    gemm = op("Gemm", op("Identity", X), noise(4, 5), noise(5), name="fc")
    same = op("Reshape", op("Identity", gemm), [3, 5], name="same")
    path = tools.save(build_model((3, 4), [same]))
    ir = tools.call("qopt-translate", "--import-onnx", path, "--mlir-print-debuginfo").stdout
    assert re.findall(r'qnn\.name = "(\w+)"', ir) == ["x", "same_0", "fc_0"]
    assert op_names(ir) == ["transpose", "dense"]
    assert 'loc("fc")' in ir


def test_default_attributes_are_left_out(tools: Tools) -> None:
    conv = op("Conv", X, noise(5, 4, 3, 3), strides=[1, 1], dilations=[1, 1], pads=[0] * 4, group=1)
    ir = tools.translate(build_model(IMAGE, [conv]))
    assert "qnn.conv %arg0, %0 channels_first {" in ir


def test_unused_nodes_need_no_support(tools: Tools) -> None:
    model = build_model((2, 3), [op("Relu", X), op("Unheard", X, domain="org.example")])
    del model.graph.output[1]
    assert op_names(tools.translate(model)) == ["relu"]


def test_weights_may_be_infinite(tools: Tools) -> None:
    mask = np.array([0, -np.inf, 0], np.float32)
    assert_matches(tools, build_model((2, 3), [op("Softmax", op("Add", X, mask))]), noise(2, 3))
