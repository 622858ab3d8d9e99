"""A named contour, as files and Slicer hold it."""

from dataclasses import dataclass
from typing import Literal

from LungCancerSegLib.imaging.volume import Volume

Colour = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

Provenance = Literal["unreviewed", "accepted", "edited", "unknown"]
"""Untouched model output; accepted as the model drew it; accepted after a person changed it; from elsewhere."""

PROVENANCE_TAG = "LungCancerSeg.Provenance"


@dataclass(frozen=True)
class Segment:
    """`terminology` is Slicer's terminology entry, or empty."""

    name: str
    mask: Volume
    colour: Colour = (1.0, 0.0, 0.0)
    provenance: Provenance = "unknown"
    terminology: str = ""
