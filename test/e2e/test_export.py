"""Exported QDQ models, as ONNX's checker, ONNX Runtime and OpenVINO see them."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_terms import X, build_model, noise, op
from random_graphs import random_model
from runtimes import RUNTIMES, in_onnx_runtime, in_openvino_without_vnni
from small_networks import encoder, residual_network, sentences
from support import DIGITS, ROOT, SEEDS, assert_close, oracle, sqnr

IMAGES = {X: noise(32, 3, 12, 12)}
# The network, its calibration data, and data of other sizes.
NETWORKS = {
    "residual": (residual_network(), IMAGES, {X: noise(3, 3, 9, 14)}),
    "encoder": (encoder(), sentences(32, 16), sentences(3, 21)),
}
SCHEMES = ["affine", "symmetric"]
# What may follow a convolution, and would show the rounding of its result.
READERS = {
    "silu": lambda x: op("Mul", x, op("Sigmoid", x)),
    "gelu": lambda x: op("Gelu", x),
    "norm": lambda x: op("InstanceNormalization", x, np.ones(8, np.float32), noise(8)),
    "logarithm": lambda x: op("Log", op("Add", op("Abs", x), 0.01)),
}


def export(tools, model, data, *flags):
    path, report = tools.quantize(model, data, *flags, suffix=".onnx")
    onnx.checker.check_model(path, full_check=True)
    return path, report


def assert_right_everywhere(path, model, data, runtimes=RUNTIMES):
    """No runtime loses accuracy, at any output, against the export's plain meaning."""
    expected, plain = oracle(model, data), oracle(path, data)
    assert sqnr(plain, expected) > 20
    for runtime in runtimes:
        got = RUNTIMES[runtime](path, data)
        for name, want in expected.items():
            # A runtime may round at other places, which shows in a small output.
            floor = min(sqnr(plain, {name: want}) - 3, 60)
            assert sqnr(got, {name: want}) > floor, (runtime, name)


def read_constants(graph):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def count_fused_operators(tools, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tools.path(".onnx"))
    onnxruntime.InferenceSession(path, options)
    return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


@pytest.mark.parametrize("name", NETWORKS)
def test_keeps_its_interface_and_runs_as_int8(tools, name):
    model, calibration, data = NETWORKS[name]
    path, report = export(tools, model, calibration)
    exported = onnx.load(path)
    assert {node.domain for node in exported.graph.node} == {""}
    assert exported.graph.input == model.graph.input
    assert [value.name for value in exported.graph.output] == [model.graph.output[0].name]

    fused = count_fused_operators(tools, path)
    int8 = ["QLinearConv", "QGemm", "QLinearMatMul", "MatMulIntegerToFloat"]
    assert sum(fused[op_type] for op_type in int8) == report["layers"]
    assert not {"Conv", "FusedConv", "Gemm", "MatMul", "FusedMatMul"} & set(fused)

    assert sqnr(oracle(path, data), oracle(model, data)) > 30
    assert sqnr(tools.run(path, data), oracle(path, data)) > 40
    assert_right_everywhere(path, model, data)
    measured = sqnr(in_onnx_runtime(path, calibration), oracle(model, calibration))
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(measured, abs=0.5)


@pytest.mark.parametrize("name", NETWORKS)
def test_symmetric_scheme_follows_tensorrt(tools, name):
    model, calibration, data = NETWORKS[name]
    path, _ = export(tools, model, calibration, "--scheme", "symmetric")
    graph = onnx.load(path).graph
    constants = read_constants(graph)
    conversions = [node for node in graph.node if node.op_type.lower().endswith("quantizelinear")]
    assert len(conversions) > 10
    for node in conversions:
        source, scale, zero_point = map(constants.get, node.input)
        assert zero_point.dtype == np.int8
        assert not zero_point.any()
        assert scale.ndim == 0 or (source is not None and node.attribute[0].i == 0)
    integers = {node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    integers |= {name for name, values in constants.items() if values.dtype == np.int8}
    readers = {node.op_type for node in graph.node if node.input[0] in integers}
    assert readers == {"DequantizeLinear"}
    assert_right_everywhere(path, model, data)
    assert sqnr(oracle(path, data), oracle(model, data)) > 27
    assert sqnr(tools.run(path, data), oracle(path, data)) > 40


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_gives_the_same_in_other_runtimes(tools, seed):
    model, batches = random_model(seed + 50)
    path, _ = export(tools, model, {X: np.concatenate(batches)}, *["--slice-step=4"] * (seed % 2))
    data = {X: batches[0]}
    assert_right_everywhere(path, model, data)
    assert sqnr(tools.run(path, data), in_onnx_runtime(path, data)) > 30


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_with_a_float_layer(tools, seed):
    model, batches = random_model(seed + 60)
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    flags = f"--exclude={layers[len(layers) // 2].output[0]}", f"--scheme={SCHEMES[seed % 2]}"
    path, _ = export(tools, model, {X: np.concatenate(batches)}, *flags)
    assert_right_everywhere(path, model, {X: batches[0]})


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_with_8_bit_weights_in_float_layers(tools, seed):
    model, batches = random_model(seed + 70)
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    (config := tools.path(".toml")).write_text("int8_weights = true")
    names = ",".join(node.output[0] for node in layers[::2])
    flags = f"--exclude={names}", f"--config={config}", f"--scheme={SCHEMES[seed % 2]}"
    path, report = export(tools, model, {X: np.concatenate(batches)}, *flags)
    assert any(each["int8_weights"] for each in report["float_ops"])
    assert_right_everywhere(path, model, {X: batches[0]})


def test_digits_example(tools):
    path, _ = export(tools, DIGITS / "digits.onnx", DIGITS / "calibration.npz")
    (name,) = [value.name for value in onnx.load(path).graph.input]
    data = {name: np.load(DIGITS / "calibration.npz")[name][:1]}
    assert_right_everywhere(path, DIGITS / "digits.onnx", data)


def test_external_data_and_a_later_export_give_the_same_model(tools):
    model, calibration, data = NETWORKS["encoder"]
    inline, _ = export(tools, model, calibration)
    external, report = export(tools, model, calibration, "--external-data")
    weights = external.with_suffix(".onnx.data")
    assert external.stat().st_size < inline.stat().st_size
    assert report["file_bytes"] == external.stat().st_size + weights.stat().st_size

    saved, _ = tools.quantize(model, calibration)
    tools.call("qopt-translate", "--export-onnx", saved, "-o", translated := tools.path(".onnx"))
    done = tools.call("qopt-quantize", saved, "-o", converted := tools.path(".onnx"))
    assert "already quantized" in done.stdout
    for path in external, translated, converted:
        assert_close(oracle(path, data), oracle(inline, data), rtol=0, atol=0)


def test_pools_that_onnx_runtime_would_fuse_wrongly(tools):
    features = op("Relu", op("Conv", X, noise(8, 3, 1, 1), noise(8)))
    overhanging = {"strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1, "count_include_pad": 1}
    pools = [
        op("AveragePool", features, kernel_shape=[3, 3], **window)
        for window in ({"dilations": [2, 2]}, overhanging)
    ]
    model = build_model(["N", 3, 12, 12], [op("Conv", x, noise(4, 8, 1, 1)) for x in pools])
    path, _ = export(tools, model, IMAGES)
    expected = oracle(model, IMAGES)
    # The last level's blocked float pool gets this wrong, in the float model too.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    optimized = onnxruntime.InferenceSession(path, options).run(None, IMAGES)
    assert sqnr(dict(zip(expected, optimized, strict=True)), expected) > 30


def test_heads_of_mixed_ranges_are_not_rounded(tools):
    def head(gains, bias):
        return op("Conv", X, noise(8, 3, 1, 1) * np.float32(gains)[:, None, None, None], bias)

    scores = op("Slice", head([500] * 7 + [1], noise(8)), [7], [8], [1])
    classes = op("Softmax", head([1] * 8, np.float32([0, -1e4] * 4)), axis=1)
    model = build_model(["N", 3, 12, 12], [op("Sigmoid", scores), classes])
    path, _ = export(tools, model, IMAGES)
    assert count_fused_operators(tools, path)["QLinearConv"] == 0
    assert sqnr(oracle(path, IMAGES), oracle(model, IMAGES)) > 30


@pytest.mark.parametrize("name", READERS)
def test_export_is_as_accurate_as_the_saved_model(tools, name):
    gains = np.geomspace(0.03, 3, 8, dtype=np.float32)[:, None, None, None]
    read = READERS[name](op("Conv", X, noise(8, 3, 3, 3) * gains / 5, pads=[1] * 4))
    model = build_model(["N", 3, 12, 12], [read, op("Conv", read, noise(4, 8, 1, 1))])
    _, saved = tools.quantize(model, IMAGES)
    _, exported = export(tools, model, IMAGES)
    for own, other in zip(exported["outputs"], saved["outputs"], strict=True):
        assert own["sqnr_db"] > other["sqnr_db"] - 1


def test_no_shape_is_read_straight_from_a_layer(tools):
    """OpenVINO would move it above the rounding, and then mix up the layer's biases."""
    enlarged = op("DepthToSpace", op("Conv", X, noise(16, 3, 3, 3), noise(16)), blocksize=2)
    model = build_model(["N", 3, "H", "W"], [op("Conv", enlarged, noise(2, 4, 1, 1))])
    path, _ = export(tools, model, IMAGES)
    nodes = onnx.load(path).graph.node
    producers = {node.output[0]: node.op_type for node in nodes}
    assert {producers[node.input[0]] for node in nodes if node.op_type == "Shape"} == {"Slice"}
    assert count_fused_operators(tools, path)["QLinearConv"] == 1
    data = {X: noise(2, 3, 7, 9)}
    assert sqnr(oracle(path, data), oracle(model, data)) > 30


def test_onnx_runtime_leaves_float_layers_in_float(tools):
    first = op("Relu", op("Conv", X, noise(8, 3, 1, 1), noise(8)))
    # With a second reader, the float layers get the 8-bit tensor.
    conv = op("Conv", op("MaxPool", first, kernel_shape=[2, 2]), noise(4, 8, 1, 1), name="kept")
    dense = op("Gemm", op("Flatten", first), noise(1152, 6), noise(6), name="also")
    readers = [op("Conv", conv, noise(2, 4, 1, 1)), op("Gemm", dense, noise(6, 2))]
    model = build_model(["N", 3, 12, 12], [*readers, op("Conv", first, noise(2, 8, 1, 1))])
    path, _ = export(tools, model, IMAGES, "--exclude=kept_0,also_0")
    fused = count_fused_operators(tools, path)
    assert (fused["QLinearConv"], fused["QGemm"]) == (1, 1)
    assert_right_everywhere(path, model, IMAGES)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--full-range-weights"],
        ["--scheme=mxnet"],
        ["--scheme=symmetric"],
        ["--scheme=symmetric", "--effort=thorough"],
    ],
    ids=" ".join,
)
def test_no_pair_of_weights_saturates_without_vnni(tools, flags):
    def conv(x, outputs, inputs, **attributes):
        signs = np.float32([1, -1, 1, -1, 1])[:inputs, None, None]
        return op("Conv", x, (signs + noise(outputs, inputs, 3, 3) / 8) / 9, **attributes)

    grouped = conv(op("Relu", conv(X, 10, 3)), 4, 5, group=2)
    model = build_model(["N", 3, 12, 12], [conv(grouped, 8, 1, group=4)])
    path, _ = export(tools, model, IMAGES, *flags)
    filters = [w for w in read_constants(onnx.load(path).graph).values() if w.ndim == 4]
    assert len(filters) == 3
    for weights in filters:
        if weights.dtype == np.uint8:
            assert "--scheme=symmetric" not in flags
            continue
        taps = np.moveaxis(weights, 1, -1).astype(int)
        for rows in taps, taps.reshape(len(taps), -1):
            assert np.abs(rows[..., :-1:2] + rows[..., 1::2]).max(initial=0) <= 128
    assert_right_everywhere(path, model, IMAGES)


def test_model_of_an_earlier_release(tools):
    folder = ROOT / "test/formats/v1"
    (saved,) = folder.glob("*.mlirbc")
    tools.call("qopt-translate", "--export-onnx", saved, "-o", path := tools.path(".onnx"))
    assert_right_everywhere(path, folder / "float.onnx", dict(np.load(folder / "samples.npz")))


def test_layers_share_no_int8_constant(tools):
    """ONNX Runtime's x64quantprecision rewrites them once for each layer."""
    weights = noise(3, 3, 1, 1)
    model = build_model(["N", 3, 12, 12], [op("Conv", op("Conv", X, weights), weights)])
    graph = onnx.load(export(tools, model, IMAGES)[0]).graph
    signed = {name for name, values in read_constants(graph).items() if values.dtype == np.int8}
    reads = Counter(name for node in graph.node for name in node.input if name in signed)
    assert list(reads.values()) == [1] * 4


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_grouped_convolution_of_signed_volumes(tools, channels):
    """Without VNNI, OpenVINO would drop a bit of the weights."""
    layer = op("Conv", X, noise(8, channels, 3, 3, 3), group=8 // channels)
    data = {X: noise(4, 8, 6, 6, 6)}
    path, _ = export(tools, build_model(["N", 8, 6, 6, 6], [layer]), data, "--scheme=symmetric")
    assert sqnr(in_openvino_without_vnni(path, tools.save(data)), oracle(path, data)) > 55


@pytest.mark.parametrize("scheme", SCHEMES)
def test_matmul_by_weights_of_higher_rank(tools, scheme):
    shapes = [(1, 12, 5), (1, 1, 12, 4), (1, 1, 1, 1, 12, 6), (3, 12, 2)]
    products = [op("Add", op("MatMul", X, noise(*s)), noise(s[-1])) for s in shapes]
    model = build_model(["N", 3, "H", 12], products)
    path, _ = export(tools, model, IMAGES, f"--scheme={scheme}")
    assert_right_everywhere(path, model, {X: IMAGES[X][:2, :, :7]})


@pytest.mark.parametrize("shape", [[32, 3, 12, 12], ["N", 3, "H", "W"]], ids=["fixed", "open"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_of_some_axes(tools, mode, shape):
    def build(variants):
        outputs = []
        for channels, (inputs, attributes) in enumerate(variants, 4):
            features = op("Conv", X, noise(channels, 3, 1, 1))
            resized = op("Resize", features, *inputs, mode=mode, **attributes)
            outputs.append(op("Conv", resized, noise(2, channels, 1, 1)))
        return build_model(shape, outputs)

    def placed(coordinates):
        return {"axes": [3, 2], "coordinate_transformation_mode": coordinates}

    factors, sizes = (None, np.float32([1.5, 2])), (None, None, [9, 17])
    common = [
        (factors, placed("half_pixel")),
        (factors, placed("asymmetric")),
        (sizes, placed("align_corners")),
        (sizes, placed("pytorch_half_pixel")),
        ((None, np.float32([2])), {"axes": [3]}),
    ]
    # OpenVINO lacks these in a float model too.
    rare = [
        (factors, placed("half_pixel_symmetric")),
        ((np.float32([0.1, 0.2, 0.9, 0.7]), None, [9, 17]), placed("tf_crop_and_resize")),
        (sizes, {"axes": [2, 3], "keep_aspect_ratio_policy": "not_smaller"}),
        (sizes, {"axes": [2, 3], "antialias": int(mode != "nearest")}),
    ]
    for model, runtimes in (build(common), RUNTIMES), (build(rare), ["onnxruntime"]):
        assert_right_everywhere(export(tools, model, IMAGES)[0], model, IMAGES, runtimes)


def build_openvino_traps():
    """Graphs that OpenVINO gets wrong unless they are exported with barriers."""

    def conv(x, outputs, inputs, *window, **attributes):
        weights = noise(outputs, inputs, *(window or (1, 1)))
        return op("Conv", x, weights / np.float32(weights[0].size ** 0.5), **attributes)

    def dense(x, inputs, outputs, *bias):
        return op("Gemm", x, noise(inputs, outputs) / np.float32(inputs**0.5), *bias)

    split, rows = conv(X, 16, 3), op("Flatten", op("MaxPool", X, kernel_shape=[10, 10]))
    scaled = op("Mul", op("Relu", dense(rows, 27, 24, noise(24))), noise(24))
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
    joined = op("Concat", *[op("Relu", conv(X, size, 3)) for size in (8, 24)], axis=1)
    line = conv(op("Reshape", X, [0, 36, 12]), 4, 36, 2)
    return [
        conv(op("Slice", split, [0], [8], [1]), 4, 8),
        op("Slice", split, [8], [16], [1]),
        op("Sub", X, op("Relu", conv(X, 3, 1, 3, 3, group=3, pads=[1] * 4))),
        dense(dense(rows, 27, 32), 32, 10),
        dense(scaled, 24, 10, noise(10)),
        conv(op("AveragePool", conv(X, 5, 3), **window), 2, 5),
        conv(op("Pad", conv(X, 6, 3), [0, 1, 1, 0] * 2, 0.5), 2, 8),
        conv(op("GlobalMaxPool", op("Tanh", conv(X, 7, 3))), 2, 7),
        conv(conv(X, 18, 3, strides=[1, 4]), 6, 18, 3, 2, strides=[1, 2], pads=[1, 0, 2, 0]),
        op("GlobalAveragePool", op("Relu", line)),
        conv(joined, 4, 32),
    ]


@pytest.mark.parametrize("shape", [[4, 3, 12, 12], ["N", 3, 12, 12]], ids=["fixed", "open"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_graphs_that_openvino_would_rewrite_wrongly(tools, scheme, shape):
    model = build_model(shape, build_openvino_traps())
    path, _ = export(tools, model, IMAGES, f"--scheme={scheme}")
    data = {X: IMAGES[X][:4]}
    assert_right_everywhere(path, model, data)
    assert sqnr(in_openvino_without_vnni(path, tools.save(data)), oracle(path, data)) > 30


@pytest.mark.parametrize("scheme", SCHEMES)
def test_encoder_in_openvino_without_vnni(tools, scheme):
    model, calibration, data = NETWORKS["encoder"]
    path, _ = export(tools, model, calibration, f"--scheme={scheme}")
    assert sqnr(in_openvino_without_vnni(path, tools.save(data)), oracle(model, data)) > 27


def test_metadata_survives_a_saved_model_and_leaves_tables_valid(tools):
    model = build_model(["N", 3, 12, 12], [op("Conv", X, noise(4, 3, 1, 1))])
    tools.quantize(model, IMAGES, "--table", table := tools.path(".json"))
    onnx.helper.set_model_props(model, {"labels": '["crème", "{"]', "": "", "author": "A"})
    model.doc_string, model.graph.doc_string, model.domain = "Model", "Graph", "org.example"
    model.model_version = 7
    saved, path = tools.path(".mlirbc"), tools.path(".onnx")
    tools.call("qopt-quantize", tools.save(model), "--table", table, "-o", saved)
    tools.call("qopt-translate", "--export-onnx", saved, "-o", path)
    exported = onnx.load(path)
    for field in "metadata_props", "doc_string", "domain", "model_version":
        assert getattr(exported, field) == getattr(model, field)
    assert exported.graph.doc_string == "Graph"
