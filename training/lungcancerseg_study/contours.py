"""Finding a cohort's contours, and pairing references, predictions and CTs by case name."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from LungCancerSegLib.analysis.components import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cohort.cases import Case, find_cases
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan, case_name
from LungCancerSegLib.files.dicom.tree import ContourFile, scan_tree
from LungCancerSegLib.files.segmentations import read_segments, reference_mask
from LungCancerSegLib.files.volumes import is_volume_file, require_existing
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.model import Model, file_sha256
from LungCancerSegLib.reports import case_folder

HELD_OUT, TRAINED_ON, UNKNOWN = "held out", "trained on", "unknown"

Warn = Callable[[Caution], None]
NamedT = TypeVar("NamedT", Case, "Contours")

_CHANGED = "Its folder is not as 'batch' wrote it. Run 'batch' again, or put edited contours in a folder of masks."


@dataclass(frozen=True)
class Contours:
    """One case's file of contours. `segments` names those to use; `split` says if the model trained on the case.

    `model_output` marks what `batch` wrote. A file with a `problem` is listed but cannot be read.
    """

    name: str
    path: Path
    segments: tuple[str, ...] = ()
    split: str = UNKNOWN
    model: str = ""
    model_sha256: str = ""
    model_output: bool = False
    problem: str = ""

    @property
    def needs_ct(self) -> bool:
        return not is_volume_file(self.path)

    @property
    def files(self) -> tuple[Path, ...]:
        if self.problem:
            raise InputError(self.problem)
        return (self.path,)

    def reference(self, scan: Scan | None, warn: Warn) -> Volume:
        return reference_mask(read_segments(self.files[0], scan, warn), self.segments)

    def candidates(self, scan: Scan | None, warn: Warn) -> list[Volume]:
        """In order of rank: our own candidates as they are listed, or any other mask's components, largest first."""
        segments = read_segments(self.files[0], scan, warn)
        if self.model_output or (not self.segments and all(one.provenance != "unknown" for one in segments)):
            return [segment.mask for segment in segments if segment.mask.array.any()]
        if not any(segment.mask.array.any() for segment in segments):
            return []
        mask = reference_mask(segments, self.segments, "--prediction-segment")
        return sorted(components(mask), key=volume_cm3, reverse=True)


@dataclass(frozen=True)
class StudyCase:
    name: str
    reference: Contours
    prediction: Contours | None
    ct: Case | None

    def without_dicom_paths(self, message: str) -> str:
        """DICOM files and their folders are often named after the patient."""
        for contours in (self.reference, self.prediction):
            if contours and contours.needs_ct:
                message = message.replace(str(contours.path), "(DICOM)").replace(contours.path.name, "(DICOM)")
        return self.ct.without_dicom_paths(message) if self.ct else message


def case_key(name: str) -> str:
    return name.casefold()


def find_images(paths: Sequence[Path]) -> dict[str, Case]:
    """By case key."""
    return _by_key([case for path in dict.fromkeys(paths) for case in find_cases(path)], "CTs")


def find_contours(folders: Sequence[Path], images: Collection[Case], segments: Sequence[str]) -> dict[str, Contours]:
    """By case key. Batch output and mask files go by their names, RTSTRUCT and SEG by the CT that they refer to."""
    found: list[Contours] = []
    for folder in dict.fromkeys(folder.absolute() for folder in folders):
        require_existing(folder)
        own = list(_batch_output(folder)) or [*_mask_files(folder), *_dicom_files(folder, images)]
        if not own:
            raise InputError(
                f"{folder} holds no contours. Give a folder of masks, the output of 'batch', "
                "or a folder of RTSTRUCT or SEG files with their CTs as --images."
            )
        found += own
    return _by_key([replace(contours, segments=tuple(segments)) for contours in found], "files of contours")


def drawn_by(predictions: dict[str, Contours], model: Model) -> dict[str, Contours]:
    """Marks the model's training patients among masks that do not say which model drew them."""
    patients = set(map(case_key, model.manifest.training_patients))
    return predictions | {
        key: replace(contours, split=_split(key in patients, patients), model=model.name, model_sha256=model.sha256)
        for key, contours in predictions.items()
        if not contours.model_output
    }


def unflattered(splits: Iterable[str]) -> set[str]:
    """The splits that headline figures come from: never the model's training patients, unless there are no others."""
    return set(splits) - {TRAINED_ON} or {TRAINED_ON}


def _split(in_training_set: bool | None, known: object = True) -> str:
    return UNKNOWN if in_training_set is None or not known else TRAINED_ON if in_training_set else HELD_OUT


def _batch_output(folder: Path) -> Iterator[Contours]:
    for file in sorted(folder.glob(f"*/{case_folder.SEGMENTATION_FILE}")):
        case = file.parent
        report = case_folder.read_report(case)
        if report is None:
            yield Contours(case.name, file, model_output=True, problem=_CHANGED)
            continue
        yield Contours(
            case.name,
            file,
            split=_split(report.in_training_set),
            model=report.model,
            model_sha256=report.model_sha256,
            model_output=True,
            problem="" if report.segmentation_sha256 == file_sha256(file) else _CHANGED,
        )


def _mask_files(folder: Path) -> Iterator[Contours]:
    for file in sorted(folder.glob("*")):
        if is_volume_file(file) and not file.name.startswith("."):
            yield Contours(case_name(file), file)


def _dicom_files(folder: Path, images: Collection[Case]) -> Iterator[Contours]:
    if folder.is_dir() and any(case.series for case in images):
        for file in scan_tree(folder).contours:
            yield from (Contours(case.name, file.path) for case in images if _refers_to(file, case))


def _refers_to(file: ContourFile, case: Case) -> bool:
    if case.series is None:
        return False
    return case.series.uid in file.series_uids if file.series_uids else case.series.frame_uid in file.frame_uids


def _by_key(items: Sequence[NamedT], kind: str) -> dict[str, NamedT]:
    """Namesakes make their case fail, since either could be the wrong one."""
    groups = defaultdict(list)
    for item in items:
        groups[case_key(item.name)].append(item)
    return {
        key: replace(first, problem=f"There are {len(rest) + 1} {kind} for this case. Keep one.") if rest else first
        for key, (first, *rest) in groups.items()
    }
