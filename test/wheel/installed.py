"""The wheel, in a new virtual environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DIGITS = ROOT / "examples/digits"


def find_setting(name):
    if name not in os.environ:
        pytest.skip("scripts/test-wheel runs these tests")
    return Path(os.environ[name])


def execute(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """Commands run in its folder, which has the digits example, and see nothing of the checkout."""

    def __init__(self, folder, python, *packages, inherits=False):
        self.folder, self.prefix = folder, folder / "a venv"
        flags = ["--system-site-packages"] * inherits
        execute(python, "-m", "venv", "--without-pip", *flags, self.prefix)
        self.pip = sys.executable, "-m", "pip", "--python", self.prefix / "bin/python"
        execute(*self.pip, "install", "--no-compile", find_setting("QOPT_WHEEL"), *packages)
        (self.package,) = self.prefix.glob("lib/python3.??/site-packages/qopt")
        for file in *DIGITS.glob("*.npz"), DIGITS / "digits.onnx":
            (folder / file.name).write_bytes(file.read_bytes())
        self.variables = {
            "PATH": f"{self.prefix}/bin",
            "HOME": str(folder),
            "OMP_WAIT_POLICY": "passive",
            "OPENVINO_TELEMETRY_OPTOUT": "1",
        }

    def run(self, *command):
        return execute(*command, cwd=self.folder, env=self.variables)

    def python(self, code):
        return self.run("python", "-c", code)


MAIN_JOB = """
import numpy as np, qopt
result = qopt.quantize("digits.onnx", "calibration.npz")
test = np.load("test.npz")
result.save("int8.onnx")
result.save_library("libdigits.so")
for run in result.compile(threads=2), qopt.load_library("libdigits.so", threads=2):
    answers = [run(image[None])["logits"].argmax() for image in test["image"]]
    assert np.mean(answers == test["labels"]) > 0.97
try:
    qopt.load("test.npz")
    raise SystemExit("no error")
except qopt.Error:
    pass
"""

NEIGHBOURS = {
    "numpy": "import numpy; assert numpy.linalg.inv(numpy.eye(99)).trace() == 99",
    "onnx": "import onnx; onnx.checker.check_model('digits.onnx', full_check=True)",
    "onnxruntime": """
import numpy, onnxruntime
session = onnxruntime.InferenceSession("digits.onnx")
name = session.get_inputs()[0].name
session.run(None, {name: numpy.load("test.npz")[name][:1]})
""",
    "openvino": """
import openvino
openvino.Core().compile_model("digits.onnx", "CPU")
""",
    "torch": "import torch; assert (torch.ones(512, 512) @ torch.ones(512, 512)).max() == 512",
}
# As some packages do, which lets the first one's symbols replace those of all later ones.
GLOBALLY = "import os, sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"


def list_orders(*names):
    """The main job before and after the neighbours, with each at work again at the end."""
    others = "\n".join(NEIGHBOURS[name] for name in names)
    return {
        "qopt first": f"import qopt\n{MAIN_JOB}\n{others}\n{MAIN_JOB}",
        "qopt last": f"{others}\n{MAIN_JOB}\n{others}",
        "qopt first, globally": f"{GLOBALLY}\nimport qopt\n{others}\n{MAIN_JOB}",
        "qopt last, globally": f"{GLOBALLY}\n{others}\n{MAIN_JOB}\n{others}",
    }
