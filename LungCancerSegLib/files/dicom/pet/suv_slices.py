"""What a PET's slices say together, so that an oddity in one header neither refuses the series nor skews it."""

import operator
from collections.abc import Callable, Sequence
from statistics import median_low
from typing import Any, TypeVar

from pydicom import Dataset

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_fields import named, no_suv

_T = TypeVar("_T")
_Item = TypeVar("_Item")
_ODD_SHARE = 0.05


def each(slices: Sequence[_Item], read: Callable[[_Item], _T]) -> list[_T]:
    """Every slice's own value. The odd slice whose value cannot be read takes that of its nearest neighbour."""
    values = _readable(slices, read, _most_odd(len(slices)))
    return [
        values[index if index in values else min(values, key=lambda other: abs(other - index))]
        for index in range(len(slices))
    ]


def usual(
    frames: Sequence[Dataset], read: Callable[[Dataset], _T], keyword: str, alike: Callable[[_T, _T], bool]
) -> _T:
    """The value of an attribute that belongs to the whole series. Refuses if more than the odd slice has another."""
    value = shared(list(_readable(frames, read, len(frames) // 2).values()), alike)
    if value is None:
        raise no_suv(f"its slices differ in {named(keyword)}")
    return value


def usual_number(frames: Sequence[Dataset], read: Callable[[Dataset], float], keyword: str) -> float:
    """The series' value of a number that SUV is in proportion to. Slices may differ slightly."""
    return usual(frames, read, keyword, fields.nearly_equal)


def only_word(frames: Sequence[Dataset], keyword: str) -> str:
    """The word of all the slices that have one, or empty. Refuses two, as they give the values different meanings."""
    words = {fields.word(frame, keyword) for frame in frames} - {""}
    if len(words) > 1:
        raise no_suv(f"its slices differ in {named(keyword)}")
    return words.pop() if words else ""


def shared(values: Sequence[Any], alike: Callable[[Any, Any], bool] = operator.eq) -> Any:
    """The median, if all but the odd value are like it. Otherwise None."""
    if not values:
        return None
    middle = median_low(values)
    unlike = sum(not alike(value, middle) for value in values)
    return middle if unlike <= _most_odd(len(values)) else None


def lowest(values: Sequence[Any]) -> Any:
    """The lowest value but one, so that no single slice decides."""
    return sorted(values)[1 if len(values) > 2 else 0]


def if_known(read: Callable[[], _T]) -> _T | None:
    """The value, or None if the header does not give it. For what SUV can do without."""
    try:
        return read()
    except InputError:
        return None


def _most_odd(count: int) -> int:
    return max(1, int(_ODD_SHARE * count)) if count > 2 else 0


def _readable(slices: Sequence[_Item], read: Callable[[_Item], _T], most_unread: int) -> dict[int, _T]:
    values: dict[int, _T] = {}
    for index, item in enumerate(slices):
        try:
            values[index] = read(item)
        except InputError:
            if index - len(values) >= most_unread:
                raise
    return values
