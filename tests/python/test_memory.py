"""Compressed files and small caps: spills, codecs' memory, and warnings of waste."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import filters

from command_helpers import MIB, PEAK_MEMORY, names_in, random_stack

RUN = ("run", "in.tif", "-o", "out.tif", "--devices", "cpu")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_in_whole_strips(name, shape, highest=16):
    voxels = np.random.default_rng(1).integers(0, highest, shape, np.uint16)
    options = {"compression": "zlib", "compressionargs": {"level": 1}, "photometric": "minisblack"}
    tifffile.imwrite(name, voxels, rowsperstrip=shape[-2], **options)
    return voxels


def passes(voxmill, *words):
    return json.loads(voxmill(*RUN, "--report", "-", *words).stdout)["passes"]


def test_a_compressed_input_is_spilled_once(voxmill, tmp_path):
    stack = save_in_whole_strips("in.tif", (31, 512, 512))
    assert passes(voxmill, "--memory", "2M", "project median") == 2
    np.testing.assert_array_equal(tifffile.imread("out.tif"), np.median(stack, axis=0))
    assert names_in(tmp_path) == ["in.tif", "out.tif"]


def test_a_compressed_operand_is_spilled_once(voxmill, tmp_path):
    stack = random_stack(tmp_path / "in.tif", (31, 512, 512))
    other = save_in_whole_strips("other.tif", stack.shape)
    assert passes(voxmill, "--memory", "2M", "add other.tif ! project median") == 2
    np.testing.assert_array_equal(tifffile.imread("out.tif"), np.median(stack + other, axis=0))


def test_one_strip_larger_than_the_cap_is_spilled(voxmill):
    frame = save_in_whole_strips("in.tif", (4096, 2048))
    assert passes(voxmill, "--memory", "4M", "gaussian 1") == 2
    expected = ndimage.gaussian_filter(frame, 1, output=np.float64)
    np.testing.assert_allclose(tifffile.imread("out.tif"), expected, rtol=0, atol=15e-5)


def test_a_strip_that_outgrows_the_cap_is_named(voxmill):
    save_in_whole_strips("in.tif", (4096, 4096), highest=65536)
    line = voxmill.error(*RUN, "--memory", "8M", status=1)
    assert "in.tif: decoding its strips" in line


def test_a_codec_that_outgrows_the_cap_is_named(voxmill, tmp_path):
    stack = random_stack(tmp_path / "in.tif")
    line = voxmill.error(*RUN, "--memory", "16M", "--compress", "zstd:19", status=1)
    assert "out.tif: compressing it takes" in line
    voxmill(*RUN, "--memory", "128M", "--compress", "zstd:19")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), stack)


def test_a_cap_without_its_suffix_warns(voxmill, tmp_path):
    random_stack(tmp_path / "in.tif", (8, 512, 512))
    assert "tiny pieces" in voxmill(*RUN, "--memory", "512", "add 1").stderr


def test_blosc_keeps_to_the_cap_with_many_threads(voxmill):
    np.save("in.npy", np.random.default_rng(0).integers(0, 40, (200, 1024, 1024), np.uint16))
    options = ("--devices", "cpu", "--memory", "32M", "--threads", 128, "--compress", "blosc")
    for source, output in ("in.npy", "out.zarr"), ("out.zarr", "out.h5"):
        words = voxmill.words("run", source, "-o", output, *options)
        peak = subprocess.check_output([sys.executable, "-S", "-c", PEAK_MEMORY, *words])
        assert int(peak) <= (32 + 64) * MIB


@pytest.mark.parametrize(
    ("shape", "axes"), [((1000,), "t"), ((2, 129, 2), "ptc"), ((2, 140), "ct")]
)
def test_thresholds_of_a_long_movie_keep_to_the_cap(voxmill, device, shape, axes):
    movie = np.random.default_rng(0).integers(0, 65536, (*shape, 4, 6), np.uint16)
    np.save("in.npy", movie)
    options = ("--axes", f"{axes}yx", "--devices", device, "--memory", "256M", "--report", "r.json")
    words = voxmill.words("run", "in.npy", "-o", "out.npy", *options, "threshold otsu")
    peak = subprocess.check_output([sys.executable, "-S", "-c", PEAK_MEMORY, *words])
    assert device != "cpu" or int(peak) <= 256 * MIB
    expected = [
        filters.threshold_otsu(hist=(np.ones(frame.size), np.sort(frame).astype(float)))
        for frame in movie.reshape(-1, 24)
    ]
    with open("r.json") as report:
        assert json.load(report)["found"][0]["value"] == expected
    np.testing.assert_array_equal(np.load("out.npy"), movie > np.reshape(expected, (*shape, 1, 1)))


def test_thresholds_of_a_short_movie_fit_a_small_cap(voxmill):
    np.save("in.npy", np.random.default_rng(0).integers(0, 65536, (300, 16, 16), np.uint16))
    for name, cap in ("small.npy", "32M"), ("large.npy", "1G"):
        voxmill("run", "in.npy", "-o", name, "--axes", "tyx", "--memory", cap, "threshold otsu")
    np.testing.assert_array_equal(np.load("small.npy"), np.load("large.npy"))


def test_a_batch_of_histograms_that_outgrows_the_cap_is_named(voxmill):
    np.save("in.npy", np.random.default_rng(0).random((4000, 4, 6), np.float32))
    words = ("run", "in.npy", "-o", "out.npy", "--axes", "tyx", "--memory", "32M", "threshold li")
    assert "raise --memory to at least" in voxmill.error(*words, status=1)
