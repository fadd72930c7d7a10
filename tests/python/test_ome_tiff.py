"""OME-TIFF and Micro-Manager stacks, checked against tifffile and ome-types."""

import importlib.util
import itertools
import json
import os
import resource
import shutil
import struct
import uuid

import numpy as np
import ome_types
import pytest
import tifffile

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
GREY = {"photometric": "minisblack"}
SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
SPACING = {"t": 1.5, "z": 0.7, "y": 0.123456789, "x": 0.65}
ORDERS = ["".join(order) for order in itertools.permutations("TCZ")]


def noise(shape, dtype="uint16", seed=1):
    return np.random.default_rng(seed).integers(1, 128, shape).astype(dtype)


@pytest.fixture
def folder(tmp_path):
    made = tmp_path / "run [1] é 100%s"
    made.mkdir()
    return made


@pytest.fixture
def path(folder):
    return folder / "in.OME.TIF"


@pytest.fixture
def check(voxmill, tmp_path):
    """Asserts what voxmill reads, and returns what `info` says."""

    def run(source, expected, axes, warning=None, kind="ome-tiff", options=(), **keywords):
        info = voxmill.json("info", source)
        assert (info["format"], info["axes"]) == (kind, axes)
        copy = tmp_path / "copy.npy"
        options = ["--overwrite", "--devices", "cpu", *options]
        stderr = voxmill("run", source, "-o", copy, *options, **keywords).stderr
        assert warning in stderr if warning else not stderr
        np.testing.assert_array_equal(np.load(copy), expected, strict=True)
        return info

    return run


@pytest.fixture
def check_like_tifffile(check):
    def run(source, **keywords):
        with tifffile.TiffFile(source) as tiff:
            series = tiff.series[0]
            axes = series.axes.lower().replace("s", "c").replace("r", "p")
            return check(source, series.asarray(), axes, **keywords)

    return run


def uuid_of(name):
    return uuid.uuid5(uuid.NAMESPACE_URL, name).urn


def tiff_data(file=None, **attributes):
    listed = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    inside = f'<UUID FileName="{file}">\n {uuid_of(file)}\n</UUID>' if file else ""
    return f"<TiffData {listed}>{inside}</TiffData>"


def image_xml(shape, data="<TiffData/>", order="TCZ", extra="", name="image"):
    sizes = " ".join(f'Size{a}="{n}"' for a, n in zip(order + "YX", shape, strict=True))
    return (
        f'<Image ID="Image:0" Name="{name}"><Pixels ID="Pixels:0" Type="uint16" {sizes} {extra} '
        f'DimensionOrder="XY{order[::-1]}">{data}</Pixels></Image>'
    )


def ome_xml(inside, own=None):
    identity = f' UUID="{uuid_of(own)}"' if own else ""
    return f'<?xml version="1.0" encoding="UTF-8"?><OME xmlns="{SCHEMA}"{identity}>{inside}</OME>'


def write_pages(path, voxels, xml, **options):
    pages = voxels.reshape(-1, *voxels.shape[-2:])
    text = xml if isinstance(xml, bytes) else xml.encode()
    tifffile.imwrite(path, pages, description=text, metadata=None, ome=False, **GREY, **options)


def write_set(folder, voxels, holder=None, options=lambda t: {}):
    """Saves tzyx as one file a time point. With `holder`, only that file has the full XML."""
    names = [f"é t{t}.ome.tif" for t in range(len(voxels))]
    data = "".join(tiff_data(name, FirstT=t) for t, name in enumerate(names))
    image = image_xml((len(voxels), 1, *voxels.shape[1:]), data)
    pointer = f'<BinaryOnly MetadataFile="{holder}" UUID="{uuid_of(holder or "")}"/>'
    for t, name in enumerate(names):
        xml = ome_xml(image if holder in (None, name) else pointer, name)
        write_pages(folder / name, voxels[t], xml, **options(t))
    if holder and holder not in names:
        (folder / holder).write_text(ome_xml(image, holder), "utf-8")
    return [folder / name for name in names]


@pytest.mark.parametrize("order", ORDERS)
def test_dimension_orders(check_like_tifffile, path, order):
    tifffile.imwrite(path, noise((2, 3, 4, 6, 7)), metadata={"axes": order + "YX"}, **GREY)
    check_like_tifffile(path)


@pytest.mark.parametrize(
    ("axes", "shape", "dtype", "options"),
    [
        ("TCZYX", (1, 2, 1, 1, 7), "int8", GREY),
        ("YX", (6, 7), "float64", {"bigtiff": True, "byteorder": ">"}),
        ("ZYXS", (2, 6, 7, 3), "uint8", {"photometric": "rgb"}),
        ("TSYX", (2, 3, 6, 7), "uint16", {"photometric": "rgb", "planarconfig": "separate"}),
        ("CZYX", (2, 5, 40, 50), "float32", {"tile": (16, 32), "compression": "zlib", **GREY}),
        ("TYX", (5, 40, 50), "uint32", {"rowsperstrip": 7, "compression": "lzw"}),
    ],
)
def test_kinds_of_page(check_like_tifffile, path, axes, shape, dtype, options):
    tifffile.imwrite(path, noise(shape, dtype), metadata={"axes": axes}, **options)
    check_like_tifffile(path)


def test_channels_of_colour_pages_take_another_axis(check, path):
    voxels = noise((2, 6, 7, 3), "uint8")
    tifffile.imwrite(path, voxels, photometric="rgb", metadata={"axes": "CYXS"})
    check(path, voxels, "pyxc", "--axes")


def test_pyramid_gives_full_resolution(check, path):
    voxels = noise((2, 32, 48))
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(voxels, subifds=1, tile=(16, 16), metadata={"axes": "CYX"})
        tiff.write(voxels[:, ::2, ::2], subfiletype=1, tile=(16, 16))
    check(path, voxels, "cyx")


@pytest.mark.parametrize(
    ("extra", "unit", "spacing"),
    [
        ('PhysicalSizeX="0.5" PhysicalSizeY=".25" TimeIncrement="2"', "um", (2, 0, 0.25, 0.5)),
        ('PhysicalSizeX="5" PhysicalSizeXUnit="nm" PhysicalSizeZ="2"', "nm", (0, 2000, 0, 5)),
        ('PhysicalSizeY="3" PhysicalSizeYUnit="Å"', "angstrom", (0, 0, 3, 0)),
        ('TimeIncrement="250" TimeIncrementUnit="ms" PhysicalSizeX="NaN"', None, (0.25, 0, 0, 0)),
    ],
)
def test_calibration(voxmill, path, extra, unit, spacing):
    write_pages(path, noise((6, 4, 5)), ome_xml(image_xml((2, 1, 3, 4, 5), extra=extra)))
    info = voxmill.json("info", path)
    assert (info["unit"] or None) == unit
    assert [info["spacing"].get(axis) or 0 for axis in "tzyx"] == pytest.approx(spacing)


def test_pages_in_any_order(check_like_tifffile, path):
    data = tiff_data(IFD=4, PlaneCount=3, FirstZ=1) + tiff_data(IFD=1)
    data += tiff_data(IFD=3, FirstT=1, FirstZ=1) + tiff_data(IFD=2, FirstT=1, FirstZ=2)
    write_pages(path, noise((7, 4, 5)), ome_xml(image_xml((2, 1, 3, 4, 5), data)))
    check_like_tifffile(path)


def test_prefixes_latin_1_and_long_xml(check, path):
    voxels = noise((2, 3, 4, 5))
    extra = 'PhysicalSizeX="2" PhysicalSizeXUnit="µm"'
    xml = ome_xml(" " * 5_000_000 + image_xml((2, 3, 1, 4, 5), extra=extra))
    for tag in ("OME", "Image", "Pixels", "TiffData"):
        xml = xml.replace(f"<{tag}", f"<o:{tag}").replace(f"</{tag}", f"</o:{tag}")
    write_pages(path, voxels, xml.replace("xmlns", "xmlns:o").encode("latin-1"))
    assert check(path, voxels, "tcyx")["unit"] == "um"


def test_folded_axes_are_kept_apart(check, path):
    voxels = noise((2, 3, 4, 5))
    tifffile.imwrite(path, voxels, metadata={"axes": "THYX"}, **GREY)
    check(path, voxels, "tpyx", "--axes")
    for labels, expected, axes in (3, voxels, "zpyx"), (6, voxels.reshape(6, 4, 5), "zyx"):
        modulo = f'<ModuloAlongZ Type="angle">{"<Label>0</Label>" * labels}</ModuloAlongZ><Label/>'
        write_pages(path, voxels, ome_xml(image_xml((1, 1, 6, 4, 5)) + modulo))
        check(path, expected, axes, "--axes" if "p" in axes else None)


def test_choosing_a_series(voxmill, check, path):
    images = [noise((2, 6, 7)), noise((5, 8, 9), "float32"), noise((4, 5), "uint8")]
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for voxels, axes, name in zip(images, ["CYX", "ZYX", "YX"], ["a", "é b", "a"], strict=True):
            tiff.write(voxels, metadata={"axes": axes, "Name": name}, **GREY)
    listed = "0 'a', 1 'é b', 2 'a'"
    assert listed in voxmill.error("info", path, status=2)
    check(f"{path}::0", images[0], "cyx")
    check(f"{path}::é b", images[1], "zyx")
    check(f"{path}::2", images[2], "yx")
    for wrong in ("3", "-1", "a", "9" * 30, "0,3", "1,0", "0,"):
        assert listed in voxmill.error("info", f"{path}::{wrong}", status=2)


def test_alike_series_are_positions(voxmill, check, path):
    voxels = noise((3, 2, 3, 4, 5))
    size = 'PhysicalSizeX="0.5"'

    def write(last_size):
        xml = image_xml((1, 2, 3, 4, 5), tiff_data(IFD=0, PlaneCount=6), extra=size)
        xml += image_xml((1, 3, 2, 4, 5), tiff_data(IFD=6, PlaneCount=6), "TZC", size)
        xml += image_xml((1, 2, 3, 4, 5), tiff_data(IFD=12, PlaneCount=6), extra=last_size)
        pages = [voxels[0], voxels[1].swapaxes(0, 1), voxels[2]]
        write_pages(path, np.concatenate([p.reshape(6, 4, 5) for p in pages]), ome_xml(xml))

    write('PhysicalSizeX="500" PhysicalSizeXUnit="nm"')
    assert check(path, voxels, "pczyx")["spacing"] == {"x": 0.5}
    check(f"{path}::0,2", voxels[::2], "pczyx")
    write('PhysicalSizeX="0.25"')
    assert "differ in shape, type or voxel size" in voxmill.error("info", path, status=2)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((6, 7), {"metadata": {"Name": "a.czi - Thumbnail"}}),
        ((6, 7), {"subfiletype": 1}),
        ((6, 7), {}),
        ((6, 7, 3), {}),
        ((9, 30, 3), {"metadata": {"Name": "label image"}}),
    ],
)
def test_thumbnails_are_no_series(check, path, shape, options, is_first):
    voxels, small = noise((2, 16, 20)), noise(shape, "uint8")
    writes = [(small, options), (voxels, {"metadata": {"axes": "ZYX"}})]
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for image, own in writes if is_first else writes[::-1]:
            tiff.write(image, **own)
    check(path, voxels, "zyx")
    check(f"{path}::{int(not is_first)}", small, "yxc"[: small.ndim])


def test_an_image_without_planes_is_no_series(voxmill, check, path):
    voxels = noise((3, 4, 5))
    images = [image_xml((1, 1, 3, 4, 5), tiff_data(PlaneCount=count)) for count in (0, 3)]
    write_pages(path, voxels, ome_xml("".join(images)))
    check(path, voxels, "zyx")
    assert "no planes" in voxmill.error("info", f"{path}::0", status=2)


def write_wells(folder, wells):
    """Saves a series of two slices for each well, with one file a slice."""
    names = [[f"{well}_{z}.ome.tif" for z in "ab"] for well in "ABC"]
    xml = "".join(
        image_xml((1, 1, *voxels.shape), tiff_data(a) + tiff_data(b, FirstZ=1), name=a[0])
        for voxels, (a, b) in zip(wells, names, strict=True)
    )
    for voxels, pair in zip(wells, names, strict=True):
        for frame, name in zip(voxels, pair, strict=True):
            write_pages(folder / name, frame, ome_xml(xml, name))


def test_a_file_opens_its_own_series(check, folder):
    voxels = noise((3, 2, 4, 5))
    write_wells(folder, voxels)
    check(folder / "B_b.ome.tif", voxels[1], "zyx")
    check(folder.parent / "run*" / "C_*", voxels[2], "zyx")
    check(f"{folder}/B_b.ome.tif::C", voxels[2], "zyx")
    check(f"{folder}::1", voxels[1], "zyx")


def test_a_folder_or_pattern_opens_the_series_of_all_its_files(voxmill, check, folder):
    voxels = noise((3, 2, 4, 5))
    write_wells(folder, voxels)
    check(folder, voxels, "pzyx")
    check(folder.parent / "run*" / "[AC]_*", voxels[::2], "pzyx")
    write_wells(folder, [voxels[0], voxels[1], voxels[2, :, :3]])
    assert "0 'A', 1 'B', 2 'C'" in voxmill.error("info", folder, status=2)


def test_plain_tiff_has_no_series(voxmill, path):
    tifffile.imwrite(path, noise((6, 7)), ome=False)
    assert "leave out ::0" in voxmill.error("info", f"{path}::0", status=2)


def test_renamed_file_is_not_taken_for_its_original(check, folder):
    xml = ome_xml(image_xml((2, 1, 3, 4, 5), tiff_data("a.ome.tif")), "a.ome.tif")
    voxels = noise((2, 3, 4, 5))
    write_pages(folder / "a.ome.tif", voxels + 1, xml)
    write_pages(folder / "b.tif", voxels, xml)
    check(folder / "b.tif", voxels, "tzyx")


@pytest.mark.parametrize(
    ("xml", "spacing"),
    [
        (image_xml((2, 1, 3, 8, 10), extra='PhysicalSizeX="2" PhysicalSizeZ="3"'), {"z": 3}),
        (image_xml((2, 1, 3, 4, 2_000_000_000)), {}),
        (
            image_xml((2, 1, 3, 4, 5), extra='PhysicalSizeX="2"').replace("uint16", "float"),
            {"x": 2},
        ),
        (image_xml((2, 1, 3, 4, 5), ""), {}),
    ],
    ids=itertools.count(),
)
def test_stale_description_still_gives_the_axes(check, path, xml, spacing):
    voxels = noise((2, 3, 4, 5))
    write_pages(path, voxels, ome_xml(xml))
    assert check(path, voxels, "tzyx", kind="tiff")["spacing"] == spacing


@pytest.mark.parametrize(
    "xml",
    [
        ome_xml(image_xml((2, 1, 3, 8, 10), tiff_data(IFD=3) + tiff_data(IFD=0, FirstT=1))),
        ome_xml(image_xml((2, 1, 2, 4, 5))),
        ome_xml(image_xml((2, 0, 3, 4, 5))),
        ome_xml(image_xml((2, 1, 3, 4, 5), tiff_data(FirstT=2))),
        ome_xml(image_xml((2, 1, 3, 4, 5), tiff_data(IFD=-1))),
        ome_xml(image_xml((2, 1, 3, 4, 5)))[:-9],
        ome_xml(image_xml(("&n;", 1, 3, 4, 5))).replace("?>", '?><!DOCTYPE OME [<!ENTITY n "2">]>'),
    ],
    ids=itertools.count(),
)
def test_damaged_description_leaves_the_axes_open(voxmill, check, path, xml):
    voxels = noise((2, 3, 4, 5))
    write_pages(path, voxels, xml)
    assert "--pages" in voxmill.error("info", path, status=1)
    check(f"{path}::pages=t=2,z=3", voxels, "tzyx", kind="tiff")
    write_pages(path, voxels[0, 0, :2], xml)
    check(path, voxels[0, 0, :2], "yx", kind="tiff")


@pytest.mark.parametrize(
    ("frames", "pages", "kept", "axes"),
    [(5, 8, (2, 3), "tzyx"), (5, 2, (2,), "zyx"), (700_000_000, 6, (2, 3), "tzyx")],
)
def test_aborted_run(check, path, frames, pages, kept, axes):
    voxels = noise((pages, 4, 5))
    xml = image_xml((frames, 1, 3, 4, 5), tiff_data(PlaneCount=3 * frames))
    write_pages(path, voxels, ome_xml(xml))
    expected = voxels[: np.prod(kept)].reshape(*kept, 4, 5)
    check(path, expected, axes, f"{3 * frames - pages} of its {3 * frames} frames are missing")


def test_page_that_is_cut_short_is_missing(check, path):
    voxels = noise((6, 40, 50))
    with tifffile.TiffWriter(path, ome=False) as tiff:
        for frame in voxels:
            tiff.write(frame, description=ome_xml(image_xml((3, 2, 1, 40, 50))), metadata=None)
    os.truncate(path, path.stat().st_size - 100)
    check(path, voxels[:4].reshape(2, 2, 40, 50), "tcyx", "1 of its 6 frames is missing")


@pytest.mark.parametrize("hole", [1, 4])
def test_holes_are_an_error(voxmill, path, hole):
    places = [divmod(frame, 3) for frame in range(6) if frame != hole]
    data = "".join(tiff_data(IFD=i, FirstT=t, FirstZ=z) for i, (t, z) in enumerate(places))
    write_pages(path, noise((5, 4, 5)), ome_xml(image_xml((2, 1, 3, 4, 5), data)))
    assert "1 of the image's 6 frames is missing" in voxmill.error("info", path, status=1)


def test_absurd_headers_are_refused(voxmill, path):
    write_pages(path, noise((2, 4, 5)), ome_xml(image_xml((2**31 - 1,) * 3 + (4, 5))))
    assert "claims more than" in voxmill.error("info", path, status=1)
    write_pages(path, noise((50, 4, 5)), ome_xml(image_xml((50, 1, 1, 4, 5), "<TiffData/>" * 99)))
    assert "damaged" in voxmill.error("info", path, status=1)


def test_loop_of_pages_is_refused(voxmill, path):
    write_pages(path, noise((5, 4, 5)), ome_xml(image_xml((9, 1, 1, 4, 5))))
    with tifffile.TiffFile(path) as tiff:
        link, target = tiff.pages.next_page_offset, tiff.pages[2].offset
    with path.open("r+b") as file:
        file.seek(link)
        file.write(struct.pack("=I", target))
    assert "damaged" in voxmill.error("info", path, status=1)


@pytest.mark.parametrize("holder", [None, "é t0.ome.tif", "set.companion.ome"])
def test_any_file_opens_its_set(voxmill, check, check_like_tifffile, folder, holder):
    voxels = noise((3, 2, 6, 7))
    files = write_set(folder, voxels, holder)
    if not holder:
        check_like_tifffile(files[1])
    for source in (files[2], folder):
        check(source, voxels, "tzyx")
    check(folder.parent / "run*" / "*t[12].ome.tif", voxels, "tzyx")
    before = files[0].read_bytes()
    assert voxmill("run", files[1], "-o", files[0], "--overwrite", status=None).returncode
    assert files[0].read_bytes() == before


@pytest.mark.parametrize(
    "second", [{}, {"byteorder": ">"}, {"compression": "zlib", "tile": (64, 64)}]
)
def test_set_under_a_small_cap(voxmill, check, folder, tmp_path, second):
    voxels = noise((3, 4, 600, 700))
    files = write_set(folder, voxels, options=lambda t: second if t == 1 else {})
    check(files[0], voxels, "tzyx", options=["--memory", "8M", "--threads", 2])
    voxmill("run", files[0], "-o", tmp_path / "part.npy", "crop t=1:3 z=1::2 y=5:500:7 x=60:70")
    np.testing.assert_array_equal(np.load(tmp_path / "part.npy"), voxels[1:, 1::2, 5:500:7, 60:70])


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_more_files_than_may_be_open(check, folder, compression):
    voxels = noise((1100 if compression else 100, 1, 4, 5))
    write_set(folder, voxels, "set.companion.ome", lambda t: {"compression": compression})

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    check(folder, voxels[:, 0], "tyx", options=["--threads", 4], preexec_fn=limit)


def test_renamed_set_is_found_by_uuid(check, folder):
    voxels = noise((3, 2, 6, 7))
    for name, file in zip("cab", write_set(folder, voxels), strict=True):
        file.rename(folder / f"{name}.tif")
    check(folder, voxels, "tzyx")


def test_faults_of_a_set_name_the_file(voxmill, check, folder):
    voxels = noise((3, 2, 6, 7))
    files = write_set(folder, voxels)
    xml = tifffile.tiffcomment(files[1])
    for pages, text, words in [
        (voxels[1, :1], xml, "1 of the image's 6 frames is missing"),
        (voxels[1], ome_xml("", "another"), "another UUID"),
        (voxels[1, :, :3], xml, "3 x 7 uint16"),
    ]:
        write_pages(files[1], pages, text)
        message = voxmill.error("info", files[0], status=1)
        assert message.startswith(f"voxmill: {files[1]}: ")
        assert words in message
    check(files[1], voxels[1, :, :3], "zyx", "does not fit", "tiff")
    files[1].unlink()
    assert f"{files[1]}, which is missing" in voxmill.error("info", files[0], status=1)


def test_missing_companion_is_named(voxmill, folder):
    files = write_set(folder, noise((2, 2, 6, 7)), "set.companion.ome")
    (folder / "set.companion.ome").unlink()
    assert "set.companion.ome, which is missing" in voxmill.error("info", files[0], status=1)


def write_micromanager_file(path, frames, summary, xml=None):
    """`frames` maps (t, p, z, c) to voxels. Without XML it is left as a crash would leave it."""
    plan = json.dumps(summary).encode().ljust(400)
    room = len(frames) + (0 if xml else 5)
    start = 48 + len(plan) + 20 * room
    note = b'{"Camera": "none"}\0\0'
    description = xml.encode() + b"\0" if xml else b""
    index, body = b"", b""
    for i, ((t, p, z, c), frame) in enumerate(frames.items()):
        at = start + len(body)
        voxels_at = at + (162 if i else 174)
        after = voxels_at + frame.nbytes
        end = after + 16 + len(note)
        height, width = frame.shape
        tags = [(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1)]
        tags += [(262, 3, 1, 1), (273, 4, 1, voxels_at), (277, 3, 1, 1), (278, 3, 1, height)]
        tags += [(279, 4, 1, frame.nbytes), (282, 5, 1, after), (283, 5, 1, after + 8)]
        tags += [(296, 3, 1, 3), (51123, 2, len(note), after + 16)]
        if i == 0:
            description_at = start + 12 + len(frames) * (end - voxels_at + 162)
            tags.append((270, 2, len(description), description_at if xml else 0))
        body += struct.pack("<H", len(tags))
        body += b"".join(struct.pack("<HHII", *tag) for tag in sorted(tags))
        body += struct.pack("<I", 0 if xml and i + 1 == len(frames) else end)
        body += frame.astype("<u2").tobytes() + struct.pack("<4I", 20000, 1, 20000, 1) + note
        index += struct.pack("<5I", c, z, t, p, at)
    words = (start, 54773648, 40 + len(plan), 0, 0, 0, 0, 2355492, len(plan))
    header = b"II*\0" + struct.pack("<9I", *words) + plan + struct.pack("<2I", 3453623, room)
    path.write_bytes(header + index.ljust(20 * room, b"\0") + body + description + bytes(999))


def write_run(folder, voxels, taken=None, **summary):
    """Saves tpzcyx with two time points to a file, or the first `taken` frames and no XML."""
    times, positions, slices, channels = voxels.shape[:4]
    summary |= {"Frames": times, "Positions": positions, "Slices": slices, "Channels": channels}
    summary |= {"MicroManagerVersion": "2.0.0", "Prefix": "é", "z-step_um": -2, "Interval_ms": 500}
    files, data = {}, [""] * positions
    for t, p, z, c in list(np.ndindex(voxels.shape[:4]))[:taken]:
        name = f"é_MMStack_Pos{p}{f'_{t // 2}' if t > 1 else ''}.ome.tif"
        frames = files.setdefault(name, {})
        data[p] += tiff_data(name, IFD=len(frames), FirstT=t, FirstZ=z, FirstC=c)
        frames[t, p, z, c] = voxels[t, p, z, c]
    shape, extra = voxels[:, 0].shape, 'PhysicalSizeX="0.25" PhysicalSizeY="0.25"'
    images = "".join(image_xml(shape, data[p], "TZC", extra, f"Pos{p}") for p in range(positions))
    for i, (name, frames) in enumerate(files.items()):
        xml = None if taken else " no XML" if i else ome_xml(images, name)
        write_micromanager_file(folder / name, frames, summary, xml)
    return [folder / name for name in files]


def test_micromanager_channels(voxmill, folder, tmp_path):
    plan = {"ChNames": ["DAPI", "FITC"], "ChColors": [-16776961, -16711936]}
    files = write_run(folder, noise((2, 1, 3, 2, 6, 7)), **plan)
    voxmill("run", files[0], "-o", tmp_path / "out.ome.tif")
    channels = ome_types.from_tiff(tmp_path / "out.ome.tif").images[0].pixels.channels
    found = [(channel.name, channel.color.as_rgb_tuple()[:3]) for channel in channels]
    assert found == [("DAPI", (0, 0, 255)), ("FITC", (0, 255, 0))]


@pytest.mark.parametrize("first", [True, False])
def test_micromanager_run(check, check_like_tifffile, tmp_path, first):
    # tifffile takes brackets in the folder's name for a pattern.
    folder = tmp_path / "run"
    folder.mkdir()
    voxels = noise((5, 2, 3, 2, 6, 7))
    files = write_run(folder, voxels, TimeFirst=first, SlicesFirst=first)
    info = check_like_tifffile(files[-1])
    assert info["axes"] == ("tpzcyx" if first else "ptczyx")
    assert (info["unit"], info["spacing"]) == ("um", {"t": 0.5, "z": 2, "y": 0.25, "x": 0.25})
    if first:
        check(folder, voxels, "tpzcyx")
        check(f"{folder}::Pos1", voxels[:, 1], "tzcyx")


@pytest.mark.parametrize("time_first", [True, False])
def test_micromanager_crash(check, folder, time_first):
    voxels = noise((9, 2, 3, 1, 6, 7))
    files = write_run(folder, voxels, taken=22, TimeFirst=time_first)
    expected = voxels[:3, :, :, 0] if time_first else voxels[:3, :, :, 0].swapaxes(0, 1)
    info = check(files[1], expected, "tpzyx" if time_first else "ptzyx", "32 of its 54 frames")
    assert info["spacing"]["x"] == 0.5


def test_micromanager_lost_and_copied_files(voxmill, check, folder):
    voxels = noise((2, 3, 2, 1, 6, 7))
    files = write_run(folder, voxels)
    copy = shutil.copy(files[1], folder / "é_MMStack_Pos1 copy.ome.tif")
    assert "same frames" in voxmill.error("info", files[0], status=1)
    copy.unlink()
    files[2].unlink()
    assert f"{files[2]}, which is missing" in voxmill.error("info", files[0], status=1)
    check(f"{files[0]}::1", voxels[:, 1, :, 0], "tzyx")
    files[0].unlink()
    check(files[1], voxels[:, 1, :, 0], "tzyx", "8 of its 12 frames")


@pytest.fixture
def source(tmp_path):
    """Saves a calibrated image as plain TIFF, and returns its path and voxels."""

    def save(axes="zyx", shape=(5, 6, 7), dtype="uint16", unit="um"):
        voxels = noise(shape, dtype)
        metadata = {"axes": axes.upper(), "spacing": SPACING, "unit": unit}
        tifffile.imwrite(tmp_path / "source.tif", voxels, metadata=metadata, **GREY)
        return tmp_path / "source.tif", voxels

    return save


def model_of(path):
    """Checks the XML against OME's model and, if lxml is installed, against its schema too."""
    has_lxml = importlib.util.find_spec("lxml") is not None
    return ome_types.from_xml(tifffile.tiffcomment(path), validate=has_lxml)


@pytest.mark.parametrize(
    ("dtype", "order", "compress"),
    list(zip(TYPES, itertools.cycle(ORDERS), itertools.cycle(["none", "deflate", "zstd", "lzw"]))),
)
def test_writing(voxmill, check, source, path, caplog, dtype, order, compress):
    original, voxels = source(order + "yx", (2, 3, 4, 6, 7), dtype)
    voxmill("run", original, "-o", path, "--compress", compress)
    with tifffile.TiffFile(path) as tiff:
        assert (tiff.series[0].kind, tiff.series[0].axes) == ("ome", order + "YX")
        assert compress.upper() in tiff.pages[0].compression.name
        assert not tiff.is_bigtiff
        np.testing.assert_array_equal(tiff.asarray(), voxels, strict=True)
    assert not caplog.records
    pixels = model_of(path).images[0].pixels
    sizes = [pixels.time_increment] + [getattr(pixels, f"physical_size_{a}") for a in "zyx"]
    assert (sizes, pixels.physical_size_z_unit.value) == (list(SPACING.values()), "µm")
    info = check(path, voxels, order.lower() + "yx")
    assert (info["unit"], info["spacing"]) == ("um", SPACING)


@pytest.mark.parametrize(
    ("unit", "written"), [("", "reference frame"), ("nm", "nm"), ("angstrom", "Å"), ("inch", "in")]
)
def test_units_survive(voxmill, source, path, unit, written):
    voxmill("run", source(unit=unit)[0], "-o", path)
    assert model_of(path).images[0].pixels.physical_size_x_unit.value == written
    info = voxmill.json("info", path)
    assert (info["unit"] or "", info["spacing"]["x"]) == (unit, SPACING["x"])


@pytest.mark.parametrize("compress", ["none", "lzw"])
def test_positions_are_images(voxmill, check, source, folder, compress):
    original, voxels = source("tpyxc", (2, 3, 6, 7, 4))
    out = folder / "out.ome.BTF"
    voxmill("run", original, "-o", out, "--compress", compress)
    expected = voxels.transpose(1, 0, 4, 2, 3)
    with tifffile.TiffFile(out) as tiff:
        assert tiff.is_bigtiff
        assert [series.axes for series in tiff.series] == ["TCYX"] * 3
        np.testing.assert_array_equal([series.asarray() for series in tiff.series], expected)
    assert [image.name for image in model_of(out).images] == ["Pos0", "Pos1", "Pos2"]
    check(out, expected, "ptcyx")
    check(f"{out}::2", expected[2], "tcyx")


def test_series_of_independent_files(voxmill, check, source, folder):
    original, voxels = source("tzyx", (3, 5, 6, 7))
    voxmill("run", original, "-o", folder / "f_{t}.ome.tiff")
    check(folder / "f_1.ome.tiff", voxels[1], "zyx")
    assert check(folder, voxels, "tzyx")["spacing"] == SPACING


def test_pipeline_text_stays_text(voxmill, source, path, tmp_path):
    original = source()[0]
    operand = shutil.copy(original, tmp_path / "<M>&é😀\x01\udcff]]>.tif")
    voxmill("run", original, "-o", path, "add", operand, "!", "rescale", "uint8")
    notes = {m.k: m.value for m in model_of(path).structured_annotations[0].value.ms}
    assert "<M>&é😀\ufffd\ufffd]]>.tif" in notes["voxmill_pipeline"]
    assert notes["voxmill_version"] in voxmill("--version").stdout
    assert "," in notes["voxmill_rescale"]


@pytest.mark.parametrize(
    ("unit", "pipeline", "words"),
    [("furlong", [], "furlong"), ("um", ["project max axis=y"], "y and")],
)
def test_what_ome_cannot_hold(voxmill, source, path, unit, pipeline, words):
    message = voxmill.error("run", source(unit=unit)[0], "-o", path, *pipeline, status=2)
    assert words in message
    assert "leave .ome out" in message
    assert not list(path.parent.iterdir())


@pytest.mark.skipif(not os.environ.get("VOXMILL_TEST_LARGE"), reason="set VOXMILL_TEST_LARGE=1")
def test_over_4_gib(voxmill, path, tmp_path):
    original = tmp_path / "large.tif"
    stack = tifffile.memmap(original, shape=(1030, 1024, 1024), dtype="float32", bigtiff=True)
    stack[-1] = np.arange(1024)
    stack.flush()
    voxmill("run", original, "-o", path)
    try:
        with tifffile.TiffFile(path) as tiff:
            assert (tiff.is_bigtiff, len(tiff.pages)) == (True, 1030)
            np.testing.assert_array_equal(tiff.pages[-1].asarray(), stack[-1])
        voxmill("run", path, "-o", tmp_path / "end.npy", "crop z=1028:")
        np.testing.assert_array_equal(np.load(tmp_path / "end.npy"), stack[-2:])
    finally:
        path.unlink()
