"""What a plug-in returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

AGAIN = "copy or export it again"
TRUNCATED = f"the file is truncated: {AGAIN}"
# In each unit of length. A step in any other unit, such as 1/nm, eV or pixels, is no voxel size.
MICROMETRES = {"m": 1e6, "cm": 1e4, "mm": 1e3, "nm": 1e-3, "pm": 1e-6}
MICROMETRES |= dict.fromkeys(("um", "\u00b5m", "\u03bcm", "micron", "microns"), 1)
MICROMETRES |= dict.fromkeys(("\u00c5", "\u212b", "angstrom"), 1e-4)
MICROMETRES |= {
    prefix + metre: size
    for prefix, size in {"": 1e6, "centi": 1e4, "milli": 1e3, "micro": 1, "nano": 1e-3}.items()
    for metre in ("meter", "meters", "metre", "metres")
}


class Refusal(Exception):
    """Its text is shown after the file's name. Any other exception is taken for damage."""


@dataclass
class Scene:
    """One image of a file."""

    #: Has `shape` and `dtype`, and takes a tuple of slices. It may have `chunks`, as in h5py.
    voxels: Any
    #: For each axis one of ptczyx, or s for RGB samples, w for wavelengths, or ? for anything else.
    axes: str
    _: KW_ONLY
    name: str = ""
    #: By axis letter: in `unit`, and in seconds for t.
    spacing: Mapping[str, float | None] = field(default_factory=dict)
    unit: str = ""
    channels: Sequence[str | None] = ()
    #: Of the channels, as 0xRRGGBB.
    colours: Sequence[int | None] = ()
    #: Of the time points, in seconds.
    times: Sequence[float] = ()
    #: Of the stage along x, y and z, in micrometres.
    position: Sequence[float | None] = ()
    #: From (x, y, z, 1) in voxels to RAS in `unit`: three or four rows of four.
    affine: ArrayLike | None = None
    #: EXIF's, 1 to 8. The voxels stay as stored.
    orientation: int = 0
    #: The other files that it is read from. Those of `Stored` and `Packed` need not be named.
    files: Sequence[str] = ()
    warnings: Sequence[str] = ()
    #: The axes that stay even if their length is 1.
    keeps: str = "yx"


def ras_affine(columns: ArrayLike, origin: ArrayLike, signs: Sequence[int]) -> NDArray[np.float64]:
    """From the world's step along each of up to three axes. `signs` turn that world into RAS."""
    steps, start = np.asarray(columns, float)[:3, :3], np.asarray(origin, float)[:3]
    affine = np.zeros((3, 4))
    affine[: steps.shape[1], : len(steps)] = steps.T
    affine[: len(start), 3] = start
    if len(steps) == 2:
        normal = np.cross(affine[:, 0], affine[:, 1])
        affine[:, 2] = normal / np.linalg.norm(normal)
    return affine * np.array(signs)[:, None]


def complete_steps(is_present: NDArray[np.bool_]) -> tuple[int, list[str]]:
    """How much of the first axis has all its frames, after an aborted run, and what to warn of."""
    is_whole = np.asarray(is_present.reshape(len(is_present), -1).all(axis=1))
    count = int(is_whole.sum())
    missing = f"{is_present.size - is_present.sum()} of its {is_present.size} frames are missing"
    if not count or is_present[count + 1 :].any() or not is_whole[:count].all():
        raise Refusal(f"{missing}: export the complete part")
    if count == len(is_whole):
        return count, []
    return count, [f"{missing} at the end: only the complete steps are read"]
