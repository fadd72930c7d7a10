"""Running the whole job, and the command that is shown for it."""

import os
import subprocess

import numpy as np
import pytest
from napari.layers import Labels
from qtpy.QtWidgets import QApplication

import voxmill as vm


@pytest.fixture
def run(widget, settle):
    widget.live.setChecked(False)

    def start(pipeline, path, wait=True):
        widget.editor.text.setPlainText(pipeline)
        widget.runner.output.setText(str(path))
        widget.runner.run.click()
        if wait:
            settle()
        return widget.runner

    return start


@pytest.mark.parametrize(
    ("pipeline", "name", "all_channels"),
    [
        ("gaussian 1um ! bin 2", "it's here.h5", False),
        ("median 3", "both.npy", True),
        ("expr 'where(a > 200, -a, 0)' ! add -5", "a.tif", False),
        ("as raw ! threshold otsu ! label ! measure raw", "objects.csv", False),
    ],
)
def test_the_command_writes_the_same(
    dapi, widget, run, voxmill, tmp_path, pipeline, name, all_channels
):
    widget.input.setCurrentIndex(1)
    widget.all_channels.setChecked(all_channels)
    runner = run(pipeline, tmp_path / name)
    assert runner.status.text().startswith("Wrote"), runner.status.text()
    assert not runner.note.text()
    ours = (tmp_path / name).rename(tmp_path / f"widget {name}")
    runner.copy.click()
    command = QApplication.clipboard().text()
    assert ("crop c=1" in command) != all_channels
    path = f"{voxmill.path.parent}:{os.environ['PATH']}"
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path})
    if name.endswith(".csv"):
        assert (tmp_path / name).read_text() == ours.read_text()
    else:
        theirs, ours = vm.open(tmp_path / name), vm.open(ours)
        np.testing.assert_array_equal(theirs[:], ours[:], strict=True)
        assert theirs.spacing == ours.spacing


def test_a_layer_in_memory(viewer, run, cells, tmp_path):
    viewer.add_image(cells[0], scale=(2000, 500, 500), units=("nm",) * 3)
    runner = run("gaussian 1um ! threshold otsu ! label", tmp_path / "a.ome.zarr")
    assert runner.command.toPlainText().startswith("voxmill run INPUT -o ")
    assert "INPUT" in runner.note.text()
    runner.open.click()
    assert isinstance(viewer.layers[-1], Labels)
    np.testing.assert_allclose(viewer.layers[-1].scale, [2, 0.5, 0.5])
    expected = vm.run(cells[0], "gaussian 0.5,2,2 ! threshold otsu ! label")
    np.testing.assert_array_equal(viewer.layers[-1].data, expected)


def test_overwriting_must_be_asked_for_each_time(dapi, widget, run, cells, tmp_path):
    path = tmp_path / "a.tif"
    path.write_bytes(b"precious")
    runner = run("add 1", path)
    assert runner.status.is_error
    assert "Overwrite" in runner.status.text()
    assert path.read_bytes() == b"precious"
    runner.overwrite.setChecked(True)
    assert "--overwrite" in runner.command.toPlainText()
    assert not run("add 1", path).status.is_error
    assert run("add 2", path).status.is_error
    np.testing.assert_array_equal(vm.open(path), cells[0] + 1)


def test_cancelling_leaves_nothing(endless, run, settle, qtbot, tmp_path):
    runner = run("project max", tmp_path / "a.tif", wait=False)
    qtbot.waitUntil(lambda: any(tmp_path.iterdir()), timeout=60000)
    assert runner.bar.isVisible()
    assert not runner.run.isEnabled()
    runner.cancel.click()
    settle()
    assert runner.status.text().startswith("Cancelled")
    assert not list(tmp_path.iterdir())
    assert not run("crop z=0", tmp_path / "a.tif").status.is_error
    assert runner.bar.value() == 100


def test_a_result_that_is_overwritten_is_opened_again(viewer, dapi, run, cells, tmp_path):
    runner = run("add 1", tmp_path / "a.tif")
    runner.open.click()
    runner.overwrite.setChecked(True)
    run("add 2", tmp_path / "a.tif")
    assert len(viewer.layers) == 3
    np.testing.assert_array_equal(viewer.layers[-1].data[3], cells[0, 3] + 2)


def test_a_corrected_scale_reaches_the_job_and_the_command(dapi, run, tmp_path):
    dapi.scale = (3, 0.25, 0.25)
    runner = run("bin 2", tmp_path / "a.ome.tif")
    assert vm.open(tmp_path / "a.ome.tif").spacing == {"z": 3, "y": 0.5, "x": 0.5}
    assert "--spacing" in runner.command.toPlainText()


def test_closing_the_widget_says_that_it_cancels(viewer, endless, qtbot, tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("voxmill.napari._run_panel.show_warning", said.append)
    dock, made = viewer.window.add_plugin_dock_widget("voxmill", "Pipeline")
    made.live.setChecked(False)
    made.editor.text.setPlainText("project max")
    made.runner.output.setText(str(tmp_path / "a.tif"))
    made.runner.run.click()
    qtbot.waitUntil(lambda: any(tmp_path.iterdir()), timeout=60000)
    viewer.window.remove_dock_widget(dock)
    made.deleteLater()
    qtbot.waitUntil(lambda: not any(tmp_path.iterdir()), timeout=60000)
    assert "cancelled" in said[0]
