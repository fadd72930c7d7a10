"""One call, run in this process."""

from __future__ import annotations

import json
import os
import pathlib
from typing import Any

from . import _core
from ._contexts import DEFAULT_SETTINGS, Borrowed, Settings, settings_of
from ._ends import Adapter, End, check_apart, new_sink, sink_of, source_of
from ._progress import Bar
from ._steps import Steps, operand_name, operands_of, parse
from ._types import Path, Progress, is_path, warn


class Job:
    """Steps bound to their source and operands, which it keeps alive."""

    def __init__(
        self, steps: Steps, source: Any, axes: str | None, join: str | None = None
    ) -> None:
        self.pipeline = parse(steps)
        self.ends: list[End[Any]] = [source_of(source, axes, join)]
        self.source: _core.Source = self.ends[0].handle
        self.inputs = [source, *operands_of(steps)]
        for index, operand in enumerate(self.inputs[1:]):
            self.ends.append(source_of(operand, self._axes_for(operand)))
            _core.pipeline_bind(self.pipeline, operand_name(index), self.ends[-1].handle)

    def _axes_for(self, operand: Any) -> str | None:
        """A bare array lines up with the source's last axes, as in NumPy, if its shape does."""
        _, shape, axes, _, _ = _core.source_info(self.source)[0]
        own = tuple(getattr(operand, "shape", ()))
        if own and not hasattr(operand, "spacing") and shape[-len(own) :] == own:
            return axes[-len(own) :]
        return None

    def result(self) -> _core.Info:
        return _core.result_info(self.source, self.pipeline)

    def run(self, sink: End[_core.Sink], settings: Settings, progress: Progress | None) -> Any:
        """Returns the report."""
        bar = Bar() if progress is True else None
        watcher = progress if callable(progress) else bar
        try:
            with Borrowed(settings) as context:
                return _core.run(context, self.source, self.pipeline, sink.handle, watcher)
        except OSError:
            for _, borrowed in (*self.ends, sink):
                if isinstance(borrowed, Adapter) and borrowed.failure:
                    raise borrowed.failure from None
            raise
        finally:
            if bar:
                bar.close()


def _check_report(report: object) -> None:
    if not isinstance(report, dict) and not str(report).lower().endswith(".json"):
        raise ValueError(f"report must be a dict to fill or a .json file, not {report!r}")


def _deliver(found: dict[str, Any], report: dict[str, Any] | Path) -> None:
    if isinstance(report, dict):
        report.update(found)
        return
    path = pathlib.Path(report)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(found, indent=2) + "\n")


def run_here(
    steps: Steps,
    source: Any,
    out: Any = None,
    *,
    axes: str | None = None,
    join: str | None = None,
    overwrite: bool = False,
    compress: str | None = None,
    progress: Progress | None = None,
    explain: bool = False,
    report: dict[str, Any] | Path | None = None,
    **options: Any,
) -> Any:
    settings = settings_of(**options) if options else DEFAULT_SETTINGS
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise TypeError(f"progress must be True or a function of (done, total), not {progress!r}")
    if report is not None:
        _check_report(report)
    job = Job(steps, source, axes, join)
    if out is not None and is_path(out):
        sink, out = End(_core.sink_to_file(os.fsencode(out), overwrite, compress), None), None
    elif compress is not None:
        raise ValueError("compress is for files, and out is not one")
    elif explain and out is None:
        sink = End(_core.sink_to_callback(None), None)
    else:
        result = job.result()
        if out is None:
            out, sink = new_sink(source, job.ends[0], result)
        else:
            check_apart(out, job.inputs)
            sink = sink_of(out, result)
    if explain:
        with Borrowed(settings) as context:
            return _core.explain(context, job.source, job.pipeline, sink.handle)
    found = job.run(sink, settings, progress)
    if report is not None:
        _deliver(found, report)
    if found["warnings"]:
        warn(found["warnings"])
    return out
