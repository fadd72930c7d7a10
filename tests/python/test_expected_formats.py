"""Each real file of formats/expected.tsv gives what an independent reader found in it."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

TABLE = Path(os.environ.get("VOXMILL_DATA") or ROOT.parent / "shared/data", "formats/expected.tsv")
# Decoders of lossy formats differ.
TOLERANCES = {"jpeg": 1e-3, "movie": 2e-2}
METRES = {"m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "": 1}


def rows():
    if not TABLE.exists():
        return [pytest.param(None, id="absent")]
    with TABLE.open(encoding="utf-8") as file:
        table = csv.DictReader(file, delimiter="\t", restval="")
        return [pytest.param(row, id=row["path"]) for row in table]


@pytest.mark.parametrize("row", rows())
def test_a_real_file(voxmill, data, tmp_path, row):
    name = f"{data}/formats/{row['path']}"
    info = voxmill.json("info", name)
    # The order of the axes is ours to choose.
    lengths = {a: n for a, n in zip(info["axes"], info["shape"], strict=True) if n > 1}
    assert lengths == dict(zip(row["axes"], map(int, row["shape"].split("x")), strict=True))

    said = voxmill("run", name, "-o", tmp_path / "all.npy", "--devices", "cpu").stderr
    assert "are read as p" in said if "p" in row["axes"] else not said
    total = np.load(tmp_path / "all.npy").sum(dtype="float64")
    tolerance = TOLERANCES.get(row["path"].split("/")[0], 1e-12)
    assert total == pytest.approx(float(row["sum"]), rel=tolerance)

    unit = info["unit"] or ""
    assert bool(unit) == bool(row["unit"])
    found = {
        a: size * METRES[unit] for a, size in info["spacing"].items() if a != "t" and a in lengths
    }
    sizes = (pair.split("=") for pair in row["voxel size"].split())
    assert found == pytest.approx({a: float(s) * METRES[row["unit"]] for a, s in sizes}, 1e-5, 0)

    if row["channels"]:
        assert info["channels"] == row["channels"].split("|")
    if row["echo times (ms)"]:
        voxmill("run", name, "-o", tmp_path / "all.nii", "--devices", "cpu")
        seconds = json.loads((tmp_path / "all.json").read_text())["EchoTime"]
        expected = [float(time) for time in row["echo times (ms)"].split(",")]
        assert list(np.atleast_1d(seconds) * 1000) == pytest.approx(expected)
