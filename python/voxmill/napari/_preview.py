"""The preview: a layer, and a table, that follow the pipeline and the view."""

from __future__ import annotations

import contextlib
import math
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from .._pipeline import run_steps
from .._steps import Steps
from ._background import Background
from ._layers import contrast_limits_of
from ._overlay import Overlay
from ._preview_array import PreviewArray
from ._result import Box, Progress, gives_table, needed_steps
from ._source import Source, full_resolution

NAME = "voxmill preview"
TYPING_PAUSE_MS = 200
SCROLLING_PAUSE_MS = 30
# Of a volume with more voxels, only the part of a slice that is on the screen is computed.
LARGE_VOLUME = 2**26


def is_preview(layer: Any) -> bool:
    data = full_resolution(layer)
    return isinstance(data, PreviewArray) and not data.is_detached


def _plan(source: Source, steps: Steps, progress: Progress) -> tuple[Overlay | None, bool]:
    """The last image that the steps make, and whether they go on to measure it."""
    steps = needed_steps(steps)
    has_table = False
    while steps and gives_table(source.program(steps)):
        steps, has_table = needed_steps(steps[:-1]), True
    return Overlay(source, steps, progress) if steps else None, has_table


def _with_blank_levels(array: PreviewArray) -> list[Any]:
    """napari asks only a multiscale layer for just the part on the screen.

    The lower levels are blank, since a view that wide would be the whole job's work.
    """
    levels: list[Any] = [array]
    shape, ndim = list(array.shape), len(array.overlay.grids)
    space = slice(max(ndim - 3, 0), ndim)
    while math.prod(shape[space]) > LARGE_VOLUME // (1 if len(levels) == 1 else 16):
        shape[space] = [math.ceil(length / 8) for length in shape[space]]
        levels.append(np.broadcast_to(np.zeros((), array.dtype), shape))
    return levels


def _transform(overlay: Overlay, layer: Any) -> dict[str, Any]:
    firsts, steps = zip(*overlay.grids, strict=True)
    return {
        "scale": layer.scale * steps,
        "translate": layer.affine.inverse(layer.data_to_world(firsts)),
        "rotate": layer.rotate,
        "shear": layer.shear,
        "affine": layer.affine.affine_matrix,
    }


class Preview(QObject):
    described = Signal(str)
    failed = Signal(str)
    measured = Signal(object)  # a table, or None
    progressed = Signal(float)
    changed = Signal()  # `is_busy` may have
    _viewed = Signal(object, object)

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.layer: Any = None
        self._array: PreviewArray | None = None
        self._geometry: object = None
        self._job: tuple[Any, Source, Steps] | None = None
        self._box: Box | None = None
        self._remarks: list[str] = []
        self._needs_contrast = False
        self._planning = self._timer(TYPING_PAUSE_MS, self._start_planning)
        self._slicing = self._timer(SCROLLING_PAUSE_MS, self._start_slicing)
        self._images, self._tables = Background(self), Background(self)
        for background in (self._images, self._tables):
            background.progressed.connect(self.progressed)
            background.failed.connect(self._fail)
        # A signal, since napari may slice on another thread.
        self._viewed.connect(self._follow_view)

    def _timer(self, milliseconds: int, slot: Any) -> QTimer:
        timer = QTimer(self)
        timer.setSingleShot(True)
        timer.setInterval(milliseconds)
        timer.timeout.connect(slot)
        return timer

    @property
    def is_busy(self) -> bool:
        waits = self._planning.isActive() or self._slicing.isActive()
        return bool(waits or self._images.is_busy or self._tables.is_busy)

    def show(self, layer: Any, source: Source, steps: Steps) -> None:
        self._stop()
        self._job = layer, source, steps
        self._planning.start()
        self.changed.emit()

    def clear(self) -> None:
        self._stop()
        self._job = None
        self._remove_layer()
        self.measured.emit(None)
        self.changed.emit()

    def _stop(self) -> None:
        self._planning.stop()
        self._slicing.stop()
        self._images.drop()
        self._tables.drop()
        self._array = self._box = None
        self._remarks = []

    def _fail(self, message: str) -> None:
        self.clear()
        self.failed.emit(message)

    def _remove_layer(self) -> None:
        layer, self.layer = self.layer, None
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)
        if layer is not None and is_preview(layer):
            full_resolution(layer).is_detached = True

    def _start_planning(self) -> None:
        assert self._job
        self._images.start(partial(_plan, *self._job[1:]), self._take_plan)

    def _take_plan(self, plan: tuple[Overlay | None, bool]) -> None:
        assert self._job
        (layer, source, steps), (overlay, has_table) = self._job, plan
        self.measured.emit(None)
        if has_table:
            measure = partial(run_steps, needed_steps(steps), source.image, None)
            self._tables.start(lambda progress: measure({"progress": progress}), self._take_table)
        if overlay:
            self._lay_over(layer, overlay)
        else:
            self._remove_layer()
        self._describe()

    def _take_table(self, table: object) -> None:
        self.measured.emit(table)
        self.changed.emit()

    def _lay_over(self, layer: Any, overlay: Overlay) -> None:
        transform = _transform(overlay, layer)
        form = overlay.shape, overlay.dtype, overlay.is_labels, overlay.is_rgb
        geometry = layer.unique_id, form, [np.asarray(v).tolist() for v in transform.values()]
        # The same layer keeps the colormap and opacity that the user has given it.
        is_kept = self.layer in self._viewer.layers and geometry == self._geometry
        before = self.layer.data if is_kept and not self.layer.multiscale else None
        self._array = PreviewArray(overlay, partial(self._report_view, overlay), before)
        self._geometry, self._needs_contrast = geometry, not overlay.is_labels
        levels = _with_blank_levels(self._array)
        data = levels if len(levels) > 1 else self._array
        if is_kept:
            self.layer.data = data
        else:
            self._remove_layer()
            options = transform | {"name": NAME, "multiscale": len(levels) > 1}
            options |= {"units": tuple(layer.units), "axis_labels": tuple(layer.axis_labels)}
            if not overlay.is_labels:
                options |= {"rgb": overlay.is_rgb, "contrast_limits": (0, 1)}
                options["colormap"] = layer.colormap.name if hasattr(layer, "rgb") else "gray"
            self.layer = (Labels if overlay.is_labels else Image)(data, **options)
            self.layer.events.set_data.connect(self._describe)
            self._viewer.add_layer(self.layer)
        self.layer.editable = False

    def _report_view(self, overlay: Overlay, box: Box) -> None:
        with contextlib.suppress(RuntimeError):  # The layer has outlived the widget.
            self._viewed.emit(overlay, box)

    def _follow_view(self, overlay: Overlay, box: Box) -> None:
        if self._array is None or self._array.overlay is not overlay or box == self._box:
            return
        self._box = box
        self._images.drop()
        self._slicing.stop()
        if self._array.stored(box) is None:
            self._slicing.start()
        self.changed.emit()

    def _start_slicing(self) -> None:
        assert self._array is not None and self._box is not None
        compute = partial(self._array.overlay.result.compute, self._box)
        self._images.start(compute, partial(self._take_voxels, self._box))

    def _take_voxels(self, box: Box, computed: tuple[NDArray[Any], list[str]]) -> None:
        assert self._array is not None
        voxels, self._remarks = computed
        self._array.store(box, voxels)
        if self._needs_contrast:
            # A blank slice says nothing of the others.
            self._needs_contrast = not voxels.any()
            is_picture = self.layer.rgb and voxels.dtype == np.uint8
            limits = (0, 255) if is_picture else contrast_limits_of(voxels)
            self.layer.contrast_limits_range = limits
            self.layer.contrast_limits = limits
        self.layer.refresh()
        self._describe()

    def _describe(self, _: object = None) -> None:
        if self._array is not None and self.layer is not None:
            overlay = self._array.overlay
            parts = [f"{overlay.result}{', labels' * overlay.is_labels}"]
            parts += [f"showing {axis} = {index}" for axis, index in overlay.fixed.items()]
            if names := overlay.result.names:
                parts.append(f"showing {names[0]}, of {', '.join(names)}")
            if self.layer.data_level:
                parts.append("zoom in, in 2D, to see the preview")
            self.described.emit("; ".join(parts + self._remarks))
        self.changed.emit()
