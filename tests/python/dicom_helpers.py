"""Writing DICOM series with pydicom."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

PATIENT = "Doe^Jane"
AXIAL = [1, 0, 0, 0, 1, 0]


def item(**attributes):
    made = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(made, keyword, value)
    return made


def image(pixels, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """An MR image of series 1. `pixels` is one frame or several; None leaves an attribute out."""
    defaults = {
        "SOPClassUID": uid.MRImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "Modality": "MR",
        "PatientName": PATIENT,
        "PatientID": PATIENT,
        "SeriesDescription": PATIENT,
        "SeriesInstanceUID": f"1.2.3.{attributes.get('SeriesNumber', 1)}",
        "SeriesNumber": 1,
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "NumberOfFrames": len(pixels) if pixels.ndim > 2 else None,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": 8 * pixels.itemsize,
        "HighBit": attributes.get("BitsStored", 8 * pixels.itemsize) - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "PixelData": pixels.astype(
            pixels.dtype.newbyteorder("><"[syntax.is_little_endian])
        ).tobytes(),
    }
    made = item(**(defaults | attributes))
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = syntax
    return made


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def classic(pixels, position, **attributes):
    """One slice, at a position or at that height."""
    place = {
        "ImagePositionPatient": [0, 0, position] if np.isscalar(position) else position,
        "ImageOrientationPatient": AXIAL,
        "PixelSpacing": [0.5, 0.25],
    }
    return image(pixels, **(place | attributes))


def enhanced(pixels, frames, orientation=AXIAL, spacing=(0.5, 0.25), **attributes):
    """Each of `frames` has a `position`, and may have an `echo`, a `time`, a `slope`, a `kind`."""
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=frame["position"])],
            MREchoSequence=[item(EffectiveEchoTime=frame.get("echo"))],
            FrameContentSequence=[item(TemporalPositionIndex=frame.get("time"))],
            PixelValueTransformationSequence=[item(RescaleSlope=frame.get("slope"))],
            MRImageFrameTypeSequence=[item(ComplexImageComponent=frame.get("kind"))],
        )
        for frame in frames
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
        PixelMeasuresSequence=[item(PixelSpacing=list(spacing))],
    )
    return image(
        pixels,
        SOPClassUID=uid.EnhancedMRImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=groups,
        **attributes,
    )


def save_shuffled(datasets, folder, name="{}.dcm"):
    order = np.random.default_rng(0).permutation(len(datasets))
    return [save(datasets[i], folder / name.format(n)) for n, i in enumerate(order)]
