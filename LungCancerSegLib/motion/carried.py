"""What carrying a contour reads and gives. Slicer's window imports this, so it loads no registration code."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.contours.conventions import is_igtv
from LungCancerSegLib.files.phase_names import ABOUT_PROJECTIONS
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

FARTHEST_SHIFT_MM = 38.0
CONTEXT_MM = 12.0


@dataclass(frozen=True, eq=False)
class Carried:
    """A contour as a crop of another CT's grid. `model_sha256` names the model whose corrector changed it, if any."""

    mask: Volume
    warnings: tuple[Caution, ...] = ()
    model_sha256: str = ""


@dataclass(frozen=True, eq=False)
class CarriedToScan:
    """What `carry_to_scan` gives.

    `source_to_target_lps` (4 x 4) is the rigid alignment of the chests, for points in LPS mm. `segment` is the carried
    contour with all that is known of it. `warnings` are those of both scans, and then its own.
    """

    carried: Carried
    source_to_target_lps: np.ndarray
    segment: Segment
    warnings: tuple[Caution, ...]


def needed_part(ct: Volume, mask: Volume) -> Volume:
    """A view of all that carrying the mask reads of a phase. It is empty if the phase lies elsewhere."""
    region = Region.of(mask.trimmed().grid).widened(FARTHEST_SHIFT_MM + CONTEXT_MM)
    part = region.on(ct.grid)
    first = ct.grid.to_index(part.to_lps((0, 0, 0))).round().astype(int).tolist()
    return ct.crop(tuple(slice(start, start + size) for start, size in zip(first, part.shape, strict=True)))


def ready_to_carry(contour: Segment, source_warnings: Sequence[Caution]) -> Segment:
    """The contour with the warning that it was drawn on an average or a MIP, which its next scan cannot tell."""
    if is_igtv(contour):
        return contour
    return contour.warned(of_source_scan(each) for each in source_warnings if each.kind in ABOUT_PROJECTIONS)


def of_source_scan(warning: Caution) -> Caution:
    return Caution(warning.kind, f"The contoured scan: {warning}")
