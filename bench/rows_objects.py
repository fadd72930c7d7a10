"""Objects on a GPU, with the data on the card, beside cuCIM, CuPy and pyclesperanto."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from further_peers import CLESPERANTO, clesperanto
from machine import Machine, OfCeiling, listed_and_drawn
from measure import Array, Check, Measurement, WrongResult, check_same, median_seconds
from peers import Peer, beside_peers
from volumes import Volume, volume_for

import voxmill as vm

FIGURES = ["label", "area", "centroid", "bbox"] + [
    f"intensity_{name}" for name in ("mean", "std", "min", "max")
]


@dataclass(frozen=True)
class Job:
    """`image` is what the word IMAGE in the steps stands for."""

    data: Array
    steps: str
    peers: Mapping[str, Callable[[], Peer]] = field(default_factory=dict)
    check: Check = check_same
    image: Array = None


def ndimage(name: str, *arguments: object, **options: object) -> Callable[[], Peer]:
    module = "cupyx.scipy.ndimage"
    return lambda: partial(getattr(importlib.import_module(module), name), *arguments, **options)


def cucim(module: str) -> Any:
    return importlib.import_module(f"cucim.skimage.{module}")


def by_clesperanto(
    machine: Machine, name: str, data: Array, dtype: Any, **options: object
) -> dict[str, Callable[[], Peer]]:
    def prepare() -> Peer:
        cle = clesperanto(machine)
        arrays = cle.push(data.get()), cle.create(data.shape, np.dtype(dtype))
        return partial(getattr(cle, name), *arrays, **options)

    return {CLESPERANTO: prepare}


def ball(xp: Any, radii: tuple[int, int, int]) -> Array:
    places = np.ogrid[tuple(slice(-radius, radius + 1) for radius in radii)]
    squares = sum((at / max(radius, 1)) ** 2 for at, radius in zip(places, radii, strict=True))
    return xp.asarray(squares <= 1 + 1e-12)


def check_share(most: float, ours: Array, theirs: Array, peer: str) -> None:
    """For a peer that breaks ties in another way."""
    if not (share := float((ours != theirs).mean())) <= most:
        raise WrongResult(f"{share:.2%} of the voxels differ from those of {peer}")


def check_correlated(ours: Array, theirs: Array, peer: str) -> None:
    """For a peer with another definition."""
    match = np.corrcoef(ours[-1].get().ravel(), theirs[-1].get().ravel())[0, 1]
    if not match > 0.8:
        raise WrongResult(f"has a correlation of {match:.3g} with the result of {peer}")


def check_rounded(ours: Array, theirs: Array, peer: str) -> None:
    if not (gap := float(abs(ours - theirs).max() / abs(theirs).max())) <= 2e-6:
        raise WrongResult(f"differs from {peer} by {gap:.3g} of the largest value")


def check_components(ours: Array, theirs: Array, peer: str) -> None:
    """Peers number them in other orders."""
    their_label = ours.ravel()[: int(ours.max()) + 1] * 0
    their_label[ours] = theirs
    check_same(their_label[ours], theirs, peer)
    if ours.max() != theirs.max():
        raise WrongResult(f"has {ours.max()} objects, but {peer} {theirs.max()}")


def check_means(ours: Any, theirs: Any, peer: str, tolerance: float = 1e-5) -> None:
    """Sorted, since peers number the objects in other orders."""
    means = np.sort(ours["mean"]), np.sort(theirs["intensity_mean"].get())
    if means[0].shape != means[1].shape or not np.allclose(*means, tolerance):
        raise WrongResult(f"the objects' means differ from those of {peer}")


def top_hat(machine: Machine, volume: Volume, is_disc: bool) -> Job:
    radius, image = volume.size(15), volume.image
    window = {"radius_x": radius, "radius_y": radius, "radius_z": 0}
    shape = "sphere" if is_disc else "box"
    peers = by_clesperanto(machine, "top_hat", image, "uint16", connectivity=shape, **window)
    disc = ball(volume.xp, (0, radius, radius))
    footprint = {"footprint": disc} if is_disc else {"size": disc.shape}
    peers["CuPy"] = ndimage("white_tophat", image, mode="nearest", **footprint)
    return Job(image, f"top-hat {f'radius={radius}' if is_disc else 2 * radius + 1}", peers)


def erode(machine: Machine, volume: Volume) -> Job:
    radius, image = volume.size(5), volume.image
    footprint = ball(volume.xp, (radius, radius, radius))
    peer = ndimage("minimum_filter", image, footprint=footprint, mode="nearest")
    return Job(image, f"erode radius={radius},{radius},{radius}", {"CuPy": peer})


def rolling_ball(machine: Machine, volume: Volume) -> Job:
    radius, cells = volume.size(25), volume.cells

    def by_cucim() -> Peer:
        restoration = cucim("restoration")
        kernel = restoration.ball_kernel(radius, 2)[None]
        return lambda: cells - restoration.rolling_ball(cells, kernel=kernel)

    return Job(cells, f"rolling-ball {radius}", {"cuCIM": by_cucim}, check_correlated)


def mean(machine: Machine, volume: Volume) -> Job:
    width = volume.width(15)
    peer = ndimage("uniform_filter", volume.relief, (1, width, width))
    return Job(volume.relief, f"mean {width}", {"CuPy": peer}, check_rounded)


def above_otsu(image: Array) -> Array:
    return image > cucim("filters").threshold_otsu(image)


def otsu(machine: Machine, volume: Volume) -> Job:
    # cuCIM's sums are float32, which moves the threshold along the flat top of Otsu's measure.
    peers = {"cuCIM": lambda: partial(above_otsu, volume.cells)}
    return Job(volume.cells, "threshold otsu", peers, partial(check_share, 0.01))


def label(machine: Machine, volume: Volume, by_faces: bool) -> Job:
    mask, shape = volume.mask, "sphere" if by_faces else "box"
    peers = by_clesperanto(
        machine, "connected_component_labeling", mask, "uint32", connectivity=shape
    )
    find = ndimage("label", mask, None if by_faces else np.ones((3, 3, 3)))
    peers["CuPy"] = lambda: lambda: find()()[0]
    return Job(mask, "label connectivity=face" if by_faces else "label", peers, check_components)


def fill_holes(machine: Machine, volume: Volume) -> Job:
    return Job(volume.mask, "fill-holes", {"CuPy": ndimage("binary_fill_holes", volume.mask)})


def expand(machine: Machine, volume: Volume) -> Job:
    reach, labels = volume.size(5), volume.labels
    peers = {"cuCIM": lambda: partial(cucim("segmentation").expand_labels, labels, reach)}
    return Job(labels, f"expand-labels {reach}", peers, partial(check_share, 0.02))


def distance(machine: Machine, volume: Volume) -> Job:
    peer = ndimage("distance_transform_edt", volume.mask, float64_distances=False)
    return Job(volume.mask, "distance", {"CuPy": peer}, check_rounded)


def measure(machine: Machine, volume: Volume) -> Job:
    labels, image = volume.labels, volume.image
    peers = {"cuCIM": lambda: partial(cucim("measure").regionprops_table, labels, image, FIGURES)}
    return Job(labels, "measure IMAGE", peers, check_means, image)


def voronoi_otsu(machine: Machine, volume: Volume) -> Job:
    spot, outline = volume.size(3), volume.size(1)
    sigmas = {"spot_sigma": spot, "outline_sigma": outline}

    def check(ours: Array, theirs: Array, peer: str) -> None:
        check_share(0.05, ours > 0, theirs > 0, peer)
        if not 0.9 < int(ours.max()) / int(theirs.max()) < 1.1:
            raise WrongResult(f"has {ours.max()} objects, but {peer} {theirs.max()}")

    peers = by_clesperanto(machine, "voronoi_otsu_labeling", volume.cells, "uint32", **sigmas)
    return Job(volume.cells, f"voronoi-otsu {spot} outline={outline}", peers, check)


def split(machine: Machine, volume: Volume) -> Job:
    return Job(volume.mask, f"split {volume.size(1)}")


def chain(machine: Machine, volume: Volume, from_host: bool = False) -> Job:
    sigmas = volume.size(1), volume.size(2), volume.size(2)
    data = volume.cells.get() if from_host else volume.cells

    def by_cucim() -> Any:
        blurred = cucim("filters").gaussian(
            volume.xp.asarray(data), sigmas, mode="reflect", preserve_range=True
        )
        labels = cucim("measure").label(above_otsu(blurred))
        return cucim("measure").regionprops_table(labels, None, FIGURES[:4])

    def check(ours: Any, theirs: Any, peer: str) -> None:
        """Rounding in the blur, or in the threshold, makes and joins a few objects."""
        if not 0.99 < len(ours["label"]) / len(theirs["label"]) < 1.01:
            raise WrongResult(f"has {len(ours['label'])} objects, {peer} {len(theirs['label'])}")

    steps = "gaussian {},{},{} ! threshold otsu ! label ! measure".format(*sigmas)
    return Job(data, steps, {"cuCIM": lambda: by_cucim}, check)


Making = Callable[[Machine, Volume], Job]


def on_the_card(machine: Machine, drawn: bool, name: str, make: Making) -> Measurement:
    volume = volume_for(machine, name, drawn, on_gpu=True)
    job = make(machine, volume)
    pipeline = job.steps if job.image is None else vm.Pipeline().measure(job.image)
    ours = volume.run(job.data, pipeline)
    out = ours if isinstance(ours, volume.xp.ndarray) else None
    seconds = median_seconds(partial(volume.run, job.data, pipeline, out), 7)
    work = job.data.size / 1e9
    if not job.peers:
        check_same(ours > 0, job.data > 0, "the mask")
        return Measurement("Gvoxel/s", work / seconds, "1 Gvoxel/s", 1, None)

    def check(theirs: Any, peer: str) -> None:
        on_card = volume.xp.asarray(theirs.get()) if peer == CLESPERANTO else theirs
        job.check(ours, on_card, peer)

    found = beside_peers(machine, ("Gvoxel/s", work, seconds), job.peers, check)
    if isinstance(job.data, np.ndarray):
        return replace(found, ceiling=machine.bus_rate / 1e9 / job.data.itemsize)
    return found


CHAIN = "gaussian 1,2,2 ! threshold otsu ! label ! measure"
JOBS: tuple[tuple[str, str, Making, float, float], ...] = (
    ("top-hat-box", "top-hat 31", partial(top_hat, is_disc=False), 8, 25),
    ("top-hat-disc", "top-hat radius=15", partial(top_hat, is_disc=True), 25, 100),
    ("erode-ball", "erode radius=5,5,5", erode, 15, 50),
    ("rolling-ball", "rolling-ball 25", rolling_ball, 20, 100),
    ("mean", "mean 15", mean, 5, 12),
    ("otsu", "threshold otsu", otsu, 8, 18),
    ("label", "label", partial(label, by_faces=False), 5, 15),
    ("label-face", "label connectivity=face", partial(label, by_faces=True), 2, 6),
    ("fill-holes", "fill-holes", fill_holes, 3, 10),
    ("expand-labels", "expand-labels 5", expand, 3, 10),
    ("distance", "distance", distance, 2, 6),
    ("measure", "measure IMAGE", measure, 8, 30),
    ("voronoi-otsu", "voronoi-otsu 3 outline=1", voronoi_otsu, 3, 12),
    ("split", "split 1", split, 1, 4),
    ("chain", CHAIN, chain, 5, 12),
)

ROWS = (
    *(
        row
        for name, steps, make, bar, goal in JOBS
        for row in listed_and_drawn(
            f"gpu/objects/{name}", steps, partial(on_the_card, name=name, make=make), bar, goal
        )
    ),
    *listed_and_drawn(
        "gpu/objects/chain-numpy",
        CHAIN,
        partial(on_the_card, name="chain", make=partial(chain, from_host=True)),
        4,
        OfCeiling(0.8),
    ),
)
