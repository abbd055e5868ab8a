"""The Python package, against the tools that share its code."""

import copy
import gc
import json
import re
import sys
import threading
import tracemalloc
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx_terms import X, build_model, noise, op
from PIL import Image
from processors import limit_to
from small_networks import encoder, residual_network, sentences
from support import BUILD, assert_close, assert_equal, execute, oracle, sqnr

import qopt

IMAGES = noise(6, 3, 8, 8)
DENSE = build_model([4, 3], [op("MatMul", X, noise(3, 2))])
ROWS = noise(10, 3)


@pytest.fixture(scope="module")
def network():
    return qopt.quantize(residual_network(), iter(IMAGES), min_sqnr=0)


class Tensor:
    """Like PyTorch's when it tracks gradients: no array until it is detached."""

    def __init__(self, array, detached=False):
        self.array, self.detached = array, detached
        self.shape, self.dtype = array.shape, array.dtype

    def __array__(self, dtype=None, copy=None):
        assert self.detached
        return self.array

    def detach(self):
        return Tensor(self.array, detached=True)

    def cpu(self):
        return self


def test_it_gives_what_the_tools_give(tools, network):
    path, report = tools.quantize(residual_network(), {X: IMAGES})
    del report["file_bytes"]
    exported = tools.quantize(residual_network(), {X: IMAGES}, suffix=".onnx")[1]["outputs"][0]
    report["outputs"][0]["onnx_sqnr_db"] = pytest.approx(exported["sqnr_db"], abs=0.01)
    assert network.report == report
    assert report.keys() == typing.get_type_hints(qopt.Report).keys()
    assert "6 of 6 layers" in network.summary
    expected = tools.run(path, {X: IMAGES})
    assert_equal(network.compile()(IMAGES), expected)
    assert_equal(qopt.load(path).compile(threads=1)(IMAGES), expected)
    for suffix in ".mlir", ".mlirbc":
        network.save(saved := tools.path(suffix))
        assert_equal(tools.run(saved, {X: IMAGES}), expected)


def test_saving_onnx_or_a_library_leaves_the_model_as_it_was(tools, network):
    expected = network.compile()(IMAGES)
    network.save(exported := tools.path(".onnx"), external_data=True)
    onnx.checker.check_model(exported)
    assert exported.with_suffix(".onnx.data").exists()
    assert sqnr(oracle(exported, {X: IMAGES}), expected) > 30
    network.save_library(library := tools.path(".so"), shape={X: IMAGES.shape})
    assert_equal(qopt.load_library(library, threads=2)(IMAGES), expected)
    # It has oneDNN's kernels, which scale a sum and add its bias in two roundings.
    network.save_library(older := tools.path(".so"), shape={X: IMAGES.shape}, cpu="x86-64-v2")
    np.testing.assert_allclose(
        qopt.load_library(older)(IMAGES)["logits_0"], expected["logits_0"], 0, 1e-6
    )
    assert_equal(network.compile()(IMAGES), expected)
    assert network.inputs == [(X, np.float32, (None, 3, None, None))]


SAMPLES = {
    "one array": lambda: ROWS,
    "one dict": lambda: {X: ROWS, "labels": np.arange(10)},
    "batches": lambda: (ROWS[i : i + 4] for i in range(0, 10, 4)),
    "dicts": lambda: [{X: ROWS[:7], "caption": "text"}, {X: ROWS[7:]}],
    "a loader": lambda: [[Tensor(part), Tensor(np.arange(5))] for part in np.split(ROWS, 2)],
    "a loader of dicts": lambda: [({X: Tensor(ROWS)}, "label")],
    "a loader of tuples": lambda: [(tuple(ROWS), tuple(range(10)))],
    "lists": lambda: [ROWS.tolist()],
    "float64, by column": lambda: [np.asfortranarray(ROWS, np.float64)],
    "big-endian": lambda: [ROWS.astype(">f4")],
}


@pytest.mark.parametrize("form", SAMPLES)
def test_samples_in_any_form_give_the_same_table(tools, form):
    qopt.quantize(DENSE, SAMPLES[form](), table=(path := tools.path(".json")), min_sqnr=0)
    table = json.loads(path.read_text())
    assert table["samples"] == 10
    assert table["tensors"][X] == {"min": ROWS.min(), "max": ROWS.max()}


def test_samples_are_streamed():
    alive = []

    def generate():
        for _ in range(20):
            assert sum(sample() is not None for sample in alive) <= 2
            alive.append(weakref.ref(batch := ROWS[:4].copy()))
            yield batch

    report = qopt.quantize(DENSE, generate()).report
    assert (report["calibration_samples"], report["sqnr_samples"]) == (60, 20)


def test_options_reach_the_library(tools):
    folder, table = tools.path(""), tools.path(".json")
    folder.mkdir()
    Image.fromarray((noise(8, 8, 3) * 40 + 128).astype(np.uint8)).save(folder / "a.png")
    flags = "--mean=1,2,3 --std=64 --bgr --scheme=symmetric --outputs=stage1_0 --shape=x=1x3x8x8"
    expected, _ = tools.quantize(residual_network(), folder, *flags.split())
    options = {
        "min_sqnr": 0,
        "scheme": "symmetric",
        "outputs": ["stage1_0"],
        "shape": {X: (1, 3, 8, 8)},
    }
    results = [
        qopt.quantize(
            residual_network(), folder, mean=(1, 2, 3), std=64, bgr=True, table=table, **options
        ),
        qopt.quantize(tools.save(residual_network()), table=table, slice_step=None, **options),
    ]
    for result in results:
        assert_equal(result.compile()(IMAGES[:1]), tools.run(expected, {X: IMAGES[:1]}))


def test_every_option_of_the_tools_is_a_typed_keyword(tools):
    groups, data = qopt.options, {"calibration", "validation", "labels"}
    for tool, files, keywords in [
        ("qopt-quantize", data, [groups.QuantizeOptions, groups.SaveOptions]),
        ("qopt-compile", set(), [groups.LibraryOptions]),
    ]:
        flags = set(re.findall(r"^  --([\w-]+)", tools.call(tool, "--help").stdout, re.M))
        expected = flags - files - {"help", "help-list", "version"}
        typed = {name for group in keywords for name in typing.get_type_hints(group)}
        assert typed == {flag.replace("-", "_") for flag in expected}


def test_errors_have_the_tools_messages(tools):
    unsupported = tools.save(build_model([2], [op("Det", X)]))
    cases = [
        (tools.path(".onnx"), {X: ROWS}, {}),
        (unsupported, {X: ROWS}, {}),
        (tools.save(DENSE), {X: ROWS * np.nan}, {}),
        (tools.save(DENSE), {X: ROWS[:, :2]}, {}),
        (tools.save(DENSE), {X: ROWS.astype(np.uint8)}, {}),
        (tools.save(DENSE), {"y": ROWS}, {}),
        (tools.save(DENSE), {X: ROWS}, {"scheme": "best"}),
        (tools.save(DENSE), {X: ROWS}, {"threads": 0}),
        (tools.save(DENSE), {X: ROWS}, {"mean": 3}),
    ]
    for model, data, options in cases:
        flags = [f"--{name}={value}" for name, value in options.items()]
        arguments = model, "--calibration", tools.save(data), "-o", tools.path(".mlir"), *flags
        message = tools.refuse("qopt-quantize", *arguments)
        with pytest.raises(qopt.Error) as caught:
            qopt.quantize(model, data, **options)
        assert message.endswith(f": {caught.value}\n")


def test_errors_that_only_python_can_make(tools, network):
    with pytest.raises(qopt.Error, match="no samples"):
        qopt.quantize(DENSE, [])
    with pytest.raises(qopt.Error, match="item 1 of the samples: input 'x': found shape 4x2"):
        qopt.quantize(DENSE, [ROWS[:4], ROWS[:4, :2]])
    with pytest.raises(qopt.Error, match="expected real numbers"):
        qopt.quantize(DENSE, ["text"])
    with pytest.raises(TypeError, match="unexpected keyword argument 'sheme'"):
        qopt.quantize(DENSE, ROWS, sheme="affine")
    with pytest.raises(TypeError, match="unexpected keyword argument 'cpu'"):
        network.compile(cpu="x86-64")
    with pytest.raises(TypeError, match=r"a path, a Model or an onnx\.ModelProto"):
        qopt.load(3)
    for path in tools.path(".txt"), "":
        with pytest.raises(qopt.Error, match="must end in"):
            network.save(path)
    onnx.save(
        copy.deepcopy(DENSE),
        path := tools.path(".onnx"),
        save_as_external_data=True,
        size_threshold=0,
    )
    with pytest.raises(qopt.Error, match="pass the model's path"):
        qopt.load(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_of_the_samples_comes_through(kind):
    def generate():
        yield ROWS
        raise kind("mine")

    with pytest.raises(kind, match="mine"):
        qopt.quantize(DENSE, generate())


def test_calls_with_several_inputs_and_changing_shapes():
    model = encoder()
    result = qopt.quantize(model, (sentences(32, length) for length in (12, 16)))
    run = result.compile()
    del result
    gc.collect()
    for shape in (2, 9), (1, 14), (2, 9):
        data = sentences(*shape)
        got = run(data)
        assert sqnr(got, oracle(model, data)) > 30
        assert_equal(run(**data), got)
        assert_equal(run(data[X].astype(np.int32), data["mask"].astype(bool)), got)
    with pytest.raises(qopt.Error, match="the inputs are 'x', 'mask'"):
        run(data[X])
    with pytest.raises(qopt.Error, match="found shape 9, expected \\?x\\?"):
        run(data[X][0], data["mask"][0])
    with pytest.raises(qopt.Error, match="found float64 data, expected int64"):
        run(data[X] * 1.0, data["mask"])
    with pytest.raises(qopt.Error, match="outside its axis"):
        run(data[X] + 1000, data["mask"])
    assert_equal(run(data), got)


def test_arrays_are_not_copied():
    x = np.ones((1024, 1024), np.float32)
    x.flags.writeable = False
    run = qopt.load(build_model(x.shape, [op("Neg", X)])).compile()
    tracemalloc.start()
    (first,) = run(x).values()
    assert tracemalloc.get_traced_memory()[1] < 1.1 * x.nbytes
    tracemalloc.stop()
    # A later call leaves an earlier result alone.
    assert_close(run((2 * x).T[::-1]), {"neg0_0": -2 * x})
    assert (first == -1).all()


def test_the_gil_is_released():
    """With no forced switch, the other thread gets a turn only where the GIL is given up."""
    run = qopt.load(build_model([256, 256], [op("MatMul", X, X)])).compile(target="llvm", threads=1)
    x, ready, turns = noise(256, 256), threading.Event(), []
    other = threading.Thread(target=lambda: turns.append(ready.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        ready.set()
        assert any(run(x) and turns for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_share_one_callable(network):
    run = network.compile(threads=1)
    batches = [noise(count, 3, 8, 8) * scale for count in (1, 2) for scale in range(1, 21)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, batches))
    for batch, result in zip(batches, results, strict=True):
        assert_equal(result, run(batch))


def run_python(code, *arguments, **env):
    return execute(
        sys.executable, "-c", code, *arguments, env={"PYTHONPATH": BUILD / "python", **env}
    )


def test_a_slow_kernel_is_a_warning(tools):
    code = """if True:
        import sys, warnings, numpy, qopt
        with warnings.catch_warnings(record=True) as caught:
            qopt.quantize(sys.argv[1], numpy.eye(64), full_range_weights=True)
        print(*[(warning.category is qopt.Warning, str(warning.message)) for warning in caught])"""
    model = tools.save(build_model([1, 64], [op("MatMul", X, np.ones((64, 64), np.float32))]))
    assert re.match(r"\(True, .*runs twice", run_python(code, model, **limit_to("AVX2")))


@pytest.mark.parametrize("order", ["qopt, onnx, onnxruntime", "onnxruntime, onnx, qopt"])
def test_it_imports_beside_onnx_and_leaves_signals_alone(tools, order):
    code = f"""if True:
        import os, signal, sys, numpy, {order}
        signal.signal(signal.SIGUSR1, lambda *_: print("signalled"))
        qopt.quantize(onnx.load(sys.argv[1]), numpy.eye(3)).save(sys.argv[2])
        onnx.checker.check_model(sys.argv[2])
        onnxruntime.InferenceSession(sys.argv[2])
        os.kill(os.getpid(), signal.SIGUSR1)"""
    assert run_python(code, tools.save(DENSE), tools.path(".onnx")) == "signalled\n"


@pytest.mark.parametrize("item", [list(ROWS), [{X: row} for row in ROWS]])
def test_a_list_of_samples_is_not_taken_for_labels(item):
    with pytest.raises(qopt.Error, match=r"its 10 parts are alike.*\nin item 1 "):
        qopt.quantize(DENSE, [ROWS, item])


def test_a_loaded_model_and_nested_inputs():
    data = sentences(8, 12)
    expected = qopt.quantize(encoder(), data, min_sqnr=0).report
    assert (
        qopt.quantize(qopt.load(encoder()), [(tuple(data.values()), 0)], min_sqnr=0).report
        == expected
    )


def test_a_forked_child_and_a_daemon_thread(tools):
    code = """if True:
        import os, signal, sys, threading, numpy, qopt
        run, images = qopt.load(sys.argv[1]).compile(threads=2), numpy.ones((4, 3, 64, 64))
        expected = run(images)["logits_0"]
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(int((run(images)["logits_0"] != expected).any()))
        print(os.wait()[1])
        busy = threading.Event()
        def work():
            while run(images):
                busy.set()
        threading.Thread(target=work, daemon=True).start()
        busy.wait()"""
    assert run_python(code, tools.save(residual_network())) == "0\n"


class OnlyDlpack:
    """Has nothing but DLPack's two methods."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_any_dlpack_tensor_is_a_sample_or_an_input():
    model, rows = build_model(["n", 4], [op("MatMul", X, noise(4, 3))]), noise(16, 4)
    run = qopt.quantize(model, OnlyDlpack(rows)).compile()
    assert_equal(run(OnlyDlpack(rows[::2])), qopt.quantize(model, rows).compile()(rows[::2]))


def test_a_notebook_gets_the_report_as_a_page_of_its_own():
    name = '"><script>alert(1)</script>'
    model = build_model(["n", 4], [op("MatMul", X, noise(4, 3))])
    model.graph.output[0].name = model.graph.node[-1].output[0] = name
    result = qopt.quantize(model, noise(16, 4))
    frame = ElementTree.fromstring(result._repr_html_().replace(" sandbox ", " "))
    page = frame.get("srcdoc")
    assert frame.tag == "iframe" and len(frame) == 0
    assert "SQNR" in page and "<script>alert" not in page
    assert repr(result) == result.summary
