"""--resume after a kill, and devices that fail under the command."""

import fcntl
import functools
import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pyramid_helpers import zarr_levels

from command_helpers import (
    GEOMETRY_JOBS,
    await_condition,
    files_of,
    finished_files,
    names_in,
    random_stack,
    with_broken_opencl,
)

STEPS = ("--memory", "4M", "--threads", 1, "median", "3,3,3", "!", "gaussian", "1,4,4")
FRAMES = 240
PARTIALS = {"out.zarr": "out.zarr.partial", "{z:03}.tif": "{z_03}.tif.partial"}
each_output = pytest.mark.parametrize("output", PARTIALS)


@pytest.fixture(autouse=True)
def stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return random_stack(tmp_path / "in.tif", (FRAMES, 200, 180))


def run(voxmill, *words, **options):
    return json.loads(voxmill(*words, "--report", "-", **options).stdout)


def tiles(report):
    return sum(device["tiles"] for device in report["devices"])


def stop_when(words, condition, number=signal.SIGKILL):
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        await_condition(condition, process)
        # A job looks for signals a few times a second, and a short one could end before it does.
        process.send_signal(signal.SIGSTOP)
        process.send_signal(number)
        time.sleep(0.3)
        process.send_signal(signal.SIGCONT)
        return process.communicate(timeout=120)[1]


def begin(voxmill, output, number=signal.SIGKILL):
    """Leaves a job with at least a quarter of its files, and returns its words and its folder."""
    job, partial = ("run", "in.tif", "-o", f"cut/{output}", *STEPS), Path("cut", PARTIALS[output])
    stderr = stop_when(voxmill.words(*job), lambda: finished_files(partial) > FRAMES // 4, number)
    # Under this cap the median is stored, and that store is kept too.
    (stores,) = Path("cut").glob("voxmill-stores-*.partial")
    assert names_in(Path("cut")) == sorted([partial.name, stores.name])
    assert number == signal.SIGKILL or f"kept in {partial}: add --resume" in stderr
    return job, partial


@each_output
def test_twenty_kills_at_random_moments_change_no_bit(voxmill, output):
    started = time.monotonic()
    voxmill("run", "in.tif", "-o", f"whole/{output}", *STEPS)
    seconds, whole = time.monotonic() - started, files_of(Path("whole"))
    dice, kills, jobs = random.Random(output), 0, 0
    while kills < 20:
        jobs += 1
        folder = Path(f"cut{jobs}")
        job = ["run", "in.tif", "-o", folder / output, "--resume", *STEPS]
        while True:
            # The tiles need not be those of the run before.
            job[job.index("--memory") + 1] = dice.choice(["2M", "4M", "9M"])
            with subprocess.Popen(voxmill.words(*job)) as process:
                time.sleep(dice.uniform(0, seconds * (0.6 + kills / 40)))
                process.kill()
            if process.returncode == 0:
                break
            assert process.returncode == -signal.SIGKILL
            kills += 1
            name = folder / output.replace("{z:03}", "*")
            if voxmill("info", name, status=None).returncode == 0:
                assert whole.items() <= files_of(folder).items()
        assert files_of(folder) == whole


def test_kills_change_no_bit_of_a_sharded_pyramid(voxmill):
    options = ("--format-version", 3, "--levels", 4, "--chunks", "1,64,64", "--resume", *STEPS[:4])
    job, partial = ("run", "in.tif", *options, "-o"), Path("cut/a.zarr.partial")
    voxmill(*job, "whole/a.zarr", "median 3,3,3")
    for files in 3, 12, 24:
        words = voxmill.words(*job, "cut/a.zarr", "median 3,3,3")
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and finished_files(partial) < files:
                time.sleep(0.001)
            process.kill()
    voxmill(*job, "cut/a.zarr", "median 3,3,3")
    assert files_of(Path("cut/a.zarr")) == files_of(Path("whole/a.zarr"))


@pytest.mark.parametrize(
    "steps", ["gaussian 2,2,2 ! threshold otsu ! split 1,1,1 ! size-filter min=9", *GEOMETRY_JOBS]
)
def test_kills_change_no_bit_of_jobs_of_many_passes(voxmill, steps):
    steps = f"crop z=0:60 ! {steps}"
    job = ("run", "in.tif", "--memory", "6M", "--resume", "-o")
    started = time.monotonic()
    voxmill(*job, "whole/a.zarr", steps)
    seconds = time.monotonic() - started
    for tenths in (3, 5, 7, 9):
        with subprocess.Popen(voxmill.words(*job, f"{tenths}/a.zarr", steps)) as process:
            time.sleep(seconds * tenths / 10)
            process.kill()
        voxmill(*job, f"{tenths}/a.zarr", steps)
        assert files_of(Path(f"{tenths}/a.zarr")) == files_of(Path("whole/a.zarr"))
    assert not list(Path().rglob("*.partial"))


@each_output
@pytest.mark.parametrize(
    ("number", "options"), [(signal.SIGKILL, ()), (signal.SIGTERM, ("--resume", "--overwrite"))]
)
def test_only_the_unfinished_part_is_redone(voxmill, output, number, options):
    whole = run(voxmill, "run", "in.tif", "-o", f"whole/{output}", *STEPS)
    job, partial = begin(voxmill, output, number)
    assert "unfinished" in voxmill.error("info", partial, status=1)
    left = 1 - finished_files(partial) / FRAMES
    assert tiles(run(voxmill, *job, *options)) <= (left + 0.15) * tiles(whole)
    assert files_of(Path("cut")) == files_of(Path("whole"))

    again = voxmill(*job, "--resume", "--report", "-")
    assert json.loads(again.stdout)["skipped"] == 1
    assert "finished already" in again.stderr


@each_output
def test_files_that_a_crash_has_damaged_are_made_again(voxmill, output):
    voxmill("run", "in.tif", "-o", f"whole/{output}", *STEPS)
    _, partial = begin(voxmill, output)
    files = [path for path in partial.rglob("*") if path.is_file() and path.name[0] != "."]
    lost, cut, zeroed = sorted(files, key=lambda path: path.stat().st_mtime_ns)[:3]
    lost.unlink()
    os.truncate(cut, 100)
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    with (partial / ".voxmill-done-0").open("ab") as journal:
        journal.write(bytes(21))
    voxmill("run", "in.tif", "-o", Path("cut", output).absolute(), *STEPS, "--resume")
    assert files_of(Path("cut")) == files_of(Path("whole"))


@each_output
def test_the_state_of_another_job_is_refused_and_kept(voxmill, output):
    job, partial = begin(voxmill, output)
    kept = files_of(partial)
    for options in (), ("--resume",), ("--resume", "--overwrite"):
        assert "another pipeline" in voxmill.error(*job, "!", "add", 1, *options, status=1)
    random_stack(Path("in.tif"), (FRAMES, 200, 180), seed=1)
    assert "other inputs" in voxmill.error(*job, "--resume", status=1)
    record = partial / ".voxmill-job"
    record.write_text(record.read_text().replace("voxmill-job 1", "voxmill-job 99"))
    assert "does not know" in voxmill.error(*job, "--resume", status=1)
    assert files_of(partial) | {record.name: kept[record.name]} == kept

    assert "discarded" in voxmill(*job, "--overwrite").stderr
    voxmill("run", "in.tif", "-o", f"whole/{output}", *STEPS)
    assert files_of(Path("cut")) == files_of(Path("whole"))


@each_output
def test_a_job_from_an_array_keeps_the_work_of_another(voxmill, stack, output):
    package = pytest.importorskip("voxmill")
    _, partial = begin(voxmill, output)
    kept = files_of(partial)
    with pytest.raises(FileExistsError, match="overwrite"):
        package.run(stack[:2], out=f"cut/{output}")
    assert files_of(partial) == kept
    with pytest.warns(package.VoxmillWarning, match="discarded"):
        package.run(stack[:2], out=f"cut/{output}", overwrite=True)
    np.testing.assert_array_equal(package.open("cut/" + output.replace("{z:03}", "*")), stack[:2])


def drop_sizes(carrier):
    """Leaves the receipt as release 0.1.0 wrote it."""
    try:
        receipt = os.getxattr(carrier, "user.voxmill")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    os.setxattr(carrier, "user.voxmill", re.sub(rb" sizes=\w+", b"", receipt))


@pytest.mark.parametrize("has_sizes", [True, False])
@pytest.mark.parametrize("length", [None, 0, 0.9])
@pytest.mark.parametrize(
    ("output", "carrier", "damaged"),
    [
        ("a.zarr", "a.zarr/.zgroup", "a.zarr/0/2/0/0"),
        ("a.zarr --compress zstd --format-version 3", "a.zarr/zarr.json", "a.zarr/0/c/0/0/0"),
        ("a.zarr --compress none", "a.zarr/.zgroup", "a.zarr/0/.zarray"),
        ("f{z}.tif", "f0.tif", "f2.tif"),
        ("f{z}.png", "f0.png", "f1.png"),
        ("f{z}.h5::/g/frame", "f0.h5", "f1.h5"),
    ],
)
def test_a_finished_output_that_has_been_damaged(
    voxmill, output, carrier, damaged, length, has_sizes
):
    job = ("run", "in.tif", "-o", *f"out/{output}".split(), "--resume", "crop z=:3")
    voxmill(*job)
    path = Path("out", damaged)
    size = path.stat().st_size
    if not has_sizes:
        drop_sizes(Path("out", carrier))
    assert run(voxmill, *job)["skipped"] == 1
    if not has_sizes:
        drop_sizes(Path("out", carrier))
    if length is None:
        path.unlink()
    else:
        os.truncate(path, int(size * length))
    assert "missing or have changed size" in voxmill.error(*job, status=1)
    if path.suffix == ".h5":
        path.unlink(missing_ok=True)  # It may hold other data, so it is never replaced unread.
    assert run(voxmill, *job, "--overwrite")["skipped"] == 0
    assert path.stat().st_size == size
    assert run(voxmill, *job)["skipped"] == 1


def test_labels_do_not_make_a_finished_store_another(voxmill):
    job = ("run", "in.tif", "-o", "a.zarr", "--resume", "crop z=:3")
    voxmill(*job)
    voxmill("run", "in.tif", "-o", "a.zarr/labels/cells.zarr", "crop z=:3")
    attributes = Path("a.zarr/.zattrs")
    attributes.write_text(json.dumps(json.loads(attributes.read_text()) | {"note": "good"}))
    assert run(voxmill, *job)["skipped"] == 1


def test_found_limits_are_those_of_the_whole_image(voxmill):
    steps = (*STEPS, "!", "rescale", "uint8", "percentiles=1,99")
    voxmill("run", "in.tif", "-o", "whole/out.zarr", *steps)
    job = ("run", "in.tif", "-o", "cut/out.zarr", "--resume", *steps)
    stop_when(voxmill.words(*job), lambda: finished_files(Path("cut/out.zarr.partial")) > 10)
    voxmill(*job)
    assert files_of(Path("cut/out.zarr")) == files_of(Path("whole/out.zarr"))


@pytest.mark.parametrize(("name", "last"), [("{stem}.tif", ""), ("{stem}.csv", "! stats")])
def test_a_killed_batch_skips_its_finished_inputs(voxmill, name, last):
    for n in range(12):
        random_stack(Path(f"in/{n:02}.tif"), (30, 200, 180), n)
    steps = (*STEPS, *last.split())
    voxmill("batch", "in/*.tif", "-o", f"whole/{name}", *steps)
    job = ("batch", "in/*.tif", "-o", f"cut/{name}", *steps)
    stop_when(voxmill.words(*job), Path("cut", name.format(stem="03")).exists)
    finished = {path: path.stat().st_mtime_ns for path in Path("cut").glob(name.format(stem="??"))}
    report = run(voxmill, *job, "--resume")
    assert report["skipped"] == len(finished) < 12
    assert report["devices"][0]["jobs"] == 12 - len(finished)
    assert all(path.stat().st_mtime_ns == before for path, before in finished.items())
    assert files_of(Path("cut")) == files_of(Path("whole"))

    os.utime("in/05.tif", (1, 1))
    refusal = voxmill(*job, "--resume", status=1).stderr
    assert "other inputs" in refusal
    assert "stopped at an output of another job, with 5 of 12" in refusal
    assert run(voxmill, *job, "--resume", "--overwrite")["skipped"] == 11


def test_a_file_of_unknown_origin_is_not_taken_for_finished(voxmill):
    random_stack(Path("out.tif"))
    assert "already exists" in voxmill.error("run", "in.tif", "-o", "out.tif", "--resume", status=1)


def test_the_other_devices_do_the_work_of_one_that_fails(voxmill, stack, pocl, tmp_path):
    broken = with_broken_opencl(tmp_path / "cache")
    job = ("run", "in.tif", "-o", "out.tif", "add 1", "--devices")
    assert "opencl:0" in voxmill(*job, "opencl", status=1, env=broken).stderr
    assert not Path("out.tif").exists()
    report = run(voxmill, *job, "opencl,cpu", env=broken)
    assert [device["tiles"] > 0 for device in report["devices"]] == [False, True]
    assert "the other devices did the work of opencl:0" in report["warnings"][0]
    np.testing.assert_array_equal(tifffile.imread("out.tif"), stack + 1)


def test_a_batch_outlives_a_device(voxmill, pocl, tmp_path):
    stacks = [random_stack(Path(f"in/{n}.tif"), seed=n) for n in range(4)]
    job = ("batch", "in/*.tif", "-o", "out/{stem}.tif", "add 1", "--devices", "opencl,cpu")
    report = run(voxmill, *job, env=with_broken_opencl(tmp_path / "cache"))
    assert [device["jobs"] for device in report["devices"]] == [0, 4]
    assert len(report["warnings"]) == 1
    for n, voxels in enumerate(stacks):
        np.testing.assert_array_equal(tifffile.imread(f"out/{n}.tif"), voxels + 1)


@each_output
def test_nothing_made_from_a_changed_input_is_kept(voxmill, output):
    voxmill("run", "in.tif", "-o", f"whole/{output}", *STEPS)
    shutil.copy2("in.tif", "backup.tif")
    job = ("run", "in.tif", "-o", f"cut/{output}", "--resume", *STEPS)
    with subprocess.Popen(voxmill.words(*job), stderr=subprocess.PIPE, text=True) as process:
        await_condition(lambda: finished_files(Path("cut", PARTIALS[output])), process)
        process.send_signal(signal.SIGSTOP)
        tifffile.memmap("in.tif")[FRAMES // 2 :] = 0
        os.utime("in.tif", (1, 1))
        process.send_signal(signal.SIGCONT)
        assert "in.tif: the file changed" in process.communicate(timeout=120)[1]
    shutil.copy2("backup.tif", "in.tif")
    voxmill(*job)
    assert files_of(Path("cut")) == files_of(Path("whole"))


def test_a_store_that_has_lost_a_chunk_gets_no_name(voxmill):
    voxmill("run", "in.tif", "-o", "whole/out.zarr", *STEPS)
    job = ("run", "in.tif", "-o", "cut/out.zarr", "--resume", *STEPS)
    with subprocess.Popen(voxmill.words(*job), stderr=subprocess.PIPE, text=True) as process:
        await_condition(Path("cut/out.zarr.partial/0/9").exists, process)
        Path("cut/out.zarr.partial/0/0/0/0").unlink()
        assert "0/0/0/0: has been removed" in process.communicate(timeout=120)[1]
    assert not Path("cut/out.zarr").exists()
    voxmill(*job)
    assert files_of(Path("cut")) == files_of(Path("whole"))


def test_a_batch_beside_its_inputs_can_be_resumed(voxmill):
    for n in range(3):
        random_stack(Path(f"raw/{n}.tif"), seed=n)
    job = ("batch", "raw/*.tif", "-o", "raw/{stem}_m.tif", "--resume", "median 3")
    voxmill(*job)
    Path("raw/1_m.tif").unlink()
    report = run(voxmill, *job)
    assert (report["jobs"], report["skipped"]) == (3, 2)
    assert "would replace the input" in voxmill.error(*job, "--overwrite", status=2)


def test_what_a_killed_job_began_for_one_dataset_goes(voxmill):
    jobs = [("run", "in.tif", "-o", f"cut/all.h5::/{name}", *STEPS) for name in "ab"]

    # Not just any file: a job first tries the folder with one that is gone at once.
    def begun():
        return len([*Path("cut").glob("all.h5.*.voxmill-partial")])

    with subprocess.Popen(voxmill.words(*jobs[0])) as first:
        await_condition(begun, first)
        first.send_signal(signal.SIGSTOP)
        stop_when(voxmill.words(*jobs[1]), lambda: begun() == 2)
        first.kill()
    for job in jobs:
        voxmill(*job)
    assert names_in(Path("cut")) == ["all.h5"]


def test_a_job_waits_for_one_that_is_adding_to_the_same_file(voxmill):
    voxmill("run", "in.tif", "-o", "all.h5::/a", "project max")
    sign = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, 2**63 - 2, 1, 0)
    with Path("all.h5").open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        fcntl.fcntl(held, fcntl.F_OFD_SETLK, sign)
        process = subprocess.Popen(voxmill.words("run", "in.tif", "-o", "all.h5::/b", "bin 9"))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=3.5)
    assert process.wait(timeout=120) == 0


def test_an_image_that_has_lost_its_sidecar_is_not_finished(voxmill, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 3, 4), "u2"))
    voxmill("run", "a.npy", "-o", "in.nii", cwd=tmp_path)
    (tmp_path / "in.json").write_text('{"EchoTime": 0.01}')
    job = ("run", "in.nii", "-o", "out.nii", "--resume", "add 1")
    voxmill(*job, cwd=tmp_path)
    (tmp_path / "out.json").unlink()
    assert "--overwrite" in voxmill.error(*job, status=1, cwd=tmp_path)
    voxmill(*job, "--overwrite", cwd=tmp_path)
    assert "EchoTime" in (tmp_path / "out.json").read_text()


def checksum_of(data, start):
    """As every release takes it, for a file of one block."""

    def mix(state, number):
        state = (state ^ number) * 0x9E3779B97F4A7C15 % 2**64
        return state ^ state >> 29

    whole = len(data) // 64 * 64
    lanes = list(range(1, 9))
    for at, word in enumerate(struct.unpack(f"<{whole // 8}Q", data[:whole])):
        lanes[at % 8] = mix(lanes[at % 8], word)
    return functools.reduce(mix, [*lanes, *data[whole:], len(data)], start)


@pytest.mark.parametrize(("step", "is_corrected"), [("add 1", False), ("normalize", True)])
def test_a_file_of_the_first_release_is_kept_unless_a_step_was_corrected(
    voxmill, step, is_corrected
):
    job = ("run", "in.tif", "-o", "out.zarr", *STEPS, "!", *step.split(), "!", "convert", "uint16")
    partial = Path("out.zarr.partial")
    stop_when(voxmill.words(*job), lambda: finished_files(partial) > 0)
    journal = partial / ".voxmill-done-0"
    (number,) = struct.unpack_from("<Q", journal.read_bytes())
    older = b"what release 0.1.0 computed" * 9
    Path(partial, f"0/{number}/0/0").write_bytes(older)
    journal.write_bytes(struct.pack("<2Q", number, checksum_of(older, 1)))
    voxmill(*job)
    assert (Path(f"out.zarr/0/{number}/0/0").read_bytes() != older) == is_corrected


@pytest.mark.parametrize("version", [2, 3])
def test_a_store_of_the_first_release_keeps_its_layout(voxmill, version):
    """That release wrote one level, and no shards."""
    voxels = random_stack(Path("wide.tif"), (4, 64, 600))
    options = ("--compress", "none", "--format-version", version, "--resume")
    job = ("run", "wide.tif", "-o", "a.ome.zarr", *options)
    store, partial = Path("a.ome.zarr"), Path("a.ome.zarr.partial")
    carrier = store / (".zgroup" if version == 2 else "zarr.json")
    voxmill(*job)
    assert (store / "1").exists()
    drop_sizes(carrier)
    record = os.getxattr(carrier, "user.voxmill").decode().split(" output=")[0]
    shutil.rmtree(store)

    chunk = "0/{}/0/0" if version == 2 else "0/c/{}/0/0"
    voxels[1] = 7  # This frame shows whether it is kept.
    (partial / chunk.format(1)).parent.mkdir(parents=True)
    (partial / chunk.format(1)).write_bytes(voxels[1].tobytes())
    (partial / ".voxmill-job").write_text(f"{record} encoding=zarr{version}-none unit=1x64x600\n")
    entry = struct.pack("<2Q", 1, checksum_of(voxels[1].tobytes(), 1))
    (partial / ".voxmill-done-0").write_bytes(entry)
    voxmill(*job)
    (level,) = zarr_levels(store)
    np.testing.assert_array_equal(level, voxels)

    assert run(voxmill, *job)["skipped"] == 1
    drop_sizes(carrier)
    assert run(voxmill, *job)["skipped"] == 1
    drop_sizes(carrier)
    (store / chunk.format(3)).unlink()
    assert "missing or have changed size" in voxmill.error(*job, status=1)
