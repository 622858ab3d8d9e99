"""What carrying a contour gives."""

from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume


@dataclass(frozen=True, eq=False)
class Carried:
    """`mask` is a crop of the grid of the CT that it was carried to. `warnings` say why it may be wrong there.

    `model_sha256` names the model whose corrector changed it, and is empty if none did.
    """

    mask: Volume
    warnings: tuple[Caution, ...] = ()
    model_sha256: str = ""


@dataclass(frozen=True, eq=False)
class CarriedToScan:
    """`source_to_target_lps` (4 x 4) is the rigid alignment of the chests, for points in LPS mm.

    `segment` is the carried contour with all that is known of it. `warnings` are those of both scans, and then its own.
    """

    carried: Carried
    source_to_target_lps: np.ndarray
    segment: Segment
    warnings: tuple[Caution, ...]
