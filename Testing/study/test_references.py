"""References as cohorts really have them, and the curve of simulated clicks."""

from dataclasses import replace

import numpy as np
import pytest
from shapes import save
from synthetic_dicom import ct_slices, item, rectangle, save_all, structure_set
from synthetic_dicom import save as save_dicom

from lungcancerseg_study.evaluation import clicks
from lungcancerseg_training.methods.default_design import default_design
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

pytestmark = pytest.mark.slow

TUMOUR, NODE, MARGIN = (10, 20), (30, 40), (5, 25)


@pytest.fixture
def export(tmp_path, a_tumour):
    """Writes a patient's CT and structure set, and a mask over the columns in `found`."""
    ct, _ = a_tumour()

    def write(patient, rois, found=(TUMOUR,)):
        slices, mask = ct_slices(ct, PatientID=patient), np.zeros(ct.grid.shape, bool)
        outlines = {name: [rectangle(ct.grid, n, (10, 20), span) for n in (5, 6)] for name, span in rois.items()}
        save_all(slices, tmp_path / "export" / patient / "ct")
        for span in found:
            mask[5:7, 10:20, slice(*span)] = True
        save(ct.with_array(mask), tmp_path / "masks" / f"{patient}.nrrd")
        return structure_set(slices, outlines), tmp_path / "export" / patient / "RS.dcm"

    return write


@pytest.fixture
def evaluate(study, tmp_path, rows):
    def run(*options):
        result = study(
            "evaluate", tmp_path / "masks", "--reference", tmp_path / "export", "-o", tmp_path / "out", *options
        )
        return result, {row["case"]: row for row in rows(tmp_path / "out/cases.csv")}

    return run


def test_each_case_needs_only_one_of_the_tumours_names_and_an_rtstruct_comes_before_a_seg(export, evaluate):
    for patient, name in (("A1", "GTV-1"), ("A2", "gtvp"), ("A3", "ROI-1"), ("A4", "CTV")):
        contours, file = export(patient, {name: TUMOUR, "Body": (1, 40)})
        save_dicom(contours, file)
        seg = item(SOPClassUID="1.2.840.10008.5.1.4.1.1.66.4", SOPInstanceUID="1.2.3", Modality="SEG")
        seg.FrameOfReferenceUID = contours.StructureSetROISequence[0].ReferencedFrameOfReferenceUID
        series = contours.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0].RTReferencedSeriesSequence
        seg.ReferencedSeriesSequence = [item(SeriesInstanceUID=series[0].SeriesInstanceUID)]
        save_dicom(seg, file.with_name("SEG.dcm"))
    result, cases = evaluate("--segment", "GTV-1", "GTVp", "ROI-1")
    assert {name: row["dice"] for name, row in cases.items()} == dict.fromkeys(("A1", "A2", "A3"), "1.0")
    assert "A4: It has no contour named GTV-1 or GTVp or ROI-1" in result.text


def test_another_lesion_counts_neither_way_but_a_margin_hides_no_error(export, evaluate):
    save_dicom(*export("A1", {"GTV-1": TUMOUR, "GTV-2": NODE}, found=(TUMOUR, NODE)))
    save_dicom(*export("A2", {"GTV-1": TUMOUR, "GTV+5": MARGIN}, found=(MARGIN,)))
    _, cases = evaluate()
    assert [cases["A1"][key] for key in ("dice", "false_candidates", "ignored_segments")] == ["1.0", "0", "GTV-2"]
    assert float(cases["A2"]["dice"]) == pytest.approx(2 / 3)


def test_a_reference_that_cannot_be_used_is_not_called_absent(export, evaluate):
    save_dicom(*export("A1", {"GTV-1": TUMOUR}))
    file = save_dicom(*export("A2", {"GTV-1": TUMOUR}))
    file.write_bytes(b"cut short")
    contours, file = export("A3", {"GTV-1": TUMOUR})
    study = contours.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
    study.RTReferencedSeriesSequence[0].SeriesInstanceUID = "1.2.3"
    save_dicom(contours, file)
    contours, file = export("A4", {"GTV-1": TUMOUR, "Body": (1, 40)})
    contours.ROIContourSequence[0].ContourSequence[0].ContourData.pop()
    save_dicom(contours, file)
    result, cases = evaluate()
    assert (result.status, list(cases)) == (1, ["A1"])
    for words in (
        "A2: Its contours may be among 1 damaged",
        "A3: The patient's contours",
        "A4: 'GTV-1' cannot be read",
    ):
        assert words in result.text


class SoftTissueCorrector:
    description, is_gpu = "CPU (scripted)", False

    def load(self, model, name):
        return lambda batch: 6 * (batch[:, 2, None] + 0.6)


def test_the_curve_of_clicks_starts_at_the_plain_dice_and_repairs_a_miss(cohort, study, rows, monkeypatch):
    model = replace(load_model(), manifest=default_design())
    monkeypatch.setattr(clicks, "load_model", lambda name: model)
    monkeypatch.setattr(clicks, "_segmenter", lambda folder: Segmenter(model, SoftTissueCorrector()))
    (cohort / "images/P1.nii").unlink()
    result = study(
        "evaluate",
        cohort / "masks",
        "--reference",
        cohort / "labels",
        "--images",
        cohort / "images",
        "--clicks",
        2,
        "-o",
        cohort / "out",
    )
    assert (result.status, "P1: Clicks need the CT" in result.text) == (1, True)
    curve, [run] = rows(cohort / "out/clicks.csv"), rows(cohort / "out/runs.csv")
    assert [(row["clicks"], row["dice_cases"]) for row in curve] == [("0", "5"), ("1", "5"), ("2", "5")]
    assert float(curve[0]["dice_mean"]) == pytest.approx(float(run["dice_mean"]))
    [missed] = rows(cohort / "out/clicks_by_case.csv", case="P5")
    assert (float(missed["dice_after_0"]), float(missed["dice_after_2"]) > 0.7) == (0, True)
    assert "<figcaption>Mean Dice (solid)" in (cohort / "out/report.html").read_text(encoding="utf-8")
