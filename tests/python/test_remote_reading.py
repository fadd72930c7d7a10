"""Reading over HTTP and S3: formats, names and the requests that they take."""

import itertools
import json
import os
import pickle
import subprocess
import sys
import threading
from collections import Counter

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from remote_helpers import (
    LARGE,
    QUERY,
    SMALL,
    STORES,
    is_voxels,
    read,
    refusal,
    same,
)

import voxmill as vm

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("server")


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("fault", [None, "whole", "unsized"])
def test_a_store_reads_rightly_whether_or_not_the_server_heeds_ranges(server, samples, kind, fault):
    server.fault = lambda request: fault
    image = vm.open(server.add(samples(kind)) + "/" + QUERY)
    same(np.asarray(image), SMALL)
    same(np.asarray(image[1::3, 5:37, ::17]), SMALL[1::3, 5:37, ::17])
    assert {request.query for request in server.log} == {QUERY[1:]}


@pytest.mark.parametrize("name", ["a.tif", "z.tif", "a.h5", "z.h5", "a.nii", "a.nii.gz", "a.npy"])
@pytest.mark.parametrize("fault", [None, "whole", "unsized"])
def test_a_file_reads_rightly_whether_or_not_the_server_heeds_ranges(server, samples, name, fault):
    server.fault = lambda request: fault
    same(read(server.add(samples(name)) + QUERY), LARGE)
    assert {request.query for request in server.log} == {QUERY[1:]}


@pytest.mark.parametrize("ending", [".dcm", ".fits", ".edf"])
def test_instruments_files_read_as_local_ones_do(server, data, ending):
    path = min((data / "formats").rglob(f"*{ending}"), key=lambda file: file.stat().st_size)
    server.files["/plain"] = path.read_bytes()
    for url in (server.add(path), server.url + "/plain"):
        same(read(url + QUERY), read(path))
    assert {request.query for request in server.log} == {QUERY[1:]}


def test_no_plugin_is_given_a_url(voxmill, server):
    server.files["/a.nrrd"] = b"NRRD0004\ntype: uint8\ndimension: 2\nsizes: 2 2\ndata file: /x\n\n"
    assert "download it" in refusal(voxmill, "info", server.url + "/a.nrrd" + QUERY)


def test_only_what_is_needed_is_fetched(server, samples, tmp_path):
    data = np.tile(LARGE, (8, 1, 1))
    np.save(tmp_path / "long.npy", data)
    same(np.asarray(vm.open(server.add(tmp_path / "long.npy"))[30]), data[30])
    assert len(server.log) < data.nbytes / 2**18 / 3
    same(np.asarray(vm.open(server.add(samples("v3")))[0, :9, :9]), SMALL[0, :9, :9])
    assert [request.path for request in server.log if "/c/" in request.path] == ["/a.zarr/c/0/0/0"]


@pytest.mark.parametrize("kind", ["sharded", "index first"])
def test_small_shards_that_are_wanted_whole_take_one_request_each(server, samples, kind):
    same(read(server.add(samples(kind))), SMALL)
    assert [*Counter(each.path for each in server.log if is_voxels(each)).values()] == [1] * 8


@pytest.mark.parametrize("where", ["start", "end"])
@pytest.mark.parametrize("fault", [None, "whole"])
def test_a_shard_may_have_much_unused_space(server, tmp_path, where, fault):
    codec = zarr.codecs.ShardingCodec(
        chunk_shape=(3, 20, 25), index_codecs=[zarr.codecs.BytesCodec()], index_location=where
    )
    zarr.create_array("a.zarr", data=SMALL, chunks=SMALL.shape, serializer=codec, compressors=None)
    url, unused = server.add(tmp_path / "a.zarr"), bytes(40000)
    shard = server.files["/a.zarr/c/0/0/0"]
    if where == "start":
        index = np.frombuffer(shard[:128], "<u8") + np.tile([len(unused), 0], 8).astype("<u8")
        server.files["/a.zarr/c/0/0/0"] = index.tobytes() + unused + shard[128:]
    else:
        server.files["/a.zarr/c/0/0/0"] = shard[:-128] + unused + shard[-128:]
    server.fault = lambda request: fault
    same(read(url), SMALL)
    assert 2 < sum(map(is_voxels, server.log)) < 9


@pytest.mark.parametrize("kind", ["sharded plain", "index first"])
@pytest.mark.parametrize("length", [0, 20, -1])
def test_a_truncated_shard_is_an_error(server, samples, kind, length):
    url, name = server.add(samples(kind)), "/a.zarr/c/0/0/0"
    server.files[name] = server.files[name][:length]
    with pytest.raises(OSError, match=r"damaged|truncated"):
        read(url)


def test_many_requests_are_in_flight_on_reused_connections(voxmill, server, tmp_path):
    zarr.create_array("a.zarr", data=SMALL, chunks=(1, 5, 5))
    together, numbers = threading.Barrier(32, timeout=60), itertools.count()

    def gather(request):
        if is_voxels(request) and next(numbers) < together.parties:
            together.wait()

    server.fault = gather
    voxmill("run", server.add(tmp_path / "a.zarr"), "-o", "out.npy", "--threads", 1)
    same(np.load("out.npy"), SMALL)
    assert not together.broken
    assert len({request.port for request in server.log}) <= 102 < len(server.log) / 4


@pytest.mark.parametrize("kind", ["v2", "v3", "sharded"])
def test_an_absent_chunk_holds_the_fill_value(server, tmp_path, kind):
    data = SMALL.copy()
    data[:4, :32, :32] = data[4:, :16, :16] = 7
    zarr.create_array("a.zarr", data=data, chunks=(2, 16, 16), fill_value=7, **STORES[kind])
    same(read(server.add(tmp_path / "a.zarr")), data)


def test_chunks_may_be_nested_without_saying_so(server, tmp_path):
    nested = {"name": "v2", "separator": "/"}
    zarr.create_array(
        "a.zarr", data=SMALL, chunks=(2, 16, 16), zarr_format=2, chunk_key_encoding=nested
    )
    url = server.add(tmp_path / "a.zarr")
    description = json.loads(server.files["/a.zarr/.zarray"])
    del description["dimension_separator"]
    server.files["/a.zarr/.zarray"] = json.dumps(description).encode()
    same(read(url), SMALL)


def test_ome_zarr_keeps_its_calibration_however_it_is_named(voxmill, server, tmp_path):
    np.save("a.npy", SMALL)
    voxmill("run", "a.npy", "--spacing", "2,0.5,0.5um", "-o", "my image.zarr")
    expected, url = voxmill.json("info", "my image.zarr"), server.add(tmp_path / "my image.zarr")
    for name in (url + QUERY, f"{url}/0{QUERY}", f"{url}{QUERY}::0", f"{url}::0{QUERY}"):
        assert voxmill.json("info", name) == expected


def test_a_group_is_listed_by_s3_but_not_by_http(voxmill, server, tmp_path):
    zarr.create_group("g.zarr").create_group("a b&c").create_array("raw", data=SMALL)
    url = server.add(tmp_path / "g.zarr", "/b")
    same(read("s3://b/g.zarr"), SMALL)
    assert "name an image in it" in refusal(voxmill, "info", url)
    same(read(url + "::a b&c/raw"), SMALL)


def test_numbered_series_are_found_without_a_listing(voxmill, server, tmp_path):
    zarr.create_group("g.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for p in range(3):
        vm.run(SMALL + p, out=f"g.zarr/{p}.zarr")
        os.rename(f"g.zarr/{p}.zarr", f"g.zarr/{p}")
    url = server.add(tmp_path / "g.zarr") + QUERY
    same(read(url), np.stack([SMALL, SMALL + 1, SMALL + 2]))
    server.fault = lambda request: 403 if "/2/" in request.path else None
    assert "403" in refusal(voxmill, "info", url)


def test_options_stay_out_of_the_query(server, samples):
    url = server.add(samples("a.h5"))
    for name in (f"{url}::/data{QUERY}", f"{url}{QUERY}::/data"):
        same(read(name, missing="fill"), LARGE)
    assert vm.open(server.add(samples("a.tif")) + QUERY, pages="t=5").axes == "tyx"
    assert {request.query for request in server.log} == {QUERY[1:]}


def test_a_query_is_no_pattern_or_part_and_tells_files_apart(server, samples, tmp_path):
    url = server.add(samples("a.h5"))
    queries = {"/other", "path=/other", "a=[1]*", "a=b::c&d=e"}
    for query in queries:
        same(read(f"{url}?{query}"), LARGE)
    assert {request.query for request in server.log} == queries
    with h5py.File("b.h5", "w") as file:
        file["data"] = SMALL
    server.add(tmp_path / "b.h5")
    server.fault = lambda r: (302, f"/{r.query}.h5") if r.path == "/get" else None
    first, second = vm.open(server.url + "/get?a"), vm.open(server.url + "/get?b")
    same(np.asarray(second), SMALL)
    same(np.asarray(first), LARGE)


def test_urls_work_in_series_lists_operands_and_other_processes(voxmill, server, tmp_path):
    urls = []
    for z, frame in enumerate(SMALL):
        tifffile.imwrite(f"f{z}.tif", frame)
        urls.append(server.add(tmp_path / f"f{z}.tif") + f"{QUERY}{z}")
    same(read(urls[::-1]), SMALL)
    channels = [f"{server.url}/ch{c}.tif{QUERY}{5 - c}" for c in range(2)]
    server.files |= {f"/ch{c}.tif": server.files[f"/f{c}.tif"] for c in range(2)}
    assert vm.open(channels).axes == "cyx"
    server.fault = lambda r: (302, f"/f{r.query[-1]}.tif") if r.path == "/get" else None
    same(read([f"{server.url}/get{QUERY}{z}" for z in (3, 0, 5)]), SMALL[[3, 0, 5]])
    (tmp_path / "list.txt").write_text("\n".join(urls[::-1]))
    voxmill("run", "@list.txt", "-o", "out.npy", "subtract", urls[0])
    expected = SMALL.astype("float32") - SMALL[0]
    np.testing.assert_array_equal(np.load("out.npy"), expected[::-1])
    np.testing.assert_array_equal(vm.subtract(SMALL, urls[0]), expected)
    same(np.asarray(pickle.loads(pickle.dumps(vm.open(urls)))), SMALL)
    script = (
        "import os, sys, numpy, voxmill\n"
        "image = voxmill.open(sys.argv[1]); before = numpy.asarray(image)\n"
        "if not os.fork(): os._exit(int((numpy.asarray(image) != before).any()))\n"
        "sys.exit(os.wait()[1] != 0)"
    )
    subprocess.run([sys.executable, "-c", script, urls[0]], check=True, timeout=120)
