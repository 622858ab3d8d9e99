"""How the corrector is shown a contour and the prompts, in inference and in training.

All is in the voxels of its window. Distances are in columns, so that the network sees every zoom alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCancerSegLib.networks.manifest import GuidanceName

_FAR_SQUARED = 1e6
_SPOT, _HALO, _FIELD = 2.0, 7.0, 20.0
"""The radii at which a mark has faded to a quarter."""
_PLANE_FIELD = 10.0


@dataclass(frozen=True)
class PointMarks:
    """A click or a stroke, as fractional indices [point, axis]."""

    voxels: np.ndarray
    include: bool


@dataclass(frozen=True)
class PlaneMark:
    """A drawn slice: each voxel's `distance` from it, and 1 or -1 for in or out. Both broadcast to the window."""

    distance: np.ndarray
    side: np.ndarray


Mark = PointMarks | PlaneMark


@dataclass(frozen=True)
class Guidance:
    """The boolean `contour` and `in_scan`, and the prompts as `marks`, of which the last is the one to act on."""

    contour: np.ndarray
    in_scan: np.ndarray
    spacing_mm: np.ndarray
    marks: Sequence[Mark]

    @property
    def voxel_cm3(self) -> float:
        return float(self.spacing_mm.prod()) / 1000

    def squared_distance(self, mark: Mark) -> np.ndarray:
        """Each voxel's squared distance from the mark, in columns."""
        shape = self.contour.shape
        if isinstance(mark, PlaneMark):
            return np.broadcast_to(np.square(mark.distance, dtype=np.float32), shape)
        nearest = np.full(shape, _FAR_SQUARED, np.float32)
        for voxel in mark.voxels:
            z, y, x = (
                np.square((np.arange(size) - at) * step, dtype=np.float32)
                for size, at, step in zip(shape, voxel, self.spacing_mm / self.spacing_mm[2], strict=True)
            )
            np.minimum(nearest, z[:, None, None] + (y[:, None] + x), out=nearest)
        return nearest

    def channels(self) -> dict[GuidanceName, np.ndarray | float]:
        """The guidance channels by name. Each broadcasts to the window."""
        contour = 2 * self.contour.astype(np.float32) - 1
        newest = self.marks[-1]
        return {
            "contour": contour,
            "in_scan": self.in_scan,
            "zoom": float(np.log(self.spacing_mm[2])),
            **self._earlier_points(),
            **self._planes(),
            **(self._newest_points(newest) if isinstance(newest, PointMarks) else _newest_plane(newest, contour)),
        }

    def nearness(self) -> np.ndarray:
        """A weight that is 1 at the newest mark, and fades over the distance within which that is likely to act."""
        newest = self.marks[-1]
        squared = self.squared_distance(newest)
        to_contour = self._way_to_contour(newest, squared) if isinstance(newest, PointMarks) else None
        return _fading(squared, _FIELD if to_contour is None else _FIELD / 2 + 2.5 * to_contour)

    def _way_to_contour(self, mark: PointMarks, squared_distance: np.ndarray) -> float | None:
        """The distance to the nearest voxel that is on the mark's side already, if there is one."""
        nearest = np.where(self.contour == mark.include, squared_distance, np.float32(_FAR_SQUARED)).min()
        return float(np.sqrt(nearest)) if nearest < _FAR_SQUARED else None

    def _earlier_points(self) -> dict[GuidanceName, np.ndarray | float]:
        points = [mark for mark in self.marks[:-1] if isinstance(mark, PointMarks)]
        included, excluded = (
            self.squared_distance(PointMarks(np.concatenate(voxels), include)) if voxels else np.array(_FAR_SQUARED)
            for include in (True, False)
            for voxels in [[mark.voxels for mark in points if mark.include == include]]
        )
        return {
            "earlier_spots": 3 * (_fading(included, _SPOT) - _fading(excluded, _SPOT)),
            "included_halo": 2 * _fading(included, _HALO),
            "excluded_halo": 2 * _fading(excluded, _HALO),
        }

    def _planes(self) -> dict[GuidanceName, np.ndarray | float]:
        thin = wide = np.zeros((), np.float32)
        for mark in self.marks:
            if isinstance(mark, PlaneMark):
                thin = thin + mark.side * np.maximum(1 - np.abs(mark.distance) / _SPOT, 0)
                wide = wide + mark.side * _fading(mark.distance**2, _PLANE_FIELD)
        return {"drawn": 2 * thin.clip(-1, 1), "drawn_halo": wide.clip(-1, 1)}

    def _newest_points(self, mark: PointMarks) -> dict[GuidanceName, np.ndarray | float]:
        """The newest click's channels. People click the middle of an error, so its depth tells the error's size."""
        squared, sign = self.squared_distance(mark), 1.0 if mark.include else -1.0
        to_contour = self._way_to_contour(mark, squared)
        radius = _SPOT if to_contour is None else 1 + 1.5 * to_contour
        return {
            "direction": sign,
            "newest_spot": 3 * sign * _fading(squared, _SPOT),
            "newest_extent": 3 * sign * _fading(squared, radius),
            "newest_field": 2 * _fading(squared, _FIELD),
        }


def _newest_plane(mark: PlaneMark, contour: np.ndarray) -> dict[GuidanceName, np.ndarray | float]:
    squared, disagreement = mark.distance**2, (mark.side - contour) / 2
    return {
        "direction": 0.0,
        "newest_spot": 3 * disagreement * _fading(squared, _SPOT),
        "newest_extent": 2 * disagreement * _fading(squared, _HALO),
        "newest_field": 2 * _fading(squared, _FIELD),
    }


def _fading(squared_distance: np.ndarray, radius: float) -> np.ndarray:
    """A bell that falls from 1. Unlike a Gaussian, it has no denormal tail to slow a CPU."""
    return np.square(radius**2 / (radius**2 + squared_distance.astype(np.float32, copy=False)))
