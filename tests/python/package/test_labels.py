"""The steps that find, choose and grow objects, against SciPy and scikit-image."""

import heapq
import os

import numpy as np
import pytest
import zarr
from object_helpers import (
    CONNECTIVITIES,
    TYPES,
    masks,
    noise_of,
    run,
    run_capped,
    smooth_noise,
    structure,
)
from scipy import ndimage as ndi
from skimage import filters, measure, segmentation

import voxmill as vm

SHAPES = [(45, 11, 70), (150, 131)]
MASKS = [
    pytest.param(mask.astype("uint8"), id=f"{name}-{len(shape)}d")
    for shape in SHAPES
    for name, mask in masks(shape).items()
]
BLOBS = (smooth_noise((40, 50, 70), 2) > 0.7).astype("uint8")
equal = np.testing.assert_array_equal


def labels_of(mask, connectivity="full"):
    return ndi.label(mask, structure(mask.ndim, connectivity))[0].astype("uint32")


@pytest.mark.parametrize("mask", MASKS)
def test_label_and_fill_holes(device, mask):
    for name in CONNECTIVITIES:
        labels = run_capped(mask, f"label connectivity={name}", device)
        assert labels.dtype == "uint32"
        equal(labels, labels_of(mask, name))
        filled = run_capped(mask, f"fill-holes connectivity={name}", device)
        equal(filled, ndi.binary_fill_holes(mask, structure(mask.ndim, name)))


@pytest.mark.parametrize("shape", [(1,), (33,), (1, 1), (70, 1), (3, 1, 32), (1, 9, 65), (5, 4, 1)])
def test_small_shapes(device, shape):
    mask = (np.random.default_rng(3).random(shape) < 0.6).astype("uint8")
    equal(run(mask, "label", device), labels_of(mask))
    wanted = np.inf if mask.all() else ndi.distance_transform_edt(mask).astype("float32")
    equal(run(mask, "distance", device), wanted)
    seeds = labels_of(mask, "face")
    equal(run(mask, vm.Pipeline().watershed(seeds, mask), device), seeds)


@pytest.mark.parametrize("dtype", TYPES)
def test_label_by_value(device, dtype):
    values = np.round(smooth_noise((9, 12, 67)) * 2 + 8).astype(dtype)
    for name, hops in CONNECTIVITIES.items():
        got = run(values, f"label by=value background=8 connectivity={name}", device)
        equal(got, measure.label(values.astype(int), 8, connectivity=hops))
    equal(run(values, "label by=value background=-1000", device), measure.label(values, -1000))


def test_tolerance_joins_neighbours_and_nan_is_background(device):
    values = np.array([[1, 2, 3, 9, 5], [np.nan, 0, 7, 8, 0], [4, 4.5, 0, 3, 1]], "float32")
    got = run(values, "label by=value tolerance=1", device)
    equal(got, [[1, 1, 1, 2, 3], [0, 0, 2, 2, 0], [4, 4, 0, 5, 6]])


def test_time_is_joined_only_on_request(device):
    movie = BLOBS[:6]
    frames = [labels_of(frame) for frame in movie]
    equal(run(movie, "label", device, axes="tyx"), frames)
    equal(run(movie, "label over=yx", device), frames)
    equal(run(movie, "label over=tyx", device, axes="tyx"), labels_of(movie))
    both = np.stack([movie, movie[::-1]])
    equal(run(both, "label", device, axes="tzyx"), [labels_of(volume) for volume in both])
    joined = run(both, "label over=tyx", device, axes="tzyx")
    equal(joined[:, 2], labels_of(both[:, 2]))


@pytest.mark.parametrize("mask", MASKS)
def test_filters_of_masks(device, mask):
    labels = labels_of(mask)
    sizes = np.bincount(labels.ravel())[labels]
    kept = run_capped(mask * 255, "size-filter min=3 max=200", device)
    assert kept.dtype == "uint8"
    equal(kept, mask & (sizes >= 3) & (sizes <= 200))
    equal(run(mask, "size-filter min=201", device), mask & (sizes > 200))
    equal(run_capped(mask, "clear-border", device), segmentation.clear_border(labels) > 0)
    holes = labels_of(ndi.binary_fill_holes(mask) & (mask == 0), "face")
    small = (holes > 0) & (np.bincount(holes.ravel())[holes] <= 2)
    equal(run_capped(mask, "fill-holes max=2", device), mask | small)


@pytest.mark.parametrize("factor", [1, 3, 40_000_003])
def test_filters_of_labels(device, factor):
    dense = labels_of(BLOBS)
    labels = dense * np.uint32(factor)
    assert np.unique(labels).size == dense.max() + 1
    wanted = labels * (np.bincount(dense.ravel())[dense] >= 30)
    equal(run(labels, "size-filter min=30 renumber=false", device), wanted)
    renumbered = np.unique(wanted, return_inverse=True)[1].reshape(labels.shape)
    equal(run_capped(labels, "size-filter min=30", device), renumbered)
    sides = np.concatenate([labels[:, [0, -1]].ravel(), labels[:, :, [0, -1]].ravel()])
    got = run(labels, "clear-border over=yx renumber=false", device)
    equal(got, labels * ~np.isin(labels, sides))


def test_sizes_with_units():
    options = {"spacing": (2, 0.5, 0.5), "unit": "um"}
    wanted = vm.size_filter(BLOBS, min=100)
    for size in "50um3", "50 µm³", "5e10nm^3":
        equal(vm.size_filter(BLOBS, min=size, **options), wanted)
    with pytest.raises(ValueError, match="is an area, but the size of these objects is a volume"):
        vm.size_filter(BLOBS, min="50um2", **options)
    with pytest.raises(ValueError, match="no voxel size"):
        vm.size_filter(BLOBS, min="50um3")


@pytest.mark.parametrize("value", [0.5, -1, 2**32])
def test_what_is_no_label_is_refused(device, value):
    labels = np.array([[0, 1, 2, value]], "float64")
    for step in "measure", "size-filter min=1", "expand-labels 1":
        with pytest.raises(ValueError, match="interpolation=nearest"):
            vm.run(labels, step, devices=device)


@pytest.mark.parametrize("mask", MASKS)
def test_distance(device, mask):
    def distances(inside, sides=None):
        found = ndi.distance_transform_edt(inside, sides).astype("float32")
        return np.full_like(found, np.inf) if inside.all() else found

    wanted = distances(mask)
    equal(run(mask, "distance", device), wanted)
    equal(run(mask, "distance max=2.5", device), np.minimum(wanted, 2.5))
    equal(run(mask, "distance signed=true", device), wanted - distances(mask == 0))
    sides = (1.7, 0.31, 0.13)[-mask.ndim :]
    options = {"spacing": sides, "unit": "um"}
    physical = run(mask, "distance", device, **options)
    np.testing.assert_array_max_ulp(physical, distances(mask, sides), 1)
    equal(run(mask, "distance max=500nm", device, **options), np.minimum(physical, np.float32(0.5)))
    equal(run(mask, "distance unit=voxel", device, **options), wanted)


def test_distances_beyond_32_bits_and_under_a_cap(device):
    line = np.ones((2, 100_000), "uint8")
    line[0, 7] = 0
    equal(run(line, "distance", device), ndi.distance_transform_edt(line).astype("float32"))
    wanted = ndi.distance_transform_edt(1 - BLOBS).astype("float32")
    equal(run_capped(1 - BLOBS, "distance", device), wanted)


@pytest.mark.parametrize("shape", [(3, 4, 2500), (90, 100, 70), (40, 9, 300)])
def test_near_and_far_distances_side_by_side(device, shape):
    mask = np.ones(shape, "uint8")
    mask[tuple(np.random.default_rng(3).integers(0, np.floor_divide(shape, 2), (30, 3)).T)] = 0
    wanted = ndi.distance_transform_edt(mask).astype("float32")
    equal(run(mask, "distance", device), wanted)
    for most in 31, 33, 64, 1100:
        equal(run(mask, f"distance max={most}", device, cuts=()), np.minimum(wanted, most))
    equal(run(mask, "distance ! crop z=1: y=3: x=37:", device, cuts=()), wanted[1:, 3:, 37:])


def test_a_tie_between_unequal_sides_goes_to_the_lower_label(device):
    for along_y, along_x in (1, 2), (2, 1):
        labels = np.zeros((8, 8), "uint8")
        labels[5, 0], labels[0, 3] = along_y, along_x
        assert run(labels, "expand-labels 2um", device, spacing=(0.3, 0.5), unit="um")[0, 0] == 1


@pytest.mark.parametrize(
    "sides", [(1, 1, 1), (1.5, 0.5, 0.5), (1.7, 0.31, 0.13), (2**0.5, 0.3, 0.3)]
)
@pytest.mark.parametrize("reach", [0.5, 3, 40])
def test_expand_labels_takes_the_lowest_of_the_nearest(device, sides, reach):
    labels = np.zeros((14, 30, 41), "uint16")
    places = np.random.default_rng(4).integers(0, labels.shape, (25, 3))
    labels[tuple(places.T)] = np.random.default_rng(5).permutation(25) + 1
    numbers = np.unique(labels)[1:]
    apart = np.round([ndi.distance_transform_edt(labels != n, sides) for n in numbers], 9)
    got = run(labels, f"expand-labels {reach}um", device, spacing=sides, unit="um")
    equal(got, numbers[apart.argmin(0)] * (apart.min(0) <= reach))
    equal(got > 0, segmentation.expand_labels(labels, reach + 1e-9, sides) > 0)


def test_maxima(device):
    heights = np.round(smooth_noise((12, 30, 50)) * 3)
    heights[3, 4, 5:9] = np.nan
    known = np.nan_to_num(heights, nan=-np.inf)
    peaks = heights == ndi.maximum_filter(known, 3, mode="nearest")
    equal(run(heights, "maxima", device), labels_of(peaks))
    mask = smooth_noise(heights.shape, seed=1) > 0
    peaks = heights == ndi.maximum_filter(known, (1, 5, 7), mode="nearest")
    got = run(heights, vm.Pipeline().maxima((0.4, 1.5, 3), 2, mask), device)
    equal(got, labels_of(peaks & mask & (heights > 2)))


def flooded(relief, seeds, mask=True, connectivity="face"):
    """By a priority queue: the water reaches voxels by level, and then by steps on the plateau."""
    heights = np.pad(np.where(mask, relief.astype(float), np.inf), 1, constant_values=np.inf)
    heights = np.nan_to_num(heights, nan=np.inf, posinf=np.inf, neginf=-np.inf)
    moves = np.argwhere(structure(relief.ndim, connectivity)) - 1
    offsets = (moves @ np.array(heights.strides) // 8).tolist()
    given = np.pad(seeds, 1).ravel()
    high, labels = heights.ravel().tolist(), [0] * heights.size
    queue = [(high[at], 0, -np.inf, 0, int(given[at]), at) for at in np.flatnonzero(given)]
    heapq.heapify(queue)
    while queue:
        level, steps, _, _, label, at = heapq.heappop(queue)
        if labels[at] or level == np.inf:
            continue
        labels[at] = label
        for other in (at + offset for offset in offsets):
            if not labels[other] and not given[other]:
                arrival = (high[other], 0) if high[other] > level else (level, steps + 1)
                heapq.heappush(queue, (*arrival, level, steps, label, other))
    return np.reshape(labels, heights.shape)[(slice(1, -1),) * relief.ndim]


def seeds_in(shape, count=12):
    seeds = np.zeros(shape, "uint32")
    random = np.random.default_rng(6)
    seeds[tuple(random.integers(0, shape, (count, len(shape))).T)] = random.permutation(count) + 1
    return seeds


@pytest.mark.parametrize("shape", [(35, 18, 67), (140, 133)])
@pytest.mark.parametrize("connectivity", CONNECTIVITIES)
def test_watershed_with_plateaus(device, shape, connectivity):
    relief, seeds = np.round(smooth_noise(shape, 2)).astype("int8"), seeds_in(shape)
    mask = smooth_noise(shape, seed=1) > -0.8
    pipeline = vm.Pipeline().watershed(seeds, mask, connectivity=connectivity)
    equal(run(relief, pipeline, device), flooded(relief, seeds, mask, connectivity))


@pytest.mark.parametrize("dtype", TYPES)
def test_watershed_of_each_type(device, dtype):
    relief, seeds = noise_of(dtype, (9, 10, 37)), seeds_in((9, 10, 37))
    is_float = relief.dtype.kind == "f"
    ends = (np.nan, np.inf, -np.inf) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    relief.flat[::7] = np.resize(ends, relief.flat[::7].size)
    equal(run(relief, vm.Pipeline().watershed(seeds), device), flooded(relief, seeds))
    inverted = run(relief, vm.Pipeline().watershed(seeds, invert=True), device)
    equal(inverted, flooded(-relief.astype(float), seeds))


@pytest.mark.parametrize("name", ["snake", "spiral", "checkerboard", "full", "empty"])
def test_watershed_along_paths_through_every_slab(device, name):
    mask = masks((150, 131))[name].astype("uint8")
    seeds = np.zeros(mask.shape, "uint32")
    seeds[0, 0], seeds[74, 64] = 7, 3
    equal(
        run_capped(mask, vm.Pipeline().watershed(seeds, mask), device), flooded(mask, seeds, mask)
    )


def test_watershed_is_scikit_images_without_ties(device):
    relief = smooth_noise((20, 40, 50), 2).astype(float)
    seeds = labels_of(relief == ndi.minimum_filter(relief, footprint=structure(3, "face")), "face")
    equal(
        run(relief, vm.Pipeline().watershed(seeds), device), segmentation.watershed(relief, seeds)
    )


def test_split_is_its_steps(device):
    options = {"devices": device, "spacing": (2, 1, 1), "unit": "um"}
    mask = BLOBS | masks(BLOBS.shape)["corners"]
    depth = vm.run(mask, "distance ! gaussian 2um", **options)
    seeds = vm.maxima(depth, (1, 2, 2), mask=mask)
    basins = flooded(-depth, seeds, mask)
    rest = labels_of(mask & (basins == 0), "face")
    assert rest.any()
    del options["devices"]
    got = run_capped(mask, "split 2um", device, 5, **options)
    equal(got, np.where(rest, rest + seeds.max(), basins))
    equal(run(np.ones((5, 6, 7), "uint8"), "split 1", device), 1)
    with pytest.warns(UserWarning, match="split: 2 is in voxels"):
        vm.split(mask, 2, **options)


def test_voronoi_otsu_is_its_steps(device):
    data = (smooth_noise((20, 40, 50), 2) * 100 + 1000).astype("uint16")
    soft, spots = (vm.gaussian(data, (s, s, s), border="nearest", devices=device) for s in (1, 2))
    mask = soft > filters.threshold_otsu(soft.astype(float))
    seeds = labels_of(mask & (spots == ndi.maximum_filter(spots, 3, mode="nearest")))
    equal(run(data, "voronoi-otsu 2 outline=1", device), flooded(mask, seeds, mask))


@pytest.mark.parametrize(
    "step", ["label", "fill-holes", "distance", "split 1", "size-filter min=9"]
)
def test_a_crop_of_the_result_knows_the_whole_volume(device, step):
    got = run(BLOBS, f"{step} ! crop z=3:9 y=10::2 x=35:66", device)
    equal(got, vm.run(BLOBS, step, devices=device)[3:9, 10::2, 35:66])


def test_seeds_on_another_grid_are_refused():
    with pytest.raises(ValueError, match="another grid"):
        vm.watershed(BLOBS, BLOBS[:, 1:])


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.h5", "a.ome.zarr"])
def test_files_know_their_labels(tmp_path, name):
    path = tmp_path / name
    vm.run(BLOBS, "label over=yx", path, spacing=(2, 0.5, 0.5), unit="um")
    labels = vm.run(path, "")
    equal(vm.bin(path, 2), labels[:, ::2, ::2])
    table = vm.measure(path)
    assert len(table["z"]) == labels.max((1, 2)).sum()
    equal(table["area_um2"], table["count"] / 4)


def test_a_cap_too_small_for_slabs_is_refused_before_any_work():
    class Unread:
        shape, dtype = (64, 512, 512), np.dtype("uint8")

        def __getitem__(self, box):
            raise AssertionError("the input was read")

    with pytest.raises(MemoryError, match="three positions along z"):
        vm.run(Unread(), "gaussian 3,3,3 ! threshold otsu ! label", devices="cpu", memory="3M")


@pytest.mark.filterwarnings("ignore")
def test_a_seed_that_vanishes_during_the_sweeps_ends_the_job(tmp_path):
    relief, path = np.random.default_rng(0).random((32, 256, 256), "f4"), tmp_path / "seeds.npy"
    seeds = np.lib.format.open_memmap(path, "w+", "u4", relief.shape)
    seeds[5, 5, 5] = 1

    class Meddling:
        shape, dtype = relief.shape, relief.dtype

        def __getitem__(self, box):
            if box[1].start > 128:
                seeds[5, 5, 5] = 0
                os.utime(path, (1, 1))
            return relief[box]

    with pytest.raises(OSError, match=r"seeds\.npy.*changed"):
        vm.run(Meddling(), f"watershed seeds={path}", devices="cpu", memory="4M")


def test_a_job_whose_stores_no_disk_holds_is_refused(tmp_path):
    huge = tmp_path / "huge.zarr"
    zarr.create_array(huge, shape=(10**8, 2000, 2000), chunks=(1, 2000, 2000), dtype="u1")
    with pytest.raises(OSError, match="of scratch room"):
        vm.run(huge, "label ! measure", tmp_path / "objects.csv", devices="cpu", memory="2G")
    assert [path.name for path in tmp_path.iterdir()] == ["huge.zarr"]
