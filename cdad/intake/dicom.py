"""A DICOM file's first frame, as a viewer shows it."""

import io
from collections.abc import Callable

import imagecodecs
import numpy as np
import pydicom
from PIL import Image
from pydicom import pixels, uid
from pydicom.encaps import get_frame

from cdad.intake.formats import Unreadable, check_pixels
from cdad.intake.levels import between, to_bytes

# Common in hospitals. pydicom's own decoders for these are further packages, some under the GPL.
_BEYOND_PILLOW: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(
        (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1), imagecodecs.jpeg8_decode
    ),
}


def open_dicom(data: bytes, max_pixels: int) -> Image.Image:
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if "Rows" not in dataset:
        raise Unreadable("a DICOM file that holds no picture")
    check_pixels(dataset.Rows * dataset.Columns, max_pixels)
    values = _first_frame(dataset)
    kind = dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, dataset)[..., :3]
    if values.ndim == 3:
        return Image.fromarray(to_bytes(values))
    grey = _windowed(values, dataset)
    return Image.fromarray(255 - grey if kind == "MONOCHROME1" else grey)


def _first_frame(dataset: pydicom.FileDataset) -> np.ndarray:
    meta = dataset.file_meta
    if "TransferSyntaxUID" not in meta:  # Older scanners write no header.
        meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    syntax = meta.TransferSyntaxUID
    if syntax in uid.MPEGTransferSyntaxes:
        raise Unreadable("a DICOM video")
    if syntax in _BEYOND_PILLOW:
        frames = int(dataset.get("NumberOfFrames") or 1)
        frame = get_frame(dataset.PixelData, 0, number_of_frames=frames)
        # With room given, a frame that claims to be larger than the file says is refused.
        room = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * 2
        values = _BEYOND_PILLOW[syntax](frame, out=bytearray(room))
        sign = 2 ** (dataset.BitsStored - 1)
        return (values.astype(np.int32) ^ sign) - sign if dataset.PixelRepresentation else values
    if not pixels.get_decoder(syntax).is_available:
        raise Unreadable(f"DICOM compressed as {syntax.name}, which needs a plugin for pydicom")
    return pixels.pixel_array(dataset, index=0)


def _windowed(stored: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray:
    values = pixels.apply_modality_lut(stored, dataset)
    if dataset.get("WindowCenter") is not None and dataset.get("WindowWidth"):
        # The window's own ends are black and white, whether or not this image reaches them.
        with np.errstate(over="ignore"):
            ends = pixels.apply_windowing(np.array([-1e12, 1e12]), dataset)
        return between(pixels.apply_windowing(values, dataset), ends[0], ends[1], True)
    if dataset.get("VOILUTSequence"):
        values = pixels.apply_voi(values.astype(np.int32), dataset)
    if values.dtype == np.uint8 and dataset.BitsStored == 8:
        return values
    real = stored != dataset.get("PixelPaddingValue")
    shown = values[real] if real.any() else values
    return between(values, float(shown.min()), float(shown.max()), real)
