"""The results of the pipelines in pinned.txt keep their bits, however a job is tiled or cut.

Running this file prints pinned.txt with today's hashes; that needs a CPU with AVX2.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import voxmill as vm

TABLE = Path(__file__).with_name("pinned.txt")
# Few, since the package keeps only four contexts, and a new one loads its kernels again.
CAPS = ["40K", "200K", "64M"]
# Of an NXtomo scan's frames: 0 is a projection, 1 a flat, 2 a dark and 3 invalid.
IMAGE_KEYS = np.array([2, 2, 1, 1, 1, *[0] * 6, 3, 0, 0, 1, *[0] * 5, 1, 1, 2, 0, 0])
AXES = {
    "echoes.npy": "tzyx",
    "hyper.npy": "tzcyx",
    "movie.npy": "tyx",
    "rgba.npy": "yxc",
    "turned.npy": "xyzt",
}


class Case(NamedTuple):
    with_fma: str
    without_fma: str
    source: str
    pipeline: str

    @classmethod
    def of(cls, line):
        return cls(*line.split(maxsplit=3))


def is_case(line):
    return bool(line) and not line.startswith("#")


CASES = [Case.of(line) for line in TABLE.read_text().splitlines() if is_case(line)]


def noise(seed, limit, *shape):
    """Integers below `limit`, from a hash of their index: NumPy's generators may change."""
    bits = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return (bits % np.uint64(limit)).astype(np.int64).reshape(shape)


def camera_images():
    z, y, x = np.indices((12, 45, 52))
    stack = 600 + 40 * z + 9 * y + 300 * (x // 13) + noise(1, 400, *z.shape)
    # Dividing by a power of two is exact.
    holes = ((stack - 1500) / 8).astype(np.float32)
    for remainder, value in enumerate((np.nan, np.inf, -np.inf)):
        holes[noise(2, 400, *z.shape) == remainder] = value
    holes[5] = np.nan
    return {
        "stack": stack.astype(np.uint16),
        "holes": holes,
        "doubles": (stack * 2**20 + noise(3, 2**20, *z.shape)) / 2**24,
        "ints": (noise(4, 2**32, *z.shape) - 2**31).astype(np.int32),
        "bytes": noise(5, 256, 12, 90, 52).astype(np.uint8),
        "turned": (noise(6, 3000, 31, 37, 9, 3) - 700).astype(np.int16),
        "hyper": (noise(7, 900, 2, 5, 3, 29, 34) * np.c_[1:4][..., None]).astype(np.uint16),
        "flat": (3000 + noise(8, 500, 45, 52)).astype(np.uint16),
        "flats": (3000 + noise(9, 500, 4, 45, 52)).astype(np.uint16),
        "darks": (noise(10, 800, 5, 45, 52) / 8).astype(np.float32),
        "whole": (3000 + noise(11, 500, *z.shape)).astype(np.uint16),
        "channel_flats": (3000 + noise(12, 500, 1, 4, 3, 29, 34)).astype(np.uint16),
        "small_flat": (3000 + noise(13, 500, 22, 26)).astype(np.uint16),
    }


def other_images():
    t = np.arange(24)[:, None, None]
    movie = 900 - 250 * (t >= 4 + noise(14, 22, 36, 41)) + noise(15, 90, 24, 36, 41)
    rgba = noise(16, 180, 130, 150, 4)
    rgba[..., 3] = 255
    echoes = np.empty((8, 2, 30, 33), np.int64)
    echoes[0] = 200 + noise(17, 3000, *echoes.shape[1:])
    decay = 700 + noise(18, 280, *echoes.shape[1:])
    for echo in range(1, len(echoes)):
        echoes[echo] = echoes[echo - 1] * decay // 1000
    return {
        "movie": movie.astype(np.uint16),
        "rgba": rgba.astype(np.uint8),
        "echoes": (echoes + noise(19, 20, *echoes.shape)).astype(np.uint16),
        "fat": (noise(20, 9, *echoes.shape[1:]) / 8).astype(np.float32),
        "dictionary": (noise(21, 1000, 300, 12) / 16).astype(np.float32),
        "entry_keys": noise(22, 4, 300).astype(np.int32),
        "frame_keys": noise(23, 4, 12).astype(np.int32),
        "key_map": noise(24, 5, 45, 52).astype(np.int32),
    }


def write_scan(path):
    import h5py

    level = np.choose(IMAGE_KEYS, [2000, 5000, 0, 60000]) + 40 * np.arange(len(IMAGE_KEYS))
    frames = level[:, None, None] + noise(25, 300, len(IMAGE_KEYS), 38, 44)
    with h5py.File(path, "w") as file:
        file["entry/instrument/detector/data"] = frames.astype(np.uint16)
        file["entry/instrument/detector/image_key"] = IMAGE_KEYS


def write_inputs(folder):
    for name, voxels in (camera_images() | other_images()).items():
        np.save(folder / f"{name}.npy", voxels)
    (folder / "excitation.txt").write_text("90\n80\n55\n20\n")
    (folder / "refocusing.txt").write_text("180\n150\n100\n45\n")
    # Unlike an array, a PNG file says that its last channel is alpha.
    translucent = np.load(folder / "rgba.npy")
    translucent[::3, :, 3] = 128
    vm.run(translucent, out=folder / "rgba.png", axes="yxc", devices="cpu")
    with contextlib.suppress(ImportError):
        write_scan(folder / "scan.nx")


def hash_of(result):
    """Covers types and shapes too. NaNs are made equal, as their payloads depend on the device."""
    if isinstance(result, vm.Histogram):
        result = (*result, result.below, result.above, result.nan)
    digest = hashlib.sha256()
    for part in map(np.array, result if isinstance(result, (tuple, vm.Stats)) else [result]):
        if part.dtype.kind == "f":
            part[np.isnan(part)] = np.nan
        digest.update(f"{part.dtype.str} {part.shape}".encode() + part.tobytes())
    return digest.hexdigest()[:12]


def run(case, **options):
    with warnings.catch_warnings(action="ignore", category=vm.VoxmillWarning):
        return hash_of(vm.run(case.source, case.pipeline, axes=AXES.get(case.source), **options))


def run_capped(case, **options):
    """Under the first cap that holds a tile. Searches take seconds in the smallest."""
    searches = "match" in case.pipeline or "water-t2" in case.pipeline
    for cap in CAPS[1 if searches else 0 : -1]:
        with contextlib.suppress(MemoryError):
            return run(case, memory=cap, device_memory=cap, **options)
    return run(case, memory=CAPS[-1], device_memory=CAPS[-1], **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("pinned")
    write_inputs(made)
    return made


@pytest.fixture(scope="module")
def instruction_sets():
    """Those that the CPU and the build have, or that of VOXMILL_SIMD."""
    if chosen := os.environ.get("VOXMILL_SIMD"):
        return [chosen]
    found = []
    for name in ("sse2", "avx2", "avx512", "neon"):
        with contextlib.suppress(vm.DeviceError):
            vm.run(np.zeros(1), devices="cpu", simd=name)
            found.append(name)
    assert found
    return found


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.source} {case.pipeline}")
def test_bits_are_those_pinned(case, device, instruction_sets, folder, monkeypatch):
    if case.source == "scan.nx" and os.environ.get("CI") != "true":
        pytest.importorskip("h5py")
    monkeypatch.chdir(folder)
    for simd in instruction_sets if device == "cpu" else [None]:
        options = {"devices": device, "simd": simd}
        wanted = case.without_fma if simd == "sse2" else case.with_fma
        uncapped = run(case, **options)
        # Each back end has its own exp2, so bilateral is pinned for two of them only.
        if "bilateral" in case.pipeline and simd not in ("sse2", "avx2"):
            wanted = uncapped
        assert uncapped == wanted, f"uncapped, {options}"
        assert run_capped(case, **options) == wanted, f"capped, {options}"
    seed = CASES.index(case) + 1
    monkeypatch.setenv("VOXMILL_RANDOM_CUTS", str(seed))
    assert (run_capped if seed % 2 else run)(case, **options) == wanted, f"cuts {seed}, {options}"


def print_table():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(Path(folder))
        for line in TABLE.read_text().splitlines():
            if is_case(line):
                case = Case.of(line)
                hashes = [run(case, devices="cpu", simd=simd) for simd in ("avx2", "sse2")]
                line = " ".join([*hashes, case.source, case.pipeline])
            sys.stdout.write(f"{line}\n")


if __name__ == "__main__":
    print_table()
