"""Telling whether an output lies where an input does, however each was opened."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from . import _core
from ._types import library_of


def leaves_of(array: Any) -> list[Any]:
    """What a Dask array was made from by `from_array`."""
    layers = getattr(array.dask, "layers", {})
    return [layer[name] for name, layer in layers.items() if name.startswith("original-")]


def _mapping(array: Any) -> np.memmap[Any, Any] | None:
    """The memory map of a file that the array is a view of."""
    found = None
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.filename:
            found = array
        array = array.base
    return found


def _span_in_file(array: Any, mapping: np.memmap[Any, Any]) -> range:
    reaches = [stride * (n - 1) for stride, n in zip(array.strides, array.shape, strict=True)]
    first = mapping.offset + _core.address_of(array) - _core.address_of(mapping)
    return range(
        first + sum(min(reach, 0) for reach in reaches),
        first + sum(max(reach, 0) for reach in reaches) + array.itemsize,
    )


def _same_file(one: Any, other: Any) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)


def _zarr_place(array: Any) -> Any:
    store = array.store
    root = getattr(store, "root", None) or getattr(store, "path", None)
    if isinstance(root, (str, os.PathLike)) and os.path.isdir(root):
        return os.path.realpath(os.path.join(root, array.path))
    return str(getattr(array, "store_path", (id(store), array.path)))


def _overlap(out: Any, source: Any) -> bool:
    if out is source:
        return True
    if library_of(source) == "dask":
        return any(_overlap(out, leaf) for leaf in leaves_of(source))
    if isinstance(out, np.ndarray) and isinstance(source, np.ndarray):
        ours, theirs = _mapping(out), _mapping(source)
        if ours is None or theirs is None or not _same_file(ours.filename, theirs.filename):
            return bool(np.may_share_memory(out, source))
        written, read = _span_in_file(out, ours), _span_in_file(source, theirs)
        return written.start < read.stop and read.start < written.stop
    if hasattr(source, "_source") and (mapping := _mapping(out)) is not None:
        return _core.source_uses_file(
            source._source(None, None), os.fsencode(str(mapping.filename))
        )
    if type(out) is not type(source):
        return False
    if hasattr(out, "store") and hasattr(out, "path"):
        return bool(_zarr_place(out) == _zarr_place(source))
    # An h5py dataset that was opened twice.
    return hasattr(out, "id") and bool(out.id == source.id)


def check_apart(out: Any, inputs: list[Any], sources: list[_core.Source]) -> None:
    if library_of(out) == "cupy":
        return  # The library compares addresses, which is all that can be shared on a GPU.
    mapping = _mapping(out)
    name = None if mapping is None else os.fsencode(str(mapping.filename))
    in_file = name and any(_core.source_uses_file(source, name) for source in sources)
    if in_file or any(_overlap(out, source) for source in inputs):
        raise ValueError("out is also an input, which is still read while it is written")
