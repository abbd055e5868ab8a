"""Quantizes the digit classifier from Python, compares it with float, and saves it."""

import argparse
from pathlib import Path

import numpy as np

import qopt

DIGITS = Path(__file__).resolve().parents[1] / "digits"


def measure_accuracy(model: qopt.Model) -> float:
    test = np.load(DIGITS / "test.npz")
    classify = model.compile(threads=1)
    answers = [classify(image[None])["logits"].argmax() for image in test["image"]]
    return float(np.mean(answers == test["labels"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a .onnx, .mlirbc or .mlir file")
    output = parser.parse_args().output

    # Any iterable of samples or batches will do, such as a PyTorch DataLoader.
    batches = np.split(np.load(DIGITS / "calibration.npz")["image"], 10)
    result = qopt.quantize(DIGITS / "digits.onnx", batches)
    print(result.summary)
    print(f"float accuracy: {measure_accuracy(qopt.load(DIGITS / 'digits.onnx')):.2%}")
    print(f"int8 accuracy:  {measure_accuracy(result):.2%}")
    result.save(output)


if __name__ == "__main__":
    main()
