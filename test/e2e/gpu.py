"""Runs the tools on the emulated GPU, and reads what it saw."""

import re
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from support import execute, read_build_setting

PTXAS = shutil.which("ptxas", path=Path(read_build_setting("CMAKE_COMMAND")).parent) or "ptxas"


@dataclass
class Log:
    lines: list[str]

    @property
    def kernels(self):
        """How many of each kind ran, such as "rows" or "conv_128x64"."""
        names = [line.split()[1] for line in self.lines if line.startswith("kernel ")]
        return Counter(name.rpartition("_")[0] for name in names)

    @property
    def has_leaks(self):
        return self.lines[-1] != "leaked: 0 objects, 0 bytes"


def start_logged(tools, *arguments, **settings):
    """Runs qopt-run. `settings` are the mock driver's, such as `capability=80`."""
    settings["log"] = log = tools.path(".log")
    env = {f"QOPT_MOCK_{name.upper()}": str(value) for name, value in settings.items()}
    return tools.start("qopt-run", *arguments, env=env), Log(log.read_text().splitlines())


def run_logged(tools, model, data, *flags, **settings):
    """The outputs and the log of a run that has no warning, leak or bank conflict."""
    output = tools.path(".npz")
    arguments = tools.save(model), "--input", tools.save(data), "--output", output, *flags
    done, log = start_logged(tools, *arguments, **settings)
    assert (done.returncode, done.stderr) == (0, "")
    assert "bank conflicts: 0" in log.lines and not log.has_leaks
    return dict(np.load(output)), log


def compile_ptx(tools, model, arch, *flags):
    path = tools.path(".ptx")
    flags = "--target=cuda", f"--gpu-arch={arch}", *flags
    tools.call("qopt-compile", tools.save(model), "-o", path, *flags)
    return path


def assert_assembles(path):
    """With no kernel that spills, or that keeps anything on a stack."""
    text = path.read_text()
    arch = re.search(r"\.target (\w+)", text)[1]
    execute(
        *[PTXAS, f"-arch={arch}", path, "-o", path.with_suffix(".cubin")],
        *["--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"],
    )


def fit_tf32(model, data):
    """Both with their floats cut to 11 bits, so that tensor cores multiply them exactly."""

    def cut(array):
        return (array.view(np.uint32) >> 13 << 13).view(np.float32)

    for tensor in model.graph.initializer:
        if tensor.data_type == tensor.FLOAT:
            values = cut(onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(values), tensor.name))
    return model, {name: cut(array) for name, array in data.items()}
