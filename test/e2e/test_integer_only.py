"""--integer-only: as accurate as the default, proven free of overflow, and the same everywhere."""

import re

import numpy as np
import pytest
from onnx_terms import X, build_model, build_untyped, merge_by_shape, noise, op
from operator_cases import OPERATORS, top_k
from processors import limit_to
from random_graphs import random_case
from small_networks import LOWEST, encoder, residual_network, sentences
from support import NO_GOAL, SEEDS, assert_equal, oracle, sqnr

INTEGER = "--integer-only"
VARIANTS = [
    "integer_only = true",
    "integer_only = true\nproduct_bits = 32",
    'integer_only = true\nties = "away"',
    'integer_only = true\nproduct_bits = 32\nties = "away"\nshift_bits = 8',
]


def run_everywhere(tools, model, data):
    first = tools.run(model, data, "--threads=2")
    assert_equal(tools.run(model, data, "--threads=1", env=limit_to("AVX2")), first)
    for target in "llvm", "cuda":
        assert_equal(tools.run(model, data, f"--target={target}"), first)
    return first


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs(tools, seed):
    model, samples, expected = random_case(seed)
    data = tools.save(samples)
    quantized, report = tools.quantize(model, data, tools.configure(VARIANTS[seed % 4]))
    assert report["integer_only"] and report["float_ops"] == []
    default = sqnr(tools.run(tools.quantize(model, data)[0], data), expected)
    assert sqnr(run_everywhere(tools, quantized, data), expected) > min(default, 50) - 2


GROUPS = """activations arithmetic average_pool average_pool_counting_pads borders global_pools
    max_pool normalization norms pad parts reshapes resize_smooth shuffles"""
RULES = merge_by_shape({name: OPERATORS[name] for name in GROUPS.split()})


@pytest.mark.parametrize("variant", VARIANTS[:2], ids=["64", "32"])
@pytest.mark.parametrize("name", RULES)
def test_operators(tools, name, variant):
    model, data = build_untyped(*RULES[name]), {X: noise(*RULES[name][0])}
    quantized, _ = tools.quantize(model, data, tools.configure(variant))
    got = run_everywhere(tools, quantized, data) if "32" in variant else tools.run(quantized, data)
    assert sqnr(got, oracle(model, data)) > 50


def test_comparisons_and_reductions(tools):
    x = {X: np.float32(np.random.default_rng(0).permutation(60).reshape(6, 10) - 29) / 8}
    flipped = op("Slice", X, [-1], [-99], [1], [-1])
    terms = [op(name, X, flipped) for name in ("Less", "GreaterOrEqual", "Equal", "Max", "Min")]
    terms += [op(name, X, [1]) for name in ("ReduceMax", "ReduceMin", "ReduceSum")]
    terms += [op("ArgMax", X, axis=1), op("Cast", X, to=9), op("Where", terms[0], X, 0.5)]
    terms += [*top_k(X, [3]), op("Sign", X)]
    model = build_untyped([6, 10], terms)
    quantized, _ = tools.quantize(model, x, INTEGER)
    assert_equal(run_everywhere(tools, quantized, x), oracle(model, x))


def test_a_chain_of_functions_is_one_table(tools):
    gelu = op("Mul", op("Mul", X, op("Add", op("Erf", op("Div", X, 2**0.5)), 1.0)), 0.5)
    model, data = build_model([500], [op("Tanh", gelu)]), {X: noise(500) * 2}
    figures = []
    for bits in 6, 12:
        config = tools.configure(f"table_bits = {bits}")
        quantized, _ = tools.quantize(model, data, INTEGER, config, suffix=".mlir")
        assert re.findall(r"qnn.lookup.*, tensor<(\d+)x", quantized.read_text()) == [str(2**bits)]
        figures.append(sqnr(tools.run(quantized, data), oracle(model, data)))
    assert 20 < figures[0] < 35 and figures[1] > 55


def measure(tools, shape, terms, data):
    model = build_model(shape, terms, opset=23)
    quantized, _ = tools.quantize(model, data, INTEGER)
    return sqnr(run_everywhere(tools, quantized, data), oracle(model, data))


def test_spelled_out_norms_keep_quiet_rows(tools):
    def root_mean_square(x):
        return op("Sqrt", op("Add", op("ReduceMean", op("Pow", x, 2.0), [-1]), 1e-5))

    centred = op("Sub", X, op("ReduceMean", X, [-1]))
    length = op("Expand", op("Clip", op("ReduceL2", X, [-1]), 1e-12), [2, 64])
    terms = [
        op("Div", centred, root_mean_square(centred)),
        op("Mul", X, op("Reciprocal", root_mean_square(X))),
        op("RMSNormalization", X, noise(64)),
        op("Div", X, length),
    ]
    assert measure(tools, [2, 64], terms, {X: noise(2, 64) * np.float32([[1], [100]])}) > 45


def test_spelled_out_softmaxes(tools):
    power = op("Exp", X)
    terms = [op("Log", op("Softmax", X)), op("Div", power, op("ReduceSum", power, [-1]))]
    assert measure(tools, [8, 30], terms, {X: noise(8, 30) * 8}) > 50


def test_a_huge_constant_that_never_wins_costs_nothing(tools):
    masked = op("Where", np.arange(6) % 2 == 0, X, -1e9)
    padded = op("Pad", X, [0, 0, 1, 0, 0, 1], -1e9)
    terms = [op("Min", X, 1e9), op("Max", X, -1e9), op("ReduceMax", masked, [-1])]
    terms.append(op("MaxPool", padded, kernel_shape=[3]))
    assert measure(tools, [2, 4, 6], terms, {X: noise(2, 4, 6)}) > 70


def test_the_mean_of_sparse_values(tools):
    terms = [op("GlobalAveragePool", op("Relu", X))]
    assert measure(tools, [1, 2, 200, 200], terms, {X: noise(1, 2, 200, 200) - 3}) > 50


def test_a_lost_output_is_refused_or_a_warning(tools):
    data = {X: np.float32([1e-5, 1, 1000])}
    arguments = tools.save(build_model([3], [op("Reciprocal", X)])), "-o", tools.path(".mlir")
    arguments = *arguments, "--calibration", tools.save(data), INTEGER
    refused = tools.start("qopt-quantize", *arguments)
    assert refused.returncode == 1 and "10.0 dB at every output cannot be met" in refused.stderr
    assert (
        "is far from the float model's" in tools.call("qopt-quantize", *arguments, NO_GOAL).stderr
    )


def test_a_long_softmax_gets_a_wider_window(tools):
    model, data = build_model([8, 1000], [op("Softmax", X)]), {X: noise(8, 1000) * 6}
    figures = [
        sqnr(tools.run(tools.quantize(model, data, *flags)[0], data), oracle(model, data))
        for flags in ([INTEGER], [INTEGER, tools.configure("softmax_lambda = 10")])
    ]
    assert figures[0] > 55 > 35 > figures[1]


@pytest.mark.parametrize(("hidden_score", "variant"), [(LOWEST, 0), (-np.inf, 1), (-10000.0, 3)])
def test_a_transformer_with_masks_that_calibration_never_saw(tools, hidden_score, variant):
    model, unmasked, data = encoder(hidden_score, outlier=30), sentences(16, 24), sentences(3, 40)
    unmasked["mask"][:] = 1
    quantized, report = tools.quantize(model, unmasked, tools.configure(VARIANTS[variant]))
    assert report["int8_mac_fraction"] == 1
    assert sqnr(run_everywhere(tools, quantized, data), oracle(model, data)) > 28


def test_a_quantized_model_keeps_its_scales(tools):
    data = {X: noise(4, 3, 9, 9)}
    exported, _ = tools.quantize(residual_network(), data, suffix=".onnx")
    quantized, report = tools.quantize(exported, data, INTEGER)
    assert report["already_quantized"] and report["int8_layers"] == 6
    assert sqnr(run_everywhere(tools, quantized, data), oracle(exported, data)) > 40
    arguments = exported, "-o", tools.path(".mlir"), INTEGER, tools.configure("weight_bits = 4")
    assert "its scales cannot be chosen" in tools.refuse("qopt-quantize", *arguments)


def test_a_library_for_any_processor_gives_the_same_bits(tools):
    data = {X: noise(4, 3, 9, 9)}
    quantized, _ = tools.quantize(residual_network(), data, INTEGER)
    library = tools.compile(quantized, "--shape=x=4x3x9x9", "--cpu=x86-64")
    got = tools.run(library, data, env=limit_to("SSE41"))
    assert_equal(got, tools.run(quantized, data))


def test_the_32_bit_variant_has_no_wider_value_and_no_float(tools):
    ports = "\nraw_inputs = true\nraw_outputs = true"
    layer = op("Gemm", X, noise(16, 16), noise(16))
    term = op("Softmax", op("Gelu", op("LayerNormalization", layer, noise(16), noise(16))))
    types = []
    for variant in VARIANTS[:2]:
        config = tools.configure(variant + ports)
        quantized, _ = tools.quantize(build_model([8, 16], [term]), {X: noise(8, 16)}, config)
        body = re.sub(r"attributes \{.*|\{qnn.*?\}", "", tools.opt(quantized, "--qopt-to-linalg"))
        types.append(set(re.findall(r"[ x<_]([fi]\d\d|extended)\b", body)))
    assert types == [{"i16", "i32", "extended"}, {"i16", "i32"}]


def return_every_tensor(text):
    """In the order of the report, with per-axis scales and all."""
    stored = re.findall(r"(%\d+) = qnn\.(?!constant|deq).* (tensor<[?\dx]*!.*>)$", text, re.M)
    names, types = (", ".join(column) for column in zip(*stored, strict=True))
    text = re.sub(r"\) -> \(.*\) attributes", f") -> ({types}) attributes", text)
    return re.sub(r"return .*", f"return {names} : {types}", text)


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_worst_inputs_stay_within_the_proven_ranges(tools, seed):
    """Each row of the input pushes one filter of the first layer as far as it can go."""
    rng = np.random.default_rng(seed)
    weights, mix = (rng.normal(size=size).astype("f4") for size in [(3000, 16), (16, 16)])
    first = op("Gemm", X, weights, noise(16))
    gated = op("Mul", op("LeakyRelu", first), op("Sigmoid", op("Gemm", first, mix)))
    total = op("Add", op("LayerNormalization", gated, noise(16)), first)
    model = build_model(["N", 3000], [op("Softmax", op("Gemm", op("Relu", total), mix / 50))])
    config = tools.configure(VARIANTS[seed % 4])
    quantized, report = tools.quantize(model, {X: noise(64, 3000)}, config, suffix=".mlir")
    worst = np.concatenate([weights.T, -weights.T]) * np.float32(np.inf)
    results = run_everywhere(tools, return_every_tensor(quantized.read_text()), {X: worst})
    for tensor, values in zip(report["tensors"], results.values(), strict=True):
        assert tensor["min"] <= values.min() <= values.max() <= tensor["max"], tensor
        assert max(-tensor["min"], tensor["max"]) <= 2 ** tensor["bits"]
    # The proof is tight.
    assert [report["tensors"][1]["op"], report["tensors"][1]["max"]] == [
        "dense",
        list(results.values())[1].max(),
    ]


@pytest.mark.parametrize("kind", ["weights", "activations"])
def test_a_sum_that_would_overflow_is_split(tools, kind):
    x = np.random.default_rng(0).uniform(0.9, 1, (2, 200_000)).astype("f4")
    other = np.ones((200_000, 2), "f4") if kind == "weights" else op("Transpose", X)
    model = build_model(x.shape, [op("Add", op("MatMul", X, other), np.float32([5, -5]))])
    quantized, report = tools.quantize(model, {X: x}, INTEGER, "--full-range-weights")
    assert report["int8_layers"] == report["layers"] > 3
    got = tools.run(quantized, {X: x})
    assert_equal(tools.run(quantized, {X: x}, "--target=llvm"), got)
    assert sqnr(got, oracle(model, {X: x})) > 70


def test_an_op_with_no_rule_can_be_cut_off_or_restored(tools):
    hidden = op("Gemm", X, noise(8, 8), name="hidden")
    model = tools.save(build_model([4, 8], [op("Tanh", op("CumSum", hidden, 1, name="run"))]))
    data = tools.save({X: noise(4, 8)})
    arguments = model, "--calibration", data, "-o", tools.path(".mlirbc"), INTEGER
    message = tools.refuse("qopt-quantize", *arguments)
    assert re.search("'run_0' comes from 'cum_sum'.*--outputs.*restore = true", message)
    tools.call("qopt-quantize", *arguments, "--outputs=hidden_0")
    config = tools.configure('[[rules]]\nops = ["CumSum"]\nrestore = true')
    done = tools.call("qopt-quantize", *arguments, config)
    assert "restored to float (1) may give other bits" in done.stderr
    assert "cum_sum 'run_0' (the configuration restores it)" in done.stdout
    assert sqnr(tools.run(arguments[4], data), oracle(model, {X: noise(4, 8)})) > 25


def test_what_integers_cannot_do(tools):
    data = tools.save({X: noise(4, 8)})
    for term, suffix, cause in [
        (op("Relu", X), ".onnx", "ONNX cannot hold integer-only arithmetic"),
        (op("Log", op("Relu", X)), ".mlirbc", "'log1_0' reaches infinity or NaN"),
    ]:
        arguments = tools.save(build_model([4, 8], [term])), "-o", tools.path(suffix), INTEGER
        assert cause in tools.refuse("qopt-quantize", *arguments, "--calibration", data)

    mean, _ = tools.quantize(build_model(["N", "L"], [op("ReduceMean", X, [1])]), data, INTEGER)
    arguments = mean, "--shape=x=1x2000000", "-o", tools.path(".so")
    assert "may overflow 32 bits" in tools.refuse("qopt-compile", *arguments)
    arguments = "--export-onnx", mean, "-o", tools.path(".onnx")
    assert "ONNX cannot hold integer-only" in tools.refuse("qopt-translate", *arguments)
