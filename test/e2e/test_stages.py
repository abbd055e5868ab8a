"""Models whose path or sizes depend on values: in the JIT, in libraries, and quantized."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from further_cases import CONTROL, FOUND, TRUE, branch, detect, loop
from onnx import helper, numpy_helper
from onnx_terms import X, build_untyped, noise, op, results
from operator_cases import cast, floats, size
from support import BUILD, assert_close, oracle, sqnr

import qopt

IS_POSITIVE = op("Greater", op("ReduceMean", X, keepdims=0), 0.0)


def layer(x, inputs, outputs, name):
    return op("Relu", op("MatMul", x, noise(inputs, outputs) / 4, name=name))


def batches(count, *shape):
    rng = np.random.default_rng(count)
    return [rng.normal(size=shape).astype(np.float32) for _ in range(count)]


def folder_of(tools, arrays):
    (folder := tools.path("")).mkdir()
    for index, array in enumerate(arrays):
        np.savez(folder / f"{index:02}.npz", x=array)
    return folder


@pytest.mark.parametrize("terms", [FOUND, CONTROL], ids=["sizes", "control"])
def test_each_run_finds_its_own_way(tools, terms):
    model = build_untyped(["batch", 5, 6], terms)
    library = tools.compile(model, "--shape=x=1..4x5x6")
    inputs = [{X: x} for batch in (2, 1, 3, 4) for x in batches(batch + 1, batch, 5, 6)]
    inputs = [data for data in inputs if (data[X] > 1.7).any()]
    for compiled in qopt.load(tools.save(model)).compile(), qopt.load_library(library):
        with ThreadPoolExecutor(3) as pool:
            for data, got in zip(inputs, pool.map(compiled, inputs), strict=True):
                assert_close(got, oracle(model, data))
    wide = tools.save({X: noise(5, 5, 6)})
    assert "must be from 1 to 4" in tools.refuse("qopt-run", library, "--input", wide)


def detector():
    features = layer(X, 16, 32, "features")
    boxes = op("Abs", op("MatMul", features, noise(32, 4)))
    scores = op("Sigmoid", op("MatMul", features, noise(32, 3) / 3))
    found = detect(boxes, op("Transpose", scores, perm=[0, 2, 1]), [50], floats(0.3), floats(0.6))
    rows = op("Gather", boxes, op("Gather", found, 2, axis=1), axis=1)
    return build_untyped([1, 40, 16], [found, op("Slice", rows, [0], [20], [1])])


def test_a_library_gives_any_number_of_detections(tools):
    model = detector()
    library, counts = qopt.load_library(tools.compile(model)), set()
    for gain in 0, 0.1, 0.2, 1, 3:
        data = {X: noise(1, 40, 16) * np.float32(gain)}
        assert_close(got := library(data), oracle(model, data))
        counts.add(len(next(iter(got.values()))))
    assert min(counts) == 0 and max(counts) > 20


def test_a_detector_is_judged_by_its_scores(tools):
    samples = folder_of(tools, batches(24, 1, 40, 16))
    exported, report = tools.quantize(detector(), samples, suffix=".onnx", default_goal=True)
    assert report["int8_mac_fraction"] == 1
    data = {X: noise(1, 40, 16)}
    got, expected = (next(iter(oracle(each, data).values())) for each in (exported, detector()))
    assert len({*map(tuple, got)} & {*map(tuple, expected)}) > 0.8 * len(expected)


def filtering_detector():
    features = layer(X, 16, 32, "features")
    scores = op("Sigmoid", op("MatMul", features, noise(32) / 3))
    passed = op("Transpose", op("NonZero", op("Greater", scores, 0.6)))
    boxes = op("GatherND", op("Abs", op("MatMul", features, noise(32, 4))), passed)
    chosen = op("Unsqueeze", op("GatherND", scores, passed), [0, 1])
    found = detect(op("Unsqueeze", boxes, [0]), chosen, [50], floats(0.3))
    return build_untyped([1, 400, 16], [op("Gather", boxes, op("Gather", found, 2, axis=1))])


def test_a_threshold_before_the_suppression(tools):
    model = filtering_detector()
    library = qopt.load_library(tools.compile(model))
    for gain in 0, 1:
        data = {X: noise(1, 400, 16) * np.float32(gain)}
        assert_close(got := library(data), oracle(model, data))
        assert (len(next(iter(got.values()))) > 0) == gain
    _, report = tools.quantize(model, folder_of(tools, batches(16, 1, 400, 16)), default_goal=True)
    assert report["int8_mac_fraction"] == 1


def test_the_c_api_keeps_outputs_in_the_context(tools):
    class Info(ctypes.Structure):
        _fields_ = (
            ("name", ctypes.c_char_p),
            ("name_length", ctypes.c_size_t),
            ("type", ctypes.c_int),
            ("rank", ctypes.c_size_t),
            ("shape", ctypes.POINTER(ctypes.c_int64)),
            ("bytes", ctypes.c_size_t),
        )

    api = ctypes.CDLL(str(BUILD / "lib/libqopt_runtime.so"))
    api.qopt_context_output.restype = ctypes.POINTER(Info)
    api.qopt_context_output_data.restype = ctypes.POINTER(ctypes.c_float)
    api.qopt_last_error.restype = ctypes.c_char_p
    zero, one = ctypes.c_size_t(0), ctypes.c_size_t(1)

    def buffer(array):
        return (ctypes.c_size_t * 2)(array.ctypes.data, array.nbytes)

    picked = op("Compress", X, op("Greater", X, 0.0))
    for term, function in (picked, lambda x: x[x > 0]), (op("Neg", X), np.negative):
        model, context = ctypes.c_void_p(), ctypes.c_void_p()
        library = tools.compile(build_untyped([9], [term]))
        assert api.qopt_model_load(bytes(library), ctypes.byref(model)) == 0
        assert api.qopt_context_create(model, 1, ctypes.byref(context)) == 0
        api.qopt_model_free(model)
        assert not api.qopt_context_output_data(context, zero)
        for x in batches(3, 9):
            assert api.qopt_run_in_context(context, buffer(x), one) == 0
            length = api.qopt_context_output(context, zero).contents.shape[0]
            assert api.qopt_context_output_data(context, zero)[:length] == function(x).tolist()
            own = np.empty(length, np.float32)
            assert api.qopt_run(context, buffer(x), one, buffer(own), one) == 0
            assert own.tolist() == function(x).tolist()
            assert api.qopt_run(context, buffer(x), one, buffer(own[1:]), one) == 1
            assert f"takes {own.nbytes} bytes" in api.qopt_last_error().decode()
        api.qopt_context_free(context)


def two_ways():
    first = layer(layer(X, 16, 32, "up"), 32, 8, "down")
    return build_untyped([4, 16], [branch(IS_POSITIVE, [first], [layer(X, 16, 8, "other")])])


@pytest.mark.parametrize("suffix", [".mlirbc", ".onnx"])
def test_layers_in_branches_are_quantized(tools, suffix):
    model = two_ways()
    flags = ["--effort=thorough"]
    samples = folder_of(tools, batches(32, 4, 16))
    quantized, _ = tools.quantize(model, samples, *flags, suffix=suffix, default_goal=True)
    for sign in 1, -1:
        data = {X: noise(4, 16) * np.float32(sign)}
        run = oracle if suffix == ".onnx" else tools.run
        assert 25 < sqnr(run(quantized, data), oracle(model, data)) < 70


def test_a_branch_that_no_sample_took_stays_float(tools):
    model = two_ways()
    positive = [x * np.sign(x.mean()) for x in batches(16, 4, 16)]
    quantized, _ = tools.quantize(model, folder_of(tools, positive))
    taken, other = {X: positive[0]}, {X: -positive[0]}
    assert 25 < sqnr(tools.run(quantized, taken), oracle(model, taken)) < 70
    assert_close(tools.run(quantized, other), oracle(model, other))


@pytest.mark.parametrize("suffix", [".mlirbc", ".onnx"])
def test_a_layer_in_a_loop_is_calibrated_on_every_pass(tools, suffix):
    grown = op("Add", "a", op("MatMul", "a", np.eye(16, dtype=np.float32) + noise(16, 16) / 20))
    model = build_untyped(
        [4, 16], results(loop(4, TRUE, {"a": X}, None, [grown, op("Neg", grown)]))
    )
    samples = folder_of(tools, batches(24, 4, 16))
    quantized, report = tools.quantize(model, samples, suffix=suffix, default_goal=True)
    data = {X: noise(4, 16)}
    got = (oracle if suffix == ".onnx" else tools.run)(quantized, data)
    assert report["int8_layers"] == 1 and 20 < sqnr(got, oracle(model, data)) < 70
    if suffix == ".onnx":
        assert "Loop" in {node.op_type for node in onnx.load(quantized).graph.node}


def test_what_only_a_loop_reads_is_computed_before_it(tools):
    around = loop(5, TRUE, {"a": X}, None, [op("Add", "a", "encoder_out")])
    model = build_untyped([4, 16], [around])
    model.graph.node.insert(0, helper.make_node("MatMul", [X, "weights"], ["encoder_out"]))
    model.graph.initializer.append(numpy_helper.from_array(noise(16, 16), "weights"))
    assert_close(tools.run(model, {X: noise(4, 16)}), oracle(model, {X: noise(4, 16)}))
    exported, _ = tools.quantize(model, {X: noise(4, 16)}, suffix=".onnx")
    assert {"Gemm", "Loop"} <= {node.op_type for node in onnx.load(exported).graph.node}


def test_a_layer_that_decides_a_length_stays_float(tools):
    duration = op("ReduceSum", op("Ceil", layer(X, 16, 8, "durations")), keepdims=0)
    frames = op("Gather", X, op("Mod", op("Range", 0, cast(duration, "INT64"), 1), 4))
    model = build_untyped([4, 16], [layer(frames, 16, 64, "decoder")])
    quantized, report = tools.quantize(
        model, folder_of(tools, batches(16, 4, 16)), default_goal=True
    )
    assert report["int8_layers"] == 1
    for x in batches(3, 4, 16):
        assert sqnr(tools.run(quantized, {X: x}), oracle(model, {X: x})) > 25
    assert tools.profile(quantized, {X: x})[0]["steps"]


def test_a_condition_on_known_sizes_folds_away(tools):
    squeezed = branch(op("Equal", size(1), [1]), [op("Squeeze", X, [1])], [op("Identity", X)])
    assert "qnn.choose" not in tools.translate(build_untyped(["n", 1, 3], [squeezed]))
    model = build_untyped(["n", "m", 3], [squeezed])
    single, double = {X: noise(2, 1, 3)}, {X: noise(2, 2, 3)}
    assert_close(tools.run(model, single), oracle(model, single))
    assert "--shape" in tools.refuse("qopt-run", tools.save(model), "--input", tools.save(double))
    assert_close(tools.run(model, double, "--shape=x=2x2x3"), oracle(model, double))


def test_a_branch_may_need_other_shapes(tools):
    """As in a model for two sample rates."""
    ways = [op("MatMul", X, noise(4, 2))], [op("MatMul", X, noise(6, 2))]
    model = build_untyped([1, "n"], [branch(IS_POSITIVE, *ways)])
    compiled = qopt.load(tools.save(model)).compile()
    short, long = {X: np.ones((1, 4), np.float32)}, {X: -np.ones((1, 6), np.float32)}
    for data in short, long:
        assert_close(compiled(data), oracle(model, data))
    saved, wrong = tools.save(tools.translate(model)), tools.save({X: -short[X]})
    library = tools.compile(saved, "--shape=x=1x4")
    assert_close(tools.run(library, short), oracle(model, short))
    assert "these shapes rule out" in tools.refuse("qopt-run", library, "--input", wrong)
    tools.refuse("qopt-run", saved, "--input", wrong)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (op("Expand", 1.0, cast(op("Neg", X), "INT64")), "computed -1 as the size"),
        (
            loop(2, TRUE, {"a": X}, None, [op("Concat", "a", X, axis=0), op("Neg", "a")])[1],
            "shapes differ",
        ),
        (loop(2, TRUE, {"a": X}, None, [op("Unsqueeze", "a", [0])]), "changes the rank"),
        (branch(IS_POSITIVE, [op("Neg", X)], [op("Unsqueeze", X, [0])]), "differ in rank"),
        (branch(IS_POSITIVE, [op("Neg", X)], [op("Det", X)]), "unsupported operator: Det"),
    ],
)
def test_refusals(tools, term, cause):
    model, data = tools.save(build_untyped([2], [term])), tools.save({X: floats(1, 2)})
    assert cause in tools.refuse("qopt-run", model, "--input", data)


def test_inputs_cut_off_the_front(tools):
    front = op("Det", op("Neg", X, name="before"), name="odd")
    model = tools.save(build_untyped([3, 2, 2], [op("Exp", front, name="y")]))
    data = tools.save({"odd_0": floats(0, 1, 2)})
    line = tools.refuse("qopt-run", model, "--input", data)
    assert "--outputs 'before_0'" in line and "--inputs 'odd_0'" in line
    assert_close(tools.run(model, data, "--inputs=odd_0"), {"y_0": np.exp(floats(0, 1, 2))})
    assert qopt.load(model, inputs=["odd_0"]).inputs[0].shape == (3,)
    assert "nearest name is 'odd_0'" in tools.refuse("qopt-run", model, "--inputs=odd")
