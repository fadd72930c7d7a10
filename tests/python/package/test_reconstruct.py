"""Filtered back-projection against scikit-image and ellipses, and its place in a pipeline."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
from skimage.transform import iradon

import voxmill as vm

from command_helpers import MIB, PEAK_MEMORY
from scan_phantom import ELLIPSES, projections

METHODS = ["direct", "fourier"]
HALF_TURN = np.arange(180.0)
ANGLE_SETS = {
    "half turn": np.arange(400) * 180 / 400,
    "both ends": np.linspace(-90, 90, 401),
    "full turn": np.arange(801) * 360 / 801,
    "backwards": 180 - np.arange(400) * 180 / 400,
    "golden": np.arange(610) * 180 * (5**0.5 - 1) / 2,
    "uneven": 180 * (np.arange(500) / 500) ** 1.5,
}


def pixel_places(size, fineness=1):
    places = (np.arange(size * fineness) - (size * fineness - 1) / 2) / fineness
    return places[None, :], -places[:, None]


def true_slice(size, radius):
    """Each pixel's mean, from 4 x 4 points."""
    x, y = (place / radius for place in pixel_places(size, 4))
    values = 0
    for value, a, b, x0, y0, tilt in ELLIPSES:
        turned = ((x - x0) + 1j * (y - y0)) * np.exp(-1j * np.radians(tilt))
        values = values + value * (np.hypot(turned.real / a, turned.imag / b) <= 1)
    return values.reshape(size, 4, size, 4).mean((1, 3))


def sinogram_of(angles, width, center, radius):
    """Of those ellipses, whose values are per pixel."""
    return projections(angles, width, center, radius, rows=(1,), photons=0)[:, 0] * radius


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def within(size, radius):
    return np.hypot(*pixel_places(size)) <= radius


@pytest.mark.parametrize("window", ["ramp", "shepp-logan", "cosine"])
@pytest.mark.parametrize("width", [31, 129, 301])
def test_direct_is_scikit_images(width, window, device):
    middle = (width - 1) / 2
    sinogram = sinogram_of(HALF_TURN, width, middle, middle)
    sinogram += np.random.default_rng(0).normal(0, 1, sinogram.shape).astype("float32")
    theirs = iradon(sinogram.T.astype(float), HALF_TURN, width, window, circle=False)
    options = {"filter": window, "pad": "zero", "devices": device}
    ours = vm.reconstruct(sinogram, "direct", center=middle, angles="0:180", **options)
    assert abs(ours - theirs)[within(width, middle)].max() < 2e-5 * theirs.max()


@pytest.mark.parametrize("name", ANGLE_SETS)
@pytest.mark.parametrize(("width", "center"), [(256, 131.3), (201, 93.75)])
def test_ellipses(name, width, center):
    angles, radius = ANGLE_SETS[name], min(center, width - 1 - center)
    sinogram, truth = sinogram_of(angles, width, center, radius), true_slice(width, radius)
    seen, flat = within(width, radius), within(width, 0.08 * radius)
    found = {
        (method, window): vm.reconstruct(sinogram, method, center, angles, window)
        for method in METHODS
        for window in ("ramp", "hann")
    }
    errors = {method: rms((found[method, "ramp"] - truth)[seen]) for method in METHODS}
    assert errors["direct"] < 0.025
    assert errors["fourier"] < 1.1 * errors["direct"]
    assert rms((found["fourier", "hann"] - found["direct", "hann"])[seen]) < 0.004
    for values in found.values():
        assert values[flat].mean() == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("center", [20.4, 106.25])
def test_half_acquisition(method, center):
    angles, radius = np.arange(720) / 2, max(center, 127 - center)
    ours = vm.reconstruct(sinogram_of(angles, 128, center, radius), method, center, angles)
    size = 2 * int(radius) + 1
    assert ours.shape == (size, size)
    assert rms((ours - true_slice(size, radius))[within(size, radius)]) < 0.02
    assert ours[within(size, 0.08 * radius)].mean() == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize(("radius", "size"), [(45, 128), (85, 155)])
def test_a_sample_that_overflows_one_side_makes_a_half_acquisition(radius, size):
    angles, report = np.arange(360.0), {}
    sinogram = sinogram_of(angles, 128, 49.5, radius) / radius
    found = vm.reconstruct(sinogram, angles=angles, report=report)
    assert found.shape == (size, size)
    given = vm.reconstruct(sinogram, center=report["found"][0]["value"], angles=angles)
    np.testing.assert_array_equal(given, found)
    assert vm.reconstruct(sinogram, center=49.5, angles=angles, half=False).shape == (128, 128)


@pytest.mark.parametrize("method", METHODS)
def test_a_sweep_has_each_centre_at_the_largest_size(method, device):
    angles = np.arange(0, 360, 4.0)
    scan = projections(angles, 60, 17.5, 40, rows=(1, 2))
    options = {"angles": angles, "mask": "nan", "devices": device}
    sweep = vm.reconstruct(scan, method, center=slice(16, 19, 0.75), **options)
    assert sweep.shape == (4, 2, 87, 87)
    for p, center in enumerate([16, 16.75, 17.5, 18.25]):
        np.testing.assert_array_equal(
            sweep[p], vm.reconstruct(scan, method, center, size=87, **options)
        )


@pytest.mark.parametrize("method", METHODS)
def test_any_part_has_the_bits_of_the_whole(method, device):
    scan = projections(HALF_TURN, 90, 44.2, 40, rows=np.arange(1, 12) / 11)
    step = f"reconstruct {method} center=44.2 angles=0:180"
    whole = vm.run(scan, step, devices=device)
    part = vm.run(scan, f"{step} ! crop z=3:8 y=37:70 x=5:", devices=device)
    np.testing.assert_array_equal(part, whole[3:8, 37:70, 5:])
    report = {}
    capped = vm.run(scan, step, devices=device, memory="2M", device_memory="2M", report=report)
    assert report["devices"][0]["tiles"] > 1
    np.testing.assert_array_equal(capped, whole)


class WatchedScan:
    """Repeats one row of the detector, and counts how often each is read."""

    def __init__(self, sinogram, rows):
        self.voxels = np.broadcast_to(sinogram[:, None], (len(sinogram), rows, sinogram.shape[1]))
        self.shape, self.dtype, self.reads = self.voxels.shape, sinogram.dtype, np.zeros(rows)

    def __getitem__(self, box):
        part = self.voxels[box]
        self.reads[box[1]] += part[:, 0].size / self.voxels[:, 0].size
        return part


def test_a_crop_reads_only_its_rows():
    scan = WatchedScan(np.ones((180, 32), "float32"), 100_000)
    vm.run(scan, "reconstruct center=15 angles=0:180 ! crop z=70000")
    assert scan.reads.nonzero()[0].tolist() == [70000]


def test_the_whole_job_reads_a_large_scan_about_once():
    scan = WatchedScan(counts_of(HALF_TURN, 64, 30, 1)[:, 0], 800)
    steps = "flatfield 10100 dark=100 ! neglog ! remove-stripes all ! reconstruct angles=0:180"
    vm.run(scan, f"{steps} ! rescale uint16 percentiles=1,99", memory="2M", devices="cpu")
    assert 1 <= scan.reads.mean() < 1.05


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [np.nan, -np.inf, 3e38])
def test_an_unusable_value_is_refused_and_leaves_no_trace(method, value, device, tmp_path):
    scan, step = np.ones((20, 3, 16), "float32"), f"reconstruct {method} center=7 angles=0:180"
    clean = vm.run(scan, step, devices=device)
    scan[19, 2, 15] = value
    with pytest.raises(ValueError, match="fill-nan"):
        vm.run(scan, step, out=tmp_path / "volume.tif", devices=device)
    with pytest.raises(ValueError, match="fill-nan"):
        vm.run(scan, f"{step} ! stats", devices=device)
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(vm.run(np.ones_like(scan), step, devices=device), clean)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("center=7", "no angles"),
        ("center=16 angles=0:180", "beside the detector"),
        ("center=7,5 angles=0:180", "center must be"),
        ("center=9:7 angles=0:180", "from 1 to 256"),
        ("center=0:15:0.001 angles=0:180", "from 1 to 256"),
        ("center=7 angles=0:180 half=true", "full turn"),
        ("center=1 angles=0:360", "2 columns from the edge"),
        ("center=7 angles=0:180 size=33", "at most 32"),
        ("center=7 angles=0:180 unit=cm", "pixel=6.5um"),
        ("center=7 angles=0:180 pixel=6.5", "positive length"),
        ("center=7 angles=0:180 iterations=5", "not for the method fourier"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        vm.run(np.ones((40, 2, 16), "float32"), f"reconstruct {arguments}")


def test_a_wide_gap_draws_a_warning():
    with pytest.warns(UserWarning, match="gap of 60 degrees"):
        vm.reconstruct(np.ones((121, 16), "float32"), center=7, angles="-60,60")


def write_scan(path, counts, angles):
    """With a flat of 10,000 over a dark of 100, and pixels 4 um high and 2 um wide."""
    with h5py.File(path, "w") as file:
        detector = file.create_group("entry/instrument/detector")
        fields = np.broadcast_to(np.uint16([100, 10_100])[:, None, None], (2, *counts.shape[1:]))
        data = detector.create_dataset("data", (2 + len(counts), *counts.shape[1:]), "uint16")
        data[:2], data[2:] = fields, counts
        detector["image_key"] = np.r_[2, 1, np.zeros(len(counts), int)]
        for axis, size in ("y", 4), ("x", 2):
            detector[f"{axis}_pixel_size"] = size
            detector[f"{axis}_pixel_size"].attrs["units"] = "um"
        file["entry/sample/rotation_angle"] = np.r_[0, 0, angles]


def counts_of(angles, width, center, rows):
    absorption = projections(angles, width, center, 0.4 * width, rows=(1,), photons=0)
    counts = (100 + 10_000 * np.exp(-absorption)).round().astype("uint16")
    return np.broadcast_to(counts, (len(angles), rows, width))


def test_the_volume_has_its_own_calibration_and_no_angles(tmp_path):
    # As many views as rows and columns, so that no length tells the axes apart.
    angles = np.arange(64) * 180 / 64
    write_scan(tmp_path / "scan.nxs", counts_of(angles, 64, 31, 64), angles)
    steps = "flatfield ! neglog ! reconstruct center=31 unit=mm"
    vm.run(tmp_path / "scan.nxs", steps, out=tmp_path / "volume.h5")
    volume = vm.open(tmp_path / "volume.h5")
    assert (volume.axes, volume.spacing, volume.unit) == ("zyx", {"z": 4, "y": 2, "x": 2}, "um")
    assert volume.scan is None
    assert np.median(volume[5][28:36, 28:36]) == pytest.approx(1 / (0.4 * 64 * 0.002), rel=0.02)


def test_a_scan_of_eight_times_the_cap(voxmill, tmp_path):
    angles, cap = np.arange(512) * 180 / 512, 16 * MIB
    write_scan(tmp_path / "scan.nxs", counts_of(angles, 256, 130.5, 512), angles)
    assert (tmp_path / "scan.nxs").stat().st_size > 8 * cap
    steps = "flatfield ! neglog ! remove-stripes ! reconstruct ! rescale uint16 percentiles=1,99"
    options = ["--devices", "cpu", "--memory", cap]
    words = voxmill.words("run", tmp_path / "scan.nxs", "-o", tmp_path / "v.tif", *options, steps)
    peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *words], timeout=300)
    assert int(peak) < cap + 64 * MIB
    volume = tifffile.imread(tmp_path / "v.tif")
    assert volume.shape == (512, 256, 256)
    assert (volume == volume[0]).all()
    assert np.corrcoef(volume[0].ravel(), true_slice(256, 0.4 * 256).ravel())[0, 1] > 0.98


def test_a_given_pixel_size_keeps_the_spacing_of_the_rows():
    scan = vm.image(np.ones((40, 16, 16), "float32"), axes="zyx")
    options = {"center": 3, "angles": "0:180", "pixel": "2um"}
    assert scan.crop(y="::4").reconstruct(**options).spacing == {"z": 8, "y": 2, "x": 2}
    assert scan.bin((1, 2)).reconstruct(**options).spacing == {"z": 1, "y": 2, "x": 2}


CONE = "reconstruct fdk center=31 source-distance=0.1mm detector-distance=0.3mm unit=mm"


def write_cone_scan(path, sizes):
    angles = np.arange(0, 360, 6.0)
    rows = np.linspace(0.2, 1, 24)[:, None]
    write_scan(path, counts_of(angles, 64, 31, 24) * rows + 100, angles)
    with h5py.File(path, "a") as file:
        for name in "x_pixel_size", "y_pixel_size":
            del file[f"entry/instrument/detector/{name}"]
            for place, size in sizes.items():
                file.create_dataset(f"entry/{place}/{name}", data=size).attrs["units"] = "um"
    return path


@pytest.mark.parametrize("sizes", [{"sample": 1}, {"sample": 1, "instrument/detector": 4}])
@pytest.mark.parametrize("copy", [None, "copy.nx", "copy.h5", "copy.ome.zarr"])
def test_a_cone_magnifies_a_pixel_once(sizes, copy, tmp_path):
    plain = write_cone_scan(tmp_path / "plain.nxs", {"instrument/detector": 4})
    scan, steps = write_cone_scan(tmp_path / "scan.nxs", sizes), "flatfield ! neglog ! "
    expected = vm.run(plain, steps + CONE)
    if copy:
        vm.run(scan, "flatfield ! neglog", out=tmp_path / copy)
        scan, steps = tmp_path / copy, ""
    np.testing.assert_allclose(vm.run(scan, steps + CONE), expected, atol=1e-5 * expected.max())


def test_the_central_ray_follows_a_crop(tmp_path):
    scan = write_cone_scan(tmp_path / "scan.nxs", {"instrument/detector": 4})
    cropped = f"crop y=14: ! flatfield ! neglog ! {CONE}"
    np.testing.assert_array_equal(vm.run(scan, cropped), vm.run(scan, f"{cropped} row=-2.5"))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("flatfield ! remove-stripes ! reconstruct", "put neglog between"),
        ("flatfield ! neglog ! reconstruct angles=0:200", "span 198.89 degrees, but .* 179"),
    ],
)
def test_likely_slips_draw_a_warning(steps, message, tmp_path):
    write_scan(tmp_path / "scan.nxs", counts_of(HALF_TURN, 32, 15, 2), HALF_TURN)
    with pytest.warns(UserWarning, match=message):
        vm.run(tmp_path / "scan.nxs", f"{steps} center=15")
