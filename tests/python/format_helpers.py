"""Reading files through the command, and through the libraries that own their formats."""

import json
import subprocess

import h5py
import hdf5plugin  # noqa: F401  It lets h5py read blosc and zstd.
import numpy as np
import tifffile

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
AWKWARD = "dé jà [1] 50% %s"


def noise(shape, dtype="uint16", seed=0):
    """Over the whole range of an integer type."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.normal(0, 1000, shape).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return random.integers(max(limits.min, -(2**53)), min(limits.max, 2**53), shape).astype(dtype)


def load(voxmill, folder, *names, pipeline="", options=(), warning=None):
    """The voxels that the command makes of the names. It must say nothing but `warning`."""
    out = folder / "loaded.npy"
    said = voxmill("run", *names, "-o", out, "--overwrite", *options, pipeline).stderr
    assert warning in said if warning else not said, said
    return np.load(out)


def same(found, expected):
    assert found.shape == expected.shape
    assert found.dtype == expected.dtype.newbyteorder("=")
    np.testing.assert_array_equal(found, expected)


def check_reads(voxmill, folder, name, expected):
    """Whole, and in reversed and strided parts under a small cap."""
    same(load(voxmill, folder, name), expected)
    axes = voxmill.json("info", name)["axes"]
    parts = dict(zip(axes[::-1], ["1::3", "::-2", "::4", "::2"], strict=False))
    crop = "crop " + " ".join(f"{axis}={part}" for axis, part in parts.items())
    key = eval(f"np.s_[..., {', '.join(list(parts.values())[::-1])}]")
    same(load(voxmill, folder, name, pipeline=crop, options=("--memory", "1M")), expected[key])


def calibrated_stack(path, voxels, axes, spacing, unit):
    """An input of any type and axes that has a voxel size."""
    with h5py.File(path, "w") as file:
        file["data"] = voxels
        file["data"].attrs.update(
            axes=axes, spacing=spacing, spacing_unit=unit, voxmill_version="0.1.0"
        )
    return path


def tiff_axes_and_spacing(path):
    with tifffile.TiffFile(path) as tiff:
        page, about = tiff.pages[0], tiff.imagej_metadata or {}
        axes = tiff.series[0].axes.lower().replace("s", "c").replace("i", "z").replace("q", "z")
        spacing = {}
        if about.get("unit") and "XResolution" in page.tags:
            spacing = {"x": 1 / page.resolution[0], "y": 1 / page.resolution[1]}
        for axis, key in ("z", "spacing"), ("t", "finterval"):
            if axis in axes and key in about:
                spacing[axis] = about[key]
        return axes, spacing


def bytes_read(words):
    """What the command fetches from files, by the count of the shell that waited for it."""
    script = '"$@" && cat /proc/$$/io'
    lines = subprocess.check_output(["sh", "-c", script, "sh", *words], text=True).splitlines()
    return int(dict(line.split(": ") for line in lines)["rchar"])


def read_json(path):
    return json.loads(path.read_text())
