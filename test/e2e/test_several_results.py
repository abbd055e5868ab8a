"""An op with two results, TopK, works in every step from import to export."""

import numpy as np
import onnx
import pytest
from onnx_terms import X, build_untyped, noise, op
from operator_cases import top_k
from support import SEEDS, TARGETS, assert_close, assert_equal, oracle, sqnr

SCORES = op("Gemm", op("Relu", op("Gemm", X, noise(16, 32) / 4)), noise(32, 24) / 4)
VALUES, INDICES = top_k(SCORES, [8], name="best")
HEAD = op("Gemm", VALUES, noise(8, 4), name="head")
MODEL = build_untyped(["N", 16], [HEAD, VALUES, INDICES])
SEEN, FRESH = {X: noise(200, 16)}, {X: noise(100, 16)}


def check_accuracy(got, least_db=25):
    expected = oracle(MODEL, FRESH)
    assert got.keys() == expected.keys()
    assert np.mean(got.pop("best_1")[:, 0] == expected.pop("best_1")[:, 0]) > 0.85
    assert sqnr(got, expected) > least_db


@pytest.mark.parametrize("seed", SEEDS)
def test_any_length_with_ties(tools, seed):
    rng = np.random.default_rng(seed)
    shape, axis = rng.integers(1, 40, 2).tolist(), int(rng.integers(2))
    k = rng.integers(1, shape[axis], 1, endpoint=True)
    model = build_untyped(shape, top_k(X, k, axis=axis, largest=seed % 2))
    data = {X: np.float32(rng.integers(-9, 9, shape))}
    assert_equal(tools.run(model, data, f"--target={TARGETS[seed % 3]}"), oracle(model, data))


@pytest.mark.parametrize(
    "flags",
    [[], ["--mode=full"], ["--effort=thorough"], ["--integer-only"], ["--exclude-ops=TopK"]],
    ids=str,
)
def test_the_layers_around_it_are_quantized(tools, flags):
    path, report = tools.quantize(MODEL, SEEN, *flags, default_goal=True)
    assert report["int8_mac_fraction"] == 1
    check_accuracy(tools.run(path, FRESH))


def test_export_keeps_both_names(tools):
    path, _ = tools.quantize(MODEL, SEEN, suffix=".onnx", default_goal=True)
    onnx.checker.check_model(path, full_check=True)
    check_accuracy(oracle(path, FRESH))


def test_fine_tuning_passes_through(tools):
    values, _ = top_k(SCORES, [8])
    model, flags = build_untyped(["N", 16], [values]), ["--weight-bits=2", "--finetune=lsq"]
    tuned = tools.quantize(model, SEEN, *flags, "--finetune-steps=100")[1]["finetuning"]
    assert tuned["kept"] and tuned["sqnr_db_after"] > tuned["sqnr_db_before"]


def test_a_graph_can_end_at_the_second(tools):
    got = tools.run(MODEL, FRESH, "--outputs=best_1")
    assert_equal(got, {"best_1": oracle(MODEL, FRESH)["best_1"]})


def test_both_fold_when_the_input_is_constant(tools):
    values, indices = top_k(noise(9), [4])
    model = build_untyped([9], [op("Mul", op("Gather", X, indices), values)])
    prepared = tools.opt(tools.translate(model), "--qopt-prepare")
    assert "top_k" not in prepared
    assert_close(tools.run(prepared, {X: noise(9)}), oracle(model, {X: noise(9)}))


def test_a_k_from_the_data(tools):
    model = build_untyped([1], top_k(noise(9), X, name="best"), dtype=np.int64)
    data = {X: np.array([2])}
    assert_close(tools.run(model, data), oracle(model, data))
