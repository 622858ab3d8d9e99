"""Telling a DICOM patient ID that may be shown from one that gives away the patient's name or birth date."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from LungCancerSegLib.files.dicom.datasets import DAMAGE, open_dataset, text
from LungCancerSegLib.files.dicom.images.series import ImageSeries

_NAME_ATTRIBUTES = ("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName")
_LETTERS_WITHOUT_A_BASE = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "đ": "d", "ð": "d", "þ": "th", "ł": "l", "ı": "i", "ħ": "h", "ə": "e"}
)
_SPELT_OUT_ACCENTS = re.compile(r"(?<=[aou])e|(?<=[cszn])[hy]|(?<=d)j")
"""As in Mueller for Müller, Shimek for Šimek, Nunyez for Núñez and Djuric for Đurić."""
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TELLING_LETTERS = 4


def shareable_id(series: ImageSeries) -> str:
    """The series' patient ID, or nothing if it may not be shown. The names are read here and kept nowhere."""
    try:
        header = open_dataset(series.files[0], stop_before_pixels=True)
        names = [text(header, keyword) for keyword in _NAME_ATTRIBUTES]
        birth_date = text(header, "PatientBirthDate")
    except DAMAGE:
        return ""
    return "" if gives_away(series.patient_id, names, birth_date) else series.patient_id


def gives_away(patient_id: str, names: Iterable[str], birth_date: str) -> bool:
    """Whether the ID may reveal a name or the birth date (YYYYMMDD, or empty). One without a digit always may."""
    return (
        not re.search(r"\d", patient_id)
        or any(_holds_name(patient_id, name) for name in names)
        or _holds_date(patient_id, birth_date)
    )


def _holds_name(patient_id: str, name: str) -> bool:
    """Whether the ID holds the start of the name: four letters of one word, or three each of two."""
    words, spellings = _words(name), [_skeleton(spelling) for spelling in _spellings(patient_id)]

    def holds_start(word: str, letters: int) -> bool:
        starts = [_skeleton(spelling[:letters]) for spelling in _spellings(word) if len(spelling) > 1]
        return any(start in spelling for start in starts for spelling in spellings)

    # Other scripts can be put into Latin letters in too many ways to try.
    if not all(_unaccented(word).isascii() for word in words) and re.search(r"[^\W\d_]{2}|[^\x00-\x7f]", patient_id):
        return True
    starts_of_three = sum(holds_start(word, _TELLING_LETTERS - 1) for word in set(words))
    return starts_of_three > 1 or any(holds_start(word, _TELLING_LETTERS) for word in words)


def _words(name: str) -> list[str]:
    """The words of a name. There are none in a mere code such as LUNG1-001, as anonymised data repeats its ID there."""
    parts = re.split(r"[\^=,_\s]+", unicodedata.normalize("NFC", name))
    if all(re.search(r"\d", part) for part in parts if part):
        return []
    return [word for part in parts for word in re.findall(r"[^\W\d_]+", part)]


def _spellings(word: str) -> set[str]:
    """The word with its accents taken off, and with accented letters lost, as a wrong character set loses them."""
    word = unicodedata.normalize("NFC", word)
    return {re.sub(r"[^a-z\d]", "", spelling) for spelling in (_unaccented(word), word.lower())}


def _unaccented(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).translate(_LETTERS_WITHOUT_A_BASE)


def _skeleton(spelling: str) -> str:
    """What transliterations of one word share. One letter is too little, so two stay as they are."""
    skeleton = re.sub(r"([a-z])\1+", r"\1", _SPELT_OUT_ACCENTS.sub("", spelling))
    return skeleton if len(skeleton) > 1 else spelling


def _holds_date(patient_id: str, birth_date: str) -> bool:
    date = re.sub(r"\D", "", birth_date)[:8]
    if len(date) < 8:
        return False
    month_name = _MONTHS[(int(date[4:6]) - 1) % len(_MONTHS)]
    numbers = re.findall(r"\d+", re.sub(month_name, f" {date[4:6]} ", patient_id, flags=re.IGNORECASE))
    readings = ("".join(numbers), "".join(number.zfill(2) for number in numbers), re.sub(r"\D", "", patient_id))
    return any(written in reading for written in _ways_to_write(date) for reading in readings)


def _ways_to_write(date: str) -> Iterator[str]:
    year, month, day = date[:4], date[4:6], date[6:]
    for y, m, d in ((year[2:], month, day), (year, month, day), (year, month.lstrip("0"), day.lstrip("0"))):
        yield from (y + m + d, y + d + m, d + m + y, m + d + y)
