"""Outlining the one lesion that a person points at."""

from functools import partial

import numpy as np

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.tidying import tidied
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.boxes import widened
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import ClickRecipe, FindAndRefine
from LungCancerSegLib.pipeline.correction.holding_back import LARGE_CM3, runs_across_fat_or_bone
from LungCancerSegLib.pipeline.correction.placing import require_in_scan
from LungCancerSegLib.pipeline.correction.tissues import barred_from_growth
from LungCancerSegLib.pipeline.correction.zoom import Zoom
from LungCancerSegLib.pipeline.inference import Inference, Outline
from LungCancerSegLib.pipeline.outlining import outline_in_box
from LungCancerSegLib.pipeline.prompts import Click

_REACH_MM = 10
_FINDER_CONTEXT_MM = 40
_AERATED_HU = -750
_CONTEXT_MM, _LONGEST_SIDE_VOXELS = 10, 64


def outline_at(inference: Inference, recipe: ClickRecipe, click: Click) -> Outline:
    point_lps_mm = np.array(click.point_lps_mm)
    require_in_scan(point_lps_mm, inference.ct.grid)
    with inference.stage("Outlining", 0.1, 0.95):
        box = Region.around(point_lps_mm, recipe.box_mm)
        choose = partial(_nearest, point_lps_mm=point_lps_mm, ct=inference.ct)
        outline = outline_in_box(inference, box, recipe.outliners, recipe.threshold, choose, click)
        outline = _within_bounds(outline, inference.ct, point_lps_mm)
        search = inference.manifest.recipe
        if isinstance(search, FindAndRefine) and search.verifier and outline.mask.array.any():
            # The verifier also needs the finder's probabilities.
            inference.predict(search.finder, Region.of(outline.mask.grid).widened(_FINDER_CONTEXT_MM))
    if not outline.mask.array.any():
        text = f"Nothing was outlined within {_REACH_MM} mm of the point. Try its solid part, or draw it."
        inference.warnings.append(Caution("nothing_at_click", text))
    return outline


def _within_bounds(outline: Outline, ct: Volume, point_lps_mm: np.ndarray) -> Outline:
    """The outline by the rules of a correction: not through bone, not out of the body, and no mass of fat and bone."""
    mask, probability = outline.mask, outline.probability
    if not mask.array.any():
        return outline
    box, clicked = ct.grid.box_around(mask.grid), np.rint(ct.grid.to_index(point_lps_mm))[None]
    zoom = Zoom.over(widened(box, _CONTEXT_MM / ct.grid.spacing_mm), _LONGEST_SIDE_VOXELS)
    hu = zoom.sampled(ct.array, ct.grid.box_around(ct.grid))
    added = (zoom.sampled(mask.array, box) > 0.5) & zoom.within(box)
    if volume_cm3(mask) > LARGE_CM3 and added.any() and runs_across_fat_or_bone(hu, added):
        return Outline(union([], ct.grid), probability)
    barred = barred_from_growth(ct, zoom, hu, added, np.zeros_like(added), clicked)
    if not barred[added].any():
        return outline
    is_allowed = Volume(zoom.on_scan(barred & added, box) < 0.5, mask.grid)
    parts = list(components(mask.with_array(mask.array & is_allowed.array)))
    allowed_probability = probability.array * resample(is_allowed, probability.grid, "nearest", True).array
    return Outline(
        tidied(union(_nearest(parts, point_lps_mm, ct), ct.grid)), probability.with_array(allowed_probability)
    )


def _nearest(parts: list[Volume], point_lps_mm: np.ndarray, ct: Volume) -> list[Volume]:
    """The part at or near the point, so that a click into a cavity counts. Aerated lung alone is no lesion."""
    parts = [part for part in parts if resample(ct, part.grid, "nearest").array[part.array].max() > _AERATED_HU]
    distances = [
        np.linalg.norm(part.grid.to_lps(np.argwhere(part.array)) - point_lps_mm, axis=1).min() for part in parts
    ]
    return [parts[int(np.argmin(distances))]] if parts and min(distances) <= _REACH_MM else []
