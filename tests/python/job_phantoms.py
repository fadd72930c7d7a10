"""Simulated acquisitions for the guides' whole jobs, and the truth behind each."""

import nibabel
import numpy as np
import tifffile
from echo_trains import mixture
from scipy import ndimage

OFFSET = 100

# A light sheet at 30 degrees to the stage, which goes 0.3 um a frame. Lengths are in pixels.
PIXEL, STEP, SINE, COSINE = 0.15, 2, 0.5, 0.75**0.5
SWEEP = (60, 80, 600)
# In z, y and x of the deskewed volume.
BEADS = np.array([(10, 100, 40), (20, 80, 100), (28, 70, 160), (15, 110, 200), (22, 120, 240)])
SHEET_BLUR, BEAD_SIZE = np.array([1.5, 2, 2]), 1.2


def write_micrometres(path, voxels):
    sizes = {"PhysicalSizeZ": STEP * PIXEL, "PhysicalSizeY": PIXEL, "PhysicalSizeX": PIXEL}
    tifffile.imwrite(path, voxels.astype(np.uint16), ome=True, metadata={"axes": "ZYX", **sizes})


def write_sweep(path):
    z, y, x = np.ogrid[: SWEEP[0], : SWEEP[1], : SWEEP[2]]
    height, along = round(SWEEP[1] * SINE) - 1 - y * SINE, y * COSINE + z * STEP
    squares = [(height - c) ** 2 + (along - b) ** 2 + (x - a) ** 2 for c, b, a in BEADS]
    light = 40_000 * np.exp(-np.array(squares) / (2 * BEAD_SIZE**2)).sum(axis=0)
    seen = np.random.default_rng(0).poisson(ndimage.gaussian_filter(light, SHEET_BLUR))
    write_micrometres(path, seen + OFFSET)


def write_psf(path):
    places = np.indices((13, 17, 17)).T - (6, 8, 8)
    bead = np.exp(-((places / SHEET_BLUR) ** 2).sum(axis=-1) / 2).T
    write_micrometres(path, (20_000 * bead).round() + OFFSET)


def texture(seed, shape, grain):
    """From 0 to 1, and periodic."""
    noise = np.random.default_rng(seed).random(shape)
    smooth = ndimage.gaussian_filter(noise, grain, mode="wrap")
    return (smooth - smooth.min()) / np.ptp(smooth)


def moved(frame, by):
    return np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(frame), by)).real


# A time lapse of two channels, which fade at rates of their own.
SCENE = 3000 * np.array([texture(seed, (128, 160), 2.5) for seed in (1, 2)]) ** 3
DRIFT = np.r_[[[0, 0]], np.random.default_rng(3).normal((0.35, -0.5), 0.5, (19, 2))].cumsum(axis=0)
FADING = np.exp(-np.outer(np.arange(20), (0.06, 0.02)))


def write_lapse(path):
    light = [
        [left * moved(scene, by) for scene, left in zip(SCENE, shares, strict=True)]
        for by, shares in zip(DRIFT, FADING, strict=True)
    ]
    seen = np.random.default_rng(4).poisson(np.maximum(light, 0)) + OFFSET
    tifffile.imwrite(path, seen.astype(np.uint16), imagej=True, metadata={"axes": "TCYX"})


# A Kerr movie of one loop, in mT. Each domain switches up at its own frame, and down 40 later.
FIELD = np.r_[np.linspace(-20, 20, 41), np.linspace(20, -20, 41)[1:]] + 2
KERR_FRAME = (160, 192)
KERR_DRIFT = np.outer(np.linspace(0, 1, len(FIELD)), (3.2, -4.1))


def domains():
    """The frame at which each pixel switches up: that of the nearest of twelve nuclei."""
    nuclei = np.random.default_rng(5).random((12, 2)) * KERR_FRAME
    distances = np.linalg.norm(np.indices(KERR_FRAME).T[..., None, :] - nuclei, axis=-1)
    return 21 + distances.argmin(axis=-1).T


def write_kerr(path):
    surface = 3000 + 2000 * texture(6, KERR_FRAME, 1.5)
    frames = [
        moved(surface + 100 * ((t >= domains()) & (t < domains() + 40)), by)
        for t, by in enumerate(KERR_DRIFT)
    ]
    seen = np.random.default_rng(7).normal(frames, 10)
    tifffile.imwrite(path, seen.astype(np.uint16), imagej=True, metadata={"axes": "TYX"})


def write_fields(path):
    rows = np.c_[np.arange(len(FIELD)) / 10, FIELD]
    np.savetxt(path, rows, "%g", ",", header="seconds,field", comments="")


# Three muscles as columns along z: their centres in mm, and their water T2 in ms.
MUSCLES = {1: ((-18, -10), 28), 2: ((16, -12), 35), 5: ((0, 18), 46)}
ECHO_TIMES = 10.0 * np.arange(1, 18)


def muscle_labels(shape, affine, radius):
    x, y, _ = np.moveaxis(nibabel.affines.apply_affine(affine, np.indices(shape).T), -1, 0)
    discs = [n * (np.hypot(x - a, y - b) < radius) for n, ((a, b), _) in MUSCLES.items()]
    return sum(discs).T


def write_millimetres(path, voxels, affine):
    image = nibabel.Nifti1Image(voxels, affine)
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)


def write_thigh(path):
    """The muscles lie in fat."""
    affine = nibabel.affines.from_matvec(np.diag([2, 2, 8]), (-39, -39, -8))
    echoes = np.zeros((40, 40, 3, len(ECHO_TIMES))) + mixture(30, 0.9, 0.95)
    for label, (_, t2) in MUSCLES.items():
        echoes[muscle_labels((40, 40, 3), affine, 14) == label] = mixture(t2, 0.9, 0.1)
    seen = np.random.default_rng(8).normal(8000 * echoes, 4)
    write_millimetres(path, seen.astype(np.int16), affine)
    path.with_name(path.name.replace(".nii.gz", ".json")).write_text(
        f'{{"EchoTime": {ECHO_TIMES.tolist()}}}'
    )


def write_muscles(path):
    """On a finer grid that is mirrored and turned, as that of a Dixon scan may be."""
    cos, sin = np.cos(0.2), np.sin(0.2)
    steps = np.array([[-cos, -sin, 0], [-sin, cos, 0], [0, 0, 3]])
    affine = nibabel.affines.from_matvec(steps, -steps @ (44, 47, 5.5))
    labels = muscle_labels((90, 96, 12), affine, 11).astype(np.uint8)
    write_millimetres(path, labels, affine)
