"""Every ONNX operator that qopt imports gives what ONNX Runtime gives."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx_terms import Shape, Term, X, build_model, noise, op
from support import Tools, assert_close, oracle

IMAGE = (2, 4, 7, 6)
END = np.iinfo(np.int64).max


def assert_matches(
    tools: Tools, model: onnx.ModelProto | Path, x: NDArray[Any], tolerance: float = 1e-4
) -> None:
    assert_close(tools.run(model, {X: x}), oracle(model, {X: x}), tolerance, tolerance)


def op_names(ir: str) -> list[str]:
    return [name for name in re.findall(r"= qnn\.(\w+)", ir) if name != "constant"]


def batch_norm(x: Term | str, channels: int, **attributes: Any) -> Term:
    scale, bias, mean, variance = noise(4, channels)
    return op("BatchNormalization", x, scale, bias, mean, np.abs(variance), **attributes)


def parts(count: int, *inputs: Any, **attributes: Any) -> list[Term]:
    split = op("Split", *inputs, outputs=count, **attributes)
    return [split[i] for i in range(count)]


def view_as_rows(x: Term | str) -> Term:
    """PyTorch's x.view(x.size(0), -1)."""
    batch = op("Unsqueeze", op("Gather", op("Shape", x), 0), [0])
    return op("Reshape", x, op("Concat", batch, [-1], axis=0))


def pytorch_pad(x: Term | str, amounts: list[int]) -> Term:
    """PyTorch's F.pad for rank 4, whose amounts are pairs from the last axis on."""
    zero = numpy_helper.from_array(np.zeros(1, np.int64))
    zeros = op("ConstantOfShape", [8 - len(amounts)], value=zero)
    pairs = op("Reshape", op("Concat", amounts, zeros, axis=0), [-1, 2])
    by_side = op("Transpose", op("Slice", pairs, [-1], [-END], [0], [-1]))
    return op("Pad", x, op("Cast", op("Reshape", by_side, [-1]), to=TensorProto.INT64))


def pools(op_type: str, **attributes: Any) -> list[Term]:
    variants: list[dict[str, Any]] = [
        {"kernel_shape": [2, 3]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 2, 1]},
        {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [0, 1, 0, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "dilations": [2, 3], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"kernel_shape": [3, 3], "strides": [2, 2], "auto_pad": "VALID"},
    ]
    return [op(op_type, X, **variant, **attributes) for variant in variants]


# Each term is an output of the case's model, since starting the compiler takes most of the time.
OPERATORS: dict[str, tuple[Sequence[int], list[Term]]] = {
    "conv": (
        IMAGE,
        [
            op("Conv", X, noise(5, 4, 3, 3), noise(5), kernel_shape=[3, 3]),
            op("Conv", X, noise(5, 4, 3, 2), strides=[2, 1], dilations=[1, 2], pads=[0, 1, 2, 3]),
            op("Conv", X, noise(6, 2, 3, 3), noise(6), group=2),
            op("Conv", X, noise(4, 1, 3, 3), group=4, pads=[1, 1, 1, 1]),
            op("Conv", X, noise(5, 4, 2, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
            op("Conv", X, noise(5, 4, 2, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
            op("Conv", X, noise(5, 4, 3, 3), auto_pad="VALID"),
        ],
    ),
    "windows_1d": (
        (2, 3, 9),
        [
            op("Conv", X, noise(4, 3, 3), noise(4), strides=[2], pads=[1, 2]),
            op("MaxPool", X, kernel_shape=[3], strides=[2]),
            op("AveragePool", X, kernel_shape=[3], pads=[1, 1]),
            op("GlobalAveragePool", X),
        ],
    ),
    "windows_3d": (
        (1, 2, 4, 5, 6),
        [
            op("Conv", X, noise(3, 2, 2, 3, 2), strides=[1, 2, 1], pads=[0, 1, 0, 1, 1, 0]),
            op("MaxPool", X, kernel_shape=[2, 2, 3]),
            op("AveragePool", X, kernel_shape=[2, 2, 3]),
            op("GlobalMaxPool", X),
        ],
    ),
    "max_pool": (IMAGE, [*pools("MaxPool"), op("MaxPool", X, kernel_shape=[2, 2], outputs=2)]),
    "average_pool": (IMAGE, pools("AveragePool")),
    "average_pool_counting_pads": (IMAGE, pools("AveragePool", count_include_pad=1)),
    "global_pools": (
        IMAGE,
        [
            op("GlobalAveragePool", X),
            op("GlobalMaxPool", X),
            op("ReduceMean", X, [-1, -2]),
            op("ReduceMean", X, [2, 3], keepdims=0),
            op("ReduceMax", X, [2, 3], keepdims=0),
            op("ReduceMax", X, noop_with_empty_axes=1),
        ],
    ),
    "gemm": (
        (3, 4),
        [
            op("Gemm", X, noise(4, 5)),
            op("Gemm", X, noise(5, 4), noise(5), transB=1, alpha=0.5, beta=-2.0),
            op("Gemm", X, noise(3, 5), noise(1, 5), transA=1),
            op("Gemm", X, noise(4, 3), noise(3, 1), beta=0.5),
            op("Gemm", X, noise(4, 5), noise(3, 5)),
            op("Gemm", X, noise(4, 5), 1.5),
            op("Gemm", X, X, transB=1, alpha=2.0),
        ],
    ),
    "matmul": (
        (2, 3, 4),
        [
            op("MatMul", X, noise(4, 5)),
            op("MatMul", X, noise(5, 1, 4, 2)),
            op("MatMul", noise(5, 3), X),
            op("MatMul", X, noise(4)),
            op("MatMul", noise(3), X),
            op("MatMul", op("Reshape", X, [-1]), noise(24)),
        ],
    ),
    "normalization": (
        IMAGE,
        [
            batch_norm(X, 4),
            batch_norm(op("Flatten", X), 168, epsilon=0.1),
            op("Softmax", X),
            op("Softmax", X, axis=1),
        ],
    ),
    "arithmetic": (
        IMAGE,
        [
            op("Add", X, noise(4, 1, 1)),
            op("Sub", noise(6), X),
            op("Mul", X, X),
            op("Div", X, 3.0),
            op("Sum", X, noise(7, 1), X),
            op("Sum", X),
            op("Max", X, noise(6), 0.5),
            op("Min", X, noise(3, 1, 1, 1, 1)),
        ],
    ),
    "activations": (
        IMAGE,
        [
            *(op(name, X) for name in ("Relu", "Exp", "Tanh", "Sigmoid", "Identity", "Clip")),
            op("Sqrt", op("Exp", X)),
            op("Clip", X, -0.5, 0.25),
            op("Clip", X, None, 0.25),
            op("Clip", X, 0.5, 0.25),
            op("Clip", X, op("Sqrt", 0.25)),
            op("Dropout", X, 0.5, False, outputs=2),
        ],
    ),
    "cast": (
        (5, 6),
        [
            op("Cast", op("Cast", op("Mul", op("Relu", X), 50.3), to=to), to=TensorProto.FLOAT)
            for to in (TensorProto.INT32, TensorProto.UINT8, TensorProto.BOOL, TensorProto.DOUBLE)
        ],
    ),
    "pad": (
        IMAGE,
        [
            op("Pad", X, [0, 1, 2, 0, 1, 0, 0, 3]),
            op("Pad", X, [1, 2, 0, 1], 1.5, [-1, 1]),
            op("Pad", X, [0, -1, 2, -2, 0, 1, -3, -1], -1.0),
            pytorch_pad(X, [1, 2, 0, 3]),
        ],
    ),
    "parts": (
        IMAGE,
        [
            op("Concat", X, noise(2, 4, 7, 1), X, axis=-1),
            op("Slice", X, [1, 1], [2, END]),
            op("Slice", X, [-1, 1], [-END, 100], [2, -1], [-2, 3]),
            op("Gather", X, [[0, -1], [2, 2]], axis=2),
            op("Gather", X, 1),
            *parts(2, X, [1, 3], axis=1),
            *parts(3, X, axis=2, num_outputs=3),
        ],
    ),
    "reshapes": (
        (2, 1, 3, 1, 4),
        [
            op("Reshape", X, [0, -1, 2]),
            *(op("Flatten", X, axis=axis) for axis in (0, 3, 5, -1)),
            op("Squeeze", X),
            op("Squeeze", X, [-2]),
            op("Unsqueeze", X, [-1, 1]),
            op("Transpose", X),
            op("Transpose", X, perm=[2, 0, 4, 1, 3]),
            view_as_rows(X),
        ],
    ),
    "constants": (
        (2, 3),
        [
            op("Add", X, op("Constant", value=numpy_helper.from_array(noise(3)))),
            op("Add", X, op("Constant", value_float=2.0)),
            op("Add", X, op("Constant", value_floats=[1.0, 2.0, 3.0])),
            op("Reshape", X, op("Constant", value_ints=[3, 2])),
            op("Gather", X, op("Constant", value_int=1)),
            op("ConstantOfShape", op("Shape", X, start=-1)),
            op("ConstantOfShape", op("Shape", X), value=numpy_helper.from_array(noise(1))),
            op("Cast", op("Shape", X, end=1), to=TensorProto.FLOAT),
        ],
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name: str, tools: Tools) -> None:
    shape, terms = OPERATORS[name]
    assert_matches(tools, build_model(shape, terms), noise(*shape))


@pytest.mark.parametrize("opset", [7, 9, 12, 17, 22])
def test_opsets(opset: int, tools: Tools) -> None:
    """These operators turned attributes into inputs, or changed their meaning."""

    def moved(since: int, op_type: str, x: Term | str = X, **arguments: Any) -> Term:
        return op(op_type, x, **arguments) if opset < since else op(op_type, x, *arguments.values())

    terms = [
        moved(10, "Slice", starts=[1], ends=[5], axes=[2]),
        moved(11, "Clip", min=0.0, max=0.5),
        moved(11, "Pad", pads=[0, 0, 1, 2, 0, 0, 3, 4], value=2.0),
        moved(13, "Squeeze", moved(13, "Unsqueeze", axes=[0, 2]), axes=[2]),
        moved(18, "ReduceMean", axes=[2, 3]),
        *(parts(2, X, axis=1) if opset < 18 else parts(2, X, axis=1, num_outputs=2)),
        op("Softmax", X),
        op("Softmax", X, axis=2),
        op("Softmax", X, axis=3),
        op("Dropout", X, outputs=2),
        batch_norm(X, 4),
    ]
    assert_matches(tools, build_model(IMAGE, terms, opset), noise(*IMAGE))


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
