"""What the masks alone say about a tumour's breathing, and about its change between two scans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from LungCancerSegLib.analysis.measurements import axial_diameter_mm, centroid_lps_mm, volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.volume import Volume

ScanOrder = Literal["earlier", "later"]

SCAN_ORDERS: dict[ScanOrder | None, str] = {
    "earlier": "Carried from an earlier scan.",
    "later": "Carried back from a later scan. The change is from this scan to that one.",
    None: "Carried from another scan. No date tells which is earlier, so the change is from that scan to this one.",
}

_ODD_VOLUME_SHARE = 0.15
_FEWEST_FOR_A_PATH = 6
_ODD_POSITION_MM, _ODD_POSITION_SHARE = 2.5, 0.25


@dataclass(frozen=True)
class PhaseFigures:
    """The tumour on one phase. An empty mask has no centre. `flags` warn where it differs from the others."""

    label: str
    volume_cm3: float
    centre_lps_mm: tuple[float, ...] | None
    flags: tuple[Caution, ...] = ()


@dataclass(frozen=True)
class Motion:
    """The tumour's path. `travel_mm` is its centre's range along x, y and z, and the longest is between two phases."""

    phases: tuple[PhaseFigures, ...]
    travel_mm: tuple[float, ...]
    longest_travel_mm: float


@dataclass(frozen=True)
class SizeChange:
    """A tumour's size (before, after). Diameters are the longest in any axial slice, and 0 for an empty mask."""

    volumes_cm3: tuple[float, float]
    diameters_mm: tuple[float, float]

    @property
    def volume_percent(self) -> float | None:
        return _percent_change(*self.volumes_cm3)

    @property
    def diameter_percent(self) -> float | None:
        return _percent_change(*self.diameters_mm)

    def __str__(self) -> str:
        volume, diameter = (
            "" if percent is None else f" ({round(percent):+d} %)"
            for percent in (self.volume_percent, self.diameter_percent)
        )
        return (
            f"The volume went from {self.volumes_cm3[0]:.2f} to {self.volumes_cm3[1]:.2f} cm³{volume}, and the "
            f"longest axial diameter from {self.diameters_mm[0]:.0f} to {self.diameters_mm[1]:.0f} mm{diameter}."
        )


def describe_motion(masks: Sequence[Volume], labels: Sequence[str]) -> Motion:
    """Measures the tumour's motion from its masks, which are in breathing order."""
    volumes = np.array([volume_cm3(mask) for mask in masks])
    centres = {index: centroid_lps_mm(mask) for index, mask in enumerate(masks) if volumes[index]}
    points = np.array([*centres.values()] or [np.zeros(3)])
    longest_mm = float(np.linalg.norm(points[:, None] - points, axis=2).max())
    strays_mm = _strays_mm(centres, len(masks), max(_ODD_POSITION_MM, _ODD_POSITION_SHARE * longest_mm))
    phases = (
        PhaseFigures(
            label,
            float(volumes[index]),
            tuple(centres[index].tolist()) if index in centres else None,
            tuple(_flags(volumes, index, strays_mm.get(index))),
        )
        for index, label in enumerate(labels)
    )
    return Motion(tuple(phases), tuple(np.ptp(points, axis=0).tolist()), longest_mm)


def size_change(before: Volume, after: Volume) -> SizeChange:
    """The change in a tumour's volume (cm³) and longest axial diameter (mm). `str()` gives it as a sentence.

    Args:
        before: The earlier mask, on its own scan's voxels.
        after: The later mask, on its own scan's voxels.

    Example:
        >>> size_change(gtv.mask, carried.mask).volume_percent
    """
    old, new = (axial_diameter_mm(mask) if mask.array.any() else 0.0 for mask in (before, after))
    return SizeChange((volume_cm3(before), volume_cm3(after)), (old, new))


def scan_order(source_date: str, target_date: str) -> ScanOrder | None:
    """When the scan that a contour is carried from was taken. Each date is YYYYMMDD, or empty."""
    if not (source_date and target_date) or source_date == target_date:
        return None
    return "earlier" if source_date < target_date else "later"


def _flags(volumes: np.ndarray, index: int, stray_mm: float | None) -> Iterator[Caution]:
    if not volumes[index]:
        yield Caution("empty_phase", "There is no contour on this phase.")
        return
    share = volumes[index] / np.median(volumes[volumes > 0]) - 1
    if abs(share) > _ODD_VOLUME_SHARE:
        size = f"{abs(share) * 100:.0f} % {'larger' if share > 0 else 'smaller'}"
        yield Caution("odd_volume", f"The volume is {size} than on most phases. Look for a sorting artefact or a slip.")
    if stray_mm:
        text = f"The centre lies {stray_mm:.0f} mm off the other phases' path. Look for a sorting artefact or a slip."
        yield Caution("odd_position", text)


def _strays_mm(centres: dict[int, np.ndarray], count: int, limit_mm: float) -> dict[int, float]:
    """The centres that lie off the path through their neighbours. The worst is dropped first, as it bends theirs."""
    kept, strays = dict(centres), {}
    while len(kept) >= _FEWEST_FOR_A_PATH:
        distances = {index: _off_path_mm(kept, index, count) for index in kept}
        worst = max(distances, key=distances.__getitem__)
        if distances[worst] <= limit_mm:
            break
        strays[worst] = distances[worst]
        del kept[worst]
    return strays


def _off_path_mm(centres: dict[int, np.ndarray], index: int, count: int) -> float:
    """A centre's distance from the cubic through the two phases before it and the two after."""
    others = sorted((other for other in centres if other != index), key=lambda other: (other - index) % count)
    before, after = others[-2:], others[:2]
    steps = [*(-((index - other) % count) for other in before), *((other - index) % count for other in after)]
    expected = np.polyfit(steps, [centres[other] for other in (*before, *after)], 3)[-1]
    return float(np.linalg.norm(centres[index] - expected))


def _percent_change(before: float, after: float) -> float | None:
    return 100 * (after / before - 1) if before else None
