"""The files, arrays and tables that a job's results go to, and running the job to them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from . import _core
from ._contexts import DEFAULT_SETTINGS, Borrowed, Settings, settings_of
from ._ends import End, new_sink, sink_of
from ._job import Job
from ._pages import fault_in
from ._report import check_report, deliver_report
from ._results import IMAGES, Form, Measuring, named
from ._storage import check_apart, check_name_apart
from ._types import Path, Progress, warn


def _as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)


class FileOptions(NamedTuple):
    overwrite: bool = False
    resume: bool = False
    compress: str | None = None
    format_version: int | str | None = None
    levels: int | str | None = None
    chunks: int | str | Sequence[int] | None = None

    def sink(self, path: Any) -> _core.Sink:
        texts = _as_text(self.format_version), _as_text(self.levels), _as_text(self.chunks)
        return _core.sink_to_file(os.fsencode(path), *self[:3], *texts)

    def refuse(self) -> None:
        """For a result that goes to no file."""
        for name, value in zip(self._fields[1:], self[1:], strict=True):
            if value is not None and value is not False:
                raise ValueError(f"{name} is for files, and out is not one")


def check_options(
    options: dict[str, Any], progress: object, report: object, outs: Iterable[Any]
) -> Settings:
    settings = settings_of(**options) if options else DEFAULT_SETTINGS
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise TypeError(f"progress must be True or a function of (done, total), not {progress!r}")
    if report is not None:
        for out in outs:
            check_report(report, out)
    return settings


class Outputs:
    """A sink for each result. A result's name is that of its `write`, or None for the last one."""

    __slots__ = ("_arrays", "_ends", "_explain", "_job", "_made", "_on_host", "_sinks", "_threads")

    def __init__(self, job: Job, explain: bool, threads: int | None, on_host: bool = False) -> None:
        self._job, self._explain, self._threads, self._on_host = job, explain, threads, on_host
        self._sinks: dict[str | None, _core.Sink] = {}
        self._ends: list[End[_core.Sink]] = []
        self._arrays: list[Any] = []  # that the caller gave
        self._made: list[Any] = []

    def add_sink(self, name: str | None, end: End[_core.Sink], made: Any) -> None:
        self._sinks[name] = end.handle
        self._ends.append(end)
        self._made.append(made)

    def add_file(
        self, name: str | None, path: Any, options: FileOptions, names: Callable[[], list[str]]
    ) -> None:
        """`names` gives what {name} stands for in the path."""
        self.add_sink(name, End(options.sink(path), None), None)
        check_name_apart(os.fsdecode(path), self._job.inputs, names)

    def add(self, name: str | None, form: Form, out: Any) -> None:
        """A result to return, or to put into the array or tuple of arrays `out`."""
        kind, images, info = form.kind, form.images, form.info
        if kind != IMAGES:
            if out is not None:
                raise TypeError(
                    "a measurement is returned, or written to a file: out cannot be an array"
                )
            measuring = Measuring(name, form, self._job.inputs[0], self._job.endpoints[0])
            self.add_sink(name, measuring.sink, measuring)
        elif len(images) == 1:
            self.add_sink(name, *self._array_sink(info, out))
        else:
            names = tuple(form.names())
            if out is not None and not (isinstance(out, tuple) and len(out) == len(images)):
                raise TypeError(f"out must be a tuple of arrays for {', '.join(names)}")
            each = [
                self._array_sink((number, *info[1:]), None if out is None else out[index])
                for index, (_, number) in enumerate(images)
            ]
            self._ends += [end for end, _ in each]
            several = _core.sink_to_several(tuple(end.handle for end, _ in each))
            self.add_sink(name, End(several, None), named(names, [array for _, array in each]))

    def _array_sink(self, info: _core.Info, out: Any) -> tuple[End[_core.Sink], Any]:
        job = self._job
        if out is not None:
            check_apart(out, job.inputs + self._arrays, job.sources)
            self._arrays.append(out)
            return sink_of(out, info), out
        if self._explain:
            return End(_core.sink_to_callback(None), None), None
        array, end = new_sink(None if self._on_host else job.inputs[0], job.endpoints[0], info)
        fault_in(array, self._threads)
        return end, array

    def run(
        self,
        settings: Settings,
        progress: Progress | None,
        report: dict[str, Any] | Path | None,
        is_part: bool = False,
    ) -> Any:
        """A tuple of the results, in the order in which they were added; or the explanation."""
        job, sinks = self._job, self._sinks
        if len(sinks) == 1 and None in sinks:
            sink = sinks[None]
        else:
            names = tuple(None if name is None else os.fsencode(name) for name in sinks)
            sink = _core.sink_to_named(names, tuple(sinks.values()))
        if self._explain:
            with Borrowed(settings) as context:
                return _core.explain(context, job.source, job.pipeline, sink)
        done, warnings = job.run(sink, self._ends, settings, progress)
        made = self._made
        for index, result in enumerate(made):
            if type(result) is Measuring:
                made[index] = result.result(done)
        if report is not None:
            deliver_report(_core.report_summary(done), report)
        if warnings:
            # One block of a Dask array may well be all background.
            warn(text for text in warnings if not (is_part and "no voxel was" in text))
        return tuple(made)
