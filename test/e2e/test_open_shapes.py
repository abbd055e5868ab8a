"""One compilation runs at any shape, and gives what ONNX Runtime and the fixed form give."""

import ctypes
import mmap
import os
import sys
from collections import Counter
from contextlib import suppress
from ctypes import POINTER, c_int64, c_size_t

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_terms import X, build_model, build_untyped, noise, op
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException
from open_graphs import EDGES, open_model
from operator_cases import OPERATORS, floats, resize, size
from processors import limit_to
from quantized_cases import integers
from small_networks import encoder, residual_network, sentences
from support import (
    BUILD,
    ROOT,
    SEEDS,
    TARGETS,
    Tools,
    assert_close,
    assert_equal,
    execute,
    oracle,
    sqnr,
)
from test_c_api import ARGUMENT, OK, Info, api, assert_fails, create, load, run
from test_operators import open_axes

import qopt
from gpu import assert_assembles, compile_ptx, run_logged

# The JIT would otherwise hide a failure of the open form.
pytestmark = pytest.mark.filterwarnings("error:.*open shapes failed")
api.qopt_context_input.restype = api.qopt_context_output.restype = POINTER(Info)
PROCESSORS = {
    "native": "ALL",
    "x86-64-v3": "AVX2",
    "x86-64-v4": "AVX512_CORE",
    "x86-64": "ALL",
}


def give_ranges(model, largest):
    """From 0 for the batch, and from 1 for the others, up to `largest`."""
    dims = model.graph.input[0].type.tensor_type.shape.dim
    return "--shape=*=" + "x".join(
        f"{min(axis, 1)}..{most}" if dim.dim_param else str(most)
        for axis, (dim, most) in enumerate(zip(dims, largest, strict=True))
    )


def try_shapes(library, shapes):
    """The inputs and the results at each shape that no window is too large for."""
    for shape in shapes:
        data = {X: noise(*shape)}
        try:
            yield data, library(data)
        except qopt.Error as error:
            assert "cannot take them" in str(error) and min(shape[2:]) < 32


@pytest.mark.parametrize("seed", SEEDS)
def test_random_float_graphs(tools, seed):
    model, shapes = open_model(seed)
    flags = [[], [], ["--cpu=x86-64"], ["--target=llvm"], []][seed % 5]
    library = qopt.load_library(tools.compile(model, give_ranges(model, shapes[0]), *flags))
    results = list(try_shapes(library, shapes))
    assert len(results) >= 3
    for data, got in results:
        assert_close(got, oracle(model, data), rtol=1e-3, atol=5e-4)
    empty = library(noise(0, *shapes[0][1:]))
    assert [y.shape for y in empty.values()] == [(0, *y.shape[1:]) for y in results[0][1].values()]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_quantized_graphs(tools, seed):
    cpu = list(PROCESSORS)[seed % 5 % 4]
    limit_to(PROCESSORS[cpu])
    model, shapes = open_model(seed)
    quantized, report = tools.quantize(model, {X: noise(*shapes[0])})
    assert report["int8_layers"] > 0
    ranges = give_ranges(model, shapes[0])
    library = qopt.load_library(tools.compile(quantized, ranges, "--cpu", cpu))
    results = list(try_shapes(library, shapes))
    assert sqnr(results[0][1], oracle(model, results[0][0])) > 18
    for data, got in results[-2:]:
        assert sqnr(got, tools.run(quantized, data)) > 35
    loops = qopt.load(quantized).compile(target="llvm")
    for data, got in results:
        assert sqnr(got, loops(data)) > 30


def list_runtime_kernels(tools, library, data):
    """The primitives that oneDNN creates, and how many it runs."""
    flags = "--input", tools.save(data), "--threads=2"
    log = tools.call("qopt-run", library, *flags, env={"ONEDNN_VERBOSE": "all"}).stdout.splitlines()
    layers = [line.split(",") for line in log if ",convolution," in line]
    return [
        sum(any(field.startswith(step) for field in fields[:4]) for fields in layers)
        for step in ("create:cache", "exec")
    ]


@pytest.mark.parametrize("is_quantized", [False, True])
def test_onednn_takes_an_open_batch_in_pieces(tools, is_quantized):
    """A library for any x86 processor then still uses the one that it runs on."""
    image = op("Relu", op("Conv", X, noise(16, 8, 3, 3) / 8, pads=[1] * 4))
    model = build_model(["N", 8, 6, 6], [op("MatMul", op("Flatten", image), noise(576, 10) / 24)])
    path = tools.quantize(model, {X: noise(90, 8, 6, 6)})[0] if is_quantized else model
    library = tools.compile(path, "--dim=N=0..90", "--cpu=x86-64")
    compiled = qopt.load_library(library)
    for count in 1, 5, 86, 2:
        data = {X: noise(count, 8, 6, 6)}
        assert sqnr(compiled(data), oracle(model, data)) > (25 if is_quantized else 100)
    assert [y.shape for y in compiled(noise(0, 8, 6, 6)).values()] == [(0, 10)]
    (made, run_for_one), (made_again, run_for_many) = (
        list_runtime_kernels(tools, library, {X: noise(count, 8, 6, 6)}) for count in (1, 86)
    )
    # 86 images, and rows in pieces of 64, 16, 4, 1 and 1.
    assert made == made_again > 0 and (run_for_one, run_for_many) == (2, 86 + 5)


@pytest.mark.parametrize("after", ["Relu", "Sigmoid", "Add", "Mul"])
def test_winograd_takes_open_images(tools, after):
    sums = op("Conv", X, noise(32, 32, 3, 3) / 17, noise(32), pads=[1] * 4)
    others = {"Add": [X], "Mul": [op("ReduceMean", X, [2, 3])]}.get(after, [])
    model = build_model(
        ["N", 32, "H", "W"], [op("Conv", op(after, sums, *others), noise(8, 32, 1, 1))]
    )
    path, _ = tools.quantize(model, {X: noise(2, 32, 20, 20)})
    script = f"""
import ctypes, qopt
from onnx_terms import noise
from support import sqnr
model = qopt.load({str(path)!r})
model.save_library(library := {str(tools.path(".so"))!r}, shape={{"x": "0..3x32x1..40x1..40"}})
# It calls a kernel of the runtime.
assert ctypes.c_int64.in_dll(ctypes.CDLL(library), "qopt_image").value == 6
fast, plain = qopt.load_library(library, threads=2), model.compile(target="llvm")
for n, height, width in (2, 20, 20), (1, 1, 1), (3, 7, 40), (1, 33, 2), (2, 20, 20):
    assert sqnr(fast(x := noise(n, 32, height, width)), plain(x)) > 40
assert [y.shape for y in fast(noise(0, 32, 5, 5)).values()] == [(0, 8, 5, 5)]
"""
    paths = f"{BUILD / 'python'}:{ROOT / 'test/e2e'}"
    execute(
        sys.executable, "-Bc", script, env={**os.environ, "PYTHONPATH": paths, **limit_to("AVX2")}
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs_on_the_gpu(tools, seed):
    """The emulator is slow, so these are small. It faults on any access outside an allocation."""
    model, shapes = open_model(seed, steps=6, most=17 if seed % 2 == 0 else 65)
    quantized, _ = tools.quantize(model, {X: noise(*shapes[0])})
    ranges = give_ranges(model, shapes[0])
    assert_assembles(compile_ptx(tools, quantized, "sm_80", ranges))
    library = tools.compile(quantized, ranges, "--target=cuda")
    loops = qopt.load_library(tools.compile(quantized, ranges, "--target=llvm"))
    for data, expected in try_shapes(loops, shapes[:4]):
        assert sqnr(run_logged(tools, library, data)[0], expected) > 30


def test_one_gpu_context_takes_changing_shapes(tools):
    """Only a shape that comes twice in a row is worth a CUDA graph."""
    quantized, _ = tools.quantize(encoder(), sentences(8, 24))
    script = f"""
import numpy as np, qopt
from small_networks import sentences
from support import sqnr
model = qopt.load({str(quantized)!r})
gpu, cpu = model.compile(target="cuda"), model.compile(target="llvm")
for shape in (1, 5), (2, 19), (2, 19), (2, 19), (1, 1), (3, 66):
    assert sqnr(gpu(sentences(*shape)), cpu(sentences(*shape))) > 40
for shape in (0, 4), (2, 0):
    assert gpu(*np.zeros((2, *shape), np.int64))["states_0"].shape[:2] == shape
"""
    log = tools.path(".log")
    paths = f"{BUILD / 'python'}:{ROOT / 'test/e2e'}"
    execute(
        sys.executable, "-Bc", script, env={**os.environ, "PYTHONPATH": paths, "QOPT_MOCK_LOG": log}
    )
    calls = Counter(log.read_text().splitlines())
    assert (calls["cuModuleLoadDataEx"], calls["cuStreamEndCapture"], calls["cuGraphLaunch"]) == (
        1,
        1,
        2,
    )


@pytest.mark.parametrize("target", TARGETS)
def test_resizes_stay_open(tools, target):
    """Against the fixed form, which keeps ties exact where ONNX Runtime's floats do not."""
    sizes = op("Concat", [1, 2], op("Add", op("Shape", X, start=2), [3, -1]), axis=0)
    ways = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    modes = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
    terms = [
        *(
            resize(sizes=sizes, coordinates=way, nearest_mode=mode)
            for way in ways
            for mode in modes
        ),
        *(resize(sizes=sizes, coordinates=way, mode="linear") for way in ways),
        *(resize(floats(1, 1, 1.5, 0.5), mode=mode) for mode in ("nearest", "linear")),
        resize(sizes=[1, 2, 4, 5], mode="linear"),
    ]
    model = build_model([1, 2, "h", "w"], terms)
    library = tools.compile(model, "--shape=x=1x2x1..40x2..40", "--target", target)
    for shape in (1, 2), (9, 7), (12, 22):
        data = {X: noise(1, 2, *shape)}
        assert_close(tools.run(library, data), tools.run(model, data))


# Each has a form whose code depends on a size.
NEEDING_SIZES = {
    *("average_pool", "average_pool_counting_pads", "computed_sizes", "empty", "parts"),
    *("resize_nearest", "resize_smooth", "top_k"),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_at_new_shapes(tools, name, monkeypatch):
    shape, terms = OPERATORS[name]
    model = build_untyped(open_axes(shape), terms)
    compilations, original = [], qopt._core.compile

    def compile_and_count(*arguments):
        compilations.append(original(*arguments))
        return compilations[-1]

    monkeypatch.setattr(qopt._core, "compile", compile_and_count)
    compiled = qopt.load(tools.save(model)).compile()
    data = {X: noise(*shape)}
    assert_close(compiled(data), oracle(model, data), 1e-4, 2e-5)
    for growth in (1, 0, 0, 0, 0), (0, 14, 4, 2, 3):
        sizes = zip(shape, growth, open_axes(shape), strict=False)
        data = {X: noise(*[n + more * isinstance(axis, str) for n, more, axis in sizes])}
        # Some cases have constants that suit the first shape alone.
        with suppress(Fail, InvalidArgument, RuntimeException):
            expected = oracle(model, data)
            assert_close(compiled(data), expected, 1e-4, 2e-5)
    assert len(compilations) == 1 or name in NEEDING_SIZES


LENGTH = size(1)
COMPUTED = {
    "next position": op(
        "Range", op("Squeeze", LENGTH, [0]), op("Add", op("Squeeze", LENGTH, [0]), 1), 1
    ),
    "pad to a length": op("Pad", X, op("Concat", [0, 0, 0], op("Sub", [16], LENGTH), axis=0)),
    "pad to a multiple": op(
        "Pad",
        X,
        op("Concat", [0, 0, 0], op("Mod", op("Sub", [4], op("Mod", LENGTH, [4])), [4]), axis=0),
    ),
}


@pytest.mark.parametrize("name", COMPUTED)
def test_computed_sizes_hold_over_a_range(tools, name):
    model = build_untyped(["n", "m"], [COMPUTED[name]])
    library = qopt.load_library(tools.compile(model, "--shape=x=1..2x1..16"))
    for length in range(1, 17):
        data = {X: noise(2, length)}
        assert_equal(library(data), oracle(model, data))


def test_a_lookup_table_is_no_operand_to_broadcast(tools):
    model = build_model(["n", 8], [op("Sigmoid", op("Gemm", X, noise(8, 1)))])
    quantized, _ = tools.quantize(model, {X: noise(16, 8)}, "--integer-only")
    data = {X: noise(5, 8)}
    assert_equal(
        tools.run(tools.compile(quantized, "--dim=n=1..9"), data), tools.run(quantized, data)
    )


@pytest.mark.parametrize("target", [*TARGETS, "cuda"])
def test_an_integer_only_transformer_gives_the_same_bits_at_any_length(tools, target):
    quantized, _ = tools.quantize(encoder(), sentences(8, 24), "--integer-only")
    library = tools.compile(quantized, "--shape=*=1..3x1..512", "--target", target)
    for shape in (1, 1), (3, 17), (1, 70):
        data = sentences(*shape)
        assert_equal(tools.run(library, data), tools.run(quantized, data))


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    tools = Tools(tmp_path_factory.mktemp("text"))
    quantized, _ = tools.quantize(encoder(), sentences(8, 24))
    return quantized, tools.compile(quantized, "--dim=batch=0..4", "--dim=tokens=0..200")


def test_an_encoder_gives_what_its_fixed_form_gives(tools, text):
    quantized, library = text[0], qopt.load_library(text[1])
    for shape in (1, 1), (3, 17), (2, 130):
        data = sentences(*shape)
        assert sqnr(library(data), tools.run(quantized, data, "--target=llvm")) > 45
    for shape in (0, 5), (2, 0):
        ids = np.zeros(shape, np.int64)
        assert library(ids, ids)["states_0"].shape[:2] == shape


def test_the_tools_take_samples_of_many_shapes(tools, text):
    quantized, library = text
    (folder := tools.path("")).mkdir()
    for length in range(3, 9):
        np.savez(folder / f"{length}.npz", **sentences(1, length))
    data = sentences(3, 11)
    for flags in [], ["--effort=thorough"]:
        mixed, report = tools.quantize(encoder(), folder, *flags, default_goal=True)
        assert report["int8_layers"] > 0
        assert sqnr(tools.run(mixed, data), oracle(encoder(), data)) > 20
    assert_equal(tools.run(library, data), qopt.load(quantized).compile()(data))


class Shape(ctypes.Structure):
    _fields_ = (("sizes", POINTER(c_int64)), ("rank", c_size_t))


def set_shapes(context, *shapes):
    listed = [Shape((c_int64 * len(shape))(*shape), len(shape)) for shape in shapes]
    return api.qopt_context_set_shapes(
        context, (Shape * len(listed))(*listed), c_size_t(len(listed))
    )


def get_output_shape(context):
    info = api.qopt_context_output(context, 0)[0]
    return tuple(info.shape[: info.rank])


def test_the_c_api_takes_shapes(text):
    model = load(text[1])
    context, data = create(model), sentences(2, 9)
    info = api.qopt_model_input(model, 0)[0]
    assert (info.shape[: info.rank], info.bytes) == ([-1, -1], 0)
    header = text[1].with_suffix(".h").read_text()
    assert "_INPUT_1_MIN_SHAPE {0, 0}" in header and "_INPUT_1_MAX_SHAPE {4, 200}" in header

    assert_fails(run(context, [], []), ARGUMENT, "call qopt_context_set_shapes")
    for shapes, cause in [
        ([(2, 9)], "number of inputs is 1"),
        ([(2, 9), (2,)], "'mask' cannot have the shape 2"),
        ([(2, 201)] * 2, "axis 1 of input 'x' must be from 0 to 200"),
        ([(2, 9), (2, 8)], "axis 1 of input 'mask' must equal axis 1 of input 'x'"),
        ([(-1, 9)] * 2, "negative"),
        ([(1 << 62, 1 << 62)] * 2, "must be from"),
    ]:
        assert set_shapes(context, (1, 1), (1, 1)) == OK
        assert_fails(set_shapes(context, *shapes), ARGUMENT, cause)
        assert not api.qopt_context_output(context, 0)

    assert set_shapes(context, (2, 9), (2, 9)) == OK
    assert api.qopt_context_input(context, 1)[0].bytes == 2 * 9 * 8
    output = np.empty(get_output_shape(context), np.float32)
    assert_fails(run(context, list(data.values()), [output[0]]), ARGUMENT, "takes")
    assert api.qopt_context_set_threads(context, 2) == OK
    assert run(context, list(data.values()), [output]) == OK
    assert_equal({"states_0": output}, qopt.load_library(text[1])(data))


def test_ranges_that_cannot_hold_are_refused(tools):
    def refuse(model, *flags):
        return tools.refuse("qopt-compile", model, "-o", tools.path(".so"), *flags)

    network = tools.save(residual_network())
    assert "a size or a range for each ?" in refuse(network, "--dim=batch=1..4")
    assert "'batch', 'height', 'width'" in refuse(network, "--dim=length=1..4")
    assert "inputs are 'x'" in refuse(network, "--shape=y*=1..4x3x8x8")
    assert "axis 1 cannot be from 4 to 5" in refuse(network, "--shape=x=1x4..5x8x8")
    assert "like sequence=128" in refuse(network, "--dim=batch=4..1")
    best = op("TopK", X, [2], outputs=2, name="best")
    message = refuse(tools.save(build_model(["n", "m"], [best])), "--shape=x=1..4x2..9")
    assert "axis 1 of input 'x' cannot have a range, as node 'best'" in message


def place_between_guards(array, at_end):
    """A copy that touches a page on which any access crashes."""
    page = mmap.PAGESIZE
    room = (array.nbytes // page + 1) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for guard in memory[:page], memory[-page:]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
    first = page + (room - array.nbytes) * at_end
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def convolve(dtype, filters, channels, taps, **attributes):
    """Channels are last, so that the kernel reads the input and writes the output itself."""
    x, shape = op("Transpose", X, perm=[0, 3, 1, 2]), (filters, channels, taps, taps)
    if dtype == np.float32:
        y = op("Conv", x, noise(*shape), **attributes)
    else:
        weights = integers(np.int8, *shape) // 2, 0.003, np.int8(0)
        y = op("QLinearConv", x, 0.02, dtype(3), *weights, 0.1, dtype(128), **attributes)
    return op("Transpose", y, perm=[0, 2, 3, 1])


def attend_in_place(order):
    q, k, v = (op("Gather", X, index) for index in order)
    scores = op("MatMul", q, op("Transpose", k, perm=[0, 2, 1]))
    return op("MatMul", op("Softmax", scores), v)


IMAGES = "n", "h", "w"
LONE_KERNELS = {
    "float conv": (np.float32, (*IMAGES, 5), convolve(np.float32, 19, 5, 3)),
    "float depthwise": (np.float32, (*IMAGES, 19), convolve(np.float32, 19, 1, 3, group=19)),
    "int8 stem": (np.uint8, (*IMAGES, 3), convolve(np.uint8, 19, 3, 3, strides=[2, 2])),
    "int8 conv": (np.uint8, (*IMAGES, 67), convolve(np.uint8, 35, 67, 3)),
    "int8 pointwise": (np.uint8, (*IMAGES, 70), convolve(np.uint8, 35, 70, 1)),
    "int8 depthwise": (np.uint8, (*IMAGES, 19), convolve(np.uint8, 19, 1, 3, group=19)),
    "keys last": (np.float32, (3, "n", "w", 7), attend_in_place([0, 2, 1])),
    "values last": (np.float32, (3, "n", "w", 7), attend_in_place([1, 0, 2])),
    "product": (np.float32, ("n", "w", 7), op("MatMul", X, op("Transpose", X, perm=[0, 2, 1]))),
    "rows": (np.float32, ("n", "h", "w"), op("Softmax", X)),
    "points": (np.float32, ("n", "h", "w"), op("Relu", X)),
}


@pytest.mark.parametrize("name", LONE_KERNELS)
def test_no_kernel_goes_past_a_buffer(tools, name):
    dtype, axes, term = LONE_KERNELS[name]
    model = build_untyped(axes, [term])
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model.graph.input[0].type.tensor_type.elem_type = element
    ranges = [f"--dim={axis}=1..70" for axis in axes if isinstance(axis, str)]
    context = create(load(tools.compile(model, *ranges)))
    for width in 3, 4, *EDGES:
        shape = [{"n": 1 + width % 2, "h": 3 + width % 3, "w": width}.get(a, a) for a in axes]
        x = noise(*shape) if element == TensorProto.FLOAT else integers(dtype, *shape)
        (expected,) = oracle(model, {X: x}).values()
        assert set_shapes(context, shape) == OK
        assert get_output_shape(context) == expected.shape
        for at_end in False, True:
            output = place_between_guards(np.zeros_like(expected), at_end)
            assert run(context, [place_between_guards(x, at_end)], [output]) == OK
            steps = 1e-4 if dtype == np.float32 else 1
            np.testing.assert_allclose(np.float32(output), expected, rtol=1e-4, atol=steps)
