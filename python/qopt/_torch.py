"""Exports a torch.nn.Module to ONNX. PyTorch is imported only when there is one."""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, is_array, read_items, to_array
from ._core import Error


def is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def copy_item(item: Any) -> Any:
    """An iterable may fill the same buffers again for its next item."""
    if isinstance(item, Mapping):
        return {key: copy_item(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [copy_item(part) for part in item]
    return to_array("sample", item).copy() if is_array(item) and _is_numeric(item) else item


def _is_numeric(array: Any) -> bool:
    return not isinstance(array, np.ndarray | np.generic) or array.dtype.kind in "biuf"


def _find_input_names(module: Any, item: Any) -> list[str]:
    """The parameters of `forward` that a dict names, or else those without a default."""
    parameters = [
        parameter
        for parameter in inspect.signature(module.forward).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    named = item[0] if isinstance(item, list | tuple) and item else item
    if isinstance(named, Mapping):
        # With labels, the models of `transformers` compute a loss.
        return (
            [
                parameter.name
                for parameter in parameters
                if parameter.default is parameter.empty
                or (parameter.name in named and parameter.name != "labels")
            ]
            or [parameter.name for parameter in parameters[:1]]
            or ["input"]
        )
    required = [parameter for parameter in parameters if parameter.default is parameter.empty]
    return [parameter.name for parameter in required or parameters[:1]] or ["input"]


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def _find_open_axes(arrays: Sequence[Array], rank: int) -> set[int]:
    """The batch, the length of a sequence of tokens, and whatever differs between samples."""
    shapes = [(1,) * (rank - array.ndim) + array.shape for array in arrays]
    axes = {axis for axis, sizes in enumerate(zip(*shapes, strict=False)) if len(set(sizes)) > 1}
    return axes | set(range(rank)[: 2 if rank == 2 and arrays[0].dtype.kind != "f" else 1])


def _name_outputs(result: Any, taken: Sequence[str]) -> list[str] | None:
    import torch

    if torch.is_tensor(result):
        names = ["output"]
    elif isinstance(result, Mapping) and all(map(torch.is_tensor, result.values())):
        names = list(map(str, result))
    elif isinstance(result, list | tuple) and all(map(torch.is_tensor, result)):
        names = list(getattr(result, "_fields", [f"output_{i}" for i in range(len(result))]))
    else:
        return None
    return None if set(names) & set(taken) else names


def export(module: Any, items: Sequence[Any], is_stacked: bool, path: Path) -> None:
    """Writes `path`, from the first `items` of the samples."""
    import torch

    if not items:
        raise Error("exporting a torch.nn.Module needs at least one sample")
    names = _find_input_names(module, items[0])
    columns = list(zip(*read_items(items, names), strict=True))
    weight = next((w for w in module.parameters() if w.is_floating_point()), torch.empty(0))
    known = list(inspect.signature(module.forward).parameters)
    is_positional = names == known[: len(names)] or names[0] not in known

    def to_example(array: Array) -> Any:
        tensor = torch.from_numpy(np.array(array[:2] if is_stacked else array))
        return tensor.to(weight.device, weight.dtype if tensor.is_floating_point() else None)

    def arrange(values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (tuple(values), {}) if is_positional else ((), dict(zip(names, values, strict=True)))

    def run(values: Sequence[Any]) -> Any:
        arguments, keywords = arrange(values)
        return module(*arguments, **keywords)

    examples = [to_example(column[0]) for column in columns]
    with _evaluating(module), torch.no_grad():
        try:
            result = run(examples)
        except (IndexError, RuntimeError, ValueError) as error:
            # A Dataset's items have no batch axis.
            examples = [example[None] for example in examples]
            try:
                result = run(examples)
            except (IndexError, RuntimeError, ValueError):
                raise Error(f"the module fails on the first sample: {error}") from error
        shapes = torch.export.ShapesCollection()
        for column, example in zip(columns, examples, strict=True):
            axes = _find_open_axes(column, example.ndim)
            shapes[example] = dict.fromkeys(axes, torch.export.Dim.AUTO)
        arguments, keywords = arrange(examples)
        try:
            torch.onnx.export(
                module,
                arguments,
                path,
                kwargs=keywords,
                input_names=names,
                output_names=_name_outputs(result, names),
                dynamic_shapes=shapes.dynamic_shapes(module, arguments, keywords),
                dynamo=True,
                verbose=False,
            )
        except ModuleNotFoundError as error:
            raise Error(
                f"PyTorch's ONNX exporter needs a package: pip install {error.name}"
            ) from error
        except (torch.onnx.OnnxExporterError, ValueError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise Error(f"PyTorch cannot export the module to ONNX: {cause}") from error
