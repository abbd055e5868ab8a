"""Arrays in a GPU's memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import Array

# DLPack's numbers for NVIDIA's GPUs, and for their default stream.
CUDA = 2
DEFAULT_STREAM = 1


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == CUDA


def to_capsule(value: Any) -> Any:
    """Work on the default stream then waits until `value` is computed."""
    if hasattr(value, "detach"):  # PyTorch exports no tensor that needs a gradient.
        value = value.detach()
    return value.__dlpack__(stream=DEFAULT_STREAM)


class DeviceArray:
    """An output on the GPU. `torch.from_dlpack` shares it, and `np.asarray` copies it."""

    def __init__(self, buffer: _core.DeviceBuffer, dtype: str, shape: Sequence[int]) -> None:
        self._buffer = buffer
        self.dtype = np.dtype(dtype)
        self.shape = tuple(shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._buffer.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The values are complete, so no stream has to wait."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray can only be shared where it is")
        return self._buffer.export()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray must be copied to reach the host")
        array = np.empty(self.shape, self.dtype)
        self._buffer.copy_to(array)
        return np.asarray(array, dtype)
