"""Exports a torch.nn.Module to ONNX. PyTorch is imported only when there is one."""

import copy
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, is_array, read_items, to_array
from ._core import Error

# Given these, a module computes its loss.
LABELS = {"label", "labels", "target", "targets", "y"}


def is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def yields_single_samples(samples: object) -> bool:
    from torch.utils.data import Dataset, IterableDataset

    return isinstance(samples, Dataset) and not isinstance(samples, IterableDataset)


def copy_item(item: Any) -> Any:
    """An iterable may fill the same buffers again for its next item."""
    if isinstance(item, Mapping):
        return {key: copy_item(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [copy_item(part) for part in item]
    return to_array("sample", item).copy() if is_array(item) and _is_numeric(item) else item


def _is_numeric(array: Any) -> bool:
    return not isinstance(array, np.ndarray | np.generic) or array.dtype.kind in "biuf"


def _unwrap(module: Any) -> Any:
    import torch

    if isinstance(module, torch.jit.ScriptModule):
        raise Error(
            "PyTorch's exporter takes no TorchScript; pass the original module, or an ONNX file"
        )
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrap(module.module)
    if hasattr(module, "_orig_mod"):  # From torch.compile.
        return _unwrap(module._orig_mod)
    is_bfloat = any(weight.dtype == torch.bfloat16 for weight in module.parameters())
    return copy.deepcopy(module).float() if is_bfloat else module


def _find_input_names(module: Any, item: Any) -> list[str]:
    """The parameters of `forward` without a default, and those that a dict names."""
    parameters = [
        parameter
        for parameter in inspect.signature(module.forward).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    parts = item if isinstance(item, list) and item else [item]
    named = parts[0] if isinstance(parts[0], Mapping) else {}
    chosen = [
        parameter
        for parameter in parameters
        if parameter.default is parameter.empty
        or (parameter.name in named and parameter.name not in LABELS)
    ] or parameters[:1]
    if not named and is_array(parts[0]) and len(chosen) < min(len(parts), len(parameters)):
        spare = parameters[len(chosen)]
        if spare.default is None and spare.name not in LABELS:
            raise Error(
                f"part {len(chosen)} of each item could be labels, or the module's '{spare.name}'; "
                "give dicts by parameter name, or leave out the labels"
            )
    return [parameter.name for parameter in chosen] or ["input"]


def _choose_examples(run: Callable[[list[Any]], Any], forms: list[list[Any]]) -> list[Any]:
    """The first form whose axis 0 is a batch, or else the first that the module takes at all."""
    import torch

    errors = []
    for copies in 2, 1:
        for form in forms:
            try:
                run([torch.cat([part] * copies) if part.ndim else part for part in form])
                return form
            except (AssertionError, IndexError, RuntimeError, ValueError) as error:
                errors.append(error)
    raise Error(f"the module fails on the first sample: {errors[len(forms)]}")


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    with suppress(NotImplementedError):  # An exported program has no modes.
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
    elif hasattr(result, "_fields") and all(map(torch.is_tensor, result)):
        names = list(result._fields)
    elif isinstance(result, list | tuple):
        leaves = filter(torch.is_tensor, torch.utils._pytree.tree_leaves(result))
        names = [f"output_{index}" for index, _ in enumerate(leaves)]
    else:
        return None
    return None if set(names) & set(taken) else names


def export(
    module: Any,
    items: Sequence[Any],
    path: Path,
    *,
    is_stacked: bool = False,
    are_single: bool = False,
) -> None:
    """Writes `path`, from the first `items` of the samples."""
    import torch

    if not items:
        raise Error("exporting a torch.nn.Module needs at least one sample")
    module = _unwrap(module)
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

    given = [to_example(column[0]) for column in columns]
    batched = [example[None] for example in given]
    forms = [given] if is_stacked else [batched, given] if are_single else [given, batched]
    with _evaluating(module), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # PyTorch's own, about itself.
        examples = _choose_examples(run, forms)
        result = run(examples)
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
