"""Sources and sinks for everything that a call takes and fills."""

from __future__ import annotations

import os
import sys
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core, _gpu
from ._calibration import Calibration
from ._files import Files, open_source
from ._serving import Server
from ._types import (
    DTYPES,
    TYPE_NAMES,
    TYPE_NUMBERS,
    exact_float64,
    is_int64,
    is_path,
    library_of,
    voxel_type,
)

Handle = TypeVar("Handle")
Integers = tuple[int, ...]


class Adapter:
    """Moves boxes of anything sliceable, for the library's threads."""

    def __init__(self, array: Any, dtype: np.dtype[Any]) -> None:
        self._array, self._dtype = array, dtype
        self.form = (len(array.shape), dtype.itemsize)
        self.server: Server | None = None

    def move(self, start: Integers, count: Integers, step: Integers, data: bytearray | None) -> Any:
        key = tuple(
            slice(first, first + (n - 1) * by + 1, by if by > 1 and data is None else None)
            for first, n, by in zip(start, count, step, strict=True)
        )
        if self.server is None:  # No job runs: a step reads its angles, or needs a search.
            return self._read(key, count)
        if data is None:
            return self.server.ask(self._read, key, count)
        voxels = np.frombuffer(data, self._dtype).reshape(count)
        return self.server.ask(self._array.__setitem__, key, voxels)

    def _read(self, key: tuple[slice, ...], count: Integers) -> NDArray[Any]:
        part = self._array[key]
        refuse_mask(part)
        part = np.asarray(part)
        if part.shape != count or not np.can_cast(part.dtype, self._dtype):
            raise ValueError(
                f"slicing the {type(self._array).__name__} gave {part.shape} {part.dtype}, "
                f"not {count} {self._dtype}"
            )
        return np.ascontiguousarray(exact_float64(part) if is_int64(part) else part, self._dtype)


class End(NamedTuple, Generic[Handle]):
    handle: Handle
    borrowed: object  # what the handle points into


class Named(NamedTuple):
    """An input with the options that say how to take it."""

    array: Any  # or whatever else `source_of` takes
    axes: str | None
    calibration: Calibration | None = None
    join: str | None = None


def refuse_mask(array: object) -> None:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray) and array.mask.any():
        raise TypeError("the array's mask would be ignored: choose a value with its filled()")


def names_of(source: Any) -> tuple[bytes, ...] | None:
    """The file names that a source is, if any."""
    if is_path(source):
        return (os.fsencode(source),)
    if isinstance(source, (list, tuple)) and all(map(is_path, source)):
        return tuple(map(os.fsencode, source))
    return None


def with_reading(source: Any, **options: str | None) -> Any:
    """The source, with those of raw, pages and missing that are given added to its files' names."""
    given = {key: value for key, value in options.items() if value is not None}
    if not given:
        return source
    names = names_of(source)
    if names is None:
        raise ValueError(f"{next(iter(given))} is for files, and the source is an array")
    suffix = "".join(f"::{key}={value}" for key, value in given.items())
    return [os.fsdecode(name) + suffix for name in names]


def _place(array: NDArray[Any]) -> _core.Place | None:
    """None if the library cannot use the array where it lies."""
    # To the library, strides that are all zero mean C order.
    if array.dtype in TYPE_NUMBERS and (any(array.strides) or array.size <= 1):
        return _core.address_of(array), array.strides, None
    return None


def _check_sliceable(array: Any, role: str, method: str) -> None:
    if not all(hasattr(array, name) for name in ("shape", "dtype", method)):
        raise TypeError(
            f"{role} must be a path, an array, or sliceable with a shape and a dtype, "
            f"not {type(array).__name__}"
        )


def _chunk_of(array: Any) -> Integers:
    chunks = getattr(array, "chunksize", None) or getattr(array, "chunks", None)
    regular = isinstance(chunks, tuple) and all(isinstance(extent, int) for extent in chunks)
    return chunks if regular and isinstance(chunks, tuple) else ()


def _from_torch(tensor: Any) -> NDArray[Any]:
    array: NDArray[Any] = tensor.detach().numpy()
    return array


def _array_source(source: Any, library: str, axes: str, *calibration: Any) -> End[_core.Source]:
    image: Any
    if _gpu.is_on_gpu(source, library):
        exported = _gpu.export(source, library, may_copy=True)
        image = (exported.type, exported.shape, axes, *calibration)
        return End(_core.source_from_array(image, exported.place), exported)
    if library == "torch":
        source = _from_torch(source)
    if isinstance(source, np.ndarray):
        refuse_mask(source)
        if on_host := _place(source):
            image = (TYPE_NUMBERS[source.dtype], source.shape, axes, *calibration)
            return End(_core.source_from_array(image, on_host), source)
    _check_sliceable(source, "the source", "__getitem__")
    dtype = voxel_type(source.dtype)
    adapter = Adapter(source, dtype)
    image = (TYPE_NUMBERS[dtype], tuple(source.shape), axes, *calibration)
    return End(_core.source_from_callback(image, adapter, _chunk_of(source)), adapter)


def source_of(
    source: Any, axes: str | None, join: str | None, calibration: Calibration | None
) -> End[_core.Source]:
    library = library_of(source)
    if not library:
        if isinstance(source, Files):
            return End(source.source(axes, join, calibration), None)
        if (names := names_of(source)) is not None:
            return End(open_source(names, axes, join, calibration), None)
        if isinstance(source, (list, tuple)):
            source = np.asarray(source)
    if join is not None:
        raise ValueError("join is for files, and the source is an array")
    if calibration is None:
        return _array_source(source, library, axes or "")
    ndim = len(getattr(source, "shape", ()))
    end = _array_source(source, library, axes or "", *calibration.for_array(axes, ndim))
    if calibration.channels:
        _core.source_set_channels(end.handle, tuple(name.encode() for name in calibration.channels))
    return end


def sink_on_gpu(out: Any, library: str) -> End[_core.Sink]:
    exported = _gpu.export(out, library, may_copy=False)
    image = (exported.type, exported.shape, "")
    return End(_core.sink_to_array(image, exported.place), exported.owner)


def sink_of(out: Any, result: _core.Info) -> End[_core.Sink]:
    library = library_of(out)
    if _gpu.is_on_gpu(out, library):
        return sink_on_gpu(out, library)
    number, shape, dtype = result[0], result[1], DTYPES[result[0]]
    if library == "torch":
        out = _from_torch(out)
    if library == "dask":
        raise TypeError("a Dask array cannot be filled: leave out `out` to get a lazy result")
    _check_sliceable(out, "out", "__setitem__")
    if tuple(out.shape) != shape or np.dtype(out.dtype).newbyteorder("=") != dtype:
        raise ValueError(
            f"out is {tuple(out.shape)} {out.dtype}, but the result is {shape} {dtype}"
        )
    if isinstance(out, np.ndarray):
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        if place := _place(out):
            return End(_core.sink_to_array((number, shape, ""), place), out)
    adapter = Adapter(out, dtype)
    return End(_core.sink_to_callback(adapter), adapter)


def new_sink(
    source: Any, its_end: End[_core.Source], result: _core.Info
) -> tuple[Any, End[_core.Sink]]:
    """A new array for the result, of the same kind as the source."""
    number, shape = result[:2]
    library = library_of(source)
    if library and isinstance(its_end.borrowed, _gpu.Exported):
        array, address = _gpu.empty_beside(source, library, shape, TYPE_NAMES[number])
        stream = its_end.borrowed.place[2]
    else:
        array = np.empty(shape, DTYPES[number])
        address, stream = _core.address_of(array), None
        if library == "torch":
            array = sys.modules["torch"].from_numpy(array)
    return array, End(_core.sink_to_array((number, shape, ""), (address, (), stream)), array)
