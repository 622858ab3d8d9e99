"""Whether contours belong to a scan, or to the same scan as other contours."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.files.contours.contour_set import ContourSet, WrongScan, wrong_scan
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import Place, ScanRecord, moved_mm, place_of, require_one_frame, same_size
from LungCancerSegLib.imaging.volume import Volume, canonical_grid

OUTSIDE = "it lies outside the scan"

_ROUNDING_HU = 1.0
_SAME_SCAN = "Give contours of the same scan."
_OTHER_VOXELS = Caution(
    "other_voxels", "The contour's file has other voxels than the CT. Check that it was drawn on this scan."
)


def check_record(record: ScanRecord, scan: Scan, file_grid: Grid | None = None) -> None:
    """Refuses a contour that records another scan, or a moved copy. It may record the part that `file_grid` covers."""
    record = placed_by_file(record, file_grid, scan.identity.place_mm)
    # The scan's other hashes take long to find, and are seldom needed.
    own = scan.identity.record if record.shares_voxels_with(scan.identity.record) else scan.record
    if record.contradicts(own) and not (file_grid and _part_sha256(scan.ct, file_grid) in record.sha256s):
        raise wrong_scan(_evidence(record, scan))


def check_drawn_on(scan: Scan, contours: ContourSet) -> None:
    """Refuses a file whose contours record another scan."""
    for record in contours.scans:
        check_record(record, scan, contours.file_grid)
    if contours.has_scan_hash:
        return
    if any(_has_other_density(contours[index].mask, hu, scan.ct) for index, hu in contours.mean_hu.items()):
        raise wrong_scan("the report beside them gives other densities, as on another scan or phase")


def grid_warnings(contours: ContourSet, grid: Grid) -> tuple[Caution, ...]:
    """A warning if another program's label volume is not on the CT's voxels, the only sign of its scan."""
    own = contours.file_grid
    if own is None or contours.has_scan_hash:
        return ()
    own, grid = canonical_grid(own), canonical_grid(grid)
    return () if grid.holds(own) and grid.shares_voxels(own) else (_OTHER_VOXELS,)


def check_same_scan(files: Mapping[str, ContourSet], were_read_with_ct: bool = False) -> None:
    """Refuses files that are not all of one scan. The keys name them, as in "the reference".

    A CT has settled what they record of their scans, but one without headers says nothing of their patients.
    """
    require_one_frame({name: each.identifiers for name, each in files.items()}, _SAME_SCAN)
    if were_read_with_ct:
        return
    records = [
        [placed_by_file(record, each.file_grid, record.place_mm) for record in each.scans] for each in files.values()
    ]
    for first, second in itertools.combinations(records, 2):
        if any(one.contradicts(other) for one, other in itertools.product(first, second)):
            raise WrongScan(f"The files were drawn on different scans or phases. {_SAME_SCAN}")


def lie_apart(first: ContourSet, second: ContourSet) -> bool:
    """Whether all that one file holds lies outside the other's whole volume, which no poor contour explains."""
    for one, other in ((first, second), (second, first)):
        grids = [segment.mask.grid for segment in other if segment.mask.array.any()]
        if one.file_grid and grids and not any(_is_near(grid, one.file_grid) for grid in grids):
            return True
    return False


def set_aside_outside(contours: ContourSet, grid: Grid, warn: Warn) -> None:
    """Moves each segment that misses the CT to the refused ones, and warns of any that partly does."""
    kept = []
    for segment in contours:
        mask = segment.mask
        if mask.array.any() and not _lies_inside(mask, grid):
            if not (_is_near(mask.grid, grid) and mask_within(mask, grid).array.any()):
                contours.refuse(segment.name, OUTSIDE)
                continue
            warn(Caution("outside_scan", "'{subject}' reaches outside the CT.", segment.name))
        kept.append(segment)
    contours[:] = kept


def placed_by_file(record: ScanRecord, file_grid: Grid | None, scan_place_mm: Place) -> ScanRecord:
    """The record with the position of its file's grid, if that is as large as the scan.

    Hardening a transform moves the grid, but leaves the tags as they were.
    """
    if record.sha256s and file_grid and same_size(place_of(file_grid), scan_place_mm):
        return replace(record, place_mm=place_of(file_grid))
    return record


def _evidence(record: ScanRecord, scan: Scan) -> str:
    if record.shares_voxels_with(scan.record):
        distance_mm = moved_mm(record.place_mm, scan.identity.place_mm)
        return f"they are from a copy of it that has been moved or rescaled, by up to {distance_mm:.1f} mm"
    if scan.series and record.names_another_series(scan.series.uid):
        return "they name another series"
    if any(warning.kind == "missing_slices" for warning in scan.warnings):
        return "they record another scan or phase, or this one before it lost slices"
    return "they record another scan or phase"


def _has_other_density(mask: Volume, mean_hu: float, ct: Volume) -> bool:
    mask = mask.oriented_like(ct.grid)
    box = ct.grid.box_of(mask.grid)
    if box is None or box != ct.grid.clip(box):
        return False
    return bool(abs(ct.array[box][mask.array].mean() - mean_hu) > _ROUNDING_HU)


def _part_sha256(ct: Volume, part: Grid) -> str:
    box = ct.grid.clip(ct.grid.box_around(part))
    return ct.crop(box).sha256() if 0 < ct.array[box].size < ct.array.size else ""


def _is_near(part: Grid, grid: Grid) -> bool:
    return all(side.start < side.stop for side in grid.clip(grid.box_around(part)))


def _lies_inside(mask: Volume, grid: Grid) -> bool:
    if grid.holds(mask.grid):
        return True
    # The box round an oblique mask can leave the grid though none of its voxels does.
    for number, plane in enumerate(mask.array):
        indices = grid.to_index(mask.grid.to_lps(np.insert(np.argwhere(plane), 0, number, axis=1)))
        if np.any((indices < -0.5) | (indices > np.array(grid.shape) - 0.5)):
            return False
    return True
