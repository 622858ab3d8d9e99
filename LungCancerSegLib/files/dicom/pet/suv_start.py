"""The start of the scan that a PET's values are corrected to. A header has up to five routes to it, each fallible."""

from dataclasses import dataclass
from datetime import datetime

from LungCancerSegLib.files.dicom.pet.suv_beds import Beds
from LungCancerSegLib.files.dicom.pet.suv_fields import CHECK_CLOCKS, named, undecided
from LungCancerSegLib.files.dicom.pet.suv_slices import if_known


@dataclass(frozen=True)
class _Route:
    """What one attribute says. Where makers mean different things by it, `starts` has the likeliest reading first."""

    name: str
    starts: tuple[datetime, ...]

    @property
    def start(self) -> datetime:
        return self.starts[0]


def scan_start(beds: Beds, is_philips: bool) -> datetime:
    """The start by the route that is known to be right. Raises `Undecided` if routes disagree and none is."""
    routes = _Routes(beds)
    if beds.makers_start:
        name, start = beds.makers_start
        return routes.checked_makers_start(_Route(name, (start,)))
    return routes.public_start(is_philips)


class _Routes:
    def __init__(self, beds: Beds) -> None:
        self._beds = beds
        self._first_bed = _Route(named("AcquisitionTime"), (beds.first_start,))
        series_time, by_factor = beds.series_time, beds.start_by_decay_factor()
        self._series = _Route(named("SeriesTime"), (series_time,)) if series_time else None
        self._factor = _Route(named("DecayFactor"), (by_factor,)) if by_factor else None
        self._frames = if_known(self._by_frames)

    def checked_makers_start(self, makers: _Route) -> datetime:
        """The maker's own start, unless the rest contradict it, as when anonymising has moved only the public times."""
        if any(self._agree(makers, other) for other in (self._series, self._frames, self._factor)):
            return makers.start
        if self._factor:
            return self._unopposed(makers, self._factor)
        if self._series and self._agree(self._series, self._frames):
            return self._unopposed(makers, self._series)
        if self._is_too_late(makers):
            return self._unopposed(makers, self._first_bed)
        return makers.start

    def public_start(self, is_philips: bool) -> datetime:
        """The start by the standard attributes.

        A series time after the first bed's is a workstation's, and is ignored.
        """
        series = self._series if self._series and not self._is_too_late(self._series) else None
        if series and self._beds.have_time_of_scan:
            self._unopposed(series, self._first_bed)
        if not series and is_philips and self._beds.have_one_time and self._frames:
            # Nothing tells whether that one time is the start of the scan or of a late bed.
            self._unopposed(self._frames, self._first_bed)
        if self._factor:
            return self._by_factor(self._factor, [route for route in (series, self._frames) if route])
        if not series:
            frames = self._by_frames()
            return self._unopposed(frames, self._first_bed) if self._is_too_late(frames) else frames.start
        if not self._frames:
            return self._unopposed(series, self._first_bed)
        if self._agree(series, self._first_bed) or self._agree(series, self._frames):
            return self._unopposed(series, self._frames)
        return self._unopposed(self._frames, series)

    def _by_factor(self, factor: _Route, others: list[_Route]) -> datetime:
        """The start that the scanner's decay factor confirms. The factor does not overrule all the other routes."""
        for route in others:
            for start in route.starts:
                if self._beds.are_same(start, factor.start):
                    return start
        return self._unopposed(others[0], factor) if others else factor.start

    def _by_frames(self) -> _Route:
        return _Route(named("FrameReferenceTime"), self._beds.starts_by_frame_reference())

    def _is_too_late(self, route: _Route) -> bool:
        return route.start > self._first_bed.start and not self._agree(route, self._first_bed)

    def _agree(self, one: _Route, other: _Route | None) -> bool:
        return other is not None and any(self._beds.are_same(a, b) for a in one.starts for b in other.starts)

    def _unopposed(self, route: _Route, other_route: _Route) -> datetime:
        """The route's start. Raises `Undecided` if the other route's would give another SUV."""
        if not any(self._beds.are_near(a, b) for a in route.starts for b in other_route.starts):
            one, other = (f"{each.start:%H:%M:%S} by its {each.name}" for each in (route, other_route))
            raise undecided(f"the scan began at {one}, but at {other}", CHECK_CLOCKS)
        return route.start
