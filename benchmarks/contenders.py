"""What is compared: each contender is a command that quantizes and one that runs."""

import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parent / "build/bin"

Command = tuple[object, ...]
QOPT_QUANTIZE = (TOOLS / "qopt-quantize", "--min-sqnr=0")  # All in int8, as the peers are.
ONNX_RUNTIME = (sys.executable, HERE / "peer_onnxruntime.py")
OPENVINO = (sys.executable, HERE / "peer_openvino.py")


@dataclass(frozen=True)
class Contender:
    title: str
    run: Command
    quantize: Command = ()  # Empty for one that runs the float model as it is.
    suffix: str = ".onnx"
    needs_dense_layers: bool = False


CONTENDERS = {
    "ort-float": Contender("ONNX Runtime float", (*ONNX_RUNTIME, "run")),
    "qopt": Contender("qopt int8", (TOOLS / "qopt-run",), QOPT_QUANTIZE, ".mlirbc"),
    "qopt-default": Contender(
        "qopt, default goal", (TOOLS / "qopt-run",), (TOOLS / "qopt-quantize",), ".mlirbc"
    ),
    "qopt-default-ort": Contender(
        "qopt's default ONNX in ONNX Runtime", (*ONNX_RUNTIME, "run"), (TOOLS / "qopt-quantize",)
    ),
    "qopt-float": Contender("qopt float", (TOOLS / "qopt-run",)),
    "qopt-llvm": Contender(
        "qopt int8, llvm target", (TOOLS / "qopt-run", "--target", "llvm"), QOPT_QUANTIZE, ".mlirbc"
    ),
    "qopt-thorough": Contender(
        "qopt int8, thorough",
        (TOOLS / "qopt-run",),
        (*QOPT_QUANTIZE, "--effort", "thorough"),
        ".mlirbc",
    ),
    "qopt-integer": Contender(
        "qopt integer-only", (TOOLS / "qopt-run",), (*QOPT_QUANTIZE, "--integer-only"), ".mlirbc"
    ),
    "qopt-integer32": Contender(
        "qopt integer-only, 32-bit products",
        (TOOLS / "qopt-run",),
        (*QOPT_QUANTIZE, "--config", HERE / "integer32.toml"),
        ".mlirbc",
    ),
    "qopt-ort": Contender("qopt's ONNX in ONNX Runtime", (*ONNX_RUNTIME, "run"), QOPT_QUANTIZE),
    "qopt-openvino": Contender("qopt's ONNX in OpenVINO", (*OPENVINO, "run"), QOPT_QUANTIZE),
    "ort": Contender("ONNX Runtime int8", (*ONNX_RUNTIME, "run"), (*ONNX_RUNTIME, "quantize")),
    **{
        f"ort-{method.lower()}": Contender(
            f"ONNX Runtime int8, {method.lower()}",
            (*ONNX_RUNTIME, "run"),
            (*ONNX_RUNTIME, "quantize", "--method", method),
        )
        for method in ("Percentile", "Entropy")
    },
    # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights can saturate.
    "ort-reduced": Contender(
        "ONNX Runtime int8, reduce_range",
        (*ONNX_RUNTIME, "run"),
        (*ONNX_RUNTIME, "quantize", "--reduce-range"),
    ),
    # ONNX Runtime's manual recommends dynamic ranges for transformers, and static ones for CNNs.
    "ort-dynamic": Contender(
        "ONNX Runtime dynamic int8, reduce_range",
        (*ONNX_RUNTIME, "run"),
        (*ONNX_RUNTIME, "quantize", "--dynamic", "--reduce-range"),
        needs_dense_layers=True,
    ),
    "openvino": Contender("OpenVINO int8", (*OPENVINO, "run"), (*OPENVINO, "quantize"), ".xml"),
}
REFERENCE = "ort-float"
SUBJECT = "qopt"
