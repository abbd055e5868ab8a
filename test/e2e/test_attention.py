"""Attention, as exporters write it, runs as one kernel that stores no scores."""

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from processors import limit_to
from runtimes import RUNTIMES
from small_networks import LOWEST
from support import SEEDS, TARGETS, assert_close, assert_close_in_tf32, oracle, sqnr
from test_report import Page

BATCH, TOKENS, WIDTH, HEADS, DEPTH = 2, 21, 24, 4, 10
SHAPE = BATCH, TOKENS, WIDTH
DATA = {X: noise(*SHAPE)}
CAUSAL = np.tril(np.ones((TOKENS, TOKENS), bool))
# On AMX, only long attention is fused.
ISAS = ["AVX512_CORE_VNNI", "AVX2_VNNI", "AVX512_CORE", "AVX2"]


def project(x, seed, heads=HEADS, depth=DEPTH, order=(0, 2, 1, 3)):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(WIDTH, heads * depth)).astype(np.float32) / np.float32(WIDTH**0.5)
    # The bias gives the result a zero point.
    rows = op("Add", op("MatMul", x, weights), rng.random(heads * depth, np.float32))
    return op("Transpose", op("Reshape", rows, [0, 0, heads, depth]), perm=order)


def join(heads, depth=HEADS * DEPTH):
    rows = op("Reshape", op("Transpose", heads, perm=[0, 2, 1, 3]), [0, 0, -1])
    return op("MatMul", rows, noise(depth, 8) / np.float32(depth**0.5))


def attend(change=lambda scores: scores, memory=X, weigh=lambda weights: weights):
    scores = op("MatMul", project(X, 0), project(memory, 1, order=[0, 2, 3, 1]))
    weights = weigh(op("Softmax", change(op("Div", scores, DEPTH**0.5))))
    return join(op("MatMul", weights, project(memory, 2)))


def padding():
    """A mask that depends on the input, and hides a third of the keys."""
    return op("Unsqueeze", op("Less", op("Gather", X, 0, axis=2), 0.4), [1, 2])


def merged_heads():
    def merge(heads):
        return op("Reshape", heads, [-1, TOKENS, DEPTH])

    q, k, v = (merge(project(X, seed)) for seed in range(3))
    scores = op("MatMul", op("Mul", q, DEPTH**-0.5), op("Transpose", k, perm=[0, 2, 1]))
    split = op("Reshape", scores, [BATCH, HEADS, TOKENS, TOKENS])
    masked = op("Add", split, op("Where", padding(), 0.0, LOWEST))
    weights = op("Softmax", op("Reshape", masked, [-1, TOKENS, TOKENS]))
    return join(op("Reshape", op("MatMul", weights, v), [BATCH, HEADS, TOKENS, DEPTH]))


def pytorch_sdpa(groups=1, query_heads=HEADS):
    def repeat(seed):
        heads = project(X, seed, HEADS // groups)
        if groups == 1:
            return heads
        copies = op("Expand", op("Unsqueeze", heads, [2]), [1, 1, groups, 1, 1])
        return op("Reshape", copies, [BATCH, HEADS, TOKENS, DEPTH])

    keys = op("Transpose", op("Reshape", repeat(1), [-1, TOKENS, DEPTH]), perm=[0, 2, 1])
    keys = op("Mul", op("Reshape", keys, [BATCH, HEADS, DEPTH, TOKENS]), DEPTH**-0.25)
    scores = op("MatMul", op("Mul", project(X, 0, query_heads), DEPTH**-0.25), keys, name="first")
    # The first query sees no key.
    weights = op(
        "Softmax", op("Add", scores, np.float32(np.where(np.tril(CAUSAL, -1), 0, -np.inf)))
    )
    return join(
        op("MatMul", op("Where", op("IsNaN", weights), 0.0, weights), repeat(2), name="mean")
    )


def windows(scores):
    """As in Swin: a bias for each head, and then a mask for each window of an image."""
    biased = op("Add", scores, noise(1, HEADS, TOKENS, TOKENS))
    split = op("Reshape", biased, [1, BATCH, HEADS, TOKENS, TOKENS])
    masked = op("Add", split, np.float32(-100 * (noise(BATCH, 1, TOKENS, TOKENS) > 1)))
    return op("Reshape", masked, [BATCH, HEADS, TOKENS, TOKENS])


FORMS = {
    "plain": attend,
    "added mask": lambda: attend(lambda s: op("Add", op("Where", padding(), 0.0, -1e4), s)),
    "masked fill": lambda: attend(lambda s: op("Where", op("Not", padding()), -np.inf, s)),
    "causal, then padded": lambda: attend(
        lambda s: op("Add", op("Where", CAUSAL, s, LOWEST), op("Where", padding(), 0.0, LOWEST))
    ),
    "windows": lambda: attend(windows),
    "cross": lambda: attend(memory=op("Tanh", op("Slice", X, [2], [9], [1]))),
    "merged heads": merged_heads,
    "sdpa": pytorch_sdpa,
    "grouped heads": lambda: pytorch_sdpa(groups=2),
    "one query for all heads": lambda: pytorch_sdpa(groups=2, query_heads=1),
}


def list_kernels(tools, model, data, env):
    steps = tools.profile(model, data, env=env)[0]["steps"]
    return [step["implementation"].split()[0] for step in steps]


@pytest.mark.parametrize("form", FORMS)
def test_usual_exports_are_fused(tools, form):
    model, env = build_model(SHAPE, [FORMS[form]()]), limit_to("AVX2")
    expected = oracle(model, DATA)
    assert "attention" in list_kernels(tools, model, DATA, env)
    assert_close(tools.run(model, DATA, env=env), expected)

    quantized, report = tools.quantize(model, DATA)
    assert report["int8_mac_fraction"] == 1
    kernels = list_kernels(tools, quantized, DATA, env)
    # The kernel also joins the heads and rounds the result.
    assert kernels[kernels.index("attention") + 1] == "conv"
    got = tools.run(quantized, DATA, env=env)
    assert sqnr(got, expected) > 28
    assert sqnr(got, tools.run(quantized, DATA, "--target=llvm")) > 50


def test_the_softmax_of_old_opsets_is_fused(tools):
    scores = op("MatMul", project(X, 0), project(X, 1, order=[0, 2, 3, 1]))
    # ONNX's shape inference loses the rank here.
    scores = op(
        "Reshape", scores, op("Abs", op("Slice", op("Shape", scores), op("Sub", [1], [1]), [4]))
    )
    result = join(op("MatMul", op("Softmax", scores, axis=3), project(X, 2)))
    model, env = build_model(["batch", "tokens", WIDTH], [result], opset=11), limit_to("AVX2")
    assert "attention" in list_kernels(tools, model, DATA, env)
    assert_close(tools.run(model, DATA, env=env), oracle(model, DATA))


def test_heads_are_read_in_place(tools):
    quantized, _ = tools.quantize(build_model(SHAPE, [pytorch_sdpa(groups=2)]), DATA)
    kernels = list_kernels(tools, quantized, DATA, limit_to("AVX2"))
    assert kernels[1:-1] == ["conv"] * 3 + ["pack", "pack", "attention", "conv"]


@pytest.mark.parametrize("raised", ["mean", "first"])
def test_either_product_can_be_float(tools, raised):
    model, env = build_model(SHAPE, [pytorch_sdpa()]), limit_to("AVX2")
    rule = f'[[rules]]\nnames = ["{raised}"]\nfallback = true'
    quantized, report = tools.quantize(model, DATA, tools.configure(rule))
    assert (report["layers"], report["int8_layers"]) == (6, 5)
    assert "attention" in list_kernels(tools, quantized, DATA, env)
    got = tools.run(quantized, DATA, env=env)
    assert sqnr(got, tools.run(quantized, DATA, "--target=llvm")) > 50


def test_the_search_can_raise_a_product_behind_a_guard(tools):
    model, data = build_model(SHAPE, [pytorch_sdpa()]), tools.save({X: noise(16, TOKENS, WIDTH)})
    flags = "--calibration", data, "-o", tools.path(".mlirbc"), "--min-sqnr=90"
    tools.start("qopt-quantize", tools.save(model), *flags, "--report", path := tools.path(".html"))
    assert any(layer["Layer"].startswith("mean") for layer in Page(path).list_layers())


def random_attention(rng, keys):
    """Scores grow along the keys, so that later blocks raise the maximum."""
    queries, depth, width = (int(size) for size in rng.integers(1, [40, 150, 90]))
    sizes = [(queries, depth), (keys, depth), (keys, width)]
    rows = sum(height for height, _ in sizes)
    parts, first = [], 0
    for height, columns in sizes:
        parts.append(op("Slice", X, [first, 0], [first + height, columns], [1, 2]))
        first += height
    q, k, v = (op("Tanh", op("Add", part, 0.3)) for part in parts)
    scores = op("Mul", op("MatMul", q, op("Transpose", k, perm=[0, 2, 1])), 2 * depth**-0.5)
    scores = op("Add", scores, np.linspace(0, 3, keys, dtype=np.float32))
    # Some rows see nothing in the first block.
    visible = np.arange(keys) >= rng.integers(0, keys, (queries, 1))
    result = op("MatMul", op("Softmax", op("Where", visible, scores, -np.inf)), v, name="mean")
    shape = 3, rows, 150
    return build_model(shape, [result]), {X: rng.normal(size=shape).astype(np.float32)}


@pytest.mark.parametrize("seed", SEEDS)
def test_any_sizes(tools, seed):
    rng = np.random.default_rng(seed)
    keys = int(rng.integers(*[(2, 70), (500, 1600)][seed % 2]))
    model, data = random_attention(rng, keys)
    expected = oracle(model, data)
    assert_close(tools.run(model, data), expected)
    for settings in "", '[[rules]]\nnames = ["mean"]\nfallback = true':
        quantized, _ = tools.quantize(model, data, tools.configure(settings))
        assert "attention" in list_kernels(tools, quantized, data, limit_to("AVX2"))
        unfused = sqnr(tools.run(quantized, data, "--target=llvm"), expected)
        assert sqnr(tools.run(quantized, data), expected) > unfused - 0.5 > 25


@pytest.mark.parametrize("isa", ISAS)
def test_every_instruction_set_gives_the_same_result(tools, isa):
    model, data = random_attention(np.random.default_rng(0), 1111)
    quantized, _ = tools.quantize(model, data)
    assert "attention" in list_kernels(tools, quantized, data, limit_to(isa))
    assert sqnr(tools.run(quantized, data, env=limit_to(isa)), tools.run(quantized, data)) > 100
    assert_close(tools.run(model, data, env=limit_to(isa)), oracle(model, data))


def test_nan_stays_in_its_row(tools):
    bias = np.zeros((TOKENS, TOKENS), np.float32)
    bias[3, 5], bias[7], bias[9, 20] = np.nan, -np.inf, np.inf
    model = build_model(SHAPE, [attend(lambda scores: op("Add", scores, bias))])
    (got,) = tools.run(model, DATA, env=limit_to("AVX2")).values()
    assert np.flatnonzero(np.isnan(got).any(axis=(0, 2))).tolist() == [3, 7, 9]
    assert np.isnan(got[:, [3, 7, 9]]).all()


def test_weights_that_are_also_an_output_stay_unfused(tools):
    kept = []
    result = attend(weigh=lambda weights: kept.append(weights) or weights)
    model = build_model(SHAPE, [result, *kept])
    assert "attention" not in list_kernels(tools, model, DATA, {})
    assert_close(tools.run(model, DATA), oracle(model, DATA))


WRITTEN = """
func.func @main(%q: tensor<4x5x8xf32> {qnn.name = "q"}, %k: tensor<2x7x8xf32> {qnn.name = "k"},
                %keep: tensor<5x7xi1> {qnn.name = "keep"})
    -> (tensor<4x5x8xf32> {qnn.name = "y"}) {
  %y = qnn.attention %q, %k, %k masks(%keep) scale 0.25 safe
      : (tensor<4x5x8xf32>, tensor<2x7x8xf32>, tensor<2x7x8xf32>, tensor<5x7xi1>)
      -> tensor<4x5x8xf32>
  return %y : tensor<4x5x8xf32>
}
"""


def test_the_op_runs_everywhere_and_can_be_quantized_and_exported(tools):
    data = {"q": noise(4, 5, 8), "k": noise(2, 7, 8), "keep": np.tri(5, 7, -1, bool)}
    keys = np.repeat(data["k"], 2, axis=0)
    weights = np.exp(0.25 * data["q"] @ keys.transpose(0, 2, 1)) * data["keep"]
    expected = {"y": weights @ keys / np.maximum(weights.sum(-1, keepdims=True), 1e-30)}
    for target in TARGETS:
        check = assert_close_in_tf32 if target == "cuda" else assert_close
        check(tools.run(WRITTEN, data, f"--target={target}"), expected)
    exported, report = tools.quantize(WRITTEN, data, suffix=".onnx")
    assert report["int8_layers"] == 2 and sqnr(oracle(exported, data), expected) > 30


WORDS = '[[rules]]\nnames = ["first", "mean"]\ninput_form = "16-bit"\n'


@pytest.mark.parametrize("isa", ISAS)
def test_both_products_take_16_bits(tools, isa):
    model, env = build_model(SHAPE, [pytorch_sdpa(groups=2)]), limit_to(isa)
    others = "fallback = true\n" + WORDS + "fallback = false\n"
    path, _ = tools.quantize(model, DATA, tools.configure(others))
    expected = oracle(model, DATA)
    for flags in [], ["--target=llvm"]:
        assert 55 < sqnr(tools.run(path, DATA, *flags, env=env), expected) < 100
    fused = tools.call("qopt", path, "--qopt-fuse-attention").stdout
    (line,) = (line for line in fused.splitlines() if "qnn.attention" in line)
    assert line.count("i16<") == 4
    exported, _ = tools.quantize(model, DATA, tools.configure(others), suffix=".onnx")
    assert sqnr(RUNTIMES["onnxruntime"](exported, DATA), expected) > 55
