"""The steps that resample, against SciPy, scikit-image and NumPy."""

from itertools import permutations

import dask.array as da
import nibabel
import numpy as np
import pytest
import tifffile
from object_helpers import TYPES, noise_of, run, run_capped, smooth_noise
from scipy import ndimage as ndi
from skimage import transform

import voxmill as vm

VOLUME = smooth_noise((21, 45, 150), 1) * 100
ORDERS = {"nearest": 0, "linear": 1}
SKEWED = np.array([[0.9, 0.13, -0.05, 2.3], [-0.21, 1.1, 0.17, -7.9], [0.3, -0.4, 0.83, 11.2]])
equal = np.testing.assert_array_equal


def close(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.nanmax(np.abs(theirs)))


def by_scipy(data, matrix, shape=None, order=1, mode="grid-constant", fill=0):
    return ndi.affine_transform(data.astype("f8"), matrix, 0, shape, None, order, mode, fill)


def catmull_rom(data, matrix, border):
    """From the kernel's two cubics, on a padded copy."""
    places = matrix @ np.vstack([np.indices(data.shape).reshape(data.ndim, -1), np.ones(data.size)])
    places = np.clip(places, -3, np.array(data.shape)[:, None] + 2)
    margin = 6
    padded, result = np.pad(data.astype("f8"), margin, border), 0
    for taps in np.ndindex((4,) * data.ndim):
        index = np.floor(places) + np.array(taps)[:, None] - 1
        gap = abs(places - index)
        weights = np.where(
            gap < 1, 1.5 * gap**3 - 2.5 * gap**2 + 1, -0.5 * gap**3 + 2.5 * gap**2 - 4 * gap + 2
        )
        result = result + weights.prod(0) * padded[tuple(index.astype(int) + margin)]
    return result.reshape(data.shape)


@pytest.mark.parametrize("interpolation", ORDERS)
@pytest.mark.parametrize(
    ("outside", "mode"), [({"fill": 7}, "grid-constant"), ({"border": "nearest"}, "nearest")]
)
def test_affine_of_a_volume(device, interpolation, outside, mode):
    matrix = SKEWED + 1e-4 * np.pi  # No position is then half way between two voxels.
    steps = vm.Pipeline().affine(matrix, (25, 40, 170), interpolation=interpolation, **outside)
    close(
        run(VOLUME, steps, device),
        by_scipy(VOLUME, matrix, (25, 40, 170), ORDERS[interpolation], mode, 7),
    )


@pytest.mark.parametrize("border", ["constant", "nearest"])
@pytest.mark.parametrize("matrix", [SKEWED, SKEWED[1:, 1:], np.array([[1, 0, 0.3], [0, 1, -2.6]])])
def test_cubic(device, matrix, border):
    data = VOLUME[:9] if len(matrix) == 3 else VOLUME[0]
    ours = run(data, vm.Pipeline().affine(matrix, interpolation="cubic", border=border), device)
    close(ours, catmull_rom(data, matrix, {"nearest": "edge"}.get(border, border)))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("degrees", [30, 61, 89.9, -100, 230])
def test_long_lines_and_rows_a_page_apart(device, degrees, dtype):
    """The CPU takes steep lines through such rows by columns."""
    wide = noise_of(dtype, (2, 300, 1025))
    frames = np.ascontiguousarray(wide[..., :-1])
    ours = vm.rotate(frames, degrees, devices=device)
    close(ours, ndi.rotate(frames.astype("f8"), degrees, (1, 2), False, None, 1, "grid-constant"))
    for way in ("linear", "nearest fill=3", "cubic", "linear border=nearest"):
        steps = f"rotate {degrees} expand=true interpolation={way}"
        equal(vm.run(frames, steps, devices=device), vm.run(wide[..., :-1], steps, devices="cpu"))


@pytest.mark.parametrize("dtype", TYPES)
def test_types(device, dtype):
    data = noise_of(dtype, (5, 30, 70))
    turned = ndi.rotate(data.astype("f8"), 17, (1, 2), False, order=1, mode="grid-constant")
    ours = run(data, "rotate 17", device, cuts=())
    assert ours.dtype == ("float64" if dtype == "float64" else "float32")
    close(ours, turned)
    picked = run(data, "rotate 17 interpolation=nearest fill=3", device, cuts=())
    assert picked.dtype == dtype
    equal(picked, ndi.rotate(data, 17, (1, 2), False, order=0, mode="grid-constant", cval=3))


@pytest.mark.parametrize(
    "matrix",
    [
        SKEWED[1:, 1:],
        SKEWED[1:, 1:].ravel().tolist(),
        np.vstack([SKEWED[1:, 1:], [0, 0, 1]]),
        ",".join(map(str, SKEWED[1:, 1:].ravel())),
    ],
)
def test_forms_of_a_matrix(matrix):
    close(vm.affine(VOLUME[0], matrix), by_scipy(VOLUME[0], SKEWED[1:, 1:]))


def test_inverse_from_a_file(tmp_path):
    whole = np.vstack([SKEWED, [0, 0, 0, 1]])
    np.savetxt(tmp_path / "matrix.txt", np.linalg.inv(whole))
    close(vm.affine(VOLUME, tmp_path / "matrix.txt", inverse=True), by_scipy(VOLUME, SKEWED))


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
def test_a_tap_of_weight_zero_is_not_read(device, interpolation):
    data = VOLUME.copy()
    data[3, 20, 70], data[4, 0, 0] = np.nan, np.inf
    for steps, wanted in {
        "rotate 90 expand=true": np.rot90(data, 1, (1, 2)),
        "rotate -180 over=zy": data[::-1, ::-1],
        "rotate 270 over=zx expand=true": np.rot90(data, 3, (0, 2)),
        "shift 0,0,0": data,
    }.items():
        equal(run(data, f"{steps} interpolation={interpolation} fill=nan", device, cuts=()), wanted)
    tripled = run(data[3], f"resize 3 interpolation={interpolation}", device, cuts=())
    equal(tripled[1::3, 1::3], data[3])


def test_positions_keep_their_digits_far_from_the_origin(device):
    """The voxels are their index modulo 4, so a position's error shows undiminished."""
    line = (np.arange(6_000_000) % 4).astype("uint8")[None]
    ours = vm.run(line, "affine 1,0,0,0,0.7,0.123 ! crop x=-3000:", devices=device)[0]
    wanted = np.interp(
        0.7 * np.arange(line.size - 3000, line.size) + 0.123, np.arange(line.size), line[0]
    )
    assert abs(ours - wanted).max() < 1e-6


@pytest.mark.parametrize("over", ["yx", "zx", "zy"])
@pytest.mark.parametrize(("degrees", "expand"), [(17, False), (-130, True), (90, False)])
def test_rotate(device, over, degrees, expand):
    axes = ["zyx".index(letter) for letter in over]
    wanted = ndi.rotate(VOLUME.astype("f8"), degrees, axes, expand, order=1, mode="grid-constant")
    close(run(VOLUME, f"rotate {degrees} over={over} expand={expand}", device), wanted)


def test_a_ball_stays_one_among_long_voxels():
    z, y, x = np.ogrid[-15:16, -2:3, -45:46]
    ball = vm.image(np.exp(-((3.0 * z) ** 2 + y**2 + x**2) / 300), spacing=(3, 1, 1), unit="um")
    turned = ball.rotate(40, over="zx", interpolation="cubic")
    assert turned.spacing == ball.spacing
    assert abs(np.asarray(turned) - np.asarray(ball)).max() < 0.005
    assert ball.rotate(90, over="zx", expand=True).spacing == {"z": 1, "y": 1, "x": 3}


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ("0.5", (21, 23, 75)),
        ("1.7,0.3,2.5", (36, 14, 375)),
        ("shape=45,31", (21, 45, 31)),
        ("0.001", (21, 1, 1)),
    ],
)
@pytest.mark.parametrize("antialias", [False, True])
def test_resize(device, arguments, shape, antialias):
    wanted = transform.resize(VOLUME.astype("f8"), shape, 1, "edge", anti_aliasing=antialias)
    ours = run(VOLUME, f"resize {arguments} antialias={antialias}", device)
    np.testing.assert_allclose(ours, wanted, atol=1e-5 * abs(VOLUME).max())


def test_resize_by_voxel_size():
    image = vm.image(VOLUME, spacing=(2, 0.5, 0.5), unit="um")
    assert image.resize(voxel="isotropic").shape == (84, 45, 150)
    coarse = image.resize(voxel="1500nm")
    assert (coarse.shape, coarse.spacing) == ((28, 15, 50), dict.fromkeys("zyx", 1.5))


def test_labels_and_masks_are_not_blended(device):
    labels = vm.run(VOLUME, "threshold 100 ! label")
    equal(run(VOLUME, "threshold 100 ! label ! resize 2", device), labels.repeat(2, 1).repeat(2, 2))
    mask = run(VOLUME, "threshold 100 ! rotate 10", device)
    assert (mask.dtype, set(np.unique(mask))) == ("uint8", {0, 1})


def test_shift(device):
    close(
        run(VOLUME, "shift 1.5,-3.25,40", device),
        ndi.shift(VOLUME, (1.5, -3.25, 40), order=1, mode="grid-constant"),
    )
    assert not vm.run(VOLUME, "shift 0,1000", devices=device).any()


@pytest.mark.parametrize("header", [None, "y,x", "t,shift_x,shift_y,score"])
def test_shift_each_frame(device, tmp_path, header):
    shifts = np.random.default_rng(0).normal(0, 6, (21, 2))
    rows = (
        np.c_[np.arange(21), shifts[:, ::-1], np.ones(21)] if header and "t," in header else shifts
    )
    np.savetxt(tmp_path / "shifts.csv", rows, delimiter=",", header=header or "", comments="")
    wanted = [
        ndi.shift(frame, shift, order=1, mode="grid-constant")
        for frame, shift in zip(VOLUME, shifts, strict=True)
    ]
    close(run(VOLUME, vm.Pipeline().shift(tmp_path / "shifts.csv"), device), np.stack(wanted))


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("frame", ["coverslip", "sheet"])
def test_deskew(device, frame, flip):
    (depth, height, width), k, sin, cos = VOLUME.shape, 3, 0.5, np.sqrt(0.75)
    if frame == "coverslip":
        shape, forward = (
            (23, round(height * cos + depth * k), width),
            [[0, -sin, 0, 22], [k, cos, 0, 0]],
        )
    else:
        shape, forward = (
            (depth, round(height + depth * k * cos), width),
            [[1, 0, 0, 0], [k * cos, 1, 0, 0]],
        )
    wanted = by_scipy(
        VOLUME[::-1] if flip else VOLUME,
        np.linalg.inv([*forward, [0, 0, 1, 0], [0, 0, 0, 1]]),
        shape,
    )
    close(run(VOLUME, f"deskew 30 step=3 frame={frame} flip={flip}", device), wanted)
    image = vm.image(VOLUME, spacing=(0.3, 0.1, 0.12), unit="um").deskew(30, frame=frame, flip=flip)
    close(np.asarray(image), wanted)
    assert image.spacing == pytest.approx(
        {"z": 0.1 if frame == "coverslip" else 0.15, "y": 0.1, "x": 0.12}
    )


@pytest.mark.parametrize(
    "steps",
    [
        "deskew 31.8 step=2.5 ! convert int16",
        "rotate 40 over=zx ! project max",
        "resize 0.6,0.6,0.6",
        "reslice xyz",
    ],
)
def test_caps_change_no_bit(device, steps):
    run_capped(noise_of("uint16", (64, 96, 200)), steps, device, bytes_a_voxel=0.25)


@pytest.mark.parametrize("order", ["".join(order) for order in permutations("zyx")])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
def test_reslice(device, order, dtype):
    data = noise_of(dtype, (2, 70, 19, 131))
    wanted = data.transpose(0, *("tzyx".index(letter) for letter in order))
    equal(run(data, f"reslice {order}", device, cuts=(1,)), wanted)


def test_reslice_keeps_spacings_and_other_names():
    image = vm.image(VOLUME, spacing=(3, 2, 1), unit="um").reslice("xzy")
    assert (image.axes, image.spacing) == ("zyx", {"z": 1, "y": 3, "x": 2})
    kymograph = vm.image(VOLUME, axes="tyx").reslice("ytx")
    assert kymograph.axes == "ytx"
    equal(kymograph, VOLUME.transpose(1, 0, 2))


def test_flip(device):
    equal(run(VOLUME, "flip zx", device), np.flip(VOLUME, (0, 2)))


def oblique(degrees, sizes, origin):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return nibabel.affines.from_matvec(
        np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * sizes, origin
    )


def save_ramp(path, shape, affine):
    """Each voxel is a linear function of its place in the world, which interpolation keeps."""
    nibabel.Nifti1Image(ramp(shape, affine), affine).to_filename(path)
    return path


def ramp(shape, affine):
    return (
        nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)) @ [1, 2, -3]
    ).astype("f4")


@pytest.mark.parametrize(
    "steps",
    [
        "resize 2,0.5,1.5 antialias=false ! crop z=2:-2 x=2:-2",
        "rotate 20 over=zx fill=nan",
        "rotate 90 expand=true",
        "affine 0.9,0.1,0,1,0,1.1,0.2,2,0.1,0,0.8,3 fill=nan",
        "reslice xzy ! crop y=3: ! bin 2",
        "crop x=5: ! flip zy ! reslice yxz ! rotate 30 fill=nan ! crop z=1::2",
    ],
)
def test_nothing_moves_in_the_world(tmp_path, steps):
    source = save_ramp(tmp_path / "in.nii", (30, 24, 12), oblique(25, [1, 1.5, -3], [40, -20, 7]))
    vm.run(source, steps, tmp_path / "out.nii")
    result = nibabel.load(tmp_path / "out.nii")
    gaps = result.get_fdata() - ramp(result.shape, result.affine)
    assert np.isfinite(gaps).mean() > 0.3
    assert np.nanmax(abs(gaps)) < 1e-3
    np.testing.assert_allclose(
        result.header.get_zooms(), nibabel.affines.voxel_sizes(result.affine), 1e-5
    )


def test_resample_by_two_affines(device, tmp_path):
    source = save_ramp(tmp_path / "in.nii", (60, 60, 20), oblique(25, [1, 1.5, -3], [-10, -50, 30]))
    affine = oblique(-70, [2, -1, 4], [0, 5, -10])
    grid = save_ramp(tmp_path / "grid.nii", (9, 11, 5), affine)
    vm.run(source, vm.Pipeline().resample(like=grid), tmp_path / "out.nii", devices=device)
    result = nibabel.load(tmp_path / "out.nii")
    np.testing.assert_allclose(result.affine, affine, atol=1e-4)
    np.testing.assert_allclose(result.get_fdata(), ramp((9, 11, 5), affine), atol=1e-3)


def test_resample_within_one_source(device):
    line = np.arange(40, dtype="f4")[None].repeat(8, 0)
    back = run(line, "as raw ! crop x=4:36 ! bin 2 ! flip x ! resample like=raw fill=nan", device)
    equal(back[1:-1, 5:35], line[1:-1, 5:35])


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("affine 1,2,0,2,4,0", "singular"),
        ("affine 1,0,0,1,0", "has 5 numbers"),
        ("affine 1,0,nan,0,1,0", "not finite"),
        ("affine 1e12,0,0,0,1,0", "beyond 2\\^30"),
        ("convert uint8 ! rotate 5 interpolation=nearest fill=-1", "cannot hold the fill"),
        ("rotate 5 over=zyx", "two of the axes"),
        ("resize", "just one of"),
        ("resize voxel=isotropic", "no voxel size"),
        ("resize 1e9", "beyond 2\\^30"),
        ("deskew 30", "no voxel size"),
        ("deskew 30 step=0.3um", "no voxel size"),
        ("reslice zy", "all the space axes"),
        ("flip xx", "at most once"),
        ("shift 1,2,3,4", "must be y,x"),
    ],
)
def test_refusals(steps, words):
    with pytest.raises(ValueError, match=words):
        vm.run(VOLUME, steps)


def test_tables_and_grids_that_do_not_suit(tmp_path):
    with pytest.raises(ValueError, match="has 20 rows"):
        vm.shift(VOLUME, np.zeros((20, 2)))
    with pytest.raises(ValueError, match="frame 0 along y is nan"):
        vm.shift(VOLUME, np.full((21, 2), np.nan))
    with pytest.raises(ValueError, match="no such axis"):
        vm.shift(VOLUME, np.ones((21, 3)))
    with pytest.raises(ValueError, match="no voxel size"):
        vm.resample(VOLUME, like=VOLUME[::2])
    with pytest.raises(ValueError, match=r"only .* has an affine"):
        vm.resample(VOLUME, like=save_ramp(tmp_path / "grid.nii", (3, 4, 5), np.eye(4)))


@pytest.mark.parametrize("order", ["zyx", "zxy", "yzx", "xyz"])
def test_reslicing_a_file_into_an_array(device, tmp_path, order):
    voxels = noise_of("uint16", (9, 9, 9))
    np.save(tmp_path / "cube.npy", voxels)
    wanted = voxels.transpose(["zyx".index(axis) for axis in order])
    np.testing.assert_array_equal(vm.reslice(tmp_path / "cube.npy", order, devices=device), wanted)


def save_staged(path, voxels, x):
    planes = {"PositionX": [x] * 4, "PositionY": [5.0] * 4, "PositionZ": [7, 7.4, 7.8, 8.2]}
    units = {f"{name}Unit": ["µm"] * 4 for name in planes}
    sizes = {"PhysicalSizeZ": 0.4, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    tifffile.imwrite(path, voxels, metadata={"axes": "ZYX", "Plane": planes | units, **sizes})
    return path


@pytest.mark.parametrize("axis", "zyx")
def test_a_flip_of_an_image_on_a_stage_moves_nothing(tmp_path, axis):
    voxels = noise_of("uint16", (4, 6, 8))
    source = save_staged(tmp_path / "a.ome.tif", voxels, 100.0)
    equal(vm.run(source, f"as a ! flip {axis} ! resample like=a fill=nan"), voxels)


def test_resample_by_stage_positions(tmp_path):
    voxels = noise_of("uint16", (4, 6, 8))
    source, near, far = (save_staged(tmp_path / f"{x}.ome.tif", voxels, x) for x in (100, 101, 200))
    equal(vm.resample(source, near)[..., :6], voxels[..., 2:])
    with pytest.warns(vm.VoxmillWarning, match="do not overlap"):
        vm.resample(source, far)
    with pytest.warns(vm.VoxmillWarning) as caught:
        vm.run(source, vm.Pipeline().flip("x").resample(near))
    assert "the image does not say where it lies" in str(caught[0].message)


STRIPES = np.tile(np.array([2, 2, 8, 8], "uint8"), (4, 2))


@pytest.mark.parametrize("taker", ["measure", "expand-labels 1", "size-filter min=2"])
@pytest.mark.parametrize(
    "between",
    [
        "crop x=1:",
        "convert uint32",
        "convert uint16 ! median 3 ! flip x",
        "rotate 90 interpolation=nearest ! add 0",
        "as b ! from raw ! expr 'b * (a > 0)'",
    ],
)
def test_blended_labels_are_refused_although_they_are_whole(between, taker):
    with pytest.raises(ValueError, match=r"shift has blended the labels.*interpolation=nearest"):
        vm.run(STRIPES, f"as raw ! shift 0,0.5 ! {between} ! {taker}")


@pytest.mark.parametrize(
    ("steps", "labels"),
    [
        ("shift 0,0.5 interpolation=nearest", [2, 8]),
        ("shift 0,1 ! rotate 90 ! convert uint8", [2, 8]),
        ("shift 0,0.5 ! threshold 6", [1]),
        ("shift 0,0.5 ! expr 'a > 6'", [1]),
        ("shift 0,0.5 ! expr 'where(a > 6, 3, 4)'", [3, 4]),
        ("as raw ! shift 0,0.5 ! expr 'raw * (a > 6)'", [8]),
        ("shift 0,0.5 ! threshold 6 ! label", [1, 2]),
    ],
)
def test_labels_that_are_fresh_or_only_moved_are_taken(steps, labels):
    assert list(vm.run(STRIPES, f"{steps} ! measure")["label"]) == labels


def test_a_shift_may_have_a_unit(tmp_path):
    data = np.random.default_rng(0).random((5, 8, 9), "f4")
    stack = vm.image(data, spacing=(2, 0.5, 0.25), unit="um")
    for given, voxels in [("1um,1um", "2,4"), ("-1,0.25um", "-2,1"), ("-1um,0,125nm", "-.5,0,.5")]:
        np.testing.assert_array_equal(stack.shift(given), vm.shift(data, voxels))
    with pytest.raises(ValueError, match="has no voxel size"):
        vm.shift(data, "1um,1um")
    with pytest.raises(ValueError, match="'ms' is no unit of length"):
        vm.shift(data, "1,1ms")
    for header in ("y,x\num,um\n", "y (um),x (um)\n"):
        (tmp_path / "drift.csv").write_text(header + "1.0,2.0\n" * 5)
        with pytest.raises(ValueError, match="has y in um"):
            vm.shift(data, tmp_path / "drift.csv")


def test_a_step_without_its_unit_draws_a_warning():
    stack = vm.image(np.ones((4, 6, 8), "f4"), spacing=(0.3, 0.1, 0.1), unit="um")
    with pytest.warns(vm.VoxmillWarning, match="write 0.3um"):
        vm.deskew(stack, 30, 0.3)


def test_dask_keeps_what_files_say_of_their_place(tmp_path):
    source = save_ramp(tmp_path / "in.nii", (30, 30, 10), oblique(25, [2, 3, -6], [-10, -50, 30]))
    grid = save_ramp(tmp_path / "grid.nii", (9, 11, 5), oblique(-70, [2, -1, 4], [0, 5, -10]))
    lazy = vm.resample(da.from_array(vm.open(source), chunks=(4, 16, 16)), grid)
    equal(lazy.compute(), vm.resample(source, grid))
