"""What the user should know about a scan or a candidate before trusting the result."""

from collections.abc import Iterator, Sequence

from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

_COARSEST_MM = 5.0


def scan_cautions(ct: Volume, chest: Chest | None) -> Iterator[Caution]:
    coarsest_mm = ct.grid.spacing_mm.max()
    if coarsest_mm > _COARSEST_MM + 0.05:
        yield Caution(
            "thick_slices", f"The slices are {coarsest_mm:.1f} mm apart. Above {_COARSEST_MM:.0f} mm, expect misses."
        )
    if chest is None:
        yield Caution("no_chest", "The scan does not show a whole chest with lungs, so left and right are unknown.")
    elif chest.lungs_are_cut_off:
        yield Caution("lungs_cut_off", "The lungs continue beyond the scan's first or last slice.")


def candidate_cautions(candidates: Sequence[Candidate], ct: Volume, chest: Chest | None) -> Iterator[Caution]:
    for candidate in candidates:
        mask = candidate.mask
        box = ct.grid.box_around(mask.oriented_like(ct.grid).grid)
        if any(part.start == 0 or part.stop == size for part, size in zip(box, ct.grid.shape, strict=True)):
            text = "{subject} reaches the edge of the scan, so its volume may be too small."
            yield Caution("at_scan_edge", text, candidate.name)
        if chest and resample(chest.body, mask.grid, "nearest", outside=None).array[mask.array].mean() < 0.25:
            yield Caution("outside_body", "{subject} lies outside the body.", candidate.name)
