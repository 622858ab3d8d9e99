import numpy as np
import pydicom
import pytest
import slicer
import synthetic_dicom
from driving import nodes
from standin.scripted_model import GRID, LARGE, MISSED, ball, small_chest

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.slow

TRANSFORMS = pytest.mark.parametrize("add_transform", [nodes.add_linear_transform, nodes.add_warp])


def world(ct_node, point_lps):
    point = [0.0] * 3
    ct_node.TransformPointToWorld(nodes.ras(point_lps), point)
    return point


def drawn_overlap(user):
    """The Dice of the lesion and its filled contour, as Slicer draws each in the axial view."""

    def draw():
        return user.application.draw_axial_view()[30:]  # below the caption, which names the window

    node, display = user.opened.segmentation_node, user.opened.ct_node.GetDisplayNode()
    display.SetAutoWindowLevel(False)
    node.SetDisplayVisibility(False)
    display.SetWindowLevel(1, 5000)
    lettering = draw()[..., 0] > 128
    display.SetWindowLevel(1, 200.5)
    plain = draw()
    node.GetDisplayNode().SetVisibility2DFill(True)
    node.GetDisplayNode().SetVisibility2DOutline(False)
    node.SetDisplayVisibility(True)
    lesion, contour = (plain[..., 0] > 128) & ~lettering, (draw() != plain).any(axis=2)
    return 2 * (lesion & contour).sum() / (lesion.sum() + contour.sum())


@TRANSFORMS
def test_contours_overlay_and_export_in_the_cts_own_frame(user, ct_node, tmp_path, add_transform):
    ct_node.SetAndObserveTransformNodeID(add_transform().GetID())
    user.click("run")
    assert drawn_overlap(user) > 0.95
    user.click("accept")
    user.click("pick")
    user.click_in_slice(world(ct_node, MISSED))
    assert user.opened.selected_entries[0].measurements.centre_lps_mm == pytest.approx(MISSED, abs=0.5)

    before = user.rows()
    user.save_and_reopen(tmp_path / "case.mrb")
    assert user.rows() == before

    dicom = synthetic_dicom.write_ct(tmp_path / "dicom", small_chest())
    user.click("rtstruct")
    user.export(dicom, tmp_path)
    lesion = small_chest().array > 200
    lesion[..., :36] = False
    for name in ("accepted.seg.nrrd", "accepted-GTVp.nii.gz", "rtstruct.dcm"):
        (segment,) = read_segments(next(tmp_path.glob(f"*/{name}")), read_ct(dicom))
        assert same_voxels(segment.mask, Volume(lesion, GRID))


@TRANSFORMS
def test_contours_follow_a_transform_that_comes_later(reviewer, ct_node, add_transform):
    reviewer.click("accept")
    ct_node.SetAndObserveTransformNodeID(add_transform().GetID())
    reviewer.wait()
    reviewer.click_row("GTVp")
    assert drawn_overlap(reviewer) > 0.95
    assert reviewer.states()["GTVp"] == "accepted"


@TRANSFORMS
def test_a_reference_is_scored_where_it_is_seen(reviewer, ct_node, add_transform):
    transform = add_transform()
    seen_at = world(ct_node, LARGE)
    drawn_at = nodes.ras(transform.GetTransformFromParent().TransformPoint(seen_at))
    wide = GRID.crop((slice(-10, 34), slice(-30, 94), slice(-30, 102)))
    holder = nodes.add_volume(Volume(np.zeros(wide.shape, np.int16), wide), "Holder")
    nodes.file_under_patient(ct_node, "", holder)
    reference = nodes.add_reference(holder, wide, {"GTV": ball(drawn_at, 10.8, wide)})
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    assert reviewer.score(0, "Dice") < 0.2
    reference.SetAndObserveTransformNodeID(transform.GetID())
    reviewer.wait()
    assert reviewer.score(0, "Dice") > 0.85


def test_contours_that_are_moved_off_the_ct_are_pending_until_that_is_undone(reviewer):
    reviewer.click("accept")
    before = reviewer.rows()
    reviewer.opened.segmentation_node.SetAndObserveTransformNodeID(nodes.add_linear_transform().GetID())
    reviewer.wait()
    assert set(reviewer.states().values()) == {"pending"}
    while reviewer.states().get("GTVp") != "accepted":
        reviewer.click("undo")
    assert reviewer.opened.segmentation_node.GetParentTransformNode() is None
    assert reviewer.rows()[0] == before[0]


def test_a_hardened_ct_is_not_exported_against_its_dicom(user, ct_node, tmp_path):
    dicom = synthetic_dicom.write_ct(tmp_path / "dicom", small_chest())
    ct_node.SetOrigin(np.add(ct_node.GetOrigin(), (3, 0, 0)))
    user.wait()
    user.click("run")
    user.click("accept")
    user.click("rtstruct")
    user.export(dicom, tmp_path)
    assert "No series in that DICOM folder is this CT" in user.text("notice")
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["dicom"]


@pytest.mark.parametrize("drift_mm", [0, 0.5], ids=["missing slices", "and gantry tilt"])
def test_a_ct_under_an_acquisition_transform_is_contoured_at_its_true_positions(user, tmp_path, drift_mm):
    affine = GRID.affine.copy()
    affine[1, 0] = drift_mm
    ct, kept = small_chest(grid=Grid(GRID.shape, affine)), [0, *range(4, 24)]
    slices = synthetic_dicom.ct_slices(ct)
    dicom = synthetic_dicom.save_all([slices[k] for k in kept], tmp_path / "dicom")
    nodes.add_uneven_volume(ct.array[kept], ct.grid.to_lps([(k, 0, 0) for k in kept]))
    if drift_mm:
        user.save_and_reopen(tmp_path / "before.mrb")
    user.choose("ct", "Uneven")
    user.click("run")
    assert user.opened.ct_node.GetName() == "Uneven straightened"
    assert user.opened.listing.listed[0].measurements.centre_lps_mm == pytest.approx(LARGE, abs=0.3)
    assert drawn_overlap(user) > 0.95
    user.click("accept")
    user.save_and_reopen(tmp_path / "case.mrb")
    assert user.states()["GTVp"] == "accepted"
    user.click("rtstruct")
    user.export(dicom, tmp_path)
    assert "Exported" in user.text("notice")
    contours = pydicom.dcmread(next(tmp_path.glob("*/rtstruct.dcm"))).ROIContourSequence[0].ContourSequence
    points = np.concatenate([np.reshape(contour.ContourData, (-1, 3)) for contour in contours])
    assert (points.min(axis=0) + points.max(axis=0)) / 2 == pytest.approx(LARGE, abs=0.8)


def test_a_straightened_copy_serves_only_the_voxels_that_it_was_made_from(user):
    kept = [0, *range(4, 24)]
    nodes.add_uneven_volume(small_chest().array[kept], GRID.to_lps([(k, 0, 0) for k in kept]))
    for lesion, copies in ((LARGE, 1), (LARGE, 1), (MISSED, 2)):
        slicer.util.updateVolumeFromArray(slicer.util.getNode("Uneven"), small_chest([(lesion, 8, 0.9)]).array[kept])
        user.choose("ct", "Uneven")
        user.click("run")
        assert user.opened.listing.listed[0].measurements.centre_lps_mm == pytest.approx(lesion, abs=1)
        assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 2 + copies
