"""What makes two runs the same job for --resume, and that its record stays as it is."""

import os
import shutil

import h5py
import nibabel
import numpy as np
import pytest

OTHER_INPUTS = "cannot resume: this output is of other inputs"
OTHER_PIPELINE = "cannot resume: this output is of another pipeline"
STACK = np.arange(4 * 6 * 8, dtype=np.uint16).reshape(4, 6, 8) + 1


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", STACK)


@pytest.fixture
def job(voxmill):
    class Job:
        def __init__(self, source, *words, out="out.npy"):
            self.out = out
            self.words = ("run", source, "-o", out, "--resume", "--devices", "cpu", *words)

        def finish(self):
            voxmill(*self.words)
            return self

        def assert_skipped(self):
            before = os.stat(self.out)
            self.finish()
            after = os.stat(self.out)
            assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

        def assert_refused(self, words=OTHER_INPUTS):
            result = voxmill(*self.words, status=None)
            assert result.returncode
            assert words in result.stderr

    return Job


def touch(path):
    os.utime(path, ns=(0, os.stat(path).st_mtime_ns + 10**9))


def mix(state, *numbers):
    for number in numbers:
        state = (state ^ number) * 0x9E3779B97F4A7C15 % 2**64
        state ^= state >> 29
    return state


def mix_texts(state, *texts):
    for text in texts:
        state = mix(state, *text.encode(), 256)
    return state


def test_the_record_is_that_of_every_release(job, tmp_path):
    """Outputs keep these hashes, so a change here needs a new version of the record."""
    os.utime("in.npy", ns=(0, 5 * 10**9 + 7))
    job("in.npy", "MEDIAN  border=WRAP size=3", "--compress", "deflate", out="out.h5").finish()

    names = mix_texts(1, str(tmp_path.resolve()), "in.npy", "")
    files = mix(names, mix(0, mix(1, os.path.getsize("in.npy"), 5, 7)))
    inputs = mix_texts(mix(1, files, ord("z"), 4, ord("y"), 6, ord("x"), 8), "uint16")
    pipeline = mix_texts(1, "median 3 border=wrap", "deflate", "")
    with h5py.File("out.h5") as file:
        record = file["data"].attrs["voxmill_job"]
    assert record == f"voxmill-job 1 pipeline={pipeline:016x} inputs={inputs:016x}"


def test_spelling_and_resources_do_not_count(job, tmp_path):
    job("in.npy", "median 3 border=wrap ! add 1").finish()
    (tmp_path / "steps.txt").write_text("# smooth\nmedian border=wrap size=3\nadd 1\n")
    job(tmp_path / "in.npy", "--pipeline", "steps.txt").assert_skipped()
    job(
        "./in.npy", "median 3 border=wrap ! add 1", "--memory", "8M", "--threads", 1
    ).assert_skipped()
    (tmp_path / "steps.txt").write_text("median 3 border=wrap\nadd 2\n")
    job("in.npy", "--pipeline", "steps.txt").assert_refused(OTHER_PIPELINE)


def test_the_names_of_the_axes_count(job):
    job("in.npy").finish()
    job("in.npy", "--axes", "tyx").assert_refused()


@pytest.mark.parametrize(
    "other", ["uint16be:3,6,8", "int16:3,6,8", "uint16:3,8,6", "uint16:3,6,8:2"]
)
def test_the_description_of_bare_voxels_counts(job, other):
    STACK.tofile("in.raw")
    job("in.raw", "--raw", "uint16:3,6,8").finish().assert_skipped()
    job("in.raw", "--raw", other).assert_refused()


def test_the_order_of_a_list_counts(job, tmp_path):
    for z in range(3):
        np.save(f"f{z}.npy", STACK[z])
    listing = tmp_path / "list.txt"
    listing.write_text("f0.npy\nf1.npy\nf2.npy\n")
    first = job("@list.txt").finish()
    os.utime(listing, (1, 1))
    first.assert_skipped()
    written = listing.stat().st_mtime_ns
    listing.write_text("f0.npy\nf2.npy\nf1.npy\n")
    os.utime(listing, ns=(0, written))
    first.assert_refused()


@pytest.mark.parametrize(
    ("step", "changed"),
    [
        ("divide f0.npy", "f0.npy"),
        ("match table.csv result=index", "table.csv"),
        ("flatfield @list.txt", "f1.npy"),
        ("flatfield scan.h5", "scan.h5"),
    ],
)
def test_a_file_that_a_step_reads_counts(job, tmp_path, step, changed):
    for z in range(2):
        np.save(f"f{z}.npy", STACK[z])
    (tmp_path / "list.txt").write_text("f0.npy\nf1.npy\n")
    (tmp_path / "table.csv").write_text("1,2,3,4\n4,3,2,2\n")
    with h5py.File("scan.h5", "w") as file:
        file["exchange/data"] = STACK
        file["exchange/data_white"] = STACK[:2] + 100
    first = job("in.npy", step).finish()
    first.assert_skipped()
    touch(changed)
    first.assert_refused()


def test_a_sidecar_counts(job, tmp_path):
    nibabel.save(nibabel.Nifti1Image(STACK, np.eye(4)), "in.nii")
    first = job("in.nii").finish()
    (tmp_path / "in.json").write_text('{"EchoTime": 0.01}')
    first.assert_refused()


@pytest.mark.parametrize("linked", [None, "0/0/0/0", "0/0"])
def test_a_chunk_of_a_store_counts(voxmill, job, tmp_path, linked):
    voxmill("run", "in.npy", "-o", "in.zarr", "--format-version", 2)
    if linked:
        shutil.move(tmp_path / "in.zarr" / linked, "elsewhere")
        (tmp_path / "in.zarr" / linked).symlink_to(tmp_path / "elsewhere")
    first = job("in.zarr").finish()
    first.assert_skipped()
    touch("in.zarr/0/0/0/0")
    first.assert_refused()


def test_explaining_a_resumed_job_asks_for_no_overwrite(voxmill, job):
    words = job("in.npy").finish().words
    assert "--overwrite" not in voxmill(*words, "--explain").stdout
    afresh = [word for word in words if word != "--resume"]
    assert "needs --overwrite" in voxmill(*afresh, "--explain").stdout


def test_python_resumes_only_from_files_to_files(job):
    package = pytest.importorskip("voxmill")
    for out in None, np.empty(STACK.shape, STACK.dtype):
        with pytest.raises(ValueError, match="resume is for files"):
            package.run("in.npy", "median 3", out, resume=True)
    with pytest.raises(ValueError, match="inputs are all files"):
        package.run(STACK, "median 3", "out.npy", resume=True)

    package.median("in.npy", 3, out="out.npy", resume=True, devices="cpu")
    job("in.npy", "median 3").assert_skipped()
    with pytest.raises(FileExistsError, match="another pipeline"):
        package.median("in.npy", 5, out="out.npy", resume=True)
