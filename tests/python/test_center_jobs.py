"""Jobs of the command in which reconstruct first searches for its centre."""

import json
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

from command_helpers import await_condition, files_of, finished_files, names_in, random_stack
from scan_phantom import CHAIN, save_half_acquisition

CORRECTED = "flatfield ! neglog"


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_half_acquisition("scan.h5")


def report_of(voxmill, *words):
    return json.loads(voxmill(*words[:4], "--report", "-", *words[4:]).stdout)


def centers_in(report):
    return [found["value"] for found in report["found"] if found["name"] == "center"]


def test_a_found_centre_is_as_good_as_a_given_one(voxmill, device):
    job = ("run", "scan.h5", "-o", "auto.h5", "--devices", device, f"{CORRECTED} ! reconstruct")
    report = report_of(voxmill, *job)
    (center,) = centers_in(report)
    assert center == pytest.approx(20.4, abs=0.15)
    assert not report["warnings"]
    given = report_of(voxmill, *job[:3], "given.h5", *job[4:6], f"{job[6]} center={center}")
    assert report["passes"] == given["passes"]
    with h5py.File("auto.h5") as auto, h5py.File("given.h5") as same:
        assert auto["data"].shape == (24, 149, 149)
        assert np.array_equal(auto["data"], same["data"])
        assert str(center) in auto["data"].attrs["voxmill_found"]


def test_each_branch_has_its_own_search(voxmill):
    branches = (
        f"{CORRECTED} ! crop y=:2 ! as p ! write p.h5 ! reconstruct ! write left.tif"
        " ! from p ! crop x=::-1 ! reconstruct"
    )
    left, right = centers_in(report_of(voxmill, "run", "scan.h5", "-o", "right.tif", branches))
    assert left + right == pytest.approx(95, abs=0.02)
    assert tifffile.imread("left.tif").shape == tifffile.imread("right.tif").shape == (2, 149, 149)
    with h5py.File("p.h5") as projections:
        assert "center" not in projections["data"].attrs.get("voxmill_found", "")
    text = voxmill("run", "scan.h5", "-o", "right.tif", "--explain", branches).stdout
    assert text.count("search for reconstruct") == 2


def test_explain_lists_the_search_and_runs_none(voxmill):
    random_stack(Path("noise.tif"), (120, 4, 96))
    for angles, is_provisional in [("0:360", True), ("0:180", False)]:
        step = f"reconstruct angles={angles}"
        text = voxmill("run", "noise.tif", "-o", "out.tif", "--explain", step).stdout
        assert ("4 x 96 x 96 (zyx) float32, 144 KiB (provisional" in text) == is_provisional
        assert text.index("short passes for reconstruct") < text.index("pass 1")
        refusal = voxmill.error("run", "noise.tif", "-o", "out.tif", step, status=2)
        assert "no centre was found" in refusal
        assert "such as center=" in refusal
    assert names_in(Path()) == ["noise.tif", "scan.h5"]


def test_a_later_step_may_need_the_true_shape(voxmill):
    slices = f"{CORRECTED} ! reconstruct"
    voxmill("run", "scan.h5", "-o", "whole.tif", slices)
    voxmill("run", "scan.h5", "-o", "part.tif", f"{slices} ! crop z=7 y=120:140")
    assert np.array_equal(tifffile.imread("part.tif"), tifffile.imread("whole.tif")[7, 120:140])
    beyond = ("run", "scan.h5", "-o", "none.tif", f"{slices} ! crop y=149")
    assert "from 0 to 148" in voxmill.error(*beyond, status=2)
    assert "from 0 to 148" in voxmill.error(*beyond[:4], "--explain", beyond[4], status=2)
    text = voxmill(*beyond[:4], "--explain", f"{slices} ! crop y=120:140").stdout
    assert "24 x 20 x 149 (zyx)" in text
    assert "provisional" not in text
    assert names_in(Path()) == ["part.tif", "scan.h5", "whole.tif"]


def test_a_batch_finds_each_scans_centre(voxmill):
    save_half_acquisition("scan2.h5", 80.3, 2)
    job = ("batch", "scan*.h5", "-o", "out/{stem}.tif", f"{CORRECTED} ! reconstruct")
    assert centers_in(report_of(voxmill, *job)) == pytest.approx([20.4, 80.3], abs=0.15)
    assert tifffile.imread("out/scan2.tif").shape == (2, 161, 161)
    assert report_of(voxmill, *job[:4], "--resume", job[4])["skipped"] == 2


def test_the_whole_chain_resumes_after_a_kill(voxmill):
    save_half_acquisition("scan.h5", rows=96)
    options = ("--memory", "6M", "--threads", 1, "--devices", "cpu", CHAIN)
    whole = report_of(voxmill, "run", "scan.h5", "-o", "whole/out/{z:02}.tif", *options)
    job = ("run", "scan.h5", "-o", "cut/out/{z:02}.tif", "--resume", *options)

    def has_stored_some():
        return any(map(finished_files, Path().glob("**/voxmill-stores-*/*")))

    with subprocess.Popen(voxmill.words(*job), stderr=subprocess.DEVNULL) as process:
        await_condition(has_stored_some, process)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert report_of(voxmill, *job)["found"] == whole["found"]
    assert files_of(Path("cut")) == files_of(Path("whole"))
