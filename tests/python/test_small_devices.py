"""`devices --test`, and OpenCL devices without float64. test_steps runs every step on one too."""

import json
import os

import numpy as np
import pytest

WITHOUT = os.environ | {"VOXMILL_NO_FLOAT64": "1"}


@pytest.fixture
def run(voxmill, tmp_path):
    """Gives the devices that took tiles, after checking the result against the CPU's."""

    def run_job(data, pipeline, *options, devices="opencl:0"):
        np.save(tmp_path / "in.npy", data)
        words = ("run", "in.npy", "--overwrite", "--report", "-", *options, "--devices")
        voxmill(*words, "cpu", "-o", "cpu.npy", pipeline, cwd=tmp_path)
        done = voxmill(*words, devices, "-o", "out.npy", pipeline, cwd=tmp_path, env=WITHOUT)
        assert (tmp_path / "out.npy").read_bytes() == (tmp_path / "cpu.npy").read_bytes()
        return {worker["name"] for worker in json.loads(done.stdout)["devices"] if worker["tiles"]}

    return run_job


def noise(dtype="uint16"):
    return np.random.default_rng(0).integers(0, 4096, (24, 150, 170)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "pipeline", "takers"),
    [
        ("uint16", "subtract-background 1,5,5 ! project max", {"opencl:0"}),
        ("float32", "median 3 ! rotate 17 ! project argmax", {"opencl:0"}),
        ("float64", "gaussian 1", {"cpu"}),
        ("uint16", "gaussian 1 ! project mean", {"cpu"}),
        ("uint16", "gaussian 1 ! threshold otsu", {"cpu", "opencl:0"}),
    ],
)
def test_the_cpu_takes_just_the_passes_that_need_float64(pocl, run, dtype, pipeline, takers):
    assert run(noise(dtype), pipeline) == takers


@pytest.mark.parametrize("devices", ["opencl:0", "opencl:0,cpu", "opencl:0,opencl:0"])
def test_sweeps_run_beside_such_a_device(pocl, run, devices):
    caps = ("--memory", "3M", "--device-memory", "3M")
    assert "opencl:0" in run(noise(), "gaussian 1 ! threshold 2100 ! label", *caps, devices=devices)


@pytest.mark.parametrize(
    "fill", [1 + 2**-24, 1 + 3 * 2**-24, -0.1, 2 - 2**-25, 3 * 2**-150, 2**-150, 1e-300, 0, "nan"]
)
def test_a_parameter_is_rounded_as_on_the_cpu(pocl, run, fill):
    assert run(np.zeros((2, 20, 20), "float32"), f"rotate 30 fill={fill}") == {"opencl:0"}


def test_the_self_test_passes_a_sound_device(voxmill, device):
    rows = voxmill("devices", "--test", "--devices", device).stdout.splitlines()
    tested = [row for row in rows if row.startswith("  ")]
    assert len(tested) == (10 if device == "cpu" else 20)
    assert all(row.endswith("same bits") for row in tested[10:])


def test_the_self_test_names_a_missing_device(voxmill):
    assert "opencl:99" in voxmill.error("devices", "--test", "--devices", "opencl:99", status=1)
    assert "cuda" in voxmill.error("devices", "--test", "--devices", "cuds", status=2)
    assert "--test" in voxmill.error("devices", "--devices", "cpu", status=2)
