"""Gatan's DM3 and DM4, whose tags ncempy.io reads."""

import importlib.util
import os
import re
import runpy
from typing import Any

import numpy as np

from ._scene import AGAIN, MICROMETRES, Refusal, Scene
from ._voxels import Stored

# By DataType. 23 is four bytes: blue, green, red and one that is unused.
TYPES = {1: "i2", 2: "f4", 3: "c8", 6: "u1", 7: "i4", 9: "i1", 10: "u2", 11: "u4", 12: "f8"}
TYPES |= {13: "c16", 14: "u1", 23: "u4", 39: "i8", 40: "u8"}
RGB = 23
SECONDS = {"s": 1, "ms": 1e-3, "min": 60}


def _load_library() -> Any:
    """The one module alone: importing the package takes seconds, for matplotlib and SciPy."""
    package = importlib.util.find_spec("ncempy")
    if not package or not package.origin:
        raise ModuleNotFoundError("No module named 'ncempy'")
    return runpy.run_path(os.path.join(os.path.dirname(package.origin), "io", "dm.py"))["fileDM"]


fileDM = _load_library()


def _scene(path: str, tags: dict[str, Any], image: str) -> Scene | Exception:
    data = image + ".ImageData."
    kind = int(tags[data + "DataType"])
    if kind not in TYPES:
        return Refusal(f"DataType {kind}, such as a packed FFT has, is not read: export it as real")
    numbers = [n for n in range(1, 6) if f"{data}Dimensions.{n}" in tags]
    shape = [int(tags[f"{data}Dimensions.{n}"]) for n in reversed(numbers)]
    voxels = Stored(path, int(tags[data + "Data.arrayOffset"]), shape, "<" + TYPES[kind])
    if np.prod(shape) * voxels.dtype.itemsize != tags[data + "Data.arraySize"]:
        raise ValueError("the size of its voxels is not that of their shape")
    if kind == RGB:
        voxels = Stored(path, voxels.offsets + 2, [*shape, 3], "u1", [*voxels.strides, -1])
    axes = (f"{data}Calibrations.Dimension.{n}." for n in numbers)
    steps = [(float(tags.get(axis + "Scale", 0)), tags.get(axis + "Units")) for axis in axes]
    letters = "xyt" if len(steps) == 3 and steps[2][1] in SECONDS else "xyzt?"[: len(steps)]
    spacing, common = {}, ""
    for letter, (step, unit) in zip(letters, steps, strict=True):
        if letter == "t":
            spacing[letter] = step * SECONDS.get(unit or "", 0)
        elif unit in MICROMETRES:
            common = common or unit
            spacing[letter] = abs(step) * (MICROMETRES[unit] / MICROMETRES[common])
    name = str(tags.get(image + ".Name", ""))
    return Scene(
        voxels, letters[::-1] + "s" * (kind == RGB), name=name, spacing=spacing, unit=common
    )


def read(path: str) -> list[Scene | Exception]:
    with fileDM(path) as file:
        tags = file.allTags
    images, thumbnails = [], set()
    for tag, value in tags.items():
        if image := re.fullmatch(r"(\.ImageList\.-?\d+)\.ImageData\.DataType", tag):
            images.append(image[1])
        elif re.fullmatch(r"\.Thumbnails\.\d+\.ImageIndex", tag):
            thumbnails.add(f".ImageList.{int(value) + 1}")
    # These come after the images, and ncempy stops without a word where a file turns to zeros.
    is_whole = any(tag.startswith((".ImageSourceList.", ".Thumbnails.")) for tag in tags)
    if images and not is_whole and tags[images[0] + ".ImageData.DataType"] == RGB:
        raise Refusal(f"it ends before it says which image is the thumbnail: {AGAIN}")
    return [_scene(path, tags, image) for image in images if image not in thumbnails]
