"""Runs exported models in other runtimes, as their users do."""

import os
import re
import sys

import numpy as np
import onnxruntime
from processors import limit_to
from support import execute

# OpenVINO reports usage as soon as it is imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino


def in_onnx_runtime(path, inputs):
    """The outputs by name, with all of the default graph rewrites."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def in_openvino(path, inputs, kernel=".*"):
    """The outputs by name. Floats are f32, although some processors default to bf16.

    Every int8 layer must run on an implementation with the pattern `kernel`.
    """
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(path, "CPU", config)
    results = compiled(inputs)
    for node in compiled.get_runtime_model().get_ops():
        kind, name = (node.rt_info[key].astype(str) for key in ("layerType", "primitiveType"))
        if re.search("Convolution|FullyConnected|MatMul", kind, re.I) and name.endswith("8"):
            assert re.fullmatch(kernel, name), name
    return {name: results[port] for port in compiled.outputs for name in port.names}


def in_openvino_without_vnni(path, inputs_path):
    """The same, in a process of its own, since the limit is read only once.

    Only part of OpenVINO obeys it, so dense layers with uint8 weights fail under it.
    """
    outputs = path.with_suffix(".outputs.npz")
    limited = os.environ | limit_to("AVX2")
    execute(sys.executable, __file__, path, inputs_path, outputs, env=limited)
    return dict(np.load(outputs))


RUNTIMES = {"onnxruntime": in_onnx_runtime, "openvino": in_openvino}

if __name__ == "__main__":
    no_vnni = "(?!.*(avx512|amx|vnni)).*"
    np.savez(sys.argv[3], **in_openvino(sys.argv[1], dict(np.load(sys.argv[2])), no_vnni))
