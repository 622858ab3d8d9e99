"""Drawing a reference so that it hides no contour, and giving it its own look back afterwards."""

import json
from collections.abc import Collection

import slicer

from LungCancerSegLib.slicer_ui.scene import Node

COLOUR = (1.0, 0.15, 0.15)

_OWN_LOOK = "LungCancerSeg.OwnLook"
_OUTLINE = {"Visibility2DFill": False, "Visibility2DOutline": True, "SliceIntersectionThickness": 2, "Opacity3D": 0.3}


def outline(segmentation: Node, segment_ids: Collection[str]) -> None:
    """Only these segments are shown. Their own colours are not changed, so a saved copy keeps them."""
    segmentation.CreateDefaultDisplayNodes()
    display, all_ids = segmentation.GetDisplayNode(), segmentation.GetSegmentation().GetSegmentIDs()
    with slicer.util.NodeModify(display):
        if not display.GetAttribute(_OWN_LOOK):
            settings = {name: getattr(display, f"Get{name}")() for name in _OUTLINE}
            hidden = [key for key in all_ids if not display.GetSegmentVisibility(key)]
            display.SetAttribute(_OWN_LOOK, json.dumps([settings, hidden]))
        for name, value in _OUTLINE.items():
            getattr(display, f"Set{name}")(value)
        for key in all_ids:
            display.SetSegmentVisibility(key, key in segment_ids)
            display.SetSegmentOverrideColor(key, *COLOUR)


def restore(segmentation: Node) -> None:
    display = segmentation.GetDisplayNode()
    if not (display and display.GetAttribute(_OWN_LOOK)):
        return
    settings, hidden = json.loads(display.GetAttribute(_OWN_LOOK))
    with slicer.util.NodeModify(display):
        display.RemoveAttribute(_OWN_LOOK)
        for name in _OUTLINE:
            getattr(display, f"Set{name}")(settings[name])
        for key in segmentation.GetSegmentation().GetSegmentIDs():
            display.SetSegmentVisibility(key, key not in hidden)
            display.UnsetSegmentOverrideColor(key)
