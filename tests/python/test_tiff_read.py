"""Reading TIFF, checked against tifffile."""

import json
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
GREY = {"photometric": "minisblack"}
BARE = {"photometric": "minisblack", "metadata": None}


def noise(shape, dtype="uint16", high=None):
    rng = np.random.default_rng(1)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, high or limits.max, shape, dtype)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


@pytest.fixture
def check(voxmill, tmp_path):
    """Asserts what voxmill reads from a file, and returns what `info` says of it."""

    def run(source, expected, axes, warning=None):
        info = voxmill.json("info", source)
        assert (info["axes"], tuple(info["shape"])) == (axes, expected.shape)
        assert info["dtype"] == expected.dtype.name
        copy = tmp_path / "copy.tif"
        result = voxmill("run", source, "-o", copy, "--overwrite", "--devices", "cpu")
        assert warning in result.stderr if warning else not result.stderr
        with tifffile.TiffFile(copy) as tiff:
            if tiff.is_imagej:
                expected = expected.transpose([axes.index(a) for a in "tzcyx" if a in axes])
            np.testing.assert_array_equal(tiff.asarray().squeeze(), expected.squeeze())
        return info

    return run


@pytest.fixture
def refusal(voxmill, tmp_path):
    def run(source):
        line = voxmill.error("run", source, "-o", tmp_path / "out" / "copy.tif", status=1)
        assert source.name in line
        assert not (tmp_path / "out").exists()
        return line

    return run


def test_real_files(check, data):
    patterns = ["tiff/*", "microscopy/*.tif", "microscopy/em_series/*", "tomography/neutron/*"]
    files = [file for pattern in patterns for file in data.glob(pattern)]
    assert len(files) >= 18
    for file in files:
        if file.name != "shapes_multi_size.tif":
            with tifffile.TiffFile(file) as tiff:
                check(file, tiff.asarray(), tiff.series[0].axes.lower().replace("s", "c"))


def test_real_pages_of_unequal_size(refusal, data):
    line = refusal(data / "tiff" / "shapes_multi_size.tif")
    assert "page 2 is 36 x 64" in line
    assert "72 x 128" in line


@pytest.mark.parametrize(
    ("name", "pixel", "z"),
    [
        ("xyz_calibrated_16bit__golgi_bfa.tif", 1e6 / 2845474, 0.3876),
        ("xyzc_16bit__spots.tif", 1e6 / 10623103, 0.4),
    ],
)
def test_real_voxel_sizes(voxmill, data, name, pixel, z):
    info = voxmill.json("info", data / "microscopy" / name)
    assert info["unit"] == "um"
    assert info["spacing"] == pytest.approx({"z": z, "y": pixel, "x": pixel}, rel=1e-12)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "options",
    [
        {"bigtiff": True},
        {"byteorder": ">", "rowsperstrip": 5},
        {"byteorder": ">", "bigtiff": True, "tile": (16, 32)},
        {"compression": "zlib", "predictor": True, "rowsperstrip": 5},
    ],
    ids=str,
)
def test_types_and_layouts(check, path, dtype, options):
    stack = noise((5, 23, 41), dtype)
    tifffile.imwrite(path, stack, **BARE, **options)
    check(path, stack, "zyx")


@pytest.mark.parametrize("compression", ["lzw", "zlib", "packbits", "zstd", "lzma"])
@pytest.mark.parametrize("options", [{"byteorder": ">"}, {"tile": (16, 16)}], ids=str)
def test_codecs(check, path, compression, options):
    stack = noise((5, 23, 41))
    tifffile.imwrite(path, stack, compression=compression, **BARE, **options)
    check(path, stack, "zyx")


@pytest.mark.parametrize("compression", ["lzw", "packbits", "zstd", "jpeg"])
def test_one_huge_strip(check, path, compression):
    frame = np.add.outer(np.arange(2100), np.arange(2100) // 9).astype("uint8")
    tifffile.imwrite(path, frame, compression=compression, rowsperstrip=2100, **BARE)
    check(path, tifffile.imread(path), "yx")


@pytest.mark.parametrize("options", [{"rowsperstrip": 16}, {"tile": (32, 32)}], ids=str)
def test_jpeg_ycbcr_becomes_rgb(voxmill, path, tmp_path, options):
    y, x = np.mgrid[:50, :70]
    colours = np.stack([3 * x, 4 * y, 250 - x - y], axis=-1).astype("uint8")
    stack = np.stack([colours, colours[::-1]])
    tifffile.imwrite(path, stack, compression="jpeg", photometric="rgb", **options)
    with tifffile.TiffFile(path) as tiff:
        assert tiff.pages[0].photometric == tifffile.PHOTOMETRIC.YCBCR
    voxmill("run", path, "-o", tmp_path / "copy.tif")
    copy = np.moveaxis(tifffile.imread(tmp_path / "copy.tif"), 1, -1)
    np.testing.assert_allclose(copy.astype(int), tifffile.imread(path).astype(int), atol=3)


@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
@pytest.mark.parametrize("byteorder", "<>")
def test_packed_samples(check, path, bits, byteorder):
    stack = noise((2, 5, 13), "uint8" if bits < 8 else "uint16", 1 << bits)
    digits = (stack[..., None] >> np.arange(bits - 1, -1, -1) & 1).astype("uint8")
    rows = np.packbits(digits.reshape(2, 5, -1), axis=-1)
    tifffile.imwrite(path, rows, byteorder=byteorder, rowsperstrip=2, **BARE)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page in tiff.pages:
            page.tags["ImageWidth"].overwrite(13)
            page.tags["BitsPerSample"].overwrite(bits)
    check(path, stack, "zyx")


@pytest.mark.parametrize("options", [{"byteorder": ">"}, {"compression": "zlib"}], ids=str)
def test_every_float16_widens(check, path, options):
    frame = np.arange(1 << 16, dtype="uint16").view("float16").reshape(256, 256)
    tifffile.imwrite(path, frame, **options)
    check(path, frame.astype("float32"), "yx")


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize(
    ("axes", "shape"), [("yxc", (9, 7, 4)), ("cyx", (3, 9, 7)), ("zcyx", (2, 3, 9, 7))]
)
def test_colour_samples_are_channels(check, path, axes, shape, metadata, compression):
    image = noise(shape, "uint8")
    options = {"planarconfig": "contig" if axes.endswith("c") else "separate"}
    tifffile.imwrite(
        path, image, photometric="rgb", metadata=metadata, compression=compression, **options
    )
    check(path, image, axes)


@pytest.mark.parametrize(
    "options", [{}, {"truncate": True, "byteorder": ">"}, {"compression": "zlib"}], ids=str
)
@pytest.mark.parametrize(
    ("axes", "shape"),
    [("tzcyx", (2, 4, 3, 6, 7)), ("tyx", (3, 6, 7)), ("zyxc", (2, 6, 7, 3)), ("zyx", (2, 1, 5))],
)
def test_imagej_hyperstacks(check, path, axes, shape, options):
    stack = noise(shape, "uint8")
    metadata = {"axes": axes.upper().replace("XC", "XS")}
    tifffile.imwrite(path, stack, imagej=True, metadata=metadata, **options)
    check(path, stack, axes)


def write_described(path, stack, description, **options):
    tifffile.imwrite(path, stack, description=description, **BARE, **options)


@pytest.mark.parametrize(
    ("lines", "axes", "shape", "warning"),
    [
        ("images=6", "zyx", (6,), None),
        ("min=0", "zyx", (6,), None),
        ("images=6\r\nchannels=2\r\nframes=3\r\n", "tcyx", (3, 2), None),
        ("images=6\nchannels=2\nslices=3\norder=zct", "czyx", (2, 3), None),
        ("images=4\nframes=4", "tyx", (6,), "does not fit"),
        ("images=9\nframes=9", "tyx", (6,), "does not fit"),
        ("images=80\nchannels=2\nframes=40", "tcyx", (3, 2), "does not fit"),
        ("images=24\nchannels=4\nslices=6", "zyx", (6,), "does not fit"),
    ],
)
def test_imagej_descriptions(check, path, lines, axes, shape, warning):
    stack = noise((6, 5, 7))
    write_described(path, stack, f"ImageJ=1.54f\n{lines}")
    check(path, stack.reshape(*shape, 5, 7), axes, warning)


@pytest.mark.parametrize(
    "lines",
    [
        "images=6\nchannels=2\nslices=2",
        "images=2\nchannels=2",
        "images=12\nchannels=2\nslices=6",
        "images=40\nchannels=4\nslices=10",
    ],
)
def test_a_description_that_leaves_the_axes_open(check, refusal, path, lines):
    stack = noise((6, 5, 7))
    write_described(path, stack, f"ImageJ=1.54f\n{lines}")
    assert "--pages t=3,c=2" in refusal(path)
    check(f"{path}::pages=c=2,t=3", stack.reshape(2, 3, 5, 7), "ctyx")


def test_json_of_another_program(check, path):
    stack = noise((6, 5, 7))
    write_described(path, stack, json.dumps({"roi": {"shape": "circle"}}))
    check(path, stack, "zyx")


def test_resized_pages_keep_their_axes(check, path):
    stack = noise((6, 5, 7))
    about = {"shape": [3, 2, 10, 14], "axes": "TCYX", "spacing": {"t": 2, "x": 1}, "unit": "um"}
    write_described(path, stack, json.dumps(about))
    assert check(path, stack.reshape(3, 2, 5, 7), "tcyx", "does not fit")["spacing"] == {"t": 2}


@pytest.mark.parametrize("options", [{"truncate": True}, {"compression": "zlib"}], ids=str)
def test_pages_option_overrides_the_description(voxmill, check, path, options):
    stack = noise((12, 5, 7))
    about = {"axes": "ZYX", "unit": "um", "spacing": 3}
    tifffile.imwrite(path, stack, imagej=True, metadata=about, resolution=(2, 2), **options)
    info = voxmill.json("info", path, "--pages", "t=3, Z=2,p=1,c=2")
    assert (info["axes"], info["spacing"]) == ("tzcyx", {"z": 3, "y": 0.5, "x": 0.5})
    check(f"{path}::pages=c=2,t=6", stack.reshape(2, 6, 5, 7), "ctyx")
    for wrong in "t=6", "t=24", f"t={10**30},c=2":
        assert "product is 12" in voxmill.error("info", path, "--pages", wrong, status=2)
    for wrong in "12", "y=12", "t=6,t=2", "t=12,", "t=0", "t=-12", "t=6;c=2", "t":
        assert "t=6,c=2" in voxmill.error("info", path, "--pages", wrong, status=2)


def test_pages_option_with_colour_pages(voxmill, check, path):
    stack = noise((4, 5, 7, 3), "uint8")
    tifffile.imwrite(path, stack, photometric="rgb")
    check(f"{path}::pages=t=4", stack, "tyxc")
    assert "leave c out" in voxmill.error("info", path, "--pages", "t=2,c=2", status=2)


def test_one_directory_over_4_gib(voxmill, path, tmp_path):
    frames, side = 2100, 1024
    last = noise((side, side))
    description = f"ImageJ=1.54f\nimages={frames}\nslices={frames}\n"
    write_described(path, np.zeros_like(last), description, byteorder=">")
    with tifffile.TiffFile(path) as tiff:
        start = tiff.pages[0].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(start + (frames - 1) * last.nbytes)
        file.write(last.astype(">u2").tobytes())
    assert voxmill.json("info", path)["shape"] == [frames, side, side]
    voxmill("run", path, "-o", tmp_path / "last.tif", "crop", f"z={frames - 1}:")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "last.tif"), last)


@pytest.mark.parametrize(
    ("stated", "shape", "axes", "warning"),
    [
        ("CTZYX", (2, 3, 5, 6, 7), "ctzyx", None),
        ("TZCYX", (1, 5, 1, 1, 7), "zyx", None),
        ("ZYXC", (5, 6, 7, 2), "zyxc", None),
        ("RYX", (2, 6, 7), "pyx", None),
        ("QYX", (2, 6, 7), "zyx", None),
        ("EYX", (2, 6, 7), "zyx", "--axes"),
        (None, (5, 6, 7, 1), "zyx", None),
        (None, (7,), "x", None),
        (None, (2, 5, 6, 7), "tzyx", "--axes"),
        (None, (2, 2, 5, 6, 7), "tczyx", "--axes"),
    ],
)
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_shaped_files(check, path, stated, shape, axes, warning, compression):
    image = noise(shape)
    metadata = {"axes": stated} if stated else {}
    tifffile.imwrite(path, image, metadata=metadata, compression=compression)
    kept = [n for i, n in enumerate(shape) if n > 1 or (stated and stated[i] in "YX")]
    check(path, image.reshape(kept), axes, warning)


@pytest.mark.parametrize("options", [{"description": "my notes"}, {"truncate": True}], ids=str)
def test_shaped_variants(check, path, options):
    image = noise((2, 5, 6, 7))
    tifffile.imwrite(path, image, metadata={"axes": "CTYX"}, **GREY, **options)
    check(path, image, "ctyx")


def test_old_shaped_description(check, path):
    stack = noise((6, 5, 7))
    write_described(path, stack, "shape=(2, 3, 5, 7)")
    check(path, stack.reshape(2, 3, 5, 7), "tzyx", "--axes")


@pytest.mark.parametrize(("shape", "warning"), [((6, 7), None), ((2, 6, 7), "does not fit")])
def test_appended_arrays_are_all_read(check, path, shape, warning):
    parts = noise((3, *shape))
    for part in parts:
        tifffile.imwrite(path, part, append=True, **GREY)
    check(path, parts.reshape(-1, 6, 7), "zyx", warning)


def test_ome_is_known_by_content(check, path):
    image = noise((2, 5, 6, 7))
    tifffile.imwrite(path, image, ome=True, metadata={"axes": "CZYX"}, **GREY)
    assert check(path, image, "czyx")["format"] == "ome-tiff"


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((20, 32, 3), "uint16"), ((15, 24), "float32"), ((15, 24, 3), "uint8"), ((5, 8), "uint8")],
)
def test_an_unmarked_preview_is_left_out(check, path, shape, dtype, is_first):
    stack = noise((2, 20, 32), dtype)
    writes = [(noise(shape, "uint8"), {}), (stack, GREY | {"metadata": {"axes": "TYX"}})]
    for image, options in writes if is_first else writes[::-1]:
        tifffile.imwrite(path, image, append=True, **options)
    check(path, stack, "tyx", "preview")


@pytest.mark.parametrize(
    "pages",
    [
        [((20, 32), "uint8"), ((20, 32), "uint16")],
        [((20, 32, 3), "uint8"), ((20, 32), "uint8")],
        [((5, 8), "uint16"), ((20, 32), "uint16")],
        [((5, 8), "uint8"), ((5, 8), "uint8"), ((20, 32), "uint16")],
        [((20, 32), "uint16"), ((5, 8), "uint8"), ((5, 8), "uint8")],
        [((20, 32), "int64"), ((20, 32), "float64")],
    ],
)
def test_other_images_are_no_previews(refusal, path, pages):
    for shape, dtype in pages:
        tifffile.imwrite(path, noise(shape, dtype), append=True, metadata=None)
    assert "form no stack" in refusal(path)


def test_thumbnails_are_skipped(check, path):
    stack = noise((2, 20, 30))
    with tifffile.TiffWriter(path) as tiff:
        for frame in stack:
            tiff.write(noise((4, 6, 3), "uint8"), subfiletype=1, metadata=None)
            tiff.write(frame, metadata=None)
    check(path, stack, "zyx")


def test_full_size_thumbnails_of_another_type(check, path):
    stack = noise((3, 20, 30))
    with tifffile.TiffWriter(path) as tiff:
        for frame in stack:
            tiff.write(frame, metadata=None)
            tiff.write(frame.astype("uint8"), subfiletype=1, metadata=None)
    check(path, stack, "zyx")


def test_full_size_pages_are_never_thumbnails(check, path):
    stack = noise((3, 20, 30))
    with tifffile.TiffWriter(path) as tiff:
        for index, frame in enumerate(stack):
            tiff.write(frame, subfiletype=index % 2, metadata=None)
    check(path, stack, "zyx")


@pytest.mark.parametrize("compression", ["zlib", "lzw", "zstd", "packbits"])
@pytest.mark.parametrize("height", [9, 17, 27])
def test_a_last_strip_padded_to_full_height(check, path, compression, height):
    frame = noise((32, 300), "uint8")
    tifffile.imwrite(path, frame, compression=compression, rowsperstrip=16, **BARE)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["ImageLength"].overwrite(height)
    check(path, frame[:height], "yx")


def test_ten_thousand_pages(check, path):
    stack = noise((10_000, 2, 5))
    tifffile.imwrite(path, stack, **BARE)
    check(path, stack, "zyx")


@pytest.mark.parametrize(
    ("lines", "unit", "spacing"),
    [
        (b"unit=\\u00B5m\nspacing=2\nfinterval=3", "um", {"t": 3, "z": 2, "y": 0.25, "x": 0.65}),
        (b"unit=\xb5m\nfinterval=3\ntunit=min", "um", {"t": 180, "z": 1, "y": 0.25, "x": 0.65}),
        (
            "unit=μm\nfinterval=5\ntunit=ms".encode(),
            "um",
            {"t": 0.005, "z": 1, "y": 0.25, "x": 0.65},
        ),
        (b"unit=nm\nzunit=micron\nspacing=2", "nm", {"z": 2000, "y": 0.25, "x": 0.65}),
        (b"unit=\\u00C5\nfinterval=5\ntunit=beats", "angstrom", {"z": 1, "y": 0.25, "x": 0.65}),
    ],
)
def test_imagej_calibration(voxmill, path, lines, unit, spacing):
    description = b"ImageJ=1.54f\nimages=6\nslices=3\nframes=2\n" + lines
    options = {"resolution": ((20, 13), (4, 1)), "resolutionunit": "none"}
    write_described(path, noise((6, 5, 7)), description, **options)
    info = voxmill.json("info", path)
    assert (info["unit"], info["spacing"]) == (unit, pytest.approx(spacing, rel=1e-12))


@pytest.mark.parametrize(
    ("resolution", "unit", "pixel"),
    [
        (20000, "centimeter", 0.5),
        (2540, "inch", 10),
        (301, "inch", 25400 / 301),
        ((1477, 10), "inch", 25400 / 147.7),
        (100, "centimeter", 100),
        ((10000, 172), "centimeter", 172),
        (1, "none", None),
        *((dpi, "inch", None) for dpi in (64, 72, 93, 254, 300, (2999994, 10000))),
        *((dots, "centimeter", None) for dots in ((9300, 254), (11811, 100), (4724, 100), 28)),
    ],
)
def test_resolution_tags(voxmill, path, resolution, unit, pixel):
    tifffile.imwrite(path, noise((5, 7)), resolution=(resolution, resolution), resolutionunit=unit)
    info = voxmill.json("info", path)
    assert info["spacing"] == pytest.approx({"y": pixel, "x": pixel} if pixel else {})
    assert (info["unit"] or "") == ("um" if pixel else "")


@pytest.mark.parametrize(
    "options",
    [BARE, BARE | {"compression": "lzw"}, BARE | {"bigtiff": True}, GREY, {"imagej": True}],
    ids=str,
)
def test_truncated_anywhere(refusal, path, options):
    tifffile.imwrite(path, noise((5, 20, 30)), **options)
    with tifffile.TiffFile(path) as tiff:
        last = tiff.pages[-1]
        link = max(tag.offset for tag in last.tags) + tiff.tiff.tagsize
        cuts = [6, 30, tiff.pages[1].offset, last.offset + 5, link + 1, last.dataoffsets[-1] + 9]
    content = path.read_bytes()
    for cut in cuts:
        path.write_bytes(content[:cut])
        assert "truncated" in refusal(path), cut


@pytest.mark.parametrize("truncate", [False, True])
def test_missing_frames_are_counted(refusal, path, truncate):
    stack = noise((10, 20, 30))
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "ZYX"}, truncate=truncate)
    with tifffile.TiffFile(path) as tiff:
        start = tiff.pages[0].dataoffsets[0]
    path.write_bytes(path.read_bytes()[: start + 7 * stack[0].nbytes + 11])
    assert "3 of its 10 frames are missing" in refusal(path)


@pytest.mark.parametrize(
    "description", ["ImageJ=1.54f\nimages=9", json.dumps({"shape": [9, 5, 7]})]
)
@pytest.mark.parametrize("pages", [1, 5])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stale_count_is_no_truncation(check, refusal, path, description, pages, compression):
    stack = noise((pages, 5, 7))
    write_described(path, stack, description, compression=compression)
    check(path, stack.squeeze(), "zyx"[pages == 1 :], "does not fit" if pages > 1 else None)
    path.write_bytes(path.read_bytes() + bytes(40))
    assert f"{9 - pages} of its 9 frames are missing" in refusal(path)


def test_a_stale_count_with_the_directory_last(check, path):
    frame = noise((5, 7))
    text = "ImageJ=1.54f\nimages=3\n" + "#" * 500
    Image.fromarray(frame).save(path, description=text, compression="tiff_lzw")
    check(path, frame, "yx")
    write_described(path, frame, "short")
    tifffile.tiffcomment(path, text)
    check(path, frame, "yx")


def test_one_directory_cut_between_frames(check, refusal, path):
    stack = noise((10, 20, 30))
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "ZYX"}, truncate=True)
    path.write_bytes(path.read_bytes()[: -3 * stack[0].nbytes])
    assert "3 of its 10 frames are missing" in refusal(path)
    check(f"{path}::pages=z=7", stack[:7], "zyx")


@pytest.mark.parametrize("compression", ["lzw", "zlib", "zstd", "packbits", "jpeg"])
def test_a_strip_that_ends_early(refusal, path, compression):
    tifffile.imwrite(path, noise((2, 64, 64), "uint8"), compression=compression, **BARE)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        page = tiff.pages[1]
        page.tags["StripByteCounts"].overwrite(page.databytecounts[0] // 2)
    assert "page 2 is damaged" in refusal(path)


def test_tiles_that_were_never_written(refusal, path):
    tiles = iter([noise((16, 16)), None])
    tifffile.imwrite(path, tiles, shape=(16, 32), dtype="uint16", tile=(16, 16))
    assert "never written" in refusal(path)


def test_pages_that_form_a_loop(refusal, path):
    tifffile.imwrite(path, noise((5, 5, 7)), byteorder="<", **BARE)
    with tifffile.TiffFile(path) as tiff:
        link, second = tiff.pages.next_page_offset, tiff.pages[1].offset
    with path.open("r+b") as file:
        file.seek(link)
        file.write(struct.pack("<I", second))
    assert "damaged" in refusal(path)


@pytest.mark.parametrize(
    ("dtype", "options", "words"),
    [
        ("complex64", {}, "complex"),
        ("uint8", {"volumetric": True}, "volumetric"),
        ("uint8", {"compression": "png"}, "compression 34933"),
        ("uint8", {"compression": "packbits", "predictor": True}, "predictor"),
    ],
)
def test_unsupported_files(refusal, path, dtype, options, words):
    tifffile.imwrite(path, np.ones((2, 5, 7), dtype), **GREY, **options)
    assert words in refusal(path)
