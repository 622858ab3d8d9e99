"""What an export adds to the review's own record."""

from dataclasses import dataclass

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.review.checklist import Concern


@dataclass(frozen=True)
class DicomFileWritten:
    """`names` are those that our contours have in it. `is_extended` marks a copy of another structure set."""

    file: str
    series_uid: str
    instance_uid: str
    names: tuple[str, ...]
    is_extended: bool


@dataclass(frozen=True)
class Handover:
    warnings: tuple[Caution, ...]
    concerns: tuple[Concern, ...]
    is_acknowledged: bool
    dicom_files: tuple[DicomFileWritten, ...]
