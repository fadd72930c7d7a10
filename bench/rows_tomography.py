"""Tomography on a GPU, with the data on the card, beside HTTomo, nabu and ASTRA."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from machine import Machine, Row, listed_and_drawn, seconds_of
from measure import Array, Measurement, WrongResult
from peers import Peer, beside_peers
from scans import (
    DARK,
    PHOTONS,
    Scan,
    absorption,
    check_alike,
    check_slice,
    cone_absorption,
    counts,
    scan_for,
)

import voxmill as vm

BEAM = {"pixel_size": 1.0, "distance": 0.1, "energy": 20.0}  # in um, m and keV


def httomo(module: str) -> Any:
    return importlib.import_module(f"httomolibgpu.{module}")


def by_lprec(scan: Scan, data: Array) -> Array:
    recon = httomo("recon.algorithm").LPRec3d_tomobar
    return recon(data, scan.radians, scan.center, filter_type="ramp", recon_mask_radius=2.0)[:, 0]


def by_nabu(machine: Machine, scan: Scan, data: Array, module: str, kind: str) -> Peer:
    projector = getattr(importlib.import_module(f"nabu.reconstruction.{module}"), kind)(
        (scan.views, scan.width),
        angles=scan.radians,
        rot_center=scan.center,
        padding_mode="edges",
        extra_options={"centered_axis": True},
    )
    sinograms = machine.cupy.ascontiguousarray(data.transpose(1, 0, 2))
    out = machine.cupy.empty((scan.width, scan.width), "float32")

    def run() -> Array:
        for sinogram in sinograms:
            projector.fbp(sinogram, output=out)
        return out

    return run


def slices(machine: Machine, drawn: bool, method: str) -> Measurement:
    scan = scan_for(machine, method, drawn, 8 if method == "sirt" else 32)
    data = absorption(machine.cupy, scan)
    out = machine.cupy.empty((scan.rows, scan.width, scan.width), "float32")
    step = f"reconstruct {method} center={scan.center} angles=0:180"
    step += " iterations=10" if method == "sirt" else ""
    seconds = seconds_of(step, data, out, 7, machine.gpu("cuda"))
    # Ten iterations leave the edges soft.
    check = partial(check_slice, least=0.85 if method == "sirt" else 0.95)
    check(out[-1], scan, "voxmill")

    def by_sirt() -> Array:
        recon = httomo("recon.algorithm").SIRT3d_tomobar
        options = {"iterations": 10, "nonnegativity": False, "recon_mask_radius": 2.0}
        return recon(data, scan.radians, scan.center, **options)[:, 0]

    peers: dict[str, dict[str, Callable[[], Peer]]] = {
        "fourier": {
            "HTTomo's LPRec": lambda: partial(by_lprec, scan, data),
            "nabu's hierarchical": partial(
                by_nabu, machine, scan, data, "hbp", "HierarchicalBackprojector"
            ),
        },
        "direct": {"nabu": partial(by_nabu, machine, scan, data, "fbp", "CudaBackprojector")},
        "sirt": {"HTTomo": lambda: by_sirt},
    }
    ours = ("slice/s", scan.rows, seconds)
    return beside_peers(machine, ours, peers[method], lambda found, who: check(found, scan, who))


def cone(machine: Machine, drawn: bool) -> Measurement:
    listed = scan_for(machine, "fdk", drawn)
    edge = listed.width // 2
    scan = Scan(listed.views // 2 if drawn else edge, edge, edge, (edge - 1) / 2)
    source = 4.0 * edge
    data = cone_absorption(machine.cupy, scan, source)
    out = machine.cupy.empty((edge, edge, edge), "float32")
    step = (
        f"reconstruct fdk center={scan.center} angles=0:360 pixel=1um "
        f"source-distance={source / 2}um detector-distance={source / 2}um"
    )
    seconds = seconds_of(step, data, out, 3, machine.gpu("cuda"))
    check_slice(out[edge // 2], scan, "voxmill")

    def by_astra() -> Peer:
        astra = importlib.import_module("astra")
        views = astra.create_proj_geom("cone", 1, 1, edge, edge, 2 * scan.radians, source, 0)
        rows = machine.cupy.empty((edge, scan.views, edge), "float32")
        settings = astra.astra_dict("FDK_CUDA") | {
            "ProjectionDataId": astra.data3d.link("-sino", views, rows),
            "ReconstructionDataId": astra.data3d.link(
                "-vol", astra.create_vol_geom(edge, edge, edge), out
            ),
        }
        machine.owner.callback(astra.clear)
        algorithm = astra.algorithm.create(settings)

        def run() -> Array:
            # It filters the projections in place, and adds to the volume.
            rows[...] = data.transpose(1, 0, 2)
            out.fill(0)
            machine.cupy.cuda.Device().synchronize()
            astra.algorithm.run(algorithm)
            return out[edge // 2]

        return run

    ours = ("slice/s", edge, seconds)
    return beside_peers(
        machine, ours, {"ASTRA": by_astra}, lambda found, who: check_slice(found, scan, who)
    )


def without_stripes(scan: Scan, method: str, data: Array) -> Array:
    """HTTomo's filters work in place."""
    filters = httomo("prep.stripe")
    if method == "sorting":
        return filters.remove_stripe_based_sorting(data, size=scan.window)
    if method == "all":
        return filters.remove_all_stripe(data, la_size=scan.large, sm_size=scan.window)
    return filters.remove_stripe_fw(data, sigma=1, wname="db15", level=4)


def stripe_step(scan: Scan, method: str) -> str:
    windows = {"sorting": f"size={scan.window}", "all": f"size={scan.window} large={scan.large}"}
    return f"remove-stripes {method} {windows.get(method, '')}"


def stripes(machine: Machine, drawn: bool, method: str) -> Measurement:
    scan = scan_for(machine, method, drawn)
    data = absorption(machine.cupy, scan, noisy=True)
    out = machine.cupy.empty_like(data)
    seconds = seconds_of(stripe_step(scan, method), data, out, 7, machine.gpu("cuda"))
    peers = {"HTTomo": lambda: lambda: without_stripes(scan, method, data.copy())}
    ours = ("Gpixel/s", data.size / 1e9, seconds)
    return beside_peers(machine, ours, peers, lambda found, who: check_alike(out, found, data, who))


def paganin_step(scan: Scan) -> str:
    return (
        f"paganin {scan.delta_beta} energy={BEAM['energy']} distance={BEAM['distance']}m "
        f"pixel={BEAM['pixel_size']}um"
    )


def paganin(machine: Machine, drawn: bool, beside_fft: bool = False) -> Measurement:
    cupy, listed = machine.cupy, scan_for(machine, "paganin", drawn)
    scan = replace(listed, views=listed.rows, rows=listed.width)
    data = cupy.exp(-absorption(cupy, scan, noisy=True))
    out = cupy.empty_like(data)
    seconds = seconds_of(paganin_step(scan), data, out, 7, machine.gpu("cuda"))
    ours = ("Gpixel/s", data.size / 1e9, seconds)
    if beside_fft:

        def check_return(found: Array, who: str) -> None:
            if not float(abs(found - data).max()) < 1e-4:
                raise WrongResult(f"{who} did not give its input back")

        there_and_back = lambda: cupy.fft.irfft2(cupy.fft.rfft2(data), data.shape[1:])  # noqa: E731
        return beside_peers(
            machine, ours, {"cuFFT, unpadded": lambda: there_and_back}, check_return
        )

    def by_httomo() -> Peer:
        retrieve = httomo("prep.phase").paganin_filter
        # Its frequencies are twice the true ones, so it needs a quarter of the ratio.
        return partial(retrieve, data, ratio_delta_beta=scan.delta_beta / 4, **BEAM)

    # HTTomo's result is the logarithm.
    def check(found: Array, who: str) -> None:
        match = float(cupy.corrcoef(found[0].ravel(), -cupy.log(out[0]).ravel())[0, 1])
        if not match > 0.999:
            raise WrongResult(f"has a correlation of {match:.4g} with the result of {who}")

    return beside_peers(machine, ours, {"HTTomo": by_httomo}, check)


def chain(machine: Machine, drawn: bool) -> Measurement:
    cupy, scan = machine.cupy, scan_for(machine, "chain", drawn)
    data = counts(cupy, scan)
    flats, darks = (cupy.full((1, *scan.shape[1:]), n, "uint16") for n in (PHOTONS + DARK, DARK))
    out = cupy.empty((scan.rows, scan.width, scan.width), "float32")
    rest = f"neglog ! {stripe_step(scan, 'all')} ! reconstruct center={scan.center} angles=0:180"
    pipeline = vm.Pipeline().flatfield(flats, dark=darks) + vm.Pipeline(rest)
    seconds = seconds_of(pipeline, data, out, 7, machine.gpu("cuda"))
    # The noise is as strong as the discs.
    blurred = partial(vm.gaussian, sigma=8)
    check_slice(blurred(out[-1]), scan, "voxmill")

    def by_httomo() -> Array:
        normalize = httomo("prep.normalize")
        logs = normalize.minus_log(normalize.dark_flat_field_correction(data, flats, darks))
        return by_lprec(scan, without_stripes(scan, "all", logs))

    return beside_peers(
        machine,
        ("slice/s", scan.rows, seconds),
        {"HTTomo": lambda: by_httomo},
        lambda found, who: check_slice(blurred(cupy.ascontiguousarray(found)), scan, who),
    )


CHAIN = "flatfield ! neglog ! remove-stripes all ! reconstruct"
JOBS: tuple[tuple[str, str, Callable[..., Measurement], float, float], ...] = (
    ("gpu/tomo/fourier", "reconstruct", partial(slices, method="fourier"), 3, 10),
    ("gpu/tomo/direct", "reconstruct direct", partial(slices, method="direct"), 3, 5),
    ("gpu/tomo/sirt", "reconstruct sirt iterations=10", partial(slices, method="sirt"), 4, 12),
    ("gpu/tomo/fdk", "reconstruct fdk", cone, 2, 4),
    (
        "gpu/tomo/stripes-sorting",
        "remove-stripes sorting",
        partial(stripes, method="sorting"),
        4,
        10,
    ),
    ("gpu/tomo/stripes-all", "remove-stripes all", partial(stripes, method="all"), 5, 12),
    (
        "gpu/tomo/stripes-wavelet",
        "remove-stripes wavelet",
        partial(stripes, method="wavelet"),
        2,
        6,
    ),
    ("gpu/tomo/paganin", "paganin 250", paganin, 3, 7),
    ("gpu/tomo/chain", CHAIN, chain, 5, 12),
)

ROWS = (
    *(row for job in JOBS for row in listed_and_drawn(*job)),
    Row("gpu/tomo/fft", "paganin 250", partial(paganin, drawn=False, beside_fft=True)),
)
