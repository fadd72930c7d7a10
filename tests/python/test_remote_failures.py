"""Servers that fail, stall or change their files."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
from remote_helpers import (
    LARGE,
    QUERY,
    SMALL,
    is_voxels,
    on_voxels,
    read,
    refusal,
    same,
    voxels_of,
)

import voxmill as vm

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("server")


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
