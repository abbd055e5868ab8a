"""Quantizes float networks to int8, and runs them.

result = qopt.quantize("model.onnx", samples)
result.save("int8.onnx")
outputs = result.compile()(image)
"""

from . import _core, options
from ._compiled import CompiledModel, State, TensorInfo, load_library
from ._core import Error
from ._device import DeviceArray
from ._model import Model, QuantizedModel, Report, load, quantize

__version__: str = _core.version


class Warning(UserWarning):
    """What the tools print as a warning, such as a layer that got a slow kernel."""


__all__ = [
    "CompiledModel",
    "DeviceArray",
    "Error",
    "Model",
    "QuantizedModel",
    "Report",
    "State",
    "TensorInfo",
    "Warning",
    "load",
    "load_library",
    "options",
    "quantize",
]
