"""Float layers that store their weights in 8 bits, by configuration or from the goal search."""

import numpy as np
import onnx
import pytest
from onnx_terms import X, build_model, op
from runtimes import RUNTIMES
from support import NO_GOAL, assert_equal, oracle, sqnr
from test_default_goal import draw, mix, quantize, score, start
from test_goals import DATA, FRESH, MODEL

import qopt

ALL_FLOAT = "fallback = true\nint8_weights = true\n"


def configure(tools, text):
    (path := tools.path(".toml")).write_text(text)
    return f"--config={path}"


def list_stored(report):
    """By the names of their nodes."""
    stored = (each["name"] for each in report["float_ops"] if each["int8_weights"])
    return [name.removesuffix("_0") for name in stored]


def on_grid(*shape, seed):
    """Weights that 8 bits hold exactly, with a scale for each filter along the first axis."""
    steps = np.random.default_rng(seed).integers(-127, 128, (shape[0], np.prod(shape[1:])))
    steps[:, :2] = 127
    return np.float32(steps * 2.0 ** -(7 + np.arange(shape[0]) % 3)[:, None]).reshape(shape)


def build_mixed():
    """Each kind of layer, after a sum, after bytes, and before an int8 layer."""
    first = op("Conv", X, draw(32, 3, 1, 1), draw(32, seed=1))
    bytes_ = op("Relu", op("Conv", X, draw(32, 3, 1, 1, seed=2)))
    spatial = op("Conv", first, on_grid(32, 1, 3, 3, seed=3), group=32, pads=[1] * 4, name="w1")
    point = op("Conv", bytes_, on_grid(4, 32, 1, 1, seed=4), draw(4), name="w2")
    full = op("Conv", bytes_, on_grid(4, 32, 2, 2, seed=5), name="w3")
    dense = op("Gemm", op("Flatten", bytes_), on_grid(16, 512, seed=6), transB=1, name="w4")
    readers = [(spatial, 32), (point, 4), (full, 4), (bytes_, 32)]
    convs = [op("Conv", x, draw(2, width, 1, 1, seed=7)) for x, width in readers]
    return build_model(["N", 3, 4, 4], [*convs, mix(dense, 16, 4, 8)])


@pytest.mark.parametrize("key", ["fallback", "restore"])
@pytest.mark.parametrize(
    ("suffix", "scheme"), [(".mlirbc", "affine"), (".onnx", "affine"), (".onnx", "symmetric")]
)
def test_only_the_weights_are_rounded(tools, key, suffix, scheme):
    model, data = build_mixed(), {X: draw(40, 3, 4, 4)}
    rule = f'[[rules]]\nnames = ["w?_0"]\n{key} = true\n'
    form = f"--scheme={scheme}"
    exact, before = tools.quantize(model, data, configure(tools, rule), form, suffix=suffix)
    flag = configure(tools, rule + "int8_weights = true\n")
    path, report = tools.quantize(model, data, flag, form, suffix=suffix)
    assert sorted(list_stored(report)) == ["w1", "w2", "w3", "w4"]
    assert report["int8_mac_fraction"] == before["int8_mac_fraction"] < 1
    assert report["int8_layers"] == before["int8_layers"] == 7
    assert report["int8_weight_bytes"] < 0.4 * before["int8_weight_bytes"]
    assert sqnr(tools.run(path, data), tools.run(exact, data)) > 55
    arguments = "--input", tools.save(data), "--output", tools.path(".npz")
    assert "warning" not in tools.start("qopt-run", path, *arguments).stderr
    if suffix == ".onnx":
        nodes = onnx.load(path).graph.node
        dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        assert all(node.input[1] in dequantized for node in nodes if node.op_type == "Conv")
        for run in RUNTIMES.values():
            assert sqnr(run(path, data), run(exact, data)) > 55


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("shape", [(64, 128), (1, 128), (4, 16, 128)])
def test_other_runtimes_leave_the_activations_in_float(tools, runtime, shape):
    """Both may round activations on their own before a product with 8-bit weights."""
    hidden = op("Tanh", op("MatMul", X, on_grid(128, 128, seed=1).T / 16))
    model = build_model(["N", *shape[1:]], [op("MatMul", hidden, on_grid(64, 128, seed=2).T)])
    data = {X: draw(*shape)}
    path, report = tools.quantize(model, data, configure(tools, ALL_FLOAT), suffix=".onnx")
    assert len(list_stored(report)) == 2
    assert sqnr(RUNTIMES[runtime](path, data), oracle(model, data)) > 90


def test_the_bias_takes_up_the_mean_error(tools):
    weights, centres = draw(16, 16), 100 * draw(16, seed=1)
    model = build_model(["N", 16], [op("Gemm", X, weights, -centres @ weights)])
    data, fresh = {X: DATA[X] + centres}, {X: FRESH[X] + centres}
    corrected, _ = tools.quantize(model, data, configure(tools, ALL_FLOAT))
    plain, _ = tools.quantize(model, data, configure(tools, ALL_FLOAT + "correct_bias = false"))
    assert score(tools, plain, model, fresh) < 20 and score(tools, corrected, model, fresh) > 38


def build_offset():
    """A scale for its input ruins `z`, while its weights are ordinary."""
    shifted = op("Add", op("Tanh", mix(X, 16, 64, 1)), np.float32(200))
    weights = draw(64, 64, seed=2) / 8
    z = op("Gemm", shifted, weights, -200 * weights.sum(0), name="z")
    return build_model(["N", 16], [mix(op("Relu", z), 64, 16, 3)])


OFFSET = build_offset()
# A scale for each row would mend `z` too.
NO_FORMS = 'input_form = "static"\n'


@pytest.mark.parametrize("suffix", [".mlirbc", ".onnx"])
def test_a_raised_layer_keeps_8_bit_weights(tools, suffix):
    path, report = quantize(tools, OFFSET, DATA, configure(tools, NO_FORMS), suffix=suffix)
    assert report["goal"]["int8_weight_layers"] == ["z_0"] and list_stored(report) == ["z"]
    flag = configure(tools, NO_FORMS + "int8_weights = false")
    exact, without = quantize(tools, OFFSET, DATA, flag, suffix=suffix)
    assert without["goal"]["float_layers"] == report["goal"]["float_layers"] == ["z_0"]
    assert without["goal"]["int8_weight_layers"] == list_stored(without) == []
    assert report["int8_mac_fraction"] == without["int8_mac_fraction"] == pytest.approx(1 / 3)
    assert report["int8_weight_bytes"] < 0.5 * without["int8_weight_bytes"]
    assert score(tools, path, OFFSET, FRESH) > score(tools, exact, OFFSET, FRESH) - 1.5 > 28


def test_weights_whose_rounding_matters_stay_exact(tools):
    _, report = quantize(tools, MODEL, DATA)
    assert "twins_0" in report["goal"]["float_layers"]
    assert "twins_0" not in report["goal"]["int8_weight_layers"]


def test_configurations_and_tables_give_the_same_model(tools):
    saved, table = tools.path(".toml"), tools.path(".json")
    flags = configure(tools, NO_FORMS), "--save-config", saved, "--table", table
    path, _ = quantize(tools, OFFSET, DATA, *flags)
    again, report = tools.quantize(OFFSET, DATA, f"--config={saved}", NO_GOAL)
    assert list_stored(report) == ["z"]
    done, from_table = start(tools, OFFSET, None, "--table", table)
    assert "'z_0'*" in done.stdout
    for other in again, from_table:
        assert_equal(tools.run(other, FRESH), tools.run(path, FRESH))


def test_a_search_resumes_at_the_weights(tools):
    flag = configure(tools, NO_FORMS)
    whole = quantize(tools, OFFSET, DATA, flag)[1]["goal"]
    journal = flag, "--journal", tools.path(".json")
    short = quantize(tools, OFFSET, DATA, *journal, f"--max-trials={whole['trials'] - 1}")[1]
    assert short["goal"]["out_of_budget"] and list_stored(short) == []
    resumed = quantize(tools, OFFSET, DATA, *journal)[1]["goal"]
    assert (resumed["trials"], resumed["int8_weight_layers"]) == (1, ["z_0"])


def test_the_summary_and_the_page_name_them(tools):
    page = tools.path(".html")
    done, _ = start(tools, OFFSET, DATA, configure(tools, NO_FORMS), "--report", page)
    assert "8-bit weights in 1 of the float layers, marked *" in done.stdout
    assert "%)*" in done.stdout and page.read_text().count("float, 8-bit weights") == 1


@pytest.mark.filterwarnings("ignore:most of the model stays in float")
def test_python_saves_both_forms(tools):
    (config := tools.path(".toml")).write_text(NO_FORMS)
    result = qopt.quantize(OFFSET, DATA, config=config)
    assert list_stored(result.report) == ["z"]
    for suffix in ".mlirbc", ".onnx":
        result.save(path := tools.path(suffix))
        assert path.stat().st_size < 64 * 64 * 4 and score(tools, path, OFFSET, FRESH) > 28


@pytest.mark.parametrize("flag", ["--finetune=lsq", "--integer-only"])
def test_training_and_integer_only_keep_exact_weights(tools, flag):
    rule = '[[rules]]\nnames = ["z_0"]\nrestore = true\nint8_weights = true\n'
    steps = ["--finetune-steps=20", "--weight-bits=4"] if "finetune" in flag else []
    path, report = tools.quantize(OFFSET, DATA, configure(tools, rule), flag, *steps)
    assert list_stored(report) == [] and score(tools, path, OFFSET, FRESH) > 10


def test_a_saved_model_can_become_integer_only(tools):
    rule = configure(tools, f'[[rules]]\nnames = ["w?_0"]\n{ALL_FLOAT}')
    model, data = build_mixed(), {X: draw(40, 3, 4, 4)}
    path, report = tools.quantize(tools.quantize(model, data, rule)[0], data, "--integer-only")
    assert report["float_ops"] == [] and score(tools, path, model, data) > 30


def test_a_symmetric_export_with_no_int8_layer_only_dequantizes(tools):
    flags = configure(tools, ALL_FLOAT), "--scheme=symmetric"
    graph = onnx.load(tools.quantize(OFFSET, DATA, *flags, suffix=".onnx")[0]).graph
    stored = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.INT8}
    assert {node.op_type for node in graph.node if stored & set(node.input)} == {"DequantizeLinear"}
