"""A simulated person who corrects a contour towards a reference, for measuring how many clicks that takes."""

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import HeldBack
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.polygons import trace
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Click, DrawnSlice
from LungCancerSegLib.pipeline.segmenter import Segmenter

_CARELESS_TRIES = 50


def dice_by_clicks(
    segmenter: Segmenter,
    ct: Scan | Volume,
    start: Volume | None,
    reference: Volume,
    clicks: int,
    *,
    draw_first: bool = False,
    careless_mm: float = 0.0,
    counts_confirming: bool = False,
    seed: int = 0,
) -> list[float]:
    """Dice before the first click and after each one. `draw_first` draws the reference's largest slice beforehand.

    Each click is at the deepest point of what is wrong. With `careless_mm` it lands anywhere within that distance
    of the point, though on the right side of the reference's border. A click that is held back is confirmed, and
    with `counts_confirming` that uses up the next click.
    """
    grid = (ct.ct if isinstance(ct, Scan) else ct).canonical().grid
    refinement, reference, rng = segmenter.refine(ct, start), mask_within(reference, grid), np.random.default_rng(seed)
    if draw_first and reference.array.any():
        refinement.apply(largest_slice(reference), confirmed=True)
    values = [dice(refinement.mask, reference)]
    held = None
    for _ in range(clicks):
        if held:
            refinement.apply(held, confirmed=True)
            held = None
        elif click := deepest_error(refinement.mask, reference):
            click = _careless(click, careless_mm, reference, grid, rng) if careless_mm else click
            try:
                refinement.apply(click, confirmed=not counts_confirming)
            except HeldBack:
                held = click
        values.append(dice(refinement.mask, reference))
    return values


def deepest_error(mask: Volume, reference: Volume) -> Click | None:
    """The centre of the largest ball that fits into what is missed or into what is too much; None if nothing is."""
    grid = union([mask, reference], reference.grid).grid
    found, true = (resample(volume, grid, "nearest").array for volume in (mask, reference))
    deepest_mm, click = 0.0, None
    for include, wrong in ((True, true & ~found), (False, found & ~true)):
        error = Volume(wrong, grid).trimmed()
        depth_mm = ndimage.distance_transform_edt(np.pad(error.array, 1), grid.spacing_mm)
        if depth_mm.max() > deepest_mm:
            deepest_mm = depth_mm.max()
            ties = np.argwhere(depth_mm == deepest_mm) - 1
            click = Click(tuple(error.grid.to_lps(ties[len(ties) // 2]).tolist()), include)
    return click


def largest_slice(reference: Volume) -> DrawnSlice:
    """The reference's largest axial cross-section, exactly."""
    reference = reference.canonical()
    index = int(reference.array.sum(axis=(1, 2)).argmax())
    loops = trace(reference.array[index], keyholes=False)
    # The way to each further loop is walked there and back, so it encloses nothing.
    outline = np.concatenate([[*loop, loop[0], loops[0][0]] for loop in loops])
    return DrawnSlice(tuple(map(tuple, reference.grid.to_lps(np.insert(outline, 0, index, axis=1)).tolist())))


def _careless(click: Click, most_mm: float, reference: Volume, scan: Grid, rng: np.random.Generator) -> Click:
    for shift in rng.uniform(-1, 1, (_CARELESS_TRIES, 3)):
        point = click.point_lps_mm + most_mm * shift
        voxel = np.floor(reference.grid.to_index(point) + 0.5).astype(int)
        in_reference = reference.grid.contains(point) and reference.array[*voxel]
        if np.linalg.norm(shift) <= 1 and scan.contains(point) and in_reference == click.include:
            return Click(tuple(point.tolist()), click.include)
    return click
