"""MetaImage, whose type and geometry SimpleITK reads."""

import glob
import math
import os
import re
from typing import Any

import numpy as np
import SimpleITK as sitk

from ._scene import Scene, ras_affine
from ._voxels import Blocks, Packed, Stored, Voxels, size_of

PLACING = {"TransformMatrix", "Rotation", "Orientation", "Offset", "Position", "Origin"}


def _keys(path: str) -> tuple[dict[str, str], int]:
    """SimpleITK does not tell where the voxels are, nor what the header leaves unsaid."""
    keys: dict[str, str] = {}
    with open(path, "rb") as file:
        while "ElementDataFile" not in keys:
            line = file.readline(2**20)
            if not line:
                raise ValueError("the header has no ElementDataFile")
            key, _, value = os.fsdecode(line).partition("=")
            keys[key.strip()] = value.strip()
        return keys, file.tell()


def _slice_files(path: str, name: str, offset: int) -> list[str]:
    """Those of a header that has a list, or a pattern with its first, last and step; else none."""
    if name.split()[0] == "LIST":
        with open(path, "rb") as file:
            file.seek(offset)
            return [os.fsdecode(line.strip()) for line in file if line.strip()]
    numbered = re.fullmatch(r"(.*%\d*d.*?) +(\d+) +(\d+) +(\d+)", name)
    if numbered:
        first, last, step = map(int, numbered.groups()[1:])
        return [numbered[1] % number for number in range(first, last + 1, step)]
    if re.search(r"%\d*d", name):
        pattern = re.sub(r"%\d*d", "*", glob.escape(name.split()[0]))
        return sorted(glob.glob(pattern, root_dir=os.path.dirname(path)))
    return []


def _is_true(keys: dict[str, str], key: str, default: str = "False") -> bool:
    return keys.get(key, default).startswith(("T", "t", "1"))


def read(path: str) -> Scene:
    keys, offset = _keys(path)
    header: Any = sitk.ImageFileReader()
    header.SetImageIO("MetaImageIO")
    # SimpleITK takes only names that are UTF-8.
    with open(path, "rb") as file:
        header.SetFileName(f"/proc/self/fd/{file.fileno()}")
        header.ReadImageInformation()
    ndim, components = header.GetDimension(), header.GetNumberOfComponents()
    shape = [*header.GetSize()[::-1], components]
    dtype = sitk.GetArrayViewFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype
    folder, name = os.path.dirname(path), keys["ElementDataFile"]
    files = [os.path.join(folder, each) for each in _slice_files(path, name, offset)]
    data, start = (path, offset) if name.upper() == "LOCAL" else (os.path.join(folder, name), 0)
    skip, size = int(keys.get("HeaderSize", 0)), math.prod(shape) * dtype.itemsize
    is_big = _is_true(keys, "BinaryDataByteOrderMSB", keys.get("ElementByteOrderMSB", "False"))
    stored = dtype.newbyteorder(">" if is_big else "<")
    if files or not _is_true(keys, "BinaryData", "True"):
        files = files or [data]
        if not _is_true(keys, "CompressedData") and sum(map(size_of, files)) < size // (
            1 if _is_true(keys, "BinaryData", "True") else dtype.itemsize
        ):
            raise ValueError("its data files are too short")
        voxels: Voxels = Blocks(
            shape, dtype, lambda _: sitk.GetArrayFromImage(sitk.ReadImage(path)), shape
        )
    elif _is_true(keys, "CompressedData"):
        voxels = Packed(data, skip if skip > 0 else start, shape, stored)
    else:
        last = max(start, size_of(data) - size)
        voxels = Stored(data, last if skip == -1 else skip or start, shape, stored)
    scene = Scene(voxels, "?tzyx"[-ndim:] + "c", files=files, keeps="zyx")
    spacing = np.array(header.GetSpacing())
    if keys.keys() & {"ElementSpacing", "ElementSize"}:
        scene.spacing = dict(zip("xyz", np.abs(spacing), strict=False))
    if keys.keys() & PLACING:
        columns = (np.reshape(header.GetDirection(), (ndim, ndim)) * spacing).T
        scene.affine = ras_affine(columns, header.GetOrigin(), (-1, -1, 1))
    return scene
