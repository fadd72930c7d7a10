"""The data of the preview layer."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._indexing import box_of
from ._overlay import Overlay
from ._result import Box

CACHE_BYTES = 256 * 2**20


class PreviewArray:
    """An array of the whole result that never keeps napari waiting.

    Slicing it tells `on_view` which box of the result napari wants, whatever the order of the axes
    or the thickness of the slice. Until that box is stored, a placeholder is returned.
    """

    def __init__(
        self, overlay: Overlay, on_view: Callable[[Box], None], before: PreviewArray | None
    ) -> None:
        self.overlay, self._on_view = overlay, on_view
        self.shape, self.dtype = overlay.shape, overlay.dtype
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        #: Whether the preview has let go of it, so that it must compute its own voxels. napari's
        #: conversions between images and labels move it to a layer of their own.
        self.is_detached = False
        self._boxes: dict[Box, NDArray[Any]] = {}
        self._last: tuple[Box, NDArray[Any]] | None = before._last if before else None

    def stored(self, box: Box) -> NDArray[Any] | None:
        """Also from within a larger box, as after zooming in."""
        for outer, voxels in list(self._boxes.items()):
            pairs = list(zip(box, outer, strict=True))
            if all(r and r[0] in o and r[-1] in o for r, o in pairs):
                span: Any = (*(slice(min(r) - o[0], max(r) - o[0] + 1) for r, o in pairs), ...)
                steps: Any = (*(slice(None, None, r.step) for r in box), ...)
                return voxels[span][steps]
        return None

    def store(self, box: Box, voxels: NDArray[Any]) -> None:
        while self._boxes and sum(v.nbytes for v in self._boxes.values()) > CACHE_BYTES:
            del self._boxes[next(iter(self._boxes))]
        self._boxes[box] = voxels

    def __getitem__(self, key: Any) -> NDArray[Any]:
        ranges, after = box_of(key, self.shape, "?" * self.ndim)
        box = tuple(ranges)
        wanted = self.overlay.result_box(box)
        if all(box) and self.is_detached:
            voxels, _ = self.overlay.result.compute(wanted, None)
            return self.overlay.arrange(voxels, box)[after]
        if all(box):
            self._on_view(tuple(range(min(r), max(r) + 1) for r in wanted))
        if (stored := self.stored(wanted)) is None:
            return self._placeholder(box)[after]
        self._last = box, self.overlay.arrange(stored, box)
        return self._last[1][after]

    def _placeholder(self, box: Box) -> NDArray[Any]:
        """The last picture, against flicker. Labels of another slice would mislead."""
        if self._last and all(
            old == new or (len(old) == len(new) == 1 and not self.overlay.is_labels)
            for old, new in zip(self._last[0], box, strict=True)
        ):
            return self._last[1]
        return np.zeros(list(map(len, box)), self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Computes the whole result, so that a layer that is saved holds no placeholders."""
        box = tuple(map(range, self.shape))
        voxels, _ = self.overlay.result.compute(self.overlay.result_box(box), None)
        return np.array(self.overlay.arrange(voxels, box), dtype)

    def __deepcopy__(self, memo: object) -> NDArray[Any]:
        """For napari's Duplicate Layer."""
        return np.asarray(self)
