"""A model that is already quantized runs on int8 kernels, with its own scales."""

import re

import numpy as np
import onnx
import pytest
from exact_oracle import exact_oracle
from onnx import numpy_helper
from onnx_terms import X, build_model, build_untyped, merge_by_shape, noise, op
from onnxruntime import quantization
from processors import limit_to
from quantized_cases import QUANTIZED, integers

BACKENDS = {
    "onednn": ("--target=onednn", "ALL"),
    "avx2": ("--target=onednn", "AVX2"),
    "llvm": ("--target=llvm", "ALL"),
}
CASES = merge_by_shape(QUANTIZED)
PRODUCTS = re.compile("Conv|MatMul|Gemm")
# Without VNNI, exact sums of full-range weights take two passes, and qopt says so.
RUNS_TWICE = "would saturate without VNNI"


def run(tools, model, data, backend):
    """The outputs, once every product is seen to have an int8 kernel."""
    flag, isa = BACKENDS[backend]
    output = tools.path(".npz")
    profile, done = tools.profile(model, data, "--output", output, flag, env=limit_to(isa))
    assert all(RUNS_TWICE in line for line in done.stderr.splitlines()), done.stderr
    products = sum(bool(PRODUCTS.search(node.op_type)) for node in model.graph.node)
    assert sum(step["int8_multiply_adds"] > 0 for step in profile["steps"]) >= products, done.stdout
    return dict(np.load(output))


def assert_within(got, expected, step):
    """Only values close to a tie may round the other way."""
    assert got.shape == expected.shape and got.dtype == expected.dtype
    errors = np.abs(got.astype(np.float64) - expected)
    assert errors.max() <= step * 1.001 and np.mean(errors > step / 2) < 0.02


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_operators(name, backend, tools):
    shape, terms = CASES[name]
    model, data = build_untyped(("N", *shape[1:]), terms), {X: noise(*shape)}
    got = run(tools, model, data, backend)
    for output, want in exact_oracle(model, data).items():
        if want.dtype == np.float32:
            np.testing.assert_allclose(got[output], want, 1e-5, 1e-6, err_msg=output, strict=True)
        elif output.startswith(("qlinear", "qgemm")):
            assert_within(got[output], want, 1)
        else:
            np.testing.assert_array_equal(got[output], want, output, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_round_trip(name, tools):
    shape, terms = CASES[name]
    model, data = build_untyped(("N", *shape[1:]), terms), {X: noise(*shape)}
    path = tools.path(".onnx")
    tools.call("qopt-translate", "--export-onnx", tools.save(tools.translate(model)), "-o", path)
    onnx.checker.check_model(path, full_check=True)
    got = exact_oracle(onnx.load(path), data)
    for output, want in exact_oracle(model, data).items():
        assert_within(got[output], want, 1e-4 if want.dtype == np.float32 else 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_sums_beyond_the_precision_of_a_float(backend, tools):
    x, weights = integers(np.uint8, 3, 2048) | 128, integers(np.int8, 2048, 5) & 63 | 64
    terms = [
        op("MatMulInteger", X, weights),
        op("MatMulInteger", X, weights, None, integers(np.int8, 5) // 8),
        op("MatMulInteger", X, op("Transpose", X)),
    ]
    got = run(tools, model := build_untyped(x.shape, terms, dtype=np.uint8), {X: x}, backend)
    for output, want in exact_oracle(model, {X: x}).items():
        # oneDNN's kernels pass their sums through a float.
        np.testing.assert_allclose(got[output], want, 0 if backend == "llvm" else 2**-21)


IMAGE = (1, 8, 10, 10)


def network():
    """Convolutions, a residual, pools, a concat, attention and a classifier."""

    def conv(x, *shape, **attributes):
        weights = noise(*shape) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)
        return op("Conv", x, weights + np.float32(0.02), noise(shape[0]), **attributes)

    stem = op("Relu", conv(X, 16, 8, 3, 3, pads=[1] * 4))
    block = op("Add", stem, conv(stem, 16, 1, 3, 3, pads=[1] * 4, group=16))
    # An even window would give exact ties, which may round either way.
    pools = [op(f"{kind}Pool", block, kernel_shape=[3, 3]) for kind in ("Max", "Average")]
    joined = op("LeakyRelu", conv(op("Concat", *pools, axis=1), 8, 32, 1, 1))
    tokens = op("MatMul", op("Reshape", joined, [0, 8, -1]), noise(64, 12) / 9)
    scores = op("MatMul", tokens, op("Transpose", tokens, perm=[0, 2, 1]))
    logits = op("Gemm", op("Flatten", op("GlobalAveragePool", joined)), noise(8, 10), noise(10))
    model = build_model(("N", *IMAGE[1:]), [block, scores, logits], opset=13)
    return onnx.shape_inference.infer_shapes(model)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(noise(4, *IMAGE))

    def get_next(self):
        return next(({X: sample} for sample in self.samples), None)


U8, S8 = quantization.QuantType.QUInt8, quantization.QuantType.QInt8
SETTINGS = {
    "u8s8_per_channel": {"activation_type": U8, "weight_type": S8, "per_channel": True},
    "s8s8": {"activation_type": S8, "weight_type": S8},
    "u8u8_asymmetric": {"activation_type": U8, "weight_type": U8},
    "s8s8_asymmetric_per_channel": {
        "per_channel": True,
        "extra_options": {"WeightSymmetric": False},
    },
}


@pytest.mark.parametrize(
    ("form", "setting"),
    [
        (form, setting)
        for form in ("QDQ", "QOperator")
        for setting in SETTINGS
        # ONNX Runtime's QLinearConv takes only one zero point.
        if (form, setting) != ("QOperator", "s8s8_asymmetric_per_channel")
    ],
)
def test_static_quantization(form, setting, tools):
    path, form = tools.path(".onnx"), quantization.QuantFormat[form]
    quantization.quantize_static(tools.save(network()), path, Samples(), form, **SETTINGS[setting])
    model, data = onnx.load(path), {X: noise(2, *IMAGE[1:])}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    steps = {
        node.output[0]: constants.get(node.input[-2])
        for node in model.graph.node[::-1]
        if node.op_type == "DequantizeLinear"
    }
    expected = exact_oracle(model, data)
    for backend in BACKENDS:
        for output, got in run(tools, model, data, backend).items():
            assert_within(got, expected[output], steps[output])


@pytest.mark.parametrize(("weights", "per_channel"), [(S8, False), (S8, True), (U8, False)])
def test_dynamic_quantization(weights, per_channel, tools):
    hidden = op("Relu", op("Conv", X, noise(6, 8, 3, 3), noise(6), pads=[1] * 4))
    source = build_model(IMAGE, [op("MatMul", hidden, noise(10, 7))], opset=13)
    path, data = tools.path(".onnx"), {X: noise(*IMAGE)}
    source = tools.save(onnx.shape_inference.infer_shapes(source))
    quantization.quantize_dynamic(source, path, per_channel=per_channel, weight_type=weights)
    model = onnx.load(path)
    for backend in BACKENDS:
        for output, want in exact_oracle(model, data).items():
            np.testing.assert_allclose(run(tools, model, data, backend)[output], want, 1e-5, 1e-5)
