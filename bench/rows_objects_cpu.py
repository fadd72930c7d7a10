"""Objects on the CPU, beside cc3d, edt, scikit-image and OpenCV."""

from functools import partial

import numpy as np
from machine import CPU_THREADS, Machine, Row
from measure import Measurement, Work, WrongResult, check_same, in_turns, required_module

import voxmill as vm

FRAMES = 64


def relief_of(machine: Machine, frames: int) -> np.ndarray:
    noise = np.random.default_rng(machine.seed).random((frames, *machine.frame), "float32")
    return np.asarray(vm.run(noise, "gaussian 3,3,3", **machine.cpu))


def mask_of(relief: np.ndarray) -> np.ndarray:
    """A tenth of the volume."""
    return (relief > np.quantile(relief[:, ::4, ::4], 0.9)).view(np.uint8)


def race(ours: Work, peer: str, theirs: Work, voxels: int, rounds: int = 3) -> Measurement:
    seconds, _, their_seconds = in_turns(ours, {peer: theirs}, rounds)
    return Measurement("Gvoxel/s", voxels / 1e9 / seconds, peer, voxels / 1e9 / their_seconds, None)


def label(machine: Machine) -> Measurement:
    cc3d, mask = required_module("cc3d"), mask_of(relief_of(machine, FRAMES))
    ours = partial(vm.run, mask, "label", **machine.cpu)
    theirs = partial(cc3d.connected_components, mask.view(bool), out_dtype=np.uint32)
    # cc3d numbers the components in another order.
    pairs = np.unique(ours()[mask > 0].astype(np.uint64) << 32 | theirs()[mask > 0])
    if not len(pairs) == ours().max() == theirs().max():
        raise WrongResult("the components differ from those of cc3d")
    return race(ours, "cc3d", theirs, mask.size)


def distance(machine: Machine) -> Measurement:
    edt, mask = required_module("edt"), mask_of(relief_of(machine, FRAMES))
    ours = partial(vm.run, mask, "distance", **machine.cpu)
    theirs = partial(edt.edt, mask.view(bool), parallel=CPU_THREADS)
    check_same(ours(), theirs(), "edt")
    return race(ours, "edt", theirs, mask.size)


def watershed(machine: Machine) -> Measurement:
    """Of a whole relief from its minima, in fewer frames, since scikit-image is slow."""
    segmentation, relief = required_module("skimage.segmentation"), relief_of(machine, FRAMES // 8)
    seeds = vm.run(-relief, "maxima 1", **machine.cpu)
    ours = partial(vm.run, relief, vm.Pipeline().watershed(seeds=seeds), **machine.cpu)
    theirs = partial(segmentation.watershed, relief, seeds)
    if np.mean(ours() != theirs()) > 0.01:
        raise WrongResult("differs from scikit-image in more voxels than ties explain")
    return race(ours, "scikit-image", theirs, relief.size, 1)


def measure(machine: Machine) -> Measurement:
    regions, relief = required_module("skimage.measure"), relief_of(machine, FRAMES)
    labels = vm.run(mask_of(relief), "label", **machine.cpu)
    image = (relief * 65535).astype(np.uint16)
    figures = [f"intensity_{name}" for name in ("mean", "std", "min", "max")]
    ours = partial(vm.run, labels, vm.Pipeline().measure(image), **machine.cpu)
    theirs = partial(
        regions.regionprops_table, labels, image, ["label", "area", "centroid", "bbox", *figures]
    )
    if not np.allclose(ours()["mean"], theirs()["intensity_mean"], 1e-9):
        raise WrongResult("the means differ from those of scikit-image")
    return race(ours, "scikit-image", theirs, labels.size)


def top_hat(machine: Machine) -> Measurement:
    cv2, image = required_module("cv2"), (relief_of(machine, FRAMES) * 65535).astype(np.uint16)
    cv2.setNumThreads(CPU_THREADS)
    out, expected, box = np.empty_like(image), np.empty_like(image), np.ones((31, 31), np.uint8)

    def theirs() -> None:
        for frame, result in zip(image, expected, strict=True):
            cv2.morphologyEx(frame, cv2.MORPH_TOPHAT, box, result)

    result = race(
        partial(vm.run, image, "top-hat 31", out, **machine.cpu), "OpenCV", theirs, image.size
    )
    check_same(out, expected, "OpenCV")
    return result


ROWS = (
    Row("cpu/objects/label", "label", label, 1.5, 4),
    Row("cpu/objects/distance", "distance", distance, 2, 5),
    Row("cpu/objects/watershed", "watershed seeds=minima", watershed, 5, 20),
    Row("cpu/objects/measure", "measure image", measure, 20, 60),
    Row("cpu/objects/top-hat", "top-hat 31", top_hat, 1.2, 3),
)
