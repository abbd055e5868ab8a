"""The C ABI of qopt/runtime.h, called through ctypes and from test/runtime/StressRuntime.cpp."""

import ctypes
import os
import re
import shutil
import sys
import threading
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from onnx import TensorProto
from onnx_terms import X, build_model, noise, op
from processors import limit_to
from small_networks import residual_network
from support import BIN, BUILD, TARGETS, Tools, execute, oracle, read_build_setting

RUNTIME = BUILD / "lib/libqopt_runtime.so.1"
OK, ARGUMENT, FILE, INCOMPATIBLE, MEMORY, RUN = range(6)
FLOAT32, INT64 = 10, 7


class Info(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("name_length", c_size_t),
        ("type", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
    )


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t))


api = ctypes.CDLL(str(RUNTIME))
api.qopt_last_error.restype = api.qopt_context_warnings.restype = c_char_p
api.qopt_model_input.restype = api.qopt_model_output.restype = POINTER(Info)


def load(path):
    model = c_void_p()
    assert api.qopt_model_load(bytes(path), byref(model)) == OK
    return model


def create(model, threads=1):
    context = c_void_p()
    assert api.qopt_context_create(model, threads, byref(context)) == OK
    return context


def run(context, inputs, outputs):
    def listed(arrays):
        buffers = [Buffer(array.ctypes.data, array.nbytes) for array in arrays]
        return (Buffer * len(buffers))(*buffers), c_size_t(len(buffers))

    return api.qopt_run(context, *listed(inputs), *listed(outputs))


def assert_fails(status, expected, cause):
    assert (status, cause in api.qopt_last_error().decode()) == (expected, True)


def lookup(table):
    model = build_model([2], [op("Gather", table, X, name="rows")])
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT64
    return model


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("rows")).compile(lookup(noise(5, 3)))


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    tools = Tools(tmp_path_factory.mktemp("networks"))
    quantized, _ = tools.quantize(residual_network(), {X: noise(4, 3, 8, 8)})
    # For the oldest processor, oneDNN gets every layer.
    flags = "--shape=x=1x3x8x8", "--cpu=x86-64"
    return {target: tools.compile(quantized, *flags, "--target", target) for target in TARGETS}


def test_a_model_describes_itself_and_outlives_its_handle(rows):
    model = load(rows)
    assert api.qopt_abi_version() == 1
    assert (api.qopt_model_num_inputs(model), api.qopt_model_num_outputs(model)) == (1, 1)
    described = [
        (info.name, info.name_length, info.type, info.shape[: info.rank], info.bytes)
        for info in (api.qopt_model_input(model, 0)[0], api.qopt_model_output(model, 0)[0])
    ]
    assert described == [(b"x", 1, INT64, [2], 16), (b"rows_0", 6, FLOAT32, [2, 3], 24)]
    assert not api.qopt_model_input(model, c_size_t(1))

    context, output = create(model), np.empty((2, 3), np.float32)
    api.qopt_model_free(model)
    assert run(context, [np.int64([4, 0])], [output]) == OK
    np.testing.assert_array_equal(output, noise(5, 3)[[4, 0]])
    api.qopt_context_free(context)


def test_misuse_is_a_status_and_the_context_survives_it(rows):
    model, handle = load(rows), c_void_p(1)
    context, indices, output = create(model), np.int64([1, 2]), np.empty((2, 3), np.float32)
    assert_fails(api.qopt_model_load(None, byref(handle)), ARGUMENT, "'path' is null")
    assert handle.value is None
    assert_fails(api.qopt_model_load(b"absent.so", byref(handle)), FILE, "No such file")
    assert_fails(api.qopt_model_load(bytes(rows), None), ARGUMENT, "'model' is null")
    assert_fails(api.qopt_model_open(None, byref(handle)), ARGUMENT, "'library' is null")
    assert_fails(api.qopt_model_open(byref(c_int64(7)), byref(handle)), INCOMPATIBLE, "version 7")
    assert_fails(api.qopt_context_create(None, 1, byref(handle)), ARGUMENT, "'model' is null")
    assert_fails(api.qopt_context_set_threads(context, -1), ARGUMENT, "from 0 to 1024")
    assert_fails(run(None, [indices], [output]), ARGUMENT, "'context' is null")
    assert_fails(run(context, [], [output]), ARGUMENT, "number of inputs is 0")
    assert_fails(run(context, [indices], [output[0]]), ARGUMENT, "'rows_0' takes 24 bytes")
    one = c_size_t(1)
    assert_fails(api.qopt_run(context, None, one, None, one), ARGUMENT, "'inputs' is null")
    null = byref(Buffer(None, 16))
    assert_fails(api.qopt_run(context, null, one, None, one), ARGUMENT, "input 'x' is null")
    memory = np.zeros(64, np.uint8)
    assert_fails(run(context, [memory[4:20]], [output]), ARGUMENT, "'x' is not aligned")
    assert_fails(run(context, [memory[:16]], [memory[12:36]]), ARGUMENT, "overlaps 'x'")
    assert_fails(run(context, [np.int64([1, 5])], [output]), RUN, "outside its axis")

    assert run(context, [indices], [output]) == OK
    np.testing.assert_array_equal(output, noise(5, 3)[1:3])
    api.qopt_context_free(None)
    api.qopt_model_free(None)


def test_each_thread_has_its_own_last_error():
    api.qopt_model_load(None, None)
    seen = []
    thread = threading.Thread(target=lambda: seen.append(api.qopt_last_error()))
    thread.start()
    thread.join()
    assert (seen, api.qopt_last_error()) == ([b""], b"'model' is null")


def test_a_replaced_file_loads_as_the_new_model(tools):
    path, output = tools.path(".so"), np.empty((2, 1), np.float32)
    contexts = []
    for value in 1, 2:
        table = tools.save(lookup(np.full((2, 1), value, np.float32)))
        tools.call("qopt-compile", table, "-o", path)
        contexts.append(create(load(path)))
    for value, context in enumerate(contexts, 1):
        assert run(context, [np.int64([0, 1])], [output]) == OK
        assert output.tolist() == [[value], [value]]


def test_the_number_of_threads_changes_no_result(networks):
    context, image = create(load(networks["onednn"])), noise(1, 3, 8, 8)
    outputs = np.zeros((3, 1, 5), np.float32)
    for threads, output in zip([1, 3, 0], outputs, strict=True):
        assert api.qopt_context_set_threads(context, threads) == OK
        assert run(context, [image], [output]) == OK
    assert api.qopt_context_warnings(context) == b""
    assert (outputs == outputs[0]).all()
    expected = oracle(residual_network(), {X: image})["logits_0"]
    np.testing.assert_allclose(outputs[0], expected, atol=0.1 * np.abs(expected).max())


MEASURE_CONTEXTS = """
import ctypes, sys
api, model, context = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
assert api.qopt_model_load(sys.argv[2].encode(), ctypes.byref(model)) == 0
for _ in range(6):
    assert api.qopt_context_create(model, 1, ctypes.byref(context)) == 0
    print(open("/proc/self/statm").read().split()[1])
"""


@pytest.mark.parametrize("isa", ["ALL", "AVX2"])
def test_contexts_share_the_weights(tools, isa):
    """Under AVX2 the first layer gets Winograd's kernel, and the second is split in halves."""
    env = limit_to(isa)
    wide = op("Conv", op("Relu", op("Conv", X, noise(512, 256, 3, 3))), noise(2048, 512, 1, 1))
    model = build_model([1, 256, 18, 18], [op("ReduceMean", wide)])
    data = {X: noise(1, 256, 18, 18)}
    quantized, report = tools.quantize(model, data, "--full-range-weights")
    # A library for the oldest processor gets its kernels from the runtime.
    library = tools.compile(quantized, "--cpu=native" if isa == "ALL" else "--cpu=x86-64")
    if isa == "AVX2":
        flags = "--input", tools.save(data), "--output", tools.path(".npz")
        done = tools.call("qopt-run", library, *flags, env=env | {"ONEDNN_VERBOSE": "profile_exec"})
        filters = re.findall(r"exec,cpu,convolution,[^,]*:avx2,.*oc(\d+)", done.stdout)
        assert filters == ["2048", "2048"] and done.stdout.count("exec,cpu,convolution") == 2
    arguments = sys.executable, "-c", MEASURE_CONTEXTS, RUNTIME, library
    pages = list(map(int, execute(*arguments, env=env).split()))
    assert (pages[-1] - pages[1]) * os.sysconf("SC_PAGESIZE") < report["int8_weight_bytes"]


@pytest.mark.parametrize("target", TARGETS)
def test_contexts_run_at_once_with_equal_results(networks, target):
    assert execute(BIN / "stress-runtime", networks[target], "share", 2) == ""


@pytest.mark.parametrize("target", TARGETS)
def test_thread_sanitizer_finds_no_race(networks, target):
    """With one thread per context, as the sanitizer cannot see OpenMP's own synchronization."""
    # The sanitizer's layout of memory does not suit every kernel's randomization.
    program = "setarch", "--addr-no-randomize", BUILD / "tsan/stress-runtime-tsan"
    assert execute(*program, networks[target], "share", 1) == ""


@pytest.mark.parametrize(("mode", "count"), [("repeat", 100_000), ("reload", 4000)])
def test_nothing_leaks(networks, mode, count):
    """The smallest leak would be 32 bytes each time."""
    assert int(execute(BIN / "stress-runtime", networks["onednn"], mode, count)) < 8 * count


def test_only_a_model_with_kernels_needs_onednn(tools, networks):
    alone = ctypes.CDLL(shutil.copy(RUNTIME, tools.folder))
    alone.qopt_last_error.restype = c_char_p
    assert alone.qopt_model_load(bytes(networks["llvm"]), byref(c_void_p())) == OK
    assert alone.qopt_model_load(bytes(networks["onednn"]), byref(c_void_p())) == FILE
    assert b"needs oneDNN kernels" in alone.qopt_last_error()
    assert "dnnl" not in execute("ldd", RUNTIME)


@pytest.mark.parametrize("library", [RUNTIME, BUILD / "lib/libqopt_onednn.so"])
def test_the_runtime_holds_no_compiler_and_exports_only_its_c_names(library):
    assert not any(name in execute("ldd", library) for name in ("LLVM", "MLIR", "protobuf"))
    symbols = execute(read_build_setting("CMAKE_NM"), "-D", "--defined-only", library)
    assert {line.split()[-1][:5] for line in symbols.splitlines()} == {"qopt_"}
