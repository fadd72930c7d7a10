"""Steps with their inputs, as the library takes them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from . import _core
from ._calibration import Calibration
from ._contexts import Borrowed, Settings
from ._ends import Adapter, End, Named, source_of
from ._files import Files
from ._graph import Input, Lazy, Node, Program, program_of
from ._progress import Bar
from ._results import Form
from ._serving import Server
from ._steps import (
    Steps,
    first_steps,
    image_paths,
    operand_name,
    operand_places,
    operands_of,
    parse,
    parse_shared,
    with_operands,
)
from ._types import Progress


def axes_for_bare(array: Any, info: _core.Info, may_extend: bool = False) -> str | None:
    """The image's last axes, if the array's shape lines up with them as in NumPy.

    With `may_extend` it also does where the image has length 1 and the array does not.
    """
    shape = tuple(getattr(array, "shape", ()))
    if not 0 < len(shape) <= len(info[1]):
        return None
    lengths = info[1][-len(shape) :]
    fits = shape == lengths or all(
        own in (1, length) or (may_extend and length == 1)
        for own, length in zip(shape, lengths, strict=True)
    )
    return info[2][-len(shape) :] if fits else None


def _unwrapped(value: Any) -> Any:
    """The files or the array of a lazy image without steps, and anything else as it is."""
    is_input = isinstance(value, Lazy) and isinstance(value._node, Input)
    return value._node.given if is_input else value


def _with_lazy_inputs(steps: Steps, source: Any, given: Named) -> tuple[Steps, Any, dict[str, Any]]:
    """Puts the steps of a lazy source and of lazy operands first, so that all are one job."""
    operands = operands_of(steps)
    lazy = [operand for operand in operands if isinstance(operand, Lazy)]
    last: Node
    if not isinstance(source, Lazy):
        last = Input(source if isinstance(source, Files) and not any(given[1:]) else given)
    elif given.axes in (None, source._node.info[2]) and not any(given[2:]):
        last = source._node
    else:
        raise ValueError(
            "a lazy image has its axes and calibration already: give others to voxmill.open or "
            "voxmill.image, before any step"
        )
    program = program_of(last, kept=[operand._node for operand in lazy], later=steps)
    names = iter(program.names)
    operands = [next(names) if isinstance(operand, Lazy) else operand for operand in operands]
    return program.steps + with_operands(steps, operands), program.source, program.bound


class Job:
    """Steps bound to their source and operands, which it keeps alive.

    `inputs` are the arrays, paths and `Files` behind the source and then behind each bound name.
    `endpoints` are their sources, in the same order.
    """

    def __init__(
        self,
        steps: Steps,
        source: Any,
        axes: str | None,
        join: str | None = None,
        calibration: Calibration | None = None,
        bound: Mapping[str, Any] | None = None,
    ) -> None:
        operands = operands_of(steps)
        is_lazy = isinstance(source, Lazy) and isinstance(source := _unwrapped(source), Lazy)
        for operand in operands:
            if isinstance(operand, Lazy):
                steps = with_operands(steps, list(map(_unwrapped, operands)))
                is_lazy |= not isinstance(operand._node, Input)
        if type(source) is Named:
            source, own_axes, own, own_join = source
            axes, join = axes or own_axes, join or own_join
            calibration = calibration.over(own) if calibration else own
        if is_lazy:
            given = Named(source, axes, calibration, join)
            steps, source, bound = _with_lazy_inputs(steps, source, given)
            given = source if isinstance(source, Named) else Named(source, None)
            source, axes, calibration, join = given
        self.steps = steps
        self.pipeline = parse(steps, private=True) if operands or bound else parse_shared(steps)
        self.endpoints: list[End[Any]] = [source_of(source, axes, join, calibration)]
        self.source: _core.Source = self.endpoints[0].handle
        self.inputs = [source]
        self._names: list[str] = []
        self.answers = ""
        if operands or bound:
            self._bind_operands(bound)

    @classmethod
    def of(cls, program: Program, axes: str | None = None) -> Job:
        return cls(program.steps, program.source, axes, bound=program.bound)

    def _add_input(self, name: str, given: Any, axes: str | None = None) -> None:
        calibration = join = None
        if type(given) is Named:
            given, axes, calibration, join = given
        self._names.append(name)
        self.inputs.append(given)
        self.endpoints.append(source_of(given, axes, join, calibration))

    def _bind_operands(self, bound: Mapping[str, Any] | None) -> None:
        for name, given in bound.items() if bound else ():
            self._add_input(name, given)
        for index, (position, parameter, operand) in enumerate(operand_places(self.steps)):
            axes = None
            # Neither `Files` nor `Named` has a shape, so this is a bare array.
            if parameter["broadcasts"] and hasattr(operand, "shape"):
                axes = axes_for_bare(operand, self._info_before(position))
            self._add_input(operand_name(index), operand, axes)
        self._bind(self.pipeline)

    def _bind(self, pipeline: _core.Pipeline) -> _core.Pipeline:
        for name, end in zip(self._names, self.endpoints[1:], strict=True):
            _core.pipeline_bind(pipeline, name, end.handle)
        return pipeline

    def _first(self, count: int) -> _core.Pipeline:
        return self._bind(parse(first_steps(self.steps, count), private=True))

    def _info_before(self, position: int) -> _core.Info:
        if not position:
            return _core.source_info(self.source)[0]
        return _core.result_info(self.source, self._first(position))

    def names_before(self, position: int) -> list[str]:
        """Of the results that reach the step at `position`, if they have names."""
        return [n for n, _ in _core.describe_results(self.source, self._first(position))[1] if n]

    def sources(self) -> Iterator[tuple[Any, _core.Source]]:
        """Each input as it was given, and its source. Files that steps name are opened anew."""
        yield from zip(self.inputs, (end.handle for end in self.endpoints), strict=True)
        for name in image_paths(self.steps, self._names):
            yield name, _core.source_open((os.fsencode(name),), None, "z")

    def axes_of(self, number: int) -> str:
        """Of the source, which is number 0, or of an operand."""
        return _core.source_info(self.endpoints[number].handle)[0][2]

    def result(self) -> _core.Info:
        return _core.result_info(self.source, self.pipeline)

    def metadata(self) -> dict[str, list[Any]]:
        return dict(json.loads(_core.result_metadata(self.source, self.pipeline)))

    def channels(self) -> tuple[str, ...]:
        return tuple(self.metadata().get("channels", ()))

    def form(self, settings: Settings | None = None, progress: Progress | None = None) -> Form:
        """With `settings` it runs a search that the shape depends on."""
        described = _core.describe_results(self.source, self.pipeline)
        kind, images, bins, _, _, is_open, holds_objects, info = described
        if is_open and settings is not None:
            self.search(settings, progress)
            return self.form()
        return Form(kind, images, bins, info, is_open, holds_objects)

    def needs_search(self) -> bool:
        return _core.describe_results(self.source, self.pipeline)[4] > 0

    def search(self, settings: Settings, progress: Progress | None = None) -> None:
        """Runs the searches that a run would start with, and so spares it them."""
        watcher = progress if callable(progress) else None
        self.take_answers(self._call(_core.search, (), (), settings, watcher))

    def take_answers(self, answers: str) -> Job:
        """From a job with the same data and the same first steps."""
        if answers:
            self.answers = answers
            self.pipeline = self._bind(parse(self.steps, private=True))
            _core.pipeline_set_answers(self.pipeline, answers)
        return self

    def is_global(self) -> bool:
        """Whether a step needs a figure of its whole input."""
        return _core.describe_results(self.source, self.pipeline)[3]

    def run(
        self,
        sink: _core.Sink,
        outputs: Sequence[End[_core.Sink]],
        settings: Settings,
        progress: Progress | None,
    ) -> tuple[_core.Report, list[str]]:
        """Runs to `sink`, which is made of `outputs`. Returns the report and its warnings."""
        bar = Bar() if progress is True else None
        watcher = progress if callable(progress) else bar
        try:
            done: tuple[_core.Report, list[str]]
            done = self._call(_core.run, (sink,), outputs, settings, watcher)
            return done
        finally:
            if bar:
                bar.close()

    def _call(
        self,
        function: Callable[..., Any],
        sinks: tuple[_core.Sink, ...],
        outputs: Sequence[End[_core.Sink]],
        settings: Settings,
        watcher: Callable[[int, int], object] | None,
    ) -> Any:
        """Calls `_core.run` or `_core.search`, and meanwhile serves their calls into Python."""
        adapters = [e.borrowed for e in (*self.endpoints, *outputs) if type(e.borrowed) is Adapter]
        with Borrowed(settings) as context:
            if not adapters:
                return function(context, self.source, self.pipeline, *sinks, watcher)
            server = Server()
            for adapter in adapters:
                adapter.server = server
            watch = partial(server.ask, watcher or _go_on)
            try:
                return server.serve(
                    partial(function, context, self.source, self.pipeline, *sinks, watch)
                )
            finally:
                for adapter in adapters:
                    adapter.server = None


def _go_on(done: int, total: int) -> None:
    """A progress function that does nothing, through which a failed `Server` cancels the job."""
