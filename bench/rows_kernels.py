"""GPU kernels: on CuPy arrays against CuPy and the copy rate, and OpenCL against CUDA."""

import statistics
from functools import cache, partial
from typing import Any

import cupy_peer
import numpy as np
from library import Array
from machine import Machine, Row
from measure import (
    BACKGROUND_PROJECTION,
    DEVIATION,
    MEAN,
    Measurement,
    Work,
    check_close,
    fastest,
    median_seconds,
    required_module,
)

FRAMES = 64
UNIT, BILLION = "Gvoxel/s", 1e9


def cupy_for(machine: Machine) -> Any:
    """CuPy, whose current device is the first one, as ours is."""
    machine.gpu("cuda")
    return required_module("cupy")


def finished(cupy: Any, work: Work) -> Work:
    """Makes work that CuPy only queues wait for its end."""
    wait = cupy.cuda.Device().synchronize
    return lambda: (work(), wait())


def device_noise(machine: Machine, dtype: str, seed: int = 1) -> Array:
    cupy = cupy_for(machine)
    data = cupy.random.RandomState(seed).standard_normal((FRAMES, *machine.frame), dtype="float32")
    data *= DEVIATION
    data += MEAN
    return data.astype(dtype, copy=False)


@cache
def host_stack(machine: Machine) -> Array:
    return device_noise(machine, "uint16").get()


@cache
def copy_rate(machine: Machine) -> float:
    """In GB/s, read plus written."""
    cupy, data = cupy_for(machine), device_noise(machine, "float32")
    out = cupy.empty_like(data)
    seconds = median_seconds(finished(cupy, lambda: cupy.copyto(out, data)), 21)
    return float(2 * data.nbytes / BILLION / seconds)


def background_projection(machine: Machine) -> Measurement:
    cupy, stack = cupy_for(machine), device_noise(machine, "uint16")
    ours, theirs = (cupy.empty(machine.frame, "float32") for _ in range(2))
    seconds = machine.seconds(machine.context("cuda"), stack, BACKGROUND_PROJECTION, ours, 21)
    scratch = cupy.empty(stack.shape, "float32")
    peer = finished(cupy, lambda: cupy_peer.background_projection(stack, scratch, theirs))
    peer_seconds = median_seconds(peer, 5)
    check_close(ours, theirs, "CuPy")
    work = stack.size / BILLION
    return Measurement(UNIT, work / seconds, "CuPy", work / peer_seconds)


def gaussian(machine: Machine) -> Measurement:
    cupy, data = cupy_for(machine), device_noise(machine, "float32")
    ndimage = required_module("cupyx.scipy.ndimage")
    ours, theirs = cupy.empty_like(data), cupy.empty_like(data)
    seconds = machine.seconds(machine.context("cuda"), data, "gaussian 2,2,2", ours, 21)
    # Our own border comes last, so that its result is the one checked.
    forms = {
        f"CuPy, {mode}": finished(
            cupy, partial(ndimage.gaussian_filter, data, 2, output=theirs, mode=mode)
        )
        for mode in ("nearest", "reflect")
    }
    peer, peer_seconds = fastest(forms, 5)
    check_close(ours, theirs, "CuPy")
    work = data.size / BILLION
    share = 2 * data.nbytes / BILLION / seconds / copy_rate(machine)
    return Measurement(
        UNIT, work / seconds, peer, work / peer_seconds, {"share of copy rate": share}
    )


def add(machine: Machine, with_array: bool) -> Measurement:
    cupy, data = cupy_for(machine), device_noise(machine, "float32")
    ours, theirs = cupy.empty_like(data), cupy.empty_like(data)
    operands = {"other": device_noise(machine, "float32", seed=2)} if with_array else {}
    other = operands.get("other", np.float32(5))
    pipeline = "add other" if with_array else "add 5"
    seconds = machine.seconds(machine.context("cuda"), data, pipeline, ours, 21, **operands)
    peer_seconds = median_seconds(finished(cupy, lambda: cupy.add(data, other, out=theirs)), 21)
    check_close(ours, theirs, "CuPy")
    moved = (2 + len(operands)) * data.nbytes / BILLION
    details = {"CuPy's GB/s": moved / peer_seconds}
    return Measurement("GB/s", moved / seconds, "device copy", copy_rate(machine), details)


def opencl_against_cuda(machine: Machine, pipeline: str, dtype: str) -> Measurement:
    """An array cannot live on an OpenCL device, so its rate counts the time in kernels alone."""
    cupy, data = cupy_for(machine), device_noise(machine, dtype)
    theirs = cupy.empty(machine.frame if "project" in pipeline else data.shape, "float32")
    cuda_seconds = machine.seconds(machine.context("cuda"), data, pipeline, theirs, 11)
    ours = np.full(theirs.shape, np.nan, np.float32)
    with machine.library.job(machine.context("opencl"), data.get(), pipeline, ours) as run:
        run()
        seconds = statistics.median(run() for _ in range(5))
    check_close(cupy.asarray(ours), theirs, "CUDA")
    work = data.size / BILLION
    return Measurement(UNIT, work / seconds, "our CUDA", work / cuda_seconds)


def opencl_row(name: str, pipeline: str, dtype: str) -> Row:
    measure = partial(opencl_against_cuda, pipeline=pipeline, dtype=dtype)
    return Row(f"gpu/opencl/{name}", measure, 0.5)


ROWS = (
    Row("gpu/resident/background", background_projection, 6),
    Row("gpu/resident/gaussian", gaussian, 5),
    Row("gpu/resident/add-number", partial(add, with_array=False), 0.8),
    Row("gpu/resident/add-array", partial(add, with_array=True), 0.8),
    opencl_row("background", BACKGROUND_PROJECTION, "uint16"),
    opencl_row("gaussian", "gaussian 2,2,2", "float32"),
    opencl_row("add", "add 5", "float32"),
)
