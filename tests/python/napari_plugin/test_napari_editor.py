"""The controls and the text of a pipeline follow each other."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

import voxmill as vm
from voxmill._steps import text_of
from voxmill.napari._controls import stepped
from voxmill.napari._editor import REGISTRY, PipelineEditor


@pytest.fixture
def editor(qtbot):
    made = PipelineEditor()
    qtbot.addWidget(made)
    made.show()
    return made


def control(editor, position, name):
    return editor.cards[position].findChild(QWidget, name)


def test_every_step_has_controls_that_keep_its_example(editor):
    for name, entry in REGISTRY.items():
        editor.text.setPlainText(entry["example"])
        assert text_of(tuple(c.step for c in editor.cards)) == str(vm.Pipeline(entry["example"]))
        editor.menu.activated.emit(editor.menu.findText(name))
        assert editor.cards[-1].step.name == name
        for parameter in entry["parameters"]:
            assert len(control(editor, -1, parameter["name"]).toolTip()) > len(parameter["help"])


def test_controls_write_the_text(editor, qtbot):
    for name in ("gaussian", "threshold"):
        qtbot.keyClicks(editor.menu.lineEdit(), name)
        qtbot.keyClick(editor.menu.lineEdit(), Qt.Key.Key_Return)
        qtbot.waitUntil(lambda: not editor.menu.currentText())
    assert editor.text.toPlainText() == "gaussian 2 ! threshold otsu"
    qtbot.keyClick(control(editor, 0, "sigma"), Qt.Key.Key_Up)
    control(editor, 0, "border").setCurrentText("nearest")
    control(editor, 1, "below").click()
    assert editor.text.toPlainText() == "gaussian 3 border=nearest ! threshold otsu below=true"
    editor.cards[1].up.click()
    assert editor.text.toPlainText() == "threshold otsu below=true ! gaussian 3 border=nearest"
    editor.cards[0].remove.click()
    assert editor.text.toPlainText() == "gaussian 3 border=nearest"


def test_text_sets_the_controls(editor):
    editor.text.setPlainText("# From a file\ngaussian 0.5um\nexpr 'a * 2' ! project MAX\n")
    assert [card.step.name for card in editor.cards] == ["gaussian", "expr", "project"]
    assert control(editor, 0, "sigma").text() == "0.5um"
    assert control(editor, 1, "text").text() == "a * 2"
    assert control(editor, 2, "op").currentText().lower() == "max"


def test_a_missing_value_is_an_error_until_it_is_given(editor):
    editor.menu.activated.emit(editor.menu.findText("subtract"))
    with pytest.raises(ValueError, match="subtract"):
        editor.steps()
    control(editor, 0, "operand").setText("dark frame.tif")
    assert vm.Pipeline(editor.text.toPlainText()) == vm.Pipeline("subtract 'dark frame.tif'")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("2", "3"), ("0.50um", "0.51um"), ("0,2,2", "0,3,3"), ("-1", "0"), ("1e-6", "0.000002")],
)
def test_arrows_move_the_last_digit(text, expected):
    assert stepped(text, 1) == expected
