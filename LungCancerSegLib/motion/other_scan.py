"""Carrying a contour to another CT of the patient, on which the tumour may have shrunk, grown or gone."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.measurements import centroid_lps_mm
from LungCancerSegLib.analysis.tidying import tidied_copy
from LungCancerSegLib.cautions import Caution, without_repeats
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import check_record
from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.identity import require_two_scans_of_one_patient
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.aligning import align_chests, placed
from LungCancerSegLib.motion.carried import Carried, CarriedToScan, of_source_scan, ready_to_carry
from LungCancerSegLib.motion.carrying import (
    corrected_where_changed,
    match_warnings,
    rejoined,
    require_contour,
    separate_parts,
    share_outside,
)
from LungCancerSegLib.motion.deforming import DemonsSettings, match
from LungCancerSegLib.motion.template import Search, Template, grid_over
from LungCancerSegLib.pipeline.contour_warnings import with_contour_warnings
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.pipeline.scan_warnings import warnings_about
from LungCancerSegLib.pipeline.segmenter import Segmenter

_CHANGING = DemonsSettings(iterations=100, smoothing_voxels=1.0)
_ANOTHER_SPINE, _SAME_SPINE = 0.5, 0.65
_SURROUNDINGS_MM, _ROOM_TO_GROW_MM = 25.0, 20.0
_SURROUNDINGS_STRAY_COST, _TUMOUR_STRAY_COST = 0.1, 1.0
_LEAST_SIMILARITY_TO_FOLLOW, _LEAST_SIMILARITY = 0.5, 0.9
_LEAST_DENSITY_LEFT, _SOLID_SHARE = 0.35, 0.5
_WORTH_TRIMMING = 0.05
_NOT_ALIGNED = "The two chests could not be aligned, as the spines differ. Check that both scans show the same patient."
_UNSURE = Caution("unsure_alignment", "The spines match only roughly. Check that both scans show the same patient.")
_NOTHING_THERE = Caution(
    "nothing_there", "Nothing like the tumour is left at its place. It may have gone, or have been missed. Check there."
)


def carry_to_scan(
    source: Scan | Volume,
    mask: Segment | Volume,
    target: Scan | Volume,
    segmenter: Segmenter | None = None,
    progress: Progress | None = None,
    *,
    same_patient: bool = False,
) -> CarriedToScan:
    """Carries a contour to another CT of the patient. Both show a whole chest in HU, in any frames of reference.

    Args:
        source: The CT that was contoured.
        mask: The contour on it. A `Segment` keeps its name, type and warnings.
        target: The CT to carry it to. If both are `Scan`s, they must be two different scans of one patient.
        segmenter: Lends its corrector where the tumour has changed. With None, registration alone decides.
        progress: Told the stage's name and the share that is done, from 0 to 1.
        same_patient: Goes on although the patient IDs differ.

    Example:
        >>> carried = carry_to_scan(scan, gtv, read_ct("new-ct"), Segmenter()).segment
    """
    contour = mask if isinstance(mask, Segment) else Segment("Tumour", mask)
    warnings: list[Caution] = []
    if isinstance(source, Scan):
        check_record(contour.scan, source)
        contour = ready_to_carry(contour, source.warnings)
        warnings += map(of_source_scan, warnings_about(source))
    if isinstance(target, Scan):
        warnings += warnings_about(target)
    if isinstance(source, Scan) and isinstance(target, Scan):
        require_two_scans_of_one_patient(source.identity, target.identity, same_patient)
    source_ct, target_ct = (each.ct if isinstance(each, Scan) else each for each in (source, target))
    carried, matrix = _carried(source_ct, contour.mask, target_ct, segmenter, progress)
    segment = replace(contour.redrawn(carried.mask), scan_sha256="", scan_place_mm=()).warned(carried.warnings)
    if isinstance(target, Scan):
        segment = with_contour_warnings(segment.on(target.identity), target.ct, target.chest)
    return CarriedToScan(carried, matrix, segment, without_repeats([*warnings, *segment.warnings]))


def _carried(
    source: Volume, mask: Volume, target: Volume, segmenter: Segmenter | None, progress: Progress | None
) -> tuple[Carried, np.ndarray]:
    """The contour on the target, and the chests' alignment."""
    report, mask = progress or (lambda *_: None), require_contour(mask, source)
    report("Aligning the chests", 0)
    matrix, spine_similarity = align_chests(source, target, centroid_lps_mm(mask))
    if spine_similarity < _ANOTHER_SPINE:
        raise InputError(_NOT_ALIGNED)
    source, parts = placed(source, matrix), [placed(part, matrix) for part in separate_parts(mask)]
    if any(share_outside(part, target.grid) > 0.5 for part in parts):
        raise InputError("The other scan does not cover the tumour's place. Give a scan of the whole chest.")
    report("Carrying", 0.5)
    carried = rejoined([_carried_part(source, part, target, segmenter) for part in parts], target.grid)
    if spine_similarity < _SAME_SPINE:
        if carried.warnings:
            raise InputError(_NOT_ALIGNED)
        carried = replace(carried, warnings=(_UNSURE,))
    return carried, matrix


def _carried_part(source: Volume, mask: Volume, target: Volume, segmenter: Segmenter | None) -> Carried:
    template = Template.of(source, mask, context_mm=_ROOM_TO_GROW_MM)
    found = match(template, target, _shift_mm(source, mask, target), _CHANGING)
    carried = corrected_where_changed(found.mask_on(target.grid, mask), found, target, segmenter)
    old_hu, new_hu = _above_lung_hu(source, mask), _above_lung_hu(target, carried.mask)
    if not new_hu.size or np.median(new_hu) < _LEAST_DENSITY_LEFT * np.median(old_hu):
        return Carried(empty_mask(target.grid), (_NOTHING_THERE,))
    warnings = match_warnings(found, target.grid, _LEAST_SIMILARITY)
    return replace(carried, mask=tidied_copy(_without_new_lung(carried.mask, new_hu, old_hu), mask), warnings=warnings)


def _without_new_lung(mask: Volume, new_hu: np.ndarray, old_hu: np.ndarray) -> Volume:
    """Drops the airiest voxels until lung has its old share, as registration lags behind a shrinking tumour."""
    solid_hu = _SOLID_SHARE * np.median(old_hu)
    kept = round(np.count_nonzero(new_hu >= solid_hu) / np.mean(old_hu >= solid_hu))
    if kept > (1 - _WORTH_TRIMMING) * len(new_hu):
        return mask
    array = mask.array.copy()
    array[mask.array] = new_hu >= np.sort(new_hu)[-kept]
    # What is enclosed stays, as a cavity is part of its tumour.
    return mask.with_array(ndimage.binary_fill_holes(array) & mask.array).trimmed()


def _shift_mm(source: Volume, mask: Volume, target: Volume) -> np.ndarray:
    """The tumour's shift. Its surroundings are matched first, or a vanished one would be found in something else."""
    grid = grid_over(Region.of(mask.grid).widened(_SURROUNDINGS_MM), 4.0)
    surroundings = Volume(~resample(mask, grid, "nearest").array, grid)
    expected_mm, _ = Search(source, surroundings).best(target, np.zeros(3), _SURROUNDINGS_STRAY_COST)
    shift_mm, similarity = Search(source, mask).best(target, expected_mm, _TUMOUR_STRAY_COST)
    return shift_mm if similarity > _LEAST_SIMILARITY_TO_FOLLOW else expected_mm


def _above_lung_hu(ct: Volume, mask: Volume) -> np.ndarray:
    """How much denser each voxel of the mask is than the airiest lung nearby."""
    near = resample(ct, Region.of(mask.grid).widened(_ROOM_TO_GROW_MM).on(ct.grid), "nearest").array
    return np.asarray(resample(ct, mask.grid, "nearest").array[mask.array] - np.quantile(near, 0.15))
