"""A record as a dictionary of texts, which a Slicer scene can hold.

The text "record" is JSON. Masks and probabilities are texts of their own, named by their hash, so that a decision
rewrites none of them. Every later release must read what this writes: add fields with defaults, or raise the version.

Format 3 added the phases of a 4D-CT and their IGTVs, which an earlier release would not keep in step. Its new fields
have defaults, so format 2 is read as it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files import codec
from LungCancerSegLib.review.format_1 import as_format_2
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.naming import is_valid
from LungCancerSegLib.review.record import Record

FORMAT_VERSION = 3

# `Lesion.igtv_of` is stored under another key. JSON escapes the quotes in a text, so these match only keys.
_IGTV_FIELD, _IGTV_KEY = '"igtv_of":', '"envelope_of":'


@dataclass(frozen=True)
class _ReviewDocument:
    format_version: int
    review: Record


class RecordCodec:
    """Remembers the arrays that it has packed or unpacked, so keep one for each review."""

    def __init__(self) -> None:
        self._store = codec.TextStore()

    def dump(self, record: Record) -> dict[str, str]:
        self._store = codec.TextStore(earlier=self._store)
        document = codec.encode(_ReviewDocument(FORMAT_VERSION, record), self._store)
        return {"record": document.decode().replace(_IGTV_FIELD, _IGTV_KEY)} | self._store.texts

    def load(self, texts: Mapping[str, str]) -> Record:
        self._store = codec.TextStore(texts)
        try:
            document = texts["record"].replace(_IGTV_KEY, _IGTV_FIELD)
            if codec.format_version(document, FORMAT_VERSION) == 1:
                document = as_format_2(document)
            record: Record = codec.decode(document, _ReviewDocument, self._store).review
            _check(record)
        except codec.NewerFormat as error:
            raise InputError(
                "This CT's review was saved by a newer LungCancerSeg, and is left as it is. "
                "Update the extension to open it."
            ) from error
        except codec.DAMAGE as error:
            raise InputError(
                "This CT's saved review is damaged, and is left as it is. "
                "Its contours are still in the Segmentations module."
            ) from error
        return record


def _check(record: Record) -> None:
    """What the types cannot say. A name becomes part of a file's name, so a scene must not bring just any."""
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
