import numpy as np
import pytest
import slicer
import vtk
from driving import nodes
from shapes import save
from standin.scripted_model import GRID, LARGE, SMALL, ball, small_chest

from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.slow


def whole(mask):
    return resample(mask, GRID, "nearest").array


def dice(one, other):
    return f"{2 * (one & other).sum() / (one.sum() + other.sum()):.3f}"


def scores(user):
    return {label: (raw, reviewed) for label, raw, reviewed in user.rows("metrics")}


FOUND = small_chest().array > 200
FOUND_LARGE = FOUND & whole(ball(LARGE, 20))


def test_raw_output_and_reviewed_result_are_scored_apart(reviewer, ct_node):
    one, other = ball(LARGE, 9), ball(SMALL, 7)
    nodes.add_reference(ct_node, GRID, {"GTV-1": one, "gtv-2": other, "Lung": ball((0, 0, 0), 30)})
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    assert not reviewer.rows("metrics")
    reviewer.tick_reference("GTV-1")
    assert scores(reviewer)["Dice"] == (dice(FOUND, whole(one)), "–")
    reviewer.click("accept")
    assert scores(reviewer)["Dice"] == (dice(FOUND, whole(one)), dice(FOUND_LARGE, whole(one)))
    assert reviewer.score(1, "Dice") == 0

    reviewer.tick_reference("gtv-2")
    both = whole(one) | whole(other)
    assert scores(reviewer)["Dice"] == (dice(FOUND, both), dice(FOUND_LARGE, both))
    assert reviewer.score(1, "Dice") == pytest.approx(float(dice(FOUND & ~FOUND_LARGE, whole(other))), abs=0.006)

    reviewer.click("allMetrics")
    table = slicer.util.getNode("CT comparison")
    in_scene = [[table.GetCellText(row, column) for column in range(3)] for row in range(table.GetNumberOfRows())]
    assert in_scene == reviewer.rows("metrics")
    assert len(in_scene) == 14


def test_old_scores_are_withdrawn_at_once_and_follow_an_edit_of_the_reference(reviewer, ct_node):
    reference = nodes.add_reference(ct_node, GRID, {"GTV-1": ball(LARGE, 9)})
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    reviewer.waits = False
    reviewer.click("accept")
    assert scores(reviewer)["Dice"] == ("…", "…")
    assert slicer.util.getNode("CT comparison").GetNumberOfRows() == 0

    key = nodes.segment_id(reference, "GTV-1")
    slicer.util.updateSegmentBinaryLabelmapFromArray(FOUND_LARGE.astype(np.uint8), reference, key, ct_node)
    reviewer.wait()
    assert scores(reviewer)["Dice"][1] == "1.000"

    slicer.mrmlScene.RemoveNode(reference)
    reviewer.wait()
    assert not reviewer.rows("metrics")
    assert reviewer.score(0, "Dice") is None


def test_a_reference_that_is_only_a_surface_is_scored(reviewer):
    sphere = vtk.vtkSphereSource(center=nodes.ras(LARGE), radius=10.8, phi_resolution=40, theta_resolution=40)
    sphere.Update()
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Surface")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "GTV")
    reviewer.wait()
    reviewer.choose("reference", "Surface")
    assert reviewer.score(0, "Dice") > 0.9
    assert node.GetSegmentation().GetSourceRepresentationName() == "Closed surface"


def test_a_reference_is_a_red_outline_of_the_ticked_segments_until_it_is_dropped(user, ct_node):
    """Before any run."""
    node = nodes.add_reference(ct_node, GRID, {"GTV-1": ball(LARGE, 9), "Lung": ball((0, 0, 0), 30)})
    gtv, lung = node.GetSegmentation().GetSegmentIDs()
    node.GetSegmentation().GetSegment(gtv).SetColor(0, 1, 0)
    display = node.GetDisplayNode()

    def look():
        colour = [0.0] * 3
        display.GetSegmentColor(gtv, colour)
        shown = display.GetSegmentVisibility(gtv), display.GetSegmentVisibility(lung)
        return display.GetVisibility2DFill(), *shown, int(np.argmax(colour))

    user.wait()
    user.choose("reference", "Reference")
    user.tick_reference("GTV-1")
    assert look() == (False, True, False, 0)
    assert scores(user)["Dice"] == ("–", "–")
    user.act(user.logic.draw)
    user.paint(ball(LARGE, 9))
    user.return_to_panel()
    user.click("accept")
    assert scores(user)["Dice"] == ("–", "1.000")
    user.choose("reference", "None")
    assert look() == (True, True, True, 1)


def test_observers_get_a_row_each_a_consensus_and_a_jump_to_where_they_differ(reviewer, tmp_path):
    drawn = [whole(ball(LARGE, radius)) for radius in (9, 10.5, 12)]
    drawn[2][15, 20:44, 40:64] = True
    files = [
        save(Volume(mask.astype(np.uint8), GRID), tmp_path / f"doctor{n}.nii.gz") for n, mask in enumerate(drawn, 1)
    ]
    reviewer.click("accept")
    reviewer.click("reject")
    reviewer.click("compareWithFile", files)
    assert reviewer.step == "compare"
    rows = reviewer.rows("observers")
    assert [(row[0], row[4]) for row in rows] == [(f"doctor{n}", dice(FOUND_LARGE, drawn[n - 1])) for n in (1, 2, 3)]
    assert reviewer.text("agreement").startswith("3 observers agree with each other")
    assert scores(reviewer)["Dice"][1] == dice(FOUND_LARGE, drawn[1])

    axial = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed")
    for jump in (lambda: reviewer.click("worstObservers"), lambda: reviewer.click_in_table("observers", 2)):
        reviewer.look_at(nodes.ras(SMALL))
        jump()
        assert axial.GetSliceToRAS().GetElement(2, 3) == pytest.approx(GRID.to_lps((15, 0, 0))[2])

    reviewer.choose("consensus", "STAPLE")
    reviewer.click("export", tmp_path)
    assert "STAPLE" in next(tmp_path.glob("*/report.html")).read_text("utf-8")
    reviewer.choose("grouping", "Separate lesions")
    assert scores(reviewer)["Dice"][1] == dice(FOUND_LARGE, drawn[2])
    assert not reviewer.can_use("consensus")
