"""The slice views draw the outline that is exported, wherever and however Slicer would draw the labelmap."""

import numpy as np
import pytest
from driving import nodes
from driving.mouse import ViewMouse
from scipy.spatial import KDTree
from standin.scripted_model import GRID, LARGE, ball

from LungCancerSegLib.imaging.polygons import trace
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

pytestmark = pytest.mark.slow


def drawn(user, colour):
    """The pixels (x, y) of that colour in the axial view, on the slice through the large lesion."""
    ViewMouse(user, "Red").look_at(LARGE)
    pixels = user.application.draw_axial_view("Red")[::-1]
    return np.argwhere(np.abs(pixels - np.multiply(colour, 255)).max(axis=-1) < 3)[:, ::-1]


def furthest_from_export(points, mask):
    """In pixels of the view: how far the points lie from the mask's exported outline, or that from them."""
    number = round(mask.grid.to_index(LARGE)[0])
    (outline,) = trace(mask.array[number])
    steps = np.linspace(outline, np.roll(outline, 1, axis=0), 20).reshape(-1, 2)
    plane = next(view for view in SliceView.all() if view.name == "Red").plane
    line = plane.to_pixels(mask.grid.to_lps(np.insert(steps, 0, number, axis=1)) * (-1, -1, 1))
    return max(KDTree(one).query(other)[0].max() for one, other in ((line, points), (points, line)))


def test_the_outline_is_the_exported_one_and_follows_every_change(user):
    user.click("run")
    share_a_layer = user.opened.segmentation_node.GetSegmentation().CollapseBinaryLabelmaps  # as a saved scene does
    for change in (lambda: None, lambda: user.slide(+20), lambda: user.click("accept"), share_a_layer):
        user.logic.select([user.opened.listing.rows[0].key])
        change()
        user.logic._flash.hide()
        entry = user.opened.listing.rows[0]
        assert furthest_from_export(drawn(user, entry.as_segment().colour), entry.mask) < 1.5
    user.opened.segmentation_node.GetDisplayNode().SetSegmentVisibility(entry.key, False)
    assert not len(drawn(user, entry.as_segment().colour))


def test_a_reference_is_smooth_too_and_another_module_gets_slicers_own_outline(user, ct_node):
    mask = ball(LARGE, 17)
    nodes.add_reference(ct_node, GRID, {"GTV-1": mask})
    user.click("run")
    user.choose("reference", "Reference")
    assert furthest_from_export(drawn(user, (1, 0.15, 0.15)), mask) < 1.5
    user.go_to("Data")
    assert furthest_from_export(drawn(user, (1, 0.15, 0.15)), mask) > 2
