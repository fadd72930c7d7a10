"""Running the whole job to a file, and the command that does the same."""

from __future__ import annotations

import glob
import os
import re
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from napari.utils.notifications import show_warning
from qtpy.QtGui import QFontDatabase
from qtpy.QtWidgets import (
    QApplication,
    QCheckBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from .. import _core
from .._image import Image, open
from .._pipeline import run_steps
from .._steps import Steps
from . import add_layers
from ._background import Background, one_line
from ._command import command_of
from ._result import Progress, gives_table, remarks_of
from ._source import Source, files_of, full_resolution
from ._status import StatusLine

_OUTPUT_HELP = (
    "The extension chooses the format: .ome.tif, .ome.zarr, .tif, .h5, .nii.gz and others,\n"
    "or .csv and .json for a table."
)


def _files_at(path: str) -> set[tuple[str, int]]:
    """Those that the output's name stands for, each with the time when it was written."""
    name = os.fsdecode(_core.split_name(os.fsencode(path))[0])
    pattern = re.sub(r"\{[^{}]*\}", "*", glob.escape(name))
    return {(match, os.lstat(match).st_mtime_ns) for match in glob.glob(pattern)}


def _run(
    source: Source, steps: Steps, path: str, overwrite: bool, progress: Progress
) -> tuple[dict[str, Any], bool]:
    """The report, and whether the output is one image."""
    is_image = "{" not in path and not gives_table(source.program(steps))
    report: dict[str, Any] = {"found": [], "warnings": []}
    options = {"overwrite": overwrite, "progress": progress, "report": report}
    before = _files_at(path)
    try:
        run_steps(steps, source.image, path, options)
    except CancelledError:
        # A job that is cancelled in its last moment has written its output all the same.
        if _files_at(path) == before:
            raise
    return report, is_image


def _shows(layer: Any, path: str) -> bool:
    data = full_resolution(layer) if hasattr(layer, "multiscale") else None
    files = files_of(data) if isinstance(data, Image) else None
    return files is not None and os.fsencode(path) in files.names


def _warn_if_busy(background: Background, *_: object) -> None:
    if background.is_busy:
        show_warning("Closing voxmill's widget has cancelled its job.")


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget)
    return row


class RunPanel(QWidget):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._job: tuple[Source, Steps] | None = None
        self._written = ""
        self.output, browse = QLineEdit(), QPushButton("…")
        self.output.setPlaceholderText("result.ome.tif")
        self.output.setToolTip(_OUTPUT_HELP)
        self.overwrite = QCheckBox("Overwrite")
        self.overwrite.setToolTip("Replace existing outputs, in the next run only.")
        self.run, self.cancel = QPushButton("Run"), QPushButton("Cancel")
        self.open, self.copy = QPushButton("Open result"), QPushButton("Copy")
        self.bar, self.status, self.note = QProgressBar(), StatusLine(), StatusLine()
        self.command = QPlainTextEdit()
        self.command.setReadOnly(True)
        family = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
        self.command.setStyleSheet(f'font-family: "{family}";')
        self.command.setFixedHeight(4 * self.command.fontMetrics().lineSpacing() + 14)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(_row(QLabel("Output"), self.output, browse))
        layout.addLayout(_row(self.overwrite, self.run, self.cancel, self.open))
        layout.addWidget(self.bar)
        layout.addWidget(self.status)
        title = _row(QLabel("The same in a shell"), self.copy)
        title.setStretch(0, 1)
        layout.addLayout(title)
        layout.addWidget(self.command)
        layout.addWidget(self.note)

        self._background = Background(self)
        self._background.progressed.connect(self._show_progress)
        self._background.failed.connect(self._on_failed)
        self._background.cancelled.connect(self._on_cancelled)
        self.destroyed.connect(partial(_warn_if_busy, self._background))
        browse.clicked.connect(self._browse)
        self.output.textChanged.connect(self._refresh)
        self.overwrite.toggled.connect(self._refresh)
        self.run.clicked.connect(self._start)
        self.cancel.clicked.connect(self._background.cancel)
        self.open.clicked.connect(self._open)
        self.copy.clicked.connect(self._copy)
        self._refresh()

    @property
    def is_busy(self) -> bool:
        return self._background.is_busy

    def set_job(self, job: tuple[Source, Steps] | None) -> None:
        """For the next run. One in progress goes on as it was started."""
        self._job = job
        self._refresh()

    def _path(self) -> str:
        text = self.output.text().strip()
        return os.path.abspath(os.path.expanduser(text)) if text else ""

    def _refresh(self, _: object = None) -> None:
        command = note = ""
        if self._job:
            try:
                command, note = command_of(*self._job, self._path(), self.overwrite.isChecked())
            except ValueError as error:
                note = one_line(error)
        self.command.setPlainText(command)
        self.note.tell(note)
        self.copy.setEnabled(bool(command))
        self.run.setEnabled(bool(self._job and self._path()) and not self.is_busy)
        self.cancel.setEnabled(self.is_busy)
        self.open.setEnabled(bool(self._written) and not self.is_busy)
        self.bar.setVisible(self.is_busy)

    def _browse(self) -> None:
        # The dialog's question would suggest that a yes is enough, but only Overwrite is.
        quiet = QFileDialog.Option.DontConfirmOverwrite
        path, _ = QFileDialog.getSaveFileName(self, "Output", self._path(), options=quiet)
        self.output.setText(path or self.output.text())

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.command.toPlainText())

    def _start(self) -> None:
        assert self._job
        path = self._path()
        task = partial(_run, *self._job, path, self.overwrite.isChecked())
        self._background.start(task, partial(self._on_done, path))
        self._written = ""
        self.bar.setValue(0)
        self.status.tell("")
        self.overwrite.setChecked(False)
        self._refresh()

    def _show_progress(self, share: float) -> None:
        self.bar.setValue(int(100 * share))

    def _on_done(self, path: str, outcome: tuple[dict[str, Any], bool]) -> None:
        report, is_image = outcome
        self._written = path if is_image else ""
        self.status.tell("; ".join([f"Wrote {os.path.basename(path)}", *remarks_of(report)]))
        # Layers of the file that was replaced can no longer be read.
        stale = [layer for layer in self._viewer.layers if _shows(layer, path)]
        for layer in stale:
            self._viewer.layers.remove(layer)
        if stale and is_image:
            self._open()
        self._refresh()

    def _on_failed(self, message: str) -> None:
        self.status.complain(message.replace("overwrite=True", "Overwrite"))
        self._refresh()

    def _on_cancelled(self) -> None:
        self.status.tell("Cancelled: nothing was written.")
        self._refresh()

    def _open(self) -> None:
        try:
            add_layers(self._viewer, open(self._written))
        except (OSError, ValueError) as error:
            self.status.complain(one_line(error))
