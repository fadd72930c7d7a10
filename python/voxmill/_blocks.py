"""A pipeline as a Dask graph with one task for each block of its result.

A task runs the steps and a crop to its block, on a source that has the whole image's shape but
holds just the patches that the planner asks for. So halos and borders are those of a direct call.
"""

from __future__ import annotations

import bisect
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from . import _core
from ._contexts import settings_of
from ._eager import run_here
from ._ends import Named, names_of, refuse_mask
from ._files import Files
from ._image import Image
from ._job import Job
from ._steps import Step, Steps, crop_step, operand_name, operand_places, with_operands
from ._types import DTYPES, library_of

Box = tuple[slice, ...]
Shape = tuple[int, ...]
# An input's shape and dtype, its options with None for the array, and the boxes of its patches.
# An input that lies in files is those instead: a task reads them itself, with all that they say.
Layout = tuple[Shape, Any, Named, list[Box]] | Files

# A worker's tasks take turns: each uses all its cores or GPUs, and they share one context.
_turn = threading.Lock()


def _new_turn() -> None:
    global _turn
    _turn = threading.Lock()


os.register_at_fork(after_in_child=_new_turn)


def run_in_turn(steps: Steps, source: Any, options: dict[str, Any]) -> Any:
    with _turn:
        return run_here(steps, source, is_part=True, **options)


class Patchwork:
    """An array of which only some boxes are present."""

    def __init__(self, shape: Shape, dtype: Any, boxes: list[Box], patches: list[Any]) -> None:
        self.shape, self.dtype = shape, dtype
        for patch in patches:
            refuse_mask(patch)
        self._patches = list(zip(boxes, patches, strict=True))

    def __getitem__(self, key: Box) -> NDArray[Any]:
        wanted = [range(length)[part] for part, length in zip(key, self.shape, strict=True)]
        voxels: Any = np.zeros([len(indices) for indices in wanted], self.dtype)
        for box, patch in self._patches:
            to, of = [], []
            for indices, held in zip(wanted, box, strict=True):
                part = slice(*(bisect.bisect_left(indices, end) for end in (held.start, held.stop)))
                to.append(part)
                of.append(slice(indices[part].start - held.start, None, indices.step))
            if all(part.stop > part.start for part in to):
                np.copyto(voxels[(*to, ...)], patch[tuple(of)][tuple(map(_as_long, to))], "safe")
        return voxels


def _as_long(part: slice) -> slice:
    return slice(part.stop - part.start)


def _input_of(layout: Layout, patches: list[Any]) -> Named | Files:
    if isinstance(layout, Files):
        return layout
    shape, dtype, given, boxes = layout
    return given._replace(array=Patchwork(shape, dtype, boxes, patches))


class Block:
    """The task for one block. Its arguments are the patches of the source and of each operand."""

    def __init__(self, steps: Steps, layouts: list[Layout], options: dict[str, Any]) -> None:
        self._steps, self._layouts, self._options = steps, layouts, options

    def __call__(self, *patches: list[Any]) -> Any:
        source, *operands = map(_input_of, self._layouts, patches)
        return run_in_turn(with_operands(self._steps, operands), source, self._options)


def _overlaps(
    chunks: Sequence[int], starts: Shape, stops: Shape
) -> Iterator[tuple[int, int, slice]]:
    """Each chunk's index and start, with a part of the axis that it shares with the ranges."""
    edges = [0, *itertools.accumulate(chunks)]
    for start, stop in zip(starts, stops, strict=True):
        for index in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)):
            part = slice(max(start, edges[index]), min(stop, edges[index + 1]))
            if part.stop > part.start:
                yield index, edges[index], part


def _cut(within: Box, chunk: Any) -> Any:
    """A copy, so that a halo neither keeps nor carries its whole chunk."""
    return np.array(chunk[within], subok=True)


def _patches(
    array: Any, ranges: list[tuple[Shape, Shape]], prefix: str, graph: dict[Any, Any]
) -> tuple[list[Box], list[Any]]:
    """Adds the tasks that cut these ranges from the chunks, and returns their boxes and keys."""
    boxes, keys = [], []
    along = [_overlaps(chunks, *span) for chunks, span in zip(array.chunks, ranges, strict=True)]
    for found in itertools.product(*along):
        index = tuple(at for at, _, _ in found)
        within = tuple(slice(part.start - start, part.stop - start) for _, start, part in found)
        key: tuple[Any, ...] = (array.name, *index)
        if any(w != slice(0, c[i]) for w, c, i in zip(within, array.chunks, index, strict=True)):
            whole, key = key, (f"{prefix}-halo", len(graph))
            graph[key] = (partial(_cut, within), whole)
        boxes.append(tuple(part for _, _, part in found))
        keys.append(key)
    return boxes, keys


def _followed_axes(axes: str, result: _core.Info, job_with: Callable[..., Job]) -> dict[str, int]:
    """The input's axis for each of the result's that has one.

    That is the axis of the same name, unless a step turns the image, as `reconstruct` makes z of y.
    """

    def needed(*later: Step) -> list[tuple[Shape, Shape]]:
        job = job_with(*later)
        return _core.needed_ranges(job.source, job.pipeline, None)

    whole, turned = needed(), {}
    followed = {letter: axes.index(letter) for letter in result[2] if letter in axes}
    for letter in result[2]:
        part = needed(crop_step(letter, [slice(0, 1)]))
        narrower = [a for a, span in enumerate(part) if span != whole[a]]
        if narrower and followed.get(letter) not in narrower:
            turned[letter] = narrower[0]
        elif not narrower and turned:
            followed.pop(letter, None)
    return followed | turned


def _chunks_for(
    array: Any, axes: str, result: _core.Info, job_with: Callable[..., Job]
) -> list[Shape]:
    """The input's where an axis keeps its length, and else as many as it had."""
    chunks, followed = [], _followed_axes(axes, result, job_with)
    for letter, length in zip(result[2], result[1], strict=True):
        own = array.chunks[followed[letter]] if letter in followed else (length,)
        theirs = tuple(extent for extent in own if extent)
        whole, rest = divmod(length, extent := math.ceil(length / len(theirs)))
        chunks.append(theirs if sum(theirs) == length else (extent,) * whole + (rest,) * (rest > 0))
    return chunks


class Source(NamedTuple):
    """A Dask array, and the files that it is all of, if they describe it as `named` does."""

    named: Named
    files: Files | None = None

    @property
    def whole(self) -> Named | Files:
        """What a job takes, so that it knows all that the files say."""
        return self.files or self.named


def _opened(operand: Any) -> tuple[Any, Files | None]:
    """An operand as a Dask array, and the files that it names."""
    if library_of(operand) == "dask":
        return operand, None
    if isinstance(operand, Files):
        return da.from_array(Image(*operand.arguments())), operand
    if names := names_of(operand):
        image = Image(names, None, None)
        return da.from_array(image), image._files()
    return da.from_array(operand), None


def blockwise(steps: Steps, source: Source, options: dict[str, Any], reduce: Steps = ()) -> Any:
    """The lazy result of the steps.

    `reduce` are further steps, which drop one axis of each block on its own. That axis stays, with
    one index for each block.
    """
    whole = source.whole
    given = Job(steps, whole, None)
    # A search reads little, so it is run now, once, and every block is given its answers.
    if given.needs_search():
        given.search(settings_of(**options))
        options = options | {"answers": given.answers}
    array, axes = source.named.array, given.axes_of(0)
    inputs, files = zip((array, source.files), *map(_opened, given.inputs[1:]), strict=True)
    described = [source.named._replace(array=None)]
    for number, (_, parameter, operand) in enumerate(operand_places(given.steps), 1):
        # A bare array that does not broadcast counts by place, so its axes must get no names.
        by_place = not parameter["broadcasts"] and hasattr(operand, "shape")
        calibration = operand.calibration if isinstance(operand, Named) else None
        described.append(Named(None, "" if by_place else given.axes_of(number), calibration))
    operands = zip(files[1:], described[1:], inputs[1:], strict=True)
    steps = with_operands(steps, [own or named._replace(array=fed) for own, named, fed in operands])
    bare = with_operands(steps, [0] * len(inputs[1:]))
    name = "voxmill-" + tokenize(bare, reduce, inputs, described, options)
    result = given.result()

    def job_with(*later: Step) -> Job:
        return Job((*steps, *later), whole, None).take_answers(given.answers)

    final = job_with(*reduce).result()
    # Each block of a step that needs a figure of its whole input would find that figure anew.
    is_global = given.is_global()
    chunks: list[Shape] = (
        [(n,) for n in result[1]] if is_global else _chunks_for(array, axes, result, job_with)
    )
    dropped = [a for a, letter in enumerate(result[2]) if letter not in final[2]]
    edges = [list(itertools.pairwise([0, *itertools.accumulate(along)])) for along in chunks]

    graph: dict[Any, Any] = {}
    for index in itertools.product(*(range(len(along)) for along in chunks)):
        crop = crop_step(result[2], [slice(*edges[a][i]) for a, i in enumerate(index)])
        job = job_with(crop)
        layouts: list[Layout] = []
        keys: list[list[Any]] = []
        for number, (fed, own) in enumerate(zip(inputs, files, strict=True)):
            if own:
                layouts.append(own)
                keys.append([])
                continue
            operand = operand_name(number - 1) if number else None
            ranges = _core.needed_ranges(job.source, job.pipeline, operand)
            boxes, held = _patches(fed, ranges, name, graph)
            layouts.append((fed.shape, fed.dtype, described[number], boxes))
            keys.append(held)
        task = (Block((*bare, crop, *reduce), layouts, options), *keys)
        graph[(name, *index)] = (
            (partial(np.expand_dims, axis=dropped[0]), task) if dropped else task
        )

    for a in dropped:
        chunks[a] = (1,) * len(chunks[a])
    layers = HighLevelGraph.from_collections(name, graph, dependencies=inputs)
    return da.Array(
        layers, name, tuple(chunks), meta=np.empty((0,) * len(chunks), DTYPES[final[0]])
    )
