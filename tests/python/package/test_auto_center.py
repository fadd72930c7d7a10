"""reconstruct with center=auto, from arrays, lazy images and Dask."""

import pickle

import dask.array as da
import numpy as np
import pytest

import voxmill as vm

from scan_phantom import projections

ANGLES = np.arange(120) * 3.0
HALF = projections(ANGLES, 96, 20.4, 80, np.linspace(0.5, 1, 6))
SHAPE = (6, 149, 149)


class Watched:
    """An array that counts the voxels that are read of it."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.read = array, array.shape, array.dtype, 0

    def __getitem__(self, key):
        self.read += self._array[key].size
        return self._array[key]


def center_of(source, pipeline):
    report = {}
    vm.run(source, pipeline, report=report)
    (found,) = report["found"]
    assert (found["step"], found["name"]) == ("reconstruct", "center")
    return found["value"]


@pytest.fixture(scope="module")
def slices():
    center = center_of(HALF, "reconstruct angles=0:360")
    assert center == pytest.approx(20.4, abs=0.15)
    made = vm.reconstruct(HALF, center=str(center), angles=ANGLES)
    assert made.shape == SHAPE
    return made


def test_arrays(slices):
    watched, shown = Watched(HALF), []
    made = vm.reconstruct(watched, angles=ANGLES, progress=lambda *both: shown.append(both))
    assert np.array_equal(made, slices)
    assert watched.read == HALF.size + HALF[:32].size
    assert [done for done, _ in shown] == sorted(done for done, _ in shown)
    assert [done == total for done, total in shown].index(True) >= len(shown) - 2
    out = np.empty(SHAPE, np.float32)
    assert np.array_equal(vm.reconstruct(HALF, angles=ANGLES, out=out), slices)
    with pytest.raises(ValueError, match="149"):
        vm.reconstruct(HALF, angles=ANGLES, out=np.empty((6, 96, 96), np.float32))


def test_a_lazy_image_finds_its_shape_when_asked(slices):
    watched = Watched(HALF)
    image = vm.image(watched).reconstruct(angles=ANGLES)
    doubled = (2 * image).crop(z=slice(2))
    assert "provisionally 2 x 96 x 96" in repr(doubled)
    assert "provisional" in doubled.compute(explain=True)
    assert (doubled.axes, doubled.dtype, doubled.ndim) == ("zyx", np.float32, 3)
    assert vm.image(watched).reconstruct(angles=ANGLES, size=50).shape == (6, 50, 50)
    assert not watched.read
    assert image.shape == SHAPE
    assert 0 < watched.read < HALF.size / 3
    assert np.array_equal(image[3, 100:], slices[3, 100:])
    assert np.array_equal(pickle.loads(pickle.dumps(doubled)).compute(), 2 * slices[:2])
    both = vm.compute(image.project("max"), image.stats())
    assert np.array_equal(both[0], slices.max(0))
    assert both[1].count == slices.size


def test_lazy_steps_that_need_the_true_shape(slices):
    def lazy():
        return vm.image(Watched(HALF)).reconstruct(angles=ANGLES)

    assert np.array_equal(lazy().crop(y=140).compute(), slices[:, 140])
    assert lazy().crop(y=140).shape == (6, 149)
    assert "6 x 149 (zx)" in lazy().crop(y=140).compute(explain=True)
    assert np.array_equal((lazy() - slices[0]).compute(), slices - slices[0])
    assert np.array_equal(lazy().subtract(slices[0]).compute(), slices - slices[0])


@pytest.mark.parametrize("chunks", [(120, 2, 96), (40, 3, 50)])
def test_dask(slices, chunks):
    array = da.from_array(HALF, chunks)
    lazy = vm.reconstruct(array, angles=ANGLES)
    assert lazy.chunksize == (chunks[1], 149, 149)
    assert np.array_equal(lazy.compute(), slices)
    deepest = vm.run(array, "reconstruct angles=0:360 ! project max")
    assert np.array_equal(deepest.compute(), slices.max(0))


@pytest.mark.parametrize("later", ["", "! bin 1,1,2 ! multiply 2", "! gaussian 1"])
@pytest.mark.parametrize("rows", [slice(None), 2])
def test_the_search_sees_the_data_before_remove_stripes(later, rows):
    # A tube close to the axis is all stripes, so the filter leaves nothing but noise of it.
    tube = np.exp(-((abs(np.arange(96) - 50.3) - 2) ** 2) / 4)
    scan = (tube + np.random.default_rng(0).normal(0, 0.01, (60, 4, 96)))[:, rows]
    step = f"{later} ! reconstruct angles=0:180"
    wanted = center_of(scan, f"multiply 1 {step}")
    assert center_of(scan, f"multiply 1 ! remove-stripes size=41 {step}") == wanted
    with pytest.raises(ValueError, match="no centre was found"):
        center_of(vm.remove_stripes(scan, size=41), f"multiply 1 {step}")


def test_a_sample_that_overflows_one_side_makes_a_half_acquisition():
    for radius, size in [(40, 96), (62, 2 * 57 + 1)]:
        for center in (37.6, 95 - 37.6):
            scan = projections(ANGLES, 96, center, radius)
            assert vm.image(scan).reconstruct(angles=ANGLES).shape == (8, size, size)


def test_a_poor_score_draws_a_warning():
    noisy = HALF + np.random.default_rng(0).normal(0, 0.15, HALF.shape)
    with pytest.warns(vm.VoxmillWarning, match=r"is uncertain.*center=1\d:2\d:0\.5"):
        vm.reconstruct(noisy, angles=ANGLES)
