"""deconvolve and denoise-tv, against scikit-image and their definitions in float64."""

import numpy as np
import pytest
from object_helpers import run, run_capped, smooth_noise
from scipy import ndimage as ndi
from scipy import signal
from skimage import restoration

import voxmill as vm

PADDINGS = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def lopsided_psf(shape):
    places = np.meshgrid(
        *((np.arange(n) - n // 2 - 0.4) / (1 + n / 6) for n in shape), indexing="ij"
    )
    return np.exp(-sum(place**2 for place in places)) * np.random.default_rng(3).uniform(
        0.5, 1, shape
    )


def beads(shape, psf, background=20):
    random = np.random.default_rng(0)
    truth = (random.random(shape) < 0.003) * 20000.0 + background
    blurred = signal.fftconvolve(truth, psf / psf.sum(), "same")
    return random.poisson(np.maximum(blurred, 0)).astype("uint16"), truth


def richardson_lucy(data, psf, iterations, border="reflect", accelerate=False):
    psf = np.pad(psf / psf.sum(), [(0, 1 - n % 2) for n in psf.shape])

    def blur(image, kernel):
        return signal.fftconvolve(
            np.pad(image, [(n // 2,) * 2 for n in psf.shape], PADDINGS[border]), kernel, "valid"
        )

    estimates, corrections = [np.ones(data.shape)], []
    for _ in range(iterations):
        guess = estimates[-1]
        if accelerate and len(corrections) > 1:
            share = np.vdot(*corrections[-2:]) / np.vdot(corrections[-2], corrections[-2])
            guess = np.maximum(guess + np.clip(share, 0, 1) * (guess - estimates[-2]), 0)
        estimates.append(
            guess * np.maximum(blur(data / np.maximum(blur(guess, psf), 1e-12), np.flip(psf)), 0)
        )
        corrections.append(estimates[-1] - guess)
    return estimates[-1]


def near(ours, theirs, share=1e-4):
    assert (ours.dtype, ours.shape) == ("float32", theirs.shape)
    assert abs(ours - theirs).max() <= share * theirs.max()


@pytest.mark.parametrize(
    ("shape", "extents"),
    [((19, 130, 250), (7, 5, 9)), ((100, 90), (21, 11)), ((3, 6, 5), (5, 9, 7))],
)
def test_as_scikit_image(device, shape, extents):
    psf = lopsided_psf(extents)
    data, _ = beads(shape, psf)
    wanted = restoration.richardson_lucy(data.astype("f8"), psf / psf.sum(), 10, clip=False)
    near(run(data, vm.Pipeline().deconvolve(psf, border="constant"), device, cuts=(2,)), wanted)


@pytest.mark.parametrize("border", PADDINGS)
@pytest.mark.parametrize("extents", [(4, 6, 8), (1, 5, 1), (3, 1, 2)])
def test_borders_and_even_extents(device, border, extents):
    psf = lopsided_psf(extents)
    data, _ = beads((6, 70, 140), psf)
    steps = vm.Pipeline().deconvolve(
        psf + 5, iterations=3, background=15, psf_background=5, border=border
    )
    near(
        run(data, steps, device, cuts=(1,)),
        richardson_lucy(np.maximum(data - 15.0, 0), psf, 3, border),
    )


def test_a_flat_image_stays_flat(device):
    ours = vm.deconvolve(
        np.full((9, 80, 80), 100, "uint8"), lopsided_psf((5, 7, 7)), devices=device
    )
    assert abs(ours - 100).max() < 1e-3


def test_faint_counts_beside_a_bright_object_do_not_blow_up(device):
    data = (np.random.default_rng(0).random((20, 120, 120)) < 2e-4).astype("f4")
    data[5:15, 40:60, 40:60] = 60000
    psf = lopsided_psf((15, 21, 21))
    near(vm.deconvolve(data, psf, devices=device), richardson_lucy(data, psf, 10))


@pytest.mark.parametrize("accelerate", [False, True])
def test_sigma(device, accelerate):
    point = np.zeros((9, 17, 17))
    point[4, 8, 8] = 1
    psf = ndi.gaussian_filter(point, (1, 2, 2), mode="constant")
    data, _ = beads((12, 60, 70), psf)
    ours = run(
        data, f"deconvolve sigma=1,2,2 iterations=6 accelerate={accelerate}", device, cuts=(1,)
    )
    near(ours, richardson_lucy(data, psf, 6, accelerate=accelerate))


def test_acceleration(device):
    psf = lopsided_psf((7, 9, 9))
    data, truth = beads((14, 64, 64), psf)
    fast = vm.deconvolve(data, psf, iterations=15, accelerate=True, devices=device)
    near(fast, richardson_lucy(data, psf, 15, accelerate=True), 1e-3)
    assert np.std(fast - truth) < np.std(richardson_lucy(data, psf, 30) - truth)


def test_each_time_point_and_channel_is_on_its_own(device):
    psfs = np.stack([lopsided_psf((3, 5, 5)), lopsided_psf((3, 5, 5)) ** 3])
    data = np.random.default_rng(0).poisson(50, (2, 2, 5, 20, 30)).astype("uint16")
    ours = (
        vm.image(data)
        .deconvolve(vm.image(psfs, axes="czyx"), iterations=4, accelerate=True)
        .compute(devices=device)
    )
    for t, c in np.ndindex(2, 2):
        near(ours[t, c], richardson_lucy(data[t, c], psfs[c], 4, accelerate=True))


@pytest.mark.parametrize("options", [{}, {"accelerate": True}, {"border": "wrap"}])
def test_deconvolving_an_eighth_at_a_time_leaves_no_seam(device, options):
    psf = lopsided_psf((5, 7, 7))
    data = np.random.default_rng(0).poisson(50, (24, 400, 420)).astype("float32")
    run_capped(
        data, vm.Pipeline().deconvolve(psf, iterations=3, **options), device, bytes_a_voxel=0.5
    )


def test_a_crop_has_the_bits_of_the_whole(device):
    psf = lopsided_psf((3, 5, 5))
    data, _ = beads((9, 300, 500), psf)
    lazy = vm.image(data).deconvolve(psf, iterations=2)
    part = lazy.crop(z=slice(4, 6), y=slice(130, 141), x=slice(251, 400)).compute(devices=device)
    np.testing.assert_array_equal(part, lazy.compute(devices=device)[4:6, 130:141, 251:400])


@pytest.mark.parametrize(("axis", "by"), [(0, -3), (1, 4), (2, 3)])
def test_a_psf_that_is_off_centre_draws_a_warning(axis, by):
    point, centre = np.zeros((2, 11, 14, 15)), (5, 7, 7)
    point[:, *centre] = 1
    psfs = ndi.gaussian_filter(point, (0, 1, 1.5, 1.5))
    psfs[1] = np.roll(psfs[1], by, axis)
    data = np.zeros((2, 21, 31, 31))
    data[:, 10, 15, 15] = 1000
    words = f"peaks at {'zyx'[axis]}={centre[axis] + by}, .* moved by {-by} voxels"
    with pytest.warns(match=words) as caught:
        made = vm.image(data, axes="czyx").deconvolve(vm.image(psfs, axes="czyx")).compute()
    assert len(caught) == 1
    assert np.unravel_index(made[1].argmax(), made[1].shape)[axis] == (10, 15, 15)[axis] - by


def test_more_iterations_than_one_pass_holds():
    psf = lopsided_psf((5, 5))
    data, _ = beads((40, 40), psf)
    near(vm.deconvolve(data, psf, iterations=150), richardson_lucy(data, psf, 150))


@pytest.mark.parametrize("steps", ["deconvolve sigma=1", "denoise-tv 1 iterations=3"])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_is_refused(device, steps, odd):
    data = np.ones((3, 20, 20), "f4")
    data[-1, -1, -1] = odd
    with pytest.raises(ValueError, match="fill-nan"):
        vm.run(data, steps, devices=device)


def test_psfs_that_do_not_suit():
    image = vm.image(np.ones((5, 20, 20), "f4"), spacing=(0.3, 0.1, 0.1), unit="um")
    psf = lopsided_psf((3, 3, 3))
    image.deconvolve(vm.image(psf, spacing=(301, 100, 100), unit="nm")).compute()
    for wrong, words in [
        (vm.image(psf, spacing=(0.2, 0.1, 0.1), unit="um"), "another grid.*resize"),
        (psf * 0, "nowhere above"),
        (psf * np.nan, "NaN"),
        (vm.image(np.stack([psf, psf]), axes="czyx"), "one channel or all"),
    ]:
        with pytest.raises(ValueError, match=words):
            image.deconvolve(wrong).compute()
    with pytest.raises(ValueError, match="only the image's space axes"):
        vm.deconvolve(np.ones((20, 20)), psf)


def noisy_steps(shape):
    return (smooth_noise(shape, 3) > 0) * 300.0 + np.random.default_rng(1).normal(1000, 40, shape)


def chambolle(data, iterations):
    return restoration.denoise_tv_chambolle(data.astype(float), 50, eps=0, max_num_iter=iterations)


@pytest.mark.parametrize("shape", [(11, 30, 41), (9, 1100), (700,), (2, 2, 1)])
@pytest.mark.parametrize("iterations", [1, 2, 50])
def test_denoise_tv(device, shape, iterations):
    data = noisy_steps(shape).astype("uint16")
    ours = run(data, f"denoise-tv 50 iterations={iterations}", device)
    assert abs(ours - chambolle(data, iterations)).max() < 1e-4 * 300


@pytest.mark.parametrize("over", ["yx", "zyx", "tyx", "tx", "zy", "t"])
def test_denoise_tv_over_some_axes(device, over):
    data = noisy_steps((2, 3, 2, 4, 9, 11))
    ours = run(data, f"denoise-tv 50 iterations=6 over={over}", device, axes="ptczyx")
    axes, last = ["ptczyx".index(letter) for letter in over], range(6 - len(over), 6)
    ours, data = (np.moveaxis(each, axes, last) for each in (ours, data))
    for index in np.ndindex(data.shape[: -len(over)]):
        np.testing.assert_allclose(ours[index], chambolle(data[index], 6), 1e-12)


def test_denoise_tv_under_a_cap(device):
    run_capped(
        noisy_steps((40, 100, 200)).astype("f4"),
        "denoise-tv 50 iterations=9",
        device,
        bytes_a_voxel=0.5,
    )


def test_the_advice_for_a_psf_on_another_grid_works():
    def spot(shape, spacing, sigma):
        places = (np.indices(shape).T - np.array(shape) // 2) * spacing
        voxels = np.exp(-(places**2).sum(axis=-1) / 2 / sigma**2).T
        return vm.image(voxels.astype("f4"), spacing=spacing, unit="um")

    bead, psf = (
        spot((17, 33, 33), (0.3, 0.1, 0.1), 0.4),
        spot((21, 20, 21), (0.2, 0.065, 0.065), 0.2),
    )
    with pytest.raises(ValueError, match="another grid") as refusal:
        vm.deconvolve(bead, psf)
    step = str(refusal.value).split("take it through ")[1]
    sharp = vm.deconvolve(bead, vm.run(psf, step))
    assert np.unravel_index(sharp.argmax(), sharp.shape) == (8, 16, 16)
    np.testing.assert_allclose(sharp, np.flip(sharp), atol=1e-3 * sharp.max())
