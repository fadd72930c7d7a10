"""One call of a step's function or of `run`, in this process."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ._calibration import calibration_of
from ._ends import sink_on_gpu, with_reading
from ._job import Job
from ._outputs import FileOptions, Outputs, check_options
from ._report import check_report
from ._steps import Steps
from ._types import Path, Progress, Spacing, is_path, library_of


def _add_writes(outputs: Outputs, job: Job, overwrite: bool, resume: bool, report: Any) -> None:
    """Gives each `write` a sink, so that the call's options and checks hold for its file too."""
    for position, step in enumerate(job.steps):
        if step.name == "write":
            path = step.values[0]
            if report is not None:
                check_report(report, path)
            names = partial(job.names_before, position)
            outputs.add_file(path, path, FileOptions(overwrite, resume), names)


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
    spacing: Spacing | None = None,
    unit: str | None = None,
    interval: float | None = None,
    overwrite: bool = False,
    resume: bool = False,
    compress: str | None = None,
    format_version: int | str | None = None,
    levels: int | str | None = None,
    chunks: int | str | Sequence[int] | None = None,
    progress: Progress | None = None,
    explain: bool = False,
    report: dict[str, Any] | Path | None = None,
    is_part: bool = False,
    answers: str = "",
    **options: Any,
) -> Any:
    # A call on a small array takes microseconds, so options that are left out cost only a test.
    settings = check_options(options, progress, report, (out,))
    if raw is not None or pages is not None or missing is not None:
        source = with_reading(source, raw=raw, pages=pages, missing=missing)
    is_calibrated = spacing is not None or unit is not None or interval is not None
    calibration = calibration_of(spacing, unit, interval) if is_calibrated else None
    job = Job(steps, source, axes, join, calibration)
    if answers:
        job.take_answers(answers)
    outputs = Outputs(job, explain, options.get("threads"))
    has_writes = False
    for step in steps:
        has_writes |= step.name == "write"
    has_format = not (compress is format_version is levels is chunks is None)
    if out is not None and is_path(out):
        file_options = FileOptions(overwrite, resume, compress, format_version, levels, chunks)
        outputs.add_file(None, out, file_options, partial(job.names_before, len(job.steps)))
    elif out is None and has_writes and steps[-1].name == "write":
        if has_format:
            raise ValueError(
                "compress, format_version, levels and chunks are for out: give a write its own"
            )
    else:
        if resume or has_format:
            FileOptions(overwrite, resume, compress, format_version, levels, chunks).refuse()
        if out is not None and library_of(out) == "cupy" and not explain:
            # The library checks by itself that the result suits a GPU array.
            outputs.add_sink(None, sink_on_gpu(out, "cupy"), out)
        else:
            outputs.add(None, job.form(None if explain else settings, progress), out)
    if has_writes:
        _add_writes(outputs, job, overwrite, resume, report)
    made = outputs.run(settings, progress, report, is_part)
    return made if explain else made[0]
