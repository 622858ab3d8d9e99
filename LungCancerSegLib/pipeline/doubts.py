"""What is doubtful about one candidate."""

from collections.abc import Iterator

import numpy as np

from LungCancerSegLib.analysis.contours import overlaps
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import FindAndRefine
from LungCancerSegLib.pipeline.checks import METAL_HU
from LungCancerSegLib.pipeline.close_up import CloseUp
from LungCancerSegLib.pipeline.inference import Inference

_METAL_REACH_MM = 25
_SMALLEST_LEAK_CM3 = 30
_ALIKE_HU = 45
_SOLID_HU = -100
_LEAKY_SHARE_OF_BORDER = 0.3
_LEAST_AGREEMENT = 0.8
_LEAST_SHARE_IN_BODY = 0.25
_NEAR_CAVITY_MM = 12
_LEAST_SHARE_NEAR_CAVITY = 0.4

_TEXTS = {
    "outside_chest": "{subject} lies mostly outside the thoracic cavity.",
    "at_scan_edge": "{subject} reaches the edge of the scan, so its volume may be too small.",
    "outside_body": "{subject} lies outside the body.",
    "cut_off": "{subject} kept growing and was cut off with a flat edge. Check it for a leak.",
    "possible_leak": "{subject} may leak into collapsed lung or other tissue: much of its border cannot be seen on CT.",
    "metal_nearby": "{subject} lies near metal or dense contrast, whose streaks can distort it.",
    "uncertain_border": "{subject} has an uncertain border: the model's networks disagree about it.",
}


def doubts(inference: Inference, mask: Volume, close_up: CloseUp, chest: Chest | None) -> tuple[Caution, ...]:
    """Without a subject, since the candidate has no rank yet. `mask` is on the lattice of `inference.ct`."""
    return tuple(Caution(kind, _TEXTS[kind]) for kind in _kinds(inference, mask, close_up, chest))


def _kinds(inference: Inference, mask: Volume, close_up: CloseUp, chest: Chest | None) -> Iterator[str]:
    ct, recipe = inference.ct, inference.manifest.recipe
    if _is_outside_cavity(inference, close_up):
        yield "outside_chest"
    box = ct.grid.box_around(mask.grid)
    if any(part.start == 0 or part.stop == size for part, size in zip(box, ct.grid.shape, strict=True)):
        yield "at_scan_edge"
    if (
        chest
        and resample(chest.body, close_up.grid, "nearest", None).array[close_up.inside].mean() < _LEAST_SHARE_IN_BODY
    ):
        yield "outside_body"
    if any(overlaps(edge, mask) for edge in inference.cut_edges):
        yield "cut_off"
    elif close_up.volume_cm3 >= _SMALLEST_LEAK_CM3 and _unseen_border_share(close_up) > _LEAKY_SHARE_OF_BORDER:
        yield "possible_leak"
    if ct.array[ct.grid.box_around(Region.of(mask.grid).widened(_METAL_REACH_MM).on(ct.grid))].max() >= METAL_HU:
        yield "metal_nearby"
    if isinstance(recipe, FindAndRefine) and close_up.agreement(list(recipe.outliners)) < _LEAST_AGREEMENT:
        yield "uncertain_border"


def _is_outside_cavity(inference: Inference, close_up: CloseUp) -> bool:
    if inference.outside_cavity_mm is None:
        return False
    depths_mm = resample(inference.outside_cavity_mm, close_up.grid, "nearest", np.inf).array[close_up.inside]
    return bool((depths_mm <= _NEAR_CAVITY_MM).mean() < _LEAST_SHARE_NEAR_CAVITY)


def _unseen_border_share(close_up: CloseUp) -> float:
    """The share of the surroundings that is as dense as the candidate itself."""
    own_hu = float(np.median(close_up.hu[close_up.inside]))
    return float((np.abs(close_up.hu[close_up.shell] - own_hu) < _ALIKE_HU).mean()) if own_hu > _SOLID_HU else 0.0
