"""voxmill batch: one job for each input."""

import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import tifffile

from command_helpers import (
    SLOW_JOB,
    gapped_series,
    interrupt,
    left_on_screen,
    names_in,
    on_terminal,
    random_stack,
    sparse_stack,
)

TO_OUT = ("-o", "out/{stem}.tif", "project", "max")


@pytest.fixture(autouse=True)
def stacks(tmp_path, monkeypatch):
    """Each test starts in a folder that holds raw/s1.tif, s9.tif and s10.tif, of three shapes."""
    monkeypatch.chdir(tmp_path)
    return {f"s{n}": random_stack(Path(f"raw/s{n}.tif"), (3, 10 + n, 17), n) for n in (1, 9, 10)}


def assert_projected(stacks):
    assert names_in(Path("out")) == sorted(f"{stem}.tif" for stem in stacks)
    for stem, stack in stacks.items():
        np.testing.assert_array_equal(tifffile.imread(Path(f"out/{stem}.tif")), stack.max(axis=0))


@pytest.mark.parametrize("inputs", ["raw/*.tif", "raw/s9.tif raw/s1*.tif"])
def test_each_argument_or_match_is_a_job(voxmill, device, stacks, inputs):
    result = voxmill("batch", *inputs.split(), *TO_OUT, "--devices", device)
    assert result.stdout == result.stderr == ""
    assert_projected(stacks)


@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_list_is_read_as_run_reads_it(voxmill, stacks, newline, encoding):
    text = 's1.tif\n\n# a comment\n "raw\\s9.tif"\xa0\n' + str(Path("raw/s10.tif").absolute())
    Path("raw/list.txt").write_text(text, encoding, newline=newline)
    voxmill("batch", "@raw/list.txt", *TO_OUT)
    assert_projected(stacks)

    for stem in stacks:
        random_stack(Path(f"raw/{stem}.tif"), (4, 5))
    assert voxmill.json("info", "@raw/list.txt")["shape"] == [3, 4, 5]


@pytest.mark.parametrize("content", [None, b"\n", b"II*\0"])
def test_unusable_list(voxmill, content):
    if content:
        Path("list.txt").write_bytes(content)
    assert "list.txt" in voxmill.error("batch", "raw/s1.tif", "@list.txt", *TO_OUT, status=1)
    assert not Path("out").exists()


def test_stems(voxmill):
    stems = ["{z}", "a}}b{", "{stem}", "v1.2", "two words", "[x]"]
    stacks = {stem: random_stack(Path(f"odd/{stem}.tiff"), seed=i) for i, stem in enumerate(stems)}
    stacks["scan.1"] = np.stack([random_stack(Path(f"scan.1/{z}.tif"), (4, 5), z) for z in (0, 1)])
    voxmill("batch", "odd/*", "scan.1/", *TO_OUT)
    assert_projected(stacks)


def test_other_fields_pass_through(voxmill, stacks):
    voxmill("batch", "raw/*.tif", "-o", "out/{stem}/{{{stem}}}_{z:02d}.tif")
    for stem, stack in stacks.items():
        for z, frame in enumerate(stack):
            np.testing.assert_array_equal(tifffile.imread(f"out/{stem}/{{{stem}}}_0{z}.tif"), frame)


@pytest.mark.parametrize(
    ("inputs", "output", "expected"),
    [
        ("raw/*.tif", "out/max.tif", "both write"),
        ("raw/s1.tif other/s1.tif", "out/{stem}.tif", "both write"),
        ("raw/s1.tif raw/s1.tif", "out/{stem}.tif", "both write"),
        ("raw/*.tif", "out/{stem}/../max.tif", "both write"),
        ("raw/s1.tif raw/s10.tif", "out/{stem}{z}.tif", "both write"),
        ("raw/s1.tif raw/s10.tif", "raw/{stem}0.tif", "replace the input raw/s10.tif"),
        ("raw/s1.tif raw/s10.tif", "link/{stem}0.tif", "replace the input raw/s10.tif"),
        ("other/s1.tif raw", "raw/{stem}_max.tif", "land in the input raw"),
        ("raw/*.tif", "out/{name}.tif", "{name}"),
    ],
)
def test_clashes_are_refused_before_starting(voxmill, tmp_path, inputs, output, expected):
    random_stack(Path("other/s1.tif"))
    Path("link").symlink_to("raw")
    before = sorted(tmp_path.rglob("*"))
    words = ("batch", *inputs.split(), "-o", output, "--overwrite")
    assert expected in voxmill.error(*words, status=2)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("words", "status"),
    [("! gausian 2", 2), ("--compress rar", 2), ("--axes q", 2), ("--devices cuda:99", 1)],
)
def test_fault_of_the_whole_batch_is_reported_once(voxmill, words, status):
    assert "s1" not in voxmill.error("batch", "raw/*.tif", *TO_OUT, *words.split(), status=status)
    assert not Path("out").exists()


def test_goes_on_past_bad_inputs(voxmill, device, stacks):
    broken = os.fsdecode(b"raw/a\xff.tif")
    Path(broken).write_bytes(Path("raw/s1.tif").read_bytes()[:300])
    random_stack(Path("raw/s5.tif"), (6, 7))
    words = ("batch", "raw/*.tif", "absent*.tif", *TO_OUT, "--report", "out.json")
    result = voxmill(*words, "--devices", device, status=1)
    assert_projected(stacks)

    failed = [broken, "raw/s5.tif", "absent*.tif"]
    *errors, summary = result.stderr.splitlines()
    assert sorted(line.split(": ")[1] for line in errors) == sorted(failed)
    assert summary == "voxmill: 3 of 6 inputs failed: " + ", ".join(failed)
    report = json.loads(Path("out.json").read_text("utf-8"))
    assert report["jobs"] == 6
    assert [failure["input"] for failure in report["failures"]] == ["raw/a\ufffd.tif", *failed[1:]]


def test_existing_output_fails_its_own_job(voxmill, stacks):
    voxmill("batch", "raw/s9.tif", *TO_OUT)
    assert "1 of 3 inputs failed" in voxmill("batch", "raw/*", *TO_OUT, status=1).stderr
    assert_projected(stacks)


def test_jobs_are_shared_among_workers(voxmill, device, stacks):
    stacks |= {f"t{n}": random_stack(Path(f"raw/t{n}.tif"), (16, 256, 256), n) for n in range(12)}
    one = device if device == "cpu" or ":" in device else f"{device}:0"
    result = voxmill("batch", "raw/*", *TO_OUT, "--devices", f"{one},{one}", "--report", "-")
    assert_projected(stacks)
    report = json.loads(result.stdout)
    assert [worker["name"] for worker in report["devices"]] == [one, one]
    assert sum(worker["jobs"] for worker in report["devices"]) == report["jobs"] == len(stacks)
    assert all(worker["tiles"] >= worker["jobs"] for worker in report["devices"])
    assert (report["passes"], report["warnings"], report["failures"]) == (1, [], [])


def test_workers_share_the_memory_cap(voxmill):
    words = ("batch", "raw/*.tif", *TO_OUT, "--explain")
    shared = voxmill(*words, "--devices", "cpu,cpu", "--memory", "64M", "--threads", 2).stdout
    alone = voxmill(*words, "--devices", "cpu", "--memory", "32M", "--threads", 1).stdout
    assert "32 MiB" in alone
    assert shared.splitlines()[1:] == alone.splitlines()[1:]


def test_explain_lists_the_jobs_in_natural_order(voxmill):
    plans = voxmill("batch", "raw/*.tif", *TO_OUT, "--explain", "--devices", "cpu,cpu").stdout
    assert plans.startswith("3 jobs on 2 workers: cpu, cpu\n")
    assert re.findall(r"^raw/(\w+).tif -> out/\1.tif$", plans, re.MULTILINE) == ["s1", "s9", "s10"]
    assert not Path("out").exists()


def test_warning_names_its_input(voxmill):
    gapped_series(Path("frames"))
    result = voxmill("batch", "raw/s1.tif", "frames", *TO_OUT, "--report", "-")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert warning.startswith("frames")
    assert result.stderr == f"voxmill: warning: {warning}\n"


def test_one_bar_that_gives_way_to_messages(voxmill):
    status, written = on_terminal(voxmill.words("batch", "raw/*.tif", "absent.tif", *TO_OUT))
    assert status == 1
    assert re.search(r"100% .* left, 4 of 4", written)
    error, summary = left_on_screen(written)
    assert error.startswith("voxmill: absent.tif: ")
    assert summary == "voxmill: 1 of 4 inputs failed: absent.tif"


def test_interrupt_stops_every_worker(voxmill):
    for name in "abc":
        sparse_stack(Path(f"{name}.tif"))
    words = voxmill.words("batch", "?.tif", *TO_OUT[:2], "--devices", "cpu,cpu", *SLOW_JOB)
    status, stderr = interrupt(words, Path("out"), signal.SIGINT, files=2)
    assert (status, stderr) == (130, "voxmill: interrupted, with 0 of 3 inputs done\n")
    assert names_in(Path("out")) == []
