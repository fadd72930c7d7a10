"""The command line: words, help, messages, exit status, reports, signals and the progress bar."""

import fcntl
import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import tifffile

from command_helpers import (
    SLOW_JOB,
    file_size_limit,
    gapped_series,
    interrupt,
    left_on_screen,
    names_in,
    on_terminal,
    random_stack,
    sparse_stack,
)

RUN = ("run", "in.tif", "-o", "out.tif")


@pytest.fixture(autouse=True)
def stack(tmp_path, monkeypatch):
    """Each test starts in a folder that holds in.tif alone."""
    monkeypatch.chdir(tmp_path)
    return random_stack(tmp_path / "in.tif")


def assert_written(expected, name="out.tif"):
    np.testing.assert_array_equal(tifffile.imread(name), expected)


def test_version(voxmill):
    assert re.fullmatch(r"voxmill \d+\.\d+\.\d+\n", voxmill("--version").stdout)


@pytest.mark.parametrize("command", ["run", "batch", "info", "devices", "steps"])
def test_help(voxmill, command):
    overview, text = voxmill("--help").stdout, voxmill(command, "--help").stdout
    assert f"voxmill {command} " in overview
    assert text.startswith(f"Usage: voxmill {command} ")
    assert voxmill("help", command).stdout == voxmill("-h", command).stdout == text
    assert ("--memory" in text) == (command in ("run", "batch"))


@pytest.mark.parametrize(
    "line",
    [
        "run in.tif -o out.tif --devices cpu --threads 1 add -5 ! multiply -.5",
        "--devices=cpu run --threads=1e0 in.tif --output=out.tif add -5 ! multiply -.5",
        "run in.tif -o out.tif add --quiet -5 ! --memory 1.5GiB multiply -.5 --device-memory 1G",
        "run in.tif -q -o out.tif --devices cuda:99 --devices cpu -- add -5 ! multiply -.5",
    ],
)
def test_options_stand_anywhere_and_negative_numbers_are_values(voxmill, stack, line):
    result = voxmill(*line.split())
    assert result.stdout == result.stderr == ""
    assert_written((stack - 5.0) * -0.5)


def test_double_dash_ends_the_options(voxmill, stack):
    operand = random_stack(Path("--quiet.tif"), seed=1)
    voxmill(*RUN, "--", "add", "--quiet.tif")
    assert_written(stack + operand)
    assert json.loads(voxmill("info", "--json", "--", "--quiet.tif").stdout)["axes"] == "zyx"


def test_a_lone_word_is_split_but_others_may_hold_spaces(voxmill, stack):
    operand = random_stack(Path("two words.tif"), seed=1)
    voxmill(*RUN, "add 'two words.tif' ! project max")
    assert_written((stack + operand).max(axis=0))
    voxmill(*RUN, "--overwrite", "add", "two words.tif")
    assert_written(stack + operand)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_pipeline_file(voxmill, stack, newline, encoding):
    text = "# Brighten, then flatten\nadd 2\n\nproject max  # along z\n"
    Path("steps.txt").write_text(text, encoding, newline=newline)
    voxmill(*RUN, "--pipeline", "steps.txt")
    assert_written(stack.max(axis=0) + 2)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", "no command"),
        ("rnu", "did you mean 'run'"),
        ("device", "did you mean 'devices'"),
        ("transmogrify", "choose run, batch"),
        ("run", "no output"),
        ("run absent.tif", "no output"),
        ("run -o out.tif absent.tif", "no input before -o"),
        ("run absent.tif gaussian 2 -o out.tif", "put the pipeline after -o"),
        ("run absent.tif -o", "-o needs a value"),
        ("run absent.tif -o --overwrite", "-o needs a value"),
        ("run absent.tif -o a.tif -o b.tif", "twice"),
        ("run absent.tif -o out.tif --memroy 1G", "did you mean '--memory'"),
        ("run absent.tif -o out.tif --device=cpu", "did you mean '--devices'"),
        ("run absent.tif -o out.tif -overwrite", "did you mean '--overwrite'"),
        ("run absent.tif -o out.tif --frobnicate", "unknown option '--frobnicate'"),
        ("run absent.tif -o out.tif --overwrite=no", "takes no value"),
        ("run absent.tif -o out.tif --memory=", "needs a value"),
        ("run absent.tif -o out.tif --memory lots", "--memory: 'lots'"),
        ("run absent.tif -o out.tif --device-memory -1G", "--device-memory: '-1G'"),
        ("run absent.tif -o out.tif --threads 0", "--threads 0"),
        ("run absent.tif -o out.tif --threads 1.5", "--threads 1.5"),
        ("run absent.tif -o out.tif --threads nan", "--threads nan"),
        ("run absent.tif -o out.tif --devices abacus", "abacus"),
        ("run absent.tif -o out.tif --compress rar", "rar"),
        ("run absent.tif -o out.tif --axes zzx", "--axes zzx"),
        ("run absent.tif -o out.tif --join zt", "--join zt"),
        ("run absent.tif -o out.tif --json", "does not take --json"),
        ("run absent.tif -o out.tif --pipeline p.txt add 1", "give one"),
        ("run absent.tif -o out.doc", "out.doc"),
        ("run absent.tif -o out.tif --devices cuda:99 gausian 2", "did you mean 'gaussian'"),
        ("run in.tif -o out.tif project max ! project max", "project"),
        ("info", "no input"),
        ("info in.tif --axes yx", "axes"),
        ("devices cpu", "no argument"),
        ("steps gausian", "did you mean 'gaussian'"),
        ("steps add bin", "one name"),
        ("steps --json --markdown", "choose one"),
    ],
)
def test_wrong_command_line(voxmill, tmp_path, line, expected):
    assert expected in voxmill.error(*line.split(), status=2)
    assert names_in(tmp_path) == ["in.tif"]


@pytest.mark.parametrize("name", ["absent.tif", "two\nlines.tif", "x" * 5000])
def test_missing_input_is_one_line(voxmill, name):
    assert name[:3] in voxmill.error("run", name, "-o", "out.tif", status=1)
    assert name[:3] in voxmill.error("info", name, status=1)


def test_word_with_a_line_break_is_one_line(voxmill):
    assert "unknown option" in voxmill.error("--two\nlines", status=2)


def test_existing_output_needs_overwrite(voxmill, stack):
    Path("out.tif").write_text("older")
    assert "--overwrite" in voxmill.error(*RUN, status=1)
    assert Path("out.tif").read_text() == "older"
    voxmill(*RUN, "--overwrite")
    assert_written(stack)


def test_input_is_never_the_output(voxmill, stack):
    result = voxmill("run", "in.tif", "-o", "./in.tif", "--overwrite", "add 1", status=None)
    assert result.returncode in (1, 2)
    assert "input" in result.stderr
    assert_written(stack, "in.tif")


def test_compress(voxmill, stack):
    voxmill(*RUN, "--compress", "deflate:6")
    with tifffile.TiffFile("out.tif") as written:
        assert "DEFLATE" in written.pages[0].compression.name
    assert_written(stack)


def test_axes_and_join(voxmill, stack):
    later = random_stack(Path("later.tif"), seed=1)
    assert voxmill.json("info", "in.tif", "--axes", "tyx")["axes"] == "tyx"
    assert voxmill.json("info", "in.tif", "later.tif")["axes"] == "tzyx"
    voxmill("run", "in.tif", "later.tif", "-o", "out.tif", "--join", "z", "--axes", "tyx")
    assert voxmill.json("info", "out.tif")["axes"] == "tyx"
    assert_written(np.concatenate([stack, later]))


def test_explain_writes_nothing(voxmill, tmp_path):
    words = ("run", "in.tif", "-o", "new/out.tif", "--report", "new/report.json", "--explain")
    plan = voxmill(*words, "--devices", "cpu", "gaussian", "1").stdout
    for word in ("pass", "tile", "memory", "halo", "cpu"):
        assert word in plan.lower()
    assert names_in(tmp_path) == ["in.tif"]


def test_info(voxmill, stack):
    metadata = {"axes": "ZYX", "spacing": 0.4, "unit": "um"}
    tifffile.imwrite("in.tif", stack, imagej=True, resolution=(8, 4), metadata=metadata)
    assert voxmill.json("info", "in.tif") == {
        "format": "tiff",
        "shape": [5, 24, 31],
        "axes": "zyx",
        "dtype": "uint16",
        "spacing": {"z": 0.4, "y": 0.25, "x": 0.125},
        "unit": "um",
    }
    text = voxmill("info", "in.tif").stdout
    for expected in ("tiff", "5 x 24 x 31", "zyx", "uint16", "z 0.4 um, y 0.25 um, x 0.125 um"):
        assert expected in text


def test_info_without_calibration(voxmill):
    info = voxmill.json("info", "in.tif")
    assert info["spacing"] == {}
    assert info["unit"] is None


def test_devices(voxmill):
    devices, text = voxmill.json("devices"), voxmill("devices").stdout
    assert {device["backend"] for device in devices} == {"cpu", "cuda", "opencl"}
    assert [line.split()[0] for line in text.splitlines()] == [device["id"] for device in devices]
    for device in devices:
        assert device["name"] if device["available"] else device["note"] in text


def test_steps(voxmill):
    steps, listing = voxmill.json("steps"), voxmill("steps").stdout
    assert {"gaussian", "subtract-background", "project"} <= {step["name"] for step in steps}
    for step in steps:
        assert re.search(rf"^{step['name']} ", listing, re.MULTILINE)
        assert voxmill.json("steps", step["name"].upper().replace("-", "_")) == step
        text = voxmill("steps", step["name"]).stdout
        assert step["example"] in text
        for parameter in step["parameters"]:
            assert f"  {parameter['name']}: " in text


@pytest.mark.parametrize("line", ["--version", "steps --markdown", "info in.tif --json"])
def test_failed_write_to_stdout(voxmill, line):
    with open("listing.txt", "w") as listing:
        options = {"stdout": listing, "preexec_fn": file_size_limit(4)}
        assert "standard output" in voxmill.error(*line.split(), status=1, **options)


def test_report(voxmill, device):
    voxmill(*RUN, "--devices", device, "--report", "new/folder/report.json", "add 1")
    report = json.loads(Path("new/folder/report.json").read_text())
    assert list(report) == ["seconds", "passes", "skipped", "devices", "warnings", "found"]
    assert report["seconds"] > 0
    assert report["passes"] == 1
    assert report["warnings"] == []
    assert all(worker["name"].startswith(device) for worker in report["devices"])
    assert sum(worker["tiles"] for worker in report["devices"]) >= 1
    assert 0 < max(worker["compute_seconds"] for worker in report["devices"]) < report["seconds"]


def test_warnings_reach_stderr_and_the_report_under_any_file_name(voxmill):
    folder = os.fsdecode(b'caf\xe9 "\xc2\xb5"')
    frames = gapped_series(Path(folder))
    result = voxmill("run", folder, "-o", "out.tif", "--report", "report.json")
    assert_written(frames)
    (warning,) = json.loads(Path("report.json").read_text("utf-8"))["warnings"]
    assert 'caf\ufffd "µ"' in warning
    assert result.stderr.replace("\udce9", "\ufffd") == f"voxmill: warning: {warning}\n"
    assert voxmill("info", folder).stderr == result.stderr


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("in.tif -o out.tif --report in.tif", 2),
        ("in.tif -o out.tif --report link.json", 2),
        (". -o out.tif --report in.tif", 2),
        ("@list.txt -o out.tif --report list.txt", 2),
        ("in.tif -o out.tif --pipeline steps.txt --report steps.txt", 2),
        ("in.tif -o new/out.tif --report new/../new/./out.tif", 2),
        ("in.tif -o f_{z:02d}.tif --report f_03.tif", 2),
        ("in.tif -o out.tif --report .", 1),
        ("in.tif -o out.tif --report list.txt/report.json", 1),
    ],
)
def test_report_is_refused_before_the_job(voxmill, tmp_path, line, status):
    Path("list.txt").write_text("in.tif\n")
    Path("steps.txt").write_text("add 1\n")
    Path("link.json").symlink_to("in.tif")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "report" in voxmill.error("run", "--overwrite", *line.split(), status=status)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM], ids=lambda sent: sent.name)
def test_signal_leaves_nothing_and_the_older_output(voxmill, device, tmp_path, sent):
    sparse_stack(tmp_path / "in.tif")
    Path("out.tif").write_text("older")
    words = voxmill.words(*RUN, "--overwrite", "--report=r.json", "--devices", device, *SLOW_JOB)
    assert interrupt(words, tmp_path, sent, files=3) == (130, "voxmill: interrupted\n")
    assert names_in(tmp_path) == ["in.tif", "out.tif"]
    assert Path("out.tif").read_text() == "older"


def test_progress_bar_shows_on_a_terminal_and_is_erased(voxmill):
    status, written = on_terminal(voxmill.words(*RUN, "gaussian 1"))
    assert status == 0
    assert re.search(r"100% \[#+\] [\d.]+ \w*B/s, 0:00 left", written)
    assert left_on_screen(written) == []


def test_progress_bar_fits_a_narrow_terminal(voxmill):
    _, written = on_terminal(voxmill.words(*RUN), columns=20)
    assert "100%" in written
    assert max(map(len, written.split("\r"))) < 20


def test_quiet_drops_the_bar_but_not_warnings(voxmill):
    gapped_series(Path("frames"))
    words = voxmill.words("run", "frames", "-o", "out.tif", "--overwrite")
    loud, quiet = on_terminal(words)[1], on_terminal([*words, "--quiet"])[1]
    assert "%" in loud
    assert "%" not in quiet
    assert quiet.startswith("voxmill: warning: ")
    assert left_on_screen(loud) == left_on_screen(quiet)


def test_a_killed_job_leaves_a_visible_file_that_the_next_removes(voxmill, tmp_path):
    sparse_stack(tmp_path / "in.tif")
    interrupt(voxmill.words(*RUN, "--devices", "cpu", *SLOW_JOB), tmp_path, signal.SIGKILL, files=2)
    assert names_in(tmp_path) == ["in.tif", "out.tif.voxmill-partial"]
    voxmill(*RUN, "crop z=0")
    assert names_in(tmp_path) == ["in.tif", "out.tif"]


def test_the_partial_file_of_a_running_job_is_left_alone(voxmill, stack):
    with open("out.tif.voxmill-partial", "w") as theirs:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        voxmill(*RUN)
        assert os.path.samestat(os.fstat(theirs.fileno()), os.stat(theirs.name))
    assert_written(stack)


def test_explain_notices_an_existing_output(voxmill):
    Path("out.tif").write_text("older")
    assert "needs --overwrite" in voxmill(*RUN, "--explain").stdout


def test_renamed_axes_get_the_spacing_that_the_file_states(voxmill, stack):
    tifffile.imwrite("in.tif", stack, imagej=True, metadata={"spacing": 2, "finterval": 3})
    assert "--axes" in voxmill.error(*RUN, "project max", status=2)
    assert voxmill.json("info", "in.tif", "--axes", "zyx")["spacing"]["z"] == 2
    assert voxmill.json("info", "in.tif", "--axes", "tyx")["spacing"]["t"] == 3


def test_an_operand_is_renamed_with_the_input(voxmill):
    cube = np.arange(3 * 3 * 4 * 5, dtype=np.uint16).reshape(3, 3, 4, 5)
    tifffile.imwrite("in.tif", cube, imagej=True, metadata={"axes": "ZCYX"})
    voxmill(*RUN, "--axes", "czyx", "subtract in.tif")
    assert_written(np.zeros_like(cube))


def test_a_partial_file_that_is_an_input_stays(voxmill, stack):
    os.rename("in.tif", "out.tif.voxmill-partial")
    assert "unfinished" in voxmill.error("run", "out.tif.voxmill-partial", "-o", "a.tif", status=1)
    os.symlink("out.tif.voxmill-partial", "in.tif")
    assert "rename" in voxmill.error("run", "in.tif", "-o", "out.tif", status=1)
    assert_written(stack, "out.tif.voxmill-partial")
