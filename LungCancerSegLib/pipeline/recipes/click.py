"""Outlining the one lesion that a person points at."""

from functools import partial

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import ClickRecipe, FindAndRefine
from LungCancerSegLib.pipeline.correction.placing import require_in_scan
from LungCancerSegLib.pipeline.inference import Inference, Outline
from LungCancerSegLib.pipeline.outlining import outline_in_box
from LungCancerSegLib.pipeline.prompts import Click

_REACH_MM = 10
_FINDER_CONTEXT_MM = 40
_AERATED_HU = -750


def outline_at(inference: Inference, recipe: ClickRecipe, click: Click) -> Outline:
    point_lps_mm = np.array(click.point_lps_mm)
    require_in_scan(point_lps_mm, inference.ct.grid)
    with inference.stage("Outlining", 0.1, 0.95):
        box = Region.around(point_lps_mm, recipe.box_mm)
        choose = partial(_nearest, point_lps_mm=point_lps_mm, ct=inference.ct)
        outline = outline_in_box(inference, box, recipe.outliners, recipe.threshold, choose, click)
        search = inference.manifest.recipe
        if isinstance(search, FindAndRefine) and search.verifier and outline.mask.array.any():
            # The verifier also needs the finder's probabilities.
            inference.predict(search.finder, Region.of(outline.mask.grid).widened(_FINDER_CONTEXT_MM))
    if not outline.mask.array.any():
        text = f"Nothing was outlined within {_REACH_MM} mm of the point. Try its solid part, or draw it."
        inference.warnings.append(Caution("nothing_at_click", text))
    return outline


def _nearest(parts: list[Volume], point_lps_mm: np.ndarray, ct: Volume) -> list[Volume]:
    """The part at or near the point, so that a click into a cavity counts. Aerated lung alone is no lesion."""
    parts = [part for part in parts if resample(ct, part.grid, "nearest").array[part.array].max() > _AERATED_HU]
    distances = [
        np.linalg.norm(part.grid.to_lps(np.argwhere(part.array)) - point_lps_mm, axis=1).min() for part in parts
    ]
    return [parts[int(np.argmin(distances))]] if parts and min(distances) <= _REACH_MM else []
