"""The part of voxmill.h that the benchmarks need, through ctypes."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

# A NumPy or a CuPy array.
Array = Any

TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
MAX_AXES = 6
MEMORY_HOST, MEMORY_CUDA = 0, 1


class VoxmillError(Exception):
    pass


class Sized(ctypes.Structure):
    """A struct whose first member is its size."""

    def __init__(self, **members: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **members)


class ImageInfo(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("type", c_int),
        ("ndim", c_int),
        ("axes", c_char * (MAX_AXES + 2)),
        ("shape", c_int64 * MAX_AXES),
        ("spacing", c_double * MAX_AXES),
        ("unit", c_char * 32),
    )


class ArrayPlace(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("data", c_void_p),
        ("strides", c_int64 * MAX_AXES),
        ("memory", c_int),
        ("stream", c_void_p),
    )


class ContextOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("devices", c_char_p),
        ("memory", c_uint64),
        ("device_memory", c_uint64),
        ("threads", c_int),
        ("scratch", c_char_p),
        ("simd", c_char_p),
    )


def describe(array: Array) -> tuple[Any, Any]:
    """Pointers to the vxm_image_info and the vxm_array of an array."""
    info = ImageInfo(type=TYPES.index(array.dtype.name), ndim=array.ndim, shape=array.shape)
    if hasattr(array, "__cuda_array_interface__"):
        address, memory = array.data.ptr, MEMORY_CUDA
    else:
        address, memory = array.ctypes.data, MEMORY_HOST
    return byref(info), byref(ArrayPlace(data=address, strides=array.strides, memory=memory))


class Library:
    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path))

    def _call(self, name: str, *arguments: object) -> None:
        error = ctypes.create_string_buffer(1024)
        if getattr(self._library, name)(*arguments, error) != 0:
            raise VoxmillError(error.value.decode(errors="replace"))

    def _create(self, owner: ExitStack, kind: str, how: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self._call(f"vxm_{kind}_{how}", *arguments, byref(handle))
        owner.callback(getattr(self._library, f"vxm_{kind}_free"), handle)
        return handle

    def context(
        self,
        owner: ExitStack,
        devices: str,
        device_memory: int = 0,
        threads: int = 0,
        simd: str | None = None,
    ) -> c_void_p:
        options = ContextOptions(
            devices=devices.encode(),
            device_memory=device_memory,
            threads=threads,
            simd=simd.encode() if simd else None,
        )
        return self._create(owner, "context", "create", byref(options))

    @contextmanager
    def job(
        self, context: c_void_p, data: Array, pipeline: str, out: Array, **operands: Array
    ) -> Iterator[Callable[[], float]]:
        """Gives a function that plans and runs the job, and returns its seconds in kernels."""
        with ExitStack() as owner:
            source = self._create(owner, "source", "from_array", *describe(data))
            sink = self._create(owner, "sink", "to_array", *describe(out))
            steps = self._create(owner, "pipeline", "parse", pipeline.encode())
            for name, array in operands.items():
                operand = self._create(owner, "source", "from_array", *describe(array))
                self._call("vxm_pipeline_bind", steps, name.encode(), operand)
            yield lambda: self._run(context, source, steps, sink)

    def _run(self, *handles: c_void_p) -> float:
        report = c_void_p()
        self._call("vxm_run", *handles, None, byref(report))
        self._library.vxm_report_compute_seconds.restype = c_double
        seconds: float = self._library.vxm_report_compute_seconds(report, c_size_t(0))
        self._library.vxm_report_free(report)
        return seconds
