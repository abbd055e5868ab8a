"""The GPU's kernels, as PTX: run by the emulator, and assembled by ptxas."""

import re

import numpy as np
import pytest
import test_arithmetic
from onnx_terms import X, build_model, build_untyped, merge_by_shape, noise, op
from operator_cases import OPERATORS
from quantized_ir import Function
from small_networks import encoder, residual_network, sentences
from support import SEEDS, Tools, assert_close, assert_close_in_tf32, assert_equal, oracle, sqnr
from test_arithmetic import SAME, U8, U8_AT_ZERO, U8_RESULT, weights
from test_attention import FORMS, SHAPE, WORDS, pytorch_sdpa

from gpu import assert_assembles, compile_ptx, fit_tf32, run_logged, start_logged

CUDA = "--target=cuda"
# It has few multiprocessors, so small problems get the large tiles.
SMALL_GPU = "sm_87"
NETWORKS = {
    "residual": (residual_network, {X: noise(4, 3, 17, 12)}),
    "encoder": (encoder, sentences(4, 19)),
}


def list_shapes(data):
    return [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in data.items()]


def build_function(build, seed=0):
    f = Function(np.random.default_rng(seed))
    f.results = build(f)
    return str(f), {argument.name: argument.data for argument in f.arguments}


def assert_matches_llvm(tools, got, model, data):
    """Sums are exact. Only a value beside a tie may be rounded the other way."""
    for name, want in tools.run(model, data, "--target=llvm").items():
        errors = np.abs(got[name].astype(np.int64) - want)
        assert errors.max() <= (want.itemsize == 1) and np.mean(errors) < 0.01, name


# The shapes of an input and its weights. Each has ragged rows and columns.
TILES = {
    "32x32": ((1, 5, 7, 48), (23, 3, 3, 48)),
    "32x64": ((1, 15, 15, 32), (56, 3, 3, 32)),
    "64x64": ((1, 21, 23, 32), (60, 3, 3, 32)),
    "128x32": ((1, 31, 32, 32), (24, 3, 3, 32)),
    "128x64": ((1, 31, 32, 32), (48, 3, 3, 32)),
    "128x128": ((1, 31, 32, 32), (112, 3, 3, 32)),
    "128x256": ((1, 31, 32, 64), (240, 3, 3, 64)),
}


@pytest.mark.parametrize("tile", TILES)
def test_each_tile(tools, tile):
    def layers(f):
        x, centred = (f.random(TILES[tile][0], quant) for quant in (U8, U8_AT_ZERO))
        filters = weights(f, *TILES[tile][1], limit=127)
        sums = f.layer(centred, filters, **SAME)
        residual = f.random(sums.data.shape, U8)
        return {"sums": sums, "fused": f.relu(f.add(f.layer(x, filters, **SAME), residual, U8))}

    model, data = build_function(layers)
    got, log = run_logged(tools, model, data, CUDA, f"--gpu-arch={SMALL_GPU}")
    assert log.kernels[f"conv_{tile}"] == 2, log.kernels
    assert_matches_llvm(tools, got, model, data)
    assert_assembles(compile_ptx(tools, model, SMALL_GPU))


def test_each_streamed_tile(tools):
    """Enough rows that a block goes round its ring of stages, and takes several tiles."""

    def layers(f):
        x, filters = f.random((1, 29, 27, 96), U8), weights(f, 272, 2, 2, 96, limit=127)
        residual = f.random((1, 29, 27, 272), U8)
        return {"fused": f.relu(f.add(f.layer(x, filters, pads=[1, 0, 0, 1]), residual, U8))}

    model, data = build_function(layers)
    seen, expected = [], None
    while len(seen) == len(set(seen)):
        flags = CUDA, f"--gpu-tile-rank={len(seen)}"
        got, log = run_logged(tools, model, data, *flags)
        seen += [kind for kind in log.kernels if "conv" in kind]
        assert_equal(got, expected := expected or got)
        assert_assembles(compile_ptx(tools, model, "sm_90a", flags[1]))
    assert_matches_llvm(tools, expected, model, data)
    assert {"conv_128x256w2", "conv_192x128w3r", "conv_256x64w4r", "conv_64x32w1r"} <= set(seen)


def test_windows_beyond_tma_get_mma_sync(tools):
    def layers(f):
        x, filters = f.random((1, 40, 40, 16), U8), weights(f, 8, 2, 2, 16)
        return {
            "stride": f.layer(x, filters, strides=[9, 1]),
            "near": f.layer(x, filters, strides=[8, 1]),
        }

    model, data = build_function(layers)
    got, log = run_logged(tools, model, data, CUDA)
    assert sorted("w" in kind for kind in log.kernels if "conv" in kind) == [False, True]
    assert_matches_llvm(tools, got, model, data)


@pytest.mark.parametrize("capability", [86, 90])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_float_layers(tools, seed, capability):
    rng = np.random.default_rng(seed)
    shape = [2, int(rng.choice([3, 6, 18, 48])), *rng.integers(7, 20, 2).tolist()]
    terms = [op("MatMul", op("Flatten", X, axis=2), op("Transpose", op("Flatten", X, axis=2)))]
    for groups in 1, 1, 3:
        window, strides, dilations = rng.integers(1, [[4], [4], [3]], (3, 2)).tolist()
        filters = noise(groups * int(rng.choice([5, 24])), shape[1] // groups, *window)
        pads = rng.integers(0, window * 2).tolist()
        terms.append(
            op("Conv", X, filters, group=groups, strides=strides, dilations=dilations, pads=pads)
        )
    model, data = fit_tf32(build_model(shape, terms), {X: noise(*shape)})
    got, log = run_logged(tools, model, data, CUDA, capability=capability)
    assert any("matmul" in kind for kind in log.kernels)
    assert_close(got, oracle(model, data), atol=1e-4)


@pytest.mark.parametrize("capability", [86, 90])
def test_tf32_rounds_to_the_nearest(tools, capability):
    """Cutting the bits off instead would shrink each sum of positive products by 2^-11 or so."""
    x = np.abs(noise(8, 512)) + 1
    model = build_model(x.shape, [op("MatMul", X, x.T.copy()), op("MatMul", X, op("Transpose", X))])
    got, _ = run_logged(tools, model, {X: x}, CUDA, capability=capability)
    assert_close(got, oracle(model, {X: x}), rtol=2**-13)


def test_shallow_float_products_keep_all_bits(tools):
    """As where a rotary embedding multiplies positions by frequencies."""
    x = noise(2, 40, 1) * 4000
    terms = [op("MatMul", X, noise(1, 32)), op("MatMul", X, op("Transpose", X, perm=[0, 2, 1]))]
    model = build_model(x.shape, terms)
    assert_equal(run_logged(tools, model, {X: x}, CUDA)[0], oracle(model, {X: x}))


@pytest.mark.parametrize("form", FORMS)
def test_attention_is_one_kernel(tools, form):
    model, data = build_model(SHAPE, [FORMS[form]()]), {X: noise(*SHAPE)}
    got, log = run_logged(tools, model, data, CUDA)
    assert log.kernels["attention"] == 1
    assert_close_in_tf32(got, oracle(model, data))
    quantized, _ = tools.quantize(model, data)
    got, log = run_logged(tools, quantized, data, CUDA)
    assert log.kernels["attention"] == 1 and "rows" not in log.kernels
    assert sqnr(got, tools.run(quantized, data, "--target=llvm")) > 50


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"),
    [(70, 130, 64, 64), (1, 65, 128, 128), (65, 33, 7, 81), (3, 9, 130, 8)],
)
def test_attention_of_several_blocks(tools, queries, keys, depth, width):
    def take(rows, columns, first):
        return op("Slice", X, [0, first], [rows, first + columns], [1, 2])

    shape = 2, max(queries, keys), 2 * depth + width
    scores = op(
        "MatMul", take(queries, depth, 0), op("Transpose", take(keys, depth, depth), perm=[0, 2, 1])
    )
    result = op(
        "MatMul", op("Softmax", op("Mul", scores, depth**-0.5)), take(keys, width, 2 * depth)
    )
    model, data = build_model(shape, [result]), {X: noise(*shape)}
    got, log = run_logged(tools, model, data, CUDA)
    assert log.kernels["attention"] == (depth <= 128)
    assert_close_in_tf32(got, expected := oracle(model, data))
    quantized, _ = tools.quantize(model, data, "--min-sqnr=0")
    on_cpu = sqnr(tools.run(quantized, data, "--target=llvm"), expected)
    assert sqnr(run_logged(tools, quantized, data, CUDA)[0], expected) > on_cpu - 0.5
    for each in model, quantized:
        assert_assembles(compile_ptx(tools, each, "sm_86"))


def test_attention_takes_16_bits(tools):
    model, data = build_model(SHAPE, [pytorch_sdpa(groups=2)]), {X: noise(*SHAPE)}
    rules = tools.configure("fallback = true\n" + WORDS + "fallback = false\n")
    got, log = run_logged(tools, tools.quantize(model, data, rules)[0], data, CUDA)
    assert log.kernels["attention"] == 1 and sqnr(got, oracle(model, data)) > 55


def test_a_pool_pads_by_itself(tools):
    def layers(f):
        x = f.random((2, 9, 11, 32), U8)
        return {"y": f.max_pool(x, [3, 3], strides=[2, 2], pads=[1, 1, 1, 1])}

    model, data = build_function(layers)
    got, log = run_logged(tools, model, data, CUDA)
    assert log.kernels == {"points": 1}
    assert_equal(got, tools.run(model, data, "--target=llvm"))
    loads = re.findall(
        r"ld\.global(?:\.nc)?\.(\S+)", compile_ptx(tools, model, "sm_80").read_text()
    )
    assert loads == ["v4.b32"] * 9


def test_few_long_rows_are_shared_among_blocks(tools):
    x = noise(2, 100003) + 3
    centred = x - x.mean(1, np.float64, keepdims=True)
    softmax = np.exp(centred) / np.exp(centred).sum(1, keepdims=True)
    model = build_model(x.shape, [op("Softmax", X)])
    got, log = run_logged(tools, model, {X: x}, CUDA)
    assert log.kernels["parts"] == 2
    assert_close(got, dict.fromkeys(got, softmax.astype(np.float32)), atol=0)
    model = build_untyped(x.shape, [op("ReduceSum", op("Cast", op("Mul", X, 99.0), to=7))])
    assert_equal(run_logged(tools, model, {X: x}, CUDA)[0], oracle(model, {X: x}))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_convolutions(tools, seed):
    def layers(f):
        results = {}
        for index in range(6):
            rank, groups = f.rng.integers(1, 4), f.rng.choice([1, 1, 1, 2, 3, 8])
            channels = f.rng.choice([1, 2, 3, 4, 8, 16, 24, 64, 80] if groups < 8 else [1, 2, 4])
            filters = f.rng.choice([1, 1, 5, 8, 36] if groups > 1 else [3, 16, 70, 130])
            window, strides, dilations = f.rng.integers(1, [[4], [4], [3]], (3, rank))
            sizes = (window - 1) * dilations + f.rng.integers(2, [0, 300, 20, 7][rank], rank)
            results[f"layer{index}"] = f.layer(
                f.random((2, *sizes, groups * channels), [U8, U8_AT_ZERO][index % 2]),
                weights(f, groups * filters, *window, channels, limit=127),
                result=[U8_RESULT, None, U8_RESULT][index % 3],
                groups=groups,
                strides=strides.tolist(),
                dilations=dilations.tolist(),
                pads=f.rng.integers(0, 3, 2 * rank).tolist(),
            )
        return results

    model, data = build_function(layers, seed)
    got, log = run_logged(tools, model, data, CUDA, capability=[87, 90][seed % 2])
    assert "direct" not in log.kernels
    assert_matches_llvm(tools, got, model, data)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_products_of_activations(tools, seed):
    rng = np.random.default_rng(seed)
    batch, rows, depth, columns = rng.integers(1, [5, 300, 200, 300])
    x = rng.integers(0, 256, (batch, max(rows, columns), depth), np.uint8)
    lhs = op("Slice", X, [0], [rows], [1])
    rhs = op("Transpose", op("Slice", X, [-columns], [999], [1]), perm=[0, 2, 1])
    zero_points = [(0, 128), (7, 128), (0, 3), (200, 255)]
    terms = [op("MatMulInteger", lhs, rhs, *np.uint8(pair)) for pair in zero_points]
    model = build_untyped(x.shape, terms, dtype=np.uint8)
    got, log = run_logged(tools, model, {X: x}, CUDA, f"--gpu-arch={SMALL_GPU}")
    assert sum(count for kind, count in log.kernels.items() if "matmul" in kind) == len(terms)
    assert_equal(got, oracle(model, {X: x}))
    assert_assembles(compile_ptx(tools, model, SMALL_GPU))


@pytest.mark.parametrize("length", [2, 7, 64, 197, 768, 3000, 20001])
def test_a_softmax_or_a_layer_norm_is_one_kernel(tools, length):
    """Except that a row which is too long for registers takes several."""
    data, gain = {X: noise(5, length)}, noise(length)
    # In f64, as ONNX Runtime's variance cancels badly in a row of two close values.
    centred = data[X] - data[X].mean(1, np.float64, keepdims=True)
    normal = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5)
    for term, exact in [
        (op("Softmax", X), np.exp(centred) / np.exp(centred).sum(1, keepdims=True)),
        (op("LayerNormalization", X, gain, gain), normal * gain + gain),
    ]:
        got, log = run_logged(tools, build_model([5, length], [op("Tanh", term)]), data, CUDA)
        assert log.kernels == {"rows": 1} or length > 20000
        assert_close(got, dict.fromkeys(got, np.tanh(exact).astype(np.float32)))


def test_reductions_of_every_type(tools):
    x = noise(3, 1100) * 40
    whole = op("Cast", X, to=7)
    terms = [
        op("ReduceSum", op("Mul", whole, np.int64(2**40)), [1]),
        op("ReduceMax", op("Cast", op("Abs", X), to=2), [1]),
        op("ReduceMin", op("Cast", X, to=6)),
        op("ArgMax", X, axis=1),
        op("ArgMax", X, axis=0),
    ]
    model = build_untyped(x.shape, terms)
    assert_equal(run_logged(tools, model, {X: x}, CUDA)[0], oracle(model, {X: x}))


def test_comparisons_of_signed_bytes(tools):
    x = np.random.default_rng(0).integers(-128, 128, (2, 64), np.int8)
    a, b = op("Gather", X, 0), op("Gather", X, 1)
    names = "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Min", "Max"
    model = build_untyped(x.shape, [op(name, a, b) for name in names], dtype=np.int8)
    assert_equal(run_logged(tools, model, {X: x}, CUDA)[0], oracle(model, {X: x}))


@pytest.mark.parametrize("length", [2, 4, 16])
def test_half_floats(tools, length):
    x = noise(3, length, dtype=np.float16)
    product = op("Mul", op("Cast", X, to=1), noise(length))
    model = build_model(x.shape, [op("Cast", product, to=10)], dtype=np.float16)
    assert_equal(run_logged(tools, model, {X: x}, CUDA)[0], oracle(model, {X: x}))


def test_a_large_pool_of_few_channels_is_shared_among_threads(tools):
    data = {X: noise(2, 40, 40, 6)}
    model = build_model([2, 40, 40, 6], [op("ReduceMean", X, [1, 2])])
    got, log = run_logged(tools, model, data, CUDA)
    assert log.kernels == {"rows": 1}
    assert_close(got, oracle(model, data))


def test_powers_are_those_of_the_c_library(tools):
    values = np.float32([0, 0.5, 1, 2, 3, 2.5, 10, 1e-40, 1e30, 2**24 + 2, np.inf, np.nan])
    x = np.concatenate([values, -values])
    whole = op("Unsqueeze", op("Cast", op("Slice", X, [2], [7]), to=7), [1])
    terms = [
        op("Pow", op("Unsqueeze", X, [1]), X),
        op("Pow", whole, np.int64([-1, 0, 1, 7, 15])),
        op("Pow", op("Mul", whole, whole), np.float32([0.5, 1.5])),
    ]
    model = build_untyped(x.shape, terms)
    expected = tools.run(model, {X: x}, "--target=llvm")
    assert_close(run_logged(tools, model, {X: x}, CUDA)[0], expected, rtol=1.2e-7, atol=2e-45)


@pytest.fixture(scope="module", params=NETWORKS)
def network(request, tmp_path_factory):
    build, data = NETWORKS[request.param]
    return Tools(tmp_path_factory.mktemp("network")).quantize(build(), data)[0], data


@pytest.mark.parametrize("capability", [90, 100])
def test_whole_networks(tools, network, capability):
    got, log = run_logged(tools, *network, CUDA, capability=capability)
    assert sqnr(got, tools.run(*network, "--target=llvm")) > 40
    assert sum(count for kind, count in log.kernels.items() if "conv" in kind) == 6


@pytest.mark.parametrize("arch", ["sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120"])
def test_networks_assemble_for_each_gpu(tools, network, arch):
    assert_assembles(compile_ptx(tools, network[0], arch, *list_shapes(network[1])))


@pytest.mark.parametrize("build", ["conversions", "other_ops", "unusual_layers"])
def test_quantized_ops_assemble(tools, build):
    assert_assembles(
        compile_ptx(tools, build_function(getattr(test_arithmetic, build))[0], "sm_90")
    )


@pytest.mark.parametrize("name", CASES := merge_by_shape(OPERATORS))
def test_operators_assemble(tools, name):
    assert_assembles(compile_ptx(tools, build_untyped(*CASES[name]), "sm_90"))


@pytest.mark.parametrize("arch", ["sm_90", "sm_90a"])
def test_large_layers_do_not_spill_and_use_wide_accesses(tools, arch):
    def conv(x, *shape, **window):
        return op("Conv", x, noise(*shape) / 40, noise(shape[0]), pads=[1] * 4, **window)

    stem = op("Relu", conv(X, 256, 3, 3, 3))
    block = op("Add", conv(conv(stem, 256, 256, 3, 3), 256, 256, 3, 3), stem)
    pooled = op("MaxPool", conv(block, 256, 1, 3, 3, group=256), kernel_shape=[2, 2])
    model = build_model(["N", 3, "H", "W"], [op("Flatten", conv(pooled, 128, 256, 3, 3))])
    quantized, _ = tools.quantize(model, {X: noise(2, 3, 8, 8)})
    assert_assembles(path := compile_ptx(tools, quantized, arch, "--shape=x=64x3x56x56"))
    if arch == "sm_90a":
        return
    kernels = re.findall(r"\.entry (\w+)_\d+\((.*?)^}", path.read_text(), re.S | re.M)
    assert {"conv_128x256", "depthwise"} <= {kind for kind, _ in kernels}
    for kind, text in kernels:
        if kind != "points":
            assert set(re.findall(r"(?:ld|st)\.global(?:\.nc)?\.(\S+)", text)) <= {
                "v4.b32",
                "v2.b64",
            }, kind


def swap_first_pair(match):
    return match[1] + match[3] + b", " + match[2]


PAIR = rb"(%r\d+), (%r\d+)"
BREAKAGES = {
    "sums": (rb"(mma\.sync\S+\s+\{)" + PAIR, swap_first_pair),
    "left fragment": (rb"(mma\.sync\S+\s+\{[^}]+\},\s+\{)" + PAIR, swap_first_pair),
    "right fragment": (rb"(mma\.sync\S+(?:\s+\{[^}]+\},){2}\s+\{)" + PAIR, swap_first_pair),
    "ldmatrix": (rb"(ldmatrix\S+ \{)" + PAIR, swap_first_pair),
    "sign": (rb"s32\.u8\.s8", b"s32.s8.s8"),
    "barrier": (rb"bar\.sync", b"//r.sync"),
    "wait": (rb"(cp\.async\.wait_group\s+)\d", rb"\g<1>9"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_broken_kernel_fails_the_comparison(tools, breakage):
    def layer(f):
        return {"sums": f.layer(f.random((40, 640), U8), weights(f, 32, 640))}

    model, data = build_function(layer)
    library = tools.compile(model, CUDA)
    assert_matches_llvm(tools, tools.run(library, data), model, data)
    library.write_bytes(re.sub(*BREAKAGES[breakage], library.read_bytes()))
    got = tools.run(library, data)
    with pytest.raises(AssertionError, match="sums"):
        assert_matches_llvm(tools, got, model, data)


@pytest.mark.parametrize(("offset", "fault"), [(b"64", "out of bounds"), (b"4", "not aligned")])
def test_a_stray_access_is_a_fault(tools, offset, fault):
    def move(store):
        moved = store[0].replace(b"]", b"+" + offset + b"]").replace(b", ", b",")
        return moved.ljust(len(store[0]))

    library = tools.compile(build_model([16], [op("Relu", X)]), CUDA)
    library.write_bytes(re.sub(rb"st\.global.*;", move, library.read_bytes()))
    done = tools.start("qopt-run", library, "--input", tools.save({X: noise(16)}))
    assert done.returncode == 1 and fault in done.stderr


FAULTS = {
    r"/griddepcontrol\.wait;/": "before the wait for the last kernel",
    r"/(wgmma\.wait_group\S+\s+)1/$019": "overwrites what a wgmma may still read",
    r"/mbarrier\.arrive\.shared[^;]*;/": "wait for ever",
}


@pytest.mark.parametrize("edit", FAULTS)
def test_a_missing_wait_is_a_fault(tools, edit):
    def layers(f):
        return {
            "sums": f.layer(
                f.layer(f.random((8, 16), U8), weights(f, 2048, 16), result=U8_RESULT),
                weights(f, 32, 2048),
            )
        }

    model, data = build_function(layers)
    arguments = tools.save(model), CUDA, "--input", tools.save(data)
    done, _ = start_logged(tools, *arguments, edit=edit)
    assert done.returncode == 1 and FAULTS[edit] in done.stderr
