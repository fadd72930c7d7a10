"""remove-stripes against algotom and nabu, and on real scans."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from algotom.prep import removal
from nabu.thirdparty.pore3d_deringer_munch import munchetal_filter


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(voxmill, device):
    """Returns the result for an array, and leaves the report in `run.report`."""

    def run_job(array, pipeline, *options):
        np.save("in.npy", array)
        options += ("--devices", device, "--overwrite", "--report", "-")
        done = voxmill("run", "in.npy", "-o", "out.npy", *options, *pipeline.split())
        run_job.report = json.loads(done.stdout)
        return np.load("out.npy")

    return run_job


def clean_sinogram(views, width):
    angle, x = np.linspace(0, np.pi, views)[:, None], np.linspace(-1, 1, width)
    return 1 + np.exp(-((x - 0.4 * np.sin(angle + 1)) ** 2) / 0.2)


def striped_sinogram(views=181, width=257, seed=0):
    """With narrow stripes, a wide one, and a column each that is nearly stuck or flickers."""
    random = np.random.default_rng(seed)
    gains = random.normal(1, 0.01, width)
    gains[width // 2 : width // 2 + 8] = 1.3
    sinogram = clean_sinogram(views, width) * gains + random.normal(0, 0.02, (views, width))
    sinogram[:, width // 4] = 0.5 + 1e-5 * random.permutation(views)
    sinogram[:, -width // 4] += random.normal(0, 0.3, views)
    return sinogram.astype("float32")


def without_ties(sinogram):
    """algotom's sort is not stable. The step leaves room for the rounding of `large`."""
    order = np.argsort(sinogram, axis=0)
    steps = 2e-6 * np.argsort(order, axis=0)
    return (sinogram + steps).astype("float32")


@pytest.mark.parametrize("size", [21, 10])
def test_sorting_is_algotom(run, size):
    sinogram = without_ties(striped_sinogram())
    wanted = removal.remove_stripe_based_sorting(sinogram, size)
    np.testing.assert_array_equal(run(sinogram, f"remove-stripes size={size}"), wanted)


@pytest.mark.parametrize(("size", "snr"), [(51, 3), (22, 1.5)])
def test_large_and_dead_are_algotom(run, size, snr):
    sinogram, arguments = without_ties(striped_sinogram()), f"large={size} snr={snr}"
    large = removal.remove_large_stripe(sinogram, snr, size)
    np.testing.assert_allclose(run(sinogram, f"remove-stripes large {arguments}"), large, 1e-6)
    dead = removal.remove_dead_stripe(sinogram, snr, size, residual=False)
    np.testing.assert_allclose(run(sinogram, f"remove-stripes dead {arguments}"), dead, 1e-6)
    assert np.abs(large - sinogram)[:, 130].min() > 0.1
    assert np.abs(dead - sinogram)[:, 64].min() > 0.1


def test_all_is_algotom_for_each_row(run):
    sinograms = [without_ties(striped_sinogram(seed=seed)) for seed in range(2)]
    wanted = np.stack([removal.remove_all_stripe(sinogram) for sinogram in sinograms], 1)
    np.testing.assert_allclose(run(np.stack(sinograms, 1), "remove-stripes all"), wanted, 1e-6)


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize(
    ("shape", "sigma", "depth"), [((512, 480), 1, 4), ((181, 257), 3, 5), ((300, 131), 0.5, 2)]
)
def test_wavelet_is_nabu(run, shape, sigma, depth):
    sinogram = striped_sinogram(*shape)
    found = run(sinogram, f"remove-stripes wavelet sigma={sigma} depth={depth}")
    np.testing.assert_allclose(found, munchetal_filter(sinogram, depth, sigma), 0, 1e-5)


@pytest.mark.parametrize("method", ["all", "wavelet"])
def test_a_cap_changes_no_bit(run, method):
    scan = np.stack([striped_sinogram(seed=seed) for seed in range(24)], 1)
    whole = run(scan, f"remove-stripes {method}", "--threads", "1")
    capped = run(scan, f"remove-stripes {method}", "--memory", "4M", "--threads", "3")
    assert run.report["devices"][0]["tiles"] > 1
    np.testing.assert_array_equal(capped, whole)


def test_threads_share_a_sinogram_under_a_tight_cap(voxmill):
    np.lib.format.open_memmap("in.npy", "w+", "uint16", (1800, 8, 2048))
    options = ("--devices", "cpu", "--threads", "4", "--memory", "160M", "--explain")
    plan = voxmill("run", "in.npy", "-o", "out.npy", *options, "remove-stripes", "all").stdout
    assert "4 threads" in plan


def test_a_real_sinogram_of_integers_with_ties(run, data):
    counts = tifffile.imread(data / "tomography" / "neutron_360_sinogram.tif")
    assert counts.dtype == "uint16"
    order = np.argsort(counts, axis=0, kind="stable")
    # algotom gives the right value for each rank, but ties take their ranks in any order.
    ranks = removal.remove_stripe_based_sorting(np.sort(counts, axis=0))
    found = run(counts, "remove-stripes")
    assert found.dtype == "float32"
    np.testing.assert_array_equal(np.take_along_axis(found, order, 0), np.sort(ranks, axis=0))


def test_a_scan_keeps_its_angles(voxmill, data):
    scan = data / "tomography" / "tooth.h5"
    voxmill("run", scan, "-o", "out.nx", "flatfield", "!", "neglog", "!", "remove-stripes", "all")
    with h5py.File(scan) as given, h5py.File("out.nx") as made:
        entry = made["entry"]
        assert entry["instrument/detector/data"].shape == given["exchange/data"].shape
        np.testing.assert_allclose(entry["sample/rotation_angle"], given["exchange/theta"], 1e-6)


def test_nan_leaves_no_output(voxmill, device, tmp_path):
    sinogram = striped_sinogram()
    sinogram[7, 9] = np.nan
    np.save("in.npy", sinogram)
    words = ("run", "in.npy", "-o", "out.npy", "--devices", device)
    assert "put fill-nan before" in voxmill.error(*words, "remove-stripes", status=2)
    assert not (tmp_path / "out.npy").exists()
    voxmill(*words, "fill-nan", "!", "remove-stripes")
    assert np.isfinite(np.load("out.npy")).all()


@pytest.mark.parametrize(
    ("words", "width", "advice"),
    [
        ("all", 160, "size=3 large=5"),
        ("dead", 160, "large=5"),
        ("sorting", 100, "size=3"),
        ("sorting", 160, None),
        ("all", 260, None),
        ("all large=51", 160, None),
        ("wavelet", 100, None),
    ],
)
def test_default_windows_that_are_wide_for_the_scan_draw_a_warning(run, words, width, advice):
    run(np.random.default_rng(0).random((40, width), "f4"), f"remove-stripes {words}")
    assert [text.split("compare ")[1] for text in run.report["warnings"]] == [advice] * bool(advice)
