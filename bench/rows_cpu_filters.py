"""Flat-field, median, bilateral and histogram on the CPU, against OpenCV, SciPy and NumPy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import corners
import numpy as np
from machine import CPU_THREADS, Machine, OfCeiling, Row
from measure import (
    Array,
    Measurement,
    check_near_peer,
    check_quotients,
    check_same,
    in_turns,
    optional_module,
)
from rows_cpu import MILLION, UNIT, against, copy_ceiling, noise, opencv
from rows_filters import FLATFIELD, flat_and_dark, flatfield_of

import voxmill as vm


def noise_of(machine: Machine, dtype: str) -> Array:
    data = noise(machine.frame)
    return (data / 8 if dtype == "uint8" else data).astype(dtype, copy=False)


def median_against_opencv(machine: Machine, size: int, dtype: str, frames: int) -> Measurement:
    data, cv2, window = noise_of(machine, dtype)[:frames], opencv(), (1, size, size)
    ours, theirs = np.empty_like(data), np.empty_like(data)

    def blur(frame: Array, out: Array) -> None:
        cv2.medianBlur(frame, size, out)

    # medianBlur need not use OpenCV's threads, so a caller's own may be faster.
    with ThreadPoolExecutor(CPU_THREADS) as pool:
        forms = cv2 and {
            "OpenCV": lambda: list(map(blur, data, theirs)),
            "OpenCV, a frame a thread": lambda: list(pool.map(blur, data, theirs)),
        }
        found = against(machine, f"median {size}", (data, ours), "OpenCV", forms, 1 + frames * 4)
    corners.check_median(data, ours, window)
    if cv2:
        check_same(corners.interior(ours, window), corners.interior(theirs, window), "OpenCV")
    return found


def median_against_scipy(machine: Machine, size: int, frames: int, rows: int) -> Measurement:
    """SciPy gets only the first `rows` of one frame."""
    data, window = noise_of(machine, "uint16")[:frames], (1, size, size)
    ndimage, part = optional_module("scipy.ndimage"), data[:1, :rows]
    ours, theirs = np.empty_like(data), np.empty_like(part)
    forms = ndimage and {"SciPy": partial(ndimage.median_filter, part[0], size, output=theirs[0])}
    found = against(machine, f"median {size}", (data, ours), "SciPy", forms, 3, part.size)
    corners.check_median(data, ours, window)
    if ndimage:
        kept = part.shape[1] - size // 2
        check_same(ours[0, :kept], theirs[0, :kept], "SciPy")
    return found


def bilateral(machine: Machine) -> Measurement:
    data, cv2 = noise(machine.frame), opencv()
    ours, theirs = np.empty_like(data), np.empty_like(data[:2])
    weights = (2 * corners.RADIUS + 1, corners.DELTA, corners.SIGMA)

    def smooth() -> None:
        for frame, out in zip(data, theirs, strict=False):
            cv2.bilateralFilter(frame, *weights, out, cv2.BORDER_REFLECT)

    forms = cv2 and {"OpenCV": smooth}
    found = against(machine, corners.BILATERAL, (data, ours), "OpenCV", forms, 5, theirs.size)
    corners.check_bilateral(data, ours)
    if not cv2:
        return found
    gap = check_near_peer(ours[: len(theirs)], theirs, "OpenCV")
    return replace(found, details={"mean difference": gap})


def flatfield(machine: Machine) -> Measurement:
    data, (flat, dark) = noise_of(machine, "uint16"), flat_and_dark(machine.frame)
    ours, theirs = (np.empty(data.shape, np.float32) for _ in range(2))

    def correct() -> None:
        np.divide(np.subtract(data, dark, out=theirs), flat - dark, out=theirs)

    pipeline = flatfield_of(machine.frame, np.asarray)
    found = against(machine, pipeline, (data, ours), "NumPy", {"NumPy": correct}, 15)
    check_quotients(ours, theirs, "NumPy")
    return found


def histogram(machine: Machine) -> Measurement:
    data, bins, limits = noise(machine.frame), 1000000, (500, 1500)
    run = partial(vm.histogram, data, bins, range=limits, **machine.cpu)
    seconds, peer, taken = in_turns(run, {"NumPy": partial(np.histogram, data[0], bins, limits)}, 5)
    exact = sum(np.histogram(frame.astype(float), bins, limits)[0] for frame in data)
    check_same(run().counts, exact, "NumPy in float64")
    rate, peer_rate = data.size / MILLION / seconds, data[0].size / MILLION / taken
    return Measurement(UNIT, rate, peer, peer_rate, copy_ceiling(machine, data))


def median_row(
    size: int,
    dtype: str,
    measure: Callable[..., Measurement],
    bar: float,
    goal: float | OfCeiling | None = None,
) -> Row:
    name, pipeline = f"cpu/median-{size}-{dtype}", f"median {size}"
    return Row(name, pipeline, partial(measure, size=size), bar, goal)


ROWS = (
    Row("cpu/flatfield", FLATFIELD, flatfield, 2, OfCeiling(1)),
    *(
        median_row(size, dtype, partial(median_against_opencv, dtype=dtype, frames=8), 1.2, goal)
        for size, goal in ((3, OfCeiling(1)), (5, 3))
        for dtype in ("float32", "uint16")
    ),
    median_row(7, "uint16", partial(median_against_scipy, frames=8, rows=256), 100, 400),
    median_row(15, "uint16", partial(median_against_scipy, frames=2, rows=64), 30, 200),
    median_row(51, "uint16", partial(median_against_scipy, frames=1, rows=32), 1),
    median_row(51, "uint8", partial(median_against_opencv, dtype="uint8", frames=1), 1),
    Row("cpu/bilateral", corners.BILATERAL, bilateral, 2, 5),
    Row("cpu/histogram-1000000", "histogram 1000000 range=500,1500", histogram, 6, 20),
)
