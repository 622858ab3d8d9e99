"""The tags with which a contour carries its scan, provenance, type and warnings through files and Slicer's scene.

A seal ties the provenance to the voxels, so that it does not outlast an edit in another program.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import cast, get_args
from urllib.parse import quote, unquote

import msgspec
import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.conventions import as_named
from LungCancerSegLib.imaging.identity import Place, ScanRecord
from LungCancerSegLib.imaging.segment import PROVENANCE_TAG, Provenance, Role, Segment, Target
from LungCancerSegLib.imaging.volume import Volume

SEAL_TAG = "LungCancerSeg.Seal"
SCAN_TAG = "LungCancerSeg.Scan"
SERIES_TAG = "LungCancerSeg.Series"
PLACE_TAG = "LungCancerSeg.Place"
DETAILS_TAG = "LungCancerSeg.Details"
TAGS = (PROVENANCE_TAG, SEAL_TAG, SCAN_TAG, SERIES_TAG, PLACE_TAG, DETAILS_TAG)

_SAME_PLACE_MM = 0.02
_PLACE = re.compile(r"(-?\d{1,9}\.\d{3} ){11}-?\d{1,9}\.\d{3}", re.ASCII)
_UNREADABLE_DETAILS = Caution("unreadable_warnings", "The record of {subject}'s type and warnings is damaged.")


class _Details(msgspec.Struct, omit_defaults=True):
    """What the details tag holds. `name` is the contour's at that time. Each warning is its kind and its text."""

    name: str = ""
    roi_type: str = ""
    target: Target | None = None
    role: Role | None = None
    confidence: float | None = None
    warnings: tuple[tuple[str, str], ...] = ()


def segment_tags(segment: Segment) -> dict[str, str]:
    """The tags of a segment. They hold for these voxels only, so set them again whenever the mask changes."""
    digest, place_mm = _sealed(segment.mask, segment.provenance)
    seal = " ".join([digest, *(f"{mm:.3f}" for mm in place_mm)])
    scan = {SCAN_TAG: segment.scan_sha256, PLACE_TAG: _place_text(segment.scan_place_mm)}
    return {PROVENANCE_TAG: segment.provenance, SEAL_TAG: seal, **scan, **details_tag(segment)}


def details_tag(segment: Segment) -> dict[str, str]:
    """The contour's name, type, role and warnings, as JSON that is quoted to be plain ASCII without separators."""
    warnings = tuple((warning.kind, warning.text) for warning in segment.warnings)
    details = _Details(segment.name, segment.roi_type, segment.target, segment.role, segment.confidence, warnings)
    return {DETAILS_TAG: quote(msgspec.json.encode(details), safe=" {}[],")}


def with_details(segment: Segment, tags: Mapping[str, str]) -> Segment:
    """The segment with what `details_tag` recorded. One without a name gets the recorded name."""
    if not tags.get(DETAILS_TAG):
        return segment
    try:
        details = msgspec.json.decode(unquote(tags[DETAILS_TAG]), type=_Details)
    except msgspec.DecodeError:
        return segment.warned([_UNREADABLE_DETAILS])
    recorded = replace(
        segment, name=details.name, roi_type=details.roi_type, target=details.target, role=details.role
    ).warned(Caution(kind, text) for kind, text in details.warnings)
    named = as_named(recorded, segment.name or details.name)
    roi_type, target = segment.roi_type or named.roi_type, segment.target or named.target
    return replace(named, roi_type=roi_type, target=target, confidence=details.confidence)


def tagged_segment(segment: Segment, tags: Mapping[str, str]) -> Segment:
    """The segment with the scan that the tags name, and as much of their provenance as its voxels bear out."""
    claim = claimed_provenance(tags)
    holds = claim == "unknown" or _seal_holds(tags.get(SEAL_TAG, ""), segment.mask, claim)
    scan, provenance = recorded_scan(tags), claim if holds else unproven(claim)
    sha256 = scan.sha256s[0] if scan.sha256s else ""
    return with_details(replace(segment, provenance=provenance, scan_sha256=sha256, scan_place_mm=scan.place_mm), tags)


def recorded_scan(tags: Mapping[str, str]) -> ScanRecord:
    selector, *others = tags.get(SERIES_TAG, "").split(" ")
    place = tags.get(PLACE_TAG, "")
    place_mm = tuple(map(float, place.split())) if _PLACE.fullmatch(place) else ()
    return ScanRecord(tuple(tags.get(SCAN_TAG, "").split()), selector, tuple(others), place_mm)


def scan_tags(record: ScanRecord) -> dict[str, str]:
    tags = {SCAN_TAG: " ".join(record.sha256s), SERIES_TAG: " ".join([record.selector, *record.other_selectors])}
    return {key: value for key, value in (tags | {PLACE_TAG: _place_text(record.place_mm)}).items() if value}


def claimed_provenance(tags: Mapping[str, str]) -> Provenance:
    claim = tags.get(PROVENANCE_TAG)
    return cast(Provenance, claim) if claim in get_args(Provenance) else "unknown"


def unproven(claim: Provenance) -> Provenance:
    """What can still be said of a contour that may have been changed since the claim was made."""
    return "unknown" if claim in ("drawn", "adopted", "unknown") else "reworked"


def tags_text(tags: Mapping[str, str]) -> str:
    """The tags as one text, as Slicer stores them."""
    return "".join(f"{key}:{value}|" for key, value in tags.items() if value)


def parse_tags(text: str) -> dict[str, str]:
    return dict(tag.partition(":")[::2] for tag in text.split("|") if ":" in tag)


def _place_text(place_mm: Place) -> str:
    return " ".join(f"{mm:.3f}" for mm in place_mm)


def _sealed(mask: Volume, provenance: Provenance) -> tuple[str, list[float]]:
    """A hash that ignores cropping and axis order, and the LPS mm of two opposite corners of the voxels.

    The corners stay numbers, because each file format rounds positions in its own way.
    """
    mask = mask.trimmed()
    mask = mask.with_array(mask.array != 0).canonical()
    digest = hashlib.sha256(f"{provenance} {mask.sha256()}".encode()).hexdigest()[:32]
    corners = mask.grid.to_lps(np.array([(0, 0, 0), mask.grid.shape]) - 0.5)
    return digest, corners.ravel().tolist() if mask.array.any() else []


def _seal_holds(seal: str, mask: Volume, provenance: Provenance) -> bool:
    digest, place_mm = _sealed(mask, provenance)
    stated_digest, *stated_mm = seal.split(" ")
    try:
        return stated_digest == digest and np.allclose(np.array(stated_mm, float), place_mm, 0, _SAME_PLACE_MM)
    except ValueError:
        return False
