"""S3: credentials, and writing stores."""

import os
import shutil
from collections import Counter

import numpy as np
import pytest
import zarr
from remote_helpers import KEYS, LARGE, QUERY, SECRET, SMALL, is_voxels, read, refusal, same

import voxmill as vm

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("server")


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
