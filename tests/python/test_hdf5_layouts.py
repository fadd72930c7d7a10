"""Imaris, BigDataViewer and Dectris, and the filters that their files are compressed with."""

import os
import struct

import h5py
import hdf5plugin
import numpy as np
import pytest
from format_helpers import check_reads, load, noise, same

# Without plug-ins, only voxmill's own decoders can read these files.
pytestmark = pytest.mark.usefixtures("no_plug_ins")
MOVIE = noise((3, 2, 5, 21, 34))  # tczyx
FILTERS = {
    "bitshuffle lz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "bitshuffle zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "small bitshuffle lz4": hdf5plugin.Bitshuffle(nelems=136, cname="lz4"),
    "small bitshuffle": hdf5plugin.Bitshuffle(nelems=8, cname="none"),
    "lz4": hdf5plugin.LZ4(),
    "small lz4": hdf5plugin.LZ4(nbytes=1000),
    "checked lz4": {**hdf5plugin.LZ4(), "shuffle": True, "fletcher32": True},
}


@pytest.fixture
def no_plug_ins(monkeypatch, tmp_path):
    monkeypatch.setitem(os.environ, "HDF5_PLUGIN_PATH", str(tmp_path))


def counts(shape, dtype):
    """Some frames compress, and the first does not."""
    frames = np.random.default_rng(1).poisson(3, shape).astype(dtype)
    frames[0] = noise(shape[1:], dtype)
    return frames


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">i2", "u4", "f8"])
@pytest.mark.parametrize("name", FILTERS)
def test_filters_need_no_plug_in(voxmill, tmp_path, name, dtype):
    frames = counts((3, 131, 67), dtype)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=frames, chunks=(1, 131, 67), **FILTERS[name])
    same(load(voxmill, tmp_path, tmp_path / "a.h5"), frames)


@pytest.mark.parametrize("name", FILTERS)
def test_filters_of_a_virtual_dataset(voxmill, tmp_path, name):
    frames = counts((4, 21, 35), "u4")
    layout = h5py.VirtualLayout(frames.shape, frames.dtype)
    with h5py.File(tmp_path / "source.h5", "w") as file:
        source = file.create_dataset("data", data=frames, chunks=(2, 21, 9), **FILTERS[name])
        layout[:] = h5py.VirtualSource(source)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    same(load(voxmill, tmp_path, tmp_path / "a.h5"), frames)


@pytest.mark.parametrize("fill", [None, 7])
@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", ">i2", "i4", "u4"])
def test_scale_offset(voxmill, tmp_path, dtype, fill):
    whole = noise((9, 13), dtype)
    shifted = [whole >> bits for bits in (0, 1, 3, 6)]
    frames = np.stack([*shifted, whole * 0, whole * 0 + 7, whole % 2 + 100]).astype(dtype)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"scaleoffset": 0, "compression": "gzip", "fillvalue": fill}
        file.create_dataset("data", data=frames, chunks=(1, 9, 8), **options)
    with h5py.File(tmp_path / "a.h5") as file:
        same(load(voxmill, tmp_path, tmp_path / "a.h5"), file["data"][...])


@pytest.mark.parametrize("name", ["bitshuffle lz4", "bitshuffle zstd", "lz4"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda chunk: chunk[:-9],
        lambda chunk: chunk[:7],
        lambda chunk: struct.pack(">Q", 2**40) + chunk[8:],
        lambda chunk: struct.pack(">Q", 8192) + chunk[8:],
        lambda chunk: chunk[:8] + struct.pack(">I", 3) + chunk[12:],
        lambda chunk: chunk[:12] + b"\xff" * 4 + chunk[16:],
    ],
)
def test_a_damaged_chunk(voxmill, tmp_path, name, damage):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        frames = counts((2, 128, 64), "u2")
        data = file.create_dataset("data", data=frames, chunks=(1, 128, 64), **FILTERS[name])
        data.id.write_direct_chunk((1, 0, 0), damage(data.id.read_direct_chunk((1, 0, 0))[1]))
        layout = h5py.VirtualLayout(data.shape, data.dtype)
        layout[:] = h5py.VirtualSource(".", "data", data.shape)
        file.create_virtual_dataset("virtual", layout)
    for part, words in ("data", "a chunk is damaged"), ("virtual", "HDF5 cannot read it"):
        assert words in voxmill.error("run", f"{path}::{part}", "-o", tmp_path / "o.npy", status=1)


def write_master(folder, frames, each):
    with h5py.File(folder / "a_master.h5", "w") as master:
        master.create_group("entry/data").attrs["NX_class"] = "NXdata"
        detector = master.create_group("entry/instrument/detector")
        detector["detectorSpecific/nimages"] = len(frames)
        detector["detectorSpecific/pixel_mask"] = np.zeros(frames.shape[1:], "u4")
        for axis in "xy":
            detector.create_dataset(f"{axis}_pixel_size", data=75e-6).attrs["units"] = "m"
        for number, first in enumerate(range(0, len(frames), each), 1):
            name = f"a_data_{number:06}.h5"
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, "/entry/data/data")
            with h5py.File(folder / name, "w") as file:
                file.create_dataset(
                    "entry/data/data",
                    data=frames[first : first + each],
                    chunks=(1, *frames.shape[1:]),
                    **hdf5plugin.Bitshuffle(),
                )
    return folder / "a_master.h5"


def test_dectris(voxmill, tmp_path):
    frames = counts((7, 65, 31), "u4")
    path = write_master(tmp_path, frames, 3)
    check_reads(voxmill, tmp_path, path, frames)
    info = voxmill.json("info", path)
    assert (info["spacing"], info["unit"]) == (pytest.approx({"y": 75, "x": 75}), "um")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/link.h5").symlink_to(path)
    same(load(voxmill, tmp_path, tmp_path / "elsewhere/link.h5"), frames)


def state(group, **facts):
    for name, value in facts.items():
        group.attrs[name] = np.frombuffer(str(value).encode(), "S1")


def write_imaris(path, movie, number=""):
    with h5py.File(path, "a") as file:
        for level in 0, 1:
            for t, c in np.ndindex(movie.shape[:2]):
                volume = movie[t, c, :, :: level + 1, :: level + 1]
                name = f"DataSet{number}/ResolutionLevel {level}/TimePoint {t}/Channel {c}"
                padded = np.pad(volume, [(0, -n % 16) for n in volume.shape], constant_values=9)
                options = {"chunks": (16, 16, 16), **hdf5plugin.LZ4()}
                file.create_dataset(f"{name}/Data", data=padded, **options)
                file[f"{name}/Histogram"] = np.zeros(256, "u8")
                sizes = zip("ZYX", volume.shape, strict=True)
                state(file[name], **{f"ImageSize{axis}": size for axis, size in sizes})
        file[f"Thumbnail{number}/Data"] = np.zeros((8, 32), "u1")
        about = file.create_group(f"DataSetInfo{number}")
        extents = {"ExtMin0": -17, "ExtMin1": 100, "ExtMin2": 1, "ExtMax0": 0, "ExtMax1": 121}
        state(about.create_group("Image"), **extents, ExtMax2=11, Unit="um")
        first = {"Name": "Alexa 488 µ, a name of more than forty characters", "Color": "0 1 0.2"}
        state(about.create_group("Channel 0"), **first, ColorRange="10.5 900.000")
        state(about.create_group("Channel 1"), Name="(name not specified)", Color="1 0 0")
        stamps = "2023-12-31 23:59:59.750", "2024-01-01 00:00:01.000", "2024-01-01 00:00:02.250"
        times = {f"TimePoint{t}": stamp for t, stamp in enumerate(stamps, 1)}
        state(about.create_group("TimeInfo"), **times)
    return path


@pytest.fixture
def imaris(tmp_path):
    return write_imaris(tmp_path / "a.ims", MOVIE)


def test_imaris(voxmill, tmp_path, imaris):
    check_reads(voxmill, tmp_path, imaris, MOVIE)
    same(load(voxmill, tmp_path, imaris, pipeline="crop t=::-2 c=1"), MOVIE[::-2, 1])
    assert voxmill.json("info", imaris) == {
        "format": "hdf5",
        "shape": list(MOVIE.shape),
        "axes": "tczyx",
        "dtype": "uint16",
        "spacing": {"t": 1.25, "z": 2, "y": 1, "x": 0.5},
        "unit": "um",
        "channels": ["Alexa 488 µ, a name of more than forty characters", ""],
        "colors": ["#00FF33", "#FF0000"],
        "display_ranges": [[10.5, 900], None],
        "time_stamps": [0, 1.25, 2.5],
        "stage_positions": [{"x": -16.75, "y": 100.5, "z": 2, "unit": "um"}],
    }


@pytest.mark.parametrize("part", ["level=1", "/DataSet/ResolutionLevel 1"])
def test_a_level_of_imaris(voxmill, tmp_path, imaris, part):
    same(load(voxmill, tmp_path, f"{imaris}::{part}"), MOVIE[..., ::2, ::2])
    assert voxmill.json("info", f"{imaris}::{part}")["spacing"]["x"] == 1
    assert "its last is level=1" in voxmill.error("info", f"{imaris}::level=2", status=2)


def test_many_time_points_are_in_order(voxmill, tmp_path):
    movie = noise((41, 1, 1, 4, 6))
    same(load(voxmill, tmp_path, write_imaris(tmp_path / "a.ims", movie)), movie[:, 0, 0])


def test_several_images_of_imaris(voxmill, tmp_path, imaris):
    write_imaris(imaris, MOVIE[:1] // 2, "1")
    assert "::/DataSet1" in voxmill.error("info", imaris, status=1)
    same(load(voxmill, tmp_path, f"{imaris}::/DataSet1"), MOVIE[0] // 2)


def test_imaris_that_lacks_volumes(voxmill, tmp_path, imaris):
    name = "DataSet/ResolutionLevel 0/TimePoint {}/Channel 1/Data".format
    with h5py.File(imaris, "a") as file:
        del file[name(2)]
        file.create_dataset(name(2), (16, 32, 48), "u2", chunks=(16, 16, 16))
    same(load(voxmill, tmp_path, imaris, warning="first 2 of its 3 time points"), MOVIE[:2])
    with h5py.File(imaris, "a") as file:
        del file[name(0)]
    assert f"has no /{name(0)}: use --missing fill" in voxmill.error("info", imaris, status=1)
    filled = MOVIE.copy()
    filled[::2, 1] = 0
    same(load(voxmill, tmp_path, imaris, options=("--missing", "fill")), filled)


def test_a_truncated_imaris_file(voxmill, imaris):
    os.truncate(imaris, imaris.stat().st_size // 2)
    assert "the file is truncated" in voxmill.error("info", imaris, status=1)


RANGE = '<Timepoints type="range"><first>0</first><last>2</last></Timepoints>'


def write_bdv(folder, setups, times=(0, 1, 2), timepoints=RANGE, partitions=False):
    """`setups` are by id: the tzyx voxels, and the attributes."""
    views = ""
    with h5py.File(folder / "a.h5", "w") as master:
        for setup, (movie, attributes) in setups.items():
            master[f"s{setup:02}/resolutions"] = [[1.0, 1, 1], [2, 2, 1]]
            master[f"s{setup:02}/subdivisions"] = [[16, 16, 4]] * 2
            for t, volume in zip(times, movie, strict=True):
                group, holder = f"t{t:05}/s{setup:02}", f"a-{t}.h5" if partitions else "a.h5"
                with h5py.File(folder / holder, "a") as file:
                    for level in 0, 1:
                        cells = volume[:, :: level + 1, :: level + 1].view("i2")
                        options = {"chunks": (2, 8, 8), "scaleoffset": 0, "compression": "gzip"}
                        file.create_dataset(f"{group}/{level}/cells", data=cells, **options)
                if partitions:
                    master[group] = h5py.ExternalLink(holder, group)
            listed = "".join(f"<{key}>{value}</{key}>" for key, value in attributes.items())
            views += f"""<ViewSetup><id>{setup}</id><name>{setup}</name>
                <size>{" ".join(map(str, movie.shape[:0:-1]))}</size>
                <voxelSize><unit>µm</unit><size>0.25 0.5 3.0</size></voxelSize>
                <attributes>{listed}</attributes></ViewSetup>"""
    (folder / "a.xml").write_text(
        f"""<?xml version="1.0" encoding="UTF-8"?>
        <SpimData version="0.2"><BasePath type="relative">.</BasePath><SequenceDescription>
        <ImageLoader format="bdv.hdf5"><hdf5 type="relative">a.h5</hdf5></ImageLoader>
        <ViewSetups>{views}<Attributes name="channel">
        <Channel><id>1</id><name>GFP &amp; co</name></Channel>
        <Channel><id>0</id><name>405</name></Channel></Attributes></ViewSetups>
        {timepoints}</SequenceDescription></SpimData>"""
    )
    return folder / "a.xml"


CHANNELS = {c: (MOVIE[:, c], {"channel": c}) for c in (0, 1)}


@pytest.mark.parametrize("partitions", [False, True])
def test_big_data_viewer(voxmill, tmp_path, partitions):
    path = write_bdv(tmp_path, CHANNELS, partitions=partitions)
    check_reads(voxmill, tmp_path, path, MOVIE)
    info = voxmill.json("info", path)
    assert (info["format"], info["axes"], info["channels"]) == ("bdv", "tczyx", ["405", "GFP & co"])
    assert (info["spacing"], info["unit"]) == ({"z": 3, "y": 0.5, "x": 0.25}, "um")
    same(load(voxmill, tmp_path, f"{path}::1,level=1"), MOVIE[:, 1, :, ::2, ::2])
    info = voxmill.json("info", f"{path}::1,level=1")
    assert (info["spacing"], info["channels"]) == ({"z": 3, "y": 1, "x": 0.5}, ["GFP & co"])
    holder = tmp_path / ("a-1.h5" if partitions else "a.h5")
    assert "input" in voxmill.error("run", path, "-o", holder, "--overwrite", status=None)


def test_tiles_are_positions(voxmill, tmp_path):
    tiles = np.stack([MOVIE, MOVIE // 2, MOVIE // 3])
    setups = {
        3 * c + p: (tiles[p, :, c], {"illumination": 0, "channel": c, "tile": p, "angle": 0})
        for c, p in np.ndindex(2, 3)
    }
    pattern = '<Timepoints type="pattern"><integerpattern>20, 5-10:5</integerpattern></Timepoints>'
    path = write_bdv(tmp_path, setups, (5, 10, 20), pattern)
    assert voxmill.json("info", path)["axes"] == "ptczyx"
    same(load(voxmill, tmp_path, path), tiles)
    same(load(voxmill, tmp_path, f"{path}::4,1"), tiles[1])
    # These do not have the same channels.
    assert voxmill.json("info", f"{path}::0,4")["axes"] == "ptzyx"


def test_setups_of_other_sizes_must_be_chosen(voxmill, tmp_path):
    path = write_bdv(tmp_path, CHANNELS | {7: (MOVIE[:, 0, :3], {"channel": 2})})
    assert "setups 0 and 7 differ" in voxmill.error("info", path, status=2)
    same(load(voxmill, tmp_path, f"{path}::7"), MOVIE[:, 0, :3])
    assert "has no ::8" in voxmill.error("info", f"{path}::8", status=2)
    assert "its last is level=1" in voxmill.error("info", f"{path}::7,level=2", status=2)


def test_chunks_of_zeros_may_be_left_out(voxmill, tmp_path):
    path, movie = write_bdv(tmp_path, CHANNELS), MOVIE.copy()
    movie[0, 0, 2:] = 0
    with h5py.File(tmp_path / "a.h5", "a") as file:
        del file["t00000/s00/0/cells"]
        cells = file.create_dataset("t00000/s00/0/cells", (5, 21, 34), "i2", chunks=(2, 8, 8))
        cells[:2] = movie[0, 0, :2].view("i2")
    same(load(voxmill, tmp_path, path), movie)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("</SpimData>", "", "damaged or truncated at line"),
        ("bdv.hdf5", "bdv.n5", "stored as 'bdv.n5'"),
        (">a.h5<", ">b.h5<", "No such file"),
        ("<last>2", "<last>2000000000", "more than 2^20 time points"),
        ("<id>0</id><name>0", "<id>x</id><name>0", "line 4 has a value"),
        ("<SpimData", '<!DOCTYPE a [<!ENTITY b "c">]><SpimData', "line 2 has a value"),
        (RANGE, "", "names no time point"),
    ],
)
def test_damaged_xml(voxmill, tmp_path, old, new, words):
    path = write_bdv(tmp_path, CHANNELS)
    path.write_text(path.read_text().replace(old, new))
    assert words in voxmill.error("info", path, status=1)


@pytest.mark.parametrize("fault", [os.remove, lambda path: os.truncate(path, 2000)])
def test_a_lost_partition_is_named(voxmill, tmp_path, fault):
    path = write_bdv(tmp_path, CHANNELS, partitions=True)
    fault(tmp_path / "a-2.h5")
    assert "a-2.h5" in voxmill.error("info", path, status=1)


def test_other_xml_beside_a_series_is_no_image(voxmill, tmp_path):
    (tmp_path / "in").mkdir()
    for t in 0, 1:
        np.save(tmp_path / f"in/{t}.npy", MOVIE[t, 0])
        (tmp_path / f"in/{t}.xml").write_text("<Settings/>")
    same(load(voxmill, tmp_path, tmp_path / "in"), MOVIE[:2, 0])
