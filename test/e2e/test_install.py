"""The installed tree and CPack's archive, moved elsewhere, and the examples built on them."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from small_networks import encoder
from support import BUILD, DIGITS, ROOT, execute, oracle, read_build_setting

CMAKE = read_build_setting("CMAKE_COMMAND")
# Nothing of the build or of the environment is on any search path.
BARE = {"PATH": os.defpath, "OMP_WAIT_POLICY": "passive", "QOPT_CACHE_MB": "0"}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    execute(CMAKE, "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def list_files(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())


def build_example(name, tree, folder):
    """From a copy, so that it finds no header of the checkout."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    settings = "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CMAKE_MAKE_PROGRAM"
    execute(
        *[CMAKE, "-S", folder / "examples" / name, "-B", folder / "built"],
        *["-G", read_build_setting("CMAKE_GENERATOR"), f"-DCMAKE_PREFIX_PATH={tree}"],
        *[f"-D{setting}={read_build_setting(setting)}" for setting in settings],
    )
    execute(CMAKE, "--build", folder / "built")
    return folder / "built"


def assert_does_the_main_job(tree, folder):
    for tool, *arguments in [
        (
            "quantize",
            DIGITS / "digits.onnx",
            "--calibration",
            DIGITS / "calibration.npz",
            "-o=q.mlirbc",
        ),
        ("compile", "q.mlirbc", "-o=q.so"),
        ("run", "q.so", "--input", DIGITS / "test.npz", "--output=logits.npz"),
    ]:
        execute(tree / f"bin/qopt-{tool}", *arguments, cwd=folder, env=BARE)
    answers = np.load(folder / "logits.npz")["logits"].argmax(axis=1)
    assert np.mean(answers == np.load(DIGITS / "test.npz")["labels"]) > 0.97


def test_no_installed_file_can_reach_the_build(tree):
    """None holds its path, or that of the first prefix."""
    paths = re.compile(b"|".join(re.escape(bytes(p)) for p in (BUILD, tree.with_name("first"))))
    assert [file for file in list_files(tree) if paths.search((tree / file).read_bytes())] == []


def test_no_library_is_loaded_from_the_current_directory(tree, tmp_path):
    (tmp_path / "libm.so.6").write_text("not a library")
    for tool in (*BUILD.glob("bin/qopt*"), *tree.glob("bin/*")):
        assert "libm.so.6 => /" in execute("ldd", tool, cwd=tmp_path, env=BARE), tool


def test_the_tools_work(tree, tmp_path):
    assert_does_the_main_job(tree, tmp_path)


def test_the_archive_holds_the_same_tree(tree, tmp_path):
    execute(Path(CMAKE).with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (archive,) = tmp_path.glob("qopt-*.tar.gz")
    shutil.unpack_archive(archive, tmp_path / "unpacked")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    assert list_files(unpacked) == list_files(tree)
    assert_does_the_main_job(unpacked, tmp_path)


def assert_compares_sentences(program, tools):
    words = ["[CLS]", "[SEP]", "the", "cat", "##s", "sleep", "."]
    (vocabulary := tools.path(".txt")).write_text("".join(f"{word}\n" for word in words))
    lines = {"The cats sleep.": [0, 2, 3, 4, 5, 6, 1], "cat": [0, 3, 1], "sleeps": [0, 5, 4, 1]}
    library = tools.compile(encoder(), "--shape=*=1x2..64")
    printed = execute(program, library, vocabulary, input="\n".join(lines), env=BARE).splitlines()
    means = [
        oracle(encoder(), {X: np.int64([ids]), "mask": np.ones((1, len(ids)), np.int64)})[
            "states_0"
        ][0].mean(0)
        for ids in lines.values()
    ]
    for line, ids, mean in zip(printed, lines.values(), means, strict=True):
        cosine = mean @ means[0] / np.linalg.norm(mean) / np.linalg.norm(means[0])
        assert list(map(float, line.split()[:2])) == pytest.approx([cosine, len(ids)], abs=0.006)


def test_the_c_example(tree, tmp_path, tools):
    program = build_example("c", tree, tmp_path) / "classify"
    assert_compares_sentences(program.with_name("sentences"), tools)
    assert execute(program, env=BARE) == "The picture shows a 2.\n"
    assert not re.search("LLVM|MLIR|protobuf", execute("ldd", program))

    # With its dependencies, the runtime takes nothing from the environment.
    for component in "runtime", "runtime-dependencies":
        execute(CMAKE, "--install", BUILD, "--prefix", tmp_path / "app", "--component", component)
    for library in "libqopt_runtime.so.1", "libqopt_onednn.so":
        needed = re.findall(r"=> (.+) \(", execute("ldd", tmp_path / "app/lib" / library, env=BARE))
        assert any(path.startswith(str(tmp_path)) for path in needed)
        assert all(path.startswith((str(tmp_path), "/lib", "/usr/lib")) for path in needed), needed


def test_the_python_example(tree, tmp_path):
    script, saved = ROOT / "examples/python/quantize_digits.py", tmp_path / "int8.onnx"
    printed = execute(
        sys.executable, "-B", script, saved, env={**BARE, "PYTHONPATH": tree / "python"}
    )
    before, after = map(float, re.findall(r"accuracy: +([\d.]+)%", printed))
    assert after > before - 1 > 96
    assert saved.exists()


def test_the_out_of_tree_example(tree, tmp_path):
    program = build_example("out-of-tree", tree, tmp_path) / "relu6-opt"
    imported = execute(tree / "bin/qopt-translate", "--import-onnx", DIGITS / "digits.onnx")
    bounded = execute(program, "--bound-relu", "--qopt-prepare", input=imported)
    assert (imported.count("qnn.relu"), bounded.count("qnn.relu")) == (4, 0)
    assert len(re.findall(r"qnn.clip .* max 6.0+e\+00 \{qnn.name", bounded)) == 4
    assert "qnn.batch_norm" not in bounded


def test_the_observer_example(tree, tools):
    plugin = f"--load-plugin={build_example('observer', tree, tools.folder) / 'libtypical-peak.so'}"
    model, rows = tools.save(build_model(["N", 4], [op("MatMul", X, noise(4, 4))])), noise(9, 4)
    flags = "--observer=typical-peak", "--table", tools.path(".json")
    path, report = tools.quantize(model, {X: rows}, plugin, *flags)
    width = np.median(rows.max(axis=1)) - np.median(rows.min(axis=1))
    assert report["tensors"][0]["scale"] == pytest.approx(width / 255)

    # The table keeps what the observer chose.
    tools.call("qopt-quantize", model, *flags, "-o", again := tools.path(".mlirbc"))
    assert again.read_bytes() == path.read_bytes()

    arguments = model, "--calibration", tools.save({X: rows}), "-o", tools.path(".mlirbc")
    for wrong, cause in [
        (["--observer=typical-peak"], "give its library with --load-plugin"),
        (["--observer=other", plugin], "the plugins have typical-peak"),
        ([f"--load-plugin={model}"], "cannot load the plugin"),
        ([f"--load-plugin={tree}/lib/libqopt_runtime.so"], "does not define"),
    ]:
        assert cause in tools.refuse("qopt-quantize", *arguments, *wrong)
