"""The planning system's contours, in and out."""

import numpy as np
import pydicom
import pytest
import slicer
import synthetic_dicom
from driving import nodes
from scripted_batch import write_patient, write_structure_set
from standin.scripted_model import GRID, LARGE, ball, small_chest

pytestmark = pytest.mark.slow

CT = small_chest([(LARGE, 9, 0.9)])
THEIR_GTV = np.zeros(GRID.shape, bool)
THEIR_GTV[7:12, 30:42, 46:58] = True


@pytest.fixture
def slices(tmp_path):
    return write_patient(tmp_path / "patient", CT)


@pytest.fixture
def planner(user, slices, tmp_path):
    """After a run on a CT from Add Data, which has a structure set beside it."""
    nodes.add_dicom_files(tmp_path / "patient" / "ct")
    user.choose("ct", "Planning CT")
    user.click("run")
    return user


def choices(user, name):
    return [user.widget(name).itemText(index) for index in range(user.widget(name).count)]


def exported_rois(folder):
    return pydicom.dcmread(next(folder.glob("*/rtstruct.dcm"))).StructureSetROISequence


def test_the_structure_set_beside_the_ct_is_offered_scored_taken_up_and_extended(planner, tmp_path):
    planner.choose("reference", "RTSTRUCT Plan: GTV-1, Cord")
    planner.choose("reference", "RTSTRUCT Plan: GTV-1, Cord")
    assert len(choices(planner, "reference")) == 3
    found = CT.array > 200
    assert planner.rows("referenceSegments") == [["Cord"], ["GTV-1"]]
    assert planner.rows("metrics")[0][1] == f"{2 * (found & THEIR_GTV).sum() / (found.sum() + THEIR_GTV.sum()):.3f}"
    planner.click("reject")
    planner.choose("takeUp", "GTV-1")
    planner.click("accept")
    assert (nodes.voxels(planner.opened.segmentation_node, "GTVp", planner.opened.ct_node) == THEIR_GTV).all()
    planner.click("export", tmp_path / "out")
    assert [roi.ROIName for roi in exported_rois(tmp_path / "out")] == ["Cord", "GTV-1", "GTVp"]

    planner.choose("into", "New structure set")
    planner.click("changeFolder", tmp_path / "new")
    planner.click("export")
    assert [roi.ROIName for roi in exported_rois(tmp_path / "new")] == ["GTVp"]


def test_among_several_structure_sets_none_is_chosen_for_the_user(planner, slices, tmp_path):
    planner.go_to("Data")
    write_structure_set(tmp_path / "patient" / "RS2.dcm", slices, GRID, ["Heart"], "Second")
    planner.return_to_panel()
    assert planner.widget("into").currentText.startswith("New structure set")
    planner.choose("into", "Add to RTSTRUCT Second: Heart")
    planner.click("accept")
    planner.click("export", tmp_path / "out")
    assert [roi.ROIName for roi in exported_rois(tmp_path / "out")] == ["Heart", "GTVp"]


def test_only_this_scans_structure_sets_in_the_database_are_offered(user, application, tmp_path):
    slices, other_scan = (synthetic_dicom.ct_slices(CT, PatientID="In database") for _ in range(2))
    for name, images in {"Ours": slices, "Other": other_scan}.items():
        file = write_structure_set(tmp_path / "far" / "away" / name / "RS.dcm", images, GRID, ["GTV-1"], name)
        application.import_dicom(file.parent)
    ct_node = application.load_from_dicom_module(synthetic_dicom.save_all(slices, tmp_path / "scans" / "ct"))
    user.logic.choose_ct(ct_node)
    user.wait()
    assert choices(user, "reference") == ["None", "RTSTRUCT Ours: GTV-1"]


def test_a_file_from_elsewhere_opens_unless_it_is_of_another_scan(planner, slices, tmp_path):
    stranger = write_structure_set(tmp_path / "a" / "b" / "1.dcm", synthetic_dicom.ct_slices(CT), GRID)
    planner.click("openReference", [stranger])
    assert "drawn on another CT" in planner.text("notice")
    assert planner.opened.reference.node is None
    planner.click("openReference", [write_structure_set(tmp_path / "a" / "b" / "2.dcm", slices, GRID, ["X"], "Far")])
    assert planner.rows("referenceSegments") == [["X"]]
    assert "Add to RTSTRUCT Far: X" in choices(planner, "into")


def test_our_own_seg_opens_as_a_reference(planner, tmp_path):
    planner.click("accept")
    planner.click("dicomSeg")
    planner.click("export", tmp_path / "a" / "b")
    planner.click("openReference", list(tmp_path.glob("a/b/*/seg.dcm")))
    assert planner.rows("metrics")[0] == ["Dice", "1.000", "1.000"]


def test_a_segment_in_the_scene_is_taken_up_as_a_copy_unless_it_is_another_patients(reviewer, ct_node):
    reference = nodes.add_reference(ct_node, GRID, {"One": ball(LARGE, 7), "Other": ball((0, 0, 0), 8)})
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    reviewer.choose("takeUp", "Other")
    assert reviewer.selected() == ["Candidate 3"]
    before = nodes.voxels(reference, "Other", ct_node)
    assert (nodes.voxels(reviewer.opened.segmentation_node, "Candidate 3", ct_node) == before).all()
    reviewer.click("undo")
    nodes.file_under_patient(ct_node, "A")
    nodes.file_under_patient(reference, "B")
    assert not reviewer.logic.references.take_up(reference, nodes.segment_id(reference, "One"))
    assert len(reviewer.rows()) == 2


@pytest.mark.parametrize("is_valid", [True, False])
def test_the_site_file_names_and_colours_contours_and_a_mistake_in_it_is_shown(user, tmp_path, monkeypatch, is_valid):
    colour = "#FF0000" if is_valid else "red"
    (tmp_path / "site.toml").write_text(f'[names]\nprimary = "GTV_T"\n[contours."GTV_T*"]\ncolour = "{colour}"')
    monkeypatch.setenv("LUNGCANCERSEG_SITE", str(tmp_path / "site.toml"))
    nodes.add_volume(CT, "Next")
    user.choose("ct", "Next")
    assert ("site.toml is not valid" in user.text("notice")) != is_valid
    user.click("run")
    user.click("accept")
    segment = slicer.util.getNode("Next tumours").GetSegmentation().GetNthSegment(0)
    assert (segment.GetName(), segment.GetColor() == (1, 0, 0)) == ("GTV_T" if is_valid else "GTVp", is_valid)
