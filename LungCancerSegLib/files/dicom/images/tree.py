"""Finding the CT series and the contour files under a folder, from their headers."""

import os
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.filereader import read_file_meta_info

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.dicom.datasets import (
    DAMAGE,
    damaged,
    describe_file,
    is_dicom,
    open_dataset,
    quiet_pydicom,
    text,
)
from LungCancerSegLib.files.dicom.images.phases import breath_of, called_in_breath
from LungCancerSegLib.files.dicom.images.series import ImageSeries, describe_series, split_series, with_selectors
from LungCancerSegLib.files.dicom.images.slices import Slice, slices_of
from LungCancerSegLib.files.dicom.references import referenced_frames, referenced_series
from LungCancerSegLib.files.volumes.volume_files import FOR_PHASES, volume_files_in

_CLASSES = {
    "CT": (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage),
    "PT": (
        uid.PositronEmissionTomographyImageStorage,
        uid.EnhancedPETImageStorage,
        uid.LegacyConvertedEnhancedPETImageStorage,
    ),
}
_Key = tuple[str, str]
_DEFERRED_BYTES = 1024
_PLACEMENT = ("ImagePositionPatient", "PerFrameFunctionalGroupsSequence")


@dataclass(frozen=True)
class ContourFile:
    """An RTSTRUCT or a SEG. The UIDs are those of the images that it was drawn on, as far as it says."""

    path: Path = field(repr=False)
    modality: str
    patient_id: str
    frame_uids: frozenset[str]
    series_uids: frozenset[str]


@dataclass(frozen=True)
class DicomTree:
    """What a search found. `others` has words such as 'MR' or 'localizer'. `unreadable` files are damaged or locked.

    `of_failed_series` are those of them that have given one of the `series` its error.
    """

    series: tuple[ImageSeries, ...]
    contours: tuple[ContourFile, ...]
    others: frozenset[str]
    unreadable: tuple[Path, ...] = field(repr=False)
    of_failed_series: frozenset[Path] = field(repr=False)


@quiet_pydicom
def scan_tree(*paths: Path, modality: str = "CT") -> DicomTree:
    """Lists the series and contour files in folders, DICOMDIRs or files. Reads pixels only to tell copies apart."""
    builder = _TreeBuilder(modality)
    for path in paths:
        root = path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path
        for file in _files(root, builder.unreadable):
            builder.add(file)
    return builder.tree()


def find_series(path: Path, selector: str | None) -> ImageSeries:
    """The only CT series under `path`, or the one that has `selector` as its selector, number or description."""
    found = ct_series_in(path, selector)
    if len(found) > 1:
        raise several_series(found, f". {FOR_PHASES}" if breath_of(found) else "")
    return found[0]


def ct_series_in(path: Path, selector: str | None) -> Sequence[ImageSeries]:
    """The CT series under `path`, or those that match `selector`. Raises if there is none."""
    tree = scan_tree(path)
    if not tree.series:
        raise no_ct(path, tree)
    return matching_series(tree.series, selector) if selector else tree.series


def several_series(series: Sequence[ImageSeries], ending: str = "") -> SettingNeeded:
    return _choice_needed(f"There are {len(series)} CT series or phases.", series, ending)


def matching_series(series: Sequence[ImageSeries], name: str) -> list[ImageSeries]:
    """The series with this selector, UID, number or description, or else this phase: "50%", "average" or "mip"."""
    if matches := [each for each in series if each.answers_to(name)] or called_in_breath(series, name):
        return matches
    raise _choice_needed(f"No CT series matches '{name}'.", series)


def _choice_needed(cause: str, series: Sequence[ImageSeries], ending: str = "") -> SettingNeeded:
    listing = "; ".join(each.summary for each in series)
    return SettingNeeded(f"{cause} Choose one{{how}}: {listing}{ending}", "series")


@dataclass
class _TreeBuilder:
    """Collects files by series UID and patient ID. `broken` has what could be read of damaged images' series UIDs."""

    modality: str
    series: dict[_Key, ImageSeries] = field(default_factory=dict)
    slices: defaultdict[_Key, list[Slice]] = field(default_factory=lambda: defaultdict(list))
    localizers: Counter[_Key] = field(default_factory=Counter)
    broken: dict[Path, str] = field(default_factory=dict)
    unreadable: list[Path] = field(default_factory=list)
    contours: list[ContourFile] = field(default_factory=list)
    others: set[str] = field(default_factory=set)
    of_failed_series: set[Path] = field(default_factory=set)

    def add(self, path: Path) -> None:
        series_uid = ""
        try:
            if is_dicom(path):
                dataset = open_dataset(path, defer_size=_DEFERRED_BYTES)
                series_uid = text(dataset, "SeriesInstanceUID")
                self._add_dataset(path, dataset, (series_uid, text(dataset, "PatientID")))
            elif path.suffix.lower() == ".dcm" and not path.name.startswith("."):
                self.unreadable.append(path)
        except DAMAGE:
            self.unreadable.append(path)
            if _may_be(self.modality, path):
                self.broken[path] = series_uid

    def tree(self) -> DicomTree:
        found = [
            volume
            for key, slices in self.slices.items()
            for volume in split_series(self._with_damage(self.series[key], slices), slices, self.localizers[key])
        ]
        volumes = with_selectors([series for series in found if len(series.slices) > 1 or series.error] or found)
        return DicomTree(
            volumes,
            tuple(self.contours),
            frozenset(self.others),
            tuple(self.unreadable),
            frozenset(self.of_failed_series),
        )

    def _add_dataset(self, path: Path, dataset: Dataset, key: _Key) -> None:
        if not dataset:
            raise EOFError
        class_uid = text(dataset.file_meta, "MediaStorageSOPClassUID") or text(dataset, "SOPClassUID")
        modality = text(dataset, "Modality")
        if modality in ("RTSTRUCT", "SEG"):
            frames, series = referenced_frames(dataset), referenced_series(dataset)
            self.contours.append(ContourFile(path, modality, key[1], frames, series))
            self.others.add(modality)
        elif modality != self.modality and (len(modality) > 1 or class_uid not in _CLASSES[self.modality]):
            self.others.add(modality)
        elif _is_picture(dataset, class_uid in _CLASSES[self.modality]):
            self.localizers[key] += 1
            self.others.add("CT localizers or screen captures")
        else:
            slices = slices_of(path, dataset, self.modality)
            if key not in self.series:
                self.series[key] = describe_series(dataset)
            self.slices[key] += slices

    def _with_damage(self, series: ImageSeries, slices: list[Slice]) -> ImageSeries:
        """The series with an error or a warning about damaged files. One that names no series counts in its folder."""
        folders = {item.file.path.parent for item in slices} if self.unreadable else set()
        own = [
            path
            for path, series_uid in self.broken.items()
            if series_uid == series.uid or (series.uid.startswith(series_uid) and path.parent in folders)
        ]
        if own:
            self.of_failed_series.update(own)
            return replace(series, error=str(damaged(own[0])))
        if skipped := [path for path in self.unreadable if path.parent in folders]:
            message = (
                f"Skipped {len(skipped)} unreadable file(s) beside the CT (the first: {describe_file(skipped[0])})."
            )
            warning = Caution("unreadable_files", message)
            return replace(series, warnings=(*series.warnings, warning))
        return series


def _may_be(modality: str, path: Path) -> bool:
    """Whether a damaged file may be of this modality, by as much as is left of its class UID."""
    try:
        class_uid = text(read_file_meta_info(path), "MediaStorageSOPClassUID")
        return any(known.startswith(class_uid) for known in _CLASSES[modality])
    except (EOFError, struct.error):
        return True
    except DAMAGE:
        return False


def _files(path: Path, locked: list[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
        return
    seen = set()
    for folder, folders, names in os.walk(
        path, onerror=lambda error: locked.append(Path(error.filename)), followlinks=True
    ):
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(name for name in folders if os.path.realpath(Path(folder, name)) not in seen)
        for file in (Path(folder, name) for name in sorted(names)):
            try:
                is_file = file.is_file()
            except OSError:
                locked.append(file)
                continue
            if is_file:
                yield file


def _is_picture(dataset: Dataset, has_image_class: bool) -> bool:
    unplaced = not has_image_class and not any(keyword in dataset for keyword in _PLACEMENT)
    return unplaced or "LOCALIZER" in text(dataset, "ImageType") or (dataset.get("SamplesPerPixel") or 1) != 1


def no_ct(path: Path, tree: DicomTree) -> InputError:
    if tree.unreadable:
        return InputError(
            f"A DICOM file is truncated, damaged, locked or gives no slice position "
            f"({describe_file(tree.unreadable[0])}). Export the CT again."
        )
    if others := ", ".join(sorted(filter(None, tree.others))):
        return InputError(f"There is no CT volume here, only {others}. Give a CT series.")
    if path.is_dir():
        hint = f" {FOR_PHASES}" if len(volume_files_in(path)) > 1 else ""
        return InputError(f"The folder holds no DICOM images. Give a CT's DICOM folder, or one volume file.{hint}")
    return InputError(f"{path.name} is not NIfTI, NRRD, MetaImage or DICOM. Give a CT in one of these formats.")
