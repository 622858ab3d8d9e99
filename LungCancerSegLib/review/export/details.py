"""What an export adds to the review's own record."""

from dataclasses import dataclass

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.pet_figures import PetFigures
from LungCancerSegLib.review.record import Record

COMPUTED_HAS_NO_SERIES = (
    "This image was computed here, so the planning system does not have it. "
    "For a DICOM export, put the IGTV on the series that you plan on."
)


@dataclass(frozen=True)
class DicomFileWritten:
    """`names` are those that our contours have in it. `is_extended` marks a copy of another structure set."""

    file: str
    series_uid: str
    instance_uid: str
    names: tuple[str, ...]
    is_extended: bool


@dataclass(frozen=True)
class PhaseFiles:
    """One phase's accepted contours, ready to be written. `contents` are by their path in the export's folder."""

    contents: dict[str, bytes]
    dicom_files: tuple[DicomFileWritten, ...]
    warnings: tuple[Caution, ...]


@dataclass(frozen=True)
class ExportDetails:
    """`record` is the whole review of a 4D-CT, and None where there is one image."""

    warnings: tuple[Caution, ...]
    concerns: tuple[Concern, ...]
    is_acknowledged: bool
    dicom_files: tuple[DicomFileWritten, ...]
    record: Record | None = None
    pet: PetFigures | None = None
