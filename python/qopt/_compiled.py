"""A model as machine code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Array, by_name, by_position, to_array
from ._device import DeviceArray, is_on_gpu, to_capsule
from ._encode import encode
from .options import RunOptions

Shapes = tuple[tuple[int, ...], ...]
# Shapes that no earlier code can take get their own, with packed weights of its own.
KEPT_CODES = 8


class TensorInfo(NamedTuple):
    """An input or output. A size is None where the model leaves it open."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


def describe(specs: Iterable[tuple[str, str, Sequence[int]]]) -> list[TensorInfo]:
    return [
        TensorInfo(name, np.dtype(dtype), tuple(None if size < 0 else size for size in shape))
        for name, dtype, shape in specs
    ]


def _keep(_name: str, value: Any) -> Any:
    return value


class _Code:
    """For all the shapes that one compilation can take."""

    def __init__(self, compiled: _core.Compiled) -> None:
        self.compiled = compiled
        self._outputs = compiled.outputs

    def run(self, plan: _core.Plan, inputs: list[Array]) -> dict[str, Array]:
        if self.compiled.has_stages:
            results = self.compiled.run_in_stages(plan, inputs)
            return {
                name: np.frombuffer(data, dtype).reshape(shape)
                for (name, dtype, _), (data, shape) in zip(self._outputs, results, strict=True)
            }
        outputs = {
            name: np.empty(shape, dtype)
            for (name, dtype, _), shape in zip(self._outputs, plan.output_shapes, strict=True)
        }
        self.compiled.run(plan, inputs, list(outputs.values()))
        return outputs

    def run_on_device(self, plan: _core.Plan, inputs: list[Any]) -> dict[str, DeviceArray]:
        buffers = self.compiled.run_on_device(plan, [to_capsule(value) for value in inputs])
        return {
            name: DeviceArray(buffer, dtype, shape)
            for (name, dtype, _), shape, buffer in zip(
                self._outputs, plan.output_shapes, buffers, strict=True
            )
        }


class CompiledModel:
    """Call it with the inputs: in order, by keyword, or as one dict. Threads can share it."""

    def __init__(
        self,
        signature: _core.Model | _core.Compiled,
        compile_for: Callable[[Shapes], _core.Compiled],
        uses_gpu: bool,
    ) -> None:
        self.inputs = describe(signature.inputs)
        self.outputs = describe(signature.outputs)
        self._names = [info.name for info in self.inputs]
        self._compile_for = compile_for
        self._uses_gpu = uses_gpu
        # The latest used is first. It is replaced whole, so threads need no lock.
        self._codes: tuple[_Code, ...] = ()
        if not any(None in info.shape for info in self.inputs):
            self._prepare(tuple(tuple(shape) for _, _, shape in signature.inputs))

    def _prepare(self, shapes: Shapes) -> tuple[_Code, _core.Plan]:
        for code in self._codes:
            if plan := code.compiled.plan(shapes, False):
                break
        else:
            code = _Code(self._compile_for(shapes))
            plan = code.compiled.plan(shapes, True)
            assert plan
        others = [other for other in self._codes if other is not code]
        self._codes = (code, *others[: KEPT_CODES - 1])
        return code, plan

    def __call__(
        self, /, *arrays: ArrayLike | Mapping[str, ArrayLike], **named: ArrayLike
    ) -> dict[str, Any]:
        """Returns new arrays, by name. The GIL is released while it computes.

        If the model and all inputs are on a GPU, so are the outputs: each is a `DeviceArray`.
        """
        if arrays and named:
            raise TypeError("give the inputs either all in order or all by name")
        given = arrays[0] if len(arrays) == 1 and isinstance(arrays[0], Mapping) else named or None
        values = (
            by_position(self._names, arrays, _keep)
            if given is None
            else by_name(self._names, given, _keep)
        )
        if self._uses_gpu and values and all(map(is_on_gpu, values)):
            code, plan = self._prepare(tuple(tuple(value.shape) for value in values))
            return code.run_on_device(plan, values)
        inputs = list(map(to_array, self._names, values))
        code, plan = self._prepare(tuple(array.shape for array in inputs))
        return code.run(plan, inputs)


def load_library(path: str | PathLike[str], **options: Unpack[RunOptions]) -> CompiledModel:
    """Opens a library that qopt-compile or `Model.save_library` wrote."""
    compiled = _core.load_library(path, encode(options))
    return CompiledModel(compiled, lambda _: compiled, compiled.is_on_gpu)
