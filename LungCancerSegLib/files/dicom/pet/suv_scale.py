"""From a PET slice's stored values to the units that its header states."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pydicom import Dataset

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import text
from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_fields import OTHER_SERIES, missing, named, no_suv
from LungCancerSegLib.files.dicom.pet.suv_slices import if_known, only_word, shared
from LungCancerSegLib.files.dicom.references import items

ACTIVITY = "BQML"

_TO_SUV, _TO_ACTIVITY = 0x00, 0x09
"""The elements of Philips' private block that hold its factors."""
_CODED_UNITS = {
    "bq/ml": ACTIVITY,
    "g/ml{suvbw}": "BW",
    "g/ml{suvlbm}": "LBM",
    "g/ml{suvlbm(james128)}": "LBMJAMES128",
    "g/ml{suvlbm(janma)}": "LBMJANMA",
    "g/ml{suvibw}": "IBW",
    "cm2/ml{suvbsa}": "BSA",
}

IsEmpty = Callable[[int], bool]
"""Whether the slice with this index stores only zeros."""


@dataclass(frozen=True)
class Scaling:
    """A linear map: stored values are multiplied by `slope`, and `intercept` is added."""

    slope: float
    intercept: float

    def times(self, factor: float) -> "Scaling":
        return Scaling(self.slope * factor, self.intercept * factor)


def stated_scalings(frames: Sequence[Dataset], is_empty: IsEmpty) -> tuple[list[Scaling], str]:
    """Each slice's scaling, and the unit that it leads to: ACTIVITY, or one of DICOM's types of SUV."""
    if codes := set(map(_unit_code, frames)) - {""}:
        code = codes.pop()
        if codes:
            raise no_suv(f"its slices differ in {named('MeasurementUnitsCodeSequence')}")
        if code.lower() not in _CODED_UNITS:
            raise no_suv(f"its {named('MeasurementUnitsCodeSequence')} is {code}", OTHER_SERIES)
        return _scalings(frames, "RealWorldValue", is_empty), _CODED_UNITS[code.lower()]
    units, scalings = only_word(frames, "Units"), _scalings(frames, "Rescale", is_empty)
    match units, only_word(frames, "SUVType"):
        case "BQML", _:
            return scalings, ACTIVITY
        case "CM2ML", "" | "BSA":
            return scalings, "BSA"
        case ("GML", "BSA") | ("CM2ML", _):
            raise no_suv(f"its {named('Units')} and its {named('SUVType')} contradict each other")
        case "GML", suv_type:
            return scalings, suv_type or "BW"
        case "CNTS", _:
            factors, unit = _philips_factors(frames, is_empty)
            return [scaling.times(factor) for scaling, factor in zip(scalings, factors, strict=True)], unit
        case "", _:
            raise missing("Units")
    raise no_suv(f"its {named('Units')} are {units}", OTHER_SERIES)


def philips_suv_per_bq_ml(frames: Sequence[Dataset]) -> tuple[float, float] | None:
    """The ratio of Philips' two factors, whatever the units, and how much of it may be rounding."""
    if not _has_usable_suv_factor(frames):
        return None

    def both(frame: Dataset) -> tuple[float, float]:
        return _philips_factor(frame, _TO_SUV), _philips_factor(frame, _TO_ACTIVITY)

    if not (pairs := [pair for frame in frames if (pair := if_known(partial(both, frame)))]):
        return None
    ratio = shared([to_suv / to_activity for to_suv, to_activity in pairs], fields.nearly_equal)
    sixth_decimal = 1e-6 / max(to_activity for _, to_activity in pairs)
    return (ratio, sixth_decimal) if ratio else None


def check_single_mappings(dataset: Dataset) -> None:
    """Refuses an enhanced image whose value mapping is in several pieces, since its frames show only the first."""
    for group in items(dataset, "SharedFunctionalGroupsSequence") + items(dataset, "PerFrameFunctionalGroupsSequence"):
        units = [_unit_code(mapping) for mapping in items(group, "RealWorldValueMappingSequence")]
        if units and units.count(units[0]) > 1:
            raise no_suv(f"its {named('RealWorldValueMappingSequence')} is in several pieces", OTHER_SERIES)


def _scalings(frames: Sequence[Dataset], prefix: str, is_empty: IsEmpty) -> list[Scaling]:
    """Each slice's slope and intercept. An absent intercept is 0, and a slope of 0 blanks a slice at either end."""
    slope, intercept = f"{prefix}Slope", f"{prefix}Intercept"
    ends = (0, len(frames) - 1)
    blanked = [index for index in ends if if_known(partial(fields.number, frames[index], slope)) == 0]
    slopes = _own_factors(frames, partial(fields.positive, keyword=slope), lambda i: i in blanked or is_empty(i))
    return [
        Scaling(own, fields.number(frame, intercept) if own and fields.word(frame, intercept) else 0)
        for frame, own in zip(frames, slopes, strict=True)
    ]


def _own_factors(frames: Sequence[Dataset], read: Callable[[Dataset], float], is_empty: IsEmpty) -> list[float]:
    """Each slice's factor. An empty slice needs none, and one that lacks it takes what all the others have."""
    factors = [if_known(partial(read, frame)) for frame in frames]
    stated = [factor for factor in factors if factor]
    common = stated[0] if len(set(stated)) == 1 and 2 * len(stated) > len(frames) else None

    def replacement(index: int) -> float:
        return 0.0 if stated and is_empty(index) else common or read(frames[index])

    return [factor or replacement(index) for index, factor in enumerate(factors)]


def _philips_factors(frames: Sequence[Dataset], is_empty: IsEmpty) -> tuple[list[float], str]:
    """Each slice's factor from counts, and the unit that it leads to."""

    def factors(element: int) -> list[float]:
        return _own_factors(frames, partial(_philips_factor, element=element), is_empty)

    if fields.is_made_by(frames, fields.PHILIPS) and (to_activity := if_known(partial(factors, _TO_ACTIVITY))):
        return to_activity, ACTIVITY
    if _has_usable_suv_factor(frames):
        return factors(_TO_SUV), "BW"
    raise _only_counts()


def _has_usable_suv_factor(frames: Sequence[Dataset]) -> bool:
    return (
        fields.is_made_by(frames, fields.PHILIPS)
        and only_word(frames, "SUVType") in ("", "BW")
        and only_word(frames, "DecayCorrection") != "NONE"
    )


def _philips_factor(frame: Dataset, element: int) -> float:
    try:
        factor = float(fields.private_text(frame, 0x7053, "Philips PET Private Group", element))
    except ValueError:
        factor = 0.0
    if not 0 < factor < math.inf:
        raise _only_counts()
    return factor


def _only_counts() -> InputError:
    cause = f"its {named('Units')} are CNTS, with no usable Philips scale factor (7053,1009) or (7053,1000)"
    return no_suv(cause, OTHER_SERIES)


def _unit_code(mapping: Dataset) -> str:
    return "".join(text(code, "CodeValue").strip() for code in items(mapping, "MeasurementUnitsCodeSequence")[:1])
