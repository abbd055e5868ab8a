"""Finds one array for each input of a model in what the user passed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import Error

Array = NDArray[Any]


def _quote(names: Iterable[object]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


def to_array(name: str, value: Any) -> Array:
    """Copies only what is not already dense, aligned and in this machine's byte order."""
    if hasattr(value, "detach"):  # PyTorch's tensors
        value = value.detach().cpu()
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"input '{name}': {error}") from error
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise Error(f"input '{name}': found {array.dtype.name} data, expected real numbers")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def by_name(names: Sequence[str], arrays: Mapping[str, Any]) -> list[Array]:
    """Other keys, such as labels, are ignored."""
    for name in names:
        if name not in arrays:
            raise Error(
                f"no array for input '{name}': expected {_quote(names)}, found {_quote(arrays)}"
            )
    return [to_array(name, arrays[name]) for name in names]


def by_position(names: Sequence[str], arrays: Sequence[Any]) -> list[Array]:
    if len(arrays) != len(names):
        raise Error(f"the number of arrays is {len(arrays)}, but the inputs are {_quote(names)}")
    return [to_array(name, array) for name, array in zip(names, arrays, strict=True)]


def is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def _read_item(names: Sequence[str], item: Any) -> list[Array]:
    if isinstance(item, Mapping):
        return by_name(names, item)
    if not isinstance(item, list | tuple):
        return by_position(names, [item])
    # A DataLoader gives the inputs, or a dict of them, and then the labels.
    if item and isinstance(item[0], Mapping):
        return by_name(names, item[0])
    if len(names) == 1 and not (item and is_array(item[0])):
        return by_position(names, [item])
    return by_position(names, item[: len(names)])


def read_items(items: Iterable[Any], names: Sequence[str]) -> Iterator[list[Array]]:
    for item in items:
        yield _read_item(names, item)
