"""The host's side of the GPU target, against the mock driver."""

import ctypes
import os
import re
import shutil
import sys

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from small_networks import encoder, residual_network, sentences
from support import BIN, BUILD, ROOT, Tools, assert_close, assert_equal, execute, oracle
from upstream import mlir_opt

from gpu import run_logged, start_logged

CUDA = "--target=cuda"
SCALE = build_model([4], [op("Mul", X, noise(4))])
DATA = {X: noise(4)}
RELEASES = re.compile("Pop|Free|Destroy|Unload")


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    """The arguments that run a small library for sm_86."""
    tools = Tools(tmp_path_factory.mktemp("scale"))
    return tools.compile(SCALE, CUDA, "--gpu-arch=sm_86"), "--input", tools.save(DATA)


def assert_refused(done, cause):
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert re.search(cause, done.stderr), done.stderr


def test_an_inference_is_two_copies_and_one_graph(tools):
    images = {X: noise(5, 3, 8, 8)}
    quantized, _ = tools.quantize(residual_network(), images)
    _, log = run_logged(tools, quantized, images, CUDA, "--shape=x=1x3x8x8")
    calls = [line for line in log.lines if line[:2] == "cu" and "Ctx" not in line]
    first = calls.index("cuGraphLaunch") - 1
    inference = ["cuMemcpyAsync", "cuGraphLaunch", "cuMemcpyAsync", "cuStreamSynchronize"]
    assert calls[first : first + 20] == inference * 5
    assert all(map(RELEASES.search, calls[first + 20 :]))


def test_contexts_share_the_code_and_the_weights(tools, scale):
    env = {**os.environ, "QOPT_MOCK_LOG": str(path := tools.path(".log"))}
    execute(BIN / "stress-runtime", scale[0], "share", 1, env=env)
    calls = path.read_text().splitlines()
    # Two models with one constant; five contexts with an input, an output and an arena.
    assert (calls.count("cuModuleLoadDataEx"), calls.count("cuMemAlloc_v2")) == (2, 2 + 5 * 3)


def test_every_failure_of_the_driver_is_reported_and_leaks_nothing(tools, scale):
    calls = [line for line in start_logged(tools, *scale)[1].lines if line[:2] == "cu"]
    assert "cuGraphLaunch" in calls
    for number, name in enumerate(calls, 1):
        # What only releases something has no one to report to.
        if not any(map(RELEASES.search, calls[number - 1 :][: 2 if "Push" in name else 1])):
            done, log = start_logged(tools, *scale, fail=number)
            assert_refused(done, f"{name} gave error 999")
            assert not log.has_leaks, name


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"capability": 0}, "there is no NVIDIA GPU"),
        ({"capability": 80}, "needs a GPU of sm_86 or later, but 'Emulated GPU' is sm_80"),
        ({"memory": 20}, "too little memory.* for 16 bytes of an input"),
    ],
)
def test_a_gpu_that_will_not_do(tools, scale, settings, cause):
    assert_refused(start_logged(tools, *scale, **settings)[0], cause)


def test_a_missing_or_old_driver(tools, scale):
    env = {"LD_LIBRARY_PATH": str(tools.folder)}
    (driver := tools.folder / "libcuda.so.1").write_bytes(b"")
    assert_refused(tools.start("qopt-run", *scale, env=env), "needs NVIDIA's driver")
    shutil.copy(scale[0], driver)
    assert_refused(tools.start("qopt-run", *scale, env=env), "driver is too old: it lacks cu")


def test_the_drivers_complaint_about_the_ptx_is_passed_on(tools, scale):
    (library := tools.path(".so")).write_bytes(scale[0].read_bytes().replace(b"mul.", b"lum."))
    assert_refused(tools.start("qopt-run", library, *scale[1:]), "error 218.*'lum.rn.f32'")


def test_the_jit_compiles_for_the_gpu_that_it_finds(tools):
    for capability in 80, 89, 103:
        got, _ = run_logged(tools, SCALE, DATA, CUDA, capability=capability)
        assert_equal(got, oracle(SCALE, DATA))
    arguments = tools.save(SCALE), CUDA, "--input", tools.save(DATA)
    assert_refused(start_logged(tools, *arguments, capability=75)[0], "sm_80 or later")


def test_an_index_out_of_range_fails_the_run(tools):
    data = sentences(2, 9)
    data[X][1, 3] = 2**32 + 1
    quantized, _ = tools.quantize(encoder(), sentences(8, 16))
    message = tools.refuse("qopt-run", quantized, CUDA, "--input", tools.save(data))
    assert "node 'gather0' got an index outside its axis of size 50" in message


def test_float_layers_run_with_a_warning(tools):
    model, data = residual_network(), {X: noise(2, 3, 9, 9)}
    arguments = "--input", tools.save(data), "--output", (output := tools.path(".npz"))
    done = tools.call("qopt-run", tools.save(model), CUDA, *arguments)
    assert "float layers are slow on the GPU, with no tensor cores; there are 6" in done.stderr
    assert_close(dict(np.load(output)), oracle(model, data))


def test_bad_requests(tools):
    huge = tools.save(build_model([2**16, 2**15], [op("Relu", X)]))
    for model, flags, cause in [
        (SCALE, [], "a .ptx output needs --target cuda"),
        (SCALE, [CUDA, "--gpu-arch=sm_75"], "--gpu-arch must be sm_80 or sm_86"),
        (huge, [CUDA], "2147483648 elements, but GPU kernels take at most 2147483647"),
    ]:
        arguments = tools.save(model), "-o", tools.path(".ptx"), *flags
        assert cause in tools.refuse("qopt-compile", *arguments)
    arguments = tools.save(SCALE), "-o", tools.path(".so"), "--gpu-arch=sm_90"
    assert "--gpu-arch needs --target cuda" in tools.refuse("qopt-compile", *arguments)


def test_the_packed_check(tools):
    env = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    archive = tools.path(".tar.xz")
    execute(sys.executable, "-B", ROOT / "benchmarks/gpu/pack.py", "--small", archive, env=env)
    shutil.unpack_archive(archive, tools.folder)
    pack = tools.folder / "qopt-gpu-check"
    assert not re.search("LLVM|MLIR|dnnl", execute("ldd", pack / "qopt-gpu-check"))
    bare = {"PATH": os.defpath, "LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"]}
    assert execute(pack / "run", env=bare).count("\tok\t") == 3

    results = np.fromfile(pack / "gemm-128.1", np.int32)
    results[-1] += 1
    results.tofile(pack / "gemm-128.1")
    with pytest.raises(AssertionError, match="gemm-128\tWRONG"):
        execute(pack / "run", "gemm-128", env=bare)


UPSTREAM_PRODUCT = """
!operands = memref<24x32xi8, #gpu.address_space<workgroup>>
module attributes {gpu.container_module} { gpu.module @kernels {
  gpu.func @product(%x: memref<24x32xi8>, %y: memref<16x8xi32>) workgroup(%s: !operands) kernel {
    %0 = arith.constant 0 : index
    %1 = arith.constant 1 : index
    %16 = arith.constant 16 : index
    %24 = arith.constant 24 : index
    %lane = gpu.lane_id
    scf.for %row = %0 to %24 step %1 {
      %byte = memref.load %x[%row, %lane] : memref<24x32xi8>
      memref.store %byte, %s[%row, %lane] : !operands
    }
    gpu.barrier
    %z = arith.constant 0 : i8
    %zero = arith.constant dense<0> : vector<16x8xi32>
    %a = vector.transfer_read %s[%0, %0], %z {in_bounds = [true, true]}
      : !operands, vector<16x32xi8>
    %b = vector.transfer_read %s[%16, %0], %z {in_bounds = [true, true]}
      : !operands, vector<8x32xi8>
    %c = vector.contract {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
      affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
      affine_map<(m, n, k) -> (m, n)>]} %a, %b, %zero
      : vector<16x32xi8>, vector<8x32xi8> into vector<16x8xi32>
    vector.transfer_write %c, %y[%0, %0] {in_bounds = [true, true]}
      : vector<16x8xi32>, memref<16x8xi32>
    gpu.return
  }
}}"""


def test_the_emulators_fragments_are_those_of_upstream_mlir():
    """A misreading of the PTX ISA could otherwise be in the emulator and the kernels alike."""
    options = "cubin-chip=sm_80 cubin-format=isa kernel-bare-ptr-calling-convention=1"
    passes = f"convert-vector-to-gpu{{use-nvgpu}},gpu-lower-to-nvvm-pipeline{{{options}}}"
    quoted = re.search(r'assembly = "(.*)"', mlir_opt(UPSTREAM_PRODUCT, passes))[1]
    ptx = re.sub(r"\\(\w\w)", lambda code: chr(int(code[1], 16)), quoted)
    # The emulator knows only dynamic shared memory, and there is only one warp.
    shared = re.search(r"\.shared \.align.*;", ptx)[0]
    ptx = f".extern {shared}\n" + ptx.replace(shared, "").replace("%laneid", "%tid.x")

    driver = ctypes.CDLL(str(BUILD / "emulator/libcuda.so.1"))

    def call(name, *arguments):
        assert getattr(driver, name)(*arguments) == 0, name

    def create(name, *arguments):
        call(name, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
        return handle

    x = np.random.default_rng(0).integers(-128, 128, (24, 32), np.int8)
    y = np.empty((16, 8), np.int32)
    call("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", 0))
    log = (ctypes.c_void_p * 2)(ctypes.addressof(text := ctypes.create_string_buffer(99)), 99)
    module = create("cuModuleLoadDataEx", ptx.encode(), 2, (ctypes.c_int * 2)(5, 6), log)
    assert not text.value
    function, stream = (
        create("cuModuleGetFunction", module, b"product"),
        create("cuStreamCreate", 0),
    )
    sizes = [ctypes.c_size_t(array.nbytes) for array in (x, y)]
    memory = [create("cuMemAlloc_v2", size) for size in sizes]
    arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, memory))
    call("cuMemcpyAsync", memory[0], x.ctypes, sizes[0], stream)
    call("cuLaunchKernel", function, 1, 1, 1, 32, 1, 1, x.nbytes, stream, arguments, None)
    call("cuMemcpyAsync", y.ctypes, memory[1], sizes[1], stream)
    call("cuStreamSynchronize", stream)
    np.testing.assert_array_equal(y, x[:16].astype(np.int32) @ x[16:].T)
