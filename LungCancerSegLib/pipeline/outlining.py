"""Outlining inside a box, and following the lesion out of it wherever the box would cut it off."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.components import components
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region, merged_where_cheaper
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.inference import UNSEEN, Inference, Outline
from LungCancerSegLib.pipeline.prompts import Click

_FOLLOW_MM = 24
_MOST_EXTENSIONS = 3


def outline_in_box(
    inference: Inference,
    region: Region,
    outliners: dict[str, float],
    threshold: float,
    choose: Callable[[list[Volume]], list[Volume]],
    click: Click | None = None,
) -> Outline:
    """`choose` picks the lesions that were asked for among the connected components in the box."""
    seen: list[Volume] = []
    regions = [region]
    for _ in range(1 + _MOST_EXTENSIONS):
        seen += [inference.average(outliners, box, click) for box in regions]
        probability = highest(seen, inference.ct.grid, UNSEEN)
        mask = union(choose(list(components(probability.with_array(probability.array > threshold)))), inference.ct.grid)
        cuts = list(components(_cut_edge(mask, probability, inference.ct.grid)))
        regions = merged_where_cheaper([Region.of(cut.grid).widened(_FOLLOW_MM) for cut in cuts])
        if not regions:
            break
    else:
        inference.cut_edges += cuts
    return Outline(mask, probability.with_array(probability.array.clip(min=0)))


def highest(probabilities: Sequence[Volume], lattice: Grid, elsewhere: float = 0) -> Volume:
    """The greatest value at each voxel, for maps that are crops of the lattice."""
    grid = lattice.crop(lattice.box_around(*(part.grid for part in probabilities)))
    joined = np.full(grid.shape, elsewhere, np.float32)
    for part in probabilities:
        view = joined[grid.box_around(part.grid)]
        np.maximum(view, part.array, out=view)
    return Volume(joined, grid)


def _cut_edge(mask: Volume, probability: Volume, scan: Grid) -> Volume:
    """The mask's voxels that touch a part of the scan that no network has seen."""
    around = scan.crop(scan.clip(scan.box_around(mask.grid), margin_voxels=1))
    unseen = resample(probability, around, "nearest", UNSEEN).array == UNSEEN
    beside_unseen = ndimage.maximum_filter(unseen, 3) if unseen.any() else unseen
    return Volume(resample(mask, around, "nearest").array & beside_unseen, around)
