"""Dask arrays in, lazy ones out. A pipeline is split at each projection that can be merged."""

import math
from typing import Any

import dask.array as da
import numpy as np

from ._blocks import blockwise, run_in_turn
from ._contexts import settings_of
from ._image import Image
from ._job import Job, run_here
from ._results import IMAGES, named
from ._steps import Step, Steps, step_by_name
from ._storage import leaves_of
from ._types import DTYPES, voxel_type

# A median needs its whole axis in one task, as does any other step that asks for it.
MERGED = ("max", "min", "sum", "mean", "std", "argmax")
BARE_AXES = dict(enumerate(("", "x", "yx", "zyx", "tzyx", "tczyx", "ptczyx")))
TO_FLOAT64 = step_by_name("convert", type="float64")


def _merged(before: Steps, project: Step, array: Any, axes: str, options: dict[str, Any]) -> Any:
    op, letter = project.by_name()["op"].lower(), project.by_name().get("axis", "z").lower()
    _, shape, letters, _, _ = Job(before, array, axes).result()
    axis = letters.index(letter if letter in letters else "t")
    number = Job((*before, project), array, axes).result()[0]
    if op in ("max", "min"):
        parts = blockwise(before, array, axes, options, (project,))
        # Merged by the same step, which orders zeros and NaN as in a direct call.
        merge = _Merge(project, letters, axis, options)
        return da.reduction(parts, _unchanged, merge, axis, dtype=parts.dtype, meta=parts._meta)
    if op in ("sum", "mean"):
        add = (TO_FLOAT64, step_by_name("project", op="sum", axis=letter))
        total = blockwise(before, array, axes, options, add).sum(axis)
        return (total / shape[axis] if op == "mean" else total).astype(DTYPES[number])
    image = blockwise(before, array, axes, options) if before else array
    merged = image.astype(np.float64).std(axis) if op == "std" else image.argmax(axis)
    return merged.astype(DTYPES[number])


def _unchanged(part: Any, axis: Any, keepdims: bool) -> Any:
    return part


class _Merge:
    def __init__(self, project: Step, letters: str, axis: int, options: dict[str, Any]) -> None:
        self._project, self._axis = project, axis
        self._options = options | {"axes": letters}

    def __call__(self, parts: Any, axis: Any, keepdims: bool, computing_meta: bool = False) -> Any:
        if computing_meta:
            return parts
        merged = run_in_turn((self._project,), parts, self._options)
        return np.expand_dims(merged, self._axis) if keepdims else merged


def axes_behind(array: Any) -> str | None:
    """Dask forgets an image's axes, and taking its channels for z would be a silent misread."""
    bare = BARE_AXES.get(array.ndim)
    for leaf in leaves_of(array):
        if (
            isinstance(leaf, Image)
            and leaf.ndim >= array.ndim
            and leaf.axes != BARE_AXES[leaf.ndim]
        ):
            if len(array.dask.layers) == 2:
                return leaf.axes
            if array.ndim > 2:
                raise ValueError(
                    f"the array comes from an image with the axes {leaf.axes}, but would be taken "
                    f"as {bare}: give axes="
                )
    return None


def run_lazily(steps: Steps, array: Any, axes: str | None = None, **options: Any) -> Any:
    for name in (
        "progress",
        "explain",
        "report",
        "join",
        "raw",
        "pages",
        "missing",
        "overwrite",
        "resume",
        "compress",
        "format_version",
    ):
        if options.pop(name, None) not in (None, False):
            raise ValueError(f"{name} needs a job that runs now: give `out`, or use Dask's own")
    settings_of(**options)
    if isinstance(array._meta, np.ma.MaskedArray):
        raise TypeError("the array's mask would be ignored: use dask.array.ma.filled")
    if any(map(math.isnan, array.shape)):
        raise ValueError("the Dask array's shape is unknown: call its compute_chunk_sizes() first")
    if array.dtype != (dtype := voxel_type(array.dtype)):
        array = array.astype(dtype)
    # The whole pipeline is checked first, so that its parts mean what they do together.
    job = Job(steps, array, axes)
    kind, images, _, _ = job.results()
    axes = job.axes_of(0)
    if kind != IMAGES:
        return run_here(steps, array, axes=axes, **options)
    if len(images) > 1:
        names, last = tuple(name for name, _ in images), steps[-1]
        each = (step_by_name(last.name, **last.by_name(), result=name) for name in names)
        return named(
            names, [run_lazily((*steps[:-1], step), array, axes, **options) for step in each]
        )
    pending: Steps = ()
    for step in steps:
        if step.name == "project" and step.by_name()["op"].lower() in MERGED:
            after = Job((*pending, step), array, axes).result()[2]
            array, axes, pending = _merged(pending, step, array, axes, options), after, ()
        elif Job((*pending, step), array, axes).results()[3]:
            after = Job((*pending, step), array, axes).result()[2]
            array, axes, pending = blockwise((*pending, step), array, axes, options), after, ()
        else:
            pending += (step,)
    return blockwise(pending, array, axes, options) if pending else array
