"""The size of each contour in a file, with its density on a CT and its uptake on a PET."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from LungCancerSegLib.analysis.measurements import (
    Side,
    axial_diameter_mm,
    centroid_lps_mm,
    longest_mm,
    measure,
    short_axis_mm,
    volume_cm3,
)
from LungCancerSegLib.analysis.uptake import uptake_of
from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.contours.contour_set import ContourSet
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.contours.read_segments import read_segments, select_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.pet import PetScan, SuvBasis, check_pet_goes_with
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.identity import Identifiers
from LungCancerSegLib.imaging.segment import Segment


@dataclass(frozen=True)
class MeasuredSegment:
    """One contour's figures. `side`, `mean_hu` and `solid_mm` need a CT, and the SUV and its share a PET."""

    name: str
    volume_cm3: float
    diameter_mm: float = 0.0
    short_axis_mm: float = 0.0
    centre_lps_mm: tuple[float, ...] | None = None
    side: Side = "unknown"
    mean_hu: float | None = None
    suv_max: float | None = None
    suv_mean: float | None = None
    share_in_pet: float | None = None
    longest_mm: float = 0.0
    solid_mm: float | None = None


@dataclass(frozen=True)
class MeasuredContours:
    """The figures of a file's contours. With a PET, `suv_basis` has the weight, dose and times behind its SUV."""

    segments: tuple[MeasuredSegment, ...]
    warnings: tuple[Caution, ...]
    suv_basis: SuvBasis | None = None


def measure_contours(
    path: str | PathLike[str], ct: Scan | None = None, pet: PetScan | None = None, names: Sequence[str] = ()
) -> MeasuredContours:
    """Measures the contours of a file: their volumes in cm³, and their diameters and LPS centres in mm.

    Args:
        path: A label volume, .seg.nrrd, RTSTRUCT or SEG.
        ct: The CT that they were drawn on. It adds the solid part, the side and the mean HU.
        pet: A PET, which adds body-weight SUV. One of another patient or frame of reference is refused.
        names: The segments to measure, by exact name. By default all.

    Example:
        >>> measure_contours("contours.dcm", ct, pet).segments[0].suv_max
    """
    path, warnings = Path(path), [*(ct.warnings if ct else ()), *(pet.warnings if pet else ())]
    inputs = {"the CT": ct.identifiers} if ct else {}
    if pet:
        check_pet_goes_with(pet, inputs if ct and ct.series else inputs | _header_of(path))
    segments = _read(path, ct, pet, names, warnings.append)
    if pet and not check_pet_goes_with(pet, inputs | {"the contours": segments.identifiers}):
        text = "Without DICOM headers, nothing shows that the PET is this patient's and in this frame. Check both."
        warnings.append(Caution("pet_unchecked", text))
    chosen = select_segments(segments, names) if names else segments
    reported = set(map(str, warnings))
    warnings += [warning for segment in chosen for warning in segment.warnings if str(warning) not in reported]
    ct = _in_hounsfield_units(ct, warnings.append) if ct else None
    chest = ct.chest if ct else None
    measured = [
        _measured(segment, ct, chest.midline_x_mm if chest else None, pet, warnings.append) for segment in chosen
    ]
    return MeasuredContours(tuple(measured), tuple(dict.fromkeys(warnings)), pet.basis if pet else None)


def _measured(
    segment: Segment, ct: Scan | None, midline_x_mm: float | None, pet: PetScan | None, warn: Warn
) -> MeasuredSegment:
    mask = segment.mask
    if not mask.array.any():
        return MeasuredSegment(segment.name, 0.0)
    on_ct = measure(mask_within(mask, ct.ct.grid), ct.ct, midline_x_mm) if ct else None
    uptake = uptake_of(mask, pet.suv) if pet else None
    if uptake:
        for warning in uptake.warnings(segment.name):
            warn(warning)
    return MeasuredSegment(
        segment.name,
        volume_cm3(mask),
        axial_diameter_mm(mask),
        short_axis_mm(mask),
        tuple(centroid_lps_mm(mask).tolist()),
        on_ct.side if on_ct else "unknown",
        on_ct.mean_hu if on_ct else None,
        suv_max=uptake.suv_max if uptake else None,
        suv_mean=uptake.suv_mean if uptake else None,
        share_in_pet=uptake.covered_share if uptake else None,
        longest_mm=longest_mm(mask),
        solid_mm=on_ct.solid_mm if on_ct else None,
    )


def _in_hounsfield_units(ct: Scan, warn: Warn) -> Scan | None:
    with suppress(InputError):
        return Scan(as_hounsfield(ct.ct))
    warn(Caution("not_hounsfield", "The CT does not look like a patient in Hounsfield units, so it gives no mean HU."))
    return None


def _read(path: Path, ct: Scan | None, pet: PetScan | None, names: Sequence[str], warn: Warn) -> ContourSet:
    """Reads the contours. Without a CT, an RTSTRUCT takes the PET's voxels."""
    try:
        return read_segments(path, ct, warn)
    except SettingNeeded as needs_ct:
        if ct or not pet:
            raise
        warnings: list[Caution] = []
        try:
            segments = read_segments(path, Scan(pet.suv, series=pet.series), warnings.append)
        except InputError:
            raise needs_ct from None
        warnings = [each for each in warnings if not (names and each.subject) or each.subject in names]
        if any(warning.kind in ("unreadable_contour", "outside_scan", "too_small") for warning in warnings):
            raise
    # The PET is never the series that a CT's contours name.
    expected = ("other_series", "absent_images")
    for warning in (each for each in warnings if each.kind not in expected):
        warn(warning)
    segments[:] = [replace(s, warnings=tuple(w for w in s.warnings if w.kind not in expected)) for s in segments]
    warn(Caution("on_pet_voxels", "Without a CT, the contours' sizes are measured on the PET's coarse voxels."))
    return segments


def _header_of(contours: Path) -> dict[str, Identifiers]:
    """What a DICOM contour file says of itself, so that a wrong PET is named as the cause before anything is read."""
    if is_volume_file(contours):
        return {}
    from LungCancerSegLib.files.dicom.images.tree import scan_tree

    files = scan_tree(contours).contours
    return {"the contours": Identifiers.of(files[0].patient_id, "", *files[0].frame_uids)} if len(files) == 1 else {}
