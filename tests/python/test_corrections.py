"""Flat-field correction and denoising, from file to file."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import definitions
from command_helpers import MIB, PEAK_MEMORY, names_in, random_stack, save

CLEANING = "outliers 500 kind=both ! flatfield {} dark={} ! median 3 ! neglog"
SHAPE = (6, 45, 70)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(voxmill, device):
    """Returns the result, and leaves the report in `run.report` and stderr in `run.stderr`."""

    def run_job(source, *words):
        options = ("--devices", device, "--overwrite", "--report", "-")
        done = voxmill("run", source, "-o", "out.tif", *options, *words)
        run_job.report, run_job.stderr = json.loads(done.stdout), done.stderr
        return tifffile.imread("out.tif")

    return run_job


def save_series(folder, frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        save(folder / f"frame{number}.tif", frame)
    return frames


@pytest.fixture
def scan(tmp_path):
    """Projections, flats and darks with hot and dead pixels, each in a folder of frames."""
    random = np.random.default_rng(1)

    def frames(count, level):
        voxels = random.normal(level, level / 20, (count, *SHAPE[1:])).astype(np.uint16)
        voxels.flat[random.integers(0, voxels.size, 40)] = [0, 60000] * 20
        return voxels

    return [
        save_series(tmp_path / name, frames(count, level))
        for name, count, level in [("tomo", SHAPE[0], 2000), ("flats", 4, 4000), ("darks", 3, 100)]
    ]


def assert_quotients(result, expected):
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=0)


def assert_is_cleaned(result, data, flats, darks):
    data, flats, darks = (definitions.scipy_outliers(each, 500) for each in (data, flats, darks))
    corrected = definitions.flatfield(data, flats.mean(axis=0), darks.mean(axis=0))
    expected = definitions.neglog(ndimage.median_filter(corrected, 3, axes=(-2, -1)))
    assert (result.dtype, result.shape) == (np.float32, expected.shape)
    assert np.all(abs(result - expected) <= 1e-5 * np.maximum(abs(expected), 1))


def test_neutron_radiograph_matches_scipy(run, data):
    sample, flat, dark = (
        data / "tomography" / "neutron" / name for name in ("edge20mm_0000.tif", "ob.tif", "dc.tif")
    )
    result = run(sample, CLEANING.format(f"'{flat}'", f"'{dark}'"))
    assert_is_cleaned(
        result, tifffile.imread(sample), *(tifffile.imread(f)[None] for f in (flat, dark))
    )


def test_folders_of_frames_are_cleaned_in_one_pass(run, scan):
    result = run("tomo/", CLEANING.format("flats/", "darks/"))
    assert_is_cleaned(result, *scan)
    assert run.report["passes"] == 1


def test_a_single_flat_is_used_as_it_is(run, scan):
    result = run("tomo", "flatfield flats/frame1.tif")
    assert_quotients(result, definitions.flatfield(scan[0], scan[1][1]))


@pytest.mark.parametrize("reduce", ["mean", "median"])
def test_stacks_of_flats_are_reduced(run, scan, reduce):
    data, flats, darks = scan
    flat, dark = (getattr(np, reduce)(stack, axis=0) for stack in (flats, darks))
    result = run("tomo", f"flatfield flats/*.tif dark=darks reduce={reduce}")
    assert_quotients(result, definitions.flatfield(data, flat, dark))


def binned(stack):
    return stack[:, :44].reshape(-1, 22, 2, 35, 2).sum(axis=(2, 4), dtype=float)


@pytest.mark.parametrize(
    ("earlier", "prepare"),
    [
        ("crop y=3:40:2 x=-30:", lambda stack: stack[:, 3:40:2, -30:]),
        ("bin 2 op=sum", binned),
        ("median 5 border=wrap", lambda stack: definitions.median(stack, (5, 5), "wrap")),
        ("fill-nan median", lambda stack: stack),
        ("crop x=5: ! outliers 500", lambda stack: definitions.outliers(stack[..., 5:], 500)),
    ],
)
def test_flats_and_darks_go_through_earlier_steps(run, scan, earlier, prepare):
    data, flats, darks = map(prepare, scan)
    expected = definitions.flatfield(data, flats.mean(axis=0), darks.mean(axis=0))
    assert_quotients(run("tomo", f"{earlier} ! flatfield flats dark=darks"), expected)


def test_flats_go_through_a_gaussian(run, scan):
    data, flats = (ndimage.gaussian_filter(stack.astype(float), (0, 2, 2)) for stack in scan[:2])
    assert_quotients(run("tomo", "gaussian 2 ! flatfield flats"), data / flats.mean(axis=0))


def test_a_crop_of_the_stack_leaves_all_the_flats(run, scan):
    expected = definitions.flatfield(scan[0][4:, 1:], scan[1][:, 1:].mean(axis=0))
    assert_quotients(run("tomo", "crop z=4: y=1: ! flatfield flats"), expected)


@pytest.mark.parametrize("earlier", ["multiply 2", "median 3,3,3", "gaussian 1,1,1", "neglog"])
def test_other_steps_need_prepared_flats(voxmill, run, scan, earlier):
    line = voxmill.error("run", "tomo", "-o", "no.tif", f"{earlier} ! flatfield flats", status=2)
    assert "prepared=true" in line
    assert earlier.split()[0] in line
    expected = definitions.flatfield(run("tomo", earlier), scan[1].mean(axis=0))
    assert_quotients(run("tomo", f"{earlier} ! flatfield flats prepared=true"), expected)


@pytest.mark.parametrize("cap", [(), ("--memory", "256K", "--device-memory", "256K")])
def test_a_bad_flat_warns_and_stays_finite(run, cap):
    data = np.full((5, 200, 300), 60, np.uint16)
    flat, dark = np.full_like(data[0], 110), np.full_like(data[0], 10)
    flat[::50, 7], flat[199, -3:], data[:, 100] = 10, 9, 5
    for name, image in (("in.tif", data), ("flat.tif", flat), ("dark.tif", dark)):
        save(name, image)
    result = run("in.tif", *cap, "flatfield flat.tif dark=dark.tif ! median 1,3 ! neglog")
    assert np.isfinite(result).all()
    expected = definitions.neglog(
        definitions.median(definitions.flatfield(data, flat, dark), (1, 3))
    )
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    (warning,) = run.report["warnings"]
    assert " 7 pixels" in f" {warning}"
    assert warning in run.stderr


def test_a_good_flat_does_not_warn(run, scan):
    run("tomo", "median 3 ! flatfield flats dark=darks")
    assert run.stderr == ""


@pytest.mark.parametrize("reduce", ["mean", "median"])
def test_flats_larger_than_the_cap_give_the_same_bits(run, tmp_path, reduce):
    for seed, (name, count) in enumerate([("in.tif", 3), ("flats.tif", 9), ("darks.tif", 4)]):
        random_stack(tmp_path / name, (count, 700, 1100), seed)
    job = f"outliers 500 ! flatfield flats.tif dark=darks.tif reduce={reduce} ! median 3"
    whole, warnings = run("in.tif", job), run.report["warnings"]
    capped = run("in.tif", "--memory", "2M", "--device-memory", "2M", job)
    np.testing.assert_array_equal(capped.view(np.uint32), whole.view(np.uint32))
    assert set(warnings) <= set(run.report["warnings"])
    assert names_in(tmp_path) == ["darks.tif", "flats.tif", "in.tif", "out.tif"]


def test_large_flats_count_towards_the_cap(voxmill):
    # A reduced flat and dark of this size would take 128 MiB as float32.
    for name, level in (("in.tif", 60), ("flats.tif", 110), ("darks.tif", 10)):
        save(name, np.broadcast_to(np.uint8(level), (2, 4096, 4096)))
    words = voxmill.words(
        *("run", "in.tif", "-o", "out.tif", "--devices", "cpu", "--memory", "16M"),
        "flatfield flats.tif dark=darks.tif ! multiply 100 ! convert uint8",
    )
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_MEMORY, *words]))
    assert peak < (16 + 64) * MIB
    assert (tifffile.imread("out.tif") == 50).all()


@pytest.mark.parametrize("border", ["reflect", "wrap"])
@pytest.mark.parametrize("sizes", [(3, 3, 3), (9, 2, 3)])
def test_a_median_across_tiles_has_no_seams(run, tmp_path, sizes, border):
    stack = random_stack(tmp_path / "in.tif", (17, 101, 131))
    job = "median {},{},{} border={}".format(*sizes, border)
    result = run("in.tif", "--memory", "256K", "--device-memory", "256K", job)
    assert run.report["devices"][0]["tiles"] > 2
    np.testing.assert_array_equal(result, ndimage.median_filter(stack, sizes, mode=border))


def test_a_51_by_51_median(run, tmp_path):
    frame = random_stack(tmp_path / "in.tif", (70, 140))
    np.testing.assert_array_equal(run("in.tif", "median 51"), ndimage.median_filter(frame, 51))


def test_an_even_median_with_a_nan_pixel(run):
    frame = np.random.default_rng(1).normal(size=(9, 11)).astype(np.float32)
    frame[4, 5] = np.nan
    save("in.tif", frame)
    expected = ndimage.median_filter(np.nan_to_num(frame, nan=-np.inf), 4)
    expected[4, 5] = np.nan
    np.testing.assert_array_equal(run("in.tif", "median 4"), expected)


def growing_domains(frames=64, shape=(72, 96)):
    """A noisy movie of discs that grow from two seeds, and when each pixel turns; -1 for never."""
    y, x = np.indices(shape)
    arrival = np.minimum(14 + np.hypot(y - 20, x - 25), 20 + np.hypot(y - 50, x - 70) * 1.2)
    times = np.where(arrival < frames - 14, np.ceil(arrival), -1).astype(np.int32)
    turned = (times >= 0) & (np.arange(frames)[:, None, None] >= times)
    noise = np.random.default_rng(1).normal(0, 8, turned.shape)
    return (100 + 40 * turned + noise).astype(np.uint8), times


@pytest.mark.parametrize("falls", [False, True])
def test_switch_times_of_growing_domains_are_recovered(voxmill, device, tmp_path, falls):
    movie, times = growing_domains()
    save("movie.tif", 255 - movie if falls else movie, "TYX")
    job = "bilateral 2 radius=5 delta=10 iterations=3 ! switch-time"
    voxmill("run", "movie.tif", "-o", "maps/{name}.tif", "--devices", device, *job.split())
    assert names_in(tmp_path / "maps") == ["step.tif", "time.tif"]
    time, step = tifffile.imread("maps/time.tif"), tifffile.imread("maps/step.tif")
    assert (time.dtype, step.dtype, time.shape) == (np.int32, np.float32, times.shape)
    turned = times >= 0
    assert np.mean(time[turned] == times[turned]) > 0.95
    assert abs(time - times)[turned].max() <= 2
    assert np.median(step[turned]) == pytest.approx(40, abs=2)
    assert step[~turned].max() < 20 < step[turned].min()


def test_a_threshold_leaves_out_pixels_that_never_switch(run):
    movie, times = growing_domains()
    save("movie.tif", movie, "TYX")
    job = "bilateral 2 radius=5 delta=10 iterations=3 border=flip ! switch-time threshold=mean"
    np.testing.assert_array_equal(run("movie.tif", f"{job} result=time") < 0, times < 0)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("median 0", ["median", "size", "0"]),
        ("median -3", ["median", "size", "-3"]),
        ("median 3,0,3", ["median", "size"]),
        ("median 2.5", ["median", "size"]),
        ("outliers 5 size=0", ["outliers", "size", "0"]),
        ("outliers -5", ["outliers", "threshold", "-5"]),
        ("bilateral 2 delta=0", ["bilateral", "delta", "0"]),
        ("bilateral 2", ["bilateral", "delta"]),
        ("bilateral 0 delta=1", ["bilateral", "sigma", "0"]),
        ("bilateral 2 delta=1 radius=-1", ["bilateral", "radius", "-1"]),
        ("bilateral 2 delta=1 iterations=0", ["bilateral", "iterations", "0"]),
        ("bilateral 2 delta=1 radius=23 border=flip", ["bilateral", "radius", "flip", "45"]),
        ("flatfield other.tif", ["flatfield", "flat", "45", "70", "44", "71"]),
        ("flatfield in.tif dark=other.tif", ["flatfield", "dark", "45", "70", "44", "71"]),
        ("crop y=:9 x=:9 ! flatfield other.tif", ["flatfield", "45", "70", "44", "71"]),
        ("flatfield short.tif reduce=none", ["flatfield", "flat", "19", "13"]),
        ("flatfield", ["flatfield", "flat"]),
        ("flatfield in.tif interpolate=true", ["flatfield", "interpolate"]),
        ("neglog -1", ["neglog", "floor", "-1"]),
        ("normalize y=50:60", ["normalize", "y", "45"]),
        ("switch-time result=time", ["switch-time", "width", "10", "19"]),
        ("switch-time 0 result=time", ["switch-time", "width", "0"]),
        ("switch-time 2", ["{name}"]),
        ("switch-time 2 ! median 3", ["median", "result="]),
    ],
)
def test_wrong_parameters_are_named(voxmill, tmp_path, job, words):
    shapes = {"in.tif": (19, 45, 70), "other.tif": (44, 71), "short.tif": (13, 45, 70)}
    for name, shape in shapes.items():
        random_stack(tmp_path / name, shape)
    line = voxmill.error("run", "in.tif", "-o", "out.tif", *job.split(), status=2)
    assert [word for word in words if word not in line] == [], line
    assert names_in(tmp_path) == list(shapes)


@pytest.mark.parametrize("before", ["", "switch-time 2 result=step !"])
def test_passes_that_repeat_bilateral_keep_to_one_kind_of_device(voxmill, device, before):
    random_stack(Path("in.tif"), (8, 45, 70))
    job = f"{before} bilateral 1 delta=9 ! rescale uint8"
    done = voxmill("run", "in.tif", "-o", "out.tif", "--devices", f"cpu,{device}", job)
    assert ("same bits in every pass" in done.stderr) == (device != "cpu")


def test_a_frame_whose_values_cancel_has_a_mean_of_zero(run, tmp_path):
    frame = save(tmp_path / "in.tif", np.float32([[1, 4, -3], [0, -5, 1], [0, 2, 0]]))
    assert np.array_equal(run("in.tif", "normalize to=1"), frame)
    assert "mean of 0" in run.stderr
