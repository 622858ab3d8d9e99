"""How much of the injected dose was left at the time that a PET slice's values refer to."""

import math
from collections.abc import Sequence
from datetime import datetime, time, tzinfo
from functools import partial

from pydicom import Dataset

from LungCancerSegLib.files.dicom.datasets import text
from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_beds import ANY_DAY, Beds, nearest
from LungCancerSegLib.files.dicom.pet.suv_fields import CHECK_CLOCKS, missing, named, no_suv
from LungCancerSegLib.files.dicom.pet.suv_slices import each, if_known, lowest, only_word, usual_number
from LungCancerSegLib.files.dicom.pet.suv_start import scan_start
from LungCancerSegLib.files.dicom.pet.suv_tracer import half_life_of, tracer_of

_DAY_S = 86_400
_LONG_HALF_LIFE_S = 41_400
"""From here on, a scan may be days after the injection, so the time of day alone does not tell the delay."""
_MOST_HALF_LIVES, _MOST_LONG_HALF_LIVES = 6, 2
_EARLIEST_SCAN_S = -120
_CLOCK_ERROR_S = 3600
_DATED, _UNDATED = "RadiopharmaceuticalStartDateTime", "RadiopharmaceuticalStartTime"


def dose_shares_left(frames: Sequence[Dataset]) -> list[float]:
    """For each slice, the share of the dose that was left at the time that its values refer to."""
    correction = decay_correction(frames)
    if correction == "ADMIN":
        _check_corrected_to_injection(frames)
        return [1.0] * len(frames)
    half_life_s = half_life_of(frames)
    if correction == "NONE":
        _check_no_decay_factor(frames)
        stated = if_known(partial(each, frames, partial(_required_moment, keyword="FrameReferenceDateTime")))
        measured = list(zip(frames, stated or Beds(frames, half_life_s).measured, strict=True))
        return each(measured, lambda pair: _share_left(*pair, half_life_s))
    if correction == "STATED":
        keyword = "DecayCorrectionDateTime"
        share = usual_number(frames, lambda one: _share_left(one, _required_moment(one, keyword), half_life_s), keyword)
    else:
        start = scan_start(Beds(frames, half_life_s), fields.is_made_by(frames, fields.PHILIPS))
        share = usual_number(frames, lambda frame: _share_left(frame, start, half_life_s), _UNDATED)
    return [share] * len(frames)


def first_bed_after_injection_s(frames: Sequence[Dataset]) -> float:
    """The time from the injection to the mean activity of the first bed position."""
    half_life_s = half_life_of(frames)
    measured = lowest(Beds(frames, half_life_s).measured)
    share = usual_number(frames, lambda frame: _share_left(frame, measured, half_life_s), _UNDATED)
    return -math.log2(share) * half_life_s


def decay_correction(frames: Sequence[Dataset]) -> str:
    """The decay correction: START, ADMIN or NONE; or STATED for enhanced PET, which says YES and states the time."""
    if correction := {"YES": "STATED", "NO": "NONE"}.get(only_word(frames, "DecayCorrected")):
        return correction
    if not (correction := only_word(frames, "DecayCorrection")):
        raise missing("DecayCorrection")
    if correction not in ("START", "ADMIN", "NONE"):
        raise no_suv(f"its {named('DecayCorrection')} is {correction}")
    return correction


def _check_no_decay_factor(frames: Sequence[Dataset]) -> None:
    """Refuses a PET that is said to be uncorrected, if its decay factors say that a correction was made."""
    factors = if_known(partial(each, frames, partial(fields.positive, keyword="DecayFactor"))) or [1.0]
    highest = -lowest([-factor for factor in factors])
    if highest > 1 + fields.MOST_DISAGREEMENT and any("DECY" in fields.word(one, "CorrectedImage") for one in frames):
        raise no_suv(
            f"it is not corrected for decay by its {named('DecayCorrection')}, "
            f"but is by its {named('CorrectedImage')} and its {named('DecayFactor')}"
        )


def _check_corrected_to_injection(frames: Sequence[Dataset]) -> None:
    """Refuses decay factors that lead back to a time well after the injection."""

    def share_by_factor() -> float | None:
        half_life_s = half_life_of(frames)
        start = Beds(frames, half_life_s).start_by_decay_factor()
        return usual_number(frames, lambda frame: _share_left(frame, start, half_life_s), _UNDATED) if start else None

    if (share := if_known(share_by_factor)) and not fields.nearly_equal(share, 1):
        raise no_suv(
            f"it is corrected to the injection by its {named('DecayCorrection')}, "
            f"but to a time with {share:.0%} of the dose left by its {named('DecayFactor')}"
        )


def _share_left(frame: Dataset, reference: datetime, half_life_s: float) -> float:
    """The share of the dose that is left at `reference`. A header with both injection times must agree with itself."""
    dated, undated = _injection_times(frame)
    if dated is None:
        if undated is None:
            raise missing(_UNDATED)
        delay_s = _delay_s(datetime.combine(ANY_DAY, undated), _UNDATED, reference, half_life_s)
        return float(0.5 ** (delay_s / half_life_s))
    if dated.tzinfo and (zone := _zone(frame)) and not reference.tzinfo:
        reference = reference.replace(tzinfo=zone)
    share = float(0.5 ** (_delay_s(dated, _DATED, reference, half_life_s) / half_life_s))
    if undated is not None:
        other = nearest(datetime.combine(ANY_DAY, undated), dated)
        other_s = if_known(partial(_delay_s, other, _DATED, reference, half_life_s))
        if other_s is not None and not fields.nearly_equal(share, 0.5 ** (other_s / half_life_s)):
            times = f"{dated:%H:%M} by its {named(_DATED)}, but at {other:%H:%M} by its {named(_UNDATED)}"
            raise no_suv(f"the injection was at {times}", CHECK_CLOCKS)
    return share


def _delay_s(injection: datetime, keyword: str, reference: datetime, half_life_s: float) -> float:
    """The time since the injection. Dates count only for a long half-life, as anonymising may have changed them."""
    if not (injection.tzinfo and reference.tzinfo):
        injection, reference = injection.replace(tzinfo=None), reference.replace(tzinfo=None)
    delay_s = (reference - injection).total_seconds()
    if half_life_s >= _LONG_HALF_LIFE_S:
        if not (keyword == _DATED and _EARLIEST_SCAN_S <= delay_s < _MOST_LONG_HALF_LIVES * half_life_s):
            raise no_suv(f"a tracer with so long a half-life needs a {named(_DATED)} that fits the scan's date")
        return delay_s
    delay_s = (delay_s + _CLOCK_ERROR_S) % _DAY_S - _CLOCK_ERROR_S
    if not _EARLIEST_SCAN_S <= delay_s < _MOST_HALF_LIVES * half_life_s:
        times = f"its {named(keyword)}, {injection:%H:%M}, does not fit a scan at {reference:%H:%M}"
        raise no_suv(f"{times} with a half-life of {half_life_s / 60:.3g} minutes", CHECK_CLOCKS)
    return delay_s


def _injection_times(frame: Dataset) -> tuple[datetime | None, time | None]:
    """The injection's time with a date and without, in one zone. Midnight beside another time is from anonymising."""
    tracer = tracer_of(frame)
    read_undated = partial(fields.time_of_day, tracer, _UNDATED)
    if (dated := fields.stated_moment(tracer, _DATED)) is None:
        return None, read_undated()
    undated = if_known(read_undated)
    if dated.tzinfo and (zone := _zone(frame)):
        dated = dated.astimezone(zone)
    elif dated.tzinfo and undated is not None and (undated.hour, undated.minute) != (dated.hour, dated.minute):
        raise no_suv(
            f"its two injection times are in different time zones, and it has no {named('TimezoneOffsetFromUTC')}"
        )
    if undated is None or undated == time():
        return dated, None
    if dated.time() == time():
        return datetime.combine(dated.date(), undated, dated.tzinfo), None
    return dated, undated


def _zone(frame: Dataset) -> tzinfo | None:
    offset = text(frame, "TimezoneOffsetFromUTC").strip()
    stated = fields.moment(f"{ANY_DAY:%Y%m%d}0000{offset}", named("TimezoneOffsetFromUTC"))
    return stated.tzinfo if stated else None


def _required_moment(dataset: Dataset, keyword: str) -> datetime:
    if (stated := fields.stated_moment(dataset, keyword)) is None:
        raise missing(keyword)
    return stated
