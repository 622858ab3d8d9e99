"""Finding the CTs of a dataset and the contours that go with them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from LungCancerSegLib.cohort.cases import Case, find_cases
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import case_name
from LungCancerSegLib.files.dicom.series import CtSeries
from LungCancerSegLib.files.dicom.tree import ContourFile, scan_tree
from LungCancerSegLib.files.volumes import is_volume_file, require_existing

PRIMARY_GTV = "GTV-1"

_CHANNEL = re.compile(r"_(000\d)$")


@dataclass(frozen=True)
class Source:
    """One CT and its contours. `tumour` and `ignored` name segments or label values; no `tumour` means the only one."""

    dataset: str
    patient: str
    case: Case
    contours: Path | None = None
    lungs: Path | None = None
    tumour: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


class _Description(msgspec.Struct):
    """dataset.json. The Decathlon maps values to names, and nnU-Net names to values."""

    labels: dict[str, int | str | list[int]] = {}


def find_sources(folder: Path, labels: Sequence[str] = (), for_testing: bool = False) -> list[Source]:
    """`labels` says what the tumour is where there are several structures."""
    require_existing(folder)
    for suffix in ("Ts", "", "Tr") if for_testing else ("", "Tr"):
        if (folder / f"images{suffix}").is_dir() and (folder / f"labels{suffix}").is_dir():
            return list(_paired_files(folder, suffix, labels))
    sources = list(_dicom_series(folder, tuple(labels) or (PRIMARY_GTV,))) if folder.is_dir() else []
    if not sources:
        raise InputError(
            f"{folder} is not a dataset. Give a folder that holds images/ and labels/, imagesTr/ and labelsTr/, "
            "or DICOM CTs with their RTSTRUCTs."
        )
    return sources


def _paired_files(folder: Path, suffix: str, labels: Sequence[str]) -> Iterator[Source]:
    images, contours, lungs = (_volumes(folder / f"{kind}{suffix}") for kind in ("images", "labels", "lungs"))
    if not images:
        raise InputError(f"{folder / f'images{suffix}'} holds no NIfTI, NRRD or MetaImage file. Check the folder.")
    tumour, ignored = _label_values(folder / "dataset.json", labels)
    for stem, path in images.items():
        channel = None if stem in contours else _CHANNEL.search(stem)
        name = stem[: channel.start()] if channel else stem
        if channel and channel[1] != "0000" and f"{name}_0000" in images and name in contours:
            raise InputError(f"{path.name} is a second channel, and models take the CT alone. Remove such files.")
        problem = "" if name in contours else f"It has no file in labels{suffix}/."
        case = Case(name, path.name, path=path, problem=problem)
        yield Source(str(folder), name, case, contours.get(name), lungs.get(name), tumour, ignored)


def _volumes(folder: Path) -> dict[str, Path]:
    """By case name. The Decathlon's archives hold hidden '._' files that look like volumes."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if is_volume_file(path) and found.setdefault(case_name(path), path) != path:
            raise InputError(f"{folder} holds two files for the case {case_name(path)}. Remove one.")
    return found


def _label_values(description: Path, wanted: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The tumour's values and those to ignore."""
    values = named_labels(description) if description.is_file() else {}
    ignored = values.pop("ignore", ())
    return tuple(map(str, tumour_values(values, wanted))) if values else tuple(wanted), tuple(map(str, ignored))


def named_labels(description: Path) -> dict[str, tuple[int, ...]]:
    """From a dataset.json, without the background."""
    try:
        labels = msgspec.json.decode(description.read_text(encoding="utf-8-sig"), type=_Description).labels
        pairs = [
            (value, key) if key.isdigit() and not str(value).isdigit() else (key, value)
            for key, value in labels.items()
        ]
        values = {str(name): tuple(map(int, value if isinstance(value, list) else [value])) for name, value in pairs}
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{description} is not valid: {error}. Correct it.") from error
    return {name: value for name, value in values.items() if value != (0,)}


def tumour_values(labels: dict[str, tuple[int, ...]], wanted: Sequence[str]) -> tuple[int, ...]:
    """Those of the labels that are wanted, by name or by value; of the only label if none is."""
    known = {str(value): (value,) for values in labels.values() for value in values} | labels
    if not (all(name in known for name in wanted) if wanted else len(labels) == 1):
        raise InputError(f"The dataset's labels are: {', '.join(labels)}. Name the tumour with --label NAME.")
    return tuple(sorted({value for name in wanted or labels for value in known[name]}))


def _dicom_series(folder: Path, tumour: tuple[str, ...]) -> Iterator[Source]:
    try:
        cases = [case for case in find_cases(folder) if case.path is None]
    except InputError:
        return
    slices = {file for case in cases if case.series for file in case.series.files}
    by_frame: defaultdict[str, list[ContourFile]] = defaultdict(list)
    for path in sorted(folder.absolute().rglob("*")):
        for file in scan_tree(path).contours if path not in slices and path.is_file() else ():
            for uid in file.frame_uids | file.series_uids:
                by_frame[uid].append(file)
    patients: dict[str, str] = {}
    for case in cases:
        if case.series is None:
            yield Source(str(folder), case.name, case)
            continue
        patient = _patient(case, case.series, patients)
        files = _drawn_on(case.series, by_frame)
        if len(files) != 1:
            problem = f"{len(files)} RTSTRUCT or SEG files belong to it, and exactly one is needed."
            case = replace(case, problem=problem)
        yield Source(str(folder), patient, case, files[0].path if files else None, tumour=tumour)


def _patient(case: Case, series: CtSeries, patients: dict[str, str]) -> str:
    """One name for all of a patient's series. It is the ID unless that could hold the patient's name."""
    if not series.patient_id:
        return case.name
    shown = series.patient_id if case.name.startswith(series.patient_id) else case.name
    return patients.setdefault(series.patient_id, shown)


def _drawn_on(series: CtSeries, by_frame: dict[str, list[ContourFile]]) -> list[ContourFile]:
    """An RTSTRUCT is preferred, since NSCLC-Radiomics' SEG files lack every GTV but the first."""
    files = by_frame.get(series.uid) or [
        file for file in by_frame.get(series.frame_uid or "", []) if not file.series_uids
    ]
    return [file for file in files if file.modality == "RTSTRUCT"] or files
