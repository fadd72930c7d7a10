"""Where the uncompressed pixels of a CZI lie, which pylibCZIrw does not tell."""

import functools
import os
import struct
from collections.abc import Mapping

SEGMENT_BYTES, DIRECTORY_POSITION_AT, DIRECTORY_HEAD_BYTES = 32, 84, 128
# The schema, pixel type, position, file part, compression and number of dimensions.
ENTRY = struct.Struct("<2siqii6xi")
# The name, start, size and stored size.
DIMENSION = struct.Struct("<4sii4xi")
# The segment's name and size, and the sizes of the metadata, the attachment and the pixels.
SUBBLOCK = struct.Struct("<16sq8xiiq")
LEAST_SUBBLOCK_HEAD_BYTES = 256


def _without_position(entry: bytes) -> bytes:
    return entry[:6] + entry[14:]


class Subblocks:
    """Those of a file whose directory pylibCZIrw has accepted, by their numbers in it."""

    def __init__(self, descriptor: int) -> None:
        self._file = descriptor

    def _numbers(self, offset: int, form: str) -> tuple[int, ...]:
        return struct.unpack(form, os.pread(self._file, struct.calcsize(form), offset))

    @functools.cached_property
    def _entries(self) -> list[bytes]:
        (directory,) = self._numbers(DIRECTORY_POSITION_AT, "<q")
        size, _, count = self._numbers(directory + 16, "<qqi")
        size = max(0, min(size, os.fstat(self._file).st_size))
        listing = os.pread(self._file, size, directory + SEGMENT_BYTES)
        entries, at = list[bytes](), DIRECTORY_HEAD_BYTES
        while len(entries) < count and at + ENTRY.size <= len(listing):
            schema, *_, dimensions = ENTRY.unpack_from(listing, at)
            end = at + ENTRY.size + dimensions * DIMENSION.size
            if schema != b"DV" or dimensions < 0 or end > len(listing):
                break
            entries.append(listing[at:end])
            at = end
        return entries

    def locate(self, number: int, place: Mapping[str, tuple[int, int]], size: int) -> int | None:
        """The offset of `size` bytes of plain pixels, with that start and extent in each dimension.

        None unless the directory and the subblock's own header both say just that.
        """
        if number >= len(self._entries):
            return None
        entry = self._entries[number]
        _, _, position, part, compression, _ = ENTRY.unpack_from(entry)
        found = {name.rstrip(b"\0"): at for name, *at in DIMENSION.iter_unpack(entry[ENTRY.size :])}
        for name, (start, extent) in place.items():
            if found.get(name.encode(), [0, 1, 1]) != [start, extent, extent]:
                return None
        if part or compression or position < 0:
            return None
        head = os.pread(self._file, SUBBLOCK.size + len(entry), position)
        if _without_position(head[SUBBLOCK.size :]) != _without_position(entry):
            return None
        name, room, metadata, _, pixels = SUBBLOCK.unpack_from(head)
        before = max(LEAST_SUBBLOCK_HEAD_BYTES, len(head) - SEGMENT_BYTES) + metadata
        is_sound = name == b"ZISRAWSUBBLOCK\0\0" and metadata >= 0 and before + size <= room
        return position + SEGMENT_BYTES + before if is_sound and pixels == size else None
