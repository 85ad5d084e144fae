"""Files in the formats of instruments, which Pillow does not write."""

import io

import pydicom
import tifffile


def tiff(values, **options):
    buffer = io.BytesIO()
    usual = {"photometric": "rgb" if values.ndim == 3 else "minisblack"}
    tifffile.imwrite(buffer, values, **usual | options)
    return buffer.getvalue()


def dicom(values, kind="MONOCHROME2", compression=None, **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, kind, 8 * values.itemsize)
    dataset.update(fields)
    if compression:
        dataset.compress(compression)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
