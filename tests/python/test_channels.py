"""Channel names and colours, and time stamps: read, carried through steps, and written."""

import h5py
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from format_helpers import load, noise, same
from ome_zarr_models import open_ome_zarr
from ome_zarr_models.common.omero import Omero

NAMES = ["DAPI", "GFP", "Cy5", "bright field"]
COLOURS = ["0000FF", "00FF00", "FF00FF", "C8C8C8"]
STAMPS = [0.0, 1.5, 2.75, 7.0]
ODD_NAMES = ["a \"b\" 'c'", "<x>&amp;]]>", "two\nlines\t", "α-tubulin 🔬", "same", "same", ""]


def write_ome(path, names=NAMES, colours=None, stamps=None, seed=0):
    """Writes a tczyx image, and returns its voxels."""
    voxels = noise((len(stamps or [0]), len(names), 2, 6, 7), seed=seed)
    tifffile.imwrite(path, voxels, ome=True, photometric="minisblack", metadata={"axes": "TCZYX"})
    model = ome_types.from_tiff(path)
    pixels = model.images[0].pixels
    for c, channel in enumerate(pixels.channels):
        channel.name = names[c]
        if colours:
            channel.color = "#" + colours[c]
    pixels.planes = [
        ome_types.model.Plane(
            the_t=t, the_c=c, the_z=z, delta_t=1000 * stamp + 10 * c + z, delta_t_unit="ms"
        )
        for t, stamp in enumerate(stamps or [])
        for c in range(len(names))
        for z in range(2)
    ]
    tifffile.tiffcomment(path, model.to_xml().encode())
    return voxels


def labels_of(path):
    """The names, colours and time stamps, as the format's own library reads and validates them."""
    if path.suffix == ".zarr":
        group = zarr.open_group(path, mode="r")
        omero = open_ome_zarr(group).ome_attributes.omero
        channels = Omero.model_validate(omero).channels if omero else []
        return (
            [getattr(channel, "label", "") for channel in channels],
            [channel.color for channel in channels],
            group.attrs.get("voxmill", {}).get("time_stamps", []),
        )
    pixels = ome_types.from_tiff(path, validate=True).images[0].pixels
    return (
        [channel.name or "" for channel in pixels.channels],
        ["{:02X}{:02X}{:02X}".format(*c.color.as_rgb_tuple()[:3]) for c in pixels.channels],
        [plane.delta_t for plane in pixels.planes],
    )


@pytest.fixture
def cells(tmp_path):
    write_ome(tmp_path / "cells.ome.tif", NAMES, COLOURS, STAMPS)
    return tmp_path / "cells.ome.tif"


@pytest.fixture
def labels_after(voxmill, tmp_path):
    def run(*inputs, pipeline="", name="out.ome.tif"):
        voxmill("run", *inputs, "-o", tmp_path / name, "--overwrite", pipeline)
        return labels_of(tmp_path / name)

    return run


@pytest.mark.parametrize("version", [2, 3])
def test_labels_survive_both_formats(voxmill, labels_after, cells, tmp_path, version):
    store = tmp_path / "cells.ome.zarr"
    voxmill("run", cells, "-o", store, "--format-version", version, "gaussian 1 ! project max")
    assert labels_of(store) == (NAMES, COLOURS, STAMPS)
    assert labels_after(store) == (NAMES, COLOURS, STAMPS)


@pytest.mark.parametrize("name", ["out.ome.tif", "out.ome.zarr"])
def test_odd_names_stay_text(voxmill, labels_after, tmp_path, name):
    write_ome(tmp_path / "odd.ome.tif", ODD_NAMES)
    assert labels_after(tmp_path / "odd.ome.tif", name=name)[0] == ODD_NAMES
    assert labels_after(tmp_path / name, name="back.ome.tif")[0] == ODD_NAMES


@pytest.mark.parametrize(
    ("pipeline", "channels", "stamps"),
    [
        ("crop c=1:3 t=::2", [1, 2], [0, 2.75]),
        ("crop c=::-1 t=::-1 ! crop c=1:", [2, 1, 0], STAMPS[::-1]),
        ("crop c=2 t=1", [2], [1.5]),
        ("project max axis=t", [0, 1, 2, 3], []),
        ("project max ! bin 2,1,1", [0, 1, 2, 3], [0.75, 4.875]),
    ],
)
def test_labels_follow_steps(labels_after, cells, pipeline, channels, stamps):
    expected = [NAMES[c] for c in channels], [COLOURS[c] for c in channels], stamps
    assert labels_after(cells, pipeline=pipeline) == expected


def test_names_survive_hdf5(voxmill, labels_after, tmp_path):
    write_ome(tmp_path / "odd.ome.tif", ODD_NAMES)
    voxmill("run", tmp_path / "odd.ome.tif", "-o", tmp_path / "odd.h5")
    with h5py.File(tmp_path / "odd.h5") as file:
        assert list(file["data"].attrs["channel_names"]) == ODD_NAMES
    assert labels_after(tmp_path / "odd.h5")[0] == ODD_NAMES


def test_merged_channels_have_no_name(labels_after, cells):
    assert labels_after(cells, pipeline="project sum axis=c") == ([""], ["FFFFFF"], STAMPS)


def test_labels_stay_with_a_renamed_axis(labels_after, cells):
    assert labels_after(cells, "--axes", "tczxy") == (NAMES, COLOURS, STAMPS)
    assert labels_after(cells, "--axes", "ctzyx") == ([""] * 4, ["FFFFFF"] * 4, [])


def test_channels_split_into_files_and_join_again(voxmill, labels_after, cells, tmp_path):
    voxmill("run", cells, "-o", tmp_path / "split" / "ch{c}.ome.tif")
    files = sorted((tmp_path / "split").iterdir())
    assert labels_of(files[1]) == (["GFP"], ["00FF00"], STAMPS)
    assert labels_after(*files, "--join", "c") == (NAMES, COLOURS, STAMPS)
    write_ome(tmp_path / "blank.ome.tif", [""], stamps=STAMPS)
    joined = labels_after(tmp_path / "blank.ome.tif", files[2], "--join", "c")
    assert joined[0] == ["", "Cy5"]


def test_joined_files_keep_the_labels_that_hold_for_all(voxmill, labels_after, cells, tmp_path):
    later, restarted = tmp_path / "later.ome.tif", tmp_path / "restarted.ome.tif"
    write_ome(later, NAMES, COLOURS, [8, 9])
    assert labels_after(cells, later, "--join", "t") == (NAMES, COLOURS, [*STAMPS, 8, 9])
    write_ome(restarted, ["GFP", "DAPI", *NAMES[2:]], COLOURS, [0, 1])
    said = voxmill("run", cells, restarted, "--join", "t", "-o", tmp_path / "j.ome.tif").stderr
    assert "restarted.ome.tif: names its channels" in said
    assert labels_of(tmp_path / "j.ome.tif") == (["", "", *NAMES[2:]], COLOURS, [])


@pytest.mark.parametrize(
    ("channels", "names", "colours"),
    [
        ([{"label": "a", "color": "#ff8000"}, {"label": 5}], ["a", ""], ["FF8000", "FFFFFF"]),
        ([{"label": "one too few"}], ["", ""], ["FFFFFF"] * 2),
    ],
)
def test_omero_of_other_programs(voxmill, labels_after, tmp_path, channels, names, colours):
    np.save(tmp_path / "in.npy", noise((2, 5, 6)))
    store = tmp_path / "in.ome.zarr"
    voxmill("run", tmp_path / "in.npy", "--axes", "cyx", "-o", store)
    assert labels_of(store) == ([], [], [])
    zarr.open_group(store).attrs["omero"] = {"channels": channels}
    assert labels_after(store) == (names, colours, [])


def test_one_name_for_three_samples_names_none(labels_after, tmp_path):
    voxels = noise((6, 7, 3), "uint8")
    metadata = {"axes": "YXS", "Channel": {"Name": ["photo"]}}
    tifffile.imwrite(tmp_path / "rgb.ome.tif", voxels, photometric="rgb", metadata=metadata)
    assert labels_after(tmp_path / "rgb.ome.tif")[0] == [""] * 3
    same(tifffile.imread(tmp_path / "out.ome.tif"), voxels.transpose(2, 0, 1))


def test_info_shows_the_names(voxmill, cells, tmp_path):
    assert voxmill.json("info", cells)["channels"] == NAMES
    assert "channels 0 DAPI, 1 GFP, 2 Cy5, 3 bright field\n" in voxmill("info", cells).stdout
    write_ome(tmp_path / "odd.ome.tif", ODD_NAMES)
    shown = voxmill.json("info", tmp_path / "odd.ome.tif")["channels"]
    assert shown == ODD_NAMES


@pytest.mark.parametrize(
    ("pipeline", "key"),
    [
        ("crop c=GFP", 1),
        ("crop c=dapi", 0),
        ("crop c='bright field'", 3),
        ("crop c=GFP,", [1]),
        ("crop c=0,2", [0, 2]),
        ("crop c=-1,GFP", [3, 1]),
        ("crop c=Cy5,DAPI,3", [2, 0, 3]),
        ("crop c=1,1", [1, 1]),
        ("crop c=::-1 ! crop c=2,0,1 ! crop c=1:", [3, 2]),
        ("crop c=3,1,2,2 ! crop c=GFP,3,0", [1, 2, 3]),
        ("crop c=3,1,2 ! crop c=Cy5", 2),
    ],
)
def test_crop_takes_names_and_lists(voxmill, labels_after, tmp_path, pipeline, key):
    source = tmp_path / "in.ome.tif"
    voxels = write_ome(source, NAMES, COLOURS, STAMPS)
    same(load(voxmill, tmp_path, source, pipeline=pipeline), voxels[:, key])
    kept = np.atleast_1d(key)
    names, colours, _ = labels_after(source, pipeline=pipeline)
    assert (names, colours) == ([NAMES[c] for c in kept], [COLOURS[c] for c in kept])


def test_a_list_in_small_tiles(voxmill, tmp_path, device):
    voxels = noise((5, 4, 200, 300))
    np.save(tmp_path / "in.npy", voxels)
    options = "--axes", "czyx", "--memory", "1M", "--devices", device
    pipeline = "convert float32 ! crop c=4,1,2,1 x=::-2 ! project max"
    found = load(voxmill, tmp_path, tmp_path / "in.npy", pipeline=pipeline, options=options)
    same(found, voxels[[4, 1, 2, 1], ..., ::-2].max(axis=1).astype("float32"))


@pytest.mark.parametrize(
    ("choice", "key"),
    [("488", 0), ("1", 1), ("'\"1\"'", 3), ("'a, b'", 1), ("'a, b',488", [1, 0]), ('\'""""\'', 2)],
)
def test_names_that_look_like_numbers_or_lists(voxmill, tmp_path, choice, key):
    voxels = write_ome(tmp_path / "in.ome.tif", ["488", "a, b", '"', "1"])[0]
    same(load(voxmill, tmp_path, tmp_path / "in.ome.tif", pipeline=f"crop c={choice}"), voxels[key])


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ("RFP", "named 'RFP': give the index or name of one of 0 'a', 1 'b', 2 'a,b', 3 'twin'"),
        ("twin", "more than one channel is named 'twin'"),
        ("a,b", "one channel's name, but also a list"),
        ("0,7", "no channel is named '7'"),
        ("0,,1", "no channel is named ''"),
    ],
)
def test_unclear_channels_are_refused(voxmill, tmp_path, choice, words):
    write_ome(tmp_path / "in.ome.tif", ["a", "b", "a,b", "twin", "twin"])
    job = "run", tmp_path / "in.ome.tif", "-o", tmp_path / "o.npy", f"crop c={choice}"
    assert words in voxmill.error(*job, status=2)


@pytest.mark.parametrize(("choice", "key"), [("Cy5", 2), ("Cy5,DAPI,3", [2, 0, 3])])
def test_flats_without_names_lose_the_same_channels(voxmill, cells, tmp_path, choice, key):
    flats = noise((4, 6, 7), seed=1) | 1
    tifffile.imwrite(tmp_path / "flats.tif", flats, imagej=True, metadata={"axes": "CYX"})
    flatfield = f"flatfield flat={tmp_path / 'flats.tif'}"
    whole = load(voxmill, tmp_path, cells, pipeline=flatfield)
    same(load(voxmill, tmp_path, cells, pipeline=f"crop c={choice} ! {flatfield}"), whole[:, key])
