"""Objects on a GPU from file to file, with caps of an eighth of the data, beside no caps."""

import filecmp
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from machine import Machine, Row, process_seconds
from measure import Measurement, WrongResult
from rows_objects import JOBS, Making
from volumes import volume_for


def capped(machine: Machine, name: str, make: Making) -> Measurement:
    """The data is the larger of the input and the output."""
    job = make(machine, volume_for(machine, name, drawn=False, on_gpu=True))
    machine.need_room(32 * job.data.size)
    with tempfile.TemporaryDirectory(prefix="voxmill-bench-", dir=machine.scratch) as scratch:
        source, image = Path(scratch) / "in.npy", Path(scratch) / "image.npy"
        np.save(source, job.data.get())
        if job.image is not None:
            np.save(image, job.image.get())
        suffix = ".csv" if "measure" in job.steps else ".npy"
        free, held = (Path(scratch) / f"{stem}{suffix}" for stem in ("free", "held"))
        steps = job.steps.replace("IMAGE", str(image))
        words = [machine.command, "run", source, "--devices", "cuda", steps, "-o"]
        free_seconds = process_seconds([*words, free], [free], 3)
        cap = max(job.data.nbytes, free.stat().st_size) // 8 >> 20
        caps = ["--memory", f"{cap}M", "--device-memory", f"{cap}M"]
        seconds = process_seconds([*words, held, *caps], [held], 3)
        if not filecmp.cmp(free, held, shallow=False):
            raise WrongResult("the caps changed the result")
    work = job.data.size / 1e9
    details = {"cap in MiB": cap, "seconds": seconds}
    return Measurement("Gvoxel/s", work / seconds, "uncapped", work / free_seconds, None, details)


ROWS = tuple(
    Row(f"gpu/capped/{name}", steps, partial(capped, name=name, make=make), 0.4, 0.8)
    for name, steps, make, _, _ in JOBS
)
