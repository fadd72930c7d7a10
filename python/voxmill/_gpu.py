"""Arrays in CUDA memory, through DLPack."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from . import _core
from ._types import DTYPES, unsupported

DLPACK_CUDA, DLPACK_CUDA_MANAGED = 2, 13
LEGACY_DEFAULT_STREAM, NO_STREAM_ORDER = 1, -1
_TYPE_NUMBERS = {
    ("iuf".index(dtype.kind), 8 * dtype.itemsize, 1): number for number, dtype in enumerate(DTYPES)
}
_WIDENED = {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}


class Exported(NamedTuple):
    type: int
    shape: tuple[int, ...]
    place: _core.Place
    capsule: object


def is_on_gpu(array: Any, library: str) -> bool:
    if library == "torch":
        return bool(array.is_cuda)
    if library or not hasattr(array, "__dlpack_device__"):
        return library == "cupy"
    return array.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)


def _capsule_and_stream(array: Any, library: str) -> tuple[object, int]:
    """The stream is one whose queued work includes whatever made the array."""
    if library == "cupy":
        stream = sys.modules["cupy"].cuda.get_current_stream(array.device.id)
        return array.__dlpack__(stream=NO_STREAM_ORDER), stream.ptr
    if library == "torch":
        torch = sys.modules["torch"]
        return torch.to_dlpack(array), torch.cuda.current_stream(array.get_device()).cuda_stream
    return array.__dlpack__(stream=LEGACY_DEFAULT_STREAM), LEGACY_DEFAULT_STREAM


def _usable_copy(array: Any, library: str) -> Any:
    name = str(array.dtype).removeprefix("torch.")
    name = _WIDENED.get(name, name)
    if library == "torch":
        return array.detach().to(getattr(sys.modules["torch"], name)).contiguous()
    with array.device:
        return array.astype(name, order="C")


def export(array: Any, library: str, may_copy: bool) -> Exported:
    capsule, stream = _capsule_and_stream(array, library)
    code, shape, address, strides = _core.read_dlpack(capsule)
    number = _TYPE_NUMBERS.get(code)  # type: ignore[arg-type]
    # To the library, strides that are all zero mean C order.
    repeats = strides and not any(strides) and max(shape) > 1
    if number is not None and not repeats:
        item = code[1] // 8
        # CuPy divides negative strides as if they were unsigned; wrapping round undoes that.
        strides = tuple([(stride * item + 2**63) % 2**64 - 2**63 for stride in strides])
        return Exported(number, shape, (address, strides, stream), capsule)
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
