"""Sorting the slices that share a series UID into the volumes that they really make."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.datasets import text
from LungCancerSegLib.files.dicom.pixels import read_slices
from LungCancerSegLib.files.dicom.slices import ACQUISITION, Slice
from LungCancerSegLib.files.phase_names import PROJECTION_WORDS
from LungCancerSegLib.imaging.identity import Identifiers, name_digest

SAME_POSITION_MM = 0.02

_T = TypeVar("_T")
_STRAY_SLICES = 3
_EDGE_TO_EDGE = 0.9
_TRAINED_ON = "The model was trained on ordinary CT."
_KINDS = {
    f"{PROJECTION_WORDS['mip']}|{PROJECTION_WORDS['minip']}": Caution(
        "projection",
        "This looks like an intensity projection (MIP), which smears a moving tumour and can hide one beside the "
        f"diaphragm or chest wall. {_TRAINED_ON}",
    ),
    PROJECTION_WORDS["average"]: Caution(
        "average", f"This looks like an average of breathing phases, which blurs a moving tumour. {_TRAINED_ON}"
    ),
    "cbct|kvcbct|cone.?beam|xvi|obi|on-board|patient verification|mvct": Caution(
        "cone_beam",
        f"This looks like cone-beam or treatment-room CT, whose Hounsfield units are unreliable. {_TRAINED_ON}",
    ),
}


@dataclass(frozen=True, eq=False)
class CtSeries:
    """One volume's slices, in order of position. It holds no patient name and no pixels.

    `selector` is the series UID, followed by ':1', ':2' and so on where a series holds several phases or stacks.
    `fault` says why the series cannot be read, if its headers show that already.
    """

    uid: str
    selector: str
    frame_uid: str | None
    patient_id: str
    number: str
    description: str
    slices: tuple[Slice, ...] = ()
    warnings: tuple[Caution, ...] = ()
    fault: str = ""
    date: str = ""
    phase: str = ""
    comments: str = field(default="", repr=False)
    name_digest: str = field(default="", repr=False)

    @property
    def identifiers(self) -> Identifiers:
        return Identifiers.of(self.patient_id, self.name_digest, self.frame_uid)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(item.file.path for item in self.slices))

    def answers_to(self, name: str) -> bool:
        return name.strip() in (self.selector, self.uid, self.number, self.description)

    @property
    def summary(self) -> str:
        parts = [self.number and f"number {self.number}", self.description, f"{len(self.slices)} slices"]
        return f"{self.selector} ({', '.join(filter(None, parts))})"


def describe_series(dataset: Dataset) -> CtSeries:
    """From any one of its images; without slices."""
    keywords = ("ImageType", "SeriesDescription", "ImageComments", "ManufacturerModelName")
    words = " ".join(text(dataset, keyword) for keyword in keywords).lower()
    return CtSeries(
        uid=text(dataset, "SeriesInstanceUID"),
        selector=text(dataset, "SeriesInstanceUID"),
        frame_uid=text(dataset, "FrameOfReferenceUID") or None,
        patient_id=text(dataset, "PatientID"),
        name_digest=name_digest(text(dataset, "PatientName")),
        number=text(dataset, "SeriesNumber"),
        description=text(dataset, "SeriesDescription"),
        comments=text(dataset, "ImageComments"),
        date=text(dataset, "SeriesDate") or text(dataset, "StudyDate"),
        warnings=tuple(note for kind, note in _KINDS.items() if re.search(f"(?<![a-z])({kind})(?![a-z])", words)),
    )


def split_series(series: CtSeries, slices: Sequence[Slice], localizers: int) -> list[CtSeries]:
    """One for each phase or stack, without copies and stray images."""
    ordered = sorted(slices, key=lambda item: (item.file.instance_number, item.file.uid, item.frame))
    stacks = _substantial(_stacks(ordered))
    volumes = [volume for stack in stacks for volume in _distinct(_volumes(stack))]
    strays = localizers + len(slices) - sum(map(len, stacks))
    repeats = sum(map(len, stacks)) - sum(map(len, volumes))
    warnings = series.warnings
    if strays:
        note = f"Left out {strays} localizer or other image(s) that do not stack with the rest."
        warnings += (Caution("stray_images", note),)
    if repeats:
        note = f"Left out {repeats} repeated slice(s); the first at each position was used."
        warnings += (Caution("repeated_slices", note),)
    phases = [_phase_name(volume, volumes) for volume in volumes]
    return [
        replace(
            series,
            description=f"phase or acquisition {phase}" if phase else series.description,
            phase=phase,
            slices=tuple(volume),
            warnings=warnings,
        )
        for volume, phase in zip(volumes, phases, strict=True)
    ]


def with_selectors(volumes: Iterable[CtSeries]) -> tuple[CtSeries, ...]:
    """Numbers the volumes that share a series UID."""
    return tuple(
        replace(series, selector=f"{series.uid}:{number}") if len(group) > 1 else series
        for group in grouped(volumes, lambda series: series.uid)
        for number, series in enumerate(group, 1)
    )


def heights_mm(slices: Sequence[Slice]) -> np.ndarray:
    """Positions along the slices' normal."""
    return np.array([item.plane.origin for item in slices]) @ slices[0].plane.normal


def grouped(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _stacks(slices: Sequence[Slice]) -> list[list[Slice]]:
    stacks: list[list[Slice]] = []
    for item in slices:
        stack = next((stack for stack in stacks if stack[0].plane.stacks_with(item.plane)), None)
        if stack is None:
            stacks.append([item])
        else:
            stack.append(item)
    return stacks


def _substantial(groups: list[list[Slice]]) -> list[list[Slice]]:
    return [group for group in groups if len(group) > _STRAY_SLICES] or [max(groups, key=len)]


def _volumes(stack: list[Slice]) -> list[list[Slice]]:
    """Phases as the headers name them, then as the first, second and further slice at each position."""
    volumes = []
    for phase in _named_phases(stack):
        positions = [_without_copies(position) for position in _by_position(phase)]
        passes = [[item for item in row if item] for row in itertools.zip_longest(*positions)]
        volumes += [volume for volume in passes if len(volume) > min(len(positions) / 2, _STRAY_SLICES)]
    return volumes


def _named_phases(stack: list[Slice]) -> list[list[Slice]]:
    """Groups that cover the same anatomy. Acquisitions that only follow each other along the couch stay together."""
    for attribute in range(len(stack[0].phases)):
        groups = grouped(stack, lambda item: item.phases[attribute])  # noqa: B023
        heights = sorted(map(heights_mm, groups), key=np.min)
        if any(itertools.starmap(_cover_the_same, itertools.pairwise(heights))):
            if attribute == ACQUISITION and _is_one_sweep(stack):
                break
            return [phase for group in _substantial(groups) for phase in _named_phases(group)]
    return [stack]


def _is_one_sweep(stack: list[Slice]) -> bool:
    """Whether the slices are numbered in order of position or lie edge to edge, as alternating acquisitions do."""
    positions = [_without_copies(position) for position in _by_position(stack)]
    if any(len(position) > 1 for position in positions):
        return False
    ordered = [position[0] for position in positions]
    steps, gaps_mm = np.diff([item.file.instance_number for item in ordered]), np.diff(heights_mm(ordered))
    if (steps > 0).all() or (steps < 0).all():
        return True
    thickness_mm = ordered[0].thickness_mm or (np.inf if steps.any() else np.median(gaps_mm))
    return bool(gaps_mm.min() > _EDGE_TO_EDGE * thickness_mm)


def _cover_the_same(first: np.ndarray, second: np.ndarray) -> bool:
    low, high = max(first.min(), second.min()), min(first.max(), second.max())
    both_have_slices = all(np.count_nonzero((low <= heights) & (heights <= high)) > 1 for heights in (first, second))
    return both_have_slices and high - low > min(np.ptp(first), np.ptp(second)) / 2


def _by_position(slices: list[Slice]) -> list[list[Slice]]:
    heights = heights_mm(slices)
    order = np.argsort(heights, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_POSITION_MM) + 1)
    return [[slices[index] for index in sorted(run)] for run in runs]


def _without_copies(position: list[Slice]) -> list[Slice]:
    instances = grouped(position, lambda item: (item.file.uid, item.frame))
    return [item for first, *rest in instances for item in (first, *(r for r in rest if not _same_pixels(first, r)))]


def _distinct(volumes: list[list[Slice]]) -> list[list[Slice]]:
    kept: list[list[Slice]] = []
    for volume in volumes:
        if not any(_is_copy(volume, other) for other in kept):
            kept.append(volume)
    return kept


def _is_copy(volume: list[Slice], original: list[Slice]) -> bool:
    distances = np.abs(heights_mm(volume)[:, None] - heights_mm(original))
    twins = [original[index] for index in distances.argmin(axis=1)]
    return distances.min(axis=1).max() <= SAME_POSITION_MM and all(map(_same_pixels, volume, twins))


def _same_pixels(first: Slice, second: Slice) -> bool:
    try:
        return np.array_equal(read_slices([first]), read_slices([second]))
    except InputError:
        return False


def _phase_name(volume: list[Slice], volumes: list[list[Slice]]) -> str:
    for attribute, value in enumerate(volume[0].phases):
        if len({other[0].phases[attribute] for other in volumes}) == len(volumes) > 1:
            return value
    return ""
