"""A 3 × 3 median on a GPU, from NumPy to a new NumPy array and from file to file."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import cupy_peer
import numpy as np
from machine import Machine, OfCeiling, Row, process_seconds, seconds_of
from measure import Array, Measurement, check_same, median_seconds, required_module
from rows_end_to_end import DEVICE_CAP, file_measurement, stack_file
from rows_kernels import BILLION, UNIT, host_result, host_stack

import voxmill as vm

MEDIAN = "median 3"
# Comparing every frame would take longer than the runs. This stride includes the first and last.
CHECKED = slice(None, None, 3)


@cache
def arrays_by_cupy(machine: Machine) -> tuple[float, Array]:
    """The rate, and the frames that are checked."""
    cupy, stack = machine.cupy, host_stack(machine, "float32")
    on_device, filtered = (cupy.empty(stack.shape, stack.dtype) for _ in range(2))

    def run() -> Array:
        on_device.set(stack)
        cupy_peer.median_3(on_device, filtered)
        return filtered.get()

    return stack.size / BILLION / median_seconds(run, 3), filtered[CHECKED].get()


@cache
def array_ceiling(machine: Machine) -> float:
    """The slower of the bus, and of filling new memory with every thread."""
    stack = host_stack(machine, "float32")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        seconds = median_seconds(lambda: list(pool.map(np.copyto, np.empty_like(stack), stack)), 3)
    return float(min(stack.size / seconds, machine.bus_rate / stack.itemsize) / BILLION)


@cache
def array_rates(machine: Machine, device_memory: int | None) -> tuple[float, float]:
    """Into a new array, and into a reused one."""
    options: dict[str, Any] = machine.gpu("cuda") | {"device_memory": device_memory}
    stack = host_stack(machine, "float32")
    new = median_seconds(lambda: vm.run(stack, MEDIAN, **options), 5)
    out = host_result(stack.shape, stack.dtype)
    reused = seconds_of(MEDIAN, stack, out, 5, options)
    check_same(out[CHECKED], arrays_by_cupy(machine)[1], "CuPy")
    return stack.size / BILLION / new, stack.size / BILLION / reused


def arrays(machine: Machine, device_memory: int | None) -> Measurement:
    rate, reused = array_rates(machine, device_memory)
    if device_memory:
        peer, peer_rate = "uncapped", array_rates(machine, None)[0]
    else:
        peer, peer_rate = "CuPy", arrays_by_cupy(machine)[0]
    details = {"into a reused array": reused}
    return Measurement(UNIT, rate, peer, peer_rate, array_ceiling(machine), details)


def time_process(
    machine: Machine, words: list[object], target: Path, repeats: int
) -> tuple[float, Array]:
    """The seconds, and the frames that are checked."""
    machine.need_room(stack_file(machine).stat().st_size)
    try:
        seconds = process_seconds(words, [target], repeats)
        written = required_module("tifffile").imread(target, out="memmap")
        return seconds, np.array(written[CHECKED])
    finally:
        target.unlink(missing_ok=True)


@cache
def files_by_cupy(machine: Machine) -> tuple[float, Array]:
    source = stack_file(machine)
    target = source.with_name("cupy-median.tif")
    words = [sys.executable, cupy_peer.__file__, "memmap", source, target, "median"]
    return time_process(machine, words, target, 2)


@cache
def file_seconds(machine: Machine, options: str) -> float:
    source = stack_file(machine)
    target = source.with_name("voxmill-median.tif")
    words = [machine.command, "run", source, "-o", target, *options.split(), MEDIAN]
    seconds, frames = time_process(machine, words, target, 3)
    check_same(frames, files_by_cupy(machine)[1], "CuPy")
    return seconds


def files(machine: Machine) -> Measurement:
    seconds, peer = file_seconds(machine, "--devices cuda"), "tifffile.memmap + CuPy"
    return file_measurement(machine, seconds, peer, files_by_cupy(machine)[0])


def capped_files(machine: Machine) -> Measurement:
    seconds = file_seconds(machine, f"--devices cuda --device-memory {DEVICE_CAP}")
    return file_measurement(machine, seconds, "uncapped", file_seconds(machine, "--devices cuda"))


ROWS = (
    Row("gpu/numpy/median-3", MEDIAN, partial(arrays, device_memory=None), 6, OfCeiling(0.9)),
    Row("gpu/numpy/median-3-256M", MEDIAN, partial(arrays, device_memory=DEVICE_CAP), 0.7, 0.95),
    Row("gpu/tiff/median-3", MEDIAN, files, 2, 5),
    Row("gpu/tiff/median-3-256M", MEDIAN, capped_files, 0.7, 0.95),
)
