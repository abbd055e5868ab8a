"""What makes a network easier to quantize: equalization, bias correction, thorough effort."""

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from small_networks import encoder, residual_network, sentences
from support import DIGITS, assert_close, assert_equal, oracle, sqnr

THOROUGH = "--effort=thorough"
GAINS = np.geomspace(1, 300, 8, dtype=np.float32)
IMAGES = np.random.default_rng(5).normal(size=(64, 3, 8, 8)).astype(np.float32)
SEEN, FRESH = {X: IMAGES[:32]}, {X: IMAGES[32:]}


def make_uneven(seed=0):
    weights = np.random.default_rng(seed).normal(size=(8, 3, 3, 3)).astype(np.float32)
    return op("Conv", X, weights * GAINS[:, None, None, None], noise(8) * GAINS, pads=[1] * 4)


def read(x, gains=GAINS):
    return op("Conv", x, noise(4, len(gains), 1, 1) / gains[:, None, None])


def shuffle(x):
    groups = op("Transpose", op("Reshape", x, [0, 2, 4, 8, 8]), perm=[0, 2, 1, 3, 4])
    return op("Reshape", groups, [0, 8, 8, 8])


ACTIVE = op("Relu", make_uneven())
PATHS = {
    "relu": read(ACTIVE),
    "leaky": read(op("LeakyRelu", make_uneven())),
    "pools": read(
        op("AveragePool", op("MaxPool", ACTIVE, kernel_shape=[2, 2]), kernel_shape=[2, 2])
    ),
    "sum": read(op("Relu", op("Add", make_uneven(), make_uneven(1)))),
    "concat": read(op("Concat", ACTIVE, make_uneven(1), axis=1), np.tile(GAINS, 2)),
    "slice": read(op("Slice", ACTIVE, [1], [8], [1]), GAINS[1:]),
    "shuffle": read(shuffle(ACTIVE), GAINS.reshape(2, 4).T.ravel()),
    "depthwise": read(op("Relu", op("Conv", ACTIVE, noise(8, 1, 3, 3), group=8))),
    "dense": op("Gemm", op("Flatten", op("GlobalMaxPool", ACTIVE)), noise(8, 4) / GAINS[:, None]),
}


def measure(tools, model, *flags, seen=SEEN, fresh=FRESH):
    """The SQNR on samples that calibration did not see."""
    path, report = tools.quantize(model, seen, *flags)
    assert report["int8_mac_fraction"] == 1
    return sqnr(tools.run(path, fresh), oracle(model, fresh))


@pytest.mark.parametrize("name", PATHS)
def test_equalization_keeps_the_float_result_and_improves_the_int8_one(tools, name):
    model, table = build_model(["N", 3, 8, 8], [PATHS[name]]), tools.path(".json")
    plain = measure(tools, model, tools.configure("equalize = false"))
    assert measure(tools, model, "--table", table) > plain + 10
    prepared = tools.opt(
        tools.translate(model), "--qopt-prepare", f"--qopt-apply-table=table={table}"
    )
    equalized = tools.opt(prepared, "--qopt-equalize")
    assert equalized != prepared
    assert_close(tools.run(equalized, FRESH), oracle(model, FRESH), atol=1e-3)


def test_bias_correction_removes_the_mean_error(tools):
    model = build_model(["N", 6], [op("Gemm", X, noise(6, 16), noise(16))])
    data = {X: noise(256, 6) / 4 + np.float32([1, -6, 3, 8, -2, 5])}

    def find_mean_error(config):
        path, _ = tools.quantize(model, data, "--weight-bits=4", tools.configure(config))
        ((got,), (expected,)) = tools.run(path, data).values(), oracle(model, data).values()
        return np.abs((got - expected).mean(axis=0)).mean()

    assert find_mean_error("") < find_mean_error("correct_bias = false") / 10


def test_gptq_beats_plain_rounding_on_correlated_inputs(tools):
    model = build_model(["N", 32], [op("Gemm", X, noise(32, 16))])
    walks = noise(512, 32).cumsum(axis=1)
    plain, compensated = (
        measure(
            *[tools, model, "--weight-bits=4", tools.configure(f"gptq = {flag}")],
            seen={X: walks[:256]},
            fresh={X: walks[256:]},
        )
        for flag in ("false", "true")
    )
    assert compensated > plain + 2


def test_thorough_clips_less_where_the_outputs_depend_on_the_tails(tools):
    layer = op("MatMul", X, np.eye(8, dtype=np.float32))

    def find_step(result, *flags):
        model, data = build_model(["N", 256, 8], [result]), {X: noise(64, 256, 8)}
        _, report = tools.quantize(model, data, "--activation-bits=4", *flags)
        return next(tensor["scale"] for tensor in report["tensors"] if tensor["name"] == X)

    # The best 16 levels for a normal distribution are 0.335 apart (Max, 1960).
    assert find_step(layer, THOROUGH) == pytest.approx(0.335, rel=0.1)
    assert find_step(op("ReduceMax", layer, [1]), THOROUGH) > 0.42
    assert find_step(layer, THOROUGH, "--method=minmax") == find_step(layer) > 0.5


@pytest.mark.parametrize("suffix", [".mlirbc", ".onnx"])
def test_thorough_gains_on_a_trained_network(tools, suffix):
    model, seen = DIGITS / "digits.onnx", DIGITS / "calibration.npz"
    expected = tools.run(model, DIGITS / "test.npz")
    fast, thorough = (
        sqnr(
            tools.run(tools.quantize(model, seen, *flags, suffix=suffix)[0], DIGITS / "test.npz"),
            expected,
        )
        for flags in ([], [THOROUGH])
    )
    assert thorough > fast + 1


@pytest.mark.parametrize(
    "flag", ["--integer-only", "--scheme=symmetric", "--slice-step=4", "--mode=full"]
)
def test_thorough_goes_with_other_options(tools, flag):
    model = residual_network()
    assert measure(tools, model, flag, THOROUGH) > measure(tools, model, flag) - 1


def test_thorough_on_a_transformer_with_lengths_that_vary(tools):
    model, folder = encoder(outlier=30), tools.path("")
    folder.mkdir()
    for length in 8, 12:
        for index in range(8):
            rows = {name: ids[index : index + 1] for name, ids in sentences(8, length).items()}
            np.savez(folder / f"{length}-{index}.npz", **rows)
    data = {"seen": folder, "fresh": sentences(16, 10)}
    assert measure(tools, model, THOROUGH, **data) > measure(tools, model, **data) - 0.5 > 20


def test_thorough_gives_the_same_model_each_time(tools):
    paths = [tools.quantize(residual_network(), SEEN, THOROUGH)[0] for _ in range(2)]
    assert_equal(*(tools.run(path, FRESH) for path in paths))


def test_thorough_needs_samples(tools):
    model, table = tools.save(residual_network()), tools.path(".json")
    tools.quantize(model, SEEN, "--table", table)
    flags = "--table", table, "-o", tools.path(".mlirbc"), THOROUGH
    assert "need samples" in tools.refuse("qopt-quantize", model, *flags)


@pytest.mark.parametrize("effort", ["fast", "thorough"])
def test_equalization_leaves_room_for_what_calibration_did_not_see(tools, effort):
    features = op("Relu", op("Conv", X, np.eye(3, dtype=np.float32)[:, :, None, None]))
    model = build_model(["N", 3, 8, 8], [op("Conv", features, noise(4, 3, 1, 1))])
    dim = {X: SEEN[X] * np.float32([1, 1, 0.01])[:, None, None]}
    assert measure(tools, model, f"--effort={effort}", seen=dim) > 30


def test_gptq_does_no_harm_with_few_samples(tools):
    model = build_model(["N", 256], [op("Gemm", X, noise(256, 16))])
    sparse = np.maximum(noise(272, 256) - 1.5, 0)
    plain, compensated = (
        measure(
            *[tools, model, "--weight-bits=4", tools.configure(f"gptq = {flag}")],
            seen={X: sparse[:16]},
            fresh={X: sparse[16:]},
        )
        for flag in ("false", "true")
    )
    assert compensated > plain - 1


def test_the_full_mode_keeps_a_mask_from_setting_a_scale(tools):
    data = {"seen": sentences(16, 8), "fresh": sentences(16, 10)}
    assert measure(tools, encoder(), "--mode=full", **data) > 20


def test_a_depthwise_layer_gets_finer_channels_only_where_the_goal_needs_them(tools):
    """All filters are as large, but most channels get an eighth of the first one's input."""
    levels = np.float32([1] + [1 / 8] * 15)
    features = op("Conv", X, np.eye(16, dtype=np.float32)[:, :, None, None], name="first")
    weights = noise(16, 1, 3, 3) / levels[:, None, None, None]
    model = build_model(["N", 16, 8, 8], [op("Conv", features, weights, group=16)])
    data = {X: noise(96, 16, 8, 8) * levels[:, None, None]}
    exact_input = tools.configure('[[rules]]\ntensors = ["x"]\nactivation_bits = 16')

    _, easy = tools.quantize(model, data, exact_input, "--min-sqnr=20")
    assert easy["trust_channels"] is False
    goal = f"--min-sqnr={easy['goal']['judged_sqnr_db'] + 3}"
    table, config = tools.path(".json"), tools.path(".toml")
    flags = exact_input, goal, "--table", table, "--save-config", config
    path, hard = tools.quantize(model, data, *flags)
    assert hard["trust_channels"] and not hard["goal"]["float_layers"]
    got = tools.run(path, data)
    assert sqnr(got, oracle(model, data)) > easy["goal"]["judged_sqnr_db"] + 3

    # The saved configuration and the table each give the same model.
    assert sqnr(tools.run(tools.quantize(model, data, f"--config={config}")[0], data), got) > 100
    again = tools.path(".mlirbc")
    tools.call("qopt-quantize", tools.save(model), exact_input, "--table", table, "-o", again)
    assert sqnr(tools.run(again, data), got) > 100
