"""A model as machine code."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from os import PathLike
from threading import Lock
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Array, by_name, by_position, to_array
from ._device import DeviceArray, is_on_gpu, to_capsule
from ._encode import encode
from .options import RunOptions

Shapes = Sequence[Sequence[int]]
Specs = Sequence[tuple[str, str, Sequence[int]]]
# Shapes that no earlier code can take get their own, with packed weights of its own.
KEPT_CODES = 8


class TensorInfo(NamedTuple):
    """An input or output. A size is None where the model leaves it open."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


def describe(specs: Specs) -> list[TensorInfo]:
    return [
        TensorInfo(name, np.dtype(dtype), tuple(None if size < 0 else size for size in shape))
        for name, dtype, shape in specs
    ]


def _keep(_name: str, value: Any) -> Any:
    return value


def _find_named(arrays: Sequence[Any], named: Mapping[str, Any]) -> Mapping[str, Any] | None:
    if arrays and named:
        raise TypeError("give the inputs either all in order or all by name")
    return arrays[0] if len(arrays) == 1 and isinstance(arrays[0], Mapping) else named or None


def _list_inputs(names: list[str], arrays: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    given = _find_named(arrays, named)
    return by_position(names, arrays, _keep) if given is None else by_name(names, given, _keep)


class _Code:
    """For all the shapes that one compilation can take."""

    def __init__(self, compiled: _core.Compiled) -> None:
        self.compiled = compiled
        self._outputs = compiled.outputs

    def run(
        self, plan: _core.Plan, inputs: list[Array], caches: _core.Caches | None = None
    ) -> dict[str, Array]:
        if self.compiled.has_stages:
            results = self.compiled.run_in_stages(plan, inputs)
            return {
                name: np.frombuffer(data, dtype).reshape(shape)
                for (name, dtype, _), (data, shape) in zip(self._outputs, results, strict=True)
            }
        outputs = {
            name: np.empty(shape, dtype)
            for (name, dtype, _), shape in zip(self._outputs, plan.output_shapes, strict=True)
            if not (caches and name.startswith(_core.state_prefix))
        }
        self.compiled.run(plan, inputs, list(outputs.values()), caches)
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
        ports: tuple[Specs, Specs],
        compile_for: Callable[[Shapes], _core.Compiled],
        uses_gpu: bool,
        with_state: "Callable[[], CompiledModel] | None" = None,
    ) -> None:
        self.inputs, self.outputs = map(describe, ports)
        self._with_state = cache(with_state) if with_state else None
        self._names = [info.name for info in self.inputs]
        self._compile_for = compile_for
        self._uses_gpu = uses_gpu
        # The latest used is first. It is replaced whole, so threads need no lock.
        self._codes: tuple[_Code, ...] = ()
        if not any(None in info.shape for info in self.inputs):
            self._prepare([shape for _, _, shape in ports[0]])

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
        values = _list_inputs(self._names, arrays, named)
        if self._uses_gpu and values and all(map(is_on_gpu, values)):
            code, plan = self._prepare(tuple(tuple(value.shape) for value in values))
            return code.run_on_device(plan, values)
        inputs = list(map(to_array, self._names, values))
        code, plan = self._prepare(tuple(array.shape for array in inputs))
        return code.run(plan, inputs)

    def new_state(self, batch: int = 1) -> "State":
        """For a decoder: an empty key/value cache for `batch` sequences."""
        return State(self._with_state() if self._with_state else self, batch)


class State:
    """A decoder with its key/value cache. Each call appends its tokens, and copies no earlier ones.

    Call it as the model, but without the cache. An `attention_mask` of ones, and `position_ids`
    that count on, are added if you leave them out.
    """

    def __init__(self, model: CompiledModel, batch: int) -> None:
        self._model, self._caches, self._lock = model, _core.Caches(), Lock()
        self.inputs, self.outputs = (
            [info for info in ports if not info.name.startswith(_core.state_prefix)]
            for ports in (model.inputs, model.outputs)
        )
        if len(self.inputs) == len(model.inputs):
            raise _core.Error("the library was not compiled with --state")
        for _, dtype, shape in model.inputs[len(self.inputs) :]:
            self._caches.add(
                [-1 if size is None else size for size in shape], dtype.itemsize, batch
            )
        self._names, self._batch = [info.name for info in self.inputs], batch

    @property
    def length(self) -> int:
        """The number of tokens in the cache."""
        return self._caches.length

    def truncate(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        if length < 0:
            raise _core.Error(f"cannot cut a state back to {length} entries")
        with self._lock:
            self._caches.truncate(length)

    def reset(self) -> None:
        self.truncate(0)

    def _complete(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        shape = to_array(self._names[0], given.get(self._names[0], ())).shape
        if self._names[0] == "input_ids" and (len(shape) != 2 or shape[0] != self._batch):
            raise _core.Error(
                f"'{self._names[0]}' has the shape {shape}, but a state from "
                f"new_state(batch={self._batch}) takes ({self._batch}, tokens)"
            )
        if len(shape) < 2:
            return given
        total = self.length + shape[1]
        usual = {
            "attention_mask": np.ones((shape[0], total), np.int64),
            "position_ids": np.tile(np.arange(self.length, total), (shape[0], 1)),
        }
        return {name: usual[name] for name in usual if name in self._names} | dict(given)

    def __call__(
        self, /, *arrays: ArrayLike | Mapping[str, ArrayLike], **named: ArrayLike
    ) -> dict[str, Any]:
        given = _find_named(arrays, named)
        if given is None and len(arrays) == 1:
            given = {self._names[0]: arrays[0]}
        with self._lock:
            values = _list_inputs(
                self._names, arrays if given is None else [self._complete(given)], {}
            )
            inputs = list(map(to_array, self._names, values))
            code, plan = self._model._prepare([*(x.shape for x in inputs), *self._caches.shapes])
            return code.run(plan, inputs, self._caches)


def load_library(path: str | PathLike[str], **options: Unpack[RunOptions]) -> CompiledModel:
    """Opens a library that qopt-compile or `Model.save_library` wrote."""
    compiled = _core.load_library(path, encode(options))
    return CompiledModel(
        (compiled.inputs, compiled.outputs), lambda _: compiled, compiled.is_on_gpu
    )
