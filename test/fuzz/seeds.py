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


def onnx():
    sys.path.append(str(Path(__file__).parents[1] / "e2e"))
    from onnx_terms import build_untyped
    from operator_cases import IMAGE, OPERATORS, old_forms
    from quantized_cases import QUANTIZED

    cases = [(*case, 21) for case in [*OPERATORS.values(), *QUANTIZED.values()]]
    cases += [(IMAGE, old_forms(opset), opset) for opset in (7, 9, 11, 23)]
    for shape, terms, opset in cases:
        for term in terms:
            for declared in shape, ("N", *shape[1:-1], None):
                yield build_untyped(declared, [term], opset).SerializeToString()


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(globals()[name]()):
        (folder / f"seed-{index}").write_bytes(seed)
