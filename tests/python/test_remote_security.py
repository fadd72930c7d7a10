"""Secrets stay with their server, and remote metadata cannot point elsewhere."""

import json
import os
import shutil
import subprocess
from functools import partial

import h5py
import numpy as np
import pytest
import tifffile
from remote_helpers import LARGE, QUERY, SECRET, SMALL, read, refusal, same
from remote_server import Server

import voxmill as vm

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("server")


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
