"""Many files under the default limit of open files, and many frames in the same memory."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tifffile

from command_helpers import MIB, PEAK_MEMORY

LARGE = os.environ.get("VOXMILL_TEST_LARGE")
FILES = 100_000 if LARGE else 1_500
STORED = [("a.tif", "none"), ("a.zarr", "zstd:1")]
if LARGE:
    STORED += [("a.tif", "zstd:1"), ("a.h5", "none"), ("a.h5", "zstd:1")]
ON_CPU = ("--devices", "cpu")


def usual_limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def peak_memory(voxmill, *job):
    words = [sys.executable, "-S", "-c", PEAK_MEMORY, *voxmill.words("run", *job, *ON_CPU)]
    peak = int(subprocess.check_output(words, preexec_fn=usual_limit))
    print(*job, f"took {peak / MIB:.1f} MiB")
    return peak


def test_a_long_series_is_written_and_read(voxmill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack = np.random.default_rng(0).integers(0, 65536, (FILES, 4, 6), np.uint16)
    np.save("in.npy", stack)
    names = [f"frames/f{z}.tif" for z in range(FILES)]
    (tmp_path / "list.txt").write_text("\n".join(reversed(names)))
    most_memory = 48 * MIB + 512 * FILES

    assert peak_memory(voxmill, "in.npy", "-o", "frames/f{z}.tif", "add 1") < most_memory
    replacing = ("in.npy", "-o", "frames/f{z}.tif", "--overwrite")
    assert peak_memory(voxmill, *replacing) < most_memory
    assert sum(1 for _ in (tmp_path / "frames").iterdir()) == FILES
    for z in 0, 1024, FILES - 1:
        np.testing.assert_array_equal(tifffile.imread(names[z]), stack[z])

    for source, expected in ("frames", stack), ("frames/f*.tif", stack), ("@list.txt", stack[::-1]):
        assert peak_memory(voxmill, source, "-o", "out.npy", "--overwrite") < most_memory
        np.testing.assert_array_equal(np.load("out.npy"), expected)


@pytest.mark.parametrize(("name", "compress"), STORED)
def test_ten_times_the_frames_take_no_more_memory(voxmill, tmp_path, name, compress):
    """The shorter stack, of 25 MiB, already fills the cap."""
    peaks = []
    for frames in 200, 2000:
        raw, stored = tmp_path / "zeros.raw", tmp_path / name
        with raw.open("wb") as file:
            file.truncate(frames * 256 * 256 * 2)
        options = ("--memory", "8M", "--threads", 2, "--overwrite")
        writing = (raw, "--raw", f"uint16:{frames},256,256", "-o", stored, "--compress", compress)
        reading = (stored, "-o", tmp_path / "out.npy", "median 3 ! project max")
        peaks.append([peak_memory(voxmill, *job, *options) for job in (writing, reading)])
    for few, many in zip(*peaks, strict=True):
        assert many < few + 6 * MIB


@pytest.mark.parametrize("name", ["out.npy", "out.tif", "out.mrc"])
def test_many_threads_write_a_file_in_memory(voxmill, tmp_path, name):
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("there is no /dev/shm")
    voxels = np.random.default_rng(0).integers(0, 60000, (1, 4001, 4099), np.uint16)
    np.save(tmp_path / "in.npy", voxels)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for place in (tmp_path, Path(folder)):
            voxmill(
                "run", tmp_path / "in.npy", "-o", place / name, "--threads", 5, "--devices", "cpu"
            )
        assert Path(folder, name).read_bytes() == (tmp_path / name).read_bytes()
