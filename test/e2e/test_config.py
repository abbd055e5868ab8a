"""The configuration file: each key, how rules select, and what is refused."""

import json

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from small_networks import residual_network
from support import DIGITS, NO_GOAL, assert_equal, oracle, sqnr

DATA = {X: noise(64, 8)}
FIRST = op("Relu", op("Gemm", X, noise(8, 16), noise(16), name="first"), name="relu")
SECOND = op("Gemm", FIRST, noise(16, 12), noise(12), name="second")
MODEL = build_model(["N", 8], [op("Gemm", SECOND, noise(12, 4), name="last")])
HIDDEN = oracle(build_model(["N", 8], [FIRST]), DATA)["relu_0"]
ARITHMETICS = pytest.mark.parametrize("flags", [[], ["--integer-only"]], ids=["f32", "integer"])


def rule(selector, *keys):
    return "\n".join(["[[rules]]", selector, *keys, ""])


def quantize(tools, config, *flags, model=MODEL, data=DATA):
    """The model's path, its report, and its SQNR."""
    path, report = tools.quantize(model, data, tools.configure(config), *flags, suffix=".mlir")
    return path, report, report["outputs"][0]["sqnr_db"]


def find_rounded(report, name):
    """The tensor as a layer reads it."""
    kinds = "quantize", "requantize", "rescale"
    return next(t for t in report["tensors"] if t["name"] == name and t["op"] in kinds)


@ARITHMETICS
def test_bits(tools, flags):
    config = "activation_bits = 6\n" + rule('names = ["relu_0"]', "activation_bits = 3")
    _, report, _ = quantize(tools, config, *flags)
    assert [find_rounded(report, name)["bits"] for name in (X, "first_0", "second_0")] == [6, 3, 6]
    path, _, _ = quantize(tools, rule('names = ["second"]', "weight_bits = 4"), *flags)
    assert path.read_text().count("!quant.uniform<i4:") == 1
    figures = [quantize(tools, "", f"--weight-bits={bits}", *flags)[2] for bits in (3, 5, 8)]
    assert figures[0] + 8 < figures[1] < figures[2] - 8


def test_flags_override_the_defaults_but_not_the_rules(tools):
    config = "activation_bits = 4\n" + rule('names = ["x"]', "activation_bits = 5")
    _, report, _ = quantize(tools, config, "--activation-bits=7")
    assert [find_rounded(report, name)["bits"] for name in (X, "first_0")] == [5, 7]


@ARITHMETICS
def test_wide_activations(tools, flags):
    path, report, figure = quantize(tools, "activation_bits = 16", *flags)
    assert report["int8_mac_fraction"] == 0 and figure > quantize(tools, "", *flags)[2] + 2
    assert tools.call("qopt-run", path, "--input", tools.save(DATA)).stderr == ""


@pytest.mark.parametrize(
    ("symmetric", "signedness", "of_input", "of_relu"),
    [
        ("true", "int8", (-128, 0, 127), (-128, 0, 127)),
        ("true", "uint8", (0, 128, 127), (0, 0, 255)),
        ("true", "auto", (-128, 0, 127), (0, 0, 255)),
        ("false", "int8", (-128, None, None), (-128, -128, 255)),
        ("false", "auto", (-128, None, None), (0, 0, 255)),
    ],
)
def test_symmetry_and_signedness(tools, symmetric, signedness, of_input, of_relu):
    """Each is the lowest integer, the zero point, and the steps up to the largest magnitude."""
    _, report, figure = quantize(tools, f'symmetric = {symmetric}\nsignedness = "{signedness}"')
    for name, real, (lowest, zero_point, steps) in [
        (X, DATA[X], of_input),
        ("first_0", HIDDEN, of_relu),
    ]:
        tensor = find_rounded(report, name)
        assert tensor["min"] == lowest and zero_point in (None, tensor["zero_point"])
        scale = abs(real).max() / steps if steps else np.ptp(real) / 255
        assert tensor["scale"] == pytest.approx(scale, rel=1e-5)
    assert figure > 30


@ARITHMETICS
def test_thresholds(tools, flags):
    config = rule('names = ["first_0"]', "threshold = 5.1") + rule(
        'names = ["second_0"]', "threshold = [-10, 41]"
    )
    _, report, _ = quantize(tools, config, *flags)
    found = [find_rounded(report, name) for name in ("first_0", "second_0")]
    assert [(t["scale"], t["zero_point"]) for t in found] == [
        (pytest.approx(0.02), 0),
        (pytest.approx(0.2), 50),
    ]


def test_a_table_serves_every_method(tools):
    heavy = np.random.default_rng(0).laplace(size=(3000, 8)).astype("f4")
    heavy[7] = 300
    table, model = tools.path(".json"), tools.save(MODEL)
    _, plain, _ = quantize(tools, "", "--table", table, data={X: heavy})
    for method in "moving-average", "mean-sigma", "percentile", "entropy", "mse":
        config = tools.configure(
            "activation_bits = 4\npercentile = 99.9\n"
            + rule('names = ["x"]', f'method = "{method}"')
        )
        path, report = tools.quantize(model, {X: heavy}, config, suffix=".mlir")
        assert find_rounded(report, X)["scale"] < 0.9 * np.ptp(heavy) / 15, method
        again = tools.path(".mlir")
        tools.call("qopt-quantize", model, "--table", table, config, "-o", again, NO_GOAL)
        assert again.read_text() == path.read_text()
    assert find_rounded(plain, X)["scale"] == pytest.approx(np.ptp(heavy) / 255)

    table.write_text(json.dumps({**json.loads(table.read_text()), "distributions": {}}))
    arguments = model, "--table", table, "--method=mse", "-o", tools.path(".mlir")
    assert "has only the range of tensor 'x'" in tools.refuse("qopt-quantize", *arguments)


def test_tables_of_shards_merge(tools):
    x, model = noise(200, 8), tools.save(MODEL)
    whole, first, second, merged, foreign = (tools.path(".json") for _ in range(5))
    for table, part in (whole, x), (first, x[:50]), (second, x[50:]):
        tools.quantize(model, {X: part}, "--table", table)
    arguments = model, "-o", tools.path(".mlir")
    tools.call("qopt-quantize", *arguments, f"--merge-tables={first},{second}", "--table", merged)
    got, expected = (json.loads(table.read_text()) for table in (merged, whole))
    assert (got["samples"], got["tensors"]) == (200, expected["tensors"])
    for name, distribution in expected["distributions"].items():
        assert got["distributions"][name]["bins"] == distribution["bins"]
    np.testing.assert_allclose(got["channels"][X]["rms"], np.sqrt(np.mean(x**2, 0)), rtol=1e-5)

    tools.quantize(build_model(["N", 8], [FIRST]), DATA, "--table", foreign)
    arguments = model, "-o", tools.path(".mlir"), f"--merge-tables={first},{foreign}"
    error = tools.refuse("qopt-quantize", *arguments)
    assert foreign.name in error
    assert "same model and weights" in error


@ARITHMETICS
@pytest.mark.parametrize(
    ("selector", "restored"),
    [
        ('names = ["second_0"]', {"second_0"}),
        ('names = ["*st_0"]', {"first_0", "last_0"}),
        ('names = ["*st_0", "relu"]\nops = ["Relu"]', {"relu_0"}),
        ('ops = ["Gemm"]\nexcept = true', {"relu_0"}),
        ('names = ["last"]\nexcept = true', {"first_0", "relu_0", "second_0"}),
    ],
)
def test_restore(tools, flags, selector, restored):
    _, report, figure = quantize(tools, rule(selector, "restore = true"), *flags)
    floats = [entry for entry in report["float_ops"] if "restores" in entry["reason"]]
    assert {entry["name"] for entry in floats if entry["op"] != "dense"} | {
        entry["name"] for entry in floats if entry["name"] == "last_0"
    } == restored
    assert report["int8_layers"] == 3 - len(restored - {"relu_0"}) and figure > 30


def test_a_folded_batch_norm_names_its_layer(tools):
    inputs = {"model": DIGITS / "digits.onnx", "data": DIGITS / "calibration.npz"}
    name = "/4/4.1/BatchNormalization_output_0"
    config = rule(f'names = ["{name}"]', "restore = true")
    config += rule('ops = ["Conv"]', "activation_bits = 4", 'granularity = "group"')
    _, report, _ = quantize(tools, config, **inputs)
    assert report["int8_layers"] == report["layers"] - 1
    assert find_rounded(report, "/0/0.1/BatchNormalization_output_0")["bits"] == 4
    assert len(next(t for t in report["tensors"] if t["op"] == "conv")["scale"]) == 64


def test_later_rules_win(tools):
    config = "restore = true\n" + rule('ops = ["dense"]', "restore = false")
    config += rule('names = ["last_0"]', "restore = true")
    assert quantize(tools, config)[1]["int8_layers"] == 2


def build_uneven(groups):
    """A convolution whose input has quiet channels, and weights that make up for it."""
    gains = np.repeat(np.float32([1, 0.003]), 8)
    weights = noise(16, 16 // groups, 3, 3)
    weights /= gains[:, None, None] if groups == 1 else gains[:, None, None, None]
    model = build_model(["N", 16, 8, 8], [op("Conv", X, weights, group=groups, pads=[1] * 4)])
    return {"model": model, "data": {X: noise(8, 16, 8, 8) * gains[:, None, None]}}


@ARITHMETICS
@pytest.mark.parametrize("groups", [2, 16])
def test_granularity(tools, flags, groups):
    results = {
        granularity: quantize(
            tools, f'granularity = "{granularity}"', *flags, **build_uneven(groups)
        )
        for granularity in ("tensor", "channel", "group")
    }
    scales = {
        name: np.unique(next(t for t in report["tensors"] if t["op"] == "conv")["scale"]).size
        for name, (_, report, _) in results.items()
    }
    assert scales == {"tensor": 1, "channel": 16, "group": groups}
    assert results["channel"][2] < 10 and results["group"][2] > 30


@ARITHMETICS
def test_slices_recover_uneven_channels(tools, flags):
    steps = "0", "8", '"auto"'
    whole, fixed, auto = (
        quantize(tools, f"slice_step = {step}", *flags, **build_uneven(1)) for step in steps
    )
    assert [result[1]["int8_layers"] for result in (whole, fixed, auto)] == [1, 2, 2]
    assert whole[2] < 5 and fixed[2] > 33 and auto[2] > 33


def test_automatic_slicing_leaves_even_layers_whole(tools):
    inputs = {"model": DIGITS / "digits.onnx", "data": DIGITS / "calibration.npz"}
    plain, auto = (quantize(tools, text, **inputs)[1] for text in ("", 'slice_step = "auto"'))
    assert auto["layers"] == plain["layers"]


def test_worked_slices(tools):
    model = build_model([1, 2, 1, 1], [op("Conv", X, np.float32([0.01, 1]).reshape(1, 2, 1, 1))])
    data = {X: np.float32([100, 1]).reshape(1, 2, 1, 1)}
    for step, expected in (0, 1.5748), (1, 2.0):
        config = f"symmetric = true\nslice_step = {step}"
        path, _, _ = quantize(tools, config, "--full-range-weights", model=model, data=data)
        assert tools.run(path, data)["conv0_0"].item() == pytest.approx(expected, abs=1e-4)


@ARITHMETICS
@pytest.mark.parametrize("bits", ["", "input_bits = 8\noutput_bits = 12"], ids=["default", "set"])
def test_raw_ports(tools, flags, bits):
    inputs = {"model": residual_network(), "data": {X: noise(4, 3, 9, 9)}}
    path, report, figure = quantize(
        tools, f"raw_inputs = true\nraw_outputs = true\n{bits}", *flags, **inputs
    )
    source, result = report["raw_inputs"][X], report["raw_outputs"]["logits_0"]
    assert (source["dtype"], result["max"]) == (("int8", 2047) if bits else ("uint8", 32767))
    steps = np.rint(inputs["data"][X] / source["scale"]) + source["zero_point"]
    raw = {X: np.clip(steps, source["min"], source["max"]).astype(source["dtype"])}
    stored = tools.run(path, raw)
    real = {"logits_0": stored["logits_0"] * result["scale"]}
    assert sqnr(real, oracle(inputs["model"], inputs["data"])) == pytest.approx(figure, abs=0.1)
    assert figure > 30 and stored["logits_0"].dtype == np.int16

    library = tools.compile(path, "--shape=x=4x3x9x9")
    assert f"_OUTPUT_0_SCALE {result['scale']:.17g}\n" in library.with_suffix(".h").read_text()
    assert_equal(tools.run(library, raw), stored)


def test_output_bits_round_a_float_output(tools):
    path, _, _ = quantize(tools, "output_bits = 3")
    expected = oracle(MODEL, DATA)["last_0"]
    steps = tools.run(path, DATA)["last_0"] / abs(expected).max() * 3
    assert set(np.unique(steps.round(4))) == set(
        np.unique(np.rint(expected / abs(expected).max() * 3))
    )


def test_a_configured_model_exports(tools):
    config = 'output_bits = 12\nweight_bits = 5\ngranularity = "tensor"\n' + rule(
        'ops = ["Relu"]', "activation_bits = 4"
    )
    path, _, _ = quantize(tools, config)
    exported, _ = tools.quantize(MODEL, DATA, tools.configure(config), suffix=".onnx")
    assert sqnr(oracle(exported, DATA), tools.run(path, DATA)) > 40


def test_the_passes_take_the_same_file(tools):
    config = tools.configure("integer_only = true\n" + rule('names = ["relu"]', "threshold = 4"))
    table = tools.path(".json")
    path, _ = tools.quantize(MODEL, DATA, config, "--table", table)
    imported = tools.call("qopt-translate", "--import-onnx", tools.save(MODEL)).stdout
    config = tools.configure("integer_only = true\n" + rule('names = ["relu_0"]', "threshold = 4"))
    pipeline = f"builtin.module(qopt-prepare, qopt-int8{{table={table} {config[2:]}}})"
    got = tools.run(tools.opt(imported, f"--pass-pipeline={pipeline}"), DATA)
    assert_equal(got, tools.run(path, DATA))


def test_a_name_that_matches_nothing_is_a_warning(tools):
    config = tools.configure(rule('names = ["scond_0", "["]\nops = ["Rellu"]', "restore = true"))
    arguments = tools.save(MODEL), "--calibration", tools.save(DATA), "-o", tools.path(".mlir")
    first, _, third = tools.call("qopt-quantize", *arguments, config).stderr.splitlines()
    assert first.endswith(":2:10: no tensor or node matches 'scond_0'; the nearest is 'second_0'")
    assert third.endswith(":3:8: no op has the type 'Rellu'; the nearest is 'relu'")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("\nwieght_bits = 4", ":2:1: unknown key 'wieght_bits'; the nearest is 'weight_bits'"),
        ("[defaults]\nrestore = true", ":1:2: unknown key 'defaults'"),
        (rule('name = ["x"]'), ":2:1: unknown key 'name'; the nearest is 'names'"),
        ("weight_bits = 9", ":1:1: 'weight_bits' must be an integer from 2 to 8"),
        ("weight_bits = 4.0", "'weight_bits' must be an integer"),
        ("restore = 1", "'restore' must be true or false"),
        ('ties = "even"', """'ties' must be "upward" or "away\""""),
        ("threshold = [2, 1]", "'threshold' must be a number above 0, or [min, max]"),
        ("threshold = nan", "'threshold' must be"),
        ("softmax_lambda = 15", "'softmax_lambda' must be a number above 0, up to 14"),
        ("product_bits = 48", "'product_bits' must be 32 or 64"),
        (
            rule('names = ["x"]', "integer_only = true"),
            ":3:1: 'integer_only' is for the whole model",
        ),
        (rule('names = "x"'), "'names' must be a list of one or more strings"),
        (rule("restore = true"), ":1:1: a rule needs 'names' or 'ops'"),
        ("[rules]\nrestore = true", "each rule must start with [[rules]]"),
        ("restore = ", ":1:11: not TOML"),
    ],
)
def test_a_bad_file(tools, config, cause):
    arguments = tools.save(MODEL), "--calibration", tools.save(DATA), "-o", tools.path(".mlir")
    assert cause in tools.refuse("qopt-quantize", *arguments, tools.configure(config))


def test_a_missing_file(tools):
    arguments = tools.save(MODEL), "--config=none.toml", "-o", tools.path(".mlir")
    assert "cannot read 'none.toml'" in tools.refuse("qopt-quantize", *arguments)


@pytest.mark.parametrize(
    ("key", "flag"),
    [
        ('scheme = "symmetric"', "--scheme=symmetric"),
        ('scheme = "mxnet"', "--scheme=mxnet"),
        ("full_range_weights = true", "--full-range-weights"),
        ("slice_step = 4", "--slice-step=4"),
    ],
)
def test_a_flag_is_its_key(tools, key, flag):
    plain, by_key, by_flag = (
        quantize(tools, *arguments)[0].read_text() for arguments in ([""], [key], ["", flag])
    )
    assert by_key == by_flag != plain


@pytest.mark.parametrize("flags", [[], ["--integer-only", NO_GOAL]], ids=["f32", "integer"])
def test_a_thorough_model_can_be_converted(tools, flags):
    first, _ = tools.quantize(MODEL, DATA, "--effort=thorough")
    samples = "--calibration", tools.save(DATA)
    tools.call("qopt-quantize", first, *samples, "-o", second := tools.path(".mlir"), *flags)
    assert sqnr(tools.run(second, DATA), tools.run(first, DATA)) > 40
