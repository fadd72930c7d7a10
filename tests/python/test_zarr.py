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


@pytest.mark.parametrize("kind", STORES)
def test_storage(voxmill, tmp_path, kind):
    check_reads(voxmill, tmp_path, tmp_path / "a.zarr", store(tmp_path / "a.zarr", **STORES[kind]))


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


@pytest.mark.parametrize("kind", ["2 none", "2 blosc", "2 gzip", "3 default", "3 shards"])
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
    same(load(voxmill, tmp_path, path, warning="the first is read"), levels[0])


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
