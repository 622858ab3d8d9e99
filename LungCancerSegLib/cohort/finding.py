"""Finding a cohort's cases in any layout, each with the reference that lies beside it, and naming them."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.contours import ContourSource, one_file_of
from LungCancerSegLib.cohort.datasets import description_of, holds_masks, sibling_folder, volumes_by_key
from LungCancerSegLib.cohort.lungs import LungSource
from LungCancerSegLib.cohort.patients import CASE_COLUMNS, PATIENT_COLUMNS, patient_key, without_channel
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.ct import case_name
from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.images.tree import ContourFile, DicomTree, find_series, scan_tree
from LungCancerSegLib.files.dicom.patient_names import shareable_id
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.files.volumes.volume_files import is_volume_file, require_existing
from LungCancerSegLib.imaging.identity import Identifiers

SERIES_SOURCE = "series "
"""Begins the `source` of a DICOM case."""

_PATH_COLUMNS = ("ct", "path", "image", "file", "input")
_FURTHER_CHANNEL = re.compile(r"(.+)_000[1-9]")
_UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|summary\.csv|batch\.json|", re.IGNORECASE)
_LONGEST_NAME = 60


def find_cases(path: Path) -> list[Case]:
    """The cases in a CSV list, or in a folder that is searched to any depth for volumes and DICOM CT series.

    Names are safe as folder names, and differ in more than letter case.
    """
    require_existing(path)
    path = path.absolute()
    if path.is_dir():
        cases = [*_volumes_under(path), *_series_in(scan_tree(path), path)]
    else:
        cases = [_volume_case(path, path.name)] if is_volume_file(path) else list(_listed(path))
    if not cases:
        raise InputError("No CT was found. Give a folder of NIfTI, NRRD, MetaImage or DICOM scans, or a CSV list.")
    return _with_unique_names(cases)


def dicom_cases(tree: DicomTree, known: Sequence[Case]) -> list[Case]:
    """The known DICOM cases and the tree's own, each with the tree's contours as its reference."""
    known = [case for case in known if case.series]
    selectors = {case.selector for case in known}
    own = [_series_case(series) for series in tree.series if series.selector not in selectors]
    return _with_dicom_contours([*known, *_with_unique_names(own)], tree)


def named_case(name: str, ct: Path | ImageSeries) -> Case:
    """A CT under a name of its own, with its patient as `find_cases` would know them."""
    return _renamed(_volume_case(ct, ct.name) if isinstance(ct, Path) else _series_case(ct), name)


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _volumes_under(folder: Path) -> Iterator[Case]:
    listing = cache(volumes_by_key)
    for file in filter(is_volume_file, sorted(folder.rglob("*"))):
        relative = file.relative_to(folder)
        hidden = any(part.startswith(".") for part in relative.parts)
        if hidden or file.name.lower().endswith(".seg.nrrd") or holds_masks(file.parent):
            continue
        case = _volume_case(file, relative.as_posix())
        if labels := sibling_folder(file.parent, "labels"):
            case = _in_dataset(case, listing(labels), description_of(labels))
        if (lungs := sibling_folder(file.parent, "lungs")) and (masks := listing(lungs).get(case.key)):
            case = replace(case, lungs=LungSource.dedicated(one_file_of(masks)))
        yield case


def _volume_case(file: Path, source: str) -> Case:
    name = case_name(file)
    return Case(name, source, path=file, patient=without_channel(name))


def _in_dataset(case: Case, labels: dict[str, list[Path]], description: Path | None) -> Case:
    if case.key in labels:
        return replace(case, reference=one_file_of(labels[case.key], description))
    channel = _FURTHER_CHANNEL.fullmatch(case.name)
    if channel and patient_key(channel[1]) in labels:
        return replace(case, error="It is a second channel, and models take the CT alone.")
    return case


def _series_in(tree: DicomTree, folder: Path) -> Iterator[Case]:
    yield from _with_dicom_contours(list(map(_series_case, tree.series)), tree)
    for parent, count in Counter(file.parent for file in tree.unreadable if file not in tree.of_failed_series).items():
        error = f"{count} DICOM files in one folder are truncated or damaged. Export them again."
        yield Case(f"damaged-{short_hash(str(parent.relative_to(folder)))}", "DICOM files", error=error)


def _series_case(series: ImageSeries) -> Case:
    name = shareable_id(series.patient_id, series.files[0]) or f"ct-{short_hash(series.selector)}"
    return Case(name, SERIES_SOURCE + series.selector, series=series, patient=name, aliases=(series.patient_id,))


def _with_dicom_contours(cases: Sequence[Case], tree: DicomTree) -> list[Case]:
    """Gives each case the contour files that name its series, or its frame of reference if they name no series."""
    by_uid: defaultdict[str | None, list[ContourFile]] = defaultdict(list)
    for file in tree.contours:
        for uid in file.series_uids or file.frame_uids:
            by_uid[uid].append(file)

    def drawn_on(series: ImageSeries, uid: str | None) -> list[ContourFile]:
        return [file for file in by_uid[uid] if _identifiers(file).same_patient(series.identifiers) is not False]

    all_series = [case.series for case in cases if case.series]
    paired = {file for series in all_series for uid in (series.uid, series.frame_uid) for file in drawn_on(series, uid)}
    strays = {_identifiers(file) for file in tree.contours if file not in paired}

    def choices(series: ImageSeries) -> list[ContourSource]:
        if files := drawn_on(series, series.uid) or drawn_on(series, series.frame_uid):
            # NSCLC-Radiomics has both kinds, and its SEG files lack every GTV but the first.
            structure_sets = [file.path for file in files if file.modality == "RTSTRUCT"]
            others = [file.path for file in files if file.modality != "RTSTRUCT"]
            return [one_file_of(paths) for paths in (structure_sets, others) if paths]
        if by_uid[series.uid]:
            return [ContourSource(error="The contours that name this CT have another patient ID. Check both.")]
        if any(map(series.identifiers.same_patient, strays)):
            return [ContourSource(error="The patient's contours were drawn on another CT series. Give that series.")]
        if tree.unreadable:
            error = f"Its contours may be among {len(tree.unreadable)} damaged DICOM file(s). Export them again."
            return [ContourSource(error=error)]
        return []

    def with_contours(case: Case) -> Case:
        found = tuple(choices(case.series)) if case.series else ()
        return replace(case, reference=found[0] if found else None, lungs=LungSource(found) if found else None)

    return list(map(with_contours, cases))


def _identifiers(file: ContourFile) -> Identifiers:
    return Identifiers.of(file.patient_id, "", *file.frame_uids)


def _listed(list_file: Path) -> Iterator[Case]:
    table = read_table(list_file, header_has=_PATH_COLUMNS)
    column = table.find(*_PATH_COLUMNS)
    if column is None and len(table.header) == 1:
        column = _PATH_COLUMNS[0]
        if is_volume_file(Path(table.header[0])) or _located(table.header[0], list_file).exists():
            table = replace(table, rows=(table.header, *table.rows), lines=(1, *table.lines))
        table = replace(table, header=(column,))
    paths = table.texts(column or _PATH_COLUMNS[0])
    columns = [
        table.texts(found) if (found := table.find(*names)) else [""] * len(paths)
        for names in (CASE_COLUMNS, PATIENT_COLUMNS, ("series",), ("reference",), ("lungs",))
    ]
    for line, cell, name, patient, selector, reference, lungs in zip(table.lines, paths, *columns, strict=True):
        case = _listed_case(cell, selector, list_file, line)
        case = _renamed(case, name) if name else case
        contours = ContourSource(_located(reference, list_file)) if reference else None
        if lungs:
            case = replace(case, lungs=LungSource.dedicated(ContourSource(_located(lungs, list_file))))
        elif contours and contours.is_dicom:
            case = replace(case, lungs=LungSource((contours,)))
        yield replace(case, aliases=(*case.aliases, patient), reference=contours)


def _renamed(case: Case, name: str) -> Case:
    # A file name without a digit, such as ct.nii.gz, is shared by many patients.
    return replace(case, name=name, patient=case.patient if re.search(r"\d", case.patient) else name)


def _listed_case(cell: str, selector: str, list_file: Path, line: int) -> Case:
    path, unread = _located(cell, list_file), Case(f"line-{line}", f"line {line}")
    if is_volume_file(path):
        return replace(_volume_case(path, cell), error="" if path.exists() else "The file does not exist.")
    if not cell or not path.exists():
        return replace(unread, error="Its path is empty or does not exist. Paths start at the list's folder.")
    try:
        return _series_case(find_series(path, selector or None))
    except SettingNeeded as error:
        return replace(unread, error=error.worded("in a 'series' column"))
    except InputError as error:
        return replace(unread, error=str(error))


def _located(cell: str, list_file: Path) -> Path:
    return list_file.parent / cell.replace("\\", "/")


def _with_unique_names(cases: list[Case]) -> list[Case]:
    """Makes names safe and unique. Namesakes get a hash of their source, which stays when other cases come or go."""
    names = [_UNSAFE_IN_A_NAME.sub("_", case.name) for case in cases]
    counts, taken, named = Counter(name.casefold() for name in names), Counter[str](), []
    for case, name in zip(cases, names, strict=True):
        if counts[name.casefold()] > 1 or _RESERVED_NAME.fullmatch(name) or len(name.encode()) > 4 * _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME].replace('.', '_')}-{short_hash(case.source)}"
        taken[name.casefold()] += 1
        repeat = taken[name.casefold()]
        name = name if repeat == 1 else f"{name}-{repeat}"
        named.append(replace(case, name=name, patient=case.patient or case.name, aliases=(*case.aliases, case.name)))
    return named
