"""The preview shows the whole job's voxels, in their place."""

import threading

import numpy as np
import pytest
from napari.layers import Image, Labels

import voxmill as vm
from voxmill.napari import _preview, _result


def on_screen(layer):
    """The voxels that napari has handed to the canvas."""
    return layer._slice.image.raw


def whole(cells, pipeline):
    return vm.run(cells[0], pipeline, spacing="2,0.5,0.5um")


@pytest.mark.parametrize(
    ("pipeline", "kind"),
    [
        ("gaussian 1um", Image),
        ("gaussian 1 ! threshold otsu", Labels),
        ("gaussian 1 ! threshold otsu ! label", Labels),
        ("threshold 400 ! label ! distance", Image),
        ("as raw ! project median ! as still ! from raw ! subtract still", Image),
    ],
)
def test_the_view_equals_the_whole_job(viewer, dapi, settle, cells, pipeline, kind):
    expected = whole(cells, pipeline)
    layer = settle(pipeline)
    assert isinstance(layer, kind)
    np.testing.assert_array_equal(on_screen(layer), expected[5])
    viewer.dims.set_current_step(0, 8)
    np.testing.assert_array_equal(on_screen(settle()), expected[8])
    viewer.dims.order = (1, 0, 2)
    viewer.dims.set_current_step(1, 12)
    np.testing.assert_array_equal(on_screen(settle()), expected[:, 12])


def test_only_the_view_is_computed_and_not_on_the_gui_thread(dapi, widget, settle, monkeypatch):
    calls, compute = [], _result.Result.compute

    def spy(result, box, progress):
        calls.append((box, threading.current_thread() is threading.main_thread()))
        return compute(result, box, progress)

    monkeypatch.setattr(_result.Result, "compute", spy)
    for sigma in range(1, 6):
        widget.editor.text.setPlainText(f"gaussian {sigma}")
    settle()
    assert calls == [((range(5, 6), range(61), range(83)), False)]


def test_a_stale_computation_is_cancelled(endless, widget, settle, qtbot):
    widget.editor.text.setPlainText("threshold otsu")
    qtbot.waitUntil(lambda: widget.preview.layer is not None, timeout=60000)
    with qtbot.waitSignals([widget.preview.progressed] * 2, timeout=60000):
        assert widget.preview.is_busy
    assert np.all(on_screen(settle("clip 7 max=7")) == 7)


@pytest.mark.parametrize(
    ("pipeline", "first", "step"),
    [
        ("crop z=2:9 y=10:-10 x=7::2", (2, 10, 7), (1, 1, 2)),
        ("gaussian 2 ! crop y=5: ! bin 2,3,3 ! crop x=1:", (0.5, 6, 4), (2, 3, 3)),
        ("crop y=:60 x=:80 ! resize 0.5", (0, 0.5, 0.5), (1, 2, 2)),
        ("as raw ! crop y=9: ! write a.tif ! from raw ! crop x=20:", (0, 0, 20), (1, 1, 1)),
        ("rotate 90 expand=true", (0, -11, 11), (1, 1, 1)),
    ],
)
def test_the_result_lies_on_its_input(
    viewer, settle, cells, pipeline, first, step, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    # Without a voxel size, nothing but the steps says how large the result's voxels are.
    source = viewer.add_image(cells[0])
    source.translate = (0, 100, -30)
    layer = settle(pipeline)
    for index in ((0, 0, 0), (1, 2, 3)):
        expected = source.data_to_world(np.add(first, np.multiply(step, index)))
        np.testing.assert_allclose(layer.data_to_world(index), expected, atol=1e-9)
    assert not list(tmp_path.iterdir())
    z = round(layer.world_to_data(viewer.dims.point)[0])
    np.testing.assert_array_equal(on_screen(layer), whole(cells, pipeline)[z])


def test_a_pyramid_is_previewed_at_its_full_resolution(viewer, settle, cells, tmp_path):
    vm.run(cells[0], out=tmp_path / "a.ome.zarr", spacing="2,0.5,0.5um", levels=2)
    viewer.open(tmp_path / "a.ome.zarr", plugin="voxmill", colormap="#78e90f")
    layer = settle("crop x=10: ! bin 1,1,1um")
    assert (list(layer.scale), list(layer.translate)) == ([2, 1, 1], [0, 0.25, 5.25])
    np.testing.assert_array_equal(on_screen(layer), vm.bin(cells[0, 5, :, 10:], 2))


@pytest.mark.parametrize("axis", "zy")
def test_a_projection_shows_at_every_slice(viewer, dapi, settle, cells, axis):
    expected = cells[0].max("zyx".index(axis))
    layer = settle(f"project max axis={axis}")
    viewer.dims.set_current_step(0, 1)
    np.testing.assert_array_equal(on_screen(settle()), expected)
    assert list(layer.scale[1:]) == [0.5 if axis == "z" else 2, 0.5]


def test_3d_and_saving_give_the_whole_result(viewer, dapi, settle, cells):
    expected = whole(cells, "median 3")
    np.testing.assert_array_equal(np.asarray(settle("median 3").data), expected)
    viewer.dims.ndisplay = 3
    np.testing.assert_array_equal(on_screen(settle()), expected)


def test_of_a_large_image_only_the_part_on_the_screen(viewer, widget, settle, monkeypatch):
    monkeypatch.setattr(_preview, "LARGE_VOLUME", 2**20)
    voxels = np.random.default_rng(0).integers(0, 200, (1500, 1500), np.uint8)
    viewer.add_image(voxels)
    viewer.scene.camera.zoom = 0.02
    layer = settle("add 1")
    viewer.screenshot(flash=False)
    assert "zoom in" in widget.status.text()
    viewer.scene.camera.zoom = 8
    viewer.screenshot(flash=False)
    settle()
    (top, left), (bottom, right) = layer.corner_pixels
    assert 0 < top < bottom < 1000
    np.testing.assert_array_equal(on_screen(layer), voxels[top : bottom + 1, left : right + 1] + 1)


def test_all_channels_shows_the_layers_own(viewer, dapi, widget, settle, cells):
    widget.input.setCurrentIndex(1)
    widget.all_channels.setChecked(True)
    np.testing.assert_array_equal(on_screen(settle("add 1")), cells[1, 5] + 1)
    np.testing.assert_array_equal(on_screen(settle("crop c=DAPI x=3:")), cells[0, 5, :, 3:])
    assert widget.preview.layer.translate[2] == 1.5


def test_rgb_stays_rgb(viewer, settle):
    picture = np.random.default_rng(0).integers(0, 256, (40, 44, 3), np.uint8)
    viewer.add_image(picture, rgb=True)
    np.testing.assert_array_equal(on_screen(settle("median 3")), vm.median(picture, 3, axes="yxc"))


def test_a_labels_layer_is_followed_as_it_is_painted(viewer, settle):
    labels = viewer.add_labels(np.zeros((20, 20), np.int64))
    assert isinstance(settle("crop y=1:"), Labels)
    settle("expand-labels 2")
    labels.data_setitem((np.array([5]), np.array([5])), 7)
    assert on_screen(settle())[5, 3:9].tolist() == [7, 7, 7, 7, 7, 0]


def test_of_several_results_the_first_is_shown(dapi, widget, settle, cells):
    layer = settle("switch-time 2")
    np.testing.assert_array_equal(on_screen(layer), whole(cells, "switch-time 2").time)
    assert "time, step" in widget.status.text()


def test_a_table_is_shown_beside_its_labels(dapi, widget, settle, cells):
    pipeline = "as raw ! gaussian 1 ! threshold otsu ! label ! measure raw"
    assert isinstance(settle(pipeline), Labels)
    expected, model = whole(cells, pipeline), widget.table.model()
    assert (model.rowCount(), model.columnCount()) == (12, len(expected))
    assert model.data(model.index(11, 1)) == str(list(expected.values())[1][11])
    assert settle("stats") is None
    assert widget.table.model().rowCount() == 1
    settle("median 3")
    assert not widget.table.isVisible()


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [("gausian 2", "gaussian"), ("subtract no.tif", "no.tif")],
)
def test_an_error_is_one_line_and_leaves_no_stale_picture(dapi, widget, settle, pipeline, message):
    settle("add 1")
    assert settle(pipeline) is None
    assert widget.status.is_error
    assert message in widget.status.text()
    assert "\n" not in widget.status.text()
    assert settle("add 2") is not None
    assert not widget.status.is_error


def test_deleting_layers(viewer, dapi, widget, settle, qtbot):
    viewer.layers.remove(settle("add 1"))
    qtbot.waitUntil(lambda: not widget.live.isChecked())
    widget.live.setChecked(True)
    assert settle() in viewer.layers
    assert widget.input.count() == 2
    viewer.layers.move(2, 0)
    viewer.layers.select_all()
    viewer.layers.remove_selected()
    qtbot.waitUntil(lambda: widget.input.count() == 0)
    assert settle() is None
    assert not viewer.layers
    assert widget.live.isChecked()


def test_a_converted_preview_has_every_slice(viewer, dapi, widget, settle, qtbot, cells):
    from napari.layers._layer_actions import _convert_to_labels

    viewer.layers.selection.active = settle("convert uint16")
    _convert_to_labels(viewer.layers)
    qtbot.waitUntil(lambda: not widget.live.isChecked(), timeout=60000)
    for z in 1, 9:
        np.testing.assert_array_equal(viewer.layers[-1].data[z], cells[0, z])
