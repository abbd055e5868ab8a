"""Weights of 4 bits or fewer take half a byte each, in every kind of file."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_terms import X, build_model, noise, op
from small_networks import encoder, residual_network, sentences
from support import TARGETS, assert_close, assert_equal, oracle, sqnr

IMAGES = {X: noise(16, 3, 12, 12)}
NIBBLES = TensorProto.INT4, TensorProto.UINT4
NUM_WEIGHTS = 63 * 127 * 9 + 31 * 127


def wide_network():
    """Both layers have an odd number of weights."""
    hidden = op("Relu", op("Conv", X, noise(127, 63, 3, 3) / 24, noise(127)))
    rows = op("Flatten", op("GlobalAveragePool", hidden))
    model = build_model((1, 63, 6, 6), [op("Gemm", rows, noise(127, 31) / 11, noise(31))])
    return model, {X: noise(8, 63, 6, 6)}


def nibbles(values, data_type=TensorProto.INT4, raw=True):
    values = np.asarray(values)
    if raw:
        return numpy_helper.from_array(values.astype(helper.tensor_dtype_to_np_dtype(data_type)))
    return helper.make_tensor("", data_type, values.shape, values.flatten().tolist())


def export(tools, source, *flags):
    tools.call("qopt-translate", "--export-onnx", source, "-o", path := tools.path(".onnx"), *flags)
    onnx.checker.check_model(path, full_check=True)
    return path


def count_nibbles(path):
    return sum(
        np.prod(tensor.dims)
        for tensor in onnx.load(path).graph.initializer
        if tensor.data_type in NIBBLES and len(tensor.dims) > 1
    )


@pytest.mark.parametrize("bits", [2, 3, 4])
@pytest.mark.parametrize(("suffix", "saved"), [(".mlirbc", 0.5), (".mlir", 1), (".onnx", 0.5)])
def test_each_weight_saves_half_a_byte(tools, bits, suffix, saved):
    """Text has two digits for a byte."""
    model, data = wide_network()
    wide, wide_report = tools.quantize(model, data, "--weight-bits=5", suffix=suffix)
    packed, report = tools.quantize(
        model, data, f"--weight-bits={bits}", "--block-size=0", suffix=suffix
    )
    difference = wide.stat().st_size - packed.stat().st_size
    assert difference == pytest.approx(saved * NUM_WEIGHTS, rel=0.03)
    assert wide_report["int8_weight_bytes"] - report["int8_weight_bytes"] == pytest.approx(
        NUM_WEIGHTS / 2, abs=2
    )


def test_every_saved_form_gives_the_same(tools):
    model, data = wide_network()
    bytecode, _ = tools.quantize(model, data, "--weight-bits=4", "--block-size=0")
    text, _ = tools.quantize(model, data, "--weight-bits=4", "--block-size=0", suffix=".mlir")
    assert text.read_text().count("qnn.constant packed<") == 2
    tools.call("qopt", text, "--emit-bytecode", "-o", again := tools.path(".mlirbc"))
    assert again.stat().st_size < NUM_WEIGHTS * 0.7
    unpacked = tools.opt(bytecode, "--mlir-print-op-generic")
    assert "packed" not in unpacked
    expected = tools.run(unpacked, data)
    for form in bytecode, text, again, tools.opt(bytecode):
        assert_equal(tools.run(form, data), expected)
    first = {X: data[X][:1]}
    assert sqnr(tools.run(bytecode, first), oracle(model, first)) > 15


@pytest.mark.parametrize("target", TARGETS)
def test_a_library_gives_the_same(tools, target):
    model, data = wide_network()
    path, _ = tools.quantize(model, data, "--weight-bits=4")
    flag = f"--target={target}"
    assert_equal(tools.run(tools.compile(path, flag), data), tools.run(path, data, flag))


def test_a_library_of_generated_kernels_is_packed(tools):
    model, data = wide_network()
    wide, packed = (
        tools.compile(tools.quantize(model, data, f"--weight-bits={bits}")[0], "--target=llvm")
        for bits in (5, 4)
    )
    assert wide.stat().st_size - packed.stat().st_size > 0.45 * NUM_WEIGHTS


NETWORKS = {
    "odd": wide_network,
    "residual": lambda: (residual_network(), IMAGES),
    "encoder": lambda: (encoder(), sentences(16, 12)),
}


@pytest.mark.parametrize(
    ("name", "flags", "config"),
    [
        ("odd", "--weight-bits=4", ""),
        ("odd", "--weight-bits=4 --external-data", ""),
        ("odd", "--weight-bits=3", 'granularity = "tensor"'),
        ("residual", "--weight-bits=2", ""),
        ("residual", "--weight-bits=4 --scheme=symmetric", ""),
        ("residual", "--weight-bits=4 --activation-bits=4", ""),
        ("residual", "--weight-bits=4 --activation-bits=4 --scheme=symmetric", ""),
        ("encoder", "--weight-bits=4", ""),
        ("encoder", "--weight-bits=4 --activation-bits=4", ""),
    ],
)
def test_onnx_runtime_computes_the_export_as_qopt_does(tools, name, flags, config):
    model, data = NETWORKS[name]()
    flags = [*flags.split(), tools.configure(config)]
    path, _ = tools.quantize(model, data, *flags, suffix=".onnx")
    own, _ = tools.quantize(model, data, *(flag for flag in flags if flag != "--external-data"))
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    sources = {node.output[0]: node.input[0] for node in graph.node}
    layers = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    assert {types[sources[layer.input[1]]] for layer in layers} == {TensorProto.INT4}

    data = {key: value[:1] for key, value in data.items()} if name == "odd" else data
    expected = oracle(path, data)
    assert sqnr(tools.run(own, data), expected) > 50
    assert sqnr(tools.run(path, data), expected) > 50
    optimized = onnxruntime.InferenceSession(path).run(None, data)
    assert sqnr(dict(zip(expected, optimized, strict=True)), expected) > 40

    tools.call("qopt-quantize", path, "-o", saved := tools.path(".mlirbc"))
    again = export(tools, saved)
    assert count_nibbles(again) == count_nibbles(path)
    assert sqnr(oracle(again, data), expected) > 50


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("data_type", NIBBLES)
def test_4_bit_operators_import(tools, data_type, raw):
    low = -8 if data_type == TensorProto.INT4 else 0

    def stored(*shape):
        values = np.random.default_rng(shape).integers(low, low + 16, shape or None)
        return nibbles(values, data_type, raw)

    def fake_quantize(zero_point, **attributes):
        rounded = op("QuantizeLinear", X, 0.1, zero_point and zero_point(), **attributes)
        return op("DequantizeLinear", rounded, 0.1, zero_point and zero_point())

    def weights():
        return op("DequantizeLinear", stored(9, 15), abs(noise(15)), stored(15))

    terms = [
        op("MatMul", fake_quantize(stored), weights()),
        op("MatMul", X, weights()),
        op("MatMul", X, op("DequantizeLinear", stored(9, 15), noise(3, 15), axis=0, block_size=3)),
        fake_quantize(None, output_dtype=data_type),
    ]
    # ONNX Runtime has no 4-bit Identity, so it runs the model without one.
    model = build_model((4, 9), [*terms, fake_quantize(lambda: op("Identity", stored()))])
    data = {X: noise(4, 9)}
    results = oracle(build_model((4, 9), [*terms, fake_quantize(stored)]), data).values()
    expected = dict(zip((output.name for output in model.graph.output), results, strict=True))
    assert_close(tools.run(model, data), expected)
    again = export(tools, tools.save(tools.translate(model)))
    assert count_nibbles(again) >= 9 * 15
    assert_close(oracle(again, data), expected)


def test_a_splat_is_exported_whole(tools):
    weights = "tensor<3x5x!quant.uniform<i4:f32, 0.5>>"
    model = f"""func.func @main() -> tensor<3x5xf32> {{
      %w = qnn.constant dense<-3> : tensor<3x5xi8> as {weights}
      %y = qnn.dequantize %w : {weights} to tensor<3x5xf32>
      return %y : tensor<3x5xf32>
    }}"""
    path = export(tools, tools.save(model))
    assert count_nibbles(path) == 15
    assert_equal(oracle(path, {}), {"output": np.full((3, 5), -1.5, np.float32)})


def test_truncated_onnx_data_is_refused(tools):
    weights = nibbles(np.ones((9, 15)))
    weights.raw_data = weights.raw_data[:-1]
    model = build_model((4, 9), [op("MatMul", X, op("DequantizeLinear", weights, 0.5))])
    assert "has 67 bytes of data, expected 68" in tools.refuse("qopt-run", tools.save(model))


def test_corrupt_bytecode_is_refused(tools):
    model = """func.func @main() -> tensor<70x!quant.uniform<i3:f32, 0.5>> {
      %w = qnn.constant packed<"0xDATA"> : tensor<70x!quant.uniform<i3:f32, 0.5>>
      return %w : tensor<70x!quant.uniform<i3:f32, 0.5>>
    }""".replace("DATA", "12" * 35)
    # Without locations, the bytes do not depend on the file's path.
    flags = "--strip-debuginfo", "--emit-bytecode", "-o", (path := tools.path(".mlirbc"))
    tools.call("qopt", tools.save(model), *flags)
    good = path.read_bytes()
    path.write_bytes(good.replace(b"\x12" * 35, b"\x17" * 35))
    assert "a value outside the range of its type" in tools.refuse("qopt-run", path)
    # The tensor's one dimension, as a signed varint.
    size, larger = ((2 * n << 2 | 2).to_bytes(2, "little") for n in (70, 90))
    assert len(re.findall(re.escape(size), good)) == 1
    path.write_bytes(good.replace(size, larger))
    assert "has 35 bytes, expected 45" in tools.refuse("qopt-run", path)


def test_few_bits_give_up_the_largest_weights_for_finer_steps(tools):
    weights = np.random.default_rng(0).laplace(size=(512, 4)).astype(np.float32)
    model, data = build_model((512, 512), [op("MatMul", X, weights)]), {X: np.eye(512, dtype="f")}
    steps = np.abs(weights).max(axis=0) / 7
    covering = np.sum((np.round(weights / steps) * steps - weights) ** 2)
    (rounded,) = tools.run(tools.quantize(model, data, "--weight-bits=4")[0], data).values()
    assert np.sum((rounded - weights) ** 2) < 0.85 * covering
