"""Arrays in CUDA memory, through DLPack or, since that is quicker, CuPy's own attributes."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from . import _core
from ._types import DTYPES, TYPE_NUMBERS, exact_float64, is_int64, unsupported

DLPACK_CUDA, DLPACK_CUDA_MANAGED = 2, 13
LEGACY_DEFAULT_STREAM, PER_THREAD_STREAM = 1, 2
_TYPE_NUMBERS = {
    ("iuf".index(dtype.kind), 8 * dtype.itemsize, 1): number for number, dtype in enumerate(DTYPES)
}
_WIDENED = {
    "bool": "uint8",
    "float16": "float32",
    "bfloat16": "float32",
    "int64": "float64",
    "uint64": "float64",
}


class Exported(NamedTuple):
    type: int
    shape: tuple[int, ...]
    place: _core.Place
    owner: object


def is_on_gpu(array: Any, library: str) -> bool:
    if library == "torch":
        return bool(array.is_cuda)
    if library or not hasattr(array, "__dlpack_device__"):
        return library == "cupy"
    return array.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)


def _describe(array: Any, library: str) -> tuple[Any, tuple[int, ...], Any, object]:
    """As `Exported`, but with None for a type that is not ours. The stream is one whose queued work
    includes whatever made the array."""
    if library == "cupy":
        memory = array.data
        current = sys.modules["cupy"].cuda.get_current_stream(memory.device_id)
        # This handle means another stream on each thread, and the job may be run on a new one.
        if current.ptr == PER_THREAD_STREAM:
            with array.device:
                current.synchronize()
        place = (memory.ptr, array.strides, current.ptr)
        return TYPE_NUMBERS.get(array.dtype), array.shape, place, array
    if library == "torch":
        torch = sys.modules["torch"]
        capsule = torch.to_dlpack(array)
        current = torch.cuda.current_stream(array.get_device())
        stream = current.cuda_stream
        if stream == PER_THREAD_STREAM:
            current.synchronize()
    else:
        capsule, stream = array.__dlpack__(stream=LEGACY_DEFAULT_STREAM), LEGACY_DEFAULT_STREAM
    code, shape, address, strides = _core.read_dlpack(capsule)
    # Some divide negative strides as if they were unsigned; wrapping round undoes that.
    strides = tuple([(stride * (code[1] // 8) + 2**63) % 2**64 - 2**63 for stride in strides])
    number = _TYPE_NUMBERS.get(code)  # type: ignore[arg-type]
    return number, shape, (address, strides, stream), capsule


def _usable_copy(array: Any, library: str) -> Any:
    name = str(array.dtype).removeprefix("torch.")
    name = _WIDENED.get(name, name)
    if library == "torch":
        array = exact_float64(array) if is_int64(array) else array
        return array.detach().to(getattr(sys.modules["torch"], name)).contiguous()
    with array.device:
        array = exact_float64(array) if is_int64(array) else array
        return array.astype(name, order="C")


def export(array: Any, library: str, may_copy: bool) -> Exported:
    number, shape, place, owner = _describe(array, library)
    # To the library, strides that are all zero mean C order.
    repeats = place[1] and not any(place[1]) and max(shape) > 1
    if number is not None and not repeats:
        return Exported(number, shape, place, owner)
    if may_copy and library and (repeats or str(array.dtype).removeprefix("torch.") in _WIDENED):
        return export(_usable_copy(array, library), library, False)
    if number is None:
        raise unsupported(array.dtype)
    raise ValueError("the array repeats one value: give it memory of its own")


def empty_beside(array: Any, library: str, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
    """A new CuPy or PyTorch array on the same device, and its address."""
    module = sys.modules[library]
    if library == "torch":
        made = array.new_empty(shape, dtype=getattr(module, dtype))
        return made, made.data_ptr()
    with array.device:
        made = module.empty(shape, dtype)
    return made, made.data.ptr
