"""Every sample file opens as the library that owns its format opens it."""

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from format_helpers import load, read_json, same, tiff_axes_and_spacing
from PIL import Image


def by_tifffile(path):
    return tifffile.imread(path), *tiff_axes_and_spacing(path)


def by_nibabel(path):
    image = nibabel.load(path)
    axes = "xyzt"[: image.ndim]
    spacing = dict(zip(axes, image.header.get_zooms(), strict=True))
    if image.header.get_xyzt_units()[1] == "unknown":
        spacing.pop("t")
    return np.asarray(image.dataobj).T, axes[::-1], spacing


def by_mrcfile(path):
    with mrcfile.open(path) as file:
        return file.data.copy(), "zyx", {axis: float(file.voxel_size[axis]) for axis in "zyx"}


def by_zarr(path):
    multiscale = read_json(path / ".zattrs")["multiscales"][0]
    scale = multiscale["datasets"][0]["coordinateTransformations"][0]["scale"]
    axes = multiscale["axes"]
    spacing = {axis["name"]: s for axis, s in zip(axes, scale, strict=True) if "unit" in axis}
    return zarr.open_group(path, mode="r")["0"][...], "".join(a["name"] for a in axes), spacing


def by_h5py(path):
    with h5py.File(path) as file:
        if path.suffix == ".nxs":
            detector = file["entry/instrument/imaging"]
            return detector["data"][...][detector["image_key"][...] == 0], "zyx", {}
        if path.suffix == ".nx":
            detector = file["entry0000/instrument/detector"]
            projections = detector["data"][...][detector["image_key_control"][...] == 0]
            return projections, "zyx", {"y": 1.3, "x": 1.3}
        names = {"tooth": "exchange/data", "blosc": "dset", "k11-18014-imaging": "entry/detector"}
        found = file[names[path.stem]]
        return (found["detector"] if isinstance(found, h5py.Group) else found)[...], "zyx", {}


READERS = {
    ".tif": by_tifffile,
    ".tiff": by_tifffile,
    ".nii": by_nibabel,
    ".gz": by_nibabel,
    ".map": by_mrcfile,
    ".zarr": by_zarr,
    ".h5": by_h5py,
    ".nxs": by_h5py,
    ".nx": by_h5py,
    ".png": lambda path: (np.asarray(Image.open(path)), "yx", {}),
}
NO_STACKS = {
    "shapes_multi_size.tif": "size",
    "k11-18014-pcompPanda.h5": "holds no image",
    "messy_metadata.nxs": "pco1-24888.hdf",
}
SCANS = {"tooth.h5", "k11-18014.nxs", "esrf_synthetic.nx"}


def test_every_sample_file(voxmill, data, tmp_path):
    paths = [
        path
        for path in sorted(data.rglob("*"))
        if path.suffix in READERS
        and not path.is_relative_to(data / "formats")
        and (path.is_file() or path.suffix == ".zarr")
        and ".zarr" not in str(path.parent)
    ]
    assert len(paths) > 25
    for path in paths:
        if path.name in NO_STACKS:
            assert NO_STACKS[path.name] in voxmill.error("info", path, status=1)
            continue
        voxels, axes, spacing = READERS[path.suffix](path)
        warning = "are not used" if path.name in SCANS else None
        same(load(voxmill, tmp_path, path, warning=warning), voxels)
        info = voxmill.json("info", path)
        assert info["axes"] == axes, path
        known = {axis: info["spacing"].get(axis) for axis in spacing}
        assert known == pytest.approx(spacing, rel=1e-6), path
        assert path.suffix in (".tif", ".tiff") or info["spacing"].keys() == spacing.keys(), path


def test_imaris(voxmill, data, tmp_path):
    path = data / "formats" / "imaris" / "volume.ims"
    channel = "/DataSet/ResolutionLevel 0/TimePoint 1/Channel 0"
    with h5py.File(path) as file:
        same(load(voxmill, tmp_path, f"{path}::{channel}"), file[channel]["Data"][...])
    info = voxmill.json("info", f"{path}::{channel}")
    assert (info["spacing"], info["unit"]) == ({"z": 10, "y": 1, "x": 1}, "um")


@pytest.mark.parametrize(("name", "total"), [("mri-stack", 40784917), ("testVoronoi", 33275408)])
def test_big_data_viewer(voxmill, data, tmp_path, name, total):
    voxels = load(voxmill, tmp_path, data / "formats" / "bdv" / f"{name}.h5")
    assert (voxels.dtype, voxels.sum()) == ("uint16", total)


def test_dectris(voxmill, data, tmp_path):
    path = data / "formats" / "dectris" / "test_00_master.h5"
    same(load(voxmill, tmp_path, path), np.zeros((16, 192, 192), "uint32"))
