"""Many demands written into one array, so that reading them costs the same however many there are."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from LungCancerSegLib.imaging.boxes import holds, relative, shape_of, starts, stops, widened
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.pipeline.correction.demands import Demand

_SPARE_MM = 15.0
"""The array is this much larger than was asked for, so that the next prompt seldom needs a new one."""


class Layer:
    """Demands of one kind. A voxel holds the turn of the last one that reached it, negated if it is to be outside."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._demands: dict[Hashable, tuple[int, Demand]] = {}
        self._unwritten: dict[Hashable, tuple[int, Demand]] = {}
        self._written: tuple[Box, np.ndarray] | None = None

    def add(self, turn: int, demand: Demand, place: Hashable = None) -> None:
        """Turns count upwards from 1. Demands with the same `place` cover the same voxels, so only the last is kept."""
        key = turn if place is None else place
        for demands in (self._demands, self._unwritten):
            demands.pop(key, None)
            demands[key] = (turn, demand)

    def over(self, box: Box) -> np.ndarray | None:
        """The signed turns (int32) in that box of the grid, not to be changed. None if the layer has no demands."""
        if not self._demands:
            return None
        if self._written is None or not holds(self._written[0], np.array([starts(box), stops(box) - 1])).all():
            roomy = self._grid.clip(widened(box, _SPARE_MM / self._grid.spacing_mm))
            self._written, self._unwritten = (roomy, np.zeros(shape_of(roomy), np.int32)), dict(self._demands)
        roomy, turns = self._written
        for turn, demand in self._unwritten.values():
            demand.write(turns, roomy, turn)
        self._unwritten.clear()
        return turns[relative(box, roomy)]


def latest(*layers: np.ndarray | None) -> np.ndarray | None:
    """For each voxel, the signed turn of the last demand in any of the layers."""
    merged = None
    for turns in layers:
        if turns is not None:
            merged = turns if merged is None else np.where(np.abs(turns) > np.abs(merged), turns, merged)
    return merged
