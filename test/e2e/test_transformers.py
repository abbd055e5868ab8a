"""Attention, embeddings and masks in int8."""

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from processors import limit_to, list_int8_kernels
from small_networks import LOWEST, WIDTH, encoder, sentences
from support import TARGETS, oracle, sqnr

CALIBRATION = sentences(32, 16)


@pytest.mark.parametrize("hidden_score", [-1e4, LOWEST, -np.inf])
def test_masks_set_no_range(tools, hidden_score):
    model = encoder(hidden_score)
    quantized, report = tools.quantize(model, CALIBRATION)
    assert (report["layers"], report["int8_layers"]) == (8, 8)
    # Another batch and length than were calibrated.
    data = sentences(3, 21)
    results = [tools.run(quantized, data, "--target", target) for target in TARGETS]
    results.append(tools.run(quantized, data, env=limit_to("AVX2")))
    assert min(sqnr(got, oracle(model, data)) for got in results) > 30


def test_every_product_is_an_int8_kernel_and_the_tables_shrink(tools):
    quantized, report = tools.quantize(encoder(), CALIBRATION)
    assert report["float_weight_bytes"] / report["int8_weight_bytes"] > 3
    profile, done = tools.profile(quantized, sentences(1, 16))
    assert done.stderr == ""
    # Those of the six dense layers, and of attention's two products.
    expected = 8 * 16 * WIDTH**2 + 2 * 16**2 * WIDTH
    assert sum(step["int8_multiply_adds"] for step in profile["steps"]) == expected
    assert not any("ref" in name for name in list_int8_kernels(profile))


def test_an_outlier_channel_costs_little(tools):
    data = sentences(4, 16)
    ratios = []
    for model in encoder(), encoder(outlier=60.0):
        quantized, _ = tools.quantize(model, CALIBRATION, "--table", table := tools.path(".json"))
        ratios.append(sqnr(tools.run(quantized, data), oracle(model, data)))
    assert ratios[1] > ratios[0] - 3

    # The table holds what that takes.
    tools.call(
        "qopt-quantize", tools.save(model), "--table", table, "-o", again := tools.path(".mlir")
    )
    assert sqnr(tools.run(again, data), tools.run(quantized, data)) > 100


def test_long_even_rows_keep_their_weights(tools):
    """One peaked row sets the softmax's range to 1, in which 1/512 rounds to 0."""
    x = noise(2, 4, 512) / 4
    x[0, 0, 0] = 30
    model = build_model(
        [1, 4, 512],
        [op("MatMul", op("Softmax", X), op("Transpose", op("Tanh", X), perm=[0, 2, 1]))],
    )
    quantized, report = tools.quantize(model, {X: x})
    assert report["int8_mac_fraction"] == 1
    assert sqnr(tools.run(quantized, {X: x[1:]}), oracle(model, {X: x[1:]})) > 30


def test_nan_that_the_model_discards_is_no_error(tools):
    """PyTorch's attention zeroes the rows in which every score is hidden."""
    hidden = np.float32([[0], [-np.inf], [0]])
    weights = op("Softmax", op("Add", X, hidden))
    model = build_model(
        [1, 3, 8], [op("MatMul", op("Where", op("IsNaN", weights), 0.0, weights), noise(8, 4))]
    )
    x = noise(8, 3, 8)
    quantized, _ = tools.quantize(model, {X: x})
    assert sqnr(tools.run(quantized, {X: x[:1]}), oracle(model, {X: x[:1]})) > 30
