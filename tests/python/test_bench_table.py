"""The published tables and chart follow from the saved runs of the benchmark."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = """Before.
<!-- machine run.json -->
<!-- end -->
<!-- table run.json gpu/ -->
stale
<!-- end -->
Between.
<!-- table run.json gpu/cliff/ -->
<!-- end -->
"""
PUBLISHED = """Before.
<!-- machine run.json -->

Xeon, <A & B>; 16 threads. cupy 14.2.
`python bench/run.py gpu/`: 1 of 3 bars met.

<!-- end -->
<!-- table run.json gpu/ -->

| Row | Pipeline | Rate | Peer | Ratio | Bar | Goal | Way | Ceiling | Also |
| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |
| `won` | `median 3` | 40 Gvoxel/s | NPP: 10 | 4 | 2 | 6 | 50% | 25% | cuCIM: 5 |
| `lost` | `median 3` | 2.5 Gvoxel/s | CuPy & co: 10 | 0.25 | 1 **missed** |  |  |  |  |
| `broken` | `median 3` | **wrong** |  |  |  |  |  |  |  |

<!-- end -->
Between.
<!-- table run.json gpu/cliff/ -->

| Row | Pipeline | Rate | Peer | Ratio |
| --- | --- | --- | --- | --- |
| `odd` | `median 3` | 9 Gvoxel/s | uint16: 10 | 0.9 |

<!-- end -->
"""


def publish(*arguments):
    words = [sys.executable, "-B", ROOT / "bench" / "publish.py", *arguments]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode == 0) == (done.stderr == "")
    return done.stderr


def row(name, verdict, rate=None, peer=None, **others):
    named = {"name": name, "pipeline": "median 3", "verdict": verdict}
    if rate is None:
        return named
    figures = {"rate": rate, "unit": "Gvoxel/s", "peer": peer, "peer_rate": 10, "ratio": rate / 10}
    empty = dict.fromkeys(("bar", "goal", "way", "ceiling")) | {"details": {}}
    return named | figures | empty | others


@pytest.fixture
def docs(tmp_path):
    won = {"bar": 2, "goal": 6, "way": 0.5, "ceiling": 160, "details": {"cuCIM": 5}}
    run = {
        "command": "python bench/run.py gpu/ --json 'a b.json'",
        "devices": {"cpu": "Xeon", "cuda:0": "<A & B>", "opencl:0": "<A & B>"},
        "threads": 16,
        "versions": {"cupy": "14.2"},
        "summary": "1 of 3 bars met",
        "rows": [
            row("gpu/won", "met", 40, "NPP", **won),
            row("gpu/lost", "MISSED", 2.5, "CuPy & co", bar=1),
            row("gpu/broken", "WRONG"),
            row("gpu/cliff/odd", "no bar", 9, "uint16"),
            row("cpu/absent", "skipped"),
        ],
    }
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench" / "run.json").write_text(json.dumps(run))
    (tmp_path / "performance.md").write_text(PAGE)
    return tmp_path


def test_tables_are_rewritten_and_prose_is_kept(docs):
    assert "out of date" in publish("--docs", docs, "--check")
    assert publish("--docs", docs) == ""
    assert (docs / "performance.md").read_text() == PUBLISHED
    assert publish("--docs", docs, "--check") == ""
    (docs / "bench" / "ratios.svg").write_text("")
    assert "ratios.svg is out of date" in publish("--docs", docs, "--check")


def test_chart_shows_real_peers_on_a_log_scale(docs):
    publish("--docs", docs)
    chart = ElementTree.parse(docs / "bench" / "ratios.svg")
    labels = {text.text for text in chart.findall("{*}text")}
    assert {"Xeon, <A & B>", "gpu/won", "4×", "gpu/lost", "CuPy & co"} <= labels
    won, lost = ((float(r.get("x")), float(r.get("width"))) for r in chart.findall("{*}rect"))
    assert (sum(lost), lost[1]) == pytest.approx(won, abs=0.11)
    ticks = [path.get("d") for path in chart.findall("{*}path") if path.get("stroke-width")]
    places = [float(tick[1:].split()[0]) for tick in ticks[1:]]
    assert places == pytest.approx([won[0] + won[1] / 2, won[0]], abs=0.11)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("json gpu/ ", "json gpu/won ", "no table shows gpu/lost"),
        ("stale\n<!-- end -->", "stale", "has no <!-- end -->"),
        ("machine run", "machine other", "has no saved run"),
        ("gpu/cliff/", "files/", "has no rows"),
    ],
)
def test_wrong_markers_leave_the_page_alone(docs, old, new, message):
    page = docs / "performance.md"
    page.write_text(PAGE.replace(old, new))
    assert message in publish("--docs", docs)
    assert page.read_text() == PAGE.replace(old, new)


@pytest.mark.skipif(not (ROOT / "docs" / "bench").exists(), reason="no run is saved")
def test_published_figures_are_current():
    assert publish("--check") == ""
