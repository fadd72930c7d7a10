"""register, on movies whose drift is known."""

import warnings

import numpy as np
import pytest
import tifffile
from object_helpers import run, run_capped, smooth_noise
from scipy import ndimage as ndi
from scipy import special

import voxmill as vm

SHIFTS = "register {} ! as r ! from r.shifts"
MARGIN = 24


def drifting(scene, drift, noise=0.0):
    """Frame t shows the middle of the scene, moved by drift[t]."""
    middle = tuple(slice(min(MARGIN, n // 4), -min(MARGIN, n // 4)) for n in scene.shape)
    frames = np.stack(
        [ndi.shift(scene.astype("f8"), by, order=3, mode="mirror")[middle] for by in drift]
    )
    return (frames + np.random.default_rng(5).normal(0, noise, frames.shape)).astype("float32")


def wandering(count, ndim, size):
    drift = np.random.default_rng(2).uniform(-size, size, (count, ndim))
    return drift - drift[0] * (np.arange(count) == 0)[:, None]


def found(table, ndim=2):
    return np.stack([table[f"shift_{letter}"] for letter in "zyx"[-ndim:]], 1)


SCENE = smooth_noise((170, 230), 2) * 100 + 1000
DRIFT = wandering(7, 2, 12)
MOVIE = drifting(SCENE, DRIFT, 20)


@pytest.mark.parametrize(
    ("reference", "index"), [("first", 0), ("3", 3), ("-1", -1), ("previous", 0)]
)
def test_the_truth_is_found(device, reference, index):
    table = run(MOVIE, SHIFTS.format(reference), device)
    assert list(table.keys()) == ["t", "shift_z", "shift_y", "shift_x", "score"]
    assert abs(found(table) + DRIFT - DRIFT[index]).max() < 0.15
    np.testing.assert_allclose(found(table) * 20, np.round(found(table) * 20), atol=1e-9)
    assert table["score"][index] == pytest.approx(1, abs=1e-5)
    assert table["score"].min() > 0.9


def test_real_nuclei(device, data):
    nuclei = tifffile.imread(data / "microscopy/xyz_8bit__nuclei_autothresh.tif").max(0)
    drift = wandering(9, 2, 15)
    assert (
        abs(
            found(vm.run(drifting(nuclei, drift, 3), SHIFTS.format(""), devices=device)) + drift
        ).max()
        < 0.15
    )


def test_volumes_and_channels(device):
    drift = wandering(3, 3, 3)
    movie = drifting(smooth_noise((36, 70, 90), 1.5), drift)
    both = np.stack([np.zeros_like(movie), movie], 1)
    table = run(both, SHIFTS.format("channel=1"), device, axes="tczyx")
    assert abs(found(table, 3) + drift).max() < 0.15
    stable = run(
        np.stack([2 * movie, movie], 1), "register channel=1", device, axes="tczyx", cuts=()
    )
    np.testing.assert_array_equal(stable[:, 0], 2 * stable[:, 1])
    assert abs(stable[1:, 1] - movie[0])[:, 5:-5, 5:-5, 5:-5].std() < 0.05


def test_positions_drift_on_their_own():
    table = vm.run(np.stack([MOVIE, MOVIE[::-1]]), SHIFTS.format("previous"), axes="ptyx")
    np.testing.assert_array_equal(table["p"], np.repeat([0, 1], 7))
    assert abs(found(table) + np.r_[DRIFT, DRIFT[::-1] - DRIFT[-1]]).max() < 0.15


def test_the_frames_are_moved_by_the_table(device):
    table = vm.run(MOVIE, SHIFTS.format(""), devices=device)
    stable = run(MOVIE, "register", device)
    np.testing.assert_array_equal(stable, vm.shift(MOVIE, found(table), "cubic", border="nearest"))
    again = "as raw ! gaussian 0 ! register ! as r ! from raw"
    again += " ! shift r.shifts interpolation=cubic border=nearest"
    np.testing.assert_array_equal(run(MOVIE, again, device), stable)


def test_lazy_shifts_and_a_reference_image(device):
    stable = vm.image(MOVIE[1:]).register(MOVIE[0])
    frames, table = vm.compute(stable, stable.shifts, devices=device)
    assert abs(found(table) + DRIFT[1:]).max() < 0.15
    np.testing.assert_array_equal(frames, vm.register(MOVIE)[1:])
    np.testing.assert_array_equal(vm.register(MOVIE[2], MOVIE[0]), frames[1])
    named = vm.run(MOVIE, "as raw ! crop z=3 ! as still ! from raw ! register still")
    np.testing.assert_array_equal(named, vm.register(MOVIE, 3))


def test_crop_keeps_what_all_frames_have(device):
    shifts = found(vm.run(MOVIE, SHIFTS.format("")))
    part = map(
        slice,
        np.ceil(shifts.max(0)).astype(int),
        MOVIE.shape[1:] + np.floor(shifts.min(0)).astype(int),
    )
    np.testing.assert_array_equal(
        run(MOVIE, "register crop=true", device), vm.register(MOVIE)[:, *part]
    )


def test_a_region_follows_its_own_content(device):
    movie = np.concatenate([MOVIE[[0] * 7], MOVIE], 2)
    assert abs(found(vm.run(movie, SHIFTS.format("x=182:"), devices=device)) + DRIFT).max() < 0.15
    assert not found(vm.run(movie, SHIFTS.format("y=10:-10 x=:150"), devices=device)).any()


def test_bright_offsets_and_nan_do_not_matter(device):
    movie = MOVIE * np.float32([1, 1e4, 1e-3, 1, 1, 1, 1])[:, None, None]
    movie[3] += 60000
    movie[4, 50:53, 60:63] = np.nan
    assert abs(found(vm.run(movie, SHIFTS.format(""), devices=device)) + DRIFT).max() < 0.15


def test_doubtful_frames_are_named(device):
    movie = MOVIE.copy()
    movie[2], movie[5] = 7, np.random.default_rng(0).normal(size=movie.shape[1:])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = vm.run(movie, SHIFTS.format(""), devices=device)
    assert "2 of 7 frames (2, 5) match poorly" in str(caught[0].message)
    assert (table["score"][2], *found(table)[2]) == (0, 0, 0)
    with pytest.warns(match=r"\(1\) are at the limit"):
        table = vm.run(
            drifting(SCENE, [(0, 0), (0, 4.5), (2, 1)]),
            SHIFTS.format("max-shift=4"),
            devices=device,
        )
    assert found(table)[1, 1] == -4


def test_a_cap_changes_no_bit(device):
    run_capped(np.tile(MOVIE, (30, 1, 1)), "register previous", device, bytes_a_voxel=0.5)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("register 7", "no frame of"),
        ("register channel=1", "channel must be one of the 1"),
        ("register x=::2", "must be a range"),
        ("crop z=0 ! register", "no t or z axis"),
        ("as raw ! crop z=0 x=1: ! as small ! from raw ! register small", "shape of a frame"),
        ("register ! as r ! from r.drift", "write r.shifts"),
    ],
)
def test_refusals(steps, words):
    with pytest.raises(ValueError, match=words):
        vm.run(MOVIE, steps)


@pytest.mark.parametrize("speed", [0.02, 0.13])
def test_a_slow_drift_adds_up(device, speed):
    drift = np.outer(np.arange(40), (speed, -speed))
    table = run(drifting(SCENE, drift), SHIFTS.format("previous"), device)
    assert abs(found(table) + drift).max() < 0.15 + 0.04 * drift.max()
    np.testing.assert_array_equal(found(table), (found(table) * 20).round() / 20)


def with_camera(movie, flaw):
    dice, spread, (height, width) = np.random.default_rng(3), movie.std(), movie.shape[1:]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return {
        "hot pixels": movie + 100 * spread * (dice.random((height, width)) < 0.002),
        "pixel offsets": movie + dice.normal(0, 0.7 * spread, (height, width)),
        "shading": (movie + 10 * spread) * np.exp(-(x * x + y * y) / 2),
    }[flaw].astype("float32")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("flaw", "size"),
    [
        ("hot pixels", 1.5),
        ("hot pixels", 12),
        ("pixel offsets", 4),
        ("shading", 1.5),
        ("shading", 12),
    ],
)
def test_what_the_camera_adds_does_not_hold_the_frames(device, flaw, size):
    drift = wandering(5, 2, size)
    table = vm.run(with_camera(drifting(SCENE, drift, 2), flaw), SHIFTS.format(""), devices=device)
    assert abs(found(table) + drift).max() < 0.15


@pytest.mark.parametrize("depth", [4, 8, 12])
def test_drift_along_a_thin_stack(device, depth):
    scene, drift = smooth_noise((depth + 16, 80, 80), 3), wandering(4, 3, 4) * (depth / 17, 1, 1)
    movie = np.stack([ndi.shift(scene, by, mode="mirror")[8:-8, 8:-8, 8:-8] for by in drift])
    table = run(movie, SHIFTS.format(""), device, axes="tzyx")
    assert abs(found(table, 3) + drift).max() < 0.15


@pytest.mark.parametrize("noise", [0.2, 0.7])
def test_a_specimen_as_fine_as_the_pixels_may_be_at_rest(device, noise):
    dice, drift = np.random.default_rng(4), np.array([[0, 0], [0, 0], [0, 0], [0, 0], [1, -3]])
    scene = dice.normal(size=(150, 150))
    movie = np.stack([np.roll(scene, by, (0, 1)) for by in drift])
    with pytest.warns(match=r"3 of 5 frames \(1, 2, 3\) may be held in place"):
        table = vm.run(
            movie + dice.normal(0, noise, movie.shape), SHIFTS.format(""), devices=device
        )
    assert abs(found(table) + drift).max() < 0.15


def test_dust_that_outweighs_the_specimen_draws_a_warning(device):
    scene, drift = smooth_noise((170, 230), 1), wandering(5, 2, 12)
    movie = drifting(scene / scene.std(), drift)
    dust = smooth_noise(movie.shape[1:], 1.2)[::-1]
    with pytest.warns(match="may be held in place by dust"):
        vm.run(movie + 1.2 * dust / dust.std(), SHIFTS.format(""), devices=device)


def edge(place):
    return (1 + special.erf(place / 1.5)) / 2


SHAPES = {
    "edge": lambda y, x, t: 1000 + 1000 * edge(y - 120) + 0 * x,
    "wire with a moving wall": lambda y, x, t: (
        1000 + 1000 * edge(y - 110) * edge(150 - y) * (1 + 0.1 * edge(60 + 10 * t - x))
    ),
    "square": lambda y, x, t: 200 + 100 * edge(50 - abs(y - 120)) * edge(50 - abs(x - 130)),
    "blob": lambda y, x, t: 10 + 1000 * np.exp(-((y - 120) ** 2 + (x - 135) ** 2) / 1250),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SHAPES)
def test_plain_shapes_in_noise(device, name):
    y, x = np.ogrid[:256, :256]
    drift = wandering(5, 2, 9) * (1, name in ("square", "blob"))
    frames = [SHAPES[name](y - down, x - right, t) for t, (down, right) in enumerate(drift)]
    movie = np.random.default_rng(0).poisson(frames).astype("uint16")
    errors = abs(found(vm.run(movie, SHIFTS.format(""), devices=device)) + drift)
    # Nothing shows a shift along a straight edge.
    assert errors[:, : 1 if name == "edge" else 2].max() < 0.2


def test_beads_of_one_pixel_are_no_hot_pixels(device):
    dice, steps = np.random.default_rng(0), [0, 0, 0, 1, 1, 2, 5]
    beads = dice.random((256, 256)) < 0.002
    movie = dice.poisson([20 + 3000 * np.roll(beads, n, 1) for n in steps]).astype("uint16")
    table = vm.run(movie, SHIFTS.format(""), devices=device)
    np.testing.assert_array_equal(-found(table), np.outer(steps, (0, 1)))


def test_tiny_steps_of_a_fine_texture_add_up(device):
    spectrum = np.fft.fft2(smooth_noise((200, 200), 0.5))
    drift = np.outer(np.arange(30), (0.03, -0.015))
    movie = np.fft.ifft2([ndi.fourier_shift(spectrum, by) for by in drift]).real[:, 20:-20, 20:-20]
    assert abs(found(vm.run(movie, SHIFTS.format("previous"), devices=device)) + drift).max() < 0.15


def test_planes_that_are_all_alike_stay(device):
    planes = np.repeat(MOVIE[:, None], 16, 1)
    movie = planes + np.random.default_rng(0).normal(0, 100, planes.shape).astype("float32")
    assert not vm.run(movie, SHIFTS.format(""), axes="tzyx", devices=device)["shift_z"].any()
