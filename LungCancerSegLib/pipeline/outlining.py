"""Outlining inside a box, which grows when it would cut the lesion off."""

from collections.abc import Callable

import numpy as np

from LungCancerSegLib.analysis.candidates import components
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.run import Outline, Run

_GROWTH_MM = 25
_ATTEMPTS = 4


def outline_in_box(
    run: Run,
    region: Region,
    outliners: dict[str, float],
    threshold: float,
    choose: Callable[[list[Volume]], list[Volume]],
    click_lps_mm: np.ndarray | None = None,
) -> Outline:
    """`choose` picks the lesions that were asked for among the connected components in the box."""
    for _ in range(_ATTEMPTS):
        probability = run.average(outliners, region, click_lps_mm)
        mask = union(choose(list(components(probability.with_array(probability.array > threshold)))), run.ct.grid)
        if not _is_cut_off(mask, probability, run.ct):
            break
        region = region.joined(Region.of(mask.grid).widened(_GROWTH_MM))
    else:
        run.warnings.append("A contour kept growing and was cut off with a flat edge. Check it for a leak.")
    return Outline(mask, probability)


def _is_cut_off(mask: Volume, probability: Volume, ct: Volume) -> bool:
    """Whether the mask reaches a side of the box that is not the scan's own border."""
    with_neighbours = ct.grid.clip(ct.grid.box_around(mask.grid), margin_voxels=1)
    box = ct.grid.box_around(probability.grid)
    return bool(mask.array.any()) and any(
        part.start < limit.start or part.stop > limit.stop for part, limit in zip(with_neighbours, box, strict=True)
    )
