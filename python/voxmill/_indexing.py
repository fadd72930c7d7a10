"""NumPy's basic indexing, taken apart into a box to compute and what is done to that box."""

import operator
from typing import Any

import numpy as np


def _expanded(key: Any, shape: tuple[int, ...]) -> list[Any]:
    parts = list(key) if isinstance(key, tuple) else [key]
    gaps = [index for index, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
    missing = len(shape) - sum(part is not Ellipsis and part is not None for part in parts)
    if missing < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for an image of shape {shape}")
    parts[gaps[0] : gaps[0] + 1] = [slice(None)] * missing
    return parts


def _indices(part: Any, length: int, axis: str) -> range:
    if isinstance(part, slice):
        return range(length)[part]
    if isinstance(part, (bool, np.bool_)) or np.ndim(part) or not hasattr(part, "__index__"):
        raise TypeError(f"an image takes integers and slices, not {part!r}")
    index = operator.index(part)
    if not -length <= index < length:
        raise IndexError(f"index {index} is outside axis {axis}, of length {length}")
    return range(index % length, index % length + 1)


def box_of(key: Any, shape: tuple[int, ...], axes: str) -> tuple[list[range], tuple[Any, ...]]:
    """The indices on each axis, and the key that then drops and adds the axes of length 1."""
    box: list[range] = []
    after: list[Any] = []
    for part in _expanded(key, shape):
        if part is not None:
            box.append(_indices(part, shape[len(box)], axes[len(box)]))
        after.append(None if part is None else slice(None) if isinstance(part, slice) else 0)
    return box, tuple(after)
