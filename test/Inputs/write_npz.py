"""Usage: write_npz.py FILE.npz NAME=SHAPE:VALUES...

Writes float32 arrays, for example x=2x2:1,2,3,4.
"""

import sys

import numpy as np


def main(path: str, *specs: str) -> None:
    arrays = {}
    for spec in specs:
        name, array = spec.split("=")
        shape, values = array.split(":")
        sizes = [int(size) for size in shape.split("x")]
        arrays[name] = np.array(values.split(","), np.float32).reshape(sizes)
    np.savez(path, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
