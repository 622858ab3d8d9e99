"""How a DICOM file says who drew a contour, whether anyone has reviewed it, and on which scan.

People read the description. Our own readers believe the private tags, whose seal is a hash of the stored contour.
"""

import hashlib
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.contour_set import ContourSet
from LungCancerSegLib.files.contours.tags import (
    SEAL_TAG,
    claimed_provenance,
    details_tag,
    parse_tags,
    scan_tags,
    tags_text,
    unproven,
    with_details,
)
from LungCancerSegLib.files.dicom.datasets import text
from LungCancerSegLib.imaging.identity import ScanRecord
from LungCancerSegLib.imaging.segment import PROVENANCE_TAG, Provenance, Segment, Target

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

TARGET_CODES: dict[Target, tuple[str, str]] = {
    "IGTV": ("1201746005", "Internal gross tumor volume"),
    "ITV": ("1201745009", "Internal target volume"),
}
"""SNOMED CT's value and meaning, for the targets that DICOM has no ROI type for."""

_PRIVATE_GROUP, _TAGS_ELEMENT, _DETAILS_ELEMENT = 0x0071, 0x01, 0x02
_WARNINGS = " WARNINGS: "
_LONGEST_DESCRIPTION = 1024


def is_ours(dataset: Dataset) -> bool:
    """Whether we wrote all of it. A structure set that we extended holds other people's work too."""
    return text(dataset, "Manufacturer") == MANUFACTURER and "PredecessorStructureSetSequence" not in dataset


def description_of(segment: Segment) -> str:
    """What a person reads of an ROI or a segment: how it came to be, and why it may be wrong. ASCII."""
    description = DESCRIPTIONS[segment.provenance]
    if segment.warnings:
        description += _WARNINGS + " ".join(map(str, segment.warnings))
    return textwrap.shorten(plain_ascii(description), _LONGEST_DESCRIPTION, placeholder=" ...")


def plain_ascii(words: str) -> str:
    """The text without accents, backslashes and control characters, which is valid in every DICOM character set."""
    decomposed = unicodedata.normalize("NFKD", words.replace("–", "-"))
    return re.sub(r"[^ -~]|\\", "_", decomposed.encode("ascii", "ignore").decode()).strip()


def seal(item: Dataset, segment: Segment, stored: Iterable[bytes], scan: ScanRecord) -> None:
    """Writes our private tags into an ROI's or a segment's `item`. `stored` is its outlines or frames, unordered."""
    tags = {PROVENANCE_TAG: segment.provenance, SEAL_TAG: _digest(segment.provenance, stored), **scan_tags(scan)}
    block = item.private_block(_PRIVATE_GROUP, MANUFACTURER, create=True)
    block.add_new(_TAGS_ELEMENT, "LT", tags_text(tags))
    block.add_new(_DETAILS_ELEMENT, "UT", tags_text(details_tag(segment)))


def tags_of(item: Dataset) -> dict[str, str]:
    try:
        block = item.private_block(_PRIVATE_GROUP, MANUFACTURER)
    except KeyError:
        return {}
    values = (block[element].value for element in (_TAGS_ELEMENT, _DETAILS_ELEMENT) if element in block)
    texts = (value.decode("ascii", "replace") if isinstance(value, bytes) else str(value) for value in values)
    return parse_tags("|".join(each.strip() for each in texts))


def append_with_provenance(contours: ContourSet, segment: Segment, item: Dataset, stored: Iterable[bytes]) -> None:
    """Appends a segment with the provenance that `seal` wrote into its `item`, as far as its contour bears that out.

    Where the private tags are absent, as after another program has dropped them, the description is read.
    """
    if tags := tags_of(item):
        claim = claimed_provenance(tags)
        provenance = claim if tags.get(SEAL_TAG) == _digest(claim, stored) else unproven(claim)
        contours.append(with_details(replace(segment, provenance=provenance), tags))
        return
    description, _, warnings = (text(item, "ROIDescription") or text(item, "SegmentDescription")).partition(_WARNINGS)
    if described := next((provenance for provenance, words in DESCRIPTIONS.items() if words == description), None):
        contours.unsealed_claims[len(contours)] = described
        segment = replace(segment, provenance=unproven(described))
        if warnings:
            segment = segment.warned([Caution("earlier_warning", warnings)])
    contours.append(segment)


def file_label(segments: Sequence[Segment]) -> str:
    """The label that a planning system shows in its list, of at most 16 characters."""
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
