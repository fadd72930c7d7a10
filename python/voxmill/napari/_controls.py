"""A control for each kind of parameter in the step registry.

Every control holds the parameter's text, as the pipeline has it, so that none rounds a number or
loses a unit. The empty text stands for the default.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QCheckBox,
    QComboBox,
    QFileDialog,
    QLineEdit,
    QSizePolicy,
    QStyle,
    QWidget,
)

OnChange = Callable[[str], None]

_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def tooltip(text: str) -> str:
    """Qt wraps only rich text."""
    return f"<p>{html.escape(text)}</p>"


def stepped(text: str, steps: int) -> str:
    """The text with each number moved by its last digit. A 0 among several leaves its axis out."""

    def step(match: re.Match[str]) -> str:
        number = Decimal(match[0])
        if not number and "," in text:
            return match[0]
        return format(number + Decimal(steps).scaleb(int(number.as_tuple().exponent)), "f")

    return _NUMBER.sub(step, text)


class _NumberBox(QAbstractSpinBox):
    """A spin box for text such as 2, 0.5um or 1,2,2."""

    def __init__(self, text: str, default: str, on_change: OnChange) -> None:
        super().__init__()
        self._default = default
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.lineEdit().setPlaceholderText(default)
        self.lineEdit().setText(text)
        self.lineEdit().textChanged.connect(on_change)

    def stepEnabled(self) -> Any:
        flags = QAbstractSpinBox.StepEnabledFlag
        return flags.StepUpEnabled | flags.StepDownEnabled

    def stepBy(self, steps: int) -> None:
        self.lineEdit().setText(stepped(self.text() or self._default or "0", steps))

    def wheelEvent(self, event: Any) -> None:
        """Scrolling past a control must not change it."""
        super().wheelEvent(event) if self.hasFocus() else event.ignore()


class _ChoiceBox(QComboBox):
    def __init__(self, choices: list[str], text: str, default: str, is_open: bool) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setEditable(is_open)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.addItems(list(dict.fromkeys([default, *choices, text or default])))
        self.setCurrentText(text or default)

    def wheelEvent(self, event: Any) -> None:
        super().wheelEvent(event) if self.hasFocus() else event.ignore()


def _line(text: str, default: str, on_change: OnChange, takes_file: bool) -> QLineEdit:
    line = QLineEdit(text)
    line.setPlaceholderText(default)
    line.textChanged.connect(on_change)
    if takes_file:
        icon = line.style().standardIcon(QStyle.StandardPixmap.SP_DirOpenIcon)
        browse = line.addAction(icon, QLineEdit.ActionPosition.TrailingPosition)
        browse.setToolTip("Choose a file")
        browse.triggered.connect(
            lambda: line.setText(QFileDialog.getOpenFileName(line)[0] or line.text())
        )
    return line


def control_for(parameter: dict[str, Any], text: str, on_change: OnChange) -> QWidget:
    kind, default = parameter["kind"], parameter["default"] or ""
    choices = list("ptczyx") if kind == "axis" else parameter["choices"]
    control: QWidget
    if kind == "flag":
        control = box = QCheckBox()
        box.setChecked((text or default).lower() == "true")
        box.toggled.connect(lambda is_on: on_change("true" if is_on else "false"))
    elif choices:
        control = menu = _ChoiceBox(choices, text, default, kind not in ("choice", "axis"))
        menu.currentTextChanged.connect(on_change)
    elif kind in ("number", "integer", "sigmas", "sizes"):
        control = _NumberBox(text, default, on_change)
    else:
        control = _line(text, default, on_change, kind in ("operand", "column"))
    control.setObjectName(parameter["name"])
    control.setToolTip(tooltip(parameter["help"]))
    control.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return control
