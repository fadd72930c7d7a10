"""paganin against nabu, and on frames and files of the sizes and kinds that scans have."""

import numpy as np
import pytest
from format_helpers import load, same
from nabu.preproc.phase import PaganinPhaseRetrieval

import voxmill as vm

ENERGY, DISTANCE, PIXEL = 25, 0.1, 2e-6
BEAM = {"energy": ENERGY, "distance": "100mm", "pixel": "2um"}


def delta_beta(length):
    """The ratio that gives a filter of that many pixels."""
    return (length * PIXEL) ** 2 * 4 * np.pi / (1.23984198e-9 / ENERGY * DISTANCE)


def transmission(shape):
    """Noisy, with sharp edges, and different at each border."""
    y, x = (np.linspace(0, 1, count) for count in shape[-2:])
    sample = 1 - 0.6 * (np.hypot(y[:, None] - 0.9, x - 0.2) < 0.35) - 0.2 * x
    return (sample + np.random.default_rng(0).normal(0, 0.02, shape)).astype("float32")


def by_nabu(frames, ratio, energy=ENERGY, distance=DISTANCE, pixel=PIXEL):
    retrieval = PaganinPhaseRetrieval(frames.shape[1:], distance, energy, ratio, pixel)
    return np.array([retrieval.apply_filter(frame) for frame in frames])


@pytest.mark.parametrize("length", [1, 3.7, 12])
def test_against_nabu(device, length):
    frames = transmission((2, 193, 301))
    found = vm.paganin(frames, delta_beta(length), devices=device, **BEAM)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, by_nabu(frames, delta_beta(length)), rtol=0, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 3, 16384), (1, 4500, 40), (3, 7, 4100), (3, 600, 590)])
def test_lines_beyond_shared_memory_and_many_frames(device, shape):
    frames = transmission(shape)
    padded = np.pad(frames.astype(float), [(0, 0), (32, 32), (32, 32)], "edge")
    squares = np.fft.fftfreq(padded.shape[1])[:, None] ** 2 + np.fft.rfftfreq(padded.shape[2]) ** 2
    spectra = np.fft.rfft2(padded) / (1 + (2 * np.pi * 1.9) ** 2 * squares)
    expected = np.fft.irfft2(spectra, padded.shape[1:])[:, 32:-32, 32:-32]
    found = vm.paganin(frames, delta_beta(1.9), devices=device, **BEAM)
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5)


def test_the_same_bits_under_a_cap(device):
    frames = transmission((12, 200, 300))
    whole = vm.paganin(frames, 100, devices=device, **BEAM)
    same(vm.paganin(frames, 100, devices=device, memory="2M", threads=1, **BEAM), whole)


def test_a_scan_brings_its_own_settings(voxmill, data, tmp_path):
    scan = data / "tomography" / "esrf_synthetic.nx"
    for steps, pixel in ("flatfield", "1.3um"), ("bin 2,1 ! flatfield", "2.6,1.3um"):
        given = f"{steps} ! paganin 30 energy=20 distance=5cm pixel={pixel}"
        expected = load(voxmill, tmp_path, scan, pipeline=given)
        voxmill("run", scan, "-o", tmp_path / "flat.nx", "--overwrite", steps)
        for name, before in (scan, f"{steps} ! "), (tmp_path / "flat.nx", ""):
            found = load(voxmill, tmp_path, name, pipeline=f"{before}paganin 30")
            np.testing.assert_allclose(found, expected, rtol=1e-6)
    load(
        voxmill, tmp_path, scan, pipeline="flatfield ! neglog ! paganin 30", warning="before neglog"
    )
    line = voxmill.error("run", scan, "-o", tmp_path / "a.npy", "paganin 30 distance=5", status=2)
    assert "as in 100mm" in line
