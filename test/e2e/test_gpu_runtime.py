"""The host's side of the GPU target, against the mock driver."""

import ctypes
import json
import os
import re
import shutil
import sys

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from small_networks import encoder, residual_network, sentences
from support import BIN, BUILD, ROOT, Tools, assert_equal, execute, oracle
from upstream import mlir_opt

from gpu import compile_ptx, run_logged, start_logged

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
    calls = [line for line in log.lines if re.match("cu(?!Ctx|Pointer|MemAllocHost)", line)]
    first = calls.index("cuGraphLaunch") - 1
    inference = ["cuMemcpyAsync", "cuGraphLaunch", "cuMemcpyAsync", "cuStreamSynchronize"]
    assert calls[first : first + 20] == inference * 5
    assert all(map(RELEASES.search, calls[first + 20 :]))
    assert log.lines.count("cuMemAllocHost_v2") == 2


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


def test_warpgroups_need_their_own_gpu_and_a_recent_driver(tools):
    model, data = (
        build_model([4, 32], [op("Relu", op("MatMul", X, noise(32, 32)))]),
        {X: noise(4, 32)},
    )
    for version, has_maps, overlaps in (
        (12040, True, True),
        (12030, False, True),
        (12020, False, False),
    ):
        _, log = run_logged(
            tools, residual_network(), {X: noise(1, 3, 4, 4)}, CUDA, version=version
        )
        assert ("cuTensorMapEncodeIm2col" in log.lines, "cuLaunchKernelEx" in log.lines) == (
            has_maps,
            overlaps,
        )
    arguments = tools.compile(model, CUDA, "--gpu-arch=sm_90a"), "--input", tools.save(data)
    assert_refused(start_logged(tools, *arguments, capability=100)[0], "sm_90a runs only on sm_90")


def test_a_choice_of_device(tools, scale):
    done, log = start_logged(tools, *scale, "--device=1", devices=2)
    assert done.returncode == 0 and [line for line in log.lines if "device " in line] == [
        "device 1"
    ]
    assert_refused(start_logged(tools, *scale, "--device=2", devices=2)[0], "no GPU number 2")
    on_cpu = tools.save(SCALE), *scale[1:], "--device=1"
    assert "--device needs a model for --target cuda" in tools.refuse("qopt-run", *on_cpu)


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """The arguments that run a small int8 network whose layers have names."""
    tools, data = Tools(tmp_path_factory.mktemp("layers")), {X: noise(2, 32, 6, 6)}
    y = op("Relu", op("Conv", X, noise(32, 32, 1, 1), name="first"))
    y = op("Conv", y, noise(32, 1, 3, 3), group=32, name="second")
    y = op("Softmax", op("Flatten", op("Conv", y, noise(48, 32, 2, 2) / 99, name="third")))
    quantized, _ = tools.quantize(build_model([2, 32, 6, 6], [y]), data)
    return quantized, CUDA, "--input", tools.save(data)


def test_verify_passes_sound_kernels(tools, layers):
    assert re.search(
        r"agree on all \d+ tensors", tools.call("qopt-run", *layers, "--verify").stdout
    )
    data = sentences(2, 70)
    for model in encoder(), tools.quantize(encoder(), data)[0]:
        tools.call("qopt-run", tools.save(model), CUDA, "--input", tools.save(data), "--verify")


@pytest.mark.parametrize(
    ("edit", "layer"),
    [
        (r"/s32\.u8\.s8/s32.s8.s8", "first"),
        (r"/(entry depthwise[\s\S]*?cvt\.rn\.f32)\.s32/$1.u32", "second"),
        (r"/shfl\.sync\.bfly/shfl.sync.idx", "softmax"),
    ],
)
def test_verify_names_the_first_layer_that_differs(tools, layers, edit, layer):
    assert_refused(
        start_logged(tools, *layers, "--verify", edit=edit)[0], f"disagree on layer '{layer}"
    )


def test_the_profile_has_each_launch(tools, layers):
    library = tools.compile(layers[0], CUDA)
    for arguments in layers, (library, *layers[2:]):
        flags = "--profile", "--benchmark=1", "--json", (path := tools.path(".json"))
        assert "as one graph" in tools.call("qopt-run", *arguments, *flags).stdout
        profile = json.loads(path.read_text())["profile"]
        steps = {step["layer"]: step for step in profile["steps"] if step["int8_multiply_adds"]}
        assert {name: step["int8_multiply_adds"] for name, step in steps.items()} == {
            "first": 72 * 32 * 32,
            "third": 18 * 48 * 128,
        }
        # The emulator's clock counts instructions, so the parts add up.
        assert profile["device_ms"] == pytest.approx(
            sum(step["median_ms"] for step in profile["steps"]), rel=0.01
        )
        # Three multiprocessors at 1 MHz.
        assert steps["first"]["int8_peak_share"] == pytest.approx(
            72 * 32 * 32 / (3 * 4096e3 * steps["first"]["median_ms"])
        )


def test_tuning_keeps_the_fastest_tiles(tools, layers):
    def measure(*flags):
        tools.call(
            "qopt-run",
            *layers,
            *flags,
            "--profile",
            "--benchmark=1",
            "--json",
            path := tools.path(".json"),
        )
        return np.array(
            [step["median_ms"] for step in json.loads(path.read_text())["profile"]["steps"]]
        )

    tools.call(
        "qopt-run",
        *layers,
        "--tune",
        tiles := tools.path(".txt"),
        "--benchmark=1",
        "--gpu-tile-rank=3",
    )
    ranks = [measure(f"--gpu-tile-rank={rank}") for rank in range(3, 7)]
    np.testing.assert_allclose(measure("--gpu-tiles", tiles), np.min(ranks, 0), rtol=0.01)
    chosen = {line.split()[-1] for line in tiles.read_text().splitlines()[1:]}
    ptx = compile_ptx(tools, layers[0], "sm_90a", "--gpu-tiles", tiles).read_text()
    assert set(re.findall(r"\.entry conv_(\w+)_\d", ptx)) == chosen

    for text, cause in [
        ("{}", "not from qopt-run --tune"),
        ("qopt tiles 1\n1x2 64x32w1", "names no layer"),
    ]:
        tiles.write_text(text)
        assert cause in tools.refuse("qopt-run", *layers, "--gpu-tiles", tiles)
    assert "--target cuda" in tools.refuse("qopt-run", layers[0], *layers[2:], "--verify")


def test_data_on_the_device(tools):
    """In a process of its own, which finds the mock driver."""
    model = tools.save(build_model(["N", 4], [op("Mul", X, np.float32([1, 2, 3, 4]))]))
    library = tools.compile(model, CUDA, "--shape=x=1..9x4")
    env = {**os.environ, "PYTHONPATH": str(BUILD / "python"), "QOPT_MOCK_DEVICES": "2"}
    execute(sys.executable, "-B", ROOT / "test/e2e/device_data.py", model, library, env=env)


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
    execute(
        sys.executable,
        "-B",
        ROOT / "benchmarks/gpu/pack.py",
        "--small",
        "--tiles=2",
        archive,
        env=env,
    )
    shutil.unpack_archive(archive, tools.folder)
    pack = tools.folder / "qopt-gpu-check"
    assert not re.search("LLVM|MLIR|dnnl", execute("ldd", pack / "qopt-gpu-check"))
    bare = {"PATH": os.defpath, "LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"]}
    assert execute(pack / "run", env=bare).count("\tok\t") == 8
    assert "resnet-2+1\tconv_" in (pack / "kernels.tsv").read_text()
    assert (pack / "resnet-2.tiles.txt").read_text().startswith("qopt tiles 1\n")

    results = np.fromfile(pack / "gemm-128.1", np.int32)
    results[-1] += 1
    results.tofile(pack / "gemm-128.1")
    (pack / "hybrid.0").unlink()
    os.mkfifo(pack / "hybrid.0")
    (pack / "windows.so").write_bytes(b"")
    with pytest.raises(
        AssertionError, match=r"hybrid\tTIMEOUT\s+windows\tFAILED\s+gemm-128\tWRONG"
    ):
        execute(pack / "run", "hybrid", "windows", "gemm-128", env={**bare, "CASE_SECONDS": "5"})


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
