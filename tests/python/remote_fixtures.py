"""Servers on loopback, and files to serve. Not in conftest.py, which must need only pytest."""

import os

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from remote_helpers import KEYS, LARGE, SMALL, STORES
from remote_server import Server


@pytest.fixture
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
