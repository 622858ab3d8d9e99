"""What a CT image's header says about each of its slices."""

import functools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.files.dicom.datasets import frame_attributes, numbers, text
from LungCancerSegLib.files.dicom.patient_names import free_text
from LungCancerSegLib.files.phase_names import percent_phase, projection_kind
from LungCancerSegLib.imaging.grid import Grid

PHASE_ATTRIBUTES = (
    "NominalPercentageOfRespiratoryPhase",
    "TemporalPositionIdentifier",
    "TemporalPositionIndex",
    "NominalPercentageOfCardiacPhase",
    "SeriesDescription",
    "ImageComments",
    "ImageType",
    "ConvolutionKernel",
    "AcquisitionNumber",
)
ACQUISITION, COMMENTS = map(PHASE_ATTRIBUTES.index, ("AcquisitionNumber", "ImageComments"))
_TRIGGERS = ("NominalRespiratoryTriggerDelayTime", "TriggerTime")
_CLOCKS = ("FrameAcquisitionDateTime", "AcquisitionTime", "AcquisitionDateTime")
_NUMBERED_PHASE = re.compile(r"(?<![a-z])(?:phase|bin|gate)\W*(\d{1,2})(?![\d.])", re.IGNORECASE)
_SAME_DIRECTION = 1e-3


@dataclass(frozen=True)
class Plane:
    """A picture's place: the LPS mm of its first pixel, and the steps to the next row and the next column."""

    shape: tuple[int, int]
    origin: np.ndarray
    steps: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.steps[1], self.steps[0])
        return normal / np.linalg.norm(normal)

    def stacks_with(self, other: "Plane") -> bool:
        return self.shape == other.shape and np.abs(self.steps - other.steps).max() < _SAME_DIRECTION

    def grid(self, count: int, slice_step: np.ndarray) -> Grid:
        return Grid((count, *self.shape), np.vstack([np.c_[slice_step, *self.steps, self.origin], (0, 0, 0, 1)]))


@dataclass(frozen=True)
class ImageFile:
    """How an image file stores its pixels. `pixel_offset` is in bytes. `padding` is a range of stored values.

    `scan_name` is what messages call the scan: "CT" or "PET".
    """

    path: Path = field(repr=False)
    class_uid: str
    uid: str
    instance_number: float
    frames: int
    syntax: str
    pixel_offset: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    padding: tuple[int, int] | None
    scan_name: str


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of an image, counted from 0. `phases` holds each attribute that might tell phases apart.

    `trigger_ms` is the time since the breath began. `acquired` and `created` are times of day that serve only to put
    slices in order. Each is NaN if it is unknown.
    """

    file: ImageFile
    frame: int
    plane: Plane
    slope: float
    intercept: float
    phases: tuple[str, ...]
    thickness_mm: float = 0.0
    trigger_ms: float = math.nan
    acquired: float = math.nan
    created: float = math.nan

    def attribute(self, keyword: str) -> str:
        """One of `PHASE_ATTRIBUTES`. Of the comments, only the phase or the projection that they name is kept."""
        return self.phases[PHASE_ATTRIBUTES.index(keyword)]


def slices_of(path: Path, dataset: Dataset, modality: str) -> list[Slice]:
    """One slice for each frame of an image. The dataset's pixel data may be deferred."""
    frames = frame_attributes(dataset)
    file = ImageFile(
        path=path,
        class_uid=text(dataset, "SOPClassUID"),
        uid=text(dataset, "SOPInstanceUID"),
        instance_number=_number(dataset, "InstanceNumber", 0),
        frames=len(frames),
        syntax=str(dataset.file_meta.TransferSyntaxUID),
        pixel_offset=dataset.get_item("PixelData", keep_deferred=True).value_tell,  # type: ignore[attr-defined]
        bits_allocated=int(dataset.BitsAllocated),
        bits_stored=int(dataset.BitsStored),
        signed=bool(dataset.PixelRepresentation),
        padding=_padding(dataset),
        scan_name="PET" if modality == "PT" else modality,
    )
    if _number(dataset, "NumberOfFrames", 1) > len(frames):
        raise ValueError("frames without positions")
    return [
        Slice(
            file=file,
            frame=number,
            plane=plane_of(frame),
            slope=_number(frame, "RescaleSlope", 1),
            intercept=_number(frame, "RescaleIntercept", 0),
            phases=_phases(frame),
            thickness_mm=_thickness_mm(frame),
            trigger_ms=_time(frame, _TRIGGERS),
            acquired=_time(frame, _CLOCKS),
            created=_time(frame, ("ContentTime",)),
        )
        for number, frame in enumerate(frames)
    ]


def plane_of(frame: Dataset) -> Plane:
    directions = np.reshape(numbers(frame, "ImageOrientationPatient"), (2, 3))[::-1]
    steps = directions * np.reshape(numbers(frame, "PixelSpacing"), (2, 1))
    origin = np.reshape(numbers(frame, "ImagePositionPatient"), 3)
    if not (np.isfinite([*steps, origin]).all() and np.linalg.det(steps @ steps.T) > 1e-12):
        raise ValueError("no valid position")
    return Plane((int(frame.Rows), int(frame.Columns)), origin, steps)


def _phases(frame: Dataset) -> tuple[str, ...]:
    read = {"SeriesDescription": free_text}
    values = [read.get(keyword, text)(frame, keyword) if keyword in frame else "" for keyword in PHASE_ATTRIBUTES]
    values[COMMENTS] = _phase_in(values[COMMENTS])
    return tuple(values)


@functools.lru_cache(64)
def _phase_in(comments: str) -> str:
    """The phase or projection that the comments name. The rest is dropped, as it may name the patient."""
    numbered = _NUMBERED_PHASE.search(comments)
    return projection_kind(comments) or percent_phase(comments) or (f"phase {int(numbered[1])}" if numbered else "")


def _time(frame: Dataset, keywords: tuple[str, ...]) -> float:
    """The first of these times that the frame has, or NaN. A malformed one does not spoil the slice."""
    for keyword in (keyword for keyword in keywords if keyword in frame):
        try:
            return float(re.split(r"(?<=\d)[+-]", text(frame, keyword).replace(":", ""))[0])
        except ValueError:
            continue
    return math.nan


def _number(dataset: Dataset, keyword: str, default: float) -> float:
    return (*numbers(dataset, keyword), default)[0]


def _thickness_mm(frame: Dataset) -> float:
    """The slice thickness, or 0 if it is absent or malformed. Nothing is placed by it."""
    try:
        thickness_mm = _number(frame, "SliceThickness", 0)
    except ValueError:
        return 0.0
    return thickness_mm if 0 < thickness_mm < np.inf else 0.0


def _padding(dataset: Dataset) -> tuple[int, int] | None:
    ends = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Scanners often give the wrong one of the two types that these attributes allow.
    stored = np.array([end for end in ends if isinstance(end, int)]).astype(
        "i2" if dataset.PixelRepresentation else "u2"
    )
    return (int(stored.min()), int(stored.max())) if stored.size else None
