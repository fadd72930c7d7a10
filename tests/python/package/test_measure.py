"""measure against regionprops, masks for stats and histogram, and logarithmic bins."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from object_helpers import TYPES, masks, noise_of, run, run_capped, smooth_noise
from scipy import ndimage as ndi
from skimage.measure import regionprops_table

import voxmill as vm

LABELS = ndi.label(smooth_noise((21, 43, 150)) > 0.8)[0].astype("uint32")
equal = np.testing.assert_array_equal


def close(got, wanted, floor=0):
    np.testing.assert_allclose(got, wanted, 1e-9, floor)


@pytest.mark.parametrize("labels", [LABELS, LABELS[7]], ids=["volume", "frame"])
def test_geometry(device, labels):
    axes, sides = "zyx"[-labels.ndim :], (1.5, 0.4, 0.3)[-labels.ndim :]
    got = run(labels, "measure shape=true", device, spacing=sides, unit="um")
    names = ["label", "num_pixels", "area", "equivalent_diameter_area", "centroid", "bbox"]
    wanted = regionprops_table(labels, None, [*names, "inertia_tensor_eigvals"], spacing=sides)
    equal(got["label"], wanted["label"])
    equal(got["count"], wanted["num_pixels"])
    close(got["volume_um3" if labels.ndim == 3 else "area_um2"], wanted["area"])
    close(got["diameter_um"], wanted["equivalent_diameter_area"])
    touches = False
    for a, axis in enumerate(axes):
        close(got[f"centroid_{axis}_um"], wanted[f"centroid-{a}"])
        equal(got[f"bbox_{axis}0"], wanted[f"bbox-{a}"])
        equal(got[f"bbox_{axis}1"], wanted[f"bbox-{a + labels.ndim}"])
        touches |= (got[f"bbox_{axis}0"] == 0) | (got[f"bbox_{axis}1"] == labels.shape[a])
    equal(got["border"], touches)
    inertia = np.array([wanted[f"inertia_tensor_eigvals-{a}"] for a in range(labels.ndim)])
    spreads = np.sort(inertia.sum(0) / (labels.ndim - 1) - inertia, 0)[::-1]
    lengths = [got[name] for name in ("major_um", "middle_um", "minor_um") if name in got]
    close(np.square(lengths), 4 * (labels.ndim + 2) * spreads, 1e-9)


@pytest.mark.parametrize("dtype", TYPES)
def test_intensities(device, dtype):
    image = noise_of(dtype, LABELS.shape)
    if image.dtype.kind == "f":
        # Each object has a scale and an offset of its own, and one has no finite value.
        image = ((image + 1e4 * (LABELS % 3)) * 10.0 ** (LABELS % 41 - 20.0)).astype(dtype)
        image.flat[::53], image.flat[::59], image[LABELS == 2] = np.nan, np.inf, np.nan
    got = run_capped(LABELS, vm.Pipeline().measure(image, (0, 12.5, 50, 100)), device, 8)
    for row, label in enumerate(got["label"]):
        values = image[label == LABELS].astype(float)
        values = values[np.isfinite(values)]
        if not values.size:
            assert got["sum"][row] == 0
            assert np.isnan([got[name][row] for name in ("mean", "std", "min", "p50")]).all()
            continue
        close(
            [got[name][row] for name in ("sum", "mean", "std")],
            [values.sum(), values.mean(), values.std()],
        )
        ranked = np.percentile(values, [0, 100, 0, 12.5, 50, 100], method="inverted_cdf")
        equal([got[name][row] for name in ("min", "max", "p0", "p12.5", "p50", "p100")], ranked)


@pytest.mark.parametrize("name", ["checkerboard", "full", "empty", "spiral"])
def test_awkward_masks(device, name):
    mask = masks((20, 9, 70))[name]
    labels = ndi.label(mask)[0].astype("uint32")
    got = run(labels, vm.Pipeline().measure(labels, 50), device)
    equal(got["count"], np.bincount(labels.ravel())[1:])
    equal(got["p50"], got["label"])
    assert len(vm.measure(mask, devices=device)["label"]) == mask.any()


def test_scattered_labels_in_each_time_point(device):
    numbers = np.random.default_rng(0).integers(1, 2**32, LABELS.max() + 1, "uint32")
    numbers[:3] = 0, 2**32 - 1, 1
    movie = numbers[LABELS]
    movie[3] = 0
    got = run(movie, "measure", device, axes="tyx")
    found = [np.unique(frame[frame > 0], return_counts=True) for frame in movie]
    equal(got["t"], np.repeat(np.arange(len(movie)), [len(labels) for labels, _ in found]))
    equal([got["label"], got["count"]], np.concatenate(found, axis=1))


@pytest.mark.parametrize("highest", [2**15 - 1, 2**15, 2**16 - 1, 2**16, 2**21])
@pytest.mark.parametrize("share", [0.01, 1])
def test_a_long_table_of_small_objects(device, highest, share):
    """The first bitmap of this volume has room for the labels below 2^16."""
    random = np.random.default_rng(highest)
    labels = random.integers(1, highest, (3, 150, 201), "uint32")
    labels *= random.random(labels.shape) < share
    labels[1, 2, 3] = highest
    image = noise_of("int16", labels.shape)
    got = run(labels, vm.Pipeline().measure(image), device, threads=3)
    numbers, rows, counts = np.unique(labels[labels > 0], return_inverse=True, return_counts=True)
    equal([got["label"], got["count"]], [numbers, counts])
    equal(got["sum"], np.bincount(rows, image[labels > 0]))
    close(got["centroid_x"], np.bincount(rows, np.nonzero(labels)[2]) / counts)


def test_time_points_channels_and_several_images(device, tmp_path):
    labels, data = LABELS[7], noise_of("uint16", (3, 2, *LABELS.shape[1:]))
    present = np.unique(labels)[1:]
    vm.run(data, "", tmp_path / "data.ome.tif", axes="tcyx")
    got = run(labels, f"measure {tmp_path}/data.ome.tif", device)
    equal(got["t"], np.repeat([0, 1, 2], len(present)))
    for c in 0, 1:
        close(
            got[f"c{c}_mean"], np.ravel([ndi.mean(frame, labels, present) for frame in data[:, c]])
        )
    steps = "as raw ! multiply 2 ! as twice ! from raw ! threshold 1 ! label ! measure raw,twice"
    got = run(smooth_noise((9, 30, 40)), steps, device)
    close(got["twice_sum"], 2 * got["raw_sum"])


def test_centroids_follow_a_crop():
    labels = np.zeros((10, 20), "uint32")
    labels[6, 12] = 5
    got = vm.run(labels, "crop y=4: x=10: ! measure", spacing=(2, 0.5), unit="um")
    assert (got["centroid_y_um"], got["centroid_x_um"], got["bbox_x0"]) == (12, 6, 2)


@pytest.mark.parametrize("shape", [(21, 43, 149), (20, 43, 150), (43, 150), (21, 1, 150)])
def test_an_image_on_another_grid_is_refused(shape):
    with pytest.raises(ValueError, match="another grid"):
        vm.measure(LABELS, np.zeros(shape, "uint8"))


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
def test_masks_of_stats_and_histogram(device, dtype):
    data, mask = noise_of(dtype, (3, 43, 150)), LABELS[7] > 0
    if dtype == "float32":
        data.flat[::11] = np.nan
    stats = run(data, vm.Pipeline().stats(50, "z", mask), device)
    inside = data[:, mask].astype(float)
    equal(stats.nan, np.isnan(inside).sum(1))
    close(stats.mean, np.nanmean(inside, 1))
    equal(stats.percentiles[:, 0], np.nanpercentile(inside, 50, 1, method="inverted_cdf"))
    histogram = vm.histogram(data, 20, mask=mask, devices=device)
    assert histogram.nan == np.isnan(inside).sum()
    for got, wanted in zip(histogram, np.histogram(inside[~np.isnan(inside)], 20), strict=True):
        equal(got, wanted)


def test_logarithmic_bins(device):
    sizes = np.concatenate([np.random.default_rng(0).zipf(1.8, 5000) % 10**5, [0, 1000, 999]])
    got = run(sizes.astype("uint32"), "histogram log=0.2 density=true", device)
    close(got.edges, 10 ** (0.2 * np.arange(len(got.edges))))
    assert got.edges[15] == 1000
    assert got.edges[-2] <= sizes.max() < got.edges[-1]
    equal(got.counts, np.histogram(sizes, got.edges)[0])
    assert got.below == (sizes == 0).sum()
    integers = np.histogram(np.arange(1, got.edges[-1]), got.edges)[0]
    close(got.density, got.counts / got.counts.sum() / integers)
    floats = run(np.array([0.02, 0.5, 0.7, np.nan, np.inf]), "histogram log=1 density=true", device)
    close(floats.edges, [0.01, 0.1, 1])
    close(floats["density"], [1 / 3 / 0.09, 2 / 3 / 0.9])
    assert (floats.nan, floats.above) == (1, 1)


def test_a_column_is_counted_alike_from_the_table_and_from_its_file(tmp_path):
    counts = np.bincount(LABELS.ravel())[1:]
    table, step = tmp_path / "objects.csv", "histogram column=count log=0.25 density=true"
    direct = vm.run(LABELS, f"measure ! write {table} ! {step}")
    equal(direct.counts, np.histogram(counts, direct.edges)[0])
    for name in "csv", "json", "h5", "svg", "png":
        vm.run(table, step, tmp_path / f"sizes.{name}")
    close(pd.read_csv(tmp_path / "sizes.csv")["density"], direct.density)
    close(json.loads((tmp_path / "sizes.json").read_text())["density"], direct.density)
    with h5py.File(tmp_path / "sizes.h5") as file:
        close(file["density"], direct.density)
    assert "Probability density" in (tmp_path / "sizes.svg").read_text()
    even = vm.run(LABELS, "measure ! histogram 7 column=count")
    equal(even.counts, np.histogram(counts, 7)[0])
    assert not vm.run(0 * LABELS, f"measure ! {step}").counts.any()


@pytest.mark.parametrize(
    "steps",
    [
        'expand-labels 1 ! expr "where(cores > 0, 0, a)" type=uint32',
        "multiply 1",
        "median 3",
        "threshold 0 ! multiply cores",
    ],
)
def test_labels_of_frames_stay_apart_in_what_is_computed_from_them(steps):
    mask = np.zeros((2, 9, 12), "u1")
    mask[0, 2:5, 1:4] = mask[1, 3:7, 6:10] = 1
    text = f"label over=yx ! as cores ! {steps}"
    table = vm.run(mask, f"{text} ! measure")
    equal(table["z"], [0, 1])
    equal(table["area"], np.count_nonzero(vm.run(mask, text), (1, 2)))


@pytest.mark.parametrize("step", ["project max", "median 3"])
def test_labels_that_a_filter_has_picked_are_not_averaged(step):
    picked = vm.run(LABELS, f"label ! {step}")
    equal(vm.run(LABELS, f"label ! {step} ! bin 2"), picked[..., :42:2, ::2], strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_zeros_and_ones_are_a_mask_in_any_type(dtype):
    mask = np.array([[1, 0, 1, 1, 0, 1, 0]], dtype)
    equal(vm.size_filter(mask, min=2), [[0, 0, 1, 1, 0, 0, 0]])
    equal(vm.clear_border(mask, over="x"), [[0, 0, 1, 1, 0, 1, 0]])


def test_another_voxel_size_draws_a_warning(tmp_path):
    vm.run(LABELS, "", tmp_path / "image.h5", spacing="1,0.5,0.5um")
    with pytest.warns(Warning, match="along y a voxel of .* is 0.5 .*the labels, 2"):
        vm.run(LABELS, f"measure {tmp_path}/image.h5", spacing="1,2,2um")
