"""The numbers that steps have found are stored in the output."""

import json
import re

import h5py
import mrcfile
import nibabel
import numpy as np
import ome_types
import pytest
import tifffile
import zarr


def stored_in(path):
    """The output's voxmill_ entries, with voxmill_found parsed."""
    name = path.name
    if name.endswith(".zarr"):
        return dict(zarr.open_group(path, mode="r").attrs)
    if name.endswith(".nii"):
        return json.loads(nibabel.load(path).header.extensions[0].get_content().rstrip(b"\0"))
    if name.endswith(".h5"):
        with h5py.File(path) as file:
            texts = dict(file["data"].attrs)
    elif name.endswith(".ome.tif"):
        texts = dict(ome_types.from_tiff(path).structured_annotations[0].value)
    elif name.endswith(".tif"):
        with tifffile.TiffFile(path) as file:
            texts = dict(file.imagej_metadata)
    elif name.endswith(".mrc"):
        with mrcfile.open(path) as file:
            labels = b"".join(file.header.label).decode()
        texts = dict(re.findall(r"(voxmill_\w+): (.*?) *(?=voxmill_|$)", labels))
    else:
        chunks = re.findall(rb"(....)iTXt(voxmill_\w+)\0{5}([ -~]*)", path.read_bytes(), re.DOTALL)
        texts = {
            key.decode(): text[: int.from_bytes(size, "big") - len(key) - 5].decode()
            for size, key, text in chunks
        }
    if "voxmill_found" in texts:
        texts["voxmill_found"] = json.loads(texts["voxmill_found"])
    return texts


def limit(name, value):
    return {"step": "rescale", "name": name, "value": value}


@pytest.mark.parametrize("suffix", ["tif", "ome.tif", "h5", "zarr", "nii", "mrc", "png"])
def test_every_format_with_a_pipeline_has_them(voxmill, tmp_path, suffix):
    np.save(tmp_path / "in.npy", np.array([[1.5, 2], [3, 40]], "float32"))
    voxmill("run", tmp_path / "in.npy", "-o", tmp_path / f"out.{suffix}", "rescale uint16")
    stored = stored_in(tmp_path / f"out.{suffix}")
    assert stored["voxmill_found"] == [limit("min", 1.5), limit("max", 40)]
    assert stored["voxmill_rescale"] == "1.5,40"


@pytest.mark.parametrize(
    ("pipeline", "found", "limits"),
    [
        ("rescale uint8 min=1 max=9", None, "1,9"),
        ("rescale uint8 min=0", [limit("max", [3, 7])], "0,3;0,7"),
        (
            "rescale uint8 per=none ! rescale uint16 min=5 max=200",
            [limit("min", 0), limit("max", 7)],
            "5,200 ! 0,7",
        ),
    ],
)
def test_given_numbers_are_not_found(voxmill, tmp_path, pipeline, found, limits):
    np.save(tmp_path / "in.npy", np.arange(8, dtype="uint16").reshape(2, 2, 2))
    voxmill("run", tmp_path / "in.npy", "--axes", "cyx", "-o", tmp_path / "out.h5", pipeline)
    stored = stored_in(tmp_path / "out.h5")
    assert (stored.get("voxmill_found"), stored["voxmill_rescale"]) == (found, limits)
