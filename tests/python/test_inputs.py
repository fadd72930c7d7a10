"""Folders, patterns and lists, and how their files are joined."""

import os
import re
import resource

import numpy as np
import pytest
import tifffile
from format_helpers import calibrated_stack


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()


def save(name, value, shape=(5, 7), axes=None, dtype="uint16"):
    voxels = (value + np.arange(np.prod(shape)).reshape(shape)).astype(dtype)
    metadata = {"axes": axes.upper()} if axes else None
    tifffile.imwrite(name, voxels, photometric="minisblack", metadata=metadata)
    return voxels


@pytest.fixture
def read(voxmill):
    """Returns the axes and voxels that voxmill makes of its inputs."""

    def run(*arguments, warning=None, **options):
        result = voxmill("run", *arguments, "-o", "out.tif", "--overwrite", **options)
        assert warning in result.stderr if warning else not result.stderr
        assert result.stderr.count("\n") <= 1
        with tifffile.TiffFile("out.tif") as tiff:
            return tiff.series[0].axes.lower(), tiff.asarray()

    return run


@pytest.fixture
def order(read):
    """Returns the value that each frame was saved with."""
    return lambda *arguments, **options: list(read(*arguments, **options)[1][..., 0, 0].flat)


def test_real_series(read, data):
    folder = data / "microscopy" / "em_series"
    axes, voxels = read(folder)
    assert axes == "zyx"
    np.testing.assert_array_equal(voxels, [tifffile.imread(f) for f in sorted(folder.iterdir())])


@pytest.mark.parametrize(
    "inputs",
    [["in"], ["in/"], ["in/*"], ["i?/[fF]*"], ["in/f10.tif", "in/f0*", "in/F11*", "*/f9*"]],
)
def test_natural_order_without_junk(order, tmp_path, inputs):
    for value, name in enumerate(["f008.tif", "f9.tif", "f10.tif", "F11.TIF"]):
        save(f"in/{name}", value)
    for name in ["Thumbs.db", "._f9.tif", ".DS_Store", "notes.txt"]:
        (tmp_path / "in" / name).write_text("junk")
    (tmp_path / "in" / "f12.tif").mkdir()
    save("in/f12.tif/f13.tif", 9)
    save("in/.voxmill-1-2.partial", 9)
    os.mkfifo("in/fifo")
    assert order(*inputs) == [0, 1, 2, 3]


def test_content_decides_where_no_extension_does(order, tmp_path):
    for value in range(3):
        save(f"in/scan.{value:03}", value)
    (tmp_path / "in" / "scan.log").write_text("junk")
    assert order("in") == [0, 1, 2]


def test_a_backup_copy_is_left_out_with_a_warning(order):
    for value, name in enumerate(["0.tif", "1.tif", "1.tif.bak"]):
        save(f"in/{name}", value)
    assert order("in", warning="1.tif.bak: left out") == [0, 1]


@pytest.mark.parametrize("others", [["1.png", "2.png"], ["a.npy"]])
def test_a_folder_without_a_main_format_is_refused(voxmill, others):
    save("in/stack.tif", 0)
    for name in others:
        voxmill("run", "in/stack.tif", "-o", f"in/{name}")
    assert "'*.tif'" in voxmill.error("info", "in", status=2)


@pytest.mark.parametrize("name", ["a[1].tif", "*.tif", "@a.tif"])
def test_a_literal_name_wins(order, name):
    save("a1.tif", 1)
    with open(name, "wb") as file:
        save(file, 2)
    assert order(name) == [2]


@pytest.mark.parametrize(
    ("numbers", "warning"),
    [([1, 2, 5, 6, 8], "after in/s3_2.tif: 3 files"), ([0, 10, 20], None), ([1, 3], "1 file")],
)
def test_gaps(order, numbers, warning):
    for number in numbers:
        save(f"in/s3_{number}.tif", number)
    assert order("in", warning=warning) == numbers


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("c.tif\nä b.tif\nsub/a.tif", "utf-8"),
        ('"{folder}/c.tif"\r\n\r\n"{folder}/ä b.tif"\r\n"sub\\a.tif"\r\n', "utf-16"),
        ("# frames\r  in/c.tif\t\r'ä b.tif'\u00a0\rsub/*.tif\r", "utf-8-sig"),
    ],
)
def test_lists(order, tmp_path, text, encoding):
    os.mkdir("in/sub")
    for value, name in enumerate(["in/c.tif", "in/ä b.tif", "in/sub/a.tif", "c.tif"]):
        save(name, value)
    (tmp_path / "in/list.txt").write_bytes(text.format(folder=tmp_path / "in").encode(encoding))
    assert order("@in/list.txt") == [0, 1, 2]


def test_a_list_of_one_file(read, tmp_path):
    voxels = save("a.tif", 0, (2, 5, 7), "tyx")
    (tmp_path / "list.txt").write_text("a.tif\n")
    axes, got = read("@list.txt")
    assert axes == "tyx"
    np.testing.assert_array_equal(got, voxels)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("missing.tif", None, "missing.tif: cannot open"),
        ("in", None, "in: no image files"),
        ("in/*.tif", None, "no file matches"),
        ("@missing.txt", None, "missing.txt: cannot open"),
        ("@list.txt", "\n\n", "list is empty"),
        ("@list.txt", "\nmissing.tif\n", "list.txt: line 2: no such file, 'missing.tif'"),
        ("list.lst", "a.tif", "not an image format"),
        ("list.txt", "a.tif", "put @ before"),
        ("a.tif", "", "a.tif: the file is empty"),
        ("a.tif", "<html>", "a.tif: not a TIFF file"),
    ],
)
def test_unusable_inputs(voxmill, tmp_path, name, content, words):
    if content is not None:
        (tmp_path / name.lstrip("@")).write_text(content)
    assert words in voxmill.error("run", name, "-o", "out.tif", status=1)


def test_a_pipe_is_refused_rather_than_awaited(voxmill):
    os.mkfifo("a.tif")
    assert "not a regular file" in voxmill.error("info", "a.tif", status=1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda name: save(name, 0, (5, 8)),
        lambda name: save(name, 0, (2, 5, 7)),
        lambda name: save(name, 0, dtype="uint8"),
        lambda name: os.truncate(name, os.path.getsize(name) - 1),
        lambda name: os.truncate(name, 0),
        lambda name: (os.remove(name), os.symlink("moved.tif", name)),
    ],
)
def test_the_odd_file_is_named(voxmill, spoil):
    for value in range(4):
        save(f"in/{value}.tif", value)
    spoil("in/2.tif")
    assert voxmill.error("info", "in", status=1).startswith("voxmill: in/2.tif: ")


@pytest.mark.parametrize(
    ("axes", "shape", "join", "joined"),
    [
        ("cyx", (2, 5, 7), None, "zcyx"),
        ("zyx", (2, 5, 7), None, "tzyx"),
        ("yx", (5, 7), "t", "tyx"),
        ("yx", (5, 7), "c", "cyx"),
        ("tyx", (2, 5, 7), "p", "ptyx"),
    ],
)
def test_joining_along_a_new_axis(read, axes, shape, join, joined):
    parts = [save(f"in/{i}.tif", 100 * i, shape, axes) for i in range(3)]
    got_axes, voxels = read("in", *(["--join", join] if join else []))
    assert got_axes == joined
    np.testing.assert_array_equal(voxels, parts)


@pytest.mark.parametrize("join", "zx")
def test_joining_along_an_existing_axis(read, join):
    axis = "tzyx".index(join)
    parts = []
    for i, length in enumerate([3, 1, 2]):
        shape = [2, 2, 5, 7]
        shape[axis] = length
        parts.append(save(f"in/{i}.tif", 1000 * i, shape, "tzyx"))
    axes, voxels = read("in", "--join", join)
    assert axes == "tzyx"
    np.testing.assert_array_equal(voxels, np.concatenate(parts, axis))


@pytest.mark.parametrize(
    ("axes", "lengths", "status", "words"),
    [("zyx", (2, 3), 1, "--join z"), ("tyx", (2, 2), 2, "--join t")],
)
def test_stacks_never_merge_unasked(voxmill, axes, lengths, status, words):
    for i, length in enumerate(lengths):
        save(f"in/{i}.tif", i, (length, 5, 7), axes)
    assert words in voxmill.error("info", "in", status=status)


def test_files_of_differing_voxel_sizes_give_a_series_without_one(voxmill, read):
    for i in range(3):
        frame = np.zeros((5, 7), "uint8")
        tifffile.imwrite(f"in/{i}.tif", frame, imagej=True, resolution=(2 + i, 2 + i))
    read("in", warning="in/1.tif: has another voxel size")
    assert not voxmill.json("info", "out.tif")["spacing"]


def save_marked(name, orientation):
    tags = [(274, "H", 1, orientation, True)]
    tifffile.imwrite(name, np.zeros((5, 7), "uint8"), photometric="miniswhite", extratags=tags)


@pytest.mark.parametrize(
    ("words", "orientation"),
    [([], 4), (["project max"], 4), (["--axes", "zxy"], 1), (["project max axis=y"], 1)],
)
def test_a_series_keeps_its_display_marks(voxmill, words, orientation):
    for i in range(2):
        save_marked(f"in/{i}.tif", 4)
    voxmill("run", "in", "-o", "out.tif", *words)
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE
        assert tiff.pages[0].tags.valueof("Orientation", 1) == orientation


def test_files_that_are_shown_differently_are_joined_only_if_asked(voxmill, read):
    for i in range(2):
        save_marked(f"in/{i}.tif", 1 + 3 * i)
    assert "in/1.tif: is marked" in voxmill.error("info", "in", status=1)
    read("in", "--join", "z", warning="without such marks")


def test_one_voxel_size_in_two_units(voxmill):
    for i, (size, unit) in enumerate([(0.5, "um"), (500, "nm")]):
        calibrated_stack(f"in/{i}.h5", np.zeros((5, 7), "uint8"), "yx", [size, size], unit)
    assert not voxmill("info", "in").stderr
    assert voxmill.json("info", "in")["spacing"] == {"y": 0.5, "x": 0.5}


def test_more_files_than_may_be_open(voxmill, order):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    options = ["--devices", "cpu", "--threads", "4"]
    voxels = save("stack.tif", 0, (600, 5, 7))
    voxmill("run", "stack.tif", "-o", "in/{z}.tif", *options, preexec_fn=limit)
    assert order("in", *options, preexec_fn=limit) == list(voxels[:, 0, 0])


def save_frames(names):
    """Saves each frame with its place among the names."""
    paths = [f"in/{name}" if ".tif" in name.lower() else f"in/{name}.tif" for name in names]
    for place, path in enumerate(paths):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        save(path, place)
    return paths


@pytest.mark.parametrize(
    "names",
    [
        "tilt_-4|tilt_-2|tilt_0|tilt_2|tilt_4",
        "tilt-10|tilt-5|tilt0|tilt+5|tilt10",
        "tilt--2|tilt--1|tilt-0|tilt-1",
        "B=-3|B=-2|B=-1",
        "-3|-2|-1",
        "z\u22122|z\u22121|z0",
        "img-8|img-9|img-10",
        "p_0deg|p_0.25deg|p_0.5deg|p_1deg|p_10deg",
        "p_-1.5|p_-1.25|p_-0.5|p_0.0|p_0.5",
        "p_0.25|p_0.5|p_1.0|p_2.0",
        "p_0.12|p_0.16|p_0.2|p_0.24",
        "p_0.05|p_0.1|p_0.12",
        "p_0.8|p_0.9|p_1.0|p_1.1",
        "p_0.10|p_0.90|p_1.00",
        "p_0|p_0,25|p_0,5|p_1",
        "B0T|B0p25T|B0p5T|B1T",
        "f1p8|f1p9|f1p10",
        "run007.9|run007.10|run007.11",
        "d_5e-05|d_0.0001|d_2E-3|d_1|d_5e3|d_1e4",
        "s1e1|s1e2|s1e3",
        "v1.2.9|v1.2.10|v1.2.11",
        "img|img-1|img-2",
        "img|img (2)|img (3)",
        "s3_raw|s3_1_raw|s3_2_raw",
        "f_9.tif|F_10.TIFF|f_011.tif",
        "f_1_-3.0|f_2_0.0|f_3_3.0",
        "-3deg_1|0deg_2|3deg_3",
        "f1_0mT|f2_5mT|f3_9mT|f4_5mT|f5_0mT|f6_-5mT",
        "f1_103059|f2_103059|f3_103100",
        "2023-12-31_23-59-58|2024-01-01_00-00-03|2024-01-01_00-01-01",
        "2024.01.30|2024.01.31|2024.02.01",
        "05-01-2024 23.30.00|06-01-2024 00.00.00|06-01-2024 00.30.00",
        "20240105T235930_870|20240106T000000_120|20240106T000030_005",
        "f_20240304_235958|f_20240304_235959|f_20240305_000000|f_20240305_000001",
        "f_20240304_2358|f_20240304_2359|f_20240305_0000|f_20240305_0001",
        "V_2024y03m04d_16h00m|V_2024y03m04d_22h30m|V_2024y03m05d_06h00m",
        "e_00d00h00m|e_00d20h00m|e_01d16h00m",
        "t_0h20m|t_0h40m|t_1h00m|t_10h20m",
        "t_000_0m30s|t_001_1m00s|t_002_1m30s",
        "f_0_2024-03-05_9-30-00|f_1_2024-03-05_9-50-00|f_2_2024-03-05_10-10-00",
        "f_2024-03-04 at 16.00.00|f_2024-03-04 at 23.00.00|f_2024-03-05 at 06.00.00",
        "f_2024-03-04__16-00-00|f_2024-03-04__23-00-00|f_2024-03-05__06-00-00",
        "f_000_23-20-00|f_001_23-50-00|f_002_00-20-00",
        "x_-.5|x_0|x_.25|x_.5|x_.75|x_1",
        "x_.1|x_.15|x_.2",
        "10h58m59.5s|10h59m00.0s|10h59m00.5s",
        "10-59-58|10-59-59|11-00-00|11-00-01",
        "1704450659123456788|1704450659123456789|1704450659123456800",
        "t9/img|t10/img|t11/img",
        "0/f_8|0/f_9|1/f_10|1/f_11",
    ],
)
def test_names_are_in_numerical_order(order, names):
    paths = save_frames(names.split("|"))
    expected = list(range(len(paths)))
    assert order("in/*/*" if "/" in names else "in") == expected
    assert order(*sorted(paths)) == expected


@pytest.mark.parametrize("names", ["v1.9|v1.10", "v1.8|v1.9|v1.11", "v1|v1.1|v1.2|v1.10"])
def test_two_possible_orders_are_refused(voxmill, order, tmp_path, names):
    paths = save_frames(names.split("|"))
    for inputs in ["in"], paths:
        assert "@list.txt" in voxmill.error("info", *inputs, status=2)
    (tmp_path / "list.txt").write_text("\n".join(paths))
    assert order("@list.txt") == list(range(len(paths)))


@pytest.mark.parametrize(
    "groups",
    [
        ["proj_0|proj_1|proj_2", "dark_0|dark_1", "flat_0|flat_1"],
        ["z0_DAPI|z1_DAPI", "z0_GFP|z1_GFP"],
        ["rod_9|rod_10|rod_11", "rod_180deg"],
        ["f_01|f_02|f_03", "f_dark_01|f_dark_02"],
        ["0|1|2", "max"],
        ["scan_0|scan_1", "scan"],
        ["a[1]_0|a[1]_1", "b"],
        ["t0_z0|t0_z1|t0_z2", "t1_z0|t1_z1|t1_z2"],
        ["z0_488|z1_488|z2_488", "z0_561|z1_561|z2_561"],
        ["01_01|01_02|01_03", "02_01|02_02|02_03"],
        ["20240105_001|20240105_002", "20240106_001|20240106_002"],
        ["t0/z0|t0/z1", "t1/z0|t1/z1"],
    ],
)
def test_several_series_are_refused_with_a_pattern_for_each(voxmill, order, tmp_path, groups):
    groups = [group.split("|") for group in groups]
    names = [name for group in groups for name in group]
    paths = save_frames(names)
    source = "in/*/*" if "/" in names[0] else "in"
    patterns = re.findall(r"'([^']+)' \(", voxmill.error("info", source, status=2))
    offered = [[names[place] for place in order(f"in/{pattern}")] for pattern in patterns]
    assert sorted(offered) == sorted(groups)
    (tmp_path / "list.txt").write_text(source)
    for inputs in [source, "--join", "z"], paths, ["@list.txt"]:
        assert voxmill.json("info", *inputs)["shape"][0] == len(names)


@pytest.mark.parametrize(
    "names",
    [
        "c1.1|c1.2|c2.1|c2.2",
        "f1_488nm|f2_561nm|f3_488nm|f4_561nm",
        "f1_0.0|f2_3.0|f3_-3.0|f4_6.0",
        "a1_b3|a2_b2|a3_b1",
        "31-01-2024|01-02-2024|02-02-2024",
        "f_1|f_01|f_2",
        "f_1.tif|f_1.tiff|f_2.tif",
    ],
)
def test_numbers_that_give_no_one_order_are_refused(voxmill, names):
    save_frames(names.split("|"))
    assert "in a list" in voxmill.error("info", "in", status=2)


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ("s1_ch00|s1_ch01", "cyx"),
        ("C1-a|C2-a", "cyx"),
        ("ch1_0|ch1_1", "zyx"),
        ("arch1|arch2", "zyx"),
    ],
)
def test_numbered_channels_are_joined_along_c(voxmill, names, axes):
    save_frames(names.split("|"))
    assert voxmill.json("info", "in")["axes"] == axes


def test_joined_groups_take_turns(order):
    save_frames(["z-1_DAPI", "z-1_GFP", "z0_DAPI", "z0_GFP", "z1_DAPI", "z1_GFP"])
    assert order("in", "--join", "z") == list(range(6))


def test_time_stamps_are_no_second_counter(order):
    for z, stamp in enumerate(["10-58", "10-59", "11-00", "11-58"]):
        save(f"in/f{z}_{stamp}.tif", z)
    assert order("in") == list(range(4))


def test_more_stacks_than_stay_open_are_read_across(voxmill):
    stacks = np.stack([save(f"in/{t}.tif", t, (6, 40, 50), "zyx") for t in range(70)])
    voxmill("run", "in", "-o", "out.tif", "--memory", "256K", "project median axis=t")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), np.median(stacks, axis=0))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_accents_in_lists_and_pipeline_files_as_windows_saves_them(voxmill, tmp_path, encoding):
    voxels = np.arange(12, dtype="uint16").reshape(3, 4)
    tifffile.imwrite(tmp_path / "prépa €.tif", voxels)
    (tmp_path / "list.txt").write_text('"prépa €.tif"\n', encoding, newline="\r\n")
    (tmp_path / "steps.txt").write_text('# µ\nadd "prépa €.tif"\n', encoding, newline="\r\n")
    voxmill("run", "@list.txt", "-o", "out.npy", "--pipeline", "steps.txt", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), 2 * voxels)


def test_reading_options_travel_in_names(voxmill, order, tmp_path):
    for value in range(2):
        save(f"in/{value}.tif", value)
    (tmp_path / "list.txt").write_text("in/1.tif\nin/0.tif::missing=refuse\n")
    assert order("in", "--missing", "fill") == order("in::missing=fill") == [0, 1]
    assert order("@list.txt::missing=fill") == [1, 0]
    assert "refuse" in voxmill.error("info", "in::missing=zeros", status=2)
    assert "refuse or fill" in voxmill.error("info", "in", "--missing", "zeros", status=2)
    np.save("a.npy", np.zeros((4, 3, 5), "u2"))
    for words in ["a.npy", "--pages", "t=4"], ["a.npy::missing=fill::pages=t=4"]:
        assert "only a TIFF has pages" in voxmill.error("info", *words, status=2)
