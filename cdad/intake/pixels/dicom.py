"""A DICOM file's picture, as a viewer shows it."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import imagecodecs
import numpy as np
import pydicom
from pydicom import Dataset, pixels, uid
from pydicom.encaps import get_frame
from pydicom.multival import MultiValue
from scipy.special import expit

from cdad.intake.pixels.formats import Unreadable, check_pixels
from cdad.intake.pixels.frames import telling_frame
from cdad.intake.pixels.levels import Measured, Stored, as_image, between, real_values

# Common in hospitals. pydicom's own decoders for these are further packages, some under the GPL.
# Each leaves the bands as they are stored: a JPEG that is said to be RGB is not converted.
_AS_STORED = partial(imagecodecs.jpeg8_decode, colorspace="RGB", outcolorspace="RGB")
_JPEGS = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_CODECS: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(_JPEGS, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
_FROM_YBR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
# Where an enhanced file keeps what a classic one has at its top.
_GROUPS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
_WIDE = 16  # In a window this wide, one unit more or less hardly shows.


def read_dicom(data: bytes) -> pydicom.FileDataset:
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # Older scanners write no header.
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def open_dicom(data: bytes, max_pixels: int, frame: int | None) -> Stored:
    dataset = read_dicom(data)
    if "Rows" not in dataset:
        raise Unreadable("a DICOM file that holds no picture")
    check_pixels(dataset.Rows * dataset.Columns, max_pixels)
    count, read = _frame_count(dataset), partial(_frame, dataset)
    index, values = telling_frame(count, read) if frame is None else (frame, read(frame))
    return replace(_stored(dataset, index, values), frames=count)


def _stored(dataset: Dataset, index: int, values: np.ndarray) -> Stored:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, dataset)[..., :3]
    if values.ndim == 2:
        _take_up_groups(dataset, index)
        return _grey(values, dataset)
    colours = as_image(values) if values.dtype == np.uint8 else Measured.of(values)
    holder = (dataset.get("OpticalPathSequence") or [dataset])[0]  # A slide has it there.
    return Stored(colours, holder.get("ICCProfile"), is_plain=False)


def _frame_count(dataset: Dataset) -> int:
    return max(int(dataset.get("NumberOfFrames") or 1), 1)


def _frame(dataset: pydicom.FileDataset, index: int) -> np.ndarray:
    """Stored values, or RGB."""
    syntax, colours = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    if syntax in uid.MPEGTransferSyntaxes:
        raise Unreadable("a DICOM video")
    if syntax in _CODECS:
        frame = get_frame(dataset.PixelData, index, number_of_frames=_frame_count(dataset))
        values = _decompressed(frame, dataset)
        if syntax == uid.JPEGExtended12Bit and values.ndim == 3 and frame[6:10] == b"JFIF":
            colours = "YBR_FULL"  # Whatever the file says.
    elif (decoder := pixels.get_decoder(syntax)).is_available:
        options = pixels.as_pixel_options(dataset)
        values, found = decoder.as_array(dataset, index=index, raw=True, **options)
        colours = found["photometric_interpretation"]
    else:
        raise Unreadable(f"DICOM compressed as {syntax.name}, which needs a plugin for pydicom")
    if colours not in ("YBR_FULL", "YBR_FULL_422"):
        return values
    half = 2 ** (dataset.BitsStored - 1)  # pydicom converts 8 bits alone.
    rgb = (values - np.array([0, half, half], np.float32)) @ _FROM_YBR
    return rgb.round().clip(0, 2 * half - 1).astype(values.dtype)


def _decompressed(frame: bytes, dataset: pydicom.FileDataset) -> np.ndarray:
    syntax, bands = dataset.file_meta.TransferSyntaxUID, dataset.SamplesPerPixel
    codec = _AS_STORED if syntax in _JPEGS and bands == 3 else _CODECS[syntax]
    # With room given, a frame that claims to be larger than the file says is refused.
    values = codec(frame, out=bytearray(dataset.Rows * dataset.Columns * bands * 4))
    if not dataset.PixelRepresentation or values.dtype.kind == "i":
        return values
    # The sign is the top stored bit, whether or not the writer repeated it in the bits above.
    sign = 2 ** (dataset.BitsStored - 1)
    return ((values.astype(np.int32) & (2 * sign - 1)) ^ sign) - sign


def _take_up_groups(dataset: Dataset, index: int) -> None:
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    for groups in (*shared[:1], *own[index : index + 1]):
        for name in _GROUPS:
            for item in (groups.get(name) or [])[:1]:
                dataset.update(item)


def _grey(stored: np.ndarray, dataset: Dataset) -> Stored:
    values = _rescaled(stored, dataset)
    real = real_values(values) if stored.dtype.kind == "f" else np.ones(stored.shape, bool)
    is_inverted = (
        dataset.PhotometricInterpretation == "MONOCHROME1"
        or dataset.get("PresentationLUTShape") == "INVERSE"
    )
    centre, width = _first(dataset, "WindowCenter"), _first(dataset, "WindowWidth")
    if centre is not None and width is not None and width > 0:
        levels = _windowed(values, real, centre, width, dataset.get("VOILUTFunction"))
    elif dataset.get("VOILUTSequence"):
        levels = _looked_up(values, dataset.VOILUTSequence[0])
    elif stored.dtype == np.uint8 and dataset.BitsStored == 8:
        levels = stored
    else:
        if (padding := _first(dataset, "PixelPaddingValue")) is not None:
            limit = _first(dataset, "PixelPaddingRangeLimit")
            low, high = sorted((padding, padding if limit is None else limit))
            real &= (stored < low) | (stored > high)
        modality = str(dataset.get("Modality") or "")
        return Stored(Measured(values[..., None], real[..., None], is_inverted, None, modality))
    return Stored(as_image(255 - levels if is_inverted else levels), is_plain=False)


def _rescaled(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    if dataset.get("ModalityLUTSequence"):
        return pixels.apply_modality_lut(stored.astype(np.int32), dataset).astype(float)
    slope, intercept = _first(dataset, "RescaleSlope"), _first(dataset, "RescaleIntercept")
    return stored.astype(float) * (slope or 1) + (intercept or 0)


def _windowed(
    values: np.ndarray, real: np.ndarray, centre: float, width: float, function: str | None
) -> np.ndarray:
    """The window's own ends are black and white, whether or not this image reaches them."""
    if function == "SIGMOID":
        return between(expit(4 * (values - centre) / width), 0, 1, real)
    # The usual function ends one unit early, which leaves nothing of a window over ratios.
    counts_units = width >= _WIDE or (width > 1 and np.array_equal(values, values.round()))
    short = counts_units and function != "LINEAR_EXACT"
    return between(values, centre - width / 2, centre + width / 2 - short, real)


def _looked_up(values: np.ndarray, lut: Dataset) -> np.ndarray:
    """pydicom's own wraps around for values far beyond the table, and in a long 8-bit one."""
    (count, first, _), data = lut.LUTDescriptor, lut.LUTData
    if isinstance(data, bytes):
        data = np.frombuffer(data, "u1" if len(data) == count else "<u2")
    table = between(np.asarray(data), float(np.min(data)), float(np.max(data)))
    return table.take((values - first).astype(np.int32), mode="clip")


def _first(dataset: Dataset, keyword: str) -> float | None:
    value = dataset.get(keyword)
    value = value[0] if isinstance(value, MultiValue) else value
    return None if value in (None, "") else float(value)
