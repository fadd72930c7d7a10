"""Makes each target's first inputs, from what voxmill and the formats' own libraries write.

folder.h says how one input holds several files.
"""

import gzip
import io
import json
import re
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import nibabel
import numpy as np
import tifffile
import zarr

# 12 pages of 3 x 4 uint16, as targets.c puts under a description.
VOXELS = np.arange(144, dtype=np.uint16).reshape(2, 3, 2, 3, 4)
FRAME = VOXELS[0, 0, 0]


def bundle(head: str | bytes, files: dict[str, bytes]) -> bytes:
    start = head.encode() if isinstance(head, str) else head
    return start + b"".join(f"\n==> {name}\n".encode() + data for name, data in files.items())


def npy_of(voxels: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, voxels)
    return stream.getvalue()


def tiff_of(voxels: np.ndarray, **options: Any) -> bytes:
    stream = io.BytesIO()
    tifffile.imwrite(stream, voxels, **options)
    return stream.getvalue()


def description_of(tiff: bytes) -> bytes:
    text = tifffile.tiffcomment(io.BytesIO(tiff)) or ""
    return without_chance(text.encode())


def without_chance(data: bytes) -> bytes:
    return re.sub(rb"urn:uuid:[-0-9a-f]{36}", b"urn:uuid:" + b"0" * 36, data)


def micromanager_stack() -> bytes:
    """A header, the plan of the run and an index, before two pages."""
    plan = b'{"Frames": 2, "Slices": "1", "TimeFirst": false, "PixelSize_um": 0.5, "UUID": "a"}'
    index_at = 40 + len(plan)
    voxels_at = index_at + 48
    pages = [voxels_at + FRAME.nbytes + 78 * t for t in range(2)]
    marks = (54773648, index_at, 0, 0, 0, 0, 2355492, len(plan))
    data = struct.pack("<4s9I", b"II*\0", pages[0], *marks) + plan + struct.pack("<2I", 3453623, 2)
    data += b"".join(struct.pack("<5I", 0, 0, t, 0, at) for t, at in enumerate(pages))
    tags = {256: 4, 257: 3, 258: 16, 262: 1, 273: voxels_at, 279: FRAME.nbytes}
    entries = b"".join(struct.pack("<2H2I", tag, 4, 1, value) for tag, value in tags.items())
    directories = (struct.pack("<H", 6) + entries + struct.pack("<I", to) for to in (pages[1], 0))
    return data + FRAME.tobytes() + b"".join(directories)


def maker_files() -> Iterator[bytes]:
    """Two pages under the header of each acquisition program that voxmill interprets."""

    def pages(*tags: tuple[int, str, int, Any], **options: Any) -> bytes:
        return tiff_of(VOXELS[:, 0, 0], extratags=tags, metadata=None, **options)

    lsm = struct.pack("<4s6i12x3d24xH", b"LI\0\4", 272, 4, 3, 1, 1, 2, 1e-7, 1e-7, 1e-6, 3)
    yield pages((34412, "B", 272, lsm.ljust(272, b"\0")), compression="lzw")
    axes = (struct.pack("<16si8xd64s", *a, 2, b"um") for a in ((b"X", 4), (b"Y", 3), (b"Z", 2)))
    yield pages((34361, "B", 1284, (bytes(284) + b"".join(axes)).ljust(1284, b"\0")))
    planes = (33629, "2I", 2, (1, 2, 3, 4)), (33630, "2I", 2, (450, 1, 520, 1))
    yield pages((33628, "I", 4, (3, 1, 4, 8)), *planes)
    props = {"spatial-calibration-state": "on", "acquisition-time-local": "20240131 01:02:03.4"}
    listed = "".join(f'<prop id="{key}" value="{value}"/>' for key, value in props.items())
    yield pages((270, "s", 0, f"<MetaData>{listed}</MetaData>"))
    yield pages((33445, "I", 1, 2), (33446, "2I", 1, (1, 9)), (274, "H", 1, 6))
    yield pages(description="<PerkinElmer-QPI-ImageDescription/>")


class Seeds:
    """One method for each target."""

    def __init__(self, voxmill: Path, folder: Path) -> None:
        self.voxmill, self.folder = voxmill, folder
        about = {"axes": "TZCYX", "unit": "um", "spacing": 2, "finterval": 0.5}
        self.source = tiff_of(VOXELS, imagej=True, resolution=(2, 2), metadata=about)
        (folder / "source.tif").write_bytes(self.source)

    def of(self, target: str) -> Iterator[bytes]:
        return getattr(self, target.replace("-", "_"))()

    def convert(self, name: str, *words: str) -> Path:
        command = [str(self.voxmill), "run", "source.tif", "-o", name, "--devices", "cpu"]
        subprocess.run([*command, "--overwrite", *words], cwd=self.folder, check=True)
        return self.folder / name

    def written(self, name: str, *words: str) -> bytes:
        return without_chance(self.convert(name, *words).read_bytes())

    def store(self, path: Path, part: str = "") -> bytes:
        names = sorted(file for file in path.rglob("*") if file.is_file())
        files = {str(name.relative_to(self.folder)): name.read_bytes() for name in names}
        return bundle(path.name + part, files)

    def pipeline(self) -> Iterator[bytes]:
        tables = {"dictionary.csv": b"1,2,3,4,5,6,7,8\n" * 2, "keys.csv": b"1\n2\n" * 4}
        for step in json.loads(subprocess.check_output([self.voxmill, "steps", "--json"])):
            named = re.findall(r"[\w.]+\.(?:tif|csv)", step["example"])
            files = {name: tables.get(name) or npy_of(FRAME) for name in named}
            yield bundle(step["example"], files)
            for parameter in step["parameters"]:
                value = (parameter["choices"] or [parameter["default"] or "2"])[-1]
                yield bundle(f"{step['example']} {parameter['name']}={value}", files)
        yield b"crop z=1:-1 y=::-2 x=0 ! bin 2,1,1 ! median 3 ! project max ! convert uint8"
        for encoding in "utf-8-sig", "utf-16", "cp1252":
            yield "# é\r\ngaussian '1, 2'\r\nsubtract \"a b\"\r\n".encode(encoding)

    def expr(self) -> Iterator[bytes]:
        yield b"where(0.1 < a <= 1_000 or not isnan(b), log(a / b), nan)"
        yield b"clip(1 - a * 2.5e-3, 0, max(1, 2, pi)) + b"
        yield b"(a - b) * c / (d - e + f) + atan2(iy, ix) ** -2 ** 0.5 // 3 % iz"
        yield b"((a*a + b*b) * (a*c - d*d)) / ((e*a + f*f) * (round(1e30 % 7) - sin(1e22) * it))"

    def input_names(self) -> Iterator[bytes]:
        frames = dict.fromkeys(("d/t1_z09.npy", "d/t1_z10.npy", "d/t2_z12.npy"), npy_of(FRAME))
        listed = '# frames\r\n"t1_z09.npy"\r\n d\\t1_z10.npy\r\nt2*\r\n'
        names = ["d", "d/t[12]_*.np?", "d/t1_z10.npy\nd/t1_z09.npy", "silx:d/t1_z09.npy?path=/a"]
        for name in [*names, "d/*::raw=uint16be:2,3,4:8", "d/t1_z09.npy::raw=<f4:3"]:
            yield bundle(name, frames)
        for encoding in "utf-8", "utf-16":
            yield bundle("@d/list.txt", frames | {"d/list.txt": listed.encode(encoding)})
        stacks = dict.fromkeys(("1.nii", "2.nii"), self.written("a.nii", "crop t=0 c=0"))
        yield bundle("*.nii", stacks | {f"{n}.json": b'{"EchoTime": %d}' % n for n in (1, 2)})

    def output_names(self) -> Iterator[bytes]:
        older = dict.fromkeys(("o/f_0009.tif", "o/f_10000.tif", "1/{2}_3.png"), b"")
        for name in "o/f_{z:04d}.tif", "{t}/{{{C:d}}}_{z:01}.png", "{name}.h5::/a/{{", "a.zarr/":
            yield bundle(name, older)

    def url(self) -> Iterator[bytes]:
        yield b"https://me:word@[::1]:8/a/../b.h5?sig=a::b&c=d::/entry::missing=fill"
        yield b"s3://bucket/a b/./c.zarr/::0?x=1\n[default]\nregion = eu-west-1\n[profile a]\n"
        yield b"http://host\n[default]\naws_access_key_id=a\nendpoint_url = http://host:9/\n"

    def imagej(self) -> Iterator[bytes]:
        yield description_of(self.written("a.tif"))
        yield description_of(self.written("a.tif", "convert int32"))
        yield description_of(self.source) + b"order=zct\nyunit=\\u00B5m\nzunit=nm\ntunit=ms\ncf=0\n"
        yield b"ImageJ=1\nchannels=2\nframes=40\ncf=7\nc0=1\nc1=2\nc2=3\nc3=4\nzeroclip=true\n"
        yield (
            b"frameNumbers = 1\nSI.hChannels.channelSave = [1;2]\nSI.hFastZ.enable = true\n"
            b"SI.hFastZ.numDiscardFlybackFrames = 1\nSI.hFastZ.numFramesPerVolume = 3\n"
            b"SI.hStackManager.numSlices = 2\nSI.hStackManager.framesPerSlice = Inf\n"
            b"SI.hScan2D.logAverageFactor = 1\nSI.hRoiManager.scanFrameRate = 30\n"
        )
        yield b"shape=(12L, 3, 4)"
        yield (
            b"ImageJ=1\nchannels=2\nframes=6\nvoxmill_frame=zx\nvoxmill_version=1\nvoxmill_metadata={"
            b'"channels":["a",""],"colors":["#00FF00",null],"display_ranges":[[0,1],null],'
            b'"stage_positions":[{"x":1,"z":2,"unit":"um","z_step":-1,"varies_along_t":"x"}]}\n'
        )

    def ome(self) -> Iterator[bytes]:
        yield description_of(self.written("a.ome.tif"))
        yield description_of(self.written("a.ome.tif", "--axes", "pzcyx"))
        modulo = b'<ModuloAlongZ Start="0" End="1"/><ModuloAlongT><Label/></ModuloAlongT></OME>'
        yield description_of(self.written("a.ome.tif")).replace(b"</OME>", modulo)
        image = (
            '<Image Name="{}"><Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="4" SizeY="3" '
            'SizeZ="7" SizeC="1" SizeT="1" PhysicalSizeX="1" PhysicalSizeXUnit="nm" '
            'PhysicalSizeZ="2" TimeIncrement="3" TimeIncrementUnit="h"><TiffData IFD="{}" '
            'PlaneCount="6"><UUID FileName="a.ome.tif">a</UUID></TiffData><TiffData FirstZ="6">'
            '<UUID FileName="b.tif">b</UUID></TiffData><Plane PositionZ="1" PositionZUnit="nm"/>'
            '<Plane TheZ="1" PositionZ="3" PositionZUnit="nm"/></Pixels></Image>'
        )
        xml = f'<OME UUID="a">{image.format("A", 0)}{image.format("B", 6)}</OME>'
        other = {"b.tif": tiff_of(FRAME, description='<OME UUID="b"/>', metadata=None)}
        yield bundle(xml, other)
        pointer = '<OME UUID="a"><BinaryOnly MetadataFile="a.ome"/></OME>'
        yield bundle(pointer, other | {"a.ome": xml.encode()})

    def tiff(self) -> Iterator[bytes]:
        yield micromanager_stack()
        yield bundle(micromanager_stack(), {"a_MMStack_1.ome.tif": micromanager_stack()})
        yield self.written("a.tif", "crop t=0 c=0")
        yield self.written("a.ome.tif", "--compress", "lzw", "crop t=0 c=0")
        yield tiff_of(FRAME, tile=(16, 16), compression="zlib", bigtiff=True, byteorder=">")
        yield tiff_of(VOXELS[0, :, 0], photometric="rgb", planarconfig="separate", rowsperstrip=2)
        yield tiff_of(FRAME > 5)
        yield tiff_of(FRAME.astype("i8"))
        yield tiff_of(FRAME.astype("u1"), colormap=np.arange(768, dtype="u2").reshape(3, 256))
        yield from maker_files()
        red = np.outer([1, 0, 0], np.arange(256)).astype("u1")
        about = {"axes": "CYX", "Labels": ["a", "é"], "Ranges": (0, 9, 1, 5), "LUTs": [red, red]}
        yield tiff_of(VOXELS[0, 0], imagej=True, metadata=about | {"xorigin": 3, "unit": "um"})

    def hdf5_filters(self) -> Iterator[bytes]:
        shuffles = (hdf5plugin.Bitshuffle(16, cname=name) for name in ("none", "lz4", "zstd"))
        for codec, options in enumerate([hdf5plugin.LZ4(64), *shuffles, {"scaleoffset": 0}]):
            with h5py.File(io.BytesIO(), "w") as file:
                data = file.create_dataset("a", data=VOXELS.ravel()[:139], chunks=139, **options)
                yield struct.pack("<3BH", codec, 1, 16, 138) + data.id.read_direct_chunk((0,))[1]

    def bdv(self) -> Iterator[bytes]:
        setup = (
            "<ViewSetup><id>{0}</id><size>4 3 1</size><voxelSize><unit>um</unit><size>1 1 2</size>"
            "</voxelSize><attributes><channel>{0}</channel><tile>1</tile></attributes></ViewSetup>"
        )
        for times in "<first>0</first><last>0</last>", "<integerpattern>0,2-6:2</integerpattern>":
            yield (
                "<SpimData><BasePath>.</BasePath><SequenceDescription>"
                '<ImageLoader format="bdv.hdf5"><hdf5>a.h5</hdf5></ImageLoader>'
                f"<ViewSetups>{setup.format(0)}{setup.format(1)}<Attributes><Channel><id>0</id>"
                f"<name>a</name></Channel></Attributes></ViewSetups><Timepoints>{times}"
                "</Timepoints></SequenceDescription></SpimData>"
            ).encode()

    def npy(self) -> Iterator[bytes]:
        yield self.written("a.npy")
        yield gzip.compress(npy_of(FRAME), mtime=0)
        for kind in ">f2", "<i8", "?":
            yield npy_of(FRAME.astype(kind).T)

    def mrc(self) -> Iterator[bytes]:
        for pipeline in "crop c=0", "crop t=0 c=0 ! convert float32", "crop t=0 z=0 c=0":
            yield self.written("a.mrc", pipeline)

    def nifti(self) -> Iterator[bytes]:
        sidecar = {
            "EchoTime": [1, 2],
            "RepetitionTime": 2,
            "SliceTiming": [0, 1, 2],
            "SliceEncodingDirection": "k-",
            "PhaseEncodingDirection": "j",
            "Note": float("nan"),
        }
        for version in "1", "2":
            image = self.written("a.nii", "--format-version", version, "crop c=0")
            yield bundle(image, {"a.json": json.dumps(sidecar).encode()})
        scaled = nibabel.Nifti1Image(FRAME / 7, np.diag([2.0, -1, 3, 1]), dtype=np.int16)
        yield gzip.compress(scaled.to_bytes(), mtime=0)
        yield scaled.to_bytes()

    def edf(self) -> Iterator[bytes]:
        keys = b"ByteOrder = LowByteFirst ;\nDataType = UnsignedShort ;\nDim_1 = 4 ;\nDim_2 = 3 ;\n"
        frame = b"{\n" + keys + b"Size = 24 ;\nPSize_1 = 1e-4 m ;\n}\n" + FRAME.tobytes()
        yield frame
        yield gzip.compress(3 * frame, mtime=0)
        general = b"\r\n{\r\nEDF_DataFormatVersion = 2.40 ;\r\n" + keys + b"}\r\n"
        yield general + 2 * (b"{\nDim_3 = 2 ;\nCompression = None ;\n}\n" + 2 * FRAME.tobytes())

    def csv(self) -> Iterator[bytes]:
        yield self.written("a.csv", "histogram 4")
        yield b',a,b\n0,1.5,nan\n1,"2",1e3\n'
        yield b't,name,area\n0,"a, ""b""\nc",1.5\n1,\'=d,\n'
        yield b"# note\n0 1 2\n3 4.5 6\n"
        yield "sep=;\r\n1,5;2\r\n;\r\n1,234;4\r\n".encode("utf-16")

    def zarr(self) -> Iterator[bytes]:
        for version, codec in ("2", "none"), ("3", "zstd"):
            options = ("--format-version", version, "--compress", codec)
            for part in "", "::0":
                yield self.store(self.convert("a.zarr", *options, "crop t=0 c=0"), part)
        moved = self.store(self.folder / "a.zarr")
        yield moved.replace(
            b'"scale",', b'"translation", "translation": [1, 2, 3]}, {"type": "scale",'
        )
        forms: list[dict[str, Any]] = [
            {"zarr_format": 2, "order": "F", "compressors": {"id": "blosc"}},
            {"shards": (4, 4), "compressors": None, "dimension_names": ("y", "x")},
            {"filters": zarr.codecs.TransposeCodec(order=(1, 0)), "fill_value": float("nan")},
        ]
        for form in forms:
            path = self.folder / "b.zarr"
            group = zarr.create_group(path, zarr_format=form.pop("zarr_format", 3), overwrite=True)
            group.create_array("a", shape=(3, 4), chunks=(2, 4), dtype="f4", **form)[:2] = 1
            yield self.store(path)
