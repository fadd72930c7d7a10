"""The picture of preview, pixel by pixel."""

import numpy as np
import pytest
from object_helpers import run
from PIL import Image

import voxmill as vm

GAP, FOOTER = 4, 30
VOLUME = np.random.default_rng(0).integers(0, 256, (10, 60, 240), "uint8")
EXACT = {"size": 240, "percentiles": (0, 100)}
equal = np.testing.assert_array_equal


def test_three_slices_in_true_proportions(device, tmp_path):
    image = vm.image(VOLUME, spacing=(3, 1, 1), unit="um")
    image.preview(**EXACT).to(tmp_path / "look.png").compute(devices=device)
    picture = np.asarray(Image.open(tmp_path / "look.png"))
    assert picture.shape == (60 + GAP + 30 + FOOTER, 240 + GAP + 30, 3)
    for colour in np.moveaxis(picture, 2, 0):
        equal(colour[:60, :240], VOLUME[5])
        equal(colour[60 + GAP : -FOOTER, :240], VOLUME[:, 30].repeat(3, 0))
        equal(colour[:60, 240 + GAP :], VOLUME[:, :, 120].T.repeat(3, 1))
    bar = picture[-FOOTER // 2, :, 0]
    assert bar[9:61].tolist() == [40, *[255] * 50, 40]


def test_channels_are_stretched_on_their_own_in_their_colours(device):
    ramp = np.linspace(0, 1, 240)[None].repeat(50, 0)
    movie = np.zeros((3, 2, 50, 240), "f4")
    movie[1] = 1000 * ramp, -5 * ramp
    movie[1, :, 0] = np.nan
    picture = run(movie, "preview size=240 percentiles=10,90", device, axes="tcyx")
    assert picture.shape == (50 + FOOTER, 240, 3)
    assert picture[[0, 9, 9, 9], [9, 20, 120, 220]].tolist() == [
        [0, 0, 0],
        [255, 0, 255],
        [128, 129, 128],
        [0, 255, 0],
    ]


def test_labels_are_outlined(device):
    labels = np.zeros((60, 240), "uint32")
    labels[10:20, 10:30], labels[10:20, 30:50] = 1, 2
    picture = run(VOLUME[0], vm.Pipeline().preview(labels, **EXACT), device)[:60]
    outlines = np.ptp(picture, 2) > 0
    assert outlines.sum() == 2 * (10 * 20 - 8 * 18)
    equal(picture[~outlines, 0], VOLUME[0][~outlines])
    assert picture[15, 29].tolist() != picture[15, 30].tolist()
    filled = vm.image(labels).label(by="value").preview(**EXACT).compute()[:60]
    equal(filled.any(2), labels > 0)


@pytest.mark.parametrize("shape", [(1,), (1, 1, 1), (7, 1, 5), (7, 5, 1), (9, 1, 1), (2, 3000, 4)])
def test_any_shape_gives_a_picture(shape):
    picture = vm.preview(
        np.arange(np.prod(shape), dtype="uint16").reshape(shape), axes="zyx"[-len(shape) :]
    )
    assert (picture.dtype, picture.shape[2]) == ("uint8", 3)
    assert max(picture.shape) >= 640 or max(shape) == 1
