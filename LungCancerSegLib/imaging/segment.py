"""A named contour, as files and Slicer hold it."""

from dataclasses import dataclass
from typing import Literal

from LungCancerSegLib.imaging.volume import Volume

Colour = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

Provenance = Literal["unreviewed", "reworked", "accepted", "edited", "assisted", "drawn", "adopted", "unknown"]
"""Where a contour came from. Nobody has accepted these:

- unreviewed: as the model drew it
- reworked: a model had a part in it, but it has been changed since, or may have been
- unknown: nothing is recorded

A reviewer has accepted these:

- accepted: as the model drew it
- edited: the model's, after a person changed it
- assisted: a person's own or one from elsewhere, which a model helped to shape from their prompts
- drawn: wholly by hand
- adopted: taken up from elsewhere, and perhaps edited by hand
"""

PROVENANCE_TAG = "LungCancerSeg.Provenance"


@dataclass(frozen=True)
class Segment:
    """`terminology` is Slicer's terminology entry. `scan_sha256` identifies the scan that it was drawn on.

    `roi_type` is its type in a structure set, such as "GTV". Each of these may be empty.
    """

    name: str
    mask: Volume
    colour: Colour = (1.0, 0.0, 0.0)
    provenance: Provenance = "unknown"
    terminology: str = ""
    scan_sha256: str = ""
    roi_type: str = ""
