"""What a contour's earlier prompts require. Each is placed and written once, and not again for every later prompt."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Sequence

import numpy as np

from LungCancerSegLib.imaging.boxes import box_of_voxels, holds, relative, shape_of, starts, stops, widened
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.canvas import with_kept_side
from LungCancerSegLib.pipeline.correction.constraints import FREE, Constraint, Cut, DrawnPlane, Enclosure, Points
from LungCancerSegLib.pipeline.correction.limiting import freed_by
from LungCancerSegLib.pipeline.correction.placing import placed
from LungCancerSegLib.pipeline.prompts import Bounds, Prompt, in_force

_RECENT_POINTS, _RECENT_PLANES = 32, 12
"""How many clicks and strokes, and how many drawn slices, the network is shown."""
_RECENT_CUTS = 3
"""The kept side of this many splits is looked up afresh for each prompt. That of older ones is settled."""


_SPARE_MM = 15.0
"""The array is this much larger than was asked for, so that the next prompt seldom needs a new one."""


class ConstraintLayer:
    """Constraints of one kind in one array, so that reading them costs the same however many there are.

    A voxel holds the order of the last one that reached it, negated if it is to be outside.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._constraints: dict[Hashable, tuple[int, Constraint]] = {}
        self._unwritten: dict[Hashable, tuple[int, Constraint]] = {}
        self._written: tuple[Box, np.ndarray] | None = None

    def add(self, order: int, constraint: Constraint, place: Hashable = None) -> None:
        """Adds a constraint. Those with the same `place` cover the same voxels, so only the last is kept."""
        key = order if place is None else place
        for constraints in (self._constraints, self._unwritten):
            constraints.pop(key, None)
            constraints[key] = (order, constraint)

    def over(self, box: Box) -> np.ndarray | None:
        """The signed orders (int32) in that box of the grid, not to be changed. None if the layer is empty."""
        if not self._constraints:
            return None
        if self._written is None or not holds(self._written[0], np.array([starts(box), stops(box) - 1])).all():
            roomy = self._grid.clip(widened(box, _SPARE_MM / self._grid.spacing_mm))
            self._written, self._unwritten = (roomy, np.zeros(shape_of(roomy), np.int32)), dict(self._constraints)
        roomy, orders = self._written
        for order, constraint in self._unwritten.values():
            constraint.write(orders, roomy, order)
        self._unwritten.clear()
        return orders[relative(box, roomy)]


def latest(*layers: np.ndarray | None) -> np.ndarray | None:
    """The signed order of the last constraint on each voxel, in any of the layers."""
    merged = None
    for orders in layers:
        if orders is not None:
            merged = orders if merged is None else np.where(np.abs(orders) > np.abs(merged), orders, merged)
    return merged


class PromptHistory:
    """The prompts of one contour on one grid. A prompt's order is its place among them, from 1."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._prompts: list[Prompt] = []
        self._marks, self._limits, self._boxes, self._old_cuts = (ConstraintLayer(grid) for _ in range(4))
        self._points: deque[Points] = deque(maxlen=_RECENT_POINTS)
        self._planes: deque[DrawnPlane] = deque(maxlen=_RECENT_PLANES)
        self._boxes_in_force: dict[int, tuple[Bounds, Enclosure]] = {}
        self._cuts: list[tuple[int, Cut]] = []
        self._settled_cuts = 0

    def is_prefix_of(self, prompts: Sequence[Prompt], grid: Grid) -> bool:
        """Whether those prompts begin with these, on the same grid."""
        if grid.shape != self._grid.shape or not np.array_equal(grid.affine, self._grid.affine):
            return False
        try:
            return list(prompts)[: len(self._prompts)] == self._prompts
        except ValueError:  # Points that were given as arrays cannot be compared so.
            return False

    def catch_up(self, prompts: Sequence[Prompt]) -> None:
        """Takes in those of the prompts that follow its own."""
        for prompt in prompts[len(self._prompts) :]:
            self._add(len(self._prompts) + 1, prompt, placed(prompt, self._grid))
            self._prompts.append(prompt)

    @property
    def recent_marks(self) -> list[Points | DrawnPlane]:
        return [*self._points, *self._planes]

    def boxes_hold(self, voxels: np.ndarray) -> bool:
        """Whether all the voxels [point, axis] lie in every box that is in force."""
        box = box_of_voxels(voxels)
        outside = self._boxes.over(box)
        return outside is None or not outside[*(voxels - starts(box)).T].any()

    def required(self, box: Box, mask: Volume, newest: Prompt, included: np.ndarray | None = None) -> np.ndarray:
        """INSIDE, FREE or OUTSIDE (int8) for each voxel of the box, before the `newest` prompt acts on the mask.

        What a PET limit removed comes back only round the voxels [point, axis] that the newest prompt has `included`.
        """
        limits, boxes = self._limits.over(box), self._boxes_beside(newest)
        if limits is not None and included is not None:
            limits = np.where(freed_by(included - starts(box), limits != FREE, self._grid.spacing_mm), FREE, limits)
        orders = latest(self._marks.over(box), limits, boxes.over(box), self._cuts_over(box, mask, boxes))
        return np.zeros(shape_of(box), np.int8) if orders is None else np.sign(orders).astype(np.int8)

    def _add(self, order: int, prompt: Prompt, constraint: Constraint) -> None:
        if isinstance(constraint, Points):
            self._marks.add(order, constraint)
            self._points.append(constraint)
        elif isinstance(constraint, DrawnPlane):
            self._marks.add(order, constraint, (constraint.offset, *constraint.slopes.tolist()))
            self._planes.append(constraint)
        elif isinstance(constraint, Cut):
            self._cuts.append((order, constraint))
        elif isinstance(prompt, Bounds) and isinstance(constraint, Enclosure):
            self._boxes = self._boxes_beside(prompt)
            self._boxes.add(order, constraint)
            self._boxes_in_force = self._not_replaced_by(prompt) | {order: (prompt, constraint)}
        else:
            self._limits.add(order, constraint)

    def _not_replaced_by(self, new: Bounds) -> dict[int, tuple[Bounds, Enclosure]]:
        return {order: box for order, box in self._boxes_in_force.items() if len(in_force([box[0], new])) == 2}

    def _boxes_beside(self, new: Prompt) -> ConstraintLayer:
        """The boxes that stay in force after a new prompt."""
        if not isinstance(new, Bounds) or len(kept := self._not_replaced_by(new)) == len(self._boxes_in_force):
            return self._boxes
        layer = ConstraintLayer(self._grid)
        for order, (_, enclosure) in kept.items():
            layer.add(order, enclosure)
        return layer

    def _cuts_over(self, box: Box, mask: Volume, boxes: ConstraintLayer) -> np.ndarray | None:
        """The splits' signed orders. Each keeps the contour on its side while some of the kept part remains."""
        if not self._cuts or not mask.array.any():
            self._old_cuts, self._settled_cuts = ConstraintLayer(self._grid), 0
            return None
        own = self._grid.box_around(mask.grid)
        if (settled := self._old_cuts.over(own)) is not None and settled[mask.array].all():
            self._old_cuts, self._settled_cuts = ConstraintLayer(self._grid), 0
        others = latest(self._marks.over(own), self._limits.over(own), boxes.over(own))
        orders = np.zeros(shape_of(box), np.int32)
        for index in range(self._settled_cuts, len(self._cuts)):
            order, cut = self._cuts[index]
            cut = with_kept_side(cut, mask, None if others is None else others > order, self._grid)
            if index < len(self._cuts) - _RECENT_CUTS:
                self._old_cuts.add(order, cut)
                self._settled_cuts += 1
            else:
                cut.write(orders, box, order)
        return latest(self._old_cuts.over(box), orders)
