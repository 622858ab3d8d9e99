"""Which images a structure set or a segmentation says that it was drawn on."""

from collections.abc import Iterable, Sequence

from pydicom import Dataset

from LungCancerSegLib.files.dicom.datasets import text
from LungCancerSegLib.files.dicom.patient_names import free_text
from LungCancerSegLib.imaging.identity import Identifiers, name_digest

RT_SERIES = ("ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence")


def identifiers_of(dataset: Dataset) -> Identifiers:
    patient = text(dataset, "PatientID"), name_digest(text(dataset, "PatientName"))
    return Identifiers.of(*patient, *referenced_frames(dataset))


def referenced_frames(dataset: Dataset) -> frozenset[str]:
    """The frames of reference that the coordinates are in."""
    return (
        _values(items(dataset, "StructureSetROISequence"), "ReferencedFrameOfReferenceUID")
        or _values(items(dataset, "ReferencedFrameOfReferenceSequence"), "FrameOfReferenceUID")
        or _values([dataset], "FrameOfReferenceUID")
    )


def referenced_series(dataset: Dataset) -> frozenset[str]:
    return _values(items(dataset, *RT_SERIES) + items(dataset, "ReferencedSeriesSequence"), "SeriesInstanceUID")


def referenced_images(dataset: Dataset) -> frozenset[str]:
    images = items(dataset, *RT_SERIES, "ContourImageSequence")
    images += items(dataset, "ReferencedSeriesSequence", "ReferencedInstanceSequence")
    if not images:
        images = items(dataset, "ROIContourSequence", "ContourSequence", "ContourImageSequence")
    return _values(images, "ReferencedSOPInstanceUID")


def outlined_images(dataset: Dataset, names: Sequence[str]) -> frozenset[str]:
    """The images that the named ROIs, or all, have outlines on. One structure set may span several phases."""
    rois = items(dataset, "StructureSetROISequence")
    numbers = {text(roi, "ROINumber") for roi in rois if not names or free_text(roi, "ROIName", dataset) in names}
    outlined = [roi for roi in items(dataset, "ROIContourSequence") if text(roi, "ReferencedROINumber") in numbers]
    images = (image for roi in outlined for image in items(roi, "ContourSequence", "ContourImageSequence"))
    return _values(images, "ReferencedSOPInstanceUID")


def items(dataset: Dataset, *sequences: str) -> list[Dataset]:
    """All the items at the end of a chain of nested sequences, any of which may be absent."""
    found = [dataset]
    for keyword in sequences:
        found = [item for parent in found for item in parent.get(keyword) or []]
    return found


def _values(datasets: Iterable[Dataset], keyword: str) -> frozenset[str]:
    return frozenset(text(dataset, keyword) for dataset in datasets) - {""}
