"""GPU kernels: on CuPy arrays against CuPy and the copy rate, and OpenCL against CUDA."""

import os
import statistics
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import corners
import cupy_peer
import numpy as np
from further_peers import Prepare, with_clesperanto, with_cucim_gaussian
from machine import Machine, OfCeiling, Row, poison, seconds_of
from measure import (
    BACKGROUND_PROJECTION,
    DEVIATION,
    MEAN,
    Array,
    Measurement,
    Work,
    check_close,
    fastest,
    median_seconds,
    moved_bytes,
    required_module,
)

import voxmill as vm

FRAMES = 64
# Enough to time kernels, where each run must also cross the bus.
OPENCL_FRAMES = 16
UNIT, BILLION = "Gvoxel/s", 1e9
OVERHEAD_ALLOWED = 100e-6
GAUSSIAN = "gaussian 2,2,2"


def device_noise(machine: Machine, dtype: str, seed: int = 1) -> Array:
    random = machine.cupy.random.RandomState(seed)
    data = random.standard_normal((FRAMES, *machine.frame), dtype="float32")
    data *= DEVIATION
    data += MEAN
    return data.astype(dtype, copy=False)


@cache
def host_stack(machine: Machine, dtype: str = "uint16") -> Array:
    return device_noise(machine, dtype).get()


def resident(
    machine: Machine,
    arrays: tuple[Array, ...],
    seconds: float,
    peer: str,
    peer_seconds: float | None,
) -> Measurement:
    """`arrays` are the data, and whatever else must be read or written."""
    work = arrays[0].size / BILLION
    ceiling = work * machine.device_copy_rate / moved_bytes(*arrays)
    return Measurement(UNIT, work / seconds, peer, peer_seconds and work / peer_seconds, ceiling)


def background_projection(machine: Machine) -> Measurement:
    cupy, stack = machine.cupy, device_noise(machine, "uint16")
    ours, theirs = (cupy.empty(machine.frame, "float32") for _ in range(2))
    seconds = seconds_of(BACKGROUND_PROJECTION, stack, ours, 21, machine.gpu("cuda"))
    scratch = cupy.empty(stack.shape, "float32")
    peer = machine.finished(lambda: cupy_peer.background_projection(stack, scratch, theirs))
    peer_seconds = median_seconds(peer, 5)
    check_close(ours, theirs, "CuPy")
    found = resident(machine, (stack, ours), seconds, "CuPy", peer_seconds)
    return with_cucim_gaussian(machine, found, stack, ours, (1, 5, 5))


def gaussian(machine: Machine) -> Measurement:
    cupy, data = machine.cupy, device_noise(machine, "float32")
    ndimage = required_module("cupyx.scipy.ndimage")
    ours, theirs = cupy.empty_like(data), cupy.empty_like(data)
    seconds = seconds_of(GAUSSIAN, data, ours, 21, machine.gpu("cuda"))
    # Our own border comes last, so that its result is the one checked.
    forms = {
        f"CuPy, {mode}": machine.finished(
            partial(ndimage.gaussian_filter, data, 2, output=theirs, mode=mode)
        )
        for mode in ("nearest", "reflect")
    }
    peer, peer_seconds = fastest(forms, 5)
    check_close(ours, theirs, "CuPy")
    found = resident(machine, (data, ours), seconds, peer, peer_seconds)
    return with_cucim_gaussian(machine, found, data, ours, (2, 2, 2))


def against_copy(
    machine: Machine, arrays: tuple[Array, ...], seconds: float, cupy_seconds: float
) -> Measurement:
    moved, copy = moved_bytes(*arrays) / BILLION, machine.device_copy_rate / BILLION
    details = {"CuPy's GB/s": moved / cupy_seconds}
    return Measurement("GB/s", moved / seconds, "device copy", copy, copy, details)


def add(machine: Machine, with_array: bool) -> Measurement:
    cupy, data = machine.cupy, device_noise(machine, "float32")
    ours, theirs = cupy.empty_like(data), cupy.empty_like(data)
    other: Array = device_noise(machine, "float32", seed=2) if with_array else np.float32(5)
    seconds = seconds_of(vm.Pipeline().add(other), data, ours, 21, machine.gpu("cuda"))
    peer_seconds = median_seconds(machine.finished(lambda: cupy.add(data, other, out=theirs)), 21)
    check_close(ours, theirs, "CuPy")
    return against_copy(machine, (data, ours, other), seconds, peer_seconds)


def small_call(machine: Machine, library: str) -> Measurement:
    """The whole of a warm call that makes a new array, of which the kernel is next to nothing."""
    machine.gpu("cuda")
    host = np.random.default_rng(1).normal(MEAN, DEVIATION, (256, 256)).astype(np.float32)
    module = required_module(library)
    frame = module.tensor(host, device="cuda") if library == "torch" else module.asarray(host)
    seconds = median_seconds(lambda: vm.add(frame, 5), 2001)
    check_close(vm.add(frame, 5), frame + 5, library)
    blur = median_seconds(lambda: vm.gaussian(frame, 2), 2001)
    details = {"microseconds": seconds * 1e6, "for gaussian 2": blur * 1e6}
    return Measurement(
        "calls/ms", 1e-3 / seconds, "100 µs a call", 1e-3 / OVERHEAD_ALLOWED, None, details
    )


def kernel_seconds(
    pipeline: vm.Pipeline | str, data: Array, out: Array | None, options: dict[str, Any]
) -> float:
    """An array cannot live on an OpenCL device, so there the time in kernels stands for it."""
    if out is not None:
        poison(out)
    report: dict[str, Any] = {}
    times = []
    # One tile, as a resident array gets on CUDA.
    with patch.dict(os.environ, VOXMILL_ONE_TILE="1"):
        for _ in range(4):
            vm.run(data, pipeline, out, report=report, **options)
            times.append(report["devices"][0]["compute_seconds"])
    return float(statistics.median(times[1:]))


@cache
def host_result(shape: tuple[int, ...], dtype: Any) -> Array:
    return np.empty(shape, dtype)


def clesperanto_background(cle: Any, stack: Array, out: Array) -> Work:
    scratch = cle.create(stack.shape, np.float32)

    def run() -> None:
        cle.subtract_gaussian_background(stack, scratch, sigma_x=5, sigma_y=5, sigma_z=1)
        cle.maximum_z_projection(scratch, out)

    return run


def clesperanto_gaussian(cle: Any, data: Array, out: Array) -> Work:
    return partial(cle.gaussian_blur, data, out, sigma_x=2, sigma_y=2, sigma_z=2)


def clesperanto_add(cle: Any, data: Array, out: Array) -> Work:
    return partial(cle.add_image_and_scalar, data, out, scalar=5)


def opencl_against_cuda(machine: Machine, pipeline: str, dtype: str, peer: Prepare) -> Measurement:
    opencl, data = machine.gpu("opencl"), device_noise(machine, dtype)
    theirs = vm.run(data, pipeline, **machine.gpu("cuda"))
    cuda_seconds = seconds_of(pipeline, data, theirs, 11, machine.gpu("cuda"))
    ours = host_result(theirs.shape, theirs.dtype)
    seconds = kernel_seconds(pipeline, host_stack(machine, dtype), ours, opencl)
    check_close(machine.cupy.asarray(ours), theirs, "CUDA")
    found = resident(machine, (data, theirs), seconds, "our CUDA", cuda_seconds)
    stack = host_stack(machine, dtype)
    if ours.ndim == 2:
        return with_clesperanto(machine, found, peer, stack, ours, check_close)
    # Enough frames that some lie beyond the Gaussian's reach from either end.
    part, check = slice(24), corners.in_interior(check_close, (17, 17, 17))
    return with_clesperanto(machine, found, peer, stack[part], ours[part], check)


def opencl_row(name: str, pipeline: str, dtype: str, peer: Prepare) -> Row:
    measure = partial(opencl_against_cuda, pipeline=pipeline, dtype=dtype, peer=peer)
    return Row(f"gpu/opencl/{name}", pipeline, measure, 0.5)


ROWS = (
    Row("gpu/resident/background", BACKGROUND_PROJECTION, background_projection, 6, 12),
    Row("gpu/resident/gaussian", GAUSSIAN, gaussian, 5, OfCeiling(0.6)),
    Row("gpu/resident/add-number", "add 5", partial(add, with_array=False), 0.8, 0.95),
    Row("gpu/resident/add-array", "add STACK", partial(add, with_array=True), 0.8, 0.95),
    *(
        Row(f"gpu/call/{name}", "add 5", partial(small_call, library=name), 1)
        for name in ("cupy", "torch")
    ),
    opencl_row("background", BACKGROUND_PROJECTION, "uint16", clesperanto_background),
    opencl_row("gaussian", GAUSSIAN, "float32", clesperanto_gaussian),
    opencl_row("add", "add 5", "float32", clesperanto_add),
)
