"""Decoders: how they are quantized and judged, and their key/value cache."""

import ctypes
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from decoder import WORDS, build_decoder, make_feed, make_text
from onnx_terms import X, build_untyped, op
from support import BUILD, assert_close, oracle

import qopt

MODEL = build_decoder()
FEEDS = [make_feed(row[None]) for row in make_text(24, 48)]
UNSEEN = make_feed(make_text(8, 40))
RANGES = "--dim=batch=1..2", "--dim=new=1..32", "--dim=past=0..64", "--dim=all=1..96"


def find_divergence(got, feed=UNSEEN):
    def normalize(logits):
        return logits - np.logaddexp.reduce(logits.astype(float), -1, keepdims=True)

    p, q = normalize(oracle(MODEL, feed)["logits"]), normalize(got)
    return (np.exp(p) * (p - q)).sum(-1).mean()


@pytest.fixture
def samples(tools):
    (folder := tools.path("")).mkdir()
    for index, feed in enumerate(FEEDS):
        np.savez(folder / f"{index:02}.npz", **feed)
    return folder


@pytest.mark.parametrize(("bits", "goal"), [(8, 0.01), (4, 0.2)])
def test_the_default_goal_is_a_divergence(tools, bits, goal):
    result = qopt.quantize(MODEL, FEEDS, validation=[UNSEEN], weight_bits=bits)
    report = result.report
    assert report["goal"]["met"] and report["goal"]["max_kl"] == goal
    assert len(report["block_layers"]) == 15 and min(report["block_layers"].values()) == bits
    logits = result.compile()(UNSEEN)["logits"]
    assert report["tokens"]["kl"] == pytest.approx(find_divergence(logits), rel=0.05)
    same = logits.argmax(-1) == oracle(MODEL, UNSEEN)["logits"].argmax(-1)
    assert report["tokens"]["agreement"] == pytest.approx(same.mean(), abs=0.01)
    result.save(exported := tools.path(".onnx"))
    theirs = onnxruntime.InferenceSession(exported).run(["logits"], UNSEEN)[0]
    assert find_divergence(theirs) < 1.1 * report["tokens"]["kl"] + 1e-3
    assert_close(qopt.load(exported).compile()(UNSEEN), result.compile()(UNSEEN), 0, 0)


def test_perplexity_is_that_of_the_next_tokens():
    tokens = make_text(4, 1)
    for _ in range(20):
        likeliest = oracle(MODEL, make_feed(tokens))["logits"][:, -1:].argmax(-1)
        tokens = np.concatenate([tokens, likeliest], 1)
    logits = oracle(MODEL, feed := make_feed(tokens))["logits"][:, :-1]
    surprise = np.logaddexp.reduce(logits, -1) - logits.max(-1)
    figures = qopt.quantize(MODEL, FEEDS, validation=[feed]).report["tokens"]
    assert figures["float_perplexity"] == pytest.approx(np.exp(surprise.mean()), rel=1e-3)
    assert figures["perplexity"] == pytest.approx(figures["float_perplexity"], rel=0.05)


def test_only_the_last_token_as_logarithms():
    model = build_decoder()
    graph, helper = model.graph, onnx.helper
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(-1), "last"))
    graph.node.append(helper.make_node("Gather", ["logits", "last"], ["scores"], axis=1))
    graph.node.append(helper.make_node("LogSoftmax", ["scores"], ["logarithms"]))
    kind = onnx.TensorProto.FLOAT
    graph.output[0].CopyFrom(helper.make_tensor_value_info("logarithms", kind, ["batch", WORDS]))
    assert 0 < qopt.quantize(model, FEEDS).report["tokens"]["kl"] < 0.01


def test_padding_does_not_count():
    def measure(filler):
        feed = make_feed(make_text(4, 20))
        feed["input_ids"][:, 12:], feed["attention_mask"][:, 12:] = filler, 0
        return qopt.quantize(MODEL, FEEDS, validation=[feed]).report["tokens"]

    assert measure(0) == measure(7)


def test_tied_weights_are_stored_once(tools, samples):
    for suffix in ".mlir", ".onnx":
        path, _ = tools.quantize(
            MODEL, samples, "--weight-bits=4", "--block-size=64", suffix=suffix
        )
        if suffix == ".onnx":
            tables = [t for t in onnx.load(path).graph.initializer if t.dims[:1] == [WORDS]]
            assert len(tables) == 3
        else:
            lines = [line for line in path.read_text().splitlines() if f"<{WORDS}x64xui8>" in line]
            assert len({line.split("=")[1] for line in lines if "qnn.constant" in line}) == 1


def test_each_method_lowers_the_divergence(tools, samples):
    def measure(keys):
        path, _ = tools.quantize(MODEL, samples, "--weight-bits=4", tools.configure(keys))
        return find_divergence(tools.run(path, UNSEEN)["logits"])

    plain, scaled = measure("awq = false\ngptq = false"), measure("gptq = false")
    assert measure("") < 0.97 * scaled < 0.97**2 * plain


def test_a_tighter_goal_raises_layers(tools, samples):
    def measure(*flags):
        path, report = tools.quantize(MODEL, samples, "--weight-bits=4", *flags, default_goal=True)
        return path, report, find_divergence(tools.run(path, UNSEEN)["logits"])

    _, usual, divergence = measure()
    path, tight, less = measure(f"--max-kl={divergence / 4}")
    assert less < divergence / 3.5
    assert len(usual["goal"]["widened_layers"]) < len(tight["goal"]["widened_layers"]) < 15
    again, _ = tools.quantize(MODEL, samples, f"--config={path}.toml")
    assert_close(tools.run(again, UNSEEN), tools.run(path, UNSEEN), 0, 0)
    _, finest, _ = measure("--max-kl=0.00002")
    assert finest["goal"]["float_layers"]
    flags = tools.save(MODEL), "--calibration", samples, "-o", tools.path(".onnx")
    assert "a higher --max-kl" in tools.start("qopt-quantize", *flags, "--max-kl=0").stderr


def test_other_forms_of_a_language_model(tools, samples):
    _, static = tools.quantize(MODEL, samples, "--block-size=0")
    assert not static["block_layers"] and static["tokens"]["kl"] > 0
    flags = "--scheme=symmetric", "--weight-bits=4", "--block-size=64"
    exported, report = tools.quantize(MODEL, samples, *flags, suffix=".onnx")
    assert not any(node.domain for node in onnx.load(exported).graph.node)
    assert find_divergence(oracle(exported, UNSEEN)["logits"]) < 2 * report["tokens"]["kl"]
    assert "blocks: 4-bit weights in 15" in qopt.quantize(exported).summary
    page, table = tools.path(".html"), tools.path(".json")
    common = "qopt-quantize", tools.save(MODEL), "-o", tools.path(".mlirbc"), "--table", table
    tools.call(*common, "--calibration", samples, "--report", page)
    assert "KL divergence" in page.read_text()
    tools.call(*common, "--report", described := tools.path(".json"))
    assert json.loads(described.read_text())["block_layers"]


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("form", ["jit", "llvm", "library"])
def test_a_state_appends_and_is_cut_back(tools, form, batch):
    if form == "library":
        compiled = qopt.load_library(tools.compile(MODEL, "--state", *RANGES))
    else:
        compiled = qopt.load(MODEL).compile(target="llvm" if form == "llvm" else "onednn")
    state, other = compiled.new_state(batch), compiled.new_state(batch)
    text, wrong = make_text(batch, 30), make_text(batch, 3)
    expected = oracle(MODEL, make_feed(text))["logits"]

    def check(begin, end):
        assert_close(state(text[:, begin:end]), {"logits": expected[:, begin:end]}, atol=1e-4)
        assert state.length == end

    for begin, end in (0, 17), (17, 18), (18, 19), (19, 25):
        check(begin, end)
        other(input_ids=wrong)
    state(wrong)
    state.truncate(20)
    with pytest.raises(qopt.Error, match="index outside"):
        state(wrong + WORDS)
    check(20, 30)
    with pytest.raises(qopt.Error, match=rf"takes \({batch}, tokens\)"):
        state(make_text(3, 1))
    state.reset()
    check(0, 1)
    with pytest.raises(qopt.Error, match="cannot cut a state of 1 entries back to 2"):
        state.truncate(2)


def test_a_state_outgrows_its_first_memory():
    pair = build_untyped(["n", 2], [op("Concat", X, "new", axis=0)])
    g = pair.graph
    g.input.append(onnx.helper.make_tensor_value_info("new", onnx.TensorProto.FLOAT, ["m", 2]))
    g.node.append(onnx.helper.make_node("ReduceSum", [g.output[0].name], ["sum"]))
    g.output.append(onnx.helper.make_tensor_value_info("sum", onnx.TensorProto.FLOAT, [1, 1]))
    state = qopt.load(pair).compile().new_state()
    totals = [state(new=np.full((3000, 2), step, "f"))["sum"].item() for step in (1, 2, 3)]
    assert totals == [6000, 18000, 36000]


def test_the_cache_can_be_fed_back_by_hand():
    compiled, text, last = qopt.load(MODEL).compile(), make_text(2, 12), None
    for begin, end in (0, 9), (9, 10), (10, 12):
        feed = make_feed(text[:, begin:end], last)
        assert_close(last := compiled(feed), oracle(MODEL, feed), atol=1e-4)


def test_a_state_copies_and_packs_nothing(tools):
    kept = tools.opt(tools.translate(MODEL), "--qopt-keep-caches")
    feed = make_feed(make_text(1, 1), oracle(MODEL, FEEDS[0]))
    feed = {
        (f"state:{name}" if x.ndim == 4 else name): np.moveaxis(x, 2, 0) if x.ndim == 4 else x
        for name, x in feed.items()
    }
    kernels = [step["implementation"] for step in tools.profile(kept, feed)[0]["steps"]]
    assert sum(kernel.startswith("keep") for kernel in kernels) == 4
    assert sum(kernel.startswith("attention of one query") for kernel in kernels) == 2
    assert not any(kernel.startswith("pack") for kernel in kernels)


def test_the_c_api_has_a_state(tools):
    api = ctypes.CDLL(str(BUILD / "lib/libqopt_runtime.so"))
    api.qopt_context_output_data.restype = ctypes.POINTER(ctypes.c_float)
    api.qopt_last_error.restype = ctypes.c_char_p
    size, (model, context, state) = ctypes.c_size_t, (ctypes.c_void_p() for _ in range(3))
    library = tools.compile(MODEL, "--state", *RANGES)
    assert api.qopt_model_load(bytes(library), ctypes.byref(model)) == 0
    assert api.qopt_context_create(model, 1, ctypes.byref(context)) == 0
    assert api.qopt_state_create(model, size(1), ctypes.byref(state)) == 0
    whole = make_feed(make_text(1, 9))
    expected = oracle(MODEL, whole)["logits"]

    def run(begin, end):
        tokens, mask, places = (whole[name] for name in list(whole)[:3])
        arrays = [x.copy() for x in (tokens[:, begin:end], mask[:, :end], places[:, begin:end])]
        sizes = [np.array(x.shape) for x in arrays]
        shapes = (size * 6)(*(n for x in sizes for n in (x.ctypes.data, 2)))
        inputs = (size * 6)(*(n for x in arrays for n in (x.ctypes.data, x.nbytes)))
        return api.qopt_run_with_state(context, state, shapes, inputs, size(3))

    for begin, end in (0, 6), (6, 7), (3, 9):
        assert api.qopt_state_truncate(state, size(begin)) == 0
        assert run(begin, end) == 0, api.qopt_last_error()
        logits = api.qopt_context_output_data(context, size(0))[: (end - begin) * WORDS]
        np.testing.assert_allclose(logits, expected[0, begin:end].ravel(), atol=1e-4)
    assert run(0, 2) == 1 and api.qopt_state_length(state) == 9
    api.qopt_state_free(state)
    api.qopt_context_free(context)
    api.qopt_model_free(model)


def test_refusals(tools):
    plain = tools.save(build_untyped([2], [op("Neg", X)]))
    with pytest.raises(qopt.Error, match="has no key/value cache"):
        qopt.load(plain).compile().new_state()
    with pytest.raises(qopt.Error, match="not compiled with --state"):
        qopt.load_library(tools.compile(plain)).new_state()
    data = tools.save({X: np.ones((8, 2), np.float32)})
    flags = "--calibration", data, "-o", tools.path(".onnx"), "--max-kl=1"
    assert "--max-kl needs" in tools.refuse("qopt-quantize", plain, *flags)
