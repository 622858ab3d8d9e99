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
from LungCancerSegLib.files.dicom.images.passes import follow_the_clock, passes_of, why_not_sorted
from LungCancerSegLib.files.dicom.images.pixels import read_slices
from LungCancerSegLib.files.dicom.images.slices import ACQUISITION, COMMENTS, PHASE_ATTRIBUTES, Slice
from LungCancerSegLib.files.dicom.patient_names import free_text, reads_as
from LungCancerSegLib.files.phase_names import PROJECTION_WORDS, percent_phase
from LungCancerSegLib.imaging.identity import Identifiers, name_digest

SAME_POSITION_MM = 0.02
MIXED = "The slices of this volume are from different breathing phases. Use the phases of the whole 4D-{scan}."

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
}
_CONE_BEAM = Caution(
    "cone_beam", f"This looks like cone-beam or treatment-room CT, whose Hounsfield units are unreliable. {_TRAINED_ON}"
)
_CONE_BEAM_WORDS = re.compile(
    "cbct|(?<![a-z])(cone.?beam|xvi|obi|on-board|patient verification|mvct|mvcb|hypersight|clearrt)(?![a-z])"
)
# Only as the scanner's model: a planning CT may well be described by the machine that it is for.
_TREATMENT_MACHINES = re.compile(
    "(?<![a-z])(halcyon|ethos|rds|pva|truebeam|vitalbeam|trilogy|clinac|radixact|tomotherapy|hi-?art)(?![a-z])"
)
_WIDEST_PHASE_PERCENT, _FINEST_STEP_PERCENT = 25, 2.5
_COUNTERS = ("TemporalPositionIdentifier", "TemporalPositionIndex", "AcquisitionNumber")


@dataclass(frozen=True, eq=False)
class ImageSeries:
    """One volume's slices, in order of position. It holds no patient name and no pixels.

    `selector` is the series UID, followed by ':1', ':2' and so on where a series holds several phases or stacks.
    `error` says why the series cannot be read, if its headers show that already. `turn` counts the volumes of one
    series from 1, in the order in which they were taken, where nothing else names them. `mixes_phases` is set if the
    error is that its slices cannot be told to be of one phase.
    """

    uid: str
    selector: str
    frame_uid: str | None
    patient_id: str
    number: str
    description: str
    slices: tuple[Slice, ...] = ()
    warnings: tuple[Caution, ...] = ()
    error: str = ""
    date: str = ""
    phase: str = ""
    name_digest: str = field(default="", repr=False)
    turn: int = 0
    has_contrast: bool = False
    mixes_phases: bool = False

    @property
    def identifiers(self) -> Identifiers:
        return Identifiers.of(self.patient_id, self.name_digest, self.frame_uid)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(item.file.path for item in self.slices))

    @property
    def image_uids(self) -> set[str]:
        return {item.file.uid for item in self.slices}

    @property
    def is_breathing_phase(self) -> bool:
        """Whether its headers state a breathing phase."""
        return bool(self.slices) and _stated_phase(self.slices[0]) is not None

    @property
    def reconstruction(self) -> str:
        """What the phases of one 4D-CT have in common, in words."""
        first = self.slices[0]
        kernel = re.sub(r"[][']", "", first.attribute("ConvolutionKernel"))
        parts = [
            ("sagittal", "coronal", "axial")[np.abs(first.plane.normal).argmax()],
            f"{first.thickness_mm:.2g} mm thick" if first.thickness_mm else "",
            kernel and f"kernel {kernel}",
            "with contrast" if self.has_contrast else "",
        ]
        return ", ".join(filter(None, parts))

    def answers_to(self, name: str) -> bool:
        return name.strip() in (self.selector, self.uid, self.number) or reads_as(name.strip(), self.description)

    @property
    def summary(self) -> str:
        parts = [self.number and f"number {self.number}", self.description, f"{len(self.slices)} slices"]
        return f"{self.selector} ({', '.join(filter(None, parts))})"


@dataclass(frozen=True)
class _VolumeSlices:
    """The slices of one volume, with the `turn` and `error` of an `ImageSeries`."""

    slices: list[Slice]
    turn: int = 0
    error: str = ""


def describe_series(dataset: Dataset) -> ImageSeries:
    """The series that an image belongs to, still without slices."""
    keywords = ("ImageType", "SeriesDescription", "ImageComments", "ManufacturerModelName")
    words, model = " ".join(text(dataset, keyword) for keyword in keywords), text(dataset, "ManufacturerModelName")
    is_cone_beam = _CONE_BEAM_WORDS.search(words.lower()) or _TREATMENT_MACHINES.search(model.lower())
    return ImageSeries(
        uid=text(dataset, "SeriesInstanceUID"),
        selector=text(dataset, "SeriesInstanceUID"),
        frame_uid=text(dataset, "FrameOfReferenceUID") or None,
        patient_id=text(dataset, "PatientID"),
        name_digest=name_digest(text(dataset, "PatientName")),
        number=text(dataset, "SeriesNumber"),
        description=free_text(dataset, "SeriesDescription"),
        date=text(dataset, "SeriesDate") or text(dataset, "StudyDate"),
        warnings=(_CONE_BEAM,) if is_cone_beam else (),
        has_contrast=text(dataset, "ContrastBolusAgent").strip().lower() not in ("", "none", "no"),
    )


def split_series(series: ImageSeries, slices: Sequence[Slice], localizers: int) -> list[ImageSeries]:
    """One series for each phase or stack, without copies and stray images. Slices are never sorted by guessing."""
    ordered = sorted(slices, key=lambda item: (item.file.instance_number, item.file.uid, item.frame))
    stacks = _substantial(_stacks(ordered))
    volumes = [volume for stack in stacks for volume in _volumes(stack)]
    strays = localizers + len(slices) - sum(map(len, stacks))
    repeats = sum(map(len, stacks)) - sum(len(volume.slices) for volume in volumes)
    warnings = series.warnings
    if strays:
        message = f"Left out {strays} localizer or other image(s) that do not stack with the rest."
        warnings += (Caution("stray_images", message),)
    if repeats:
        message = f"Left out {repeats} repeated slice(s); the first at each position was used."
        warnings += (Caution("repeated_slices", message),)
    phases = [_phase_name(volume.slices, [each.slices for each in volumes]) for volume in volumes]
    return [
        replace(
            series,
            description=f"phase or acquisition {phase}" if phase else series.description,
            phase=phase,
            slices=tuple(volume.slices),
            warnings=(*_projection_warnings(volume.slices[0]), *warnings),
            error=series.error or volume.error,
            mixes_phases=bool(volume.error),
            turn=volume.turn,
        )
        for volume, phase in zip(volumes, phases, strict=True)
    ]


def with_selectors(volumes: Iterable[ImageSeries]) -> tuple[ImageSeries, ...]:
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


def _projection_warnings(first: Slice) -> list[Caution]:
    words = " ".join(map(first.attribute, ("ImageType", "SeriesDescription", "ImageComments"))).lower()
    return [message for kind, message in _KINDS.items() if re.search(f"(?<![a-z])({kind})(?![a-z])", words)]


def _volumes(stack: list[Slice]) -> list[_VolumeSlices]:
    """Splits a stack into the phases that its headers name, and those into passes over the same positions."""
    kept: list[_VolumeSlices] = []
    for volume in (volume for phase in _named_phases(stack) for volume in _passes(phase)):
        # A copy that is called another phase is kept, so that it is known for what it is.
        alike = (other for other in kept if _stated_phase(other.slices[0]) == _stated_phase(volume.slices[0]))
        if not any(_is_copy(volume.slices, other.slices) for other in alike):
            kept.append(volume)
    return kept


def _passes(slices: list[Slice]) -> list[_VolumeSlices]:
    positions = [_without_copies(position) for position in _by_position(slices)]
    rows = [[item for item in row if item] for row in itertools.zip_longest(*positions)]
    rows = [row for row in rows if len(row) > min(len(positions) / 2, _STRAY_SLICES)]
    count = sum(len(row) > len(positions) / 2 for row in rows)
    if count < 2:
        return [
            _VolumeSlices(row, error=MIXED.format(scan=row[0].file.scan_name) if _mixes_phases(row) else "")
            for row in rows
        ]
    if passes := passes_of(positions, count):
        volumes = [_VolumeSlices(each, turn) for turn, each in enumerate(passes, 1)]
        # Contour files record a volume by its place in this order.
        return sorted(volumes, key=lambda volume: min(item.file.instance_number for item in volume.slices))
    if all(_is_copy(row, rows[0]) for row in rows[1:]):
        return [_VolumeSlices(rows[0])]
    return [_VolumeSlices(rows[0], error=why_not_sorted(positions))]


def _named_phases(stack: list[Slice]) -> list[list[Slice]]:
    """Groups that cover the same anatomy. Acquisitions that only follow each other along the couch stay together."""
    for attribute in range(len(PHASE_ATTRIBUTES)):
        groups = grouped(stack, lambda item: item.phases[attribute])  # noqa: B023
        heights = sorted(map(heights_mm, groups), key=np.min)
        if not any(itertools.starmap(_cover_the_same, itertools.pairwise(heights))):
            continue
        positions = _by_position(stack)
        if attribute == ACQUISITION and _is_one_sweep(stack):
            break
        if PHASE_ATTRIBUTES[attribute] in _COUNTERS and follow_the_clock(groups, positions):
            continue
        # Comments and the like may differ from slice to slice for other reasons.
        if COMMENTS <= attribute < ACQUISITION and not _are_whole_volumes(groups, positions):
            continue
        return [phase for group in _substantial(groups) for phase in _named_phases(group)]
    return [stack]


def _are_whole_volumes(groups: list[list[Slice]], positions: list[list[Slice]]) -> bool:
    whole = [group for group in groups if len(group) > _STRAY_SLICES]
    return len(whole) > 1 and all(len(_by_position(group)) > len(positions) / 2 for group in whole)


def _stated_phase(item: Slice) -> float | None:
    """The slice's breathing phase in per cent, if its header states one."""
    if nominal := item.attribute("NominalPercentageOfRespiratoryPhase"):
        return float(nominal)
    label = percent_phase(item.attribute("SeriesDescription")) or percent_phase(item.attribute("ImageComments"))
    return float(label.partition("%")[0]) if label else None


def _mixes_phases(slices: list[Slice]) -> bool:
    """Whether the slices state phases that lie far apart.

    Uneven percentages are no phases' names: they may be a dose, or the phase that each slice really has.
    """
    examples = {item.phases[:ACQUISITION]: item for item in slices}.values()
    percents = np.array([percent for item in examples if (percent := _stated_phase(item)) is not None])
    if (percents % _FINEST_STEP_PERCENT).any():
        return False
    apart = np.abs(percents[:, None] - percents)
    return bool((np.minimum(apart, 100 - apart) > _WIDEST_PHASE_PERCENT).any())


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
