"""What the tests of the reader plug-ins share."""

import runpy
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from format_helpers import same

import voxmill as vm

ROOT = Path(__file__).resolve().parents[2]
vendor = SimpleNamespace(**runpy.run_path(ROOT / "bench" / "vendor_files.py"))


def moving_frames(count=40):
    y, x = np.ogrid[:48, :64]
    waves = [np.sin((x + 2 * t) / 5) * np.cos((y - t) / 7) for t in range(count)]
    return (128 + np.stack(waves)[..., None] * [100, 60, -80]).astype(np.uint8)


def check(name, expected, axes, warning=None):
    """Whole, and in reversed and strided parts under a small cap."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        image = vm.open(name)
        assert image.axes == axes
        same(np.asarray(image), expected)
        parts = [np.s_[1::3], np.s_[::-2], np.s_[::4], np.s_[1:]] * 2
        key = tuple(p if n > 1 else np.s_[:] for p, n in zip(parts, expected.shape, strict=False))
        same(image.crop(**dict(zip(axes, key, strict=True))).compute(memory="8M"), expected[key])
    assert [warning in str(each.message) for each in said[:1]] == [True] * bool(warning)
    return image


def refusal(name, kind=OSError):
    with pytest.raises(kind) as caught:
        np.asarray(vm.open(name))
    assert Path(str(name).split("::")[0]).name in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)
