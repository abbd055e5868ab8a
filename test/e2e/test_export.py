"""Exported QDQ models, as ONNX's checker and ONNX Runtime see them."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_terms import X, noise
from random_graphs import random_model
from small_networks import encoder, residual_network, sentences
from support import SEEDS, assert_close, oracle, sqnr

IMAGES = {X: noise(32, 3, 12, 12)}
# The network, its calibration data, and data of other sizes.
NETWORKS = {
    "residual": (residual_network(), IMAGES, {X: noise(3, 3, 9, 14)}),
    "encoder": (encoder(), sentences(32, 16), sentences(3, 21)),
}


def export(tools, model, data, *flags):
    path, report = tools.quantize(model, data, *flags, suffix=".onnx")
    onnx.checker.check_model(path, full_check=True)
    return path, report


def count_fused_operators(tools, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tools.path(".onnx"))
    onnxruntime.InferenceSession(path, options)
    return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


@pytest.mark.parametrize("name", NETWORKS)
def test_keeps_its_interface_and_runs_as_int8(tools, name):
    model, calibration, data = NETWORKS[name]
    path, report = export(tools, model, calibration)
    exported = onnx.load(path)
    assert {node.domain for node in exported.graph.node} == {""}
    assert exported.graph.input == model.graph.input
    assert [value.name for value in exported.graph.output] == [model.graph.output[0].name]

    fused = count_fused_operators(tools, path)
    int8 = ["QLinearConv", "QGemm", "QLinearMatMul", "MatMulIntegerToFloat"]
    assert sum(fused[op_type] for op_type in int8) == report["layers"]
    assert not {"Conv", "FusedConv", "Gemm", "MatMul", "FusedMatMul"} & set(fused)

    assert sqnr(oracle(path, data), oracle(model, data)) > 30
    assert sqnr(tools.run(path, data), oracle(path, data)) > 40
    measured = sqnr(oracle(path, calibration), oracle(model, calibration))
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(measured, abs=0.5)


@pytest.mark.parametrize("name", NETWORKS)
def test_symmetric_scheme_follows_tensorrt(tools, name):
    model, calibration, data = NETWORKS[name]
    path, _ = export(tools, model, calibration, "--scheme", "symmetric")
    graph = onnx.load(path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    conversions = [node for node in graph.node if node.op_type.lower().endswith("quantizelinear")]
    assert len(conversions) > 10
    for node in conversions:
        source, scale, zero_point = map(constants.get, node.input)
        assert zero_point.dtype == np.int8
        assert not zero_point.any()
        assert scale.ndim == 0 or (source is not None and node.attribute[0].i == 0)
    assert sqnr(oracle(path, data), oracle(model, data)) > 27
    assert sqnr(tools.run(path, data), oracle(path, data)) > 40


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_gives_the_same_in_onnx_runtime(tools, seed):
    model, batches = random_model(seed + 50)
    path, _ = export(tools, model, {X: np.concatenate(batches)}, *["--slice-step=4"] * (seed % 2))
    data = {X: batches[0]}
    assert sqnr(oracle(path, data), oracle(model, data)) > 20
    assert sqnr(tools.run(path, data), oracle(path, data)) > 30


def test_external_data_and_a_later_export_give_the_same_model(tools):
    model, calibration, data = NETWORKS["encoder"]
    inline, _ = export(tools, model, calibration)
    external, report = export(tools, model, calibration, "--external-data")
    weights = external.with_suffix(".onnx.data")
    assert external.stat().st_size < inline.stat().st_size
    assert report["file_bytes"] == external.stat().st_size + weights.stat().st_size

    saved, _ = tools.quantize(model, calibration)
    tools.call("qopt-translate", "--export-onnx", saved, "-o", translated := tools.path(".onnx"))
    done = tools.call("qopt-quantize", saved, "-o", converted := tools.path(".onnx"))
    assert "already quantized" in done.stdout
    for path in external, translated, converted:
        assert_close(oracle(path, data), oracle(inline, data), rtol=0, atol=0)
