"""LSTM, GRU and RNN layers in int8, at any length, and exported."""

import numpy as np
import onnx
import pytest
from further_cases import recurrent
from onnx import shape_inference
from onnx_terms import X, build_untyped, noise, op, results
from onnxruntime.quantization import quantize_dynamic
from processors import limit_to
from support import SEEDS, assert_close, oracle, sqnr

import qopt

KINDS = {
    "LSTM": {"directions": 2},
    "GRU": {},
    "GRU ": {"linear_before_reset": 1, "directions": 2},
    "RNN": {},
}


def network(kind, hidden=37):
    layer = recurrent(kind.strip(), X, 24, hidden, **KINDS[kind])
    return build_untyped(["time", "batch", 24], results(layer))


def samples(tools):
    (folder := tools.path("")).mkdir()
    for length in range(9, 17):
        np.savez(folder / f"{length}.npz", x=noise(length, 3, 24))
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_both_products_are_int8(tools, kind):
    model, data = network(kind), {X: noise(12, 5, 24)}
    quantized, report = tools.quantize(model, samples(tools), suffix=".mlir")
    assert report["int8_mac_fraction"] == 1
    steps = [line for line in quantized.read_text().splitlines() if "= qnn.recurrent" in line]
    assert steps and all(line.count("xf32>") == 3 + ("diagonal" in line) for line in steps)
    first = tools.run(quantized, data)
    assert sqnr(first, oracle(model, data)) > 30
    for isa in "AVX2", "SSE41":
        assert sqnr(tools.run(quantized, data, "--target=llvm", env=limit_to(isa)), first) > 45


def test_weights_that_would_saturate_stay_exact(tools):
    model, data = network("LSTM"), {X: noise(12, 5, 24)}
    quantized, _ = tools.quantize(model, samples(tools), "--full-range-weights")
    portable = tools.run(quantized, data, "--target=llvm", env=limit_to("SSE41"))
    assert sqnr(tools.run(quantized, data, env=limit_to("AVX2")), portable) > 45


@pytest.mark.parametrize("kind", KINDS)
def test_the_export_has_the_operator_and_no_other_product(tools, kind):
    model, data = network(kind), {X: noise(12, 5, 24)}
    exported, _ = tools.quantize(model, samples(tools), suffix=".onnx", default_goal=True)
    operators = {node.op_type for node in onnx.load(exported).graph.node}
    assert kind.strip() in operators and not operators & {"Gemm", "MatMul", "EyeLike"}
    assert sqnr(oracle(exported, data), oracle(model, data)) > 30


def test_an_input_form_is_exported_too(tools):
    model, data = network("LSTM"), {X: noise(12, 5, 24)}
    config = tools.configure('input_form = "per-row"\n')
    exported, _ = tools.quantize(model, samples(tools), config, suffix=".onnx")
    assert sqnr(oracle(exported, data), oracle(model, data)) > 30


def test_a_layer_that_is_restored_keeps_float_weights(tools):
    model, data = network("RNN"), {X: noise(12, 5, 24)}
    config = tools.configure('[[rules]]\nnames = ["rnn0/forward"]\nrestore = true\n')
    quantized, _ = tools.quantize(model, samples(tools), config)
    assert_close(tools.run(quantized, data), oracle(model, data))


@pytest.mark.parametrize("seed", SEEDS)
def test_one_compilation_serves_any_length_and_batch(tools, seed):
    rng = np.random.default_rng(seed)
    model = network(list(KINDS)[seed % len(KINDS)], hidden=int(rng.integers(1, 70)))
    library = qopt.load_library(tools.compile(model, "--shape=x=1..40x1..20x24"))
    for time, batch in [(1, 1), (40, 8), (3, 9), *rng.integers(1, 20, (3, 2))]:
        data = {X: noise(time, batch, 24)}
        assert_close(library(data), oracle(model, data))


def test_batch_first(tools):
    """ONNX Runtime lacks this layout."""
    first, second = (
        build_untyped(shape, results(recurrent("GRU", X, 24, 5, layout=layout)))
        for layout, shape in [(1, [3, 7, 24]), (0, [7, 3, 24])]
    )
    x = noise(3, 7, 24)
    (steps, all_states), (last, state) = oracle(second, {X: x.transpose(1, 0, 2).copy()}).items()
    expected = {steps: all_states.transpose(2, 0, 1, 3), last: state.transpose(1, 0, 2)}
    assert_close(tools.run(first, {X: x}), expected)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (recurrent("RNN", X, 4, 2, np.array([1, 4], np.int32)), "sequence length outside"),
        (recurrent("RNN", X, 4, 2, activations=["Cos"]), "unknown activation 'Cos'"),
        (recurrent("RNN", X, 5, 2), "rnn0"),
        (op("RNN", X, noise(1, 4, 4), op("Slice", X, [0], [1])), "constant recurrent weights"),
        (op("GRU", X, noise(1, 4, 4), noise(1, 4, 4)), "recurrent weights of shape 1x4x4"),
    ],
)
def test_refusals(tools, term, cause):
    model, data = tools.save(build_untyped([3, 2, 4], [term])), tools.save({X: noise(3, 2, 4)})
    assert cause in tools.refuse("qopt-run", model, "--input", data)


@pytest.mark.parametrize("per_channel", [False, True])
def test_the_dynamic_int8_of_onnx_runtime(tools, per_channel):
    model = build_untyped([7, 3, 24], results(recurrent("LSTM", X, 24, 16, directions=2)))
    source, dynamic = tools.save(shape_inference.infer_shapes(model)), tools.path(".onnx")
    quantize_dynamic(source, dynamic, per_channel=per_channel, reduce_range=True)
    data = {X: noise(7, 3, 24)}
    with pytest.warns(qopt.Warning, match="is read in float"):
        got = qopt.load(dynamic).compile()(data)
    assert sqnr(got, oracle(dynamic, data)) > 35


def test_four_bits_leave_no_recurrent_layer_in_float(tools):
    model = build_untyped([7, 3, 64], [recurrent("LSTM", X, 64, 64)])
    _, report = tools.quantize(model, {X: noise(7, 3, 64)}, "--weight-bits=4")
    assert not report["float_ops"] and not report["block_layers"]
