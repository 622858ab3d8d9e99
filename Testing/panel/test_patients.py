"""Whose CT it is, what its headers say, and where each contour came from."""

import json

import numpy as np
import pydicom
import pytest
import slicer
import synthetic_dicom
from driving import dialogs, nodes
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan, read_ct
from LungCancerSegLib.slicer_ui.reviewing import sample
from LungCancerSegLib.worker.jobs import Sample

pytestmark = pytest.mark.slow

OTHER_CHEST = small_chest([(MISSED, 8, 0.9)])
LOADERS = pytest.mark.parametrize("route", ["DICOM module", "Add Data"])


@pytest.fixture
def load(user, application, tmp_path):
    """Writes a CT as DICOM, loads it by one of Slicer's routes, and chooses it."""

    def load(route, name="Loaded", ct=None, kept=range(24), **attributes):
        slices = synthetic_dicom.ct_slices(ct or small_chest(), **attributes)
        folder = synthetic_dicom.save_all([slices[index] for index in kept], tmp_path / name)
        node = application.load_from_dicom_module(folder) if route == "DICOM module" else nodes.add_dicom_files(folder)
        node.SetName(name)
        user.logic.choose_ct(node)
        user.wait()
        return node

    return load


def exported_warnings(folder):
    record = json.loads(next(folder.glob("*/review.json")).read_text())
    return [warning["kind"] for warning in record["warnings"]], next(folder.glob("*/report.html")).read_text("utf-8")


@LOADERS
def test_the_patient_is_named_at_the_top_also_after_reopening(user, load, tmp_path, route):
    assert "not known" in user.text("patient")
    load(route, PatientName="Doe^Jane")
    assert user.text("patient") == "Doe Jane, ID P-17"
    user.click("run")
    user.save_and_reopen(tmp_path / "case.mrb")
    assert user.text("patient") == "Doe Jane, ID P-17"
    assert user.widget("rtstruct").checked


@LOADERS
@pytest.mark.parametrize(
    ("description", "kind", "words"),
    [("4D MIP", "projection", "intensity projection"), ("AVG", "average", "average of")],
)
def test_a_mip_or_an_average_is_warned_of_at_run_and_in_the_record(
    user, load, tmp_path, route, description, kind, words
):
    load(route, SeriesDescription=description)
    user.click("run")
    assert words in user.text("warnings")
    user.click("accept")
    user.click("rtstruct")
    user.export(tmp_path)
    kinds, page = exported_warnings(tmp_path)
    assert kind in kinds
    assert words in page


def test_the_sample_is_warned_of_like_any_other_ct(user, tmp_path):
    folder = tmp_path / "sample"
    synthetic_dicom.save_all(synthetic_dicom.ct_slices(small_chest(), SeriesDescription="MIP"), folder)

    user.logic.choose_ct(sample.add_to_scene(Sample(read_ct(folder).ct, (), str(folder), "")))
    user.click("run")
    assert "intensity projection" in user.text("warnings")
    assert user.text("scanDate")


@LOADERS
def test_the_scans_date_is_shown_and_the_list_of_cts_names_the_patients(user, load, route):
    load(route, "First", PatientName="Doe^Jane", StudyDate="20240131", SeriesDate="20240131")
    load(
        route, "Second", OTHER_CHEST, PatientName="Roe^Jo", PatientID="P-9", StudyDate="20250203", SeriesDate="20250203"
    )
    box = user.widget("ct")
    assert {"First · Doe Jane · 2024-01-31", "Second · Roe Jo · 2025-02-03"} <= set(map(box.itemText, range(box.count)))
    assert user.text("scanDate") == "2025-02-03"


def test_a_ct_that_cannot_be_exported_as_dicom_says_so_before_the_run(user, load):
    assert user.text("destination").startswith("Not a DICOM CT")
    node = load("DICOM module")
    assert (user.text("planningStatus"), user.text("destination")) == ("", "RTSTRUCT")
    cropped = nodes.add_volume(small_chest().crop((slice(2, 20), slice(0, 40), slice(0, 40))), "Cropped")
    cropped.SetAttribute("DICOM.instanceUIDs", node.GetAttribute("DICOM.instanceUIDs"))
    user.choose("ct", "Cropped")
    assert "cannot be exported as DICOM" in user.text("planningStatus")
    assert user.text("destination").endswith("NIfTI and NRRD only")


def test_the_next_patient_goes_to_the_same_folder_under_their_own_id(user, load, tmp_path):
    (tmp_path / "out").mkdir()
    for name, answers in (("P-17", [tmp_path / "out"]), ("../P 99", []), ("Doe70", [])):
        load("DICOM module", name[-2:], small_chest([(LARGE, 3 + len(name), 0.9)]), PatientID=name, PatientName="Doe")
        user.click("run")
        user.click("accept")
        user.click("export", *answers)
    assert user.text("destinationFolder") == "Folder: out"
    labels = [file.parent.name.split("-", 5)[5:] for file in tmp_path.glob("out/*/rtstruct.dcm")]
    assert sorted(labels) == [[], ["P-17"], ["P-99"]]


@pytest.mark.parametrize("agrees", [False, True])
def test_missing_slices_are_warned_of_at_run_and_export_asks_before_losing_any_contour(user, load, tmp_path, agrees):
    load("DICOM module", kept=[index for index in range(24) if index != 9])
    user.click("run")
    assert user.opened.ct_node.GetName() == "Loaded straightened"
    assert user.text("patient").endswith("ID P-17")
    assert "missing" in user.text("warnings")
    user.click("accept")
    (tmp_path / "out").mkdir()
    user.export(tmp_path / "out", agrees)
    in_gap = user.logic.candidates[0].mask
    lost_cm3 = in_gap.array[9 - GRID.box_around(in_gap.grid)[0].start].sum() * GRID.voxel_volume_cm3
    assert f"{lost_cm3:.2f} cm³" in dialogs.questions[0]
    assert len(list(tmp_path.glob("out/*"))) == len(list(tmp_path.glob("out/*/rtstruct.dcm"))) == agrees
    if agrees:
        kinds, page = exported_warnings(tmp_path / "out")
        assert {"missing_slices", "lost_on_missing_slices"} <= set(kinds)
        assert f"{lost_cm3:.2f} cm³" in page
    else:
        assert "Nothing was exported" in user.text("notice")


@LOADERS
def test_a_segmentation_of_another_dicom_patient_is_not_compared(user, load, route):
    theirs = load(route, "Theirs", OTHER_CHEST, PatientID="P-99")
    earlier = load(route, "Earlier", small_chest([(SMALL, 8, 0.9)]))
    load(route)
    nodes.add_reference(theirs, GRID, {"GTV": ball(LARGE, 9)}, "Their contours")
    nodes.add_reference(earlier, GRID, {"GTV": ball(LARGE, 9)}, "Earlier contours")
    user.click("run")
    user.choose("reference", "Their contours")
    assert "belongs to another patient" in user.text("notice")
    assert (user.widget("reference").currentText, user.rows("metrics")) == ("None", [])
    user.choose("reference", "Earlier contours")
    assert user.rows("metrics")


def test_a_segmentation_that_is_filed_under_another_patient_is_not_compared(reviewer, ct_node):
    reference = nodes.add_reference(ct_node, GRID, {"GTV": ball(LARGE, 9)})
    nodes.file_under_patient(ct_node, "P-17")
    nodes.file_under_patient(reference, "P-99")
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    assert "belongs to another patient" in reviewer.text("notice")


def test_a_segmentation_of_another_volume_is_compared_only_once_both_are_filed_together(reviewer, ct_node):
    other = nodes.add_volume(OTHER_CHEST, "Other")
    nodes.add_reference(other, GRID, {"GTV": ball(LARGE, 9)})
    reviewer.wait()
    reviewer.choose("reference", "Reference")
    assert "was drawn on Other" in reviewer.text("notice")
    nodes.file_under_patient(ct_node, "", other)
    reviewer.choose("reference", "Reference")
    assert reviewer.rows("metrics")


def saved_by_slicer(node, file):
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(file))
    assert storage.WriteData(node)
    return file


def test_a_file_from_slicers_own_save_knows_its_scan_and_its_provenance(reviewer, ct_node, tmp_path):
    reviewer.click("accept")
    reviewer.click("edit")
    reviewer.paint(ball(SMALL, 8))
    reviewer.return_to_panel()
    file = saved_by_slicer(reviewer.opened.segmentation_node, tmp_path / "saved.seg.nrrd")
    segments = read_segments(file, Scan(small_chest()))
    assert [(segment.name, segment.provenance) for segment in segments] == [
        ("GTVp", "accepted"),
        ("Candidate 2", "reworked"),
    ]
    assert {segment.scan_sha256 for segment in segments} == {small_chest().sha256()}

    loaded = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(file))
    key = nodes.segment_id(loaded, "GTVp")
    assert reviewer.logic.compare_with(loaded, [key])
    reviewer.logic.choose_ct(nodes.add_volume(OTHER_CHEST, "Other"))
    assert not reviewer.logic.compare_with(loaded, [key])
    assert "drawn on another scan" in reviewer.text("notice")


def test_an_edit_made_with_the_module_closed_is_not_saved_as_accepted(reviewer, application, ct_node, tmp_path):
    reviewer.click("accept")
    node = reviewer.opened.segmentation_node
    application.close_module()
    grown = nodes.voxels(node, "GTVp", ct_node).astype(np.uint8)
    grown[2, 10:20, 10:20] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(grown, node, "Candidate_1", ct_node)
    assert read_segments(saved_by_slicer(node, tmp_path / "saved.seg.nrrd"))[0].provenance == "reworked"


def test_a_contour_drawn_wholly_by_hand_is_exported_as_manual(user, load, tmp_path):
    load("Add Data")
    user.act(user.logic.draw)
    user.paint(ball(MISSED, 7))
    user.return_to_panel()
    user.click("accept")
    user.click("dicomSeg")
    user.export(tmp_path)
    rtstruct, seg = (pydicom.dcmread(next(tmp_path.glob(f"*/{kind}.dcm"))) for kind in ("rtstruct", "seg"))
    assert rtstruct.StructureSetROISequence[0].ROIGenerationAlgorithm == "MANUAL"
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "MANUAL"
    assert "AI" not in rtstruct.StructureSetLabel


def test_a_tilted_series_is_contoured_at_its_true_positions(real_slicer, user, load, tmp_path):
    load("DICOM module", ct=small_chest(grid=synthetic_dicom.tilted(GRID, 8)))
    user.click("run")
    user.click("accept")
    user.export(tmp_path)
    assert user.opened.ct_node.GetName() == "Loaded"
    contours = pydicom.dcmread(next(tmp_path.glob("*/rtstruct.dcm"))).ROIContourSequence[0].ContourSequence
    points = np.concatenate([np.reshape(contour.ContourData, (-1, 3)) for contour in contours])
    assert (points.min(axis=0) + points.max(axis=0)) / 2 == pytest.approx(LARGE, abs=1.5)
