"""Finds one array for each input of a model in what the user passed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import Error

Array = NDArray[Any]
Convert = Callable[[str, Any], Any]
DLPACK_CPU = 1


def _quote(names: Iterable[object]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


def _to_numpy(value: Any) -> Array:
    if not hasattr(value, "__dlpack__") or isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__array__"):
        with suppress(TypeError):  # CuPy's refuses to copy from the GPU.
            return np.asarray(value)
    is_on_host = value.__dlpack_device__()[0] == DLPACK_CPU
    return np.from_dlpack(value) if is_on_host else np.from_dlpack(value, device="cpu")


def to_array(name: str, value: Any) -> Array:
    """Copies only what is not already dense, aligned and in this machine's byte order."""
    if hasattr(value, "detach"):  # PyTorch's tensors
        value = value.detach().cpu()
        if str(getattr(value, "dtype", "")).endswith("bfloat16"):  # NumPy has none.
            value = value.float()
    try:
        array = _to_numpy(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"input '{name}': {error}") from error
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise Error(f"input '{name}': found {array.dtype.name} data, expected real numbers")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def by_name(
    names: Sequence[str], arrays: Mapping[str, Any], convert: Convert = to_array
) -> list[Any]:
    """Other keys, such as labels, are ignored."""
    for name in names:
        if name not in arrays:
            raise Error(
                f"no array for input '{name}': expected {_quote(names)}, found {_quote(arrays)}"
            )
    return [convert(name, arrays[name]) for name in names]


def by_position(
    names: Sequence[str], arrays: Sequence[Any], convert: Convert = to_array
) -> list[Any]:
    if len(arrays) != len(names):
        raise Error(f"the number of arrays is {len(arrays)}, but the inputs are {_quote(names)}")
    return [convert(name, array) for name, array in zip(names, arrays, strict=True)]


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def _describe_form(value: Any) -> object:
    if isinstance(value, Mapping):
        return value.keys()
    if isinstance(value, list | tuple):
        return [_describe_form(part) for part in value]
    return (len(value.shape), value.dtype) if hasattr(value, "shape") else type(value)


def _read_item(names: Sequence[str], item: Any) -> list[Array]:
    if isinstance(item, Mapping):
        return by_name(names, item)
    if not isinstance(item, list | tuple) or not item:
        return by_position(names, [item])

    # A DataLoader gives the inputs, or a dict or tuple of them, and then the labels.
    first = item[0]
    is_nested = isinstance(first, Mapping) or (
        isinstance(first, list | tuple) and len(first) > 0 and is_array(first[0])
    )
    if len(names) == 1 and not is_nested and not is_array(first):
        return by_position(names, [item])
    used = 1 if is_nested else len(names)
    forms = [_describe_form(part) for part in item]
    if len(item) > used and (is_nested or used == 1) and forms.count(forms[0]) == len(forms):
        raise Error(
            f"its {len(item)} parts are alike, so they could be samples or an input and labels; "
            "stack the samples, or leave out the labels"
        )
    if isinstance(first, Mapping):
        return by_name(names, first)
    return by_position(names, first if is_nested and len(names) > 1 else item[:used])


def read_items(items: Iterable[Any], names: Sequence[str]) -> Iterator[list[Array]]:
    for index, item in enumerate(items):
        try:
            yield _read_item(names, item)
        except Error as error:
            error.add_note(f"in item {index} of the samples")
            raise
