"""The one writer of result folders. It replaces a result whole or not at all, and loses nothing that is not ours.

The report seals the folder: it names the command that wrote there, and has the hash of each contour file. The old
report leaves first and the new one arrives last, so a folder that has a report has all its files and no others of ours.
"""

import itertools
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec

from LungCancerSegLib.atomic import file_sha256, move_together, remove_abandoned_staging, sole_staging_folder
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files import codec
from LungCancerSegLib.files.seal import CONTOUR_SUFFIX, REPORT_FILE, SEGMENTATION_FILE, seal_of
from LungCancerSegLib.files.volumes.itk_guards import openable
from LungCancerSegLib.imaging.identity import SAME_PLACE_MM, Place, place_of
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume

OVERVIEW_FILE = "overview.png"
BATCH_RECORD_FILE = "batch.json"
OUTDATED_FOLDER = "outdated"

ReportT = TypeVar("ReportT", bound=msgspec.Struct)


@dataclass(frozen=True)
class Replacement(Generic[ReportT]):
    """What a command is about to write, and what it may replace.

    `conflict` is given the folder's report of this type. It says what that result is, as in "the result of another
    scan", or nothing if the new one may take its place. `on_conflict` is one of:

    - refuse: tell the user to choose another folder.
    - ask: refuse, and tell of the setting "replace" too.
    - replace: the user has given that setting.
    - outdate: keep every earlier result in `outdated/`. This is how `batch` writes its cases, and nothing else may.
    """

    report_type: type[ReportT]
    conflict: Callable[[ReportT], str] = lambda _: ""
    on_conflict: Literal["refuse", "ask", "replace", "outdate"] = "refuse"


class _ListedCase(msgspec.Struct):
    name: str
    source: str = ""


class _ListedCases(msgspec.Struct):
    cases: list[_ListedCase]


def require_replaceable(folder: Path, replacement: Replacement[ReportT]) -> None:
    """Refuses a folder that this result must not be written to. `write_folder` checks too; call this to fail early."""
    remove_abandoned_staging(folder)
    seal, how = seal_of(folder), replacement.on_conflict
    if how != "outdate" and ((seal and seal.fingerprint) or _is_listed_by_a_batch(folder)):
        raise InputError(f"{folder} is a case of a batch, and only 'batch' writes there. Choose another folder.")
    if seal and seal.format != replacement.report_type.__struct_config__.tag:
        raise InputError(f"{folder} holds the {REPORT_FILE} of another command, which was kept. Choose another folder.")
    if how in ("replace", "outdate") or not (folder / REPORT_FILE).exists():
        return
    report = report_in(folder, replacement.report_type)
    held = replacement.conflict(report) if report else f"a {REPORT_FILE} that is damaged or of another program"
    if held and how == "ask":
        raise SettingNeeded(f"{folder} holds {held}. Choose another folder, or replace that{{how}}.", "replace")
    if held:
        raise InputError(f"{folder} holds {held}, which was kept. Choose another folder.")


def write_folder(
    folder: Path,
    replacement: Replacement[ReportT],
    write_files: Callable[[Path], None],
    report_of: Callable[[dict[str, str], list[Caution]], ReportT],
) -> ReportT:
    """Puts a new result in the place of the folder's old one.

    `write_files` writes all but the report into the empty folder that it is given. `report_of` is given the hashes of
    the contour files by name, and the warnings about changed files that are kept.
    """
    with sole_staging_folder(folder) as staging:
        require_replaceable(folder, replacement)
        write_files(staging)
        new = {file.name: file_sha256(file) for file in sorted(staging.iterdir())}
        clearing, warnings = _moves_to_clear(folder, staging, new, new, replacement.on_conflict == "outdate")
        report = report_of({name: sha256 for name, sha256 in new.items() if name.endswith(CONTOUR_SUFFIX)}, warnings)
        (staging / REPORT_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        move_together(staging, [*clearing, *((staging / name, folder / name) for name in (*new, REPORT_FILE))])
    return report


def outdate(folder: Path, report_type: type[ReportT], names: Collection[str]) -> None:
    """Moves the folder's result, whose files have these names, to `outdated/`."""
    remove_abandoned_staging(folder)
    if any((folder / name).is_file() for name in names):
        with sole_staging_folder(folder) as staging:
            require_replaceable(folder, Replacement(report_type, on_conflict="outdate"))
            move_together(staging, _moves_to_clear(folder, staging, names, {}, keeps_all=True)[0])


def report_in(folder: Path, report_type: type[ReportT]) -> ReportT | None:
    """The folder's report, if it is sound and of that type. First puts back a result that a killed run displaced."""
    if not (folder / REPORT_FILE).is_file():
        remove_abandoned_staging(folder)
    newest = next(field.default for field in msgspec.structs.fields(report_type) if field.name == "format_version")
    messages = codec.ErrorMessages.about(f"{folder.name}/{REPORT_FILE}")
    try:
        return codec.decode_versioned((folder / REPORT_FILE).read_bytes(), report_type, newest, messages)
    except codec.NewerFormat:
        raise
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, codec.UnreadableDocument):
        return None


def is_same_tumour(mask: Volume, earlier_centre_lps_mm: Sequence[float] | None) -> bool:
    """Whether the box around a new contour holds the centre that an earlier report gives."""
    if earlier_centre_lps_mm is None:
        return False
    return Region.of(mask.trimmed().grid).overlaps(Region.around(earlier_centre_lps_mm, SAME_PLACE_MM))


def written_place(file: Path, sha256: str) -> Place:
    """Where the scan of one of our contour files lay, as each covers its whole scan. Empty if it has been changed."""
    if not file.is_file() or file_sha256(file) != sha256:
        return ()
    import SimpleITK as sitk

    from LungCancerSegLib.imaging.itk import grid_of

    reader = sitk.ImageFileReader()
    with openable(file) as name:
        reader.SetFileName(name)
        reader.ReadImageInformation()
    return place_of(grid_of(reader))


def _moves_to_clear(
    folder: Path, staging: Path, names: Iterable[str], new: dict[str, str], keeps_all: bool
) -> tuple[list[tuple[Path, Path]], list[Caution]]:
    """The moves that clear the old result and the `names`. A file that is not as we wrote it only gets another name."""
    seal, old = seal_of(folder), staging / OUTDATED_FOLDER
    contours, moves, warnings = seal.contours if seal else {}, [], []
    old.mkdir()
    for name in dict.fromkeys([REPORT_FILE, *contours, *names]):
        file = folder / name
        if file.name != name or not file.is_file():
            continue
        sha256 = file_sha256(file)
        is_ours = sha256 == contours.get(name) if name.endswith(CONTOUR_SUFFIX) else bool(seal) or keeps_all
        if is_ours or sha256 == new.get(name):
            moves.append((file, old / name))
        else:
            moves.append((file, kept := _name_for_edited(file, sha256)))
            why = "had been changed" if name in contours else "was not of an earlier result"
            warnings.append(Caution("edits_kept", f"{name} {why}. It is kept as {kept.name}."))
    if keeps_all and any(target.parent == old for _, target in moves):
        if (outdated := folder / OUTDATED_FOLDER).exists():
            moves.append((outdated, _first_free(folder / f"{OUTDATED_FOLDER}-{n}" for n in itertools.count(1))))
        moves.append((old, outdated))
    return moves, warnings


def _name_for_edited(file: Path, sha256: str) -> Path:
    ending = CONTOUR_SUFFIX if file.name == SEGMENTATION_FILE else f"-{file.name}"
    repeats = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return _first_free(file.with_name(f"edited-{sha256[:8]}{repeat}{ending}") for repeat in repeats)


def _first_free(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if not os.path.lexists(path))


def _is_listed_by_a_batch(folder: Path) -> bool:
    """Whether batch.json lists the folder. A case that failed or is pending has no report to show that."""
    for path in {folder.absolute(), folder.resolve()}:
        try:
            cases = msgspec.json.decode((path.parent / BATCH_RECORD_FILE).read_bytes(), type=_ListedCases).cases
        except (OSError, *codec.DAMAGE):
            continue
        if any(case.source and case.name.casefold() == path.name.casefold() for case in cases):
            return True
    return False
