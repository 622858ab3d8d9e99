"""Writing contours without the panel, with the same names and the same check. The `export` command calls this."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import get_args

from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.cautions import Caution, without_repeats
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.contours.belonging import check_record
from LungCancerSegLib.files.contours.conventions import (
    Conventions,
    as_named,
    is_igtv,
    is_numbered,
    is_tumour,
    load_conventions,
    names_an_organ,
    role_of,
    target_of,
)
from LungCancerSegLib.files.contours.dicom_export import (
    NEEDS_DICOM,
    Format,
    check_output,
    export_on_series,
    kept_file,
    names_in_structure_set,
    on_own_voxels,
)
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.dicom.rtstruct.write_rtstruct import Holes
from LungCancerSegLib.files.phase_names import ABOUT_PROJECTIONS
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.segment import Role, Segment
from LungCancerSegLib.review import naming
from LungCancerSegLib.review.export.contour_checks import Unacknowledged, check_contours, warned_if_named_igtv

_WORKING_TITLE = re.compile(r"Candidate \d+|Tumour|Node|Run \d+ finding \d+")


@dataclass(frozen=True)
class WrittenFile:
    """What `write_segments` wrote: the contours' `names` in the file, and their `warnings` and the scan's."""

    names: tuple[str, ...]
    warnings: tuple[Caution, ...]


def write_segments(
    path: str | PathLike[str],
    segments: Sequence[Segment],
    ct: Scan,
    *,
    format: Format | None = None,
    names: Sequence[str] = (),
    roles: Sequence[Role] = (),
    into: str | PathLike[str] | None = None,
    site: str | PathLike[str] | None = None,
    holes: Holes = "keyhole",
    acknowledge: bool = False,
    accept_loss: bool = False,
    replace: bool = False,
) -> WrittenFile:
    """Writes contours that were drawn on `ct` into one file, with their types, review status and warnings.

    Args:
        path: One that ends in .seg.nrrd, .nii or .nii.gz gives a label volume; NIfTI holds one contour. Any other
            gives DICOM, and needs a `ct` that was read from DICOM.
        segments: The contours, as from `read_segments` or `Candidate.as_segment`.
        ct: Their scan, from `read_ct`.
        format: "rtstruct" or "seg". DICOM is written as an RTSTRUCT by default.
        names: A TG-263 name for each contour, or none. Without them, a contour with a working title such as
            "Candidate 1" gets the name of its role in DICOM, such as GTVp.
        roles: "primary", "node" or "other" for each contour, or none.
        into: A structure set. The RTSTRUCT is then a copy of it, with the contours added.
        site: A site file, with the department's names, colours and types.
        holes: How an RTSTRUCT draws a hole: "keyhole" joins it to the outline around it, and "nested" does not.
        acknowledge: Write DICOM even if the check finds a contour probably wrong.
        accept_loss: Write DICOM even if a part of a contour lies on missing slices.
        replace: Overwrite an existing file. A DICOM file is overwritten only if it is an earlier export.

    Returns:
        The contours' `names` in the file, and the `warnings`.

    Raises:
        InputError: If the contours are of another scan, or the file cannot be written as asked.

    Example:
        scan = read_ct("dicom/")
        written = write_segments("RS.dcm", read_segments("gtv.seg.nrrd", scan), scan, roles=["primary"])
        print(written.names, *written.warnings)
    """
    path, is_label_volume = Path(path), format is None and _is_label_volume(Path(path))
    if not isinstance(ct, Scan):
        raise InputError("Contours are written with their scan. Give what read_ct returned.")
    if not (isinstance(segments, Sequence) and all(isinstance(each, Segment) for each in segments)):
        raise InputError("Give a list of segments, such as [candidate.as_segment()] or what read_segments returned.")
    if format not in (None, *get_args(Format)):
        raise InputError(f"'{format}' is not a format. Choose 'rtstruct' or 'seg'.")
    _check_path(path, is_label_volume, ct, into, replace)
    conventions = load_conventions(Path(site) if site else None)
    placed = [_on_scan(segment, ct) for segment in segments]
    named = named_contours(placed, ct, conventions, names, roles, name_untitled=not is_label_volume)
    styled = {str(number): conventions.styled(each) for number, each in enumerate(named)}
    checked = check_contours(styled, ct, names_in_structure_set(Path(into)) if into else ())
    final = list(checked.segments.values())
    warnings = [warning for segment in final for warning in segment.warnings]
    if is_label_volume:
        _write_label_volume(path, final, ct)
        return WrittenFile(tuple(segment.name for segment in final), without_repeats(warnings))
    if not acknowledge and (serious := tuple(concern for concern in checked.concerns if concern.is_serious)):
        raise Unacknowledged(serious)
    assert ct.series is not None
    export = export_on_series(
        final, ct.series, path, format or "rtstruct", holes, accept_loss=accept_loss, replace_earlier=replace, into=into
    )
    warnings += export.warnings
    if all(map(is_igtv, final)):  # an IGTV is meant to lie on an average or a MIP
        warnings = [warning for warning in warnings if warning.kind not in ABOUT_PROJECTIONS]
    return WrittenFile(export.names, without_repeats(warnings))


def named_contours(
    segments: Sequence[Segment],
    ct: Scan,
    conventions: Conventions,
    names: Sequence[str] = (),
    roles: Sequence[Role] = (),
    name_untitled: bool = True,
) -> list[Segment]:
    """The contours with the names and roles that accepting would give, the most likely as GTVp. Their status stays."""
    for setting, given in (("name", names), ("role", roles)):
        if isinstance(given, str) or len(given) not in (0, len(segments)):
            listing = ", ".join(f"'{segment.name}'" for segment in segments)
            raise SettingNeeded(f"Give one {setting}{{how}} for each contour, in this order: {listing}.", setting)
    if unknown := [role for role in roles if role not in get_args(Role)]:
        raise InputError(f"'{unknown[0]}' is not a role. Choose among {', '.join(get_args(Role))}.")
    named, wanted = list(segments), {}
    for index, segment in enumerate(segments):
        role = roles[index] if roles else None
        if names:
            naming.check_name(names[index], names[:index])
            named[index] = _renamed(segment, names[index], role, index, ct)
        elif _needs_name(segment, role, conventions, name_untitled):
            wanted[index] = role or role_of(segment) or "primary"
        elif role:
            named[index] = _as_target(segment, role, index, ct)
        elif segment.role and not segment.terminology:  # an RTSTRUCT keeps the role, but not its codes
            named[index] = replace(segment, terminology=_as_target(segment, None, index, ct).terminology)
    for index in sorted(wanted, key=lambda index: -(segments[index].confidence or 0)):
        role = wanted.pop(index)
        taken = [each.name for other, each in enumerate(named) if other != index and other not in wanted]
        stems = naming.IGTV_STEMS if target_of(named[index]) == "IGTV" else conventions.names
        named[index] = _as_target(named[index].renamed(naming.free_name(role, "", taken, stems)), role, index, ct)
    return named


def _renamed(segment: Segment, name: str, role: Role | None, index: int, ct: Scan) -> Segment:
    """The contour under the user's name. What may be a tumour stays one, and is checked, unless that is an organ's."""
    named = as_named(segment, name)
    if is_tumour(segment) and not (is_tumour(named) or names_an_organ(name)):
        role = role or "primary"
    named = _as_target(named, role, index, ct)
    is_outline = segment.provenance not in ("unknown", "drawn", "adopted") and not is_igtv(segment)
    return warned_if_named_igtv(named, ct) if is_outline else named


def _needs_name(segment: Segment, role: Role | None, conventions: Conventions, name_untitled: bool) -> bool:
    """Whether the contour gets its role's name: if it has only a working title, or a standard name for another role."""
    is_untitled = bool(_WORKING_TITLE.fullmatch(segment.name)) and segment.provenance != "unknown"
    if role is None:
        return is_untitled and name_untitled and bool(segment.mask.array.any())
    stems = naming.IGTV_STEMS if target_of(segment) == "IGTV" else conventions.names
    is_standard = naming.is_standard(segment.name, stems) and role != role_of(segment)
    return is_untitled or is_numbered(segment.name) or is_standard


def _as_target(segment: Segment, role: Role | None, index: int, ct: Scan) -> Segment:
    """The contour with the colour and the codes of its role. One with no role, such as an organ, is left as it is."""
    role = role or role_of(segment) or ("primary" if segment.provenance != "unknown" else None)
    if role is None:
        return segment
    side = measure(segment.mask, ct.ct, ct.chest.midline_x_mm if ct.chest else None).side
    colour, terminology = naming.accepted_colour(role, segment.name, index + 1), naming.terminology(role, side)
    return replace(segment, role=role, target=target_of(segment) or "GTV", colour=colour, terminology=terminology)


def _on_scan(segment: Segment, ct: Scan) -> Segment:
    check_record(segment.scan, ct)
    return replace(segment, mask=on_own_voxels(segment, ct.ct.grid)).on(ct.identity)


def _is_label_volume(path: Path) -> bool:
    if is_volume_file(path) and not path.name.lower().endswith((".seg.nrrd", ".nii", ".nii.gz")):
        raise InputError(f"'{path.name}' has an ending that cannot be written. Use .seg.nrrd, .nii, .nii.gz or .dcm.")
    return is_volume_file(path)


def _check_path(path: Path, is_label_volume: bool, ct: Scan, into: str | PathLike[str] | None, replace: bool) -> None:
    if not is_label_volume:
        if ct.series is None:
            raise InputError(NEEDS_DICOM)
        check_output(path, replace, Path(into) if into else None)
    elif into:
        raise InputError("Only an RTSTRUCT can be extended. Give a name that ends in .dcm.")
    elif path.exists() and not replace:
        raise kept_file(path)


def _write_label_volume(path: Path, segments: Sequence[Segment], ct: Scan) -> None:
    if path.name.lower().endswith(".seg.nrrd"):
        write_seg_nrrd(path, segments, ct)
    elif len(segments) == 1:
        write_nifti_mask(path, segments[0], ct)
    else:
        raise InputError(f"A NIfTI mask holds one contour, and {len(segments)} were given. Write a .seg.nrrd.")
