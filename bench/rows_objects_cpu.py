"""Objects on the CPU, beside cc3d, edt, scikit-image and OpenCV."""

from functools import partial

import numpy as np
from machine import CPU_THREADS, Machine, listed_and_drawn
from measure import Measurement, Work, WrongResult, check_same, in_turns, required_module
from rows_objects import FIGURES, check_components
from volumes import volume_for

import voxmill as vm


def race(ours: Work, peer: str, theirs: Work, voxels: int, rounds: int = 3) -> Measurement:
    seconds, _, their_seconds = in_turns(ours, {peer: theirs}, rounds)
    return Measurement("Gvoxel/s", voxels / 1e9 / seconds, peer, voxels / 1e9 / their_seconds, None)


def label(machine: Machine, drawn: bool) -> Measurement:
    cc3d, volume = required_module("cc3d"), volume_for(machine, "label", drawn, on_gpu=False)
    ours = partial(volume.run, volume.mask, "label")
    theirs = partial(cc3d.connected_components, volume.mask.view(bool), out_dtype=np.uint32)
    check_components(ours(), theirs(), "cc3d")
    return race(ours, "cc3d", theirs, volume.mask.size, 5)


def distance(machine: Machine, drawn: bool) -> Measurement:
    edt, volume = required_module("edt"), volume_for(machine, "distance", drawn, on_gpu=False)
    ours = partial(volume.run, volume.mask, "distance")
    theirs = partial(edt.edt, volume.mask.view(bool), parallel=CPU_THREADS)
    check_same(ours(), theirs(), "edt")
    return race(ours, "edt", theirs, volume.mask.size, 1)


def watershed(machine: Machine, drawn: bool, is_masked: bool) -> Measurement:
    """From the relief's peaks. It takes fewer frames, since scikit-image is slow."""
    segmentation = required_module("skimage.segmentation")
    share = 1 / 8 if is_masked else 1 / 32
    volume = volume_for(machine, "watershed", drawn, on_gpu=False, share_of_frames=share)
    depths, seeds = -volume.relief, volume.peaks
    mask = {"mask": volume.mask} if is_masked else {}
    ours = partial(volume.run, depths, vm.Pipeline().watershed(seeds=seeds, **mask))
    theirs = partial(segmentation.watershed, depths, seeds, **mask)
    if np.mean(ours() != theirs()) > (0.001 if is_masked else 0.01):
        raise WrongResult("differs from scikit-image in more voxels than ties explain")
    return race(ours, "scikit-image", theirs, seeds.size, 1)


def measure(machine: Machine, drawn: bool) -> Measurement:
    regions = required_module("skimage.measure")
    volume = volume_for(machine, "measure", drawn, on_gpu=False)
    ours = partial(volume.run, volume.labels, vm.Pipeline().measure(volume.image))
    theirs = partial(regions.regionprops_table, volume.labels, volume.image, FIGURES)
    if not np.allclose(ours()["mean"], theirs()["intensity_mean"], 1e-9):
        raise WrongResult("the means differ from those of scikit-image")
    return race(ours, "scikit-image", theirs, volume.labels.size)


def top_hat(machine: Machine, drawn: bool) -> Measurement:
    cv2, volume = required_module("cv2"), volume_for(machine, "top-hat", drawn, on_gpu=False)
    cv2.setNumThreads(CPU_THREADS)
    image, width = volume.image, volume.width(31)
    out, expected, box = np.empty_like(image), np.empty_like(image), np.ones((width, width), "u1")

    def theirs() -> None:
        for frame, result in zip(image, expected, strict=True):
            cv2.morphologyEx(frame, cv2.MORPH_TOPHAT, box, result)

    found = race(partial(volume.run, image, f"top-hat {width}", out), "OpenCV", theirs, image.size)
    check_same(out, expected, "OpenCV")
    return found


ROWS = (
    *listed_and_drawn("cpu/objects/label", "label", label, 1.5, 4),
    *listed_and_drawn("cpu/objects/distance", "distance", distance, 2, 5),
    *(
        row
        for name, steps, is_masked in (
            ("watershed", "watershed seeds=PEAKS mask=MASK", True),
            ("watershed-whole", "watershed seeds=PEAKS", False),
        )
        for row in listed_and_drawn(
            f"cpu/objects/{name}", steps, partial(watershed, is_masked=is_masked), 5, 20
        )
    ),
    *listed_and_drawn("cpu/objects/measure", "measure IMAGE", measure, 20, 60),
    *listed_and_drawn("cpu/objects/top-hat", "top-hat 31", top_hat, 1.2, 3),
)
