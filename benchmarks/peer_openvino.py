"""NNCF's post-training quantizer with its defaults, and OpenVINO's CPU engine in latency mode."""

import os
from pathlib import Path

import peer_cli
from peer_cli import Infer, Tensors

# Both packages report usage as soon as they are imported, so the functions import them later.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")


def quantize(model: Path, samples: list[Tensors], output: Path, reduce_range: bool) -> None:
    import nncf
    import openvino

    overflow_fix = nncf.OverflowFix.ENABLE if reduce_range else None
    quantized = nncf.quantize(
        openvino.Core().read_model(model),
        nncf.Dataset(samples),
        subset_size=len(samples),
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=overflow_fix),
    )
    openvino.save_model(quantized, output, compress_to_fp16=False)


def load(model: Path, threads: int) -> Infer:
    import openvino

    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    compiled = openvino.Core().compile_model(model, "CPU", config)
    request = compiled.create_infer_request()
    names = [output.any_name for output in compiled.outputs]
    return lambda feed: dict(
        zip(names, request.infer(feed, share_inputs=True).to_tuple(), strict=True)
    )


if __name__ == "__main__":
    peer_cli.main(quantize, load)
