"""What the plain command checks and repairs, measured against ONNX Runtime on other samples."""

import json

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx_terms import X, build_model, build_untyped, noise, op
from support import NO_GOAL, assert_equal, oracle, sqnr
from test_goals import CHAIN, DATA, FRESH, MODEL, ROWS

import qopt

ROTATIONS = np.linalg.qr(noise(6, 16, 16))[0]
EASY = build_model(["N", 16], [op("Gemm", op("Relu", op("Gemm", X, ROTATIONS[0])), ROTATIONS[1])])


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def quantize(tools, model, data, *flags, **options):
    return tools.quantize(model, data, *flags, default_goal=True, **options)


def start(tools, model, data, *flags):
    """The process, and the path that it was to write."""
    output = tools.path(".mlirbc")
    samples = ["--calibration", tools.save(data)] if data else []
    return tools.start("qopt-quantize", tools.save(model), *samples, "-o", output, *flags), output


def score(tools, path, model, data):
    return sqnr(tools.run(path, data), oracle(model, data))


def find_reasons(report):
    layers = ("conv", "dense", "matmul")
    return [each["reason"] for each in report["float_ops"] if each["op"] in layers]


def mix(x, inputs, outputs, seed):
    return op("MatMul", x, draw(inputs, outputs, seed=seed) / np.float32(inputs**0.5))


def add_head(x, width):
    return mix(op("Relu", mix(x, width, 64, 11)), 64, 16, 12)


def test_a_fragile_model_is_repaired(tools):
    done, path = start(tools, MODEL, DATA)
    assert done.returncode == 0 and score(tools, path, MODEL, FRESH) > 20
    assert "raised: 2 layers" in done.stdout and "'fragile_0'" in done.stdout
    assert "20.0 dB at every output is met" in done.stdout
    assert list(tools.folder.glob(f"{path.name}*")) == [path]


def test_the_export_is_repaired_for_a_default_session(tools):
    path, report = quantize(tools, MODEL, DATA, suffix=".onnx")
    (got,) = onnxruntime.InferenceSession(path).run(None, FRESH)
    real = sqnr({"last_0": got}, oracle(MODEL, FRESH))
    assert real > 20 and abs(real - report["outputs"][0]["sqnr_db"]) < 3


def test_python_judges_both_forms(tools):
    result = qopt.quantize(MODEL, DATA)
    (output,) = result.report["outputs"]
    assert result.report["goal"]["min_sqnr_db"] == 20
    held_out = {X: DATA[X][3::4]}
    for suffix, key in (".mlirbc", "sqnr_db"), (".onnx", "onnx_sqnr_db"):
        result.save(path := tools.path(suffix))
        assert score(tools, path, MODEL, held_out) == pytest.approx(output[key], abs=0.1)
    assert qopt.quantize(MODEL, DATA, min_sqnr=0).report["int8_layers"] == 4


def test_a_sound_model_stays_in_int8(tools):
    _, report = quantize(tools, EASY, DATA)
    assert report["int8_layers"] == 2 and report["goal"]["trials"] == 1
    assert (report["calibration_samples"], report["sqnr_samples"]) == (150, 50)
    assert 20 < report["goal"]["assured_sqnr_db"] < report["outputs"][0]["sqnr_db"]


def test_no_goal_rounds_every_layer_on_all_samples(tools):
    _, report = tools.quantize(MODEL, DATA, NO_GOAL)
    assert report["goal"] is None
    assert (report["int8_layers"], report["calibration_samples"]) == (4, 200)


def test_a_small_layer_with_most_of_the_noise_is_raised_beyond_the_goal(tools):
    wide = op("Tanh", mix(op("Relu", mix(X, 16, 256, 1)), 256, 256, 2))
    shifted = op("Add", op("Tanh", mix(wide, 256, 8, 3)), np.float32(15))
    weights = draw(8, 8, seed=4)
    model = build_model(["N", 16], [op("Gemm", shifted, weights, -15 * weights.sum(0), name="z")])
    plain = score(tools, tools.quantize(model, DATA)[0], model, FRESH)
    path, report = quantize(tools, model, DATA)
    assert 22 < plain < score(tools, path, model, FRESH) - 3
    assert report["goal"]["float_layers"] == ["z_0"]
    assert "little of the work" in find_reasons(report)[0]


@pytest.mark.parametrize("flag", ["--weight-bits=6", "--activation-bits=7", "--integer-only"])
def test_coarse_models_have_a_lower_goal(tools, flag):
    assert quantize(tools, EASY, DATA, flag)[1]["goal"]["min_sqnr_db"] == 10


def test_a_miss_names_the_figure_the_layers_and_a_remedy(tools):
    arguments = tools.save(MODEL), "--calibration", tools.save(DATA), "-o", tools.path(".mlirbc")
    line = tools.refuse("qopt-quantize", *arguments, "--integer-only")
    assert "the goal of 10.0 dB at every output cannot be met; the best model has" in line
    assert "'fragile_0'" in line and "'twins_0'" in line and "try --effort thorough" in line


@pytest.mark.parametrize("masked", [0, -1e4, -np.inf])
def test_classes_are_judged_by_their_scores(tools, masked):
    scores = op("Add", op("Tanh", CHAIN), np.float32([masked] + [0] * 15))
    model = build_untyped(["N", 16], [op("ArgMax", scores, axis=1, name="best")])
    path, report = quantize(tools, model, DATA)
    assert report["goal"]["float_layers"] == ["twins_0", "fragile_0"]
    got = tools.run(path, FRESH)
    assert list(got) == [each["name"] for each in report["outputs"]] == ["best_0"]
    assert np.mean(got["best_0"] == oracle(model, FRESH)["best_0"]) > 0.9


def test_the_summary_fits_a_screen(tools):
    x, outputs = X, []
    for rotation in np.linalg.qr(noise(40, 16, 16))[0]:
        outputs.append(x := op("Tanh", op("Gemm", x, rotation)))
    done, _ = start(tools, build_model(["N", 16], outputs), DATA, "--min-sqnr=35")
    assert "more\n" in done.stdout and len(done.stdout.splitlines()) <= 24


@pytest.mark.parametrize("row", [2, 3, 197])
def test_a_stray_value_is_left_out(tools, row):
    rows = DATA[X].copy()
    rows[row, 5] = 4000
    done, path = start(tools, EASY, {X: rows}, "--report", report := tools.path(".json"))
    assert f"reaches 4000 in calibration sample {row}" in done.stderr
    assert json.loads(report.read_text())["loud_samples"] == [row]
    assert score(tools, path, EASY, FRESH) > 30
    assert f"sample {row}" in start(tools, EASY, {X: rows}, NO_GOAL)[0].stderr


# A sample with a large first input makes the last channel far louder than the others do.
EXCITABLE = op("Concat", X, op("Exp", op("Mul", op("Slice", X, [0], [1], [1]), 3.0)), axis=1)


def draw_calm(count, seed):
    rows = draw(count, 16, seed=seed)
    rows[:, 0] = np.clip(rows[:, 0], -1, 0.3)
    return rows


def test_a_sample_that_is_loud_inside_is_clipped_where_that_does_no_harm(tools):
    rows = draw_calm(200, 1)
    rows[8, 0] = 2.5
    weights = np.vstack([ROTATIONS[0], np.zeros((1, 16), "f")])
    model = build_model(["N", 16], [op("MatMul", EXCITABLE, weights)])
    path, report = quantize(tools, model, {X: rows})
    assert report["loud_samples"] == [8] and report["int8_mac_fraction"] == 1
    assert score(tools, path, model, {X: rows}) > 35


def test_a_sample_that_is_loud_inside_is_kept_where_the_outputs_show_it(tools):
    rows = draw_calm(200, 1)
    rows[8, 0] = 1.5
    model = build_model(["N", 16], [add_head(EXCITABLE, 17)])
    path, report = quantize(tools, model, {X: rows}, "--min-sqnr=10")
    assert report["loud_samples"] == [] and score(tools, path, model, {X: rows[8:9]}) > 20


def test_a_long_tail_is_not_stray(tools):
    levels = np.exp(draw(200, 1))
    assert quantize(tools, EASY, {X: DATA[X] * levels})[1]["loud_samples"] == []


def test_many_loud_samples_are_kept(tools):
    levels = np.float32(np.where(np.arange(200) % 11 == 0, 1, 0.01))[:, None]
    done, path = start(tools, EASY, {X: DATA[X] * levels})
    assert "more stand out" in done.stderr and "left out" not in done.stderr
    # They leave the others a step or two, and the search cannot raise every layer.
    assert "try removing the loudest samples" in done.stderr and not path.exists()


def test_a_loud_output_hides_no_ruin(tools):
    """The last input scales an exact part of the output, far up in one validation sample."""
    gain = op("Exp", op("Slice", X, [15], [16], [1]))
    model = build_model(["N", 16], [op("Add", CHAIN, gain)])
    others = ROWS[200:216].copy()
    others[7, 15] = 15
    flags = "--validation", tools.save({X: others})
    assert tools.quantize(model, DATA, *flags)[1]["outputs"][0]["sqnr_db"] > 40
    assert score(tools, quantize(tools, model, DATA, *flags)[0], model, FRESH) > 20


@pytest.mark.parametrize("count", [1, 3])
def test_too_few_samples_to_hold_out(tools, count):
    done, path = start(tools, MODEL, {X: ROWS[:count]})
    assert done.returncode == 0 and "not checked on other samples" in done.stdout
    assert score(tools, path, MODEL, {X: ROWS[:count]}) > 20


def test_nan_in_a_held_out_sample(tools):
    rows = DATA[X].copy()
    rows[7, 0] = np.nan
    assert "holds NaN in calibration sample 7" in start(tools, EASY, {X: rows})[0].stderr


@pytest.mark.parametrize("goal", [[], ["--min-sqnr=25"]])
def test_a_table_remembers_the_repair(tools, goal):
    flags = "--table", tools.path(".json")
    path, _ = quantize(tools, MODEL, DATA, *flags, *goal)
    done, again = start(tools, MODEL, None, *flags)
    assert "not checked, as there are no samples" in done.stdout
    assert_equal(tools.run(again, FRESH), tools.run(path, FRESH))
    assert "4 of 4 layers" in start(tools, MODEL, None, *flags, NO_GOAL)[0].stdout


@pytest.mark.parametrize("goal", [[], ["--min-sqnr=25"]])
def test_a_table_is_checked_on_validation_samples(tools, goal):
    tools.quantize(MODEL, DATA, "--table", table := tools.path(".json"))
    done, path = start(
        tools, MODEL, None, "--table", table, "--validation", tools.save(FRESH), *goal
    )
    assert "is met" in done.stdout and score(tools, path, MODEL, FRESH) > 20


def test_an_unchecked_table_predicts_noise(tools):
    shifted = op("Add", op("Tanh", mix(X, 16, 16, 1)), np.float32(200))
    model = build_model(["N", 16], [op("Gemm", shifted, ROTATIONS[0], -200 * ROTATIONS[0].sum(0))])
    plain, _ = tools.quantize(model, DATA, "--table", table := tools.path(".json"))
    done, path = start(tools, model, None, "--table", table)
    assert "the table predicts" in done.stdout
    assert score(tools, plain, model, FRESH) < 15 and score(tools, path, model, FRESH) > 30


def build_fourier_features():
    angles = op("MatMul", X, 20 * draw(16, 8))
    return add_head(op("Concat", op("Sin", angles), op("Cos", angles), axis=1), 16)


def build_log_spectrum():
    power = op("Pow", mix(X, 16, 12, 1), 2.0)
    bands = op("MatMul", power, np.float32(np.eye(12) + 1e-4))
    return add_head(op("Log", op("Add", bands, 1e-6)), 12)


def build_unlike_units():
    metres = op("Mul", op("Slice", X, [0], [2], [1]), 500.0)
    joined = op("Concat", op("Relu", mix(X, 16, 14, 1)), metres, axis=1)
    weights = draw(16, 16) / np.float32([[4]] * 14 + [[2000]] * 2)
    return add_head(op("MatMul", joined, weights), 16)


def build_key_bias():
    def split(x):
        return op("Reshape", x, [-1, 4, 8])

    bias = np.float32(np.arange(32) % 8 == 3) * 300
    keys = split(op("Add", mix(X, 16, 32, 2), bias))
    scores = op("MatMul", split(mix(X, 16, 32, 1)), op("Transpose", keys, perm=[0, 2, 1]))
    mixed = op("MatMul", op("Softmax", op("Div", scores, 3.0)), split(mix(X, 16, 32, 3)))
    return add_head(mixed, 8)


@pytest.mark.parametrize(
    ("build", "reason", "count"),
    [
        (build_fourier_features, "an angle", 1),
        (build_log_spectrum, "a logarithm", 2),
        (build_unlike_units, "some channels", 1),
        (build_key_bias, "bias of its keys", 1),
    ],
)
def test_rules_need_no_samples(tools, build, reason, count):
    model = build_model(["N", 16], [build()])
    # Too few for the levels of channels, with which smoothing would even out the units.
    few = {X: ROWS[:31]}
    plain, _ = tools.quantize(model, few, "--table", table := tools.path(".json"))
    done, path = start(tools, model, None, "--table", table, "--report", out := tools.path(".json"))
    assert done.returncode == 0, done.stderr
    assert sum(reason in each for each in find_reasons(json.loads(out.read_text()))) == count
    assert score(tools, path, model, few) > max(26, score(tools, plain, model, few) + 6)


def test_an_input_far_from_zero(tools):
    centres, spreads = np.float32([1e5, 300, 0, 0.01] * 4), np.float32([50, 2, 1, 1e-3] * 4)
    weights = ROTATIONS[0] / spreads[:, None]
    model = build_model(["N", 16], [add_head(op("Gemm", X, weights, -centres @ weights), 16)])
    path, report = quantize(tools, model, {X: DATA[X] * spreads + centres})
    assert find_reasons(report) == ["one scale would lose some channels of its input"]
    assert score(tools, path, model, {X: FRESH[X] * spreads + centres}) > 30


@pytest.mark.parametrize("form", ["alone", "joined", "scaled", "gated"])
@pytest.mark.parametrize("value", [0, 1])
def test_a_state_that_never_changed(tools, form, value):
    gate = op("Sigmoid", mix(X, 16, 16, 3))
    recalled = {
        "alone": mix("state", 16, 16, 1),
        "joined": mix(op("Concat", op("Div", X, 8.0), "state", axis=1), 32, 16, 1),
        "scaled": mix(op("Mul", op("Concat", op("Div", X, 8.0), "state", axis=1), 0.5), 32, 16, 1),
        "gated": mix(op("Mul", gate, op("Sub", "state", float(value))), 16, 16, 1),
    }[form]
    total = op("Tanh", op("Add", recalled, mix(X, 16, 16, 2)))
    model = build_model(["N", 16], [add_head(total, 16)])
    model.graph.input.append(helper.make_tensor_value_info("state", TensorProto.FLOAT, ["N", 16]))
    path, report = quantize(tools, model, {**DATA, "state": np.full_like(DATA[X], value)})
    assert find_reasons(report) == ["it reads an input that is the same in all samples"]
    assert score(tools, path, model, {**FRESH, "state": draw(200, 16)}) > 25


def test_a_table_with_an_outlying_column_stays_in_int8(tools):
    sizes = np.float32(np.where(np.arange(32) == 9, 200, 1))
    rows = op("Div", op("Gather", draw(64, 32) * sizes, X), sizes)
    model = build_model(["N", 4], [add_head(rows, 32)], dtype=np.int64)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    ids = {X: np.random.default_rng(0).integers(0, 64, (64, 4))}
    path, report = tools.quantize(model, ids)
    assert report["int8_weight_bytes"] < 0.4 * report["float_weight_bytes"]
    assert score(tools, path, model, ids) > 33
