"""Computing lazy images, tables and outputs, any number of them as one job."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from . import _core
from ._display import pipeline_text
from ._graph import Lazy, Node, program_of
from ._job import Job
from ._outputs import FileOptions, Outputs, check_options
from ._results import Form, results_type
from ._types import Output, Path, Progress, is_path, warn

MAX_OUTPUTS = 32  # of one pipeline


def describe(node: Node) -> Form:
    return Job.of(program_of(node)).form()


class Result(Lazy):
    """What lazy images and tables have in common."""

    _form: Form

    def compute(self, **options: Any) -> Any:
        """Computes this alone, and returns it. The options are those of `voxmill.compute`."""
        return _compute_one(self, options)

    def to(
        self,
        out: Output | tuple[Output, ...],
        *,
        overwrite: bool = False,
        resume: bool = False,
        compress: str | None = None,
        format_version: int | str | None = None,
        levels: int | str | None = None,
        chunks: int | str | Sequence[int] | None = None,
    ) -> Write:
        """Says where this goes: to a file, or into an array. Nothing is written yet.

        Give the result to `voxmill.compute`, or call its `compute`. The options are as on the
        command line.
        """
        options = FileOptions(overwrite, resume, compress, format_version, levels, chunks)
        if is_path(out):
            options.sink(out)  # Checks the name and the options.
        else:
            options.refuse()
        return Write(self, out, options)


class LazyTable(Result):
    """A measurement that has not been taken. Computing it gives a `Table`."""

    def __init__(self, node: Node, form: Form) -> None:
        self._node, self._form = node, form

    def __repr__(self) -> str:
        return f"<voxmill.LazyTable: {pipeline_text(self._node)}>"


class _Several(Result):
    def __init__(self, node: Node, form: Form) -> None:
        self._node, self._form = node, form


class LazyResults:
    """Mixed into the named tuple of a step's several lazy images, to compute or write them all."""

    _all: _Several

    @staticmethod
    def of(node: Node, form: Form, parts: Sequence[Any]) -> Any:
        return _lazy_results(_Several(node, form), parts)

    def compute(self, **options: Any) -> Any:
        """A named tuple of arrays."""
        return self._all.compute(**options)

    def to(self, out: Path | tuple[Output, ...], **options: Any) -> Write:
        """As `Image.to`, with {name} in the path, or a tuple of arrays."""
        return self._all.to(out, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _lazy_results, (self._all, tuple(self))  # type: ignore[arg-type]


@lru_cache
def _lazy_results_type(names: tuple[str, ...]) -> Any:
    return type("Results", (LazyResults, results_type(names)), {})


def _lazy_results(several: _Several, parts: Sequence[Any]) -> Any:
    made = _lazy_results_type(tuple(name for name, _ in several._form.images))(*parts)
    made._all = several
    return made


class Write:
    """A lazy result with the file or array that it goes to. `to` makes one."""

    def __init__(self, result: Result, out: Any, options: FileOptions) -> None:
        self._result, self._out, self._options = result, out, options
        self._is_forgotten = True

    def compute(self, **options: Any) -> Any:
        """Writes this alone. The options are those of `voxmill.compute`."""
        return _compute_one(self, options)

    def _target(self) -> str:
        return repr(os.fsdecode(self._out)) if is_path(self._out) else "an array"

    def __repr__(self) -> str:
        return f"<voxmill.Write to {self._target()}: compute() writes it>"

    def __getstate__(self) -> dict[str, Any]:
        self._is_forgotten = False  # The copy may be computed instead.
        return vars(self)

    # `image.to(path)` on a line of its own looks as if it wrote the file.
    def __del__(self, warn: Callable[[list[str]], None] = warn) -> None:
        if self._is_forgotten:
            warn([f"nothing was written to {self._target()}: call compute() on the result of to()"])


LazyTable.__module__ = Write.__module__ = "voxmill"


def _as_write(thing: Any) -> tuple[Result, Any, FileOptions]:
    if isinstance(thing, Write):
        return thing._result, thing._out, thing._options
    if isinstance(thing, (Result, LazyResults)):
        return thing if isinstance(thing, Result) else thing._all, None, FileOptions()
    hint = ": put a * before it" if isinstance(thing, (list, tuple)) else ""
    raise TypeError(
        f"compute takes lazy images, tables and what their to() gives, not {type(thing).__name__}"
        + hint
    )


def _write_names(outs: Sequence[Any]) -> list[str]:
    """A file goes by its name without the folder, so that a job resumes wherever it is run from."""
    names: list[str] = []
    for number, out in enumerate(outs, 1):
        name = f"result_{number}"
        if is_path(out):
            path, part = map(os.fsdecode, _core.split_name(os.fsencode(out)))
            name = os.path.basename(path.rstrip("/")) + (part and f"::{part}")
        while name in names:
            name = f"{number}_{name}"
        names.append(name)
    return names


def _compute(
    things: Sequence[Any],
    on_host: bool,
    *,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
    explain: bool = False,
    report: dict[str, Any] | Path | None = None,
    **options: Any,
) -> Any:
    for thing in things:
        if isinstance(thing, Write):
            thing._is_forgotten = False
    results, outs, own_options = zip(*map(_as_write, things), strict=True)
    settings = check_options(options, progress, report, outs)
    # A lone result needs no `write`, so its job is the same as that of `voxmill run`.
    names: Sequence[str | None] = [None]
    if len(things) == 1:
        job = Job.of(program_of(results[0]._node))
    else:
        names = written = _write_names(outs)
        writes = [(result._node, name) for result, name in zip(results, written, strict=True)]
        job = Job.of(program_of(None, writes))
    outputs = Outputs(job, explain, options.get("threads"), on_host)
    resumes = resume or any(own.resume for own in own_options)
    if resumes and not all(map(is_path, outs)):
        raise ValueError("resume is for files, and not every result goes to one")
    for name, result, out, own in zip(names, results, outs, own_options, strict=True):
        if is_path(out):
            own = own._replace(overwrite=own.overwrite or overwrite, resume=own.resume or resume)
            outputs.add_file(name, out, own, result._form.names)
        elif result._form.is_provisional and not explain:
            alone = job if len(things) == 1 else Job.of(program_of(result._node))
            outputs.add(name, alone.form(settings, progress), out)
        else:
            outputs.add(name, result._form, out)
    return outputs.run(settings, progress, report)


def _compute_one(thing: Any, options: dict[str, Any]) -> Any:
    made = compute(thing, **options)
    return made if isinstance(made, str) else made[0]


def arrays_of(images: Sequence[Result]) -> list[NDArray[Any]]:
    """NumPy arrays, wherever the inputs lie. As many as a pipeline can write share a job."""
    groups = (images[at : at + MAX_OUTPUTS] for at in range(0, len(images), MAX_OUTPUTS))
    return [array for group in groups for array in _compute(group, True)]


def compute(*things: Any, **options: Any) -> Any:
    """Computes lazy things as one job, which shares their reads and their common steps.

    >>> figures, _ = compute(smooth.stats(), smooth.to("smooth.ome.zarr"))

    Parameters
    ----------
    *things
        Lazy images, lazy tables, a step's several results, or what their `to` returns.
    overwrite, resume : bool
        For every file.
    devices, memory, device_memory, threads, scratch, simd, progress, report, explain
        As for `voxmill.run`.

    Returns
    -------
    A tuple with an item for each thing: an array, a `Table`, a named tuple of arrays, or None for
    a file. Either all files appear, or none does.
    """
    return _compute(things, False, **options) if things else ()
