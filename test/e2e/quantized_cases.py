"""Small uses of the ONNX operators on quantized tensors, for tests and as the fuzzer's seeds."""

from typing import Any

import numpy as np
from onnx import TensorProto
from onnx_terms import Term, X, noise, op

IMAGE = (2, 8, 7, 6)
SEQUENCE = (2, 5, 40)


def integers(dtype: Any, *shape: int) -> Any:
    """They span the type, so pairs of their products overflow 16 bits."""
    limits = np.iinfo(dtype)
    rng = np.random.default_rng(shape)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(count: int) -> Any:
    return np.linspace(0.002, 0.004, count, dtype=np.float32)


def microsoft(op_type: str, *inputs: Any, **attributes: Any) -> Term:
    return op(op_type, *inputs, domain="com.microsoft", **attributes)


def operand(scale: float, zero_point: Any, x: Any = X) -> tuple[Any, ...]:
    """The integers, scale and zero point."""
    return op("QuantizeLinear", x, scale, zero_point), scale, zero_point


def layers(dtype: Any, zero: int) -> list[Term]:
    x, y = operand(0.02, dtype(zero)), (0.05, dtype(zero + 9))
    bias = integers(np.int16, 6).astype(np.int32)
    filters = [
        (integers(np.int8, 6, 8, 3, 3), 0.003, np.int8(0)),
        (integers(np.int8, 6, 8, 3, 3), scales(6), np.zeros(6, np.int8)),
        (integers(dtype, 6, 8, 3, 3), 0.003, dtype(zero + 5)),
    ]
    depthwise = (integers(dtype, 8, 1, 3, 3), scales(8), np.full(8, zero, dtype))
    return [
        *(op("QLinearConv", *x, *w, *y, bias, pads=[1, 0, 2, 1]) for w in filters),
        op("QLinearConv", *x, *depthwise, *y, group=8, strides=[2, 2], auto_pad="SAME_UPPER"),
    ]


def products(dtype: Any, zero: int) -> list[Term]:
    x, y = operand(0.02, dtype(zero)), (0.05, dtype(zero + 9))
    rows = operand(0.02, dtype(zero), op("Flatten", X, axis=2))
    columns = op("Transpose", X, perm=[0, 2, 1])
    bias = integers(np.int16, 6).astype(np.int32)
    filters = (integers(np.int8, 6, 40), scales(6), np.zeros(6, np.int8))
    return [
        op("QLinearMatMul", *x, integers(np.int8, 40, 6), scales(6), np.zeros(6, np.int8), *y),
        op("QLinearMatMul", *x, integers(dtype, 40, 6), scales(6), integers(dtype, 6), *y),
        op("QLinearMatMul", *x, *operand(0.015, np.int8(3), columns), 0.4, dtype(zero)),
        op("QLinearMatMul", *x, *operand(0.015, dtype(zero - 8), columns), 0.4, dtype(zero)),
        microsoft("QGemm", *rows, *filters, bias, *y, transB=1),
        microsoft("QGemm", *rows, integers(dtype, 40, 6), 0.003, dtype(zero), bias, alpha=0.5),
    ]


def others(dtype: Any, zero: int) -> list[Term]:
    x, y = operand(0.02, dtype(zero)), (0.0317, dtype(zero + 9))
    other = operand(0.0113, dtype(zero - 20), op("Sin", X))
    unit = (1 / 256, dtype(np.iinfo(dtype).min))
    return [
        microsoft("QLinearAdd", *x, *other, *y),
        microsoft("QLinearAdd", *x, integers(dtype, 8, 1, 1), 0.01, dtype(zero), *y),
        microsoft("QLinearMul", *x, *other, *y),
        microsoft("QLinearConcat", *y, *x, *other, axis=1),
        microsoft("QLinearLeakyRelu", *x, *y, alpha=0.1),
        microsoft("QLinearSigmoid", *x, *unit),
        *(microsoft("QLinearSoftmax", *x, *unit, axis=2, opset=opset) for opset in (11, 13)),
        microsoft("QLinearWhere", op("Less", X, 0.0), *x, *other, *y),
        microsoft("QLinearAveragePool", *x, *y, kernel_shape=[3, 3], pads=[1] * 4),
        microsoft("QLinearAveragePool", *x, *y, kernel_shape=[2, 2], channels_last=1),
        *(microsoft("QLinearGlobalAveragePool", *x, *y, channels_last=last) for last in (0, 1)),
    ]


def conversions() -> list[Term]:
    # Every other value is a tie, and both ends saturate.
    ties = op("Mul", op("Round", op("Mul", X, 300.0)), 0.125)
    per_axis = (scales(5) * 10, integers(np.uint8, 5))
    blocks = (np.abs(noise(2, 5, 3)) / 50, integers(np.int8, 2, 5, 3))
    dynamic = op("DynamicQuantizeLinear", X, outputs=3)
    return [
        op("QuantizeLinear", ties, 0.25),
        op("QuantizeLinear", ties, 0.25, output_dtype=TensorProto.INT8),
        *(op("QuantizeLinear", ties, 0.25, t(7)) for t in (np.uint8, np.int8, np.int16, np.uint16)),
        op("QuantizeLinear", op("Mul", X, 1e30), 0.25, np.int8(-3)),
        op("DequantizeLinear", op("QuantizeLinear", X, *per_axis), *per_axis),
        op("QuantizeLinear", X, *blocks, axis=2, block_size=16),
        op("Mul", X, op("DequantizeLinear", integers(np.int32, 40), 1e-9)),
        microsoft("DequantizeLinear", microsoft("QuantizeLinear", X, *per_axis), *per_axis),
        *(dynamic[i] for i in range(3)),
        op("DynamicQuantizeLinear", op("Mul", X, 0.0), outputs=3),
    ]


def integer_products() -> list[Term]:
    x = operand(0.02, np.uint8(120))[0]
    dynamic = op("DynamicQuantizeLinear", X, outputs=3)
    signed, unsigned = integers(np.int8, 40, 6), integers(np.uint8, 40, 6)
    return [
        op("MatMulInteger", x, signed),
        op("MatMulInteger", x, unsigned, np.uint8(120), integers(np.uint8, 6)),
        op("MatMulInteger", x, op("Transpose", x, perm=[0, 2, 1]), np.uint8(3), np.uint8(255)),
        op("MatMulInteger", dynamic, signed, dynamic[2], np.zeros(6, np.int8)),
        op("MatMulInteger", dynamic, unsigned, dynamic[2], np.uint8(131)),
        op("MatMulInteger", dynamic, op("Transpose", dynamic, perm=[0, 2, 1]), *[dynamic[2]] * 2),
    ]


def integer_layers() -> list[Term]:
    x = operand(0.02, np.uint8(120))[0]
    dynamic = op("DynamicQuantizeLinear", X, outputs=3)
    weights, grouped = integers(np.uint8, 6, 8, 3, 3), integers(np.uint8, 8, 4, 3, 3)
    return [
        op("ConvInteger", x, weights),
        op("ConvInteger", x, weights, np.uint8(120), np.uint8(128), pads=[1, 1, 1, 1]),
        op("ConvInteger", dynamic, weights, dynamic[2], np.uint8(99), pads=[1, 0, 2, 1]),
        op("ConvInteger", dynamic, grouped, dynamic[2], np.uint8(128), group=2, strides=[2, 2]),
    ]


QUANTIZED = {
    "conversions": (SEQUENCE, conversions()),
    "integer_layers": (IMAGE, integer_layers()),
    "integer_products": (SEQUENCE, integer_products()),
    **{
        f"{build.__name__}_{dtype.__name__}": (shape, build(dtype, zero))
        for build, shape in [(layers, IMAGE), (products, SEQUENCE), (others, IMAGE)]
        for dtype, zero in [(np.uint8, 120), (np.int8, -7)]
    },
}
