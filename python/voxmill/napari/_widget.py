"""The dock widget, which joins the input, the editor, the preview and the run."""

from __future__ import annotations

from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QVBoxLayout,
    QWidget,
)

from ._background import one_line
from ._editor import PipelineEditor
from ._preview import Preview, is_preview
from ._run_panel import RunPanel
from ._source import source_of, split_from
from ._status import StatusLine
from ._table import TableView

# Those of the input's events that change the result or its place.
_EVENTS = ("data", "paint", "scale", "translate", "rotate", "affine", "units", "axis_labels")


class PipelineWidget(QWidget):
    _removed = Signal()

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._layers: list[Any] = []
        self._layer: Any = None
        self.input = QComboBox()
        self.input.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.all_channels = QCheckBox("All channels")
        self.all_channels.setToolTip("Run on every channel of this layer's file.")
        self.editor, self.table, self.status = PipelineEditor(), TableView(), StatusLine()
        self.live, self.bar = QCheckBox("Preview"), QProgressBar()
        self.live.setChecked(True)
        self.preview, self.runner = Preview(napari_viewer, self), RunPanel(napari_viewer)

        top, middle, layout = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        top.addWidget(QLabel("Input"))
        top.addWidget(self.input, 1)
        top.addWidget(self.all_channels)
        middle.addWidget(self.live)
        middle.addWidget(self.bar, 1)
        layout.addLayout(top)
        layout.addWidget(self.editor, 3)
        layout.addLayout(middle)
        layout.addWidget(self.status)
        layout.addWidget(self.table, 2)
        layout.addWidget(self.runner)
        self.setMinimumWidth(340)
        self.setStyleSheet(
            "StepCard, QPlainTextEdit { border: 1px solid gray; border-radius: 3px; }"
        )

        self.input.currentIndexChanged.connect(self._choose_layer)
        self.all_channels.toggled.connect(self._update)
        self.live.toggled.connect(self._update)
        self.editor.changed.connect(self._update)
        self.preview.described.connect(self.status.tell)
        self.preview.failed.connect(self.status.complain)
        self.preview.measured.connect(self.table.show_table)
        self.preview.progressed.connect(self._show_progress)
        # Queued, since napari slices while it paints, and a progress bar repaints at once.
        self.preview.changed.connect(self._show_activity, Qt.ConnectionType.QueuedConnection)
        events = napari_viewer.layers.events
        for emitter in (events.inserted, events.moved, events.renamed):
            emitter.connect(self._list_layers)
        events.removed.connect(self._on_removed)
        self._removed.connect(self._follow_removal, Qt.ConnectionType.QueuedConnection)
        self._list_layers()
        self._update()

    def _on_removed(self, _: object) -> None:
        """napari may be about to remove more layers, and expects to find the preview among them."""
        self._removed.emit()

    def _follow_removal(self) -> None:
        layers, preview = self._viewer.layers, self.preview.layer
        if preview is not None and preview not in layers and self._layer in layers:
            self.live.setChecked(False)
        self._list_layers()

    def _list_layers(self, _: object = None) -> None:
        layers = self._viewer.layers
        self._layers = [x for x in layers if isinstance(x, (Image, Labels)) and not is_preview(x)]
        wanted = [x for x in (self._layer, layers.selection.active) if x in self._layers]
        with QSignalBlocker(self.input):
            self.input.clear()
            self.input.addItems([layer.name for layer in self._layers])
            self.input.setCurrentIndex(self._layers.index(wanted[0]) if wanted else 0)
        self._choose_layer()

    def _choose_layer(self, _: object = None) -> None:
        layer = self._layers[self.input.currentIndex()] if self._layers else None
        if layer == self._layer:
            return
        for emitter in self._emitters():
            emitter.disconnect(self._update)
        self._layer = layer
        for emitter in self._emitters():
            emitter.connect(self._update)
        self._update()

    def _emitters(self) -> list[Any]:
        events = getattr(self._layer, "events", None)
        return [getattr(events, name) for name in _EVENTS if hasattr(events, name)]

    def _update(self, _: object = None) -> None:
        layer, job = self._layer, None
        self.all_channels.setVisible(layer is not None and split_from(layer) is not None)
        try:
            steps = self.editor.steps()
            if layer is not None:
                job = source_of(layer, self.all_channels.isChecked()), steps
            self.status.tell("" if job else "Open an image to begin.")
        except (TypeError, ValueError) as error:
            self.status.complain(one_line(error))
        self.runner.set_job(job)
        if job and job[1] and self.live.isChecked() and self.isVisible():
            self.preview.show(layer, *job)
        else:
            self.preview.clear()

    def _show_progress(self, share: float) -> None:
        self.bar.setValue(int(100 * share))

    def _show_activity(self) -> None:
        if not self.preview.is_busy:
            self.bar.reset()

    def showEvent(self, event: Any) -> None:
        if not event.spontaneous():
            self._update()

    def hideEvent(self, event: Any) -> None:
        """Without its widget, nothing would fill the preview layer."""
        if not event.spontaneous():
            self.preview.clear()
