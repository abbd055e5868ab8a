"""ONNX Runtime's quantizers and CPU engine, set up as they perform best on x86."""

import math
import os
from pathlib import Path

import peer_cli
from peer_cli import Infer, Recipe, Shapes, Tensors

PER_CHANNEL_OPSET = 13

# By default it also quantizes Add and Where, whose ranges a mask's huge values would swamp.
TRANSFORMER_OPS = ["Conv", "Gather", "Gemm", "MatMul"]
# Rounding these results as well, outliers and all, costs much accuracy and saves no time.
FLOAT_RESULTS = ["Gemm", "MatMul"]
# ConvInteger, the dynamic form of Conv, is slow.
DYNAMIC_OPS = ["Attention", "EmbedLayerNormalization", "Gather", "MatMul"]


class CalibrationReader:
    def __init__(self, samples: list[Tensors]) -> None:
        self.samples, self.pending = samples, iter(samples)

    def __len__(self) -> int:
        return len(self.samples)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.pending = iter(self.samples[start_index:end_index])

    def get_next(self) -> Tensors | None:
        return next(self.pending, None)


def upgrade(model: Path, output: Path) -> Path:
    """The model in an opset that has per-channel weights."""
    import onnx

    network = onnx.load(model)
    if all(each.domain or each.version >= PER_CHANNEL_OPSET for each in network.opset_import):
        return model
    onnx.save(onnx.version_converter.convert_version(network, PER_CHANNEL_OPSET), output)
    return output


def quantize_static(model: Path, samples: list[Tensors], output: Path, recipe: Recipe) -> None:
    from onnxruntime import quantization

    prepared = output.with_suffix(".prepared.onnx")
    if recipe.transformer:
        # Symbolic shape inference gives up on the text models' open axes.
        quantization.quant_pre_process(upgrade(model, prepared), prepared, skip_symbolic_shape=True)
    else:
        quantization.quant_pre_process(model, prepared)
    float_results = FLOAT_RESULTS if recipe.transformer else []
    # Without a stride, the methods with histograms hold every tensor of every sample at once.
    stride = None if recipe.method == "MinMax" else math.gcd(len(samples), 10)
    quantization.quantize_static(
        prepared,
        output,
        CalibrationReader(samples),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=TRANSFORMER_OPS if recipe.transformer else None,
        per_channel=True,
        reduce_range=recipe.reduce_range,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        calibrate_method=quantization.CalibrationMethod[recipe.method],
        extra_options={
            "OpTypesToExcludeOutputQuantization": float_results,
            "CalibStridedMinMax": stride,
        },
    )


def quantize_dynamic(model: Path, samples: list[Tensors], output: Path, recipe: Recipe) -> None:
    import onnx
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    fused = output.with_suffix(".fused.onnx")
    family = "bert" if "input_ids" in samples[0] else "vit"
    optimizer.optimize_model(str(model), family, opt_level=0).save_model_to_file(str(fused))
    quantization.quantize_dynamic(
        fused,
        output,
        op_types_to_quantize=DYNAMIC_OPS,
        per_channel=True,
        reduce_range=recipe.reduce_range,
        # ONNX cannot infer the types that the fused operators give.
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def quantize(model: Path, samples: list[Tensors], output: Path, recipe: Recipe) -> None:
    (quantize_dynamic if recipe.dynamic else quantize_static)(model, samples, output, recipe)


def load(model: Path, threads: int, shapes: Shapes) -> Infer:
    """Ignores the shapes, since ONNX Runtime picks its kernels at run time."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model,
        options,
        ["CPUExecutionProvider"],
        # It turns most of ViT's int8 MatMuls into float Gemms, and gains nothing in float.
        disabled_optimizers=["MatMulAddFusion"],
    )
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    peer_cli.main(quantize, load)
