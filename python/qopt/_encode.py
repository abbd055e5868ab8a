"""Writes keyword arguments as the command line would, for the tools' own parsers to read."""

import os
from collections.abc import Iterable, Mapping

import numpy as np

Keywords = list[tuple[str, list[bytes]]]


def _format_shape(shape: object) -> str:
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        return str(shape)
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def _format(value: object) -> list[str]:
    if isinstance(value, bool | np.bool_):
        return [str(value).lower()]
    if isinstance(value, str | bytes | os.PathLike):
        return [os.fsdecode(value)]
    if isinstance(value, Mapping):
        return [f"{name}={_format_shape(shape)}" for name, shape in value.items()]
    if isinstance(value, Iterable):
        return [str(item) for item in value]
    return [str(value)]


def encode(options: Mapping[str, object]) -> Keywords:
    """None stands for an option's default."""
    return [
        (keyword, [] if value is None else [os.fsencode(text) for text in _format(value)])
        for keyword, value in options.items()
    ]
