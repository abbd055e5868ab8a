"""Every ONNX operator gives what ONNX Runtime gives: on every target, and when exported again."""

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from block_cases import ATTENTION, EMBEDDINGS, multiply
from further_cases import FURTHER, FURTHER_ON_CPU, NOISE
from onnx import compose, helper, numpy_helper
from onnx_terms import X, build_untyped, merge_by_shape, noise, op
from operator_cases import IMAGE, OPERATORS, floats, old_forms, resize
from quantized_cases import QUANTIZED
from support import ROOT, SEEDS, TARGETS, assert_close, assert_close_in_tf32, oracle

import qopt

CASES = merge_by_shape(OPERATORS)
LAYERS = "conv|matmul|gemm|einsum|dft|stft|fused|.*attention"
OPSETS = [7, 9, 10, 11, 12, 13, 17, 23]
MANUAL = (ROOT / "docs/reference/operators.md").read_text()
SUPPORTED = set(re.findall(r"^\| ([\w.]+) \|", MANUAL, re.MULTILINE)) - {"Operator"}


def open_axes(shape):
    """All but the channels are dynamic."""
    channels = 1 if len(shape) > 3 else len(shape) - 1
    return [size if axis == channels else f"d{axis}" for axis, size in enumerate(shape)]


def check_export(path):
    """ONNX's checker lacks one operator that ONNX Runtime has in the standard domain."""
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "SimplifiedLayerNormalization":
            node.domain = "onnxruntime"
            model.opset_import.append(helper.make_opsetid(node.domain, 1))
    onnx.checker.check_model(model, full_check=True)


def export_again(tools, model):
    path = tools.export(tools.translate(model))
    check_export(path)
    return path


def check(tools, shape, terms, opset, dynamic, targets):
    model = build_untyped(open_axes(shape) if dynamic else shape, terms, opset)
    data = {X: noise(*shape)}
    expected = oracle(model, data)
    for target in targets:
        got, exact = tools.run(model, data, f"--target={target}"), dict(expected)
        layers = [name for name in got if re.match(LAYERS, name) and target == "cuda"]
        assert_close_in_tf32(
            {name: got.pop(name) for name in layers}, {name: exact.pop(name) for name in layers}
        )
        assert_close(got, exact, 1e-4, 2e-5)
    assert_close(oracle(export_again(tools, model), data), expected, 1e-4, 2e-5)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_operators(name, dynamic, tools):
    # The targets part ways only after the shapes are settled.
    check(tools, *CASES[name], 21, dynamic, TARGETS[:1] if dynamic else TARGETS)


@pytest.mark.parametrize("name", FURTHER)
def test_further_operators(name, tools):
    check(tools, *FURTHER[name], False, TARGETS)


@pytest.mark.parametrize("name", FURTHER_ON_CPU)
def test_operators_of_the_cpu(name, tools):
    check(tools, *FURTHER_ON_CPU[name], False, TARGETS[:2])


@pytest.mark.parametrize("name", [*FURTHER, *FURTHER_ON_CPU])
def test_further_operators_with_open_shapes(name, tools):
    shape, terms, opset = (FURTHER | FURTHER_ON_CPU)[name]
    # A transform and a flattened layer have one length.
    opened = ["batch", *shape[1:]] if name in ("spectra", "fused_layers") else open_axes(shape)
    model, data = build_untyped(opened, terms, opset), {X: noise(*shape)}
    got = qopt.load(tools.save(model)).compile()(data)
    assert_close(got, oracle(model, data), 1e-4, 2e-5)


@pytest.mark.parametrize(
    ("name", "operator"),
    [("scatters", "ScatterND"), ("recurrent", "LSTM"), ("found_sizes", "NonZero")],
)
def test_the_gpu_refuses_by_name(name, operator, tools):
    shape, terms, opset = FURTHER_ON_CPU[name]
    model, data = tools.save(build_untyped(shape, terms[:1], opset)), tools.save({X: noise(*shape)})
    line = tools.refuse("qopt-run", model, "--input", data, "--target=cuda")
    assert f"{operator} has no GPU kernel" in line


@pytest.mark.parametrize("target", TARGETS)
def test_noise_has_its_distribution(target, tools):
    model, data = build_untyped([200, "n"], list(NOISE.values())), {X: noise(200, 100)}
    got = tools.run(model, data, f"--target={target}")
    exported = oracle(export_again(tools, model), data)
    moments = [(1, 2, 3), (0, 1, 3), (1, 4 / 12**0.5, 1.8), (0.5, 12**-0.5, 1.8)]
    for outputs in got, exported:
        for values, (mean, deviation, kurtosis) in zip(outputs.values(), moments, strict=True):
            standard = (values - mean) / deviation
            assert abs(standard.mean()) < 0.03 and abs(standard.std() - 1) < 0.03
            assert abs((standard**4).mean() - kurtosis) < 0.15
    flat = [values.ravel() for values in got.values()]
    correlations = np.corrcoef([*flat, *(np.roll(values, 1) for values in flat)])
    assert np.abs(correlations - np.eye(8)).max() < 0.03
    assert_close(tools.run(model, data), got)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("opset", OPSETS)
def test_opsets(opset, dynamic, tools):
    check(tools, IMAGE, old_forms(opset), opset, dynamic, [TARGETS[dynamic]])


@pytest.mark.parametrize(
    "name", ["borders", "norms", "reductions", "resize_nearest", "resize_smooth", "top_k"]
)
def test_channels_last(name, tools):
    """After a convolution, an op that can follow its layout does."""
    model = build_untyped(open_axes(IMAGE), OPERATORS[name][1])
    model.graph.input[0].name = "image"
    model.graph.node.insert(0, helper.make_node("Conv", ["image", "mix"], [X]))
    model.graph.initializer.append(numpy_helper.from_array(noise(4, 4, 1, 1) / 2, "mix"))
    data = {"image": noise(*IMAGE)}
    assert_close(tools.run(model, data), oracle(model, data), 1e-4, 1e-4)


@pytest.mark.parametrize("target", TARGETS)
def test_extreme_values(target, tools):
    """The polynomials hold at the ends of the range, where those of ONNX Runtime do not."""
    functions = {
        "Acos": np.arccos,
        "Acosh": np.arccosh,
        "Asinh": np.arcsinh,
        "Atan": np.arctan,
        "Atanh": np.arctanh,
        "Cos": np.cos,
        "Cosh": np.cosh,
        "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
        "Erf": np.vectorize(math.erf),
        "Exp": np.exp,
        "Log": np.log,
        "Round": np.round,
        "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "Sign": np.sign,
        "Sin": np.sin,
        "Sinh": np.sinh,
        "Softplus": lambda x: np.logaddexp(x, 0),
        "Tanh": np.tanh,
    }
    magnitudes = np.array([np.nan, np.inf, 3e38, 1e4, 88, 20, 1e-6, 1e-30, 1e-40, 0], np.float32)
    x = np.concatenate([magnitudes, -magnitudes])
    model = build_untyped(x.shape, [op(name, X, name=name) for name in functions])
    got = tools.run(model, {X: x}, f"--target={target}")
    with np.errstate(all="ignore"):
        expected = {f"{name}_0": f(x.astype("f8")).astype("f4") for name, f in functions.items()}
    assert_close(got, expected, rtol=1e-5, atol=1e-37)


def test_erf_is_within_a_few_roundings(tools):
    x = np.linspace(-5, 5, 20001, dtype=np.float32)
    got = tools.run(build_untyped(x.shape, [op("Erf", X, name="erf")]), {X: x})["erf_0"]
    np.testing.assert_allclose(got, np.vectorize(math.erf)(x), rtol=4e-7)
    assert (got[0], got[-1], np.abs(got).max()) == (-1, 1, 1)


def test_exp_is_within_a_few_roundings(tools):
    x = np.linspace(-86.9, 88.7, 200001, dtype=np.float32)
    got = tools.run(build_untyped(x.shape, [op("Exp", X, name="exp")]), {X: x})["exp_0"]
    np.testing.assert_allclose(got, np.exp(np.float64(x)), rtol=3e-7)


@pytest.mark.parametrize("divisor", [2**0.5, -3, 1e-39, 3e38])
def test_erf_of_a_quotient_is_as_close(tools, divisor):
    divisor = np.float32(divisor)
    x = np.linspace(-1, 1, 2001, dtype=np.float32) * divisor
    model = build_untyped(x.shape, [op("Erf", op("Div", X, divisor), name="erf")])
    expected = np.vectorize(math.erf)(np.float64(x) / divisor)
    np.testing.assert_allclose(tools.run(model, {X: x})["erf_0"], expected, rtol=5.2e-7)


def test_corners_of_a_size_from_a_factor(tools):
    def resized(factor):
        term = resize(floats(factor), nearest_mode="ceil", coordinates="align_corners")
        return build_untyped([10], [term])

    data = {X: noise(10)}
    # 0.7 is a little less as a float, but the size is still 7.
    assert_close(tools.run(resized(0.7), data), oracle(resized(0.7), data))
    done = tools.call("qopt-run", tools.save(resized(0.75)), "--input", tools.save(data))
    assert "ONNX Runtime and PyTorch round first" in done.stderr


def test_range_of_large_integers(tools):
    (got,) = tools.run(
        build_untyped([1], [op("Range", 2**60, 2**60 + 3, 1)]), {X: noise(1)}
    ).values()
    assert got.tolist() == [2**60, 2**60 + 1, 2**60 + 2]


def test_concat_of_many_parts(tools):
    parts = [op("Slice", X, [i % 7], [i % 11], [1]) for i in range(400)]
    model, data = build_untyped([2, 11], [op("Concat", *parts, axis=1)]), {X: noise(2, 11)}
    assert_close(tools.run(model, data), oracle(model, data))


SWISH = op("Swish", X, alpha=0.5, name="y")


def test_swish(tools):
    """ONNX Runtime lacks it."""
    x = noise(9)
    assert_close(
        tools.run(build_untyped([9], [SWISH], 24), {X: x}), {"y_0": x / (1 + np.exp(-x / 2))}
    )


def test_every_operator_has_a_case():
    cases = [terms for _, terms in [*OPERATORS.values(), *QUANTIZED.values()]]
    cases += [terms for _, terms, _ in (FURTHER | FURTHER_ON_CPU).values()] + [NOISE.values()]
    cases += [EMBEDDINGS, ATTENTION, [multiply(X, 1, 1), SWISH]]
    used = {
        f"{node.domain}.{node.op_type}".lstrip(".")
        for terms in [*cases, *map(old_forms, OPSETS)]
        for node in build_untyped([], terms).graph.node
    }
    # ONNX Runtime keeps these two in the standard domain.
    used ^= {"SimplifiedLayerNormalization", "com.microsoft.SimplifiedLayerNormalization"}
    # The second has a test of its own.
    assert (
        used | {"com.microsoft.LayerNormalization", "com.microsoft.DynamicQuantizeLSTM"}
        == SUPPORTED
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("term", "index"),
    [
        (op("Gather", noise(3, 4), X, name="pick"), 3),
        (op("Gather", noise(3, 4), X, name="pick"), -(2**63)),
        (op("Gather", noise(0, 4), X, name="pick"), 0),
        (op("GatherElements", noise(3, 4), X, name="pick"), -4),
        (op("GatherND", noise(3, 4), X, name="pick"), 2**40),
    ],
)
def test_index_out_of_range(term, index, target, tools):
    model = tools.save(build_untyped([1, 2], [term], dtype=np.int64))
    data = tools.save({X: np.array([[0, index]])})
    line = tools.refuse("qopt-run", model, "--input", data, f"--target={target}")
    assert "node 'pick' got an index outside its axis" in line


def test_constant_index_beyond_a_dynamic_axis(tools):
    model = tools.save(build_untyped([1, "N"], [op("Gather", X, 3, axis=1)]))
    line = tools.refuse("qopt-run", model, "--input", tools.save({X: noise(1, 3)}))
    assert "index 3 for an axis of size 3" in line


# ONNX's own tests. Each seed takes one in PARTS of them, so QOPT_SEEDS=0:24 runs all.
PARTS = 24
TYPES = "FLOAT DOUBLE BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
# What the manual lists as limits.
REFUSED = re.compile("training|^test_scan_sum$")  # That Scan is of opset 8.


def load_node_test(folder):
    """The model, in which only the first input is not a constant, and its arrays by name."""
    model = onnx.load(folder / "model.onnx")
    graph, allowed = model.graph, [getattr(onnx.TensorProto, name) for name in TYPES.split()]
    if any(node.op_type not in SUPPORTED or node.domain for node in graph.node) or any(
        port.type.tensor_type.elem_type not in allowed for port in [*graph.input, *graph.output]
    ):
        return None
    compose.add_prefix(model, f"{folder.name}/", inplace=True)
    arrays = {
        port.name: numpy_helper.to_array(
            onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb")
        )
        for kind, ports in [("input", graph.input), ("output", graph.output)]
        for i, port in enumerate(ports)
    }
    # These would take their shapes from data.
    live = 0 if re.search("constantofshape|range|window", folder.name) else 1
    for port in graph.input[live:]:
        graph.initializer.append(numpy_helper.from_array(arrays[port.name], port.name))
    del graph.input[live:]
    return model, arrays


def test_onnx_node_tests(tools):
    folders = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())
    folders = [f for f in folders if "expanded" not in f.name and not REFUSED.search(f.name)]
    graphs, arrays = defaultdict(lambda: onnx.GraphProto()), {}
    for part in sorted({seed % PARTS for seed in SEEDS}):
        for model, own in filter(None, map(load_node_test, folders[part::PARTS])):
            graphs[model.opset_import[0].version].MergeFrom(model.graph)
            arrays |= own
    assert graphs
    for opset, graph in graphs.items():
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        got = tools.run(model, {port.name: arrays[port.name] for port in graph.input})
        assert_close(got, {port.name: arrays[port.name] for port in graph.output}, rtol=1e-3)
