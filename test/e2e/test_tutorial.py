"""Runs the commands of docs/tutorial.md, and compares their output with its listings."""

import os
import re
import sys
from pathlib import Path

import pytest
from support import BIN, ROOT, execute

ELLIPSIS = "..."


def is_excerpt(listing, output):
    """Indentation is ignored. An ellipsis stands for part of a line or, alone, for whole lines."""
    pattern = "".join(
        r"(?:.*\n)+?"
        if line.strip() == ELLIPSIS
        else " *" + ".*".join(map(re.escape, line.strip().split(ELLIPSIS))) + r"\n"
        for line in listing.splitlines()
    )
    return re.search("^" + pattern, output, re.M) is not None


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("a = 1\nb = 2", True),
        ("a ... 1\n...\nc = 3", True),
        ("a = 1\nc = 3", False),
        ("a ... 2", False),
        ("b =", False),
        ("c = 3\n...\na = 1", False),
    ],
)
def test_only_an_ellipsis_hides_text(listing, expected):
    assert is_excerpt(listing, "  a = 1\n  b = 2\n  c = 3\n") == expected


def test_listings_match_the_commands(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    path = os.pathsep.join([str(BIN), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path}
    checked = []
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.M | re.S):
        if language == "sh":
            command = text
            output = execute("bash", "-euo", "pipefail", "-c", command, cwd=tmp_path, env=env)
        else:
            assert is_excerpt(text, output), f"{command}now prints:\n{output}"
            checked.append(command)

    passes = ["separate-bias", "separate-pad", "slice-channel", "fuse-constant", "quantize"]
    passes += ["insert-requantize", "insert-clip", "lower-to-linalg"]
    for name in passes:
        assert any(f"--qopt-{name}" in command for command in checked), name
