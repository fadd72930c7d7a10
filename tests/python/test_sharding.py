"""How a store is cut into files: shards, --chunks, and a store for each position."""

import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr
from format_helpers import check_reads, noise, same
from pyramid_helpers import check_levels, pyramid, zarr_levels
from test_mpi import busy_ranks, mpi  # noqa: F401  The latter is a fixture.

from command_helpers import await_condition, file_size_limit, files_of, names_in


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job_for(voxels, axes):
    np.save("in.npy", voxels)
    return ["run", "in.npy", "--axes", axes, "-o"]


@pytest.mark.parametrize("compress", ["blosc", "zstd", "gzip", "none"])
def test_zarr_3_is_sharded(voxmill, tmp_path, compress):
    voxels = noise((2, 19, 45, 50), "float32")
    options = ("--format-version", 3, "--compress", compress, "--chunks", "2,16,16")
    voxmill(*job_for(voxels, "czyx"), "a.zarr", *options)
    array = zarr.open_array("a.zarr/0")
    assert (array.chunks, array.shards) == ((1, 2, 16, 16), (1, 8, 16, 64))
    assert len(files_of(Path("a.zarr/0/c"))) == 2 * 3 * 3
    check_levels(zarr_levels(Path("a.zarr")), pyramid(voxels, "czyx", 1))
    check_reads(voxmill, tmp_path, "a.zarr", voxels)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [("8192,8192,8192", "zyx"), ("131072,2048,2048", "tyx"), ("1,741455,741455", "zyx")],
)
def test_a_terabyte_is_thousands_of_files(voxmill, shape, axes):
    """The journal names the extents of a file from the start."""
    extents = np.array(shape.split(","), int)
    zarr.create_array("in.zarr", shape=extents.tolist(), chunks=(1, 512, 512), dtype="uint16")
    job = ("run", "in.zarr", "--axes", axes, "-o", "a.zarr", "--format-version", 3, "-q")
    record = Path("a.zarr.partial/.voxmill-job")
    with subprocess.Popen(voxmill.words(*job), stderr=subprocess.DEVNULL) as process:
        await_condition(lambda: record.exists() and record.read_text().endswith("\n"), process)
        process.kill()
    unit = np.array(record.read_text().split("unit=")[1].split("x"), int)
    assert 2000 < np.prod(-(-extents // unit)) < 10000


def test_chunks_in_any_order_give_the_same_shards(voxmill):
    job, options = (
        job_for(noise((40, 90, 100)), "zyx"),
        ("--format-version", 3, "--chunks", "3,7,9"),
    )
    steps = "gaussian 2,1,1"
    voxmill(*job, "whole/a.zarr", *options, steps)
    for name, cap in ("small", "150K --threads 3"), ("two", "2M --devices cpu,cpu --threads 4"):
        voxmill(*job, f"{name}/a.zarr", *options, "--memory", *cap.split(), steps)
        assert files_of(Path(name)) == files_of(Path("whole"))


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [("8", (1, 1, 8, 8)), ("4,5,99", (1, 4, 5, 30)), ("2,1,20,30", (2, 1, 20, 30))],
)
def test_chunks_are_for_the_last_axes_of_the_store(voxmill, chunks, expected):
    voxels = noise((6, 20, 30, 3))
    voxmill(*job_for(voxels, "zyxc"), "a.zarr", "--chunks", chunks)
    array = zarr.open_array("a.zarr/0")
    assert (array.chunks, array.shards) == (expected, None)
    same(array[...], np.moveaxis(voxels, 3, 0))


def test_a_store_for_each_position(voxmill):
    voxels = noise((2, 3, 4, 20, 600))
    job = job_for(voxels, "tpzyx")
    assert "{p}" in voxmill.error(*job, "a.zarr", status=2)
    job.append("out/{{a}}{p}/{p:02d}.ome.zarr")
    voxmill(*job)
    stores = [Path(f"out/{{a}}{p}/{p:02d}.ome.zarr") for p in range(3)]
    assert sorted(Path("out").glob("*/*")) == stores
    for p, store in enumerate(stores):
        check_levels(zarr_levels(store), pyramid(voxels[:, p], "tzyx"))
    whole, kept = files_of(Path("out")), stores[0].stat().st_ino

    shutil.rmtree(stores[1])
    assert "already exists" in voxmill.error(*job, status=1)
    voxmill(*job, "--resume", "--memory", "100K")
    assert (files_of(Path("out")), stores[0].stat().st_ino) == (whole, kept)
    assert "finished already" in voxmill(*job, "--resume").stderr
    assert "02.ome.zarr: is left from" in voxmill(*job, "--overwrite", "crop p=:2").stderr


def test_positions_get_their_names_together(voxmill):
    voxels = np.ones((3, 2, 100, 100), "uint16")
    voxels[2] = noise(voxels[2].shape)
    job = (*job_for(voxels, "pzyx"), "out/{p}.zarr", "--format-version", 3, "--threads", 1)
    assert "--resume" in voxmill.error(*job, status=1, preexec_fn=file_size_limit(9000))
    assert names_in(Path("out")) == ["0.zarr.partial", "1.zarr.partial"]
    kept = Path("out/1.zarr.partial/0/c/0/0/0").stat().st_mtime_ns
    voxmill(*job)
    assert Path("out/1.zarr/0/c/0/0/0").stat().st_mtime_ns == kept
    same(np.stack([zarr_levels(Path(f"out/{p}.zarr"))[0] for p in range(3)]), voxels)


def test_a_position_takes_one_open_file(voxmill):
    voxels = noise((60, 8, 9))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (90, 90))

    voxmill(*job_for(voxels, "pyx"), "out/{p}.zarr", preexec_fn=limit)
    same(np.stack([zarr.open_array(f"out/{p}.zarr/0")[...] for p in range(60)]), voxels)


def test_ranks_share_the_positions(voxmill, mpi):  # noqa: F811
    job = job_for(noise((4, 9, 40, 50)), "pzyx")
    options = ("--levels", 3, "--format-version", 3, "--chunks", 16, "--memory", "1M")
    voxmill(*job, "one/{p}.zarr", *options)
    many = [*job, "many/{p}.zarr", *options, "--resume"]
    assert busy_ranks(mpi.report(many, many, many)) == [0, 1, 2]
    assert files_of(Path("many")) == files_of(Path("one"))
    shutil.rmtree("many/2.zarr")
    mpi.report(many, many)
    assert files_of(Path("many")) == files_of(Path("one"))
