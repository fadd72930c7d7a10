"""Dask arrays in, lazy ones out.

The planner says what each block of any step needs. Only `project` is treated on its own: most of
its operations can be merged from the results of blocks, so the pipeline is split there.
"""

import math
from typing import Any

import dask.array as da
import numpy as np

from ._blocks import Source, blockwise, run_in_turn
from ._calibration import Calibration, calibration_of, spacing_of
from ._contexts import settings_of
from ._eager import run_here
from ._ends import Named
from ._files import Files
from ._graph import Input
from ._image import Image
from ._job import Job
from ._results import IMAGES, named
from ._steps import (
    WORDS,
    Step,
    Steps,
    identifiers_in,
    operands_of,
    step_by_name,
    with_operands,
    word,
)
from ._storage import leaves_of
from ._types import BARE_AXES, DTYPES, exact_float64, is_int64, voxel_type

TO_FLOAT64 = step_by_name("convert", type="float64")
# Options that mean nothing to a graph which Dask runs later.
EAGER_OPTIONS = (
    *("progress", "explain", "report", "join", "raw", "pages", "missing"),
    *("overwrite", "resume", "compress", "format_version", "levels", "chunks"),
)


def _merged(before: Steps, project: Step, source: Source, options: dict[str, Any]) -> Any:
    """The projection, from those of the blocks. None if it needs its whole axis in one task."""
    op, letter = project.by_name()["op"].lower(), project.by_name().get("axis", "z").lower()
    _, shape, letters, _, _ = Job(before, source.whole, None).result()
    axis = letters.index(letter if letter in letters else "t")
    dtype = DTYPES[Job((*before, project), source.whole, None).result()[0]]
    if op in ("max", "min"):
        parts = blockwise(before, source, options, (project,))
        # Merged by the same step, which orders zeros and NaN as in a direct call.
        merge = _Merge(project, letters, axis, options)
        return da.reduction(parts, _unchanged, merge, axis, dtype=parts.dtype, meta=parts._meta)
    if op in ("sum", "mean"):
        add = (TO_FLOAT64, step_by_name("project", op="sum", axis=letter))
        total = blockwise(before, source, options, add).sum(axis)
        return (total / shape[axis] if op == "mean" else total).astype(dtype)
    if op in ("std", "argmax"):
        image = blockwise(before, source, options) if before else source.named.array
        merged = image.astype(np.float64).std(axis) if op == "std" else image.argmax(axis)
        return merged.astype(dtype)
    return None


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


def described(
    array: Any, axes: str | None, calibration: Calibration | None
) -> tuple[str | None, Calibration | None, Files | None]:
    """The given axes and calibration, or those of the image that `from_array` made the array of.

    Dask forgets an image's axes, and taking its channels for z would be a silent misread. Last
    come the image's files, if the array is all of them and has no other calibration.
    """
    for leaf in leaves_of(array):
        if not isinstance(leaf, Image) or leaf.ndim < array.ndim:
            continue
        is_bare = leaf.axes == BARE_AXES[leaf.ndim]
        if len(array.dask.layers) == 2 and axes in (None, leaf.axes):
            own = calibration_of(leaf.spacing, leaf.unit, channels=leaf.channels)
            calibration = calibration.over(own) if calibration else own
            files = leaf._files() if calibration == own else None
            return axes or (None if is_bare else leaf.axes), calibration, files
        if not (axes or is_bare) and array.ndim > 2:
            raise ValueError(
                f"the array comes from an image with the axes {leaf.axes}, but would be taken "
                f"as {BARE_AXES.get(array.ndim)}: give axes="
            )
    return axes, calibration, None


def _split(steps: Steps, tail: Steps, source: Source, options: dict[str, Any]) -> Any:
    """The lazy result of `steps` and then `tail`, which is not split."""
    pending: Steps = ()
    for step in steps:
        job = Job((*pending, step), source.whole, None)
        array = _merged(pending, step, source, options) if step.name == "project" else None
        if array is None and job.is_global():
            array = blockwise((*pending, step), source, options)
        if array is None:
            pending += (step,)
        else:
            info = job.result()
            calibration = calibration_of(spacing_of(info), info[4], channels=job.channels())
            source, pending = Source(Named(array, info[2], calibration)), ()
    return blockwise(pending + tail, source, options) if pending + tail else source.named.array


def _as_operand(operand: Any) -> Any:
    """A task gets a patch of a lazy operand, as of any other, and not its steps."""
    if not isinstance(operand, Image) or operand._files():
        return operand
    if isinstance(operand._node, Input):
        given = operand._node.given
        return given if given.axes or given.calibration else given.array  # type: ignore[union-attr]
    return Named(da.from_array(operand), operand.axes)


def run_on_dask(
    steps: Steps,
    array: Any,
    out: Any,
    axes: str | None = None,
    spacing: Any = None,
    unit: str | None = None,
    interval: float | None = None,
    **options: Any,
) -> Any:
    axes, calibration, files = described(array, axes, calibration_of(spacing, unit, interval))
    if out is not None or any(step.name == "write" for step in steps):
        return run_here(steps, files or Named(array, axes, calibration), out, **options)
    for name in EAGER_OPTIONS:
        if options.pop(name, None) not in (None, False):
            raise ValueError(f"{name} needs a job that runs now: give `out`, or use Dask's own")
    settings_of(**options)
    if isinstance(array._meta, np.ma.MaskedArray):
        raise TypeError("the array's mask would be ignored: use dask.array.ma.filled")
    if any(map(math.isnan, array.shape)):
        raise ValueError("the Dask array's shape is unknown: call its compute_chunk_sizes() first")
    if is_int64(array):
        array = array.map_blocks(exact_float64, dtype=np.float64)
    if array.dtype != (dtype := voxel_type(array.dtype)):
        array = array.astype(dtype)
    # The whole pipeline is checked first, so that its parts mean what they do together.
    job = Job(steps, files or Named(array, axes, calibration), None)
    form, source = job.form(), Source(Named(array, job.axes_of(0), calibration), files)
    if form.kind != IMAGES:
        return run_here(steps, source.whole, **options)
    steps = with_operands(steps, list(map(_as_operand, operands_of(steps))))
    # A name may be used anywhere after its `as`, so nothing is split from the first word on.
    whole = next((at for at, step in enumerate(steps) if step.name in WORDS), len(steps))
    # Nor is it split if a step searches the data, since that may look back at earlier steps.
    whole *= not job.needs_search()
    if len(form.images) == 1:
        return _split(steps[:whole], steps[whole:], source, options)
    whole = min(whole, len(steps) - 1)
    name = "results"
    while name in identifiers_in(steps):
        name += "_"
    tails = (
        (*steps[whole:], word("as", name), word("from", f"{name}.{part}")) for part in form.names()
    )
    return named(
        tuple(form.names()), [_split(steps[:whole], tail, source, options) for tail in tails]
    )
