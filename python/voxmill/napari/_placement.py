"""Where the voxels of a result lie among those of the job's input. No voxel is read."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from .._calibration import spacing_of
from .._graph import program_of
from .._image import image
from .._job import Job
from .._steps import Step, crop_step, step_by_name
from .._types import DTYPES


class Grid(NamedTuple):
    """Along one axis, the middle of voxel i is at the input's index `first + i * step`."""

    first: float = 0
    step: float = 1

    def within(self, outer: Grid) -> Grid:
        return Grid(outer.first + self.first * outer.step, self.step * outer.step)


def centred(length: int, step: float, input_length: int) -> Grid:
    return Grid((input_length - 1 - (length - 1) * step) / 2, step)


def _lengths(info: _core.Info) -> dict[str, int]:
    return dict(zip(info[2], info[1], strict=True))


def _centred_grids(before: _core.Info, after: _core.Info) -> dict[str, Grid]:
    old, new, lengths = spacing_of(before), spacing_of(after), _lengths(before)
    return {
        axis: centred(n, new[axis] / old[axis] if axis in old and axis in new else 1, lengths[axis])
        for axis, n in _lengths(after).items()
        if axis in lengths
    }


def _grids_of_step(step: Step, before: _core.Info, after: _core.Info) -> dict[str, Grid]:
    """A step whose voxels each come from a block of their own, as those of `crop` and `bin` do,
    lies on those blocks. Any other has the same middle as its input."""
    if before[1:4] == after[1:4]:
        return dict.fromkeys(after[2], Grid())
    # Alone, so that no filter's halo widens the blocks, and with a spacing that shows its factors.
    spacing = {axis: spacing_of(before).get(axis, 1) for axis in before[2] if axis in "tzyx"}
    blank = np.broadcast_to(np.zeros((), DTYPES[before[0]]), before[1])
    stand_in = image(blank, axes=before[2], spacing=spacing, unit=before[4] or None)
    program = program_of(stand_in._node)
    # A choice of channels moves nothing, and may use names that the stand-in lacks.
    step = step_by_name(step.name, **step.by_name() | {"c": None})

    def blocks_of(corner: slice) -> dict[str, range]:
        crop = crop_step(result[2], [corner] * len(result[2]))
        job = Job.of(program._replace(steps=(step, crop)))
        needed = _core.needed_ranges(job.source, job.pipeline, None)
        return {a: range(s[0], e[-1]) for a, (s, e) in zip(before[2], needed, strict=True)}

    try:
        result = Job.of(program._replace(steps=(step,))).form().info
        firsts, lasts = blocks_of(slice(1)), blocks_of(slice(-1, None))
    except ValueError:  # The step needs metadata, or another result.
        return _centred_grids(before, after)
    grids = _centred_grids(stand_in._info(), result)
    for axis, grid in grids.items():
        low, high = sorted((firsts[axis], lasts[axis]), key=min)
        span = (_lengths(result)[axis] - 1) * grid.step
        if len(low) == len(high) <= round(grid.step) and math.isclose(high[0] - low[0], span):
            grids[axis] = Grid((low[0] + low[-1]) / 2, grid.step)
    return {axis: grid for axis, grid in grids.items() if axis in after[2]}


def grids_of(job: Job, start: int) -> dict[str, Grid]:
    """By axis letter, against the image that reaches the job's step at `start`.

    An axis is left out if it does not derive from one of that image's.
    """

    def info_before(position: int) -> _core.Info:
        if position == len(job.steps):
            return job.form().info
        return _core.describe_results(job.source, job._first(position))[-1]

    first = before = info_before(start)
    grids = dict.fromkeys(first[2], Grid())
    named: dict[str, dict[str, Grid]] = {}
    for position, step in enumerate(job.steps[start:], start):
        after = info_before(position + 1)
        if step.name == "as":
            named[step.values[0]] = grids
        elif step.name == "from":
            grids = named.get(step.values[0].partition(".")[0]) or _centred_grids(first, after)
        else:
            own = _grids_of_step(step, before, after)
            grids = {axis: own[axis].within(grids[axis]) for axis in own if axis in grids}
        before = after
    return grids
