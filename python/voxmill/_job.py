"""One call, run in this process."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from . import _core
from ._contexts import DEFAULT_SETTINGS, Borrowed, Settings, settings_of
from ._ends import (
    Adapter,
    End,
    Named,
    Opened,
    new_sink,
    sink_of,
    sink_on_gpu,
    source_of,
    with_reading,
)
from ._pages import fault_in
from ._progress import Bar
from ._report import check_report, deliver_report
from ._results import IMAGES, Measuring, named
from ._serving import Desk
from ._steps import SEARCHES, Steps, operand_name, operands_of, parse
from ._storage import check_apart, check_name_apart, operand_paths
from ._types import Path, Progress, is_path, library_of, warn


class Job:
    """Steps bound to their source and operands, which it keeps alive."""

    def __init__(
        self, steps: Steps, source: Any, axes: str | None, join: str | None = None
    ) -> None:
        has_operands = bool(operands_of(steps))
        self.pipeline = parse(steps, private=has_operands)
        self.ends: list[End[Any]] = [source_of(source, axes, join)]
        self.source: _core.Source = self.ends[0].handle
        self.inputs = [source]
        self._steps = steps
        if has_operands:
            self._bind_operands(steps)

    def _bind_operands(self, steps: Steps) -> None:
        for at, step in enumerate(steps):
            before: tuple[Any, ...] = ()
            for operand in operands_of((step,)):
                if isinstance(operand, Named):
                    operand, axes = operand
                elif (
                    step.name in SEARCHES
                    or isinstance(operand, Opened)
                    or not getattr(operand, "shape", ())
                ):
                    axes = None
                else:
                    # A bare array lines up with the last axes, as in NumPy, if its shape does.
                    before = before or self._info_after(steps[:at])
                    own = tuple(operand.shape)
                    axes = before[2][-len(own) :] if before[1][-len(own) :] == own else None
                self.inputs.append(operand)
                self.ends.append(source_of(operand, axes))
        self._bind(self.pipeline)

    def _bind(self, pipeline: _core.Pipeline) -> None:
        for index, end in enumerate(self.ends[1:]):
            _core.pipeline_bind(pipeline, operand_name(index), end.handle)

    def _info_after(self, steps: Steps) -> _core.Info:
        if not steps:
            return _core.source_info(self.source)[0]
        pipeline = parse(steps, private=True)
        self._bind(pipeline)
        return _core.result_info(self.source, pipeline)

    def sources(self) -> Iterator[tuple[Any, _core.Source]]:
        """Each input as it was given, and its source. An operand's path is opened for this."""
        yield from zip(self.inputs, (end.handle for end in self.ends), strict=True)
        for name in operand_paths(self._steps):
            yield name, _core.source_open((os.fsencode(name),), None, "z")

    def result_names(self) -> list[str]:
        return [name for name, _ in self.results()[1] if name]

    def axes_of(self, number: int) -> str:
        """Of the source, which is number 0, or of an operand."""
        return _core.source_info(self.ends[number].handle)[0][2]

    def result(self) -> _core.Info:
        return _core.result_info(self.source, self.pipeline)

    def results(self) -> tuple[int, list[tuple[Any, int]], int, bool]:
        """The kind, the name and type of each image, the bins, and whether a step is global."""
        return _core.describe_results(self.source, self.pipeline)

    def run(
        self, sinks: list[End[_core.Sink]], settings: Settings, progress: Progress | None
    ) -> Any:
        """Returns the report, and any measurements."""
        handles = tuple([sink.handle for sink in sinks])
        sink = handles[0] if len(sinks) == 1 else _core.sink_to_several(handles)
        bar = Bar() if progress is True else None
        watcher = progress if callable(progress) else bar
        adapters = [end.borrowed for end in (*self.ends, *sinks) if type(end.borrowed) is Adapter]
        try:
            with Borrowed(settings) as context:
                run = partial(_core.run, context, self.source, self.pipeline, sink)
                if not adapters:
                    return run(watcher)
                desk = Desk()
                for adapter in adapters:
                    adapter.desk = desk
                return desk.serve(partial(run, partial(desk.ask, watcher or _go_on)))
        finally:
            if bar:
                bar.close()


def _go_on(done: int, total: int) -> None:
    """Asking for this lets a failure at the desk cancel the job."""


def _sinks_for(
    job: Job, images: list[tuple[Any, int]], out: Any, explain: bool
) -> tuple[Any, list[End[_core.Sink]]]:
    """What the call returns, and a sink for each image."""
    several = len(images) > 1
    if out is None and explain:
        return None, [End(_core.sink_to_callback(None), None) for _ in images]
    if several and out is not None and not (isinstance(out, tuple) and len(out) == len(images)):
        raise TypeError(
            f"out must be a tuple of arrays for {', '.join(name for name, _ in images)}"
        )
    form = job.result()[1:]
    arrays: list[Any] = []
    sinks = []
    for index, (_, number) in enumerate(images):
        result: Any = (number, *form)
        if out is None:
            array, sink = new_sink(job.inputs[0], job.ends[0], result)
        else:
            array = out[index] if several else out
            check_apart(array, job.inputs + arrays, job.sources)
            sink = sink_of(array, result)
        arrays.append(array)
        sinks.append(sink)
    return named(tuple(name for name, _ in images), arrays) if several else arrays[0], sinks


def run_here(
    steps: Steps,
    source: Any,
    out: Any = None,
    *,
    axes: str | None = None,
    join: str | None = None,
    raw: str | None = None,
    pages: str | None = None,
    missing: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    compress: str | None = None,
    format_version: int | str | None = None,
    progress: Progress | None = None,
    explain: bool = False,
    report: dict[str, Any] | Path | None = None,
    is_part: bool = False,
    **options: Any,
) -> Any:
    settings = settings_of(**options) if options else DEFAULT_SETTINGS
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise TypeError(f"progress must be True or a function of (done, total), not {progress!r}")
    if report is not None:
        check_report(report, out)
    job = Job(steps, with_reading(source, raw=raw, pages=pages, missing=missing), axes, join)
    is_file = out is not None and is_path(out)
    if not is_file and (compress is not None or format_version is not None):
        name = "format_version" if compress is None else "compress"
        raise ValueError(f"{name} is for files, and out is not one")
    if resume and not is_file:
        raise ValueError("resume is for files, and out is not one")
    measuring = None
    if is_file:
        version = None if format_version is None else str(format_version)
        sinks = [
            End(_core.sink_to_file(os.fsencode(out), overwrite, resume, compress, version), None)
        ]
        check_name_apart(os.fsdecode(out), job.inputs, job.result_names)
        out = None
    elif library_of(out) == "cupy" and not explain:
        # The library checks by itself that the result suits a GPU array.
        sinks = [sink_on_gpu(out, "cupy")]
    else:
        kind, images, bins, _ = job.results()
        if kind == IMAGES:
            is_new = out is None
            out, sinks = _sinks_for(job, images, out, explain)
            if is_new:
                fault_in(out, options.get("threads"))
        elif out is None:
            measuring = Measuring(kind, bins, job.result()[1], source, job.ends[0])
            sinks = [measuring.sink]
        else:
            raise TypeError(
                "a measurement is returned, or written to a file: out cannot be an array"
            )
    if explain:
        with Borrowed(settings) as context:
            sink = _core.sink_to_several(tuple(sink.handle for sink in sinks))
            return _core.explain(
                context, job.source, job.pipeline, sink if len(sinks) > 1 else sinks[0].handle
            )
    found, measurements = job.run(sinks, settings, progress)
    if measuring:
        out = measuring.result(measurements)
    if report is not None:
        deliver_report(found, report)
    if found["warnings"]:
        # One block of an image may well be all background.
        warn(text for text in found["warnings"] if not (is_part and "no voxel was" in text))
    return out
