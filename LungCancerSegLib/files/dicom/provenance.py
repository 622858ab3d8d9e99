"""How a DICOM file says who drew a contour, and whether anyone has reviewed it."""

from collections.abc import Sequence

from LungCancerSegLib.imaging.segment import Provenance, Segment

MANUFACTURER = "LungCancerSeg"
DESCRIPTIONS: dict[Provenance, str] = {
    "unreviewed": "UNREVIEWED model output. Research use only.",
    "accepted": "Model output, accepted on review. Research use only.",
    "edited": "Model output, edited and accepted on review. Research use only.",
    "assisted": "Drawn with a model's help, and accepted. Research use only.",
    "drawn": "Drawn by hand, and accepted on review. Research use only.",
    "adopted": "Taken from another contour, and accepted. Research use only.",
    "unknown": "Origin and review not recorded. Research use only.",
}
ALGORITHMS: dict[Provenance, str] = {
    "unreviewed": "AUTOMATIC",
    "accepted": "AUTOMATIC",
    "edited": "SEMIAUTOMATIC",
    "assisted": "SEMIAUTOMATIC",
    "drawn": "MANUAL",
    "adopted": "",
    "unknown": "",
}


def provenance_of(description: str) -> Provenance:
    return next((provenance for provenance, text in DESCRIPTIONS.items() if text == description), "unknown")


def file_label(segments: Sequence[Segment]) -> str:
    """At most 16 characters, which is what a planning system shows in its list."""
    provenances = {segment.provenance for segment in segments}
    if "unreviewed" in provenances:
        return "AI_UNREVIEWED"
    if "unknown" in provenances:
        return "RESEARCH"
    return "REVIEWED" if provenances <= {"drawn", "adopted"} else "AI_REVIEWED"


def file_description(segments: Sequence[Segment]) -> str:
    return f"{MANUFACTURER} {file_label(segments).replace('_', ' ')}. Research use only."
