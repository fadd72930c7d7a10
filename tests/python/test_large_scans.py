"""A scan of eight times the cap is reconstructed, resliced and deskewed within it, and its file is
read only a few times."""

import re
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from command_helpers import MIB, PEAK_MEMORY
from scan_phantom import projections

CAP = 8 * MIB
VIEWS, ROWS, WIDTH = 128, 4096, 64
CONE = "fdk pixel=1mm source-distance=500mm detector-distance=500mm"
WHOLE_CHAIN = (
    "flatfield ! neglog ! remove-stripes all ! reconstruct {}"
    " ! rescale uint16 percentiles=0.01,99.99"
)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "scan.h5"
    angles = np.arange(VIEWS) * 360 / VIEWS
    absorption = projections(angles, WIDTH, 32.8, 28, np.linspace(0.5, 1, ROWS), None)
    with h5py.File(path, "w") as file:
        file["exchange/data"] = (100 + 20_000 * np.exp(-absorption)).astype(np.uint16)
        file["exchange/data_white"] = np.full((1, ROWS, WIDTH), 20_100, np.uint16)
        file["exchange/data_dark"] = np.full((1, ROWS, WIDTH), 100, np.uint16)
        file["exchange/theta"] = angles
        assert file["exchange/data"].nbytes == 8 * CAP
    return path


def check_job(voxmill, scan, output, pipeline, reads=2):
    if not shutil.which("strace") or subprocess.run(["strace", "-o/dev/null", "true"]).returncode:
        pytest.skip("strace is missing, or may not trace")
    # Unlike the process's own count, this leaves out the scratch files.
    tracer = ["strace", "-ff", "--seccomp-bpf", "-s0", "-e", "trace=/^p?read", "-P", scan]
    job = voxmill.words("run", scan, "-o", output, "--devices", "cpu", "--memory", CAP, pipeline)
    peak = subprocess.check_output(
        [*tracer, "-o", output.parent / "calls", sys.executable, "-S", "-c", PEAK_MEMORY, *job]
    )
    calls = "".join(log.read_text() for log in output.parent.glob("calls.*"))
    read = sum(map(int, re.findall(r"= (\d+)$", calls, re.MULTILINE)))
    assert 8 * CAP <= read <= reads * scan.stat().st_size
    assert int(peak) <= CAP + 64 * MIB


@pytest.mark.parametrize(
    "method", ["fourier", "direct", "sirt iterations=1", "cgls iterations=1", CONE]
)
def test_the_whole_chain(voxmill, scan, tmp_path, method):
    check_job(voxmill, scan, tmp_path / "volume.ome.zarr", WHOLE_CHAIN.format(method))


def test_cones_that_overlap_with_no_costly_step_before_them(voxmill, scan, tmp_path):
    pipeline = f"flatfield ! neglog ! reconstruct {CONE}"
    check_job(voxmill, scan, tmp_path / "capped.npy", pipeline)
    voxmill("run", scan, "-o", tmp_path / "whole.npy", "--devices", "cpu", pipeline)
    assert np.array_equal(np.load(tmp_path / "capped.npy"), np.load(tmp_path / "whole.npy"))


@pytest.mark.parametrize("order", ["yzx", "xyz", "xzy", "zxy"])
def test_reslice_reads_its_input_once(voxmill, scan, tmp_path, order):
    check_job(voxmill, scan, tmp_path / "turned.npy", f"reslice {order}", reads=1.05)
    with h5py.File(scan) as file:
        wanted = file["exchange/data"][:].transpose(["zyx".index(axis) for axis in order])
    assert np.array_equal(np.load(tmp_path / "turned.npy"), wanted)


def test_deconvolving_and_deskewing(voxmill, scan, tmp_path):
    pipeline = "deconvolve sigma=1,1,1 iterations=2 ! deskew 10 step=2 frame=sheet ! convert uint16"
    # Each iteration reads the input, and its halos may double that.
    check_job(voxmill, scan, tmp_path / "capped.npy", pipeline, reads=4)
    voxmill("run", scan, "-o", tmp_path / "whole.npy", "--devices", "cpu", pipeline)
    assert np.array_equal(np.load(tmp_path / "capped.npy"), np.load(tmp_path / "whole.npy"))
