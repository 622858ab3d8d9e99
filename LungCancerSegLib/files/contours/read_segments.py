"""Reading contours from any kind of file, and choosing among them by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import get_args

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.contours.belonging import check_drawn_on, grid_warnings, set_aside_outside
from LungCancerSegLib.files.contours.contour_set import ContourSet
from LungCancerSegLib.files.contours.conventions import is_igtv, is_numbered, target_of
from LungCancerSegLib.files.contours.labelmaps import empty_mask, labelmap_segments, with_whole_labels
from LungCancerSegLib.files.contours.tags import unproven
from LungCancerSegLib.files.ct import Scan, case_name
from LungCancerSegLib.files.seal import changed_beside
from LungCancerSegLib.files.volumes.volume_files import is_volume_file, read_volume_file, require_existing
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import ScanIdentity
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Segment, Target
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.upgrades.contour_files import upgrade_contours

_COPY_OF_SCAN = Caution(
    "copy_of_scan",
    "{subject} was drawn on the same images in another series, as before anonymising. Check this copy's patient.",
)


def read_segments(path: str | PathLike[str], ct: Scan | None = None, warn: Warn = lambda _: None) -> ContourSet:
    """Reads the contours of a label volume, a .seg.nrrd, an RTSTRUCT or a DICOM SEG.

    Args:
        path: The file, or a folder that holds one RTSTRUCT or SEG.
        ct: The scan that they were drawn on. An RTSTRUCT needs it. A file that shows another scan is refused.
        warn: Is called with each warning from reading. Segments keep these too, with those that their file records.

    Returns:
        A list of segments with different names. Each mask is boolean, indexed [slice, row, column], and cropped; its
        grid places it in LPS mm. A contour that cannot be read is left out, and is named in the list's `refused`.

    Example:
        >>> scan = read_ct("dicom-folder")
        >>> names = [segment.name for segment in read_segments("rtstruct.dcm", scan, warn=print)]
    """
    path, warnings = Path(path), list[Caution]()
    if is_volume_file(path):
        require_existing(path)
        contours = _read_labels(path, ct, warnings.append)
    else:
        from LungCancerSegLib.files.dicom.contours import read_contour_file

        contours = read_contour_file(path, ct, warnings.append)
    if ct:
        set_aside_outside(contours, ct.ct.grid, warnings.append)
        warnings += grid_warnings(contours, ct.ct.grid)
    if contours.refused and not any(segment.mask.array.any() for segment in contours):
        raise InputError(f"{contours.refused[0]} Check the CT, or export the contours again.")
    for warning in (*warnings, *contours.refused):
        warn(warning)
    contours[:] = [each.warned(w for w in warnings if w.subject in ("", each.name)) for each in contours]
    if is_volume_file(path) and any(map(is_igtv, contours)) and (changed := changed_beside(path)):
        lack = Caution("phases_changed", f"{{subject}} lacks the changes that were made to {', '.join(changed)}.")
        contours[:] = [each.warned([lack]) if is_igtv(each) else each for each in contours]
    if ct and ct.series and any(each.sha256s and each.names_another_series(ct.series.uid) for each in contours.scans):
        contours[:] = [each.warned([_COPY_OF_SCAN]) for each in contours]
    _make_names_unique(contours)
    if record := next((record for record in contours.scans if record.sha256s), None):
        scan = ct.identity if ct else ScanIdentity(record.sha256s[0], place_mm=record.place_mm)
        contours[:] = [each if each.scan_sha256 and not ct else each.on(scan) for each in contours]
    return contours


def select_segments(segments: Sequence[Segment], names: Sequence[str], setting: str = "segment") -> list[Segment]:
    """The segments with exactly these names, or all if none is given. Raises if a wanted one could not be read."""
    refused = segments.refused if isinstance(segments, ContourSet) else []
    for warning in refused:
        if warning.subject in names:
            raise InputError(f"{warning} Export it again from the program that drew it.")
        if not names:
            raise SettingNeeded(f"{warning} Choose among the others{{how}}: {_listing(segments)}.", setting)
    by_name = {segment.name: segment for segment in segments}
    if isinstance(segments, ContourSet) and segments.file_grid and len(segments) == 1 and segments.scans:
        by_name.setdefault("Label 1", segments[0])  # one of our masks, by its value
    for name in names:
        if name not in by_name:
            raise InputError(f"No segment is named '{name}'. The names are: {_listing(segments) or 'none'}.")
    return [by_name[name] for name in dict.fromkeys(names)] if names else list(segments)


def reference_mask(segments: Sequence[Segment], names: Sequence[str] = (), setting: str = "segment") -> Volume:
    """The named segments together. Without names, the only one that holds anything; an empty mask if none does."""
    chosen = select_segments(segments, names, setting)
    if not names and sum(bool(segment.mask.array.any()) for segment in chosen) > 1:
        raise SettingNeeded(f"There are several segments: {_listing(segments)}. Choose by name{{how}}.", setting)
    return joined_mask(chosen)


def chosen_contour(segments: Sequence[Segment], names: Sequence[str], fallback_name: str) -> Segment:
    """One contour, as `reference_mask` chooses. Several are joined, with all their warnings and the widest target."""
    mask = reference_mask(segments, names)
    chosen = [segment for segment in select_segments(segments, names) if segment.mask.array.any()]
    if not chosen:
        return Segment(fallback_name, mask)
    if len(chosen) == 1:
        return chosen[0].renamed(fallback_name) if is_numbered(chosen[0].name) else chosen[0]
    widest = max(chosen, key=lambda each: (None, *get_args(Target)).index(target_of(each)))
    joined = replace(
        widest,
        name=fallback_name if target_of(widest) in (None, "GTV") else widest.name,
        mask=mask,
        provenance="unknown" if all(unproven(each.provenance) == "unknown" for each in chosen) else "reworked",
        target=target_of(widest),
        role=widest.role if all(each.role == widest.role for each in chosen) else None,
        confidence=min((each.confidence for each in chosen if each.confidence is not None), default=None),
    )
    return joined.warned(warning for each in chosen for warning in each.warnings)


def observer_names(paths: Sequence[Path]) -> list[str]:
    """What to call the contours of each of several files. DICOM files, often named for the patient, are numbered."""
    names = [case_name(path) if is_volume_file(path) else "" for path in paths]
    return [name if name and names.count(name) == 1 else f"Reference {n}" for n, name in enumerate(names, 1)]


def joined_mask(segments: Sequence[Segment]) -> Volume:
    """All the segments as one mask, on the voxels of the first that is not empty."""
    masks = [segment.mask for segment in segments if segment.mask.array.any()]
    if not masks:
        return empty_mask(Grid.axial((1, 1, 1), (1, 1, 1)))
    return union(masks, masks[0].grid)


def _read_labels(path: Path, scan: Scan | None, warn: Warn) -> ContourSet:
    file = with_whole_labels(read_volume_file(path))
    for warning in file.warnings:
        warn(warning)
    contours = labelmap_segments(file)
    upgrade_contours(contours, path)
    if scan:
        check_drawn_on(scan, contours)
    return contours


def _listing(segments: Sequence[Segment]) -> str:
    return ", ".join(f"'{segment.name}'" for segment in segments)


def _make_names_unique(contours: ContourSet) -> None:
    """Appends ' #1', ' #2' and so on to the names that several segments share."""
    totals = Counter([*(segment.name for segment in contours), *(warning.subject for warning in contours.refused)])
    taken = set(totals)
    for index, segment in enumerate(contours):
        if totals[segment.name] > 1:
            options = (f"{segment.name} #{number}" for number in range(1, len(taken) + 2))
            contours[index] = segment.renamed(next(name for name in options if name not in taken))
            taken.add(contours[index].name)
