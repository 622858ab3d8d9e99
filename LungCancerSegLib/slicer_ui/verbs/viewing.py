"""Changing what the views show."""

from collections.abc import Sequence

from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.reviewing import review_actions
from LungCancerSegLib.slicer_ui.verbs.core import LogicCore


class ViewingVerbs(LogicCore):
    def look_at(self, point_lps_mm: Sequence[float] | None, keys: Sequence[str] = (), image_key: str = "") -> bool:
        """On the shown image, or on another of its 4D-CT."""
        self._scene.show_image(image_key)
        return self._scene.change(lambda opened: review_actions.look_at(opened, point_lps_mm, keys))

    def set_window(self, width_and_level_hu: tuple[float, float]) -> bool:
        return self._scene.change(lambda opened: views.set_window(opened.ct_node, width_and_level_hu))

    def set_outlined(self, outlined: bool) -> bool:
        return self._scene.change(lambda opened: views.set_outlined(opened.segmentation_node, outlined))

    def set_in_3d(self, shown: bool) -> bool:
        return self._scene.change(lambda opened: views.set_in_3d(opened.segmentation_node, shown))
