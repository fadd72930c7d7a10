"""Times voxmill against the fastest peers on this machine, and checks the results against theirs.

Exits with 1 if a result is wrong or a row fails. A missed bar is only reported.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import rows_chains
import rows_cliffs
import rows_cpu
import rows_cpu_filters
import rows_end_to_end
import rows_end_to_end_median
import rows_files
import rows_filters
import rows_geometry
import rows_hdf5_layouts
import rows_histograms
import rows_instruments
import rows_kernels
import rows_matching
import rows_objects
import rows_objects_capped
import rows_objects_cpu
import rows_odd
import rows_plugins
import rows_pyramids
import rows_remote
import rows_tomography
import rows_tomography_cpu
import rows_tomography_files
from further_peers import CLESPERANTO
from machine import CPU_THREADS, Machine, Row
from measure import Absent, Measurement, WrongResult, figure, percent

ROWS = (
    *rows_kernels.ROWS,
    *rows_filters.ROWS,
    *rows_odd.ROWS,
    *rows_histograms.ROWS,
    *rows_end_to_end.ROWS,
    *rows_end_to_end_median.ROWS,
    *rows_cpu.ROWS,
    *rows_cpu_filters.ROWS,
    *rows_matching.ROWS,
    *rows_files.ROWS,
    *rows_hdf5_layouts.ROWS,
    *rows_instruments.ROWS,
    *rows_plugins.ROWS,
    *rows_pyramids.ROWS,
    *rows_remote.ROWS,
    *rows_chains.ROWS,
    *rows_cliffs.ROWS,
    *rows_tomography.ROWS,
    *rows_tomography_files.ROWS,
    *rows_tomography_cpu.ROWS,
    *rows_objects.ROWS,
    *rows_objects_capped.ROWS,
    *rows_objects_cpu.ROWS,
    *rows_geometry.ROWS,
)
LINE = "{:<35}{:>8} {:<9}{:>8} {:<26}{:>9}{:>6}{:>6}{:>6}{:>9}  {}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Rows: " + ", ".join(row.name for row in ROWS)
    )
    add = parser.add_argument
    add("filter", nargs="?", default="", help="a regular expression that picks rows by name")
    add("--command", default=os.environ.get("VOXMILL", "voxmill"), help="the voxmill command")
    add("--json", type=Path, help="also save the figures here")
    add("--simd", help="the instruction set of the CPU rows (default: the best)")
    add("--scratch", type=Path, default=Path("/dev/shm"), help="a RAM-backed folder for files")
    add("--disk", type=Path, default=Path("/var/tmp"), help="a folder on a real disk")
    add("--seed", type=int, default=1, help="draws the sizes and parameters of the rows */drawn")
    add("--edge", type=int, default=2048, help="of a frame; the bars are for the default, 2048")
    arguments = parser.parse_args()
    arguments.rows = [row for row in ROWS if re.search(arguments.filter, row.name)]
    if not arguments.rows:
        parser.error(f"no row matches '{arguments.filter}'")
    arguments.command = shutil.which(arguments.command)
    if not arguments.command:
        parser.error("the voxmill command was not found: use make bench, or give --command")
    return arguments


def verdict_of(row: Row, result: Measurement) -> str:
    if row.bar is None:
        return "no bar"
    if result.ratio is None:
        return "peer absent"
    ahead = result.rate > result.details.get(CLESPERANTO, 0)
    return "met" if ahead and row.bar <= result.ratio <= row.highest else "MISSED"


def table_line(row: Row, result: Measurement, verdict: str) -> str:
    details = "".join(f"; {name} {figure(value)}" for name, value in result.details.items())
    return LINE.format(
        row.name,
        figure(result.rate),
        result.unit,
        figure(result.peer_rate),
        result.peer,
        figure(result.ratio),
        figure(row.bar),
        figure(row.goal_ratio(result)),
        percent(row.way(result)),
        percent(result.ceiling and result.rate / result.ceiling),
        verdict + details,
    )


def run_row(row: Row, machine: Machine) -> dict[str, Any]:
    record: dict[str, Any] = {"name": row.name, "pipeline": row.pipeline, "bar": row.bar}
    try:
        result = row.measure(machine)
    except Exception as error:
        verdicts: dict[type, str] = {Absent: "skipped", WrongResult: "WRONG"}
        verdict = verdicts.get(type(error), "FAILED")
        reason = f"{type(error).__name__}: {error}" if verdict == "FAILED" else str(error)
        print(f"{row.name:<35}{verdict}: {reason}", flush=True)
        return record | {"verdict": verdict, "reason": reason}
    verdict = verdict_of(row, result)
    print(table_line(row, result, verdict), flush=True)
    reached = {"ratio": result.ratio, "goal": row.goal_ratio(result), "way": row.way(result)}
    return record | asdict(result) | reached | {"verdict": verdict}


def summary(rows: list[Row], records: list[dict[str, Any]]) -> str:
    """Only the rows that this machine cannot run are left out of the counts."""
    tried = [pair for pair in zip(rows, records, strict=False) if pair[1]["verdict"] != "skipped"]
    met = [record["verdict"] == "met" for row, record in tried if row.bar]
    half = [(record.get("way") or 0) >= 0.5 for row, record in tried if row.goal]
    return (
        f"{sum(met)} of {len(met)} bars met; {sum(half)} of {len(half)} rows with a goal are at "
        f"least half way; {len(records) - len(tried)} skipped"
    )


def versions() -> dict[str, str]:
    """Of ours, and of the peers that have been used."""
    names = (
        "voxmill",
        "numpy",
        "scipy",
        "cv2",
        "cupy",
        "torch",
        "cucim",
        "pyclesperanto",
        "tifffile",
        "h5py",
        "zarr",
        "nibabel",
        "astra",
        "algotom",
        "httomolibgpu",
        "nabu",
    )
    used = {name: sys.modules[name] for name in names if name in sys.modules}
    return {name: str(getattr(used[name], "__version__", 0) or version(name)) for name in used}


def main() -> int:
    arguments = parse_arguments()
    records: list[dict[str, Any]] = []
    with ExitStack() as owner:
        machine = Machine(
            owner, arguments.command, arguments.scratch, arguments.edge, arguments.simd
        )
        machine.seed, machine.disk = arguments.seed, arguments.disk
        devices = {
            found.id: found.name
            for found in machine.devices
            if found.available and (found.gpu or found.id == "cpu")
        }
        print("; ".join(f"{device} {name}" for device, name in devices.items()))
        heads = ("row", "rate", "", "peer", "", "ratio", "bar", "goal", "way", "ceiling", "")
        print(LINE.format(*heads).rstrip())
        saved = {
            "command": shlex.join(["python", *sys.argv]),
            "devices": devices,
            "threads": len(os.sched_getaffinity(0)),
            "cpu_row_threads": CPU_THREADS,
            "simd": arguments.simd or machine.best_simd,
            "edge": arguments.edge,
            "seed": arguments.seed,
        }
        for row in arguments.rows:
            start = time.perf_counter()
            record = run_row(row, machine)
            records.append(record | {"elapsed": round(time.perf_counter() - start, 2)})
            # After every row, so that a crash keeps the earlier ones.
            if arguments.json:
                saved |= {"versions": versions(), "summary": summary(arguments.rows, records)}
                arguments.json.write_text(json.dumps(saved | {"rows": records}, indent=2) + "\n")
    print(summary(arguments.rows, records))
    return int(any(record["verdict"] in ("WRONG", "FAILED") for record in records))


if __name__ == "__main__":
    sys.exit(main())
