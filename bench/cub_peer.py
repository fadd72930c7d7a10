"""CUB's histogram on CuPy arrays. nvcc builds it when it is first needed."""

import ctypes
import shutil
import tempfile
from ctypes import c_float, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from machine import run_process
from measure import Absent, Array, Work, required_module


@cache
def library(capability: str) -> ctypes.CDLL:
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        raise Absent("nvcc is not on the path")
    source = Path(__file__).with_name("cub_histogram.cu")
    with tempfile.TemporaryDirectory(prefix="voxmill-bench-") as folder:
        built = Path(folder) / "cub_histogram.so"
        flags = ("-O3", f"-arch=sm_{capability}", "-shared", "-Xcompiler=-fPIC")
        run_process(nvcc, *flags, source, "-o", built)
        return ctypes.CDLL(str(built))


def histogram(data: Array, counts: Array, low: float, high: float) -> Work:
    """`data` is float32 and `counts` int32."""
    cupy = required_module("cupy")
    function = library(cupy.cuda.Device().compute_capability).histogram_even
    needed = c_size_t()
    arguments = (c_void_p(data.data.ptr), data.size, c_void_p(counts.data.ptr), counts.size)

    def call(scratch: int | None) -> None:
        limits = (c_float(low), c_float(high))
        if status := function(c_void_p(scratch), ctypes.byref(needed), *arguments, *limits):
            raise RuntimeError(f"CUB returned {status}")

    call(None)
    scratch = cupy.cuda.alloc(max(needed.value, 256))
    return lambda: call(scratch.ptr)
