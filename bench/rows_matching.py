"""Dictionary matching against a product and an argmax, in PyTorch and NumPy, and water-t2."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from machine import Machine, Row, run_process, seconds_of
from measure import (
    DEVIATION,
    MEAN,
    Absent,
    Array,
    Measurement,
    WrongResult,
    check_same,
    fastest,
    in_turns,
    median_seconds,
    required_module,
)
from rows_kernels import kernel_seconds

import voxmill as vm

UNIT, MILLION, KEY_COUNT = "Mvoxel/s", 1e6, 101


@dataclass(frozen=True)
class Size:
    voxels: int
    entries: int = 121_200
    length: int = 17
    keyed: bool = False


@dataclass(frozen=True)
class Problem:
    """The rows have length 1 and are sorted by key, which spares the peers that work."""

    signals: Array
    rows: Array
    keys: Array = None
    key_map: Array = None

    @property
    def pipeline(self) -> vm.Pipeline:
        return vm.Pipeline().match(self.rows, self.keys, self.key_map, result="index")

    def converted(self, convert: Any) -> "Problem":
        return Problem(*(None if a is None else convert(a) for a in vars(self).values()))


def make_problem(size: Size) -> Problem:
    random = np.random.default_rng(1)
    signals, rows = (
        random.standard_normal((count, size.length), np.float32) * DEVIATION + MEAN
        for count in (size.voxels, size.entries)
    )
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    if not size.keyed:
        return Problem(signals, rows)
    keys = np.arange(size.entries, dtype=np.int32) // (size.entries // KEY_COUNT)
    return Problem(signals, rows, keys, random.integers(0, KEY_COUNT, size.voxels, np.int32))


def product_and_argmax(library: Any, problem: Problem, block: int, out: Array) -> None:
    """The scores of `block` voxels exist at a time."""
    for first in range(0, len(out), block):
        scores = problem.signals[first : first + block] @ problem.rows.T
        out[first : first + block] = library.argmax(scores, 1)


def grouped_by_key(library: Any, problem: Problem, out: Array) -> None:
    order = library.argsort(problem.key_map)
    ends = library.cumsum(library.bincount(problem.key_map, minlength=KEY_COUNT), 0).tolist()
    signals, winners = problem.signals[order], library.empty_like(out)
    each = len(problem.rows) // KEY_COUNT
    for key, (first, end) in enumerate(zip([0, *ends], ends, strict=False)):
        scores = signals[first:end] @ problem.rows[key * each : (key + 1) * each].T
        library.argmax(scores, 1, out=winners[first:end])
    out[order] = winners + problem.key_map[order] * each


def peer_forms(
    library: Any, name: str, problem: Problem, blocks: tuple[int, ...], out: Array
) -> dict[str, Any]:
    if problem.keys is not None:
        return {f"{name}, grouped": partial(grouped_by_key, library, problem, out)}
    return {
        f"{name}, {block} at a time": partial(product_and_argmax, library, problem, block, out)
        for block in blocks
    }


def check_winners(problem: Problem, ours: Array, theirs: Array, peer: str) -> None:
    """The peers compare in float32, where near ties are common, so the cosines count."""
    if ours.min() < 0:
        raise WrongResult("a voxel has no match")
    if problem.keys is not None:
        check_same(problem.keys[ours], problem.key_map, "the key map")
    differ = ours != theirs
    signals = problem.signals[differ].astype(float)
    gaps = (signals * (problem.rows[theirs[differ]] - problem.rows[ours[differ]])).sum(axis=1)
    worst = float(abs(gaps / np.linalg.norm(signals, axis=1)).max(initial=0))
    if not worst <= (2e-6 if signals.shape[1] <= 64 else 1e-5):
        raise WrongResult(f"a winner's cosine is {worst:.3g} from that of {peer}")


def cuda_run(machine: Machine, resident: Problem) -> tuple[float, Array]:
    out = machine.cupy.empty(len(resident.signals), "int32")
    seconds = seconds_of(resident.pipeline, resident.signals, out, 11, machine.gpu("cuda"))
    return seconds, out.get()


def measured(size: Size, seconds: float, peer: str, peer_seconds: float) -> Measurement:
    millions = size.voxels / MILLION
    details = {"ms": 1000 * seconds, "peer ms": 1000 * peer_seconds}
    return Measurement(UNIT, millions / seconds, peer, millions / peer_seconds, None, details)


def on_cuda(machine: Machine, size: Size) -> Measurement:
    cupy, torch, problem = machine.cupy, required_module("torch"), make_problem(size)
    resident = problem.converted(cupy.asarray)
    seconds, ours = cuda_run(machine, resident)
    theirs = torch.empty(size.voxels, dtype=torch.int64, device="cuda")
    forms = peer_forms(torch, "torch", resident.converted(torch.from_dlpack), (4096, 16384), theirs)
    peer, peer_seconds = fastest({name: machine.finished(w) for name, w in forms.items()}, 5)
    check_winners(problem, ours, theirs.cpu().numpy(), "PyTorch")
    torch.cuda.empty_cache()
    return measured(size, seconds, peer, peer_seconds)


def on_opencl(machine: Machine, size: Size) -> Measurement:
    opencl, problem = machine.gpu("opencl"), make_problem(size)
    cuda_seconds, theirs = cuda_run(machine, problem.converted(machine.cupy.asarray))
    ours = np.empty_like(theirs)
    seconds = kernel_seconds(problem.pipeline, problem.signals, ours, opencl)
    check_same(ours, theirs, "CUDA")
    return measured(size, seconds, "our CUDA", cuda_seconds)


def on_cpu(machine: Machine, size: Size) -> Measurement:
    """The bars with and without keys are both against NumPy's whole product."""
    problem = make_problem(size)
    ours, theirs = np.empty(size.voxels, np.int32), np.empty(size.voxels, np.int64)
    run = partial(vm.run, problem.signals, problem.pipeline, ours, **machine.cpu)
    free = Problem(problem.signals, problem.rows)
    seconds, peer, peer_seconds = in_turns(run, peer_forms(np, "NumPy", free, (32, 256), theirs), 3)
    if size.keyed:
        # Straight after a product, NumPy's threads spin for longer than this call takes.
        seconds = median_seconds(run, 41)
    result = measured(size, seconds, peer, peer_seconds)
    if size.keyed:
        grouped = median_seconds(partial(grouped_by_key, np, problem, theirs), 21)
        result = replace(result, details={**result.details, "NumPy grouped ms": 1000 * grouped})
    check_winners(problem, ours, theirs, "NumPy")
    return result


def dictionary_building(machine: Machine) -> Measurement:
    """Of the whole call on one voxel, against the time that is allowed."""
    signal = 1000 * np.exp(-np.arange(17.0) / 4).reshape(1, 17)
    run = partial(vm.water_t2, signal, echo_spacing=11, axis="x", result="t2", **machine.cpu)
    seconds = median_seconds(run, 9)
    return Measurement("calls/s", 1 / seconds, "0.2 s", 5, None, {"ms": 1000 * seconds})


def leg_scan(machine: Machine, backend: str) -> Measurement:
    folder = os.environ.get("VOXMILL_DATA") or Path(__file__).resolve().parents[2] / "shared/data"
    scan = Path(folder, "mri", "leg_mese.nii.gz")
    if not scan.exists():
        raise Absent(f"there is no {scan}: set VOXMILL_DATA")
    device = "cpu" if backend == "cpu" else machine.gpu(backend)["devices"]
    with tempfile.TemporaryDirectory(dir=machine.scratch) as maps:
        words = ("run", scan, "-o", f"{maps}/{{name}}.nii.gz", "--overwrite", "--devices", device)
        seconds = median_seconds(partial(run_process, machine.command, *words, "water-t2"), 5)
        ours = vm.run(f"{maps}/score.nii.gz", "convert float32")
    theirs = vm.water_t2(scan, result="score", **machine.cpu)
    if not np.allclose(ours, theirs, rtol=0, atol=2e-6, equal_nan=True):
        raise WrongResult("the scores differ from those of the package on the CPU")
    return Measurement("s", seconds, "none", None, None, {"fitted": np.isfinite(ours).sum().item()})


def match_row(
    name: str,
    measure: Callable[..., Measurement],
    size: Size,
    bar: float | None = None,
    goal: float | None = None,
) -> Row:
    keys = f", {KEY_COUNT} keys" if size.keyed else ""
    text = f"match ({size.voxels:,} × {size.entries:,} × {size.length:,}{keys})"
    return Row(name, text, partial(measure, size=size), bar, goal)


ROWS = (
    match_row("gpu/resident/match", on_cuda, Size(1 << 20), 3, 12),
    match_row("gpu/resident/match-keyed", on_cuda, Size(1 << 20, keyed=True), 3, 8),
    match_row("gpu/resident/match-1000", on_cuda, Size(1 << 16, 1 << 15, 1000)),
    match_row("gpu/opencl/match", on_opencl, Size(1 << 20), 0.5),
    match_row("gpu/opencl/match-keyed", on_opencl, Size(1 << 20, keyed=True), 0.5),
    Row("gpu/command/water-t2", "water-t2", partial(leg_scan, backend="cuda")),
    match_row("cpu/match", on_cpu, Size(1 << 14), 2, 5),
    match_row("cpu/match-keyed", on_cpu, Size(1 << 14, keyed=True), 100, 400),
    match_row("cpu/match-1000", on_cpu, Size(1 << 11, 1 << 13, 1000)),
    Row("cpu/water-t2-dictionary", "water-t2 (one voxel)", dictionary_building, 1),
    Row("cpu/command/water-t2", "water-t2", partial(leg_scan, backend="cpu")),
)
