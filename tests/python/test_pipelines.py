"""as, from and write, broadcasting, and jobs that need stores, through the command."""

import json
import re

import nibabel
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from command_helpers import names_in, random_stack, save

same = np.testing.assert_array_equal


@pytest.fixture
def stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return random_stack(tmp_path / "in.tif", (12, 40, 50))


@pytest.fixture
def run(voxmill):
    """Runs a pipeline into out.npy, and returns that and the report."""

    def run(pipeline, *options, source="in.tif"):
        job = ("run", source, "-o", "out.npy", "--overwrite", "--report", "-", *options, pipeline)
        report = json.loads(voxmill(*job).stdout)
        return np.load("out.npy"), report

    return run


@pytest.mark.parametrize("memory", ["1G", "200K"])
def test_three_results_take_one_pass(run, stack, device, memory):
    pipeline = (
        "as raw ! median 3 ! write a.npy ! from raw ! bin 2 ! write b.npy ! from raw ! project max"
    )
    result, report = run(pipeline, "--memory", memory, "--devices", device)
    same(np.load("a.npy"), ndimage.median_filter(stack, (1, 3, 3)))
    same(np.load("b.npy"), stack.reshape(12, 20, 2, 25, 2).mean((2, 4)).astype("f4"))
    same(result, stack.max(0))
    assert report["passes"] == 1


def test_a_name_is_an_operand_and_wins_over_a_file(run, stack, tmp_path):
    still = np.median(stack, 0).astype("f4")
    tifffile.imwrite("raw.tif", np.ones((40, 50), "u1"))
    result, _ = run("as raw ! project median ! as still ! from raw ! subtract still ! add raw.tif")
    same(result, stack - still + 1)
    (tmp_path / "raw").mkdir()
    tifffile.imwrite("raw/frame.tif", np.full((40, 50), 7, "u1"))
    same(run("as raw ! add raw ! add ./raw")[0], 2 * stack.astype("f4") + 7)


def test_from_a_file(run, stack, tmp_path):
    other = random_stack(tmp_path / "other.tif", (5, 40, 50), seed=1)
    result, _ = run("as raw ! from other.tif ! project max ! as top ! from raw ! subtract top")
    same(result, stack.astype("f4") - other.max(0))


def test_parts_of_several_results(run, stack):
    time, step = (run(f"switch-time 2 result={name}")[0] for name in ("time", "step"))
    result, _ = run("switch-time 2 ! as s ! write {name}.npy ! from s.step ! multiply s.time")
    same(np.load("time.npy"), time)
    same(np.load("step.npy"), step)
    same(result, (step.astype("f8") * time).astype("f4"))


@pytest.mark.parametrize(
    ("image", "operand"),
    [
        ("zyx", "z11"),
        ("zyx", "1y1"),
        ("yx", "zyx"),
        ("cyx", "tcyx"),
        ("tyx", "tzyx"),
        ("zyx", "cyx"),
    ],
)
def test_operands_broadcast_by_name(voxmill, tmp_path, monkeypatch, image, operand):
    monkeypatch.chdir(tmp_path)
    lengths = {"t": 3, "c": 2, "z": 4, "y": 5, "x": 6, "1": 1}
    full = []
    for seed, (name, letters) in enumerate((("a.h5", image), ("b.h5", operand))):
        axes = "zyx" if "1" in letters else letters
        voxels = np.random.default_rng(seed).random([lengths[a] for a in letters], "f4")
        np.save("part.npy", voxels)
        voxmill("run", "part.npy", "--axes", axes, "-o", name)
        full.append(
            voxels.reshape([voxels.shape[axes.index(a)] if a in axes else 1 for a in "tczyx"])
        )
    voxmill("run", "a.h5", "-o", "out.npy", "subtract b.h5")
    same(np.load("out.npy"), np.squeeze(full[0] - full[1]))


def test_a_broadcast_result_lies_where_its_larger_image_does(voxmill, stack):
    affine = np.diag([1.0, 2, 3, 1])
    affine[:3, 3] = 10, 20, 30
    nibabel.save(nibabel.Nifti1Image(stack.T, affine), "in.nii")
    voxmill("run", "in.nii", "-o", "out.nii", "as raw ! project mean ! subtract raw")
    same(nibabel.load("out.nii").affine, affine)
    # A mirrored copy of the same input is not turned back.
    voxmill("run", "in.nii", "-o", "out.npy", "as raw ! crop x=::-1 ! subtract raw")
    same(np.load("out.npy"), stack[..., ::-1].astype("f4") - stack)


def test_an_output_records_only_the_numbers_that_went_into_it(voxmill, stack):
    voxmill(
        "run", "in.tif", "-o", "b.tif", "as raw ! rescale uint8 ! write a.tif ! from raw ! add 1"
    )
    with tifffile.TiffFile("a.tif") as a, tifffile.TiffFile("b.tif") as b:
        assert a.imagej_metadata["voxmill_rescale"] == f"{stack.min()},{stack.max()}"
        assert "voxmill_rescale" not in b.imagej_metadata


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("as raw ! median 3 ! from raw", "nothing uses or writes the result of median"),
        ("as raw ! median 3 ! as m ! from raw", "nothing uses or writes the result of median"),
        ("from in.tif", "nothing uses or writes the input in.tif"),
        ("as a ! add 1 ! as a", "the name a is set twice"),
        ("add b ! as b", "the name b is set only later"),
        ("as 2nd", "is no name"),
        ("as nan", "is a number"),
        ("from 5", "is a number"),
        ("from nowhere", "nowhere"),
        ("write", "path is missing"),
        ("write a.unknown", "a.unknown"),
        ("write out.npy", "out.npy"),
        ("write in.tif", "in.tif"),
        ("as raw ! switch-time 2 ! as s ! from raw ! add s", "write s.time"),
        ("switch-time 2 ! as s ! from s.tme", "is not among the results"),
        ("stats ! add 1", "gives no image"),
    ],
)
def test_mistakes_leave_nothing_behind(voxmill, stack, tmp_path, pipeline, cause):
    result = voxmill("run", "in.tif", "-o", "out.npy", "--overwrite", pipeline, status=None)
    assert result.returncode in (1, 2) and cause in result.stderr
    assert names_in(tmp_path) == ["in.tif"]
    same(tifffile.imread("in.tif"), stack)


def explained_work(voxmill, pipeline, memory):
    job = ("run", "in.tif", "-o", "x.npy", "--devices", "cpu", "--memory", memory, "--explain")
    plan = voxmill(*job, pipeline).stdout
    assert "stores:" in plan
    return [int(percent) for percent in re.findall(r"^work: +(\d+)%", plan, re.M)]


@pytest.mark.parametrize(
    ("pipeline", "memory"),
    [
        ("project median ! project median axis=y ! project median axis=x", "256K"),
        (" ! ".join(["gaussian 1,1,1"] * 40), "2M"),
        ("median 7,7,7 ! normalize ! rescale uint8 percentiles=1,99", "3M"),
        (
            "median 1,1,31 ! project median axis=x ! project median ! as m ! from in.tif ! add m",
            "256K",
        ),
    ],
    ids=["directions", "long chain", "costly step", "operand"],
)
def test_stores_change_no_bit_and_leave_no_file(
    voxmill, run, tmp_path, monkeypatch, pipeline, memory
):
    monkeypatch.chdir(tmp_path)
    save("in.tif", np.random.default_rng(0).integers(0, 4096, (96, 96, 96), np.uint16))
    assert all(work <= 200 for work in explained_work(voxmill, pipeline, memory))
    whole, _ = run(pipeline, "--devices", "cpu")
    capped, report = run(pipeline, "--devices", "cpu", "--memory", memory)
    same(capped, whole)
    assert not [warning for warning in report["warnings"] if "times the work" in warning]
    assert names_in(tmp_path) == ["in.tif", "out.npy"]


@pytest.mark.parametrize("step", ["median 3", "crop x=::-1"])
def test_a_named_flat_takes_no_step_twice(voxmill, run, stack, step):
    save("in.tif", stack + 1)
    for pipeline in (
        f"{step} ! as b ! crop z=0:1 ! as f ! from b ! flatfield f",
        f"as b ! crop z=0:1 ! as f ! from b ! {step} ! flatfield f",
    ):
        same(run(pipeline)[0][0], np.ones((40, 50), "f4"))
    both = f"as b ! from in.tif ! {step} ! as f ! from b ! {step} ! flatfield f"
    assert "prepared=true" in voxmill.error("run", "in.tif", "-o", "x.npy", both, status=2)


def test_results_of_one_input_never_pair_by_position(run, stack):
    cube = save("in.tif", stack[:, :12, :12].copy())
    result, _ = run("as r ! project max ! as p ! from r ! project max axis=x ! subtract p")
    same(result, cube.max(2)[..., None].astype("f4") - cube.max(0))


def test_each_broadcast_axis_keeps_its_place_in_the_world(voxmill, stack):
    affine = np.diag([1.0, 2, 3, 1])
    affine[:3, 3] = 10, 20, 30
    nibabel.save(nibabel.Nifti1Image(stack.T, affine), "in.nii")
    outer = "as r ! project max axis=x ! as p ! from r ! project max axis=y ! multiply p"
    voxmill("run", "in.nii", "-o", "out.nii", outer)
    same(nibabel.load("out.nii").affine, affine)


def test_many_outputs_fit_a_small_cap(run, stack):
    pipeline = " ! ".join(f"add 1 ! write {n}.npy" for n in range(7))
    result, report = run(pipeline, "--devices", "cpu,cpu", "--memory", "4M")
    same(result, stack + 7.0)
    assert report["passes"] == 1
