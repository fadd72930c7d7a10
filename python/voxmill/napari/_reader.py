"""The reader: which images, and which of their resolutions, a name stands for."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._files import Files
from .._image import Image, open
from .._types import shown, warn
from ._layers import LayerData, layers_of

# More layers than this would bury the layer list, so the user is asked to choose.
MAX_SERIES = 64

# What follows a name for a lower resolution. OME-Zarr's writers each name the levels their own way.
_LEVEL_SUFFIXES = {
    "ome-tiff": ("::level={}",),
    "hdf5": ("::level={}",),
    "bdv": ("::level={}",),
    "ome-zarr": ("::{}", "::s{}", "::0/{}", "/{}"),
}
_COLOUR_AXES = {3: "yxc", 4: "zyxc", 5: "tzyxc"}


def get_reader(path: str | Sequence[str]) -> Callable[[Any], list[LayerData]] | None:
    """None for what voxmill cannot read, which napari then offers to other readers."""
    names = [path] if isinstance(path, str) else list(path)
    try:
        image = _open(names)
    except (OSError, ValueError) as error:
        if len(names) == 1 and "choose one" in str(error):
            refusal = error
            return lambda _: _read_series(names[0], refusal)
        # napari would only say that no reader took the file.
        warn([str(error)])
        return None
    if len(image.axes.replace("c", "")) < 2 or image.format == "csv":
        return None
    return lambda _: read_image(image)


def _open(names: Sequence[str]) -> Image:
    image = open(names)
    *_, rows, columns, last = (0, 0, 0, *image.shape)
    # Steps refuse such an array until its axes are named, since it is probably a colour picture.
    is_picture = last in (3, 4) and min(rows, columns) >= 16 and "c" not in image.axes[-3:]
    if is_picture and image.ndim in _COLOUR_AXES:
        return open(names, axes=_COLOUR_AXES[image.ndim])
    return image


def _numbered(name: str, suffix: str, first: int, axes: str | None = None) -> Iterator[Image]:
    """The parts of a file, up to the first number that it lacks."""
    for number in itertools.count(first):
        try:
            part = name + suffix.format(number)
            yield open(part, axes=axes) if axes else _open([part])
        except (OSError, ValueError):
            return


def _read_series(name: str, refusal: Exception) -> list[LayerData]:
    series = list(itertools.islice(_numbered(name, "::{}", 0), MAX_SERIES + 1))
    if not 1 < len(series) <= MAX_SERIES:
        raise refusal
    return [layer for n, image in enumerate(series) for layer in read_image(image, n == 0)]


def _is_below(level: Image, above: Image) -> bool:
    return (level.axes, level.dtype) == (above.axes, above.dtype) and level.size < above.size


def _levels(image: Image) -> list[Image]:
    levels, files = [image], image._files()
    if files is None or len(files.names) > 1:
        return levels
    for suffix in _LEVEL_SUFFIXES.get(files.format, ()):
        for level in _numbered(os.fsdecode(files.names[0]), suffix, 1, files.axes):
            if not _is_below(level, levels[-1]):
                break
            levels.append(level)
        if len(levels) > 1:
            break
    return levels


def _title(image: Image) -> str:
    given = image._node.root().given
    if not isinstance(given, Files):
        return "array"
    path, colons, part = shown(given.names[0]).partition("::")
    return os.path.basename(path.rstrip("/")) + colons + part


def read_image(image: Image, visible: bool = True) -> list[LayerData]:
    return layers_of(_levels(image), _title(image), visible)
