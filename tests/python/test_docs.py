"""The manual agrees with the command."""

import re
import shlex
from pathlib import Path

import pytest

from command_helpers import random_stack

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_step_reference_is_current(voxmill):
    page = (ROOT / "docs" / "steps.md").read_text("utf-8")
    assert page == voxmill("steps", "--markdown").stdout, "run make docs"


def test_every_option_is_in_the_manual(voxmill):
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    commands = re.findall(r"^  voxmill (\w+) ", voxmill("--help").stdout, re.MULTILINE)
    helps = "".join(voxmill(*command, "--help").stdout for command in [(), *zip(commands)])
    option = r"(?<![\w-])--[a-z][a-z-]*"
    assert set(re.findall(option, page)) == set(re.findall(option, helps))


def test_step_examples_run(voxmill, tmp_path):
    (tmp_path / "dictionary.csv").write_text("1," * 31 + "1\n" + "2," * 31 + "1\n")
    (tmp_path / "keys.csv").write_text("1\n2\n" * 16)
    (tmp_path / "log.csv").write_text("field\n" + "-1\n1\n" * 16)
    (tmp_path / "echoes.txt").write_text("".join(f"{n}\n" for n in range(1, 33)))
    random_stack(tmp_path / "in.tif", (32, 256, 256))
    calibrated = ("--spacing", "1,1,1mm")
    voxmill("run", "in.tif", "-o", "scan.nii", *calibrated, "bin 2", cwd=tmp_path)
    options = {"bleach": ("--axes", "tyx"), "resample": calibrated}
    for step in voxmill.json("steps"):
        frames = (32,) if step["name"] == "watershed" else ()
        for word in shlex.split(step["example"]):
            if word.endswith(".tif"):
                random_stack(tmp_path / word.split("=")[-1], (*frames, 256, 256), seed=1)
        tables = ("histogram", "stats", "find-center", "measure", "hysteresis")
        suffix = "json" if step["name"] in tables else "tif"
        output = tmp_path / f"{step['name']}-result.{suffix}"
        words = ("--devices", "cpu", *options.get(step["name"], ()), step["example"])
        voxmill("run", "in.tif", "-o", output, *words, cwd=tmp_path)
        assert step["name"] in step["example"]
        assert output.exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[^):]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
