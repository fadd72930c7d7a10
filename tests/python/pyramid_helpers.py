"""The rule for a pyramid in NumPy, and its levels as other libraries read them."""

import numpy as np
import ome_types
import ome_zarr_models
import tifffile
import zarr
from format_helpers import same


def halve(voxels, axes, letters, are_labels):
    places = [axes.index(letter) for letter in letters]
    if are_labels:
        return voxels[tuple(slice(None, None, 1 + (a in places)) for a in range(voxels.ndim))]
    # A long double holds each sum of integers exactly, and no sum of doubles overflows it.
    sums, counts = voxels.astype(np.longdouble), np.ones(voxels.shape)
    with np.errstate(invalid="ignore"):
        for a in places:
            starts = np.arange(0, voxels.shape[a], 2)
            sums, counts = np.add.reduceat(sums, starts, a), np.add.reduceat(counts, starts, a)
    means = sums / counts
    return (means if voxels.dtype.kind == "f" else np.rint(means)).astype(voxels.dtype)


def pyramid(voxels, axes, levels="auto", scale=None, halves_z=True, are_labels=False):
    """Each level's voxels, and its scale by axis."""
    made = [(voxels, dict.fromkeys(axes, 1) | (scale or {}))]
    plane = [letter for letter in "yx" if letter in axes]
    while len(made) != levels:
        voxels, scale = made[-1]
        if levels == "auto" and all(voxels.shape[axes.index(a)] <= 512 for a in plane):
            break
        is_deep = halves_z and "z" in axes and voxels.shape[axes.index("z")] > 1
        letters = plane + ["z"] * (is_deep and all(scale["z"] <= scale[a] for a in plane))
        doubled = scale | {letter: 2 * scale[letter] for letter in letters}
        made.append((halve(voxels, axes, letters, are_labels), doubled))
    return made


def multiscale_of(path):
    """It must be valid."""
    group = zarr.open_group(path, mode="r")
    ome_zarr_models.open_ome_zarr(group)
    return dict(group.attrs).get("ome", group.attrs)["multiscales"][0]


def zarr_levels(path):
    return [zarr.open_array(path / d["path"])[...] for d in multiscale_of(path)["datasets"]]


def tiff_levels(path, series=0):
    ome_types.from_tiff(path, validate=True)
    with tifffile.TiffFile(path) as tiff:
        return [level.asarray() for level in tiff.series[series].levels]


def check_levels(found, expected):
    assert len(found) == len(expected)
    for level, (voxels, _) in zip(found, expected, strict=True):
        same(level, voxels)
