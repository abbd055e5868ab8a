"""Models on which a naive quantizer loses everything."""

import numpy as np
import onnx
import pytest
from onnx_terms import X, build_model, noise, op
from processors import limit_to
from support import TARGETS, oracle, sqnr

CHANNELS = 8
IMAGES = noise(6, CHANNELS, 6, 6)
WEIGHTS, BIAS = noise(CHANNELS, CHANNELS, 3, 3) / 8, noise(CHANNELS)
POINTWISE = noise(CHANNELS, CHANNELS, 1, 1) / 3


def conv(x, weights=WEIGHTS, bias=BIAS):
    pads = [0 if weights is POINTWISE else 1] * 4
    return op("Conv", x, weights, bias, pads=pads)


def head(x):
    """A last layer, so that `x` is wanted in 8 bits."""
    return conv(x, POINTWISE, None)


def per_filter(*factors):
    return WEIGHTS * np.resize(np.float32(factors), (CHANNELS, 1, 1, 1))


def tiny_weights():
    layers = [conv(X, per_filter(*k)) for k in ([1e-7], [1e-12, 1], [1e-30, 1e-42, 1])]
    return [*layers, *map(head, layers), head(conv(op("Mul", X, 1e-9)))]


def pruned_filters():
    layers = [conv(X, per_filter(0, 1)), conv(X, per_filter(0)), conv(X, per_filter(1, 0), None)]
    return [layers[0], *[head(op("Relu", layer)) for layer in layers]]


def extreme_scales():
    return [head(op("Relu", conv(X, per_filter(k), BIAS * np.float32(k)))) for k in (1e-12, 1e12)]


def shared_weights_and_bias():
    weights, bias = op("Identity", WEIGHTS), op("Identity", BIAS)
    statistics = [np.abs(row) + 0.5 for row in noise(4, CHANNELS)]
    normalized = op("BatchNormalization", conv(X, weights, bias), *statistics)
    larger = conv(op("Mul", X, 100.0), weights, bias)
    return [conv(op("Relu", normalized), weights, bias), larger, conv(X, weights, bias)]


def relu_with_a_second_consumer():
    y = conv(X)
    relu = op("Relu", y)
    return [head(relu), head(y), head(op("Add", y, relu)), head(op("Sigmoid", relu))]


def intermediate_outputs():
    y = conv(X)
    relu = op("Relu", y)
    total = op("Add", conv(relu), relu)
    pooled = op("MaxPool", total, kernel_shape=[2, 2])
    return [y, relu, total, pooled, head(pooled), op("Identity", X)]


def constant_activations():
    dead = op("Relu", conv(X, WEIGHTS, BIAS - 100))
    constant = op("Add", op("Mul", X, 0.0), -3.0)
    negative = op("Clip", conv(X), -5.0, -1.0)
    residual = op("Add", op("Mul", conv(X), 1e-3), dead)
    return [conv(dead), conv(constant), conv(negative), head(residual), head(op("Add", dead, X))]


def joined_with_zeros():
    small = conv(X, per_filter(1e-4), None)
    dead = op("Relu", conv(X, WEIGHTS, BIAS - 100))
    joined = op("Concat", small, dead, axis=1)
    return [op("Conv", joined, noise(4, 2 * CHANNELS, 1, 1)), head(op("Add", small, dead))]


def pads_outside_the_range():
    relu = op("Relu", conv(X))
    amounts = [0, 0, 1, 1, 0, 0, 1, 1]
    lowest = op("Pad", relu, amounts, -np.inf)
    pooled = op("MaxPool", lowest, kernel_shape=[3, 3])
    return [head(op("Pad", relu, amounts, -4.0)), head(pooled), head(op("Clip", relu, 20.0, 30.0))]


def masked_attention():
    tokens = op("Transpose", op("Reshape", X, [0, CHANNELS, 36]), perm=[0, 2, 1])
    queries, keys, values = (op("MatMul", tokens, w / 4) for w in noise(3, CHANNELS, CHANNELS))
    products = op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1]))
    learned = op("MatMul", tokens, noise(CHANNELS, 36) / 4)
    causal = np.triu(np.ones((36, 36), bool), 1)

    def attend(scores, hidden, fill):
        masked = op("Add", scores, np.where(hidden, fill, 0).astype(np.float32))
        return op("MatMul", op("MatMul", op("Softmax", masked), values), noise(CHANNELS, 4))

    lowest = np.finfo(np.float32).min
    masks = [(causal, -1e4), (causal, -np.inf), (causal[20], -1e9), (causal[20], lowest)]
    return [attend(products, causal, -np.inf), *[attend(learned, *mask) for mask in masks]]


def pools_that_overhang():
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    relu = op("Relu", conv(X))
    return [head(op("AveragePool", relu, count_include_pad=n, **window)) for n in (0, 1)]


def uneven_pads_far_from_the_zero_point():
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 2, 1, 1]}
    return [head(op("Conv", op("Add", X, shift), WEIGHTS, BIAS, **window)) for shift in (2.0, -2.0)]


def scaled_gemm():
    rows = op("Flatten", op("GlobalMaxPool", conv(X)))
    weights = noise(CHANNELS, CHANNELS)
    return [op("Gemm", rows, weights, BIAS, alpha=0.3, beta=-4.0, transB=n) for n in (0, 1)]


def small_part_of_a_large_tensor():
    joined = op("Concat", conv(X, per_filter(500)), conv(X), axis=1)
    parts = op("Split", joined, axis=1, num_outputs=2, outputs=2)
    return [head(parts[0]), head(parts[1])]


def mask_before_a_layer():
    hidden = noise(6, 6) > 0
    masks = [np.where(hidden, fill, 0).astype(np.float32) for fill in (-1e4, -np.inf)]
    computed = [op("Add", op("Mul", X, 0.0), mask) for mask in masks]
    return [head(op("Relu", op("Add", conv(X), mask))) for mask in masks + computed]


def upsampling_decoder():
    low = op("Relu", op("Conv", X, WEIGHTS, BIAS, strides=[2, 2], pads=[1] * 4))
    twice = np.float32([1, 1, 2, 2])
    ups = [op("Resize", low, None, twice, mode=mode) for mode in ("nearest", "linear")]
    ups.append(op("ConvTranspose", low, noise(CHANNELS, CHANNELS, 2, 2) / 3, BIAS, strides=[2, 2]))
    return [head(op("Add", up, X)) for up in ups]


def mobile_block():
    expanded = op("HardSwish", head(X))
    depthwise = op("Conv", expanded, noise(CHANNELS, 1, 3, 3), group=CHANNELS, pads=[1] * 4)
    gate = op("HardSigmoid", head(op("ReduceMean", depthwise, [2, 3])))
    return [head(op("Mul", depthwise, gate)), head(op("Mul", depthwise, op("Sigmoid", depthwise)))]


@pytest.mark.parametrize(
    "outputs",
    [
        tiny_weights,
        pruned_filters,
        extreme_scales,
        shared_weights_and_bias,
        relu_with_a_second_consumer,
        intermediate_outputs,
        constant_activations,
        joined_with_zeros,
        pads_outside_the_range,
        masked_attention,
        pools_that_overhang,
        uneven_pads_far_from_the_zero_point,
        scaled_gemm,
        small_part_of_a_large_tensor,
        mask_before_a_layer,
        upsampling_decoder,
        mobile_block,
    ],
)
def test_stays_accurate(tools, outputs):
    model, data = build_model(["N", *IMAGES.shape[1:]], outputs()), {X: IMAGES}
    quantized, report = tools.quantize(model, data)
    assert report["int8_layers"] >= 2
    expected = oracle(model, data)
    results = [tools.run(quantized, data, "--target", target) for target in TARGETS]
    results.append(tools.run(quantized, data, env=limit_to("AVX2")))
    tools.call("qopt-translate", "--export-onnx", quantized, "-o", exported := tools.path(".onnx"))
    results.append(oracle(exported, data))
    for got in results:
        ratios = {name: sqnr(got, {name: want}) for name, want in expected.items()}
        assert {name: ratio for name, ratio in ratios.items() if not ratio > 28} == {}


def test_detection_head_keeps_small_scores_beside_large_boxes(tools):
    features = op("Relu", conv(X))
    boxes, scores = conv(features, per_filter(500)), op("Sigmoid", conv(features))
    offsets = conv(features, per_filter(0.01), None)
    rows = [op("Reshape", part, [0, CHANNELS, -1]) for part in (boxes, scores, offsets)]
    joined = op("Transpose", op("Concat", *rows, axis=1), perm=[0, 2, 1])
    model, data = build_model(["N", *IMAGES.shape[1:]], [joined]), {X: IMAGES}
    quantized, report = tools.quantize(model, data)
    assert report["int8_mac_fraction"] == 1

    def by_part(outputs):
        return dict(enumerate(np.split(*outputs.values(), 3, axis=2)))

    assert sqnr(by_part(tools.run(quantized, data)), by_part(oracle(model, data))) > 28


def test_old_model_with_listed_and_external_weights(tools):
    model = build_model([1, *IMAGES.shape[1:]], [head(op("Clip", conv(X), 0.0, 6.0))], opset=11)
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in model.graph.initializer
    )
    expected = oracle(model, {X: IMAGES[:1]})
    path = tools.path(".onnx")
    onnx.save(model, path, save_as_external_data=True, size_threshold=200)
    quantized, report = tools.quantize(path, {X: IMAGES})
    assert report["int8_mac_fraction"] == 1
    assert sqnr(tools.run(quantized, {X: IMAGES[:1]}), expected) > 30
