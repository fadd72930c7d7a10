"""Voxels that are read when they are asked for."""

from __future__ import annotations

import bisect
import bz2
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._scene import AGAIN, TRUNCATED, Refusal

Array = NDArray[Any]
Box = tuple[slice, ...]
KIB, MIB = 2**10, 2**20


def counts_of(box: Box) -> list[int]:
    return [len(range(part.start, part.stop, part.step or 1)) for part in box]


def slab(shape: Sequence[int], items: int) -> tuple[int, ...]:
    """The largest box of at most that many items that is one run in C order."""
    inner = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return tuple(
        min(max(items // run, 1), length) for length, run in zip(shape, inner, strict=True)
    )


def size_of(path: str) -> int:
    if not os.path.isfile(path):
        raise Refusal(f"its data file {path} is missing: put it back")
    return os.path.getsize(path)


def _truncated(path: str, needed: str) -> Refusal:
    return Refusal(f"{os.path.basename(path)} is truncated, with {needed}: {AGAIN}")


class Voxels:
    """What the three kinds share."""

    #: The bytes that reading holds, which count against the cap on memory.
    memory = 0
    #: Whether it is best read from start to end.
    sequential = False
    path: str | None = None

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        self.chunks = (1,) * len(self.shape)
        if min(self.shape, default=0) < 1:
            raise Refusal(f"it holds no voxels: {AGAIN}")

    def __getitem__(self, box: Box) -> Array:
        box = tuple(slice(*part.indices(n)) for part, n in zip(box, self.shape, strict=True))
        out = np.empty(counts_of(box), self.dtype)
        self.read_into(box, out)
        return out

    def read_into(self, box: Box, out: Array) -> None:
        raise NotImplementedError

    def rest(self) -> None:
        """Frees what is kept for the next read."""


class Blocks(Voxels):
    """Voxels that a library decodes a block at a time. The last block is kept.

    `read` takes the slices of one block and returns its voxels, with or without the axes of length
    1. `block` is the shape of one, by default the last two axes whole. `memory` is the most bytes
    that `read` holds, by default those of three blocks.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        read: Callable[[Box], ArrayLike],
        block: Sequence[int] | None = None,
        memory: int | None = None,
    ) -> None:
        super().__init__(shape, dtype)
        block = block or (*self.chunks[:-2], *self.shape[-2:])
        self.chunks = self._block = tuple(map(min, map(int, block), self.shape))
        self.memory = 3 * math.prod(self._block) * self.dtype.itemsize if memory is None else memory
        self._read = read
        self.rest()

    def rest(self) -> None:
        self._kept: tuple[Box, Array] | None = None

    def _meet(self, axis: int, part: slice) -> Iterator[tuple[slice, slice, slice]]:
        """For each block that `part` meets: its range, the part within it, and where that goes."""
        size, done, at = self._block[axis], 0, part.start
        while at < part.stop:
            low = at - at % size
            high = min(low + size, self.shape[axis])
            count = len(range(at, min(high, part.stop), part.step))
            within = slice(at - low, min(high, part.stop) - low, part.step)
            yield slice(low, high), within, slice(done, done + count)
            done, at = done + count, at + count * part.step

    def read_into(self, box: Box, out: Array) -> None:
        for meeting in itertools.product(*map(self._meet, itertools.count(), box)):
            block, within, place = zip(*meeting, strict=True)
            if not self._kept or self._kept[0] != block:
                self._kept = None
                self._kept = block, shaped(self._read(block), counts_of(block))
            np.copyto(out[place], self._kept[1][within], "safe")


def shaped(voxels: ArrayLike, shape: Sequence[int]) -> Array:
    """Adds or drops axes of length 1, and refuses any other difference."""
    array = np.asarray(voxels)
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"got {array.shape} voxels in place of {tuple(shape)}")
    return array.reshape(shape)


class Stored(Voxels):
    """Voxels that lie uncompressed in a file, which voxmill then reads at its own speed.

    `strides` are in bytes, and by default those of C order. For frames that are unevenly spaced,
    `offset` is an array over the first axes, whose strides are 0.
    """

    path: str

    def __init__(
        self,
        path: str,
        offset: ArrayLike,
        shape: Sequence[int],
        dtype: DTypeLike,
        strides: Sequence[int] | None = None,
    ) -> None:
        super().__init__(shape, dtype)
        item, ndim = self.dtype.itemsize, len(self.shape)
        dense = [item * math.prod(self.shape[axis + 1 :]) for axis in range(ndim)]
        self.path, self.strides = path, tuple(map(int, strides or dense))
        self.offsets = np.asarray(offset, np.int64)
        # Interleaved channels come from the disk together, whichever of them are asked for.
        pairs = zip(self.shape, self.strides, strict=True)
        self.chunks = tuple(n if 0 < n * abs(stride) <= 32 * item else 1 for n, stride in pairs)
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        first = int(self.offsets.min()) + sum(span for span in spans if span < 0)
        end = int(self.offsets.max()) + sum(span for span in spans if span > 0) + item
        size = size_of(path)
        if first < 0 or end > size:
            raise _truncated(path, f"{size} bytes where its voxels take {end - min(first, 0)}")
        if math.prod(self.shape) * item > size:
            raise ValueError("its voxels overlap")

    def read_into(self, box: Box, out: Array) -> None:
        # Mapped anew each time, so that the pages which were read do not stay resident.
        file, lead = np.memmap(self.path, np.uint8, "r"), self.offsets.ndim
        for index, offset in np.ndenumerate(self.offsets[box[:lead]]):
            frame = np.ndarray(self.shape[lead:], self.dtype, file, offset, self.strides[lead:])
            out[index] = frame[box[lead:]]


class Packed(Blocks):
    """Voxels in C order within one compressed stream, `skip` bytes after its start."""

    sequential = True
    path: str

    def __init__(
        self,
        path: str,
        offset: int,
        shape: Sequence[int],
        dtype: DTypeLike,
        compression: Literal["deflate", "bzip2"] = "deflate",
        skip: int = 0,
    ) -> None:
        Voxels.__init__(self, shape, dtype)
        item, size = self.dtype.itemsize, size_of(path)
        super().__init__(shape, dtype, self._read_block, slab(self.shape, MIB // item), 9 * MIB)
        self.path, self._offset, self._skip = path, offset, skip
        self._end = skip + math.prod(self.shape) * item
        self._is_deflate = compression == "deflate"
        # Deflate shrinks nothing by more than this.
        if self._is_deflate and self._end > 1032 * size:
            raise _truncated(path, f"{size} bytes for {self._end} of voxels")
        # Only deflate's state can be copied, so that a stream is taken up again near any voxel.
        self._spacing = max(4 * MIB, self._end // 48) if self._is_deflate else self._end
        self.chunks = slab(self.shape, self._spacing // item)

    def rest(self) -> None:
        super().rest()
        self._decoder: Any = None
        self._given = self._taken = 0
        self._marks: list[tuple[int, int, Any]] = []

    def _new_decoder(self) -> Any:
        if not self._is_deflate:
            return bz2.BZ2Decompressor()
        from zlib_ng import zlib_ng

        # With zlib's header or gzip's.
        return zlib_ng.decompressobj(32 + zlib_ng.MAX_WBITS)

    def _go_before(self, start: int) -> None:
        marks = self._marks[: bisect.bisect_right(self._marks, start, key=lambda mark: mark[0])]
        if marks and not marks[-1][0] <= self._given <= start:
            self._given, self._taken, decoder = marks[-1]
            self._decoder = decoder.copy()
        elif not self._decoder or self._given > start:
            self._given, self._taken, self._decoder = 0, self._offset, self._new_decoder()

    def _decode(self, file: int, most: int) -> bytes:
        if self._decoder.eof:
            # pigz and pbzip2 may write one stream after another.
            self._decoder = self._new_decoder()
        if self._is_deflate and self._given >= (len(self._marks) + 1) * self._spacing:
            self._marks.append((self._given, self._taken, self._decoder.copy()))
        decoder = self._decoder
        is_hungry = self._is_deflate or decoder.needs_input
        packed = os.pread(file, 64 * KIB, self._taken) if is_hungry else b""
        data = decoder.decompress(packed, most)
        if is_hungry and not (packed or data or decoder.eof):
            raise Refusal(TRUNCATED)
        left = decoder.unused_data if decoder.eof else getattr(decoder, "unconsumed_tail", b"")
        self._taken += len(packed) - len(left)
        self._given += len(data)
        return data

    def _read_block(self, box: Box) -> Array:
        counts, item = counts_of(box), self.dtype.itemsize
        first = np.ravel_multi_index([part.start for part in box], self.shape)
        start = self._skip + int(first) * item
        end, parts = start + math.prod(counts) * item, []
        self._go_before(start)
        with open(self.path, "rb", 0) as file:
            while self._given < start:
                self._decode(file.fileno(), min(start - self._given, MIB))
            while self._given < end:
                parts.append(self._decode(file.fileno(), end - self._given))
            # The checksum comes last.
            while end == self._end and not self._decoder.eof:
                if self._decode(file.fileno(), 1):
                    raise Refusal(f"it holds more voxels than its header says: {AGAIN}")
        return np.frombuffer(b"".join(parts), self.dtype).reshape(counts)
