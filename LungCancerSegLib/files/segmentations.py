"""Reading contours from any kind of file, and choosing among them by name."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.labelmaps import empty_mask, labelmap_segments
from LungCancerSegLib.files.volumes import is_volume_file, read_volume_file, require_existing
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume


def read_segments(
    path: Path, ct: Scan | None = None, warn: Callable[[Caution], None] = lambda _: None
) -> list[Segment]:
    """From a label volume, a .seg.nrrd, an RTSTRUCT (which needs `ct`) or a DICOM SEG.

    Masks are boolean and cropped. No two segments share a name.
    """
    require_existing(path)
    if is_volume_file(path):
        file = read_volume_file(path)
        for warning in file.warnings:
            warn(warning)
        return named_apart(labelmap_segments(file))
    from LungCancerSegLib.files.dicom.contours import read_contour_file

    return named_apart(read_contour_file(path, ct.ct.grid if ct else None, ct.series if ct else None, warn))


def select_segments(segments: Sequence[Segment], names: Sequence[str]) -> list[Segment]:
    """Those with exactly these names, or all if no name is given."""
    by_name = {segment.name: segment for segment in segments}
    for name in names:
        if name not in by_name:
            raise InputError(f"No segment is named '{name}'. The names are: {_listing(segments) or 'none'}.")
    return [by_name[name] for name in dict.fromkeys(names)] if names else list(segments)


def reference_mask(segments: Sequence[Segment], names: Sequence[str] = (), option: str = "--segment") -> Volume:
    """The named segments together. Without names, the only one that holds anything; an empty mask if none does."""
    chosen = select_segments(segments, names)
    if not names and sum(bool(segment.mask.array.any()) for segment in chosen) > 1:
        raise InputError(f"There are several segments: {_listing(segments)}. Choose with {option} NAME.")
    return joined_mask(chosen)


def joined_mask(segments: Sequence[Segment]) -> Volume:
    """All the segments as one mask, on their own lattice."""
    masks = [segment.mask for segment in segments if segment.mask.array.any()]
    if not masks:
        return empty_mask(Grid.axial((1, 1, 1), (1, 1, 1)))
    return union(masks, masks[0].grid)


def _listing(segments: Sequence[Segment]) -> str:
    return ", ".join(f"'{segment.name}'" for segment in segments)


def named_apart(segments: list[Segment]) -> list[Segment]:
    """Segments that share a name get ' #1', ' #2' and so on after it."""
    totals, seen = Counter(segment.name for segment in segments), Counter[str]()
    renamed = []
    for segment in segments:
        seen[segment.name] += 1
        shared = totals[segment.name] > 1
        renamed.append(replace(segment, name=f"{segment.name} #{seen[segment.name]}") if shared else segment)
    return renamed
