"""Files in the formats of the reader plug-ins, for the benchmarks and the tests.

No library writes ND2, LIF or DM, so these hold just what their libraries need to read them.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _variant(name: str, value: Any) -> bytes:
    label = (name + "\0").encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(_variant(*item) for item in value.items())
        length = 14 + len(label) + len(items)
        kind, body = 11, struct.pack("<IQ", len(value), length) + items + bytes(8 * len(value))
    elif isinstance(value, str):
        kind, body = 8, (value + "\0").encode("utf-16-le")
    else:
        kind, form = {bool: (1, "?"), int: (2, "<i"), float: (6, "<d")}[type(value)]
        body = struct.pack(form, value)
    return bytes([kind, len(label) // 2]) + label + body


def _nd2_loop(letter: str, count: int) -> dict[str, Any]:
    points = {
        f"i{n}": {"dPosX": 100.0 * n, "dPosY": -7.5, "dPosName": f"P{n}"} for n in range(count)
    }
    kinds: dict[str, tuple[int, dict[str, Any]]] = {
        "t": (1, {"dStart": 0.0, "dPeriod": 2000.0, "dDuration": 0.0}),
        "p": (2, {"Points": points}),
        "z": (4, {"dZStep": 1.5}),
    }
    kind, settings = kinds[letter]
    return {"eType": kind, "uLoopPars": {"uiCount": count, **settings}}


def write_nd2(
    path: Path, voxels: Array, loops: str, compressed: bool = False, missing: Sequence[int] = ()
) -> None:
    """The axes are `loops`, of t, p and z, and then yxcs. Rows are padded to four bytes."""
    *counts, height, width, channels, samples = voxels.shape
    rows = voxels.reshape(-1, height, width * channels * samples).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % 4)])
    experiment: dict[str, Any] = {}
    for letter, count in zip(loops[::-1], counts[::-1], strict=True):
        experiment = _nd2_loop(letter, count) | {"ppNextLevelEx": {"i0": experiment}}
    bits = 8 * voxels.itemsize
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": rows.shape[2]}
    attributes |= {"uiComp": channels * samples, "uiBpcInMemory": bits, "uiBpcSignificant": bits}
    attributes |= {"uiSequenceCount": len(rows), "eCompression": 0 if compressed else 2}
    probe = {"pFluorescentProbe": {"m_sName": ""}, "pFilterPath": {"m_pFilter": {}}}
    planes = {
        f"a{c}": {"sDescription": f"dye {c}", "uiColor": 0xFF << c % 3 * 8, "uiCompCount": samples}
        | probe
        for c in range(channels)
    }
    picture = {"bCalibrated": True, "dCalibration": 0.25}
    chunks = {
        "ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        "ImageMetadataLV!": _variant("SLxExperiment", experiment),
        "ImageMetadataSeqLV|0!": _variant(
            "SLxPictureMetadata",
            picture | {"sPicturePlanes": {"uiCount": channels, "sPlaneNew": planes}},
        ),
    }
    steps = np.indices(counts)[loops.index("t")].ravel() if "t" in loops else 0
    chunks["CustomData|AcqTimesCache!"] = (2000.0 * steps + np.zeros(len(rows))).tobytes()
    for number, frame in enumerate(rows):
        if number not in missing:
            data = zlib.compress(frame.tobytes(), 1) if compressed else frame.tobytes()
            chunks[f"ImageDataSeq|{number}!"] = bytes(8) + data
    with path.open("wb") as file:

        def add(name: str, data: bytes, room: int = 4072) -> int:
            start = file.tell()
            file.write(struct.pack(f"<IIQ{room}s", 0x0ABECEDA, room, len(data), name.encode()))
            file.write(data)
            return start

        add("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32)
        listing = b"".join(
            name.encode() + struct.pack("<QQ", add(name, data), len(data))
            for name, data in chunks.items()
        )
        end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", file.tell())
        add("ND2 FILEMAP SIGNATURE NAME 0001!", listing + end)


def _lif_image(name: str, voxels: Array, axes: str, extra: str) -> str:
    numbers = {"x": 1, "y": 2, "z": 3, "t": 4, "w": 5, "m": 10}
    stride, count = (dict(zip(axes, each, strict=True)) for each in (voxels.strides, voxels.shape))
    channels = "".join(
        f'<ChannelDescription DataType="{int(voxels.dtype.kind == "f")}" '
        f'ChannelTag="{3 - s if "s" in axes else 0}" Resolution="{8 * voxels.itemsize}" '
        f'NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" LUTName="{("Green", "Red")[c % 2]}" '
        f'BytesInc="{c * stride.get("c", 0) + s * stride.get("s", 0)}" '
        'IsLUTInverted="0" BitInc="0">'
        f"<ChannelProperty><Key>DyeName</Key><Value>Leica/dye {c}</Value></ChannelProperty>"
        "</ChannelDescription>"
        for c in range(count.get("c", 1))
        for s in range(count.get("s", 1))
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{numbers[a]}" NumberOfElements="{count[a]}" Origin="0" '
        f'Length="{(count[a] - 1) * (2 if a == "t" else 0.5e-6)}" '
        f'Unit="{"s" if a == "t" else "m"}" BytesInc="{stride[a]}" BitInc="0"/>'
        for a in axes
        if a in numbers
    )
    return (
        f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
        f"<Dimensions>{dimensions}</Dimensions></ImageDescription>{extra}</Image></Data>"
        f'<Memory Size="{voxels.nbytes}" MemoryBlockID="{name}"/></Element>'
    )


def write_lif(path: Path, images: Mapping[str, tuple[Array, str]], extra: str = "") -> None:
    """Each image has its axes, of mtwczyxs, where s is BGR. `extra` is XML for each of them."""
    elements = "".join(_lif_image(name, *image, extra) for name, image in images.items())
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    with path.open("wb") as file:
        file.write(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)))
        file.write(xml.encode("utf-16-le"))
        for name, (voxels, _) in images.items():
            file.write(struct.pack("<IIBQBI", 0x70, 0, 0x2A, voxels.nbytes, 0x2A, len(name)))
            file.write(name.encode("utf-16-le") + voxels.tobytes())


def _dm_group(items: dict[str, Any] | list[Any]) -> bytes:
    codes = {"u1": 10, "i2": 2, "i4": 3, "u2": 4, "u4": 5, "f4": 6, "f8": 7}
    parts = [struct.pack(">BBI", isinstance(items, dict), 0, len(items))]
    for name, value in items.items() if isinstance(items, dict) else (("", v) for v in items):
        is_group = isinstance(value, dict | list)
        parts.append(struct.pack(">BH", 20 if is_group else 21, len(name)) + name.encode())
        if is_group:
            parts.append(_dm_group(value))
            continue
        is_text = isinstance(value, str)
        array = np.frombuffer(value.encode("utf-16-le"), "<u2") if is_text else np.asarray(value)
        code = codes[array.dtype.str[1:]]
        about = (20, code, array.size) if array.ndim else (code,)
        parts += [b"%%%%" + struct.pack(f">I{len(about)}I", len(about), *about), array.tobytes()]
    return b"".join(parts)


def write_dm3(path: Path, voxels: Array, steps: Sequence[tuple[float, str]], kind: int) -> None:
    """`steps` has a size and a unit for each axis, and `kind` is the DataType."""
    axes = [{"Origin": np.float32(0), "Scale": np.float32(s), "Units": u} for s, u in steps[::-1]]
    data = {"Calibrations": {"Dimension": axes}, "Data": voxels, "DataType": np.uint32(kind)}
    data["Dimensions"] = [*map(np.uint32, voxels.shape[::-1])]
    root = _dm_group(
        {"ImageList": [{"ImageData": data}], "ImageSourceList": [{"ImageRef": np.uint32(0)}]}
    )
    path.write_bytes(struct.pack(">III", 3, len(root), 1) + root + bytes(8))


def write_movie(
    path: Path, frames: Array, codec: str, pixels: str, source: str = "rgb24", **options: str
) -> None:
    import av

    with av.open(str(path), "w") as file:
        stream: Any = file.add_stream(codec, 25, options=options)
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pixels
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, source)))
        file.mux(stream.encode())
