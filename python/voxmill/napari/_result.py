"""The result of a pipeline, of which any box can be computed without writing a file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._calibration import spacing_of
from .._contexts import DEFAULT_SETTINGS
from .._ends import sink_of
from .._graph import Program
from .._job import Job
from .._results import IMAGES
from .._steps import Step, Steps, crop_step, identifiers_in, word
from .._types import DTYPES

Box = tuple[range, ...]
Progress = Callable[[int, int], object]


def _followed(program: Program, *steps: Step) -> Program:
    return program._replace(steps=program.steps + steps)


def holds_labels(program: Program) -> bool:
    """Or a mask. napari takes only integers for labels."""
    form = Job.of(program).form()
    return form.holds_objects and DTYPES[form.info[0]].kind != "f"


def needed_steps(steps: Steps) -> Steps:
    """Those on which the last result depends, without any `write`."""
    kept: list[Step] = []
    is_needed = True
    for step in reversed(steps):
        if step.name == "as":
            if step.values[0] not in identifiers_in(kept):
                continue
            is_needed = True
        if is_needed and step.name != "write":
            kept.append(step)
            is_needed = step.name != "from"
    return tuple(reversed(kept))


def gives_table(program: Program) -> bool:
    return Job.of(program).form().kind != IMAGES


def remarks_of(summary: dict[str, Any]) -> list[str]:
    """A report's warnings, and the single numbers that steps have found."""
    found = [f for f in summary["found"] if isinstance(f["value"], (int, float))]
    names = [" ".join(dict.fromkeys((f["step"], f["name"]))) for f in found]
    numbers = [f"{name} = {f['value']:g}" for name, f in zip(names, found, strict=True)]
    return [*numbers, *summary["warnings"]]


class Result:
    """An image. Of a step's several results it is the first, and `names` has them all."""

    def __init__(self, program: Program, progress: Progress) -> None:
        job = Job.of(program)
        self.names = job.form().names() if len(job.form().images) > 1 else []
        if self.names:
            name = "_".join(["all", *sorted(identifiers_in(program.steps), key=len)[-1:]])
            program = _followed(program, word("as", name), word("from", f"{name}.{self.names[0]}"))
            job = Job.of(program)
        if job.needs_search():
            job.search(DEFAULT_SETTINGS, progress)
        info = job.form().info
        self.job, self._program = job, program
        self.dtype, self.shape, self.axes = DTYPES[info[0]], info[1], info[2]
        self.spacing = spacing_of(info)
        self.is_labels = holds_labels(program)

    def __str__(self) -> str:
        return f"{' × '.join(map(str, self.shape))} ({self.axes}) {self.dtype}"

    def compute(self, box: Box, progress: Progress | None) -> tuple[NDArray[Any], list[str]]:
        """The voxels in a box of rising indices, and the job's remarks."""
        crop = crop_step(self.axes, [slice(r.start, r.stop, r.step) for r in box])
        program = _followed(self._program, crop) if box else self._program
        job = Job.of(program).take_answers(self.job.answers)
        voxels = np.empty(list(map(len, box)), self.dtype)
        sink = sink_of(voxels, job.form().info)
        report, _ = job.run(sink.handle, [sink], DEFAULT_SETTINGS, progress)
        return voxels, remarks_of(_core.report_summary(report))
