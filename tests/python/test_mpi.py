"""voxmill-mpi: the same bits as one process, and no hang whichever rank fails."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from test_scans import nxtomo

from command_helpers import (
    GEOMETRY_JOBS,
    SLOW_JOB,
    await_condition,
    files_of,
    finished_files,
    names_in,
    random_stack,
    save,
    sparse_stack,
    with_broken_opencl,
)
from scan_phantom import CHAIN as SCAN_CHAIN
from scan_phantom import save_half_acquisition

CHAIN = "median 3 ! gaussian 1.5,1,1 ! subtract-background 2,3,3"
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    # These spare the tests a search for networks, and a pause after each failure.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


class Launcher:
    def __init__(self, program):
        self.program = str(program)

    def words(self, *ranks):
        """Each rank is its arguments, or a shell command to run first and then its arguments."""
        words = ["mpirun"]
        for rank in ranks:
            first, arguments = rank if isinstance(rank, tuple) else (":", rank)
            shell = ["sh", "-c", f'{first}; exec "$0" "$@"']
            words += ["-n", "1", *shell, self.program, *map(str, arguments), ":"]
        return words[:-1]

    def start(self, *ranks, env=os.environ):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(self.words(*ranks), text=True, env={**env, **OPEN_MPI}, **pipes)

    def finish(self, process):
        """Returns the exit status, the standard output and voxmill's own messages."""
        with process:
            try:
                stdout, stderr = process.communicate(timeout=120)
            finally:
                process.terminate()
        assert "MPI_ABORT" not in stderr
        messages = [line for line in stderr.splitlines() if line.startswith("voxmill: ")]
        return process.returncode, stdout, messages

    def report(self, *ranks, **options):
        ranks = [
            (rank[0], [*rank[1], "--report", "-"])
            if isinstance(rank, tuple)
            else [*rank, "--report", "-"]
            for rank in ranks
        ]
        status, stdout, messages = self.finish(self.start(*ranks, **options))
        assert status == 0, messages
        return json.loads(stdout)

    def error(self, *ranks, **options):
        status, _, messages = self.finish(self.start(*ranks, **options))
        assert status in (1, 2)
        assert len(messages) == 1, messages
        return messages[0]


@pytest.fixture(scope="session")
def mpi(voxmill):
    program = voxmill.path.with_name("voxmill-mpi")
    if not program.exists() or not shutil.which("mpirun"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no MPI")
    return Launcher(program)


@pytest.fixture
def stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return random_stack(tmp_path / "in.tif", (37, 150, 170))


def busy_ranks(report):
    return sorted({device["rank"] for device in report["devices"] if device["tiles"]})


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize(
    ("pipeline", "output"),
    [
        (CHAIN, "out.zarr"),
        (CHAIN, "{z:02}.tif"),
        (CHAIN, "out.tif"),
        ("gaussian 1 ! project max", "out.tif"),
        ("gaussian 1,1,1 ! histogram 100", "out.json"),
        ("gaussian 1,1,1 ! rescale uint8 percentiles=1,99", "out.zarr"),
    ],
)
def test_ranks_give_the_bits_of_one_process(voxmill, mpi, stack, ranks, pipeline, output):
    voxmill("run", "in.tif", "-o", f"one/{output}", pipeline)
    report = mpi.report(*[["run", "in.tif", "-o", f"many/{output}", pipeline]] * ranks)
    assert files_of(Path("many")) == files_of(Path("one"))
    assert busy_ranks(report) == list(range(ranks))


@pytest.mark.parametrize(
    ("pipeline", "output"),
    [
        (CHAIN, "out.zarr"),
        (CHAIN, "{z}.npy"),
        ("project mean ! rescale uint16", "out.zarr"),
        ("normalize ! stats percentiles=50", "out.csv"),
        ("switch-time", "{name}.tif"),
    ],
)
def test_unlike_ranks_agree_on_their_tiles(voxmill, mpi, stack, device, pipeline, output):
    voxmill("run", "in.tif", "-o", f"one/{output}", pipeline)
    job = ["run", "in.tif", "-o", f"many/{output}", pipeline]
    report = mpi.report(
        [*job, "--devices", "cpu,cpu"],
        [*job, "--devices", "cpu", "--memory", "1M"],
        [*job, "--devices", device],
    )
    assert files_of(Path("many")) == files_of(Path("one"))
    assert [device["rank"] for device in report["devices"]] == [0, 0, 1, 2]


def test_ranks_write_every_branch(voxmill, mpi, stack):
    pipeline = (
        "as raw ! median 3 ! write {0}/clean.zarr ! write {0}/clean.npy ! stats ! write {0}/a.csv "
        "! from raw ! project median ! as still ! from raw ! subtract still ! rescale uint8"
    )
    one, many = (
        ["run", "in.tif", "-o", n + "/{z}.npy", pipeline.format(n)] for n in ("one", "many")
    )
    found = json.loads(voxmill(*one, "--report", "-").stdout)["found"]
    report = mpi.report(many, many, many)
    assert files_of(Path("many")) == files_of(Path("one"))
    assert report["found"] == found != []
    assert busy_ranks(report) == [0, 1, 2]
    assert mpi.report(*[[*many, "--resume"]] * 2)["skipped"] == 1


@pytest.mark.parametrize("memory", ["4M", "256M"])
def test_ranks_number_and_measure_objects_alike(voxmill, mpi, stack, memory):
    def job(folder):
        steps = "as raw ! gaussian 2,2,2 ! threshold otsu ! fill-holes ! split 1,1,1"
        steps += f" ! size-filter min=9 ! write {folder}/a.zarr ! measure raw percentiles=50"
        return ["run", "in.tif", "-o", f"{folder}/a.csv", steps]

    voxmill(*job("one"))
    os.rename("one", "alone")
    mpi.report(*[[*job("one"), "--memory", memory]] * 3)
    assert len(Path("one/a.csv").read_text().splitlines()) > 100
    assert files_of(Path("one")) == files_of(Path("alone"))


@pytest.mark.parametrize("steps", GEOMETRY_JOBS)
def test_ranks_resample_and_restore_alike(voxmill, mpi, stack, steps):
    voxmill("run", "in.tif", "-o", "one/a.zarr", steps)
    report = mpi.report(*[["run", "in.tif", "-o", "many/a.zarr", "--memory", "4M", steps]] * 3)
    assert files_of(Path("many")) == files_of(Path("one"))
    assert busy_ranks(report) == [0, 1, 2]


def test_ranks_agree_on_curves_and_fits(voxmill, mpi, stack):
    def job(folder):
        field = ",".join(f"{value:.2f}" for value in np.cos(np.arange(37) / 5))
        Path("field.csv").write_text("field\n" + field.replace(",", "\n"))
        Path("times.csv").write_text("\n".join(map(str, range(1, 38))))
        steps = f"as raw ! bleach background=0 ! as b ! from b.factors ! write {folder}/factors.csv"
        steps += f" ! from raw ! hysteresis field.csv ! write {folder}/loop.csv"
        steps += " ! from b ! fit-exponential times.csv result=t2 ! preview"
        return ["run", "in.tif", "--axes", "tyx", "-o", f"{folder}/t2.png", steps]

    voxmill(*job("one"))
    os.rename("one", "alone")
    mpi.report(*[[*job("one"), "--memory", "8M"]] * 3)
    assert files_of(Path("one")) == files_of(Path("alone"))


def test_a_batch_on_ranks_fills_in_writes_and_gathers_found_numbers(mpi, stack):
    stacks = [random_stack(Path(f"raw/{n}.tif"), (9, 150, 170), n) for n in range(6)]
    job = ["batch", "raw/*.tif", "-o", "out/{stem}.tif", "write out/{stem}.npy ! rescale uint8"]
    found = mpi.report(job, job)["found"]
    for n, voxels in enumerate(stacks):
        assert np.array_equal(np.load(f"out/{n}.npy"), voxels)
        own = [each["value"] for each in found if each["input"] == f"raw/{n}.tif"]
        assert own == [voxels.min(), voxels.max()]


def test_other_formats_go_through_one_writer(voxmill, mpi, stack):
    mpi.report(*[["run", "in.tif", "-o", "out.h5", "--compress", "gzip", "add 1"]] * 2)
    voxmill("run", "out.h5", "-o", "back.npy")
    np.testing.assert_array_equal(np.load("back.npy"), stack + 1)


def test_ranks_write_a_scan_and_add_up_their_tallies(voxmill, mpi, stack):
    nxtomo("scan.nx", shape=(300, 400))
    job = ("run", "scan.nx", "--memory", "2M", "--devices", "cpu", "-o")
    alone = json.loads(voxmill(*job, "alone.nx", "--report", "-", "outliers 100").stdout)
    assert mpi.report(*[[*job, "ranks.nx", "outliers 100"]] * 2)["found"] == alone["found"]
    with h5py.File("alone.nx") as one, h5py.File("ranks.nx") as other:
        np.testing.assert_array_equal(one["data"], other["data"])


def test_only_the_leader_prints(voxmill, mpi, stack):
    for words in (["run", "in.tif", "-o", "-", "stats"], ["info", "in.tif"], ["run", "--help"]):
        assert mpi.finish(mpi.start(words, words)) == (0, voxmill(*words).stdout, [])
    plan = mpi.finish(mpi.start(*[["run", "in.tif", "-o", "out.tif", "--explain", CHAIN]] * 2))[1]
    assert plan.count("ranks:   2,") == 1


def test_an_alarm_on_any_rank_gives_one_warning(voxmill, mpi, stack):
    flat = np.full(stack.shape[1:], 900, np.uint16)
    flat[-1, -3:] = 0
    save("flat.tif", flat)
    job = ["run", "in.tif", "-o", "out.tif", "--overwrite", "flatfield flat=flat.tif ! project max"]
    alone = json.loads(voxmill(*job, "--report", "-").stdout)["warnings"]
    assert len(alone) == 1
    assert mpi.report(job, job, job)["warnings"] == alone


def test_ranks_share_out_the_gpus_of_their_node(mpi, stack, pocl):
    job = ["run", "in.tif", "-o", "out.tif", "--overwrite", "--devices", "opencl,cpu", "add 1"]
    three_cards = os.environ | {"POCL_DEVICES": "pthread pthread pthread"}
    for ranks, wanted in ((2, ["0 2", "1"]), (4, ["0", "1", "2", "0"])):
        devices = mpi.report(*[job] * ranks, env=three_cards)["devices"]
        names = [[d["name"] for d in devices if d["rank"] == rank] for rank in range(ranks)]
        assert names == [[*(f"opencl:{n}" for n in own.split()), "cpu"] for own in wanted]


@pytest.mark.parametrize("failing", [0, 2])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--scratch", "nowhere"], "nowhere: the scratch folder does not exist"),
        (["--memory", "1K"], "raise --memory"),
    ],
)
def test_a_failing_rank_ends_the_job_with_its_message(mpi, stack, failing, arguments, cause):
    job = ["run", "in.tif", "-o", "out/out.tif", CHAIN]
    message = mpi.error(*([*job, *arguments] if rank == failing else job for rank in range(3)))
    assert cause in message
    assert message.startswith("voxmill: rank 2 on ") == (failing == 2)
    assert names_in(Path("out")) == []


@pytest.mark.parametrize(("failing", "output"), [(1, "{z}.tif"), (0, "out.npy")])
def test_a_full_disk_in_mid_run_ends_the_job(mpi, tmp_path, monkeypatch, failing, output):
    monkeypatch.chdir(tmp_path)
    # MPI's own files are a few MiB.
    voxels = np.random.default_rng(0).integers(0, 256, (4, 2100, 2100), np.uint8)
    save("in.tif", voxels)
    job = ["run", "in.tif", "-o", f"out/{output}", "convert float32"]
    message = mpi.error(*(("ulimit -f 16000", job) if r == failing else job for r in range(2)))
    assert "out/" in message
    assert "too large" in message
    assert [name for name in names_in(Path("out")) if not name.endswith(".partial")] == []


def test_an_error_of_all_ranks_is_printed_once(mpi, stack):
    assert "absent.tif" in mpi.error(*[["run", "absent.tif", "-o", "out.tif"]] * 3)


def test_ranks_with_other_inputs_or_steps_are_refused(mpi, stack):
    random_stack(Path("elsewhere/in.tif"), stack.shape, seed=1)
    os.utime("elsewhere/in.tif", (1, 1))
    job = ["run", "in.tif", "-o", "out.zarr", "add 1"]
    assert "other sizes or times" in mpi.error(job, ("cd elsewhere", job))
    assert "another pipeline" in mpi.error(job, [*job[:-1], "add 2"])
    shutil.copy2("in.tif", "elsewhere/in.tif")
    assert "that all nodes share" in mpi.error(job, ("cd elsewhere", job))
    assert not Path("out.zarr").exists()


def test_tasks_that_mpi_does_not_join_are_refused(mpi, stack):
    assert "--mpi=pmix" in mpi.error(("export SLURM_STEP_NUM_TASKS=4", ["info", "in.tif"]))


def test_a_signal_to_one_rank_stops_all(mpi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sparse_stack("in.tif")
    job = ["run", "in.tif", "-o", "out/out.tif", *SLOW_JOB]
    process = mpi.start(job, ("echo $$ > pid", job))
    await_condition(lambda: names_in(Path("out")), process)
    os.kill(int(Path("pid").read_text()), signal.SIGTERM)
    status, _, messages = mpi.finish(process)
    assert status == 130
    assert len(messages) == 1
    assert "interrupted" in messages[0]
    assert names_in(Path("out")) == []


def test_a_killed_job_resumes_on_another_number_of_ranks(voxmill, mpi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_stack(tmp_path / "in.tif", (400, 256, 256))
    steps = ["--memory", "8M", "--threads", 1, "median 3,3,3 ! gaussian 1,9,9"]
    voxmill("run", "in.tif", "-o", "one/out.zarr", *steps)
    job = ["run", "in.tif", "-o", "many/out.zarr", *steps]
    process = mpi.start(job, job, ("echo $$ > pid", job))
    partial = Path("many/out.zarr.partial")
    await_condition(
        lambda: sum(path.stat().st_size > 0 for path in partial.glob(".voxmill-done-*")) == 3,
        process,
    )
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    assert mpi.finish(process)[0] != 0
    assert not Path("many/out.zarr").exists()
    number = int.from_bytes((partial / ".voxmill-done-1").read_bytes()[:8], "little")
    written = (partial / f"0/{number}/0/0").stat().st_mtime_ns
    assert finished_files(partial) > 0

    assert mpi.report(job, job)["skipped"] == 0
    assert Path(f"many/out.zarr/0/{number}/0/0").stat().st_mtime_ns == written
    job.append("--resume")
    assert files_of(Path("many/out.zarr")) == files_of(Path("one/out.zarr"))
    assert mpi.report(job, job)["skipped"] == 1


def test_a_batch_is_shared_and_reports_every_failure(voxmill, mpi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(40):
        random_stack(Path(f"in/{n}.tif"), (8, 200, 200), n)
    steps = ["--threads", 1, "--resume", "median 3,5,5"]
    voxmill("batch", "in/*.tif", "-o", "one/{stem}.tif", *steps)
    Path("in/bad.tif").write_text("no image")
    job = ["batch", "in/*.tif", "-o", "many/{stem}.tif", *steps]
    status, stdout, messages = mpi.finish(mpi.start(*[[*job, "--report", "-"]] * 3))
    report = json.loads(stdout)
    assert status == 1
    assert messages[-1] == "voxmill: 1 of 41 inputs failed: in/bad.tif"
    assert [failure["input"] for failure in report["failures"]] == ["in/bad.tif"]
    assert [device["rank"] for device in report["devices"]] == [0, 1, 2]
    assert sum(device["jobs"] for device in report["devices"]) == 40
    assert len(busy_ranks(report)) > 1
    assert files_of(Path("many")) == files_of(Path("one"))

    Path("in/bad.tif").unlink()
    assert mpi.report(job, job)["skipped"] == 40


def test_a_rank_outlives_one_device_but_not_all(mpi, stack, pocl, tmp_path):
    broken = with_broken_opencl(tmp_path / "cache")
    job = ["run", "in.tif", "-o", "out.tif", "add 1", "--devices"]
    message = mpi.error([*job, "cpu"], [*job, "opencl"], env=broken)
    assert message.startswith("voxmill: rank 1 on ")
    assert "opencl:0" in message
    (warning,) = mpi.report([*job, "cpu"], [*job, "opencl,cpu"], env=broken)["warnings"]
    assert warning.startswith("rank 1: opencl:0")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), stack + 1)


def test_the_plain_command_links_no_mpi(voxmill, mpi):
    def libraries(program):
        return subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout

    assert "libmpi" in libraries(mpi.program)
    assert "libmpi" not in libraries(voxmill.path)


def test_ranks_share_one_search_for_the_centre(voxmill, mpi, stack):
    save_half_acquisition("scan.h5")
    alone = voxmill("run", "scan.h5", "-o", "one/out.zarr", "--report", "-", SCAN_CHAIN)
    report = mpi.report(*[["run", "scan.h5", "-o", "many/out.zarr", SCAN_CHAIN]] * 3)
    assert files_of(Path("many")) == files_of(Path("one"))
    assert report["found"] == json.loads(alone.stdout)["found"]
    assert len(busy_ranks(report)) > 1
    noise = ["run", "in.tif", "-o", "noise.zarr", "reconstruct angles=0:180"]
    assert "no centre was found" in mpi.error(noise, noise)
