"""Keeping the patient's name and birth date out of a DICOM header's free text and patient ID, where those are shown."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydicom import Dataset

from LungCancerSegLib.files.dicom.datasets import DAMAGE, open_dataset, text

WITHHELD = "XXX"
"""Stands for the name or the birth date in free text."""

_NAME_ATTRIBUTES = ("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName")
_LETTERS_WITHOUT_A_BASE = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "đ": "d", "ð": "d", "þ": "th", "ł": "l", "ı": "i", "ħ": "h", "ə": "e"}
)
_SPELT_OUT_ACCENTS = re.compile(r"(?<=[aou])e|(?<=[cszn])[hy]|(?<=d)j")
"""As in Mueller for Müller, Shimek for Šimek, Nunyez for Núñez and Djuric for Đurić."""
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TELLING_LETTERS = 4
_WORD = re.compile(r"([^\W\d_]+)")
_BEFORE_A_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_CLINICAL_WORD = re.compile(
    "lungs?|lunge|left|right|both|total|thora(x|cic)|chest|body|heart|cord|tumou?r|lesion|nodule|node|mass|primary"
    "|candidate|i?[gcpi]tv[pn]?|ct|pet|phase|gated|min|max|m?ip|minimum|maximum|ave|average|mean"
    "|(in|ex)(hale|halation|s?piration)?",
    re.IGNORECASE,
)
"""Words by which series and structures are told apart. Some are also names, or hold one."""
_RUN_WITHHELD = re.compile(rf"{WITHHELD}([\s,^_'’-]*{WITHHELD})+")


def free_text(dataset: Dataset, keyword: str, header: Dataset | None = None) -> str:
    """An attribute that people type, without the patient's name and birth date.

    Those are read from `header` if the dataset is an item of a sequence.
    """
    written = text(dataset, keyword)
    return written and _without_patient(written, *_names_and_birth_date(dataset if header is None else header))


def reads_as(written: str, shown: str) -> bool:
    """Whether `shown` is this text, with or without parts withheld."""
    return re.fullmatch(".+".join(map(re.escape, shown.split(WITHHELD))), written) is not None


def shareable_id(patient_id: str, file: Path) -> str:
    """The patient ID of this file, or nothing if it may not be shown. The names are read here and kept nowhere."""
    try:
        names, birth_date = _names_and_birth_date(open_dataset(file, stop_before_pixels=True))
    except DAMAGE:
        return ""
    return "" if gives_away(patient_id, names, birth_date) else patient_id


def gives_away(patient_id: str, names: Iterable[str], birth_date: str) -> bool:
    """Whether the ID may reveal a name or the birth date (YYYYMMDD, or empty). One without a digit always may."""
    return (
        not re.search(r"\d", patient_id)
        or any(_holds_name(patient_id, name) for name in names)
        or _holds_date(patient_id, birth_date)
    )


def _names_and_birth_date(header: Dataset) -> tuple[tuple[str, ...], str]:
    names = tuple(text(header, keyword) for keyword in _NAME_ATTRIBUTES if keyword in header)
    return names, text(header, "PatientBirthDate")


@functools.lru_cache(256)
def _without_patient(written: str, names: tuple[str, ...], birth_date: str) -> str:
    words = [word for name in names for word in _words(name)]
    shown = composed = unicodedata.normalize("NFC", written)
    for pattern in _date_patterns(birth_date):
        shown = re.sub(pattern, WITHHELD, shown, flags=re.IGNORECASE)
    for word in sorted(words, key=len, reverse=True):
        if word.lower() == word.upper():  # scripts without capitals may also do without spaces
            shown = shown.replace(word, WITHHELD)
    shown = _WORD.sub(lambda match: _without_name(match[0], words), shown)
    for word in filter(_CLINICAL_WORD.fullmatch, words):
        # Beside the rest of the name, it is the name.
        beside = rf"(?<![^\W\d_]){word}[\s,^_-]*{WITHHELD}|{WITHHELD}[\s,^_-]*{word}(?![^\W\d_])"
        shown = re.sub(beside, WITHHELD, shown, flags=re.IGNORECASE)
    return written if shown == composed else _RUN_WITHHELD.sub(WITHHELD, shown)


def _without_name(letters: str, words: list[str]) -> str:
    """A run of letters without the name. It may be several words, as in "GTVMeier"."""
    parts = _BEFORE_A_CAPITAL.split(letters)
    if not any(map(_CLINICAL_WORD.fullmatch, parts)) and _is_name(letters, words):
        return WITHHELD
    return "".join(WITHHELD if _is_name(part, words) else part for part in parts)


def _is_name(letters: str, words: list[str]) -> bool:
    """Whether the letters are a word of the name, or two of them joined, or hold or begin one of its longer words."""
    if len(letters) < 2 or _CLINICAL_WORD.fullmatch(letters):
        return False
    own = _forms(letters)
    if any(own & _forms(word) for word in (*words, *map("".join, itertools.permutations(words, 2)))):
        return True
    return any(
        (len(name) >= _TELLING_LETTERS and name in form) or (len(form) >= _TELLING_LETTERS and name.startswith(form))
        for word in words
        if not _CLINICAL_WORD.fullmatch(word)
        for name, form in itertools.product(_forms(word), own)
    )


def _forms(word: str) -> set[str]:
    """The spellings of a word that are compared, in its own script too."""
    spellings = _spellings(word)
    return {form for form in (_unaccented(word), *spellings, *map(_skeleton, spellings)) if len(form) > 1}


def _date_patterns(birth_date: str) -> Iterator[str]:
    """Patterns for the usual ways to write a date that is given as YYYYMMDD."""
    date = re.sub(r"\D", "", birth_date)[:8]
    if len(date) < 8:
        return
    year, month, day = f"(?:{date[:2]})?{date[2:4]}", date[4:6], date[6:]
    month_name = _MONTHS[(int(month) - 1) % len(_MONTHS)] + "[a-z]*"
    for order in ("ymd", "ydm", "dmy", "mdy"):
        padded = {"y": year, "m": month, "d": day}
        short = padded | {"m": f"0?{int(month)}", "d": f"0?{int(day)}"}
        ways = (
            "".join(padded[part] for part in order),
            r"{}([\W_]+){}(?:\1){}".format(*(short[part] for part in order)),
            r"[\W_]*".join((short | {"m": month_name})[part] for part in order),
        )
        yield rf"(?<!\d)(?:{'|'.join(ways)})(?![\d%])"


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
