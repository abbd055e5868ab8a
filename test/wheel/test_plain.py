"""With the system's Python, and packages from PyPI."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from installed import MAIN_JOB, ROOT, Environment, execute, find_setting, list_orders

# This version of the telemetry is known to obey the opt-out.
PACKAGES = "onnx", "onnxruntime", "openvino", "openvino-telemetry>=2026.5.1"
ORDERS = list_orders("numpy", "onnxruntime", "onnx", "openvino")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    system = Path("/usr/bin/python3")
    is_new = "import sys, venv; sys.exit(sys.version_info < (3, 11))"
    python = (
        system
        if system.exists() and not subprocess.call([system, "-c", is_new])
        else sys.executable
    )
    return Environment(tmp_path_factory.mktemp("plain"), python, *PACKAGES)


def test_it_is_small():
    assert find_setting("QOPT_WHEEL").stat().st_size <= 150e6


def test_the_tools_do_the_main_job(plain):
    plain.run("qopt-quantize", "digits.onnx", "--calibration=calibration.npz", "-o=q.onnx")
    plain.run("qopt-compile", "q.onnx", "-o=q.so")
    plain.run("qopt-run", "q.so", "--input=test.npz", "--output=logits.npz")
    answers = np.load(plain.folder / "logits.npz")["logits"].argmax(axis=1)
    assert np.mean(answers == np.load(plain.folder / "test.npz")["labels"]) > 0.97


def test_the_passes_and_the_other_targets_are_there(plain):
    plain.run("qopt-translate", "--import-onnx", "digits.onnx", "-o=float.mlir")
    assert "qnn.conv" in plain.run("qopt", "float.mlir", "--qopt-prepare", "--canonicalize")
    for flags in ["--target=cuda"], ["--target=llvm", "--cpu=neoverse-n1"]:
        plain.run("qopt-compile", "digits.onnx", "-o=other.so", *flags)


def test_nothing_of_the_checkout_is_mapped(plain):
    maps = plain.python(f"{MAIN_JOB}\nprint(open('/proc/self/maps').read())")
    if Path(plain.prefix, "bin/python").resolve().is_relative_to(ROOT):
        pytest.skip("the system has no Python 3.11")
    assert "libqopt_compiler.so" in maps
    assert str(ROOT) not in maps


def test_no_program_loads_a_library_of_the_checkout(plain):
    for file in *plain.package.glob("*.so"), *plain.package.glob("libexec/*"):
        found = re.findall(r"=> (.+) \(", execute("ldd", file))
        assert not [path for path in found if Path(path).resolve().is_relative_to(ROOT)]


@pytest.mark.parametrize("order", ORDERS)
def test_beside_its_neighbours(plain, order):
    plain.python(ORDERS[order])


def test_the_runtime_can_be_shipped_alone(plain, tmp_path):
    shutil.copytree(plain.package / "lib", shipped := tmp_path / "lib")
    # For a processor without AVX2, the layers are oneDNN's.
    plain.run("qopt-compile", "digits.onnx", "--cpu=x86-64", "-o=f.so")
    maps = plain.python(f"""
from ctypes import *
runtime, model, context = CDLL("{shipped}/libqopt_runtime.so.1"), c_void_p(), c_void_p()
assert runtime.qopt_model_load(b"f.so", byref(model)) == 0
assert runtime.qopt_context_create(model, 2, byref(context)) == 0
print(open("/proc/self/maps").read())
""")
    assert "dnnl" in maps
    assert str(plain.package) not in maps
    assert (plain.package / "include/qopt/runtime.h").exists()


def test_the_c_example_builds_against_the_package(plain, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    tools = Path(sys.executable).parent
    settings = {
        "PREFIX_PATH": plain.package,
        "C_COMPILER": tools / "clang",
        "MAKE_PROGRAM": tools / "ninja",
    }
    flags = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    execute(tools / "cmake", "-S", tmp_path / "examples/c", "-B", tmp_path, "-G", "Ninja", *flags)
    execute(tools / "cmake", "--build", tmp_path)
    assert plain.run(tmp_path / "classify") == "The picture shows a 2.\n"


def test_building_from_source_says_at_once_what_it_needs(plain, tmp_path):
    for folder in "packaging", "scripts":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (path := tmp_path / "bin").mkdir()
    for program in "bash", "cmp", "dirname":
        (path / program).symlink_to(shutil.which(program))
    command = *plain.pip, "install", tmp_path
    done = subprocess.run(command, env={"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "install a conda client" in done.stderr
