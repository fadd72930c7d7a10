"""Pipelines, and running them on any kind of source."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._contexts import Borrowed, settings_of
from ._eager import run_here
from ._job import Job
from ._methods import StepMethods
from ._steps import (
    Steps,
    make_step,
    operands_of,
    parse,
    step_by_name,
    steps_from_text,
    steps_of,
    text_of,
)
from ._types import TYPE_NUMBERS, Output, Path, Source, library_of, shown, voxel_type


def run_steps(steps: Steps, source: Source, out: Output | None, options: dict[str, Any]) -> Any:
    if library_of(source) == "dask":
        from ._dask import run_on_dask

        return run_on_dask(steps, source, out, **options)
    return run_here(steps, source, out, **options)


class Pipeline(StepMethods):
    """Steps to run as one job. Each step's method returns a longer pipeline.

    >>> Pipeline().subtract_background((1, 5, 5)).project("max")
    >>> Pipeline("subtract-background 1,5,5 ! project max")

    The text may branch with `as`, `from` and `write`. Pipelines never change, can be joined
    with +, and pickle.
    """

    _steps: Steps

    def __init__(self, text: str = "") -> None:
        if not isinstance(text, str):
            raise TypeError(f"a pipeline is text or a Pipeline, not {type(text).__name__}")
        self._steps = steps_from_text(text) if text else ()

    @classmethod
    def _of(cls, steps: Steps) -> Self:
        parse(steps)
        made = cls.__new__(cls)
        made._steps = steps
        return made

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a pipeline file: one step a line, and # comments."""
        return cls._of(steps_of(_core.pipeline_load(os.fsencode(path))))

    def _then(self, name: str, *values: Any) -> Self:
        return self._of((*self._steps, make_step(name, values)))

    def run(self, source: Source, out: Output | None = None, **options: Any) -> Any:
        """Runs the steps on the source: see `voxmill.run`."""
        return run_steps(self._steps, source, out, options)

    def warm_up(
        self, shape: Sequence[int], dtype: DTypeLike, *, axes: str | None = None, **options: Any
    ) -> None:
        """Pays now for starting the devices, and for the kernels and buffers that such arrays need.

        Later calls gain from it if they give the same devices, caps and threads.
        """
        settings, dtype = settings_of(**options), voxel_type(dtype)
        job = Job(self._steps, np.broadcast_to(np.zeros((), dtype), shape), axes)
        image = (TYPE_NUMBERS[dtype], tuple(shape), axes or "")
        with Borrowed(settings) as context:
            _core.warm_up(context, image, job.pipeline)

    def __add__(self, other: "Pipeline") -> Self:
        if not isinstance(other, Pipeline):
            return NotImplemented
        return self._of(self._steps + other._steps)

    def __str__(self) -> str:
        return text_of(self._steps)

    def __repr__(self) -> str:
        return f"Pipeline({shown(str(self))!r})"

    def _key(self) -> tuple[object, ...]:
        return (str(self), *map(id, operands_of(self._steps)))

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Pipeline) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    # By name, so that a pickle outlives this module's layout and the order of a step's parameters.
    def __getstate__(self) -> dict[str, Any]:
        return {"steps": [(step.name, step.by_name()) for step in self._steps]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._steps = tuple(step_by_name(name, **values) for name, values in state["steps"])


Pipeline.__module__ = "voxmill"


def run(
    source: Source, pipeline: Pipeline | str = "", out: Output | None = None, **options: Any
) -> Any:
    """Streams the source through the pipeline.

    Parameters
    ----------
    source
        A NumPy, CuPy, PyTorch or Dask array; anything sliceable with a shape and a dtype; a lazy
        `Image`; or a file, folder, glob pattern, "@list.txt" or list of files.
    pipeline : Pipeline or str
        Such as "subtract-background 1,5,5 ! project max".
    out : array or path, optional
        Anything sliceable of the result's shape and dtype, or a file to write.
    axes : str
        The source's axes, such as "tyx". Bare arrays are x, yx, zyx, tzyx or tczyx.
    spacing, unit, interval
        Set or correct the source's voxel size, such as "2,0.5,0.5um", and its seconds between
        time points: see `voxmill.image`.
    devices : str or list of str
        "auto" (default), "all", "cpu", "cuda", "opencl", "cuda:N" or "opencl:N".
    memory, device_memory : int or str
        Caps on the host's and on each device's memory, in bytes or such as "2G".
    threads : int
        Default: the CPUs that this process may use.
    progress : bool or callable
        True for a bar. A function gets (done, total) in bytes, and cancels the job by raising.
    join, raw, pages, missing, overwrite, resume, compress, format_version, levels, chunks, scratch
        For files, as on the command line. `overwrite` and `resume` hold for every `write` too.
    report : dict or path
        A dict to fill, or a .json file to write: seconds, passes, devices, warnings, and the
        numbers that steps have found.
    explain : bool
        Returns a description of the passes, tiles, memory and devices, and writes nothing.
    simd : str
        Overrides the CPU's instruction set: "sse2", "avx2", "avx512" or "neon".

    Returns
    -------
    `out`, if it is an array; None, if it is a file; else a new array. That is a CuPy, PyTorch or
    lazy Dask array for a source of that kind, and otherwise a NumPy array. Several results come as
    a named tuple, and a measurement as a `Table`, such as a `Histogram` or `Stats`. Without `out`,
    a pipeline that ends in `write` returns None.

    Raises
    ------
    ValueError, TypeError
        For a wrong parameter.
    OSError, DeviceError, MemoryError
        For trouble with a file, with a device, or with memory or a cap on it.
    """
    if not isinstance(pipeline, Pipeline):
        pipeline = Pipeline(pipeline)
    return pipeline.run(source, out, **options)
