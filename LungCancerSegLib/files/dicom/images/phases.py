"""Which of a folder's CT series are the phases of a 4D-CT, and in which order."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.images.series import ImageSeries, grouped
from LungCancerSegLib.files.phase_names import (
    AVERAGE,
    COUNTER,
    MIP,
    ONE_4D_CT,
    SMALLEST_SECOND_SET,
    Arrangement,
    arrange_phases,
    is_called,
    percent_phase,
    projection_kind,
    require_one_meaning,
)
from LungCancerSegLib.imaging.identity import Place, place_of, require_one_frame, require_one_patient, same_view

_PROJECTIONS = {"average": AVERAGE, "projection": MIP}
_FEWEST_UNNAMED_PHASES = 4
_PARALLEL = 0.999
_THICKEST_PROJECTION = 1.6
"""A projection's slice thickness, as a multiple of the phases'. A thicker one is a slab."""


def arrange_series(series: Sequence[ImageSeries], *, in_order: bool = False) -> Arrangement:
    """Orders the phases by their tags, descriptions or folders' names, or else by the order of acquisition.

    Only series that were reconstructed alike are phases, and a projection must lie as they do. With `in_order`, a
    person has listed the phases, and they stay as listed if nothing else orders them.
    """
    require_one_patient({f"series {each.selector}": each.identifiers for each in series})
    folders = _folder_names(series)
    rows = [_names(each, folder) for each, folder in zip(series, folders, strict=True)]
    kinds = [next(filter(None, map(projection_kind, row)), None) for row in rows]
    plain = _like_most_phases({index: series[index] for index, kind in enumerate(kinds) if kind is None}, rows)
    try:
        found = _arranged([series[index] for index in plain], [rows[index] for index in plain], in_order)
    except InputError as error:
        if unreadable := next((each for each in series if each.error), None):
            raise InputError(unreadable.error) from error
        raise
    phases = [plain[index] for index in found.phases]
    named = {f"phase {label}": series[index].identifiers for label, index in zip(found.labels, phases, strict=True)}
    require_one_frame(named, ONE_4D_CT)
    fitting = [kind if _lies_like(each, series[phases[0]]) else None for kind, each in zip(kinds, series, strict=True)]
    average, mip = (fitting.index(kind) if fitting.count(kind) == 1 else None for kind in ("average", "mip"))
    others = tuple(index for index in range(len(series)) if index not in (*phases, average, mip))
    return replace(found, phases=tuple(phases), average=average, mip=mip, others=others)


def breath_of(series: Sequence[ImageSeries]) -> Arrangement | None:
    """The series as the phases of a 4D-CT. None unless they plainly hold one."""
    try:
        return arrange_series(series)
    except InputError:
        return None


def called_in_breath(series: Sequence[ImageSeries], name: str) -> list[ImageSeries]:
    """The phase, the average or the MIP that has this name, if any has."""
    breath = breath_of(series)
    if breath is None:
        return []
    require_one_meaning(name, breath.labels)
    labels = [*zip(breath.phases, breath.labels, strict=True), (breath.average, AVERAGE), (breath.mip, MIP)]
    return [series[index] for index, label in labels if index is not None and is_called(label, name)]


def _arranged(series: Sequence[ImageSeries], rows: Sequence[tuple[str, ...]], in_order: bool) -> Arrangement:
    alike = max(grouped(series, lambda each: (each.frame_uid, len(each.slices))), key=len, default=[])
    if not in_order and len(alike) < _FEWEST_UNNAMED_PHASES and len({each.uid for each in alike}) > 1:
        # Two kernels, B30 and B70, are no phases.
        rows = [tuple(name if percent_phase(name) else _without_digits(name) for name in row) for row in rows]
    elif len({each.description for each in alike}) == 1:
        rows = [(*row, COUNTER + each.number if each in alike else "") for row, each in zip(rows, series, strict=True)]
    return arrange_phases(rows, in_order=in_order)


def _like_most_phases(series: dict[int, ImageSeries], rows: Sequence[tuple[str, ...]]) -> list[int]:
    """The indices of the series that are no reformats, and have the slices, kernel and contrast of most phases."""
    series = {index: each for index, each in series.items() if _is_axial(each)} or series
    stated = [each for index, each in series.items() if any(map(percent_phase, rows[index]))]
    counts = Counter(each.reconstruction for each in (stated if len(stated) > 1 else series.values()))
    smallest_set = min(SMALLEST_SECOND_SET, max(counts.values(), default=0))
    return [index for index, each in series.items() if counts[each.reconstruction] >= smallest_set]


def _is_axial(series: ImageSeries) -> bool:
    return bool(np.abs(series.slices[0].plane.normal).argmax() == 2)


def _lies_like(projection: ImageSeries, phase: ImageSeries) -> bool:
    """Whether it has the phase's frame, orientation and field of view, and is no thick slab."""
    own, other = projection.slices[0], phase.slices[0]
    is_slab = own.thickness_mm > _THICKEST_PROJECTION * other.thickness_mm > 0
    is_other_frame = projection.identifiers.same_frame(phase.identifiers) is False
    if is_slab or is_other_frame or abs(own.plane.normal @ other.plane.normal) < _PARALLEL:
        return False
    return same_view(_place(projection), _place(phase))


def _place(series: ImageSeries) -> Place:
    """Where the series lies, from its first and last slices, so that a gap between them does not matter yet."""
    first, last = series.slices[0].plane, series.slices[-1].plane
    return place_of(first.grid(2, last.origin - first.origin if len(series.slices) > 1 else first.normal))


def _names(series: ImageSeries, folder: str) -> tuple[str, ...]:
    tag = series.slices[0].attribute
    percent, comments = tag("NominalPercentageOfRespiratoryPhase"), tag("ImageComments")
    stated = (percent and f"{float(percent):.1f}%", tag("SeriesDescription"), comments)
    kinds = [_PROJECTIONS[warning.kind] for warning in series.warnings if warning.kind in _PROJECTIONS]
    if any(map(percent_phase, stated)):  # some scanners mark ordinary slices as means
        kinds = [kind for kind in kinds if kind != AVERAGE]
    counters = (tag("AcquisitionNumber") if series.phase else "", str(series.turn or ""))
    return (
        *stated,
        next(iter(kinds), ""),
        tag("TemporalPositionIdentifier") or tag("TemporalPositionIndex"),
        tag("NominalPercentageOfCardiacPhase") if series.phase else "",
        folder,
        *(counter and COUNTER + counter for counter in counters),
    )


def _folder_names(series: Sequence[ImageSeries]) -> list[str]:
    """The part of each series' folder that tells it from the others. Empty for a folder that is named by UID."""
    folders = [each.files[0].absolute().parent for each in series]
    try:
        common = Path(os.path.commonpath(folders))
    except ValueError:  # They are on different drives.
        return [folder.name for folder in folders]
    names = ["/".join(folder.relative_to(common).parts) for folder in folders]
    return ["" if each.uid in name else name for each, name in zip(series, names, strict=True)]


def _without_digits(name: str) -> str:
    return "".join(letter for letter in name if not letter.isdigit())
