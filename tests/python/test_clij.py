"""Each row of the guide's table for CLIJ gives pyclesperanto's result, or differs as it says."""

import numpy as np
import pytest
from test_guides import rows

import voxmill as vm

from command_helpers import save

# The guide's pipelines, by the first of CLIJ2's names in their row.
GUIDE = {theirs.split("`")[theirs.startswith("That")]: ours for theirs, ours in rows("CLIJ")}
BACKGROUND, SUBTRACTION = (ours for theirs, ours in rows("CLIJ") if "subtractImages" in theirs)

NOISE = np.random.default_rng(0).integers(0, 4096, (6, 32, 48), np.uint16)

# pyclesperanto's function, and its arguments after the input and the output.
SAME = {
    "gaussianBlur3D": ("gaussian_blur", 5, 5, 1),
    "median2DBox": ("median", 2, 2, 0, "box"),
    "median3DBox": ("median", 2, 2, 1, "box"),
    "maximumYProjection": ("maximum_y_projection",),
    "standardDeviationZProjection": ("std_z_projection",),
    "multiplyImageAndScalar": ("multiply_image_and_scalar", 0.5),
    "crop3D": ("crop", 10, 20, 0, 30, 10, 4),
    "histogram": ("histogram", 256, 0, 5100),
    "minimum3DBox": ("minimum_filter", 2, 2, 1, "box"),
    "topHatBox": ("top_hat", 7, 7, 0, "box"),
}


@pytest.fixture(scope="module")
def cle(pocl):
    import pyclesperanto

    return pyclesperanto


@pytest.fixture(scope="module")
def spots():
    """Some of them touch."""
    random, (z, y, x) = np.random.default_rng(1), np.ogrid[:24, :64, :72]
    centres = random.random((25, 3)) * (24, 64, 72)
    light = sum(np.exp(-((z - c) ** 2 + (y - b) ** 2 + (x - a) ** 2) / 18) for c, b, a in centres)
    return random.poisson(100 + 1000 * light).astype(np.uint16)


def test_every_row_is_compared():
    assert GUIDE.keys() - SAME.keys() == {"subtractImages", "thresholdOtsu", "voronoiOtsuLabeling"}
    assert len(rows("CLIJ")) == len(GUIDE) + 1


@pytest.mark.parametrize("name", SAME)
def test_same_result(cle, name):
    function, *arguments = SAME[name]
    theirs = np.asarray(getattr(cle, function)(NOISE, None, *arguments))
    ours = vm.run(NOISE, GUIDE[name])
    ours = getattr(ours, "counts", ours)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=1e-5 if theirs.dtype.kind == "f" else 0)


@pytest.mark.parametrize(("sigma", "shorter"), [(1, 0), (1.2, 1), (1.9, 1), (5, 0)])
def test_a_gaussians_window_can_be_a_voxel_shorter(cle, sigma, shorter):
    point = np.eye(1, 99, 49, np.float32)
    theirs = np.asarray(cle.gaussian_blur(point, None, sigma, 0, 0))
    assert np.count_nonzero(vm.gaussian(point, sigma)) - np.count_nonzero(theirs) == 2 * shorter


def test_background(cle):
    def theirs(dtype):
        blurred, rest = (cle.create(NOISE.shape, dtype=dtype) for _ in range(2))
        cle.subtract_images(NOISE, cle.gaussian_blur(NOISE, blurred, 5, 5, 1), rest)
        return np.asarray(cle.maximum_z_projection(rest)).astype(float)

    ours = vm.run(NOISE, BACKGROUND)
    np.testing.assert_allclose(ours, theirs(np.float32).clip(0), rtol=0, atol=0.51)
    assert set(np.unique(theirs(np.uint16) - ours)) <= {0, 1, 2, 3}


def test_deviation_of_a_sample(cle):
    ours, n = vm.run(NOISE, GUIDE["standardDeviationZProjection"]), len(NOISE)
    theirs = np.asarray(cle.std_z_projection(NOISE, ddof=1))
    np.testing.assert_allclose(ours * np.sqrt(n / (n - 1)), theirs, rtol=1e-5)


def test_subtraction_keeps_negative_values(cle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "dark.tif", NOISE[0])
    ours = vm.run(NOISE, SUBTRACTION)
    assert ours.min() < 0
    assert np.array_equal(ours.clip(0), cle.subtract_images(NOISE, NOISE[0]))


@pytest.mark.parametrize(("shape", "option"), [("box", ""), ("sphere", "connectivity=face")])
def test_otsu_and_labels(cle, spots, shape, option):
    threshold, label = GUIDE["thresholdOtsu"].split("!")
    mask = np.asarray(cle.threshold_otsu(spots))
    theirs, ours = (int(spots[found == 0].max()) for found in (mask, vm.run(spots, threshold)))
    assert abs(ours - theirs) <= 2 * np.ptp(spots) / 256
    labels = cle.connected_component_labeling(mask, None, shape)
    assert np.array_equal(vm.run(mask, f"{label} {option}"), labels)


def test_voronoi_otsu(cle, spots):
    theirs = np.asarray(cle.voronoi_otsu_labeling(spots, None, 3, 1))
    ours = vm.run(spots, GUIDE["voronoiOtsuLabeling"])
    assert ours.max() == theirs.max() > 20
    overlaps = np.zeros((ours.max() + 1,) * 2, int)
    np.add.at(overlaps, (ours, theirs), 1)
    partners = overlaps.argmax(1)
    assert sorted(partners) == list(range(len(partners)))
    assert np.count_nonzero(partners[ours] != theirs) < 0.05 * np.count_nonzero(theirs)
