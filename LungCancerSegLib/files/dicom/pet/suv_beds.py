"""When a PET's bed positions were scanned, by the several attributes that tell."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import cached_property, partial

from pydicom import Dataset

from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_fields import missing, named, undecided
from LungCancerSegLib.files.dicom.pet.suv_slices import each, if_known, lowest, shared, usual

ANY_DAY = date(2000, 1, 1)

_GE = re.compile(r"\b(GE|GEMS|GENERAL ELECTRIC)\b")
_SIEMENS = re.compile(r"\b(SIEMENS|CPS|CTI)\b")
_SAME_SHARE = 0.005
"""Two times are the same if the activity falls by less between them."""
_ROUNDING = timedelta(seconds=2)


class Beds:
    """The times of a series' slices. A figure that the header does not give raises InputError when it is asked for.

    All times are on the days of the acquisition, as anonymising often shifts some dates and not others.
    """

    def __init__(self, frames: Sequence[Dataset], half_life_s: float) -> None:
        self._frames, self._rate = frames, math.log(2) / half_life_s
        starts = each(frames, _acquisition_start)
        self._middle = sorted(starts, key=lambda start: start.replace(tzinfo=None))[len(starts) // 2]
        self._starts = [nearest(start, self._middle) for start in starts]
        self.first_start: datetime = lowest(self._starts)

    def are_same(self, one: datetime | timedelta, other: datetime | timedelta) -> bool:
        return self._are_within(one, other, _SAME_SHARE)

    def are_near(self, one: datetime, other: datetime) -> bool:
        """Whether the two times give much the same SUV."""
        return self._are_within(one, other, fields.MOST_DISAGREEMENT)

    @cached_property
    def series_time(self) -> datetime | None:
        return if_known(partial(usual, self._frames, self._series_time, "SeriesTime", self.are_near))

    @cached_property
    def makers_start(self) -> tuple[str, datetime] | None:
        """The name and the value of the attribute in which GE or Siemens states the start of the scan."""
        if fields.is_made_by(self._frames, _GE):
            name, place = "GE scan time (0009,100D)", (0x0009, "GEMS_PETD_01", 0x0D)
        elif fields.is_made_by(self._frames, _SIEMENS):
            name, place = "Siemens decay correction time (0071,1022)", (0x0071, "SIEMENS MED PT", 0x22)
        else:
            return None
        stated = (if_known(partial(fields.moment, fields.private_text(frame, *place), name)) for frame in self._frames)
        start = shared([nearest(moment, self._middle) for moment in stated if moment], self.are_near)
        return (name, start) if start else None

    @cached_property
    def have_one_time(self) -> bool:
        """Whether all slices have the same Acquisition Time."""
        return shared(self._starts, self.are_same) is not None

    @cached_property
    def have_time_of_scan(self) -> bool:
        """Whether Acquisition Time is the start of the whole scan and not of the bed, as Philips and GE may write."""
        if not self.have_one_time or not (offsets := if_known(lambda: self._frame_references)):
            return False
        if shared(offsets, self.are_same) is None:
            return True
        stated = self.makers_start[1] if self.makers_start else self.series_time
        is_late_bed = lowest(offsets) > (if_known(lambda: lowest(self._durations)) or timedelta())
        return bool(is_late_bed and stated and self.are_same(stated, self.first_start))

    @cached_property
    def measured(self) -> list[datetime]:
        """For each slice, when the decaying activity equalled its mean over the acquisition."""
        if not self.have_time_of_scan:
            return [start + delay for start, delay in zip(self._starts, self._to_mean_activity, strict=True)]
        references = [self.first_start + offset for offset in self._frame_references]
        if not self._refer_to_bed_start:
            return references
        return [start + delay for start, delay in zip(references, self._to_mean_activity, strict=True)]

    def starts_by_frame_reference(self) -> tuple[datetime, ...]:
        """The time that Frame Reference Time counts from: first as this maker means it, then as others do."""
        if self.have_time_of_scan:
            return (self.first_start,)

        def origin(to_bed_start: bool) -> datetime:
            referred = self._starts if to_bed_start else self.measured
            return self._common_origin(referred, self._frame_references, "FrameReferenceTime")

        own, other = origin(self._refer_to_bed_start), if_known(partial(origin, not self._refer_to_bed_start))
        return (own, other) if other else (own,)

    def start_by_decay_factor(self) -> datetime | None:
        """The time that the factors lead back to. None if they do not tell: many programs write 1 throughout."""
        factors = if_known(partial(each, self._frames, partial(fields.positive, keyword="DecayFactor")))
        if not factors or lowest(factors) <= 1:
            return None
        elapsed = [timedelta(seconds=math.log(factor) / self._rate) for factor in factors]
        return if_known(lambda: self._common_origin(self.measured, elapsed, "DecayFactor"))

    def _common_origin(self, moments: Sequence[datetime], elapsed: Sequence[timedelta], keyword: str) -> datetime:
        origin: datetime | None = shared(
            [at - since for at, since in zip(moments, elapsed, strict=True)], self.are_near
        )
        if origin is None:
            raise undecided(f"its slices disagree on when the scan began, by their {named(keyword)}")
        return origin

    @cached_property
    def _frame_references(self) -> list[timedelta]:
        return each(self._frames, lambda frame: timedelta(milliseconds=fields.number(frame, "FrameReferenceTime")))

    @cached_property
    def _refer_to_bed_start(self) -> bool:
        """Whether Frame Reference Time counts to a bed's start, as at GE and early Siemens, or to its mean activity."""
        return fields.is_made_by(self._frames, _GE) or abs(lowest(self._frame_references)) <= _ROUNDING

    @cached_property
    def _durations(self) -> list[timedelta]:
        return each(self._frames, _duration)

    @cached_property
    def _to_mean_activity(self) -> list[timedelta]:
        decays = [self._rate * duration.total_seconds() for duration in self._durations]
        return [timedelta(seconds=math.log(decay / -math.expm1(-decay)) / self._rate) for decay in decays]

    def _series_time(self, frame: Dataset) -> datetime:
        if (clock := fields.time_of_day(frame, "SeriesTime")) is None:
            raise missing("SeriesTime")
        return nearest(datetime.combine(ANY_DAY, clock), self._middle)

    def _are_within(self, one: datetime | timedelta, other: datetime | timedelta, share: float) -> bool:
        apart: timedelta = abs(one - other)  # type: ignore[operator, arg-type]
        return apart <= _ROUNDING or self._rate * apart.total_seconds() <= share


def nearest(stated: datetime, near: datetime) -> datetime:
    """The same time of day, on the nearest day."""
    stated = stated.replace(tzinfo=near.tzinfo)
    return stated + timedelta(days=round((near - stated) / timedelta(days=1)))


def _acquisition_start(frame: Dataset) -> datetime:
    if stated := fields.stated_moment(frame, "FrameAcquisitionDateTime"):
        return stated
    if (clock := fields.time_of_day(frame, "AcquisitionTime")) is None:
        raise missing("AcquisitionTime")
    return datetime.combine(fields.day(frame, "AcquisitionDate") or fields.day(frame, "SeriesDate") or ANY_DAY, clock)


def _duration(frame: Dataset) -> timedelta:
    keyword = "FrameAcquisitionDuration" if "FrameAcquisitionDuration" in frame else "ActualFrameDuration"
    return timedelta(milliseconds=fields.positive(frame, keyword))
