"""Fixtures for the tests that drive the voxmill command.

VOXMILL               the command to test (default: build/voxmill)
VOXMILL_DATA          the folder of real sample files (default: ../shared/data)
VOXMILL_TEST_DEVICES  comma-separated devices to test on (default: cpu, and opencl if present)
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NAMED_DEVICES = os.environ.get("VOXMILL_TEST_DEVICES")


class Command:
    """voxmill("run", a, "-o", b) runs the command and returns the completed process.

    It asserts that the exit status is `status` (0 by default; None accepts any). Other keywords
    go to subprocess.run.
    """

    def __init__(self, path):
        self.path = path

    def words(self, *arguments):
        return [str(self.path), *map(str, arguments)]

    def __call__(self, *arguments, status=0, **options):
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
            "errors": "surrogateescape",
            "timeout": 300,
        }
        result = subprocess.run(self.words(*arguments), check=False, **(defaults | options))
        assert status in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
        return result

    def error(self, *arguments, status, **options):
        """Runs a command that must fail with one line on stderr, and returns that line."""
        result = self(*arguments, status=status, **options)
        assert not result.stdout
        assert result.stderr.startswith("voxmill: ")
        assert result.stderr.endswith("\n")
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json", errors="strict").stdout)


@pytest.fixture(scope="session")
def voxmill():
    name = os.environ.get("VOXMILL") or str(ROOT / "build" / "voxmill")
    path = shutil.which(name)
    if path is None:
        pytest.fail(f"{name} is not a command: run make, or set VOXMILL")
    return Command(Path(path).absolute())


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("VOXMILL_DATA") or ROOT.parent / "shared" / "data")
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"no real sample files at {folder}: set VOXMILL_DATA")
    return folder.absolute()


@pytest.fixture(scope="session", params=(NAMED_DEVICES or "cpu,opencl").split(","))
def device(request, voxmill):
    """A value for --devices."""
    for found in voxmill.json("devices"):
        if request.param in (found["id"], found["backend"]):
            if found["available"]:
                return request.param
            reason = f"{request.param} is not available: {found['note']}"
            if not NAMED_DEVICES and os.environ.get("CI") != "true":
                pytest.skip(reason)
            pytest.fail(reason)
    pytest.fail(f"there is no device named {request.param}")


@pytest.fixture(scope="session")
def pocl(voxmill):
    """Skips the test unless opencl:0 is PoCL, whose builds can be made to fail."""
    for found in voxmill.json("devices"):
        if found["id"] == "opencl:0" and found["name"].startswith(("pthread", "cpu")):
            return
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("opencl:0 is not PoCL")
