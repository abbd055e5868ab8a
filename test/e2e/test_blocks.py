"""Weights in blocks: their kernels, and the operators that hold them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from block_cases import ATTENTION, EMBEDDINGS, NIBBLES, attend, make_blocks, multiply
from further_cases import fused
from onnx_terms import X, build_untyped, noise, op
from operator_cases import SEQUENCE
from processors import limit_to
from support import assert_close, execute, oracle, read_build_setting, sqnr

import qopt

COLUMNS = 200
FORMATS = [(37, 4, 32, True), (16, 4, 128, False), (5, 4, 16, True), (40, 8, 32, True)]
PRODUCTS = [multiply(X, rows, COLUMNS, *rest) for rows, *rest in [*FORMATS, (33, 8, 64, False)]]


def on_the_grid(rows):
    """Rounding to 8 bits changes none of these, so the float product is the exact answer."""
    levels = np.random.default_rng(rows).integers(-127, 128, (rows, COLUMNS))
    levels[:, ::16] = 127
    levels[0] = -127
    return (levels * 2.0 ** (np.arange(COLUMNS) // 32 - 9)).astype(np.float32)


@pytest.mark.parametrize("isa", ["SSE41", "AVX2", "AVX2_VNNI", "AVX512_CORE", "AVX512_CORE_VNNI"])
def test_products_on_each_processor(tools, isa):
    model = build_untyped([15, COLUMNS], PRODUCTS)
    data = {X: on_the_grid(15)}
    assert_close(tools.run(model, data, env=limit_to(isa)), oracle(model, data), atol=2e-3)


def test_the_largest_products_do_not_saturate(tools):
    terms = []
    for bits in 4, 8:
        values, scales = make_blocks(16, COLUMNS, bits, 32, has_zero_points=False)
        attributes = {"K": COLUMNS, "N": 16, "bits": bits, "block_size": 32}
        terms.append(fused("MatMulNBits", X, values | 255, scales, **attributes))
    model, data = build_untyped([2, COLUMNS], terms), {X: np.ones((2, COLUMNS), np.float32)}
    data[X][1] = -1
    assert_close(tools.run(model, data), oracle(model, data), atol=1e-3)


@pytest.mark.parametrize("target", ["onednn", "llvm"])
def test_any_number_of_rows_shares_the_weights(target):
    gated = op("Mul", op("Sigmoid", PRODUCTS[0]), op("Add", PRODUCTS[0], noise(37)))
    model = build_untyped(["rows", COLUMNS], [gated, op("Relu", PRODUCTS[3])])
    compiled = qopt.load(model).compile(target=target)
    for rows in 1, 2, 7, 1400:
        data = {X: on_the_grid(rows)}
        assert_close(compiled(data), oracle(model, data), atol=2e-3)
    data = {X: noise(3, COLUMNS)}
    assert sqnr(compiled(data), oracle(model, data)) > 38
    data[X][1, 70] = np.nan
    assert all(np.isnan(y).any(1).tolist() == [0, 1, 0] for y in compiled(data).values())


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("alderlake", "vpdpbusd"), ("sapphirerapids", "vpdpbusd"), ("neoverse-n1", "sdot")],
)
def test_other_processors_get_their_dot_products(tools, cpu, instruction):
    model = build_untyped([15, COLUMNS], PRODUCTS)
    library = tools.compile(model, f"--cpu={cpu}", "--target=llvm")
    assert instruction in execute(read_build_setting("CMAKE_OBJDUMP"), "-d", library)


def test_the_gpu_multiplies_them_in_float(tools):
    model, data = build_untyped([15, COLUMNS], PRODUCTS), {X: noise(15, COLUMNS)}
    assert sqnr(tools.run(model, data, "--target=cuda"), oracle(model, data)) > 60


@pytest.mark.parametrize("target", ["onednn", "llvm", "cuda"])
def test_embeddings(tools, target):
    model, data = build_untyped(SEQUENCE, EMBEDDINGS), {X: noise(*SEQUENCE)}
    assert_close(tools.run(model, data, f"--target={target}"), oracle(model, data))


@pytest.mark.parametrize(("shape", "terms"), [([3, COLUMNS], PRODUCTS), (SEQUENCE, EMBEDDINGS)])
def test_a_model_in_blocks_keeps_its_values(tools, shape, terms):
    model, data = build_untyped(shape, terms), {X: noise(*shape)}
    stored, exported = tools.path(".mlirbc"), tools.path(".onnx")
    assert (
        "already quantized" in tools.call("qopt-quantize", tools.save(model), "-o", stored).stdout
    )
    tools.call("qopt-quantize", stored, "-o", exported)
    assert_close(tools.run(exported, data), tools.run(model, data), 0, 0)
    assert sqnr(oracle(exported, data), oracle(model, data)) > 35


def test_dequantized_blocks_reach_the_kernel(tools):
    points = np.ones((2, 21), ml_dtypes.int4)
    columns = op("DequantizeLinear", NIBBLES.T, noise(2, 21), points, axis=0, block_size=32)
    rows = op("DequantizeLinear", NIBBLES.astype(np.int8) * 15, noise(21, 3), block_size=16)
    terms = [
        op("MatMul", X, columns),
        op("Gemm", X, rows, noise(21), transB=1),
        op("MatMul", X, op("Transpose", rows)),
    ]
    model, data = build_untyped([4, 40], terms), {X: noise(4, 40)}
    assert tools.translate(model).count("qnn.block_dense") == 3
    assert sqnr(tools.run(model, data), oracle(model, data)) > 38


def test_grouped_attention(tools):
    model, data = build_untyped(SEQUENCE, ATTENTION), {X: noise(*SEQUENCE)}
    assert_close(tools.run(model, data), oracle(model, data))
    padded = build_untyped(SEQUENCE, [op("Slice", attend(lasts=[4, 2]), [0], [3], [1])])
    assert_close(tools.run(padded, data), oracle(padded, data))


def test_a_query_without_keys_gives_no_nan(tools):
    is_seen = np.tri(5, dtype=bool) & (np.arange(5) > 1)
    attended = op("Attention", X, X, X, is_seen, q_num_heads=2, kv_num_heads=2)
    model, data = build_untyped(SEQUENCE, [attended], 23), {X: noise(*SEQUENCE)}
    ((got,), (expected,)) = tools.run(model, data).values(), oracle(model, data).values()
    assert not got[:, :2].any()
    np.testing.assert_allclose(got[:, 2:], expected[:, 2:], atol=1e-5)


def test_four_bits_give_dense_layers_blocks(tools):
    hidden = op("Relu", op("MatMul", X, noise(128, 96) / 11, name="first"))
    model = build_untyped(["n", 128], [op("MatMul", hidden, noise(96, 64) / 10, name="second")])
    samples, data = {X: noise(400, 128)}, {X: noise(50, 128)}

    def measure(*flags):
        path, report = tools.quantize(model, samples, "--weight-bits=4", *flags, suffix=".onnx")
        return report, sqnr(oracle(path, data), oracle(model, data)), onnx.load(path)

    report, in_blocks, exported = measure()
    assert report["block_layers"] == {"first_0": 4, "second_0": 4}
    assert [node.op_type for node in exported.graph.node].count("MatMulNBits") == 2
    assert in_blocks > measure("--block-size=0")[1] + 2
    raised, better, _ = measure("--min-sqnr=21")
    assert sorted(raised["block_layers"].values()) == [4, 8] and better > 20.5


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (multiply(X, 4, 6, size=8), "in blocks of 16 to 256"),
        (multiply(X, 4, 7), "needs rows of 7"),
        (fused("MatMulNBits", X, *make_blocks(4, 6, 4, 32, False), K=6, N=5, block_size=32), "fit"),
        (attend(past=2, lasts=[3]), "needs all sequences to fill their past"),
    ],
)
def test_refusals(tools, term, cause):
    model, data = tools.save(build_untyped(SEQUENCE, [term])), tools.save({X: noise(*SEQUENCE)})
    assert cause in tools.refuse("qopt-run", model, "--input", data)
