"""Files that released versions wrote must always open. Newer ones are refused."""

import json

import numpy as np
import pytest
from support import ROOT, assert_close, assert_equal, oracle, sqnr

KEPT = sorted((ROOT / "test/formats").glob("v*"))
V1 = ROOT / "test/formats/v1"
# A table and a checkpoint of each version. Release a0de372 wrote those of version 1, and the
# results that the models made from them give.
STORED = ROOT / "test/formats/calibration"
TUNING = "--finetune=lsq", "--finetune-steps=50", "--weight-bits=4", "--full-range-weights"


def assert_gives_the_kept_results(tools, model, folder):
    got = tools.run(model, folder / "samples.npz", "--target=llvm")
    assert_close(got, dict(np.load(folder / "results.npz")))
    assert sqnr(got, oracle(folder / "float.onnx", dict(np.load(folder / "samples.npz")))) > 25


@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc"])
@pytest.mark.parametrize("folder", KEPT, ids=lambda folder: folder.name)
def test_a_kept_model_opens(tools, folder, name):
    assert_gives_the_kept_results(tools, folder / name, folder)


@pytest.mark.parametrize("folder", KEPT, ids=lambda folder: folder.name)
def test_a_kept_table_serves_its_model(tools, folder):
    model, data = tools.path(".mlirbc"), dict(np.load(folder / "samples.npz"))
    source = folder / "float.onnx"
    tools.call("qopt-quantize", source, "--table", folder / "table.json", "-o", model)
    assert sqnr(tools.run(model, data), oracle(source, data)) > 25


def test_what_is_saved_carries_a_version(tools):
    table = tools.path(".json")
    for suffix in ".mlir", ".mlirbc":
        arguments = V1 / "float.onnx", V1 / "samples.npz", "--table", table
        saved, _ = tools.quantize(*arguments, suffix=suffix)
        assert b"#qnn.version<2>" in saved.read_bytes()
    assert json.loads(table.read_text())["format_version"] == 2


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("model.mlir", b"version<1>", b"version<7>"),
        ("model.mlirbc", b"version<1>", b"version<7>"),
        # The dialect's own section: its kind, its length, and the number 1 as a varint.
        ("model.mlirbc", b"\x07\x03\x03", b"\x07\x03\x0f"),
    ],
)
def test_a_newer_model_is_refused(tools, name, old, new):
    (path := tools.folder / name).write_bytes((V1 / name).read_bytes().replace(old, new, 1))
    assert "format version 7, but this qopt reads up to 2" in tools.refuse("qopt-run", path)


def test_a_newer_table_is_refused(tools):
    (table := tools.path(".json")).write_text('{"format_version": 7, "tensors": "anything"}')
    arguments = V1 / "float.onnx", "--table", table, "-o", tools.path(".mlir")
    assert "format version 7, but this qopt reads up to 2" in tools.refuse(
        "qopt-quantize", *arguments
    )


def test_a_checkpoint_with_the_former_name_of_an_upsample_resumes(tools):
    folder = ROOT / "test/formats/v2"
    (checkpoint := tools.path(".npz")).write_bytes(
        (folder / "upsample-checkpoint.npz").read_bytes()
    )
    flags = "--finetune=lsq", "--finetune-steps=2", "--weight-bits=4", f"--checkpoint={checkpoint}"
    _, report = tools.quantize(folder / "upsample.onnx", folder / "upsample-samples.npy", *flags)
    assert report["finetuning"]["resumed_blocks"] == report["finetuning"]["blocks"] > 0


def assert_gives(tools, model, results):
    got = tools.run(model, STORED / "samples.npz", "--target=llvm")
    assert_close(got, dict(np.load(STORED / results)))


@pytest.mark.parametrize("version", [1, 2])
def test_a_table_gives_the_released_results(tools, version):
    source, table = STORED / "float.onnx", STORED / f"table-{version}.json"
    model = tools.path(".mlirbc")
    tools.call("qopt-quantize", source, "--table", table, "--min-sqnr=0", "-o", model)
    assert_gives(tools, model, "table-results.npz")
    piped = tools.opt(tools.translate(source), "--qopt-prepare", f"--qopt-int8=table={table}")
    assert_gives(tools, piped, "table-results.npz")


@pytest.mark.parametrize("source", ["qnn", "linalg"])
def test_a_kept_table_serves_its_mlir_model(tools, source):
    model, data = tools.path(".mlirbc"), {"x": np.float32([[-1, 0.5], [1, 0.25]])}
    path = STORED / f"{source}.mlir"
    tools.call("qopt-quantize", path, "--table", STORED / f"{source}-table-2.json", "-o", model)
    (got,) = tools.run(model, data).values()
    np.testing.assert_allclose(got, data["x"] @ [[1, 2], [3, -4]], atol=0.1)


def test_a_table_of_version_1_is_converted_whole(tools):
    old, new = STORED / "table-1.json", tools.path(".json")
    flags = f"--merge-tables={old}", "--table", new, "-o", tools.path(".mlirbc")
    tools.call("qopt-quantize", STORED / "float.onnx", *flags)
    before, after = json.loads(old.read_text()), json.loads(new.read_text())
    assert (after["format_version"], after["samples"]) == (2, before["samples"])
    for part in "tensors", "channels", "distributions":
        before[part]["large"] = before[part].pop("resize")
        assert after[part] == before[part]


def test_tables_of_both_versions_merge(tools):
    tables = f"--merge-tables={STORED / 'table-1.json'},{STORED / 'table-2.json'}"
    flags = "--table", (merged := tools.path(".json")), "-o", tools.path(".mlirbc")
    tools.call("qopt-quantize", STORED / "float.onnx", tables, *flags)
    got, half = (json.loads(path.read_text()) for path in (merged, STORED / "table-2.json"))
    assert (got["samples"], got["tensors"]) == (2 * half["samples"], half["tensors"])


def test_a_table_of_version_1_is_refused_for_another_model(tools):
    arguments = V1 / "float.onnx", "--table", STORED / "table-1.json", "-o", tools.path(".mlir")
    assert "same model and weights" in tools.refuse("qopt-quantize", *arguments)


def test_a_rule_with_a_name_of_version_1(tools):
    def run(name):
        config = tools.configure(f'[[rules]]\ntensors = ["{name}"]\nactivation_bits = 4')
        model, _ = tools.quantize(STORED / "float.onnx", STORED / "samples.npz", config)
        return tools.run(model, STORED / "samples.npz")

    expected = run("large")
    assert_equal(run("resize"), expected)
    assert not np.array_equal(run("absent")["y"], expected["y"])


def copy_checkpoint(tools, version, **changes):
    """The arguments that resume from it. A change of None removes an array."""
    arrays = dict(np.load(STORED / f"checkpoint-{version}.npz")) | changes
    path = tools.save({key: value for key, value in arrays.items() if value is not None})
    return STORED / "float.onnx", STORED / "samples.npz", *TUNING, f"--checkpoint={path}"


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_gives_the_released_results(tools, version):
    model, report = tools.quantize(*copy_checkpoint(tools, version))
    assert report["finetuning"]["resumed_blocks"] == report["finetuning"]["blocks"] == 2
    assert_gives(tools, model, "checkpoint-results.npz")


@pytest.mark.parametrize("version", [1, 2])
def test_a_kept_checkpoint_is_refused_for_other_options(tools, version):
    model, data, *flags = copy_checkpoint(tools, version)
    flags = *flags, "--seed=1", "--min-sqnr=0", "-o", tools.path(".mlir")
    assert "other options" in tools.refuse("qopt-quantize", model, "--calibration", data, *flags)


@pytest.mark.parametrize(
    "change", [lambda w: None, lambda w: w[:1], lambda w: w[::-1]], ids=["absent", "shape", "order"]
)
def test_a_block_whose_values_do_not_fit_is_trained_again(tools, change):
    """As if a later compiler had given the last layer other weights."""
    weights = change(np.load(STORED / "checkpoint-2.npz")["y/weights"])
    model, report = tools.quantize(*copy_checkpoint(tools, 2, **{"y/weights": weights}))
    assert report["finetuning"]["resumed_blocks"] == 1
    got = tools.run(model, STORED / "samples.npz")
    assert sqnr(got, dict(np.load(STORED / "checkpoint-results.npz"))) > 20


def test_a_newer_checkpoint_is_refused(tools):
    model, data, *flags = copy_checkpoint(tools, 2, progress=np.int64([7, 0, 0, 0]))
    error = tools.refuse(
        "qopt-quantize", model, "--calibration", data, *flags, "-o", tools.path(".mlir")
    )
    assert "format version 7, but this qopt reads up to 2" in error
