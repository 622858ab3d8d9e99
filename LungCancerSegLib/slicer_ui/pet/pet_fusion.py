"""Laying a PET over the CT in the slice views. It acts on changes only, so the user's own choice of layers stays."""

from collections.abc import Sequence

import numpy as np
import slicer

from LungCancerSegLib.files.pet_calibration import PetCalibration
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_COLOURS = "vtkMRMLColorTableNodeFileColdToHotRainbow.txt"
"""Slicer's own scales for PET end in white, which cannot be seen on a tumour in the lung window."""
_OPACITY = 0.4
_WINDOW_SUV = 10.0
_CLEAR_BELOW_SUV = 1.5


class PetFusion:
    def __init__(self) -> None:
        self.is_wanted = True
        self._overlaid_id = ""
        self._displaced_ids: set[str] = set()

    def follow(self, opened: OpenReview | None, pets: Sequence[Node], aligned: Node) -> None:
        """`aligned` is the one of the `pets` that goes with the open review's CT, or None."""
        self._displaced_ids &= {pet.GetID() for pet in pets}
        shown = views.shown_ct()
        if opened and shown in pets and shown.GetID() not in self._displaced_ids and not views.is_shown(opened.ct_node):
            # Slicer shows whatever it has just loaded.
            self._displaced_ids.add(shown.GetID())
            views.show_ct(opened.ct_node)
            if opened.selected_entries:
                views.zoom_to(opened.ct_node, opened.selected_entries[0].mask)
            self._overlay("", [])
        on_ct = [c for c in views.composites() if opened and c.GetBackgroundVolumeID() == opened.ct_node.GetID()]
        wanted_id = aligned.GetID() if aligned and on_ct and self.is_wanted else ""
        if wanted_id != self._overlaid_id:
            self._overlay(wanted_id, on_ct)

    def want(self, shown: bool, pet_node: Node) -> None:
        """Takes effect with the next `follow`."""
        self.is_wanted, self._overlaid_id = shown, "" if shown else pet_node.GetID()

    def _overlay(self, pet_id: str, on_ct: Sequence[Node]) -> None:
        for composite in views.composites():
            if pet_id and composite in on_ct:
                composite.SetForegroundVolumeID(pet_id)
                if not 0 < composite.GetForegroundOpacity() < 1:
                    composite.SetForegroundOpacity(_OPACITY)
            elif composite.GetForegroundVolumeID() == self._overlaid_id:
                composite.SetForegroundVolumeID(None)
        self._overlaid_id = pet_id


def set_suv_window(pet_node: Node, calibration: PetCalibration) -> None:
    """Where uptake is low the PET is clear, and does not dim the CT."""
    per_suv = 1 / float(np.median([slope for slope in calibration.slopes if slope > 0] or [1]))
    if views.users_window(pet_node) is None:
        views.set_window(pet_node, (_WINDOW_SUV * per_suv, _WINDOW_SUV * per_suv / 2))
        display = pet_node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetAndObserveColorNodeID(_COLOURS)
            display.SetThreshold(_CLEAR_BELOW_SUV * per_suv, float(np.finfo(np.float32).max))
            display.SetApplyThreshold(True)
