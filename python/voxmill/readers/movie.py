"""AVI, MP4 and QuickTime, through PyAV."""

import bisect
import itertools
import os
import sys
from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ._scene import AGAIN, TRUNCATED, Refusal, Scene
from ._voxels import Array, Blocks, Box

# For the conversion to RGB.
THREADS = 2


class _Movie:
    """Frames by their number, in the order in which they are shown."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            start = file.read(8)
        self._path, self._is_avi = path, start.startswith(b"RIFF")
        self._open()
        stream, size = self.stream, os.path.getsize(path)
        # AVI gives frames no time of showing, so if they are reordered they can only be counted.
        self._is_counted = self._is_avi and stream.codec_context.has_b_frames
        entries = [(e.timestamp, e.is_keyframe, e.pos + e.size) for e in stream.index_entries]
        # An AVI that went through a pipe has all ones for its length.
        length = int.from_bytes(start[4:], "little") % 0xFFFFFFFF if self._is_avi else 0
        if max([length, *(end for _, _, end in entries)]) > size:
            raise Refusal(TRUNCATED)
        if self._is_avi and len(entries) == stream.frames > 0:
            packets = [(stamp, is_key, True) for stamp, is_key, _ in entries]
        else:
            packets = [(p.pts, p.is_keyframe, not p.is_discard) for p in self._packets() if p.size]
            self._open()
        self.stamps = sorted(stamp for stamp, _, is_shown in packets if is_shown)
        self._keys = sorted(
            stamp for stamp, is_key, _ in packets if is_key and not self._is_counted
        )
        self._is_counted |= len({*self.stamps}) < len(self.stamps)
        starts = [
            0,
            *(bisect.bisect_left(self.stamps, key) for key in self._keys),
            len(self.stamps),
        ]
        #: The most frames that must be decoded to get one.
        self.run = max(later - first for first, later in itertools.pairwise(starts))
        self._next, self._frames = 0, self._decode()

    def _open(self) -> None:
        # With the format named, no file is taken for a playlist that leads elsewhere.
        self._file: Any = av.open(
            self._path, format="avi" if self._is_avi else "mov", metadata_errors="replace"
        )
        if not self._file.streams.video:
            raise Refusal("it holds no video")
        stream: Any = self._file.streams.best("video")
        self.stream = stream
        if self.stream.codec_context is None:
            raise Refusal("PyAV has no decoder for its codec: save it with another")
        # Other decoders mark a frame that they have patched up, and would fail after a sound seek.
        if self.stream.codec_context.codec.intra_only:
            self.stream.codec_context.options = {"err_detect": "explode"}
        # With threads, FFmpeg leaves some of the frames that it has patched up unmarked.
        self.stream.thread_count = 1

    def _packets(self) -> Iterator[Any]:
        for packet in self._file.demux(self.stream):
            if packet.is_corrupt:
                raise Refusal(TRUNCATED)
            if self._is_avi:
                packet.pts = packet.dts
            yield packet

    def _decode(self) -> Iterator[Any]:
        return (frame for packet in self._packets() for frame in packet.decode())

    def _rewind(self) -> None:
        self._open()
        self._next, self._frames = 0, self._decode()

    def _go_before(self, number: int) -> None:
        keys = bisect.bisect_right(self._keys, self.stamps[number])
        if keys and not self._is_counted:
            key = self._keys[keys - 1]
            if self._next <= number and key <= self.stamps[self._next]:
                return
            self._file.seek(key, stream=self.stream)
            self._frames = self._decode()
            first = next(self._frames, None)
            # A decoder may need more than what the container calls a key frame.
            if first is not None and first.pts <= self.stamps[number] and not first.is_corrupt:
                self._next = bisect.bisect_left(self.stamps, first.pts)
                self._frames = itertools.chain([first], self._frames)
                return
            self._rewind()
        elif self._next > number:
            self._rewind()

    def frame(self, number: int) -> Any:
        self._go_before(number)
        for frame in self._frames:
            if frame.is_corrupt:
                break
            at = self._next if self._is_counted else bisect.bisect_left(self.stamps, frame.pts)
            self._next = at + 1
            if at == number and (self._is_counted or frame.pts == self.stamps[at]):
                return frame
            if at > number:
                break
        raise Refusal(f"frame {number} is damaged or missing: {AGAIN}")


def read(path: str) -> Scene:
    movie = _Movie(path)
    codec, converter = movie.stream.codec_context, VideoReformatter()
    if codec.format is None or not movie.stamps:
        raise ValueError("no frame can be decoded")
    height, width, name = codec.height, codec.width, codec.format.name
    is_deep = max(part.bits for part in codec.format.components) > 8 and "bayer" not in name
    is_deep |= name.startswith("bayer") and "16" in name
    dtype, rgb = (np.uint16, f"rgb48{sys.byteorder[0]}e") if is_deep else (np.uint8, "rgb24")

    def read_frame(box: Box) -> Array:
        frame = movie.frame(box[0].start)
        # Converting deep greys to RGB would scale them.
        if is_deep and frame.format.name.startswith("gray"):
            return np.broadcast_to(frame.to_ndarray()[..., None], (frame.height, frame.width, 3))
        return converter.reformat(frame, format=rgb, threads=THREADS).to_ndarray()

    # The decoder holds the frames that later ones refer to.
    held = 2 if movie.run == 1 else 10
    memory = height * width * (held * codec.format.padded_bits_per_pixel // 8 + 6 * (1 + is_deep))
    shape = (len(movie.stamps), height, width, 3)
    voxels = Blocks(shape, dtype, read_frame, (1, *shape[1:]), memory)
    voxels.chunks, voxels.sequential = (movie.run, *shape[1:]), movie.run > 1
    times = (np.array(movie.stamps) - movie.stamps[0]) * float(movie.stream.time_base)
    return Scene(voxels, "tyxs", times=times.tolist(), keeps="tyx")
