"""Small uses of every ONNX operator, for the tests and as the fuzzer's seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx_terms import Term, X, noise, op

IMAGE = (2, 4, 7, 6)
SEQUENCE = (2, 5, 6)
END = np.iinfo(np.int64).max


def floats(*values: float) -> Any:
    return np.array(values, np.float32)


def cast(x: Any, name: str) -> Term:
    return op("Cast", x, to=getattr(TensorProto, name))


def size(axis: int, x: Term | str = X) -> Term:
    """One dimension, as a vector."""
    return op("Gather", op("Shape", x), [axis])


def resize(scales: Any = None, sizes: Any = None, roi: Any = None, **attributes: Any) -> Term:
    if "coordinates" in attributes:
        attributes["coordinate_transformation_mode"] = attributes.pop("coordinates")
    return op("Resize", X, roi, scales, sizes, **attributes)


def batch_norm(x: Term | str, channels: int, **attributes: Any) -> Term:
    scale, bias, mean, variance = noise(4, channels)
    return op("BatchNormalization", x, scale, bias, mean, np.abs(variance), **attributes)


def parts(count: int, *inputs: Any, **attributes: Any) -> list[Term]:
    split = op("Split", *inputs, outputs=count, **attributes)
    return [split[i] for i in range(count)]


def top_k(x: Term | str, k: Any, **attributes: Any) -> list[Term]:
    """The values, and their indices."""
    term = op("TopK", x, k, outputs=2, **attributes)
    return [term[0], term[1]]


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


POSITIVE = op("Add", op("Abs", X), 0.01)
WHOLE = cast(op("Mul", X, 4.0), "INT64")
SMALL = cast(op("Mul", X, 4.0), "INT32")
BYTES = cast(op("Mul", op("Abs", X), 60.0), "UINT8")
# From -2 to 1.
INDICES = op("Sub", op("Mod", WHOLE, 4), 2)
ABOVE, BELOW = op("Greater", X, 0.0), op("Less", X, noise(6))
LENGTH = op("Gather", op("Shape", X), 1)
POSITIONS = op("Range", 0, LENGTH, 1)
FUNCTIONS = "Abs Ceil Cos Elu Erf Floor HardSigmoid HardSwish Mish LeakyRelu Neg Round Sin Softplus"
EMPTY = op("Slice", X, [0], [0], [1])

# The input's shape, and a term for each output.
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
            op("Squeeze", op("Reshape", X, [2, 1, 12, 1])),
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
    "functions": (
        SEQUENCE,
        [
            *(op(name, op("Mul", X, 3.0)) for name in FUNCTIONS.split()),
            op("Round", op("Div", cast(WHOLE, "FLOAT"), 2.0)),
            *(op("Sign", x) for x in (X, op("Round", X), WHOLE, SMALL, BYTES)),
            op("Elu", X, alpha=0.3),
            op("HardSigmoid", X, alpha=0.5, beta=0.3),
            op("LeakyRelu", X, alpha=1.5),
            op("Gelu", X),
            op("Gelu", X, approximate="tanh"),
            op("Log", POSITIVE),
            op("Reciprocal", POSITIVE),
            op("PRelu", X, noise(6)),
            *(op("Pow", X, power) for power in (2.0, 3.0, -2.0, 4)),
            op("Pow", POSITIVE, X),
        ],
    ),
    "logic": (
        SEQUENCE,
        [
            *(op(name, ABOVE, BELOW) for name in ("And", "Equal", "Or", "Xor")),
            *(
                op(name, x, y)
                for name in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
                for x, y in [(op("Round", X), 1.0), (WHOLE, -1), (BYTES, np.uint8(130))]
            ),
            op("Not", ABOVE),
            op("IsNaN", op("Sqrt", X)),
            op("Where", ABOVE, X, noise(5, 1)),
            op("Where", np.arange(6) > 2, WHOLE, 7),
            op("Concat", op("Transpose", ABOVE), op("Transpose", BELOW), axis=1),
            op("And", ABOVE, np.arange(60).reshape(SEQUENCE) % 3 > 0),
            op("Gather", np.arange(100) % 3 > 0, WHOLE),
            op("CastLike", ABOVE, X),
            op("Dropout", X, outputs=2)[1],
        ],
    ),
    "integers": (
        SEQUENCE,
        [
            *(op(name, SMALL) for name in ("Abs", "Neg", "Relu")),
            *(op("Mod", WHOLE, [3, -3] * 3, fmod=fmod) for fmod in (0, 1)),
            op("Mod", BYTES, np.uint8(7)),
            op("Div", BYTES, np.uint8(3)),
            op("Clip", BYTES, np.uint8(20), np.uint8(140)),
            op("Pow", WHOLE, 5),
            op("Pow", SMALL, 2.0),
            op("Pad", WHOLE, [0, 1, 0, 0, 0, 2], -3),
            op("MaxPool", BYTES, kernel_shape=[2], pads=[1, 1]),
            *(op(name, SMALL, [1]) for name in ("ReduceMax", "ReduceMin", "ReduceSum")),
            op("ReduceMax", BYTES, [2]),
            op("ReduceMin", ABOVE, [0]),
            op("CumSum", WHOLE, 1),
        ],
    ),
    "reductions": (
        IMAGE,
        [
            *(
                term
                for name in ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
                for term in (op(name, X), op(name, X, [-1, 0], keepdims=0), op(name, X, [1]))
            ),
            op("ArgMax", X),
            op("ArgMax", op("Round", X), axis=-1, keepdims=0),
            op("ArgMax", SMALL, axis=2, select_last_index=1),
            op("CumSum", X, 2),
            op("CumSum", X, -1, exclusive=1),
            op("CumSum", X, np.int32(0), exclusive=1, reverse=1),
        ],
    ),
    "top_k": (
        SEQUENCE,
        [
            *top_k(X, [3]),
            *top_k(X, op("Shape", X, start=1, end=2), axis=1, largest=0),
            *top_k(op("Round", X), [4], axis=-2),
            *top_k(SMALL, [1], axis=0),
            top_k(WHOLE, [2])[1],
        ],
    ),
    "norms": (
        IMAGE,
        [
            op("InstanceNormalization", X, *noise(2, 4), epsilon=0.1),
            op("GroupNormalization", X, *noise(2, 4), num_groups=2),
            op("LayerNormalization", X, noise(6)),
            op("LayerNormalization", op("Add", X, 3.0), *noise(2, 7, 6), axis=2, epsilon=0.1),
            *(op("LayerNormalization", X, *noise(2, 6), outputs=3)[i] for i in (1, 2)),
            op("LogSoftmax", op("Mul", X, 50.0), axis=1),
            op("LRN", X, size=3, alpha=0.5, beta=0.6, bias=2.0),
        ],
    ),
    "gathers": (
        SEQUENCE,
        [
            op("Gather", noise(3, 4), INDICES),
            op("Gather", X, cast(INDICES, "INT32"), axis=-1),
            op("Gather", X, op("Sub", LENGTH, 1), axis=1),
            op("Gather", noise(9, 6), POSITIONS),
            op("GatherElements", X, INDICES, axis=1),
            op("GatherElements", X, [[[0, -1], [2, 2]]], axis=2),
            op("GatherND", X, op("Slice", INDICES, [0], [2], [2])),
            op("GatherND", X, op("Slice", INDICES, [0], [1], [2]), batch_dims=1),
            op("GatherND", X, [[1, -1, 3]]),
        ],
    ),
    "computed_sizes": (
        SEQUENCE,
        [
            op("Size", X),
            op("Range", LENGTH, -3, -2),
            op("Range", 0.5, cast(LENGTH, "FLOAT"), 0.75),
            op("Expand", noise(1, 6), op("Shape", X)),
            op("Expand", X, [3, 1, 1, 1]),
            op("Tile", X, [2, 1, 3]),
            op("Tile", ABOVE, [1, 2, 1]),
            op("Tile", noise(2), size(1)),
            op("Trilu", X),
            op("Trilu", ABOVE, -1, upper=0),
            op("Slice", noise(1, 9), [0], size(1), [1]),
            op("Slice", X, op("Div", size(1), 2), [-END], [1], [-1]),
            op("Pad", X, op("Concat", [0], op("Mod", op("Neg", size(1)), 4), axis=0), None, [1]),
            *parts(2, X, op("Concat", [1], op("Sub", size(1), 1), axis=0), axis=1),
            op("Reshape", X, op("Concat", op("Mul", size(0), size(1)), [2, -1], axis=0)),
            # PyTorch's x.expand(-1, n, -1).
            op(
                "Expand",
                op("ReduceMax", X, [1]),
                op("Where", op("Equal", op("Shape", X), [2, -1, 6]), 1, op("Shape", X)),
            ),
        ],
    ),
    "borders": (
        IMAGE,
        [
            op("Pad", X, amounts, mode=mode)
            for mode in ("edge", "reflect", "wrap")
            for amounts in ([0, 0, 2, 1, 0, 0, 3, 4], [1, 0, -1, 0, 0, 2, 2, 0])
        ],
    ),
    "resize_nearest": (
        IMAGE,
        [
            resize(floats(1, 1, 2, 2), coordinates="asymmetric", nearest_mode="floor"),
            resize(floats(1, 1, 0.6, 1.7)),
            resize(floats(1, 1, 0.5, 1.5), nearest_mode="round_prefer_ceil"),
            resize(sizes=[9, 4], axes=[3, 2], nearest_mode="ceil", coordinates="align_corners"),
            resize(sizes=[5, 9], axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
            resize(sizes=op("Mul", op("Shape", X), [1, 1, 3, 2])),
            # PyTorch's interpolate(recompute_scale_factor=True).
            resize(
                sizes=cast(
                    op("Floor", op("Mul", cast(op("Shape", X), "FLOAT"), floats(1, 1, 1.5, 1.5))),
                    "INT64",
                )
            ),
            op("Resize", BYTES, None, floats(1, 1, 2, 3)),
        ],
    ),
    "resize_smooth": (
        IMAGE,
        [
            *(
                resize(sizes=[2, 4, 11, 4], mode="linear", coordinates=coordinates)
                for coordinates in ("half_pixel", "align_corners", "asymmetric")
            ),
            resize(sizes=[2, 4, 1, 9], mode="linear", coordinates="pytorch_half_pixel"),
            resize(floats(1, 1, 1.7, 0.6), mode="linear", coordinates="half_pixel_symmetric"),
            resize(floats(1, 1, 1.7, 0.6), mode="linear"),
            resize(floats(1, 1, 2, 2), mode="cubic"),
            resize(floats(1, 1, 2, 0.5), mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
            resize(sizes=[2, 4, 3, 2], mode="linear", antialias=1),
            resize(
                sizes=[2, 4, 5, 5],
                roi=floats(0, 0, 0.2, 0.3, 1, 1, 1.3, 0.9),
                mode="linear",
                coordinates="tf_crop_and_resize",
                extrapolation_value=9.0,
            ),
        ],
    ),
    "shuffles": (
        (2, 8, 4, 6),
        [
            op("DepthToSpace", X, blocksize=2),
            op("DepthToSpace", X, blocksize=2, mode="CRD"),
            op("SpaceToDepth", X, blocksize=2),
        ],
    ),
    "conv_transpose": (
        IMAGE,
        [
            op("ConvTranspose", X, noise(4, 3, 2, 2), noise(3), strides=[2, 2]),
            op("ConvTranspose", X, noise(4, 3, 3, 2), pads=[1, 0, 2, 1]),
            op("ConvTranspose", X, noise(4, 1, 4, 4), strides=[2, 2], pads=[1] * 4, group=4),
            op("ConvTranspose", X, noise(4, 3, 3, 3), noise(6), strides=[2, 3], group=2),
            op("ConvTranspose", X, noise(4, 2, 3, 1), strides=[2, 3], output_padding=[1, 2]),
            op("ConvTranspose", X, noise(4, 2, 3, 2), strides=[3, 2], dilations=[2, 2]),
            op("ConvTranspose", X, noise(4, 2, 3, 4), strides=[2, 1], auto_pad="SAME_UPPER"),
            op("ConvTranspose", X, noise(4, 2, 3, 4), strides=[2, 1], auto_pad="SAME_LOWER"),
            op(
                "ConvTranspose",
                op("Reshape", X, IMAGE),
                noise(4, 2, 3, 3),
                strides=[2, 2],
                output_shape=[14, 11],
            ),
            op("ConvTranspose", op("ReduceSum", X, [2], keepdims=0), noise(4, 2, 3), strides=[2]),
            op("ConvTranspose", op("Unsqueeze", X, [2]), noise(4, 2, 2, 2, 2), strides=[2, 1, 2]),
        ],
    ),
    "empty": (
        SEQUENCE,
        [
            op("Sigmoid", EMPTY),
            op("Concat", EMPTY, X, axis=1),
            op("Pad", EMPTY, [0, 1, 0, 0, 1, 0], 2.0),
            op("MatMul", EMPTY, noise(6, 3)),
            op("MatMul", op("Transpose", EMPTY, perm=[0, 2, 1]), EMPTY),
            op("MatMul", op("Transpose", EMPTY, perm=[0, 2, 1]), noise(0, 3)),
            *(op(name, EMPTY, [1]) for name in ("ReduceMax", "ReduceMin", "ReduceSum")),
            op("Softmax", EMPTY),
            op("CumSum", EMPTY, 1),
            op("Gather", noise(3, 2), cast(EMPTY, "INT64")),
            op("Gather", X, np.zeros(0, np.int64)),
            op("Reshape", EMPTY, [3, 0], allowzero=1),
            op("Tile", X, [1, 0, 1]),
            op("Expand", EMPTY, [2, 1, 1, 1]),
            op("Range", LENGTH, 0, 1),
            op("Size", EMPTY),
            *parts(2, X, [0, 6], axis=2),
        ],
    ),
}


def old_forms(opset: int) -> list[Term]:
    """On an IMAGE, the operators that turned attributes into inputs or changed their meaning."""

    def moved(since: int, op_type: str, x: Term | str = X, **arguments: Any) -> Term:
        return op(op_type, x, **arguments) if opset < since else op(op_type, x, *arguments.values())

    terms = [
        moved(10, "Slice", starts=[1], ends=[5], axes=[2]),
        moved(11, "Clip", min=0.0, max=0.5),
        moved(11, "Clip", min=0.0),
        moved(11, "Pad", pads=[0, 0, 1, 2, 0, 0, 3, 4], value=2.0),
        moved(13, "Squeeze", moved(13, "Unsqueeze", axes=[0, 2]), axes=[2]),
        moved(13, "ReduceSum", axes=[1]),
        *(moved(18, f"Reduce{name}", axes=[2, 3]) for name in ("L2", "Max", "Mean", "Min")),
        op("ReduceMean", X, keepdims=0),
        *(parts(2, X, axis=1) if opset < 18 else parts(2, X, axis=1, num_outputs=2)),
        *(parts(2, X, axis=1, split=[1, 3]) if opset < 13 else parts(2, X, [1, 3], axis=1)),
        *(op(name, X) for name in ("Softmax", "LogSoftmax", "ArgMax", "Flatten")),
        op("Softmax", X, axis=2),
        op("Softmax", X, axis=3),
        op("Softmax", op("Reshape", X, op("Shape", X)), axis=2),
        op("Dropout", X, outputs=2),
        op("PRelu", X, noise(4, 1, 1)),
        op("Gemm", op("Flatten", X), noise(168, 3), noise(3)),
        op("AveragePool", X, kernel_shape=[3, 3], pads=[1] * 4),
        op("ConvTranspose", X, noise(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
        op("DepthToSpace", X, blocksize=2),
        batch_norm(X, 4),
    ]
    for mode in "nearest", "linear":
        if opset < 9:
            terms.append(op("Upsample", X, scales=[1.0, 1.0, 2.0, 1.5], mode=mode))
        elif opset < 11:
            name = "Upsample" if opset < 10 else "Resize"
            terms.append(op(name, X, floats(1, 1, 2, 1.5), mode=mode))
        else:
            terms.append(op("Resize", X, floats(), floats(), [2, 4, 9, 9], mode=mode))
    if opset == 9:
        # PyTorch's interpolate(size=...).
        ratios = op("Div", floats(2, 4, 14, 18), cast(op("Shape", X), "FLOAT"))
        terms.append(op("Upsample", X, ratios))
    if opset == 10:
        terms.append(op("Resize", X, floats(1, 1, 0.6, 0.5)))
    if opset == 11:
        # TensorFlow's resize_nearest_neighbor(half_pixel_centers=True).
        mode = "tf_half_pixel_for_nn"
        terms.append(
            resize(floats(1, 1, 1.5, 2), None, floats(), coordinates=mode, nearest_mode="floor")
        )
    if opset >= 23:
        terms.append(op("RMSNormalization", X, noise(7, 6), axis=-2))
    return terms
