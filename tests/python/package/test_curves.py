"""bleach, hysteresis, lookup and fit-exponential, against NumPy and SciPy."""

import numpy as np
import pytest
from object_helpers import TYPES, run
from scipy.optimize import curve_fit

import voxmill as vm

RANDOM = np.random.default_rng(0)
FADING = 0.7 * np.exp(-np.arange(20) / 6) + 0.3
MOVIE = (
    RANDOM.poisson(
        FADING[:, None, None, None, None] ** [[[[1]]], [[[2]]]] * 900, (20, 2, 3, 16, 40)
    ).astype("uint16")
    + 100
)


def corrected(movie, means):
    return (movie - 100.0) * (means[0] / means).reshape(
        means.shape + (1,) * (movie.ndim - means.ndim)
    ) + 100


def test_bleach_by_ratio(device):
    means = MOVIE.mean((2, 3, 4)) - 100
    np.testing.assert_allclose(
        run(MOVIE, "bleach background=100", device), corrected(MOVIE, means), 1e-6
    )
    table = vm.image(MOVIE).bleach(background=100).factors.compute(devices=device)
    assert list(table.keys()) == ["t", "c", "mean", "factor"]
    np.testing.assert_allclose(table["factor"], (means[0] / means).ravel(), 1e-12)


def test_bleach_takes_the_finite_voxels_of_its_mask(device):
    movie, mask = MOVIE[:, 0, 0].astype("f4"), RANDOM.random((16, 40)) < 0.3
    movie[3, :5] = np.nan
    ours = run(movie, vm.Pipeline().bleach(background=100, mask=mask), device, axes="tyx")
    np.testing.assert_allclose(
        ours, corrected(movie, np.nanmean(movie[:, mask], 1, "f8") - 100), 1e-6
    )


def test_bleach_by_a_fit(device):
    def model(t, amplitude, rate, rest):
        return amplitude * np.exp(-rate * t) + rest

    movie, times = MOVIE[:, 0], np.arange(20)
    fitted = curve_fit(
        model, times, movie.mean((1, 2, 3)) - 100, (600, 0.2, 300), xtol=1e-14, ftol=1e-14
    )[0]
    ours = run(movie, "bleach background=100 method=exponential", device)
    np.testing.assert_allclose(ours, corrected(movie, model(times, *fitted)), 1e-6)


@pytest.mark.parametrize("means", [[500.0] * 9, np.linspace(900, 500, 9), [700.0], [700.0, 400]])
def test_a_fit_to_what_is_no_decay(means):
    movie = np.ones((len(means), 4, 4)) * np.array(means)[:, None, None]
    np.testing.assert_allclose(vm.bleach(movie, 100, "exponential", axes="tyx"), means[0], 1e-6)


def test_dark_frames_are_left_alone():
    movie = np.float32([90, 300, 100, 200])[:, None, None]
    with pytest.warns(match="left 2 of 4 time points"):
        assert vm.bleach(movie, 100, axes="tyx").ravel().tolist() == [90, 300, 100, 300]
    with pytest.raises(ValueError, match="no time point has a mean above"):
        vm.bleach(movie, 1000, axes="tyx")
    with pytest.raises(ValueError, match="give axes="):
        vm.bleach(movie, 100)


def sweep(jitter=0.0):
    """A virgin branch and a loop, with coercivities of 4 and -2, and its magnetization."""
    field = np.r_[
        np.linspace(0, 10, 21), np.linspace(10, -10, 41)[1:], np.linspace(-10, 10, 41)[1:]
    ]
    branch = np.repeat([0, 1, 2], [21, 40, 40])
    field = field + jitter * (np.arange(101) % 2)
    return field, np.clip((field - np.where(branch == 1, -2, 4)) / 3, -1, 1), branch


def loop_of(movie, device="cpu", **options):
    report = {}
    table = run(movie, vm.Pipeline().hysteresis(**options), device, axes="tyx", report=report)
    return table, {entry["name"]: entry["value"] for entry in report["found"]}


@pytest.mark.parametrize(("contrast", "slope"), [(50, 0), (-50, 0), (50, 3)])
def test_hysteresis(device, contrast, slope):
    field, magnetization, branch = sweep()
    movie = np.full((101, 6, 8), 1000.0)
    movie[:, 2:, :5] += (contrast * magnetization + slope * field)[:, None, None]
    table, found = loop_of(
        movie, device, field=field, y=slice(2, None), x=slice(5), linear=bool(slope)
    )
    np.testing.assert_array_equal(table["field"], field)
    np.testing.assert_array_equal(table["branch"], branch)
    np.testing.assert_allclose(table["magnetization"], magnetization, atol=1e-12)
    np.testing.assert_allclose(found["coercivity"], [4, -2, 4])
    np.testing.assert_allclose(np.array(found["remanence"], float), [np.nan, 2 / 3, -1])
    assert found["bias"] == pytest.approx(1)


def test_a_jittering_field_does_not_turn():
    field, magnetization, _ = sweep(jitter=0.8)
    table, found = loop_of(magnetization[:, None, None], field=field)
    assert table["branch"].max() == 2
    np.testing.assert_allclose(found["coercivity"], [4, -2, 4])


def test_fields_that_do_not_suit():
    field, magnetization, _ = sweep()
    for wrong, words in [
        (field[1:], "has 100 values"),
        (abs(field), "both signs"),
        (field * np.nan, "no finite value"),
    ]:
        with pytest.raises(ValueError, match=words):
            loop_of(magnetization[:, None, None], field=wrong)
    with pytest.raises(ValueError, match="shows no loop"):
        loop_of(np.ones((101, 2, 2)), field=field)


@pytest.mark.parametrize("dtype", TYPES)
def test_lookup(device, dtype):
    values, rows = (
        RANDOM.integers(-9, 60, (5, 300)).astype(dtype),
        RANDOM.normal(size=50).astype("f4"),
    )
    wanted = np.where((values >= 0) & (values < 50), rows[values.astype(int) % 50], np.nan)
    np.testing.assert_array_equal(run(values, vm.Pipeline().lookup(rows), device, cuts=()), wanted)


def test_switch_times_need_a_row_for_each_frame():
    times = vm.image(MOVIE[:, 0, 0], axes="tyx").switch_time(3).time
    np.testing.assert_array_equal(times.lookup(np.arange(20) / 2), np.asarray(times) / 2)
    with pytest.raises(ValueError, match=r"has 19 rows.* 20 frames"):
        times.lookup(np.arange(19))


@pytest.mark.parametrize(
    "between",
    [
        "crop x=2:",
        "median 3 ! flip y",
        "convert float32 ! reslice xy",
        "as times ! stats ! write stats.json ! from times ! rotate 9 interpolation=nearest",
    ],
)
def test_switch_times_keep_their_count_through_later_steps(between, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("short.txt", np.arange(19) / 2)
    np.savetxt("right.txt", np.arange(20) / 2)
    steps = f"switch-time 3 result=time ! {between}"
    with pytest.raises(ValueError, match=r"has 19 rows.* 20 frames"):
        vm.run(MOVIE[:, 0, 0], f"{steps} ! lookup short.txt", axes="tyx")
    times, fields = (
        vm.run(MOVIE[:, 0, 0], steps + more, axes="tyx", overwrite=True)
        for more in ("", " ! lookup right.txt")
    )
    np.testing.assert_array_equal(fields, times / 2)


def test_blended_times_draw_a_warning():
    with pytest.warns(match="interpolation=nearest"):
        vm.image(MOVIE[:, 0, 0], axes="tyx").switch_time(3).time.resize(2).lookup(
            np.arange(20)
        ).compute()


def test_times_that_were_counted_anew_take_any_table():
    times = vm.image(MOVIE[:, 0, 0], axes="tyx").switch_time(3).time
    np.testing.assert_array_equal(
        times.threshold(5).lookup([7, 9]), np.where(np.asarray(times) > 5, 9, 7)
    )


LOG = "0{0}1.5\n1{0}0\n2{0}-1.5\n3{0}0.5\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.dat", "1.5\n0\n-1.5\n0.5\n"),
        ("a.DAT::field", "  n   field\r\n" + LOG.format("   ")),
        ("a.dat::column_2", LOG.format("\t")),
        ("a.txt::field", "# n field\n" + LOG.format(" ")),
        ("a.txt::field", "Time (s)  Field (mT)\n" + LOG.format(" ")),
        ("a.txt::field", "time field\n[s] [mT]\n" + LOG.format(" ")),
        ("a.csv", "field\nmT\n1.5\n0\n-1.5\n0.5\n"),
        ("a.csv::field", "n,field\n,kA/m\n" + LOG.format(",")),
        ("a.csv::field", "time;field\ns;µT\n" + LOG.format(";").replace(".", ",")),
        ("a.dat::field", "time\tfield\ns\tOe\n\tHall probe\n" + LOG.format("\t")),
        ("a.dat::field", "time\tfield\ns\tOe\n\t\n" + LOG.format("\t")),
    ],
)
def test_tables_as_instruments_save_them(tmp_path, name, text):
    (tmp_path / name.partition("::")[0]).write_text(text)
    field, means = [1.5, 0, -1.5, 0.5], np.array([9.0, 8, 1, 2])[:, None, None]
    assert vm.lookup(np.arange(4.0), str(tmp_path / name)).tolist() == field
    # A column that is named as the parameter needs no choosing.
    for given in (name, name.removesuffix("::field")):
        assert list(vm.hysteresis(means, str(tmp_path / given))["field"]) == field


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LOG.format(" "), "2 columns without names: choose one, as in .*a.dat::column_2"),
        ("field\nerror\n1\n2\n", "line 2: 'error' is no number"),
        ("field\nN/A\n1\n2\n", "line 2: 'N/A' is no number"),
        ("field\nmT\nerror\n1\n2\n", "line 3: 'error' is no number"),
        ("t,table\ns,mT\nOverflow,Overflow\n1,2\n2,3\n", "line 3: 'Overflow' is no number"),
        ("t,table\n(null),(null)\n1,2\n2,3\n", "line 2: '.null.' is no number"),
        ("field\n(5.00)\n1\n2\n", "line 2: '.5.00.' is no number"),
        ("\0\1\2\3", "give --raw"),
    ],
)
def test_tables_with_two_readings_are_refused(tmp_path, text, words):
    (tmp_path / "a.dat").write_text(text)
    with pytest.raises((ValueError, OSError), match=words):
        vm.lookup(np.arange(2), tmp_path / "a.dat")


def test_lists_may_name_their_unit(tmp_path):
    signal = 100 * np.exp(-np.array([10, 20, 80]) / 40)
    for times in ("10,20,80ms", "10ms,20ms,80ms", "10, 20, 80 ms"):
        t2 = vm.fit_exponential(signal, times, axis="x", result="t2")
        assert t2 == pytest.approx(40)
    assert vm.run(np.arange(3), "lookup -1,0,2.5mT").tolist() == [-1, 0, 2.5]
    vm.lookup(np.arange(3), "-1,0,2.5mT", out=tmp_path / "a.npy")
    assert np.load(tmp_path / "a.npy").tolist() == [-1, 0, 2.5]
    for steps, words in [
        ("fit-exponential 10ms,20ms,1s", "mixes units"),
        ("fit-exponential 10ms,20,80", "mixes units"),
        ("fit-exponential 10,20,4O", "'O' is no unit"),
        ("lookup 100,500,1k", "'k' is no unit"),
        ("reconstruct angles=0:3.14rad", "takes no unit"),
        ("multiply 1,5", "one number or an image, not the list 1,5"),
    ]:
        with pytest.raises(ValueError, match=words):
            vm.run(signal, steps)


TIMES = 9.5 * np.arange(1, 18)
DECAYS = (
    RANDOM.uniform(300, 3000, (3, 37))
    * np.exp(-TIMES[:, None, None] / RANDOM.uniform(15, 300, (3, 37)))
    + RANDOM.normal(0, 10, (17, 3, 37))
).astype("float32")


@pytest.mark.parametrize("skip", [0, 1])
def test_fit_exponential_as_curve_fit(device, skip):
    def model(t, t2, amplitude):
        return amplitude * np.exp(-t / t2)

    ours = vm.fit_exponential(DECAYS, TIMES, skip, axes="tyx", devices=device)
    for index in np.ndindex(3, 37):
        echoes, times = DECAYS[skip:, *index].astype("f8"), TIMES[skip:]
        wanted = curve_fit(model, times, echoes, (60, 1000), xtol=1e-14, ftol=1e-14)[0]
        r2 = 1 - ((echoes - model(times, *wanted)) ** 2).mean() / echoes.var()
        np.testing.assert_allclose([result[index] for result in ours], [*wanted, r2], 1e-5)


def test_fit_exponential_by_logarithms(device):
    ours = run(
        DECAYS, vm.Pipeline().fit_exponential(TIMES, method="log", result="t2"), device, axes="tyx"
    )
    for index in np.ndindex(3, 37):
        echoes = DECAYS[:, *index].astype("f8")
        assert ours[index] == pytest.approx(
            -1 / np.polyfit(TIMES[echoes > 0], np.log(echoes[echoes > 0]), 1)[0], 1e-5
        )


def test_voxels_that_cannot_be_fitted(device):
    signals = np.float32(
        [[0, 0, 0], [5, 5, 5], [1, 2, 4], [9, 0, -1], [9, np.nan, 1], [np.inf, 2, 1], [8, 4, 2]]
    )
    for result in vm.fit_exponential(signals, [1, 2, 3], axis="x", devices=device):
        assert np.isnan(result).tolist() == [True] * 6 + [False]
    with pytest.raises(ValueError, match="has 4 echo times"):
        vm.fit_exponential(signals, [1, 2, 3, 4], axis="x")
    with pytest.raises(ValueError, match="echo times are not known"):
        vm.fit_exponential(signals, axis="x")


def test_muscle_seems_to_have_a_longer_t2_than_its_water(data):
    scan = vm.open(data / "mri/leg_mese.nii.gz").crop(
        z=slice(0, 1), y=slice(None, None, 3), x=slice(None, None, 3)
    )
    with pytest.warns(match=r"% of the fits are at 20 or 80 ms"):
        water, plain = vm.compute(scan.water_t2(), scan.fit_exponential())
    muscle = water.ff < 0.1
    assert 26 < np.nanmedian(water.t2[muscle]) < 30
    assert 39 < np.nanmedian(plain.t2[muscle]) < 46


@pytest.mark.parametrize("method", ["ratio", "exponential"])
@pytest.mark.parametrize(
    ("dark", "named"),
    [
        ({5: 0.5}, "5"),
        ({5: 0.5, 9: -1, 12: np.nan}, "5, 9, 12"),
        ({0: 0.3, 1: 0.01, 7: 25}, "0 to 1, 7"),
        ({6: 40, 7: 6, 8: 0.9}, "6 to 8"),
        ({19: 2}, "19"),
        (dict.fromkeys(range(4, 20), 0.5), "4 to 19"),
    ],
)
def test_nearly_dark_time_points_are_neither_scaled_nor_fitted(method, dark, named):
    signal = 970 * np.exp(-np.arange(20) / (3 if 19 in dark else 9)) + 30
    wanted = np.full(20, signal[min(set(range(20)) - set(dark))])
    signal[list(dark)] = wanted[list(dark)] = list(dark.values())
    with pytest.warns(vm.VoxmillWarning, match=f"left {len(dark)} of 20 .* t={named}$") as caught:
        ours = vm.bleach(100 + signal[:, None, None], 100, method, axes="tyx")
    assert len(caught) == 1
    np.testing.assert_allclose(ours.ravel(), 100 + wanted, 1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "signal", [np.geomspace(1000, 2, 30), [1000, 150, 25], [100, 90, 5000, 80, 70]]
)
def test_deep_fading_and_a_flash_are_corrected(signal):
    ours = vm.bleach(100.0 + np.array(signal)[:, None, None], 100, axes="tyx")
    np.testing.assert_allclose(ours, 100 + signal[0], 1e-6)


def test_a_long_list_of_dark_time_points_is_cut_short():
    movie = np.tile([[0.5, 80], [50, 80]], (200, 1))[..., None, None]
    with pytest.warns(match=r"left 200 of 400 .* in a channel .* t=0, 2, 4, .*\d \.\.\.$"):
        np.testing.assert_array_equal(vm.bleach(movie, 0, axes="tcyx"), movie)


def found_in_loop(field, means):
    report = {}
    vm.hysteresis(means[:, None, None] * np.ones((2, 2)), field, report=report)
    return {entry["name"]: entry["value"] for entry in report["found"]}


@pytest.mark.parametrize(("frame", "mean"), [(45, 0), (3, 2000)])
def test_a_stray_frame_does_not_move_the_coercivity(frame, mean):
    field = np.r_[-10:10:0.5, 10:-10.5:-0.5]
    means = 1000 + 100 * np.tanh(field - np.where(np.arange(len(field)) < 40, 3, -3))
    means[frame] = mean
    with pytest.warns(vm.VoxmillWarning, match=f"1 of 81 frames, from frame {frame} on"):
        found = found_in_loop(field, means)
    assert found["coercivity"] == pytest.approx([3, -3], abs=0.01)


def test_a_virgin_curve_has_no_part_in_the_bias():
    rising, falling, back = np.r_[0:10:0.5], np.r_[10:-10:-0.5], np.r_[-10:0.5:0.5]
    means = np.tanh(np.r_[rising - 0.1, falling + 3, back - 3])
    assert found_in_loop(np.r_[rising, falling, back], 1000 + 100 * means)["bias"] is None


def test_a_signal_that_hardly_falls_has_no_t2(device):
    times = np.arange(1.0, 9)
    signals = 1000 * np.exp(-times[:, None] / [700, 70_000])
    t2 = vm.fit_exponential(signals, times, axes="tx", result="t2", devices=device)
    np.testing.assert_allclose(t2, [700, np.nan], 1e-6)
