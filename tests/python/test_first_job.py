"""The background-subtracted maximum projection, from file to file."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from command_helpers import MIB, PEAK_MEMORY, file_size_limit, names_in, random_stack, sparse_stack

JOB = ("subtract-background", "1,5,5", "!", "project", "max")
SIGMA = (1, 5, 5)


def assert_is_projection(result, volume):
    """Within 1e-5 of the result or of the largest voxel that went into it, whichever is larger."""
    exact = volume.astype(np.float64)
    expected = (exact - ndimage.gaussian_filter(exact, SIGMA)).max(axis=0)
    largest = ndimage.maximum_filter(np.abs(exact).max(axis=0), 2 * 4 * SIGMA[1] + 1)
    assert result.dtype == np.float32
    assert result.shape == expected.shape
    assert np.all(np.abs(result - expected) <= 1e-5 * np.maximum(np.abs(expected), largest))


@pytest.mark.parametrize(
    ("name", "axes"),
    [("xyz_calibrated_16bit__golgi_bfa.tif", "YX"), ("xyzc_16bit__spots.tif", "CYX")],
)
def test_real_stack_matches_scipy(voxmill, device, data, tmp_path, name, axes):
    path = data / "microscopy" / name
    result = voxmill("run", path, "-o", tmp_path / "max.tif", "--devices", device, *JOB)
    assert result.stdout == result.stderr == ""

    with tifffile.TiffFile(path) as source, tifffile.TiffFile(tmp_path / "max.tif") as written:
        assert written.series[0].axes == axes
        assert written.pages[0].resolution == pytest.approx(source.pages[0].resolution, rel=1e-6)
        assert written.imagej_metadata["unit"] in ("um", "micron", "\\u00B5m")
        stack, projection = source.asarray(), written.asarray()
    if axes == "YX":
        assert_is_projection(projection, stack)
    else:
        assert len(projection) == stack.shape[1]
        for channel, frame in enumerate(projection):
            assert_is_projection(frame, stack[:, channel])


def test_generated_stack_matches_scipy(voxmill, device, tmp_path):
    stack = random_stack(tmp_path / "in.tif", (11, 67, 131))
    voxmill("run", tmp_path / "in.tif", "-o", tmp_path / "max.tif", "--devices", device, *JOB)
    assert_is_projection(tifffile.imread(tmp_path / "max.tif"), stack)


@pytest.fixture(scope="module")
def large_stack(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "256MiB.tif"
    assert random_stack(path, (32, 2048, 2048)).nbytes == 256 * MIB
    yield path
    path.unlink()


def run_large(voxmill, stack, *options):
    """Returns the bits of the result, and the tiles that each worker took."""
    output = stack.with_name("max.tif")
    result = voxmill("run", stack, "-o", output, "--overwrite", "--report", "-", *options, *JOB)
    tiles = [worker["tiles"] for worker in json.loads(result.stdout)["devices"]]
    return tifffile.imread(output).view(np.uint32), tiles


@pytest.fixture(scope="module")
def uncapped(voxmill, device, large_stack):
    return run_large(voxmill, large_stack, "--devices", device)[0]


def test_small_cap_gives_the_same_bits(voxmill, device, large_stack, uncapped):
    options = ("--devices", device, "--memory", "16M")
    output = large_stack.with_name("unwritten.tif")
    plan = voxmill("run", large_stack, "-o", output, "--explain", *options, *JOB).stdout
    assert re.search(r"split in [^\n]*\by\b", plan), plan
    np.testing.assert_array_equal(run_large(voxmill, large_stack, *options)[0], uncapped)


def test_two_workers_give_the_same_bits(voxmill, device, large_stack, uncapped):
    one = device if device == "cpu" or ":" in device else f"{device}:0"
    bits, tiles = run_large(voxmill, large_stack, "--devices", f"{one},{one}")
    assert len(tiles) == 2
    assert min(tiles) > 0
    np.testing.assert_array_equal(bits, uncapped)


def test_stack_far_larger_than_the_cap(voxmill, tmp_path):
    first, middle, last = np.random.default_rng(1).integers(0, 4096, (3, 1024, 1024), np.uint16)
    sparse_stack(tmp_path / "2GiB.tif", {0: first, 500: middle, 1023: last})
    words = voxmill.words(
        *("run", tmp_path / "2GiB.tif", "-o", tmp_path / "max.tif"),
        *("--devices", "cpu", "--memory", "128M", *JOB),
    )
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_MEMORY, *words]))
    assert peak < 192 * MIB

    # Zeros that no window shares with two of the frames can be left out of the reference.
    gap = [np.zeros_like(first)] * 9
    shortened = np.stack([first, *gap, middle, *gap, last])
    assert_is_projection(tifffile.imread(tmp_path / "max.tif"), shortened)


@pytest.fixture
def fails(voxmill, device, tmp_path):
    """Runs a job on in.tif that must fail and leave nothing, and returns the one line it prints."""
    random_stack(tmp_path / "in.tif", (8, 512, 512))

    def run(*words, **options):
        arguments = ("run", "in.tif", "-o", "out.tif", "--devices", device, *words)
        line = voxmill.error(*arguments, cwd=tmp_path, **options)
        assert names_in(tmp_path) == ["in.tif"]
        return line

    return run


@pytest.mark.parametrize("kept", [0, 6, 100, 2 * MIB])
def test_truncated_tiff(fails, tmp_path, kept):
    with open(tmp_path / "in.tif", "r+b") as file:
        file.truncate(kept)
    assert "in.tif" in fails(*JOB, status=1)


def test_unknown_step(fails):
    line = fails("subtract-backgruond", "1,5,5", status=2)
    assert "'subtract-backgruond'" in line
    assert "did you mean 'subtract-background'" in line


def test_negative_sigma(fails):
    line = fails("subtract-background", "-5", status=2)
    assert "subtract-background" in line
    assert "sigma" in line


def test_cap_too_small_for_one_tile(fails):
    assert "memory" in fails("--memory", "1K", "--device-memory", "1K", *JOB, status=1)


@pytest.mark.parametrize("missing", ["cuda:99", "opencl:99"])
def test_missing_device(fails, missing):
    assert missing in fails("--devices", missing, *JOB, status=1)


def test_full_disk(voxmill, device, fails, tmp_path):
    # A driver fills its kernel cache first, so that the limit falls on the output alone.
    voxmill("run", "in.tif", "-o", "warm.tif", "--devices", device, *JOB[:2], cwd=tmp_path)
    (tmp_path / "warm.tif").unlink()
    line = fails(*JOB[:2], status=1, preexec_fn=file_size_limit(4 * MIB))
    assert "out.tif" in line
