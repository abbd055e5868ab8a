"""The vector code around the layers, for each instruction set, and its profile."""

import re
import struct

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from processors import AMX, limit_to
from small_networks import encoder, residual_network, sentences
from support import ROOT, assert_close, assert_equal, execute, oracle, read_build_setting

IMAGE = (2, 24, 9, 7)
IMAGES = {X: noise(6, 3, 12, 12)}


def conv(x, inputs, outputs, size=1):
    weights = noise(outputs, inputs, size, size) / np.float32(size * inputs**0.5)
    return op("Conv", x, weights, pads=[size // 2] * 4)


def shuffle(x, channels, groups):
    split = op("Reshape", x, [2, groups, channels // groups, 9, 7])
    return op("Reshape", op("Transpose", split, perm=[0, 2, 1, 3, 4]), [2, channels, 9, 7])


def shuffles():
    wide = conv(X, 24, 70)
    pairs = op("Transpose", op("Reshape", wide, [70, 2, 63]), perm=[1, 0, 2])
    halves = op("Reshape", pairs, [2, 2, 35, 9, 7])
    split = op("Split", shuffle(wide, 70, 2), axis=1, num_outputs=2, outputs=2)
    parts = [
        (shuffle(wide, 70, 7), 70),
        (shuffle(conv(X, 24, 6), 6, 3), 6),
        (split[0], 35),
        (split[1], 35),
        *((op("Gather", halves, index), 35) for index in (0, -1)),
    ]
    return [conv(part, channels, 5, 3) for part, channels in parts]


def concats():
    a, b, c = conv(X, 24, 5), op("Relu", conv(X, 24, 19, 3)), conv(X, 24, 16)
    inner = op("Concat", a, b, axis=1)
    pooled = op("MaxPool", inner, kernel_shape=[3, 3], pads=[1] * 4)
    outer = op("Concat", inner, c, pooled, a, axis=1)
    updated = op("Add", conv(c, 16, 16, 3), c)
    return [
        conv(outer, 69, 4, 3),
        conv(op("Concat", c, updated, axis=2), 16, 4, 3),
        conv(op("Pad", b, [0, 0, 1, 2, 0, 0, 0, 1], 0.5), 19, 4, 3),
        conv(inner, 24, 4, 5),
    ]


def rows():
    terms = []
    for length in 8, 9, 21, 63, 216:
        x = op("Reshape", X, [2, -1, length])
        normalized = op("LayerNormalization", op("Add", x, op("Sin", x)), noise(length))
        terms += [normalized, op("Softmax", op("Mul", normalized, 3.0)), op("ReduceMax", x, [2])]
    return terms


@pytest.mark.parametrize("isa", ["ALL", "SSE41"])
@pytest.mark.parametrize("build", [shuffles, concats, rows])
def test_moves_and_rows_match_onnx_runtime(tools, build, isa):
    model, data = build_model(IMAGE, build()), {X: noise(*IMAGE)}
    got = tools.run(model, data, "--target=llvm", env=limit_to(isa))
    assert_close(got, oracle(model, data), atol=1e-4)


@pytest.mark.parametrize("build", [shuffles, concats])
def test_moves_of_bytes_give_the_same_bits_with_any_threads(tools, build):
    data = {X: noise(*IMAGE)}
    quantized, _ = tools.quantize(build_model(IMAGE, build()), data, "--integer-only")
    expected = tools.run(tools.compile(quantized, "--cpu=x86-64"), data)
    for threads in 1, 3:
        assert_equal(tools.run(quantized, data, f"--threads={threads}"), expected)


def test_a_channel_shuffle_needs_no_transpose(tools):
    model = build_model(IMAGE, [conv(shuffle(conv(X, 24, 70), 70, 7), 70, 1)])
    steps = tools.profile(model, {X: noise(*IMAGE)}, "--target=llvm")[0]["steps"]
    kinds = [step["implementation"].split()[0] for step in steps]
    assert kinds[kinds.index("conv") :][:3] == ["conv", "shuffle", "conv"]


@pytest.mark.parametrize("target", ["onednn", "llvm"])
def test_the_profile_accounts_for_each_layer(tools, target):
    first = op("Conv", X, noise(32, 24, 3, 3), name="first")
    model = build_model(IMAGE, [op("Conv", op("Relu", first), noise(8, 32, 1, 1), name="second")])
    data = {X: noise(*IMAGE)}
    figures, done = tools.profile(tools.quantize(model, data)[0], data, f"--target={target}")
    layers = [step for step in figures["steps"] if step["int8_multiply_adds"]]
    pixels = 2 * 7 * 5
    assert [step["int8_multiply_adds"] for step in layers] == [
        pixels * 32 * 24 * 9,
        pixels * 8 * 32,
    ]
    for step, name in zip(layers, ["first", "second"], strict=True):
        assert name in step["layer"]
        assert step["implementation"] in done.stdout
        rate = step["int8_multiply_adds"] / step["median_ms"] * 1e3
        assert step["int8_peak_share"] == pytest.approx(rate / figures["int8_peak_per_second"])


def test_the_profile_is_json_whatever_the_names(tools):
    model = """func.func @main(%x: tensor<9xf32> {qnn.name = "x"})
        -> (tensor<9xf32> {qnn.name = "y"}) {
      %y = qnn.exp %x : tensor<9xf32> loc("a\\FFb")
      return %y : tensor<9xf32>
    }"""
    steps = tools.profile(model, {X: noise(9)})[0]["steps"]
    assert steps[0]["layer"] == "a\N{REPLACEMENT CHARACTER}b"


@pytest.mark.parametrize(("cpu", "has_dot"), [("aarch64", False), ("neoverse-n1", True)])
def test_cross_compiling_for_arm(tools, cpu, has_dot):
    quantized, _ = tools.quantize(residual_network(), IMAGES)
    flags = "--shape=x=1x3x12x12", f"--cpu={cpu}"
    library = tools.compile(quantized, *flags, "--target=llvm")
    elf_machine_aarch64 = 183
    assert struct.unpack_from("<H", library.read_bytes(), 18) == (elf_machine_aarch64,)
    assert ("sdot" in execute(read_build_setting("CMAKE_OBJDUMP"), "-d", library)) == has_dot
    assert "--target llvm" in tools.refuse("qopt-compile", quantized, *flags, "-o", library)


# Each generation's instruction set, and how it multiplies bytes.
GENERATIONS = {
    "x86-64": ("ALL", r"\spmaddwd\s.*xmm"),
    "haswell": ("AVX2", r"vpmaddubsw\s.*ymm"),
    "alderlake": ("AVX2_VNNI", r"vpdpbusd\s.*ymm"),
    "skylake-avx512": ("AVX512_CORE", r"vpmaddubsw\s.*zmm"),
    "cascadelake": ("AVX512_CORE_VNNI", r"vpdpbusd\s.*zmm"),
    "sapphirerapids": (AMX, r"tdpb[su][su]d\s.*tmm"),
}


@pytest.mark.parametrize("cpu", GENERATIONS)
def test_each_x86_generation_gives_the_same_bits(tools, cpu):
    data = sentences(2, 19)
    quantized, _ = tools.quantize(encoder(), sentences(32, 16), "--integer-only")
    shapes = "--shape=x=2x19", "--shape=mask=2x19"
    library = tools.compile(quantized, *shapes, f"--cpu={cpu}", "--target=llvm")
    isa, instruction = GENERATIONS[cpu]
    assert re.search(instruction, execute(read_build_setting("CMAKE_OBJDUMP"), "-d", library))
    env = limit_to(isa)
    # A processor may have the set, but lack another feature of this model.
    if "lacks" in tools.start("qopt-run", library, "--input", tools.save(data)).stderr:
        pytest.skip(f"this processor cannot run code for {cpu}")
    assert_equal(tools.run(library, data, env=env), tools.run(quantized, data))


def test_the_runtime_builds_alone(tools):
    """As it must for Arm."""
    compilers = [
        f"-D{name}={read_build_setting(name)}"
        for name in ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CMAKE_MAKE_PROGRAM")
    ]
    cmake = read_build_setting("CMAKE_COMMAND")
    execute(
        cmake,
        "-S",
        ROOT,
        "-B",
        tools.folder,
        "-G",
        read_build_setting("CMAKE_GENERATOR"),
        "-DQOPT_RUNTIME_ONLY=ON",
        "-DCMAKE_BUILD_TYPE=None",
        *compilers,
    )
    execute(cmake, "--build", tools.folder)
    assert [path.name for path in (tools.folder / "lib").glob("*.so")] == ["libqopt_runtime.so"]
