"""Decoding the frames of a DICOM segmentation."""

import math
import zlib
from collections.abc import Iterator

import numpy as np
from pydicom import Dataset, encaps, uid
from pydicom.pixels import get_decoder, iter_pixels

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import DAMAGE, starts_encapsulated

_FRAME_DEFLATE = "1.2.840.10008.1.2.8.1"


def seg_pictures(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    """Decodes the `count` frames of a SEG, each as [row, column]."""
    syntax = uid.UID(dataset.file_meta.TransferSyntaxUID)
    if int(dataset.get("NumberOfFrames") or count) != count:
        raise InputError(
            f"The SEG has {dataset.NumberOfFrames} frames, but positions for {count}. Export the contours again."
        )
    if syntax in uid.UncompressedTransferSyntaxes:
        yield from _uncompressed(dataset, count)
        return
    pixel_data = dataset.PixelData
    try:
        if syntax == _FRAME_DEFLATE or (syntax == uid.RLELossless and dataset.BitsAllocated == 1):
            decode = _inflated if syntax == _FRAME_DEFLATE else _rle_decoded
            for frame in encaps.generate_frames(pixel_data, number_of_frames=count):
                yield _picture(decode(frame, dataset), dataset)
        else:
            # Image codecs give a whole byte for each one-bit pixel.
            yield from iter_pixels(dataset, raw=True, bits_allocated=max(dataset.BitsAllocated, 8))
    except DAMAGE:
        raise InputError(
            f"The SEG's compression ({syntax.name}) cannot be read, or its frames are broken. Export it uncompressed."
        ) from None


def _uncompressed(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    data, frame_bits = dataset.PixelData, dataset.Rows * dataset.Columns * dataset.BitsAllocated
    if dataset["PixelData"].is_undefined_length or starts_encapsulated(data):
        raise InputError(
            "The SEG's pixels are encapsulated as if compressed, but its transfer syntax says that they are not. "
            "Export the contours again."
        )
    # Frames should follow each other bit by bit, but some programs start each on a whole byte or word.
    strides = [math.ceil(frame_bits / unit) * unit for unit in ((1, 8, 16) if dataset.BitsAllocated == 1 else (8,))]
    stride = next((bits for bits in strides if 0 <= len(data) - math.ceil(count * bits / 8) <= 1), None)
    if stride is None:
        raise InputError("The SEG's pixels are truncated or do not fit its frames. Export the contours again.")
    if dataset.BitsAllocated != 1:
        yield from iter_pixels(dataset, raw=True)
        return
    # pydicom misreads single-bit frames that do not start on a whole byte.
    packed = np.frombuffer(data, np.uint8)
    for start in range(0, count * stride, stride):
        bits = np.unpackbits(packed[start // 8 : (start + frame_bits) // 8 + 1], bitorder="little")
        yield bits[start % 8 :][:frame_bits].reshape(dataset.Rows, dataset.Columns)


def _inflated(frame: bytes, dataset: Dataset) -> bytes:
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(frame, 2 * dataset.Rows * dataset.Columns + 2)


def _rle_decoded(frame: bytes, dataset: Dataset) -> bytes:
    """Decodes a frame of one-bit RLE, which holds either a byte for each pixel or packed bits."""

    def row_of(size: int) -> bytes:
        rows = dataset.Rows if size % dataset.Rows == 0 else 1
        decoded, _ = get_decoder(uid.RLELossless).as_buffer(
            encaps.encapsulate([frame]),
            rows=rows,
            columns=size // rows,
            number_of_frames=1,
            samples_per_pixel=1,
            bits_allocated=8,
            bits_stored=8,
            pixel_representation=0,
            photometric_interpretation="MONOCHROME2",
        )
        return bytes(decoded)[:size]

    try:
        return row_of(dataset.Rows * dataset.Columns)
    except RuntimeError:
        return row_of(math.ceil(dataset.Rows * dataset.Columns / 8))


def _picture(data: bytes, dataset: Dataset) -> np.ndarray:
    size = dataset.Rows * dataset.Columns
    values = np.frombuffer(data, "<u2" if dataset.BitsAllocated == 16 else np.uint8)
    if dataset.BitsAllocated == 1 and len(values) < size:
        values = np.unpackbits(values, bitorder="little")
    return values[:size].reshape(dataset.Rows, dataset.Columns)
