"""Tomography on the CPU, beside SciPy's FFT, ASTRA and algotom."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from machine import CPU_THREADS, Machine, Row, listed_and_drawn, seconds_of
from measure import Measurement, WrongResult, in_turns, median_seconds, required_module
from rows_tomography import BEAM, paganin_step, stripe_step
from scans import absorption, check_alike, check_slice, scan_for

import voxmill as vm


def fourier(machine: Machine, drawn: bool) -> Measurement:
    fft, scan = required_module("scipy.fft"), scan_for(machine, "cpu fourier", drawn, 8)
    data, out = absorption(np, scan), np.empty((scan.rows, scan.width, scan.width), "float32")
    grid = np.ones((fft.next_fast_len(2 * scan.width),) * 2, "complex64")
    step = f"reconstruct center={scan.center} angles=0:180"
    forms = {"one SciPy fft2 a slice": partial(fft.fft2, grid, workers=CPU_THREADS)}
    seconds, peer, theirs = in_turns(partial(vm.run, data, step, out, **machine.cpu), forms, 5)
    check_slice(out[-1], scan, "voxmill")
    return Measurement("slice/s", scan.rows / seconds, peer, 1 / theirs, None)


def direct(machine: Machine, drawn: bool) -> Measurement:
    """On one thread, like ASTRA, which is too slow to be run more than once."""
    astra, scan = required_module("astra"), scan_for(machine, "cpu direct", drawn, 4)
    scan = replace(scan, center=(scan.width - 1) / 2)
    data, out = absorption(np, scan), np.empty((scan.rows, scan.width, scan.width), "float32")
    step = f"reconstruct direct center={scan.center} angles=0:180"
    seconds = seconds_of(step, data, out, 3, machine.cpu | {"threads": 1})
    check_slice(out[-1], scan, "voxmill")
    views = astra.create_proj_geom("parallel", 1, scan.width, scan.radians)
    projector = astra.create_projector("linear", views, astra.create_vol_geom(scan.width))
    machine.owner.callback(astra.clear)
    start = time.perf_counter()
    _, theirs = astra.create_reconstruction("FBP", projector, np.ascontiguousarray(data[:, 0]))
    peer_rate = 1 / (time.perf_counter() - start)
    check_slice(theirs, scan, "ASTRA")
    return Measurement("slice/s", scan.rows / seconds, "ASTRA", peer_rate, None)


def stripes(machine: Machine, drawn: bool) -> Measurement:
    """On one thread, like algotom."""
    removal = required_module("algotom.prep.removal")
    scan = scan_for(machine, "cpu stripes", drawn, 4)
    data = absorption(np, scan, noisy=True)
    out, sinogram = np.empty_like(data), np.ascontiguousarray(data[:, 0])
    seconds = seconds_of(stripe_step(scan, "all"), data, out, 5, machine.cpu | {"threads": 1})
    peer = partial(removal.remove_all_stripe, sinogram, 3.0, scan.large, scan.window)
    check_alike(out[:, 0], peer(), sinogram, "algotom")
    return Measurement("slice/s", scan.rows / seconds, "algotom", 1 / median_seconds(peer, 1), None)


def transforms(machine: Machine) -> Measurement:
    """`paganin` is a transform there and back. SciPy is spared its padding."""
    fft, listed = required_module("scipy.fft"), scan_for(machine, "cpu fft", False)
    scan = replace(listed, views=8, rows=listed.width)
    data = np.exp(-absorption(np, scan, noisy=True))
    out = np.empty_like(data)
    squares = fft.fftfreq(scan.rows)[:, None] ** 2 + fft.rfftfreq(scan.width) ** 2
    area = (
        scan.delta_beta * 1239.84198 / BEAM["energy"] * BEAM["distance"] / BEAM["pixel_size"] ** 2
    )
    response = (1 / (1 + np.pi * area * squares)).astype("float32")

    def by_scipy() -> np.ndarray:
        spectrum = fft.rfft2(data, workers=CPU_THREADS)
        spectrum *= response
        return np.asarray(fft.irfft2(spectrum, data.shape[1:], workers=CPU_THREADS))

    ours = partial(vm.run, data, paganin_step(scan), out, **machine.cpu)
    seconds, peer, theirs = in_turns(ours, {"SciPy, unpadded": by_scipy}, 5)
    middle = slice(3 * scan.width // 8, 5 * scan.width // 8)
    if not abs(out - by_scipy())[:, middle, middle].max() < 1e-3:
        raise WrongResult("differs from SciPy in the middle of the frame")
    return Measurement("Gpixel/s", data.size / 1e9 / seconds, peer, data.size / 1e9 / theirs, None)


ROWS = (
    *listed_and_drawn("cpu/tomo/fourier", "reconstruct", fourier, 0.7, 2),
    *listed_and_drawn("cpu/tomo/direct", "reconstruct direct", direct, 15, 40),
    *listed_and_drawn("cpu/tomo/stripes-all", "remove-stripes all", stripes, 20, 60),
    Row("cpu/tomo/fft", "paganin 250", transforms),
)
