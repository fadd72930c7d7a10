"""Rewrites the tables of docs/performance.md, and draws its chart, from docs/bench/*.json.

The page marks each place, and closes it with <!-- end -->:

  <!-- machine FILE -->          the hardware, the versions, the command and the totals
  <!-- table FILE PREFIX... -->  the rows whose names start with a prefix

A row goes to the table with its longest prefix, and every row that ran must have a table.
"""

import argparse
import json
import math
import re
import sys
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from measure import figure, percent

# A run as saved by run.py, or one of its rows.
Saved = dict[str, Any]

MARKED = re.compile(r"(<!-- (table|machine) (\S+)(.*?) -->\n)(?:(?!<!--)[\s\S])*(<!-- end -->)?")
# The other rows compare us with ourselves or with the hardware.
LIBRARY = re.compile(
    "CuPy|NPP|CUB|cuCIM|torch|NumPy|SciPy|OpenCV|tifffile|h5py|zarr|nibabel|"
    "HTTomo|nabu|ASTRA|algotom|cuFFT|pyclesperanto|cc3d|edt|scikit-image"
)
HEADS = ("Row", "Pipeline", "Rate", "Peer", "Ratio", "Bar", "Goal", "Way", "Ceiling", "Also")
WIDTH, LEFT, RIGHT, PITCH = 900, 250, 660, 18
# Mid tones, which show on white and on black.
INK, AHEAD, BEHIND, BAR, GOAL = "#768390", "#3b8eea", "#e5534b", "#d98a00", "#2da44e"


def rows_of(run: Saved) -> list[Saved]:
    return [row for row in run["rows"] if row["verdict"] != "skipped"]


def hardware(run: Saved) -> str:
    return ", ".join(dict.fromkeys(run["devices"].values()))


def machine_text(run: Saved) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    command = re.sub(r" --(json|command)[ =]('[^']*'|\S+)", "", run["command"])
    cpu = f"{run['threads']} threads" + (f", {run['simd']}" if run.get("simd") else "")
    return f"{hardware(run)}; {cpu}. {versions}.\n`{command}`: {run['summary']}.\n"


def cells_of(row: Saved, prefix: str) -> list[str]:
    names = [f"`{row['name'][prefix.rfind('/') + 1 :]}`", f"`{row['pipeline']}`"]
    if "rate" not in row:
        return [*names, f"**{row['verdict'].lower()}**", *["-"] * (len(HEADS) - 3)]
    return [
        *names,
        f"{figure(row['rate'])} {row['unit']}",
        f"{row['peer']}: {figure(row['peer_rate'])}" if row["peer_rate"] else "-",
        figure(row["ratio"]),
        figure(row["bar"]) + (" **missed**" if row["verdict"] == "MISSED" else ""),
        figure(row["goal"]),
        # Rounded down, so that 50% means half way.
        percent(row["way"] and math.floor(100 * row["way"]) / 100),
        percent(row["ceiling"] and row["rate"] / row["ceiling"]),
        "; ".join(f"{name}: {figure(value)}" for name, value in row["details"].items()) or "-",
    ]


def table_text(lines: list[list[str]]) -> str:
    """Without the columns that are empty throughout."""
    columns = [
        (head, "---", *("" if cell == "-" else cell.replace("|", r"\|") for cell in cells))
        for head, *cells in zip(HEADS, *lines, strict=True)
        if set(cells) != {"-"}
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))


def page_text(page: str, runs: dict[str, Saved]) -> str:
    prefixes: dict[str, list[str]] = {name: [] for name in runs}
    for start, _, name, words, end in MARKED.findall(page):
        if name not in runs or not end:
            raise ValueError(f"{start.strip()} has no {'saved run' if end else '<!-- end -->'}")
        prefixes[name] += words.split()

    def prefix_of(name: str, row: Saved) -> str:
        if fitting := list(filter(row["name"].startswith, prefixes[name])):
            return max(fitting, key=len)
        raise ValueError(f"no table shows {row['name']} of {name}")

    placed = {name: [(row, prefix_of(name, row)) for row in rows_of(runs[name])] for name in runs}

    def rewritten(match: re.Match[str]) -> str:
        start, kind, name, words, end = match.groups()
        if kind == "machine":
            return f"{start}\n{machine_text(runs[name])}\n{end}"
        own = words.split()
        common = own[0] if len(own) == 1 else ""
        lines = [cells_of(row, common) for row, prefix in placed[name] if prefix in own]
        if not lines:
            raise ValueError(f"{start.strip()} has no rows")
        return f"{start}\n{table_text(lines)}\n{end}"

    return MARKED.sub(rewritten, page)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4}" {style}>{escape(words)}</text>'


def bar_mark(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 8}v16" stroke="{BAR}" stroke-width="3"/>'


def goal_mark(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 6}l5 6l-5 6l-5 -6z" fill="{GOAL}"/>'


def chart_text(runs: dict[str, Saved]) -> str:
    """Each bar runs from 1, where we equal the peer, to the ratio."""
    groups = [
        (run, [row for row in run["rows"] if row.get("ratio") and LIBRARY.search(row["peer"])])
        for run in runs.values()
    ]
    values = [r[k] for _, rows in groups for r in rows for k in ("ratio", "bar", "goal") if r[k]]
    low, high = min([0.5, *values]) / 1.1, max([10, *values]) * 1.1

    def place(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low) / math.log(high / low)

    ticks = [t for n in range(-4, 6) for m in (1, 3) if low <= (t := m * 10.0**n) <= high]
    y = 14
    parts = [
        text(8, y, "Our rate as a multiple of the fastest peer's", 'font-weight="bold"'),
        *(bar_mark(RIGHT + 20, y), text(RIGHT + 30, y, "bar")),
        *(goal_mark(RIGHT + 80, y), text(RIGHT + 90, y, "goal")),
    ]
    for run, rows in groups:
        if not rows:
            continue
        parts.append(text(8, y := y + 2 * PITCH, hardware(run), 'font-weight="bold"'))
        y += PITCH
        for tick in ticks:
            line = f"M{place(tick):.1f} {y + PITCH // 2}v{PITCH * len(rows)}"
            parts.append(f'<path d="{line}" stroke="{INK}" opacity="{1 if tick == 1 else 0.3}"/>')
            parts.append(text(place(tick), y, f"{tick:g}×", 'text-anchor="middle"'))
        for row in rows:
            y += PITCH
            start, end = sorted((place(1), place(row["ratio"])))
            parts += [
                text(LEFT - 8, y, row["name"], 'text-anchor="end"'),
                f'<rect x="{start:.1f}" y="{y - 5}" width="{end - start:.1f}" height="10"'
                f' fill="{AHEAD if row["ratio"] >= 1 else BEHIND}"/>',
                text(RIGHT + 48, y, f"{figure(row['ratio'])}×", 'text-anchor="end"'),
                text(RIGHT + 56, y, row["peer"]),
            ]
            marks = (("bar", bar_mark), ("goal", goal_mark))
            parts += [mark(place(row[key]), y) for key, mark in marks if row[key]]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + PITCH}"'
        f' width="{WIDTH}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> str | None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--docs", type=Path, default=Path(__file__).parent.parent / "docs", help="the folder")
    add("--check", action="store_true", help="write nothing, and fail if anything would change")
    arguments = parser.parse_args()
    page, folder = arguments.docs / "performance.md", arguments.docs / "bench"
    runs = {path.name: json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))}
    if not runs:
        return f"there is no saved run in {folder}"
    before = page.read_text("utf-8")
    try:
        after = page_text(before, runs)
    except ValueError as error:
        return f"{page}: {error}"
    # The chart follows the page's order.
    runs = {name: runs[name] for _, _, name, _, _ in MARKED.findall(before)}
    for path, wanted in ((page, after), (folder / "ratios.svg", chart_text(runs))):
        if not arguments.check:
            path.write_text(wanted, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != wanted:
            return f"{path} is out of date: run bench/publish.py"
    return None


if __name__ == "__main__":
    sys.exit(main())
