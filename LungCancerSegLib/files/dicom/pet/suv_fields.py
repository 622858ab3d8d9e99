"""Reading the attributes that SUV depends on, and refusing by name one that is absent or malformed."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from typing import TypeVar

from pydicom import Dataset
from pydicom.datadict import dictionary_description, tag_for_keyword
from pydicom.tag import Tag
from pydicom.valuerep import DA, DT, TM

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import text

MOST_DISAGREEMENT = 0.02
"""The share by which two routes to SUV may differ."""
PHILIPS = re.compile("PHILIPS")
CHECK_CLOCKS = "Have the times checked at the scanner, and export the PET again."
CHECK_ENTRIES = "Have the entries checked at the scanner, and export the PET again."
OTHER_SERIES = "Export the attenuation-corrected series in Bq/ml."

_T = TypeVar("_T")
_FULL_HEADER = "Export the PET from the scanner with its full header."
_DATE_TIME = re.compile(r"(\d{14}(\.\d{1,6})?|(\d\d){2,6})([+-]\d{4})?")


class Undecided(InputError):
    """The header lacks an attribute, or has several starts of the scan. Nothing in it is known to be wrong."""


def no_suv(cause: str, remedy: str = _FULL_HEADER) -> InputError:
    return InputError(f"SUV cannot be worked out: {cause}. {remedy}")


def undecided(cause: str, remedy: str = _FULL_HEADER) -> Undecided:
    return Undecided(*no_suv(cause, remedy).args)


def nearly_equal(one: float, other: float) -> bool:
    """Whether two figures that SUV is in proportion to give much the same SUV."""
    return math.isclose(one, other, rel_tol=MOST_DISAGREEMENT)


def named(keyword: str) -> str:
    """An attribute's name as DICOM viewers list it, such as "Patient's Weight (0010,1030)"."""
    tag = Tag(tag_for_keyword(keyword) or 0)
    return f"{dictionary_description(tag)} {tag}"


def missing(keyword: str) -> Undecided:
    return undecided(f"the PET has no {named(keyword)}")


def word(dataset: Dataset, keyword: str) -> str:
    return text(dataset, keyword).strip().upper()


def is_made_by(frames: Sequence[Dataset], maker: re.Pattern[str]) -> bool:
    return any(maker.search(word(frame, "Manufacturer")) for frame in frames)


def number(dataset: Dataset, keyword: str) -> float:
    try:
        if not (stated := text(dataset, keyword).strip()):
            raise missing(keyword)
        value = float(stated)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise no_suv(f"its {named(keyword)} is not a number")
    return value


def positive(dataset: Dataset, keyword: str) -> float:
    if (value := number(dataset, keyword)) <= 0:
        raise no_suv(f"its {named(keyword)} is {value:g}")
    return value


def private_text(dataset: Dataset, group: int, creator: str, element: int) -> str:
    """A maker's own attribute. Where anonymising has removed its creator, it is taken from the usual block."""
    blocks = [tag.element for tag in dataset.group_dataset(group).keys() if tag.is_private_creator]  # noqa: SIM118
    own = (block for block in blocks if _decoded(dataset[group, block].value).upper() == creator.upper())
    tag = Tag(group, next(own, 0x10) << 8 | element)
    return _decoded(dataset[tag].value) if tag in dataset else ""


def day(dataset: Dataset, keyword: str) -> date | None:
    return _parsed(text(dataset, keyword), named(keyword), lambda value: DA(value.replace("-", "")))


def time_of_day(dataset: Dataset, keyword: str) -> time | None:
    """A DICOM time, or None if it is empty. Older scanners write it with colons."""

    def parse(value: str) -> time:
        if len(digits := value.replace(":", "")) < len("HHMM"):
            raise ValueError(value)
        return TM(digits)

    return _parsed(text(dataset, keyword), named(keyword), parse)


def stated_moment(dataset: Dataset, keyword: str) -> datetime | None:
    return moment(text(dataset, keyword), named(keyword))


def moment(value: str, name: str) -> datetime | None:
    """Parses a DICOM date and time, with its zone if it states one. None if it is empty or gives no minutes."""

    def parse(value: str) -> datetime | None:
        if not (match := _DATE_TIME.fullmatch(value)):  # pydicom alone would read "20250101 1030" as midnight
            raise ValueError(value)
        parsed = DT(value)
        return datetime.combine(parsed.date(), parsed.timetz()) if len(match[1]) >= len("YYYYMMDDHHMM") else None

    return _parsed(value, name, parse)


def _parsed(value: str, name: str, parse: Callable[[str], _T]) -> _T | None:
    try:
        return parse(value.strip()) if value.strip() else None
    except ValueError:
        raise no_suv(f"its {name} is not a valid date or time") from None


def _decoded(value: object) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value or "")).strip(" \0")
