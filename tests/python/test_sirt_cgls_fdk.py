"""sirt, cgls and fdk against their definitions in float64, ASTRA, RTK and known objects."""

import platform

import numpy as np
import pytest
from scipy import ndimage, sparse

import voxmill as vm

# Value, radius and the centre's x, y and z, in units of the largest radius.
BALLS = [(1.0, 1.0, 0, 0, 0), (-0.6, 0.3, 0.4, -0.25, 0.1), (0.7, 0.25, -0.35, 0.3, -0.4)]


def assert_close(result, expected, tolerance):
    assert result.dtype == np.float32
    assert result.shape == expected.shape
    assert np.abs(result - expected).max() <= tolerance * np.abs(expected).max()


def table_of(tmp_path, degrees):
    np.savetxt(tmp_path / "angles.csv", degrees, header="angle", comments="")
    return tmp_path / "angles.csv"


def pixels(size):
    """The x and y of each pixel of a slice."""
    steps = np.arange(size) - (size - 1) / 2
    return np.meshgrid(steps, -steps)


def joseph(degrees, width, center, size):
    """Each ray interpolates linearly in the rows, or the columns, that it crosses more steeply."""
    x, y = (each.ravel() for each in pixels(size))
    views = []
    for angle in np.radians(degrees):
        reach = max(abs(np.cos(angle)), abs(np.sin(angle)))
        distance = center + x * np.cos(angle) + y * np.sin(angle) - np.arange(width)[:, None]
        views.append(sparse.csr_array(np.maximum(1 - abs(distance) / reach, 0) / reach))
    return sparse.vstack(views).tocsr()


def sirt(matrix, rays, iterations, lowest=-np.inf):
    by_ray, by_pixel = (
        np.divide(1, sums, np.zeros_like(sums), where=sums > 1e-6)
        for sums in (matrix.sum(1), matrix.sum(0))
    )
    image = np.zeros(matrix.shape[1])
    for _ in range(iterations):
        image += by_pixel * (matrix.T @ (by_ray * (rays - matrix @ image)))
        image = np.maximum(image, lowest)
    return image


def cgls(matrix, rays, iterations):
    """The least-squares solution within the Krylov space, which is what the recurrence finds."""
    basis = (matrix.T @ rays)[:, None]
    for _ in range(iterations - 1):
        basis = np.linalg.qr(np.c_[basis, matrix.T @ (matrix @ basis[:, -1])])[0]
    return basis @ np.linalg.lstsq(matrix @ basis, rays)[0]


def ball_volume(size, heights, radius):
    x, y = pixels(size)
    z = np.asarray(heights)[:, None, None]
    return sum(
        value * ((x / radius - a) ** 2 + (y / radius - b) ** 2 + (z / radius - c) ** 2 < r * r)
        for value, r, a, b, c in BALLS
    )


def ball_projections(degrees, shape, center, row, radius, distance=1e6):
    """Exact chords, on a detector through the axis with the source at that distance."""
    v, u = np.meshgrid(np.arange(shape[0]) - row, np.arange(shape[1]) - center, indexing="ij")
    direction = np.stack([u, np.full(shape, distance), v], -1)
    direction /= np.linalg.norm(direction, axis=-1, keepdims=True)
    scan = np.zeros((len(degrees), *shape))
    for frame, angle in zip(scan, np.radians(degrees), strict=True):
        cos, sin = np.cos(angle), np.sin(angle)
        for value, r, a, b, c in BALLS:
            middle = radius * np.array([a * cos + b * sin, b * cos - a * sin, c]) + (0, distance, 0)
            missed_by = np.linalg.norm(np.cross(direction, middle), axis=-1)
            frame += 2 * value * np.sqrt(np.maximum((radius * r) ** 2 - missed_by**2, 0))
    return scan.astype("f4")


def error_within(volume, truth):
    """The RMS error of the voxels whose neighbours all have the same true value."""
    flat = ndimage.maximum_filter(truth, 5) == ndimage.minimum_filter(truth, 5)
    return np.sqrt(np.mean((volume - truth)[flat & (truth != 0)] ** 2))


GEOMETRIES = {
    "even": (np.arange(0, 180, 5.0), 40, 19.5, 40),
    "golden": (np.arange(34) * 111.246, 37, 19.3, 37),
    "smaller": (np.linspace(-90, 90, 25), 41, 21.75, 30),
    "half": (np.arange(0, 360, 7.5), 24, 4.4, 37),
}


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize(
    ("words", "solve", "tolerance"),
    [
        ("sirt", lambda *system: sirt(*system, 100), 2e-5),
        ("sirt iterations=7 min=0.1", lambda *system: sirt(*system, 7, 0.1), 2e-5),
        ("cgls iterations=5", lambda *system: cgls(*system, 5), 1e-4),
    ],
    ids=["sirt", "clamped", "cgls"],
)
def test_solvers_match_their_definitions(tmp_path, geometry, words, solve, tolerance):
    degrees, width, center, size = GEOMETRIES[geometry]
    scan = ball_projections(degrees, (3, width), center, 1, 13)
    matrix = joseph(degrees, width, center, size)
    expected = np.stack([solve(matrix, scan[:, y].ravel().astype(float)) for y in range(3)])
    text = f"reconstruct {words} center={center} angles={table_of(tmp_path, degrees)}"
    result = vm.run(scan, text + " size=30" * (geometry == "smaller"))
    assert_close(result, expected.reshape(3, size, size), tolerance)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="ASTRA has no wheel for it")
@pytest.mark.parametrize(
    ("geometry", "method", "iterations", "tolerance"),
    [(geometry, "sirt", 200, 3e-4) for geometry in GEOMETRIES]
    + [(geometry, "cgls", 5, 5e-4) for geometry in GEOMETRIES if geometry != "half"],
)
def test_solvers_match_astra(tmp_path, geometry, method, iterations, tolerance):
    """For "half" and for larger slices, ASTRA's own CGLS is over 5e-4 from the one in float64."""
    import astra

    degrees, width, center, size = GEOMETRIES[geometry]
    sinogram = ball_projections(degrees, (1, width), center, 0, 13)[:, 0]
    views = astra.create_proj_geom("parallel", 1, width, np.radians(degrees))
    views = astra.geom_postalignment(views, (width - 1) / 2 - center)
    projector = astra.create_projector("linear", views, astra.create_vol_geom(size, size))
    _, expected = astra.create_reconstruction(method.upper(), projector, sinogram, iterations)
    astra.clear()
    text = f"reconstruct {method} iterations={iterations} center={center} size={size}"
    result = vm.run(sinogram, f"{text} angles={table_of(tmp_path, degrees)}")
    assert_close(result, expected, tolerance)


def test_cgls_stays_exact_in_a_larger_slice():
    degrees = np.arange(120) * 1.5
    sinogram = ball_projections(degrees, (1, 160), 79.5, 0, 60)[:, 0]
    expected = cgls(joseph(degrees, 160, 79.5, 160), sinogram.ravel().astype(float), 5)
    result = vm.run(sinogram, "reconstruct cgls iterations=5 center=79.5 angles=0:180")
    assert_close(result, expected.reshape(160, 160), 1e-4)


def test_cgls_leaves_a_blank_slice_blank():
    scan = ball_projections(np.arange(0, 180, 6), (3, 32), 15.5, 1, 12)
    scan[:, 1] = 0
    result = vm.run(scan, "reconstruct cgls center=15.5 angles=0:180")
    assert not result[1].any()
    assert error_within(result[2:], ball_volume(32, [1], 12)) < 0.08


@pytest.mark.filterwarnings("ignore:.*leave a gap")
def test_sirt_with_a_floor_beats_direct_on_few_views():
    scan = ball_projections(np.arange(0, 180, 15), (1, 64), 31.2, 0, 22)
    errors = [
        np.linalg.norm(
            vm.run(scan, f"reconstruct {words} center=31.2 angles=0:180") - ball_volume(64, [0], 22)
        )
        for words in ("sirt min=0", "direct")
    ]
    assert errors[0] < errors[1] / 2


def cone_of(distance):
    """A magnification of 4, with the source that many voxels from the axis."""
    return f"fdk pixel=1mm source-distance={distance / 4}mm detector-distance={distance * 0.75}mm"


@pytest.mark.parametrize("words", ["sirt iterations=3", "cgls iterations=3", cone_of(70)])
def test_a_sweep_gives_the_slices_of_each_center(words):
    scan = np.random.default_rng(0).random((40, 5, 26), "f4")
    text = f"reconstruct {words} angles=0:360 center="
    each = [vm.run(scan, text + center) for center in ("11", "11.5", "12")]
    np.testing.assert_array_equal(vm.run(scan, text + "11:12.5:0.5"), np.stack(each), strict=True)


def fdk(scan, degrees, distance, center, row, size):
    """With zeros beside the detector, and angles that rise through less than a turn."""
    _, height, width = scan.shape
    v, u = np.arange(height)[:, None] - row, np.arange(width) - center
    apart = abs(np.arange(width) - np.arange(width)[:, None])
    ramp = np.where(apart % 2, -1 / (np.pi * apart.clip(1)) ** 2, (apart == 0) / 4)
    filtered = (scan * distance / np.sqrt(distance**2 + u**2 + v**2)) @ ramp
    angles = np.radians(degrees)
    shares = (np.roll(angles, -1) - np.roll(angles, 1)) % (2 * np.pi) / 2
    x, y = pixels(size)
    volume = np.zeros((height, size, size))
    for frame, angle, share in zip(filtered, angles, shares, strict=True):
        gain = distance / (distance + y * np.cos(angle) - x * np.sin(angle))
        column = center + gain * (x * np.cos(angle) + y * np.sin(angle))
        places = np.broadcast_arrays(row + gain * v[..., None], column)
        volume += share / 2 * gain**2 * ndimage.map_coordinates(frame, places, order=1)
    return volume


def fdk_by_rtk(scan, degrees, distance, center, row, size):
    itk = pytest.importorskip("itk", reason="itk-rtk takes 1.6 GB, so it is installed only by hand")
    geometry = itk.RTK.ThreeDCircularProjectionGeometry.New()
    for angle in degrees:
        geometry.AddProjection(distance, distance, angle)
    views = itk.image_from_array(scan)
    views.SetOrigin([-center, -row, 0])
    # RTK's axis of rotation is y.
    volume = itk.image_from_array(np.zeros((size, scan.shape[1], size), "f4"))
    volume.SetOrigin([(1 - size) / 2, -row, (1 - size) / 2])
    method = itk.RTK.FDKConeBeamReconstructionFilter[type(volume)].New(Geometry=geometry)
    method.SetInput(0, volume)
    method.SetInput(1, views)
    method.Update()
    return itk.array_from_image(method.GetOutput()).transpose(1, 0, 2)


@pytest.mark.filterwarnings("ignore:builtin type [Ss]wig")
@pytest.mark.parametrize("oracle", [fdk, fdk_by_rtk])
@pytest.mark.parametrize(
    ("distance", "center", "row", "size"),
    [(100, 17.5, 19.5, 36), (31, 19.2, 7.7, 36), (60, 16.9, -3, 44)],
)
def test_fdk_matches_its_definition(tmp_path, oracle, distance, center, row, size):
    degrees = np.arange(0, 360, 6) + np.random.default_rng(0).uniform(0, 3, 60)
    scan = ball_projections(degrees, (40, 36), center, row, 12, distance) + 1
    text = f"reconstruct {cone_of(distance)} pad=zero center={center} row={row} size={size}"
    result = vm.run(scan, f"{text} angles={table_of(tmp_path, degrees)}")
    assert_close(result, oracle(scan, degrees, distance, center, row, size), 2e-5)


@pytest.mark.parametrize(("width", "center", "size"), [(56, 27.2, 56), (36, 8.3, 53), (36, 28, 57)])
def test_fdk_finds_the_balls(width, center, size):
    """The narrower detectors see only one half of them at a time."""
    scan = ball_projections(np.arange(0, 360, 3), (50, width), center, 24.5, 21, 250)
    result = vm.run(scan, f"reconstruct {cone_of(250)} center={center} angles=0:360")
    truth = ball_volume(size, np.arange(50) - 24.5, 21)
    assert result.shape == truth.shape
    assert error_within(result, truth) < 0.015


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{cone_of(100)} angles=0:200", "all round the circle"),
        (f"{cone_of(21)} angles=0:360", "source would pass through the volume"),
    ],
)
def test_fdk_refuses_a_geometry_that_it_cannot_invert(words, message):
    with pytest.raises(ValueError, match=message):
        vm.run(np.zeros((60, 4, 32), "f4"), f"reconstruct {words} center=15.5")
