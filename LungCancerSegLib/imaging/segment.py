"""A named contour, as files and Slicer hold it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.identity import Place, ScanIdentity, ScanRecord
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

Role = Literal["primary", "node", "other"]

Target = Literal["GTV", "IGTV", "CTV", "ITV", "PTV"]
"""The kind of target volume. An IGTV is the GTV over the whole breath, and an ITV adds the CTV's margin to that."""


@dataclass(frozen=True)
class Segment:
    """A contour with all that is known about it. Everything after `provenance` may be empty.

    Attributes:
        name: Its name, such as "GTVp".
        mask: Its voxels, as a boolean volume.
        colour: Red, green and blue, from 0 to 1.
        provenance: Who drew it, and whether a reviewer has accepted it.
        terminology: Slicer's terminology entry.
        scan_sha256, scan_place_mm: The scan that it was drawn on. An IGTV has the hashes of several, with spaces.
        roi_type: Its type in a structure set, where a file or a site has set one.
        target, role: What it is, where that is known other than from its name.
        warnings: Why it may be wrong. They stay with it through every file, and under any name.
        confidence: The model's, from 0 to 1.

    Example:
        >>> gtv = Segment("GTVp", mask).on(scan.identity)
    """

    name: str
    mask: Volume
    colour: Colour = (1.0, 0.0, 0.0)
    provenance: Provenance = "unknown"
    terminology: str = ""
    scan_sha256: str = ""
    roi_type: str = ""
    scan_place_mm: Place = ()
    target: Target | None = None
    role: Role | None = None
    warnings: tuple[Caution, ...] = ()
    confidence: float | None = None

    @property
    def scan(self) -> ScanRecord:
        """What the contour records of the scan that it was drawn on."""
        return ScanRecord(tuple(self.scan_sha256.split()), place_mm=self.scan_place_mm if self.scan_sha256 else ())

    def on(self, scan: ScanIdentity) -> "Segment":
        """The same contour, recorded as drawn on that scan."""
        return replace(self, scan_sha256=scan.sha256, scan_place_mm=scan.place_mm)

    def warned(self, warnings: Iterable[Caution] = ()) -> "Segment":
        """The contour with these warnings added. Each is there once, and uses the contour's present name."""
        named = (replace(warning, subject=self.name) for warning in (*self.warnings, *warnings))
        return replace(self, warnings=tuple(dict.fromkeys(named)))

    def renamed(self, name: str) -> "Segment":
        """The same contour under another name, which its warnings use too."""
        return replace(self, name=name).warned()

    def redrawn(self, mask: Volume) -> "Segment":
        """The same contour with voxels that a model has changed or carried, and that nobody has reviewed."""
        return replace(self, mask=mask, provenance="reworked")
