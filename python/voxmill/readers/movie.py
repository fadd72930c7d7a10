"""AVI, MP4 and QuickTime, through PyAV."""

import bisect
import collections
import itertools
import os
import struct
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ._scene import AGAIN, TRUNCATED, Refusal, Scene
from ._voxels import Array, Blocks, Box, Stored, Voxels

# Frames that are decoded while an earlier one is converted to RGB and handed over.
AHEAD = 3
# The most B-frames in a row that encoders write.
MOST_REORDERED = 16
SLICE_THREADS = 4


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
        #: Whether the stream's index has an entry for each frame.
        self.is_indexed = self._is_avi and len(entries) == stream.frames > 0
        if self.is_indexed:
            packets = [(stamp, is_key, True) for stamp, is_key, _ in entries]
        else:
            packets = [(p.pts, p.is_keyframe, not p.is_discard) for p in self._packets() if p.size]
        self.stamps = sorted(stamp for stamp, _, is_shown in packets if is_shown)
        self._keys = sorted(
            stamp for stamp, is_key, _ in packets if is_key and not self._is_counted
        )
        self._is_counted |= len({*self.stamps}) < len(self.stamps)
        ranks = np.searchsorted(self.stamps, [stamp for stamp, _, _ in packets])
        #: How many frames later than itself one that a frame refers to may be shown.
        self.reach = (
            MOST_REORDERED * stream.codec_context.has_b_frames
            if self._is_counted
            else min(int((np.maximum.accumulate(ranks) - ranks).max(initial=0)), 2 * MOST_REORDERED)
        )
        starts = [
            0,
            *(bisect.bisect_left(self.stamps, key) for key in self._keys),
            len(self.stamps),
        ]
        #: The most frames that must be decoded to get one.
        self.run = max(later - first for first, later in itertools.pairwise(starts))
        self._next, self._frames = 0 if self.is_indexed else len(self.stamps), self._decode()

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
        # H.264's threads for the slices of one frame do mark them, if error resilience stays on.
        if self.stream.codec_context.name == "h264":
            self.stream.codec_context.options = {"enable_er": "1"}
            self.stream.thread_type = "SLICE"
            self.stream.thread_count = min(len(os.sched_getaffinity(0)), SLICE_THREADS)

    def _packets(self) -> Iterator[Any]:
        for packet in self._file.demux(self.stream):
            if packet.is_corrupt:
                raise Refusal(TRUNCATED)
            if self._is_avi:
                packet.pts = packet.dts
            yield packet

    def _decode(self) -> Iterator[Any]:
        """A frame that refers to a damaged one is not marked, so that one is given first."""
        held: collections.deque[Any] = collections.deque()
        for frame in (frame for packet in self._packets() for frame in packet.decode()):
            if frame.is_corrupt:
                yield frame
                return
            held.append(frame)
            if len(held) > self.reach:
                yield held.popleft()
        yield from held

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
        try:
            return self._decode_up_to(number)
        except Exception:
            # Later frames may refer to the damaged one, so the decoder must not go on from here.
            self._next = len(self.stamps)
            raise

    def _decode_up_to(self, number: int) -> Any:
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


class _Lookahead:
    """While frames are asked for in order, a thread of its own decodes the next few."""

    def __init__(self, movie: _Movie) -> None:
        self._movie, self._decoder = movie, ThreadPoolExecutor(1)
        self._coming: dict[int, Future[Any]] = {}
        self._last: int | None = None

    def frame(self, number: int) -> Any:
        count = 1 + AHEAD * (self._last == number - 1)
        for other in [*self._coming]:
            if number not in self._coming or other < number:
                self._coming.pop(other).cancel()
        for later in range(number, min(number + count, len(self._movie.stamps))):
            if later not in self._coming:
                self._coming[later] = self._decoder.submit(self._movie.frame, later)
        self._last = number
        return self._coming.pop(number).result()


def _stored(path: str, movie: _Movie, shape: tuple[int, ...]) -> Stored | None:
    """The frames of an AVI of plain RGB or BGR, if each lies whole where the index says."""
    codec, entries = movie.stream.codec_context, movie.stream.index_entries
    step = {"rgb24": 1, "bgr24": -1}.get(codec.format.name)
    if codec.name != "rawvideo" or not step or not movie.is_indexed:
        return None
    # The decoder tells whether rows are padded, and whether they run upwards.
    pitch, height = movie.frame(0).planes[0].line_size, shape[1]
    size, chunks = abs(pitch) * height, np.array([entry.pos for entry in entries])
    headers = {struct.pack("<4sI", b"%02dd%c" % (movie.stream.index, k), size) for k in b"bc"}
    if (np.diff(chunks) < size).any() or any(entry.size != size for entry in entries):
        return None
    with open(path, "rb", 0) as file:
        if any(os.pread(file.fileno(), 8, chunk) not in headers for chunk in chunks):
            return None
    first = 8 + max(0, -pitch * (height - 1)) + 2 * (step < 0)
    return Stored(path, chunks + first, shape, np.uint8, (0, pitch, 3, step))


def _decoded(movie: _Movie, shape: tuple[int, ...]) -> Blocks:
    pixels, converter = movie.stream.codec_context.format, VideoReformatter()
    is_deep = max(part.bits for part in pixels.components) > 8 and "bayer" not in pixels.name
    is_deep |= pixels.name.startswith("bayer") and "16" in pixels.name
    dtype, rgb = (np.uint16, f"rgb48{sys.byteorder[0]}e") if is_deep else (np.uint8, "rgb24")
    # Frames that stand alone are shared among the servers instead.
    frames = _Lookahead(movie) if movie.run > 1 else movie

    def read_frame(box: Box) -> Array:
        frame = frames.frame(box[0].start)
        # Converting deep greys to RGB would scale them.
        if is_deep and frame.format.name.startswith("gray"):
            return np.broadcast_to(frame.to_ndarray()[..., None], (frame.height, frame.width, 3))
        return converter.reformat(frame, format=rgb, threads=1).to_ndarray()

    # The decoder holds the frames that later ones refer to.
    held = 2 if movie.run == 1 else 10 + AHEAD + movie.reach
    memory = shape[1] * shape[2] * (held * pixels.padded_bits_per_pixel // 8 + 6 * (1 + is_deep))
    voxels = Blocks(shape, dtype, read_frame, (1, *shape[1:]), memory)
    voxels.chunks, voxels.sequential = (movie.run, *shape[1:]), movie.run > 1
    return voxels


def read(path: str) -> Scene:
    movie = _Movie(path)
    codec = movie.stream.codec_context
    if codec.format is None or not movie.stamps:
        raise ValueError("no frame can be decoded")
    shape = (len(movie.stamps), codec.height, codec.width, 3)
    times = (np.array(movie.stamps) - movie.stamps[0]) * float(movie.stream.time_base)
    voxels: Voxels = _stored(path, movie, shape) or _decoded(movie, shape)
    return Scene(voxels, "tyxs", times=times.tolist(), keeps="tyx")
