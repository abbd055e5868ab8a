"""Usage: seeds.py NAME FOLDER. Writes the files that NAME-fuzzer starts from."""

import io
import sys
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper


def arrays():
    for dtype in "bool", "int8", "uint16", "int32", "int64", "uint64", "f2", "f4", "f8":
        for shape in (), (4,), (2, 0), (2, 3, 2):
            yield np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def saved(save, *arguments, **named):
    save(file := io.BytesIO(), *arguments, **named)
    return file.getvalue()


def npy():
    for array in arrays():
        yield saved(np.save, array)
        yield saved(np.save, array.T.astype(array.dtype.newbyteorder()))
        yield saved(np.savez, array)
        yield saved(np.savez_compressed, x=array, labels=array)


def pb():
    for array in arrays():
        raw = numpy_helper.from_array(array)
        yield raw.SerializeToString()
        yield helper.make_tensor("x", raw.data_type, array.shape, array).SerializeToString()


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(globals()[name]()):
        (folder / f"seed-{index}").write_bytes(seed)
