"""Bad input gets one line that names the cause, status 1, and no change to any file."""

import re

import numpy as np
import onnx
import pytest
from onnx_terms import X, build_model, noise, op
from support import Tools

SAMPLES = noise(6, 3, 4, 5)
CONV = op("Conv", X, noise(4, 3, 1, 1), name="conv")


def with_value(value):
    samples = SAMPLES.copy()
    samples[4, 1, 2, 3] = value
    return samples


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder of good files, each also empty and truncated, and of others with one fault."""
    folder = tmp_path_factory.mktemp("files")
    tools = Tools(folder)
    models = {
        "good": build_model([1, 3, 4, 5], [CONV]),
        "open": build_model(["N", 3, "H", 5], [CONV]),
        "unsupported": build_model([1, 3, 4, 5], [op("Det", CONV, name="odd")]),
        "root": build_model([1, 3, 4, 5], [op("Sqrt", CONV, name="root")]),
        "pairs": build_model([4, 3, 4, 5], [op("Reshape", CONV, [-1], name="flat")]),
    }
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    arrays = {
        "good": {X: SAMPLES},
        "shape": {X: SAMPLES[..., :4]},
        "nhwc": {X: SAMPLES.transpose(0, 2, 3, 1)},
        "integers": {X: SAMPLES.astype(np.int64)},
        "strings": {X: SAMPLES.astype(str)},
        "names": {"a": SAMPLES, "b": SAMPLES},
        "none": {X: SAMPLES[:0]},
        "nan": {X: with_value(np.nan)},
        "inf": {X: with_value(np.inf)},
    }
    for name, contents in arrays.items():
        np.savez(folder / f"{name}.npz", **contents)
    np.save(folder / "good.npy", SAMPLES)
    for output in "good.mlir", "good.mlirbc":
        data = ["--calibration", folder / "good.npz", "--table", folder / "good.json"]
        tools.call("qopt-quantize", folder / "good.onnx", *data, "-o", folder / output)
    for good in list(folder.glob("good.*")):
        good.with_stem("empty").touch()
        good.with_stem("cut").write_bytes(good.read_bytes()[: good.stat().st_size * 2 // 3])
    for name in "old.mlir", "old.json", "old.npz", "notes.txt", "orphan.onnx.data":
        (folder / name).write_text("an earlier result")
    for name in "nothing", "folder.mlir", "folder.npz", "broken":
        (folder / name).mkdir()
    (folder / "broken/photo.png").write_text("not an image")
    return tools


def assert_refused(files, monkeypatch, command, cause):
    def snapshot():
        return {path: path.read_bytes() for path in files.folder.rglob("*") if path.is_file()}

    monkeypatch.chdir(files.folder)
    before = snapshot()
    message = files.refuse(*command.split())
    assert re.search(cause, message), message
    assert snapshot() == before


UNREADABLE = ["missing", "empty", "cut"]
MODELS = [f"{stem}.{suffix}" for stem in UNREADABLE for suffix in ("onnx", "mlir", "mlirbc")]
DATA = [f"{stem}.{suffix}" for stem in UNREADABLE for suffix in ("npz", "npy")]

# A model, its data and flags, and the cause.
FOR_BOTH_TOOLS = [
    *[(model, "good.npz", model) for model in MODELS],
    *[("good.onnx", data, data) for data in DATA],
    ("notes.txt", "good.npz", "notes.txt.* not a .onnx"),
    ("folder.mlir", "good.npz", "folder.mlir.*directory"),
    ("unsupported.onnx", "good.npz", "Det.*odd"),
    ("good.onnx", "notes.txt", "notes.txt"),
    ("good.onnx", "nothing", "nothing.*image|image.*nothing"),
    ("good.onnx", "broken", "photo.png"),
    ("good.onnx", "shape.npz", "'x'.*shape.*expected"),
    ("good.onnx", "nhwc.npz", "channels-last"),
    ("good.onnx", "integers.npz", "int64"),
    ("good.onnx", "strings.npz", "type"),
    ("good.onnx", "names.npz", "'x'"),
    ("good.onnx", "none.npz", "no samples"),
    ("good.onnx", "good.npz --threads 0", "--threads"),
    ("good.onnx", "good.npz --threads many", "--threads.*many"),
    ("good.onnx", "good.npz --no-such-flag", "--no-such-flag"),
    ("good.onnx", "good.npz --thread 1", "--thread"),
    ("good.onnx", "good.npz surplus", "surplus"),
    ("good.onnx", "good.npz --mean 1,2,3", "mean.*images"),
    ("open.onnx", "good.npz --shape x=big", "--shape"),
    ("open.onnx", "good.npz --shape y=1x3x4x5", "'y'"),
    ("open.onnx", "good.npz --shape x=1x3", "'x'"),
    ("open.onnx", "good.npz --shape x=1x9x4x5", "'x'"),
    ("good.mlir", "good.npz --shape x=1x9x4x5", "'x'"),
    ("good.onnx", "good.npz --outputs conv_9", "no tensor 'conv_9'.*'conv_0'"),
    ("good.mlir", "good.npz --outputs conv_9", "no tensor 'conv_9'.*'conv_0'"),
    ("", "good.npz", "model"),
]

QUANTIZE = "qopt-quantize good.onnx --calibration good.npz"
RUN = "qopt-run good.onnx --input good.npz"
FOR_ONE_TOOL = [
    *[(f"qopt-quantize good.onnx --table {x}.json -o old.mlir", f"{x}.json") for x in UNREADABLE],
    ("qopt-quantize good.onnx --calibration nan.npz -o old.mlir", "'x'.*NaN.*sample 4"),
    ("qopt-quantize good.onnx --calibration inf.npz -o old.mlir --table old.json", "'x'.*infinity"),
    ("qopt-quantize root.onnx --calibration good.npz -o new.mlir", "NaN.*root"),
    ("qopt-quantize good.mlir --scheme symmetric -o new.mlir", "already quantized"),
    ("qopt-quantize good.mlir --table good.json -o new.mlir", "already quantized"),
    ("qopt-quantize good.mlir --calibration good.npz --table new.json -o new.mlir", "--table"),
    (f"{QUANTIZE} -o new.mlir --external-data", "--external-data.*onnx"),
    (f"{QUANTIZE} -o orphan.onnx --external-data", "orphan.onnx.data.*another model"),
    (f"{QUANTIZE} -o new.onnx --scheme nested", "nested"),
    ("qopt-translate --export-onnx cut.mlir -o new.onnx", "cut.mlir"),
    ("qopt-run good.mlir --input good.npz --outputs x", "inside a quantized model"),
    ("qopt-quantize good.onnx -o old.mlir", "--calibration"),
    (QUANTIZE, " -o"),
    (f"{QUANTIZE} -o=", " -o"),
    (f"{QUANTIZE} -o new.txt", "new.txt"),
    (f"{QUANTIZE} -o nowhere/new.mlir", "nowhere/new.mlir"),
    (f"{QUANTIZE} -o folder.mlir", "folder.mlir"),
    (f"{QUANTIZE} -o old.mlir --report nowhere/new.json", "nowhere/new.json"),
    (f"{QUANTIZE} -o old.mlir --report notes.txt/new.json", "notes.txt/new.json"),
    (f"{QUANTIZE} -o old.mlir --table nowhere/new.json", "nowhere/new.json"),
    (f"{QUANTIZE} -o old.mlir --table new.json --report ./new.json", "new.json"),
    (f"{QUANTIZE} -o old.mlir --slice-step -1", "--slice-step"),
    ("qopt-quantize old.mlir --calibration good.npz -o ./old.mlir", "already uses"),
    ("qopt-run good.onnx --output old.npz", "--input"),
    ("qopt-run pairs.onnx --input good.npz --output old.npz", "flat_0.*multiple of 4"),
    (f"{RUN} --target abacus", "abacus"),
    (f"{RUN} --benchmark 0", "--benchmark"),
    (f"{RUN} --json old.json", "--benchmark"),
    (f"{RUN} --output old.npz --benchmark 1 --json nowhere/new.json", "nowhere/new.json"),
    (f"{RUN} --output notes.txt/new.npz --benchmark 1 --json old.json", "notes.txt/new.npz"),
    (f"{RUN} --output new.txt", "new.txt"),
    (f"{RUN} --output folder.npz", "folder.npz"),
    (f"{RUN} --output good.npz", "already uses"),
]


@pytest.mark.parametrize(("model", "data", "cause"), FOR_BOTH_TOOLS)
def test_both_tools_refuse(files, monkeypatch, model, data, cause):
    quantize = f"qopt-quantize {model} -o old.mlir --report new.json --calibration {data}"
    assert_refused(files, monkeypatch, quantize, cause)
    assert_refused(files, monkeypatch, f"qopt-run {model} --output old.npz --input {data}", cause)


@pytest.mark.parametrize(("command", "cause"), FOR_ONE_TOOL)
def test_one_tool_refuses(files, monkeypatch, command, cause):
    assert_refused(files, monkeypatch, command, cause)
