"""The reader plug-ins give what their libraries give, and the process they run in is contained."""

import os
import shutil
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import liffile
import nd2
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from format_helpers import AWKWARD, load, noise, same
from PIL import Image
from plugin_helpers import check, moving_frames, refusal, vendor
from pylibCZIrw import czi

import voxmill as vm
from voxmill.readers import Stored
from voxmill.readers import czi as czi_plugin

from command_helpers import await_condition

TURN = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])


def affine_of(name, folder):
    vm.run(name, out=folder / "placed.nii", overwrite=True)
    return nibabel.load(folder / "placed.nii").affine


def write_czi(path, tiles, compression=None, **metadata):
    with czi.create_czi(str(path), compression_options=compression) as file:
        for voxels, *where in tiles:
            file.write(voxels, *where[:2], scene=where[2] if where[2:] else 0)
        file.write_metadata(**metadata)
    return path


@pytest.mark.parametrize(
    ("dtype", "compression"), [("uint8", None), ("uint16", "zstd1:"), ("float32", "zstd0:")]
)
def test_czi_scenes_times_and_channels(tmp_path, dtype, compression):
    voxels = noise((2, 3, 2, 4, 9, 11), dtype)
    tiles = [
        (voxels[s, t, c, z], (50 * s - 20, 7), {"T": t, "C": c, "Z": z + 5}, s)
        for s, t, c, z in np.ndindex(voxels.shape[:4])
    ]
    about = {"channel_names": {0: "DAPI", 1: "µ"}, "scale_x": 5e-7, "scale_y": 5e-7}
    path = write_czi(tmp_path / "a.czi", tiles, compression, scale_z=2e-6, **about)
    image = check(path, voxels, "ptczyx")
    assert (image.channels, image.unit) == (["DAPI", "µ"], "um")
    assert image.spacing == pytest.approx({"z": 2, "y": 0.5, "x": 0.5})
    check(f"{path}::1", voxels[1], "tczyx")
    assert "::0 (t=3 c=2 z=4 y=9 x=11" in refusal(f"{path}::2", ValueError)


def test_czi_tiles_are_stitched_over_several_blocks(tmp_path):
    tiles = [
        (noise((700, 800), "float32", n), (n % 4 * 720 - 99 + n % 3, n // 4 * 630 + n % 2), {})
        for n in range(11)
    ]
    path = write_czi(tmp_path / "a.czi", tiles)
    with czi.open_czi(str(path)) as file:
        expected = file.read()[..., 0]
    same(np.asarray(vm.open(path)), expected)
    same(np.asarray(vm.open(path)[5::7, ::-3]), expected[5::7, ::-3])


def test_czi_colour_is_rgb_and_several_such_channels_are_p(tmp_path):
    voxels = noise((2, 6, 7, 3), "uint16")
    tiles = [(voxels[c], (0, 0), {"C": c}) for c in range(2)]
    check(write_czi(tmp_path / "a.czi", tiles[:1]), voxels[0, ..., ::-1], "yxc")
    check(write_czi(tmp_path / "b.czi", tiles), voxels[..., ::-1], "pyxc", "are read as p")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_long_rows_of_bgr_become_rgb(tmp_path, dtype):
    voxels = noise((2, 150, 201, 3), dtype)
    path = write_czi(tmp_path / "a.czi", [(voxels[z], (0, 0), {"Z": z}) for z in (1, 0)])
    assert isinstance(czi_plugin.read(str(path))[0].voxels, Stored)
    image, rgb = check(path, voxels[..., ::-1], "zyxc"), voxels[..., ::-1]
    same(np.asarray(image[:, ::-2, 3:99]), rgb[:, ::-2, 3:99])
    same(np.asarray(image[..., :2]), rgb[..., :2])
    vm.run(path, out=tmp_path / "a.npy")
    same(np.load(tmp_path / "a.npy"), rgb)


def test_a_plain_czi_with_a_damaged_subblock_is_left_to_its_library(tmp_path):
    voxels, path = noise((3, 6, 7)), tmp_path / "a.czi"
    whole = write_czi(path, [(voxels[z], (0, 0), {"Z": z}) for z in range(3)]).read_bytes()
    start = whole.rindex(b"ZISRAWSUBBLOCK")
    # The segment's name, the metadata's size, the pixels' size, and the compression.
    for offset, number in (0, 0), (32, 10**6), (32, -4), (40, 8), (66, 5):
        damaged = bytearray(whole)
        struct.pack_into("<i", damaged, start + offset, number)
        path.write_bytes(damaged)
        assert not isinstance(czi_plugin.read(str(path))[0].voxels, Stored)


def test_czi_frames_that_are_missing_are_never_zeros(tmp_path):
    voxels = noise((3, 2, 6, 7))
    tiles = [(voxels[t, z], (0, 0), {"T": t, "Z": z}) for t, z in np.ndindex(3, 2)]
    check(write_czi(tmp_path / "a.czi", tiles[:-1]), voxels[:2], "tzyx", "1 of its 6 frames")
    assert "1 of its 6 frames" in refusal(write_czi(tmp_path / "b.czi", tiles[1:]))
    assert "missing along t" in refusal(write_czi(tmp_path / "c.czi", tiles[:2] + tiles[4:]))
    wider = [*tiles, (voxels[0, 0], (7, 0), {"T": 0, "Z": 0})]
    with pytest.warns(UserWarning, match="fewer tiles"):
        vm.open(write_czi(tmp_path / "d.czi", wider))


@pytest.mark.parametrize("name", ["EELS_SI.dm4", "test_STEM_image.dm3"])
def test_a_dm_file_that_ends_in_zeros_does_not_give_its_thumbnail(tmp_path, data, name):
    whole = (data / "formats/dm" / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 4 // 5].ljust(len(whole), b"\0"))
    assert "copy or export it again" in refusal(tmp_path / name)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_nd2_positions_are_scenes(tmp_path, dtype, compressed):
    path = tmp_path / "a.nd2"
    vendor.write_nd2(path, noise((3, 2, 4, 5, 7, 3, 1), dtype), "tpz", compressed)
    expected = nd2.imread(path).swapaxes(0, 1)
    image = check(path, expected, "ptzcyx")
    assert image.channels == ["dye 0", "dye 1", "dye 2"]
    assert image.spacing == {"t": 2, "z": 1.5, "y": 0.25, "x": 0.25}
    check(f"{path}::P1", expected[1], "tzcyx")


@pytest.mark.parametrize("compressed", [False, True])
def test_nd2_colour_is_rgb(tmp_path, compressed):
    path = tmp_path / "a.nd2"
    vendor.write_nd2(path, noise((2, 5, 7, 1, 3), "uint8"), "p", compressed)
    check(path, nd2.imread(path)[..., ::-1], "pyxc")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_long_rows_of_interleaved_channels(tmp_path, dtype, channels):
    voxels = noise((2, 301, 233, channels), dtype)
    vendor.write_nd2(tmp_path / "a.nd2", voxels[..., None], "z")
    check(tmp_path / "a.nd2", np.moveaxis(voxels, 3, 1), "zcyx")
    out = np.zeros_like(voxels)
    vm.run(tmp_path / "a.nd2", out=np.moveaxis(out, 3, 1))
    same(out, voxels)


@pytest.mark.parametrize("layout", ["dense", "gaps", "backwards", "fortran", "unaligned"])
def test_a_copy_fills_just_the_voxels_of_an_array_of_any_layout(tmp_path, layout):
    voxels = noise((5, 30, 70, 3))
    vendor.write_nd2(tmp_path / "a.nd2", voxels[:, :, :, None, ::-1], "z", compressed=True)
    memory = np.zeros(4 * voxels.nbytes, "uint8")
    whole = memory[layout == "unaligned" :][: 2 * voxels.nbytes].view(voxels.dtype)
    out = {
        "gaps": whole.reshape(5, 60, 70, 3)[:, ::2],
        "backwards": whole.reshape(10, 30, 70, 3)[:4:-1, ::-1],
        "fortran": whole[: voxels.size].reshape(voxels.shape, order="F"),
    }.get(layout, whole[: voxels.size].reshape(voxels.shape))
    vm.run(tmp_path / "a.nd2", out=out)
    same(out, voxels)
    out[...] = 0
    assert not memory.any()


def test_nd2_frames_that_are_missing_are_never_zeros(tmp_path):
    voxels = noise((3, 2, 5, 7, 1, 1))
    for name, missing in ("a.nd2", [5]), ("b.nd2", [2]):
        vendor.write_nd2(tmp_path / name, voxels, "tz", missing=missing)
    check(tmp_path / "a.nd2", voxels[:2, ..., 0, 0], "tzyx", "1 of its 6 frames")
    assert "1 of its 6 frames" in refusal(tmp_path / "b.nd2")


def test_colours_and_time_stamps_reach_the_output(tmp_path, data):
    path = data / "formats/nd2/cluster.nd2"
    vm.run(path, out=tmp_path / "a.ome.tif")
    with nd2.ND2File(path) as file, tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        colours = [int(each.channel.color.as_hex()[1:], 16) for each in file.metadata.channels]
        stamps = [file.frame_metadata(n).channels[0].time.relativeTimeMs for n in (0, 10, 20)]
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [each["Color"] % 2**32 >> 8 for each in pixels["Channel"]] == colours
    written = sorted({each["DeltaT"] * 1000 for each in pixels["Plane"] if "DeltaT" in each})
    assert written == pytest.approx(stamps)


def test_info_shows_stage_positions_and_the_names_of_rgb_channels(voxmill, tmp_path, data):
    vendor.write_nd2(tmp_path / "a.nd2", noise((2, 5, 7, 1, 1)), "p")
    places = voxmill.json("info", tmp_path / "a.nd2")["stage_positions"]
    assert [(each["x"], each["y"]) for each in places] == [(0, -7.5), (100, -7.5)]
    about = voxmill.json("info", data / "formats/czi/RGB-multichannel.czi")
    assert about["channels"] == ["Bright", *(f"Pol_{15 * n}" for n in range(6))]
    assert about["stage_positions"][6]["x"] == -41399.945


def test_lif_scenes_wavelengths_and_colour(tmp_path):
    path = tmp_path / "a.lif"
    images = {
        "stack": (noise((2, 3, 2, 5, 7)), "tzcyx"),
        "spectrum": (noise((4, 5, 7), "float32"), "wyx"),
        "both": (noise((4, 2, 5, 7), "uint8"), "wcyx"),
        "picture": (noise((5, 7, 3), "uint8"), "yxs"),
        "again": (noise((2, 3, 2, 5, 7), seed=1), "tzcyx"),
    }
    vendor.write_lif(path, images)
    theirs = [liffile.imread(path, n) for n in range(5)]
    image = check(f"{path}::stack", theirs[0], "tzcyx")
    assert image.channels == ["dye 0", "dye 1"]
    assert image.spacing == pytest.approx({"t": 2, "z": 0.5, "y": 0.5, "x": 0.5})
    assert check(f"{path}::1", theirs[1], "cyx").channels is None
    check(f"{path}::2", theirs[2].swapaxes(0, 1), "pcyx", "are read as p")
    check(f"{path}::3", theirs[3], "yxc")
    check(f"{path}::0,4", np.stack(theirs[::4]), "ptzcyx")
    assert "::1 spectrum (w=4 y=5 x=7 float32)" in refusal(path, ValueError)
    path.write_bytes(path.read_bytes()[:-9])
    check(f"{path}::3", theirs[3], "yxc")
    assert "truncated" in refusal(f"{path}::4")


@pytest.mark.parametrize("turned", [False, True])
def test_lif_tiles_are_stitched_but_marked_places_are_not(tmp_path, turned):
    whole, corners = noise((2, 19, 28)), [(0, 0), (0, 13), (9, 13), (9, 0)]
    tiles = np.stack([whole[:, y : y + 10, x : x + 15] for y, x in corners])
    for name, step in ("tiles.lif", 0.5e-6), ("marks.lif", 5e-6):
        stage = [(-x, y) if turned else (y, x) for y, x in corners]
        places = "".join(f'<Tile PosY="{y * step + 0.02}" PosX="{x * step}"/>' for y, x in stage)
        flags = f'FlipX="{turned:d}" SwapXY="{turned:d}"'
        scan = f'<Attachment Name="TileScanInfo" {flags}>{places}</Attachment>'
        vendor.write_lif(tmp_path / name, {"scan": (tiles, "mcyx")}, scan)
    check(tmp_path / "tiles.lif", whole, "cyx")
    check(tmp_path / "marks.lif", tiles, "pcyx")


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize(
    ("dtype", "encoding"),
    [(">i2", "raw"), ("<f8", "gzip"), (">u4", "bzip2"), ("i1", "ascii"), ("<i8", "gzip")],
)
def test_nrrd_encodings(tmp_path, name, dtype, encoding):
    voxels = noise((4, 5, 7), dtype)
    nrrd.write(str(tmp_path / name), voxels, {"encoding": encoding}, index_order="C")
    image = check(tmp_path / name, voxels.astype("f8") if dtype == "<i8" else voxels, "zyx")
    assert not image.spacing


def test_a_long_stream_is_read_from_anywhere(tmp_path):
    voxels = np.arange(9 * 600 * 700, dtype="uint32").reshape(9, 600, 700)
    nrrd.write(str(tmp_path / "a.nrrd"), voxels, compression_level=1, index_order="C")
    image = check(tmp_path / "a.nrrd", voxels, "zyx")
    for z in 7, 3, 8, 0, 5:
        same(np.asarray(image[z, 300:]), voxels[z, 300:])


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.mhd"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("shape", [(4, 5, 7), (4, 5, 7, 2)])
def test_itk_files_lie_where_itk_puts_them(tmp_path, name, compressed, shape):
    voxels = noise(shape, "float32")
    theirs = sitk.GetImageFromArray(voxels, isVector=len(shape) == 4)
    theirs.SetSpacing((0.5, 0.75, 3))
    theirs.SetOrigin((10, -20, 30))
    theirs.SetDirection(TURN.ravel())
    for each in name, "theirs.nii":
        sitk.WriteImage(theirs, tmp_path / each, compressed)
    image = check(tmp_path / name, voxels, "zyxc"[: len(shape)])
    assert image.spacing == pytest.approx({"z": 3, "y": 0.75, "x": 0.5})
    expected = nibabel.load(tmp_path / "theirs.nii").affine
    np.testing.assert_allclose(affine_of(tmp_path / name, tmp_path), expected, atol=1e-6)


def test_nrrd_sequences_spaces_and_units(tmp_path):
    voxels, path = noise((2, 4, 5, 7)), str(tmp_path / "a.nrrd")
    header = {"space": "right-anterior-superior", "kinds": ["domain"] * 3 + ["list"]}
    header |= {"space directions": [*2 * TURN.T, [np.nan] * 3], "space units": ["mm"] * 3}
    nrrd.write(path, voxels, header | {"space origin": [1, 2, 3]}, index_order="C")
    assert check(path, voxels, "tzyx").unit == "mm"
    np.testing.assert_allclose(affine_of(path, tmp_path)[:3], np.c_[2 * TURN, [1, 2, 3]], 1e-6)
    for unit, spacing in ("microns", {"y": 3, "x": 2}), ("pixel", {}):
        nrrd.write(path, voxels[0, 0], {"spacings": [2, 3], "units": [unit] * 2}, index_order="C")
        assert check(path, voxels[0, 0], "yx").spacing == spacing


@pytest.mark.parametrize(
    ("keys", "skipped"),
    [
        ("ElementByteOrderMSB = True\nHeaderSize = -1\nElementDataFile = all of it.raw", 9),
        ("BinaryDataByteOrderMSB = True\nHeaderSize = 5\nElementDataFile = all of it.raw", 5),
        ("ElementByteOrderMSB = True\nElementDataFile = LIST\ns0.raw\ns1.raw\ns2.raw", 0),
        ("ElementByteOrderMSB = True\nElementDataFile = s%d.raw 0 2 1", 0),
    ],
)
def test_metaimage_headers_written_by_hand(tmp_path, keys, skipped):
    voxels, path = noise((3, 5, 7), ">i2"), tmp_path / "a.mhd"
    (tmp_path / "all of it.raw").write_bytes(bytes(skipped) + voxels.tobytes())
    for z, frame in enumerate(voxels):
        frame.tofile(tmp_path / f"s{z}.raw")
    path.write_text(f"NDims = 3\nDimSize = 7 5 3\nElementType = MET_SHORT\n{keys}\n")
    assert not check(path, voxels, "zyx").spacing
    for name in "all of it.raw", "s1.raw":
        os.truncate(tmp_path / name, 30)
    assert "truncated" in refusal(path)


def test_dm_units_and_colour(tmp_path):
    voxels, path = noise((3, 5, 7), "uint32"), tmp_path / "a.dm3"
    vendor.write_dm3(path, voxels, [(2, "s"), (0.5, "µm"), (250, "nm")], 11)
    image = check(path, voxels, "tyx")
    assert (image.spacing, image.unit) == ({"t": 2, "y": 500, "x": 250}, "nm")
    vendor.write_dm3(path, voxels, [(1, "eV"), (0.5, "1/nm"), (0.5, "1/nm")], 11)
    assert not check(path, voxels, "zyx").spacing
    vendor.write_dm3(path, voxels[0], [(1, "")] * 2, 23)
    check(path, voxels[0].view("u1").reshape(5, 7, 4)[..., 2::-1], "yxc")


@pytest.mark.parametrize(("mode", "axes"), [("L", "yx"), ("RGB", "yxc"), ("CMYK", "yxc")])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_is_as_stored_and_keeps_its_orientation(tmp_path, mode, axes, progressive):
    path, exif = tmp_path / "a.JPEG", Image.Exif()
    exif[274] = 6
    picture = Image.fromarray(noise((300, 410, 3), "uint8")).convert(mode)
    picture.save(path, exif=exif, progressive=progressive, dpi=(300, 300))
    assert not check(path, np.asarray(Image.open(path)), axes).spacing
    vm.run(path, out=tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.pages[0].tags["Orientation"].value == 6


SAMPLES = [
    "czi/xyz__multiple_images.czi",
    "nd2/cluster.nd2",
    "lif/LeicaLASX_xz-plane_example.lif",
    "nrrd/prostate_phantom_subvolume.nrrd",
    "nrrd/BallBinary30x30x30_bz2.nrrd",
    "metaimage/3DCT_lung_baseline_mask.mha",
    "dm/EELS_SI.dm4",
    "jpeg/renishaw_wire.jpg",
    "movie/bulk-water.mp4",
]


@pytest.mark.parametrize("sample", SAMPLES)
def test_any_name_is_read_and_a_truncated_file_is_refused(tmp_path, data, sample):
    part, source = "::2" if sample.startswith("lif") else "", data / "formats" / sample
    odd = shutil.copy(source, tmp_path / os.fsdecode(AWKWARD.encode() + b"\xff"))
    same(np.asarray(vm.open(f"{odd}{part}")), np.asarray(vm.open(f"{source}{part}")))
    whole = source.read_bytes()
    for length in 12, 150, len(whole) // 2, len(whole) * 9 // 10:
        path = tmp_path / f"cut{length}{source.suffix}"
        path.write_bytes(whole[:length])
        assert "damaged" in (said := refusal(f"{path}{part}")) or "truncated" in said


@pytest.mark.parametrize("sample", SAMPLES[3:6])
def test_a_damaged_stream_is_refused(tmp_path, data, sample):
    content = bytearray((data / "formats" / sample).read_bytes())
    content[-100] ^= 0x10
    (tmp_path / Path(sample).name).write_bytes(content)
    assert "export it again" in refusal(tmp_path / Path(sample).name)


def test_a_truncated_avi_is_refused_in_one_line(voxmill, tmp_path):
    path = tmp_path / "a.avi"
    vendor.write_movie(path, moving_frames(), "mjpeg", "yuvj420p")
    os.truncate(path, path.stat().st_size * 2 // 3)
    assert "truncated" in voxmill.error("info", path, status=1)


def write_jpegs(folder, count):
    folder.mkdir()
    for n in range(count):
        Image.fromarray(noise((16, 24), "uint8", n)).save(folder / f"f{n}.jpg")
    return np.stack([Image.open(folder / f"f{n}.jpg") for n in range(count)])


def test_series_operands_and_batch(voxmill, tmp_path):
    frames = write_jpegs(tmp_path / "in", 200)
    subtract = f"subtract {tmp_path / 'in/f3.jpg'}"
    found = load(voxmill, tmp_path, tmp_path / "in", pipeline=subtract, options=("--threads", 4))
    np.testing.assert_array_equal(found, frames.astype(float) - frames[3])
    words = ("batch", "in/f1?.jpg", "-o", "out/{stem}.npy", "--resume")
    voxmill(*words, cwd=tmp_path)
    same(np.load(tmp_path / "out/f17.npy"), frames[17])
    assert "use one of" in voxmill.error("run", "in", "-o", "a.jpg", status=2, cwd=tmp_path)


def test_a_series_notices_a_file_that_changes_after_it_was_opened(tmp_path):
    frames = write_jpegs(tmp_path / "in", 5)
    image = vm.open(tmp_path / "in")
    Image.fromarray(noise((32, 48), "uint8")).save(tmp_path / "in/f3.jpg")
    same(np.asarray(image[:3]), frames[:3])
    with pytest.raises(OSError, match=r"f3\.jpg: the file changed"):
        np.asarray(image)


def test_several_servers_open_a_series_in_its_order(voxmill, tmp_path, installed):
    """The first job's slow files start the servers, which the later ones find running."""
    for folder, deeds in {
        "slow": ["nap"] * 2,
        "sound": ["read"] * 70,
        "bad": ["read"] * 40 + ["refuse"] * 9,
    }.items():
        (tmp_path / folder).mkdir()
        for n, deed in enumerate(deeds):
            (tmp_path / folder / f"f{n}.acme").write_text(f"{deed} {n}")
    words = ("batch", "slow", "sound", "bad", "-o", "{stem}.npy", "--threads", 2)
    assert "f40.acme: it is encrypted" in voxmill(*words, status=1, **installed).stderr
    assert np.load(tmp_path / "sound.npy")[:, 0, 0, 0].tolist() == [*range(70)]


def test_jpeg_previews_are_no_rival_of_a_series(tmp_path):
    write_jpegs(tmp_path / "in", 3)
    voxels = noise((3, 5, 7))
    for z, frame in enumerate(voxels):
        tifffile.imwrite(tmp_path / f"in/f{z}.tif", frame)
    check(tmp_path / "in", voxels, "zyx", "left out")


def test_a_detached_file_is_an_input(voxmill, tmp_path):
    voxels = noise((3, 5, 7))
    header = "NRRD0004\ntype: ushort\ndimension: 3\nsizes: 7 5 3\nendian: little\nencoding: raw\n"
    (tmp_path / "a.nhdr").write_text(header + "byte skip: -1\ndata file: é.npy\n")
    np.save(tmp_path / "é.npy", voxels)
    run = ("run", "a.nhdr", "--overwrite", "--resume", "-o")
    assert "input" in voxmill.error(*run, "é.npy", status=None, cwd=tmp_path)
    voxmill(*run, "out.tif", cwd=tmp_path)
    written = (tmp_path / "out.tif").stat().st_ino
    voxmill(*run, "out.tif", cwd=tmp_path)
    assert (tmp_path / "out.tif").stat().st_ino == written
    image = vm.open(tmp_path / "a.nhdr")
    np.save(tmp_path / "é.npy", np.stack([voxels, voxels[::-1]]))
    with pytest.raises(OSError, match=r"é\.npy: the file changed"):
        image.compute()
    voxmill(*run, "out.tif", cwd=tmp_path)
    same(tifffile.imread(tmp_path / "out.tif"), voxels[::-1])
    (tmp_path / "é.npy").unlink()
    assert "é.npy is missing" in refusal(tmp_path / "a.nhdr")


def test_a_picture_beyond_the_cap_is_refused(voxmill, tmp_path):
    Image.new("RGB", (4000, 3000)).save(tmp_path / "a.jpg")
    words = ("run", "a.jpg", "-o", "a.npy", "--memory", "16M", "crop y=0")
    assert "raise --memory" in voxmill.error(*words, status=1, cwd=tmp_path)


THIRD_PARTY = """
import os, signal, time
import numpy as np
from voxmill.readers import Blocks, Refusal, Scene

def read(path):
    def plane(box):
        if deed == "crash":
            os.abort()
        if deed == "swell":
            np.ones(2**30, "uint8")
        if deed == "spin":
            assert signal.setitimer(signal.ITIMER_PROF, 0.01)[0] > 0
            while True:
                pass
        if deed == "nap":
            time.sleep(0.5)
        if deed == "stall":
            os.symlink(str(os.getpid()), path + ".pid")
            time.sleep(1000)
        return np.full((4, 3) if deed == "transpose" else (3, 4), int(number) + box[0].start, "u2")

    deed, number = open(path).read().split()
    print("chatter")
    os.write(2, b"chatter")
    if deed == "refuse":
        raise Refusal("it is encrypted:\\nask the maker")
    if deed == "stall-early":
        deed = "stall"
        plane(None)
    return Scene(Blocks((2, 3, 4), "uint16", plane), "cyx", channels=["a", "b"], spacing={"x": 2})
"""


@pytest.fixture
def installed(voxmill, tmp_path):
    """Options for a command that has another package's plug-ins, in a folder full of traps."""
    about = tmp_path / "site" / "acme-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    entries = "[voxmill.readers]\nacme = acme:read\nbroken = absent:read\n"
    (about / "entry_points.txt").write_text(entries)
    (about.parent / "acme.py").write_text(THIRD_PARTY)
    # The script that pip makes of the command is a Python that runs here, as any other would.
    is_script = voxmill.path.read_bytes().startswith(b"#!")
    for module in "acme", "numpy", "json", *([] if is_script else ["sitecustomize"]):
        (tmp_path / f"{module}.py").write_text("import os; os._exit(7)")
    path = f":.:{about.parent}:{os.environ.get('PYTHONPATH', '')}"
    return {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}


def test_another_package_adds_a_format(voxmill, tmp_path, installed):
    for n in range(3):
        (tmp_path / f"f{n}.ACME").write_text(f"read {10 * n}")
    assert not voxmill("run", ".", "-o", "a.npy", **installed).stderr
    assert np.load(tmp_path / "a.npy")[..., 2, 3].tolist() == [[0, 1], [10, 11], [20, 21]]
    assert "0 a, 1 b" in voxmill("info", "f1.ACME", **installed).stdout


@pytest.mark.parametrize(
    ("name", "deed", "cause"),
    [
        ("a.acme", "crash", "(Aborted)"),
        ("a.acme", "swell", "far more memory"),
        ("a.acme", "spin", "took too long"),
        ("a.acme", "transpose", "got (4, 3) voxels"),
        ("a.acme", "refuse", "a.acme: it is encrypted: ask the maker"),
        ("a.broken", "read", "absent:read cannot load"),
        ("a.other", "read", "not an image format"),
    ],
)
def test_a_failing_plugin_gives_one_line(voxmill, tmp_path, installed, name, deed, cause):
    (tmp_path / name).write_text(f"{deed} 1")
    assert cause in voxmill.error("run", name, "-o", "a.npy", status=1, **installed)
    assert not (tmp_path / "a.npy").exists()


def test_a_crash_fails_one_job_of_a_batch(voxmill, tmp_path, installed):
    for name, deed in ("a", "crash"), ("b", "read"):
        (tmp_path / f"{name}.acme").write_text(f"{deed} 5")
    voxmill("batch", "*.acme", "-o", "{stem}.npy", status=1, **installed)
    assert np.load(tmp_path / "b.npy").max() == 6


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("deed", ["stall", "stall-early"])
def test_an_interruption_ends_the_plugin_too(voxmill, tmp_path, installed, deed):
    (tmp_path / "a.acme").write_text(f"{deed} 1")
    words, note = voxmill.words("run", "a.acme", "-o", "a.npy"), tmp_path / "a.acme.pid"
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **installed) as process:
        try:
            await_condition(note.is_symlink, process)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == "voxmill: interrupted\n"
        finally:
            process.kill()
    await_condition(lambda: has_ended(os.readlink(note)), SimpleNamespace(poll=lambda: None))


def test_threads_share_the_servers(tmp_path):
    frames = write_jpegs(tmp_path / "in", 40)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: np.asarray(vm.open(tmp_path / f"in/f{n}.jpg")), range(40))
    same(np.stack([*found]), frames)


FORKING = """
import os, sys, numpy as np, voxmill as vm
image = vm.open(sys.argv[1])
expected = np.asarray(image)
child = os.fork()
assert all(np.array_equal(image[z], expected[z]) for z in range(len(image)))
if child:
    assert os.waitpid(child, 0)[1] == 0
    # A server that dies while it is idle is replaced.
    server = int(open(f"/proc/self/task/{os.getpid()}/children").read().split()[0])
    os.kill(server, 9)
    os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
    assert np.array_equal(image, expected)
"""


def test_a_fork_has_servers_of_its_own(tmp_path):
    write_jpegs(tmp_path / "in", 40)
    subprocess.run([sys.executable, "-c", FORKING, tmp_path / "in"], check=True, timeout=120)


def test_python_starts_only_for_its_formats_and_its_absence_names_the_extra(voxmill, tmp_path):
    write_jpegs(tmp_path / "in", 1)
    (tmp_path / "tiffs").mkdir()
    (tmp_path / "tiffs/notes.log").write_text("beside the series")
    tifffile.imwrite(tmp_path / "tiffs/a.tif", noise((5, 7)))
    alone = type(voxmill)(shutil.copy(voxmill.path, tmp_path))
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path / "in")}}
    assert "pip install 'voxmill[formats]'" in alone.error("info", "in", status=1, **options)
    spy = tmp_path / "in/voxmill-readers"
    spy.write_text(f"#!/bin/sh\n: > '{tmp_path}/started'\nexit 3\n")
    spy.chmod(0o755)
    alone("info", "tiffs", **options)
    assert not (tmp_path / "started").exists()
    assert "(exit status 3)" in alone.error("info", "in", status=1, **options)
    assert (tmp_path / "started").exists()
