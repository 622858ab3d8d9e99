"""Storing a review's record as a dictionary of texts, which a Slicer scene can hold.

The text "record" is JSON. Masks and probabilities are texts of their own, named by their hash, so that a decision
rewrites none of them. Every later release must read what this writes: add fields with defaults, or raise the version.

Format 3 added the phases of a 4D-CT and their IGTVs, which an earlier release would not keep in step. Its new fields
have defaults, so format 2 is read as it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from LungCancerSegLib.files import codec
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.naming import is_valid
from LungCancerSegLib.review.record import Record
from LungCancerSegLib.upgrades.reviews import upgrade_review

FORMAT_VERSION = 3

# `Lesion.igtv_of` is stored under another key. JSON escapes the quotes in a text, so these match only keys.
_IGTV_FIELD, _IGTV_KEY = '"igtv_of":', '"envelope_of":'
_IN_A_SCENE = codec.ErrorMessages(
    newer="This CT's review was saved by a newer LungCancerSeg, and is left as it is. Update the extension to open it.",
    damaged="This CT's saved review is damaged, and is left as it is. "
    "Its contours are still in the Segmentations module.",
)


@dataclass(frozen=True)
class _ReviewDocument:
    format_version: int
    review: Record


class RecordCodec:
    """Turns a record into texts and back. Keep one for each review, as it remembers the arrays that it has packed."""

    def __init__(self) -> None:
        self._store = codec.TextStore()

    def dump(self, record: Record) -> dict[str, str]:
        self._store = codec.TextStore(earlier=self._store)
        document = codec.encode(_ReviewDocument(FORMAT_VERSION, record), self._store)
        return {"record": document.decode().replace(_IGTV_FIELD, _IGTV_KEY)} | self._store.texts

    def load(self, texts: Mapping[str, str], messages: codec.ErrorMessages = _IN_A_SCENE) -> Record:
        self._store = codec.TextStore(texts)
        with codec.refusing_damage(messages):
            text = texts["record"].replace(_IGTV_KEY, _IGTV_FIELD)
            document = codec.decode_versioned(
                text, _ReviewDocument, FORMAT_VERSION, messages, self._store, upgrade_review
            )
            _check(document.review)
        return document.review


def _check(record: Record) -> None:
    """Raises ValueError for a record that contradicts itself, or has a name that is unsafe in a file's name."""
    for lesion in record.lesions:
        if (lesion.name and not is_valid(lesion.name)) or not lesion.contours.keys() <= record.images.keys():
            raise ValueError(lesion.key)
    for lesion in record.igtvs:
        unions = [each for contour in lesion.contours.values() for each in contour.adopted if each.how == "union"]
        if len(unions) != 1 or record.lesion(lesion.igtv_of) is None:
            raise ValueError(lesion.key)
    if not set(record.phases) <= record.images.keys():
        raise ValueError(record.phases)
    for key in record.images:
        listing = Listing.of(record, key)
        for run in listing.runs:
            datetime.fromisoformat(run.time)
        for entry in listing.entries:
            listing.candidates(entry)
        if not listing.grid.voxel_volume_cm3 > 0:
            raise ValueError(key)
