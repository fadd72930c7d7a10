"""Objects from file to file, under a cap of an eighth of the data, beside the same without one."""

import filecmp
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from machine import CPU_THREADS, Machine, Row, process_seconds
from measure import Measurement, WrongResult
from rows_objects import JOBS, Job, Making
from scans import to_host
from volumes import Volume, volume_for


def capped(machine: Machine, name: str, make: Making, on_gpu: bool) -> Measurement:
    """The data is the larger of the input and the output. On a GPU each cap is tried on its own."""
    job = make(machine, volume_for(machine, name, drawn=False, on_gpu=on_gpu))
    machine.need_room(32 * job.data.size)
    with tempfile.TemporaryDirectory(prefix="voxmill-bench-", dir=machine.scratch) as scratch:
        source, image = Path(scratch) / "in.npy", Path(scratch) / "image.npy"
        np.save(source, to_host(job.data))
        if job.image is not None:
            np.save(image, to_host(job.image))
        suffix = ".csv" if "measure" in job.steps else ".npy"
        free, held = (Path(scratch) / f"{stem}{suffix}" for stem in ("free", "held"))
        device = ["cuda"] if on_gpu else ["cpu", "--threads", CPU_THREADS]
        steps = job.steps.replace("IMAGE", str(image))
        words = [machine.command, "run", source, "--devices", *device, "-o"]
        work, repeats = job.data.size / 1e9, 3 if on_gpu else 5
        free_rate = work / process_seconds([*words, free, steps], [free], repeats)
        cap = max(job.data.nbytes, free.stat().st_size) // 8 >> 20

        def rate_under(option: str, repeats: int) -> float:
            seconds = process_seconds([*words, held, option, f"{cap}M", steps], [held], repeats)
            if not filecmp.cmp(free, held, shallow=False):
                raise WrongResult(f"{option} changed the result")
            return work / seconds

        details: dict[str, float] = {"cap in MiB": cap}
        if on_gpu:
            details["ratio under --device-memory"] = (
                rate_under("--device-memory", repeats) / free_rate
            )
        rate = rate_under("--memory", repeats)
    return Measurement("Gvoxel/s", rate, "uncapped", free_rate, None, details)


def watershed(_: Machine, volume: Volume, is_masked: bool) -> Job:
    steps = "watershed seeds=IMAGE"
    if is_masked:
        level = volume.relief[volume.mask != 0].min()
        steps = f"as depths ! expr 'a <= -{level}' ! as mask ! from depths ! {steps} mask=mask"
    return Job(-volume.relief, steps, image=volume.peaks)


CPU_JOBS: tuple[tuple[str, str, Making], ...] = (
    ("watershed", "watershed seeds=PEAKS mask=MASK", partial(watershed, is_masked=True)),
    ("watershed-whole", "watershed seeds=PEAKS", partial(watershed, is_masked=False)),
)

ROWS = tuple(
    Row(
        f"{place}/capped/{name}",
        steps,
        partial(capped, name=name, make=make, on_gpu=place == "gpu"),
        0.4,
        0.8,
    )
    for place, further in (("gpu", ()), ("cpu", CPU_JOBS))
    for name, steps, make in (*(job[:3] for job in JOBS), *further)
)
