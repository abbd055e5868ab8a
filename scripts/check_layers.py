"""Fails on an #include that runs against the layers of docs/architecture.md.

Usage: check_layers.py FILE...   with paths relative to the working folder, the checkout's root.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A folder may include its own layer and those below it.
LAYERS = [
    ["dialects/*", "lib/calibration", "lib/data", "lib/jit", "lib/runtime"],
    ["passes", "passes/*"],
    ["lib/execution", "lib/onnx"],
    ["lib/aot", "lib/finetune", "lib/report", "lib/tuning"],
    ["lib/driver"],
    ["include/qopt", "python/*", "tools/*"],
]
# What the two targets share belongs in passes/codegen.
APART = {"passes/cpu", "passes/gpu"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]((?:dialects|lib|passes|python|tools)/[^">]+)[">]')


def find_folder(path: str) -> str:
    return "/".join(Path(path).parent.parts[:2])


def find_layer(folder: str) -> int | None:
    for layer, patterns in enumerate(LAYERS):
        if folder in patterns or f"{Path(folder).parent}/*" in patterns:
            return layer
    return None


def find_faults(paths: list[str]) -> Iterator[str]:
    needs: dict[str, dict[str, str]] = {}
    for path in paths:
        folder = find_folder(path)
        layer = find_layer(folder)
        if layer is None:
            yield f"{path}: {folder} is in no layer"
            continue
        for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines(), 1):
            include = INCLUDE.match(line)
            if not include or (other := find_folder(include[1])) == folder:
                continue
            place = f"{path}:{number}"
            if (find_layer(other) or 0) > layer or {folder, other} == APART:
                yield f"{place}: {folder} may not include {other}"
            else:
                needs.setdefault(folder, {}).setdefault(other, place)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        yield f"{needs[cycle[0]][cycle[1]]}: includes form a cycle: {' -> '.join(cycle)}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(sys.argv[1:])) or 0)
