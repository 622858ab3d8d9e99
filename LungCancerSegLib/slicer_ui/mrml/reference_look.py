"""Drawing a reference so that it hides no contour, and giving it its own look back afterwards."""

import json
from collections.abc import Sequence

import slicer

from LungCancerSegLib.imaging.segment import Colour
from LungCancerSegLib.slicer_ui.mrml import mrml_keys
from LungCancerSegLib.slicer_ui.mrml.scene import Node

COLOUR = (1.0, 0.15, 0.15)

# None is green, which is for accepted contours.
_COLOURS = (COLOUR, (1.0, 0.6, 0.1), (1.0, 0.3, 0.9), (0.3, 0.85, 1.0), (0.25, 0.35, 1.0), (0.7, 0.5, 1.0))
_OUTLINE = {"Visibility2DFill": False, "Visibility2DOutline": True, "SliceIntersectionThickness": 2, "Opacity3D": 0.3}


def colour_of(segment_id: str, shown_ids: Sequence[str]) -> Colour:
    """The first is red, and the others differ, so that observers can be told apart."""
    return _COLOURS[shown_ids.index(segment_id) % len(_COLOURS)] if segment_id in shown_ids else COLOUR


def outline(segmentation: Node, segment_ids: Sequence[str]) -> None:
    """Only these segments are shown. Their own colours are not changed, so a saved copy keeps them."""
    segmentation.CreateDefaultDisplayNodes()
    display, all_ids = segmentation.GetDisplayNode(), segmentation.GetSegmentation().GetSegmentIDs()
    with slicer.util.NodeModify(display):
        if not display.GetAttribute(mrml_keys.OWN_LOOK):
            settings = {name: getattr(display, f"Get{name}")() for name in _OUTLINE}
            hidden = [key for key in all_ids if not display.GetSegmentVisibility(key)]
            display.SetAttribute(mrml_keys.OWN_LOOK, json.dumps([settings, hidden]))
        for name, value in _OUTLINE.items():
            getattr(display, f"Set{name}")(value)
        for key in all_ids:
            display.SetSegmentVisibility(key, key in segment_ids)
            display.SetSegmentOverrideColor(key, *colour_of(key, segment_ids))


def restore(segmentation: Node) -> None:
    display = segmentation.GetDisplayNode()
    if not (display and display.GetAttribute(mrml_keys.OWN_LOOK)):
        return
    settings, hidden = json.loads(display.GetAttribute(mrml_keys.OWN_LOOK))
    with slicer.util.NodeModify(display):
        display.RemoveAttribute(mrml_keys.OWN_LOOK)
        for name in _OUTLINE:
            getattr(display, f"Set{name}")(settings[name])
        for key in segmentation.GetSegmentation().GetSegmentIDs():
            display.SetSegmentVisibility(key, key not in hidden)
            display.UnsetSegmentOverrideColor(key)
