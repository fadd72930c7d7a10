"""Geometry and restoration: on a GPU beside CuPy and cuCIM, and on the CPU beside OpenCV and
scikit-image."""

import importlib
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from machine import CPU_THREADS, Machine, listed_and_drawn
from measure import (
    Array,
    Measurement,
    WrongResult,
    check_same,
    check_shape,
    in_turns,
    median_seconds,
    required_module,
)
from peers import Peer, beside_peers

import voxmill as vm


@dataclass
class Setting:
    """`xp` is NumPy or CuPy. Without `dice`, sizes and parameters are the listed ones."""

    xp: Any
    options: dict[str, Any]
    edge: int
    dice: random.Random | None

    def shape(self, *of_edge: float) -> tuple[int, ...]:
        lengths = [self.edge * share for share in of_edge]
        dice = self.dice
        return tuple(round(n * dice.uniform(0.6, 1.2)) | 1 if dice else round(n) for n in lengths)

    def number(self, listed: float, most: float = 3) -> float:
        return listed * self.dice.uniform(0.5, most) if self.dice else listed

    def module(self, on_gpu: str, on_cpu: str) -> Any:
        return required_module(on_cpu) if self.xp is np else importlib.import_module(on_gpu)

    def texture(self, *of_edge: float) -> Array:
        noise = self.xp.random.default_rng(0).random(self.shape(*of_edge), "float32")
        return vm.run(noise, "gaussian 1.5 ! multiply 4000", **self.options)


@dataclass(frozen=True)
class Job:
    data: Array
    steps: vm.Pipeline | str
    peers: Mapping[str, Callable[[], Peer]]
    check: Callable[[Array, Array, str], None]


def check_within(share: float, ours: Array, theirs: Array, peer: str) -> None:
    check_shape(ours, theirs, peer)
    if not (gap := float(abs(ours - theirs).max() / theirs.max())) <= share:
        raise WrongResult(f"differs from {peer} by {gap:.3g} of the largest value")


def by_cupy(
    xp: Any, data: Array, matrix: Array, shape: tuple[int, ...]
) -> dict[str, Callable[[], Peer]]:
    def prepare() -> Peer:
        transform = importlib.import_module("cupyx.scipy.ndimage").affine_transform
        linear, offset, out = (
            xp.asarray(matrix[:3, :3]),
            matrix[:3, 3].tolist(),
            xp.empty(shape, "f4"),
        )
        return partial(transform, data, linear, offset, shape, out, order=1, mode="grid-constant")

    return {"CuPy": prepare}


def turn(degrees: float, shape: tuple[int, ...], axes: list[int]) -> Array:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix, middle = np.eye(4), (np.array(shape) - 1) / 2
    matrix[np.ix_(axes, axes)] = [[cos, sin], [-sin, cos]]
    matrix[:3, 3] = middle - matrix[:3, :3] @ middle
    return matrix


def rotate(setting: Setting) -> Job:
    data, degrees = setting.texture(1 / 8, 1 / 2, 1 / 2), setting.number(17)
    peers = by_cupy(setting.xp, data, turn(degrees, data.shape, [0, 2]), data.shape)
    # CuPy's positions are float32.
    return Job(data, f"rotate {degrees} over=zx", peers, partial(check_within, 1e-3))


def rotate_frames(setting: Setting) -> Job:
    """OpenCV turns only frames."""
    data, degrees = setting.texture(1 / 32, 1 / 2, 1 / 2), setting.number(17)
    matrix = turn(degrees, data.shape, [1, 2])[np.ix_([2, 1], [2, 1, 3])]

    def prepare() -> Peer:
        cv2, out = required_module("cv2"), np.empty_like(data)
        cv2.setNumThreads(CPU_THREADS)

        def by_opencv() -> Array:
            for frame, result in zip(data, out, strict=True):
                cv2.warpAffine(
                    frame,
                    matrix,
                    frame.shape[::-1],
                    result,
                    cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                )
            return out

        return by_opencv

    # Before release 5, its positions are multiples of 1/32.
    return Job(data, f"rotate {degrees}", {"OpenCV": prepare}, partial(check_within, 0.04))


def deskew(setting: Setting) -> Job:
    data, degrees, step = (
        setting.texture(1 / 8, 1 / 4, 1 / 2),
        setting.number(30, 2),
        setting.number(3),
    )
    steps = f"deskew {degrees} step={step}"
    shape = vm.image(data).deskew(degrees, step).shape
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.linalg.inv(
        np.array([[0, -sin, 0, shape[0] - 1], [step, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    )
    return Job(data, steps, by_cupy(setting.xp, data, matrix, shape), partial(check_within, 1e-3))


def reslice(setting: Setting) -> Job:
    data = setting.texture(1 / 8, 1 / 2, 1 / 2).astype("uint16")

    def prepare() -> Peer:
        out = setting.xp.empty(data.shape[::-1], data.dtype)
        return lambda: (setting.xp.copyto(out, data.T), out)[1]

    return Job(data, "reslice xyz", {"CuPy": prepare}, check_same)


def deconvolve(setting: Setting) -> Job:
    data = setting.texture(*((1 / 32, 1 / 8, 1 / 8) if setting.xp is np else (1 / 8, 1 / 4, 1 / 2)))
    width = round(setting.number(31)) | 1
    line = np.exp(-0.5 * np.linspace(-4, 4, width, dtype="f4") ** 2)
    psf = setting.xp.asarray(np.einsum("i,j,k", line, line, line) / line.sum() ** 3)
    restoration = setting.module("cucim.skimage.restoration", "skimage.restoration")
    theirs = partial(restoration.richardson_lucy, data, psf, 10, clip=False)
    peer = "scikit-image" if setting.xp is np else "cuCIM"
    steps = vm.Pipeline().deconvolve(psf, border="constant")
    return Job(data, steps, {peer: lambda: theirs}, partial(check_within, 1e-3))


def register(setting: Setting) -> Job:
    """The peers find each shift and apply it linearly, which is their quickest way."""
    xp, count = setting.xp, 4 if setting.xp is np else 64
    scene = setting.texture(1, 1)
    drift = np.random.default_rng(0).integers(-9, 10, (count, 2)) * (np.arange(count) > 0)[:, None]
    movie = xp.stack([xp.roll(scene, tuple(by.tolist()), (0, 1)) for by in drift]).astype("uint16")
    find = setting.module(
        "cucim.skimage.registration", "skimage.registration"
    ).phase_cross_correlation
    shift = setting.module("cupyx.scipy.ndimage", "scipy.ndimage").shift
    out = xp.empty(movie.shape, "float32")

    def theirs() -> Array:
        reference = movie[0].astype("float32")
        for frame, result in zip(movie, out, strict=True):
            by = find(reference, frame.astype("float32"), upsample_factor=20)[0]
            shift(frame, [float(along) for along in by], result, order=1, mode="nearest")
        return out

    return Job(
        movie,
        "register",
        {"scikit-image" if xp is np else "cuCIM": lambda: theirs},
        partial(check_within, 1e-5),
    )


def denoise_tv(setting: Setting) -> Job:
    data, weight = setting.texture(1 / 8, 1 / 4, 1 / 2), setting.number(100)
    iterations = round(setting.number(10))
    chambolle = importlib.import_module("cucim.skimage.restoration").denoise_tv_chambolle
    theirs = partial(chambolle, data, weight, eps=0, max_num_iter=iterations)
    steps = f"denoise-tv {weight} iterations={iterations}"
    return Job(data, steps, {"cuCIM": lambda: theirs}, partial(check_within, 1e-4))


def measure(
    machine: Machine, drawn: bool, make: Callable[[Setting], Job], on_gpu: bool
) -> Measurement:
    """Rates are in voxels of the result."""
    dice = random.Random(f"{machine.seed} {make.__name__}") if drawn else None
    xp, options = (machine.cupy, machine.gpu("cuda")) if on_gpu else (np, machine.cpu)
    job = make(Setting(xp, options, machine.frame[0], dice))
    out = vm.run(job.data, job.steps, **options)
    ours, work = partial(vm.run, job.data, job.steps, out, **options), out.size / 1e9
    if on_gpu:
        timed = "Gvoxel/s", work, median_seconds(ours, 7)
        return beside_peers(machine, timed, job.peers, partial(job.check, out))
    forms = {name: prepare() for name, prepare in job.peers.items()}
    with required_module("scipy.fft").set_workers(CPU_THREADS):
        seconds, peer, their_seconds = in_turns(ours, forms, 1 if make is deconvolve else 5)
        job.check(out, forms[peer](), peer)
    return Measurement("Gvoxel/s", work / seconds, peer, work / their_seconds, None)


JOBS: tuple[tuple[str, str, Callable[[Setting], Job], float, float], ...] = (
    ("gpu/geometry/rotate", "rotate 17 over=zx", rotate, 1.2, 2),
    ("gpu/geometry/deskew", "deskew 30 step=3", deskew, 1.2, 2),
    ("gpu/geometry/reslice", "reslice xyz", reslice, 6, 12),
    ("gpu/geometry/deconvolve", "deconvolve PSF border=constant", deconvolve, 1.5, 4),
    ("gpu/geometry/register", "register", register, 5, 15),
    ("gpu/geometry/denoise-tv", "denoise-tv 100 iterations=10", denoise_tv, 8, 25),
    ("cpu/geometry/rotate", "rotate 17", rotate_frames, 1, 2),
    ("cpu/geometry/deconvolve", "deconvolve PSF border=constant", deconvolve, 5, 15),
    ("cpu/geometry/register", "register", register, 5, 15),
)

ROWS = tuple(
    row
    for name, steps, make, bar, goal in JOBS
    for row in listed_and_drawn(
        name, steps, partial(measure, make=make, on_gpu=name.startswith("gpu")), bar, goal
    )
)
