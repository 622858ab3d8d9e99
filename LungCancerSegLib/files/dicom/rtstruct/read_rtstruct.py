"""From an RT structure set's ROIs to masks on the CT's grid."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.files.contours.belonging import OUTSIDE
from LungCancerSegLib.files.contours.contour_set import ContourSet, UnreadableContour
from LungCancerSegLib.files.contours.conventions import ROI_TYPES, named_target
from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.files.dicom.datasets import numbers, text
from LungCancerSegLib.files.dicom.patient_names import free_text
from LungCancerSegLib.files.dicom.planes import TargetSlices
from LungCancerSegLib.files.dicom.provenance import TARGET_CODES, append_with_provenance
from LungCancerSegLib.files.dicom.references import items
from LungCancerSegLib.files.dicom.rtstruct.outlines import rasterised
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.segment import Colour, Segment
from LungCancerSegLib.imaging.volume import Volume

XOR = "CLOSEDPLANAR_XOR"

_CLOSED = ("CLOSED_PLANAR", XOR, "INTERPOLATED_PLANAR", "")
_FARTHEST_MM = 1e7


def read_rtstruct(dataset: Dataset, target: TargetSlices, warn: Warn) -> ContourSet:
    """One segment for each ROI. Points and ROIs without contours give empty masks."""
    drawings = defaultdict(list)
    for drawing in items(dataset, "ROIContourSequence"):
        drawings[_number(drawing, "ReferencedROINumber")].append(drawing)
    if not drawings and "RTROIObservationsSequence" not in dataset:
        raise EOFError("the file ends before its contours")
    rois = [(_number(roi, "ROINumber"), roi) for roi in items(dataset, "StructureSetROISequence")]
    uses = Counter(number for number, _ in rois)
    unlisted = [number for number in drawings if number not in uses]
    # Where outlines belong to no listed ROI, an ROI that seems to have none may have lost them.
    has_orphans = any(_contours(drawings[number]) for number in unlisted)
    observations = {_number(item, "ReferencedROINumber"): item for item in items(dataset, "RTROIObservationsSequence")}
    result = ContourSet()
    for number, roi in rois + [(number, Dataset()) for number in unlisted if _contours(drawings[number])]:
        name, contours = free_text(roi, "ROIName", dataset) or _name(number), _contours(drawings[number])
        try:
            if uses[number] > 1:
                raise UnreadableContour("another ROI has the same number")
            if has_orphans and not drawings[number]:
                raise UnreadableContour("no outlines have its number, and some have a number that no ROI has")
            if target.frame_uid and text(roi, "ReferencedFrameOfReferenceUID") not in (target.frame_uid, ""):
                raise UnreadableContour("it was drawn in another frame of reference")
            mask = _mask(name, contours, target, warn)
            segment = _typed(Segment(name, mask, _colour(drawings[number])), observations.get(number, Dataset()))
            append_with_provenance(result, segment, roi, stored_outlines(contours))
        except UnreadableContour as reason:
            result.refuse(name, str(reason))
    return result


def stored_outlines(contours: Sequence[Dataset]) -> Iterator[bytes]:
    """The bytes of each outline that a seal covers."""
    return (_kind(item).encode() + np.array(numbers(item, "ContourData"), "<f8").tobytes() for item in contours)


def _typed(segment: Segment, observation: Dataset) -> Segment:
    """The segment with its ROI type and its kind of target. ITV is no defined type, so it is kept only as the kind."""
    roi_type = text(observation, "RTROIInterpretedType")
    codes = [text(code, "CodeValue") for code in items(observation, "RTROIIdentificationCodeSequence")]
    target = next((target for target, (value, _) in TARGET_CODES.items() if value in codes), None)
    if roi_type == "ITV":
        return replace(segment, target=target or ("IGTV" if named_target(segment.name) == "IGTV" else "ITV"))
    return replace(segment, roi_type=roi_type if roi_type in ROI_TYPES else "", target=target)


def _number(item: Dataset, keyword: str) -> int | None:
    return next(map(int, numbers(item, keyword)), None)


def _name(number: int | None) -> str:
    return "Unnumbered ROI" if number is None else f"ROI {number}"


def _contours(drawings: Sequence[Dataset]) -> list[Dataset]:
    return [contour for drawing in drawings for contour in items(drawing, "ContourSequence")]


def _kind(contour: Dataset) -> str:
    return text(contour, "ContourGeometricType").strip().upper()


def _mask(name: str, contours: Sequence[Dataset], target: TargetSlices, warn: Warn) -> Volume:
    # An outline that is stored twice counts once, or under XOR it would cancel itself.
    polygons = list({points.tobytes(): points for points in map(_polygon, contours) if len(points) >= 3}.values())
    if not polygons:
        return empty_mask(target.grid)
    mask = rasterised(name, polygons, any(_kind(contour) == XOR for contour in contours), target, warn)
    leaves = any(_leaves(target.grid, polygon) for polygon in polygons)
    if leaves and not mask.array.any():
        raise UnreadableContour(OUTSIDE)
    if leaves:
        warn(Caution("outside_scan", "'{subject}' reaches outside the CT, and was cut off there.", name))
    elif not mask.array.any():
        warn(Caution("too_small", "'{subject}' encloses the centre of no voxel, so it is empty.", name))
    return mask


def _polygon(contour: Dataset) -> np.ndarray:
    """An outline's points in LPS mm. Fewer than three points enclose nothing."""
    try:
        points = np.reshape(numbers(contour, "ContourData"), (-1, 3))
        points = points + np.reshape(numbers(contour, "ContourOffsetVector") or (0, 0, 0), 3)
        stated = _number(contour, "NumberOfContourPoints") or 0
    except ValueError:
        raise UnreadableContour("an outline is malformed: its coordinates are not triples of numbers") from None
    if not (np.abs(points) < _FARTHEST_MM).all():
        raise UnreadableContour("an outline is malformed: a coordinate is not a position")
    # Some programs count the closing point without storing it, or count coordinates.
    if stated > len(points) + 1 and stated != points.size:
        raise UnreadableContour(f"an outline is malformed: it has {len(points)} of its {stated} points")
    kind = _kind(contour)
    if kind == "POINT":
        return points[:0]
    if kind not in _CLOSED and len(points) >= 3 and not np.array_equal(points[0], points[-1]):
        raise UnreadableContour(f"it has outlines of the type {kind}, which are not closed")
    return points


def _colour(drawings: Sequence[Dataset]) -> Colour:
    try:
        levels = numbers(drawings[0], "ROIDisplayColor") if drawings else ()
    except ValueError:
        levels = ()
    return cast(Colour, tuple(level / 255 for level in levels)) if len(levels) == 3 else Segment.colour


def _leaves(grid: Grid, polygon: np.ndarray) -> bool:
    indices = grid.to_index(polygon)
    return bool(np.any((indices < -0.6) | (indices > np.array(grid.shape) - 0.4)))
