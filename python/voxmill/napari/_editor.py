"""The pipeline, as a list of steps with controls and as text, which follow each other."""

from __future__ import annotations

import shlex
from functools import partial
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QCompleter,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPlainTextEdit,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from .. import _core
from .._steps import Step, Steps, _words, make_step, step_by_name, steps_from_text, text_of
from ._controls import control_for, tooltip

REGISTRY = {step["name"]: step for step in _core.steps() + _core.words()}


def _new_step(name: str) -> Step:
    """With those values of its example that make it do something on any image."""
    example = next(s for s in steps_from_text(REGISTRY[name]["example"]) if s.name == name)
    values = {}
    for parameter, text in zip(REGISTRY[name]["parameters"], example.values, strict=True):
        if text and parameter["kind"] in ("sigmas", "sizes"):
            values[parameter["name"]] = text.rpartition(",")[2]
        elif parameter["required"] and parameter["kind"] != "operand" and name != "write":
            values[parameter["name"]] = text
    return step_by_name(name, **values)


def _parse(text: str) -> Steps:
    """Takes a pipeline file's lines too."""
    lines = [line.strip().strip("!") for line in text.replace("\\\n", " ").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    return steps_from_text(" ! ".join(lines)) if lines else ()


def _text(steps: Steps) -> str:
    try:
        return text_of(steps)
    except ValueError:  # A value is missing or wrong, and the text shows which.
        return " ".join(word if word == "!" else shlex.quote(word) for word in _words(steps))


class StepCard(QFrame):
    """One step's controls."""

    edited = Signal()

    def __init__(self, step: Step) -> None:
        super().__init__()
        self.step = step
        entry = REGISTRY[step.name]
        title = QLabel(f"<b>{step.name}</b>")
        title.setToolTip(tooltip(entry["summary"]) + tooltip(entry["help"]))
        head = QHBoxLayout()
        head.addWidget(title, 1)
        self.up, self.down, self.remove = buttons = QToolButton(), QToolButton(), QToolButton()
        for button, sign, tip in zip(buttons, "↑↓×", ("Earlier", "Later", "Remove"), strict=True):
            button.setText(sign)
            button.setToolTip(tip)
            head.addWidget(button)
        form = QFormLayout(self)
        form.setContentsMargins(6, 4, 6, 6)
        form.setVerticalSpacing(3)
        form.addRow(head)
        for index, parameter in enumerate(entry["parameters"]):
            control = control_for(parameter, step.values[index] or "", partial(self._set, index))
            label = QLabel(parameter["name"])
            label.setToolTip(control.toolTip())
            label.setMinimumWidth(80)
            form.addRow(label, control)

    def _set(self, index: int, text: str) -> None:
        values = list(self.step.values)
        values[index] = text.strip() or None
        self.step = make_step(self.step.name, values)
        self.edited.emit()


class PipelineEditor(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.cards: list[StepCard] = []
        self._is_typed = False
        self.text = QPlainTextEdit()
        self.text.setPlaceholderText("Type or paste: gaussian 2 ! threshold otsu ! label")
        self.text.setFixedHeight(3 * self.text.fontMetrics().lineSpacing() + 14)
        self.text.setTabChangesFocus(True)
        self.text.textChanged.connect(self._take_text)
        self.menu = self._make_menu()
        inner = QWidget()
        self._list = QVBoxLayout(inner)
        self._list.setContentsMargins(0, 0, 0, 0)
        self._list.addStretch()
        self._scroll = QScrollArea()
        self._scroll.setWidgetResizable(True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll.setWidget(inner)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.text, self._scroll, self.menu):
            layout.addWidget(widget)

    def _make_menu(self) -> QComboBox:
        menu = QComboBox()
        for index, name in enumerate(sorted(REGISTRY)):
            menu.addItem(name)
            menu.setItemData(index, REGISTRY[name]["summary"], Qt.ItemDataRole.ToolTipRole)
        menu.setEditable(True)
        menu.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        menu.setCurrentIndex(-1)
        line: Any = menu.lineEdit()
        line.setPlaceholderText("Add a step")
        completer: Any = menu.completer()
        completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        menu.activated.connect(self._add_chosen)
        return menu

    def steps(self) -> Steps:
        """Raises ValueError while the text or a value is wrong."""
        if self._is_typed:
            return _parse(self.text.toPlainText())
        steps = tuple(card.step for card in self.cards)
        text_of(steps)
        return steps

    def _add_chosen(self, index: int) -> None:
        card = self._card(_new_step(self.menu.itemText(index)))
        self._arrange([*self.cards, card])
        self._take_cards()
        self.menu.setCurrentIndex(-1)
        # The completer fills the line in, and the list gets its new height, after this returns.
        QTimer.singleShot(0, self._reveal_last)

    def _reveal_last(self) -> None:
        self.menu.clearEditText()
        if self.cards:
            self._scroll.ensureWidgetVisible(self.cards[-1])

    def _card(self, step: Step) -> StepCard:
        card = StepCard(step)
        card.edited.connect(self._take_cards)
        card.up.clicked.connect(lambda: self._move(card, -1))
        card.down.clicked.connect(lambda: self._move(card, 1))
        card.remove.clicked.connect(lambda: self._move(card, None))
        return card

    def _move(self, card: StepCard, by: int | None) -> None:
        """None removes it."""
        cards = [other for other in self.cards if other is not card]
        if by is not None:
            cards.insert(self.cards.index(card) + by, card)
        self._arrange(cards)
        self._take_cards()

    def _arrange(self, cards: list[StepCard]) -> None:
        for card in self.cards:
            self._list.removeWidget(card)
            if card not in cards:
                card.hide()
                card.deleteLater()
        self.cards = cards
        for index, card in enumerate(cards):
            self._list.insertWidget(index, card)
            card.show()
            card.up.setEnabled(index > 0)
            card.down.setEnabled(index < len(cards) - 1)

    def _take_cards(self) -> None:
        self._is_typed = False
        with QSignalBlocker(self.text):
            self.text.setPlainText(_text(tuple(card.step for card in self.cards)))
        self.changed.emit()

    def _take_text(self) -> None:
        self._is_typed = True
        try:
            steps = self.steps()
        except ValueError:
            pass  # The controls stay as they were, and `steps` tells whoever asks.
        else:
            old = dict(enumerate(self.cards))
            self._arrange(
                [
                    old[index] if index in old and old[index].step == step else self._card(step)
                    for index, step in enumerate(steps)
                ]
            )
        self.changed.emit()
