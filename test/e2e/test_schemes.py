"""MXNet's fused convolution, against its formulas in NumPy."""

import re

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from support import TARGETS

CHANNELS = 8


def fit(values):
    """The step and the stored range for a tensor."""
    peak = np.abs(values).max()
    return (peak / 255.5, 0, 255) if values.min() >= 0 else (peak / 127.5, -128, 127)


def quantize(values, step, low, high):
    return np.clip(np.rint(values / step), low, high)


def int8_layer(stored, step, weights, bias):
    """The real value of the accumulator of a 1x1 convolution."""
    steps = np.abs(weights).max(axis=1) / np.float32(127.5)
    products = np.einsum("nchw,oc->nohw", stored, quantize(weights, steps[:, None], -128, 127))
    return (products + np.rint(bias / (step * steps))[:, None, None]) * step * steps[:, None, None]


@pytest.mark.parametrize("signed", [False, True])
def test_conv_batch_norm_sum_and_relu_are_one_kernel(tools, signed):
    x = noise(4, CHANNELS, 5, 5) if signed else np.abs(noise(4, CHANNELS, 5, 5))
    # A peak that is positive saturates, so no tie decides a weight.
    weights = np.clip(noise(CHANNELS, CHANNELS), -1, 1) + 2 * np.eye(CHANNELS, dtype=np.float32)
    gamma, beta, mean, variance = np.abs(noise(4, CHANNELS)) + np.float32(0.5)
    identity = np.eye(CHANNELS, dtype=np.float32)
    conv = op("Conv", X, weights[..., None, None])
    block = op("Relu", op("Add", op("BatchNormalization", conv, gamma, beta, mean, variance), X))
    model = build_model(x.shape, [op("Conv", block, identity[..., None, None], name="y")])
    quantized, _ = tools.quantize(model, {X: x}, "--scheme", "mxnet", suffix=".mlir")

    k = gamma / np.sqrt(variance + np.float32(1e-5))
    folded, bias = weights * k[:, None], beta - k * mean
    exact = np.maximum(np.einsum("nchw,oc->nohw", x, folded) + bias[:, None, None] + x, 0)
    stored, step = quantize(x, *fit(x)), fit(x)[0]
    total = quantize(int8_layer(stored, step, folded, bias) + stored * step, *fit(exact))
    expected = int8_layer(total, fit(exact)[0], identity, 0 * bias)
    for target in TARGETS:
        errors = np.abs(tools.run(quantized, {X: x}, "--target", target)["y_0"] - expected)
        assert errors.max() < 1.01 * fit(exact)[0]
        assert np.mean(errors > 1e-4) < 0.01

    stored_as = re.findall(r"qnn\.quantize .* to .*uniform<(\w+):", quantized.read_text())
    assert stored_as == ["i8" if signed else "u8"]
    flags = ["--canonicalize", "--qopt-lower-to-linalg", "--qopt-match-kernels"]
    first, _ = [line for line in tools.opt(quantized, *flags).splitlines() if "kernel.conv" in line]
    assert "sum_scale" in first
