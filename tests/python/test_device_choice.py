"""Which devices `auto` takes, on the stand-in drivers of the folder drivers/."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
# Long enough on one thread to be worth starting a GPU.
JOB = ("--threads", 1, "--overwrite", "--report", "-", "median 3,5,5")


def build_driver(folder, source, library, header):
    """Functions that the product's header names and the source lacks do nothing."""
    text = (HERE / "drivers" / source).read_text()
    names = set(re.findall(r"X\((c[ul]\w+)", (HERE.parents[1] / "src/device" / header).read_text()))
    idle = folder / f"idle_{source}"
    idle.write_text("".join(f"int {n}() {{ return 0; }}\n" for n in names if f" {n}(" not in text))
    sources = [HERE / "drivers" / source, idle]
    subprocess.run(["cc", "-shared", "-fPIC", *sources, "-o", folder / library], check=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    build_driver(folder, "cuda.c", "libcuda.so.1", "cuda_driver.h")
    build_driver(folder, "opencl.c", "libOpenCL.so.1", "opencl_driver.h")
    np.save(folder / "in.npy", np.zeros((8, 1024, 1024), np.uint16))
    return folder


@pytest.fixture
def machine(voxmill, folder):
    """The environment of a machine with these cards."""

    def environment(cards, **driver):
        settings = {name.upper(): str(value) for name, value in driver.items()}
        return os.environ | {"LD_LIBRARY_PATH": str(folder), "CARDS": cards} | settings

    if "no CUDA kernels" in voxmill("devices", env=environment("s")).stdout:
        pytest.skip("this build has no CUDA kernels")
    return environment


@pytest.fixture
def run(voxmill, folder, tmp_path):
    """The tiles that each device took, and the warnings."""

    def run_job(env, *options):
        words = ("run", folder / "in.npy", "-o", tmp_path / "out.npy", *JOB, *options)
        report = json.loads(voxmill(*words, env=env).stdout)
        tiles = {found["name"]: found["tiles"] for found in report["devices"] if found["tiles"]}
        return tiles, "\n".join(report["warnings"])

    return run_job


@pytest.mark.parametrize(
    ("cards", "driver", "words"),
    [
        ("s", {"driver_version": 9000}, "update the driver"),
        ("o", {}, "too old"),
        ("s", {"init_error": 803}, "reboot"),
        ("b", {}, "busy"),
        ("f", {}, "only 40 MiB"),
    ],
)
def test_a_job_that_falls_to_the_cpu_says_why(run, machine, cards, driver, words):
    tiles, warnings = run(machine(cards, **driver))
    assert list(tiles) == ["cpu"]
    assert words in warnings


def test_a_job_that_wanted_no_card_says_nothing(voxmill, run, machine, folder, tmp_path):
    no_card = machine("s", init_error=100)
    assert not run(no_card)[1]
    too_old = machine("o")
    assert not run(too_old, "--devices", "cpu")[1]
    short = ("run", folder / "in.npy", "-o", tmp_path / "short.npy", "crop z=0")
    assert not voxmill(*short, env=too_old).stderr


@pytest.mark.parametrize("cards", ["sb", "sf", "sl", "bs", "fs"])
def test_a_busy_or_full_card_is_left_out(run, machine, cards):
    alone, warnings = run(machine("s"))
    assert not warnings
    sound = cards.index("s")
    tiles, warnings = run(machine(cards))
    assert list(tiles) == [f"cuda:{sound}"]
    assert "l" in cards or tiles[f"cuda:{sound}"] == alone["cuda:0"]
    assert f"cuda:{1 - sound}" in warnings
    assert "smaller tiles" not in warnings


def test_a_card_with_room_or_with_a_name_is_kept(voxmill, machine, folder, tmp_path):
    words = ("run", folder / "in.npy", "-o", tmp_path / "out.npy", *JOB)
    for cards, devices in ("sh", "auto"), ("sf", "cuda:0,cuda:1"):
        plan = voxmill(*words, "--explain", "--devices", devices, env=machine(cards)).stdout
        assert re.findall(r"device:  (\S+)", plan) == ["cuda:0", "cuda:1"]
    assert "busy" in voxmill.error(*words, "--devices", "cuda:1", env=machine("sb"), status=1)


def test_a_batch_leaves_a_card_out_too(voxmill, machine, folder, tmp_path):
    os.link(folder / "in.npy", folder / "twin.npy")
    words = ("batch", folder / "*.npy", "-o", tmp_path / "{stem}.npy", *JOB)
    done = voxmill(*words, env=machine("fs"))
    assert [found["name"] for found in json.loads(done.stdout)["devices"]] == ["cuda:1"]
    assert "cuda:0" in done.stderr
    assert "too old" in voxmill(*words, env=machine("o")).stderr


def test_a_card_that_is_slow_at_float64_gets_shorter_launches(voxmill, machine, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((1024, 1024)))
    words = ("run", tmp_path / "in.npy", "-o", tmp_path / "out.npy", "--explain")

    def tiles(ratio):
        env = machine("s", float64_ratio=ratio)
        plan = voxmill(*words, "--devices", "cuda", "bilateral 40 delta=1", env=env).stdout
        return int(re.search(r"tiles:\s+(\d+)", plan)[1])

    # 10 operations for each of 201² taps of 1024² pixels, at 1536 a nanosecond, 64 times slower.
    seconds = 10 * 201**2 * 1024**2 / 1536e9 * 64
    assert tiles(64) >= seconds / 0.4 > tiles(2)


WITH_CUPY = """
import contextlib, ctypes, sys, types
import h5py, numpy

voxels = numpy.zeros((2, 8, 8), "f4")
array = type("ndarray", (), {
    "__module__": "cupy", "shape": voxels.shape, "dtype": voxels.dtype, "strides": voxels.strides,
    "data": types.SimpleNamespace(ptr=voxels.ctypes.data, device_id=0),
    "device": contextlib.nullcontext(),
})()
wait = lambda: ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(ctypes.c_size_t(2))
stream = types.SimpleNamespace(ptr=2, synchronize=wait)
cuda = types.SimpleNamespace(get_current_stream=lambda device: stream)
sys.modules["cupy"] = types.SimpleNamespace(ndarray=type(array), cuda=cuda)

import voxmill
with h5py.File("out.h5", "w") as file:
    voxmill.add(array, 1, out=file.create_dataset("out", voxels.shape, "f4"))
"""


def run_with_cupy(env, folder):
    env |= {"PYTHONPATH": str(Path(pytest.importorskip("voxmill").__file__).parents[1])}
    words = [sys.executable, "-c", WITH_CUPY]
    return subprocess.run(words, env=env, cwd=folder, capture_output=True, text=True, check=False)


def test_an_array_on_an_unusable_card_gets_the_reason(machine, tmp_path):
    assert "update the driver" in run_with_cupy(machine("s", driver_version=9000), tmp_path).stderr


def test_the_per_thread_stream_is_the_callers(machine, tmp_path):
    done = run_with_cupy(machine("s"), tmp_path)
    assert done.returncode == 0, done.stderr
    assert "the main thread awaited its stream" in done.stdout


def test_opencl_gpus_that_round_otherwise_say_so(voxmill, folder):
    env = os.environ | {"LD_LIBRARY_PATH": str(folder), "CARDS": "", "GPUS": "dzq"}
    listed = json.loads(voxmill("devices", "--json", env=env).stdout)
    notes = [found["note"] for found in listed if found["backend"] == "opencl"]
    assert ["last bits" in note for note in notes] == [False, True, True]


def test_a_gpu_without_float64_is_usable_and_says_what_it_leaves_to_the_cpu(voxmill, folder):
    env = os.environ | {"LD_LIBRARY_PATH": str(folder), "CARDS": "", "GPUS": "dn"}
    listed = json.loads(voxmill("devices", "--json", env=env).stdout)
    gpus = [found for found in listed if found["backend"] == "opencl"]
    assert [(gpu["available"], "64-bit" in gpu["note"]) for gpu in gpus] == [
        (True, False),
        (True, True),
    ]


def test_the_self_test_fails_a_card_that_computes_nothing(voxmill, machine):
    done = voxmill("devices", "--test", "--devices", "cuda:0", env=machine("s"), status=1)
    card = done.stdout.split("\ncuda:0")[-1]
    assert "WRONG" in card
    assert "same bits" not in card
    assert "cuda:0 failed the test" in done.stderr
