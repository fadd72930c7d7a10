"""Telling whether an output lies where an input does, however each was opened."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from . import _core
from ._ends import Named, names_of
from ._files import Files
from ._graph import Lazy, program_of
from ._steps import image_paths
from ._types import library_of

# An input as the caller gave it, and as the library reads it.
Given = tuple[Any, "_core.Source"]

# The files that describe a Zarr array. A source that reads the array counts them as its own.
ZARR_MARKERS = ("zarr.json", ".zarray")
# In an output's name: a plain brace, the name of a result, or the number of a frame.
FIELD = re.compile(r"(\{\{|\}\}|\{[^{}]*\})")


def leaves_of(array: Any) -> list[Any]:
    """What a Dask array was made from by `from_array`."""
    layers = getattr(array.dask, "layers", {})
    return [layer[name] for name, layer in layers.items() if name.startswith("original-")]


def _arrays_in_graph(array: Any) -> Iterator[Any]:
    """As `leaves_of`, and also those that were inlined, or whose layers were merged."""
    for layer in getattr(array.dask, "layers", {"": array.dask}).values():
        if hasattr(layer, "indices"):
            yield from (value for value, _ in layer.indices if hasattr(value, "shape"))
        elif isinstance(layer, dict) or layer.is_materialized():
            keys = (key for key in layer if isinstance(key, str) and key.startswith("original-"))
            yield from (getattr(layer[key], "value", layer[key]) for key in keys)


def _unwrapped(inputs: Iterable[Any]) -> Iterator[Any]:
    """The arrays and `Files` that hold the voxels of Dask arrays, lazy images and h5py's views."""
    for array in inputs:
        if library_of(array) == "dask":
            yield from _unwrapped(_arrays_in_graph(array))
        elif isinstance(array, Lazy):
            steps, source, bound, _ = program_of(array._node)
            yield from _unwrapped(
                given.array if isinstance(given, Named) else given
                for given in (source, *bound.values())
            )
            for path in image_paths(steps, bound):
                yield Files((os.fsencode(path),), None, "z", None)
        else:
            yield getattr(array, "_dset", array)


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


def _is_zarr(array: Any) -> bool:
    return hasattr(array, "store") and hasattr(array, "path")


def _is_hdf5(array: Any) -> bool:
    return hasattr(array, "is_virtual") and hasattr(array, "file")


def _zarr_root(array: Any) -> str | None:
    """The folder or ZIP file of the array's store, if that is on a disk."""
    store = array.store
    while hasattr(store, "_store") and hasattr(store._store, "read_only"):
        store = store._store  # Zarr's stores that log or cache wrap another.
    root = getattr(store, "root", None) or getattr(store, "path", None)
    is_local = isinstance(root, (str, os.PathLike)) and os.path.exists(root)
    return os.path.realpath(str(root)) if is_local else None


def _zarr_place(array: Any) -> str:
    if root := _zarr_root(array):
        return os.path.realpath(os.path.join(root, array.path))
    return str(getattr(array, "store_path", (id(array.store), array.path)))


def _hdf5_places(dataset: Any) -> list[tuple[str, str]]:
    """The file and path of the dataset, and of those that it is a virtual view of."""
    file = dataset.file
    # The name under which it was opened may be relative to an earlier working folder.
    is_plain = file.driver == "sec2"
    own = os.path.realpath(
        f"/proc/self/fd/{file.id.get_vfd_handle()}" if is_plain else file.filename
    )
    places = {(own, dataset.name or "")}
    for view in dataset.virtual_sources() if dataset.is_virtual else ():
        name = own if view.file_name == "." else os.path.join(os.path.dirname(own), view.file_name)
        places.add((name, view.dset_name))
    return list(places)


def _is_part_of(dataset: Any, other: Any) -> bool:
    """Whether `other` is the dataset, or a virtual view of it."""
    return any(
        _same_file(name, file) and path and dataset.file.get(path) == dataset
        for name in _files_of(dataset)
        for file, path in _hdf5_places(other)
    )


def _files_of(array: Any) -> list[str]:
    """The files that tell where the array of another library is stored."""
    if (mapping := _mapping(array)) is not None:
        return [str(mapping.filename)]
    if _is_hdf5(array):
        return list({file for file, _ in _hdf5_places(array)})
    if _is_zarr(array) and (root := _zarr_root(array)):
        markers = [os.path.join(root, array.path, marker) for marker in ZARR_MARKERS]
        return markers if os.path.isdir(root) else [root]
    if _is_zarr(array) and type(array.store).__name__ == "ZarrTiffStore":
        return [series.parent.filehandle.path for series in getattr(array.store, "_data", ())]
    # nibabel's proxies have this.
    name = getattr(array, "file_like", None)
    return [name] if isinstance(name, str) else []


def _open_files(mode: int) -> Iterator[str]:
    """The files that this process has open for reading or for writing."""
    for link in glob.glob("/proc/self/fd/*"):
        with contextlib.suppress(FileNotFoundError):
            if os.lstat(link).st_mode & mode and os.path.isfile(link):
                yield os.path.realpath(link)


def _possible_files(array: Any, mode: int) -> list[str]:
    """A dataset that h5py reaches through a file object may be in any open file."""
    if _is_hdf5(array) and array.file.driver == "fileobj":
        return list(_open_files(mode))
    return _files_of(array)


def _overlap(out: Any, source: Any) -> bool:
    """For two arrays that other libraries read and write."""
    if out is source:
        return True
    if isinstance(out, np.ndarray) and isinstance(source, np.ndarray):
        ours, theirs = _mapping(out), _mapping(source)
        if ours is None or theirs is None or not _same_file(ours.filename, theirs.filename):
            return bool(np.may_share_memory(out, source))
        written, read = _span_in_file(out, ours), _span_in_file(source, theirs)
        return written.start < read.stop and read.start < written.stop
    if _is_zarr(out) and _is_zarr(source):
        return _zarr_place(out) == _zarr_place(source)
    if _is_hdf5(out) and _is_hdf5(source):
        return bool(out.id == source.id) or _is_part_of(out, source) or _is_part_of(source, out)
    return any(_same_file(one, other) for one in _files_of(out) for other in _files_of(source))


def _images_among(arrays: Iterable[Any]) -> list[Given]:
    return [(array, array.source()) for array in arrays if isinstance(array, Files)]


def _reads(source: _core.Source, files: list[str]) -> bool:
    return any(_core.source_uses_file(source, os.fsencode(file)) for file in files)


def _names_other_dataset(given: Any, out: Any) -> bool:
    """Whether an input of the file that holds `out` says after :: that it is another dataset."""
    for name in given.names if isinstance(given, Files) else names_of(given) or ():
        path, part = map(os.fsdecode, _core.split_name(name))
        is_here = part and any(_same_file(path, file) for file in _files_of(out))
        named = out.file.get(part.partition("::")[0] or "/") if is_here else None
        if not _is_hdf5(named) or _overlap(out, named):
            return False
    return True


def check_apart(out: Any, inputs: list[Any], sources: Callable[[], Iterable[Given]]) -> None:
    """Refuses an array to fill that is an input."""
    if library_of(out) == "cupy":
        return  # The library compares addresses, which is all that can be shared on a GPU.
    arrays, files = list(_unwrapped(inputs)), _possible_files(out, stat.S_IWUSR)
    is_read = any(_overlap(out, array) for array in arrays)
    for given, source in [*sources(), *_images_among(arrays)] if files else ():
        is_read |= _reads(source, files) and not (
            _is_hdf5(out) and _names_other_dataset(given, out)
        )
    if is_read:
        raise ValueError("out is also an input, which is still read while it is written")


def _existing(name: str, results: list[str]) -> list[str]:
    """The files and folders that an output of this name would replace."""
    wildcards, expression = "", ""
    for piece in FIELD.split(name.rstrip("/")):
        if FIELD.fullmatch(piece) and piece not in ("{{", "}}"):
            wildcards += "*"
            expression += f"({'|'.join(map(re.escape, results))})" if piece == "{name}" else r"\d+"
        else:
            text = piece[0] if piece in ("{{", "}}") else piece
            wildcards += glob.escape(text)
            expression += re.escape(text)
    return [path for path in glob.glob(wildcards) if re.fullmatch(expression, path)]


def _holds(path: str, file: str) -> bool:
    within = os.path.realpath(file).startswith(os.path.join(os.path.realpath(path), ""))
    return within or _same_file(path, file)


def _is_spared(array: Any, part: str, results: list[str]) -> bool:
    """Whether it is an h5py dataset that stays as it is when these results are added to its file.

    The file is replaced by a copy, so a handle that can write would lose what it writes.
    """
    if not _is_hdf5(array) or array.is_virtual or array.file.mode != "r":
        return False
    paths = [f"{part}/{name}" for name in results] if len(results) > 1 else [part or "data"]
    return all(array.file.get(path) != array for path in paths)


def check_name_apart(out: str, inputs: list[Any], result_names: Callable[[], list[str]]) -> None:
    """Refuses a file to write. The library itself sees to the inputs that it has opened."""
    given = [array for array in inputs if not (isinstance(array, Files) or names_of(array))]
    arrays = list(_unwrapped(given))
    stored = [(array, file) for array in arrays for file in _possible_files(array, stat.S_IRUSR)]
    images = _images_among(arrays)
    if not stored and not images:
        return
    name, part = map(os.fsdecode, _core.split_name(os.fsencode(out)))
    results = result_names()
    for path in _existing(name, results):
        is_read = any(
            _holds(path, file) and not _is_spared(array, part, results) for array, file in stored
        )
        if images and not is_read:
            below = [os.path.join(top, file) for top, _, files in os.walk(path) for file in files]
            is_read = any(_reads(source, [path, *below]) for _, source in images)
        if is_read:
            raise ValueError(
                f"{path}: the output is also an input, or holds one: choose another name"
            )
