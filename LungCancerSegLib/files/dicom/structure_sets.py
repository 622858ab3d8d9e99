"""Finding the RTSTRUCT and SEG files that were drawn on a CT."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from LungCancerSegLib.files.contours.contour_set import ContourFileChoice
from LungCancerSegLib.files.dicom.datasets import DAMAGE, is_dicom, open_dataset, quiet_pydicom, text
from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.patient_names import free_text
from LungCancerSegLib.files.dicom.references import (
    identifiers_of,
    items,
    referenced_images,
    referenced_series,
)

_MODALITY = Tag("Modality")
_DEFERRED_BYTES = 1024
_MOST_FILES_NEARBY = 40
_NAMES_SHOWN = 4


@quiet_pydicom
def contour_files_of(series: ImageSeries, paths: Iterable[Path] = ()) -> tuple[ContourFileChoice, ...]:
    """The series' contour files among the files in `paths` and beside the CT. Newest first, each instance once.

    Beside means in the CT's folder, in the one above it, or in a small folder directly inside either.
    """
    found: dict[str, tuple[str, ContourFileChoice]] = {}
    own = set(series.files)
    for path in dict.fromkeys([*paths, *_files_near({file.parent for file in own})]):
        with suppress(*DAMAGE):
            if path not in own and _modality(path) in ("RTSTRUCT", "SEG"):
                dataset = open_dataset(path, defer_size=_DEFERRED_BYTES)
                if not mismatch_with(dataset, series):
                    found.setdefault(text(dataset, "SOPInstanceUID"), (_time(dataset), _choice(path, dataset)))
    choices = [choice for _, choice in sorted(found.values(), key=lambda pair: pair[0], reverse=True)]
    labels = [choice.label for choice in choices]
    return tuple(
        replace(choice, label=f"{choice.label} ({number})") if labels.count(choice.label) > 1 else choice
        for number, choice in enumerate(choices, 1)
    )


def mismatch_with(dataset: Dataset, series: ImageSeries) -> str:
    """Why the contours are not of this very series, as far as the file says. Empty if they are."""
    own, images, drawn_on = identifiers_of(dataset), referenced_images(dataset), referenced_series(dataset)
    if own.same_patient(series.identifiers) is False:
        return "it has another patient ID or name"
    if own.same_frame(series.identifiers) is False:
        return "it has another frame of reference"
    if not images:
        if drawn_on and series.uid not in drawn_on:
            return "it refers to another series or phase"
        return "" if own.same_frame(series.identifiers) or drawn_on else "it does not say which scan it was drawn on"
    if images & series.image_uids:
        return ""
    if series.selector in drawn_on:
        return "it names this series but other image UIDs, as of another phase or an earlier export of the CT"
    return "it refers to another series or phase"


def _files_near(folders: set[Path]) -> Iterator[Path]:
    """The files in and around these folders. Large ones are skipped, as they hold other scans and are slow to read."""
    for folder in dict.fromkeys([*sorted(folders), *sorted(folder.absolute().parent for folder in folders)]):
        for path in _entries(folder):
            inside = _entries(path)
            if len(inside) <= _MOST_FILES_NEARBY:
                yield from inside or [path]


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(path.name for path in folder.iterdir()) if not name.startswith(".")]
    except OSError:
        return []


def _modality(path: Path) -> str:
    if not (path.is_file() and is_dicom(path)):
        return ""
    with path.open("rb") as file:
        return text(read_partial(file, lambda tag, *_: tag > _MODALITY, force=True), "Modality")


def _time(dataset: Dataset) -> str:
    """The file's time as '2020-01-02 12:00', or as much of it as the file gives."""
    for kind in ("StructureSet", "Content", "Series", "InstanceCreation"):
        if date := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text(dataset, f"{kind}Date")):
            time = re.match(r"(\d\d)(\d\d)", text(dataset, f"{kind}Time"))
            return "-".join(date.groups()) + (f" {time[1]}:{time[2]}" if time else "")
    return ""


def _choice(path: Path, dataset: Dataset) -> ContourFileChoice:
    names = [free_text(roi, "ROIName", dataset) for roi in items(dataset, "StructureSetROISequence")]
    names += [free_text(segment, "SegmentLabel", dataset) for segment in items(dataset, "SegmentSequence")]
    modality = text(dataset, "Modality")
    titles = (free_text(dataset, keyword) for keyword in ("StructureSetLabel", "SeriesDescription", "ContentLabel"))
    title = next(filter(None, titles), "")
    facts = [f"{modality} {title}".strip(), _time(dataset), text(dataset, "ApprovalStatus").lower()]
    targets_first = sorted(names, key=lambda name: "TV" not in name.upper())
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    label = f"{', '.join(filter(None, facts))}: {', '.join(targets_first[:_NAMES_SHOWN]) or 'no contours'}{more}"
    return ContourFileChoice(str(path.absolute()), modality, label, tuple(names), facts[0])
