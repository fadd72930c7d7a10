"""Pipelines, options, errors, progress, signals, threads and forks."""

import json
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxmill as vm

STACK = np.random.default_rng(0).integers(0, 4000, (9, 70, 90), np.uint16)
TEXT = "subtract-background 1,5,5 border=nearest ! project max"
BUILT = vm.Pipeline().subtract_background((1, 5, 5), border="nearest").project("max")
# Hours of work that take no memory.
ENDLESS = np.broadcast_to(np.arange(2048, dtype=np.uint16), (10**7, 2048, 2048))
SLOW = "gaussian 9 ! project max"


def test_pipelines_are_values(tmp_path):
    assert str(BUILT) == TEXT
    assert vm.Pipeline(TEXT.upper()) == BUILT == pickle.loads(pickle.dumps(BUILT))
    assert BUILT + vm.Pipeline("add 1") == BUILT.add(1) != BUILT
    (tmp_path / "steps.txt").write_text("# ours\r\n" + TEXT.replace(" ! ", "\r\n"), "utf-8-sig")
    assert vm.Pipeline.load(tmp_path / "steps.txt") == BUILT
    np.testing.assert_array_equal(BUILT.run(STACK), vm.run(STACK, TEXT))


def test_a_stored_pickle_opens():
    stored = (
        b"\x80\x02cvoxmill\nPipeline\n)\x81}X\x05\x00\x00\x00steps]X\x03\x00\x00\x00bin}"
        b"X\x06\x00\x00\x00factorX\x01\x00\x00\x002s\x86asb."
    )
    assert pickle.loads(stored) == vm.Pipeline("bin 2")
    assert b"voxmill._" not in pickle.dumps(BUILT)


def test_a_pipeline_pickles_with_its_arrays():
    copy = pickle.loads(pickle.dumps(vm.Pipeline().subtract(STACK[0]).multiply(np.float32(2))))
    np.testing.assert_array_equal(copy.run(STACK), (STACK.astype("f4") - STACK[0]) * 2)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: vm.Pipeline().gaussian(-1), ValueError, "sigma"),
        (lambda: vm.gaussian(STACK, (1, 2, 3, 4)), ValueError, "sigma"),
        (lambda: vm.gaussian(STACK, {"z": 1}), TypeError, "sigma"),
        (lambda: vm.gaussian(STACK, True), TypeError, "sigma"),
        (lambda: vm.gaussian(STACK, 1, border="refelct"), ValueError, "did you mean 'reflect'"),
        (lambda: vm.gaussian(STACK, 1, boarder="wrap"), TypeError, "boarder"),
        (lambda: vm.gaussian(STACK, "1 ! add 5"), ValueError, "sigma"),
        (lambda: vm.project(STACK, "max", axis=0), TypeError, "a letter"),
        (lambda: vm.bin(STACK, 1.5), ValueError, "whole"),
        (lambda: vm.run(STACK, "gausian 1"), ValueError, "did you mean 'gaussian'"),
        (lambda: vm.run(STACK, 5), TypeError, "pipeline"),
        (lambda: vm.run(None, "add 1"), TypeError, "source"),
        (lambda: vm.run(STACK[:0]), ValueError, "empty"),
        (lambda: vm.run(np.zeros((1,) * 7, "u1")), ValueError, "6 axes"),
        (lambda: vm.run(STACK, axes="yx"), ValueError, "axes"),
        (lambda: vm.run(STACK, memory=-1), ValueError, "memory"),
        (lambda: vm.run(STACK, memory="lots"), ValueError, "lots"),
        (lambda: vm.run(STACK, TEXT, memory="1K", device_memory="1K"), MemoryError, "memory"),
        (lambda: vm.run(STACK, devices="cuda:99"), vm.DeviceError, "cuda:99"),
        (lambda: vm.run(STACK, report="stack.tif"), ValueError, "report"),
    ],
)
def test_errors(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_warnings_point_at_the_caller():
    with pytest.warns(vm.VoxmillWarning, match="axis=t") as caught:
        vm.project(STACK[:, None], "max")
    assert caught[0].filename == __file__


def test_explain_and_report(tmp_path):
    assert "tiles" in vm.run(ENDLESS, SLOW, explain=True, devices="cpu")
    vm.run(STACK, TEXT, devices=["cpu", "cpu"], report=tmp_path / "new" / "report.json")
    report = json.loads((tmp_path / "new" / "report.json").read_text())
    assert [worker["name"] for worker in report["devices"]] == ["cpu", "cpu"]


def test_devices_are_those_of_the_command(voxmill):
    assert [found.id for found in vm.devices()] == [
        found["id"] for found in voxmill.json("devices")
    ]


def test_warm_up_runs_no_more_than_it_must(device):
    pipeline = vm.Pipeline(SLOW)
    pipeline.warm_up((10**5, 256, 256), "uint16", devices=device, memory="8M")
    result = pipeline.run(STACK, devices=device, memory="8M")
    vm.release()
    np.testing.assert_array_equal(result, pipeline.run(STACK, devices=device))
    with pytest.raises(ValueError, match="no t or z"):
        pipeline.warm_up((5, 5), np.float32)


def test_progress(capsys):
    seen = []
    vm.run(STACK, TEXT, progress=lambda *both: seen.append((*both, threading.get_ident())))
    assert seen[0][0] == 0
    assert seen[-1] == (STACK.nbytes, STACK.nbytes, threading.get_ident())
    vm.run(STACK, TEXT, progress=True)
    assert "100%" in capsys.readouterr().err


def test_progress_cancels_by_raising(tmp_path):
    def stop(done, total):
        if done:
            raise InterruptedError("enough")

    with pytest.raises(InterruptedError, match="enough"):
        vm.run(ENDLESS, SLOW, tmp_path / "out.tif", progress=stop)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_cancels_and_other_threads_run_meanwhile():
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        vm.run(ENDLESS, SLOW)
    signal.signal(signal.SIGINT, previous)
    np.testing.assert_array_equal(vm.project(STACK, "max"), STACK.max(0))


def test_threads_at_once(device):
    def job(number):
        return BUILT.run(STACK + np.uint16(number % 4), devices=device)

    expected = [job(number) for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(job, range(16))), expected * 4)


def attempt(devices):
    try:
        return BUILT.run(np.tile(STACK, (1, 4, 4)), devices=devices)
    except vm.DeviceError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork_the_cpu_works_and_a_started_driver_says_why_not(device):
    expected = attempt(device)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        outcome = pool.apply_async(attempt, [device]).get(120)
    if device == "cpu":
        np.testing.assert_array_equal(outcome, expected)
    else:
        assert "forked" in outcome


def test_numpy_is_the_only_import():
    script = "import sys, voxmill; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask", "scipy", "h5py", "zarr", "cupy", "torch"} & set(modules)


def test_ctrl_c_cancels_a_job_on_a_sliceable():
    class Interrupted:
        shape, dtype = ENDLESS.shape, ENDLESS.dtype

        def __getitem__(self, key):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vm.run(Interrupted(), SLOW)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_new_result_large_enough_to_be_faulted_in_ahead(threads):
    frame = np.random.default_rng(0).integers(1, 200, (2047, 2049), np.uint8)
    result = vm.add(np.broadcast_to(frame, (9, *frame.shape)), 1, devices="cpu", threads=threads)
    assert result.nbytes > 128 << 20
    assert (result == frame + 1).all()
