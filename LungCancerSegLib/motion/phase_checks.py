"""Whether scans are the phases of one 4D-CT, and which scan their IGTV may lie on. Every route asks here."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.phase_names import ONE_4D_CT
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import Identifiers, Place, place_of, require_one_frame, same_view
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.thumbnails import is_projection, is_still, lies_on, same_anatomy, thumbnail_of

TOO_SHORT = "it does not cover the IGTV"

_TAKEN_WITH_THEM = "Choose a scan that was taken with the phases."
_WHOLE_CHEST_MM = (250, 150, 150)
_STILL = Caution(
    "same_phase",
    "Nothing moves between the phases, so the IGTV holds no breathing motion. They may be reconstructions of one scan.",
)


@dataclass(frozen=True, eq=False)
class ScanSummary:
    """What the checks need of one scan. `sha256` and `reconstruction` are empty where they are unknown."""

    thumbnail: Volume
    place_mm: Place
    identifiers: Identifiers = Identifiers()  # noqa: RUF009
    sha256: str = ""
    reconstruction: str = ""

    @classmethod
    def of(cls, scan: Scan) -> "ScanSummary":
        identity, reconstruction = scan.identity, scan.series.reconstruction if scan.series else ""
        return cls(thumbnail_of(scan.ct), identity.place_mm, scan.identifiers, identity.sha256, reconstruction)

    @classmethod
    def of_voxels(cls, ct: Volume) -> "ScanSummary":
        """A summary without headers or a hash, which is quick, and enough for `require_one_scan`."""
        return cls(thumbnail_of(ct), place_of(ct.grid))


Phases = dict[str, ScanSummary]
"""By label, in breathing order."""


def check_phases(phases: Phases) -> tuple[Caution, ...]:
    """Refuses scans that are not the phases of one breath. Returns the warnings for their IGTV."""
    require_one_scan(phases)
    thumbnails = [phase.thumbnail for phase in phases.values()]
    if len({phase.sha256 for phase in phases.values()}) == 1:
        raise InputError(f"All the phases are copies of one image, so they show no breathing. {ONE_4D_CT}")
    warnings = copy_warnings({label: phase.sha256 for label, phase in phases.items()})
    if not is_still(thumbnails):
        return warnings
    # A part of a chest may stand still, but a whole one cannot.
    if (Region.of(thumbnails[0].grid).size_mm >= _WHOLE_CHEST_MM).all():
        raise InputError(f"Nothing moves between these volumes, as with reconstructions of one scan. {ONE_4D_CT}")
    return (*warnings, _STILL)


def require_one_scan(phases: Phases) -> None:
    """Refuses scans of different patients, frames, reconstructions, fields of view or anatomy. Lengths may differ."""
    require_one_frame({f"phase {label}": phase.identifiers for label, phase in phases.items()}, ONE_4D_CT)
    for (first, one), (second, other) in itertools.combinations(phases.items(), 2):
        if one.reconstruction and other.reconstruction not in ("", one.reconstruction):
            raise InputError(
                f"Phase {first} ({one.reconstruction}) and phase {second} ({other.reconstruction}) were not "
                f"reconstructed alike. {ONE_4D_CT}"
            )
        if not same_view(one.place_mm, other.place_mm):
            raise InputError(
                f"Phases {first} and {second} have different fields of view, as separate scans do. {ONE_4D_CT}"
            )
    for (first, one), (second, other) in itertools.pairwise(phases.items()):
        if not same_anatomy(one.thumbnail, other.thumbnail):
            raise InputError(
                f"Phases {first} and {second} do not show the same anatomy, as with scans of different patients. "
                f"{ONE_4D_CT}"
            )


def copy_warnings(sha256s: dict[str, str]) -> tuple[Caution, ...]:
    """Warns of phases that are copies of others, given each phase's hash by its label."""
    firsts: dict[str, str] = {}
    pairs = [(label, firsts.setdefault(sha256, label)) for label, sha256 in sha256s.items()]
    copies = ", ".join(f"{label} is a copy of {first}" for label, first in pairs if label != first)
    text = f"Some phases have the same images, so the IGTV may miss a part of the breath: {copies}."
    return (Caution("same_phase", text),) if copies else ()


def require_contour_on(label: str, part: Volume, mask: Volume) -> None:
    """Refuses a phase that does not cover the contour. `part` is that phase's `needed_part`."""
    if not (part.array.size and mask_within(mask, part.grid).array.any()):
        raise InputError(f"Phase {label} does not cover the contour's place. {ONE_4D_CT}")


def require_planning_scan(label: str, scan: ScanSummary, phases: Phases, no_projection: str = "") -> None:
    """Refuses a scan whose coordinates are not the phases'. The images must bear out the headers, as patients move.

    `no_projection` is what `why_no_projection` says of an average or a MIP.
    """
    if no_projection:
        raise InputError(f"The scan that is called the {label} cannot be used, as {no_projection}. Choose another.")
    inputs = {f"phase {each}": phase.identifiers for each, phase in phases.items()}
    require_one_frame(inputs | {f"the planning scan ({label})": scan.identifiers}, _TAKEN_WITH_THEM)
    if not lies_on(scan.thumbnail, [phase.thumbnail for phase in phases.values()]):
        raise InputError(
            f"The planning scan ({label}) does not show the phases' anatomy in the same place. {_TAKEN_WITH_THEM}"
        )


def why_no_projection(kind: str, scan: ScanSummary, phases: Phases, is_whole_breath: bool) -> str:
    """Why a scan that is called the "average" or the "MIP" is not that of these phases; empty if it is."""
    thumbnails, project = [phase.thumbnail for phase in phases.values()], np.max if kind.lower() == "mip" else np.mean
    if any(scan.identifiers.same_frame(phase.identifiers) is False for phase in phases.values()):
        return "it is of another patient or frame of reference"
    if not lies_on(scan.thumbnail, thumbnails):
        return "it shows other anatomy, or another place"
    if is_whole_breath and not is_projection(scan.thumbnail, thumbnails, project):
        return f"its images are not the {kind} of the phases"
    return ""


def passed_over(kind: str, reason: str) -> Caution:
    return Caution("other_scans", f"The scan that is called the {kind} was left out, as {reason}.")


def covers(grid: Grid, masks: Sequence[Volume]) -> bool:
    """Whether all of the masks would fit on a scan with this grid."""
    joined = union(masks, grid)
    return bool(mask_within(joined, grid).array.sum() == joined.array.sum())


def require_covered(label: str, grid: Grid, masks: Sequence[Volume]) -> None:
    if not covers(grid, masks):
        raise InputError(f"The planning scan ({label}) does not cover the IGTV. Choose a scan that does.")
