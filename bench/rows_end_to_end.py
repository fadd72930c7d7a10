"""Background subtraction and projection on a GPU, from NumPy to NumPy and from file to file."""

import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import cupy_peer
import numpy as np
from machine import Machine, OfCeiling, Row, run_process, seconds_of
from measure import (
    BACKGROUND_PROJECTION,
    Array,
    Measurement,
    check_close,
    fastest,
    median_seconds,
    required_module,
)
from rows_kernels import BILLION, FRAMES, UNIT, device_noise, host_stack

DEVICE_CAP = 256 << 20
FILE_FRAMES = 4 * FRAMES


@cache
def arrays_by_cupy(machine: Machine) -> tuple[float, Array]:
    """The rate and the result."""
    cupy, stack = machine.cupy, host_stack(machine)
    on_device, scratch = cupy.empty(stack.shape, stack.dtype), cupy.empty(stack.shape, "float32")
    projection, out = cupy.empty(machine.frame, "float32"), np.empty(machine.frame, np.float32)

    def run() -> None:
        on_device.set(stack)
        cupy_peer.background_projection(on_device, scratch, projection)
        projection.get(out=out)

    return stack.size / BILLION / median_seconds(run, 5), out


def bus_ceiling(machine: Machine) -> float:
    """For uint16, whose projection takes next to no time to come back."""
    return machine.bus_rate / 2 / BILLION


@cache
def array_rate(machine: Machine, backend: str, device_memory: int | None) -> float:
    options, stack = machine.gpu(backend) | {"device_memory": device_memory}, host_stack(machine)
    out = np.empty(machine.frame, np.float32)
    seconds = seconds_of(BACKGROUND_PROJECTION, stack, out, 11, options)
    check_close(out, arrays_by_cupy(machine)[1], "CuPy")
    return float(stack.size / BILLION / seconds)


def arrays(machine: Machine, backend: str) -> Measurement:
    rate = array_rate(machine, backend, None)
    return Measurement(UNIT, rate, "CuPy", arrays_by_cupy(machine)[0], bus_ceiling(machine))


def capped_arrays(machine: Machine, backend: str) -> Measurement:
    rate, uncapped = array_rate(machine, backend, DEVICE_CAP), array_rate(machine, backend, None)
    return Measurement(UNIT, rate, "uncapped", uncapped, bus_ceiling(machine))


def file_voxels(machine: Machine) -> int:
    return FILE_FRAMES * machine.frame[0] * machine.frame[1]


@cache
def stack_file(machine: Machine) -> Path:
    machine.gpu("cuda")
    tifffile = required_module("tifffile")
    machine.need_room(2 * file_voxels(machine))
    folder = tempfile.TemporaryDirectory(prefix="voxmill-bench-", dir=machine.scratch)
    path = Path(machine.owner.enter_context(folder)) / "stack.tif"
    slabs = (device_noise(machine, "uint16", seed).get() for seed in range(FILE_FRAMES // FRAMES))
    tifffile.imwrite(
        path,
        (frame for slab in slabs for frame in slab),
        shape=(FILE_FRAMES, *machine.frame),
        dtype="uint16",
        imagej=True,
        metadata={"axes": "ZYX"},
    )
    return path


@cache
def files_by_cupy(machine: Machine) -> tuple[str, float, Array]:
    """The name of the faster form, its seconds, and the result."""
    source = stack_file(machine)
    target = source.with_name("cupy.tif")
    forms = {
        f"tifffile.{reader} + CuPy": partial(
            run_process, sys.executable, cupy_peer.__file__, reader, source, target
        )
        for reader in ("imread", "memmap")
    }
    return *fastest(forms, 2), required_module("tifffile").imread(target)


@cache
def file_seconds(machine: Machine, options: str) -> float:
    source = stack_file(machine)
    target = source.with_name("voxmill.tif")
    target.unlink(missing_ok=True)
    words = ["run", source, "-o", target, "--overwrite", *options.split(), BACKGROUND_PROJECTION]
    seconds = median_seconds(lambda: run_process(machine.command, *words), 3)
    check_close(required_module("tifffile").imread(target), files_by_cupy(machine)[2], "CuPy")
    return seconds


def file_measurement(
    machine: Machine, seconds: float, peer: str, peer_seconds: float
) -> Measurement:
    work = file_voxels(machine) / BILLION
    details = {"seconds": seconds, "peer's seconds": peer_seconds}
    return Measurement(
        UNIT, work / seconds, peer, work / peer_seconds, bus_ceiling(machine), details
    )


def files(machine: Machine, options: str) -> Measurement:
    seconds = file_seconds(machine, options)
    peer, peer_seconds, _ = files_by_cupy(machine)
    return file_measurement(machine, seconds, peer, peer_seconds)


def capped_files(machine: Machine) -> Measurement:
    seconds = file_seconds(machine, f"--devices cuda --device-memory {DEVICE_CAP}")
    return file_measurement(machine, seconds, "uncapped", file_seconds(machine, "--devices cuda"))


JOBS: tuple[tuple[Any, ...], ...] = (
    ("numpy/cuda", partial(arrays, backend="cuda"), 6, OfCeiling(0.9)),
    ("numpy/cuda-256M", partial(capped_arrays, backend="cuda"), 0.7, 0.95),
    ("numpy/opencl", partial(arrays, backend="opencl")),
    ("numpy/opencl-256M", partial(capped_arrays, backend="opencl"), 0.7, 0.95),
    ("tiff/cuda", partial(files, options="--devices cuda"), 3, 7),
    ("tiff/default-devices", partial(files, options=""), 3, 7),
    ("tiff/cuda-256M", capped_files, 0.7, 0.95),
)

ROWS = tuple(Row(f"gpu/{name}", BACKGROUND_PROJECTION, *rest) for name, *rest in JOBS)
