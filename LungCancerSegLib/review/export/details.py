"""The values of an export: its options, its content, and the details that go into its report."""

from dataclasses import dataclass, field
from typing import Literal

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.review.comparison import ReferenceUse
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.pet_figures import PetFigures
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.record import Record

DicomFormat = Literal["rtstruct", "seg"]

COMPUTED_HAS_NO_SERIES = (
    "This image was computed here, so the planning system does not have it. "
    "For a DICOM export, put the IGTV on the series that you plan on."
)


@dataclass(frozen=True)
class ExportOptions:
    """What the user chose for an export. Paths are strings, since the options travel to the worker as JSON.

    - `parent_folder`: where the export's own new folder goes.
    - `dicom_folder`: holds the CT's DICOM files, which `dicom_formats` and `into` need.
    - `accept_loss`: write DICOM even if a part of a contour lies on missing slices.
    - `into`: a structure set. The RTSTRUCT is then a copy of it, with the contours added.
    - `acknowledged`: the concerns that the user has seen. Any other stops the export. With None, no concern stops it,
      and each is recorded as not acknowledged.
    - `with_phases`: also export each phase's accepted GTVs, beside the IGTVs of a 4D-CT.
    - `label`: ends the new folder's name, so that it can be told from other patients'.
    """

    parent_folder: str
    dicom_formats: tuple[DicomFormat, ...] = ()
    dicom_folder: str = ""
    accept_loss: bool = False
    into: str = ""
    acknowledged: tuple[Concern, ...] | None = ()
    with_phases: bool = False
    label: str = ""

    @property
    def formats_to_write(self) -> tuple[DicomFormat, ...]:
        """`dicom_formats`, and RTSTRUCT if there is a structure set to extend."""
        if self.into and "rtstruct" not in self.dicom_formats:
            return (*self.dicom_formats, "rtstruct")
        return self.dicom_formats

    def is_stopped_by(self, concerns: tuple[Concern, ...]) -> bool:
        return self.acknowledged is not None and not set(concerns) <= set(self.acknowledged)


@dataclass(frozen=True)
class DicomFileWritten:
    """One exported DICOM file. `names` are our contours' in it. `is_extended` marks a copy of another structure set."""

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
class ExportContent:
    """A review to export from its image `image_key`, with `references` to compare and the files of `export_phase`."""

    record: Record
    image_key: str
    references: tuple[Segment, ...] = ()
    reference_use: ReferenceUse = field(default_factory=ReferenceUse)
    pet: PetFigures | None = None
    phase_files: tuple[PhaseFiles, ...] = ()

    @property
    def listing(self) -> Listing:
        return Listing.of(self.record, self.image_key)


@dataclass(frozen=True)
class ExportDetails:
    """The outcome of checking and writing the contours, for the report."""

    warnings: tuple[Caution, ...]
    concerns: tuple[Concern, ...]
    is_acknowledged: bool
    dicom_files: tuple[DicomFileWritten, ...]
