"""An operator that import takes apart is exported as that operator again."""

from collections import Counter

import numpy as np
import onnx
import pytest
from further_cases import FURTHER, FURTHER_ON_CPU, PACKED, PADDING, ROUNDED, TOKENS, fused, integers
from onnx_terms import X, build_untyped, noise, op, results, subgraph
from operator_cases import SEQUENCE, cast, floats
from quantized_cases import QUANTIZED
from runtimes import RUNTIMES
from support import assert_close, oracle, sqnr
from test_operators import MANUAL, check_export, export_again, open_axes

COMPOSITES = {row.split()[1] for row in MANUAL.splitlines() if " | yes | " in row} | {"Scan"}
COMPOSITES.add("SimplifiedLayerNormalization")


def count_composites(model):
    # With axes, a Squeeze is a plain reshape.
    nodes = (node for node in model.graph.node if node.op_type != "Squeeze" or len(node.input) == 1)
    names = (f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes)
    return Counter(name for name in names if name in COMPOSITES)


def count_layers(model):
    return sum(node.op_type in ("Conv", "Gemm", "MatMul") for node in model.graph.node)


def convert(tools, model, stored):
    """The export of a model that is already quantized."""
    path = tools.path(".mlirbc" if stored else ".onnx")
    tools.call("qopt-quantize", tools.save(model), "-o", path)
    if stored:
        path = tools.export(path)
    check_export(path)
    return path


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    "name", ["functions", "totals", "newest", "cache", "found_sizes", "control"]
)
def test_a_float_model_keeps_them(tools, name, dynamic):
    shape, terms, opset = (FURTHER | FURTHER_ON_CPU)[name]
    model = build_untyped(open_axes(shape) if dynamic else shape, terms, opset)
    # The base opset has no CumProd, so it becomes a Scan.
    products = Counter("Scan" for node in model.graph.node if node.op_type == "CumProd")
    apart = Counter(
        node.op_type
        for node in model.graph.node
        if any(a.name == "ceil_mode" and a.i for a in node.attribute)
    )
    expected = count_composites(model) + products - apart
    assert count_composites(onnx.load(export_again(tools, model))) == expected != {}


def dense(x, inputs=6, outputs=6):
    return op("MatMul", x, noise(inputs, outputs) / np.float32(inputs**0.5))


FEATURES = dense(X)
HEADS = op("Transpose", op("Reshape", dense(X, 6, 8), [0, 5, 2, 4]), perm=[0, 2, 1, 3])
TURNED = op(
    "RotaryEmbedding",
    HEADS,
    noise(9, 2),
    np.flip(noise(9, 2)),
    cast(op("Abs", op("ReduceMean", op("Tanh", X), [2], keepdims=0)), "INT64"),
)
STEP = op("Tanh", op("Add", dense("state"), dense("row")))
SCAN = op(
    "Scan",
    op("ReduceMax", X, [1], keepdims=0),
    FEATURES,
    body=subgraph([STEP, op("Neg", STEP)], state=np.float32, row=np.float32),
    num_scan_inputs=1,
    scan_input_axes=[1],
    outputs=2,
)
BETWEEN_LAYERS = {
    "Selu": [dense(op("Selu", FEATURES))],
    "ReverseSequence": [dense(op("ReverseSequence", FEATURES, [3, 5], batch_axis=0, time_axis=1))],
    "Compress": [
        dense(
            op(
                "Compress",
                FEATURES,
                op("Greater", op("ReduceSum", X, [0, 2], keepdims=0), -99.0),
                axis=1,
            )
        )
    ],
    "OneHot": [dense(op("OneHot", op("ArgMax", X, axis=2, keepdims=0), 6, floats(0, 1)))],
    "RotaryEmbedding": [dense(op("Transpose", TURNED, perm=[0, 2, 1, 3]), 4)],
    "RMSNormalization": [dense(op("RMSNormalization", FEATURES, noise(6)))],
    "com.microsoft.SkipLayerNormalization": [
        dense(fused("SkipLayerNormalization", FEATURES, X, *noise(2, 6)))
    ],
    "SimplifiedLayerNormalization": [
        dense(op("SimplifiedLayerNormalization", FEATURES, noise(6), epsilon=1e-5))
    ],
    "Scan": results(SCAN),
}


@pytest.mark.parametrize("stored", [False, True], ids=["direct", "stored"])
@pytest.mark.parametrize("name", BETWEEN_LAYERS)
def test_a_quantized_model_keeps_them(tools, name, stored):
    model, data = build_untyped(SEQUENCE, BETWEEN_LAYERS[name], 23), {X: noise(*SEQUENCE)}
    path, report = tools.quantize(model, data, suffix=".mlirbc" if stored else ".onnx")
    if stored:
        path = tools.export(path)
    check_export(path)
    exported = onnx.load(path)
    assert report["int8_mac_fraction"] == 1 and count_composites(exported) == {name: 1}
    assert sqnr(oracle(path, data), oracle(model, data)) > 25
    is_new = name in ("RotaryEmbedding", "RMSNormalization")
    assert exported.opset_import[0].version == (23 if is_new else 21)


@pytest.mark.parametrize(
    "term",
    [
        op("STFT", op("Reshape", X, [0, 30, 1]), 4, np.hanning(8).astype("f")),
        op("Einsum", X, op("Tanh", X), equation="bic,bjc->bij"),
    ],
    ids=["STFT", "Einsum"],
)
def test_products_in_int8_are_exported_as_layers(tools, term):
    model, data = build_untyped(SEQUENCE, [term]), {X: noise(*SEQUENCE)}
    assert count_composites(onnx.load(export_again(tools, model))) == count_composites(model)
    path, report = tools.quantize(model, data, suffix=".onnx")
    assert report["int8_layers"] == 1 and not count_composites(onnx.load(path))


WIDE = (2, 5, 96)
EMBEDDED = fused(
    "EmbedLayerNormalization", TOKENS, None, noise(10, 96), noise(8, 96), None, *noise(2, 96),
    cast(op("Greater", TOKENS, np.int32(-1)), "INT32"), outputs=2,
)  # fmt: skip
WITH_WEIGHTS = {
    "encoder": [
        fused("Attention", EMBEDDED, noise(96, 288) / 9, noise(288), EMBEDDED[1], num_heads=2),
        dense(EMBEDDED, 96),
    ],
    "decoder": results(
        fused(
            "Attention", X, noise(96, 288) / 9, noise(288), None, noise(2, 2, 2, 3, 48),
            num_heads=2, unidirectional=1, outputs=2,
        )
    ),
    "narrow keys": [
        fused("Attention", X, noise(96, 16) / 9, noise(16), num_heads=2, qkv_hidden_sizes=[4, 4, 8])
    ],
    "products": [
        op("Einsum", X, noise(96, 96), equation="btc,cd->btd"),
        op("Einsum", X, noise(96, 2, 3), equation="btc,chd->bthd"),
        fused("FusedMatMul", X, noise(7, 96), transB=1, alpha=0.5),
        *(
            fused(
                "FusedGemm", op("ReduceMax", X, [1], keepdims=0), noise(*shape), noise(3),
                transB=turned, activation="Relu",
            )
            for turned, shape in enumerate([(96, 3), (3, 96)])
        ),
    ],
}  # fmt: skip


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", WITH_WEIGHTS)
def test_float_products_with_weights_are_kept(tools, name, dynamic):
    model = build_untyped(open_axes(WIDE) if dynamic else WIDE, WITH_WEIGHTS[name])
    stored, data = tools.path(".mlirbc"), {X: noise(*WIDE)}
    tools.call("qopt-translate", "--import-onnx", tools.save(model), "-o", stored)
    path = tools.export(stored)
    assert count_composites(onnx.load(path)) == count_composites(model)
    assert count_layers(onnx.load(path)) == count_layers(model)
    assert_close(oracle(path, data), oracle(model, data))


def test_an_attention_that_stays_float_is_kept(tools):
    attention = fused("Attention", *PACKED, num_heads=2, name="attention")
    model, data = build_untyped(SEQUENCE, [dense(attention)]), {X: noise(*SEQUENCE)}
    path, _ = tools.quantize(model, data, "--exclude=attention", suffix=".onnx")
    assert count_composites(onnx.load(path)) == count_composites(model)
    for run in RUNTIMES.values():
        assert sqnr(run(path, data), oracle(model, data)) > 30


def test_a_further_output_comes_from_the_operator(tools):
    norm = fused("SkipLayerNormalization", X, op("Tanh", X), *noise(3, 6), epsilon=1e-5, outputs=4)
    model, data = build_untyped(SEQUENCE, [op("Mul", norm, norm[3])]), {X: noise(*SEQUENCE)}
    path = export_again(tools, model)
    assert len(onnx.load(path).graph.node) == len(model.graph.node)
    for run in RUNTIMES.values():
        assert_close(run(path, data), oracle(model, data))


def weights(*shape, dtype=np.int8):
    """No pair of their products saturates."""
    return integers(0, 120, *shape).astype(dtype) - dtype(60 if dtype == np.int8 else 0)


def dynamic_dense(x, inputs, outputs, zero_point=None, dtype=np.int8):
    scales = np.linspace(0.01, 0.02, outputs, dtype="f")
    matrix = weights(inputs, outputs, dtype=dtype)
    return fused("DynamicQuantizeMatMul", x, matrix, scales, zero_point, noise(outputs))


def scaled_product(matrix, *rest):
    return fused("MatMulIntegerToFloat", ROUNDED, matrix, ROUNDED[1], 0.02, ROUNDED[2], *rest)


BYTES = op("QuantizeLinear", X, 0.02, np.uint8(120))
ON_INTEGERS = {
    "chain": (SEQUENCE, [dynamic_dense(op("Relu", dynamic_dense(X, 6, 300)), 300, 300)]),
    "zero points": (
        SEQUENCE,
        [
            dynamic_dense(X, 6, 7, weights(7, dtype=np.uint8), np.uint8),
            dynamic_dense(X, 6, 40000, np.zeros(40000, np.int8)),
            fused("DynamicQuantizeMatMul", X, weights(6, 1), 0.02, np.int8(3)),
        ],
    ),
    "one shape": (
        SEQUENCE,
        [
            dynamic_dense(X, 6, 6),
            scaled_product(weights(6, 6).T, np.int8(0), noise(6)),
            scaled_product(np.full((6, 6), 3, np.int8)),
            op("MatMulInteger", ROUNDED, -weights(6, 6), ROUNDED[2]),
        ],
    ),
    "fixed scales": (
        SEQUENCE,
        [
            fused(
                "MatMulIntegerToFloat", BYTES, weights(6, 9), 0.02, np.abs(noise(9)),
                np.uint8(120), None, noise(9),
            )
        ],
    ),
    "batches": (SEQUENCE, [scaled_product(weights(n, 6, 4)) for n in (1, 2)]),
    "attention": (
        SEQUENCE,
        [
            fused(
                "QAttention", ROUNDED, weights(6, 18), noise(18), ROUNDED[1], 0.01, PADDING,
                ROUNDED[2], num_heads=2,
            )
        ],
    ),
    "decoder": (
        SEQUENCE,
        results(
            fused(
                "QAttention", ROUNDED, weights(6, 18), noise(18), ROUNDED[1], 0.01, None,
                ROUNDED[2], None, noise(2, 2, 2, 4, 3), num_heads=2, unidirectional=1, outputs=2,
            )
        ),
    ),
    **{name: QUANTIZED[name] for name in ("integer_layers", "integer_products")},
}  # fmt: skip


@pytest.mark.parametrize("stored", [False, True], ids=["direct", "stored"])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", ON_INTEGERS)
def test_operators_on_integers_are_kept(tools, name, dynamic, stored):
    shape, terms = ON_INTEGERS[name]
    model = build_untyped(open_axes(shape) if dynamic else shape, terms)
    path, data = convert(tools, model, stored), {X: noise(*shape)}
    exported = onnx.load(path)
    assert count_composites(exported) == count_composites(model)
    assert count_layers(exported) == 0
    assert all(node.op_type != "ReduceMin" for node in exported.graph.node)
    assert_close(oracle(path, data), oracle(model, data))


def test_a_record_holds_no_weights(tools):
    model, path = build_untyped([1, 160], [dynamic_dense(X, 160, 160)]), tools.path(".mlirbc")
    tools.call("qopt-quantize", tools.save(model), "-o", path)
    assert path.stat().st_size < 1.5 * 160**2


def test_shared_weights_are_exported_once(tools):
    terms = [dynamic_dense(x, 160, 160) for x in (X, op("Slice", X, [0], [1]))]
    model = build_untyped([2, 160], terms)
    first, second = (n for n in model.graph.node if n.op_type == "DynamicQuantizeMatMul")
    second.input[1] = first.input[1]
    assert convert(tools, model, stored=True).stat().st_size < 1.5 * 160**2


@pytest.mark.parametrize(
    ("old", "new"), [("[[1, 2], [3, 4]]", "[[1, 2], [3, 5]]"), ("2.550000e+02", "1.270000e+02")]
)
def test_an_edited_product_is_exported_as_it_is(tools, old, new):
    term = fused("DynamicQuantizeMatMul", X, np.array([[1, 2], [3, 4]], np.int8), 0.5)
    model, data = build_untyped([3, 2], [term]), {X: noise(3, 2)}
    edited = tools.save(tools.translate(model).replace(old, new))
    path = tools.export(edited)
    assert_close(oracle(path, data), tools.run(edited, data))
    assert sqnr(oracle(path, data), oracle(model, data)) < 60


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_a_squeeze_without_axes_is_kept_on_fixed_shapes(tools, dynamic):
    squeezed = op("Squeeze", op("Relu", op("Conv", X, noise(1, 5, 1))))
    model = build_untyped([2, 5, "T"] if dynamic else SEQUENCE, [op("Tanh", squeezed)])
    data = {X: noise(*SEQUENCE)}
    for path in export_again(tools, model), tools.quantize(model, data, suffix=".onnx")[0]:
        assert count_composites(onnx.load(path))["Squeeze"] == (0 if dynamic else 1)
        for run in RUNTIMES.values():
            assert sqnr(run(path, data), oracle(model, data)) > 25


def test_ops_that_were_edited_are_exported_as_they_are(tools):
    model, data = build_untyped([6], [op("Softsign", X, name="y")]), {X: noise(6)}
    edited = tools.translate(model).replace("qnn.div", "qnn.mul")
    path = tools.export(edited)
    assert_close(oracle(path, data), {"y_0": data[X] * (1 + np.abs(data[X]))})


def test_a_symmetric_export_has_only_standard_operators(tools):
    model = build_untyped(SEQUENCE, [dense(fused("QuickGelu", FEATURES))])
    for scheme, count in ("affine", 1), ("symmetric", 0):
        path, _ = tools.quantize(model, {X: noise(*SEQUENCE)}, f"--scheme={scheme}", suffix=".onnx")
        assert count_composites(onnx.load(path)).total() == count


def scan(*terms):
    body = subgraph(terms, state=np.float32, row=np.float32)
    first = op("ReduceMax", X, [1], keepdims=0)
    return results(
        op("Scan", first, X, body=body, num_scan_inputs=1, scan_input_axes=[1], outputs=2)
    )


MISREAD = {
    "DFT": ([op("DFT", op("Unsqueeze", X, [3]), None, np.array(2))], 20),
    "LpPool": ([op("LpPool", X, p=3, kernel_shape=[3], strides=[2], ceil_mode=1)], 21),
    "ReduceL2": ([op("ReduceL2", X, noop_with_empty_axes=1)], 21),
    **{
        f"FusedGemm with {name}": (
            [fused("FusedGemm", op("Flatten", X), noise(30, 3), noise(3), activation=name)],
            21,
        )
        for name in ("Tanh", "Sigmoid", "Relu")
    },
    "FusedMatMul": (
        [fused("FusedMatMul", op("Slice", X, [0], [2], [1]), noise(2, 6, 3), transBatchA=1)],
        21,
    ),
    "Attention": (
        [
            fused("Attention", *PACKED, PADDING, num_heads=2, **attributes)
            for attributes in [
                {"scale": 0.9},
                {"mask_filter_value": -1.0},
                {"mask_filter_value": -3e38},
            ]
        ],
        21,
    ),
    "swapping Scan": (scan(op("Identity", "row"), op("Identity", "state")), 21),
    "Scan that reads outside": (
        scan(STEP, op("Add", "row", op("ReduceMin", X, [1], keepdims=0))),
        21,
    ),
}


@pytest.mark.parametrize("name", MISREAD)
def test_what_a_runtime_would_misread_stays_apart(tools, name):
    model, data = build_untyped(SEQUENCE, *MISREAD[name]), {X: noise(*SEQUENCE)}
    path = export_again(tools, model)
    for run in RUNTIMES.values():
        assert sqnr(run(path, data), oracle(model, data)) > 80


def test_ops_that_only_look_like_one_stay_apart(tools):
    """Their add broadcasts at run time, which the fused operator cannot."""
    first = op("Slice", X, [0], op("Div", op("Shape", X, start=1, end=2), [5]), [1])
    terms = [
        fused("SkipLayerNormalization", X, op("Tanh", X), *noise(2, 6), epsilon=1e-5),
        op("LayerNormalization", op("Add", first, X), *noise(2, 6)),
    ]
    model, data = build_untyped(["N", "T", 6], terms), {X: noise(*SEQUENCE)}
    path = tools.export(tools.quantize(model, data)[0])
    assert count_composites(onnx.load(path)).total() == 1
    assert_close(oracle(path, data), oracle(model, data))


def test_an_int8_pool_keeps_the_opset(tools):
    pooled = op("MaxPool", op("Conv", X, noise(5, 5, 1)), kernel_shape=[1])
    model = build_untyped(SEQUENCE, [op("RMSNormalization", dense(pooled), noise(6))], 23)
    path, _ = tools.quantize(model, {X: noise(*SEQUENCE)}, suffix=".onnx")
    assert onnx.load(path).opset_import[0].version == 21
