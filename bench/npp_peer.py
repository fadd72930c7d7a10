"""NPP's median and bilateral filters on CuPy stacks, through ctypes."""

import ctypes
import os
import shutil
from ctypes import c_float, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from measure import Absent, Array, Work, required_module

TYPE_CODES = {"uint16": "16u", "float32": "32f"}
BORDER_REPLICATE = 2


class Pair(ctypes.Structure):
    """NppiSize and NppiPoint."""

    _fields_ = (("x", c_int), ("y", c_int))


class StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("device", c_int),
        ("multiprocessors", c_int),
        ("threads_per_multiprocessor", c_int),
        ("threads_per_block", c_int),
        ("shared_memory_per_block", c_size_t),
        ("capability_major", c_int),
        ("capability_minor", c_int),
        ("stream_flags", c_uint),
        ("reserved", c_int),
    )


@cache
def library() -> ctypes.CDLL:
    toolkits = [os.environ.get("CUDA_PATH", "/usr/local/cuda")]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(str(Path(nvcc).resolve().parents[1]))
    for folder in ("", *(os.path.join(toolkit, "lib64") for toolkit in toolkits)):
        try:
            ctypes.CDLL(os.path.join(folder, "libnppc.so.13"), ctypes.RTLD_GLOBAL)
            return ctypes.CDLL(os.path.join(folder, "libnppif.so.13"))
        except OSError:
            continue
    raise Absent("libnppif.so.13 is neither in the CUDA toolkit nor on the loader's path")


@cache
def default_stream() -> StreamContext:
    device = required_module("cupy").cuda.Device()
    found = device.attributes
    return StreamContext(
        None,
        device.id,
        found["MultiProcessorCount"],
        found["MaxThreadsPerMultiProcessor"],
        found["MaxThreadsPerBlock"],
        found["MaxSharedMemoryPerBlock"],
        *divmod(int(device.compute_capability), 10),
    )


def call(name: str, dtype: Any, *arguments: object) -> None:
    name = f"nppiFilter{name}_{TYPE_CODES[dtype.name]}_C1R_Ctx"
    status = getattr(library(), name)(*arguments, default_stream())
    if status < 0:
        raise RuntimeError(f"{name} returned {status}")


def rows_of(image: Array) -> tuple[c_void_p, int]:
    return c_void_p(image.data.ptr), image.strides[0]


def median_scratch_bytes(image: Array, size: int) -> int:
    needed = c_uint()
    extent = Pair(image.shape[1], image.shape[0])
    call("MedianGetBufferSize", image.dtype, extent, Pair(size, size), ctypes.byref(needed))
    return needed.value


def median(stack: Array, out: Array, size: int) -> Work:
    """Without border handling, so only voxels at least `size` from a frame's edge are right."""
    # One tall image saves launches, but its scratch size could overflow NPP's 32 bits.
    if median_scratch_bytes(stack[0], size) == 0:
        stack, out = (array.reshape(1, -1, array.shape[-1]) for array in (stack, out))
    scratch = required_module("cupy").cuda.alloc(max(median_scratch_bytes(stack[0], size), 256))
    # Whole rows keep NPP's accesses aligned; their windows run on into the neighbouring rows.
    inner = slice(size, -size)
    pairs = [
        (*rows_of(image[inner]), *rows_of(to[inner])) for image, to in zip(stack, out, strict=True)
    ]
    extent = Pair(stack.shape[2], stack.shape[1] - 2 * size)
    window = (extent, Pair(size, size), Pair(size // 2, size // 2))

    def run() -> None:
        for pair in pairs:
            call("Median", stack.dtype, *pair, *window, c_void_p(scratch.ptr))

    return run


def bilateral(stack: Array, out: Array, sigma: float, delta: float, radius: int) -> Work:
    extent = Pair(stack.shape[2], stack.shape[1])
    weights = (radius, 1, c_float(delta**2), c_float(sigma**2), BORDER_REPLICATE)
    frames = [
        (*rows_of(frame), extent, Pair(0, 0), *rows_of(to), extent)
        for frame, to in zip(stack, out, strict=True)
    ]

    def run() -> None:
        for frame in frames:
            call("BilateralGaussBorder", stack.dtype, *frame, *weights)

    return run
