"""NRRD, whose header pynrrd reads."""

import io
import math
import os
from typing import Any

import nrrd
import numpy as np

from ._scene import MICROMETRES, Refusal, Scene, ras_affine
from ._voxels import Blocks, Packed, Stored, Voxels, size_of

# What turns each of the patient's spaces into RAS.
SIGNS = {
    "right-anterior-superior": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1),
    "ras": (1, 1, 1),
    "las": (-1, 1, 1),
    "lps": (-1, -1, 1),
}


def _field(header: dict[str, Any], name: str, default: Any = None) -> Any:
    return header.get(name, header.get(name.replace(" ", ""), default))


def _voxels(header: dict[str, Any], path: str, offset: int) -> Voxels:
    shape, encoding = [*map(int, header["sizes"][::-1])], header["encoding"].lower()
    is_text = encoding in ("ascii", "text", "txt")
    empty = {"type": header["type"], "dimension": 1, "sizes": np.zeros(1, int), "encoding": "raw"}
    endian = {"endian": "little"} if is_text else {k: header[k] for k in header.keys() & {"endian"}}
    dtype = nrrd.read_data(empty | endian, io.BytesIO()).dtype
    size, skip = size_of(path), _field(header, "byte skip", 0)
    with open(path, "rb") as file:
        file.seek(offset)
        for _ in range(min(_field(header, "line skip", 0), size)):
            file.readline()
        offset = file.tell()
    if encoding == "raw":
        last = max(offset, size - math.prod(shape) * dtype.itemsize)
        voxels: Voxels = Stored(path, last if skip == -1 else offset + skip, shape, dtype)
    elif encoding in ("gzip", "gz", "bzip2", "bz2"):
        # -1 puts the voxels at the stream's end. Packed refuses it if anything lies before them.
        is_gzip = encoding.startswith("g")
        voxels = Packed(path, offset, shape, dtype, "deflate" if is_gzip else "bzip2", max(skip, 0))
    elif is_text:
        start = offset + max(skip, 0)
        voxels = Blocks(shape, dtype, lambda _: _numbers(path, start, dtype).reshape(shape), shape)
        voxels.path = path
    else:
        raise Refusal(f"pynrrd does not read the encoding '{encoding}': save it as raw or gzip")
    return voxels


def _numbers(path: str, offset: int, dtype: Any) -> Any:
    with open(path, "rb") as file:
        file.seek(offset)
        return np.fromfile(file, dtype, sep=" ")


def _letters(kinds: list[str], has_direction: list[bool]) -> list[str]:
    """Fastest first. A list that comes last is a sequence of volumes."""
    letters, spatial = [], iter("xyzt")
    for number, kind in enumerate(kinds):
        if kind == "time" or (kind == "list" and number == len(kinds) - 1 and number > 1):
            letters.append("t")
        elif kind in ("domain", "space", "???", "none") and has_direction[number]:
            letters.append(next(spatial, "?"))
        else:
            letters.append("c")
    return letters


def read(path: str) -> Scene:
    with open(path, "rb") as file:
        header = nrrd.read_header(map(os.fsdecode, iter(file.readline, b"")))
        offset = file.tell()
    if name := _field(header, "data file"):
        if name.split()[0] == "LIST" or ("%" in name and len(name.split()) > 3):
            raise Refusal("pynrrd does not read voxels from several files: join them with unu save")
        path, offset = os.path.join(os.path.dirname(path), name), 0
    ndim = header["dimension"]
    voxels = _voxels(header, path, offset)
    rows = _field(header, "space directions", [None] * ndim)
    steps = [None if row is None or np.isnan(row).any() else np.asarray(row) for row in rows]
    is_placed = any(step is not None for step in steps)
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * ndim)]
    letters = _letters(kinds, [step is not None or not is_placed for step in steps])
    sizes = header.get("spacings", [math.nan] * ndim)
    spacing = {
        letter: abs(size) if step is None else float(np.linalg.norm(step))
        for letter, size, step in zip(letters, sizes, steps, strict=True)
    }
    units = dict(zip(letters, header.get("units", ()), strict=False))
    if len(space_units := _field(header, "space units", ())) > 3:
        units["t"] = space_units[3]
    spacing["t"] = spacing.get("t", 0) * {"s": 1, "sec": 1, "ms": 1e-3}.get(units.get("t", ""), 0)
    unit = {*_field(header, "space units", ())[:3]} or {
        units.get(a, "") for a in "xyz" if a in letters
    }
    if len(unit) > 1 or not unit <= {"", *MICROMETRES}:
        spacing, unit, is_placed = {"t": spacing["t"]}, set(), False
    scene = Scene(voxels, "".join(letters[::-1]), spacing=spacing, unit="".join(unit), keeps="zyx")
    columns: Any = [step for letter, step in zip(letters, steps, strict=True) if letter in "xyz"]
    if is_placed and len(columns) > 1:
        # ITK takes a space that is not the patient's for LPS.
        space = header.get("space", "").lower().removesuffix("-time").removesuffix("t")
        origin = np.nan_to_num(_field(header, "space origin", np.zeros(3)))
        scene.affine = ras_affine(columns, origin, SIGNS.get(space, SIGNS["lps"]))
    return scene
