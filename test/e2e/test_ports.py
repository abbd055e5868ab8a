"""--outputs, and samples that differ in shape."""

import json

import numpy as np
import onnx
import pytest
from onnx_terms import X, build_model, noise, op
from small_networks import encoder, residual_network, sentences
from support import assert_close, oracle, sqnr

IMAGES = {X: noise(8, 3, 10, 10)}
STAGES = ["stage1_0", "stage2_0"]


def returning(model, names):
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return model


@pytest.mark.parametrize(
    ("flag", "names"),
    [("stage2_0,stage1_0", STAGES[::-1]), ("+stage1_0,stage2_0", ["logits_0", *STAGES])],
)
def test_outputs_cut_or_extend_a_graph(tools, flag, names):
    expected = oracle(returning(residual_network(), names), IMAGES)
    for model in residual_network(), tools.translate(residual_network()):
        got = tools.run(model, IMAGES, "--outputs", flag)
        assert list(got) == names
        assert_close(got, expected)
    exported, _ = tools.quantize(residual_network(), IMAGES, "--outputs", flag, suffix=".onnx")
    assert list(oracle(exported, IMAGES)) == names
    assert sqnr(oracle(exported, IMAGES), expected) > 30


def test_outputs_cut_off_unsupported_post_processing(tools):
    boxes = op("Conv", X, noise(4, 3, 1, 1), name="boxes")
    model = build_model([1, 3, 10, 10], [op("Det", op("Add", boxes, "threshold"))])
    model.graph.input.append(onnx.helper.make_tensor_value_info("threshold", 1, []))
    quantized, report = tools.quantize(model, IMAGES, "--outputs", "boxes_0")
    assert report["int8_mac_fraction"] == 1
    assert tools.run(quantized, IMAGES)["boxes_0"].shape == (8, 4, 10, 10)


def test_samples_of_different_lengths(tools):
    model, folder = encoder(), tools.path("")
    folder.mkdir()
    samples = {f"s{i}": sentences(2, length) for i, length in enumerate([9, 20, 9, 14])}
    for name, sample in samples.items():
        np.savez(folder / name, **sample)
    quantized, _ = tools.quantize(model, folder, "--table", table := tools.path(".json"))
    expected = {f"states_0/{name}": oracle(model, x)["states_0"] for name, x in samples.items()}
    got = tools.run(quantized, folder)
    assert list(got) == list(expected)
    assert sqnr(got, expected) > 30

    states = np.concatenate([values.ravel() for values in expected.values()])
    extremes = {"min": states.min(), "max": states.max()}
    assert json.loads(table.read_text())["tensors"]["states_0"] == pytest.approx(extremes, rel=1e-4)
