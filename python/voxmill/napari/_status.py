"""A line of text that says how things stand, or what went wrong."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSizePolicy


class StatusLine(QLabel):
    def __init__(self) -> None:
        super().__init__()
        self.is_error = False
        self.setWordWrap(True)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        # A long path must not widen the dock.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.hide()

    def tell(self, text: str, is_error: bool = False) -> None:
        self.is_error = is_error
        self.setStyleSheet("color: #f0605d;" if is_error else "")
        self.setText(text)
        self.setVisible(bool(text))

    def complain(self, text: str) -> None:
        self.tell(text, True)
