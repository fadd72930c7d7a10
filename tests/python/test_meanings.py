"""What steps take their axes, operands and odd voxels to mean."""

import itertools

import nibabel
import numpy as np
import pytest
import tifffile
from format_helpers import noise
from PIL import Image
from scipy import ndimage

import definitions
from command_helpers import save


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(voxmill):
    """Returns the result, and leaves stderr in `run.stderr`. An array is saved first."""

    def run_job(source, *words):
        if isinstance(source, np.ndarray):
            np.save("in.npy", source)
            source = "in.npy"
        run_job.stderr = voxmill("run", source, "-o", "out.npy", "--overwrite", *words).stderr
        return np.load("out.npy")

    return run_job


@pytest.fixture
def refusal(voxmill):
    return lambda source, *words: voxmill.error("run", source, "-o", "no.npy", *words, status=2)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-5)


MOVIE = noise((6, 5, 2, 18, 21)) % 4000 + 1


@pytest.mark.parametrize(
    "drop",
    ["project max", "crop z=1", "median 3 ! crop z=-1", "project mean axis=y", "crop x=4"],
)
def test_a_pipeline_gives_what_its_steps_give_through_files(voxmill, run, drop):
    save("movie.tif", MOVIE, "TZCYX")
    voxmill("run", "movie.tif", "-o", "dropped.h5", drop)
    for rest in (
        "normalize",
        "gaussian 1",
        "gaussian 1,0,2 border=wrap ! crop z=1:4",
        "bin 2",
        "bilateral 1 delta=900 ! median 2,3",
        "divide 0 ! fill-nan median",
        "crop t=::-2 ! project sum",
        "convert float32 ! rescale uint8 per=z",
        "switch-time 2 result=time ! gaussian 1",
    ):
        alone = run("dropped.h5", rest)
        for cap in "1G", "96K":
            assert np.array_equal(run("movie.tif", "--memory", cap, f"{drop} ! {rest}"), alone), (
                rest
            )


def test_time_is_the_stack_axis_once_z_is_dropped(voxmill, run):
    save("movie.tif", MOVIE[:, :, 0], "TZYX")
    top = MOVIE[:, :, 0].max(1).astype(float)
    everything = slice(None)
    wanted = definitions.normalize(top, everything, everything, "mean")
    assert_close(run("movie.tif", "project max ! normalize"), wanted)
    assert_close(
        run("movie.tif", "project max ! gaussian 1"), ndimage.gaussian_filter(top, (0, 1, 1))
    )
    assert_close(run("movie.tif", "project max ! project mean"), top.mean(0))
    voxmill("run", "movie.tif", "-o", "out.h5", "crop z=2 ! bin 2,1,1")
    assert voxmill.json("info", "out.h5")["axes"] == "tyx"


@pytest.mark.parametrize(("letter", "axis"), [("y", 1), ("x", 2)])
def test_a_side_view_is_filtered_along_both_its_axes(run, letter, axis):
    stack = MOVIE[0, :, 0]
    view, side = stack.max(axis).astype(float), f"project max axis={letter} !"
    assert_close(run(stack, f"{side} gaussian 2"), ndimage.gaussian_filter(view, 2))
    assert_close(run(stack, f"{side} gaussian 1,2"), ndimage.gaussian_filter(view, (1, 2)))
    assert_close(run(stack, f"{side} median 3"), ndimage.median_filter(view, 3))
    assert_close(run(stack, f"{side} bilateral 1 delta=99"), definitions.bilateral(view, 1, 99, 3))
    # Time is no space axis.
    along_space = ndimage.gaussian_filter(view, (0, 2))
    assert_close(run(stack, "--axes", "tyx", f"{side} gaussian 2"), along_space)


def test_a_sinogram_takes_its_row_of_the_flat(run, refusal):
    stack, flat = MOVIE[0, :, 0], MOVIE[1, 0, 0] + 4000
    np.save("flat.npy", flat)
    assert_close(run(stack, "crop y=3 ! flatfield flat.npy"), stack[:, 3] / flat[3])
    assert "prepared=true" in refusal("in.npy", "crop y=3 ! median 3 ! flatfield flat.npy")


def test_normalize_keeps_to_finite_pixels_and_frames_with_light(run, device):
    frames = MOVIE[:, 0, 0].astype(np.float32)
    frames[0, 2, 3], frames[1, 0], frames[2], frames[3] = np.nan, -np.inf, 0, np.nan
    means = [np.nanmean(frames[0]), frames[1, 1:].mean(), frames[4].mean(), frames[5].mean()]
    for to, target in ("mean", np.mean(means)), (7, 7):
        wanted = frames.copy()
        wanted[[0, 1, 4, 5]] *= (target / np.array(means))[:, None, None]
        assert_close(run(frames, "--devices", device, f"normalize to={to}"), wanted)
        assert "left 2 frames unchanged" in run.stderr
    run(frames[:2], "normalize")
    assert not run.stderr
    assert np.array_equal(run(frames[2:4], "normalize"), frames[2:4], equal_nan=True)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share", [1, 0.3, 0.05])
@pytest.mark.parametrize("sigma", [0, 0.05])
def test_hot_pixels_do_not_choose_the_direction(run, sign, share, sigma):
    random = np.random.default_rng(0)
    times = random.integers(10, 30, (64, 64))
    switches = np.zeros((64, 64), bool)
    switches[20 : 20 + round(44 * share**0.5), : round(64 * share**0.5)] = True
    movie = 100.0 + sign * (np.arange(40)[:, None, None] >= times) * switches
    movie += random.normal(0, sigma, movie.shape)
    movie[20:, :2, :3] -= sign * 1e6
    found = run(movie.astype(np.float32), "switch-time 5 result=time")
    assert np.array_equal(found[switches], times[switches])


@pytest.mark.parametrize(("size", "drift", "sigma"), [(20, 1, 0), (14, 0.5, 5), (6, 0.05, 0)])
def test_a_small_bright_domain_outweighs_a_faint_drift(run, size, drift, sigma):
    movie = np.random.default_rng(0).normal(1000, sigma, (40, 128, 128))
    movie -= drift * np.arange(40)[:, None, None]
    movie[17:, 9 : 9 + size, 9 : 9 + size] += 3000
    assert (run(movie, "switch-time 5 result=time")[9 : 9 + size, 9 : 9 + size] == 17).all()


@pytest.mark.parametrize("hot", range(4))
def test_one_hot_pixel_among_four(run, hot):
    movie = np.full((20, 4), 5000.0)
    movie[8:] += 10
    movie[12:, hot] = 0
    found = run(movie.reshape(20, 2, 2), "switch-time 3 result=time")
    assert (np.delete(found, hot) == 8).all()


@pytest.mark.parametrize("fills", [[3e38], [3e38, 1e20], [3e38, 3e38, 1e30, 1e12]])
def test_a_fill_value_does_not_spoil_later_sums(run, device, fills):
    movie = np.full((30, 1, 2), 10, np.float32)
    movie[12:] += 3
    movie[: len(fills), 0], movie[5] = np.array(fills)[:, None], 2
    time, step = definitions.switch_time(movie, 4, "rise")
    words = ("--devices", device, "switch-time", 4, "direction=rise")
    assert np.array_equal(run(movie, *words, "result=time"), time)
    assert_close(run(movie, *words, "result=step"), step)


def test_channels_of_a_flat_are_never_merged(run, refusal):
    data, flat = MOVIE[0], MOVIE[1, 0] + 4000
    save("data.tif", data, "ZCYX")
    save("grey.tif", data[:, 0])
    save("pages.tif", flat)
    save("channels.tif", flat, "CYX")
    save("three.tif", MOVIE[1, :3, 0])
    for steps in (
        "flatfield pages.tif",
        "crop c=0 ! flatfield pages.tif",
        "flatfield 9 dark=pages.tif",
    ):
        assert "as many frames as the input has channels" in refusal("data.tif", steps)
    assert "the data has no channels" in refusal("grey.tif", "flatfield channels.tif")
    assert_close(run("data.tif", "flatfield channels.tif"), data / flat)
    assert_close(run("data.tif", "crop c=1 ! flatfield channels.tif"), data[:, 1] / flat[1])
    assert_close(run("data.tif", "flatfield three.tif"), data / MOVIE[1, :3, 0].mean(0))
    assert_close(run("grey.tif", "flatfield pages.tif"), data[:, 0] / flat.mean(0))


def test_a_folder_of_flats_and_darks_is_no_flat(refusal, tmp_path):
    (tmp_path / "fields").mkdir()
    for name in "flat_0", "flat_1", "dark_0", "dark_1":
        save(f"fields/{name}.tif", MOVIE[0, 0, 0])
    save("data.tif", MOVIE[0, :, 0])
    message = refusal("data.tif", "flatfield fields")
    assert "flat_*.tif" in message
    assert "--join" not in message


@pytest.mark.parametrize(
    "before",
    [
        "bin 2 op=sum",
        "crop y=2: ! bin 2,3 op=sum ! median 3",
        "gaussian 2 border=constant",
        "bin 3",
    ],
)
def test_a_number_gives_what_a_frame_of_it_gives(run, before):
    stack = MOVIE[0, :, 0] + 200
    np.save("flat.npy", np.full(stack.shape[1:], 5000.0))
    np.save("dark.npy", np.full(stack.shape[1:], 100.0))
    wanted = run(stack, f"{before} ! flatfield flat.npy dark=dark.npy")
    for flat, dark in ("flat.npy", 100), (5000, "dark.npy"), (5000, 100):
        assert_close(run(stack, f"{before} ! flatfield {flat} dark={dark}"), wanted)


def test_prepared_numbers_are_taken_as_they_are(run):
    stack = np.full((2, 4, 4), 600, np.uint16)
    assert (run(stack, "bin 2 op=sum ! flatfield 4400 dark=400 prepared=true") == 0.5).all()
    assert (run(stack, "multiply 2 ! flatfield 2200 dark=200") == 0.5).all()


OBLIQUE = np.array([[1.9, -0.6, 0, -20], [0.4, 2.9, 0.1, 7], [0, -0.1, 4, 31], [0, 0, 0, 1]])
ANATOMY = noise((7, 8, 9), "int16").astype(np.float32)


def save_anatomy(name, voxels=ANATOMY, affine=OBLIQUE):
    image = nibabel.Nifti1Image(voxels, affine)
    nibabel.save(image, name)
    return image


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_an_operand_is_turned_to_lie_as_the_data_does(run, order):
    image = save_anatomy("data.nii")
    for flips in (1, 1, 1), (-1, 1, 1), (1, -1, -1), (-1, -1, -1):
        nibabel.save(image.as_reoriented(np.array([order, flips]).T), "other.nii.gz")
        for cap in "1G", "2K":
            assert not run("data.nii", "--memory", cap, "subtract other.nii.gz").any()
        assert (run("data.nii", "crop y=2:5 ! flatfield other.nii.gz reduce=none") == 1).all()


def test_a_map_of_keys_is_turned_too(run):
    save_anatomy("scan.nii", np.ones((7, 8, 9, 2), np.float32))
    keys = (ANATOMY > 0).astype(np.int16)
    flipped = nibabel.Nifti1Image(keys, OBLIQUE).as_reoriented(np.array([[1, -1], [0, 1], [2, 1]]))
    nibabel.save(flipped, "keys.nii")
    # A dictionary lies nowhere, whatever its header says.
    save_anatomy("rows.nii", np.ones((2, 2), np.float32), np.eye(4))
    np.save("list.npy", [0.0, 1.0])
    found = run("scan.nii", "match rows.nii keys=list.npy key-map=keys.nii result=index")
    assert np.array_equal(found, keys.T)


def test_an_operand_on_another_grid_is_refused(run, refusal):
    save_anatomy("data.nii")

    def moved(*voxels):
        return OBLIQUE @ nibabel.affines.from_matvec(np.eye(3), voxels)

    for affine in (
        moved(0.02, 0, 0),
        moved(0, 0, 1),
        OBLIQUE @ np.diag([-1, 1, 1, 1]),
        OBLIQUE * 1.01,
    ):
        save_anatomy("other.nii", affine=np.vstack([affine[:3], [0, 0, 0, 1]]))
        assert "other.nii has another affine" in refusal("data.nii", "multiply other.nii")
    save_anatomy("near.nii", affine=moved(0.005, 0, 0))
    assert not run("data.nii", "subtract near.nii").any()
    assert not run("data.nii", "--axes", "zxy", "subtract near.nii").any()
    save_anatomy("nowhere.nii", affine=None)
    assert not run("data.nii", "subtract nowhere.nii").any()
    save_anatomy("slice.nii", ANATOMY[..., 3:4], moved(0, 0, 3))
    assert not run("data.nii", "subtract slice.nii")[3].any()
    assert run("data.nii", "project max ! subtract slice.nii").min() == 0
    save_anatomy("beside.nii", ANATOMY[..., 3:4], moved(1, 0, 3))
    assert "another affine" in refusal("data.nii", "subtract beside.nii")


PICTURE = noise((20, 24, 4), "uint8") % 50 + 10


@pytest.mark.parametrize("steps", ["gaussian 2", "bin 2", "crop x=1:", "project max", "normalize"])
def test_unlabelled_colours_are_not_taken_for_columns(run, refusal, steps):
    np.save("rgb.npy", PICTURE[..., :3])
    tifffile.imwrite("rgba.tif", PICTURE, photometric="minisblack")
    for name in "rgb.npy", "rgba.tif":
        assert "--axes yxc" in refusal(name, steps)
    assert run("rgb.npy", "--axes", "zyx", steps).size
    assert run(PICTURE[:15], steps).size


def test_unlabelled_colours_pass_where_axes_do_not_matter(voxmill, run):
    assert np.array_equal(run(PICTURE, "add 1 ! subtract in.npy ! convert uint8"), PICTURE * 0 + 1)
    assert f'"count": {PICTURE.size},' in voxmill("run", "in.npy", "-o", "-", "stats").stdout
    assert "axes" in voxmill.error("run", "in.npy", "-o", "-", "stats per=z", status=2)
    assert "axes" in voxmill.error("run", "in.npy", "-o", "out.tif", status=2)


@pytest.mark.parametrize("name", ["in.png", "in.tif"])
@pytest.mark.parametrize(
    "steps",
    [
        "rescale uint8",
        "rescale uint8 percentiles=5,95",
        "rescale uint8 min=0 max=1000",
        "rescale uint8 per=none",
        "divide 255 ! rescale uint8 min=0 max=0.2",
        "crop y=:9 ! multiply 2 ! rescale uint8",
    ],
)
def test_rescale_leaves_alpha_as_it_is(run, name, steps):
    for alpha in 255, np.where(PICTURE[..., 0] < 12, 128, 255):
        picture = PICTURE.copy()
        picture[..., 3] = alpha
        Image.fromarray(picture).save(name)
        found = run(name, steps)
        assert np.array_equal(found[..., 3], picture[: len(found), :, 3])


def test_a_last_channel_is_alpha_only_if_it_looks_it(run):
    picture = PICTURE.copy()
    tifffile.imwrite("four.tif", picture, photometric="rgb")
    assert run("four.tif", "rescale uint8").max((0, 1)).tolist() == [255] * 4
    for value, wanted in (255, 65535), (7, 0), (0, 0):
        picture[..., 3] = value
        assert (run(picture, "--axes", "yxc", "rescale uint16")[..., 3] == wanted).all()
