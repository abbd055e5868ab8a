"""Layers with a scale for each row or with 16-bit inputs, by configuration or from the search."""

import numpy as np
import pytest
from onnx_terms import X, build_model, op
from processors import limit_to, list_int8_kernels
from runtimes import RUNTIMES
from support import NO_GOAL, SEEDS, TARGETS, assert_equal, oracle, sqnr
from test_default_goal import draw, mix, quantize, score, start
from test_int8_weights import on_grid

PER_ROW, WIDE = 'input_form = "per-row"', 'input_form = "16-bit"'
WORDS = 'input_form = "16-bit-both"'
EXACT_WEIGHTS = "\nfull_range_weights = true\n"


def draw_uneven(*shape, seed=0):
    """Rows along the last axis, whose sizes differ by factors of up to 1000."""
    sizes = 10 ** np.random.default_rng(seed).uniform(-3, 0, (*shape[:-1], 1))
    return np.float32((draw(*shape, seed=seed) + 0.5) * sizes)


def round_rows(x):
    low = x.min(-1, keepdims=True)
    step = (x.max(-1, keepdims=True) - low) / 255
    return low + step * np.rint((x - low) / np.where(step > 0, step, 1))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_row_is_rounded_between_its_own_ends(tools, seed):
    rows, depth, filters = np.random.default_rng(seed).integers(2, 90, 3).tolist()
    weights, bias = on_grid(filters, depth, seed=seed), draw(filters)
    model = build_model(["N", depth], [op("Gemm", X, weights, bias, transB=1, name="y")])
    config = tools.configure(PER_ROW + EXACT_WEIGHTS + "equalize = false")
    path, report = tools.quantize(model, {X: draw(40, depth)}, config)
    assert report["int8_mac_fraction"] == 1 and report["float_ops"] == []
    # Calibration sets no limit, and a row may be constant.
    x = 1000 * draw_uneven(rows, depth, seed=seed)
    x[0], x[-1] = 0, -3
    expected = {"y_0": round_rows(np.float64(x)) @ weights.T + bias}
    for target in TARGETS:
        assert sqnr(tools.run(path, {X: x}, f"--target={target}"), expected) > 70
    assert sqnr(tools.run(path, {X: x}, env=limit_to("AVX2")), expected) > 70


def build_layers():
    """Each kind of layer on the input, with weights that 8 bits hold exactly."""
    return build_model(
        ["N", 8, 6, 5],
        [
            op("Conv", X, on_grid(12, 8, 1, 1, seed=1), draw(12)),
            op("Conv", X, on_grid(5, 8, 3, 3, seed=2), pads=[1, 0, 2, 1], strides=[2, 1]),
            op("Conv", X, on_grid(8, 1, 3, 3, seed=3), draw(8), pads=[1] * 4, group=8),
            op("MatMul", X, on_grid(7, 5, seed=4).T),
        ],
    )


@pytest.mark.parametrize("suffix", [".mlirbc", ".onnx"])
@pytest.mark.parametrize("scheme", ["affine", "symmetric"])
def test_two_bytes_give_16_bits(tools, scheme, suffix):
    model, fresh = build_layers(), {X: draw(9, 8, 6, 5, seed=1)}
    config = tools.configure(f'{WIDE}{EXACT_WEIGHTS}equalize = false\nscheme = "{scheme}"')
    path, report = tools.quantize(model, {X: draw(8, 8, 6, 5)}, config, suffix=suffix)
    assert (report["layers"], report["int8_layers"], report["int8_mac_fraction"]) == (4, 0, 0)
    for target in TARGETS:
        assert sqnr(tools.run(path, fresh, f"--target={target}"), oracle(model, fresh)) > 75
    if suffix == ".onnx" and scheme == "affine":
        for run in RUNTIMES.values():
            assert sqnr(run(path, fresh), oracle(model, fresh)) > 75


def draw_layers(seed):
    """Windows with odd numbers of channels, and weights that no 8 bits hold."""
    channels, filters, size, stride = (
        np.random.default_rng(seed).integers(1, [40, 40, 4, 3]).tolist()
    )
    window = {"pads": [size - 1, 0, 0, size - 1], "strides": [1, stride]}
    terms = [
        op("Relu", op("Conv", X, draw(filters, channels, size, size), draw(filters), **window)),
        op("Conv", X, draw(channels, 1, 3, 3, seed=1), pads=[1] * 4, group=channels),
        op("MatMul", X, draw(11, filters, seed=2)),
        op("Conv", X, np.full((3, channels, 1, 1), 0.3, np.float32)),
    ]
    return build_model(["N", channels, 7, 11], terms), (channels, 7, 11)


@pytest.mark.parametrize("seed", SEEDS)
def test_words_give_finer_weights_too(tools, seed):
    model, shape = draw_layers(seed)
    path, report = tools.quantize(model, {X: draw(8, *shape)}, tools.configure(WORDS))
    assert (report["layers"], report["int8_layers"]) == (4, 0)
    fresh = {X: draw(3, *shape, seed=1)}
    expected = oracle(model, fresh)
    for target in TARGETS:
        assert sqnr(tools.run(path, fresh, f"--target={target}"), expected) > 60
    for flags in ["--shape=x=1..4x" + "x".join(map(str, shape))], ["--cpu=x86-64", "--dim=N=3"]:
        assert sqnr(tools.run(tools.compile(path, *flags), fresh), expected) > 60
    tools.call("qopt-translate", "--export-onnx", path, "-o", exported := tools.path(".onnx"))
    for run in RUNTIMES.values():
        assert sqnr(run(exported, fresh), expected) > 60


@pytest.mark.parametrize("key", [WIDE, WORDS], ids=["16-bit", "16-bit-both"])
@pytest.mark.parametrize("depth", [700, 3000])
def test_sums_of_words_cannot_overflow(tools, key, depth):
    """Each input is at the end of its range, and has the sign of its weight."""
    signs = np.sign(draw(depth))
    model = build_model(["N", depth], [op("MatMul", X, np.stack([signs, -signs], 1), name="y")])
    config = tools.configure(f"{key}\nequalize = false")
    path, _ = tools.quantize(model, {X: np.stack([signs, -signs] * 2)}, config)
    got = tools.run(path, {X: 1000 * signs[None]})["y_0"]
    np.testing.assert_allclose(got, [[2 * depth, -2 * depth]], rtol=0.02)


@pytest.mark.parametrize("key", [WIDE, WORDS, "activation_bits = 12"])
def test_16_bits_take_one_kernel_for_each_layer(tools, key):
    model, data = build_layers(), {X: draw(8, 8, 6, 5)}
    path, _ = tools.quantize(model, data, tools.configure(key + EXACT_WEIGHTS + "equalize = false"))
    profile, done = tools.profile(path, data, env=limit_to("AVX2"))
    assert len(list_int8_kernels(profile)) == 4 and "slow" not in done.stderr
    assert sqnr(tools.run(path, data), oracle(model, data)) > 55


def test_only_layers_that_keep_rows_apart_get_a_scale_for_each(tools):
    model, data = build_layers(), {X: draw(8, 8, 6, 5)}
    plain, fine = (
        tools.run(tools.quantize(model, data, tools.configure(key))[0], data)
        for key in ("", PER_ROW)
    )
    assert [np.array_equal(plain[name], fine[name]) for name in plain] == [False, True, True, False]


def test_integer_only_keeps_static_scales(tools):
    model, data = build_layers(), {X: draw(8, 8, 6, 5)}
    paths = [
        tools.quantize(model, data, tools.configure(key), "--integer-only")[0] for key in ("", WIDE)
    ]
    assert_equal(*(tools.run(path, data) for path in paths))


def build_normalized():
    """The norm gives the quiet tokens as much weight as the loud ones."""
    normal = op(
        "LayerNormalization", op("MatMul", X, draw(256, 256), name="first"), np.ones(256, "f")
    )
    return build_model(["N", 8, 256], [mix(op("Gelu", mix(normal, 256, 64, 1)), 64, 16, 2)])


TOKENS = build_normalized()
SEEN, FRESH = ({X: draw_uneven(32, 8, 256, seed=seed)} for seed in (1, 2))


@pytest.mark.parametrize("suffix", [".mlirbc", ".onnx"])
def test_the_search_gives_uneven_tokens_their_own_scales(tools, suffix):
    assert score(tools, tools.quantize(TOKENS, SEEN)[0], TOKENS, FRESH) < 10
    path, report = quantize(tools, TOKENS, SEEN, suffix=suffix)
    assert report["goal"]["per_row_layers"] == ["first_0"] and report["int8_mac_fraction"] == 1
    assert score(tools, path, TOKENS, FRESH) > 30
    for run in RUNTIMES.values() if suffix == ".onnx" else []:
        assert sqnr(run(path, FRESH), oracle(TOKENS, FRESH)) > 30


def test_the_search_gives_a_wide_window_16_bits(tools):
    features = op("Conv", X, draw(128, 64, 3), name="first")
    normal = op("LayerNormalization", op("Transpose", features, perm=[0, 2, 1]), np.ones(128, "f"))
    model = build_model(["N", 64, 6], [mix(normal, 128, 16, 1)])
    seen, fresh = ({X: draw_uneven(64, 384, seed=s).reshape(-1, 64, 6)} for s in (1, 2))
    path, report = quantize(tools, model, seen)
    assert report["goal"]["int16_layers"] == ["first_0"]
    assert score(tools, path, model, fresh) > 25
    # Other runtimes would run two float convolutions.
    assert quantize(tools, model, seen, suffix=".onnx")[1]["goal"]["float_layers"] == ["first_0"]


def test_the_search_gives_noisy_weights_16_bits(tools):
    """Two weights of each filter set its scale, though their products cancel."""
    weights = draw(256, 256)
    weights[0], weights[1] = 300, -300
    model = build_model(
        ["N", 256], [mix(op("Tanh", op("MatMul", X, weights / 16, name="first")), 256, 16, 1)]
    )
    seen, fresh = ({X: draw(64, 256, seed=s)[:, [0, *range(255)]]} for s in (1, 2))
    config = tools.configure("equalize = false")
    path, report = quantize(tools, model, seen, config)
    assert report["goal"]["int16_weight_layers"] == ["first_0"]
    assert score(tools, path, model, fresh) > 25
    assert quantize(tools, model, seen, config, suffix=".onnx")[1]["goal"]["float_layers"] == [
        "first_0"
    ]


def test_the_configuration_can_forbid_a_form(tools):
    report = quantize(tools, TOKENS, SEEN, tools.configure('input_form = "static"'))[1]
    assert "first_0" in report["goal"]["float_layers"] and not report["goal"]["per_row_layers"]


def test_configurations_tables_and_journals_give_the_same_model(tools):
    saved, table, journal = (tools.path(suffix) for suffix in (".toml", ".json", ".json"))
    path, whole = quantize(tools, TOKENS, SEEN, "--save-config", saved, "--table", table)
    again, _ = tools.quantize(TOKENS, SEEN, f"--config={saved}", NO_GOAL)
    done, from_table = start(tools, TOKENS, None, "--table", table)
    assert "raised: 1 layer to a scale per row" in done.stdout
    start(tools, TOKENS, SEEN, "--journal", journal, "--max-trials=2", "--min-sqnr=90")
    resumed, report = quantize(tools, TOKENS, SEEN, "--journal", journal)
    assert report["goal"]["resumed_trials"] == 2
    assert report["goal"]["per_row_layers"] == whole["goal"]["per_row_layers"]
    for other in again, from_table, resumed:
        assert_equal(tools.run(other, FRESH), tools.run(path, FRESH))


def test_the_page_gives_the_form(tools):
    start(tools, TOKENS, SEEN, "--report", page := tools.path(".html"))
    assert page.read_text().count("a scale per row<small>") == 1


@pytest.mark.parametrize("key", ["", PER_ROW, WIDE], ids=["static", "per-row", "16-bit"])
@pytest.mark.parametrize("outer", [(16,), (8,), (16, 16), (5, 16)], ids=str)
def test_exported_scales_stay_on_their_axis(tools, key, outer):
    """With an open batch, and other axes as long as that of the filters."""
    product = mix(X, 24, 16, 1)
    terms = [product, op("Add", mix(X, 24, 16, 2), draw(16)), op("Tanh", mix(X, 24, 8, 3))]
    terms += [mix(op("Relu", op("Add", mix(X, 24, 16, 4), draw(16))), 16, 16, 5)]
    terms += [op("Add", mix(X, 24, 16, 6), np.zeros(16, np.float32))]
    model, data = build_model(["N", *outer, 24], terms), {X: draw(4, *outer, 24)}
    path, _ = tools.quantize(model, data, tools.configure(key), suffix=".onnx")
    for run in RUNTIMES.values():
        assert sqnr(run(path, data), oracle(model, data)) > 30
