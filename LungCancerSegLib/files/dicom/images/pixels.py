"""Decoding slices to Hounsfield units."""

import io
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, encaps, uid
from pydicom.pixels import iter_pixels

from LungCancerSegLib.atomic import scratch_folder
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import describe_file, open_dataset, refusing_damage, starts_encapsulated
from LungCancerSegLib.files.dicom.images.slices import ImageFile, Slice
from LungCancerSegLib.files.volumes.itk_guards import decoder_errors_raised
from LungCancerSegLib.imaging.hounsfield import AIR_HU, DENSEST_HU

_PLAIN_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_PIXELS_START, _PIXELS_END = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff", b"\xfe\xff\xdd\xe0\0\0\0\0"
_THREADS = min(os.cpu_count() or 1, 8)
_TISSUE_HU = (-500, 500)

Rescale = Callable[[np.ndarray, Slice], np.ndarray]
"""From a slice's stored values to whole Hounsfield units, or to the values of a PET."""


def read_slices(slices: Sequence[Slice], rescale: Rescale | None = None, dtype: type = np.int16) -> np.ndarray:
    """Decodes slices in parallel, to [slice, row, column]. Without `rescale` these are HU, with padding as air."""
    result: np.ndarray = np.empty((len(slices), *slices[0].plane.shape), dtype)
    by_file = defaultdict(list)
    for index in sorted(range(len(slices)), key=lambda index: slices[index].frame):
        by_file[slices[index].file.path].append(index)

    def read_file(folder: Path | None, indices: list[int]) -> None:
        planes = _decoded_slices([slices[index] for index in indices], rescale or _rescaled, folder)
        for index, plane in zip(indices, planes, strict=True):
            result[index] = plane

    plain = all(item.file.syntax in _PLAIN_SYNTAXES for item in slices)
    try:
        with ExitStack() as stack:
            folder = None
            if not plain:
                stack.enter_context(decoder_errors_raised())
                folder = stack.enter_context(scratch_folder())
            pool = stack.enter_context(ThreadPoolExecutor(_THREADS))
            list(pool.map(partial(read_file, folder), by_file.values()))
    except RuntimeError as error:
        remedy = f"Copy or export the {slices[0].file.scan_name} again."
        raise InputError(f"A compressed slice is damaged ({error}). {remedy}") from error
    return result


def _decoded_slices(slices: Sequence[Slice], rescale: Rescale, folder: Path | None) -> Iterator[np.ndarray]:
    """Decodes and rescales the slices of one file, in the order of its frames. Compressed ones need a `folder`."""
    file = slices[0].file
    frames, shape = [item.frame for item in slices], slices[0].plane.shape
    if file.syntax not in uid.AllTransferSyntaxes:
        raise _undecodable(file)
    with refusing_damage(file.path):
        if file.syntax in _PLAIN_SYNTAXES:
            stored = _plain(file, frames, shape)
        elif folder and uid.UID(file.syntax).is_encapsulated:
            stored = _compressed(file, frames, shape, folder)
        else:
            stored = iter_pixels(open_dataset(file.path), indices=frames)
        for item, values in zip(slices, stored, strict=True):
            yield rescale(values.reshape(shape), item)


def _plain(file: ImageFile, frames: Sequence[int], shape: tuple[int, int]) -> Iterator[np.ndarray]:
    dtype = np.dtype(f"<{'i' if file.signed else 'u'}{file.bits_allocated // 8}")
    size, unused_bits = shape[0] * shape[1] * dtype.itemsize, file.bits_allocated - file.bits_stored
    with file.path.open("rb") as stream:
        for frame in frames:
            stream.seek(file.pixel_offset + frame * size)
            data = stream.read(size)
            if frame == 0 and starts_encapsulated(data):
                raise ValueError("compressed pixels under a plain transfer syntax")
            values = np.frombuffer(data, dtype)
            yield values << unused_bits >> unused_bits if unused_bits else values


def _compressed(file: ImageFile, frames: Sequence[int], shape: tuple[int, int], folder: Path) -> Iterator[np.ndarray]:
    """Decodes frames with SimpleITK, which has every common codec.

    It reads only files and rescales them in its own way, so each frame goes into a small file of its own.
    """
    import SimpleITK as sitk

    header = _bare_header(file.syntax, shape, file.bits_allocated, file.bits_stored, file.signed)
    wanted, path = set(frames), folder / f"{threading.get_ident()}.dcm"
    with file.path.open("rb") as stream:
        stream.seek(file.pixel_offset)
        for number, frame in enumerate(encaps.generate_frames(stream, number_of_frames=file.frames)):
            if number in wanted:
                path.write_bytes(header + _PIXELS_START + encaps.encapsulate([frame]) + _PIXELS_END)
                try:
                    yield sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO="GDCMImageIO"))
                except RuntimeError as error:
                    raise _undecodable(file) from error
                path.unlink()  # Writing over a file makes some file systems wait for the disk.


@lru_cache
def _bare_header(syntax: str, shape: tuple[int, int], bits_allocated: int, bits_stored: int, signed: bool) -> bytes:
    image, encoded = Dataset(), io.BytesIO()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.UID(syntax)
    image.SOPClassUID, image.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    image.Rows, image.Columns = shape
    image.BitsAllocated, image.BitsStored, image.HighBit = bits_allocated, bits_stored, bits_stored - 1
    image.PixelRepresentation = int(signed)
    image.save_as(encoded, enforce_file_format=True)
    return encoded.getvalue()


def _undecodable(file: ImageFile) -> InputError:
    return InputError(
        f"A DICOM file is damaged, or its compression ({uid.UID(file.syntax).name}) cannot be read "
        f"({describe_file(file.path)}). Export the {file.scan_name} uncompressed."
    )


def _rescaled(stored: np.ndarray, item: Slice) -> np.ndarray:
    values = stored.astype(np.float32)
    if item.slope != 1:
        values *= item.slope
    values += item.intercept
    if item.file.padding:
        low, high = item.file.padding
        # A padding value that is also the value of tissue would punch holes in the patient.
        if not _TISSUE_HU[0] < low * item.slope + item.intercept < _TISSUE_HU[1]:
            values[(stored >= low) & (stored <= high)] = AIR_HU
    return np.rint(values.clip(AIR_HU, DENSEST_HU, out=values), out=values)
