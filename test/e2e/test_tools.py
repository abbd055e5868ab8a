"""qopt-quantize and qopt-run, used as the manual describes."""

import json
import os
import pty
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from PIL import Image
from processors import limit_to, list_int8_kernels
from support import BIN, DIGITS, Tools, assert_close, assert_equal, oracle, sqnr

MODEL, CALIBRATION, TEST = (
    DIGITS / name for name in ("digits.onnx", "calibration.npz", "test.npz")
)
LAYERS = 5


@dataclass
class Digits:
    model: Path
    table: Path
    summary: str
    report: dict
    outputs: dict


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    tools = Tools(tmp_path_factory.mktemp("digits"))
    model, table, report = map(tools.path, [".mlirbc", ".json", ".json"])
    files = ["-o", model, "--table", table, "--report", report]
    done = tools.call("qopt-quantize", MODEL, "--calibration", CALIBRATION, *files)
    assert done.stderr == ""
    return Digits(model, table, done.stdout, json.loads(report.read_text()), tools.run(model, TEST))


def float_logits(images):
    return {"logits": np.concatenate([oracle(MODEL, {"image": x[None]})["logits"] for x in images])}


def classifier(batch, size=6):
    """Takes 3-channel images, and flattens them as PyTorch's exporter does."""
    features = op("Relu", op("Conv", X, noise(8, 3, 3, 3), noise(8), pads=[1, 1, 1, 1]))
    pooled = op("GlobalAveragePool", features)
    rows = op("Unsqueeze", op("Gather", op("Shape", features), 0), [0])
    flat = op("Reshape", pooled, op("Concat", rows, [-1], axis=0))
    return build_model([batch, 3, size, size], [op("Gemm", flat, noise(8, 5), noise(5))])


def test_digits_keep_their_accuracy(digits):
    data = np.load(TEST)
    expected = float_logits(data["image"])
    before, after = (x["logits"].argmax(axis=1) for x in (expected, digits.outputs))
    assert np.mean(after == before) > 0.99
    assert np.mean(after == data["labels"]) > np.mean(before == data["labels"]) - 0.005
    assert sqnr(digits.outputs, expected) > 35


def test_inference_runs_one_primitive_per_layer_and_sets_nothing_up(tools, digits):
    data = tools.save({"image": np.load(TEST)["image"][:7]})
    flags = ["--input", data, "--output", tools.path(".npz")]
    # For the oldest processor, oneDNN gets every layer.
    library = tools.compile(digits.model, "--shape=image=1x1x8x8", "--cpu=x86-64")
    log = tools.call("qopt-run", library, *flags, env={"ONEDNN_VERBOSE": "all"}).stdout
    events = re.findall(r"primitive,(create|exec)(?::cache_\w+)?,cpu,(\w+),([^,]+),", log)
    start = [event[:2] for event in events].index(("exec", "convolution"))
    assert Counter(event[:2] for event in events[:start])["create", "convolution"] == LAYERS
    assert Counter(event[:2] for event in events[start:]) == {("exec", "convolution"): 7 * LAYERS}
    assert not [kernel for _, _, kernel in events[start:] if "ref" in kernel]
    assert len(re.findall(r"exec,cpu,convolution,.*src:?_?u8", log)) == 7 * LAYERS


def test_report_and_summary_tell_the_truth(tools, digits):
    report = digits.report
    assert (report["layers"], report["int8_layers"]) == (LAYERS, LAYERS)
    assert (report["int8_mac_fraction"], report["float_ops"]) == (1, [])
    assert (report["calibration_samples"], report["sqnr_samples"]) == (150, 50)
    assert report["file_bytes"] == digits.model.stat().st_size < MODEL.stat().st_size / 3
    assert 3.5 < report["float_weight_bytes"] / report["int8_weight_bytes"] < 4

    images = np.load(CALIBRATION)["image"][3::4]
    measured = sqnr(tools.run(digits.model, {"image": images}), float_logits(images))
    assert report["outputs"] == [{"name": "logits", "sqnr_db": pytest.approx(measured, abs=0.05)}]
    assert f"{LAYERS} of {LAYERS} layers, 100.0% of the multiply-adds" in digits.summary
    assert f"{report['outputs'][0]['sqnr_db']:.1f} dB at 'logits'" in digits.summary


def test_report_lists_what_stayed_float(tools):
    filters = op("Reshape", op("MatMul", X, noise(8, 8)), [8, 8, 1])
    model = build_model([1, 8, 8], [op("Softmax", op("Conv", X, filters, name="scores"))])
    _, report = tools.quantize(model, {X: noise(4, 8, 8)})
    assert (report["layers"], report["int8_layers"], report["int8_mac_fraction"]) == (2, 1, 0.5)
    conv, softmax = report["float_ops"]
    assert (conv["name"], conv["op"], softmax["op"]) == ("scores_0", "conv", "softmax")
    assert "not a constant" in conv["reason"]


def test_table_holds_the_extremes_of_all_samples(tools):
    model = build_model([2, 3, 6, 6], [op("Conv", X, noise(4, 3, 3, 3), noise(4), name="conv")])
    # The last batch is half empty, and what fills it must not widen the ranges.
    x = np.abs(noise(5, 3, 6, 6)) + 1
    tools.quantize(model, {X: x}, "--table", table := tools.path(".json"))
    ranges = json.loads(table.read_text())["tensors"]
    y = np.stack([oracle(model, {X: x[[i, i]]})["conv_0"] for i in range(len(x))])
    assert ranges[X] == pytest.approx({"min": x.min(), "max": x.max()})
    assert ranges["conv_0"] == pytest.approx({"min": y.min(), "max": y.max()}, rel=1e-4)


def test_table_gives_the_same_model_as_text(tools, digits):
    tools.call("qopt-quantize", MODEL, "--table", digits.table, "-o", text := tools.path(".mlir"))
    assert "qnn.conv" in text.read_text()
    assert_equal(tools.run(text, TEST), digits.outputs)


def test_table_drives_the_named_pipelines(tools, digits):
    pipeline = f"--pass-pipeline=builtin.module(qopt-prepare, qopt-int8{{table={digits.table}}})"
    assert_equal(tools.run(tools.opt(tools.translate(MODEL), pipeline), TEST), digits.outputs)


def test_table_is_refused_for_other_weights(tools):
    first, second = (build_model([1, 8], [op("MatMul", X, noise(8, 4) * k)]) for k in (1, 2))
    tools.quantize(first, {X: noise(4, 8)}, "--table", table := tools.path(".json"))
    flags = ["--table", table, "-o", tools.path(".mlir")]
    assert "same model and weights" in tools.refuse("qopt-quantize", tools.save(second), *flags)


def test_slicing_recovers_channels_of_uneven_range(tools):
    ranges = np.float32([100, 0.01]).repeat(4).reshape(8, 1, 1)
    data = {X: noise(8, 8, 6, 6) * ranges}
    hidden = op("Relu", op("Conv", X, noise(6, 8, 3, 3) / ranges, noise(6), pads=[1, 1, 1, 1]))
    model = build_model(["N", 8, 6, 6], [op("Conv", hidden, noise(4, 6, 1, 1))])
    whole, sliced = (tools.quantize(model, data, *flags) for flags in ([], ["--slice-step=4"]))
    assert sqnr(tools.run(whole[0], data), oracle(model, data)) < 10
    assert sqnr(tools.run(sliced[0], data), oracle(model, data)) > 30
    assert sliced[1]["int8_mac_fraction"] == 1


def test_full_range_weights_are_finer_and_never_saturate(tools):
    # The inputs are exact in 8 bits, so that all the noise is the weights'.
    data = {X: np.float32(np.random.default_rng(0).choice([0, 255], (64, 64)))}
    weights = np.float32(np.random.default_rng(1).uniform(-1, 1, (64, 32)))
    model = build_model(["N", 64], [op("MatMul", X, weights)])

    def measure(*flags):
        quantized, _ = tools.quantize(model, data, *flags)
        output = tools.path(".npz")
        profile, _ = tools.profile(quantized, data, "--output", output, env=limit_to("AVX2"))
        assert [kernel.split()[-1] for kernel in list_int8_kernels(profile)] == ["avx2"]
        return sqnr(np.load(output), oracle(model, data))

    assert measure("--full-range-weights") > measure() > 35


def test_open_dimensions_survive_quantization(tools):
    model = classifier("N", "side")
    # Louder samples, so that their ranges cover the unseen ones.
    quantized, _ = tools.quantize(model, {X: 1.5 * noise(16, 3, 6, 6)})
    for x in noise(1, 3, 6, 6), noise(5, 3, 7, 7):
        assert sqnr(tools.run(quantized, {X: x}), oracle(model, {X: x})) > 28


def test_shape_fixes_open_dimensions(tools):
    model, data = classifier("N", "side"), {X: noise(8, 3, 6, 6)}
    quantized, _ = tools.quantize(model, data, "--shape", "x=2x3x6x6", suffix=".mlir")
    assert "tensor<2x3x6x6xf32>" in quantized.read_text()
    assert "?" not in quantized.read_text().partition("{-#")[0]
    assert sqnr(tools.run(quantized, data), oracle(model, data)) > 28


@pytest.mark.parametrize("count", [3, 9])
def test_last_batch_may_be_partial(tools, count):
    data = {X: noise(count, 3, 6, 6)}
    assert_close(tools.run(classifier(4), data), oracle(classifier("N"), data), atol=1e-4)


def test_npy_and_images_equal_npz(tools):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 6, 3), np.uint8)
    (folder := tools.path("")).mkdir()
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(folder / f"{index}.png")
    x = ((pixels - np.float32([120, 110, 100])) / np.float32([64, 32, 16])).transpose(0, 3, 1, 2)
    np.save(npy := tools.path(".npy"), x)
    image_flags = ["--mean=120,110,100", "--std=64,32,16"]

    model = tools.save(classifier(1))
    quantized, _ = tools.quantize(model, {X: x})
    expected = tools.run(quantized, {X: x})
    assert sqnr(expected, oracle(classifier("N"), {X: np.ascontiguousarray(x)})) > 28
    for data, flags in (npy, []), (folder, image_flags):
        assert tools.quantize(model, data, *flags)[0].read_bytes() == quantized.read_bytes()
        assert_equal(tools.run(quantized, data, *flags), expected)


def test_thread_count_does_not_change_the_results(tools):
    # Large enough for generated loops to be shared too.
    pooled = op("MaxPool", op("Conv", X, noise(16, 3, 3, 3)), kernel_shape=[3, 3])
    model = build_model([1, 3, 99, 99], [op("Conv", pooled, noise(4, 16, 1, 1))])
    data = {X: noise(1, 3, 99, 99)}
    quantized, _ = tools.quantize(model, data)
    one, *others = (tools.run(quantized, data, "--threads", count) for count in (1, 2, 3))
    assert sqnr(one, oracle(model, data)) > 30
    for outputs in others:
        assert_equal(outputs, one)


def test_benchmark_writes_its_times(tools, digits):
    flags = ["--benchmark", 5, "--threads", 1, "--json", path := tools.path(".json")]
    printed = tools.call("qopt-run", digits.model, "--input", TEST, *flags).stdout
    times = json.loads(path.read_text())
    assert (times["runs"], times["threads"]) == (5, 1)
    assert 0 < times["min_ms"] <= times["median_ms"] <= times["max_ms"]
    assert float(re.match(r"median (\S+) ms", printed)[1]) == pytest.approx(
        times["median_ms"], abs=1e-3
    )


def test_outputs_are_printed_without_a_file(tools):
    model = tools.save(build_model([1, 3], [op("Relu", X, name="y")]))
    done = tools.call("qopt-run", model, "--input", tools.save({X: np.float32([[-1, 0.5, 2]])}))
    assert re.fullmatch(r"y_0: .*1.*3.* \[0, 0.5, 2\]\n", done.stdout)
    assert done.stderr == ""


def test_progress_bar_is_drawn_on_a_terminal(tools):
    reader, terminal = pty.openpty()
    command = [
        BIN / "qopt-quantize",
        MODEL,
        "--calibration",
        CALIBRATION,
        "-o",
        tools.path(".mlir"),
    ]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True, timeout=300)
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)
    assert re.search(rb"calibrating \[[#.]+\] \d+/150\r", shown)
    assert shown.endswith(b"\033[Kend")
    assert b"calibrating" not in done.stdout


def test_calibration_memory_does_not_grow_with_the_samples(tools):
    model = tools.save(classifier(1, size=64))
    # A child's peak starts from its parent's, so the parent must be smaller than pytest.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def peak_megabytes(count):
        np.savez(data := tools.path(".npz"), x=np.resize(noise(8, 3, 64, 64), (count, 3, 64, 64)))
        tool = [BIN / "qopt-quantize", model, "--calibration", data, "-o", tools.path(".mlir")]
        printed = subprocess.check_output([sys.executable, "-c", launcher, *tool], timeout=300)
        data.unlink()
        return int(printed.split()[-1]) / 1000

    # The larger set has 49 MB more data.
    assert peak_megabytes(1050) < peak_megabytes(50) + 10
