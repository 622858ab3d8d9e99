"""How a DICOM file says who drew a contour, whether anyone has reviewed it, and on which scan.

People read the description. Our own readers believe the private tags, whose seal is a hash of the stored contour.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from pydicom import Dataset

from LungCancerSegLib.files.dicom.datasets import text
from LungCancerSegLib.files.tags import SEAL_TAG, claimed_provenance, parse_tags, scan_tags, tags_text, unproven
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.segment import PROVENANCE_TAG, Provenance, Segment

MANUFACTURER = "LungCancerSeg"
DESCRIPTIONS: dict[Provenance, str] = {
    "unreviewed": "UNREVIEWED model output. Research use only.",
    "reworked": "UNREVIEWED contour, based on a model's. Research use only.",
    "accepted": "Model output, accepted on review. Research use only.",
    "edited": "Model output, edited and accepted on review. Research use only.",
    "assisted": "Drawn with a model's help, and accepted. Research use only.",
    "drawn": "Drawn by hand, and accepted on review. Research use only.",
    "adopted": "Taken from another contour, and accepted. Research use only.",
    "unknown": "Origin and review not recorded. Research use only.",
}
ALGORITHMS: dict[Provenance, str] = {
    "unreviewed": "AUTOMATIC",
    "reworked": "SEMIAUTOMATIC",
    "accepted": "AUTOMATIC",
    "edited": "SEMIAUTOMATIC",
    "assisted": "SEMIAUTOMATIC",
    "drawn": "MANUAL",
    "adopted": "",
    "unknown": "",
}
"""Empty where nobody knows how the contour was made."""

Vouch = Callable[[Segment], Segment]
"""Decides how much of an unsealed segment's claimed provenance stands."""

_PRIVATE_GROUP, _TAGS_ELEMENT = 0x0071, 0x01


def is_ours(dataset: Dataset) -> bool:
    return text(dataset, "Manufacturer") == MANUFACTURER


def seal(item: Dataset, provenance: Provenance, stored: Iterable[bytes], scan: ScanRecord) -> None:
    """`item` describes one ROI or segment, and `stored` is its outlines or frames, in any order."""
    tags = {PROVENANCE_TAG: provenance, SEAL_TAG: _digest(provenance, stored), **scan_tags(scan)}
    item.private_block(_PRIVATE_GROUP, MANUFACTURER, create=True).add_new(_TAGS_ELEMENT, "LT", tags_text(tags))


def tags_of(item: Dataset) -> dict[str, str]:
    try:
        value = item.private_block(_PRIVATE_GROUP, MANUFACTURER)[_TAGS_ELEMENT].value
    except KeyError:
        return {}
    return parse_tags(value.decode("ascii", "replace") if isinstance(value, bytes) else str(value))


def with_provenance(segment: Segment, item: Dataset, stored: Iterable[bytes], vouch: Vouch) -> Segment:
    """The counterpart of `seal`."""
    if tags := tags_of(item):
        claim = claimed_provenance(tags)
        return replace(segment, provenance=claim if tags.get(SEAL_TAG) == _digest(claim, stored) else unproven(claim))
    description = text(item, "ROIDescription") or text(item, "SegmentDescription")
    claims = (provenance for provenance, wording in DESCRIPTIONS.items() if wording == description)
    return vouch(replace(segment, provenance=next(claims, "unknown")))


def file_label(segments: Sequence[Segment]) -> str:
    """At most 16 characters, which is what a planning system shows in its list."""
    provenances = {segment.provenance for segment in segments}
    if provenances & {"unreviewed", "reworked"}:
        return "AI_UNREVIEWED"
    if "unknown" in provenances:
        return "RESEARCH"
    return "REVIEWED" if provenances <= {"drawn", "adopted"} else "AI_REVIEWED"


def file_description(segments: Sequence[Segment]) -> str:
    return f"{MANUFACTURER} {file_label(segments).replace('_', ' ')}. Research use only."


def _digest(provenance: Provenance, stored: Iterable[bytes]) -> str:
    parts = sorted(hashlib.sha256(part).digest() for part in stored)
    return hashlib.sha256(b"".join([provenance.encode(), *parts])).hexdigest()[:32]
