"""Times one compilation for open shapes against a compilation for each shape."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from in_process import qopt, time_against_first
from ladder import CALIBRATION_SAMPLES, save_first
from report import table

Shape = tuple[int, ...]


def open_axes(source: Path, shapes: list[Shape], target: Path) -> Path:
    """Only the axes in which `shapes` differ stay open, in all inputs."""
    model = onnx.load(source)
    for port in model.graph.input:
        dims = port.type.tensor_type.shape.dim
        for axis, (dim, sizes) in enumerate(zip(dims, zip(*shapes, strict=True), strict=True)):
            if len(set(sizes)) > 1:
                dim.dim_param = f"axis{axis}"
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    onnx.save(model, target)
    return target


def compare(path: Path, samples: Path, shapes: list[Shape], threads: int) -> list[list[str]]:
    largest = "x".join(f"{min(sizes)}..{max(sizes)}" for sizes in zip(*shapes, strict=True))
    qopt.load(path).save_library(library := path.with_suffix(".so"), shape={"*": largest})
    once, rows = qopt.load_library(library, threads=threads), []
    for shape in shapes:
        with np.load(samples) as data:
            feed = {name: np.resize(data[name], shape) for name in data.files}
        fixed = qopt.load(path, shape={"*": shape}).compile(threads=threads)
        fixed_ms, (ratio,) = time_against_first([partial(form, feed) for form in (fixed, once)])
        rows.append(["x".join(map(str, shape)), f"{fixed_ms:.2f} ms", f"{ratio:.2f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file whose inputs all have one shape")
    parser.add_argument("samples", type=Path, help="an .npz file to calibrate on")
    parser.add_argument("shapes", nargs="+", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        samples = save_first(given.samples, CALIBRATION_SAMPLES, scratch / "samples.npz")
        source = open_axes(given.model, given.shapes, scratch / "open.onnx")
        qopt.quantize(source, samples, min_sqnr=0).save(path := scratch / "int8.mlirbc")
        rows = compare(path, samples, given.shapes, given.threads)
    print(table(["Shape", "Fixed", "Open, as a multiple"], rows))


if __name__ == "__main__":
    main()
