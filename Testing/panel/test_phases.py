"""A 4D-CT, and another CT of the patient."""

import json
import re
from pathlib import Path

import pydicom
import pytest
import slicer
import synthetic_dicom
from driving import nodes
from driving.user import User
from standin import scripted_breath
from standin.scripted_model import MISSED, SMALL, ball, small_chest

from LungCancerSegLib import Caution, Segment
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM, chest_phantom
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.mrml.segments import describe

pytestmark = pytest.mark.slow


def add_phases(count):
    pairs = zip(scripted_breath.phases(count), scripted_breath.labels(count), strict=True)
    return [nodes.add_volume(ct, f"Gated, {label}") for ct, label in pairs]


def carried(application, ct_node):
    user = User.at_panel(application)
    user.logic.choose_ct(ct_node)
    for button in ("run", "accept", "carry"):
        user.click(button)
    assert user.states() == {"IGTVp draft": "pending"}, user.text("notice")
    return user


def heights_mm(user):
    return [phase.centre_lps_mm[2] for phase in user.logic.phases.track.phases]


def shown_segmentations():
    segmentations = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return {node.GetName() for node in segmentations if node.GetDisplayVisibility()}


def test_a_single_ct_shows_nothing_of_this(reviewer):
    reviewer.click("accept")
    assert reviewer.steps() == ["review", "options"]


def test_accepting_unseen_phases_and_carrying_over_accepted_ones_are_told(application, order):
    user = carried(application, add_phases(4)[0])
    first, second, *others = user.logic.phases.labels
    user.logic.phases.show(second)
    user.click("acceptAll")
    assert f"not looked at these phases: {', '.join(others)}." in user.text("notice")
    user.logic.phases.show(first)
    user.logic.set_threshold(70)
    user.logic.accept()
    user.logic.phases.show(first)
    user.click("carry")
    assert f"which you had accepted: {', '.join([second, *others])}." in user.text("notice")


def test_ten_phases_are_carried_corrected_saved_and_reopened(application, order, tmp_path):
    volumes = add_phases(10)
    user = carried(application, volumes[0])
    assert nodes.in_axial_view().GetName() == "Average (computed)"
    assert heights_mm(user) == pytest.approx([centre[2] for centre in scripted_breath.centres(10)], abs=1.5)
    assert (user.text("phaseFlags"), user.widget("otherScans").visible) == ("", False)

    user.click("undo")
    assert (user.states(), nodes.in_axial_view()) == ({"GTVp": "accepted"}, volumes[0])
    assert set(user.rows("phases")[1][1:]) == {"–"}
    user.click("redo")
    user.click("acceptAll")
    user.click_in_table("phases", 0, column=6)
    assert (nodes.in_axial_view(), user.states()) == (volumes[5], {"GTVp": "accepted"})
    assert shown_segmentations() == {"Gated, 50% tumours", "Average (computed) tumours"}

    user.click("edit")
    user.paint(ball(SMALL, 7))
    user.return_to_panel()
    assert "50%: The volume is" in user.text("phaseFlags")
    user.click("showIgtv")
    assert user.states() == {"IGTVp draft": "pending"}
    table = user.rows("phases")

    user.save_and_reopen(tmp_path / "4d.mrb")
    assert (user.rows("phases"), user.text("notice")) == (table, "")
    user.click("showIgtv")
    igtv = nodes.voxels(user.opened.segmentation_node, "IGTVp draft", user.opened.ct_node)
    user.click("accept")
    user.click("export", tmp_path)
    user.click_in_row("concerns", [concern.kind for concern in user.logic.concerns].index("odd_volume"), "showConcern")
    assert user.logic.phases.shown == "50%"
    user.click("acknowledge")
    record = json.loads(next(tmp_path.glob("*/review.json")).read_text())
    assert [(each["name"], each["roi_type"]) for each in record["candidates"]] == [("IGTVp", "GTV")]

    joined = False
    for label in scripted_breath.labels(10):
        user.logic.phases.show(label)
        joined |= nodes.voxels(user.opened.segmentation_node, user.rows()[0][0], user.opened.ct_node)
    assert (joined == igtv).all()


def test_the_frames_of_a_sequence_keep_their_own_contours(application, order, tmp_path):
    browser, proxy = nodes.add_sequence(add_phases(4), as_from_dicom=True)
    user = User.at_panel(application)
    user.click("run")
    user.click("accept")
    for frame, states in ((1, {}), (0, {"GTVp": "accepted"})):
        browser.SetSelectedItemNumber(frame)
        user.wait()
        assert (user.states(), user.text("notice")) == (states, "")
    user.click("carry")
    user.click_in_table("phases", 0, column=2)
    assert (browser.GetSelectedItemNumber(), nodes.in_axial_view()) == (1, proxy)

    user.logic.correct(Click(tuple(scripted_breath.centres(4)[1] + (11, 0, 0))))
    browser.SetSelectedItemNumber(3)  # which has the same voxels
    assert shown_segmentations() == {"4D-CT [3] tumours", "Average (computed) tumours"}
    user.wait()
    volumes = [float(text) for text in user.rows("phases")[1][1:]]
    assert volumes[1] > volumes[3] + 0.2
    assert user.logic.candidates[0].prompt_count == 0

    user.waits, seen = False, set()
    user.click("play")
    user.wait_until(lambda: seen.add(browser.GetSelectedItemNumber()) or len(seen) == 4)
    user.waits = True
    user.click("play")
    table = user.rows("phases")
    user.save_and_reopen(tmp_path / "sequence.mrb")
    assert user.rows("phases") == table
    user.click_in_table("phases", 0, column=2)
    assert user.logic.candidates[0].prompt_count == 1
    user.click("accept")
    assert user.logic.phases.shown == "50%"


def test_segment_editor_paints_on_the_frame_that_is_shown_even_without_the_panel(application, order):
    browser, proxy = nodes.add_sequence(add_phases(2))
    user = carried(application, proxy)
    user.logic.phases.show("0%")
    before = [phase.volume_cm3 for phase in user.logic.phases.track.phases]
    user.click("edit")
    user.logic.close()
    application.editor.setSegmentationNode(slicer.util.getNode("4D-CT [[]1] tumours"))
    assert browser.GetSelectedItemNumber() == 1
    browser.SetSelectedItemNumber(0)
    assert application.editor.segmentationNode().GetName() == "4D-CT [0] tumours"
    assert "4D-CT [1] tumours" not in shown_segmentations()
    application.editor.setCurrentSegmentID("Candidate_1")
    user.paint(ball(SMALL, 5))
    application.close_module()
    user = User.at_panel(application)
    after = [phase.volume_cm3 for phase in user.logic.phases.track.phases]
    assert (after[0] > before[0], after[1]) == (True, before[1])


@pytest.mark.parametrize(
    ("names", "labels", "warning"),
    [
        (["T=50%", "T=0%", "T=25%", "Average", "MIP"], ["0%", "25%", "50%"], "Missing phases: 75%."),
        (["CT", "CT_1", "CT_2"], None, ""),
        (["A 0%", "A 50%", "B 0%", "B 50%"], None, "There is more than one volume for phase 0%, 50%"),
    ],
)
def test_phases_are_known_by_their_names(application, order, names, labels, warning):
    volumes = [nodes.add_volume(scripted_breath.phases(2)[0], name) for name in names]
    nodes.file_under_patient(nodes.add_volume(scripted_breath.phases(2)[0], "Another patient's 75%"), "P-2")
    user = User.at_panel(application)
    user.logic.choose_ct(volumes[0])
    assert user.rows("phases")[:1] == ([["", *labels]] if labels else [])
    assert user.text("phaseFlags").partition(", as with")[0] == warning


def test_the_igtv_goes_to_the_planning_series_and_each_gtv_to_its_own(application, order, tmp_path):
    shared = {"FrameOfReferenceUID": "1.2.3", "StudyInstanceUID": "1.2.4"}
    volumes = []
    for index, (ct, label) in enumerate(zip(scripted_breath.phases(2), scripted_breath.labels(2), strict=True)):
        slices = synthetic_dicom.ct_slices(ct, SeriesInstanceUID=f"1.2.5.{index}", SeriesDescription=label, **shared)
        synthetic_dicom.save_all(slices, tmp_path / "dicom" / str(index))
        volumes.append(application.load_from_dicom_module(tmp_path / "dicom" / str(index)))
        volumes[-1].SetName(f"4: {label}")
    user = carried(application, volumes[0])
    user.click("acceptAll")
    assert "computed here" in user.text("planningStatus")
    assert not user.can_use("export")
    assert not user.logic.export(tmp_path, ["rtstruct"], tmp_path / "dicom")

    user.choose("planOn", "Phase 50%")
    assert user.states() == {"IGTVp": "accepted", "GTVp": "accepted"}
    user.click("withPhases")
    user.click_in_table("phases", 0, column=1)
    user.export(tmp_path)
    description = pydicom.dcmread(next(tmp_path.glob("Lung*/rtstruct.dcm"))).StructureSetROISequence[0].ROIDescription
    assert "WARNINGS: The IGTV is from only 2 breathing phases" in description
    written = {}
    for file in tmp_path.glob("Lung*/**/rtstruct.dcm"):
        rtstruct = pydicom.dcmread(file)
        study = rtstruct.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
        types = [roi.RTROIInterpretedType for roi in rtstruct.RTROIObservationsSequence]
        written[file.parent.name[:5]] = study.RTReferencedSeriesSequence[0].SeriesInstanceUID, types
    assert written == {
        "LungC": ("1.2.5.1", ["GTV", "GTV"]),
        "01_0": ("1.2.5.0", ["GTV"]),
        "02_50": ("1.2.5.1", ["GTV"]),
    }


def test_the_example_in_the_docs_runs(application, order, tmp_path):
    page = (Path(__file__).resolve().parents[2] / "docs" / "scripting.md").read_text("utf-8")
    example = re.search(r"## A 4D-CT, and another CT\n\n```python\n(.*?)```", page, re.DOTALL)[1]
    user = User.at_panel(application)
    user.logic.choose_ct(add_phases(4)[0])
    user.click("run")
    exec(example.replace('"/data/exports"', repr(str(tmp_path))), {"logic": user.logic})
    assert len(list(tmp_path.glob("*/phases/*/accepted.seg.nrrd"))) == 4


def test_a_cancelled_carry_or_a_phase_that_was_moved_changes_nothing(application, order):
    volumes = add_phases(2)
    user = User.at_panel(application)
    user.logic.choose_ct(volumes[0])
    user.click("run")
    user.click("accept")
    lesions = user.opened.record.lesions
    assert user.logic.phases.carry()
    user.wait_until(lambda: user.logic.activity.share > 0)
    user.click("cancel")
    volumes[1].SetAndObserveTransformNodeID(nodes.add_linear_transform().GetID())
    user.click("carry")
    assert "under another transform" in user.text("notice")
    assert (user.opened.record.lesions, len(user.opened.record.images)) == (lesions, 1)


def test_closing_the_scene_during_a_carry_leaves_nothing_behind(application, order):
    user = User.at_panel(application)
    for share in (0.2, 0.85):
        user.logic.choose_ct(add_phases(2)[0])
        user.click("run")
        user.click("accept")
        user.logic.phases.carry()
        while user.logic.activity.share < share:
            user.logic._runner.poll()
        slicer.mrmlScene.Clear(0)
        user.wait()
        assert (user.logic.activity, user.opened, shown_segmentations()) == (None, None, set())
        assert not slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")


def test_new_segments_on_two_phases_stay_two_lesions(application, order):
    user = carried(application, add_phases(2)[0])
    for label, centre in (("0%", SMALL), ("50%", MISSED)):
        user.logic.phases.show(label)
        user.click("edit")
        user.opened.segmentation_node.GetSegmentation().AddEmptySegment("Segment_1", f"Node {label}")
        application.editor.setCurrentSegmentID("Segment_1")
        user.wait()
        user.paint(ball(centre, 4))
        user.return_to_panel()
        user.click_row(f"Node {label}")
        assert user.opened.selected_entries[0].measurements.centre_lps_mm == pytest.approx(centre, abs=1)
        user.logic.set_name(f"GTVn{label[0]}")
    names = {lesion.name: len(lesion.contours) for lesion in user.opened.record.lesions}
    assert names == {"GTVp": 2, "IGTVp": 1, "GTVn0": 1, "GTVn5": 1}


def test_phases_that_are_loaded_later_are_named_until_they_are_carried_to(application, order):
    first, _ = (nodes.add_volume(ct, f"Phase {n}") for n, ct in enumerate(scripted_breath.phases(4)[:2], 1))
    user = carried(application, first)
    user.click("acceptAll")
    nodes.add_volume(scripted_breath.phases(4)[2], "Phase 3")
    user.wait()
    user.logic.phases.show("1")
    assert user.text("phaseFlags").endswith("Not in the IGTV yet: 3. Carry the contour again.")
    user.click("carry")
    assert user.states() == {"IGTVp draft": "pending"}
    assert user.text("phaseFlags").endswith("(1, 2, 3), which may not cover the whole breath, so it may be too small.")


def test_a_ptv_never_becomes_an_igtv(application, order):
    user = User.at_panel(application)
    user.logic.choose_ct(add_phases(4)[0])
    user.click("run")
    user.click("accept")
    assert user.logic.set_name("PTV")
    assert not user.logic.phases.carry()
    assert "includes a margin" in user.text("notice")


def test_a_contour_is_not_carried_to_a_copy_of_its_own_scan(application, order):
    first, copy = (nodes.add_volume(small_chest(), name) for name in ("First", "Copy"))
    nodes.file_under_patient(first, "P-1", copy)
    user = User.at_panel(application)
    user.logic.choose_ct(first)
    for button in ("run", "accept", "carryToScan"):
        user.click(button)
    assert "the same scan, or one is a copy" in user.text("notice")


def test_a_contour_is_carried_to_a_later_ct_of_the_same_patient_only(application, order):
    ct, tumour = chest_phantom()
    ct = ct.crop(tuple(slice(0, size, step) for size, step in zip(ct.grid.shape, (1, 2, 2), strict=True)))
    shifted = ct.grid.crop(tuple(slice(40, 40 + size) for size in ct.grid.shape))
    before, later = nodes.add_volume(ct, "Planning"), nodes.add_volume(Volume(ct.array + 1, shifted), "Follow-up")
    stranger = nodes.add_volume(small_chest(), "Stranger")
    nodes.file_under_patient(before, "P-1", later)
    nodes.file_under_patient(stranger, "P-2")
    user = User.at_panel(application)
    user.logic.choose_ct(before)
    reference = nodes.add_reference(before, ct.grid, {"GTV": tumour})
    doubted = Segment("GTV", tumour, warnings=(Caution("unlikely", "{subject} is very unlikely."),))
    describe(reference.GetSegmentation().GetNthSegment(0), doubted)
    user.logic.references.take_up(reference, nodes.segment_id(reference, "GTV"))
    user.click("accept")
    assert user.widget("otherScan").count == 1
    assert not user.logic.other_scans.carry_to(stranger)
    assert user.text("notice") == "Stranger belongs to another patient."

    user.click("carryToScan")
    assert (nodes.in_axial_view(), user.states()) == (later, {"GTVp draft": "pending"})
    expected = shifted.to_lps(ct.grid.to_index(TUMOUR_CENTRE_LPS_MM))
    assert user.logic.candidates[0].measurements.centre_lps_mm == pytest.approx(expected, abs=3)
    assert "The volume went from" in user.text("sizeChange")
    assert [str(each) for each in user.opened.listing.doubts(user.logic.candidates[0])] == [
        "GTVp draft is very unlikely."
    ]
    assert "Planning tumours" not in shown_segmentations()

    user.logic.choose_ct(before)
    user.logic.reject()
    user.logic.choose_ct(later)
    assert "The volume went from" not in user.text("sizeChange")
