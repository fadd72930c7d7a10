"""Zarr and OME-Zarr stores as the zarr package writes them."""

import json

import numcodecs
import numpy as np
import pytest
import zarr
from format_helpers import check_reads, load, noise, read_json, same
from zarr import codecs

from command_helpers import names_in

SHAPE, CHUNKS = (5, 21, 34), (2, 8, 9)


def store(path, dtype="uint16", **options):
    """With some chunks never written."""
    array = zarr.create_array(path, shape=SHAPE, dtype=dtype, **({"chunks": CHUNKS} | options))
    array[:4, 8:] = noise(SHAPE, dtype)[:4, 8:]
    return array[...]


def version_2(compressors=None, **options):
    return {"zarr_format": 2, "compressors": compressors} | options


def sharded(**options):
    inner = codecs.ShardingCodec(chunk_shape=CHUNKS, **options)
    return {"chunks": (4, 16, 18), "serializer": inner, "compressors": None}


STORES = {
    "2 none": version_2(dtype=">u2", order="F"),
    "2 blosc": version_2(numcodecs.Blosc("zstd", shuffle=2), fill_value=9),
    "2 zstd": version_2(numcodecs.Zstd(), dtype="float32", fill_value=np.nan),
    "2 gzip": version_2(numcodecs.GZip(), chunk_key_encoding={"name": "v2", "separator": "/"}),
    "2 zlib": version_2(numcodecs.Zlib(), dtype=">f8", order="F", filters=[numcodecs.Shuffle(8)]),
    "2 lz4": version_2(numcodecs.LZ4()),
    "2 delta": version_2(numcodecs.LZ4(), filters=[numcodecs.Delta("<u2")]),
    "2 delta alone": version_2(dtype=">i4", order="F", filters=[numcodecs.Delta(">i4")]),
    "2 float delta": version_2(
        numcodecs.Zlib(), dtype="<f4", filters=[numcodecs.Delta("<f4"), numcodecs.Shuffle(4)]
    ),
    "2 narrow float delta": version_2(dtype="<f8", filters=[numcodecs.Delta("<f8", "<f4")]),
    "3 delta": {
        "filters": [{"name": "numcodecs.delta", "configuration": {"dtype": "uint16"}}],
        "compressors": [{"name": "numcodecs.lz4", "configuration": {}}],
        "shards": (4, 16, 18),
    },
    "3 default": {"dtype": "int8", "fill_value": -3},
    "3 none": {"compressors": None, "serializer": codecs.BytesCodec(endian="big")},
    "3 blosc": {"compressors": codecs.BloscCodec(), "dtype": "float64", "fill_value": -np.inf},
    "3 checked": {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
    "3 dots": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "3 old keys": {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    "3 transposed": {"filters": [codecs.TransposeCodec(order=(2, 0, 1))]},
    "3 shards": {"shards": (4, 16, 18), "fill_value": 5},
    "3 plain shards": sharded(index_location="start"),
    "3 transposed shards": sharded(
        codecs=[codecs.TransposeCodec(order=(1, 2, 0)), codecs.BytesCodec(), codecs.ZstdCodec()]
    ),
}


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize("kind", STORES)
def test_storage(voxmill, tmp_path, kind):
    check_reads(voxmill, tmp_path, tmp_path / "a.zarr", store(tmp_path / "a.zarr", **STORES[kind]))


def test_differences_in_a_narrower_type(voxmill, tmp_path):
    voxels, delta = noise(SHAPE, "int8").astype("int32") // 2, numcodecs.Delta("<i4", "i1")
    zarr.create_array(tmp_path / "a", data=voxels, **version_2(chunks=CHUNKS, filters=[delta]))
    check_reads(voxmill, tmp_path, tmp_path / "a", voxels)


@pytest.mark.parametrize(
    ("stored", "read"), [("bool", "uint8"), ("float16", "float32"), ("int64", "float64")]
)
def test_types_that_are_widened(voxmill, tmp_path, stored, read):
    voxels = store(tmp_path / "a", stored, fill_value=1)
    check_reads(voxmill, tmp_path, tmp_path / "a", voxels.astype(read))


@pytest.mark.parametrize(("written", "claimed"), ["./", "/."])
def test_no_chunk_under_the_stated_separator(voxmill, tmp_path, written, claimed):
    store(tmp_path / "a", **version_2(chunk_key_encoding={"name": "v2", "separator": written}))
    path = tmp_path / "a" / ".zarray"
    path.write_text(json.dumps(read_json(path) | {"dimension_separator": claimed}))
    assert not load(voxmill, tmp_path, tmp_path / "a", warning="no chunk exists").any()


@pytest.mark.parametrize("kind", ["2 none", "2 blosc", "2 gzip", "2 lz4", "3 default", "3 shards"])
def test_a_chunk_cut_short_is_an_error(voxmill, tmp_path, kind):
    store(tmp_path / "a", **STORES[kind])
    chunk = max(path for path in (tmp_path / "a").rglob("*[0-9]") if path.is_file())
    chunk.write_bytes(chunk.read_bytes()[:-5])
    line = voxmill.error("run", tmp_path / "a", "-o", tmp_path / "o.npy", status=1)
    assert str(chunk) in line
    assert "damaged" in line


def test_what_cannot_be_read_is_named(voxmill, tmp_path):
    store(tmp_path / "a", **version_2(numcodecs.BZ2()))
    assert "codec 'bz2'" in voxmill.error("info", tmp_path / "a", status=1)
    zarr.create_array(tmp_path / "b", shape=(2, 2), dtype="complex64")
    assert "complex" in voxmill.error("info", tmp_path / "b", status=1)
    (tmp_path / "c.zarr" / "0").mkdir(parents=True)
    assert "hidden files" in voxmill.error("info", tmp_path / "c.zarr", status=1)


def pyramid(path, version):
    axes = [
        {"name": "time", "type": "time", "unit": "millisecond"},
        {"name": "y", "type": "space", "unit": "micrometer"},
        {"name": "x", "type": "space", "unit": "nanometer"},
    ]
    levels = [
        {
            "path": f"s{n}",
            "coordinateTransformations": [
                {"type": "scale", "scale": [50, 2**n, 100 * 2**n]},
                {"type": "translation", "translation": [0, 1, 7]},
            ],
        }
        for n in range(2)
    ]
    about = {"multiscales": [{"axes": axes, "datasets": levels}]}
    zarr.create_group(
        path,
        zarr_format=version,
        attributes=(about if version == 2 else {"ome": about}) | {"odd": np.nan},
    )
    return [
        store(path / f"s{n}", dtype, zarr_format=version)
        for n, dtype in enumerate(["uint16", "uint8"])
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_full_resolution_unless_a_level_is_named(voxmill, tmp_path, version):
    path = tmp_path / "a.ome.zarr"
    levels = pyramid(path, version)
    for name, n in (f"{path}/", 0), (f"{path}::s1", 1), (path / "s1", 1):
        same(load(voxmill, tmp_path, name), levels[n])
        info = voxmill.json("info", name)
        assert (info["format"], info["axes"], info["unit"]) == ("ome-zarr", "tyx", "nm")
        assert info["spacing"] == pytest.approx({"t": 0.05, "y": 1000 * 2**n, "x": 100 * 2**n})
    voxmill("run", path, "-o", tmp_path / "o.zarr", "crop x=3: ! bin 2")
    level = read_json(tmp_path / "o.zarr" / ".zattrs")["multiscales"][0]["datasets"][0]
    assert level["coordinateTransformations"][1]["translation"] == pytest.approx([0, 1500, 357])


def test_groups_of_images(voxmill, tmp_path):
    path = tmp_path / "a.zarr"
    group = zarr.create_group(path, zarr_format=2)
    levels = pyramid(path / "0", 2)
    same(load(voxmill, tmp_path, path), levels[0])
    pyramid(path / "1", 2)
    assert "holds 2 images (0, 1): choose one" in voxmill.error("info", path, status=1)
    group.attrs["bioformats2raw.layout"] = 3
    check_reads(voxmill, tmp_path, path, np.stack([levels[0]] * 2))
    assert voxmill.json("info", path)["axes"] == "ptyx"
    store(path / "2", zarr_format=2)
    line = voxmill.error("info", path, status=1)
    assert "3 series that differ" in line
    assert "2 is 5 x 21 x 34 (zyx) uint16" in line
    same(load(voxmill, tmp_path, f"{path}::1"), levels[0])


def image_of_version(path, version, **multiscale):
    zarr.create_group(path, attributes={"ome": {"version": version, "multiscales": [multiscale]}})
    return store(path / "s0")


def system(name, unit=None):
    space = [{"name": axis, "type": "space"} | ({"unit": unit} if unit else {}) for axis in "yx"]
    return {"name": name, "axes": [{"name": "stain", "type": "channel"}, *space]}


def leading(start, end, *steps):
    return [{"type": "sequence", "input": start, "output": end, "transformations": steps}]


SCALE = {"type": "scale", "scale": [1, 2, 3]}
SHIFT = {"type": "translation", "translation": [0, 5, 7]}


@pytest.mark.parametrize(
    ("version", "own"), [("0.6", {"name": "own"}), ("0.6rc0", {"name": "own"}), ("0.6.dev2", "own")]
)
@pytest.mark.parametrize("units_come_later", [False, True])
def test_coordinate_systems(voxmill, tmp_path, version, own, units_come_later):
    path, other = tmp_path / "a.zarr", {"name": "other"}
    first, later = ([{"type": "identity"}], [SCALE, SHIFT])[:: 1 if units_come_later else -1]
    voxels = image_of_version(
        path,
        version,
        coordinateSystems=[
            system("other", "nanometer" if units_come_later else "meter"),
            system("own", None if units_come_later else "nanometer"),
        ],
        datasets=[{"path": "s0", "coordinateTransformations": leading("s0", own, *first)}],
        coordinateTransformations=leading(own, other, *(later if units_come_later else [SCALE])),
    )
    same(load(voxmill, tmp_path, path), voxels)
    info = voxmill.json("info", path)
    assert (info["axes"], info["spacing"], info["unit"]) == ("cyx", {"y": 2, "x": 3}, "nm")
    voxmill("run", path, "-o", tmp_path / "o.zarr")
    level = read_json(tmp_path / "o.zarr" / ".zattrs")["multiscales"][0]["datasets"][0]
    assert level["coordinateTransformations"] == [SCALE, SHIFT]


@pytest.mark.parametrize("version", ["0.1", "0.4-dev", 0.4, "0.5", "0.6", "0.7", "0.10", "1.0"])
def test_versions(voxmill, tmp_path, version):
    path = tmp_path / "a.zarr"
    voxels = image_of_version(path, version, axes=system("")["axes"], datasets=[{"path": "s0"}])
    for name in path, path / "s0":
        if version in ("0.7", "0.10", "1.0"):
            assert f"is OME-Zarr {version}," in voxmill.error("info", name, status=1)
        else:
            same(load(voxmill, tmp_path, name), voxels)


def test_a_scale_that_is_kept_elsewhere_is_unknown(voxmill, tmp_path):
    level = {"path": "s0", "coordinateTransformations": [{"type": "scale", "path": "sizes"}]}
    image_of_version(tmp_path / "a", "0.5", axes=system("", "meter")["axes"], datasets=[level])
    assert voxmill.json("info", tmp_path / "a")["spacing"] == {}


def test_nested_chunks_without_a_stated_separator(voxmill, tmp_path):
    voxels = store(tmp_path / "a", **STORES["2 gzip"])
    about = read_json(tmp_path / "a" / ".zarray")
    del about["dimension_separator"]
    (tmp_path / "a" / ".zarray").write_text(json.dumps(about))
    same(load(voxmill, tmp_path, tmp_path / "a"), voxels)


@pytest.mark.parametrize(
    ("version", "marks", "fill_is_blank"),
    [
        (2, {}, False),
        (2, {"_ARRAY_DIMENSIONS": ["z", "y", "x"]}, True),
        (3, {"_FillValue": -9}, True),
    ],
)
def test_packed_values(voxmill, tmp_path, version, marks, fill_is_blank):
    attributes = {"scale_factor": 0.1, "add_offset": 4} | marks
    stored = store(tmp_path / "a", "i2", zarr_format=version, fill_value=-9, attributes=attributes)
    values = np.where((stored == -9) & fill_is_blank, np.nan, stored * 0.1 + 4)
    check_reads(voxmill, tmp_path, tmp_path / "a", values)


def test_stores_in_a_series_and_a_batch(voxmill, tmp_path):
    stacks = [store(tmp_path / "in" / f"t{t}.ome.zarr", fill_value=t) for t in (9, 10)]
    same(load(voxmill, tmp_path, tmp_path / "in"), np.stack(stacks))
    voxmill("batch", f"{tmp_path}/in/*", "-o", f"{tmp_path}/out/{{stem}}.nii.gz")
    voxmill("batch", f"{tmp_path}/out/*", "-o", f"{tmp_path}/again/{{stem}}.zarr")
    assert names_in(tmp_path / "again") == ["t10.zarr", "t9.zarr"]


def test_only_a_store_is_replaced(voxmill, tmp_path):
    voxels = store(tmp_path / "in.zarr")
    job = ("run", tmp_path / "in.zarr", "--overwrite", "-o")
    for name in "mine.zarr", "new.zarr.partial":
        (tmp_path / name).mkdir()
        (tmp_path / name / "thesis.txt").write_text("mine")
    assert "not a Zarr store" in voxmill.error(*job, tmp_path / "mine.zarr", status=1)
    assert "other files lie there" in voxmill.error(*job, tmp_path / "new.zarr", status=1)
    (tmp_path / "out.zarr.partial" / "0" / "99").mkdir(parents=True)
    voxmill(*job, tmp_path / "out.zarr", "--format-version", "0.5")
    voxmill(*job, f"{tmp_path}/out.zarr/", "crop z=3")
    assert names_in(tmp_path / "out.zarr") == [".zattrs", ".zgroup", "0"]
    assert names_in(tmp_path) == ["in.zarr", "mine.zarr", "new.zarr.partial", "out.zarr"]
    same(zarr.open_array(tmp_path / "out.zarr" / "0")[...], voxels[3])
