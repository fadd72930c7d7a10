"""Jobs with several outputs: `write` in run and batch, --resume, and the numbers found."""

import json
import os
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import zarr

from command_helpers import (
    await_condition,
    file_size_limit,
    files_of,
    finished_files,
    names_in,
    random_stack,
)

RUN = ("run", "in.tif", "-o")


@pytest.fixture(autouse=True)
def stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return random_stack(tmp_path / "in.tif")


def report_of(voxmill, *words, **options):
    return json.loads(voxmill(*words, "--report", "-", **options).stdout)


def test_every_kind_of_output_in_one_job(voxmill, stack):
    pipeline = (
        "as raw ! write out/f{z}.npy ! add 1 ! write out/all.h5::/more ! write out/a.zarr "
        "! stats ! write out/all.h5::/stats ! write out/stats.json ! from raw ! project max"
    )
    voxmill(*RUN, "out/all.h5::/max", pipeline)
    assert np.array_equal([np.load(f"out/f{z}.npy")[0] for z in range(5)], stack)
    assert np.array_equal(zarr.open("out/a.zarr/0", mode="r")[:], stack + 1)
    with h5py.File("out/all.h5") as file:
        assert np.array_equal(file["more"], stack + 1)
        assert np.array_equal(file["max"], stack.max(0))
        assert file["stats/max"][()] == stack.max() + 1
    assert json.loads(Path("out/stats.json").read_text())["min"] == stack.min() + 1
    assert len(names_in(Path("out"))) == 8


def test_no_folder_is_stored_with_the_pipeline(voxmill, tmp_path):
    random_stack(tmp_path / "patient/raw.tif")
    voxmill(*RUN, "a.zarr", "as raw ! write patient/raw.npy ! add patient/raw.tif")
    stored = Path("a.zarr/.zattrs").read_text()
    assert "as raw ! write raw.npy ! add ./raw.tif" in stored
    assert "patient" not in stored


def test_compress_is_for_its_own_output(voxmill):
    pipeline = "write plain.tif ! write lzw.tif compress=lzw ! write a.npy"
    voxmill(*RUN, "out.tif", "--compress", "deflate", pipeline)
    for name, compression in {"plain": "NONE", "lzw": "LZW", "out": "ADOBE_DEFLATE"}.items():
        with tifffile.TiffFile(f"{name}.tif") as file:
            assert file.pages[0].compression.name == compression


@pytest.mark.parametrize("output", ["max.tif", "-"])
def test_overwrite_holds_for_all(voxmill, tmp_path, stack, output):
    Path("a.npy").write_text("older")
    job = (*RUN, output, "write b.zarr ! write a.npy ! " + ("stats" if output == "-" else "bin 2"))
    assert "a.npy: already exists" in voxmill.error(*job, status=1)
    assert names_in(tmp_path) == ["a.npy", "in.tif"]
    voxmill(*job, "--overwrite")
    assert np.array_equal(np.load("a.npy"), stack)


def test_a_write_never_replaces_an_input(voxmill, stack):
    assert "input" in voxmill.error(*RUN, "a.tif", "--overwrite", "add 1 ! write in.tif", status=1)
    assert np.array_equal(tifffile.imread("in.tif"), stack)


def test_an_output_that_fails_last_leaves_the_older_ones(voxmill, tmp_path):
    Path("max.npy").write_text("older")
    pipeline = "as raw ! histogram 1e5 ! write long.csv ! from raw ! project max"
    job = (*RUN, "max.npy", "--overwrite", pipeline)
    assert "long.csv" in voxmill.error(*job, status=1, preexec_fn=file_size_limit(100_000))
    assert Path("max.npy").read_text() == "older"
    assert names_in(tmp_path) == ["in.tif", "max.npy"]


@pytest.mark.parametrize(
    ("output", "pipeline", "complaint"),
    [
        ("a.tif", "write ./a.tif ! add 1", "one file"),
        ("b.tif", "write a.tif ! add 1 ! write a.tif", "a.tif"),
        ("a.zarr/b.tif", "write a.zarr ! add 1", "within"),
        ("a.h5", "write a.h5::/data ! add 1", "one dataset"),
        ("a.nii", "as raw ! stats ! write a.json ! from raw", "sidecar"),
        ("-", "stats ! write -", "stdout"),
        ("a.tif", "write - ! add 1", "image"),
        ("a.tif", "write b.unknown", "b.unknown"),
    ],
)
def test_outputs_that_cannot_be_are_refused(voxmill, tmp_path, output, pipeline, complaint):
    assert complaint in voxmill.error(*RUN, output, pipeline, status=2)
    assert names_in(tmp_path) == ["in.tif"]


def test_a_report_is_none_of_the_outputs(voxmill):
    job = (*RUN, "a.json", "stats ! write b.json", "--report", "./b.json")
    assert "would replace the output" in voxmill.error(*job, status=2)


def test_a_measurement_is_printed_beside_files(voxmill, stack):
    last = voxmill(*RUN, "-", "write a.npy ! stats").stdout
    within = voxmill(*RUN, "b.npy", "as raw ! stats ! write - ! from raw").stdout
    assert json.loads(last) == json.loads(within)
    assert json.loads(last)["max"] == stack.max()
    assert np.array_equal(np.load("a.npy"), np.load("b.npy"))


def test_found_numbers_are_printed_and_reported(voxmill, stack):
    result = voxmill(*RUN, "a.tif", "--report", "-", "rescale uint8")
    found = json.loads(result.stdout)["found"]
    assert [(each["step"], each["value"]) for each in found] == [
        ("rescale", stack.min()),
        ("rescale", stack.max()),
    ]
    assert result.stderr.splitlines() == [
        f"voxmill: rescale found {each['name']}={each['value']:g}" for each in found
    ]
    assert not voxmill(*RUN, "b.tif", "--quiet", "rescale uint8").stderr
    low, high = report_of(voxmill, *RUN, "c.tif", "rescale uint8 per=z")["found"]
    assert low["value"] == list(stack.min((1, 2)))
    assert high["value"] == list(stack.max((1, 2)))


def test_resume_makes_only_what_is_missing(voxmill):
    job = (*RUN, "out/max.tif", "--resume", "write out/a.zarr ! write out/b.npy ! project max")
    voxmill(*job)
    whole, kept = files_of(Path("out")), os.stat("out/b.npy")
    assert report_of(voxmill, *job)["skipped"] == 1
    os.remove("out/max.tif")
    assert report_of(voxmill, *job)["skipped"] == 0
    assert files_of(Path("out")) == whole
    assert os.stat("out/b.npy").st_ino == kept.st_ino


def test_a_batch_fills_in_every_write(voxmill, tmp_path):
    stacks = {name: random_stack(tmp_path / f"raw/{name}.tif", seed=ord(name)) for name in "ab"}
    job = ("batch", "raw/*.tif", "-o", "raw/{stem}_8.tif", "--resume")
    pipeline = "write raw/{stem}_copy.tif ! write {stem}/f{z}.npy ! rescale uint8"
    found = report_of(voxmill, *job, pipeline)["found"]
    for name, voxels in stacks.items():
        assert np.array_equal(tifffile.imread(f"raw/{name}_copy.tif"), voxels)
        assert np.array_equal(np.load(f"{name}/f4.npy"), voxels[4:])
        own = [each["value"] for each in found if each["input"] == f"raw/{name}.tif"]
        assert own == [voxels.min(), voxels.max()]
    again = report_of(voxmill, *job, pipeline)
    assert (again["jobs"], again["skipped"]) == (2, 2)


@pytest.mark.parametrize(
    ("pipeline", "complaint"),
    [
        ("write all.tif", "would both write all.tif"),
        ("write {stem}2.tif", "would replace the input in2.tif"),
        ("as raw ! stats ! write - ! from raw", "a batch writes files"),
    ],
)
def test_a_batch_refuses_writes_that_clash(voxmill, tmp_path, pipeline, complaint):
    random_stack(tmp_path / "in2.tif")
    job = ("batch", "in.tif", "in2.tif", "-o", "out/{stem}.tif", pipeline)
    assert complaint in voxmill.error(*job, status=2)
    assert names_in(tmp_path) == ["in.tif", "in2.tif"]


def test_the_three_words_are_explained(voxmill):
    listed = [line.split()[0] for line in voxmill("steps").stdout.splitlines() if line]
    for word in ("as", "from", "write"):
        assert word in listed
        assert "Example" in voxmill("steps", word).stdout
        assert f".SS \\&{word}\n" in voxmill("--man").stdout
    assert (
        "step:write) echo compress= format-version= levels= chunks="
        in voxmill("--completion").stdout
    )


def test_branches_resume_after_a_kill(voxmill, tmp_path):
    random_stack(tmp_path / "in.tif", (120, 200, 180))
    pipeline = (
        "median 3,3,3 ! as clean ! write {0}/clean.zarr ! gaussian 1,4,4 ! write {0}/f{{z}}.npy "
        "! from clean ! project max"
    )
    jobs = [
        (*RUN, f"{name}/max.npy", "--resume", "--memory", "4M", pipeline.format(name))
        for name in ("whole", "cut")
    ]
    voxmill(*jobs[0])
    partial = Path("cut/clean.zarr.partial")
    with subprocess.Popen(voxmill.words(*jobs[1], "--threads", 1)) as process:
        await_condition(lambda: finished_files(partial) > 20, process)
        process.send_signal(signal.SIGKILL)
    assert all("partial" in name for name in names_in(Path("cut")))
    first = os.stat(partial / "0/0/0/0")
    voxmill(*jobs[1])
    assert files_of(Path("cut")) == files_of(Path("whole"))
    assert os.stat("cut/clean.zarr/0/0/0/0").st_mtime_ns == first.st_mtime_ns


def test_large_intermediates_resume_after_a_kill(voxmill, tmp_path):
    random_stack(tmp_path / "in.tif", (120, 200, 180))
    pipeline = "median 3,3,3 ! as clean ! project median ! as still ! from clean ! subtract still"
    options = ("--resume", "--memory", "3M", "--threads", 1, "--scratch", "scratch", pipeline)
    Path("scratch").mkdir()

    def tiles(output):
        return report_of(voxmill, *RUN, output, *options)["devices"][0]["tiles"]

    def stored_files():
        return sum(map(finished_files, Path("scratch").glob("*/*")))

    whole = tiles("whole.npy")
    with subprocess.Popen(voxmill.words(*RUN, "cut.npy", *options)) as process:
        await_condition(lambda: stored_files() > 10, process)
        process.send_signal(signal.SIGKILL)
    assert not Path("cut.npy").exists()
    assert tiles("cut.npy") < whole
    assert files_of(Path("cut.npy")) == files_of(Path("whole.npy"))
    assert names_in(Path("scratch")) == []
