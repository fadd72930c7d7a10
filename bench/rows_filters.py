"""Flat-field, median and bilateral on the GPU: against NPP and CuPy, and OpenCL against CUDA."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import corners
import npp_peer
import numpy as np
from further_peers import with_clesperanto, with_cucim
from machine import CPU_THREADS, Machine, OfCeiling, Row, seconds_of
from measure import (
    Array,
    Check,
    Measurement,
    Window,
    Work,
    check_close,
    check_near_peer,
    check_quotients,
    check_same,
    median_seconds,
    peer_seconds,
    required_module,
)
from rows_kernels import (
    BILLION,
    OPENCL_FRAMES,
    against_copy,
    device_noise,
    host_result,
    host_stack,
    kernel_seconds,
    resident,
)

import voxmill as vm

FLATFIELD = "flatfield FLAT dark=DARK"


def median_text(window: Window) -> str:
    return "median {},{},{}".format(*window) if window[0] > 1 else f"median {window[2]}"


def median_name(window: Window, dtype: str) -> str:
    return f"median-{'3x3x3' if window[0] > 1 else window[2]}-{dtype}"


@cache
def flat_and_dark(frame: tuple[int, int]) -> tuple[Array, Array]:
    normal = np.random.default_rng(2).standard_normal((2, *frame), np.float32)
    return 2000 + 100 * normal[0], 100 + 10 * normal[1]


def flatfield_of(frame: tuple[int, int], place: Callable[[Array], Array]) -> vm.Pipeline:
    flat, dark = map(place, flat_and_dark(frame))
    return vm.Pipeline().flatfield(flat, dark=dark)


def flatfield(machine: Machine) -> Measurement:
    cupy, data = machine.cupy, device_noise(machine, "uint16")
    ours, theirs = (cupy.empty(data.shape, "float32") for _ in range(2))
    pipeline = flatfield_of(machine.frame, cupy.asarray)
    seconds = seconds_of(pipeline, data, ours, 21, machine.gpu("cuda"))
    flat, dark = map(cupy.asarray, flat_and_dark(machine.frame))

    def correct() -> None:
        cupy.divide(cupy.subtract(data, dark, out=theirs), flat - dark, out=theirs)

    cupy_seconds = median_seconds(machine.finished(correct), 5)
    check_quotients(ours, theirs, "CuPy")
    return against_copy(machine, (data, ours, flat, dark), seconds, cupy_seconds)


def tall(data: Array, out: Array, window: Window) -> tuple[Array, tuple[int, ...], Array]:
    """Peers are fastest with the frames as one tall image."""
    if window[0] > 1:
        return data, window, out
    return data.reshape(-1, data.shape[-1]), window[1:], out.reshape(-1, out.shape[-1])


def with_cucim_median(
    machine: Machine, found: Measurement, data: Array, ours: Array, window: Window
) -> Measurement:
    def by_cucim(filters: Any, out: Array) -> None:
        filters.median(*tall(data, out, window), mode="nearest")

    check = corners.in_interior(check_same, window)
    return with_cucim(machine, found, by_cucim, data, ours, check)


def cupy_median(data: Array, out: Array, window: Window) -> Work:
    """With the cheapest border."""
    median_filter = required_module("cupyx.scipy.ndimage").median_filter
    image, size, output = tall(data, out, window)
    return partial(median_filter, image, size, output=output, mode="nearest")


def median(machine: Machine, window: Window, dtype: str, peer: str, frames: int) -> Measurement:
    """The peer gets only the first `frames`."""
    cupy, data = machine.cupy, device_noise(machine, dtype)
    ours, theirs = cupy.empty_like(data), cupy.zeros_like(data[:frames])
    seconds = seconds_of(median_text(window), data, ours, 21, machine.gpu("cuda"))
    corners.check_median(data, ours, window)

    def prepare() -> Work:
        if peer == "NPP":
            return machine.finished(npp_peer.median(data[:frames], theirs, window[2]))
        return machine.finished(cupy_median(data[:frames], theirs, window))

    taken = peer_seconds(peer, prepare, 5)
    if taken:
        check_same(corners.interior(ours[:frames], window), corners.interior(theirs, window), peer)
    found = resident(machine, (data, ours), seconds, peer, taken and taken * len(data) / frames)
    return with_cucim_median(machine, found, data[:frames], ours[:frames], window)


def large_median(machine: Machine) -> Measurement:
    """OpenCV's time for 8-bit data does not grow with the window, and nor does cuCIM's."""
    cv2, window = required_module("cv2"), (1, 51, 51)
    cv2.setNumThreads(CPU_THREADS)
    data = (device_noise(machine, "float32")[:2] / 8).astype("uint8")
    ours, frame = machine.cupy.empty_like(data), data[0].get()
    seconds = seconds_of(median_text(window), data, ours, 5, machine.gpu("cuda"))
    corners.check_median(data, ours, window)
    theirs = np.empty((1, *frame.shape), frame.dtype)
    taken = median_seconds(lambda: cv2.medianBlur(frame, window[2], theirs[0]), 3)
    check_same(corners.interior(ours[:1].get(), window), corners.interior(theirs, window), "OpenCV")
    found = resident(machine, (data, ours), seconds, "OpenCV on the CPU", taken * len(data))
    return with_cucim_median(machine, found, data, ours, window)


def bilateral(machine: Machine) -> Measurement:
    cupy, data = machine.cupy, device_noise(machine, "float32")
    ours, theirs = cupy.empty_like(data), cupy.zeros_like(data)
    seconds = seconds_of(corners.BILATERAL, data, ours, 11, machine.gpu("cuda"))
    corners.check_bilateral(data, ours)
    weights = (corners.SIGMA, corners.DELTA, corners.RADIUS)
    taken = peer_seconds(
        "NPP", lambda: machine.finished(npp_peer.bilateral(data, theirs, *weights)), 5
    )
    found = resident(machine, (data, ours), seconds, "NPP", taken)
    if not taken:
        return found
    window = (1, corners.RADIUS, corners.RADIUS)
    gap = check_near_peer(corners.interior(ours, window), corners.interior(theirs, window), "NPP")
    return replace(found, details={"mean difference": gap})


def opencl(
    machine: Machine,
    dtype: str,
    pipelines: tuple[vm.Pipeline | str, vm.Pipeline | str],
    check: Check,
) -> tuple[Measurement, Array]:
    """`pipelines` are for CUDA and for OpenCL, which gets only the first frames. Gives
    OpenCL's result too."""
    options, cuda, data = machine.gpu("opencl"), machine.gpu("cuda"), device_noise(machine, dtype)
    theirs = vm.run(data, pipelines[0], **cuda)
    cuda_seconds = seconds_of(pipelines[0], data, theirs, 11, cuda)
    part = host_stack(machine, dtype)[:OPENCL_FRAMES]
    ours = host_result(part.shape, theirs.dtype)
    seconds = kernel_seconds(pipelines[1], part, ours, options)
    # The last frame of the part lacks the neighbour that a 3-D window had on CUDA.
    check(machine.cupy.asarray(ours[:-1]), theirs[: len(part) - 1], "CUDA")
    found = resident(machine, (data, theirs), seconds, "our CUDA", cuda_seconds)
    return replace(found, rate=part.size / BILLION / seconds), ours


def opencl_median(machine: Machine, window: Window, dtype: str, frames: int) -> Measurement:
    """pyclesperanto gets only the first `frames`."""
    found, ours = opencl(machine, dtype, (median_text(window),) * 2, check_same)
    z, y, x = (size // 2 for size in window)

    def prepare(cle: Any, data: Array, out: Array) -> Work:
        return partial(cle.median, data, out, radius_x=x, radius_y=y, radius_z=z)

    part, check = host_stack(machine, dtype)[:frames], corners.in_interior(check_same, window)
    return with_clesperanto(machine, found, prepare, part, ours[:frames], check)


def opencl_bilateral(machine: Machine) -> Measurement:
    return opencl(machine, "float32", (corners.BILATERAL,) * 2, check_close)[0]


def opencl_flatfield(machine: Machine) -> Measurement:
    on_device = flatfield_of(machine.frame, machine.cupy.asarray)
    on_host = flatfield_of(machine.frame, np.asarray)
    return opencl(machine, "uint16", (on_device, on_host), check_quotients)[0]


# The window, the type, the faster of NPP and CuPy, the frames that it gets, the bar and the goal.
MEDIANS: tuple[tuple[Window, str, str, int, float, float | OfCeiling], ...] = (
    ((1, 3, 3), "float32", "NPP", 64, 2.5, OfCeiling(0.9)),
    ((1, 3, 3), "uint16", "NPP", 64, 4, OfCeiling(0.9)),
    ((1, 5, 5), "float32", "NPP", 64, 2, 6),
    ((1, 5, 5), "uint16", "NPP", 64, 3, 6),
    ((1, 7, 7), "float32", "CuPy", 16, 6, 25),
    ((1, 7, 7), "uint16", "CuPy", 16, 10, 25),
    ((1, 9, 9), "float32", "CuPy", 8, 6, 30),
    ((1, 9, 9), "uint16", "CuPy", 8, 10, 30),
    ((1, 15, 15), "float32", "CuPy", 2, 5, 30),
    ((1, 15, 15), "uint16", "NPP", 2, 5, 30),
    ((3, 3, 3), "float32", "CuPy", 16, 5, 20),
    ((3, 3, 3), "uint16", "CuPy", 16, 5, 20),
)

ROWS = (
    Row("gpu/resident/flatfield", FLATFIELD, flatfield, 0.8, 0.95),
    *(
        Row(
            f"gpu/resident/{median_name(window, dtype)}",
            median_text(window),
            partial(median, window=window, dtype=dtype, peer=peer, frames=frames),
            bar,
            goal,
        )
        for window, dtype, peer, frames, bar, goal in MEDIANS
    ),
    Row("gpu/resident/median-51-uint8", "median 51", large_median, 1),
    Row("gpu/resident/bilateral", corners.BILATERAL, bilateral, 2.3, 5),
    Row("gpu/opencl/flatfield", FLATFIELD, opencl_flatfield, 0.5),
    *(
        Row(
            f"gpu/opencl/{median_name(window, dtype)}",
            median_text(window),
            partial(opencl_median, window=window, dtype=dtype, frames=max(frames // 4, 1)),
            0.25 if dtype == "uint16" else 0.5,
        )
        for window, dtype, _, frames, *_ in MEDIANS
    ),
    Row("gpu/opencl/bilateral", corners.BILATERAL, opencl_bilateral, 0.5),
)
