"""The lint step's check of includes, on small trees of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_layers.py"


def check(root, includes):
    for path, included in includes.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f'// A file.\n#include "{included}"\n')
    command = [sys.executable, SCRIPT, *includes]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)


def test_includes_may_go_down_and_sideways(tmp_path):
    includes = {
        "lib/report/A.cpp": "lib/tuning/B.h",
        "lib/tuning/B.h": "passes/Pipelines.h",
        "passes/cpu/kernels/C.h": "passes/cpu/Isa.h",
    }
    assert check(tmp_path, includes).returncode == 0


@pytest.mark.parametrize(
    ("includes", "message"),
    [
        ({"passes/lower/A.h": "lib/onnx/B.h"}, "A.h:2: passes/lower may not include lib/onnx"),
        ({"passes/gpu/A.h": "passes/cpu/kernels/B.h"}, "passes/gpu may not include passes/cpu"),
        ({"lib/aot/A.h": "lib/report/B.h", "lib/report/B.h": "lib/aot/A.h"}, "form a cycle"),
        ({"lib/new/A.h": "lib/data/B.h"}, "lib/new is in no layer"),
    ],
)
def test_other_includes_fail(tmp_path, includes, message):
    result = check(tmp_path, includes)
    assert result.returncode == 1
    assert message in result.stderr
