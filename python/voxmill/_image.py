"""Files as lazy arrays."""

from __future__ import annotations

import glob
import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._contexts import settings_of
from ._ends import Opened, names_of, sink_of, with_reading
from ._job import Job
from ._steps import crop_step
from ._types import DTYPES, Path, warn


class Image(Opened):
    """An image in files, which reads only the part that is sliced. `voxmill.open` makes one.

    Attributes
    ----------
    shape, dtype, ndim, size, nbytes
        As for a NumPy array.
    axes : str
        A letter for each axis, such as "zyx".
    spacing : dict
        By axis letter, where it is known: in `unit`, and in seconds for t.
    unit : str or None
    format : str
    """

    def __init__(self, names: tuple[bytes, ...], axes: str | None, join: str | None) -> None:
        self._handle, self._process = _core.source_open(names, axes, join), os.getpid()
        # So that another process, or this one after a chdir, opens the same files.
        self._names, self._join = tuple(map(_absolute, names)), join
        info, self.format, self._warnings, self._fingerprint = _core.source_info(self._handle)
        number, self.shape, self.axes, spacing, unit = info
        self.dtype = DTYPES[number]
        self.spacing = {axis: step for axis, step in zip(self.axes, spacing, strict=True) if step}
        self.unit = unit or None
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def _source(self, axes: str | None, join: str | None) -> _core.Source:
        if axes is not None or join is not None:
            return self._reopen(axes, join or self._join)
        # Another thread may have held one of its locks at a fork.
        if self._process != os.getpid():
            self._handle, self._process = self._reopen(self.axes, self._join), os.getpid()
        return self._handle

    def _reopen(self, axes: str | None, join: str | None) -> _core.Source:
        handle = _core.source_open(self._names, axes, join)
        self._check_unchanged(_core.source_info(handle)[3])
        return handle

    def _check_unchanged(self, fingerprint: int) -> None:
        if fingerprint != self._fingerprint:
            name = os.fsdecode(self._names[0])
            raise OSError(f"{name}: the files have changed since they were opened: open them again")

    def _expand(self, key: Any) -> list[Any]:
        parts = list(key) if isinstance(key, tuple) else [key]
        gaps = [index for index, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
        missing = self.ndim - sum(part is not Ellipsis and part is not None for part in parts)
        if missing < 0 or len(gaps) > 1:
            raise IndexError(f"too many indices for an image of shape {self.shape}")
        parts[gaps[0] : gaps[0] + 1] = [slice(None)] * missing
        return parts

    def __getitem__(self, key: Any) -> Any:
        box: list[range] = []
        after: list[Any] = []
        for part in self._expand(key):
            if part is not None:
                box.append(_indices(part, self.shape[len(box)], self.axes[len(box)]))
            after.append(None if part is None else slice(None) if isinstance(part, slice) else 0)
        voxels = np.empty([len(indices) for indices in box], self.dtype)
        if voxels.size:
            slices = [slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in box]
            # A slice goes by place, so it does not matter whether the last axis is of colours.
            axes = self.axes if self.shape[-1:] in ((3,), (4,)) else None
            job = Job((crop_step(self.axes, slices),), self, axes)
            job.run([sink_of(voxels, job.result())], settings_of("cpu"), None)
        return voxels[tuple(after)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an image in files cannot be viewed without reading it")
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Image, (self._names, self.axes, self._join), {"fingerprint": self._fingerprint}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._check_unchanged(state["fingerprint"])

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "voxmill.Image", self._names, self.axes, self._join, self._fingerprint

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        return (
            f"<voxmill.Image {os.fsdecode(self._names[0])!r}: {shape} ({self.axes}) {self.dtype}>"
        )


Image.__module__ = "voxmill"


def _absolute(name: bytes) -> bytes:
    path, part = _core.split_name(name)
    return _absolute_path(path) + (b"::" + part if part else b"")


def _absolute_path(name: bytes) -> bytes:
    if os.path.exists(name):
        return os.path.join(os.getcwdb(), name)
    if name.startswith(b"@"):
        return b"@" + os.path.join(os.getcwdb(), name[1:])
    return os.path.join(glob.escape(os.getcwdb()), name)


def _indices(part: Any, length: int, axis: str) -> range:
    if isinstance(part, slice):
        return range(length)[part]
    if isinstance(part, (bool, np.bool_)) or np.ndim(part) or not hasattr(part, "__index__"):
        raise TypeError(f"an image takes integers and slices, not {part!r}")
    index = operator.index(part)
    if not -length <= index < length:
        raise IndexError(f"index {index} is outside axis {axis}, of length {length}")
    return range(index % length, index % length + 1)


def open(
    path: Path | Sequence[Path],
    *,
    axes: str | None = None,
    join: str | None = None,
    raw: str | None = None,
    pages: str | None = None,
    missing: str | None = None,
) -> Image:
    """Opens a file, a folder, a glob pattern, "@list.txt" or several files, and reads no voxel.

    `axes` renames the axes. `join` is the axis along which several files are joined. `raw`
    describes files without a header, as in "uint16:100,2048,2048". `pages` gives the axes that a
    TIFF's pages stand for, slowest first, as in "t=6,c=2". `missing="fill"` reads frames that an
    HDF5 dataset lacks as its fill value. "file.h5::/path" names a dataset.
    """
    names = names_of(with_reading(path, raw=raw, pages=pages, missing=missing))
    if names is None:
        raise TypeError(f"open takes a path or a list of paths, not {type(path).__name__}")
    image = Image(names, axes, join)
    warn(image._warnings)
    return image
