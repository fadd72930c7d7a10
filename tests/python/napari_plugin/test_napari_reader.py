"""Opening files in napari."""

import csv
import functools
import http.server
import subprocess
import sys
import threading

import numpy as np
import pytest
from napari.layers import Image, Labels

import voxmill as vm
from voxmill.napari import add_layers
from voxmill.napari._reader import get_reader


def test_the_package_imports_neither_napari_nor_qt():
    code = "import sys, voxmill; print([m for m in ('napari', 'qtpy') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_channels_have_their_names_and_calibration(viewer, cells_file, cells):
    layers = viewer.open(cells_file, plugin="voxmill")
    assert [x.name for x in layers] == ["DAPI (the cells.ome.tif)", "GFP (the cells.ome.tif)"]
    for layer, voxels in zip(layers, cells, strict=True):
        assert list(layer.scale) == [2, 0.5, 0.5]
        assert [str(unit) for unit in layer.units] == ["micrometer"] * 3
        assert list(layer.contrast_limits) == [voxels[5].min(), voxels[5].max()]
        np.testing.assert_array_equal(layer.data[7], voxels[7])
    assert viewer.dims.axis_labels == ("z", "y", "x")


def test_colours_and_display_ranges(viewer, tmp_path, cells):
    import tifffile

    ramp, dark = np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8)
    luts = [np.array([dark, dark, ramp]), np.array([ramp, ramp, dark])]
    metadata = {"axes": "CYX", "LUTs": luts, "Ranges": (10.0, 900.0, 20.0, 300.0)}
    tifffile.imwrite(tmp_path / "a.tif", cells[:, 5], imagej=True, metadata=metadata)
    layers = viewer.open(tmp_path / "a.tif", plugin="voxmill")
    assert [list(x.contrast_limits) for x in layers] == [[10, 900], [20, 300]]
    assert [list(x.colormap.colors[-1]) for x in layers] == [[0, 0, 1, 1], [1, 1, 0, 1]]


def test_only_single_slices_are_read(viewer, tmp_path, monkeypatch):
    shape = (5000, 256, 256)
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.uint16, shape)
    sizes, read = [], vm.Image.__getitem__

    def counting(image, key):
        sizes.append((voxels := read(image, key)).size)
        return voxels

    monkeypatch.setattr(vm.Image, "__getitem__", counting)
    (layer,) = viewer.open(tmp_path / "sparse.npy", plugin="voxmill")
    assert layer.data.shape == shape
    assert set(sizes) == {256 * 256}
    assert len(sizes) < 10


@pytest.mark.parametrize("name", ["a.ome.zarr", "a.ome.tif"])
def test_pyramids_are_multiscale(viewer, tmp_path, cells, name):
    vm.run(cells, out=tmp_path / name, axes="czyx", spacing="2,0.5,0.5um", levels=3)
    for layer in viewer.open(tmp_path / name, plugin="voxmill"):
        assert [level.shape for level in layer.data] == [(12, 61, 83), (12, 31, 42), (12, 16, 21)]
    assert len(viewer.layers) == 2


@pytest.mark.parametrize("name", ["a.tif", "a.ome.zarr"])
def test_labels_are_labels(viewer, tmp_path, cells, name):
    vm.run(cells[0], "threshold 500 ! label", out=tmp_path / name)
    vm.run(cells[0], "convert uint32", out=tmp_path / f"counts_{name}")
    assert isinstance(viewer.open(tmp_path / name, plugin="voxmill")[0], Labels)
    assert isinstance(viewer.open(tmp_path / f"counts_{name}", plugin="voxmill")[0], Image)


@pytest.mark.parametrize("name", ["a.png", "a.npy"])
def test_rgb(viewer, tmp_path, name):
    picture = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)
    vm.run(picture, out=tmp_path / name, axes="yxc")
    (layer,) = viewer.open(tmp_path / name, plugin="voxmill")
    assert layer.rgb
    np.testing.assert_array_equal(layer.data, picture)


def test_many_channels_get_a_slider(viewer, tmp_path):
    spectra = np.random.default_rng(0).random((8, 9, 40), np.float32)
    vm.run(spectra, out=tmp_path / "a.h5", axes="yxc")
    (layer,) = viewer.open(tmp_path / "a.h5", plugin="voxmill")
    assert layer.axis_labels == ("c", "y", "x")
    np.testing.assert_array_equal(layer.data[30], spectra[..., 30])


def test_folders_and_stacks_of_files(viewer, tmp_path, cells):
    vm.run(cells[0], out=tmp_path / "frames" / "f_{z}.tif")
    files = sorted((tmp_path / "frames").iterdir())
    viewer.open(tmp_path / "frames", plugin="voxmill")
    viewer.open(files, stack=True, plugin="voxmill")
    np.testing.assert_array_equal([layer.data[:] for layer in viewer.layers], [cells[0]] * 2)


def test_urls(viewer, tmp_path, cells, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    vm.run(cells[0], out=tmp_path / "a.ome.zarr", levels=2)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (layer,) = viewer.open(
            f"http://127.0.0.1:{server.server_port}/a.ome.zarr", plugin="voxmill"
        )
        np.testing.assert_array_equal(layer.data[0][3], cells[0, 3])
        assert len(layer.data) == 2
        viewer.layers.clear()
        server.shutdown()


@pytest.mark.parametrize("name", ["a.tif", "a.xml", "folder"])
def test_other_files_are_left_to_other_readers(tmp_path, name):
    path = tmp_path / name
    path.mkdir() if name == "folder" else path.write_text("<no image/>")
    with pytest.warns(vm.VoxmillWarning, match=name):
        assert get_reader(str(path)) is None


def test_several_datasets_give_the_advice_to_choose(viewer, tmp_path, cells):
    for name, voxels in zip("ab", cells, strict=True):
        vm.run(voxels, out=f"{tmp_path}/both.h5::/{name}")
    with pytest.raises((OSError, ValueError), match="choose one"):
        viewer.open(tmp_path / "both.h5", plugin="voxmill")
    (layer,) = add_layers(viewer, vm.open(f"{tmp_path}/both.h5::/b"))
    np.testing.assert_array_equal(layer.data, cells[1])


def test_scenes_that_differ_are_layers(viewer, data):
    layers = viewer.open(data / "formats/lif/LeicaLASX_xz-plane_example.lif", plugin="voxmill")
    assert [x.data.shape for x in layers] == [(512, 512), (10, 128, 128), (38, 64, 128)]
    assert [x.visible for x in layers] == [True, False, False]


@pytest.mark.filterwarnings("ignore::voxmill.VoxmillWarning")
def test_every_format(viewer, data):
    with open(data / "formats/expected.tsv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    last_of_each_format = {row["path"].partition("/")[0]: row for row in rows}
    assert len(last_of_each_format) > 10
    for row in last_of_each_format.values():
        name = f"{data}/formats/{row['path']}"
        # napari opens only names that exist as they are.
        is_part = "::" in name
        layers = (
            add_layers(viewer, vm.open(name)) if is_part else viewer.open(name, plugin="voxmill")
        )
        arrays = [x.data[0] if x.multiscale else x.data for x in layers]
        total = sum(np.asarray(array).sum(dtype=np.float64) for array in arrays)
        assert total == pytest.approx(float(row["sum"]), rel=1e-6), row["path"]
        viewer.layers.clear()
