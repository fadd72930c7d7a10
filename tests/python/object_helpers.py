"""Masks that break tiled code, and running a pipeline in every way that must give the same bits."""

import os
import warnings
from unittest.mock import patch

import numpy as np
from scipy import ndimage as ndi

import voxmill as vm

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
CONNECTIVITIES = {"face": 1, "edge": 2, "full": 3}


def structure(ndim, connectivity):
    return ndi.generate_binary_structure(ndim, CONNECTIVITIES[connectivity])


def smooth_noise(shape, sigma=1.5, seed=0):
    noise = ndi.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return (noise / noise.std()).astype("float32")


def noise_of(dtype, shape, seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return random.normal(0, 100, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def snake(shape):
    """One path, to and fro along the first axis, so that it crosses every slab many times."""
    mask = np.zeros(shape, bool)
    sheet = mask.reshape(shape[0], -1, shape[-1])[:, 0]
    sheet[:, ::2] = sheet[0, 1::4] = sheet[-1, 3::4] = True
    return mask


def spiral(shape):
    """One path that winds inwards in the plane of the first and the last axis."""
    mask = np.zeros(shape, bool)
    sheet = mask.reshape(shape[0], -1, shape[-1])[:, -1]
    while min(sheet.shape) > 2:
        sheet[0] = sheet[:, -1] = sheet[-1] = sheet[2:, 0] = sheet[2, :2] = True
        sheet = sheet[2:-2, 2:-2]
    return mask


def masks(shape):
    grid = np.indices(shape)
    return {
        "blobs": smooth_noise(shape) > 0.6,
        "specks": np.random.default_rng(1).random(shape) < 0.3,
        "foam": np.random.default_rng(2).random(shape) < 0.8,
        "checkerboard": grid.sum(0) % 2 == 0,
        "corners": (grid % 7 == grid[0] % 7).all(0),
        "snake": snake(shape),
        "spiral": spiral(shape),
        "full": np.ones(shape, bool),
        "empty": np.zeros(shape, bool),
    }


def same_bits(one, other):
    if isinstance(one, np.ndarray):
        return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())
    return list(one.keys()) == list(other.keys()) and all(
        same_bits(one[name], other[name])
        for name in one.keys()  # noqa: SIM118
    )


def run(data, pipeline, device, cuts=(1, 2), **options):
    """The result, which must not change with forced cuts and sweeps, on one worker or two."""
    result = vm.run(data, pipeline, devices=device, **options)
    for seed in cuts:
        with patch.dict(os.environ, VOXMILL_RANDOM_CUTS=str(seed)), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            devices = [device] * (1 + seed % 2)
            assert same_bits(vm.run(data, pipeline, devices=devices, **options), result), seed
    return result


def run_capped(data, pipeline, device, bytes_a_voxel=2, **options):
    """The same under a cap that no volume of labels fits."""
    result = run(data, pipeline, device, cuts=(), **options)
    cap = "memory" if device == "cpu" else "device_memory"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        capped = vm.run(
            data, pipeline, devices=device, **{cap: round(bytes_a_voxel * data.size)}, **options
        )
    assert same_bits(capped, result)
    return result
