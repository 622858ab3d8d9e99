"""What a contour's earlier prompts demand. Each is placed and written once, and not again for every later prompt."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from LungCancerSegLib.imaging.boxes import box_of_voxels, shape_of, starts
from LungCancerSegLib.imaging.grid import Box, Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.correction.demands import FREE, Cut, Demand, DrawnPlane, Enclosure, Points
from LungCancerSegLib.pipeline.correction.layers import Layer, latest
from LungCancerSegLib.pipeline.correction.limiting import freed_by
from LungCancerSegLib.pipeline.correction.placing import placed
from LungCancerSegLib.pipeline.correction.splitting import with_kept_side
from LungCancerSegLib.pipeline.prompts import Bounds, Prompt, in_force

_RECENT_POINTS, _RECENT_PLANES = 32, 12
"""How many clicks and strokes, and how many drawn slices, the network is shown."""
_RECENT_CUTS = 3
"""The kept side of this many splits is looked up afresh for each prompt. That of older ones is settled."""


class PromptHistory:
    """The prompts of one contour on one grid. A prompt's turn is its place among them, from 1."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._prompts: list[Prompt] = []
        self._marks, self._limits, self._boxes, self._old_cuts = (Layer(grid) for _ in range(4))
        self._points: deque[Points] = deque(maxlen=_RECENT_POINTS)
        self._planes: deque[DrawnPlane] = deque(maxlen=_RECENT_PLANES)
        self._boxes_in_force: dict[int, tuple[Bounds, Enclosure]] = {}
        self._cuts: list[tuple[int, Cut]] = []
        self._settled_cuts = 0

    def leads_to(self, prompts: Sequence[Prompt], grid: Grid) -> bool:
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

    def demanded(self, box: Box, mask: Volume, newest: Prompt, included: np.ndarray | None = None) -> np.ndarray:
        """INSIDE, FREE or OUTSIDE (int8) for each voxel of the box, before the `newest` prompt acts on the mask.

        What a PET limit removed comes back only round the voxels [point, axis] that the newest prompt has `included`.
        """
        limits, boxes = self._limits.over(box), self._boxes_beside(newest)
        if limits is not None and included is not None:
            limits = np.where(freed_by(included - starts(box), limits != FREE, self._grid.spacing_mm), FREE, limits)
        turns = latest(self._marks.over(box), limits, boxes.over(box), self._cuts_over(box, mask, boxes))
        return np.zeros(shape_of(box), np.int8) if turns is None else np.sign(turns).astype(np.int8)

    def _add(self, turn: int, prompt: Prompt, demand: Demand) -> None:
        if isinstance(demand, Points):
            self._marks.add(turn, demand)
            self._points.append(demand)
        elif isinstance(demand, DrawnPlane):
            self._marks.add(turn, demand, (demand.offset, *demand.slopes.tolist()))
            self._planes.append(demand)
        elif isinstance(demand, Cut):
            self._cuts.append((turn, demand))
        elif isinstance(prompt, Bounds) and isinstance(demand, Enclosure):
            self._boxes = self._boxes_beside(prompt)
            self._boxes.add(turn, demand)
            self._boxes_in_force = self._not_replaced_by(prompt) | {turn: (prompt, demand)}
        else:
            self._limits.add(turn, demand)

    def _not_replaced_by(self, new: Bounds) -> dict[int, tuple[Bounds, Enclosure]]:
        return {turn: box for turn, box in self._boxes_in_force.items() if len(in_force([box[0], new])) == 2}

    def _boxes_beside(self, new: Prompt) -> Layer:
        """The boxes that stay in force after a new prompt."""
        if not isinstance(new, Bounds) or len(kept := self._not_replaced_by(new)) == len(self._boxes_in_force):
            return self._boxes
        layer = Layer(self._grid)
        for turn, (_, enclosure) in kept.items():
            layer.add(turn, enclosure)
        return layer

    def _cuts_over(self, box: Box, mask: Volume, boxes: Layer) -> np.ndarray | None:
        """A split keeps the contour on its side as long as some of the kept part remains."""
        if not self._cuts or not mask.array.any():
            self._old_cuts, self._settled_cuts = Layer(self._grid), 0
            return None
        own = self._grid.box_around(mask.grid)
        if (settled := self._old_cuts.over(own)) is not None and settled[mask.array].all():
            self._old_cuts, self._settled_cuts = Layer(self._grid), 0
        others = latest(self._marks.over(own), self._limits.over(own), boxes.over(own))
        turns = np.zeros(shape_of(box), np.int32)
        for index in range(self._settled_cuts, len(self._cuts)):
            turn, cut = self._cuts[index]
            cut = with_kept_side(cut, mask, None if others is None else others > turn, self._grid)
            if index < len(self._cuts) - _RECENT_CUTS:
                self._old_cuts.add(turn, cut)
                self._settled_cuts += 1
            else:
                cut.write(turns, box, turn)
        return latest(self._old_cuts.over(box), turns)
