"""HTTP and S3, against servers on loopback."""

import itertools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from functools import partial

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from remote_server import Server

import voxmill as vm

SECRET = "hunter2hunter2"
QUERY = f"?sv=1&sig={SECRET}%2B/*"
KEYS = ("AKIATEST", SECRET + "key", SECRET + "token")
SMALL = np.random.default_rng(1).integers(1, 60000, (6, 40, 50), "uint16")
# Several blocks of the cache.
LARGE = np.random.default_rng(2).integers(1, 60000, (5, 300, 400), "uint16")

STORES = {
    "v2": {"zarr_format": 2},
    "v2 plain": {"zarr_format": 2, "compressors": None},
    "v3": {},
    "sharded": {"shards": (4, 32, 32)},
    "sharded plain": {"shards": (4, 32, 32), "compressors": None},
    "index first": {"shards": {"shape": (4, 32, 32), "index_location": "start"}},
}


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Also sees to it that no request goes anywhere else."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "SSL_CERT", "CURL_CA")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with Server() as made:
        monkeypatch.setenv("AWS_ENDPOINT_URL", made.url)
        yield made


@pytest.fixture
def other():
    with Server() as made:
        yield made


@pytest.fixture
def bucket(server, monkeypatch):
    server.keys = KEYS
    for name, value in zip(
        ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"), KEYS, strict=True
    ):
        monkeypatch.setenv(f"AWS_{name}", value)
    return server


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Gives a store of SMALL by its kind, or a file of LARGE by its name."""
    root = tmp_path_factory.mktemp("samples")
    for kind, options in STORES.items():
        zarr.create_array(root / kind / "a.zarr", data=SMALL, chunks=(2, 16, 16), **options)
    tifffile.imwrite(root / "a.tif", LARGE, photometric="minisblack")
    tifffile.imwrite(root / "z.tif", LARGE, photometric="minisblack", compression="zlib")
    np.save(root / "a.npy", LARGE)
    for name in ("a.nii", "a.nii.gz"):
        nibabel.Nifti1Image(LARGE.T, np.eye(4)).to_filename(root / name)
    for name, options in (("a.h5", {}), ("z.h5", {"compression": "gzip"})):
        with h5py.File(root / name, "w") as file:
            file.create_dataset("data", data=LARGE, **options)
    return lambda name: root / name / "a.zarr" if name in STORES else root / name


def read(name, **options):
    return np.asarray(vm.open(name, **options))


def same(ours, expected):
    np.testing.assert_array_equal(ours, expected, strict=True)


def voxels_of(name):
    return SMALL if name in STORES else LARGE


def is_voxels(request):
    """Of a chunk, or of a block after a file's first."""
    if ".zarr" in request.path:
        return request.path[-1].isdigit()
    return not request.headers.get("Range", "bytes=0-").startswith("bytes=0-")


def on_voxels(fault):
    return lambda request: fault if is_voxels(request) else None


def refusal(voxmill, *arguments, status=1, patience=None):
    variables = {"VOXMILL_RETRY_SECONDS": str(patience)} if patience else {}
    line = voxmill.error(*arguments, status=status, env=os.environ | variables)
    assert SECRET not in line
    return line


# ---- Reading ----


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


# ---- Failing servers ----


@pytest.mark.parametrize("name", ["v2 plain", "sharded plain", "a.tif", "z.h5"])
def test_passing_failures_are_retried(server, samples, name):
    faults, seen = itertools.cycle([500, 503, 429, "cut", "hang up"]), Counter()

    def fail_at_first(request):
        seen[key := (request.path, request.headers["Range"])] += 1
        return next(faults) if seen[key] <= 2 else None

    server.fault = fail_at_first
    same(read(server.add(samples(name))), voxels_of(name))


@pytest.mark.parametrize("name", ["v2 plain", "sharded plain", "a.tif", "z.h5", "a.nii.gz"])
@pytest.mark.parametrize("fault", [403, 401, 204, 304, 500, "cut", "short", "emptied"])
def test_a_lasting_failure_is_an_error(voxmill, server, samples, name, fault):
    url = server.add(samples(name))
    server.fault = on_voxels(fault)
    # A refusal is not retried. For the rest, a slow machine may make the cause a stall.
    is_refusal = fault in (403, 401, 204, 304)
    line = refusal(voxmill, "run", url + QUERY, "-o", "out.npy", patience=not is_refusal and 0.15)
    assert url in line
    assert not is_refusal or f"answers {fault}" in line
    assert not os.path.exists("out.npy")


@pytest.mark.parametrize("name", ["sharded plain", "a.npy"])
def test_another_range_than_was_asked_for_is_an_error(voxmill, server, samples, name):
    server.fault = on_voxels("shifted")
    # A shard that is wanted whole starts at 0 anyway.
    words = ("run", server.add(samples(name)), "-o", "out.npy", "crop x=16:")
    refusal(voxmill, *words, patience=0.15)


@pytest.mark.parametrize("cuts", [{0}, {1}, {0, 2}])
def test_an_answer_without_a_length_is_not_taken_when_cut_short(server, tmp_path, cuts):
    np.savetxt("a.csv", SMALL[0], "%d", ",")
    url, turns = server.add(tmp_path / "a.csv"), itertools.count()
    server.fault = lambda request: "unsized and cut" if next(turns) in cuts else "unsized"
    same(read(url), read("a.csv"))


@pytest.mark.parametrize("fault", ["stall", "stall midway"])
def test_a_stall_is_retried_and_then_an_error(voxmill, server, samples, monkeypatch, fault):
    url, numbers = server.add(samples("v3")), itertools.count()
    server.fault = on_voxels(fault)
    assert "stalled" in refusal(voxmill, "run", url, "-o", "out.npy", patience=0.3)
    server.fault = lambda request: fault if is_voxels(request) and not next(numbers) else None
    monkeypatch.setenv("VOXMILL_RETRY_SECONDS", "4")
    same(read(url), SMALL)


def test_failures_while_opening_name_their_cause(voxmill, server, samples):
    store, file = server.add(samples("v2")), server.add(samples("a.tif"))
    assert "no Zarr array" in refusal(voxmill, "info", f"{server.url}/b.zarr{QUERY}")
    assert "404" in refusal(voxmill, "info", f"{server.url}/b.tif{QUERY}")
    server.fault = lambda request: 403
    for url in (store, file):
        assert "403" in refusal(voxmill, "info", url + QUERY)
    # Attributes that cannot be read are not taken as absent.
    server.fault = lambda request: 403 if request.path.endswith(".zattrs") else None
    assert ".zattrs: cannot read" in refusal(voxmill, "info", store)
    # A bucket that may not be listed answers 403 for what it lacks.
    server.fault = lambda request: None if request.path in server.files else 403
    same(read(store), SMALL)
    same(read(server.add(samples("a.nii"))), LARGE)
    server.fault = lambda request: 503
    assert "try again" in refusal(voxmill, "info", store, patience=0.15)


def test_an_image_reads_again_once_its_server_is_back(server, samples):
    for name in ("sharded", "a.tif"):
        image = vm.open(server.add(samples(name)))
        server.fault = on_voxels(403)
        with pytest.raises(OSError, match="403"):
            np.asarray(image)
        server.fault = lambda request: None
        same(np.asarray(image), voxels_of(name))


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.h5"])
def test_a_file_that_changes_is_an_error(voxmill, server, samples, name):
    url, before = server.add(samples(name)), samples(name).read_bytes()

    def change(request):
        server.files[f"/{name}"] = before[:-9] + bytes(9) if is_voxels(request) else before

    server.fault = change
    assert "changed while" in refusal(voxmill, "run", url, "-o", "out.npy")


def test_a_store_that_changes_or_goes_is_an_error(server, samples):
    image = vm.open(server.add(samples("v3")))
    server.times["/a.zarr/c/1/1/1"] = time.time() + 60
    with pytest.raises(OSError, match="changed while"):
        np.asarray(image)
    server.files.clear()
    with pytest.raises(OSError, match="removed or renamed"):
        np.asarray(image)
    image = vm.open(server.add(samples("sharded plain"), "/s"))
    np.asarray(image)
    shard = server.files["/s/a.zarr/c/0/0/0"]
    server.files["/s/a.zarr/c/0/0/0"] = bytes(9) + shard[9:]
    for part in np.s_[:], 0:
        with pytest.raises(OSError, match="changed while"):
            np.asarray(image[part])
    del server.files["/s/a.zarr/c/0/0/0"]
    with pytest.raises(OSError, match="removed or renamed"):
        np.asarray(image[:4, :32, :32])


# Python ignores SIGINT if its parent does, as in a shell's background job.
HEEDS_SIGINT = "import signal, voxmill; signal.signal(signal.SIGINT, signal.default_int_handler)"


@pytest.mark.parametrize(
    "case", ["store", "tiff", "hdf5", "opening", "operand", "python", "upload"]
)
def test_an_interrupt_does_not_wait_for_the_server(voxmill, server, samples, case):
    url = server.add(samples({"tiff": "z.tif", "hdf5": "z.h5"}.get(case, "v3")))
    waiting = threading.Event()

    def stall(request):
        if case in ("opening", "operand", "python") or is_voxels(request):
            waiting.set()
            return "stall"
        return None

    server.fault = stall
    words = {
        "operand": voxmill.words("run", samples("v3"), "-o", "out.npy", "subtract", url),
        "upload": voxmill.words("run", samples("v3"), "-o", "s3://b/out.zarr"),
        "python": [sys.executable, "-c", f"{HEEDS_SIGINT}; voxmill.open('{url}')"],
    }.get(case, voxmill.words("run", url, "-o", "out.npy"))
    variables = os.environ | {"VOXMILL_RETRY_SECONDS": "3000"}
    with subprocess.Popen(words, env=variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert waiting.wait(60)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert "interrupt" in said.splitlines()[-1].lower()
    assert process.returncode in (130, -signal.SIGINT)


# ---- Secrets ----


def test_certificates_are_verified(voxmill, server, samples, monkeypatch, tmp_path):
    words = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(words.split(), check=True, capture_output=True)
    both = tmp_path / "both.pem"
    both.write_text((tmp_path / "key.pem").read_text() + (tmp_path / "cert.pem").read_text())
    with Server(both) as secure:
        url = secure.add(samples("sharded")) + QUERY
        assert "certificate" in refusal(voxmill, "info", url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert "certificate" in refusal(voxmill, "info", url.replace("127.0.0.1", "localhost"))
        assert not secure.log
        same(read(url), SMALL)
        secure.fault = lambda request: (302, server.url + request.path)
        assert "not safe to follow" in refusal(voxmill, "info", url)
        assert not server.log


def test_credentials_do_not_follow_a_redirect_to_another_host(bucket, other, samples):
    other.add(samples("sharded"), "/b")
    bucket.fault = lambda request: (307, other.url + request.path)
    same(read("s3://b/a.zarr"), SMALL)
    assert all("Authorization" in request.headers for request in bucket.log)
    same(read(bucket.url.replace("//", f"//me:{SECRET}@") + "/b/a.zarr" + QUERY), SMALL)
    assert "Basic bWU6aHVudGVyMmh1bnRlcjI=" in [r.headers["Authorization"] for r in bucket.log]
    for request in other.log:
        assert not request.query
        assert {key.lower() for key in request.headers} <= {
            *("host", "range", "user-agent", "accept", "accept-encoding")
        }


def test_aws_credentials_go_only_to_s3_names(bucket, samples):
    bucket.keys = None
    same(read(bucket.add(samples("v3"))), SMALL)
    assert not any("Authorization" in request.headers for request in bucket.log)


def test_redirects_lead_neither_to_local_files_nor_round_in_circles(voxmill, server, samples):
    server.fault = lambda request: (302, samples("a.tif").as_uri())
    assert "not safe to follow" in refusal(voxmill, "info", server.url + "/a.tif")
    server.fault = lambda request: (302, "/a.tif")
    assert "lead nowhere" in refusal(voxmill, "info", server.url + "/a.tif")


def test_secrets_reach_no_message_report_or_output(voxmill, server, samples, tmp_path):
    def signed(url):
        return url.replace("//", f"//me:{SECRET}@") + QUERY

    url, absent = signed(server.add(samples("v3"))), signed(server.url + "/absent.tif")
    runs = [voxmill("info", url), voxmill("run", url, "-o", "x.tif", "--explain", "add", url)]
    for name in ("out.tif", "out.ome.tif", "out.h5", "out.zarr", "out.nii"):
        runs.append(voxmill("run", url, "-o", name, "--report", f"{name}.report", "add", url))
    runs += [
        voxmill("run", url, "-o", "plot.svg", "histogram"),
        voxmill(
            "batch",
            url,
            absent,
            "-o",
            "b_{stem}.tif",
            "--report",
            "b.json",
            "rescale",
            "uint8",
            status=1,
        ),
        voxmill("batch", url, url, "-o", "c_{stem}.tif", status=2),
        voxmill("run", url, "-o", "x.tif", "add", absent, status=1),
        voxmill("run", url, "-o", "x.tif", "median", url, status=2),
        voxmill("run", url, "-o", "x.tif", url, status=2),
        voxmill("run", url, "-o", signed(server.url + "/x.zarr"), status=2),
        voxmill("info", url.replace(SECRET + "@", SECRET + "/x@"), status=2),
        voxmill("info", url.replace("http", "gs"), status=1),
        voxmill("run", url, "-o", "x.tif", "add", url.replace("?", "?as=a b&"), status=2),
    ]
    assert (tmp_path / "b_a.tif").exists()
    image = vm.open(url)
    lazy = (image + vm.open(url + "2")).subtract(url)
    vm.run(lazy, out="py.tif")
    with pytest.raises(OSError, match=r"absent\.tif") as caught:
        vm.open(absent)
    shown = [run.stdout + run.stderr for run in runs]
    shown += [repr(image), repr(lazy), lazy._repr_html_(), str(caught.value)]
    shown += [f"{file} {file.read_bytes()}" for file in tmp_path.rglob("*") if file.is_file()]
    assert [text[:300] for text in shown if "hunter" in text or "sv=1" in text] == []


# ---- Metadata that points elsewhere ----


def test_a_level_cannot_lie_outside_its_store(voxmill, server, other, samples):
    server.add(samples("v2"), "/b")
    server.files["/b/g.zarr/.zgroup"] = b'{"zarr_format": 2}'
    for path in ("../a.zarr", "%2e%2e/a.zarr", other.add(samples("v2")), str(samples("v2"))):
        attributes = {"multiscales": [{"version": "0.3", "datasets": [{"path": path}]}]}
        server.files["/b/g.zarr/.zattrs"] = json.dumps(attributes).encode()
        for name in (server.url + "/b/g.zarr", "s3://b/g.zarr"):
            line = refusal(voxmill, "info", name)
            assert ("no Zarr array" if path[0] == "/" else "outside the store") in line
    assert not other.log
    refusal(voxmill, "info", "s3://c/../b/a.zarr")
    assert not any(request.path.startswith("/b/a.zarr") for request in server.log)


def write_pointer(path, kind, target):
    with h5py.File(path, "w") as file:
        if kind == "link":
            file["data"] = h5py.ExternalLink(target, "/data")
        else:
            layout = h5py.VirtualLayout(LARGE.shape, LARGE.dtype)
            layout[:] = h5py.VirtualSource(target, "data", LARGE.shape)
            file.create_virtual_dataset("data", layout)


@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_hdf5_follows_links_on_its_own_server_only(voxmill, server, other, samples, tmp_path, kind):
    pointer, foreign = tmp_path / "p.h5", other.add(samples("z.h5"))
    server.add(samples("a.h5"))
    write_pointer(pointer, kind, "a.h5")
    same(read(server.add(pointer) + QUERY), LARGE)
    for missing in ("refuse", "fill"):
        server.fault = lambda request: None
        image = vm.open(server.add(pointer), missing=missing)
        server.fault = lambda request: 403 if request.path == "/a.h5" else None
        for attempt in (
            partial(np.asarray, image),
            partial(read, server.url + "/p.h5", missing=missing),
        ):
            with pytest.raises(OSError, match="403"):
                attempt()
    server.fault = lambda request: None
    shutil.copy(samples("z.h5"), tmp_path)
    # The user has named the other host too, but not for this file.
    with pytest.raises(OSError, match="404"):
        vm.open(other.url + "/absent.h5")
    for target in (str(samples("z.h5")), "z.h5", foreign):
        write_pointer(pointer, kind, target)
        with pytest.raises(OSError, match=r"p\.h5"):
            read(server.add(pointer) + "::/data")
    os.remove("z.h5")
    with pytest.raises(OSError, match=r"p\.h5"):
        read("p.h5::/data")
    assert [request.path for request in other.log] == ["/absent.h5"]


def test_remote_hdf5_reads_no_local_raw_file(voxmill, server, tmp_path):
    (raw := tmp_path / "private").write_bytes(bytes(SMALL.nbytes))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", SMALL.shape, SMALL.dtype, external=str(raw))
    with h5py.File("b.h5", "w") as file:
        entry = file.create_group("entry")
        entry.attrs["NX_class"], entry["definition"] = "NXentry", "NXtomo"
        entry["instrument/detector/data"] = SMALL
        entry.create_dataset("instrument/detector/image_key", (6,), "int32", external=str(raw))
    for name in ("a.h5", "b.h5"):
        voxmill("info", name)
        assert "may not point at" in refusal(voxmill, "info", server.add(tmp_path / name))


def test_ome_companions_lie_on_their_own_server(server, other, tmp_path):
    def write(name, second):
        parts = "".join(
            f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{file}">urn:uuid:{z}</UUID>'
            "</TiffData>"
            for z, file in enumerate(("a.ome.tif", second))
        )
        z = int(name != "a.ome.tif")
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels ID="Pixels:0" Type="uint16" '
            'DimensionOrder="XYZCT" SizeX="50" SizeY="40" SizeZ="2" SizeC="1" SizeT="1">'
            f"{parts}</Pixels></Image></OME>"
        )
        tifffile.imwrite(name, SMALL[z], description=xml, metadata=None)
        return tmp_path / name

    server.add(write("b.ome.tif", "b.ome.tif"))
    same(read(server.add(write("a.ome.tif", "b.ome.tif")) + QUERY), SMALL[:2])
    local = write("c.ome.tif", "c.ome.tif").rename("c.hidden").absolute()
    foreign = other.add(local)
    with pytest.raises(OSError, match="404"):
        vm.open(other.url + "/absent.tif")
    for target in (local, foreign):
        with pytest.raises(OSError, match="missing"):
            read(server.add(write("a.ome.tif", target)))
    with pytest.raises(OSError, match=r"missing|another host"):
        read("a.ome.tif")
    assert [request.path for request in other.log] == ["/absent.tif"]


# ---- S3 ----


def test_s3_requests_are_signed(voxmill, bucket, samples, monkeypatch):
    bucket.region = "eu-west-2"
    bucket.add(samples("sharded"), "/b/é +=%20(x)")
    bucket.add(samples("z.h5"), "/b")
    same(read("s3://b/é +=%20(x)/a.zarr"), SMALL)
    same(read("s3://b/z.h5::/data"), LARGE)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "wrong")
    assert "403 SignatureDoesNotMatch" in refusal(voxmill, "info", "s3://b/z.h5")


def test_credentials_come_from_profiles_or_not_at_all(
    voxmill, server, samples, monkeypatch, tmp_path
):
    server.add(samples("a.npy"), "/b")
    voxmill("info", "s3://b/a.npy")
    assert "Authorization" not in server.log[0].headers
    server.keys, server.region = (*KEYS[:2], None), "eu-north-1"
    assert "give credentials" in refusal(voxmill, "info", "s3://b/a.npy")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "# keys\n[default]\naws_access_key_id = WRONG\naws_secret_access_key = wrong\n\n"
        f"[lab]\r\naws_access_key_id={KEYS[0]}\r\naws_secret_access_key = {KEYS[1]} \r\n"
    )
    (tmp_path / ".aws/config").write_text("[profile lab]\nregion = eu-north-1\n")
    assert "403" in refusal(voxmill, "info", "s3://b/a.npy")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    server.log.clear()
    voxmill("info", "s3://b/a.npy")
    assert "/eu-north-1/" in server.log[0].headers["Authorization"]
    monkeypatch.setenv("AWS_PROFILE", "lap")
    assert "profile 'lap'" in refusal(voxmill, "info", "s3://b/a.npy", status=2)


OUT, PREFIX = "s3://b/my out.zarr", "/b/my out.zarr"
# One chunk a frame.
FRAMES = np.tile(LARGE[:, :200, :200], (10, 1, 1)) + np.arange(50, dtype="uint16")[:, None, None]


def stored(server, tmp_path):
    shutil.rmtree(tmp_path / "copy", ignore_errors=True)
    return zarr.open_group(server.save(PREFIX, tmp_path / "copy"), mode="r")["0"][:]


def chunks_put(server):
    return [
        request.path for request in server.log if request.method == "PUT" and is_voxels(request)
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_a_store_is_written_to_s3(voxmill, bucket, tmp_path, version):
    np.save("a.npy", FRAMES)
    seen = Counter()

    def fail_some_once(request):
        seen[request.path] += 1
        return {"1": 503, "2": "hang up"}.get(request.path[-5]) if seen[request.path] < 2 else None

    bucket.fault = fail_some_once
    voxmill("run", "a.npy", "-o", OUT + "/", "--format-version", version)
    assert os.listdir() == ["a.npy"]
    last = [request.path for request in bucket.log if request.method == "PUT"][-1]
    assert last == PREFIX + ("/.zgroup" if version == 2 else "/zarr.json")
    assert not bucket.paths(PREFIX + "/.voxmill")
    same(stored(bucket, tmp_path), FRAMES)
    same(read(OUT), FRAMES)


def test_a_pyramid_resumes_from_levels_that_have_left_the_disk(voxmill, bucket, tmp_path):
    np.save("a.npy", LARGE)
    job = ("run", "a.npy", "--levels", 3, "-o")
    voxmill(*job, "local.zarr")
    bucket.fault = lambda request: 403 if request.path.endswith("/.zarray") else None
    refusal(voxmill, *job, OUT)
    bucket.fault = lambda request: None
    for level in "12":
        del bucket.files[bucket.paths(f"{PREFIX}/{level}/0")[0]]
    voxmill(*job, OUT, "--resume")
    for level in "012":
        same(read(f"{OUT}::{level}"), read(f"local.zarr::{level}"))


def test_each_position_gets_a_store(voxmill, bucket):
    np.save("a.npy", SMALL[:2])
    voxmill("run", "a.npy", "--axes", "pyx", "-o", "s3://b/p{p}.zarr")
    assert os.listdir() == ["a.npy"]
    for p in range(2):
        same(read(f"s3://b/p{p}.zarr"), SMALL[p])


def test_what_a_bucket_holds_is_replaced_only_when_asked(voxmill, bucket, tmp_path):
    vm.run(FRAMES, out=OUT)
    np.save("a.npy", SMALL)
    bucket.files |= {PREFIX + "2/.zgroup": b"{}", "/b/notes.zarr/todo.txt": b"x"}
    before = dict(bucket.files)
    assert "already exists" in refusal(voxmill, "run", "a.npy", "-o", OUT)
    for name in (OUT, OUT + "/0"):
        assert "also an input" in refusal(voxmill, "run", name, "-o", OUT, "--overwrite")
    line = refusal(voxmill, "run", "a.npy", "-o", "s3://b/notes.zarr", "--overwrite")
    assert "never replaced" in line
    for name in ("s3://b/a.tif", "s3://b/a.csv", bucket.url + "/b/a.zarr"):
        assert "only Zarr" in refusal(voxmill, "run", "a.npy", "-o", name, status=2)
    assert bucket.files == before
    voxmill("run", "a.npy", "-o", OUT, "--overwrite", "--format-version", 3)
    same(stored(bucket, tmp_path), SMALL)
    assert set(before) & set(bucket.files) == {PREFIX + "2/.zgroup", "/b/notes.zarr/todo.txt"}


def test_a_failed_job_leaves_the_older_store(voxmill, bucket, other, tmp_path):
    vm.run(SMALL, out=OUT)
    before = dict(bucket.files)
    zarr.create_array("a.zarr", data=FRAMES, chunks=(1, 200, 200))
    other.fault = lambda request: 403 if request.path.endswith("c/49/0/0") else None
    source = other.add(tmp_path / "a.zarr")
    refusal(voxmill, "run", source, "-o", OUT, "--overwrite", "--memory", "2M")
    assert bucket.files == before


def test_no_moment_of_a_replacement_reads_as_a_mixed_store(voxmill, bucket):
    vm.run(LARGE, out=OUT)
    np.save("a.npy", LARGE + 1)
    older, moments = dict(bucket.files), []
    bucket.fault = lambda request: moments.append(dict(bucket.files))
    voxmill("run", "a.npy", "-o", OUT, "--overwrite")

    def chunks(files):
        return {path: data for path, data in files.items() if path[-1].isdigit()}

    marked = [m for m in moments if any(path.endswith((".zgroup", ".zarray")) for path in m)]
    assert 0 < len(marked) < len(moments)
    assert all(chunks(moment) in (chunks(older), chunks(bucket.files)) for moment in marked)


def test_an_unfinished_upload_is_no_store_and_resumes(voxmill, bucket, tmp_path):
    np.save("a.npy", FRAMES)
    os.mkdir("scratch")
    job = ("run", "a.npy", "-o", OUT, "--scratch", "scratch", "--threads", 1)
    bucket.fault = lambda request: 403 if request.path.endswith("/0/40/0/0") else None
    assert "add --resume" in refusal(voxmill, *job)
    for name in (OUT, OUT + "/0"):
        assert "no Zarr array" in refusal(voxmill, "info", name)
    assert "unfinished" in refusal(voxmill, "run", "a.npy", "-o", OUT, "add", 1)
    # What has arrived takes no room here.
    (folder,) = (tmp_path / "scratch").iterdir()
    assert (folder / "0/3/0/0").stat().st_size == 0

    bucket.fault = lambda request: None
    del bucket.files[PREFIX + "/0/5/0/0"]
    bucket.log.clear()
    voxmill(*job, "--resume")
    assert PREFIX + "/0/5/0/0" in chunks_put(bucket)
    assert PREFIX + "/0/3/0/0" not in chunks_put(bucket)
    same(stored(bucket, tmp_path), FRAMES)
    assert not os.listdir("scratch")

    bucket.log.clear()
    assert "finished already" in voxmill(*job, "--resume").stderr
    assert {request.method for request in bucket.log} == {"GET"}
    assert "another pipeline" in refusal(voxmill, *job, "--resume", "add", 1)
    del bucket.files[PREFIX + "/0/5/0/0"]
    assert "missing" in refusal(voxmill, *job, "--resume")


ADDED = {f"{PREFIX}/{key}": b"{}" for key in ("labels/.zgroup", "labels/a/0/0/0", "0/notes.txt")}


def test_resuming_keeps_what_others_added_to_a_store(voxmill, bucket):
    np.save("a.npy", SMALL)
    job = ("run", "a.npy", "-o", OUT, "--resume")
    voxmill(*job)
    bucket.files |= ADDED
    before = dict(bucket.files)
    for more in ((), ("--overwrite",)):
        assert "finished already" in voxmill(*job, *more).stderr
        assert bucket.files == before
    voxmill(*job[:-1], "--overwrite")
    assert set(bucket.files) == set(before) - set(ADDED)


@pytest.mark.parametrize("more", [(), ("--resume",)])
def test_running_again_keeps_what_others_added(voxmill, bucket, tmp_path, more):
    np.save("a.npy", FRAMES)
    bucket.fault = lambda request: 403 if request.path.endswith("/0/40/0/0") else None
    refusal(voxmill, "run", "a.npy", "-o", OUT)
    bucket.fault = lambda request: None
    bucket.files |= ADDED
    voxmill("run", "a.npy", "-o", OUT, *more)
    assert ADDED.items() <= bucket.files.items()
    same(read(OUT), FRAMES)


def test_resuming_keeps_no_chunk_of_another_job(voxmill, bucket, tmp_path):
    np.save("a.npy", FRAMES)
    np.save("b.npy", FRAMES + 1)
    for scratch in "12":
        os.mkdir(scratch)
    bucket.fault = lambda r: 403 if r.method == "PUT" and r.path.endswith("/0/40/0/0") else None
    refusal(voxmill, "run", "a.npy", "-o", OUT, "--scratch", 1)
    refusal(voxmill, "run", "b.npy", "-o", OUT, "--scratch", 2, "--overwrite")
    refusal(voxmill, "run", "a.npy", "-o", OUT, "--scratch", 1, "--resume")
    bucket.fault = lambda request: None
    voxmill("run", "b.npy", "-o", OUT, "--scratch", 2, "--resume")
    voxmill("run", "a.npy", "-o", OUT, "--scratch", 1, "--resume", "--overwrite")
    same(stored(bucket, tmp_path), FRAMES)


def test_a_job_on_a_remote_input_resumes_under_a_new_signature(voxmill, server, samples):
    url = server.add(samples("a.npy"))
    voxmill("run", url + QUERY, "-o", "out.zarr")
    assert "finished already" in voxmill("run", url + "?new", "-o", "out.zarr", "--resume").stderr
    server.files["/a.npy"] = server.files["/a.npy"][:-2] + b"\0\0"
    assert "other inputs" in refusal(voxmill, "run", url, "-o", "out.zarr", "--resume")
