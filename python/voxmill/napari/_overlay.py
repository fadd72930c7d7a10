"""A result laid over the layer that it was made of."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._steps import Steps
from ._placement import Grid, centred, grids_of
from ._result import Box, Progress, Result
from ._source import Source


class Overlay:
    """The result with the layer's axes, so that the same sliders move through both.

    It repeats along an axis that it lacks, as a projection does. Of an axis that the layer lacks
    it has the one index in `fixed`.
    """

    def __init__(self, source: Source, steps: Steps, progress: Progress) -> None:
        program = source.program(steps)
        self.result = result = Result(program, progress)
        image, self.dtype = source.image, result.dtype
        lengths = dict(zip(result.axes, result.shape, strict=True))
        input_lengths = dict(zip(image.axes, image.shape, strict=True))

        # An array carries no mark that says that it holds labels.
        self.is_labels = result.is_labels or (source.is_labels and result.dtype == image.dtype)
        has_samples = result.axes[-1:] == "c" and lengths["c"] in (3, 4) and not self.is_labels
        is_picture = "c" not in image.axes and result.dtype == np.uint8
        self.is_rgb = has_samples and (source.is_rgb or is_picture)

        self._letters = _letters_along(source.axes, result.axes)
        grids = grids_of(result.job, len(program.steps) - len(steps))
        self.grids: list[Grid] = []
        shape = []
        for axis, letter in zip(source.axes, self._letters, strict=True):
            shape.append(lengths[letter] if letter else input_lengths[axis])
            if not letter or (letter == axis and axis in grids):
                self.grids.append(grids[axis] if letter else Grid())
            else:
                sizes = result.spacing.get(letter), image.spacing.get(axis)
                step = sizes[0] / sizes[1] if sizes[0] and sizes[1] and letter != "t" else 1
                self.grids.append(centred(shape[-1], step, input_lengths[axis]))
        if self.is_rgb:
            self._letters.append("c")
            shape.append(lengths["c"])
        self.shape = tuple(shape)

        self.fixed = {letter: 0 for letter in result.axes if letter not in self._letters}
        if source.channel is not None and lengths.get("c") == input_lengths["c"]:
            self.fixed["c"] = source.channel

    def result_box(self, box: Box) -> Box:
        ranges = dict(zip(self._letters, box, strict=True))
        ranges |= {letter: range(index, index + 1) for letter, index in self.fixed.items()}
        return tuple(ranges[letter] for letter in self.result.axes)

    def arrange(self, voxels: NDArray[Any], box: Box) -> NDArray[Any]:
        """The overlay's voxels in `box`, from those of the result in `result_box(box)`."""
        order = [self.result.axes.index(a) for a in (*self._letters, *self.fixed) if a]
        lengths = [len(r) if a else 1 for a, r in zip(self._letters, box, strict=True)]
        spread = voxels.transpose(order).reshape(lengths)
        return np.broadcast_to(spread, list(map(len, box)))


def _letters_along(layer_axes: str, result_axes: str) -> list[str]:
    """The result's axis that lies along each of the layer's, or "".

    A side view, such as the zx of a projection along y, is turned to face the viewer.
    """
    face = list(result_axes.replace("c", "")[-2:])
    if set(layer_axes[-2:]) <= set(result_axes) or len(face) < 2:
        return [axis if axis in result_axes else "" for axis in layer_axes]
    return [a if a in result_axes and a not in face else "" for a in layer_axes[:-2]] + face
