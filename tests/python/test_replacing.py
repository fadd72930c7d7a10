"""What replacing or adding to an output keeps, what reaches the disk, and what outputs record."""

import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest

from command_helpers import (
    SLOW_JOB,
    await_condition,
    file_size_limit,
    files_of,
    names_in,
    sparse_stack,
)

STACK = np.arange(4 * 6 * 8, dtype=np.uint16).reshape(4, 6, 8) + 1
OUTPUTS = ["a.tif", "a.nii", "a.h5", "a.zarr", "f{z}.npy", "{z}/f.npy", "a.csv stats"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", STACK)
    nibabel.save(nibabel.Nifti1Image(STACK.T, np.eye(4)), "scan.nii")
    Path("scan.json").write_text('{"EchoTime": 0.01}')
    older = os.umask(0o022)
    yield
    os.umask(older)


def job_for(output, *steps):
    name, *last = output.split()
    words = " ! ".join([*steps, *last]).split()
    return "run", "scan.nii", "-o", f"out/{name}", "--overwrite", *words


def mode_of(path):
    return os.stat(path).st_mode & 0o7777


def set_attribute(path, key, value):
    try:
        os.setxattr(path, key, value)
    except OSError:
        pytest.skip(f"the file system cannot hold {key}")


def older_file(path="all.h5"):
    with h5py.File(path, "w") as file:
        file["raw"] = STACK
    return Path(path)


def datasets_of(path):
    with h5py.File(path) as file:
        return {name: file[name][()].tolist() for name in file}


@pytest.fixture
def traced(voxmill):
    """Runs a job under strace, and returns its status and its calls."""
    if not shutil.which("strace") or subprocess.run(["strace", "-o/dev/null", "true"]).returncode:
        pytest.skip("strace is missing, or may not trace")

    def run(job, *options):
        words = ["strace", "-fyo", "log", "-e", "trace=/^(fsync|syncfs|rename.*)$", *options]
        quiet = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run([*words, *voxmill.words(*job)], capture_output=True, env=quiet)
        return done.returncode, Path("log").read_text()

    return run


@pytest.mark.parametrize("output", [*OUTPUTS, "a.h5::/more"])
def test_a_failed_sync_leaves_the_older_output(voxmill, traced, output):
    voxmill(*job_for(output.replace("more", "raw")))
    before = files_of(Path("out"))
    for number in range(1, 99):
        failure = f"inject=fsync:error=EIO:when={number}"
        status, calls = traced(job_for(output, "add 1"), "-e", failure)
        if "EIO" not in calls:
            break
        found = files_of(Path("out"))
        assert status == 1
        assert {name: found[name] for name in found if ".partial/" not in name} == before
    assert (status, number > 2) == (0, True)


@pytest.mark.parametrize("output", ["a.zarr", "f{z}.npy"])
def test_many_files_are_synced_at_once_before_they_are_named(traced, output):
    np.save("long.npy", np.ones((40, 256, 256), "u1"))
    status, calls = traced(("run", "long.npy", "-o", output))
    assert status == 0
    assert re.fullmatch(
        "syncfs (rename )+(fsync )+",
        " ".join([*re.findall(r"(syncfs|fsync|rename)\w*\(", calls), ""]),
    )


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_replacement_keeps_the_modes(voxmill, output, mode):
    voxmill(*job_for(output))
    Path("scan.json").write_text('{"EchoTime": 0.02}')
    for path in Path("out").rglob("*"):
        path.chmod(0o2750 if path.is_dir() else mode)
    if output == "a.h5" and not os.access("out/a.h5", os.W_OK):
        pytest.skip("a read-only HDF5 file is not written to")
    before = {path: mode_of(path) for path in Path("out").rglob("*")}
    voxmill(*job_for(output, "add 1"))
    assert {path: mode_of(path) for path in Path("out").rglob("*")} == before


def test_a_longer_series_is_as_private_as_the_older(voxmill):
    voxmill(*job_for("f{z}.npy", "crop z=:2"))
    Path("out/f0.npy").chmod(0o600)
    Path("out/f1.npy").chmod(0o640)
    voxmill(*job_for("f{z}.npy"))
    assert [mode_of(f"out/f{z}.npy") for z in range(4)] == [0o600, 0o640, 0o600, 0o600]


def test_a_replacement_keeps_the_access_control_list(voxmill):
    voxmill(*job_for("a.tif"))
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    set_attribute("out/a.tif", "system.posix_acl_access", acl)
    voxmill(*job_for("a.tif"))
    assert os.getxattr("out/a.tif", "system.posix_acl_access") == acl


@pytest.mark.parametrize("output", ["a.tif", "a.zarr", "f{z}.npy"])
def test_a_replacement_is_private_while_it_grows(voxmill, output):
    voxmill(*job_for(output))
    sparse_stack(Path("large.tif"))
    slow = (*SLOW_JOB[:-1], SLOW_JOB[-1].replace("project max", "bin 8,8,8"))
    with subprocess.Popen(voxmill.words("run", "large.tif", *job_for(output)[2:], *slow)) as job:
        try:
            begun = ("*.voxmill-partial", "*.partial/.voxmill-job")
            await_condition(lambda: any(any(Path("out").glob(name)) for name in begun), job)
            assert [mode_of(path) & 0o77 for path in Path("out").glob("*partial")] == [0]
        finally:
            job.kill()


def test_a_file_that_is_added_to_keeps_its_links_and_attributes(voxmill):
    Path("far").mkdir()
    path = older_file("far/all.h5")
    path.chmod(0o640)
    owner = (4321, 8765) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(path, *owner)
    set_attribute(path, "user.sample", b"liver")
    Path("link.h5").symlink_to(path)
    os.link(path, "backup.h5")
    voxmill("run", "in.npy", "-o", "link.h5::/new", "add 1")
    assert datasets_of(path) == {"raw": STACK.tolist(), "new": (STACK + 1).tolist()}
    assert datasets_of("backup.h5") == {"raw": STACK.tolist()}
    assert Path("link.h5").is_symlink()
    assert (mode_of(path), path.stat().st_uid, path.stat().st_gid) == (0o640, *owner)
    assert os.getxattr(path, "user.sample") == b"liver"
    assert names_in(Path("far")) == ["all.h5"]


@pytest.mark.parametrize("exists", [False, True])
def test_jobs_that_add_to_one_file_at_once_lose_nothing(voxmill, exists):
    wanted = datasets_of(older_file()) if exists else {}
    jobs = [voxmill.words("run", "in.npy", "-o", f"all.h5::/{n}", "add", n) for n in range(8)]
    assert [job.wait(timeout=120) for job in list(map(subprocess.Popen, jobs))] == [0] * 8
    assert datasets_of("all.h5") == wanted | {str(n): (STACK + n).tolist() for n in range(8)}


def test_the_workers_of_a_batch_add_to_one_file(voxmill):
    for n in range(6):
        np.save(f"s{n}.npy", STACK + n)
    voxmill("batch", "s?.npy", "-o", "all.h5::/{stem}", "--devices", "cpu,cpu,cpu")
    assert datasets_of("all.h5") == {f"s{n}": (STACK + n).tolist() for n in range(6)}


def test_a_file_without_room_to_grow_is_refused_before_the_work(voxmill):
    with h5py.File("all.h5", "w") as file:
        file["raw"] = np.ones(2**22, "u1")
    sparse_stack(Path("large.tif"))
    job = ("run", "large.tif", "-o", "all.h5::/max", *SLOW_JOB)
    assert "all.h5" in voxmill.error(*job, status=1, preexec_fn=file_size_limit(5 * 2**20))


def test_a_report_replaces_only_a_report(voxmill):
    job = (*job_for("a.npy"), "--report")
    for text in '{"seconds": 3, "passes": 1}', "notes", "[1]":
        Path("other.json").write_text(text)
        assert "no report" in voxmill.error(*job, "other.json", status=2)
        assert Path("other.json").read_text() == text
    assert not Path("out").exists()

    Path("report.json").touch(0o640)
    Path("link.json").symlink_to("report.json")
    for name, steps, passes in ("report.json", "add 1", 1), ("link.json", "normalize", 2):
        voxmill(*job, name, steps)
        assert json.loads(Path("report.json").read_text())["passes"] == passes
        assert mode_of("report.json") == 0o640


def test_a_report_spares_the_sidecar_and_a_log(voxmill):
    assert "no report" in voxmill.error(*job_for("a.nii"), "--report", "out/a.json", status=1)
    assert json.loads(Path("out/a.json").read_text())["EchoTime"] == 0.01
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        voxmill(*job_for("a.npy"), "--report", "/dev/stdout", stdout=log)
    assert Path("log").read_text().startswith('earlier\n{\n  "seconds"')


@pytest.mark.parametrize(
    ("operand", "stored"),
    [
        ("{}/Doe/masks/m0.npy", "m0.npy"),
        ("Doe/masks/", "masks"),
        ("Doe/masks/m*.npy", "m*.npy"),
        ("@Doe/list.txt", "@list.txt"),
        ("Doe/m.h5::/mask", "m.h5::/mask"),
        ("Doe/m.h5::/Doe/mask", "m.h5::.../mask"),
        ("Doe::Jane/m0.npy", "m0.npy"),
    ],
)
def test_an_operand_is_stored_by_its_base_name(voxmill, tmp_path, operand, stored):
    for folder in "Doe/masks", "Doe::Jane":
        Path(folder).mkdir(parents=True)
        np.save(f"{folder}/m0.npy", STACK[0])
    Path("Doe/list.txt").write_text("masks/m0.npy\n")
    with h5py.File("Doe/m.h5", "w") as file:
        file["mask"] = file["Doe/mask"] = STACK[0]
    voxmill("run", "in.npy", "-o", "out.h5", "multiply", operand.format(tmp_path), "!", "add", 0.5)
    with h5py.File("out.h5") as file:
        assert file["data"].attrs["voxmill_pipeline"] == f"multiply {stored} ! add 0.5"


@pytest.mark.parametrize(
    "output",
    [
        *OUTPUTS,
        "a.ome.tif",
        "a.mrc",
        "a.png project max ! convert uint8",
        "a.h5 stats",
        "a.svg histogram",
    ],
)
def test_no_output_names_a_folder(voxmill, output):
    Path("Doe_Jane").mkdir()
    source = shutil.copy("in.npy", "Doe_Jane")
    name, *last = output.replace(" ", " ! ", 1).split()
    voxmill("run", source, "-o", f"out/{name}", "multiply", source, *last)
    assert not any(b"Doe_Jane" in content for content in files_of(Path("out")).values())


def test_operands_of_one_base_name_make_different_jobs(voxmill):
    for folder in "ab":
        Path(folder).mkdir()
        shutil.copy2("in.npy", folder)
    job = ("run", "in.npy", "-o", "out.tif", "--resume", "add")
    voxmill(*job, "a/in.npy")
    assert "another pipeline" in voxmill.error(*job, "b/in.npy", status=1)
