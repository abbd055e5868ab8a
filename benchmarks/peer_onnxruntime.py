"""ONNX Runtime's static quantizer and CPU engine, set up as they perform best on x86."""

import os
from pathlib import Path

import peer_cli
from peer_cli import Infer, Tensors


class CalibrationReader:
    def __init__(self, samples: list[Tensors]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self.samples, None)


def quantize(model: Path, samples: list[Tensors], output: Path, reduce_range: bool) -> None:
    from onnxruntime import quantization

    prepared = output.with_suffix(".prepared.onnx")
    quantization.quant_pre_process(model, prepared)
    quantization.quantize_static(
        prepared,
        output,
        CalibrationReader(samples),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        reduce_range=reduce_range,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        calibrate_method=quantization.CalibrationMethod.MinMax,
    )


def load(model: Path, threads: int) -> Infer:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    peer_cli.main(quantize, load)
