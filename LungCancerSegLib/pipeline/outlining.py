"""Outlining inside a box, and following the lesion out of it wherever the box would cut it off."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from scipy import ndimage

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.inference import UNSEEN, Inference, Outline
from LungCancerSegLib.pipeline.prompts import Click

_FOLLOW_MM = 32
_CONTEXT_MM = 16
_MOST_EXTENSIONS = 3


def outline_in_box(
    inference: Inference,
    region: Region,
    outliners: dict[str, float],
    threshold: float,
    choose: Callable[[list[Volume]], list[Volume]],
    click: Click | None = None,
    least_peak: float = 0,
) -> Outline:
    """Outlines the lesions that `choose` picks among the region's parts that exceed `least_peak`."""
    lattice, outline, probability, cuts = inference.ct.grid, None, None, []
    for _ in range(1 + _MOST_EXTENSIONS):
        probability = _with_earlier(inference.average(outliners, region, click), probability)
        parts = Outline.above(probability, threshold).parts(inference.manifest.core_threshold)
        mask = union(choose([part for part in parts if peak(probability, part) > least_peak]), lattice)
        if outline and not mask.array.any():
            break
        outline = Outline(mask, probability.with_array(probability.array.clip(min=0)))
        cuts = list(components(_cut_edge(mask, probability, lattice)))
        if not cuts:
            break
        # The whole lesion is outlined again, as pieces that were seen apart would meet in seams.
        beyond = (Region.of(cut.grid).widened(_FOLLOW_MM) for cut in cuts)
        region = reduce(Region.joined, beyond, Region.of(mask.grid).widened(_CONTEXT_MM))
    inference.cut_edges += cuts
    assert outline
    return outline


def peak(probability: Volume, part: Volume) -> float:
    """The highest probability in a mask, which must be a crop of the probability map's grid."""
    return float(probability.array[probability.grid.box_around(part.grid)][part.array].max())


def highest(probabilities: Sequence[Volume], lattice: Grid) -> Volume:
    """The greatest value at each voxel, for maps that are crops of the lattice."""
    grid = lattice.crop(lattice.box_around(*(part.grid for part in probabilities)))
    joined = np.zeros(grid.shape, np.float32)
    for part in probabilities:
        view = joined[grid.box_around(part.grid)]
        np.maximum(view, part.array, out=view)
    return Volume(joined, grid)


def _with_earlier(probability: Volume, earlier: Volume | None) -> Volume:
    """Averages with the earlier probabilities where both have looked, as the smaller box showed finer detail."""
    if earlier is None:
        return probability
    new, old = probability.array, resample(earlier, probability.grid, "nearest", UNSEEN).array
    return probability.with_array(np.where((new == UNSEEN) | (old == UNSEEN), new, (new + old) / 2))


def _cut_edge(mask: Volume, probability: Volume, scan: Grid) -> Volume:
    """The mask's voxels that touch a part of the scan that no network has seen."""
    around = scan.crop(scan.clip(scan.box_around(mask.grid), margin_voxels=1))
    unseen = resample(probability, around, "nearest", UNSEEN).array == UNSEEN
    beside_unseen = ndimage.maximum_filter(unseen, 3) if unseen.any() else unseen
    return Volume(resample(mask, around, "nearest").array & beside_unseen, around)
