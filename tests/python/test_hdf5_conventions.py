"""What the conventions on top of HDF5 say of a dataset: CF, NeXus, BigDataViewer, Imaris, Velox."""

import h5py
import numpy as np
import pytest
from format_helpers import check_reads, load, noise, same

STACK = noise((5, 21, 34), "int16")


def with_attributes(path, voxels=STACK, storage=(), **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=voxels, **dict(storage)).attrs.update(attributes)
    return path


@pytest.mark.parametrize("storage", [{}, {"chunks": True}, {"compression": "gzip"}])
@pytest.mark.parametrize("dtype", [">i2", "f4"])
def test_packed_values(voxmill, tmp_path, storage, dtype):
    marks = {"_FillValue": STACK[0, 0, :1], "missing_value": STACK[1, 2, 3]}
    scale = {"scale_factor": np.float32([0.1]), "add_offset": 273.15}
    path = with_attributes(tmp_path / "a.h5", STACK.astype(dtype), storage, **marks, **scale)
    values = STACK * float(np.float32(0.1)) + 273.15
    values[np.isin(STACK, [STACK[0, 0, 0], STACK[1, 2, 3]])] = np.nan
    check_reads(voxmill, tmp_path, path, values)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"scale_factor": 1.0, "add_offset": 0.0, "_FillValue": STACK[0, 0, 0]}, STACK),
        ({"scale_factor": "0.5"}, STACK * 0.5),
        ({"add_offset": -3}, STACK - 3.0),
        ({"_Unsigned": "true"}, STACK.view("u2")),
        ({"_Unsigned": "false"}, STACK),
        (
            {"_Unsigned": "true", "scale_factor": 2, "_FillValue": STACK.min()},
            np.where(STACK.min() == STACK, np.nan, STACK.view("u2") * 2.0),
        ),
    ],
)
def test_other_marks(voxmill, tmp_path, attributes, expected):
    same(load(voxmill, tmp_path, with_attributes(tmp_path / "a.h5", **attributes)), expected)


@pytest.mark.parametrize("scale", [0.0, np.nan, [1, 2], "auto"])
def test_a_scale_that_cannot_be_applied(voxmill, tmp_path, scale):
    path = with_attributes(tmp_path / "a.h5", scale_factor=scale)
    assert "a.h5: /v: its scale factor must be" in voxmill.error("info", path, status=1)


def nexus(path, **fields):
    with h5py.File(path, "w") as file:
        file.create_group("entry").attrs["NX_class"] = "NXentry"
        file["entry/instrument/counts"] = STACK
        plot = file.create_group("entry/plot")
        plot.attrs.update(NX_class="NXdata", signal="counts")
        plot.update(counts=h5py.SoftLink("/entry/instrument/counts"), **fields)
    return path


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"counts_scaling_factor": 0.1, "counts_offset": [7]}, (STACK + 7.0) * 0.1),
        ({"scaling_factor": 0.1, "offset": 7}, (STACK + 7.0) * 0.1),
        ({"counts_offset": 7, "offset": 1}, STACK + 7.0),
        ({"other_scaling_factor": 3, "offset": np.arange(5)}, STACK),
    ],
)
def test_the_scaling_of_nxdata(voxmill, tmp_path, fields, expected):
    path = nexus(tmp_path / "a.nxs", **fields)
    same(load(voxmill, tmp_path, path), expected)
    same(load(voxmill, tmp_path, f"{path}::/entry/plot/counts"), expected)


def test_the_scaling_of_an_axis(voxmill, tmp_path):
    path = nexus(tmp_path / "a.nxs", x=np.arange(34), x_scaling_factor=0.25)
    with h5py.File(path, "a") as file:
        file["entry/plot"].attrs["axes"] = [".", ".", "x"]
        file["entry/plot/x"].attrs["units"] = "mm"
    assert voxmill.json("info", path)["spacing"] == {"x": 0.25}


@pytest.mark.parametrize("mark", [1, "1", np.bytes_("1"), [1]])
def test_the_older_mark_of_a_signal(voxmill, tmp_path, mark):
    path = tmp_path / "a.nxs"
    with h5py.File(path, "w") as file:
        file.create_group("entry").attrs["NX_class"] = "NXentry"
        plot = file.create_group("entry/plot")
        plot.attrs["NX_class"] = "NXdata"
        plot.update(counts=STACK, background=STACK // 2, errors=STACK // 3)
        plot["counts"].attrs["signal"], plot["background"].attrs["signal"] = mark, 2
    same(load(voxmill, tmp_path, path), STACK)
    with h5py.File(path, "a") as file:
        file.create_group("entry/diode").attrs["NX_class"] = "NXdata"
        file.create_dataset("entry/diode/current", data=np.arange(5)).attrs["signal"] = 1
    same(load(voxmill, tmp_path, path), STACK)
    with h5py.File(path, "a") as file:
        file["entry/plot/background"].attrs["signal"] = 1
    assert "holds 3 images" in voxmill.error("info", path, status=1)


def test_big_data_viewer(voxmill, tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        for setup in "s00", "s01":
            file[f"{setup}/resolutions"] = np.ones((1, 3))
            file[f"t00003/{setup}/0/cells"] = STACK
        file["s01"].attrs["dataType"] = "int16"
        file["other/cells"] = STACK
    same(load(voxmill, tmp_path, f"{path}::/t00003/s00/0/cells"), STACK.view("u2"))
    same(load(voxmill, tmp_path, f"{path}::/t00003/s00"), STACK.view("u2"))
    for signed in "t00003/s01/0/cells", "other/cells":
        same(load(voxmill, tmp_path, f"{path}::/{signed}"), STACK)


@pytest.mark.parametrize("storage", [{}, {"chunks": (4, 16, 16), "compression": "gzip"}])
def test_imaris_is_cropped_to_its_stated_size(voxmill, tmp_path, storage):
    def state(group, **facts):
        for name, value in facts.items():
            group.attrs[name] = np.frombuffer(str(value).encode(), "S1")

    path = tmp_path / "a.ims"
    with h5py.File(path, "w") as file:
        channel = file.create_group("DataSet/ResolutionLevel 0/TimePoint 0/Channel 0")
        channel.create_dataset("Data", (16, 32, 48), "i2", **storage)[:5, :21, :34] = STACK
        state(channel, ImageSizeZ=5, ImageSizeY=21, ImageSizeX=34)
        image = file.create_group("DataSetInfo/Image")
        state(image, ExtMin0=-17, ExtMin1=0, ExtMin2=1.5, ExtMax0=0, ExtMax1=21, ExtMax2=11.5)
    check_reads(voxmill, tmp_path, path, STACK)
    info = voxmill.json("info", path)
    assert (info["spacing"], info["unit"]) == ({"z": 2, "y": 1, "x": 0.5}, "um")


def test_velox_text_is_never_the_image(voxmill, tmp_path):
    path, frames = tmp_path / "a.emd", STACK.transpose(1, 2, 0)
    text = np.frombuffer(b'{"Optics": {}}'.ljust(600, b"\0"), "u1").repeat(5).reshape(-1, 5)
    with h5py.File(path, "w") as file:
        file["Version"] = [b'{"format": "Velox"}']
        file["Data/Image/a1/Metadata"] = file["Data/Spectrum/b2/Metadata"] = text
        file["Data/Spectrum/b2/Data"] = np.ones((4096, 1), "u4")
    assert "holds no image" in voxmill.error("info", path, status=1)
    with h5py.File(path, "a") as file:
        file["Data/Image/a1/Data"] = frames
    same(load(voxmill, tmp_path, path), frames)
    assert voxmill.json("info", path)["axes"] == "yxt"
