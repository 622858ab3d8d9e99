"""Which images a structure set or a segmentation says that it was drawn on."""

from collections.abc import Iterable

from pydicom import Dataset

from LungCancerSegLib.files.dicom.datasets import text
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


def items(dataset: Dataset, *sequences: str) -> list[Dataset]:
    """All the items at the end of a chain of nested sequences, any of which may be absent."""
    found = [dataset]
    for keyword in sequences:
        found = [item for parent in found for item in parent.get(keyword) or []]
    return found


def _values(datasets: Iterable[Dataset], keyword: str) -> frozenset[str]:
    return frozenset(text(dataset, keyword) for dataset in datasets) - {""}
