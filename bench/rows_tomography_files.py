"""The whole tomography job on a GPU from file to file, beside merely converting that file."""

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from machine import Machine, listed_and_drawn, process_seconds
from measure import Absent, Measurement, required_module
from rows_tomography import CHAIN, stripe_step
from scans import DARK, PHOTONS, Scan, check_slice, counts, scan_for

import voxmill as vm

ROWS_AT_ONCE = 32


def write_scan(machine: Machine, scan: Scan, path: Path) -> None:
    rows = counts(machine.cupy, replace(scan, rows=ROWS_AT_ONCE)).get()
    with required_module("h5py").File(path, "w") as file:
        data = file.create_dataset("exchange/data", scan.shape, "uint16")
        for view in range(scan.views):
            data[view] = np.resize(rows[view], scan.shape[1:])
        for name, level in ("data_white", PHOTONS + DARK), ("data_dark", DARK):
            file[f"exchange/{name}"] = np.full((10, *scan.shape[1:]), level, "uint16")
        file["exchange/theta"] = np.degrees(scan.radians)


def whole_job(machine: Machine, drawn: bool, on_disk: bool) -> Measurement:
    machine.gpu("cuda")
    scan = scan_for(machine, "files", drawn, machine.frame[0] // 4)
    place = machine.disk if on_disk else machine.scratch
    room = scan.rows * scan.width * (2 * scan.views + 4 * max(scan.views, scan.width))
    if shutil.disk_usage(place).free < 1.1 * room:
        raise Absent(f"too little room in {place}")
    with tempfile.TemporaryDirectory(prefix="voxmill-bench-", dir=place) as folder:
        source, target = Path(folder) / "scan.h5", Path(folder) / "out.tif"
        write_scan(machine, scan, source)
        words = [machine.command, "run", source, "-o", target]
        converting = process_seconds([*words, "convert float32"], [target], 3)
        steps = CHAIN.replace("remove-stripes all", stripe_step(scan, "all"))
        seconds = process_seconds([*words, "--devices", "cuda", steps], [target], 3)
        check_slice(vm.run(target, "crop z=-1 ! gaussian 8"), scan, "voxmill")
    details = {"seconds": seconds, "peer's seconds": converting}
    peer = "our convert float32"
    return Measurement("slice/s", scan.rows / seconds, peer, scan.rows / converting, None, details)


ROWS = tuple(
    row
    for name, on_disk in (("memory", False), ("disk", True))
    for row in listed_and_drawn(
        f"gpu/tomo/files-{name}", CHAIN, partial(whole_job, on_disk=on_disk), 1 / 1.6, 1 / 1.1
    )
)
