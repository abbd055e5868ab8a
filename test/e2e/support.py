"""Runs the tools as a user would, with ONNX Runtime as the oracle."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("QOPT_BIN", ROOT / "build/bin"))
BUILD = BIN.parent
DIGITS = ROOT / "examples/digits"
NO_GOAL = "--min-sqnr=0"
TARGETS = ["onednn", "llvm", "cuda"]
# The programs that tests start find this driver first, which runs the kernels on the CPU.
os.environ["LD_LIBRARY_PATH"] = str(BUILD / "emulator")
# No test leaves files in the home folder, or finds those of another.
os.environ["QOPT_CACHE_MB"] = "0"
# QOPT_SEEDS=100:400 makes the random tests search further.
SEEDS = range(*map(int, os.environ.get("QOPT_SEEDS", "0:6").split(":")))


class Tools:
    """The tools, with a folder for their files.

    A model is a path, a ModelProto or MLIR text. Data is a path or a dict of arrays.
    """

    def __init__(self, folder):
        self.folder = folder
        self.count = 0

    def path(self, suffix):
        self.count += 1
        return self.folder / f"{self.count}{suffix}"

    def save(self, thing):
        if isinstance(thing, Path):
            return thing
        if isinstance(thing, onnx.ModelProto):
            onnx.save(thing, path := self.path(".onnx"))
        elif isinstance(thing, str):
            (path := self.path(".mlir")).write_text(thing)
        else:
            np.savez(path := self.path(".npz"), **thing)
        return path

    def configure(self, text):
        """The flag for a configuration file with this text."""
        (path := self.path(".toml")).write_text(text)
        return f"--config={path}"

    def start(self, tool, *arguments, env=None):
        return subprocess.run(
            [str(BIN / tool), *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, **(env or {})},
            timeout=300,
            check=False,
        )

    def call(self, tool, *arguments, env=None):
        """Runs a tool that must succeed."""
        done = self.start(tool, *arguments, env=env)
        assert done.returncode == 0, done.stderr
        return done

    def refuse(self, tool, *arguments):
        """Runs a tool that must fail with one line and no new file, and returns the line."""
        before = set(self.folder.rglob("*"))
        done = self.start(tool, *arguments)
        assert done.returncode == 1, done.stderr
        assert len(done.stderr.splitlines()) == 1, done.stderr
        assert set(self.folder.rglob("*")) == before
        return done.stderr

    def run(self, model, data, *flags, env=None):
        """The outputs of qopt-run, by name."""
        output = self.path(".npz")
        inputs = ["--input", self.save(data)] if data else []
        self.call("qopt-run", self.save(model), *inputs, "--output", output, *flags, env=env)
        return dict(np.load(output))

    def profile(self, model, data, *flags, env=None):
        """The profile that qopt-run saves, and its process."""
        path = self.path(".json")
        flags = "--profile", "--benchmark=1", "--json", path, *flags
        done = self.call("qopt-run", self.save(model), "--input", self.save(data), *flags, env=env)
        return json.loads(path.read_text())["profile"], done

    def quantize(self, model, data, *flags, suffix=".mlirbc", default_goal=False):
        """The quantized model's path, and its report. Without a goal, every layer is rounded."""
        if not default_goal and not any(str(flag).startswith("--min-sqnr") for flag in flags):
            flags = *flags, NO_GOAL
        output, report = self.path(suffix), self.path(".json")
        model, data = self.save(model), self.save(data)
        self.call(
            "qopt-quantize", model, "--calibration", data, "-o", output, "--report", report, *flags
        )
        return output, json.loads(report.read_text())

    def compile(self, model, *flags):
        """The path of the library that qopt-compile writes."""
        self.call("qopt-compile", self.save(model), "-o", library := self.path(".so"), *flags)
        return library

    def translate(self, model):
        """An ONNX model as MLIR text."""
        return self.call("qopt-translate", "--import-onnx", self.save(model)).stdout

    def export(self, model):
        """The path of the ONNX model that qopt-translate writes."""
        path = self.path(".onnx")
        self.call("qopt-translate", "--export-onnx", self.save(model), "-o", path)
        return path

    def opt(self, model, *flags):
        """MLIR text after qopt's passes."""
        return self.call("qopt", self.save(model), *flags).stdout


def read_build_setting(name):
    """An entry of the build's CMake cache, such as the path of its compiler."""
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def execute(*command, **options):
    """The output of any program, which must succeed."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def oracle(model, inputs):
    """ONNX Runtime's outputs, by name, with its graph rewrites off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_close(got, expected, rtol=1e-4, atol=1e-5):
    assert got.keys() == expected.keys()
    for name, want in expected.items():
        np.testing.assert_allclose(got[name], want, rtol=rtol, atol=atol, err_msg=name, strict=True)


def assert_close_in_tf32(got, expected):
    """For a layer on tensor cores: each of its two factors is rounded by up to 2^-11."""
    for name, want in expected.items():
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        assert_close({name: got[name]}, {name: want}, atol=2**-9 * scale)


def assert_equal(got, expected):
    assert_close(got, expected, rtol=0, atol=0)


def sqnr(got, expected):
    """The lowest signal-to-noise ratio of any output, in dB."""
    ratios = []
    for name, want in expected.items():
        assert got[name].shape == want.shape
        signal = want.astype(np.float64)
        ratios.append(np.sum(signal**2) / (np.sum((signal - got[name]) ** 2) + 1e-30))
    return 10 * np.log10(np.min(ratios))
