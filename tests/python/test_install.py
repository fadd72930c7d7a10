"""What `cmake --install` gives, and the examples that use it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from command_helpers import random_stack

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def output_of(*words, **environment):
    words = [str(word) for word in words]
    return subprocess.check_output(words, text=True, env=os.environ | environment)


@pytest.fixture(scope="module")
def prefix(voxmill, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", voxmill.path.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.glob("lib*/**/libvoxmill.so")).parent


@pytest.fixture
def check_example(tmp_path):
    stack = random_stack(tmp_path / "stack.tif").astype(float)
    projection = (stack - ndimage.gaussian_filter(stack, (1, 5, 5))).max(0)

    def check(*words, **environment):
        printed = output_of(*words, tmp_path / "stack.tif", **environment)
        value, y, x = re.search(r"brightest: (\S+) at y=(\d+) x=(\d+)", printed).groups()
        assert (int(y), int(x)) == np.unravel_index(projection.argmax(), projection.shape)
        assert float(value) == pytest.approx(projection.max(), rel=1e-4)

    return check


@pytest.mark.parametrize("static", [False, True])
def test_c_example_through_pkg_config(lib, tmp_path, check_example, static):
    asked = ["pkg-config", "--cflags", "--libs", "voxmill"]
    flags = shlex.split(output_of(*asked, PKG_CONFIG_PATH=str(lib / "pkgconfig")))
    if static:
        flags = shlex.split(output_of(*asked, "--static", PKG_CONFIG_PATH=str(lib / "pkgconfig")))
        flags = [lib / "libvoxmill.a", *(flag for flag in flags if flag != "-lvoxmill")]
    output_of("cc", "-std=c11", EXAMPLES / "projection.c", *flags, "-o", tmp_path / "example")
    check_example(tmp_path / "example", **({} if static else {"LD_LIBRARY_PATH": str(lib)}))


def test_c_example_through_cmake(prefix, tmp_path, check_example):
    output_of("cmake", "-S", EXAMPLES, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    check_example(tmp_path / "build" / "projection")


def test_python_example(check_example):
    check_example(sys.executable, EXAMPLES / "projection.py")


def test_the_library_exports_the_header_and_nothing_else(prefix, lib):
    exported = output_of("nm", "-D", "--defined-only", "-j", lib / "libvoxmill.so").split()
    header = (prefix / "include" / "voxmill.h").read_text()
    assert sorted(exported) == sorted(re.findall(r"^VXM_API [^(]*?(vxm_\w+)\(", header, re.M))
    assert "[libvoxmill.so.0]" in output_of("readelf", "-d", lib / "libvoxmill.so")
    archived = output_of("nm", "-g", "--defined-only", lib / "libvoxmill.a")
    assert re.findall(r"^\w+ \w (?!vxm_)(\S+)$", archived, re.M) == []


def test_the_manual_page_has_every_step_and_option(voxmill, prefix):
    page = (prefix / "share/man/man1/voxmill.1").read_text().replace("\\&", "").replace("\\-", "-")
    steps = [step["name"] for step in voxmill.json("steps")]
    assert re.findall(r"^\.SS (.*)", page, re.M) == [*steps, "as", "from", "write"]
    assert set(re.findall(r"--[a-z-]+", voxmill("--help").stdout)) <= set(
        re.findall(r"--[a-z-]+", page)
    )


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("b", "batch"),
        ("info --j", "--join --json"),
        ("steps gau", "gaussian"),
        ("run gau", ""),
        ("run a.tif -o gau", ""),
        ("run a.tif --devices c", "cpu cuda"),
        ("run a.tif -o b.tif --memory 1G gau", "gaussian"),
        ("run a.tif -o b.tif gaussian 2 b", "border="),
        ("run a.tif -o b.tif gaussian 2 border=n", "nearest"),
        ("run *.tif -o b.tif gaussian 2 ! project me", "mean median"),
    ],
)
def test_completion(prefix, line, offers):
    script = 'source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _voxmill; echo "${COMPREPLY[*]}"'
    completion = prefix / "share/bash-completion/completions/voxmill"
    assert output_of("bash", "-c", script, completion, f"voxmill {line}").strip() == offers
