"""NNCF's post-training quantizer, and OpenVINO's CPU engine in latency mode."""

import os
from pathlib import Path

import peer_cli
from peer_cli import Infer, Recipe, Shapes, Tensors

# Both packages report usage as soon as they are imported, so the functions import them later.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")


def quantize(model: Path, samples: list[Tensors], output: Path, recipe: Recipe) -> None:
    import nncf
    import openvino

    if recipe.dynamic:
        raise ValueError("NNCF has no dynamic quantization")
    overflow_fix = nncf.OverflowFix.ENABLE if recipe.reduce_range else None
    quantized = nncf.quantize(
        openvino.Core().read_model(model),
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if recipe.transformer else None,
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=overflow_fix),
    )
    openvino.save_model(quantized, output, compress_to_fp16=False)


def load(model: Path, threads: int, shapes: Shapes) -> Infer:
    import openvino

    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    core = openvino.Core()
    network = core.read_model(model)
    if network.is_dynamic():
        network.reshape(shapes)
    compiled = core.compile_model(network, "CPU", config)
    request = compiled.create_infer_request()
    names = [output.any_name for output in compiled.outputs]
    return lambda feed: dict(
        zip(names, request.infer(feed, share_inputs=True).to_tuple(), strict=True)
    )


if __name__ == "__main__":
    peer_cli.main(quantize, load)
