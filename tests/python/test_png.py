"""PNG's palettes, orientation and resolution, checked against Pillow."""

import numpy as np
import pytest
import tifffile
from format_helpers import check_reads, load, noise, same
from PIL import Image

ORIENTATION = 274


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.png"


def write_palette(path, colours, **options):
    """Returns the indices."""
    indices = (noise((21, 34)) % len(colours)).astype("uint8")
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    image.save(path, **options)
    return indices


@pytest.mark.parametrize("count", [2, 4, 13, 256])
def test_a_palette_of_greys_gives_the_greys(voxmill, tmp_path, path, count):
    greys = noise(count, "uint8")
    values = greys[write_palette(path, greys.repeat(3).reshape(-1, 3))]
    check_reads(voxmill, tmp_path, path, values)
    voxmill("run", path, "-o", tmp_path / "copy.png")
    with Image.open(tmp_path / "copy.png") as copy:
        assert copy.mode == "L"
        same(np.asarray(copy), values)


@pytest.mark.parametrize("count", [4, 256])
def test_a_palette_of_colours_is_carried_through_tiff(voxmill, tmp_path, path, count):
    colours = noise((count, 3), "uint8")
    indices = write_palette(path, colours)
    voxmill("run", path, "-o", tmp_path / "copy.tif")
    with tifffile.TiffFile(tmp_path / "copy.tif") as tiff:
        same(tiff.asarray(), indices)
        same(tiff.pages[0].colormap[:, :count], 257 * colours.T.astype("uint16"))
    voxmill("run", tmp_path / "copy.tif", "-o", tmp_path / "copy.png")
    with Image.open(tmp_path / "copy.png") as copy:
        same(np.asarray(copy), indices)
        same(np.asarray(copy.convert("RGB")), colours[indices])


def test_a_grey_lookup_table_does_not_change_the_values(voxmill, tmp_path):
    values, inverted = noise((5, 7), "uint8"), np.tile(257 * np.arange(255, -1, -1), (3, 1))
    tifffile.imwrite(tmp_path / "in.tif", values, colormap=inverted.astype("uint16"))
    voxmill("run", tmp_path / "in.tif", "-o", tmp_path / "copy.png")
    same(load(voxmill, tmp_path, tmp_path / "copy.png"), values)


def test_orientation_is_carried_through_tiff(voxmill, tmp_path, path):
    values, exif = noise((5, 7), "uint8"), Image.Exif()
    exif.update({271: "camera", ORIENTATION: 6})
    Image.fromarray(values).save(path, exif=exif)
    voxmill("run", path, "-o", tmp_path / "copy.tif")
    with tifffile.TiffFile(tmp_path / "copy.tif") as tiff:
        assert tiff.pages[0].tags.valueof(ORIENTATION) == 6
    voxmill("run", tmp_path / "copy.tif", "-o", tmp_path / "copy.png")
    with Image.open(tmp_path / "copy.png") as copy:
        same(np.asarray(copy), values)
        assert copy.getexif()[ORIENTATION] == 6


@pytest.mark.parametrize(
    ("dpi", "size"),
    [((64, 64), 0), ((93, 93), 0), ((204, 196), 0), ((600, 600), 0), ((127, 127), 200)],
)
def test_a_screen_dpi_is_no_pixel_size(voxmill, path, dpi, size):
    Image.fromarray(noise((5, 7), "uint8")).save(path, dpi=dpi)
    assert voxmill.json("info", path)["spacing"].get("x", 0) == size
