"""Elementwise ops after a layer run inside its kernel, on every kind of main loop."""

import re

import numpy as np
import onnx
import pytest
from onnx_terms import X, build_model, noise, op
from processors import AMX, limit_to
from support import SEEDS, assert_close, assert_equal, oracle, sqnr

import qopt
from gpu import assert_assembles, compile_ptx, fit_tf32, run_logged

IMAGE = (1, 32, 17, 19)
DATA = {X: noise(*IMAGE)}


def conv(x, inputs, outputs, size=1, groups=1):
    weights = noise(outputs, inputs // groups, size, size)
    weights /= np.float32(size * (inputs // groups) ** 0.5)
    return op("Conv", x, weights, noise(outputs), pads=[size // 2] * 4, group=groups)


def gate(x, factor):
    return op("Mul", x, factor)


ACTIVATIONS = {
    "silu": lambda x: gate(x, op("Sigmoid", x)),
    "quick gelu": lambda x: op("Mul", op("Sigmoid", op("Mul", x, 1.702)), x),
    "hard swish": lambda x: op("HardSwish", x),
    "hard swish, spelled out": lambda x: op(
        "Div", gate(x, op("Clip", op("Add", x, 3.0), 0.0, 6.0)), 6.0
    ),
    "gelu": lambda x: op("Gelu", x),
    "gelu, spelled out": lambda x: op(
        "Mul", gate(x, op("Add", op("Erf", op("Div", x, 2**0.5)), 1.0)), 0.5
    ),
    "gelu by tanh": lambda x: op("Gelu", x, approximate="tanh"),
}
# Each differs a little from one of those, so it must not be taken for it.
LOOKALIKES = [
    lambda x: gate(x, op("Sigmoid", op("Add", x, 0.5))),
    lambda x: op("Min", ACTIVATIONS["silu"](x), 1.5),
    lambda x: op("Div", gate(x, op("Clip", op("Add", x, 3.0), 0.0, 6.0)), 5.0),
    lambda x: op("Div", gate(x, op("Clip", op("Add", x, 3.0), 1.0, 6.0)), 6.0),
    lambda x: op("Mul", gate(x, op("Add", op("Erf", x), 1.0)), 0.5),
    lambda x: op("Mul", gate(x, op("Add", op("Tanh", op("Mul", x, 0.7978846)), 1.0)), 0.5),
]


def network(activations, groups=(32, 4, 1)):
    """Depthwise, grouped and plain 3x3 layers in turn, each with one of the activations."""
    x = conv(X, 32, 32)
    for index, activation in enumerate(activations):
        x = activation(conv(x, 32, 32, 3, groups=groups[index % len(groups)]))
    return build_model(IMAGE, [conv(x, 32, 8)])


def list_steps(tools, model, *flags, env=None):
    """The kernels from the first layer to the last, without the fills of their borders."""
    steps = tools.profile(model, DATA, *flags, env=env)[0]["steps"]
    kinds = [step["implementation"].split()[0] for step in steps]
    layers = [i for i, kind in enumerate(kinds) if kind not in ("copy", "loops", "rows")]
    return [kind for kind in kinds[layers[0] : layers[-1] + 1] if kind != "borders"]


@pytest.mark.parametrize("isa", ["ALL", "AVX2", "SSE41"])
def test_float_layers_take_activations_as_post_ops(tools, isa):
    model = network(ACTIVATIONS.values(), groups=(32, 4, 1) if isa == "SSE41" else (4, 1))
    assert list_steps(tools, model, env=limit_to(isa)) == ["oneDNN"] * (len(ACTIVATIONS) + 2)
    assert_close(tools.run(model, DATA, env=limit_to(isa)), oracle(model, DATA), atol=1e-4)


def test_float_models_with_depthwise_layers_get_generated_kernels(tools):
    model, env = network(ACTIVATIONS.values()), limit_to("AVX2")
    steps = list_steps(tools, model, env=env)
    assert (set(steps), len(steps)) == ({"conv", "depthwise"}, len(ACTIVATIONS) + 2)
    assert_close(tools.run(model, DATA, env=env), oracle(model, DATA), atol=1e-4)


@pytest.mark.parametrize("target", ["onednn", "llvm"])
def test_other_functions_keep_their_meaning(tools, target):
    model = build_model(IMAGE, [each(conv(X, 32, 3 + i)) for i, each in enumerate(LOOKALIKES)])
    assert_close(tools.run(model, DATA, f"--target={target}"), oracle(model, DATA), atol=1e-4)


def test_post_ops_keep_nan(tools):
    terms = [each(conv(X, 32, 8 + i)) for i, each in enumerate(ACTIVATIONS.values())]
    data = {X: DATA[X].copy()}
    data[X][0, 0, 2, 3] = np.nan
    for result in tools.run(build_model(IMAGE, terms), data).values():
        assert np.isnan(result[0, :, 2, 3]).all() and np.isnan(result).sum() == result.shape[1]


@pytest.mark.parametrize("flags", [(), ("--integer-only",)], ids=["default", "integer-only"])
@pytest.mark.parametrize("isa", [AMX, "AVX2_VNNI", "AVX512_CORE", "AVX2"])
def test_int8_layers_need_no_other_kernel(tools, isa, flags):
    env = limit_to(isa)
    model = network([ACTIVATIONS[name] for name in ("silu", "hard swish", "gelu")])
    quantized, _ = tools.quantize(model, DATA, *flags)
    # Without VNNI, the plain 3x3 layer is Winograd's or oneDNN's.
    plain = {"AVX2": "Winograd", "AVX512_CORE": "oneDNN"}.get(isa, "conv")
    steps = list_steps(tools, quantized, env=env)
    got, exact = tools.run(quantized, DATA, env=env), tools.run(quantized, DATA, "--target=llvm")
    if flags and plain == "oneDNN":
        # Its post-ops compute in floats, so the integer rescale and lookup follow it.
        assert steps.pop(4) == "loops"
    assert steps == ["conv", "depthwise", "conv", plain, "conv"]
    assert sqnr(got, oracle(model, DATA)) > 25
    if flags:
        assert_equal(got, exact)
    else:
        assert sqnr(got, exact) > 45


@pytest.mark.parametrize("flags", [(), ("--integer-only",)], ids=["default", "integer-only"])
def test_gpu_layers_need_no_other_kernel(tools, flags):
    model = network([ACTIVATIONS[name] for name in ("silu", "hard swish", "gelu")])
    quantized, _ = tools.quantize(model, DATA, *flags)
    got, log = run_logged(tools, quantized, DATA, "--target=cuda")
    # Those two change the layouts of the input and the output.
    assert log.kernels["points"] == 2 and log.kernels.total() == 7
    exact = tools.run(quantized, DATA, "--target=llvm")
    if flags:
        assert_equal(got, exact)
    assert sqnr(got, exact) > 45 and sqnr(got, oracle(model, DATA)) > 25
    assert_assembles(compile_ptx(tools, quantized, "sm_90"))


def residual_blocks():
    """Each activation follows a sum. With 70 channels, the residual's rows are unaligned."""
    x = conv(X, 32, 70)
    for name in "silu", "hard swish", "gelu":
        x = op("Relu", conv(x, 70, 70, 3))
        x = ACTIVATIONS[name](op("Add", conv(x, 70, 70, 3), x))
    return build_model(IMAGE, [x])


def upsampling_blocks(shape=IMAGE):
    """Transposed convolutions and a pixel shuffle, each with an activation."""

    def transposed(x, size, groups=1, **attributes):
        weights = noise(32, 32 // groups, size, size) / np.float32((32 // groups) ** 0.5)
        return op("ConvTranspose", x, weights, noise(32), group=groups, **attributes)

    x = ACTIVATIONS["silu"](transposed(conv(X, 32, 32), 2, strides=[2, 2]))
    # This one's result is cropped.
    x = ACTIVATIONS["gelu"](transposed(x, 3, groups=2, strides=[2, 1], pads=[1] * 4))
    x = ACTIVATIONS["hard swish"](op("DepthToSpace", conv(x, 32, 128), blocksize=2))
    return build_model(shape, [conv(x, 32, 8)])


def lower_for_onednn(tools, model):
    """The IR with which oneDNN runs every layer."""
    if isinstance(model, onnx.ModelProto):
        model = tools.opt(tools.translate(model), "--qopt-prepare")
    passes = "lower-to-linalg", "match-kernels", "hoist-elementwise", "fuse-epilogues"
    return tools.opt(model, *(f"--qopt-{name}" for name in passes))


@pytest.mark.parametrize("build", [residual_blocks, upsampling_blocks])
def test_onednn_takes_activations_after_sums_and_shuffles(tools, build):
    model = build()
    quantized, _ = tools.quantize(model, DATA)
    for each in model, quantized:
        ir = lower_for_onednn(tools, each)
        assert sorted(re.findall(r"then (\w+)", ir)) == ["gelu_erf", "hard_swish", "swish"]
        assert "math.e" not in ir
    got = tools.run(tools.compile(quantized, "--cpu=x86-64"), DATA)
    assert sqnr(got, tools.run(quantized, DATA, "--target=llvm")) > 35
    assert sqnr(got, oracle(model, DATA)) > 25


@pytest.mark.parametrize("isa", ["ALL", "AVX2", "SSE41"])
@pytest.mark.parametrize("build", [residual_blocks, upsampling_blocks])
def test_float_activations_after_sums_and_shuffles(tools, build, isa):
    model = build()
    assert_close(tools.run(model, DATA, env=limit_to(isa)), oracle(model, DATA), atol=1e-4)


@pytest.mark.parametrize("target", ["onednn", "llvm", "cuda"])
def test_constants_follow_their_channels_above_a_shuffle(tools, target):
    grown = [
        op("ConvTranspose", X, noise(32, 6 // groups, 3, 3), strides=[2, 2], group=groups)
        for groups in (1, 2)
    ]
    grown += [
        op("DepthToSpace", conv(X, 32, 24), blocksize=2, mode=mode) for mode in ("DCR", "CRD")
    ]
    terms = [op("Tanh", op("PRelu", x, noise(6, 1, 1))) for x in grown]
    # These vary with the pixel, so they stay below the shuffle.
    for size, shape in (1, [38]), (3, [34, 1]):
        shuffled = op("DepthToSpace", conv(X, 32, 160, size), blocksize=2)
        terms.append(op("Tanh", op("Mul", shuffled, noise(*shape))))
    model, data = fit_tf32(build_model(IMAGE, terms), DATA)
    assert_close(tools.run(model, data, f"--target={target}"), oracle(model, data), atol=1e-4)


@pytest.mark.parametrize("cpu", ["native", "x86-64"])
def test_activations_above_a_shuffle_take_open_shapes(tools, cpu):
    model = upsampling_blocks(("N", 32, "H", "W"))
    quantized, _ = tools.quantize(model, DATA)
    exact, rounded = (
        qopt.load_library(tools.compile(each, "--shape=*=1..3x32x1..20x1..20", f"--cpu={cpu}"))
        for each in (model, quantized)
    )
    for shape in IMAGE, (3, 32, 1, 1), (2, 32, 5, 16):
        data = {X: noise(*shape)}
        assert_close(exact(data), oracle(model, data), atol=1e-4)
        assert sqnr(rounded(data), tools.run(quantized, data, "--target=llvm")) > 35


def test_integer_lookups_keep_their_bits_above_a_shuffle(tools):
    quantized, _ = tools.quantize(upsampling_blocks(), DATA, "--integer-only")
    unfused = tools.run(tools.compile(quantized, "--cpu=x86-64"), DATA)
    for target in "onednn", "cuda":
        assert_equal(tools.run(quantized, DATA, f"--target={target}"), unfused)


def test_a_library_calls_its_epilogue_from_winograd(tools):
    env = limit_to("AVX2")
    wide = conv(X, 32, 32)
    summed = op("Add", ACTIVATIONS["silu"](conv(wide, 32, 32, 3)), wide)
    model = build_model(IMAGE, [conv(op("Mul", summed, noise(17, 1)), 32, 8)])
    quantized, _ = tools.quantize(model, DATA)
    assert list_steps(tools, quantized, env=env) == ["conv", "Winograd", "conv"]
    tools.call("qopt-compile", quantized, "-o", library := tools.path(".so"), env=env)
    for threads in 1, 3:
        got = tools.run(library, DATA, f"--threads={threads}")
        assert_equal(got, tools.run(quantized, DATA, env=env))
    assert sqnr(got, oracle(model, DATA)) > 25


def random_chain(rng, x, shape, others):
    """Ops on `x` whose operands broadcast along any axes. `others` have its shape."""
    values = [x]
    for _ in range(rng.integers(2, 6)):
        sizes = [size if rng.random() < 0.5 else 1 for size in shape]
        operand = [
            rng.normal(size=sizes).astype(np.float32),
            values[rng.integers(len(values))],
            others[rng.integers(len(others))],
        ][rng.choice(3, p=[0.6, 0.2, 0.2])]
        y = op(str(rng.choice(["Add", "Mul", "Sub", "Max"])), values[-1], operand)
        values.append(op("Tanh", y) if rng.random() < 0.3 else y)
    return values[-1]


def random_model(rng):
    batch, height, width = (int(size) for size in rng.integers([1, 2, 2], [4, 9, 20]))
    channels = int(rng.choice([8, 24, 68]))
    shape = batch, channels, height, width
    first = conv(X, channels, channels)
    x = first
    for groups in 1, channels, 2:
        x = random_chain(rng, conv(x, channels, channels, 3, groups), shape, [first, X])
    tokens = op("Transpose", x, perm=[0, 2, 3, 1])
    dense = op("MatMul", tokens, noise(channels, channels) / np.float32(channels**0.5))
    dense = random_chain(rng, dense, (batch, height, width, channels), [tokens])
    scores = op("MatMul", dense, op("Transpose", tokens, perm=[0, 1, 3, 2]))
    scores = op("Mul", scores, 1 / channels)
    scores = random_chain(rng, scores, (batch, height, width, width), [noise(width)])
    return build_model(shape, [x, scores]), {X: noise(*shape)}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_chains_with_broadcasts(tools, seed):
    model, data = random_model(np.random.default_rng(seed))
    expected = oracle(model, data)
    # The GPU's layers are in tf32, whose 11 bits give 66 dB.
    for target, least in ("llvm", 90), ("cuda", 66):
        assert sqnr(tools.run(model, data, f"--target={target}"), expected) > least

    # A library for any x86-64 has oneDNN's kernels, which have no epilogue regions.
    quantized, _ = tools.quantize(model, data, "--integer-only")
    unfused = tools.run(tools.compile(quantized, "--cpu=x86-64"), data)
    for target in "onednn", "cuda":
        assert_equal(tools.run(quantized, data, f"--target={target}"), unfused)
