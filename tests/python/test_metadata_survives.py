"""Channels, stage positions and time stamps, from format to format and through steps."""

import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from format_helpers import load, noise, same
from ome_zarr_models import open_ome_zarr

import voxmill as vm

CELLS = noise((3, 2, 4, 6, 8)) // 16  # tczyx
STAGE = {"x": 1000.5, "y": -250, "z": 30, "unit": "um"}
LABELS = {
    "channels": ['DAPI <"&> images=9', "GFP µ"],
    "colors": ["#0000FF", "#20FF40"],
    "display_ranges": [[100, 3000], [0.5, 4000]],
    "time_stamps": [1, 3.5, 5.25],
    "stage_positions": [STAGE],
}
FORMATS = ["ome.tif", "zarr", "tif", "h5"]


def ome_image(place, unit="µm"):
    """`place` gives a plane's x, y and z from its t, c and z."""
    planes = list(np.ndindex(CELLS.shape[:3]))
    about = {"DeltaT": [LABELS["time_stamps"][t] + z / 10 for t, _, z in planes]}
    for i, axis in enumerate("XYZ"):
        about[f"Position{axis}"] = [place(*plane)[i] for plane in planes]
        about[f"Position{axis}Unit"] = [unit] * len(planes)
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "TimeIncrement": 2}
    channels = {"Name": LABELS["channels"], "Color": [0x0000FFFF, 0x20FF40FF]}
    return {"axes": "TCZYX", "Plane": about, "Channel": channels, **sizes}


def write_ome(path, *images):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for image in images:
            tiff.write(CELLS, photometric="minisblack", metadata=image)
    return path


@pytest.fixture(scope="module")
def cells(voxmill, tmp_path_factory):
    """From tifffile's OME-TIFF, and with the display ranges that a viewer then set."""
    folder = tmp_path_factory.mktemp("cells")
    source = write_ome(folder / "a.ome.tif", ome_image(lambda t, c, z: (1000.5, -250, 30 + 2 * z)))
    voxmill("run", source, "-o", folder / "cells.zarr", "--format-version", "3")
    group = zarr.open_group(folder / "cells.zarr")
    about = group.attrs["ome"]
    for channel, window in zip(about["omero"]["channels"], LABELS["display_ranges"], strict=True):
        channel["window"]["start"], channel["window"]["end"] = window
    group.attrs["ome"] = about
    return folder / "cells.zarr"


@pytest.fixture
def convert(voxmill, tmp_path):
    numbers = itertools.count()

    def run(source, ending, *words):
        out = tmp_path / f"out{next(numbers)}.{ending}"
        voxmill("run", source, "-o", out, *words)
        return out

    return run


@pytest.fixture
def labels_of(voxmill):
    return lambda *names: {k: v for k, v in voxmill.json("info", *names).items() if k in LABELS}


@pytest.mark.parametrize("first", FORMATS)
def test_every_direction(convert, labels_of, cells, first):
    between = convert(cells, first)
    for second in FORMATS:
        assert labels_of(convert(between, second)) == LABELS, second


@pytest.mark.parametrize("ending", FORMATS)
def test_nothing_is_made_up(convert, labels_of, tmp_path, ending):
    about = {"axes": "CYX", "Channel": {"Name": ["a", "b"]}, "PhysicalSizeX": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", CELLS[0, :, 0], metadata=about)
    assert labels_of(convert(tmp_path / "a.ome.tif", ending, "crop x=3:")) == {
        "channels": ["a", "b"]
    }


def test_a_type_that_imagej_lacks(convert, labels_of, cells):
    assert labels_of(convert(cells, "tif", "convert float64")) == LABELS


def test_other_readers_find_them(convert, cells):
    pixels = ome_types.from_tiff(convert(cells, "ome.tif", "crop z=1: x=4:"), validate=True)
    planes = pixels.images[0].pixels.planes
    assert len(planes) == 3 * 2 * 3
    for plane in planes:
        place = plane.position_x, plane.position_y, plane.position_z
        assert place == (1001.5, -250, 32 + 2 * plane.the_z)
        assert plane.position_x_unit.value == "µm"
    for version in "23":
        out = convert(convert(cells, "tif"), "zarr", "--format-version", version, "crop y=2:")
        group = zarr.open_group(out, mode="r")
        open_ome_zarr(group)
        about = group.attrs.get("ome", group.attrs)
        windows = [channel["window"] for channel in about["omero"]["channels"]]
        assert [[window["start"], window["end"]] for window in windows] == LABELS["display_ranges"]
        moves = about["multiscales"][0]["datasets"][0]["coordinateTransformations"]
        assert moves[1]["translation"] == [0, 0, 30, -249, 1000.5]


@pytest.mark.parametrize(
    ("pipeline", "keeps"),
    [
        ("crop x=1: ! gaussian 1 ! median 3 ! project max ! convert uint16", True),
        ("bin 2 ! project mean axis=y ! dilate 3", True),
        ("project sum", False),
        ("project std", False),
        ("bin 2 op=sum", False),
        ("multiply 2 ! gaussian 1", False),
        ("subtract-background 2", False),
        ("rescale uint8", False),
        ("convert uint8 ! convert uint16", False),
        ("threshold 5", False),
    ],
)
def test_display_ranges_need_the_same_scale(convert, labels_of, cells, pipeline, keeps):
    found = labels_of(convert(cells, "zarr", pipeline))
    assert found.get("display_ranges") == (LABELS["display_ranges"] if keeps else None)
    assert found["colors"] == LABELS["colors"]


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize(
    ("words", "stage"),
    [
        (["crop z=3 y=2: x=4::2"], STAGE | {"x": 1001.5, "y": -249, "z": 36}),
        (["bin 2 ! project max"], STAGE | {"x": 1000.625, "y": -249.75, "z": 33}),
        (["crop z=::-1 x=::-1"], {"y": -250, "z": 36, "z_step": -2, "unit": "um"}),
        (["--spacing", "1,1mm", "crop x=2:"], STAGE | {"x": 3000.5}),
        (["--axes", "tczxy", "crop x=1:"], {"z": 30, "unit": "um"}),
    ],
)
def test_the_stage_follows_steps(convert, labels_of, cells, ending, words, stage):
    assert labels_of(convert(cells, ending, *words))["stage_positions"] == [pytest.approx(stage)]


@pytest.mark.parametrize(
    ("place", "unit", "pipeline", "stage"),
    [
        (lambda t, c, z: (1, 2, 3 - z / 500), "mm", "crop z=2", {"x": 1e3, "y": 2e3, "z": 2996}),
        (lambda t, c, z: (1, 2, z * z), "µm", "crop z=2", {"x": 1, "y": 2}),
        (lambda t, c, z: (1 + t, 2, 3 + c), "µm", "crop t=1 z=0", {"y": 2, "z": 3}),
        (lambda t, c, z: (1 + t, 2, 3 + c), "µm", "crop c=1 z=0", {"x": 1, "y": 2}),
        (lambda t, c, z: (1, 2, 3), "reference frame", "crop z=0 x=1:", {"y": 2, "z": 3}),
    ],
)
def test_a_stage_that_moves(convert, labels_of, tmp_path, place, unit, pipeline, stage):
    source = write_ome(tmp_path / "a.ome.tif", ome_image(place, unit))
    for name in source, *(convert(source, ending) for ending in FORMATS):
        (found,) = labels_of(convert(name, "h5", pipeline))["stage_positions"]
        assert {axis: found[axis] for axis in "xyz" if axis in found} == pytest.approx(stage), name
        assert found["unit"] == (None if unit == "reference frame" else "um")


def test_each_position_has_its_own(voxmill, convert, labels_of, tmp_path):
    images = [ome_image(lambda t, c, z, x=x: (x, 2, 3)) for x in (10, 20, 30)]
    source = write_ome(tmp_path / "a.ome.tif", *images)
    stages = [{"x": x, "y": 2, "z": 3, "unit": "um"} for x in (11, 21, 31)]
    for ending in "ome.tif", "h5", "tif":
        out = convert(source, ending, "crop z=0 x=4:")
        assert labels_of(out)["stage_positions"] == stages
        assert labels_of(convert(out, "zarr", "crop p=2"))["stage_positions"] == stages[2:]
    parts = [f"{tmp_path / 'out0.ome.tif'}::{p}" for p in (0, 2)]
    assert labels_of(*parts, "--join", "p")["stage_positions"] == stages[::2]


@pytest.mark.parametrize("ending", ["ome.tif", "tif", "h5"])
@pytest.mark.parametrize("axis", "tcz")
def test_a_series_joins_again(voxmill, labels_of, cells, tmp_path, axis, ending):
    voxmill("run", cells, "-o", tmp_path / f"part{{{axis}}}.{ending}")
    names = sorted(tmp_path.glob("part*"))
    assert labels_of(names[1])["stage_positions"][0]["z"] == (32 if axis == "z" else 30)
    found = labels_of(*names, "--join", axis)
    assert found["stage_positions"][0].pop("z_step", 2) == 2
    assert found == LABELS


def test_joined_files_keep_only_what_holds_for_all(convert, labels_of, cells):
    parts = convert(cells, "tif", "crop t=0 x=:4"), convert(cells, "tif", "crop t=1 x=4: ! add 0")
    parts = [convert(part, "h5", "convert float32") for part in parts]
    found = labels_of(*parts, "--join", "t")
    assert "display_ranges" not in found
    assert found["stage_positions"] == [STAGE | {"varies_along_t": "x"}]


def ramp(*rgb):
    return np.outer(rgb, np.arange(256) / 255).round().astype("u1")


@pytest.mark.parametrize("order", "<>")
def test_tags_of_imagej(labels_of, tmp_path, order):
    def found(voxels, axes, colormap=None, **about):
        options = {"byteorder": order, "resolution": (4, 2), "colormap": colormap}
        tifffile.imwrite(path, voxels, imagej=True, metadata={"axes": axes, **about}, **options)
        return labels_of(path)

    path, stack = tmp_path / "a.tif", CELLS[0].swapaxes(0, 1)
    about = {"Info": "text", "Labels": ["é 🔬\nmore", "b"] * 4, "Ranges": (1, 9, 2.5, 70)}
    tables = [ramp(255, 0, 255), ramp(0, 255, 0)[:, ::-1]]
    assert found(stack, "ZCYX", **about, LUTs=tables, unit="nm", xorigin=-8000) == {
        "channels": ["é 🔬", "b"],
        "colors": ["#FF00FF", None],
        "display_ranges": [[1, 9], [2.5, 70]],
        "stage_positions": [{"x": 2, "y": 0, "z": 0, "unit": "um"}],
    }
    assert found(stack, "ZCYX", Labels=[f"slice {s}" for s in range(8)]) == {}
    assert found(stack[0], "CYX", Labels=["c:1/2 - a.nd2", "c:2/2 - a.nd2"]) == {}
    green = ramp(0, 255, 0).astype("u2") * 257
    assert found(stack[:, 0], "ZYX", green, min=5, max=80) == {
        "colors": ["#00FF00"],
        "display_ranges": [[5, 80]],
    }
    signed = {"cf": 0, "c0": -32768, "c1": 1, "min": 32760, "max": 32800}
    assert found(stack[:, 0], "ZYX", **signed) == {"display_ranges": [[-8, 32]]}
    assert found(stack[:, 0], "ZYX", **signed | {"c1": 2}) == {}


@pytest.mark.parametrize("name", ["α 🔬", "a\nslices=7\\", "voxmill_labels=frames"])
def test_a_name_stays_text_for_imagej(labels_of, tmp_path, name):
    image = vm.image(CELLS[0, :, 0], axes="cyx", channels=["a", name])
    image.to(tmp_path / "a.tif").compute()
    assert labels_of(tmp_path / "a.tif") == {"channels": ["a", name]}
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.imagej_metadata["Labels"] == ["a", name]
        assert "slices" not in tiff.imagej_metadata


def test_the_translation_of_another_program(labels_of, convert, cells):
    out = convert(cells, "zarr", "--format-version", "3")
    group = zarr.open_group(out)
    group.attrs.put({"ome": group.attrs["ome"]})
    assert labels_of(out) == {key: LABELS[key] for key in LABELS if key != "time_stamps"}


def test_info_and_python_show_them(voxmill, cells):
    assert voxmill("info", cells).stdout.splitlines()[-4:] == [
        "colours  0 #0000FF, 1 #20FF40",
        "ranges   0: 100 to 3000, 1: 0.5 to 4000",
        "stage    0 (x 1000.5, y -250, z 30 um)",
        "times    3, from 1 to 5.25 s",
    ]
    image = vm.open(cells)
    assert {key: getattr(image, key) for key in LABELS} == LABELS
    assert (image * 2).display_ranges is None
    assert image.crop(c=1).colors == ["#20FF40"]


@pytest.mark.parametrize(("axis", "left"), [("y", "x"), ("x", "y")])
def test_a_side_view_is_read_back(voxmill, convert, cells, tmp_path, axis, left):
    out = convert(cells, "tif", f"project max axis={axis}")
    same(load(voxmill, tmp_path, out), CELLS.max("tczyx".index(axis)))
    info = voxmill.json("info", out)
    assert (info["axes"], info["channels"]) == ("tcz" + left, LABELS["channels"])
    assert info["spacing"] == {"t": 2, "z": 2, left: {"y": 0.5, "x": 0.25}[left]}


def test_imagej_itself(convert, cells):
    stack = CELLS.swapaxes(1, 2)
    whole = {
        "spacing": [2, 2, 0.5, 0.25],
        "first": [30, -250, 1000.5],
        "labels": LABELS["channels"] * 12,
        "colors": LABELS["colors"],
        "ranges": LABELS["display_ranges"],
    }
    side = whole | {"labels": LABELS["channels"] * 3}
    one = {"colors": ["#0000FF"], "ranges": [[100, 3000]], "labels": LABELS["channels"][:1] * 12}
    cases = {
        ("",): (stack, whole),
        ("convert float32",): (stack, whole),
        # ImageJ 1.52 passes over the slice labels of a compressed stack.
        ("--compress", "deflate"): (stack, {key: whole[key] for key in whole if key != "labels"}),
        ("crop x=4:",): (stack[..., 4:], {"first": [30, -250, 1001.5]}),
        ("crop c=0",): (stack[:, :, :1], whole | one),
        ("crop c=0 ! convert int16",): (stack[:, :, :1], whole | one),
        ("crop c=0 ! convert uint8",): (stack[:, :, :1].clip(0, 255), {"colors": ["#0000FF"]}),
        ("project max axis=y",): (
            CELLS.max(3)[:, None],
            side | {"spacing": [2, 1, 2, 0.25], "first": [0, 30, 1000.5]},
        ),
        ("project max axis=x",): (
            CELLS.max(4)[:, None],
            side | {"spacing": [2, 1, 2, 0.5], "first": [0, 30, -250]},
        ),
    }
    paths = [convert(cells, "tif", *words) for words in cases]
    driver = Path(__file__).parent / "drivers" / "ShowInImageJ.java"
    command = ["java", "-Djava.awt.headless=true", "-cp", "/usr/share/java/ij.jar", driver, *paths]
    lines = subprocess.check_output(command, text=True).splitlines()
    for line, (words, (voxels, expected)) in zip(lines, cases.items(), strict=True):
        shown = json.loads(line)
        np.testing.assert_array_equal(np.reshape(shown["values"], shown["tzcyx"]), voxels)
        assert shown["unit"] in ("um", "µm", "micron")
        assert {key: shown[key] for key in expected} == expected, words
