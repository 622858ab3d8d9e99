import json

import pydicom
import pytest
import slicer
import synthetic_dicom
from driving import nodes
from driving.dialogs import QDesktopServices
from standin.scripted_model import LARGE, SMALL, small_chest

pytestmark = pytest.mark.slow


def exported(folder):
    return sorted(path.name for path in folder.glob("LungCancerSeg-*/*"))


def test_three_clicks_give_the_contour_and_its_report(user, tmp_path):
    user.logic.choose_ct(nodes.add_volume(small_chest([(LARGE, 10, 0.9)])))
    user.click("run")
    user.click("accept")
    user.click("export", tmp_path)
    files = ["accepted-GTVp.nii.gz", "accepted.seg.nrrd", "model-output.seg.nrrd", "report.html", "review.json"]
    assert exported(tmp_path) == files
    assert user.text("notice").startswith(f"Exported to {tmp_path}/LungCancerSeg-")
    user.click("openExport")
    assert QDesktopServices.opened[-1] == str(next(tmp_path.glob("LungCancerSeg-*")))

    loaded = slicer.modules.segmentations.logic().LoadSegmentationFromFile(
        str(next(tmp_path.glob("*/accepted.seg.nrrd")))
    )
    ct_node = user.opened.ct_node
    assert (nodes.voxels(loaded, "GTVp", ct_node) == nodes.voxels(user.opened.segmentation_node, "GTVp", ct_node)).all()


def test_a_cancelled_dialog_or_an_unusable_folder_writes_nothing(reviewer, tmp_path):
    reviewer.click("accept")
    reviewer.click("export", "")
    (tmp_path / "a file").touch()
    reviewer.export(tmp_path / "a file")
    assert "Check the folder" in reviewer.text("notice")
    assert not exported(tmp_path)


def test_dicom_goes_to_the_phase_that_was_reviewed(user, application, tmp_path):
    """The database's folder holds two series on one grid."""
    phases = {"1.2.3.1": small_chest([(SMALL, 8, 0.9)]), "1.2.3.2": small_chest([(LARGE, 8, 0.9)])}
    for uid, ct in phases.items():
        slices = synthetic_dicom.ct_slices(ct, SeriesInstanceUID=uid)
        synthetic_dicom.save_all(slices, tmp_path / "dicom", uid)
    application.import_dicom(tmp_path / "dicom")
    nodes.add_volume(phases["1.2.3.2"], "Phase").SetAttribute("DICOM.instanceUIDs", slices[0].SOPInstanceUID)
    user.choose("ct", "Phase")
    user.click("run")
    user.click("accept")
    user.click("dicomSeg")
    user.click("export", tmp_path)

    rtstruct, seg = (pydicom.dcmread(next(tmp_path.glob(f"*/{kind}.dcm"))) for kind in ("rtstruct", "seg"))
    study = rtstruct.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
    assert study.RTReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3.2"
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3.2"
    assert [roi.ROIName for roi in rtstruct.StructureSetROISequence] == ["GTVp"]


def test_an_edit_by_a_script_that_raises_no_event_is_not_exported_as_accepted(reviewer, tmp_path):
    reviewer.click("accept")
    reviewer.click("accept")
    slicer.util.arrayFromSegmentInternalBinaryLabelmap(reviewer.opened.segmentation_node, "Candidate_1")[0] = 0
    reviewer.export(tmp_path)
    record = json.loads(next(tmp_path.glob("*/review.json")).read_text())
    assert [candidate["decision"] for candidate in record["candidates"]] == ["pending", "accepted"]
    assert "still pending: 1" in reviewer.text("notice")


def test_an_export_that_the_review_has_overtaken_is_not_offered_as_current(reviewer, tmp_path):
    reviewer.click("accept")
    reviewer.export(tmp_path)
    reviewer.click("accept")
    assert not reviewer.can_use("openExport")
    reviewer.logic.export(tmp_path, acknowledged=None)
    reviewer.logic.reject()
    reviewer.wait()
    assert "Export again" in reviewer.text("notice")


def test_an_export_without_an_accepted_contour_says_so(reviewer, tmp_path):
    reviewer.click("reject")
    reviewer.click("reject")
    reviewer.export(tmp_path)
    assert "Nothing is accepted, so that is only a report" in reviewer.text("notice")
