"""TIFF values that differ from the stored numbers, and marks that say how to show them."""

import numpy as np
import pytest
import tifffile
from format_helpers import check_reads, load, noise, same

SHAPE = (3, 21, 34)
BARE = {"photometric": "minisblack", "metadata": None}
PALETTE = noise((3, 256))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


def write_calibrated(path, stored, function, coefficients, more="", **options):
    lines = "".join(f"c{i}={value}\n" for i, value in enumerate(coefficients))
    text = f"ImageJ=1.54f\ncf={function}\n{lines}vunit=Gray Value\n{more}"
    tifffile.imwrite(path, stored, description=text, **BARE | options)


@pytest.mark.parametrize("options", [{"byteorder": ">"}, {"compression": "zlib"}], ids=str)
def test_imagej_signed_16_bits(voxmill, tmp_path, path, options):
    values = noise(SHAPE, "int16")
    write_calibrated(path, (values.astype(int) + 32768).astype("u2"), 0, [-32768.0, 1.0], **options)
    check_reads(voxmill, tmp_path, path, values)
    voxmill("run", path, "-o", tmp_path / "copy.tif")
    same(tifffile.imread(tmp_path / "copy.tif"), values)
    same(load(voxmill, tmp_path, tmp_path / "copy.tif"), values)


@pytest.mark.parametrize(
    ("dtype", "function", "coefficients"),
    [
        ("int16", 0, [-32768, 1]),
        ("uint16", 0, [0, 1]),
        ("uint8", 20, []),
        ("uint16", 21, []),
        ("float32", 0, [5, 2]),
    ],
)
def test_calibrations_that_change_nothing(voxmill, tmp_path, path, dtype, function, coefficients):
    stored = noise(SHAPE, dtype)
    write_calibrated(path, stored, function, coefficients)
    same(load(voxmill, tmp_path, path), stored)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "tile": (16, 16)}], ids=str)
def test_imagej_straight_line(voxmill, tmp_path, path, dtype, options):
    stored = noise(SHAPE, dtype)
    write_calibrated(path, stored, 0, [-50, 0.25], "zeroclip=true\n", **options)
    unsigned = stored.astype(int) - np.iinfo(dtype).min
    check_reads(voxmill, tmp_path, path, np.maximum(0.25 * unsigned - 50, 0))


@pytest.mark.parametrize(
    ("function", "coefficients", "formula"),
    [
        (1, [1, 2, 3], lambda x: 1 + 2 * x + 3 * x**2),
        (3, [1, 2, 3, 4, "5.0E-4"], lambda x: np.polyval([5e-4, 4, 3, 2, 1], x)),
        (4, [2, 0.01], lambda x: 2 * np.exp(0.01 * x)),
        (5, [2, 0.5], lambda x: 2 * np.sqrt(x)),
        (6, [2, 3], lambda x: 2 * np.log(3 * x)),
        (7, [1, 2, 30, 4], lambda x: 4 - 3 / (1 + (x / 30) ** 2)),
        (8, [-1, 2, 3, 40], lambda x: 2 * (x + 1) ** 3 * np.exp(-(x + 1) / 40)),
        (9, [1, 2, -3], lambda x: 1 + 2 * np.log(x + 3)),
        (10, [0, 2, 3, 300], lambda x: 3 * np.sqrt(x / (300 - x))),
        (11, [1, 0.02, 3], lambda x: np.exp(-0.02 * x) + 3),
        (12, [1, 5, 100, 30], lambda x: 1 + 4 * np.exp(-((x - 100) ** 2) / 1800)),
        (13, [2, 0.02, 3], lambda x: 5 - 2 * np.exp(-0.02 * x)),
        (21, [], lambda x: np.log10(255 / x)),
    ],
)
def test_imagej_curves(voxmill, tmp_path, path, function, coefficients, formula):
    stored = np.arange(1, 256, dtype="uint8").reshape(15, 17)
    write_calibrated(path, stored, function, coefficients)
    np.testing.assert_allclose(load(voxmill, tmp_path, path), formula(1.0 * stored), rtol=1e-13)


def test_optical_density_follows_the_shown_brightness(voxmill, tmp_path, path):
    write_calibrated(path, np.array([[0, 204, 255]], "uint8"), 21, [], photometric="miniswhite")
    np.testing.assert_allclose(load(voxmill, tmp_path, path), np.log10([[1, 5, 510]]), rtol=1e-13)


@pytest.mark.parametrize(("function", "coefficients"), [(17, [1, 2]), (2, [1, 2]), (-1, [])])
def test_unknown_calibrations_are_refused(voxmill, path, function, coefficients):
    write_calibrated(path, noise(SHAPE), function, coefficients)
    assert "32-bit in ImageJ" in voxmill.error("info", path, status=1)


@pytest.mark.parametrize(("encoding", "power"), [(2, 2), (128, 1)])
def test_gel_scans(voxmill, tmp_path, path, encoding, power):
    stored = noise(SHAPE[1:])
    tags = [(33445, "I", 1, encoding), (33446, "2I", 1, (1, 1024))]
    tifffile.imwrite(path, stored, extratags=tags, **BARE)
    same(load(voxmill, tmp_path, path), stored.astype(float) ** power / 1024)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"compression": "zlib", "byteorder": ">"}], ids=str
)
def test_64_bit_integers(voxmill, tmp_path, path, dtype, options):
    stored = noise(SHAPE, dtype)
    tifffile.imwrite(path, stored, **BARE, **options)
    check_reads(voxmill, tmp_path, path, stored.astype("float64"))
    stored[2, 20, 33] = 2**53 + 1
    tifffile.imwrite(path, stored, **BARE, **options)
    assert "exactly" in voxmill.error("run", path, "-o", tmp_path / "out.npy", status=1)


def marks_of(path):
    """Those of each page: the kind of colour, the orientation and the palette."""
    with tifffile.TiffFile(path) as tiff:
        tags = [page.tags for page in tiff.pages]
        return [
            (own.valueof(262).name, own.valueof(274), np.asarray(own.valueof(320)).tolist())
            for own in tags
        ]


@pytest.mark.parametrize("name", ["copy.tif", "copy.ome.tif"])
@pytest.mark.parametrize("compress", ["none", "lzw"])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint16", {"photometric": "miniswhite"}),
        ("float64", {"extratags": [(274, "H", 1, 6)]}),
        ("uint8", {"photometric": "palette", "colormap": PALETTE}),
    ],
)
def test_a_copy_shows_like_its_source(voxmill, tmp_path, path, dtype, options, name, compress):
    stored, copy = noise(SHAPE, dtype), tmp_path / name
    tifffile.imwrite(path, stored, **BARE | options)
    voxmill("run", path, "-o", copy, "--compress", compress)
    same(tifffile.imread(copy), stored)
    assert marks_of(copy) == marks_of(path)
    voxmill("run", copy, "-o", tmp_path / "{z}.tif", "crop x=2:9")
    assert marks_of(tmp_path / "2.tif") == marks_of(path)[2:]


@pytest.mark.parametrize("pipeline", ["convert uint16", "project max axis=y"])
def test_marks_are_written_only_where_valid(voxmill, tmp_path, path, pipeline):
    options = {"photometric": "palette", "colormap": PALETTE, "extratags": [(274, "H", 1, 4)]}
    tifffile.imwrite(path, noise(SHAPE, "uint8"), **BARE | options)
    voxmill("run", path, "-o", tmp_path / "out.tif", pipeline)
    colours, orientation, _ = marks_of(tmp_path / "out.tif")[0]
    assert colours == "MINISBLACK" if "convert" in pipeline else orientation is None


def test_marks_in_which_pages_differ_are_dropped(voxmill, tmp_path, path):
    for page, frame in enumerate(noise(SHAPE, "uint8")):
        options = {"colormap": np.roll(PALETTE, page), "extratags": [(274, "H", 1, 2 + page)]}
        tifffile.imwrite(path, frame, photometric="palette", metadata=None, append=True, **options)
    voxmill("run", path, "-o", tmp_path / "out.tif")
    assert marks_of(tmp_path / "out.tif") == [("MINISBLACK", None, None)] * 3
