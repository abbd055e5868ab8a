"""No pass goes without a lit test."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_pass_is_in_a_run_line():
    declarations = "".join(path.read_text() for path in ROOT.glob("passes/*/Passes.td"))
    passes = re.findall(r'^def \w+\s*:\s*\w*Pass<\s*"([\w-]+)"', declarations, re.M)
    assert len(passes) == len(re.findall(r"^def \w+Pass\b", declarations, re.M)) > 0
    tests = "".join(path.read_text() for path in ROOT.glob("test/passes/**/*.mlir"))
    commands = " ".join(re.findall(r"^// RUN:(.*)", tests, re.M))
    assert set(passes) - set(re.findall(r"qopt-[\w-]+", commands)) == set()
