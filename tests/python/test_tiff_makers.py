"""The axes and voxel sizes in the TIFF headers of acquisition programs."""

import struct

import numpy as np
import pytest
import tifffile
from format_helpers import load, noise, same

FRAME = (6, 7)
PAGES = noise((24, *FRAME))
BARE = {"photometric": "minisblack", "metadata": None}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


@pytest.fixture
def check(voxmill, tmp_path, path):
    def run(expected, axes, spacing=None, warning=None):
        same(load(voxmill, tmp_path, path, warning=warning), expected)
        info = voxmill.json("info", path)
        assert info["axes"] == axes
        assert info["spacing"] == pytest.approx(spacing or {})
        assert info["unit"] == "um" or set(info["spacing"]) <= {"t"}

    return run


@pytest.fixture
def check_unsettled(voxmill, tmp_path, path):
    def run(maker):
        message = voxmill.error("info", path, status=1)
        assert maker in message
        assert "--pages t=12,c=2" in message
        same(load(voxmill, tmp_path, path, options=("--pages", "t=12,c=2")), stacked(12, 2))

    return run


def stacked(*lengths):
    return PAGES[: np.prod(lengths)].reshape(*lengths, *FRAME)


def write_scanimage(path, settings, pages=PAGES, first_frame=1, **options):
    lines = ["hChannels.channelSave = [1;3]", *settings.split(", ")]
    header = "".join(f"SI.{line.replace('=', ' = ')}\n" for line in lines)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for number, page in enumerate(pages):
            text = f"frameNumbers = {first_frame + number // 2}\n"
            tiff.write(page, software=header, description=text, **BARE, **options)


SLOW = "hFastZ.enable=false, hStackManager.stackZStepSize=-2, hStackManager.numSlices="
FAST = "hFastZ.enable=true, hStackManager.framesPerSlice=1, hStackManager.numSlices="
SWEEP = f"{FAST}3, hFastZ.numDiscardFlybackFrames=1, hFastZ.numFramesPerVolume=4"


@pytest.mark.parametrize(
    ("settings", "lengths", "axes", "spacing"),
    [
        (f"{SLOW}1, hStackManager.framesPerSlice=Inf", (12, 2), "tc", {}),
        (
            f"{SLOW}5, hStackManager.enable=false, hRoiManager.scanFrameRate=4",
            (12, 2),
            "tc",
            {"t": 0.25},
        ),
        (f"{SLOW}12, hStackManager.framesPerSlice=1", (12, 2), "zc", {"z": 2}),
        (f"{SLOW}50, hStackManager.framesPerSlice=1", (12, 2), "zc", {"z": 2}),
        (f"{SLOW}4, hStackManager.framesPerSlice=3", (4, 3, 2), "ztc", {"z": 2}),
        (
            f"{SLOW}12, hStackManager.framesPerSlice=8, hScan2D.logAverageFactor=8",
            (12, 2),
            "zc",
            {"z": 2},
        ),
        (
            f"{FAST}9, hStackManager.actualNumSlices=3, hRoiManager.scanVolumeRate=2",
            (4, 3, 2),
            "tzc",
            {"t": 0.5},
        ),
        (f"{FAST}1, hFastZ.useArbitraryZs=true, hFastZ.numFramesPerVolume=4", (3, 4, 2), "tzc", {}),
    ],
)
def test_scanimage(check, path, settings, lengths, axes, spacing):
    write_scanimage(path, settings)
    check(stacked(*lengths), f"{axes}yx", spacing)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("pages", "volumes", "warning"),
    [(24, 3, None), (22, 3, None), (19, 2, "3 of its 19"), (8, 1, None)],
)
def test_scanimage_flyback_frames(check, path, pages, volumes, warning, compression):
    write_scanimage(path, SWEEP, PAGES[:pages], compression=compression)
    check(stacked(volumes, 4, 2)[:, :3].squeeze(), "tzcyx"[volumes == 1 :], warning=warning)


@pytest.mark.parametrize(
    ("settings", "first_frame"),
    [
        (SWEEP, 11),
        (f"{SWEEP}, hScan2D.logAverageFactor=2", 1),
        (f"{FAST}3, hFastZ.numFramesPerVolume=6", 1),
        (f"{SLOW}2, hStackManager.framesPerSlice=3", 1),
        (f"{SLOW}3", 1),
        ("acqState='grab'", 1),
    ],
)
def test_scanimage_that_is_unsettled(check_unsettled, path, settings, first_frame):
    write_scanimage(path, settings, first_frame=first_frame)
    check_unsettled("ScanImage")


@pytest.mark.parametrize(
    "header",
    [
        "state.acq.numberOfChannelsSave=3\rstate.acq.numberOfZSlices=4\rstate.acq.numberOfFrames=2",
        "scanimage.SI4.channelsSave = [1 2 4]\nscanimage.SI4.stackNumSlices = 4\n"
        "scanimage.SI4.acqNumFrames = 10\nscanimage.SI4.acqNumAveragedFrames = 5",
    ],
)
def test_older_scanimage(check, path, header):
    tifffile.imwrite(path, PAGES, description=header, **BARE)
    check(stacked(4, 2, 3), "ztcyx")


def test_a_later_description_wins_over_the_header(check, path):
    header = "SI.hChannels.channelSave = [1;2]\nSI.hStackManager.numSlices = 1"
    tifffile.imwrite(path, PAGES, software=header, metadata={"axes": "TYX"})
    check(PAGES, "tyx")


def write_lsm(path, pages, scan_type, height=FRAME[0], z=1, c=1, t=1, positions=0, tiles=0):
    record = bytearray(512)
    struct.pack_into("<4s6i", record, 0, b"LI\0\4", 512, FRAME[1], height, z, c, t)
    struct.pack_into("<3d24xH22xd", record, 40, 2e-7, 3e-7, 1e-6, scan_type, 1.5)
    struct.pack_into("<2i", record, 264, positions, tiles)
    layout = {"planarconfig": "separate"} if c > 1 else {}
    with tifffile.TiffWriter(path) as tiff:
        for page in pages:
            tiff.write(page, extratags=[(34412, "B", 512, bytes(record))], **BARE, **layout)
            tiff.write(page // 2, subfiletype=1, **BARE, **layout)


def test_lsm(check, check_unsettled, path):
    sizes = {"y": 0.3, "x": 0.2}
    write_lsm(path, stacked(12, 2), 6, z=4, c=2, t=3)
    check(stacked(3, 4, 2), "tzcyx", sizes | {"t": 1.5, "z": 1})
    write_lsm(path, PAGES, 3, t=4, positions=2, tiles=3)
    check(stacked(6, 4), "ptyx", sizes | {"t": 1.5})
    write_lsm(path, PAGES, 4, height=1, z=FRAME[0], t=24)
    check(PAGES, "tzx", {"t": 1.5, "z": 1, "x": 0.2})
    write_lsm(path, PAGES, 0, z=12)
    check_unsettled("LSM")


@pytest.mark.parametrize("is_noisy", [True, False])
def test_compressed_lsm_counts_its_strips_uncompressed(voxmill, tmp_path, path, is_noisy):
    pages = noise((2, 60, 70)) if is_noisy else np.ones((2, 60, 70), "uint16")
    record = struct.pack("<4s6i", b"LI\0\4", 512, 70, 60, 2, 1, 1).ljust(512, b"\0")
    tags = [(34412, "B", 512, record, True)]
    tifffile.imwrite(path, pages, compression="lzw", extratags=tags, byteorder="<", **BARE)
    with tifffile.TiffFile(path, is_lsm=False) as tiff:
        places = [page.tags["StripByteCounts"].valueoffset for page in tiff.pages]
    data = bytearray(path.read_bytes())
    for place in places:
        struct.pack_into("<I", data, place, pages[0].nbytes)
    path.write_bytes(data)
    same(load(voxmill, tmp_path, path), pages)


def write_stk(path, distance, wavelengths, milliseconds):
    """As MetaMorph does it: the planes, then their records, and the one directory last."""
    count, data = len(PAGES), bytearray(b"II*\0\0\0\0\0" + PAGES.astype("<u2").tobytes())

    def add(layout, *values):
        data.extend(struct.pack(f"<{layout}", *values))
        return len(data) - struct.calcsize(f"<{layout}")

    size, unit = add("2I", 13, 20), add("I4s", 3, b"\xb5m")
    settings = add("8I", 3, 1, 4, size, 5, size, 6, unit)
    planes = len(data)
    for time in milliseconds:
        add("6I", distance, 10, 2451545 + time // 86_400_000, time % 86_400_000, 0, 0)
    channels = add(f"{2 * count}I", *(part for w in wavelengths for part in (w, 1)))
    stale = add("24s", b"ImageJ=1.53\nimages=400\n")
    tags = [(256, 4, 1, FRAME[1]), (257, 4, 1, FRAME[0]), (258, 3, 1, 16), (262, 3, 1, 1)]
    tags += [(270, 2, 24, stale), (273, 4, 1, 8), (279, 4, 1, PAGES[0].nbytes)]
    tags += [(33628, 4, 4, settings), (33629, 5, count, planes), (33630, 5, count, channels)]
    directory = add("H" + "2H2I" * len(tags) + "I", len(tags), *np.ravel(tags), 0)
    struct.pack_into("<I", data, 4, directory)
    path.write_bytes(data)


def test_metamorph_stk(check, check_unsettled, path):
    sizes, past_midnight = {"y": 0.65, "x": 0.65}, range(86_399_000, 86_411_000, 500)
    write_stk(path, 4, [0] * 24, past_midnight)
    check(PAGES, "zyx", sizes | {"z": 0.4})
    write_stk(path, 0, [520] * 24, past_midnight)
    check(PAGES, "tyx", sizes | {"t": 0.5})
    write_stk(path, 0, [340, 380] * 12, past_midnight)
    check(stacked(12, 2), "tcyx", sizes | {"t": 1})
    write_stk(path, 4, [450] * 12 + [520] * 12, past_midnight)
    check(stacked(2, 12), "czyx", sizes | {"z": 0.4})
    write_stk(path, 0, [0] * 24, [0] * 24)
    check_unsettled("MetaMorph")
    write_stk(path, 4, [450] * 5 + [520] * 19, past_midnight)
    check_unsettled("MetaMorph")


def write_metaseries(path, settings):
    """`settings` gives the properties of a page from its number."""
    with tifffile.TiffWriter(path) as tiff:
        for number, page in enumerate(PAGES):
            own = {f"spatial-calibration-{key}": 0.5 for key in "xy"}
            own |= {"spatial-calibration-state": "on", "spatial-calibration-units": "um"}
            own |= {"acquisition-time-local": f"20240131 00:00:{2 * number:02}.5"} | settings(
                number
            )
            text = "".join(f'<prop id="{key}" type="string" value="{own[key]}"/>' for key in own)
            tiff.write(page, description=f"<MetaData>{text}</MetaData>", **BARE)


def test_metamorph_series(check, check_unsettled, path):
    sizes = {"y": 0.5, "x": 0.5}
    write_metaseries(path, lambda i: {"z-position": 7})
    check(PAGES, "tyx", sizes | {"t": 2})
    write_metaseries(path, lambda i: {"z-position": 7 - i / 4})
    check(PAGES, "zyx", sizes | {"z": 0.25})
    write_metaseries(path, lambda i: {"z-position": i % 4, "_IllumSetting_": "AB"[i // 4 % 2]})
    check(stacked(3, 2, 4), "tczyx", sizes | {"t": 16, "z": 1})
    write_metaseries(path, lambda i: {"stage-label": f"well {i}"})
    check_unsettled("MetaMorph")
    write_metaseries(path, lambda i: {"z-position": i * i % 7})
    check_unsettled("MetaMorph")


def write_fluoview(path, *slower):
    axes = [(b"X", FRAME[1], 0.5, b"\xb5m"), (b"Y", FRAME[0], 0.5, b"\xb5m"), *slower]
    listed = b"".join(struct.pack("<16si8xd64s", *axis) for axis in axes)
    header = (bytes(284) + listed).ljust(1454, b"\0")
    tags = [(34361, "B", len(header), header, True), (34362, "d", 8, [0] * 8, True)]
    tifffile.imwrite(path, PAGES, extratags=tags, **BARE)


def test_fluoview(check, check_unsettled, path):
    write_fluoview(path, (b"Z", 4, -2, b"um"), (b"Ch", 2, 1, b""), (b"Time", 3, 250, b"ms"))
    check(tifffile.imread(path), "tczyx", {"t": 0.25, "z": 2, "y": 0.5, "x": 0.5})
    write_fluoview(path, (b"Event", 2, 1, b""), (b"T", 12, 1, b"s"))
    check_unsettled("FluoView")


def test_qptiff(check, path):
    options = {"description": "<PerkinElmer-QPI-ImageDescription/>", "metadata": None}
    with tifffile.TiffWriter(path) as tiff:
        for page in PAGES[:5]:
            tiff.write(page, resolution=(20000, 20000), resolutionunit="centimeter", **options)
        for shape in (3, 4, 3), (3, 4), (9, 9, 3):
            tiff.write(noise(shape, "uint8"), **options)
    check(PAGES[:5], "cyx", {"y": 0.5, "x": 0.5})


def test_micromanager_pages_without_an_index(check, check_unsettled, path):
    tags = [(51123, "s", 0, '{"Camera": "none"}')]
    tifffile.imwrite(path, PAGES[0], extratags=tags, **BARE)
    check(PAGES[0], "yx")
    tifffile.imwrite(path, PAGES, extratags=tags, **BARE)
    check_unsettled("Micro-Manager")
