"""Fixtures for the napari plug-in. They show a real viewer, so run the tests under xvfb-run."""

import importlib.util
import os

import numpy as np
import pytest

import voxmill as vm

if importlib.util.find_spec("napari") is None and os.environ.get("CI") != "true":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def window(qapp):
    """One for all tests, since it is slow to make."""
    import napari

    made = napari.Viewer()
    yield made
    made.close()


@pytest.fixture
def viewer(window, qtbot):
    """With qtbot, an exception in a slot fails the test."""
    yield window
    window.dims.ndisplay = 2
    window.layers.clear()


@pytest.fixture
def widget(viewer):
    dock, made = viewer.window.add_plugin_dock_widget("voxmill", "Pipeline")
    dock.show()
    yield made
    viewer.window.remove_dock_widget(dock)
    made.deleteLater()


@pytest.fixture
def settle(widget, qtbot):
    """Types the pipeline, if one is given, and waits for the widget. Returns the preview layer."""

    def wait(pipeline=None):
        if pipeline is not None:
            widget.editor.text.setPlainText(pipeline)
        qtbot.waitUntil(
            lambda: not (widget.preview.is_busy or widget.runner.is_busy), timeout=60000
        )
        return widget.preview.layer

    return wait


@pytest.fixture(scope="session")
def cells():
    """Two channels of twelve balls in noise, as czyx."""
    rng = np.random.default_rng(0)
    z, y, x = np.ogrid[:12, :61, :83]
    balls = sum(
        np.exp(-(((z - rng.uniform(3, 8)) / 3) ** 2 + ((y - cy) / 5) ** 2 + ((x - cx) / 5) ** 2))
        for cy in (12, 30, 48)
        for cx in (12, 32, 52, 70)
    )
    return rng.poisson([100 + 900 * balls, 50 + 400 * balls[:, ::-1]]).astype(np.uint16)


@pytest.fixture(scope="session")
def cells_file(cells, tmp_path_factory):
    path = tmp_path_factory.mktemp("napari") / "the cells.ome.tif"
    image = vm.image(cells, axes="czyx", spacing="2,0.5,0.5um", channels=["DAPI", "GFP"])
    image.to(path).compute()
    return path


@pytest.fixture
def endless(viewer):
    """A layer of 650 GB that takes no memory, so that only cancelling ends a pass over it."""
    frame = np.arange(255 * 255, dtype=np.uint8).reshape(255, 255)
    return viewer.add_image(np.broadcast_to(frame, (10**7, *frame.shape)))


@pytest.fixture
def dapi(viewer, cells_file):
    """The first of the file's two layers, selected."""
    layer, _ = viewer.open(cells_file, plugin="voxmill")
    viewer.layers.selection.active = layer
    return layer
