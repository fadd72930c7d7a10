"""AVI, MP4 and QuickTime: any order of frames, and no frame that was patched up."""

import struct

import av
import numpy as np
import pytest
from format_helpers import noise, same
from plugin_helpers import check, moving_frames, refusal, vendor

import voxmill as vm
from voxmill.readers import Stored
from voxmill.readers import movie as movie_plugin


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", {"g": "8", "bf": "3"}),
        ("a.mov", "libx264", "yuv420p", {"x264-params": "keyint=9:open-gop=1:b-adapt=0"}),
        ("a.mp4", "libx264", "yuv420p", {"x264-params": "keyint=9:intra-refresh=1"}),
        ("a.mp4", "mpeg4", "yuv420p", {"g": "9", "bf": "2"}),
        ("a.avi", "libx264", "yuv420p", {"g": "8", "bf": "3"}),
        ("a.avi", "mpeg4", "yuv420p", {"g": "9", "bf": "2"}),
        ("a.avi", "mpeg4", "yuv420p", {"g": "9"}),
        ("a.avi", "mjpeg", "yuvj422p", {}),
        ("a.avi", "rawvideo", "gray", {}),
    ],
)
def test_movies_are_read_in_any_order(tmp_path, name, codec, pixels, options):
    vendor.write_movie(tmp_path / name, moving_frames(), codec, pixels, **options)
    expected = frames_of(tmp_path / name)
    image = check(tmp_path / name, expected, "tyxc")
    assert image.spacing == pytest.approx({"t": 1 / 25})
    for t in np.random.default_rng(0).permutation(len(expected)):
        same(np.asarray(image[t]), expected[t])


def frames_of(path):
    with av.open(path) as file:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


@pytest.mark.parametrize("width", [72, 67])
@pytest.mark.parametrize("upwards", [False, True])
def test_a_plain_avi_is_read_straight_from_the_file(tmp_path, width, upwards):
    frames, path = noise((5, 9, width, 3), "uint8"), tmp_path / "a.avi"
    vendor.write_movie(path, frames, "rawvideo", "bgr24")
    content = bytearray(path.read_bytes())
    struct.pack_into("<i", content, content.index(b"strf") + 16, 9 if upwards else -9)
    path.write_bytes(content)
    same(frames_of(path), frames[:, ::-1] if upwards else frames)
    assert isinstance(movie_plugin.read(str(path)).voxels, Stored)
    check(path, frames_of(path), "tyxc")


def test_a_plain_avi_is_not_read_where_a_damaged_index_points(tmp_path):
    path = tmp_path / "a.avi"
    vendor.write_movie(path, noise((5, 9, 72, 3), "uint8"), "rawvideo", "bgr24")
    content = bytearray(path.read_bytes())
    place = content.rindex(b"idx1") + 8 + 2 * 16 + 8
    struct.pack_into("<I", content, place, struct.unpack_from("<I", content, place)[0] + 2)
    path.write_bytes(content)
    assert not isinstance(movie_plugin.read(str(path)).voxels, Stored)


def decoder_objects(path):
    with av.open(path) as file:
        stream = file.streams.video[0]
        stream.thread_count, stream.codec_context.options = 1, {"err_detect": "explode"}
        try:
            return any(frame.is_corrupt for frame in file.decode(stream))
        except av.FFmpegError:
            return True


def noticed_damages(path, stored_frame, size, tries):
    """Overwrites part of a frame again and again, and yields whenever the decoder objects."""
    with av.open(path) as file:
        packet = [*file.demux(video=0)][stored_frame]
    for seed in range(tries):
        with path.open("r+b") as file:
            file.seek(packet.pos + packet.size // 2)
            file.write(noise(size, "uint8", seed).tobytes())
        if decoder_objects(path):
            yield seed


@pytest.mark.parametrize(
    ("codec", "pixels"), [("libx264", "yuv420p"), ("mpeg4", "yuv420p"), ("mjpeg", "yuvj420p")]
)
def test_a_damaged_frame_is_not_patched_up(tmp_path, codec, pixels):
    path, noticed = tmp_path / "a.mp4", 0
    vendor.write_movie(path, noise((9, 96, 128, 3), "uint8"), codec, pixels, threads="1")
    for _ in noticed_damages(path, 4, 400, 10):
        assert "damaged" in refusal(path)
        noticed += 1
    assert noticed


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
@pytest.mark.parametrize("slices", [1, 4])
def test_no_frame_is_made_from_a_damaged_one_that_is_shown_later(tmp_path, name, slices):
    path, noticed = tmp_path / name, 0
    options = {"x264-params": f"slices={slices}:bframes=3:b-adapt=0:scenecut=0"}
    drifting = noise((1, 96, 128, 3), "uint8") // 2 + noise((9, 96, 128, 3), "uint8") // 8
    vendor.write_movie(path, drifting, "libx264", "yuv420p", **options)
    # The second frame that is stored is the fifth that is shown.
    for _ in noticed_damages(path, 1, 40, 10):
        with pytest.raises(OSError, match="damaged"):
            vm.open(path)[1]
        noticed += 1
    assert noticed


def test_damage_that_is_met_ahead_fails_just_the_frames_that_need_it(tmp_path):
    path = tmp_path / "a.mp4"
    options = {"threads": "1", "bf": "0", "g": "99", "sc_threshold": "0"}
    vendor.write_movie(path, noise((9, 96, 128, 3), "uint8"), "libx264", "yuv420p", **options)
    expected = frames_of(path)
    next(noticed_damages(path, 4, 400, 20))
    image = vm.open(path)
    same(np.asarray(image[:4]), expected[:4])
    with pytest.raises(OSError, match="damaged"):
        np.asarray(image[5])


def test_a_deep_grey_movie_keeps_its_values(tmp_path):
    frames = noise((1, 16, 24))
    vendor.write_movie(tmp_path / "a.avi", frames, "ffv1", "gray16le", "gray16le")
    check(tmp_path / "a.avi", np.stack([frames] * 3, axis=-1), "tyxc")
