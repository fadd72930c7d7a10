"""The kinds of things that calls take, voxel types, and warnings."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np

from . import _core


class Sliceable(Protocol):
    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


Integer: TypeAlias = int | np.integer[Any]
Number: TypeAlias = float | np.integer[Any] | np.floating[Any]
Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Sliceable | Path | Sequence[Path]
Output: TypeAlias = Sliceable | Path
Progress: TypeAlias = bool | Callable[[int, int], object]
Spacing: TypeAlias = Number | Iterable[Number] | Mapping[str, Number] | str

# The axes of an array that has no names for them, by their number.
BARE_AXES = dict(enumerate(("", "x", "yx", "zyx", "tzyx", "tczyx", "ptczyx")))

# In the order of vxm_type.
DTYPES = tuple(np.dtype(code) for code in ("u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"))
TYPE_NAMES = tuple(dtype.name for dtype in DTYPES)
TYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
_WIDENED: dict[Any, np.dtype[Any]] = {
    np.dtype(bool): np.dtype("u1"),
    np.dtype("f2"): np.dtype("f4"),
    np.dtype("i8"): np.dtype("f8"),
    np.dtype("u8"): np.dtype("f8"),
}


class VoxmillWarning(UserWarning):
    """Something about a job that did not stop it, but that should be known."""


def voxel_type(dtype: Any) -> np.dtype[Any]:
    """The type of ours that an array of this one is read as."""
    native: np.dtype[Any] = np.dtype(dtype).newbyteorder("=")
    native = _WIDENED.get(native, native)
    if native not in TYPE_NUMBERS:
        raise unsupported(native)
    return native


def is_int64(array: Any) -> bool:
    return str(array.dtype).endswith(("int64", "i8", "u8"))


def exact_float64(integers: Any) -> Any:
    """Of a NumPy, CuPy or PyTorch array."""
    floats = integers.double() if hasattr(integers, "double") else integers.astype(np.float64)
    if 0 not in floats.shape and max(floats.max(), -floats.min()) >= 2**53:
        raise ValueError(
            "64-bit integers are taken as float64, which is exact only below 2**53: "
            "number labels again, or convert the array yourself"
        )
    return floats


def unsupported(dtype: object) -> TypeError:
    names = ", ".join(known.name for known in DTYPES)
    return TypeError(f"voxels cannot be {dtype}: convert the array to one of {names}")


def is_url(name: str | bytes) -> bool:
    return os.fsdecode(name).lower().startswith(("http://", "https://", "s3://"))


def shown(text: str | bytes) -> str:
    """The text without the passwords and queries of its URLs."""
    return os.fsdecode(_core.redact(os.fsencode(text)))


def is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


@lru_cache(64)
def _library_of_type(kind: type) -> str:
    for base in kind.__mro__:
        name = base.__module__.partition(".")[0]
        if name in ("numpy", "cupy", "torch", "dask"):
            return name
    return ""


def library_of(value: object) -> str:
    """Which of the array libraries that we know the value belongs to, without importing any."""
    return _library_of_type(type(value))  # type: ignore[arg-type]


def warn(messages: Iterable[str]) -> None:
    """Warns from the line that called into the package."""
    for message in messages:
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            level, frame = level + 1, frame.f_back
        warnings.warn(message, VoxmillWarning, stacklevel=level)
